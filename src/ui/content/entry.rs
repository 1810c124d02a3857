//! An item of the conversation, as the reader shows it.

use super::{
    call::{self, Clip},
    label, markdown, output,
};
use crate::{
    session::{BlockIx, CallIx, DraftBlock, Entry, Notice, NoticeKind, Session, check::Finding},
    text::{self, pretty_json},
    ui::{colours::Colours, doc::Doc, theme::Ink},
    wire::{Kind, Raw, RawExt, Role, Source},
};

const INDENT: usize = 2;

pub fn write(doc: &mut Doc, colours: &mut Colours, session: &Session, entry: Entry, raw: bool, clip: Clip) {
    match entry {
        Entry::Notice(notice) => {
            write_notice(doc, &session.notices[notice]);
            let causes = session.findings.iter().filter(|flagged| {
                flagged.next_notice == notice && flagged.block.is_none() && flagged.finding.rule != Finding::REFUSED
            });
            causes.for_each(|flagged| call::finding(doc, &flagged.finding));
        }
        Entry::Block(block) if raw => {
            let result = session.blocks[block].call.and_then(|call| session.calls[call].result);
            call::raw(doc, session, [block].into_iter().chain(session.text_run(block).skip(1)).chain(result));
        }
        Entry::Block(block) => write_block(doc, colours, session, block, clip),
    }
    doc.gap();
}

fn write_notice(doc: &mut Doc, notice: &Notice) {
    match &notice.kind {
        NoticeKind::Failure(failure) if failure.retry_at.is_some() => {
            doc.put("↻ ", Ink::Warning).hang().line(&failure.message, Ink::Warning)
        }
        NoticeKind::Failure(failure) => {
            doc.put("✗ ", Ink::Error).hang().line(&failure.message, Ink::Error).indent(INDENT);
            failure.advice().into_iter().fold(doc, |doc, advice| doc.line(advice, Ink::Plain))
        }
        NoticeKind::Warning(text) => doc.put("! ", Ink::Warning).hang().line(text, Ink::Warning),
        NoticeKind::Note(text) => doc.put("· ", Ink::Dim).hang().line(text, Ink::Dim),
    };
}

fn write_block(doc: &mut Doc, colours: &mut Colours, session: &Session, block: BlockIx, clip: Clip) {
    let message = session.message_of(block);
    let aside = if message.left_out { " · left out of history" } else { "" };
    match (session.blocks[block].kind, session.blocks[block].call) {
        (_, Some(code)) if session.is_code(code) => return write_code(doc, session, code, clip),
        (_, Some(call)) => {
            let status = session.status(call);
            doc.put(status.glyph(), Ink::from(status)).put(" ", Ink::Plain).put(session.name(call), Ink::Function);
            doc.line(&format!(" · {}", status.word()), Ink::Dim).indent(INDENT);
            // While its gate is open, the pane beside the reader has the rest.
            if session.gates.is_open(call) {
                doc.line(
                    &text::input_values(&session.effective_input(call), doc.width.saturating_sub(INDENT)),
                    Ink::Dim,
                );
                return;
            }
            return call::write(doc, session, call, clip);
        }
        (Kind::Text, None) => {
            let (who, ink) = label::speaker(session, block);
            doc.put(who, ink).line(aside, Ink::Warning).indent(INDENT);
            let text = session.text_of_run(block);
            if message.role == Role::Assistant && text.len() <= markdown::MAX_BYTES {
                markdown::write(doc, colours, &text, INDENT);
                write_citations(doc, session, block);
                write_tally(doc, session, block);
            } else {
                doc.clipped(
                    &text,
                    Ink::Plain,
                    clip.rows.map(|rows| if message.automatic { rows / 2 } else { rows * 5 }),
                    clip.hint,
                );
            }
        }
        (Kind::Thinking, None) => {
            write_thinking(doc, &session.body(block).text_at("thinking").unwrap_or_default(), clip)
        }
        (kind, None) => {
            let body = session.body(block);
            let orphan = if matches!(kind, Kind::ClientResult | Kind::ServerResult) {
                " · its call is not in the log"
            } else {
                ""
            };
            doc.put(&body.text_at("type").unwrap_or_default(), Ink::Title).line(orphan, Ink::Warning).indent(INDENT);
            let json = pretty_json(&body, doc.width.saturating_sub(INDENT));
            doc.clipped(&json, Ink::Dim, clip.rows, clip.hint);
        }
    }
    call::findings(doc, session, block);
}

fn write_thinking(doc: &mut Doc, thinking: &str, clip: Clip) {
    if thinking.is_empty() {
        doc.line("thinking · the API keeps its text hidden", Ink::Dim);
    } else {
        doc.line("thinking", Ink::Dim).indent(INDENT).clipped(thinking, Ink::Comment, clip.rows, clip.hint);
    }
}

fn write_code(doc: &mut Doc, session: &Session, code: CallIx, clip: Clip) {
    let (status, source, children) = (label::code_status(session, code), session.source(code), session.children(code));
    doc.put(status.glyph(), Ink::from(status)).put(" ", Ink::Plain).put(session.name(code), Ink::Function);
    let calls = if children.is_empty() { String::new() } else { format!(", {}", text::plural(children.len(), "call")) };
    doc.line(&format!(" · {}{calls}", text::plural(source.text.lines().count(), "line")), Ink::Dim).indent(INDENT);
    if children.is_empty() {
        doc.clipped(source.text.trim_start_matches('\n'), Ink::Dim, clip.rows.map(|_| 3), "");
    }
    output::recorded(doc, session, code, Clip { hint: "", ..clip });
}

fn write_citations(doc: &mut Doc, session: &Session, first: BlockIx) {
    let bodies: Vec<_> = session.text_run(first).map(|block| session.body(block)).collect();
    let source = |citation: &Raw| {
        let parts = ["title", "document_title", "url", "source"].into_iter().filter_map(|key| citation.text_at(key));
        Some(parts.collect::<Vec<_>>().join(" · "))
            .filter(|source| !source.is_empty())
            .or_else(|| citation.text_at("cited_text").map(String::from))
    };
    let sources: indexmap::IndexSet<_> =
        bodies.iter().flat_map(|body| body.items_at("citations")).filter_map(source).collect();
    for (n, source) in sources.iter().enumerate() {
        doc.put(&format!("[{}] ", n + 1), Ink::Dim).hang().line(source, Ink::Dim);
    }
}

/// Our own count goes beside a final answer, which may claim more than happened.
fn write_tally(doc: &mut Doc, session: &Session, block: BlockIx) {
    let rest = session.blocks_from(Some(block)).find(|&later| session.blocks[later].kind != Kind::Text);
    if rest.is_none() && session.origin.is_some() {
        output::tally(doc, session, session.calls_of_turn(Some(session.blocks[block].message)));
    }
}

pub fn write_draft(doc: &mut Doc, colours: &mut Colours, draft: &DraftBlock) {
    let name = draft.start.summary.name.as_deref().unwrap_or_default();
    match draft.start.summary.kind {
        Kind::Text | Kind::EmptyText => markdown::write(doc.line("claude", Ink::Model), colours, &draft.grown, INDENT),
        Kind::Thinking => drop(doc.line("thinking", Ink::Dim).indent(INDENT).line(&draft.grown, Ink::Comment)),
        Kind::Call(_) if Source::is_code_tool(name) => drop(doc.put("… ", Ink::Focus).line(name, Ink::Function)),
        _ => drop(doc.put("… ", Ink::Focus).line(name, Ink::Function).indent(INDENT).line(&draft.grown, Ink::Dim)),
    }
    doc.gap();
}
