//! The operator's commands.

use super::{Effect, GateKind, MAIN, Rejected, Turn, Verdict};
use crate::{
    session::{
        AskReason, Breakpoint, CallIx, Cause, Decider, Ending, Event, Failure, Gate, GateStep, Grant, Phase, Stage,
        ThreadId, WayBack,
    },
    wire::{CallId, Json, ToolResult, canonical},
};

/// A call as it was on screen. A decision on a call that has changed since is rejected.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Shown {
    pub call: CallId,
    pub revision: u32,
}

impl From<&Gate> for Shown {
    fn from(gate: &Gate) -> Self {
        Self { call: gate.id.clone(), revision: gate.revision }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Decision {
    Approve {
        and_send: bool,
    },
    EditInput(String),
    WriteResult(ToolResult),
    /// Answer a repeat with the result that it had before.
    UseEarlier,
    Restore,
    Refuse {
        reason: String,
    },
    /// Refuse this call and all later ones of its code block.
    StopCode {
        reason: String,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    Decide(Vec<Shown>, Decision),
    SendNow(ThreadId),
    Say(String),
    Unqueue,
    Cancel,
    /// Send a failed request again, or go on past a limit.
    Retry,
    GoBack,
    Grant(Grant),
    RevokeGrants,
    ToggleBreakpoint(Breakpoint),
}

const CANCELLED: &str = "The operator stopped the tool before it finished. It may have taken effect.";
const NOT_IN_PROXY: &str = "Your program runs its own tools and writes its own messages, so that cannot be done here.";

impl Turn<'_> {
    pub(super) fn obey(&mut self, command: Command) -> Result<(), Rejected> {
        match command {
            Command::Decide(calls, decision) => {
                return calls.iter().try_for_each(|shown| self.decide(shown, &decision));
            }
            Command::Grant(grant) => self.emit(MAIN, Event::Granted(grant)),
            Command::RevokeGrants => self.emit(MAIN, Event::GrantsRevoked),
            Command::ToggleBreakpoint(at) => {
                self.emit(MAIN, Event::Breakpoint { on: !self.session.breakpoints.contains(&at), at })
            }
            Command::SendNow(thread) => self.send_now(thread)?,
            _ if self.is_proxy() => return Err(NOT_IN_PROXY.into()),
            Command::Say(text) if text.trim().is_empty() => return Err("The message is empty.".into()),
            Command::Say(text) => self.emit(MAIN, Event::Queued { text }),
            Command::Unqueue => self.emit(MAIN, Event::Unqueued),
            Command::Cancel => self.cancel()?,
            Command::Retry => match self.session.thread(MAIN).phase {
                Phase::Failed(_) | Phase::Retrying { .. } => self.emit(MAIN, Event::Retried),
                Phase::Held(limit) => self.emit(MAIN, Event::LimitRaised(limit)),
                _ => return Err("No request has failed.".into()),
            },
            Command::GoBack => {
                let (WayBack::BeforeCode(point) | WayBack::WithoutContainer(point)) =
                    self.session.way_back(MAIN).ok_or("There is nothing to go back from.")?;
                self.emit(MAIN, Event::Rewound { to: self.session.message_ids().remove(&point) });
            }
        }
        Ok(())
    }

    fn decide(&mut self, shown: &Shown, decision: &Decision) -> Result<(), Rejected> {
        let session = self.session;
        let found = session.find_call(&shown.call).and_then(|call| Some((call, session.gates.get(call)?)));
        let (call, gate) =
            found.filter(|(_, gate)| gate.revision == shown.revision).ok_or("That call has changed; look again.")?;
        let at_run = match gate.stage {
            Stage::AskRun => true,
            Stage::AskSend | Stage::Ready => false,
            _ => return Err("That call is not waiting for a decision.".into()),
        };
        let step = match decision {
            Decision::Approve { and_send } if at_run => self.approve_run(call, gate, *and_send)?,
            Decision::Approve { .. } if gate.refused => GateStep::SendApproved { by: Decider::Operator },
            Decision::Approve { .. } => {
                check_not_denied(self.verdict(GateKind::Send, call))?;
                GateStep::SendApproved { by: Decider::Operator }
            }
            Decision::Refuse { reason } => self.refusal(call, Decider::Operator, reason),
            Decision::StopCode { reason } => return self.stop_code(call, reason),
            _ if self.is_proxy() && !gate.started => return Err(NOT_IN_PROXY.into()),
            Decision::EditInput(_) if !at_run => {
                return Err("The input can only be edited before the tool runs.".into());
            }
            Decision::EditInput(text) => self.edit_input(call, text)?,
            Decision::WriteResult(result) if result.is_error && result.text.is_empty() => {
                return Err("The API refuses an error with no text.".into());
            }
            Decision::WriteResult(result) => GateStep::ResultWritten { result: result.clone() },
            Decision::UseEarlier => {
                let earlier = session.repeat_of(call).and_then(|earlier| session.latest_result(earlier));
                GateStep::ResultWritten { result: earlier.ok_or("There is no earlier result for this call.")? }
            }
            Decision::Restore if gate.written.is_some() => GateStep::Restored,
            Decision::Restore if at_run && gate.edited_input.is_some() => GateStep::InputEdited { input: None },
            Decision::Restore => return Err("Nothing was changed.".into()),
        };
        self.emit_gate(call, step);
        Ok(())
    }

    fn approve_run(&mut self, call: CallIx, gate: &Gate, and_send: bool) -> Result<GateStep, Rejected> {
        if !self.has_back_end(call) {
            return Err("This tool has no back end: write its result yourself.".into());
        }
        check_not_denied(self.verdict(GateKind::Run, call))?;
        if let Some(AskReason::Limit(limit)) = gate.why {
            // First, so that putting the waiting calls back to be judged cannot undo an approval.
            let raised = crate::session::Record { at: Some(self.now), thread: MAIN, event: Event::LimitRaised(limit) };
            if !self.step.records.contains(&raised) {
                self.step.records.insert(0, raised);
            }
        }
        Ok(GateStep::RunApproved { by: Decider::Operator, and_send })
    }

    fn edit_input(&self, call: CallIx, text: &str) -> Result<GateStep, Rejected> {
        let input = Json::parse(text).map_err(|error| Rejected(format!("Not JSON: {error}.")))?;
        check_not_denied(self.engine.verdict(GateKind::Run, self.session.name(call), &input))?;
        let changed = canonical(&input) != canonical(&self.session.input(call));
        Ok(GateStep::InputEdited { input: changed.then_some(input) })
    }

    fn stop_code(&mut self, call: CallIx, reason: &str) -> Result<(), Rejected> {
        let session = self.session;
        let (thread, code) = (session.thread_of(call), session.calls[call].parent);
        if let Some(code) = code {
            self.emit(thread, Event::CodeStopped { code: session.call_id(code), reason: reason.to_owned() });
        }
        let unstarted =
            |other| session.gates.get(other).is_some_and(|gate| matches!(gate.stage, Stage::AskRun | Stage::Cleared));
        for &other in &session.thread(thread).pending {
            if other == call || (other > call && session.calls[other].parent == code && unstarted(other)) {
                self.emit_gate(other, self.refusal(other, Decider::Operator, reason));
            }
        }
        Ok(())
    }

    fn send_now(&mut self, thread: ThreadId) -> Result<(), Rejected> {
        let session = self.session;
        for &call in &session.thread(thread).pending {
            let Some(gate) = session.gates.get(call).filter(|gate| gate.stage.is_open() && gate.stage != Stage::Ready)
            else {
                continue;
            };
            let text = match gate.stage {
                Stage::Running if self.is_proxy() => continue,
                Stage::Running => {
                    self.interrupt(call, gate);
                    CANCELLED
                }
                _ if gate.outcome_unknown() => CANCELLED,
                _ if gate.started => "The tool ran, but its result was withheld by the operator.",
                _ => "The tool was not run: the operator went on without it.",
            };
            self.emit_gate(call, GateStep::Refused { by: Decider::Operator, result: ToolResult::error(text) });
        }
        if self.step.is_empty() { Err("No calls are waiting.".into()) } else { Ok(()) }
    }

    fn cancel(&mut self) -> Result<(), Rejected> {
        let session = self.session;
        if matches!(session.thread(MAIN).phase, Phase::Requesting { .. } | Phase::Retrying { .. }) {
            self.emit(
                MAIN,
                Event::RequestFailed(Box::new(Failure::new(Cause::Cancelled, "You cancelled the request."))),
            );
            self.step.effects.push(Effect::AbortRequest);
        }
        for (call, _) in session.gates.at(Stage::Cleared) {
            self.emit_gate(call, GateStep::AskedToRun { why: AskReason::Cancelled });
        }
        for (call, gate) in session.gates.at(Stage::Running) {
            self.interrupt(call, gate);
        }
        if self.step.is_empty() {
            return Err("Nothing is running.".into());
        }
        // Or the next decision would set the whole loop going again.
        if !session.grants.is_empty() {
            self.emit(MAIN, Event::GrantsRevoked);
        }
        Ok(())
    }

    fn interrupt(&mut self, call: CallIx, gate: &Gate) {
        self.emit_gate(call, GateStep::Finished { result: ToolResult::error(CANCELLED), ending: Ending::Interrupted });
        self.step.effects.push(Effect::StopTool(gate.id.clone()));
    }
}

/// A `deny` rule outranks the operator.
fn check_not_denied(verdict: Verdict) -> Result<(), Rejected> {
    match verdict {
        Verdict::Deny(Decider::Schema, Some(why)) => Err(Rejected(why)),
        Verdict::Deny(by, reason) => Err(Rejected(format!("Denied by {by}. {}", reason.unwrap_or_default()))),
        Verdict::Allow(_) | Verdict::Ask(_) => Ok(()),
    }
}
