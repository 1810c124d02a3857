//! Faults in how calls and results pair up across messages.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::{Envelope, Finding, Place, blocks, tools};
use crate::wire::{Block, CallKind, Fields, IdKey, Kind, Raw, RawExt, Role, Source, Summary};

/// Takes a history one message at a time, so that a live session checks each message only once.
#[derive(Default)]
pub struct Checker {
    findings: Vec<Finding>,
    messages: usize,
    /// Whether the client has spoken since the model last did.
    client_spoke: bool,
    seen: HashSet<Option<IdKey>>,
    open_server: IndexMap<Option<IdKey>, ServerCall>,
    unanswered: IndexMap<Option<IdKey>, ClientCall>,
    /// Calls answered with `status: "running"`, which may get another result.
    running: HashSet<Option<IdKey>>,
    /// In the client's current turn: its first block that is no result, and whether it answers calls.
    first_other: Option<Place>,
    answers: Option<Caller>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Caller {
    Model,
    Code,
}

struct ClientCall {
    at: Place,
    caller: Caller,
}

struct ServerCall {
    at: Place,
    name: String,
    kind: CallKind,
    made_calls: bool,
    /// It has no `caller`, and came while code was running.
    maybe_from_code: bool,
    /// A message came between it and its result.
    interrupted: bool,
}

impl Checker {
    pub fn message(&mut self, role: Role, content: &[Block]) {
        if role == Role::Assistant && self.client_spoke {
            self.report_unanswered();
            (self.first_other, self.answers) = (None, None);
        }
        self.client_spoke = role != Role::Assistant;
        for (index, block) in content.iter().enumerate() {
            let (at, summary) = (Place { message: self.messages, block: index }, &block.summary);
            let Some(json) = block.inline() else { continue };
            let fields = json.fields();
            blocks::check(json, &fields, summary.kind, at, &mut self.findings);
            match summary.kind {
                Kind::Call(kind) => self.call(kind, summary, &fields, at),
                Kind::ClientResult => self.client_result(summary, &fields, at),
                Kind::ServerResult => self.server_result(summary, at),
                _ if role == Role::User => self.user_content(at),
                _ => {}
            }
        }
        self.messages += 1;
    }

    /// What was found since the last time, given that the history ends here.
    pub fn take_findings(&mut self, envelope: Option<Envelope>) -> Vec<Finding> {
        if self.client_spoke || envelope.is_some() {
            self.report_unanswered();
        }
        let mut findings = std::mem::take(&mut self.findings);
        for ServerCall { at, name, kind, made_calls, interrupted, .. } in self.open_server.values() {
            if *interrupted {
                let message = format!(
                    "The conversation went on without the result of this {name} call. Send back every block of a reply, unknown types too."
                );
                findings.push(Finding::error("server-tool-use-without-result", at, message));
            } else if envelope
                .is_some_and(|envelope| *kind == CallKind::Server && !tools::declares(envelope.settings, name))
            {
                let message = format!(
                    "This {name} call is still open, but `tools` no longer has that tool. Send the same tools until the turn ends."
                );
                findings.push(Finding::error("open-server-tool-undeclared", at, message));
            } else if envelope.is_some_and(|envelope| *made_calls && !envelope.has_container) {
                let message = "Code is paused, and the request does not say in which container. Send the last container.id that a response gave (in a stream it is on message_delta or message_start).";
                findings.push(Finding::error("container-missing", "container", message));
            }
        }
        self.open_server.retain(|_, call| !call.interrupted);
        findings
    }

    fn error(&mut self, rule: &str, at: Place, message: &str) {
        self.findings.push(Finding::error(rule, at, message));
    }

    fn caller_dropped(&mut self, at: Place) {
        let message = "This call seems to come from the running code, but has no `caller` that names it. Send blocks back as they came.";
        self.findings.push(Finding::warning("caller-dropped", at, message));
    }

    fn cached_programmatic(&mut self, fields: &Fields, at: Place) {
        if fields.has("cache_control") {
            self.error("cache-control-on-programmatic-block", at, "Calls from code and their results never reach the model, so they cannot be cached. Put cache_control on another block.");
        }
    }

