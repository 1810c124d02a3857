//! Logs on disk: the journal, a reader for each format, and search.
//!
//! Reading never fails as a whole. A part that cannot be read costs only itself, and becomes an
//! [`Event::Damaged`](crate::session::Event::Damaged).

mod chunks;
mod detect;
mod document;
mod file;
mod find;
mod formats;
mod journal;
mod library;
mod linker;
mod reader;
mod search;
mod seen;
mod subagent;

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use detect::Dialect;
use detect::Framing;
pub use file::LogFile;
pub use find::{Direction, Filter, Finder};
pub use journal::{Header, Journal, encode_record};
pub use library::{Folders, Listed, Shelf};
pub use reader::{Batch, Keep, Reader};
pub use search::{Hit, Pattern, PatternOptions};
pub use subagent::Subagent;

use crate::session::{Record, Session};

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error("cannot read {name}: {error}")]
    Io { name: String, error: io::Error },
    #[error("{name}: {why}")]
    Unusable { name: String, why: String },
}

/// An open log whose format is known.
#[derive(Clone)]
pub struct Log {
    pub name: String,
    pub path: Option<PathBuf>,
    pub file: Arc<LogFile>,
    pub dialect: Dialect,
    framing: Framing,
}

impl Log {
    /// `-` is standard input.
    pub fn open(path: &Path) -> Result<Self, LogError> {
        if path == Path::new("-") {
            return Self::of_file("standard input".into(), None, LogFile::spool(io::stdin().lock()));
        }
        Self::of_file(path.display().to_string(), Some(path.to_owned()), LogFile::open(path))
    }

    /// Standard input, readable while it still arrives.
    pub fn follow_stdin() -> Result<Self, LogError> {
        Self::of_file("standard input".into(), None, LogFile::spool_in_background(io::stdin()))
    }

    pub fn of_bytes(name: &str, bytes: &[u8]) -> Result<Self, LogError> {
        Self::of_file(name.into(), None, LogFile::spool(bytes))
    }

    fn of_file(name: String, path: Option<PathBuf>, file: io::Result<LogFile>) -> Result<Self, LogError> {
        match file.and_then(|file| Ok((detect::detect(&file)?, file))) {
            Ok((Ok((framing, dialect)), file)) => Ok(Self { name, path, file: Arc::new(file), dialect, framing }),
            Ok((Err(why), _)) => Err(LogError::Unusable { name, why }),
            Err(error) => Err(LogError::Io { name, error }),
        }
    }

    /// An empty session that can fetch this log's bodies.
    pub fn new_session(&self) -> Session {
        Session::with_bodies(self.file.clone())
    }

    /// Whether its bodies stay in the file, so that it can be searched and entered at any point.
    pub fn is_indexed(&self) -> bool {
        self.framing == Framing::Lines && self.dialect != Dialect::Api
    }

    pub fn load(&self, keep: Keep) -> Result<Session, LogError> {
        let mut session = self.new_session();
        Reader::new(self.clone(), keep).read_all(&mut |batch| {
            batch.records.into_iter().for_each(|record| session.apply(record));
            true
        })?;
        Ok(session)
    }

    pub fn records(&self, keep: Keep) -> Result<Vec<Record>, LogError> {
        let mut records = Vec::new();
        Reader::new(self.clone(), keep).read_all(&mut |batch| {
            records.extend(batch.records);
            true
        })?;
        Ok(records)
    }

    /// While the path names the open file, its size lies between that file's just before and just after.
    fn was_replaced(&self) -> bool {
        let named = || self.path.as_ref().filter(|_| !self.file.is_copy)?.metadata().ok().map(|named| named.len());
        matches!((self.file.size(), named(), self.file.size()), (Ok(before), Some(named), Ok(after)) if !(before..=after).contains(&named))
    }

    fn io_error(&self, error: io::Error) -> LogError {
        LogError::Io { name: self.name.clone(), error }
    }

    fn unusable(&self, why: impl Into<String>) -> LogError {
        LogError::Unusable { name: self.name.clone(), why: why.into() }
    }
}
