//! Searching decoded text at the speed of a byte search.
//!
//! The pattern is rewritten to match every way that JSON could spell a match. Only the lines where
//! that is found are parsed, and the real pattern then decides on their decoded strings.

use std::{borrow::Cow, io, ops::Range, sync::LazyLock};

use regex::{Regex, RegexBuilder, bytes};
use regex_syntax::hir::{Class, Hir, HirKind};
use serde_json::json;

use super::{
    Log,
    chunks::{self, Chunk, trimmed},
    formats::blocks_in_line,
    journal,
};
use crate::wire::{Json, Raw, RawExt, Span, UNICODE_ESCAPE};

/// Fields that are structure or ciphertext, and would only give noise.
const NOT_TEXT: [&str; 8] =
    ["type", "caller", "signature", "source", "is_error", "encrypted_content", "encrypted_index", "encrypted_stdout"];
const MAX_DEPTH: usize = 64;
static QUOTED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#""(?:[^"\\\n]|\\.)*""#).expect("the pattern is valid"));

#[derive(Debug, Clone, Copy, Default)]
pub struct PatternOptions {
    pub literal: bool,
    pub ignore_case: bool,
}

#[derive(Debug, Clone)]
pub struct Pattern {
    pub regex: Regex,
    /// The spellings that have no `\u`. Most lines have none, and this is far quicker than `in_json`.
    in_plain_json: bytes::Regex,
    in_json: bytes::Regex,
    /// No usual encoder escapes a letter, digit or space, so that is looked for separately.
    escaped_letter: bytes::Regex,
}

pub struct Hit {
    /// From 1, counted from the start of the range searched.
    pub line: u64,
    pub span: Span,
    pub block: Json,
    /// The matching lines of the block's text.
    pub lines: Vec<String>,
}

impl Pattern {
    pub fn new(pattern: &str, options: PatternOptions) -> Result<Self, regex::Error> {
        let pattern = if options.literal { regex::escape(pattern) } else { pattern.to_owned() };
        let regex = RegexBuilder::new(&pattern).case_insensitive(options.ignore_case).multi_line(true).build()?;
        let hir = regex_syntax::ParserBuilder::new().case_insensitive(options.ignore_case).build().parse(&pattern);
        // The empty pattern lets every line through, which is slow but right.
        let spelled = |escapes| {
            let spellings = hir.as_ref().map(|hir| spellings(hir, escapes)).unwrap_or_default();
            bytes::Regex::new(&spellings).or_else(|_| bytes::Regex::new(""))
        };
        Ok(Self {
            regex,
            in_plain_json: spelled(Escapes::Short)?,
            in_json: spelled(Escapes::All)?,
            escaped_letter: bytes::Regex::new(r"\\u00(?:20|3[0-9]|[46][1-9a-fA-F]|[57][0-9aA])")?,
        })
    }

    /// What a person types into a search box: plain text, in any case unless it has a capital. The screen lays
    /// JSON out afresh, so the space after a colon or a comma may be there or not.
    pub fn typed(text: &str) -> Option<Self> {
        static SEPARATOR: LazyLock<Regex> = LazyLock::new(|| Regex::new("([:,]) ?").expect("the pattern is valid"));
        let (start, last) = text.split_at(text.floor_char_boundary(text.len().saturating_sub(1)));
        let pattern = SEPARATOR.replace_all(&regex::escape(start), "$1 ?").into_owned() + &regex::escape(last);
        Self::new(&pattern, PatternOptions { literal: false, ignore_case: !text.chars().any(char::is_uppercase) }).ok()
    }

    /// The lines of a block's text, code, input or result that match.
    pub fn lines_in(&self, block: &Raw) -> Vec<String> {
        let mut lines = Vec::new();
        if self.may_match(block.get().as_bytes()) {
            self.walk(block, false, 0, &mut lines);
        }
        lines
    }

    fn may_match(&self, json: &[u8]) -> bool {
        self.in_json.is_match(json) || self.escaped_letter.is_match(json)
    }

    /// In `data`, every key and value was written by a model or a tool, so all of it counts.
    fn walk(&self, json: &Raw, data: bool, depth: usize, lines: &mut Vec<String>) {
        if depth < MAX_DEPTH && (json.is_object() || json.is_array()) {
            for (key, value) in json.fields().into_iter().filter(|(key, _)| data || !NOT_TEXT.contains(&&**key)) {
                let found = lines.len();
                self.walk(value, data || key == "input", depth + 1, lines);
                if data && lines.len() == found && self.regex.is_match(&key) {
                    lines.push(format!("{key}: {}", value.get()));
                }
            }
            return json.items().into_iter().for_each(|item| self.walk(item, data, depth + 1, lines));
        }
        let text: Cow<str> = json.display();
        let (found, mut from) = (lines.len(), 0);
        while let Some(hit) =
            text.get(from..).filter(|rest| !rest.is_empty()).and_then(|_| self.regex.find_at(&text, from))
        {
            let start = text[..hit.start()].rfind('\n').map_or(0, |newline| newline + 1);
            let end = text[hit.end()..].find('\n').map_or(text.len(), |newline| hit.end() + newline);
            lines.push(text[start..end].to_owned());
            from = end + 1;
        }
        // A result often holds JSON itself, with escapes of its own.
        if lines.len() == found && depth < MAX_DEPTH && text.contains('\\') {
            let escaped = QUOTED.find_iter(&text).map(|string| string.as_str()).filter(|string| string.contains('\\'));
            escaped.flat_map(serde_json::from_str::<&Raw>).for_each(|inner| self.walk(inner, true, depth + 1, lines));
        }
    }

