//! Running a code block again on its results, and deciding whether to believe what it does.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    sandbox::{Answer, Cell, End, Job, MadeCall, Run, Runner},
    session::{CallIx, Session, check::is_called_from_code},
    wire::{CallKind, CodeOutput, Json, RawExt, Source},
};

/// Results to try in place of the real ones.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct WhatIf {
    pub changed: BTreeMap<CallIx, Arc<str>>,
    /// For calls that the real run never made: tool, input and result.
    pub added: Vec<(String, Json, Arc<str>)>,
}

/// All that a run needs from the session, so that it can be done on another thread.
#[derive(Debug, Clone, PartialEq)]
pub struct Question {
    /// On the results that were really sent.
    recorded: Job,
    /// The last cell's answers, with waiting and changed results put in.
    answers: Vec<Answer>,
    calls: Vec<CallIx>,
    output: Option<CodeOutput>,
}

#[derive(Debug, Clone)]
pub struct Preview {
    pub run: Run,
    /// The recorded call of each of the run's answers.
    calls: Vec<CallIx>,
    /// Whether it made the recorded calls and no others, and ended as recorded.
    pub as_recorded: bool,
}

fn cell(session: &Session, code: CallIx) -> Cell {
    let output = session.output(code);
    let children = session.children(code);
    let message_of = |&call: &CallIx| session.blocks[session.calls[call].block].message;
    let timeout = output
        .as_ref()
        .filter(|output| output.timed_out())
        .and_then(|output| output.stderr.rsplit_once("TimeoutError: "));
    let answer = |call: &CallIx| {
        let late = timeout
            .filter(|_| children.last().map(message_of) == Some(message_of(call)))
            .map(|(_, text)| text.trim().into());
        let times_out = late.is_some();
        let result = late.or_else(|| session.result(*call).map(|result| result.text));
        Answer { name: session.name(*call).to_owned(), input: session.input(*call), result, times_out }
    };
    Cell {
        code: session.source(code).text,
        answers: children.iter().map(answer).collect(),
        stdout: output.as_ref().map(|output| output.stdout.clone()),
    }
}

impl Question {
    /// Fails with the reason why this block can have no preview.
    pub fn new(session: &Session, code: CallIx, what_if: &WhatIf) -> Result<Self, String> {
        if session.name(code) != Source::PYTHON_TOOL {
            return Err("it is not Python, and works on the container's files".into());
        }
        let calls = session.children(code).to_vec();
        if calls.iter().any(|&call| session.calls[call].kind != CallKind::Client) {
            return Err("it calls a server tool, whose result only the container has".into());
        }
        let message = session.blocks[session.calls[code].block].message;
        let shares_container =
            |&other: &CallIx| session.container_of(other).zip(session.container_of(code)).is_none_or(|(a, b)| a == b);
        let blocks = session.history(Some(message)).into_iter().flat_map(|message| session.blocks_of(message));
        let all_calls: BTreeSet<_> = blocks.filter_map(|block| session.blocks[block].call).collect();
        let earlier = all_calls
            .range(..code)
            .copied()
            .filter(|&other| session.name(other) == Source::PYTHON_TOOL)
            .filter(shares_container);
        let cells: Vec<_> = earlier.chain([code]).map(|code| cell(session, code)).collect();

        let declared = session
            .thread(session.thread_of(code))
            .settings
            .as_ref()
            .map(|settings| settings.tools())
            .unwrap_or_default();
        let from_code = declared
            .iter()
            .filter(|tool| is_called_from_code(tool))
            .filter_map(|tool| tool.text_at("name").map(String::from));
        let called = cells.iter().flat_map(|cell| &cell.answers).map(|answer| answer.name.clone());
        let tools = from_code.chain(called).collect::<BTreeSet<_>>().into_iter().collect();
        // Web tools can be called from code too, and we cannot stand in for them.
        let tools_known = !declared.is_empty()
            && !declared.iter().any(|tool| tool.text_at("type").is_some_and(|kind| kind.starts_with("web_")));

        let mut answers = cells.last().map(|cell| cell.answers.clone()).unwrap_or_default();
        for (answer, call) in answers.iter_mut().zip(&calls) {
            let waiting = || session.gates.get(*call)?.result().map(|result| result.text.clone());
            answer.times_out &= !what_if.changed.contains_key(call);
            answer.result = what_if.changed.get(call).cloned().or(answer.result.take()).or_else(waiting);
        }
        let added = what_if.added.iter().cloned();
        answers.extend(added.map(|(name, input, result)| Answer {
            name,
            input,
            result: Some(result),
            times_out: false,
        }));
        Ok(Self {
            recorded: Job { tools, tools_known, cells, lost_code: Vec::new() },
            answers,
            calls,
            output: session.output(code),
        })
    }

