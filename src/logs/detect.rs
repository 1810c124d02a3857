//! Telling a log's format from its content.

use std::io;

use bstr::ByteSlice;

use super::{
    LogFile,
    chunks::{Chunk, trimmed},
};
use crate::wire::{Raw, RawExt};

const HEAD_BYTES: usize = 64 << 10;
/// How far to look past a damaged first line, when the head holds no whole one after it.
const LONG_HEAD_BYTES: usize = 64 << 20;

/// How a file is divided into items.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    Lines,
    Sse,
    /// JSON that has to be parsed whole: an array, or values spread over lines.
    Document,
    Yaml,
}

/// What the items are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Journal,
    /// Claude Code's transcripts and `stream-json`.
    Transcript,
    /// Requests, responses, messages, stream events and HTTP exchanges, in any mix.
    Api,
}

/// The format, or what the file is instead.
pub fn detect(file: &LogFile) -> io::Result<Result<(Framing, Dialect), String>> {
    let head = file.read(0, HEAD_BYTES)?;
    let lines: Vec<&[u8]> =
        Chunk { offset: 0, bytes: &head }.lines().map(|(_, line)| line).filter(|line| !line.is_empty()).collect();
    let Some(&first) = lines.first() else { return Ok(Ok((Framing::Lines, Dialect::Transcript))) };
    let starts = |prefixes: &[&str]| {
        lines.iter().take(20).any(|line| prefixes.iter().any(|prefix| line.starts_with(prefix.as_bytes())))
    };
    let objects = whole_objects(&head, usize::MAX);
    let one_long_line = lines.len() == 1 && head.len() == HEAD_BYTES && first.starts_with(b"{");
    Ok(Ok(if opens_array(first) {
        (Framing::Document, Dialect::Api)
    } else if one_long_line {
        (Framing::Lines, dialect_of_start(first))
    } else if !objects.is_empty() && first != b"{" {
        (Framing::Lines, Dialect::of(&objects))
    } else if starts(&["event:", "data:"]) {
        (Framing::Sse, Dialect::Api)
    } else if starts(&["interactions:", "http_interactions:"]) {
        (Framing::Yaml, Dialect::Api)
    } else if let Some(dialect) = dialect_after_damage(file, &head, first)? {
        (Framing::Lines, dialect)
    } else if first.starts_with(b"{") {
        (Framing::Document, Dialect::Api)
    } else {
        return Ok(Err(what_else(&head)));
    }))
}

/// And not a line such as `[INFO] started`.
pub fn opens_array(text: &[u8]) -> bool {
    text.strip_prefix(b"[").is_some_and(|rest| rest.trim_ascii_start().first().is_none_or(|next| b"{]".contains(next)))
}

/// Those that have a line to themselves, among the first `lines` lines.
fn whole_objects(head: &[u8], lines: usize) -> Vec<&Raw> {
    // Pretty-printed JSON has whole objects on some lines too, but those are indented.
    let unindented = head.lines().take(lines).filter(|line| !line.starts_with(b" ") && !line.starts_with(b"\t"));
    let values = unindented.filter_map(|line| serde_json::from_slice::<&Raw>(trimmed(0, line).1).ok());
    values.filter(|raw| raw.is_object()).take(50).collect()
}

/// For long lines that follow a banner or a line that was cut.
fn dialect_after_damage(file: &LogFile, head: &[u8], first: &[u8]) -> io::Result<Option<Dialect>> {
    let starts_document = first.starts_with(b"{") && first.last().is_some_and(|last| b"{[,".contains(last));
    if head.len() < HEAD_BYTES || starts_document || head.contains(&0) {
        return Ok(None);
    }
    let head = file.read(0, LONG_HEAD_BYTES)?;
    let objects = whole_objects(&head, 100);
    Ok((!objects.is_empty()).then(|| Dialect::of(&objects)))
}

const TRANSCRIPT_KEYS: [&str; 6] =
    ["sessionId", "parentUuid", "leafUuid", "session_id", "isSnapshotUpdate", "isSidechain"];

impl Dialect {
    pub(super) fn of(items: &[&Raw]) -> Self {
        // The first, and others that are quick to look into.
        let samples =
            items.iter().take(1).chain(items.iter().take(50).skip(1).filter(|item| item.get().len() < HEAD_BYTES));
        let fields: Vec<_> = samples.flat_map(|item| item.fields()).collect();
        let has = |test: &dyn Fn(&str, &Raw) -> bool| fields.iter().any(|(key, value)| test(key, value));
        if has(&|key, value| key == "callscope" || (key == "event" && value.field("settings").is_some())) {
            Self::Journal
        } else if has(&|key, _| key == "request") {
            Self::Api
        } else if has(&|key, value| {
            TRANSCRIPT_KEYS.contains(&key) || (key == "type" && matches!(value.get(), "\"user\"" | "\"assistant\""))
        }) {
            Self::Transcript
        } else {
            Self::Api
        }
    }
}

/// For a first line too long to parse here.
fn dialect_of_start(start: &[u8]) -> Dialect {
    let mentions = |text: &str| memchr::memmem::find(&start[..start.len().min(2000)], text.as_bytes()).is_some();
    let is_transcript = TRANSCRIPT_KEYS.iter().any(|key| mentions(&format!("\"{key}\""))) || mentions("\"message\":");
    if is_transcript && !mentions("\"request\"") && !mentions("message_start") {
        Dialect::Transcript
    } else {
        Dialect::Api
    }
}

pub const EXPECTED: &str = "callscope reads Messages API requests, responses and streams, Claude Code transcripts, HAR, VCR cassettes and its own sessions";
pub const PYTHON_REPRS: &str =
    "it holds Python reprs, not JSON. Save with `model_dump_json()`, or `json.dumps` on `model_dump(mode=\"json\")`";

fn what_else(head: &[u8]) -> String {
    let text = String::from_utf8_lossy(head);
    if head.contains(&0) {
        format!("this is a binary file, or text that is not UTF-8, and no conversation log. {EXPECTED}")
    } else if looks_like_python(&text) {
        PYTHON_REPRS.to_owned()
    } else {
        format!("this is not a conversation log: it is neither JSON nor an event stream. {EXPECTED}")
    }
}

pub fn looks_like_python(text: &str) -> bool {
    let start = &text[..text.floor_char_boundary(4000)];
    ["Message(id=", "Block(", "{'role':", "{'id':", "{'model':"].iter().any(|sign| start.contains(sign))
}
