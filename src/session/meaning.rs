//! Recognising a message, or a whole history, when a client sends it again.

use std::{collections::HashMap, hash::BuildHasher};

use super::{Ix, Session};
use crate::wire::{Block, IdKey, Kind, Raw, RawExt, Role, ToolResult, content_text, message_parts, source_of};

/// What a message says, leaving out what clients change when they send it back: key order, cache
/// markers, strings for blocks, thinking, and empty text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Meaning(IdKey);

impl Meaning {
    pub fn of(role: Role, blocks: &[Block]) -> Self {
        let part = |block: &Block| {
            let (json, id) = (block.inline()?, block.summary.id);
            Some(match block.summary.kind {
                Kind::EmptyText | Kind::Thinking => return None,
                Kind::Text => IdKey::of(json.text_at("text")),
                Kind::ClientResult => IdKey::of((id, ToolResult::of_block(json).substance())),
                Kind::Other => {
                    let [kind, source, file, content] = json.pick(["type", "source", "file_id", "content"]);
                    let names = [kind, file].map(|name| name?.text());
                    IdKey::of((id, names, source.map(source_of), content.map(content_text)))
                }
                Kind::Call(_) | Kind::ServerResult => IdKey::of(id),
            })
        };
        Self(IdKey::of((role, blocks.iter().filter_map(part).collect::<Vec<_>>())))
    }
}

/// Stands for a whole history.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Chain(u64);

impl Chain {
    pub fn then(self, message: Meaning) -> Self {
        Self(IdKey::of((self, message)).0)
    }
}

/// By the hash of a message's bytes, so that a repeat is never parsed again.
#[derive(Default)]
pub struct Meanings {
    known: HashMap<u64, Meaning>,
    hasher: foldhash::quality::RandomState,
}

impl Meanings {
    pub fn of(&mut self, message: &Raw) -> Meaning {
        self.remember(message, || {
            let (role, blocks) = message_parts(&message.fields());
            Meaning::of(role, &blocks)
        })
    }

    pub fn remember(&mut self, message: &Raw, meaning: impl FnOnce() -> Meaning) -> Meaning {
        *self.known.entry(self.hasher.hash_one(message.get())).or_insert_with(meaning)
    }
}

impl Session {
    /// For each message in order, the history that ends with it, and its own meaning. This reads every body.
    pub fn histories(&self) -> Vec<(Chain, Meaning)> {
        let mut histories: Vec<(Chain, Meaning)> = Vec::new();
        for message in self.messages.indexes() {
            let stored = &self.messages[message];
            let before = stored.parent.and_then(|parent| histories.get(parent.position()));
            let blocks: Vec<_> = self.blocks_of(message).map(|block| self.body(block).into()).collect();
            let meaning = Meaning::of(stored.role, &blocks);
            histories.push((before.map(|(chain, _)| *chain).unwrap_or_default().then(meaning), meaning));
        }
        histories
    }
}