    /// `memo` spares the run on recorded results when only the what-if has changed.
    pub fn answer(&self, runner: &mut Runner, memo: &mut Option<(Job, Job, Run)>) -> Preview {
        let (_, job, baseline) = match memo {
            Some(known) if known.0 == self.recorded => known,
            _ => {
                let (job, run) = self.run_recorded(runner);
                memo.insert((self.recorded.clone(), job, run))
            }
        };
        let run = match self.departure(baseline) {
            Some(reason) => Run::unsupported(reason),
            None if job.cells.last().is_some_and(|cell| cell.answers == self.answers) => baseline.clone(),
            None => {
                let mut job = job.clone();
                job.cells.last_mut().into_iter().for_each(|cell| cell.answers.clone_from(&self.answers));
                runner.run(&job)
            }
        };
        let as_recorded = run.calls.len() == self.calls.len() && self.departure(&run).is_none();
        Preview { run, calls: self.calls.clone(), as_recorded }
    }

    /// With the earlier blocks if they can be run, else without, if this one can do without them.
    fn run_recorded(&self, runner: &mut Runner) -> (Job, Run) {
        let (mut job, run) = (self.recorded.clone(), runner.run(&self.recorded));
        if !matches!(run.end, End::Unsupported { .. }) || job.cells.len() == 1 {
            return (job, run);
        }
        job.lost_code = job.cells.drain(..job.cells.len() - 1).map(|cell| cell.code).collect();
        let alone = runner.run(&job);
        (job, if matches!(alone.end, End::Unsupported { .. }) { run } else { alone })
    }

    /// How a run disagrees with the record, if it does.
    fn departure(&self, run: &Run) -> Option<String> {
        let overlap = run.calls.len().min(self.calls.len());
        let in_step = run.calls[..overlap].iter().all(|call| call.answer.is_some_and(|answer| answer < overlap));
        let lacks_results = run.calls.iter().filter_map(|call| call.answer).any(|answer| self.was_unanswered(answer));
        let same_calls = match run.end {
            End::Unsupported { ref reason } => return Some(reason.clone()),
            End::Paused {} if lacks_results => {
                in_step && (self.output.is_none() || run.calls.len() <= self.calls.len())
            }
            End::Paused {} => in_step && self.output.is_none() && run.calls.len() > self.calls.len(),
            End::Finished {} | End::Raised { .. } => in_step && run.calls.len() == self.calls.len(),
        };
        let same_end = self.output.as_ref().is_none_or(|output| match run.end {
            End::Paused {} => output.stdout.starts_with(&run.stdout),
            _ => output.stdout == run.stdout && output.failed() == matches!(run.end, End::Raised { .. }),
        });
        match (same_calls, same_end) {
            (false, _) => Some("run here, it makes other calls than it did in the container".into()),
            (_, false) => Some("run here, it ends otherwise than it did in the container".into()),
            _ => None,
        }
    }

    fn was_unanswered(&self, answer: usize) -> bool {
        self.recorded
            .cells
            .last()
            .and_then(|cell| cell.answers.get(answer))
            .is_some_and(|answer| answer.result.is_none())
    }
}

impl Preview {
    pub fn none(reason: impl Into<String>) -> Self {
        Self { run: Run::unsupported(reason), calls: Vec::new(), as_recorded: false }
    }

    /// Why there is nothing to show, if so.
    pub fn refusal(&self) -> Option<&str> {
        match &self.run.end {
            End::Unsupported { reason } => Some(reason),
            _ => None,
        }
    }

    pub fn recorded_call(&self, made: &MadeCall) -> Option<CallIx> {
        self.calls.get(made.answer?).copied()
    }

    /// Where in the run a recorded call is.
    pub fn place_of(&self, call: CallIx) -> Option<usize> {
        let answer = self.calls.binary_search(&call).ok()?;
        let is_it = |&place: &usize| self.run.calls.get(place).is_some_and(|made| made.answer == Some(answer));
        Some(answer).filter(is_it).or_else(|| (0..self.run.calls.len()).find(is_it))
    }

    pub fn line_of(&self, call: CallIx) -> Option<u32> {
        self.run.calls[self.place_of(call)?].line
    }
}