    fn call(&mut self, kind: CallKind, summary: &Summary, fields: &Fields, at: Place) {
        if !self.seen.insert(summary.id) {
            return self.error(
                "duplicate-tool-use-id",
                at,
                "An earlier call has the same id. Assemble streams by block index, and start afresh on a retry.",
            );
        }
        if summary.caller.is_some() {
            self.cached_programmatic(fields, at);
            match self.open_server.get_mut(&summary.caller) {
                Some(code) => code.made_calls = true,
                None if self.seen.contains(&summary.caller) => {}
                None => self.error("caller-source-missing", at, "The code block that made this call is not in the history. Trim code, its calls and its result together, or not at all."),
            }
        }
        let code = self
            .open_server
            .values()
            .find(|open| open.name == Source::PYTHON_TOOL)
            .filter(|_| summary.caller.is_none());
        let name = summary.name.as_deref().unwrap_or_default().to_owned();
        if kind != CallKind::Client {
            let maybe_from_code = code.is_some() && !Source::is_code_tool(&name);
            self.open_server.insert(
                summary.id,
                ServerCall { at, name, kind, made_calls: false, maybe_from_code, interrupted: false },
            );
            return;
        }
        if code.is_some_and(|code| code.made_calls && code.at.message < at.message) {
            self.caller_dropped(at);
        }
        let caller = if summary.caller.is_some() { Caller::Code } else { Caller::Model };
        self.unanswered.insert(summary.id, ClientCall { at, caller });
    }

    fn client_result(&mut self, summary: &Summary, fields: &Fields, at: Place) {
        let was_running = self.running.remove(&summary.id);
        let (status, content) = (fields.get("status"), fields.get("content"));
        if status.and_then(Raw::text).as_deref() == Some("running") {
            self.running.insert(summary.id);
        }
        let Some(call) = self.unanswered.swap_remove(&summary.id) else {
            if !was_running {
                self.error("unexpected-tool-use-id", at, "No open tool_use in the message before has this id. Answer each client call once, never a server call, and trim history only between turns.");
            }
            return;
        };
        self.answers = self.answers.max(Some(call.caller));
        if self.first_other.take().is_some() {
            self.error(
                "tool-result-not-first",
                at,
                "Other content comes before this result, so the API reports it as missing. Put all results first.",
            );
        }
        if call.caller == Caller::Code {
            self.cached_programmatic(fields, at);
            if content.into_iter().flat_map(Raw::items).any(|part| part.text_at("type").as_deref() != Some("text")) {
                self.error(
                    "programmatic-result-not-text",
                    at,
                    "Code can only be given text. Replace other content with a note.",
                );
            }
        }
    }

    fn server_result(&mut self, summary: &Summary, at: Place) {
        let Some(call) = self.open_server.shift_remove(&summary.id) else { return };
        if call.interrupted {
            self.error("server-pair-split", at, "A user message lies between this result and its call. Hold messages back until the server tool has finished.");
        }
        if call.maybe_from_code && self.open_server.values().any(|open| open.name == Source::PYTHON_TOOL) {
            self.caller_dropped(call.at);
        }
    }

    fn user_content(&mut self, at: Place) {
        if self.first_other.replace(at).is_some() {
            return;
        }
        match self.answers {
            Some(Caller::Code) => self.error("text-with-programmatic-result", at, "The answer to calls from code may hold only tool_result blocks. Keep text until the turn has ended."),
            Some(Caller::Model) if !self.open_server.is_empty() => self.error("text-while-server-tool-open", at, "Text after the results ends the turn while a server tool is still to run. Send only results until it has."),
            None if self.unanswered.is_empty() => self.open_server.values_mut().for_each(|call| call.interrupted = true),
            Some(Caller::Model) | None => {}
        }
    }

    fn report_unanswered(&mut self) {
        let mut places: Vec<_> = self.unanswered.drain(..).map(|(_, call)| call.at).collect();
        places.sort_by_key(|at| (at.message, at.block));
        for at in places {
            self.error("tool-use-without-result", at, "The next message has no result for this call. Answer every call, with an error result if it was denied or cancelled.");
        }
    }
}
