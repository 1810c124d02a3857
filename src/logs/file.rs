//! A log's bytes, read by position. Not mapped: a log can be truncated while it is open.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    path::Path,
    sync::{Mutex, PoisonError},
};

use flate2::bufread::MultiGzDecoder;

use super::{chunks::MAX_LINE_BYTES, formats::blocks_in_line};
use crate::{
    session::BodySource,
    wire::{GZIP_MAGIC, Json, Span},
};

/// The most that is unpacked from gzip or taken from a pipe.
const MAX_SPOOL_BYTES: u64 = 16 << 30;
/// A call, its result and its code lie on different lines, each of which may hold thousands of blocks.
const RECENT_LINES: usize = 6;

pub struct LogFile {
    /// It was unpacked, or came through a pipe.
    pub(super) is_copy: bool,
    file: File,
    recent: Mutex<VecDeque<(u64, Vec<Json>)>>,
}

impl From<File> for LogFile {
    fn from(file: File) -> Self {
        Self { is_copy: false, file, recent: Mutex::default() }
    }
}

impl LogFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        let log = Self::from(File::open(path)?);
        if log.file.metadata()?.is_file() && log.read(0, 2)? != GZIP_MAGIC { Ok(log) } else { Self::spool(log.file) }
    }

    /// Copies what cannot be read by position into a private temporary file, unpacking gzip.
    pub fn spool(source: impl Read) -> io::Result<Self> {
        let file = tempfile::tempfile()?;
        Self::copy(BufReader::with_capacity(1 << 16, source), &file)?;
        Ok(Self { is_copy: true, ..file.into() })
    }

    /// Returns once the first line is there.
    pub fn spool_in_background(source: impl Read + Send + 'static) -> io::Result<Self> {
        let (mut file, mut source, mut first) = (tempfile::tempfile()?, BufReader::new(source), Vec::new());
        source.read_until(b'\n', &mut first)?;
        file.write_all(&first)?;
        let copy = file.try_clone()?;
        std::thread::spawn(move || Self::copy(source, &copy));
        Ok(file.into())
    }

    fn copy(mut source: impl BufRead, mut file: &File) -> io::Result<()> {
        let copied = match source.fill_buf()?.starts_with(GZIP_MAGIC) {
            true => io::copy(
                &mut BufReader::with_capacity(1 << 18, MultiGzDecoder::new(source).take(MAX_SPOOL_BYTES)),
                &mut file,
            ),
            false => io::copy(&mut source.take(MAX_SPOOL_BYTES), &mut file),
        };
        match copied {
            Ok(MAX_SPOOL_BYTES) => Err(io::Error::other("it unpacks to more than the limit of 16 GiB")),
            other => other.map(drop),
        }
    }

    pub fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    /// Shorter than `len` only at the end of the file.
    pub fn read(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        let filled = self.fill(offset, &mut bytes)?;
        bytes.truncate(filled);
        Ok(bytes)
    }

    pub fn fill(&self, offset: u64, mut buffer: &mut [u8]) -> io::Result<usize> {
        let (mut source, mut filled) = (ReadFrom(&self.file, offset), 0);
        while !buffer.is_empty()
            && let read @ 1.. = source.read(buffer)?
        {
            (buffer, filled) = (&mut buffer[read..], filled + read);
        }
        Ok(filled)
    }

    /// From `offset` to the end of its line.
    pub fn line(&self, offset: u64) -> Option<String> {
        let mut line = String::new();
        BufReader::new(ReadFrom(&self.file, offset).take(MAX_LINE_BYTES as u64)).read_line(&mut line).ok()?;
        Some(line)
    }
}

/// Reads on from an offset without moving the file's own position, which threads share.
struct ReadFrom<'a>(&'a File, u64);

impl Read for ReadFrom<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        #[cfg(unix)]
        let read = std::os::unix::fs::FileExt::read_at(self.0, buffer, self.1)?;
        #[cfg(windows)]
        let read = std::os::windows::fs::FileExt::seek_read(self.0, buffer, self.1)?;
        self.1 += read as u64;
        Ok(read)
    }
}

impl BodySource for LogFile {
    fn fetch(&self, span: Span) -> Json {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        let known = recent.iter().position(|(offset, _)| *offset == span.offset).and_then(|place| recent.remove(place));
        let line = known.unwrap_or_else(|| {
            (span.offset, self.line(span.offset).map(|line| blocks_in_line(line.trim_ascii_end())).unwrap_or_default())
        });
        let block = line.1.get(span.index).cloned();
        recent.push_front(line);
        recent.truncate(RECENT_LINES);
        block.unwrap_or_else(|| crate::wire::text_block("[the file has changed, and this part is gone]"))
    }
}
