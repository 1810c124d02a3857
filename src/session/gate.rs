//! Where each client call stands between the model's request and the API's receipt of its result.

use std::collections::{BTreeSet, HashMap};

use super::{AskReason, CallIx, Decider, Ending, Fingerprint, GateStep, Time};
use crate::wire::{CallId, Json, ToolResult};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Stage {
    /// Not yet judged at the run gate.
    Arrived,
    AskRun,
    /// May run, and waits for its turn.
    Cleared,
    Running,
    /// Has a result, not yet judged at the send gate.
    Produced,
    AskSend,
    /// Its result goes with the next request.
    Ready,
    Sent,
    /// History went on without it.
    Abandoned,
}

const STAGES: usize = Stage::Abandoned as usize + 1;

impl Stage {
    pub fn is_asking(self) -> bool {
        matches!(self, Self::AskRun | Self::AskSend)
    }

    pub fn is_open(self) -> bool {
        !matches!(self, Self::Sent | Self::Abandoned)
    }
}

#[derive(Debug)]
pub struct Gate {
    pub id: CallId,
    pub stage: Stage,
    /// Grows with every change. A decision names the revision that the operator saw.
    pub revision: u32,
    pub why: Option<AskReason>,
    pub edited_input: Option<Json>,
    /// What the tool returned.
    pub output: Option<ToolResult>,
    pub ending: Option<Ending>,
    /// What goes in place of the output.
    pub written: Option<ToolResult>,
    pub refused: bool,
    /// An earlier result for this id was edited or withheld.
    pub overruled: bool,
    pub run_by: Option<Decider>,
    pub send_by: Option<Decider>,
    /// Its run approval covers sending too.
    pub and_send: bool,
    /// The operator approved its run in the knowledge that the deadline had passed.
    pub late_accepted: bool,
    /// It was pending in a log that we cannot vouch for.
    pub foreign: bool,
    pub started: bool,
    pub started_at: Option<Time>,
    pub finished_at: Option<Time>,
    pub fingerprint: Fingerprint,
    /// How many equal calls its code block made before it.
    pub occurrence: u32,
}

impl Gate {
    pub(super) fn new(id: CallId, fingerprint: Fingerprint, occurrence: u32) -> Self {
        Self {
            id,
            stage: Stage::Arrived,
            revision: 0,
            why: None,
            edited_input: None,
            output: None,
            ending: None,
            written: None,
            refused: false,
            overruled: false,
            run_by: None,
            send_by: None,
            and_send: false,
            late_accepted: false,
            foreign: false,
            started: false,
            started_at: None,
            finished_at: None,
            fingerprint,
            occurrence,
        }
    }

    pub fn result(&self) -> Option<&ToolResult> {
        self.written.as_ref().or(self.output.as_ref())
    }

    pub fn was_judged(&self) -> bool {
        self.why.is_some() || self.run_by.is_some() || self.send_by.is_some()
    }

    /// It started and nobody knows whether it took effect.
    pub fn outcome_unknown(&self) -> bool {
        self.started && self.stage != Stage::Running && self.ending != Some(Ending::Returned)
    }

    /// The operator changed its input or its result.
    pub fn is_edited(&self) -> bool {
        self.edited_input.is_some() || (self.written.is_some() && !self.refused)
    }

    /// Takes a step, and returns the stage that it leads to.
    fn take(&mut self, step: GateStep, at: Option<Time>) -> Stage {
        match step {
            GateStep::AskedToRun { why } => {
                self.why = Some(why);
                Stage::AskRun
            }
            GateStep::InputEdited { input } => {
                (self.edited_input, self.why) = (input, Some(AskReason::Edited));
                Stage::Arrived
            }
            GateStep::RunApproved { by, and_send } => {
                self.late_accepted = by == Decider::Operator && self.why == Some(AskReason::Late);
                (self.run_by, self.and_send) = (Some(by), and_send);
                Stage::Cleared
            }
            GateStep::Started => {
                (self.started, self.started_at) = (true, at);
                Stage::Running
            }
            GateStep::Finished { result, ending } => {
                (self.output, self.ending, self.finished_at) = (Some(result), Some(ending), at);
                self.overruled |= self.written.is_some();
                (self.written, self.refused) = (None, false);
                Stage::Produced
            }
            GateStep::AskedToSend { why } => {
                self.why = Some(why);
                Stage::AskSend
            }
            GateStep::ResultWritten { result } => {
                (self.written, self.refused, self.why) = (Some(result), false, Some(AskReason::Edited));
                Stage::AskSend
            }
            GateStep::Restored => {
                (self.written, self.refused, self.send_by) = (None, false, None);
                self.why = Some(AskReason::Edited);
                if self.output.is_some() { Stage::AskSend } else { Stage::Arrived }
            }
            GateStep::SendApproved { by } => {
                self.send_by = Some(by);
                Stage::Ready
            }
            GateStep::Refused { by, result } => {
                (self.written, self.refused, self.send_by) = (Some(result), true, Some(by));
                Stage::Ready
            }
        }
    }

