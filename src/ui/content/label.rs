//! One-line labels for the lists.

use super::{call::as_json, markdown};
use crate::{
    session::{BlockIx, CallIx, CallStatus, DraftBlock, Entry, NoticeKind, Session},
    text::{self, one_line},
    ui::theme::Ink,
    wire::{Kind, RawExt, Role, Source},
};

/// More than any list is wide.
const CELLS: usize = 200;

pub struct Label {
    pub who: String,
    pub ink: Ink,
    pub text: String,
    pub mark: Option<CallStatus>,
}

fn label(who: &str, ink: Ink, text: &str) -> Label {
    Label { who: one_line(who, CELLS), ink, text: one_line(text, CELLS), mark: None }
}

pub fn speaker(session: &Session, block: BlockIx) -> (&'static str, Ink) {
    let message = session.message_of(block);
    match message.role {
        _ if message.automatic => ("client", Ink::Dim),
        Role::User => ("you", Ink::User),
        Role::Assistant => ("claude", Ink::Model),
        Role::System => ("system", Ink::Dim),
        Role::Other => ("other", Ink::Dim),
    }
}

pub fn of_entry(session: &Session, entry: Entry) -> Label {
    let block = match entry {
        Entry::Block(block) => block,
        Entry::Notice(notice) => {
            return match &session.notices[notice].kind {
                NoticeKind::Failure(failure) if failure.retry_at.is_some() => {
                    label("retry", Ink::Warning, &failure.message)
                }
                NoticeKind::Failure(failure) => label("error", Ink::Error, &failure.message),
                NoticeKind::Warning(text) => label("note", Ink::Warning, text),
                NoticeKind::Note(text) => label("note", Ink::Dim, text),
            };
        }
    };
    let body = || session.body(block);
    match (session.blocks[block].kind, session.blocks[block].call) {
        (_, Some(code)) if session.is_code(code) => {
            let children = session.children(code);
            let text =
                if children.is_empty() { session.source(code).text } else { text::plural(children.len(), "call") };
            let who = if session.name(code) == Source::PYTHON_TOOL {
                "code"
            } else {
                session.name(code).split('_').next().unwrap_or_default()
            };
            Label { mark: Some(code_status(session, code)), ..label(who, Ink::Function, &text) }
        }
        (_, Some(call)) => {
            let inner = of_call(session, call);
            Label { mark: inner.mark, ..label("call", Ink::Literal, &format!("{} {}", inner.who, inner.text)) }
        }
        (Kind::Text, None) => {
            let (who, ink) = speaker(session, block);
            let text = Some(session.own_words(block)).filter(|words| !words.is_empty());
            let text = text.unwrap_or_else(|| session.text_of_run(block));
            let is_markdown = session.message_of(block).role == Role::Assistant;
            label(who, ink, &if is_markdown { markdown::plain_start(&text, CELLS * 8) } else { text })
        }
        (Kind::Thinking, None) => label(
            "think",
            Ink::Dim,
            body().text_at("thinking").as_deref().filter(|text| !text.is_empty()).unwrap_or("(hidden)"),
        ),
        (Kind::ClientResult | Kind::ServerResult, None) => {
            label("result", Ink::Warning, "of a call that is not in the log")
        }
        _ => label("block", Ink::Dim, &body().text_at("type").unwrap_or_default()),
    }
}

/// A code block waits when one of its calls does.
pub fn code_status(session: &Session, code: CallIx) -> CallStatus {
    let first_waiting = session.gates.next_waiting(Some(code)).filter(|&call| session.calls[call].parent == Some(code));
    first_waiting.map_or(session.status(code), |call| session.status(call))
}

pub fn of_call(session: &Session, call: CallIx) -> Label {
    Label {
        mark: Some(session.status(call)),
        ..label(session.name(call), Ink::Function, &text::input_values(&session.effective_input(call), CELLS))
    }
}

/// The start of a call's result, as its values alone if it is an object. Empty if it is too large to read in passing.
pub fn of_result(session: &Session, call: CallIx) -> Label {
    const MAX_BYTES: usize = 64 << 10;
    let is_small = session.calls[call].result.is_none_or(|result| session.body(result).get().len() <= MAX_BYTES);
    let result = is_small.then(|| session.latest_result(call)).flatten().unwrap_or_default();
    let json = Some(&*result.text).filter(|text| text.len() <= MAX_BYTES).and_then(as_json);
    label("", Ink::Dim, &json.map_or_else(|| one_line(&result.text, CELLS), |json| text::input_values(json, CELLS)))
}

pub fn of_draft(draft: &DraftBlock) -> Label {
    let name = draft.start.summary.name.as_deref().unwrap_or_default();
    let label = match draft.start.summary.kind {
        Kind::Text | Kind::EmptyText => label("claude", Ink::Model, &draft.grown),
        Kind::Thinking => label("think", Ink::Dim, &draft.grown),
        Kind::Call(_) if Source::is_code_tool(name) => label("code", Ink::Function, "writing"),
        Kind::Call(_) => label("call", Ink::Literal, name),
        Kind::ClientResult | Kind::ServerResult | Kind::Other => label("block", Ink::Dim, ""),
    };
    Label { mark: Some(CallStatus::Running), ..label }
}
