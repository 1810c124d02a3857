//! The gates as they work on someone else's program, which runs its own tools. "Running" means
//! that the call has been let through to it.

use super::{Effect, Engine, Step, Turn, judge::default_refusal};
use crate::{
    session::{CallIx, Decider, Ending, Event, GateStep, Session, Stage, ThreadId, Time},
    wire::ToolResult,
};

impl Engine {
    /// Records calls that reached the program without passing the run gate.
    pub fn let_through(&self, session: &Session, thread: ThreadId, now: Time) -> Step {
        let mut turn = self.turn(session, now);
        for &call in session
            .thread(thread)
            .pending
            .iter()
            .filter(|&&call| session.gates.get(call).is_some_and(|gate| !gate.started))
        {
            turn.emit_gate(call, GateStep::RunApproved { by: Decider::Unattended, and_send: false });
            turn.emit_gate(call, GateStep::Started);
        }
        turn.step
    }

    /// The program has sent this result for a call, which now goes to the send gate.
    pub fn result_arrived(&self, session: &Session, call: CallIx, result: ToolResult, now: Time) -> Step {
        let mut turn = self.turn(session, now);
        if session.gates.get(call).is_some_and(|gate| !gate.started) {
            turn.emit_gate(call, GateStep::Started);
        }
        turn.emit_gate(call, GateStep::Finished { result, ending: Ending::Returned });
        turn.step
    }
}

impl Turn<'_> {
    /// A response goes to the program whole or not at all.
    pub(super) fn release_responses(&mut self) {
        let (session, gates) = (self.session, &self.session.gates);
        if let Some((call, gate)) = gates.at(Stage::Ready).find(|(_, gate)| !gate.started) {
            let by = gate
                .send_by
                .as_ref()
                .filter(|by| **by != Decider::Operator)
                .map_or("the operator".into(), Decider::to_string);
            let reason = gate.result().map_or("", |result| &result.text);
            let reason = reason.strip_prefix(default_refusal(gate)).unwrap_or(reason).trim_start();
            let why = format!(
                "callscope: {} was denied by {by}, so the whole response was withheld. {reason}",
                session.name(call)
            );
            let why = why.trim_end().to_owned();
            self.emit(session.thread_of(call), Event::Undelivered { why: why.clone() });
            return self.step.effects.push(Effect::Release(session.thread_of(call), Err(why)));
        }
        if let Some((call, gate)) = gates.at(Stage::AskRun).next().filter(|_| self.engine.unattended) {
            let why = gate.why.as_ref().map(ToString::to_string).unwrap_or_default();
            return self
                .emit_gate(call, self.refusal(call, Decider::Unattended, &format!("It needs a person ({why}).")));
        }
        let is_cleared = |call: &CallIx| gates.get(*call).is_some_and(|gate| gate.stage == Stage::Cleared);
        let is_last = |(call, _): &(CallIx, _)| session.thread(session.thread_of(*call)).pending.last() == Some(call);
        let mut threads = gates.at(Stage::Cleared).filter(is_last).map(|(call, _)| session.thread_of(call));
        let Some(thread) = threads.find(|&thread| session.thread(thread).pending.iter().all(is_cleared)) else {
            return;
        };
        let pending = || session.thread(thread).pending.iter().filter_map(|&call| Some((call, gates.get(call)?)));
        for (call, why) in
            pending().filter_map(|(call, gate)| Some((call, self.forced_at_start(call, gate)?))).collect::<Vec<_>>()
        {
            self.emit_gate(call, GateStep::AskedToRun { why });
        }
        if self.step.is_empty() {
            pending().for_each(|(call, _)| self.emit_gate(call, GateStep::Started));
            self.step.effects.push(Effect::Release(thread, Ok(())));
        }
    }
}
