//! One reader per format. Each turns one item of a log into an [`Item`] with no state and no I/O,
//! so items can be read in parallel, and from anywhere in a file.

pub mod api;
pub mod cassette;
pub mod exchange;
pub mod transcript;

use serde::Deserialize;

use super::{Dialect, journal};
use crate::{
    session::Record,
    wire::{Block, Json, Raw, Reply, Role, content_blocks, has_lone_surrogate},
};

pub enum Item {
    Record(Record),
    /// A transcript's line, which a resumed session may repeat.
    Line(transcript::LineId, Record),
    /// One message of a history that has no request around it.
    Message(Role, Vec<Block>),
    Reply(Box<Reply>),
    StreamEvent(String),
    /// Whole lines of a raw stream, which may begin or end inside an event.
    StreamLines(String),
    Exchange(Box<exchange::Exchange>),
    /// Why the item could not be read.
    Problem(String),
    /// Something to list about an item that was read.
    Remark(String),
    /// The whole file must be refused.
    Fatal(String),
}

/// Reads one JSON value. Given the `offset` at which it lies, bodies are left in the file.
pub fn parse(dialect: Dialect, json: &str, offset: Option<u64>, out: &mut impl FnMut(Item)) {
    let parsed = match dialect {
        Dialect::Journal => journal::parse(json, offset, out),
        Dialect::Transcript => transcript::parse(json, offset, out),
        Dialect::Api => api::parse(json, out),
    };
    match parsed {
        Err(error) if error.is_eof() => out(Item::Problem("the line is cut short".into())),
        Err(error) => out(Item::Problem(describe(&error))),
        Ok(()) if has_lone_surrogate(json.as_bytes()) => {
            out(Item::Remark("a lone surrogate (half an emoji) is shown as \u{FFFD}; the API would refuse it".into()));
        }
        Ok(()) => {}
    }
}

/// Without serde's line number, which counts from the item and not from the file.
pub fn describe(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let what = text.rsplit_once(" at line ").map_or(&*text, |(what, _)| what);
    let kind = if error.is_data() { "unexpected content" } else { "not valid JSON" };
    format!("{kind}: {} (column {})", &what[..what.floor_char_boundary(200)], error.column())
}

/// The blocks of the message on a line of a transcript or a journal.
pub fn blocks_in_line(line: &str) -> Vec<Json> {
    #[derive(Deserialize)]
    struct Line<'a> {
        #[serde(borrow)]
        message: Option<Message<'a>>,
        event: Option<Box<Line<'a>>>,
    }
    #[derive(Deserialize)]
    struct Message<'a> {
        #[serde(borrow)]
        content: &'a Raw,
    }
    let message = serde_json::from_str::<Line>(line).ok().and_then(|line| line.message.or_else(|| line.event?.message));
    message.map(|message| content_blocks(message.content)).unwrap_or_default()
}
