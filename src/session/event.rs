//! What can happen in a session. Every source produces these, and the journal stores them as they
//! are, so a change here is a change to the file format (`docs/session-format.md`).

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Cost, Time, check::Finding};
use crate::wire::{
    ApiError, Block, Body, Breakage, CallId, DraftChange, Json, Reply, ReplyInfo, Role, Settings, Span, Tokens,
    ToolResult,
};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ThreadId(pub u32);

impl ThreadId {
    const SUBAGENT: u32 = 1 << 31;

    /// The thread of a subagent in a transcript, by the agent's id.
    pub fn of_subagent(id: &str) -> Self {
        Self(crate::wire::IdKey::of(id).0 as u32 | Self::SUBAGENT)
    }

    pub fn is_subagent(self) -> bool {
        self.0 & Self::SUBAGENT != 0
    }
}

/// Names a message within one log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MessageId(pub u64);

/// One HTTP request and its outcome.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ExchangeId(pub u32);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<Time>,
    #[serde(default)]
    pub thread: ThreadId,
    pub event: Event,
}

impl Record {
    /// Drops a message's bodies, which can be read again from the line at `offset`.
    pub fn leave_bodies_at(&mut self, offset: u64) {
        if let Event::Message(message) = &mut self.event {
            for (index, block) in message.content.iter_mut().enumerate() {
                block.body = Body::Span(Span { offset, index });
            }
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// A journal's first line.
    #[serde(skip)]
    Opened(Origin),
    /// Another process took the session over. `trusted`: this installation wrote all of it.
    Resumed {
        trusted: bool,
    },
    /// The thread's history starts after `from`, or afresh.
    ThreadStarted {
        from: Option<MessageId>,
    },
    Titled(String),
    Settings(Arc<Settings>),
    Message(NewMessage),
    RequestSent {
        exchange: ExchangeId,
    },
    #[serde(skip)]
    Draft(DraftChange),
    RequestFailed(Box<Failure>),
    /// The operator asked for the failed request to be sent again.
    Retried,
    /// History goes on from `to`, in a new container.
    Rewound {
        to: Option<MessageId>,
    },
    /// Like `Rewound`, at the start of a fork: what came after `to` is not even shown.
    Forked {
        to: Option<MessageId>,
    },
    /// The proxy kept the last reply from its program.
    Undelivered {
        why: String,
    },
    Gate {
        call: CallId,
        step: Box<GateStep>,
    },
    /// Text that waits until the API allows it.
    Queued {
        text: String,
    },
    Unqueued,
    /// The blocks other than text of the prompt that a fork replaces. They go with the next one.
    Attached {
        blocks: Vec<Json>,
    },
    Granted(Grant),
    GrantsRevoked,
    Breakpoint {
        at: Breakpoint,
        on: bool,
    },
    /// This code block's later calls are denied.
    CodeStopped {
        code: CallId,
        reason: String,
    },
    LimitReached(Limit),
    LimitRaised(Limit),
    /// What is wrong with the request that the thread's history now makes.
    Findings(Vec<Finding>),
    /// The container that a request from a log named.
    ContainerNamed {
        id: String,
    },
    /// Totals from a log whose messages carry only placeholders.
    UsageReported {
        tokens: Tokens<u64>,
        cost: Option<Cost>,
    },
    /// Something for the reader that is not part of the conversation.
    Note {
        text: String,
    },
    /// A part of a log that could not be read.
    #[serde(skip)]
    Damaged(Problem),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Run,
    /// The demo with its scripted model.
    Demo,
    /// The demo's tools behind the real model.
    DemoLive,
    Proxy,
    /// A proxy with no gates.
    Recording,
    Fork {
        of: String,
    },
    Export {
        scripted: bool,
    },
}

impl Origin {
    pub fn is_scripted(&self) -> bool {
        matches!(self, Self::Demo | Self::Export { scripted: true })
    }

    pub fn is_resumable(&self) -> bool {
        matches!(self, Self::Run | Self::Fork { .. })
    }

    pub fn is_proxied(&self) -> bool {
        matches!(self, Self::Proxy | Self::Recording)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NewMessage {
    /// An id that was seen before adds to that message: transcripts spread one over many lines.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<MessageId>,
    pub role: Role,
    pub content: Vec<Block>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply: Option<Box<ReplyInfo>>,
    /// How far the server's clock is ahead of ours.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skew_ms: i64,
    /// Shown, but never sent back, and its calls never run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub left_out: bool,
    /// The client wrote it, not a person.
    #[serde(default, skip_serializing_if = "is_default")]
    pub automatic: bool,
}

impl NewMessage {
    pub fn new(id: Option<MessageId>, role: Role, content: Vec<Block>) -> Self {
        Self { id, role, content, reply: None, skew_ms: 0, left_out: false, automatic: false }
    }

    pub fn of_reply(id: Option<MessageId>, reply: Reply, left_out: bool) -> Self {
        Self { reply: Some(Box::new(reply.info)), left_out, ..Self::new(id, Role::Assistant, reply.content) }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub cause: Cause,
    pub message: String,
    /// When it is tried again without being asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_at: Option<Time>,
}

impl Failure {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into(), retry_at: None }
    }

    pub fn of_refusal(status: u16, error: &ApiError) -> Self {
        Self::new(Cause::Status(status), error.describe(status))
    }

    /// What the API itself said, without the status that we put before it.
    pub fn api_message(&self) -> &str {
        self.message.split_once(": ").map_or(&self.message, |(_, said)| said)
    }

    /// Why a reply cannot be used, if it cannot.
    pub fn of_reply(reply: &Reply) -> Option<Self> {
        let cause = match &reply.breakage {
            Some(Breakage::Error(error)) if error.status() == 400 => Cause::CutOff,
            Some(Breakage::ClientLeft) => Cause::Cancelled,
            Some(_) => Cause::Interrupted,
            None => Cause::CutOff,
        };
        reply.flaw().map(|flaw| Self::new(cause, flaw))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Status(u16),
    /// No connection was made, so nothing was delivered.
    Unreachable,
    /// The request went out and no whole answer came: it may have been delivered.
    Interrupted,
    Cancelled,
    /// A whole reply that cannot be used.
    CutOff,
    /// We did not send it.
    NotSent,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Problem {
    /// Where in the file, such as `line 12`.
    pub place: String,
    pub what: String,
    /// Something of the log is missing because of it.
    pub lost: bool,
}

/// One step of a client call through its two gates.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GateStep {
    AskedToRun {
        why: AskReason,
    },
    /// `None` restores the model's input.
    InputEdited {
        input: Option<Json>,
    },
    RunApproved {
        by: Decider,
        and_send: bool,
    },
    Started,
    Finished {
        result: ToolResult,
        ending: Ending,
    },
    AskedToSend {
        why: AskReason,
    },
    /// A result that the tool did not give. It waits at the send gate.
    ResultWritten {
        result: ToolResult,
    },
    Restored,
    SendApproved {
        by: Decider,
    },
    /// Answered with `result` at once: denied if the tool has not run, else withheld.
    Refused {
        by: Decider,
        result: ToolResult,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Returned,
    TimedOut,
    /// Stopped, or lost touch with, half-way.
    Interrupted,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decider {
    Operator,
    Grant,
    /// By its name, such as `rule 2 (refund)`.
    Rule(String),
    Default,
    Schema,
    /// A proxy that only records, or has nobody to ask.
    Unattended,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AskReason {
    NoRule,
    Rule(String),
    /// The rule would deny, but the input lacks what it tests.
    Undecidable(String),
    NoBackEnd,
    Breakpoint,
    Repeat {
        of: CallId,
    },
    OutcomeUnknown,
    Late,
    Limit(Limit),
    ForeignLog,
    /// It was waiting for its turn to run when the operator cancelled.
    Cancelled,
    /// The operator wrote or changed this.
    Edited,
    /// The program has changed a result that was edited or withheld.
    Overruled,
}

impl AskReason {
    /// Whether it asks even under a grant.
    pub fn is_forced(&self) -> bool {
        !matches!(self, Self::NoRule | Self::Rule(_))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    ModelTurns,
    Calls,
    Cost,
    SameCall,
    Timeouts,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub tool: String,
    /// For this code block only; else for the session.
    pub code: Option<CallId>,
    pub and_send: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Breakpoint {
    Tool(String),
    Line { code: CallId, line: u32 },
}
