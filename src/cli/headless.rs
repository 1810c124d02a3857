//! A live session with no screen. Rules decide, and whatever needs a person ends it.

use std::path::Path;

use super::{Outcome, Status, print, say};
use crate::{
    engine::MAIN,
    process::Signals,
    runtime::{Handle, Live},
    session::{CallIx, Entry, Event, GateStep, NoticeKind, Phase, Record, Session, Stage, check::Finding},
    text::{duration, one_line, sanitize},
};

fn describe(session: &Session, call: CallIx) -> String {
    format!("{} {}", one_line(session.name(call), 128), one_line(session.effective_input(call).get(), 200))
}

/// Progress, on stderr.
pub fn narrate(session: &Session, record: &Record) {
    match &record.event {
        Event::Gate { call, step } => match (&**step, session.find_call(call)) {
            (GateStep::Started, Some(call)) => say(format_args!("running {}", describe(session, call))),
            (GateStep::Finished { result, .. }, Some(call)) if result.is_error => {
                say(format_args!("failed {}: {}", describe(session, call), one_line(&result.text, 300)))
            }
            (GateStep::Refused { by, result }, Some(call)) => {
                let verb = if session.gates.get(call).is_some_and(|gate| gate.started) { "withheld" } else { "denied" };
                say(format_args!("{verb} {} by {by}: {}", describe(session, call), one_line(&result.text, 300)));
            }
            _ => {}
        },
        Event::RequestFailed(failure) => {
            let wait = failure
                .retry_at
                .zip(record.at)
                .map(|(then, now)| format!("; trying again in {}", duration(then.since(now))));
            say(format_args!("{}{}", failure.message, wait.unwrap_or_default()));
        }
        Event::Findings(findings) => findings.iter().filter(|finding| finding.rule != Finding::REFUSED).for_each(say),
        _ => {}
    }
}

pub async fn run(mut live: Live, resume_command: impl Fn(&Path) -> String) -> Outcome {
    let (mut signals, mut printed) = (Signals::listen()?, 0);
    let session = &live.ledger.session;
    let opening =
        session.thread(MAIN).entries.iter().rev().map_while(|entry| {
            if let Entry::Notice(notice) = entry { Some(&session.notices[*notice].kind) } else { None }
        });
    opening.collect::<Vec<_>>().into_iter().rev().for_each(|kind| {
        if let NoticeKind::Note(text) = kind {
            say(text)
        }
    });
    live.ledger.observer = Some(narrate);
    live.settle();
    let mut status = None;
    while live.is_busy() && status.is_none() {
        tokio::select! {
            signal = signals.next() => status = Some(Status::Signal(signal)),
            () = live.changed() => {}
        }
        live.output().since(&mut printed).for_each(|line| say(format_args!("[{}] {}", line.source, line.text)));
    }
    let status = match (status, &live.ledger.trouble) {
        (Some(status), _) => status,
        (None, Some(trouble)) => {
            say(trouble);
            Status::Failed
        }
        (None, None) => conclude(&live.ledger.session)?,
    };
    if let Some(path) = live.ledger.path().filter(|_| status != Status::Fine) {
        say(format_args!("To carry on: {}", resume_command(path)));
    }
    Ok(status)
}

fn conclude(session: &Session) -> Outcome {
    let thread = session.thread(MAIN);
    match thread.phase {
        Phase::Held(limit) => say(format_args!("Stopped at a limit: {limit}.")),
        Phase::Paused => {
            for (call, gate) in session.gates.waiting().filter_map(|call| Some((call, session.gates.get(call)?))) {
                let what = if gate.stage == Stage::AskRun { "run" } else { "send the result of" };
                say(format_args!(
                    "A person must decide whether to {what} {}: {}.",
                    describe(session, call),
                    gate.why.as_ref().map(ToString::to_string).unwrap_or_default()
                ));
            }
        }
        Phase::Idle => {
            print(|out| writeln!(out, "{}", sanitize(&session.final_answer(MAIN))))?;
            session
                .tally(session.calls_of_turn(thread.head))
                .into_iter()
                .for_each(|tally| say(format_args!("callscope counts: {tally}")));
            let last = thread.entries.last().and_then(|entry| {
                if let Entry::Notice(notice) = entry { Some(&session.notices[*notice].kind) } else { None }
            });
            let Some(NoticeKind::Warning(stopped_early)) = last else { return Ok(Status::Fine) };
            say(stopped_early);
            return Ok(Status::Failed);
        }
        Phase::Failed(_) | Phase::Due | Phase::Requesting { .. } | Phase::Retrying { .. } => {
            session.failure(MAIN).and_then(|failure| failure.advice()).into_iter().for_each(say);
            if matches!(session.way_back(MAIN), Some(crate::session::WayBack::BeforeCode(_))) {
                say(
                    "Resumed on screen, the session can go back to before the code block, keeping the results that it holds.",
                );
            }
            return Ok(Status::Failed);
        }
    }
    Ok(Status::NeedsPerson)
}
