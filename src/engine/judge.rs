//! Who decides a gate, first to last: a `deny` rule, a forced ask, a grant, the other rules.

use super::{Engine, GateKind, Turn, Verdict, input};
use crate::{
    session::{AskReason, Breakpoint, CallIx, Decider, Ending, Gate, GateStep, Grant, Limit, Origin, Stage},
    wire::{Raw, RawExt, ToolResult},
};

const SAME_CALL_TURNS: u32 = 3;
const TIMEOUTS_IN_A_ROW: u32 = 5;

/// What a refused call is answered with when no reason is given.
pub fn default_refusal(gate: &Gate) -> &'static str {
    match (gate.started, gate.outcome_unknown()) {
        (_, true) => "The tool was interrupted and may have taken effect. It was not run again.",
        (true, false) => "The tool ran, but the operator withheld its result.",
        (false, false) => "The operator denied this call, and the tool did not run.",
    }
}

impl Engine {
    /// What the input check and the rules alone say about a call.
    pub fn verdict(&self, gate: GateKind, tool: &str, input: &Raw) -> Verdict {
        let facts = self.tools.get(tool);
        let input = match gate {
            GateKind::Send => input.read().unwrap_or_default(),
            GateKind::Run => match input::check(input, facts.and_then(|facts| facts.schema.as_ref())) {
                Ok(input) => input,
                Err(why) => return Verdict::Deny(Decider::Schema, Some(format!("Invalid input for {tool}: {why}"))),
            },
        };
        self.policy.judge(gate, tool, facts.map_or(&[], |facts| &facts.aliases), &input)
    }
}

