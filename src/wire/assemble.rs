//! Stream events in, whole replies out.
//!
//! A programmatic turn comes in three shapes: streamed blocks, a call whole in
//! `content_block_start`, and a `message_start` that already holds everything. So the message is
//! seeded from its start, and deltas only add to it.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;

use super::{ApiError, Block, Breakage, Json, Kind, Object, Raw, RawExt, Reply, Text, content_blocks};

/// A change to the reply that is on its way, for showing it meanwhile.
#[derive(Debug, Clone, PartialEq)]
pub enum DraftChange {
    Opened {
        index: usize,
        block: Block,
    },
    /// More text, thinking or input JSON.
    Grew {
        index: usize,
        text: String,
    },
}

#[derive(Debug, PartialEq)]
pub enum Assembled {
    Draft(DraftChange),
    Reply(Box<Reply>),
}

impl Assembled {
    pub fn into_reply(self) -> Option<Reply> {
        match self {
            Self::Reply(reply) => Some(*reply),
            Self::Draft(_) => None,
        }
    }
}

#[derive(Deserialize)]
struct StreamEvent<'a> {
    #[serde(borrow, rename = "type")]
    kind: Text<'a>,
    #[serde(default)]
    index: usize,
    #[serde(default)]
    incomplete: Option<bool>,
    message: Option<&'a Raw>,
    content_block: Option<&'a Raw>,
    delta: Option<&'a Raw>,
    usage: Option<&'a Raw>,
}

#[derive(Default)]
pub struct Assembler {
    open: Option<OpenReply>,
}

#[derive(Default)]
struct OpenReply {
    envelope: Object,
    usage: Object,
    blocks: Vec<OpenBlock>,
    /// Stream index to place in `blocks`. A later block may take over an index.
    places: HashMap<usize, usize>,
    unknown_events: Vec<Json>,
    malformed: Option<String>,
}

struct OpenBlock {
    start: Block,
    /// Per field, the text to append, still escaped: a surrogate pair may be split over two deltas.
    appended: BTreeMap<&'static str, String>,
    replaced: Object,
    citations: Vec<Json>,
    stopped: bool,
}

impl Assembler {
    /// Takes the data of one event.
    pub fn push(&mut self, data: &str, emit: &mut impl FnMut(Assembled)) -> serde_json::Result<()> {
        let event: StreamEvent = serde_json::from_str(data).inspect_err(|error| {
            self.spoil(format!("the stream held an event that is not valid: {error}"));
        })?;
        match (&*event.kind, &mut self.open) {
            ("ping", _) => {}
            ("message_start", _) => {
                self.finish(emit);
                self.open = event.message.map(|message| OpenReply::start(message, emit));
            }
            ("error", _) => {
                let error = ApiError::of(&Json::parse(data)?);
                let breakage = error.map_or(Breakage::EndedEarly, Breakage::Error);
                emit(self.open.take().unwrap_or_default().close(Some(breakage)));
            }
            (_, None) => {}
            ("message_stop", open) => open.take().into_iter().for_each(|open| emit(open.close(None))),
            ("content_block_start", Some(open)) => {
                if let Some(block) = event.content_block {
                    open.open_block(event.index, block.into(), false, emit);
                }
            }
            ("content_block_delta", Some(open)) => {
                if !event.delta.is_some_and(|delta| open.add_delta(event.index, delta, emit)) {
                    open.unknown_events.push(Json::parse(data)?);
                }
            }
            ("content_block_stop", Some(open)) => {
                if let Some(&place) = open.places.get(&event.index) {
                    open.blocks[place].stopped = event.incomplete != Some(true);
                }
            }
            ("message_delta", Some(open)) => {
                event.delta.into_iter().for_each(|delta| open.envelope.overlay(delta));
                event.usage.into_iter().for_each(|usage| open.usage.overlay(usage));
            }
            (_, Some(open)) => open.unknown_events.push(Json::parse(data)?),
        }
        Ok(())
    }

    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// The input has ended. A reply that is still open is incomplete.
    pub fn finish(&mut self, emit: &mut impl FnMut(Assembled)) {
        if let Some(open) = self.open.take() {
            emit(open.close(Some(Breakage::EndedEarly)));
        }
    }

