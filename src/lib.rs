//! callscope's parts, public so that the binary, the tests and the benchmarks can share them.
//! They are no stable API. `docs/architecture.md` is the map.

#![forbid(unsafe_code)]

pub mod cli;
pub mod demo;
pub mod engine;
pub mod logs;
pub mod net;
pub mod process;
pub mod report;
pub mod runtime;
pub mod sandbox;
pub mod secrets;
pub mod serve;
pub mod session;
pub mod text;
pub mod tools;
pub mod ui;
pub mod wire;