    fn hits_in(&self, chunk: &Chunk) -> Vec<Hit> {
        let (bytes, mut hits, mut from, mut line) = (chunk.bytes, Vec::new(), 0, 1);
        let next_plain = |from| self.in_plain_json.find_at(bytes, from).map(|found| found.start());
        let next_escape = |from| UNICODE_ESCAPE.find(&bytes[from..]).map(|at| from + at);
        let mut candidates = [&next_plain as &dyn Fn(usize) -> Option<usize>, &next_escape].map(|next| (next, next(0)));
        while let Some(at) = candidates.iter().filter_map(|(_, at)| *at).min().filter(|&at| at < bytes.len()) {
            let start = memchr::memrchr(b'\n', &bytes[..at]).map_or(0, |newline| newline + 1);
            let end = memchr::memchr(b'\n', &bytes[at..]).map_or(bytes.len(), |newline| at + newline);
            line += memchr::memchr_iter(b'\n', &bytes[from..start]).count() as u64;
            let (offset, text) = trimmed(chunk.offset + start as u64, &bytes[start..end]);
            for (index, block) in self.may_match(text).then(|| texts_in_line(text)).into_iter().flatten().enumerate() {
                let lines = self.lines_in(&block);
                if !lines.is_empty() {
                    hits.push(Hit { line, span: Span { offset, index }, block, lines });
                }
            }
            from = start;
            for (next, at) in candidates.iter_mut().filter(|(_, at)| at.is_some_and(|at| at <= end)) {
                *at = next(bytes.len().min(end + 1));
            }
        }
        hits
    }
}

fn texts_in_line(bytes: &[u8]) -> Vec<Json> {
    let as_it_is = || vec![Json::of(&json!({"type": "damaged_line", "text": String::from_utf8_lossy(bytes)}))];
    let Ok(line) = simdutf8::basic::from_utf8(bytes) else { return as_it_is() };
    let mut blocks = blocks_in_line(line);
    blocks.extend(blocks.is_empty().then(|| journal::as_block(line)).flatten());
    if blocks.is_empty() && serde_json::from_str::<&Raw>(line).is_err() { as_it_is() } else { blocks }
}

#[derive(Clone, Copy, PartialEq)]
enum Escapes {
    Short,
    All,
}

/// A pattern for the JSON spellings of what `hir` matches, escaped once or more. It may match more.
fn spellings(hir: &Hir, escapes: Escapes) -> String {
    let (spellings, char_spellings) = (|hir: &Hir| spellings(hir, escapes), |c| char_spellings(c, escapes));
    let all = |parts: &[Hir]| parts.iter().map(spellings).collect::<Vec<_>>();
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => String::new(),
        HirKind::Literal(literal) => String::from_utf8_lossy(&literal.0).chars().map(char_spellings).collect(),
        HirKind::Class(Class::Unicode(class)) if class.iter().map(|range| range.len()).sum::<usize>() <= 12 => {
            format!(
                "(?:{})",
                class
                    .iter()
                    .flat_map(|range| range.start()..=range.end())
                    .map(char_spellings)
                    .collect::<Vec<_>>()
                    .join("|")
            )
        }
        HirKind::Class(_) => r"(?:[^\n]|\\+[^u\n]|(?:\\+u[[:xdigit:]]{4}){1,2})".to_owned(),
        HirKind::Repetition(repeat) if repeat.min == 0 => format!("(?:{})*?", spellings(&repeat.sub)),
        HirKind::Repetition(repeat) => format!("(?:{})+?", spellings(&repeat.sub)),
        HirKind::Capture(group) => spellings(&group.sub),
        HirKind::Concat(parts) => all(parts).concat(),
        HirKind::Alternation(parts) => format!("(?:{})", all(parts).join("|")),
    }
}

fn char_spellings(c: char, escapes: Escapes) -> String {
    if c.is_ascii_alphanumeric() || c == ' ' {
        return c.to_string();
    }
    let units: String = c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!(r"\\+u(?i-u:{unit:04x})")).collect();
    let short = match c {
        '\n' => r"\\+n".to_owned(),
        '\t' => r"\\+t".to_owned(),
        '\r' => r"\\+r".to_owned(),
        '\u{8}' | '\u{c}' => r"\\+[bf]".to_owned(),
        '"' | '\\' | '/' => format!(r"\\*\x{:02x}", c as u8),
        _ => format!(r"\x{{{:x}}}", c as u32),
    };
    if escapes == Escapes::All { format!("(?:{short}|{units})") } else { format!("(?:{short})") }
}

impl Log {
    /// Gives each matching block on the lines that start in `range`, in order, until `take` says no.
    /// Only for a log that [`is_indexed`](Log::is_indexed).
    pub fn search(&self, pattern: &Pattern, range: Range<u64>, mut take: impl FnMut(Hit) -> bool) -> io::Result<()> {
        let mut lines_before = 0;
        let work = |chunk: Chunk| (pattern.hits_in(&chunk), memchr::memchr_iter(b'\n', chunk.bytes).count() as u64);
        chunks::scan(&self.file, range.start..range.end.min(self.file.size()?), work, |(hits, lines)| {
            let go_on = hits.into_iter().all(|hit| take(Hit { line: lines_before + hit.line, ..hit }));
            lines_before += lines;
            go_on
        })
    }
}
