//! Why the API refuses, or would refuse, a request. It reads the request's own JSON, because the
//! faults are in what a client changed on the way back.

mod blocks;
mod history;
mod tools;

use std::{collections::HashSet, fmt};

pub use history::Checker;
use serde::{Deserialize, Serialize};
pub use tools::{check_settings, is_called_from_code, schema_fault};

use super::{MessageIx, Origin, Session, ThreadId};
use crate::wire::{ApiError, RawExt, Request, Settings, message_parts};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Finding {
    pub rule: String,
    /// A path into the request, as the API writes them: `messages.1.content.0`.
    pub at: String,
    pub severity: Severity,
    /// The cause, then the fix.
    pub message: String,
}

impl Finding {
    pub const REFUSED: &str = "refused-by-api";
    pub const HIDDEN_TIMEOUT: &str = "hidden-timeout";

    fn error(rule: &str, at: impl ToString, message: impl Into<String>) -> Self {
        Self { rule: rule.into(), at: at.to_string(), severity: Severity::Error, message: message.into() }
    }

    fn warning(rule: &str, at: impl ToString, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(rule, at, message) }
    }

    /// What the API itself said of a request that was not valid, at the place that its message names.
    pub fn of_refusal(status: u16, ApiError { message, .. }: &ApiError) -> Option<Self> {
        let path = message.split_once(": ").map(|(path, _)| path).filter(|path| !path.contains(' '));
        let said = format!("The API answered 400: {message}");
        (status == 400).then(|| Self::error(Self::REFUSED, path.unwrap_or("request"), said))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let severity = if self.severity == Severity::Error { "error" } else { "warning" };
        write!(f, "{severity}: {} at {}: {}", self.rule, self.at, self.message)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Place {
    message: usize,
    block: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "messages.{}.content.{}", self.message, self.block)
    }
}

/// What a request has besides its messages.
#[derive(Clone, Copy)]
pub struct Envelope<'a> {
    pub settings: &'a Settings,
    pub has_container: bool,
}

impl Request<'_> {
    pub fn check(&self) -> Vec<Finding> {
        let mut checker = Checker::default();
        for (role, blocks) in self.messages.iter().map(|message| message_parts(&message.fields())) {
            checker.message(role, &blocks);
        }
        // `{"messages": […]}` alone is a saved history, whose tools and container are unknown.
        let envelope = self
            .settings
            .model()
            .map(|_| Envelope { settings: &self.settings, has_container: self.container.is_some() });
        let mut findings = envelope.map(|envelope| check_settings(envelope.settings)).unwrap_or_default();
        findings.extend(checker.take_findings(envelope));
        findings
    }
}

impl Session {
    /// All that is wrong in a log. If it holds requests, those were checked as they were read.
    pub fn all_findings(&self, holds_requests: bool) -> Vec<Finding> {
        let mut findings: Vec<_> = self.findings.iter().map(|flagged| flagged.finding.clone()).collect();
        let mut listed: HashSet<_> = findings.iter().cloned().collect();
        let holds_requests = holds_requests || self.origin.as_ref().is_some_and(Origin::is_proxied);
        for finding in self.threads.keys().flat_map(|&thread| self.check_history(thread)) {
            if (!holds_requests || finding.rule == Finding::HIDDEN_TIMEOUT) && listed.insert(finding.clone()) {
                findings.push(finding);
            }
        }
        let mut lost = self.problems.iter().filter(|problem| problem.lost);
        findings.extend(lost.next().map(|first| {
            let parts = match lost.count() {
                0 => "1 part".to_owned(),
                more => format!("{} parts", more + 1),
            };
            Finding::warning(
                "not-checked",
                &first.place,
                format!("{parts} of the log could not be read, and may hide a fault."),
            )
        }));
        findings
    }

    /// Checks the history that we would send for a thread.
    pub fn check_history(&self, thread: ThreadId) -> Vec<Finding> {
        let mut checker = Checker::default();
        self.history(self.thread(thread).head)
            .into_iter()
            .for_each(|message| self.check_message(message, &mut checker));
        checker.take_findings(None)
    }

    /// Gives the checker a message as we would send it.
    pub fn check_message(&self, message: MessageIx, checker: &mut Checker) {
        let blocks: Vec<_> = self.sendable_blocks(message).map(|block| self.sendable_body(block).into()).collect();
        checker.message(self.messages[message].role, &blocks);
    }
}
