//! Working through a file's lines on all cores, with the results in order.
//!
//! The file is cut at fixed offsets, and a chunk owns the lines that start in it. So a worker needs
//! nothing from the others, and reading can begin anywhere.

use std::{io, ops::Range, sync::mpsc::sync_channel};

use super::LogFile;

const CHUNK_BYTES: u64 = 256 << 10;
pub const MAX_LINE_BYTES: usize = 512 << 20;
const MAX_WORKERS: usize = 8;

/// Whole lines. Only the file's last line, or one past [`MAX_LINE_BYTES`], lacks its line feed.
pub struct Chunk<'a> {
    pub offset: u64,
    pub bytes: &'a [u8],
}

impl<'a> Chunk<'a> {
    /// Each line with its offset in the file. Only LF ends a line: U+2028 and CR are text.
    pub fn lines(&self) -> impl Iterator<Item = (u64, &'a [u8])> + use<'a> {
        let (bytes, offset, mut start) = (self.bytes, self.offset, 0);
        let unfinished = (!bytes.ends_with(b"\n") && !bytes.is_empty()).then_some(bytes.len());
        memchr::memchr_iter(b'\n', bytes).chain(unfinished).map(move |end| {
            let from = std::mem::replace(&mut start, end + 1);
            trimmed(offset + from as u64, &bytes[from..end])
        })
    }
}

/// A line without its byte order mark (files get concatenated) and the white space around it.
pub fn trimmed(offset: u64, line: &[u8]) -> (u64, &[u8]) {
    let rest = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii_start();
    (offset + (line.len() - rest.len()) as u64, rest.trim_ascii_end())
}

/// Runs `work` on the lines that start in `range`, and hands the results to `take` until it says no.
pub fn scan<T: Send>(
    file: &LogFile,
    range: Range<u64>,
    work: impl Fn(Chunk) -> T + Sync,
    mut take: impl FnMut(T) -> bool,
) -> io::Result<()> {
    let count = range.end.saturating_sub(range.start).div_ceil(CHUNK_BYTES) as usize;
    let run = |number: usize, buffer: &mut Vec<u8>| {
        let start = range.start + number as u64 * CHUNK_BYTES;
        read_chunk(file, start..range.end.min(start + CHUNK_BYTES), buffer).map(&work)
    };
    if count <= 1 {
        return (0..count).try_for_each(|number| run(number, &mut Vec::new()).map(&mut take).map(|_more| ()));
    }
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS);
    std::thread::scope(|scope| {
        let spawn = |first: usize| {
            let (results, receiver) = sync_channel(4);
            let run = &run;
            scope.spawn(move || {
                let mut buffer = Vec::new();
                (first..count)
                    .step_by(workers)
                    .try_for_each(|number| results.send(run(number, &mut buffer)).map_err(drop))
            });
            receiver
        };
        let receivers: Vec<_> = (0..workers).map(spawn).collect();
        for result in receivers.iter().cycle().take(count).map_while(|receiver| receiver.recv().ok()) {
            if !take(result?) {
                break;
            }
        }
        Ok(())
    })
}

fn read_chunk<'a>(file: &LogFile, range: Range<u64>, buffer: &'a mut Vec<u8>) -> io::Result<Chunk<'a>> {
    // From one byte earlier, to see whether a line starts right at the beginning; and a little
    // further, where the last line most likely ends.
    let before = range.start.saturating_sub(1);
    let usual = (range.end - before) as usize + (8 << 10);
    if buffer.len() > 8 * CHUNK_BYTES as usize {
        *buffer = Vec::new();
    }
    buffer.resize(buffer.len().max(usual), 0);
    // Some processors copy several times faster when source and destination lie alike in a cache line.
    let from = before.saturating_sub(before.wrapping_sub(buffer.as_ptr().addr() as u64) % 64);
    let (lead, owned, mut wanted) = ((before - from) as usize, (range.end - from) as usize, usual);
    let read_more = |filled: usize, wanted: usize, buffer: &mut Vec<u8>| {
        buffer.resize(buffer.len().max(wanted), 0);
        file.fill(from + filled as u64, &mut buffer[filled..wanted]).map(|read| filled + read)
    };
    let mut filled = read_more(0, wanted, buffer)?;
    let mut searched = filled.min(owned - 1);
    let start = match memchr::memchr(b'\n', &buffer[lead.min(searched)..searched]) {
        _ if range.start == 0 => 0,
        Some(newline) => lead + newline + 1,
        None => return Ok(Chunk { offset: range.end, bytes: &[] }),
    };
    let end = loop {
        match memchr::memchr(b'\n', &buffer[searched..filled]) {
            Some(newline) => break searched + newline + 1,
            None if filled < wanted || filled > MAX_LINE_BYTES + owned => break filled,
            None => (searched, wanted) = (filled, filled + (filled / 4).min(8 << 20)),
        }
        filled = read_more(filled, wanted, buffer)?;
    };
    Ok(Chunk { offset: from + start as u64, bytes: &buffer[start..end] })
}