    /// What a new process may assume. Approvals to run are void, and what ran is not run again.
    fn resume(&mut self, trusted: bool) -> Stage {
        self.foreign |= !trusted;
        self.and_send &= trusted;
        match self.stage {
            Stage::Arrived | Stage::AskRun | Stage::Cleared | Stage::Running => {
                (self.run_by, self.and_send) = (None, false);
                Stage::Arrived
            }
            Stage::AskSend if self.written.is_some() || self.why == Some(AskReason::Edited) => Stage::AskSend,
            Stage::Ready if trusted => Stage::Ready,
            Stage::Produced | Stage::AskSend | Stage::Ready => Stage::Produced,
            Stage::Sent | Stage::Abandoned => self.stage,
        }
    }
}

/// All gates, and for each stage the calls in it, in order of arrival.
#[derive(Debug, Default)]
pub struct Gates {
    gates: HashMap<CallIx, Gate, foldhash::fast::RandomState>,
    stages: [BTreeSet<CallIx>; STAGES],
}

impl Gates {
    pub fn get(&self, call: CallIx) -> Option<&Gate> {
        self.gates.get(&call)
    }

    pub fn is_open(&self, call: CallIx) -> bool {
        self.get(call).is_some_and(|gate| gate.stage.is_open())
    }

    /// Whether there are open calls, and every one has its result approved.
    pub fn all_ready(&self) -> bool {
        self.stages[..Stage::Ready as usize].iter().all(BTreeSet::is_empty) && self.count(Stage::Ready) > 0
    }

    pub fn at(&self, stage: Stage) -> impl ExactSizeIterator<Item = (CallIx, &Gate)> {
        self.stages[stage as usize].iter().map(|call| (*call, &self.gates[call]))
    }

    pub fn count(&self, stage: Stage) -> usize {
        self.stages[stage as usize].len()
    }

    pub fn waiting_count(&self) -> usize {
        self.count(Stage::AskRun) + self.count(Stage::AskSend)
    }

    /// The first call that waits for the operator and came after `after`.
    pub fn next_waiting(&self, after: Option<CallIx>) -> Option<CallIx> {
        use std::ops::Bound::{Excluded, Unbounded};
        let next =
            |stage: Stage| self.stages[stage as usize].range((after.map_or(Unbounded, Excluded), Unbounded)).next();
        next(Stage::AskRun).into_iter().chain(next(Stage::AskSend)).min().copied()
    }

    pub fn waiting(&self) -> impl Iterator<Item = CallIx> {
        std::iter::successors(self.next_waiting(None), |&call| self.next_waiting(Some(call)))
    }

    pub(super) fn open(&mut self, call: CallIx, gate: Gate) {
        self.stages[gate.stage as usize].insert(call);
        self.gates.insert(call, gate);
    }

    pub(super) fn step(&mut self, call: CallIx, step: GateStep, at: Option<Time>) {
        self.change(call, |gate| gate.take(step, at));
    }

    pub(super) fn close(&mut self, call: CallIx, stage: Stage) {
        self.change(call, |gate| {
            // The history now holds the same text.
            gate.output.take_if(|_| stage == Stage::Sent && gate.written.is_none());
            stage
        });
    }

    pub(super) fn resume(&mut self, call: CallIx, trusted: bool) {
        self.change(call, |gate| gate.resume(trusted));
    }

    /// Opens a call again in a fork. Its recorded result, if it has one, waits to be sent or changed.
    pub(super) fn reopen(&mut self, call: CallIx, recorded: Option<ToolResult>) {
        self.change(call, |gate| {
            (gate.foreign, gate.and_send, gate.send_by) = (true, false, None);
            if gate.written.is_none() && recorded.is_some() {
                (gate.output, gate.started, gate.ending) = (recorded, true, Some(Ending::Returned));
            }
            if gate.result().is_some() { Stage::Produced } else { Stage::Arrived }
        });
    }

    /// Puts a waiting call back to be judged.
    pub(super) fn reconsider(&mut self, call: CallIx) {
        self.change(call, |gate| if gate.stage == Stage::AskRun { Stage::Arrived } else { Stage::Produced });
    }

    /// Calls that wait for their turn to run are judged again, unless the operator approved them one by one.
    pub(super) fn reconsider_cleared(&mut self) {
        let calls: Vec<_> = self
            .at(Stage::Cleared)
            .filter(|(_, gate)| gate.run_by != Some(Decider::Operator))
            .map(|(call, _)| call)
            .collect();
        calls.into_iter().for_each(|call| self.change(call, |_| Stage::Arrived));
    }

    fn change(&mut self, call: CallIx, change: impl FnOnce(&mut Gate) -> Stage) {
        let Some(gate) = self.gates.get_mut(&call) else { return };
        self.stages[gate.stage as usize].remove(&call);
        gate.stage = change(gate);
        gate.revision += 1;
        self.stages[gate.stage as usize].insert(call);
    }
}
