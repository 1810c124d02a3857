//! One line of conversation, and where it stands.

use std::{collections::HashMap, sync::Arc};

use super::{BlockIx, CallIx, Cost, ExchangeId, Fingerprint, Limit, MessageIx, NoticeIx, Time};
use crate::wire::{Block, Json, Settings};

#[derive(Debug, Default)]
pub struct Thread {
    pub title: Option<String>,
    /// The last message of its history. Parent pointers give the rest.
    pub head: Option<MessageIx>,
    pub settings: Option<Arc<Settings>>,
    /// What a reader sees, in order. Results and calls made by code hang off their calls.
    pub entries: Vec<Entry>,
    pub phase: Phase,
    /// The reply that is streaming in.
    pub draft: Vec<DraftBlock>,
    /// Client calls of the last reply. Some may have their result already.
    pub pending: Vec<CallIx>,
    pub open_server_calls: Vec<CallIx>,
    pub container: Option<String>,
    /// By our clock.
    pub container_expires: Option<Time>,
    /// How often it has gone back, which leaves its container behind.
    pub restarts: u32,
    pub paused_at: Option<Time>,
    pub queued: Vec<String>,
    /// Images and documents that go with the next prompt.
    pub attached: Vec<Json>,
    /// Failed attempts at the current request.
    pub failures: u32,
    /// An attempt at the current request may have reached the API.
    pub delivery_unknown: bool,
    pub spent: Spent,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Entry {
    /// For text, the first of a run of text blocks.
    Block(BlockIx),
    Notice(NoticeIx),
}

impl Entry {
    pub fn block(self) -> Option<BlockIx> {
        match self {
            Self::Block(block) => Some(block),
            Self::Notice(_) => None,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Phase {
    /// The turn is over; the next message is the operator's.
    #[default]
    Idle,
    /// History is ready to be sent.
    Due,
    Requesting {
        exchange: ExchangeId,
    },
    Retrying {
        at: Time,
    },
    /// Calls are waiting for their results.
    Paused,
    Failed(NoticeIx),
    Held(Limit),
}

#[derive(Debug)]
pub struct DraftBlock {
    pub start: Block,
    /// Text, thinking or input JSON so far.
    pub grown: String,
}

/// What counts against the limits: since the last prompt, or since that limit was raised.
#[derive(Debug, Default)]
pub struct Spent {
    pub model_turns: u32,
    pub calls: u32,
    pub cost: Cost,
    /// Per tool, timeouts in a row.
    pub timeouts: HashMap<String, u32>,
    /// Model turns since the prompt, whatever was raised.
    pub(super) turn: u32,
    /// Per call, the last turn that made it and how many turns running have.
    pub(super) streaks: HashMap<Fingerprint, (u32, u32)>,
}

impl Spent {
    /// Counts a call of the current turn.
    pub(super) fn note_call(&mut self, call: Fingerprint) {
        let (last_turn, streak) = self.streaks.entry(call).or_default();
        if *last_turn != self.turn {
            *streak = if *last_turn + 1 == self.turn { *streak + 1 } else { 1 };
            *last_turn = self.turn;
        }
    }

    /// How many model turns running have made this call.
    pub fn streak(&self, call: Fingerprint) -> u32 {
        self.streaks.get(&call).map_or(0, |(_, streak)| *streak)
    }

    pub(super) fn raise(&mut self, limit: Limit) {
        match limit {
            Limit::ModelTurns => self.model_turns = 0,
            Limit::Calls => self.calls = 0,
            Limit::Cost => self.cost = Cost::default(),
            Limit::SameCall => self.streaks.clear(),
            Limit::Timeouts => self.timeouts.clear(),
        }
    }
}
