//! `check`.

use std::path::PathBuf;

use serde_json::json;

use super::{Outcome, Status, json_line, print, say, summary::load};
use crate::{
    logs::{Dialect, Log},
    session::check::{Finding, Severity},
    text::{plural, sanitize},
};

pub fn check(files: &[PathBuf], json: bool) -> Outcome {
    let (mut status, mut unreadable) = (Status::Fine, 0);
    for file in files {
        let (name, findings) = match Log::open(file)
            .and_then(|log| Ok((load(&log)?.all_findings(log.dialect == Dialect::Api), log.name)))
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
