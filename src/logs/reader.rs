//! Reading a log from start to end, or as far as it has grown.

use std::ops::Range;

use super::{
    Dialect, Log, LogError,
    chunks::{self, Chunk, MAX_LINE_BYTES},
    detect::{EXPECTED, Framing, PYTHON_REPRS, looks_like_python},
    document,
    formats::{self, Item, cassette},
    linker::{Linker, Place},
};
use crate::{
    session::{Record, Session},
    wire::Raw,
};

/// Limits for the formats that must be parsed whole.
const MAX_DOCUMENT_BYTES: u64 = 256 << 20;
const MAX_YAML_BYTES: u64 = 32 << 20;
const MAX_EXCERPT_BYTES: u64 = 16 << 20;

/// Where the bodies of blocks go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    InFile,
    InMemory,
}

pub struct Batch {
    pub records: Vec<Record>,
    /// How far into the file this reaches.
    pub offset: u64,
}

/// Takes each batch, and says whether to go on.
pub type Sink<'a> = &'a mut dyn FnMut(Batch) -> bool;

pub struct Reader {
    log: Log,
    keep: Keep,
    linker: Linker,
    offset: u64,
    end: u64,
    lines: u64,
}

struct Parsed {
    /// With the number of each one's line in the chunk.
    items: Vec<(u64, Item)>,
    lines: u64,
    end: u64,
}

impl Reader {
    pub fn new(log: Log, keep: Keep) -> Self {
        Self { log, keep, linker: Linker::default(), offset: 0, end: u64::MAX, lines: 0 }
    }

    pub fn read_all(mut self, sink: Sink) -> Result<(), LogError> {
        match self.log.framing {
            Framing::Lines | Framing::Sse => self.read_lines(true, sink)?,
            Framing::Document => self.read_document()?,
            Framing::Yaml => self.read_cassette()?,
        }
        self.linker.finish(Place::Line(self.lines));
        if !self.linker.understood && self.log.dialect == Dialect::Api {
            let first =
                self.linker.first_problem.as_ref().map(|problem| format!(" ({}: {})", problem.place, problem.what));
            return Err(self.log.unusable(format!("no conversation found{}. {EXPECTED}", first.unwrap_or_default())));
        }
        self.deliver(sink).map(drop)
    }

    /// Whether [`Reader::read_more`] can be used.
    pub fn can_follow(&self) -> bool {
        matches!(self.log.framing, Framing::Lines | Framing::Sse)
    }

    /// Reads the whole lines that were added since the last time.
    pub fn read_more(&mut self, sink: Sink) -> Result<(), LogError> {
        self.linker.shows_drafts = true;
        self.read_lines(false, sink)?;
        if self.log.was_replaced() {
            return Err(self.log.unusable("another file has taken its name. Open it again to follow that one"));
        }
        Ok(())
    }

    /// A session of only the first lines, if the log is one whose lines stand by themselves.
    pub fn head(log: &Log) -> Option<Session> {
        Self::excerpt(log, 16 << 10, 4, |_, length| 0..length)
    }

    /// The same, of the last lines.
    pub fn tail(log: &Log) -> Option<Session> {
        Self::excerpt(log, 256 << 10, 20, |size, length| size.saturating_sub(length)..size)
    }

    /// Reads more and more of the file until it has `blocks` blocks.
    fn excerpt(log: &Log, mut length: u64, blocks: usize, part: fn(u64, u64) -> Range<u64>) -> Option<Session> {
        let size = log.file.size().ok().filter(|_| log.is_indexed())?;
        loop {
            let (mut session, Range { start, end }) = (log.new_session(), part(size, length));
            let mut fold = |batch: Batch| {
                batch.records.into_iter().for_each(|record| session.apply(record));
                true
            };
            Self { offset: start, end, ..Self::new(log.clone(), Keep::InFile) }.read_all(&mut fold).ok()?;
            if session.blocks.rows().len() >= blocks || length >= size.min(MAX_EXCERPT_BYTES) {
                return Some(session);
            }
            length *= 4;
        }
    }

    fn deliver(&mut self, sink: Sink) -> Result<bool, LogError> {
        if let Some(why) = self.linker.fatal.take() {
            return Err(self.log.unusable(why));
        }
        let capacity = self.linker.records.len();
        Ok(sink(Batch {
            records: std::mem::replace(&mut self.linker.records, Vec::with_capacity(capacity)),
            offset: self.offset,
        }))
    }

