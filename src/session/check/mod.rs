//! Why the API refuses, or would refuse, a request. It reads the request's own JSON, because the
//! faults are in what a client changed on the way back.

mod blocks;
mod history;
mod tools;

use std::fmt;

pub use history::Checker;
use serde::{Deserialize, Serialize};
pub use tools::{check_settings, is_called_from_code, schema_fault};

use super::{BlockIx, Flagged, Ix, NoticeIx, Session, ThreadId};
use crate::wire::{Kind, Raw, RawExt, Request, Role, Settings, content_blocks};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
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

    /// What the API itself said, at the place that its message names.
    pub fn of_refusal(message: &str) -> Self {
        let path = message.split_once(": ").map(|(path, _)| path).filter(|path| !path.contains(' '));
        Self::error(Self::REFUSED, path.unwrap_or("request"), format!("The API answered 400: {message}"))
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

/// Checks messages as a client wrote them. Without an envelope, they are only a history.
pub fn check_messages(messages: &[&Raw], envelope: Option<Envelope>) -> Vec<Finding> {
    let mut checker = Checker::default();
    for message in messages {
        let role = message.field("role").and_then(Raw::read).unwrap_or(Role::Other);
        checker.message(role, message.field("content").map(content_blocks).unwrap_or_default());
    }
    let mut findings = envelope.map(|envelope| check_settings(envelope.settings)).unwrap_or_default();
    findings.extend(checker.take_findings(envelope));
    findings
}

impl Request<'_> {
    pub fn check(&self) -> Vec<Finding> {
        // `{"messages": […]}` alone is a saved history, whose tools and container are unknown.
        let envelope = Envelope { settings: &self.settings, has_container: self.container.is_some() };
        check_messages(&self.messages, self.settings.model().map(|_| envelope))
    }
}

impl Session {
    /// Checks the history that we would send for a thread.
    pub fn check_history(&self, thread: ThreadId) -> Vec<Finding> {
        let mut checker = Checker::default();
        for message in self.history(self.thread(thread).head) {
            checker.message(
                self.messages[message].role,
                self.sendable_blocks(message).map(|block| self.sendable_body(block)),
            );
        }
        checker.take_findings(None)
    }

    /// Each fault is listed once. The API's own words add nothing where we have named the cause.
    pub(super) fn flag(&mut self, thread: ThreadId, finding: Finding) {
        let next_notice = NoticeIx::at(self.notices.rows().len());
        let mut recent = self.findings.iter().rev().take(1000).filter(|flagged| flagged.thread == thread);
        let explains = |flagged: &Flagged| {
            finding.rule == Finding::REFUSED
                && flagged.next_notice == next_notice
                && flagged.finding.severity == Severity::Error
        };
        if !recent.any(|flagged| flagged.finding == finding || explains(flagged)) {
            self.findings.push(Flagged { block: self.block_at_fault(thread, &finding), thread, finding, next_notice });
        }
    }

    /// The block that a finding points at, by its path or else by an id that it names.
    fn block_at_fault(&self, thread: ThreadId, finding: &Finding) -> Option<BlockIx> {
        let words = || finding.message.split(|c: char| !c.is_alphanumeric() && c != '_');
        let named = || words().find_map(|word| self.find_call(&word.into())).map(|call| self.calls[call].block);
        let path: Vec<_> = finding.at.split('.').collect();
        let (message, block) = match path[..] {
            ["messages", message, "content", block, ..] => (message, block.parse().ok()),
            ["messages", message, ..] => (message, None),
            _ => return named(),
        };
        let message = *self.history(self.thread(thread).head).get(message.parse::<usize>().ok()?)?;
        let indexed = block
            .and_then(|block| self.blocks_of(message).nth(block))
            .filter(|&block| self.blocks[block].kind != Kind::EmptyText);
        indexed.or_else(named).or_else(|| self.sendable_blocks(message).next())
    }
}
