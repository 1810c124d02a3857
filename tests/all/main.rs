//! All tests, in one binary so that they link once.

mod checker;
mod commands;
mod crash;
mod docs;
mod engine;
mod engine_random;
mod fuzz;
mod limits;
mod live;
mod logs;
mod lookahead;
mod mcp;
mod proxy;
mod proxy_random;
mod reference;
mod rules;
mod screen;
mod serve;
mod sites;
mod support;
mod terminal;
mod wire;
