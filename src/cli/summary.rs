//! `calls` and `stats`.

use std::path::Path;

use super::{Outcome, json_line, print, say};
use crate::{
    logs::{Keep, Log, LogError},
    report,
    session::Session,
    text::pad,
};

const PROBLEMS_LISTED: usize = 20;

/// Reads a whole log, and lists on stderr what could not be read.
pub fn load(log: &Log) -> Result<Session, LogError> {
    let session = log.load(Keep::InFile)?;
    session
        .problems
        .iter()
        .take(PROBLEMS_LISTED)
        .for_each(|problem| say(format_args!("{}, {}: {}", log.name, problem.place, problem.what)));
    if let Some(more @ 1..) = session.problem_count.checked_sub(PROBLEMS_LISTED) {
        say(format_args!("{}: and {more} more such problems", log.name));
    }
    if session.messages.rows().is_empty() && session.notices.rows().is_empty() {
        say(format_args!("{}: it holds no messages", log.name));
    }
    Ok(session)
}

pub fn calls(file: &Path, json: bool) -> Outcome {
    let session = load(&Log::open(file)?)?;
    print(|out| if json { report::write_calls_json(&session, out) } else { report::write_calls(&session, out) })
}

pub fn stats(file: &Path, json: bool) -> Outcome {
    let session = load(&Log::open(file)?)?;
    print(|out| match json {
        true => json_line(out, &report::stats_json(&session)),
        false => report::stat_rows(&session)
            .into_iter()
            .try_for_each(|(name, value)| writeln!(out, "{}{value}", pad(name, 21))),
    })
}
