//! What the operator can do about a failure, and what the model should be told about a turn.

use super::{CallIx, CallStatus, Cause, Failure, MessageIx, NoticeKind, Phase, Session, ThreadId};
use crate::wire::Role;

const CORRECTION: &str = "I intervened in these tool calls. Please take that into account:";

/// A way on when sending the same request again does not help.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WayBack {
    BeforeCode(MessageIx),
    WithoutContainer(MessageIx),
}

impl Failure {
    pub fn advice(&self) -> Option<&'static str> {
        Some(match self.cause {
            Cause::Status(300..=399) => "Redirects are not followed. Set ANTHROPIC_BASE_URL to the final address.",
            Cause::Status(401) => "Check ANTHROPIC_API_KEY, then resume the session.",
            Cause::Status(402) => "Check your plan and billing in the Claude Console.",
            Cause::Status(403) => "This key may not use that model or feature. Check its workspace.",
            Cause::Status(404) => "Check the model's name (--model) and ANTHROPIC_BASE_URL.",
            Cause::Status(413) => {
                "The conversation is too large to send. Start a new one, or fork from an earlier point."
            }
            Cause::Status(429) => "A rate or spend limit was reached. Wait, then try again.",
            Cause::Status(400..=499) => "The API will refuse this request again unless it is changed.",
            Cause::Status(_) => "The API is having trouble. Try again shortly.",
            Cause::Unreachable => "Check the network and ANTHROPIC_BASE_URL, then try again.",
            Cause::CutOff if self.message.contains("max_tokens") => {
                "Nothing ran. Raise max_tokens under [request] in the config."
            }
            Cause::CutOff => "Nothing ran, and the reply is left out of history.",
            Cause::Interrupted | Cause::Cancelled | Cause::NotSent => return None,
        })
    }
}

impl Session {
    /// The failure that the thread is stopped at.
    pub fn failure(&self, id: ThreadId) -> Option<&Failure> {
        let Phase::Failed(notice) = self.thread(id).phase else { return None };
        match &self.notices[notice].kind {
            NoticeKind::Failure(failure) => Some(failure),
            NoticeKind::Warning(_) | NoticeKind::Note(_) => None,
        }
    }

    pub fn way_back(&self, id: ThreadId) -> Option<WayBack> {
        let thread = self.thread(id);
        let point = self.failure(id).and_then(|_| self.before_open_code(thread.head))?;
        if Some(point) != thread.head {
            return Some(WayBack::BeforeCode(point));
        }
        thread.container.is_some().then_some(WayBack::WithoutContainer(point))
    }

    /// The calls of the last turn that had any, unless the model has been told about them since.
    pub fn calls_to_report(&self, id: ThreadId) -> Vec<CallIx> {
        let is_correction = |message| self.blocks_of(message).any(|block| self.body(block).get().contains(CORRECTION));
        let last_results = self
            .ancestors(self.thread(id).head)
            .filter(|&message| self.messages[message].role == Role::User)
            .find(|&message| !self.is_prompt(message) || is_correction(message));
        self.calls_of_turn(last_results)
    }

    /// A message that tells the model what the operator denied or changed in the last turn.
    /// It never quotes a result that was withheld or edited away.
    pub fn draft_correction(&self, id: ThreadId) -> Option<String> {
        let describe = |call| {
            let gate = self.gates.get(call)?;
            let text = gate.result().map_or("", |result| &result.text);
            let what = match (self.status(call), &gate.edited_input) {
                _ if gate.outcome_unknown() => "was interrupted, and may or may not have taken effect".to_owned(),
                (CallStatus::Denied, _) => format!("was denied and did not run: {text}"),
                (CallStatus::Withheld, _) => format!("ran, but I withheld its result: {text}"),
                (CallStatus::Edited, _) if !gate.started => "did not run; I wrote its result myself".to_owned(),
                (CallStatus::Edited, Some(input)) => format!("ran with this input instead: {}", input.get()),
                (CallStatus::Edited, None) => "ran, and I changed its result".to_owned(),
                _ => return None,
            };
            Some(format!("\n- {}({}) {what}", self.name(call), self.input(call).get()))
        };
        let changes: String = self.calls_to_report(id).into_iter().filter_map(describe).collect();
        (!changes.is_empty()).then(|| format!("{CORRECTION}{changes}"))
    }
}
