//! Sorting HTTP requests into conversations. Each request repeats its history, so a request
//! belongs where the longest start of it is already known, and only the rest is new.

use std::{collections::HashMap, sync::Arc};

use super::{Chain, Event, Ix, Meaning, Meanings, MessageId, NewMessage, Session, ThreadId};
use crate::wire::{Block, IdKey, Json, RawExt, Request, Role, Settings, message_parts};

#[derive(Default)]
pub struct Threader {
    known: HashMap<Chain, MessageId>,
    /// The thread that ends at each history, unless it is waiting for a reply.
    free_ends: HashMap<Chain, ThreadId>,
    ends: HashMap<ThreadId, Chain>,
    settings: HashMap<ThreadId, Arc<Settings>>,
    distinct_settings: HashMap<IdKey, Arc<Settings>>,
    meanings: Meanings,
    last_message: u64,
    threads: u32,
}

impl Threader {
    /// Knows all that a saved session holds, so that its conversations can go on.
    pub fn of(session: &Session) -> Self {
        let mut threader = Self { last_message: session.next_message_id().0, ..Self::default() };
        let (histories, ids) = (session.histories(), session.message_ids());
        for message in session.messages.indexes().filter(|&message| !session.messages[message].left_out) {
            if let Some(id) = ids.get(&message) {
                threader.last_message = threader.last_message.max(id.0);
                threader.known.insert(histories[message.position()].0, *id);
            }
        }
        for (&id, thread) in &session.threads {
            threader.threads = threader.threads.max(id.0.saturating_add(1));
            threader.ends.insert(id, thread.head.map(|head| histories[head.position()].0).unwrap_or_default());
            threader.release(id);
        }
        threader
    }

    /// The thread of a request, and the events that bring that thread up to it.
    pub fn request(&mut self, request: &Request) -> (ThreadId, Vec<Event>) {
        self.place(Chain::default(), request, request.messages.len())
    }

    /// The same, for messages that follow the history of the thread `earlier`. The last `anew` are
    /// recorded even if they are known, so that their calls get gates of their own.
    pub fn adopt(&mut self, earlier: Option<ThreadId>, request: &Request, anew: usize) -> (ThreadId, Vec<Event>) {
        let start = earlier.and_then(|thread| self.ends.get(&thread)).copied().unwrap_or_default();
        self.place(start, request, request.messages.len().saturating_sub(anew))
    }

    fn place(&mut self, start: Chain, request: &Request, most_known: usize) -> (ThreadId, Vec<Event>) {
        let messages = &request.messages;
        let (mut chain, mut known) = (start, 0);
        for message in &messages[..most_known] {
            let next = chain.then(self.meanings.of(message));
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
                chain = messages[..known].iter().fold(start, |chain, message| chain.then(self.meanings.of(message)));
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
            let meaning = self.meanings.remember(message, || Meaning::of(role, &blocks));
            events.push(Event::Message(NewMessage::new(Some(self.extend(thread, meaning)), role, blocks)));
        }
        events.extend(request.container.clone().map(|id| Event::ContainerNamed { id }));
        (thread, events)
    }

    /// Gives a message its id, and adds it to its thread's history unless it is left out.
    pub fn add(&mut self, thread: ThreadId, role: Role, content: &[Block], left_out: bool) -> MessageId {
        if left_out { self.new_id() } else { self.extend(thread, Meaning::of(role, content)) }
    }

    /// The thread's request has ended, so that the next one can go on from it.
    pub fn release(&mut self, thread: ThreadId) {
        if let Some(&end) = self.ends.get(&thread) {
            self.free_ends.insert(end, thread);
        }
    }

    fn extend(&mut self, thread: ThreadId, message: Meaning) -> MessageId {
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

    /// Thousands of conversations may have the same large list of tools.
    fn share(&mut self, settings: &Settings) -> Arc<Settings> {
        let key = IdKey::of(Json::of(settings).get());
        self.distinct_settings.entry(key).or_insert_with(|| Arc::new(settings.clone())).clone()
    }
}
