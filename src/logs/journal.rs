//! The journal: append-only JSON Lines, owner-only, with one writer at a time.

use std::{
    fs::{File, OpenOptions, TryLockError},
    io::{self, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use super::{LogFile, formats::Item};
use crate::{
    session::{Event, GateStep, Origin, Record, ThreadId, Time},
    wire::{Json, Object, Raw, RawExt},
};

const FORMAT_VERSION: u32 = 1;

/// A journal's first line.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Header {
    #[serde(rename = "callscope")]
    pub version: u32,
    pub id: String,
    pub origin: Origin,
    pub at: Option<Time>,
}

impl Header {
    pub fn new(origin: Origin, at: Option<Time>) -> Self {
        Self { version: FORMAT_VERSION, id: format!("{:016x}", fastrand::u64(..)), origin, at }
    }

    pub fn of(file: &LogFile) -> Option<Self> {
        let start = file.read(0, 8 << 10).ok()?;
        serde_json::from_slice(super::chunks::Chunk { offset: 0, bytes: &start }.lines().next()?.1).ok()
    }

    pub fn record(&self) -> Record {
        Record { at: self.at, thread: ThreadId::default(), event: Event::Opened(self.origin.clone()) }
    }

    pub fn encode(&self) -> Vec<u8> {
        format!("{}\n", Json::of(self).get()).into_bytes()
    }
}

/// Appends a record's line. Events that only matter while they happen have none.
pub fn encode_record(record: &Record, out: &mut Vec<u8>) -> serde_json::Result<()> {
    if !matches!(record.event, Event::Opened(_) | Event::Draft(_) | Event::Damaged(_)) {
        serde_json::to_writer(&mut *out, record)?;
        out.push(b'\n');
    }
    Ok(())
}

pub(super) fn parse(json: &str, offset: Option<u64>, out: &mut impl FnMut(Item)) -> serde_json::Result<()> {
    let not_a_record = match serde_json::from_str::<Record>(json) {
        Ok(mut record) => {
            offset.into_iter().for_each(|offset| record.leave_bodies_at(offset));
            out(Item::Record(record));
            return Ok(());
        }
        Err(error) => error,
    };
    out(match serde_json::from_str::<&Raw>(json)?.field("callscope").and_then(Raw::read::<u32>) {
        Some(FORMAT_VERSION) => Item::Record(serde_json::from_str::<Header>(json)?.record()),
        Some(version) => Item::Fatal(format!(
            "this session has format {version}, and this callscope reads format {FORMAT_VERSION}. Upgrade callscope"
        )),
        None => return Err(not_a_record),
    });
    Ok(())
}

/// The text of a line that is no message, in the shape of a block so that it can be searched.
pub(super) fn as_block(line: &str) -> Option<Json> {
    let (kind, call, content) = match serde_json::from_str::<Record>(line).ok()?.event {
        Event::Gate { call, step } => match *step {
            GateStep::Finished { result, .. } => ("tool_output", Some(call), Json::of(&result.text)),
            GateStep::ResultWritten { result } => ("written_result", Some(call), Json::of(&result.text)),
            GateStep::Refused { result, .. } => ("refusal", Some(call), Json::of(&result.text)),
            GateStep::InputEdited { input } => ("edited_input", Some(call), input?),
            _ => return None,
        },
        Event::RequestFailed(failure) => ("error", None, Json::of(&failure.message)),
        Event::Settings(settings) => ("settings", None, Json::of(&settings.body)),
        Event::Queued { text } => ("queued", None, Json::of(&text)),
        Event::Note { text } | Event::Undelivered { why: text } | Event::CodeStopped { reason: text, .. } => {
            ("note", None, Json::of(&text))
        }
        _ => return None,
    };
    let mut block = Object::default();
    block.set("type", Json::of(&kind));
    call.iter().for_each(|call| block.set("id", Json::of(call)));
    block.set("input", content);
    Some(Json::of(&block))
}

pub struct Journal {
    pub path: PathBuf,
    file: File,
    len: u64,
}

impl Journal {
    /// The file appears with all of `start` in it or not at all, and never replaces another.
    pub fn create(path: &Path, start: &[u8]) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let folder = path.parent().unwrap_or(&path);
        super::library::create_private_folder(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        lock(draft.as_file())?;
        draft.write_all(start)?;
        // An empty file, such as one from mktemp, holds nothing to lose.
        let is_placeholder = path.symlink_metadata().is_ok_and(|meta| meta.is_file() && meta.len() == 0);
        let file = if is_placeholder { draft.persist(&path) } else { draft.persist_noclobber(&path) }?;
        #[cfg(unix)]
        File::open(folder)?.sync_all()?;
        Ok(Self { path, file, len: start.len() as u64 })
    }

    /// Takes over an existing journal. Read it only after this, when nobody else can be writing.
    pub fn reopen(path: &Path) -> io::Result<Self> {
        let file = OpenOptions::new().read(true).write(true).open(path)?;
        lock(&file)?;
        Ok(Self { path: std::path::absolute(path)?, len: file.metadata()?.len(), file })
    }

    /// Ends a torn last line, so that the next record starts on its own.
    pub fn mend(&mut self) -> io::Result<()> {
        if self.len > 0 && self.reader()?.read(self.len - 1, 1)? != b"\n" { self.append(b"\n") } else { Ok(()) }
    }

    pub fn size(&self) -> u64 {
        self.len
    }

    pub fn reader(&self) -> io::Result<LogFile> {
        File::open(&self.path).map(LogFile::from)
    }

    /// If this fails the file is as it was, so the same lines can be tried again.
    pub fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        self.write(lines, |_| Ok(()))
    }

    /// Like `append`, and on the disk when it returns.
    pub fn append_durably(&mut self, lines: &[u8]) -> io::Result<()> {
        self.write(lines, File::sync_data)
    }

    fn write(&mut self, lines: &[u8], then: impl Fn(&File) -> io::Result<()>) -> io::Result<()> {
        let written = self
            .file
            .seek(SeekFrom::Start(self.len))
            .and_then(|_| self.file.write_all(lines))
            .and_then(|()| then(&self.file));
        match written {
            Ok(()) => self.len += lines.len() as u64,
            // Should this fail too, the torn line is written over next time, or skipped when read.
            Err(_) => drop(self.file.set_len(self.len)),
        }
        written
    }
}

/// A child shares its parent's lock from `fork` until `exec`, so a writer that is killed as it starts
/// a tool leaves the lock held for a moment.
fn lock(file: &File) -> io::Result<()> {
    let give_up = Instant::now() + Duration::from_secs(2);
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if Instant::now() < give_up => std::thread::sleep(Duration::from_millis(5)),
            Err(TryLockError::WouldBlock) => return Err(io::Error::other("another callscope is writing this session")),
        }
    }
}
