//! Questions about a call.

use std::fmt;

use super::{CallIx, Phase, Session, Stage, ThreadId};
use crate::wire::{CallId, CallKind, CodeOutput, Json, RawExt, Source, ToolResult};

/// A call's state in one word, whether or not the log has gates.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CallStatus {
    AskRun,
    AskSend,
    Running,
    /// Approved, and waiting for the other calls of its pause.
    Ready,
    Done,
    Edited,
    Denied,
    Withheld,
    Failed,
    /// The log holds no result for it.
    NoResult,
    /// Part of a reply that was left out of history.
    CutOff,
    Abandoned,
}

impl CallStatus {
    pub fn glyph(self) -> &'static str {
        match self {
            Self::AskRun | Self::AskSend => "●",
            Self::Running => "…",
            Self::Ready | Self::Done => "✓",
            Self::Edited => "✎",
            Self::Denied | Self::Withheld => "⊘",
            Self::Failed => "✗",
            Self::NoResult => "○",
            Self::CutOff | Self::Abandoned => "–",
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::AskRun => "run?",
            Self::AskSend => "send?",
            Self::Running => "running",
            Self::Ready => "approved",
            Self::Done => "done",
            Self::Edited => "edited",
            Self::Denied => "denied",
            Self::Withheld => "withheld",
            Self::Failed => "error",
            Self::NoResult => "no result",
            Self::CutOff => "cut off",
            Self::Abandoned => "abandoned",
        }
    }
}

/// What really happened to some calls, whatever their program or the model says.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    pub ran: usize,
    /// Started, and may or may not have taken effect.
    pub unknown: usize,
    pub denied: usize,
    pub withheld: usize,
    pub edited: usize,
    pub answered: usize,
}

impl Tally {
    /// The model may believe something that is not so.
    pub fn has_changes(&self) -> bool {
        self.unknown + self.denied + self.withheld + self.edited + self.answered > 0
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "ran {}", self.ran)?;
        let rest = [
            ("outcome unknown", self.unknown),
            ("denied", self.denied),
            ("withheld", self.withheld),
            ("edited", self.edited),
            ("answered by you", self.answered),
        ];
        rest.iter().filter(|(_, count)| *count > 0).try_for_each(|(word, count)| write!(f, ", {word} {count}"))
    }
}

impl Session {
    pub fn find_call(&self, id: &CallId) -> Option<CallIx> {
        self.call_ids.get(id.key())
    }

    pub fn name(&self, call: CallIx) -> &str {
        &self.names[self.calls[call].name as usize]
    }

    pub fn call_id(&self, call: CallIx) -> CallId {
        match self.gates.get(call) {
            Some(gate) => gate.id.clone(),
            None => (&*self.body(self.calls[call].block).text_at("id").unwrap_or_default()).into(),
        }
    }

    /// The input as the model gave it.
    pub fn input(&self, call: CallIx) -> Json {
        self.body(self.calls[call].block).field("input").map(Json::from).unwrap_or_default()
    }

    /// The input that the tool gets.
    pub fn effective_input(&self, call: CallIx) -> Json {
        self.gates.get(call).and_then(|gate| gate.edited_input.clone()).unwrap_or_else(|| self.input(call))
    }

    /// The result as it was sent.
    pub fn result(&self, call: CallIx) -> Option<ToolResult> {
        let result = ToolResult::of_block(&self.body(self.calls[call].result?));
        Some(ToolResult { is_error: self.calls[call].failed, ..result })
    }

    /// The result as it was sent, or as it now waits.
    pub fn latest_result(&self, call: CallIx) -> Option<ToolResult> {
        self.result(call).or_else(|| self.gates.get(call)?.result().cloned())
    }

    pub fn thread_of(&self, call: CallIx) -> ThreadId {
        self.message_of(self.calls[call].block).thread
    }

    /// The call that this is a copy of, in a history that its client rewrote.
    pub fn original_of(&self, call: CallIx) -> Option<CallIx> {
        self.originals.get(&call).copied()
    }

    pub fn is_left_out(&self, call: CallIx) -> bool {
        self.message_of(self.calls[call].block).left_out
    }

    pub fn is_programmatic(&self, call: CallIx) -> bool {
        self.calls[call].parent.is_some() || self.calls[call].orphan
    }

    /// Claude Code's tool for handing work to another agent.
    pub fn starts_subagent(&self, call: CallIx) -> bool {
        matches!(self.name(call), "Task" | "Agent")
    }

    pub fn is_code(&self, call: CallIx) -> bool {
        self.calls[call].kind != CallKind::Client && self.code.contains_key(&call)
    }

