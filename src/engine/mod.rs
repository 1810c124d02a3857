//! Gates, rules and limits. A function from session, input and time to events and effects. No I/O.
//!
//! The engine keeps no state: all of it is in the session, so any prefix of a journal is a place
//! to carry on from. The caller feeds each input to [`Engine::handle`], then calls
//! [`Engine::advance`] until it has nothing more to do.

mod conditions;
mod input;
mod judge;
mod limits;
mod live;
mod operator;
mod proxy;
mod rules;

use std::{collections::HashMap, time::Duration};

pub use input::InputSchema;
pub use judge::default_refusal;
pub use limits::Limits;
pub use operator::{Command, Decision, Shown};
pub use rules::{Defaults, GateKind, Policy, Rule, Verdict};

use crate::{
    session::{Ending, Event, ExchangeId, Failure, GateStep, Origin, Record, Session, ThreadId, Time},
    wire::{ApiError, CallId, DraftChange, Json, Reply, ToolResult},
};

/// A live session has one thread.
pub const MAIN: ThreadId = ThreadId(0);

#[derive(Default)]
pub struct Engine {
    pub policy: Policy,
    pub limits: Limits,
    pub tools: HashMap<String, ToolFacts>,
    /// A proxy with nobody to ask refuses what would ask.
    pub unattended: bool,
}

/// What the gates need to know about a configured tool.
#[derive(Default)]
pub struct ToolFacts {
    pub has_back_end: bool,
    pub schema: Option<InputSchema>,
    /// What it was called before it got a name that the API accepts.
    pub aliases: Vec<String>,
}

#[derive(Debug)]
pub enum Input {
    Operator(Command),
    Api(ExchangeId, ApiNews),
    ToolFinished { call: CallId, result: ToolResult, ending: Ending },
}

#[derive(Debug)]
pub enum ApiNews {
    Draft(DraftChange),
    Replied { reply: Box<Reply>, skew_ms: i64 },
    Refused { status: u16, error: ApiError, should_retry: Option<bool>, retry_after: Option<Duration> },
    Failed(Failure),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    Send(ExchangeId),
    AbortRequest,
    RunTool {
        call: CallId,
        tool: String,
        input: Json,
    },
    StopTool(CallId),
    /// Let the response that the proxy holds through to its program, or fail it with this message.
    Release(ThreadId, Result<(), String>),
}

/// Events to journal and fold, and only then effects to perform.
#[derive(Debug, Default, PartialEq)]
pub struct Step {
    pub records: Vec<Record>,
    pub effects: Vec<Effect>,
}

impl Step {
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }
}

/// Why a command was not carried out, in words for the operator.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Rejected(pub String);

impl From<&str> for Rejected {
    fn from(why: &str) -> Self {
        Self(why.to_owned())
    }
}

/// One use of the engine: what it reads, and the step that it is building.
struct Turn<'a> {
    engine: &'a Engine,
    session: &'a Session,
    now: Time,
    step: Step,
}

impl Engine {
    pub fn handle(&self, session: &Session, input: Input, now: Time) -> Result<Step, Rejected> {
        let mut turn = self.turn(session, now);
        match input {
            Input::Operator(command) => turn.obey(command)?,
            Input::Api(exchange, news) => turn.hear(exchange, news),
            Input::ToolFinished { call, result, ending } => turn.finish_tool(&call, result, ending),
        }
        Ok(turn.step)
    }

    /// The next thing that follows from the session as it is.
    pub fn advance<'a>(&'a self, session: &'a Session, now: Time) -> Step {
        let mut turn = self.turn(session, now);
        let duties: &[fn(&mut Turn<'a>)] = match session.origin {
            Some(Origin::Proxy) => &[Turn::judge_next, Turn::release_responses],
            Some(Origin::Recording) => &[],
            _ => &[Turn::judge_next, Turn::start_tools, Turn::move_conversation],
        };
        for next in duties {
            if turn.step.is_empty() {
                next(&mut turn);
            }
        }
        turn.step
    }

    fn turn<'a>(&'a self, session: &'a Session, now: Time) -> Turn<'a> {
        Turn { engine: self, session, now, step: Step::default() }
    }
}

impl Turn<'_> {
    fn emit(&mut self, thread: ThreadId, event: Event) {
        self.step.records.push(Record { at: Some(self.now), thread, event });
    }

    fn emit_gate(&mut self, call: crate::session::CallIx, step: GateStep) {
        self.emit(self.session.thread_of(call), Event::Gate { call: self.session.call_id(call), step: Box::new(step) });
    }
}
