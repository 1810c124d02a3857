//! Running a code block again on its results, and deciding whether to believe what it does.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops::Range,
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
#[derive(Debug)]
pub struct Question {
    tools: Vec<String>,
    tools_known: bool,
    /// The block that is asked about, after the earlier ones of its container.
    blocks: Vec<Recorded>,
}

/// A code block as the log has it.
#[derive(Debug)]
struct Recorded {
    code: CallIx,
    /// On the results that were really sent.
    cell: Cell,
    /// Its answers, with waiting and changed results put in.
    tried: Vec<Answer>,
    calls: Vec<CallIx>,
    output: Option<CodeOutput>,
    calls_server_tool: bool,
}

/// The latest runs on recorded results, which need not be made again while only a what-if changes.
#[derive(Default)]
pub struct Baselines(VecDeque<(Job, Vec<Run>)>);

#[derive(Debug, Clone)]
pub struct Preview {
    pub run: Run,
    /// The recorded call of each of the run's answers.
    calls: Vec<CallIx>,
    /// Whether it made the recorded calls and no others, and ended as recorded.
    pub as_recorded: bool,
}

const SERVER_TOOL: &str = "it calls a server tool, whose result only the container has";

impl Recorded {
    fn new(session: &Session, code: CallIx, what_if: &WhatIf) -> Self {
        let (output, calls) = (session.output(code), session.children(code).to_vec());
        let message_of = |&call: &CallIx| session.blocks[session.calls[call].block].message;
        let timeout = output
            .as_ref()
            .filter(|output| output.timed_out())
            .and_then(|output| output.stderr.rsplit_once("TimeoutError: "));
        let answer = |call: &CallIx| {
            let late = timeout
                .filter(|_| calls.last().map(message_of) == Some(message_of(call)))
                .map(|(_, text)| text.trim().into());
            let times_out = late.is_some();
            let result = late.or_else(|| session.result(*call).map(|result| result.text));
            Answer { name: session.name(*call).to_owned(), input: session.input(*call), result, times_out }
        };
        let cell = Cell { code: session.source(code).text, answers: calls.iter().map(answer).collect() };
        let mut tried = cell.answers.clone();
        for (answer, call) in tried.iter_mut().zip(&calls) {
            let waiting = || session.gates.get(*call)?.result().map(|result| result.text.clone());
            answer.times_out &= !what_if.changed.contains_key(call);
            answer.result = what_if.changed.get(call).cloned().or(answer.result.take()).or_else(waiting);
        }
        let calls_server_tool = calls.iter().any(|&call| session.calls[call].kind != CallKind::Client);
        Self { code, cell, tried, calls, output, calls_server_tool }
    }

