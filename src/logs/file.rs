//! A log's bytes, read by position. Not mapped: a log can be truncated while it is open.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    path::Path,
    sync::{Mutex, PoisonError},
};

use flate2::bufread::MultiGzDecoder;

use super::formats::blocks_in_line;
use crate::{
    session::Bodies,
    wire::{GZIP_MAGIC, Json, Span},
};

/// The most that is unpacked from gzip or taken from a pipe.
const MAX_SPOOL_BYTES: u64 = 16 << 30;
/// A call, its result and its code lie on different lines, each of which may hold thousands of blocks.
const RECENT_LINES: usize = 6;

pub struct LogFile {
    file: File,
    recent: Mutex<VecDeque<(u64, Vec<Json>)>>,
}

impl From<File> for LogFile {
    fn from(file: File) -> Self {
        Self { file, recent: Mutex::default() }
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
        Ok(file.into())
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

    pub fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            let (rest, at) = (&mut buffer[filled..], offset + filled as u64);
            #[cfg(unix)]
            let read = std::os::unix::fs::FileExt::read_at(&self.file, rest, at)?;
            #[cfg(windows)]
            let read = std::os::windows::fs::FileExt::seek_read(&self.file, rest, at)?;
            if read == 0 {
                break;
            }
            filled += read;
        }
        Ok(filled)
    }

    pub fn line(&self, span: Span) -> Option<String> {
        String::from_utf8(self.read(span.offset, span.len.get() as usize).ok()?).ok()
    }
}

impl Bodies for LogFile {
    fn fetch(&self, span: Span) -> Json {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        let known = recent.iter().position(|(offset, _)| *offset == span.offset).and_then(|place| recent.remove(place));
        let line = known
            .unwrap_or_else(|| (span.offset, self.line(span).map(|line| blocks_in_line(&line)).unwrap_or_default()));
        let block = line.1.get(span.index as usize).cloned();
        recent.push_front(line);
        recent.truncate(RECENT_LINES);
        block.unwrap_or_else(|| crate::wire::text_block("[the file has changed, and this part is gone]"))
    }
}
