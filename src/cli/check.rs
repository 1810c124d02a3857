//! `check`.

use std::{collections::HashSet, path::PathBuf};

use serde_json::json;

use super::{Outcome, Status, json_line, print, say, summary::load};
use crate::{
    logs::{Dialect, Log},
    session::{
        Origin, Session,
        check::{Finding, Severity},
    },
    text::{plural, sanitize},
};

pub fn check(files: &[PathBuf], json: bool) -> Outcome {
    let (mut status, mut unreadable) = (Status::Fine, 0);
    for file in files {
        let (name, findings) = match Log::open(file).and_then(|log| Ok((findings(&load(&log)?, log.dialect), log.name)))
        {
            Ok((findings, name)) => (name, findings),
            Err(error) => {
                say(format_args!("callscope: {error}"));
                unreadable += 1;
                continue;
            }
        };
        if findings.iter().any(|finding| finding.severity == Severity::Error) {
            status = Status::Failed;
        }
        print(|out| match json {
            true => findings.iter().try_for_each(|Finding { rule, at, severity, message }| {
                json_line(out, &json!({"file": name, "rule": rule, "at": at, "severity": severity, "message": message}))
            }),
            false if findings.is_empty() => writeln!(out, "{}: no problems found", sanitize(&name)),
            false => {
                findings.iter().try_for_each(|finding| writeln!(out, "{}", sanitize(&format!("{name}: {finding}"))))
            }
        })?;
    }
    anyhow::ensure!(unreadable == 0, "{} could not be checked", plural(unreadable, "file"));
    Ok(status)
}

fn findings(session: &Session, dialect: Dialect) -> Vec<Finding> {
    let mut findings: Vec<_> = session.findings.iter().map(|flagged| flagged.finding.clone()).collect();
    let mut listed: HashSet<_> = findings.iter().cloned().collect();
    // Requests were checked as they were read, unless the API accepted them. Other logs hold only a history.
    let holds_requests = dialect == Dialect::Api || matches!(session.origin, Some(Origin::Proxy | Origin::Recording));
    for finding in session.threads.keys().flat_map(|&thread| session.check_history(thread)) {
        if (!holds_requests || finding.rule == Finding::HIDDEN_TIMEOUT) && listed.insert(finding.clone()) {
            findings.push(finding);
        }
    }
    let mut lost = session.problems.iter().filter(|problem| problem.lost);
    findings.extend(lost.next().map(|first| Finding {
        rule: "not-checked".into(),
        at: first.place.clone(),
        severity: Severity::Warning,
        message: format!("{} of the log could not be read, and may hide a fault.", plural(lost.count() + 1, "part")),
    }));
    findings
}