    fn read_lines(&mut self, to_the_end: bool, sink: Sink) -> Result<(), LogError> {
        let (log, keep) = (self.log.clone(), self.keep);
        let size = log.file.size().map_err(|error| log.io_error(error))?;
        if size < self.offset {
            return Err(log.unusable("the file got shorter while it was being read"));
        }
        let parse = |mut chunk: Chunk| {
            let (ended, last) = chunk.bytes.split_at(memchr::memrchr(b'\n', chunk.bytes).map_or(0, |last| last + 1));
            // A last line with no line feed may still be growing, unless it is a whole object.
            let is_whole = to_the_end || (last.ends_with(b"}") && serde_json::from_slice::<&Raw>(last).is_ok());
            if !is_whole {
                chunk.bytes = ended;
            }
            parse_chunk(&log, keep, &chunk)
        };
        let mut outcome = Ok(true);
        let scanned = chunks::scan(&log.file, self.offset..size.min(self.end), parse, |parsed| {
            for (line, item) in parsed.items {
                self.linker.link(item, Place::Line(self.lines + line));
            }
            if parsed.lines > 0 {
                (self.lines, self.offset) = (self.lines + parsed.lines, parsed.end);
            }
            outcome = self.deliver(sink);
            matches!(outcome, Ok(true))
        });
        scanned.map_err(|error| log.io_error(error)).and(outcome.map(drop))
    }

    fn read_whole(&mut self, limit: u64, what: &str) -> Result<String, LogError> {
        self.offset = self.log.file.size().map_err(|error| self.log.io_error(error))?;
        if self.offset > limit {
            let why = format!(
                "{what} must be read whole, and this is over the limit of {} MiB. JSON Lines has no such limit",
                limit >> 20
            );
            return Err(self.log.unusable(why));
        }
        let bytes = self.log.file.read(0, self.offset as usize).map_err(|error| self.log.io_error(error))?;
        String::from_utf8(bytes).map_err(|error| self.log.unusable(format!("it is not UTF-8 text: {error}")))
    }

    fn read_cassette(&mut self) -> Result<(), LogError> {
        let yaml = self.read_whole(MAX_YAML_BYTES, "YAML")?;
        let json = cassette::to_json(yaml.trim_start_matches('\u{feff}')).map_err(|why| self.log.unusable(why))?;
        self.link_items(Dialect::Api, [&*json].into_iter());
        Ok(())
    }

    fn read_document(&mut self) -> Result<(), LogError> {
        let text = self.read_whole(MAX_DOCUMENT_BYTES, "A JSON document")?;
        let (items, failures) = document::items(text.trim_start_matches('\u{feff}'));
        self.link_items(Dialect::of(&items), items.iter().map(|item| item.get()));
        match failures.first().filter(|_| items.is_empty()) {
            Some(_) if looks_like_python(&text) => return Err(self.log.unusable(PYTHON_REPRS)),
            Some((_, error)) => return Err(self.log.unusable(format!("not valid JSON: {error}"))),
            None => {}
        }
        for (line, error) in failures {
            self.linker.link(Item::Problem(formats::describe(&error)), Place::Line(line as u64));
        }
        Ok(())
    }

    fn link_items<'a>(&mut self, dialect: Dialect, items: impl Iterator<Item = &'a str>) {
        for (index, json) in items.enumerate() {
            formats::parse(dialect, json, None, &mut |item| self.linker.link(item, Place::Item(index + 1)));
        }
    }
}

fn parse_chunk(log: &Log, keep: Keep, chunk: &Chunk) -> Parsed {
    let mut parsed = Parsed { items: Vec::with_capacity(128), lines: 0, end: chunk.offset + chunk.bytes.len() as u64 };
    for (offset, line) in chunk.lines() {
        parsed.lines += 1;
        let mut out = |item| parsed.items.push((parsed.lines, item));
        match simdutf8::basic::from_utf8(line) {
            _ if line.len() > MAX_LINE_BYTES => {
                out(Item::Problem(format!("the line is over the limit of {} MiB", MAX_LINE_BYTES >> 20)))
            }
            Err(_) => out(Item::Problem("the line is not UTF-8 text".into())),
            Ok(line) if log.framing == Framing::Sse => match parsed.items.last_mut() {
                Some((_, Item::StreamLines(lines))) => lines.extend([line, "\n"]),
                _ => parsed.items.push((parsed.lines, Item::StreamLines(format!("{line}\n")))),
            },
            Ok("") => {}
            Ok(line) => formats::parse(log.dialect, line, (keep == Keep::InFile).then_some(offset), &mut out),
        }
    }
    parsed
}
