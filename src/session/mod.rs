//! Events, and the one fold that links them into a session. No I/O, and no clock.
//!
//! Only summaries are held here. A block's body is inline or lies in a file, and is fetched
//! through [`Bodies`] when it is looked at.

mod advice;
mod bodies;
mod calls;
pub mod check;
mod clocks;
mod event;
mod flags;
mod fold;
mod gate;
mod history;
mod link;
mod meaning;
mod prices;
mod repeats;
mod rewind;
mod sites;
mod table;
mod thread;
mod threader;
mod time;
mod totals;
mod wording;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, LazyLock, Mutex},
};

pub use advice::WayBack;
pub use bodies::{Bodies, BodyRef, BodySource};
pub use calls::{CallStatus, Tally};
pub use clocks::{Clocks, DEFAULT_CALL_TIMEOUT};
pub use event::*;
pub use flags::Flagged;
pub use gate::{Gate, Gates, Stage};
use indexmap::{IndexMap, IndexSet};
pub use meaning::{Chain, Meaning, Meanings};
pub use prices::{Cost, Model};
use repeats::Fingerprint;
pub use sites::CodeSites;
pub use table::{BlockIx, CallIx, Ix, MessageIx, NoticeIx, ReplyIx, Table};
pub use thread::{DraftBlock, Entry, Phase, Spent, Thread};
pub use threader::Threader;
pub use time::Time;
pub use totals::{Activity, Totals};

use crate::wire::{CallKind, IdKey, Json, Kind, Role, Summary, Tokens};

pub const MAX_PROBLEMS: usize = 10_000;

#[derive(Default)]
pub struct Session {
    /// Set for journals, whose calls pass through gates.
    pub origin: Option<Origin>,
    pub threads: IndexMap<ThreadId, Thread>,
    pub messages: Table<MessageIx, Message>,
    pub blocks: Table<BlockIx, StoredBlock>,
    pub bodies: Bodies,
    pub calls: Table<CallIx, Call>,
    pub replies: Table<ReplyIx, ReplyStats>,
    pub notices: Table<NoticeIx, Notice>,
    pub gates: Gates,
    pub grants: Vec<Grant>,
    pub breakpoints: Vec<Breakpoint>,
    pub totals: Totals,
    /// The first [`MAX_PROBLEMS`] of `problem_count`.
    pub problems: Vec<Problem>,
    pub problem_count: usize,
    pub findings: Vec<Flagged>,
    pub last_exchange: ExchangeId,
    /// The thread of the latest message or request.
    pub active_thread: ThreadId,
    pub first_at: Option<Time>,
    pub last_at: Option<Time>,
    /// Counts the records folded, so that a view can tell when it is stale.
    pub version: u64,
    code: BTreeMap<CallIx, CodeBlock>,
    /// A message's blocks are consecutive, except where it goes on after another's, as in transcripts.
    resumed_at: BTreeSet<(MessageIx, BlockIx)>,
    flags: flags::FlagIndex,
    /// Results whose call has not come.
    early_results: HashMap<IdKey, (BlockIx, Summary)>,
    /// A program that trims or clears its history makes a new thread, with copies of earlier calls.
    /// From each copy to the call that it was first.
    originals: HashMap<CallIx, CallIx>,
    repeats: repeats::Repeats,
    names: IndexSet<Box<str>>,
    message_ids: table::KeyMap<MessageIx>,
    call_ids: table::KeyMap<CallIx>,
    sites: Mutex<HashMap<CallIx, CodeSites>>,
}

#[derive(Debug)]
pub struct Message {
    pub parent: Option<MessageIx>,
    pub thread: ThreadId,
    pub role: Role,
    pub at: Option<Time>,
    pub reply: Option<ReplyIx>,
    pub left_out: bool,
    /// The client wrote it, not a person.
    pub automatic: bool,
    /// No server call is open after it, so history can go on from here in a new container.
    pub settled: bool,
    first_block: Option<BlockIx>,
}

#[derive(Debug)]
pub struct StoredBlock {
    pub kind: Kind,
    pub message: MessageIx,
    /// The call that this block is, or answers.
    pub call: Option<CallIx>,
    pub body: BodyRef,
}