    /// How a run disagrees with the record, if it does.
    fn departure(&self, run: &Run) -> Option<String> {
        let overlap = run.calls.len().min(self.calls.len());
        let in_step = run.calls[..overlap].iter().all(|call| call.answer.is_some_and(|answer| answer < overlap));
        let was_unanswered =
            |answer| self.cell.answers.get(answer).is_some_and(|answer: &Answer| answer.result.is_none());
        let same_calls = match run.end {
            End::Unsupported { ref reason } => return Some(reason.clone()),
            End::Paused {} if run.calls.iter().filter_map(|call| call.answer).any(was_unanswered) => {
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

    fn preview(&self, baseline: &Run, tried: Option<&Run>) -> Preview {
        let unreached = || Run::unsupported("with the changed result, an earlier code block does not get to its end");
        let run = match self.calls_server_tool.then(|| SERVER_TOOL.into()).or_else(|| self.departure(baseline)) {
            Some(reason) => Run::unsupported(reason),
            None => tried.cloned().unwrap_or_else(unreached),
        };
        // The record does not say which exception ended a block, but the baseline does.
        let ends_alike = baseline.end == (End::Paused {}) || baseline.end == run.end;
        let as_recorded = ends_alike && run.calls.len() == self.calls.len() && self.departure(&run).is_none();
        Preview { run, calls: self.calls.clone(), as_recorded }
    }
}

impl Baselines {
    fn run(&mut self, job: &Job, runner: &mut Runner) -> Vec<Run> {
        if let Some((_, runs)) = self.0.iter().find(|(known, _)| known == job) {
            return runs.clone();
        }
        // A block is run with those before it, and perhaps alone.
        self.0.truncate(1);
        self.0.push_front((job.clone(), runner.run(job)));
        self.0[0].1.clone()
    }
}

impl Question {
    /// Fails with the reason why this block can have no preview.
    pub fn new(session: &Session, code: CallIx, what_if: &WhatIf) -> Result<Self, String> {
        if session.name(code) != Source::PYTHON_TOOL {
            return Err("it is not Python, and works on the container's files".into());
        }
        let mut asked = Recorded::new(session, code, what_if);
        if asked.calls_server_tool {
            return Err(SERVER_TOOL.into());
        }
        let added = |(name, input, result)| Answer { name, input, result: Some(result), times_out: false };
        asked.tried.extend(what_if.added.iter().cloned().map(added));
        let message = session.blocks[session.calls[code].block].message;
        let blocks = session.history(Some(message)).into_iter().flat_map(|message| session.blocks_of(message));
        let is_earlier = |&other: &CallIx| {
            other < code && session.name(other) == Source::PYTHON_TOOL && session.may_share_container(other, code)
        };
        let earlier: BTreeSet<_> = blocks.filter_map(|block| session.blocks[block].call).filter(is_earlier).collect();
        let blocks: Vec<_> =
            earlier.into_iter().map(|earlier| Recorded::new(session, earlier, what_if)).chain([asked]).collect();

        let settings = session.thread(session.thread_of(code)).settings.as_ref();
        let declared = settings.map(|settings| settings.tools()).unwrap_or_default();
        let from_code = declared
            .iter()
            .filter(|tool| is_called_from_code(tool))
            .filter_map(|tool| tool.text_at("name").map(String::from));
        let called = blocks.iter().flat_map(|block| &block.cell.answers).map(|answer| answer.name.clone());
        let tools = from_code.chain(called).collect::<BTreeSet<_>>().into_iter().collect();
        // Web tools can be called from code too, and we cannot stand in for them.
        let tools_known = !declared.is_empty()
            && !declared.iter().any(|tool| tool.text_at("type").is_some_and(|kind| kind.starts_with("web_")));
        Ok(Self { tools, tools_known, blocks })
    }

    pub fn answer(&self, runner: &mut Runner, baselines: &mut Baselines) -> Preview {
        self.answer_from(self.blocks.len() - 1, runner, baselines).remove(0)
    }

    /// For the earlier blocks too, which have to be run in any case.
    pub fn answer_all(&self, runner: &mut Runner) -> impl Iterator<Item = (CallIx, Preview)> {
        self.blocks.iter().map(|block| block.code).zip(self.answer_from(0, runner, &mut Baselines::default()))
    }

    /// Each block runs after those before it if they can be run, else alone, if it can do without them.
    fn answer_from(&self, first: usize, runner: &mut Runner, baselines: &mut Baselines) -> Vec<Preview> {
        let (recorded, tried) = self.run(0..self.blocks.len(), runner, baselines);
        let stops = |(block, run): (&Recorded, &Run)| {
            block.output.is_none() || run.end == (End::Paused {}) || block.departure(run).is_some()
        };
        let last_sound =
            self.blocks.iter().zip(&recorded).position(stops).unwrap_or(usize::MAX).min(recorded.len() - 1);
        let obstacle = match &recorded[last_sound].end {
            End::Unsupported { reason } => reason,
            _ => "an earlier code block ran differently here",
        };
        let answer = |(place, block): (usize, &Recorded)| {
            // Its share of the time and memory may have gone on the earlier ones.
            let was_stopped =
                place > 0 && place == last_sound && matches!(recorded[place].end, End::Unsupported { .. });
            if place <= last_sound && !was_stopped {
                return block.preview(&recorded[place], tried.get(place));
            }
            let (recorded, tried) = self.run(place..place + 1, runner, baselines);
            match recorded[0].end {
                End::Unsupported { .. } => Preview::none(obstacle),
                _ => block.preview(&recorded[0], tried.first()),
            }
        };
        self.blocks.iter().enumerate().skip(first).map(answer).collect()
    }

    /// The runs of some blocks on the recorded results, and on the ones to try.
    fn run(&self, places: Range<usize>, runner: &mut Runner, baselines: &mut Baselines) -> (Vec<Run>, Vec<Run>) {
        let lost_code = self.blocks[..places.start].iter().map(|block| block.cell.code.clone()).collect();
        let blocks = &self.blocks[places];
        let cells = blocks.iter().map(|block| block.cell.clone()).collect();
        let mut job = Job { tools: self.tools.clone(), tools_known: self.tools_known, cells, lost_code };
        let recorded = baselines.run(&job, runner);
        let can_be_run = |(_, run): &(&Recorded, &Run)| !matches!(run.end, End::Unsupported { .. });
        let runnable = blocks.iter().zip(&recorded).take_while(can_be_run).count();
        if blocks[..runnable].iter().all(|block| block.tried == block.cell.answers) {
            return (recorded.clone(), recorded);
        }
        job.cells.truncate(runnable);
        job.cells.iter_mut().zip(blocks).for_each(|(cell, block)| cell.answers.clone_from(&block.tried));
        (recorded, runner.run(&job))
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
