//! Finding blocks in a session: the next match, or all that pass a filter.

use std::collections::{BTreeSet, HashSet};

use super::{Log, Pattern};
use crate::{
    session::{BlockIx, CallIx, Entry, Ix, Session},
    wire::{Json, Kind, Span},
};

/// How much of a file is searched at a time when going backwards.
const BACK_WINDOW: u64 = 8 << 20;
const MAX_COUNTED_BYTES: u64 = 16 << 20;
const MAX_COUNTED_BLOCKS: usize = 20_000;
const MAX_COUNTED_MATCHES: usize = 500;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Back,
}

/// A session, with its log if the bodies lie there.
#[derive(Clone, Copy)]
pub struct Finder<'a> {
    session: &'a Session,
    log: Option<&'a Log>,
}

impl<'a> Finder<'a> {
    pub fn new(session: &'a Session, log: Option<&'a Log>) -> Self {
        Self { session, log: log.filter(|log| log.is_indexed()) }
    }

    /// The nearest block or notice beyond `from` that matches, going round at the end.
    pub fn next_entry(self, pattern: &Pattern, from: Option<Entry>, direction: Direction) -> Option<Entry> {
        let notices = &self.session.notices;
        // A notice stands before the block that came next.
        let order = |entry: Entry| match entry {
            Entry::Block(block) => (block.position(), usize::MAX),
            Entry::Notice(notice) => (notices[notice].next_block.position(), notice.position()),
        };
        let from_block = from.and_then(|from| match (from, direction) {
            (Entry::Notice(_), Direction::Forward) => order(from).0.checked_sub(1).map(BlockIx::at),
            _ => Some(BlockIx::at(order(from).0)),
        });
        let matching = notices.indexes().filter(|&notice| pattern.regex.is_match(notices[notice].text()));
        let found = matching.map(Entry::Notice).chain(self.next(pattern, from_block, direction).map(Entry::Block));
        let from = from.map(order);
        match direction {
            Direction::Forward => found.min_by_key(|&entry| (Some(order(entry)) <= from, order(entry))),
            Direction::Back => found.max_by_key(|&entry| (Some(order(entry)) < from, order(entry))),
        }
    }

    /// The same, among blocks alone.
    pub fn next(self, pattern: &Pattern, from: Option<BlockIx>, direction: Direction) -> Option<BlockIx> {
        let count = self.session.blocks.rows().len();
        match direction {
            Direction::Forward => {
                let split = from.map_or(0, |from| from.position() + 1);
                self.first(pattern, split..count).or_else(|| self.first(pattern, 0..split))
            }
            Direction::Back => {
                let split = from.map_or(count, Ix::position);
                self.last(pattern, 0..split).or_else(|| self.last(pattern, split..count))
            }
        }
    }

    /// Every matching block, if there are few and the log is small enough to tell at once.
    pub fn all(self, pattern: &Pattern) -> Option<BTreeSet<BlockIx>> {
        let count = self.session.blocks.rows().len();
        if count > MAX_COUNTED_BLOCKS
            || self.log.is_some_and(|log| log.file.size().is_ok_and(|size| size > MAX_COUNTED_BYTES))
        {
            return None;
        }
        let mut found = BTreeSet::new();
        self.each(pattern, 0..count, |block| {
            found.insert(block);
            found.len() <= MAX_COUNTED_MATCHES
        });
        (found.len() <= MAX_COUNTED_MATCHES).then_some(found)
    }

    fn first(self, pattern: &Pattern, blocks: std::ops::Range<usize>) -> Option<BlockIx> {
        let mut found = None;
        self.each(pattern, blocks, |block| found.replace(block).is_some());
        found
    }

    fn last(self, pattern: &Pattern, mut blocks: std::ops::Range<usize>) -> Option<BlockIx> {
        let mut found = None;
        while found.is_none() && !blocks.is_empty() {
            let window = self
                .span(blocks.end - 1)
                .and_then(|end| self.position(Span { offset: end.offset.checked_sub(BACK_WINDOW)?, index: 0 }).into());
            let start = window.unwrap_or(0).max(blocks.start);
            self.each(pattern, start..blocks.end, |block| {
                found = Some(block);
                true
            });
            blocks.end = start;
        }
        found
    }

