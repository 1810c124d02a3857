//! Sorting HTTP requests into conversations. Each request repeats its history, so a request
//! belongs where the longest start of it is already known, and only the rest is new.

use std::{collections::HashMap, hash::BuildHasher, sync::Arc};

use super::{Event, MessageId, NewMessage, Session, ThreadId};
use crate::wire::{Block, IdKey, Json, Kind, Raw, RawExt, Request, Role, Settings, content_text, message_parts};

/// Stands for a whole history.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Chain(u64);

#[derive(Default)]
pub struct Threader {
    known: HashMap<Chain, MessageId>,
    /// The thread that ends at each history, unless it is waiting for a reply.
    free_ends: HashMap<Chain, ThreadId>,
    ends: HashMap<ThreadId, Chain>,
    settings: HashMap<ThreadId, Arc<Settings>>,
    distinct_settings: HashMap<IdKey, Arc<Settings>>,
    /// From the hash of a message's bytes to that of its meaning: a repeat is never parsed again.
    meanings: HashMap<u64, IdKey>,
    hasher: foldhash::quality::RandomState,
    last_message: u64,
    threads: u32,
}

/// What a message says, leaving out what clients change when they send it back: key order, cache
/// markers, strings for blocks, thinking, and empty text.
fn meaning(role: Role, blocks: &[Block]) -> IdKey {
    let part = |block: &Block| {
        let (json, summary) = (block.inline()?, &block.summary);
        let text = match summary.kind {
            Kind::EmptyText | Kind::Thinking => return None,
            Kind::Text => json.text_at("text"),
            Kind::ClientResult => json.field("content").map(content_text),
            Kind::Other => {
                json.field("source").and_then(|source| source.text_at("data")).or_else(|| json.text_at("type"))
            }
            Kind::Call(_) | Kind::ServerResult => None,
        };
        Some(IdKey::of((summary.id, text)))
    };
    IdKey::of((role, blocks.iter().filter_map(part).collect::<Vec<_>>()))
}

impl Chain {
    fn then(self, message: IdKey) -> Self {
        Self(IdKey::of((self, message)).0)
    }
}

impl Threader {
    /// Knows all that a saved session holds, so that its conversations can go on.
    pub fn of(session: &Session) -> Self {
        let mut threader = Self { last_message: session.next_message_id().0, ..Self::default() };
        let (mut chains, ids) = (HashMap::new(), session.message_ids());
        for message in session.messages.indexes() {
            let stored = &session.messages[message];
            let before: Chain = stored.parent.and_then(|parent| chains.get(&parent).copied()).unwrap_or_default();
            let blocks: Vec<_> = session.blocks_of(message).map(|block| session.body(block).into()).collect();
            let chain = before.then(meaning(stored.role, &blocks));
            chains.insert(message, chain);
            if let Some(id) = ids.get(&message).filter(|_| !stored.left_out) {
                threader.last_message = threader.last_message.max(id.0);
                threader.known.insert(chain, *id);
            }
        }
        for (&id, thread) in &session.threads {
            threader.threads = threader.threads.max(id.0.saturating_add(1));
            threader.ends.insert(id, thread.head.map(|head| chains[&head]).unwrap_or_default());
            threader.release(id);
        }
        threader
    }

    /// The thread of a request, and the events that bring that thread up to it.
    pub fn request(&mut self, request: &Request) -> (ThreadId, Vec<Event>) {
        self.place(Chain::default(), request, request.messages.len())
    }

    /// The same, for messages that follow the history of the thread `earlier`. The last is recorded
    /// anew even if it is known, so that its calls get gates of their own.
    pub fn adopt(&mut self, earlier: Option<ThreadId>, request: &Request) -> (ThreadId, Vec<Event>) {
        let start = earlier.and_then(|thread| self.ends.get(&thread)).copied().unwrap_or_default();
        self.place(start, request, request.messages.len().saturating_sub(1))
    }

    fn place(&mut self, start: Chain, request: &Request, most_known: usize) -> (ThreadId, Vec<Event>) {
        let messages = &request.messages;
        let (mut chain, mut known) = (start, 0);
        for message in &messages[..most_known] {
            let next = chain.then(self.meaning_of(message));
            if !self.known.contains_key(&next) {
                break;
            }
            (chain, known) = (next, known + 1);
        }
        let mut events = Vec::new();
        let thread = self.free_ends.remove(&chain).unwrap_or_else(|| {
            // A branch shows at least the message that it answers.
            if known == messages.len() && known > 0 {
                known -= 1;
                chain = messages[..known].iter().fold(start, |chain, message| chain.then(self.meaning_of(message)));
            }
            events.push(Event::ThreadStarted { from: self.known.get(&chain).copied() });
            self.threads += 1;
            ThreadId(self.threads - 1)
        });
        self.ends.insert(thread, chain);
        if self.settings.get(&thread).is_none_or(|old| **old != request.settings) {
            let settings = self.share(&request.settings);
            self.settings.insert(thread, settings.clone());
            events.push(Event::Settings(settings));
        }
        for message in &messages[known..] {
            let (role, blocks) = message_parts(&message.fields());
            let meaning =
                self.meanings.entry(self.hasher.hash_one(message.get())).or_insert_with(|| meaning(role, &blocks));
            let meaning = *meaning;
            events.push(Event::Message(NewMessage::new(Some(self.extend(thread, meaning)), role, blocks)));
        }
        events.extend(request.container.clone().map(|id| Event::ContainerNamed { id }));
        (thread, events)
    }

    /// Gives a message its id, and adds it to its thread's history unless it is left out.
    pub fn add(&mut self, thread: ThreadId, role: Role, content: &[Block], left_out: bool) -> MessageId {
        if left_out { self.new_id() } else { self.extend(thread, meaning(role, content)) }
    }

    /// The thread's request has ended, so that the next one can go on from it.
    pub fn release(&mut self, thread: ThreadId) {
        if let Some(&end) = self.ends.get(&thread) {
            self.free_ends.insert(end, thread);
        }
    }

    fn extend(&mut self, thread: ThreadId, message: IdKey) -> MessageId {
        let id = self.new_id();
        self.threads = self.threads.max(thread.0 + 1);
        let end = self.ends.entry(thread).or_default();
        if self.free_ends.get(end) == Some(&thread) {
            self.free_ends.remove(end);
        }
        *end = end.then(message);
        self.known.insert(*end, id);
        id
    }

    fn new_id(&mut self) -> MessageId {
        self.last_message += 1;
        MessageId(self.last_message)
    }

    fn meaning_of(&mut self, message: &Raw) -> IdKey {
        *self.meanings.entry(self.hasher.hash_one(message.get())).or_insert_with(|| {
            let (role, blocks) = message_parts(&message.fields());
            meaning(role, &blocks)
        })
    }

    /// Thousands of conversations may have the same large list of tools.
    fn share(&mut self, settings: &Settings) -> Arc<Settings> {
        let key = IdKey::of(Json::of(settings).get());
        self.distinct_settings.entry(key).or_insert_with(|| Arc::new(settings.clone())).clone()
    }
}