impl Turn<'_> {
    /// One call at a time, because each decision counts towards the limits for the next.
    pub(super) fn judge_next(&mut self) {
        let gates = &self.session.gates;
        if let Some((call, gate)) = gates.at(Stage::Arrived).next() {
            self.emit_gate(call, self.judge_run(call, gate));
        } else if let Some((call, gate)) = gates.at(Stage::Produced).next() {
            self.emit_gate(call, self.judge_send(call, gate));
        }
    }

    pub(super) fn verdict(&self, gate: GateKind, call: CallIx) -> Verdict {
        self.engine.verdict(gate, self.session.name(call), &self.session.effective_input(call))
    }

    fn judge_run(&self, call: CallIx, gate: &Gate) -> GateStep {
        let ask = |why| GateStep::AskedToRun { why };
        if gate.started && self.is_proxy() {
            // The program has it, and outlived our restart.
            return GateStep::Started;
        }
        if gate.outcome_unknown() {
            return ask(AskReason::OutcomeUnknown);
        }
        let stopped = self.session.calls[call].parent.and_then(|code| self.session.stop_reason_of(code));
        if let Some(reason) = stopped.filter(|_| gate.why != Some(AskReason::Edited)) {
            return self.refusal(call, Decider::Operator, reason);
        }
        match (self.verdict(GateKind::Run, call), self.forced_at_run(call, gate), self.grant(call)) {
            (Verdict::Deny(by, reason), ..) => self.refusal(call, by, &reason.unwrap_or_default()),
            (_, Some(why), _) => ask(why),
            (Verdict::Ask(why), _, grant) if why.is_forced() || grant.is_none() => ask(why),
            (Verdict::Allow(by), _, None) => GateStep::RunApproved { by, and_send: false },
            _ => GateStep::RunApproved { by: Decider::Grant, and_send: false },
        }
    }

    fn forced_at_run(&self, call: CallIx, gate: &Gate) -> Option<AskReason> {
        let spent = &self.session.thread(self.session.thread_of(call)).spent;
        Some(if let Some(earlier) = self.session.repeat_of(call) {
            AskReason::Repeat { of: self.session.call_id(earlier) }
        } else if !self.has_back_end(call) {
            AskReason::NoBackEnd
        } else if gate.foreign {
            AskReason::ForeignLog
        } else if gate.edited_input.is_some() || gate.why == Some(AskReason::Edited) {
            AskReason::Edited
        } else if gate.why == Some(AskReason::Cancelled) {
            AskReason::Cancelled
        } else if self.is_proxy() {
            // The program runs its own tools, and our limits do not apply to it.
            return self.at_breakpoint(call).then_some(AskReason::Breakpoint);
        } else if !self.engine.limits.allow_a_call(spent) {
            AskReason::Limit(Limit::Calls)
        } else if spent.streak(gate.fingerprint) >= SAME_CALL_TURNS {
            AskReason::Limit(Limit::SameCall)
        } else if self.keeps_timing_out(call) {
            AskReason::Limit(Limit::Timeouts)
        } else if self.at_breakpoint(call) {
            AskReason::Breakpoint
        } else {
            return None;
        })
    }

    /// What may have changed between a call's approval and its turn to start.
    pub(super) fn forced_at_start(&self, call: CallIx, gate: &Gate) -> Option<AskReason> {
        let deadline =
            self.session.deadline(self.session.thread_of(call)).filter(|_| self.session.is_programmatic(call));
        if !gate.late_accepted && deadline.is_some_and(|deadline| self.now > deadline) {
            return Some(AskReason::Late);
        }
        (gate.run_by != Some(Decider::Operator) && self.keeps_timing_out(call))
            .then_some(AskReason::Limit(Limit::Timeouts))
    }

    fn judge_send(&self, call: CallIx, gate: &Gate) -> GateStep {
        let ask = |why| GateStep::AskedToSend { why };
        let granted = self.grant(call).is_some_and(|grant| grant.and_send);
        match self.verdict(GateKind::Send, call) {
            Verdict::Deny(by, reason) if !gate.refused => self.refusal(call, by, &reason.unwrap_or_default()),
            _ if gate.foreign && !gate.and_send => ask(AskReason::ForeignLog),
            _ if gate.ending == Some(Ending::Interrupted) => ask(AskReason::OutcomeUnknown),
            _ if gate.overruled && self.is_proxy() => ask(AskReason::Overruled),
            _ if gate.and_send => GateStep::SendApproved { by: Decider::Operator },
            _ if self.at_breakpoint(call) => ask(AskReason::Breakpoint),
            Verdict::Ask(why) if why.is_forced() || !granted => ask(why),
            Verdict::Allow(by) if !granted => GateStep::SendApproved { by },
            _ => GateStep::SendApproved { by: Decider::Grant },
        }
    }

    /// Denies or withholds. Code parses its result, so a reason given for a call from code is all that it gets.
    pub(super) fn refusal(&self, call: CallIx, by: Decider, reason: &str) -> GateStep {
        let what = self.session.gates.get(call).map_or("", default_refusal);
        let text = match reason {
            "" => what.to_owned(),
            _ if self.session.is_programmatic(call) || by == Decider::Schema => reason.to_owned(),
            _ => format!("{what} Reason: {reason}"),
        };
        GateStep::Refused { by, result: ToolResult::error(text) }
    }

    pub(super) fn is_proxy(&self) -> bool {
        self.session.origin.as_ref().is_some_and(Origin::is_proxied)
    }

    pub(super) fn has_back_end(&self, call: CallIx) -> bool {
        self.is_proxy() || self.engine.tools.get(self.session.name(call)).is_some_and(|facts| facts.has_back_end)
    }

    fn keeps_timing_out(&self, call: CallIx) -> bool {
        let timeouts = &self.session.thread(self.session.thread_of(call)).spent.timeouts;
        timeouts.get(self.session.name(call)).is_some_and(|&count| count >= TIMEOUTS_IN_A_ROW)
    }

    fn grant(&self, call: CallIx) -> Option<&Grant> {
        let covers = |grant: &&Grant| {
            grant.tool == self.session.name(call) && grant.code.as_ref().is_none_or(|code| self.is_in(call, code))
        };
        self.session.grants.iter().filter(covers).max_by_key(|grant| grant.and_send)
    }

    fn at_breakpoint(&self, call: CallIx) -> bool {
        self.session.breakpoints.iter().any(|breakpoint| match breakpoint {
            Breakpoint::Tool(tool) => tool == self.session.name(call),
            // Any line that may have made the call counts.
            Breakpoint::Line { code, line } => self.is_in(call, code) && self.session.lines_of(call).contains(line),
        })
    }

    fn is_in(&self, call: CallIx, code: &crate::wire::CallId) -> bool {
        self.session.calls[call].parent.is_some_and(|parent| Some(parent) == self.session.find_call(code))
    }
}