    /// Gives each matching block at these positions, in order, until `take` says no.
    pub fn each(self, pattern: &Pattern, blocks: std::ops::Range<usize>, mut take: impl FnMut(BlockIx) -> bool) {
        let spans = blocks.clone().next_back().and_then(|last| self.span(blocks.start).zip(self.span(last)));
        let (Some(log), Some((first, last))) = (self.log, spans) else {
            blocks.map(BlockIx::at).filter(|&block| self.matches(pattern, block)).all(take);
            return;
        };
        // A line may start with a byte order mark or spaces, which its span leaves out.
        let from = blocks
            .start
            .checked_sub(1)
            .and_then(|before| self.span(before))
            .map_or(0, |before| before.offset.min(first.offset).saturating_sub(64));
        let calls = self.session.calls.indexes().take(if self.session.origin.is_some() { usize::MAX } else { 0 });
        let gated = calls.map(|call| self.session.calls[call].block).filter(|block| blocks.contains(&block.position()));
        let (mut at_gates, mut go_on) = (gated.filter(|&block| self.matches_at_gate(pattern, block)).peekable(), true);
        // A file that can no longer be read has no more matches.
        let _ = log.search(pattern, from..last.offset + 1, |hit| {
            let position = self.position(hit.span);
            if blocks.contains(&position) && self.span(position) == Some(hit.span) {
                let block = BlockIx::at(position);
                go_on = std::iter::from_fn(|| at_gates.next_if(|&gated| gated < block)).chain([block]).all(&mut take);
            }
            go_on
        });
        _ = go_on && at_gates.all(take);
    }

    fn matches(self, pattern: &Pattern, block: BlockIx) -> bool {
        !pattern.lines_in(&self.session.body(block)).is_empty() || self.matches_at_gate(pattern, block)
    }

    /// What a call's gate holds and history does not: an edited input, and results that were not sent.
    fn matches_at_gate(self, pattern: &Pattern, block: BlockIx) -> bool {
        let session = self.session;
        let call = session.blocks[block].call.filter(|&call| session.calls[call].block == block);
        let Some((call, gate)) = call.and_then(|call| Some((call, session.gates.get(call)?))) else { return false };
        let is_sent = session.calls[call].result.is_some();
        let results = [
            gate.output.as_ref().filter(|_| !is_sent || gate.written.is_some()),
            gate.written.as_ref().filter(|_| !is_sent),
        ];
        let mut texts =
            results.into_iter().flatten().map(|result| Json::of(&result.text)).chain(gate.edited_input.clone());
        texts.any(|text| !pattern.lines_in(&text).is_empty())
    }

    fn span(self, position: usize) -> Option<Span> {
        self.session.bodies.span(self.session.blocks.rows().get(position)?.body)
    }

    /// The first block that lies at or after this place in the file.
    fn position(self, place: Span) -> usize {
        let bodies = &self.session.bodies;
        self.session.blocks.rows().partition_point(|block| bodies.span(block.body).is_some_and(|span| span < place))
    }
}

/// Words, `tool:NAME`, `is:error` and `is:edited`. All must hold.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    words: Vec<Pattern>,
    tools: Vec<String>,
    errors: bool,
    edited: bool,
}

impl Filter {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut filter = Self::default();
        for term in text.split_whitespace() {
            match term.split_once(':') {
                Some(("tool", name)) => filter.tools.push(name.to_lowercase()),
                Some(("is", "error")) => filter.errors = true,
                Some(("is", "edited")) => filter.edited = true,
                Some(("is", _)) => return Err(format!("Unknown filter {term}. There are is:error and is:edited.")),
                _ => filter.words.push(Pattern::typed(term).ok_or("That word is too long to search for.")?),
            }
        }
        Ok(filter)
    }

    /// The blocks that pass. A call's block stands for its result too, and a run of text for its parts.
    pub fn apply(&self, finder: Finder) -> HashSet<BlockIx> {
        let session = finder.session;
        let with_word = |word: &Pattern| {
            let mut found = HashSet::new();
            finder.each(word, 0..session.blocks.rows().len(), |block| {
                found.insert(session.owner_of(block));
                true
            });
            found
        };
        let with_words = self.words.iter().map(with_word).reduce(|a, b| &a & &b);
        let about_calls = self.errors || self.edited || !self.tools.is_empty();
        let passes = |block: &BlockIx| match session.blocks[*block].call {
            Some(call) => matches!(session.blocks[*block].kind, Kind::Call(_)) && self.passes(session, call),
            None => !about_calls,
        };
        match with_words {
            Some(blocks) => blocks.into_iter().filter(passes).collect(),
            None => session.blocks.indexes().filter(passes).collect(),
        }
    }

    fn passes(&self, session: &Session, call: CallIx) -> bool {
        (self.tools.is_empty() || self.tools.iter().any(|tool| session.name(call).eq_ignore_ascii_case(tool)))
            && (!self.errors || session.went_wrong(call))
            && (!self.edited || session.gates.get(call).is_some_and(|gate| gate.is_edited()))
    }
}