    /// Part of the open reply was lost, so it cannot be trusted.
    fn spoil(&mut self, why: String) {
        if let Some(open) = &mut self.open {
            open.malformed.get_or_insert(why);
        }
    }
}

impl OpenReply {
    fn start(message: &Raw, emit: &mut impl FnMut(Assembled)) -> Self {
        let mut open = Self { envelope: message.into(), ..Self::default() };
        open.usage = open.envelope.remove("usage").map(|usage| Object::from(&*usage)).unwrap_or_default();
        let content = open.envelope.remove("content").map(|content| content_blocks(&content));
        for (index, block) in content.into_iter().flatten().enumerate() {
            open.open_block(index, block, true, emit);
        }
        open
    }

    fn open_block(&mut self, index: usize, json: Json, stopped: bool, emit: &mut impl FnMut(Assembled)) {
        let (start, place) = (Block::from(json), self.blocks.len());
        emit(Assembled::Draft(DraftChange::Opened { index: place, block: start.clone() }));
        self.places.insert(index, place);
        let (appended, replaced, citations) = Default::default();
        self.blocks.push(OpenBlock { start, appended, replaced, citations, stopped });
    }

    /// Returns whether the delta was understood.
    fn add_delta(&mut self, index: usize, delta: &Raw, emit: &mut impl FnMut(Assembled)) -> bool {
        let Some(&place) = self.places.get(&index) else {
            self.malformed = Some(format!("the stream added to block {index}, which it never started"));
            return false;
        };
        let block = &mut self.blocks[place];
        let mut understood = false;
        for (key, value) in delta.fields() {
            let field = match &*key {
                "text" => "text",
                "thinking" => "thinking",
                "partial_json" => "input",
                "content" => "content",
                "citation" => {
                    block.citations.push(value.into());
                    understood = true;
                    continue;
                }
                "signature" | "encrypted_content" => {
                    block.replaced.set(&key, value.into());
                    understood = true;
                    continue;
                }
                _ => continue,
            };
            if let Some(text) = value.text() {
                block.appended.entry(field).or_default().push_str(value.escaped().unwrap_or_default());
                emit(Assembled::Draft(DraftChange::Grew { index: place, text: text.into_owned() }));
                understood = true;
            }
        }
        understood
    }

    fn close(mut self, breakage: Option<Breakage>) -> Assembled {
        let mut reply = Reply::default();
        self.envelope.set("usage", Json::of(&self.usage));
        match serde_json::from_str(Json::of(&self.envelope).get()) {
            Ok(info) => reply.info = info,
            Err(error) => self.malformed = Some(format!("the reply's fields are not valid: {error}")),
        }
        reply.info.unknown_events = self.unknown_events;
        reply.breakage = breakage.or(self.malformed.map(Breakage::Malformed));
        for open in self.blocks {
            let (block, whole) = open.close();
            reply.cut_block |= !whole;
            reply.content.push(block);
        }
        Assembled::Reply(Box::new(reply))
    }
}

impl OpenBlock {
    /// The block, and whether it is whole. Text is whole wherever it stops.
    fn close(self) -> (Block, bool) {
        let mut whole = self.stopped || matches!(self.start.summary.kind, Kind::Text | Kind::EmptyText);
        let untouched = self.appended.is_empty() && self.citations.is_empty() && self.replaced == Object::default();
        let Some(start) = self.start.inline().filter(|_| !untouched) else {
            return (self.start, whole);
        };
        let mut block = Object::from(&**start);
        for (field, added) in &self.appended {
            let before = block.get(field).and_then(|text| text.escaped()).unwrap_or_default();
            let joined = Json::parse(&format!("\"{before}{added}\"")).unwrap_or_default();
            if *field != "input" {
                block.set(field, joined);
            } else if !added.is_empty() {
                // A fragment is never repaired: it stays a string, and the reply is marked.
                let parsed = joined.text().and_then(|text| Json::parse(&text).ok());
                whole &= parsed.is_some();
                block.set(field, parsed.unwrap_or(joined));
            }
        }
        for (key, value) in self.replaced.iter() {
            block.set(key, value.clone());
        }
        if !self.citations.is_empty() {
            let before = start.items_at("citations").into_iter().map(Json::from);
            block.set("citations", Json::of(&before.chain(self.citations).collect::<Vec<_>>()));
        }
        (Json::of(&block).into(), whole)
    }
}
