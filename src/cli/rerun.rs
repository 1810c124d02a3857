//! `rerun`.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use anyhow::{Context, ensure};
use serde::Serialize;

use super::{
    Outcome,
    args::{ConfigArgs, RerunArgs},
    config::Config,
    json_line, print, say,
    summary::load,
};
use crate::{
    logs::Log,
    runtime::{Preview, Question, WhatIf},
    sandbox::{End, Python, Runner},
    session::{CallIx, Session},
    text::{one_line, sanitize},
    wire::{CallId, Json},
};

#[derive(Serialize)]
struct Report<'a> {
    id: CallId,
    verdict: &'static str,
    stdout: &'a str,
    /// The exception, or why the code is unsupported.
    error: Option<&'a str>,
    error_line: Option<u32>,
    calls: Vec<CallReport<'a>>,
}

#[derive(Serialize)]
struct CallReport<'a> {
    /// `None` for a call that the log does not have.
    id: Option<CallId>,
    name: &'a str,
    input: &'a Json,
    line: Option<u32>,
}

pub fn rerun(args: &RerunArgs) -> Outcome {
    let config = Config::load(&ConfigArgs { config: args.config.clone(), mcp_config: None })?;
    let session = load(&Log::open(&args.file)?)?;
    let mut what_if = WhatIf::default();
    for setting in &args.set {
        let (id, text) = setting.split_once('=').context("--set takes CALL_ID=TEXT")?;
        let call = session
            .find_call(&id.into())
            .with_context(|| format!("the log has no call {id}. `callscope calls` lists the ids"))?;
        ensure!(session.calls[call].parent.is_some(), "{id} is not a call from code, so no code reads its result");
        what_if.changed.insert(call, text.into());
    }
    let blocks: Vec<_> =
        session.calls.indexes().filter(|&call| session.is_code(call) && !session.calls[call].duplicate).collect();
    if blocks.is_empty() {
        say("The log has no code to run.");
    }
    let mut runner = std::cell::LazyCell::new(|| {
        Python::find(config.python.as_deref()).and_then(|python| Runner::confined(&python))
    });
    // Latest first: a block's run takes in the earlier ones of its container.
    let mut previews = BTreeMap::new();
    for code in blocks.into_iter().rev() {
        if previews.contains_key(&code) {
            continue;
        }
        let answer =
            |question: Question| Ok(question.answer_all(runner.as_mut().map_err(|why| why.clone())?).collect());
        let answers = Question::new(&session, code, &what_if).and_then(answer);
        previews.extend(answers.unwrap_or_else(|why| vec![(code, Preview::none(why))]));
    }
    print(|out| {
        previews.iter().filter(|(code, _)| !session.calls[**code].duplicate).try_for_each(|(code, preview)| {
            let report = report(&session, *code, preview, !what_if.changed.is_empty());
            if args.json { json_line(out, &report) } else { write_report(out, &report) }
        })
    })
}

fn report<'a>(session: &Session, code: CallIx, preview: &'a Preview, was_changed: bool) -> Report<'a> {
    let run = &preview.run;
    let ended = if preview.as_recorded || !was_changed { "reproduced" } else { "changed" };
    let (verdict, error, error_line) = match &run.end {
        End::Unsupported { reason } => ("unsupported", Some(&**reason), None),
        End::Paused {} => ("needs-result", None, None),
        End::Finished {} => (ended, None, None),
        End::Raised { error, line } => (ended, Some(&**error), *line),
    };
    let call = |made: &'a crate::sandbox::MadeCall| CallReport {
        id: preview.recorded_call(made).map(|call| session.call_id(call)),
        name: &made.name,
        input: &made.input,
        line: made.line,
    };
    Report {
        id: session.call_id(code),
        verdict,
        stdout: &run.stdout,
        error,
        error_line,
        calls: run.calls.iter().map(call).collect(),
    }
}

fn write_report(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    writeln!(out, "{}: {}", one_line(&report.id.0, 80), report.verdict)?;
    for call in &report.calls {
        let (line, id) =
            (call.line.map_or("?".into(), |line| line.to_string()), call.id.as_ref().map_or("(new)", |id| &id.0));
        writeln!(
            out,
            "  line {line}  {}",
            one_line(&format!("{} {} {id}", call.name, one_line(call.input.get(), 100)), 300)
        )?;
    }
    report.stdout.lines().try_for_each(|line| writeln!(out, "  | {}", sanitize(line)))?;
    let place = report.error_line.map(|line| format!(" (line {line})")).unwrap_or_default();
    report.error.iter().try_for_each(|error| writeln!(out, "  {}{place}", sanitize(error)))
}