#[derive(Debug)]
pub struct Call {
    pub kind: CallKind,
    pub block: BlockIx,
    pub result: Option<BlockIx>,
    /// The code block that made it.
    pub parent: Option<CallIx>,
    /// It names a code block that the log does not hold.
    pub orphan: bool,
    /// An earlier call has the same id.
    pub duplicate: bool,
    pub failed: bool,
    name: u32,
}

/// What a server call that made calls of its own has besides.
#[derive(Debug, Default)]
struct CodeBlock {
    children: Vec<CallIx>,
    /// The operator denied all its later calls, with this reason.
    stopped: Option<String>,
    abandoned: bool,
    container: Option<String>,
    /// Its thread's `restarts` when it was written.
    restarts: u32,
}

#[derive(Debug)]
pub struct ReplyStats {
    pub tokens: Tokens,
    pub cost: Cost,
    model: u32,
}

#[derive(Debug)]
pub struct Notice {
    pub kind: NoticeKind,
    pub thread: ThreadId,
    /// The first block that came after it, if one did.
    pub next_block: BlockIx,
}

#[derive(Debug)]
pub enum NoticeKind {
    Failure(Failure),
    Warning(String),
    Note(String),
}

impl Notice {
    pub fn text(&self) -> &str {
        match &self.kind {
            NoticeKind::Failure(failure) => &failure.message,
            NoticeKind::Warning(text) | NoticeKind::Note(text) => text,
        }
    }
}

impl Session {
    pub fn with_bodies(source: Arc<dyn BodySource>) -> Self {
        Self { bodies: Bodies::in_file(source), ..Self::default() }
    }

    /// A thread that nothing has happened in yet is empty.
    pub fn thread(&self, id: ThreadId) -> &Thread {
        static EMPTY: LazyLock<Thread> = LazyLock::new(Thread::default);
        self.threads.get(&id).unwrap_or(&EMPTY)
    }

    pub fn body(&self, block: BlockIx) -> Json {
        self.bodies.fetch(self.blocks[block].body)
    }

    pub fn blocks_of(&self, message: MessageIx) -> impl Iterator<Item = BlockIx> {
        self.blocks_from(self.messages[message].first_block)
    }

    /// A block and those after it in its message.
    pub fn blocks_from(&self, first: Option<BlockIx>) -> impl Iterator<Item = BlockIx> {
        std::iter::successors(first, |&block| {
            let (message, after) = (self.blocks[block].message, BlockIx::at(block.position() + 1));
            if self.blocks.rows().get(after.position()).is_some_and(|next| next.message == message) {
                return Some(after);
            }
            self.resumed_at.range((message, after)..).next().filter(|(own, _)| *own == message).map(|(_, next)| *next)
        })
    }

    /// Whether this block and the one stored just before it are text of one message.
    fn continues_text(&self, block: BlockIx) -> bool {
        let pair = block.position().checked_sub(1).map(|before| &self.blocks.rows()[before..=before + 1]);
        pair.is_some_and(|pair| pair[0].message == pair[1].message && pair.iter().all(|block| block.kind == Kind::Text))
    }

    pub fn message_of(&self, block: BlockIx) -> &Message {
        &self.messages[self.blocks[block].message]
    }

    pub fn model_of(&self, reply: ReplyIx) -> &str {
        &self.names[self.replies[reply].model as usize]
    }

    /// An id that no message has yet.
    pub fn next_message_id(&self) -> MessageId {
        let free = (self.messages.rows().len() as u64 + 1..).map(MessageId);
        free.into_iter().find(|id| self.find_message(*id).is_none()).unwrap_or(MessageId(0))
    }

    pub fn find_message(&self, id: MessageId) -> Option<MessageIx> {
        self.message_ids.get(IdKey(id.0))
    }

    pub fn message_ids(&self) -> HashMap<MessageIx, MessageId> {
        self.message_ids.iter().map(|(key, message)| (message, MessageId(key.0))).collect()
    }

    fn intern(&mut self, name: &str) -> u32 {
        let known = self.names.get_index_of(name);
        known.unwrap_or_else(|| self.names.insert_full(name.into()).0) as u32
    }
}
