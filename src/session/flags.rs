//! The checker's findings, tied to the blocks that they are about.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{
    BlockIx, Ix, MessageIx, NoticeIx, Session, ThreadId,
    check::{Finding, Severity},
};
use crate::wire::{IdKey, Kind};

/// A finding, and the block that it is about.
#[derive(Debug)]
pub struct Flagged {
    pub finding: Finding,
    pub thread: ThreadId,
    pub block: Option<BlockIx>,
    /// If its request was refused, this is the notice of that.
    pub next_notice: NoticeIx,
}

impl Flagged {
    pub fn error_block(&self) -> Option<BlockIx> {
        self.block.filter(|_| self.finding.severity == Severity::Error)
    }
}

/// A history that is broken in one way tends to be so throughout, so there may be very many findings.
#[derive(Default)]
pub(super) struct FlagIndex {
    seen: HashSet<IdKey>,
    /// Each finding's position, after the block that stands for its own on screen.
    by_owner: BTreeSet<(BlockIx, usize)>,
}

/// Follows paths such as `messages.1.content.0` into a thread's history.
struct Paths {
    history: Vec<MessageIx>,
    blocks: HashMap<MessageIx, Vec<BlockIx>>,
}

impl Session {
    /// The findings about a call and its result, or about a run of text.
    pub fn findings_at(&self, owner: BlockIx) -> impl Iterator<Item = &Finding> {
        self.flags
            .by_owner
            .range((owner, 0)..(owner, usize::MAX))
            .map(|&(_, position)| &self.findings[position].finding)
    }

    /// Each fault is listed once. The API's own words add nothing where we have named the cause.
    pub(super) fn flag(&mut self, thread: ThreadId, findings: Vec<Finding>) {
        let next_notice = NoticeIx::at(self.notices.rows().len());
        let mut paths = Paths { history: self.history(self.thread(thread).head), blocks: HashMap::new() };
        for finding in findings {
            let mut of_request = self.findings.iter().rev().take_while(|flagged| flagged.next_notice == next_notice);
            let is_explained = finding.rule == Finding::REFUSED
                && of_request.any(|flagged| flagged.thread == thread && flagged.finding.severity == Severity::Error);
            if is_explained || !self.flags.seen.insert(IdKey::of((thread, &finding))) {
                continue;
            }
            let block = self.block_at_fault(&finding, &mut paths);
            self.flags.by_owner.extend(block.map(|block| (self.owner_of(block), self.findings.len())));
            self.findings.push(Flagged { block, thread, finding, next_notice });
        }
    }

    /// The block that a finding points at, by its path or else by an id that it names.
    fn block_at_fault(&self, finding: &Finding, paths: &mut Paths) -> Option<BlockIx> {
        let words = || finding.message.split(|c: char| !c.is_alphanumeric() && c != '_');
        let named = || words().find_map(|word| self.find_call(&word.into())).map(|call| self.calls[call].block);
        let path: Vec<_> = finding.at.split('.').collect();
        let (message, block) = match path[..] {
            ["messages", message, "content", block, ..] => (message, block.parse::<usize>().ok()),
            ["messages", message, ..] => (message, None),
            _ => return named(),
        };
        let message = *paths.history.get(message.parse::<usize>().ok()?)?;
        let blocks = paths.blocks.entry(message).or_insert_with(|| self.blocks_of(message).collect());
        let indexed = block
            .and_then(|block| blocks.get(block).copied())
            .filter(|&block| self.blocks[block].kind != Kind::EmptyText);
        indexed.or_else(named).or_else(|| self.sendable_blocks(message).next())
    }
}