    /// The first code that made calls, or else the first code.
    pub fn first_code(&self) -> Option<CallIx> {
        self.code
            .iter()
            .find(|(_, code)| !code.children.is_empty())
            .or(self.code.first_key_value())
            .map(|(call, _)| *call)
    }

    pub fn children(&self, code: CallIx) -> &[CallIx] {
        self.code.get(&code).map_or(&[], |code| &code.children)
    }

    /// The call that has this one's place in the conversation: its code block, or itself.
    pub fn root_of(&self, call: CallIx) -> CallIx {
        std::iter::successors(Some(call), |&call| self.calls[call].parent).last().unwrap_or(call)
    }

    /// Why the operator denied the rest of this code block, if they did.
    pub fn stop_reason_of(&self, code: CallIx) -> Option<&str> {
        self.code.get(&code)?.stopped.as_deref()
    }

    /// Many logs do not name the container, and then only going back is known to change it.
    pub fn may_share_container(&self, code: CallIx, other: CallIx) -> bool {
        self.code.get(&code).zip(self.code.get(&other)).is_some_and(|(code, other)| {
            let named = code.container.as_ref().zip(other.container.as_ref());
            named.map_or(code.restarts == other.restarts, |(name, other)| name == other)
        })
    }

    pub fn source(&self, code: CallIx) -> Source {
        Source::of(self.name(code), &self.input(code))
    }

    pub fn output(&self, code: CallIx) -> Option<CodeOutput> {
        Some(CodeOutput::of(self.body(self.calls[code].result?).field("content")?))
    }

    pub fn status(&self, call: CallIx) -> CallStatus {
        // It may have been answered in a copy.
        let call = self.calls[call].result.and_then(|result| self.blocks[result].call).unwrap_or(call);
        let stored = &self.calls[call];
        let gate = self.gates.get(call);
        match gate.map(|gate| gate.stage) {
            Some(Stage::AskRun) => return CallStatus::AskRun,
            Some(Stage::Cleared | Stage::Running) => return CallStatus::Running,
            Some(Stage::Produced | Stage::AskSend) => return CallStatus::AskSend,
            // One that was never judged is a copy from a log without gates.
            Some(Stage::Abandoned) if gate.is_some_and(|gate| !gate.refused && gate.was_judged()) => {
                return CallStatus::Abandoned;
            }
            Some(Stage::Arrived | Stage::Ready | Stage::Sent | Stage::Abandoned) | None => {}
        }
        match gate {
            Some(gate) if gate.refused && gate.started => CallStatus::Withheld,
            Some(gate) if gate.refused => CallStatus::Denied,
            Some(gate) if gate.is_edited() => CallStatus::Edited,
            Some(gate) if gate.stage == Stage::Ready => CallStatus::Ready,
            _ if stored.failed => CallStatus::Failed,
            _ if stored.result.is_some() => CallStatus::Done,
            _ if self.is_left_out(call) => CallStatus::CutOff,
            _ if self.code.get(&call).is_some_and(|code| code.abandoned) => CallStatus::Abandoned,
            _ if self.is_running_at_the_api(call) => CallStatus::Running,
            _ => CallStatus::NoResult,
        }
    }

    fn is_running_at_the_api(&self, call: CallIx) -> bool {
        let thread = self.thread(self.thread_of(call));
        let goes_on = self.origin.is_some() && !matches!(thread.phase, Phase::Idle | Phase::Failed(_));
        goes_on && thread.open_server_calls.binary_search(&call).is_ok()
    }

    /// It failed, or was refused, or never got to run.
    pub fn went_wrong(&self, call: CallIx) -> bool {
        self.calls[call].failed
            || self.is_left_out(call)
            || self.gates.get(call).and_then(|gate| gate.result()).is_some_and(|result| result.is_error)
    }

    /// `None` if none of these calls has a decision on record.
    pub fn tally(&self, calls: impl IntoIterator<Item = CallIx>) -> Option<Tally> {
        let mut tally = Tally::default();
        for gate in calls.into_iter().filter_map(|call| self.gates.get(call)) {
            if gate.outcome_unknown() {
                tally.unknown += 1;
                continue;
            }
            tally.ran += usize::from(gate.started);
            match (gate.refused, gate.started) {
                (true, true) => tally.withheld += 1,
                (true, false) => tally.denied += 1,
                (false, true) => tally.edited += usize::from(gate.is_edited()),
                (false, false) => tally.answered += usize::from(gate.written.is_some()),
            }
        }
        (tally != Tally::default()).then_some(tally)
    }
}
