//! Claude Code's transcripts and its `stream-json` output. Neither has a published schema.
//!
//! Lines are taken in file order: parents can be missing or cyclic, and timestamps run backwards.
//! This is the hot path for big logs, so a line is read in one pass and no text is copied.

use std::{collections::HashMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{SeqAccess, Visitor},
};

use super::{Item, blocks_in_line};
use crate::{
    session::{Cost, Event, MessageId, NewMessage, Record, ThreadId, Time},
    wire::{Block, BlockHead, Body, IdKey, Kind, Raw, RawExt, ReplyInfo, Role, Span, Summary, Text, Tokens, Usage},
};

/// Line types that hold nothing of the conversation.
const BOOKKEEPING: [&str; 21] = [
    "progress",
    "attachment",
    "file-history-snapshot",
    "file-history-delta",
    "queue-operation",
    "permission-mode",
    "last-prompt",
    "mode",
    "agent-name",
    "agent-color",
    "agent-setting",
    "pr-link",
    "tag",
    "rate_limit_event",
    "stream_event",
    "tool_progress",
    "tool_use_summary",
    "auth_status",
    "control_request",
    "control_response",
    "worktree-state",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct LineId(pub IdKey);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    subtype: Option<Text<'a>>,
    uuid: Option<&'a Raw>,
    timestamp: Option<&'a Raw>,
    message: Option<Message<'a>>,
    is_sidechain: Option<bool>,
    is_meta: Option<bool>,
    is_compact_summary: Option<bool>,
    agent_id: Option<Text<'a>>,
    #[serde(rename = "parent_tool_use_id")]
    parent_tool_use_id: Option<Text<'a>>,
    #[serde(alias = "customTitle", alias = "aiTitle")]
    summary: Option<&'a Raw>,
    model_usage: Option<HashMap<String, ModelUsage>>,
    #[serde(rename = "total_cost_usd")]
    total_cost_usd: Option<f64>,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    id: Option<&'a Raw>,
    model: Option<Text<'a>>,
    content: Content,
    usage: Option<Usage>,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
struct ModelUsage {
    input_tokens: u32,
    output_tokens: u32,
    cache_read_input_tokens: u32,
    cache_creation_input_tokens: u32,
}

/// Summaries whose bodies are yet to be filled in.
struct Content {
    blocks: Vec<Block>,
    /// The text is the echo of a slash command or the like.
    is_markup: bool,
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct StringOrBlocks;
        fn block(summary: Summary) -> Block {
            Block { summary, body: Body::Span(Span::default()) }
        }
        impl<'de> Visitor<'de> for StringOrBlocks {
            type Value = Content;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a string or a list of blocks")
            }
            fn visit_bytes<E>(self, text: &[u8]) -> Result<Content, E> {
                let kind = if text.is_empty() { Kind::EmptyText } else { Kind::Text };
                let tags = ["<command-", "<local-command-", "<system-reminder", "<bash-", "<task-notification"];
                Ok(Content {
                    blocks: vec![block(Summary::plain(kind))],
                    is_markup: tags.iter().any(|tag| text.starts_with(tag.as_bytes())),
                })
            }
            fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Content, A::Error> {
                let mut blocks = Vec::with_capacity(1);
                while let Some(head) = list.next_element::<BlockHead>()? {
                    blocks.push(block(head.summary()));
                }
                Ok(Content { blocks, is_markup: false })
            }
        }
        // serde_json gives a string to `visit_bytes`, lone surrogates and all, and an array to `visit_seq`.
        deserializer.deserialize_bytes(StringOrBlocks)
    }
}

pub fn parse(json: &str, offset: Option<u64>, out: &mut impl FnMut(Item)) -> serde_json::Result<()> {
    let mut line: Line = serde_json::from_str(json)?;
    let sidechain = line.is_sidechain.unwrap_or(false).then(|| line.agent_id.as_deref().unwrap_or_default());
    let thread = line.parent_tool_use_id.as_deref().or(sidechain).map(ThreadId::of_subagent).unwrap_or_default();
    let at = line.timestamp.and_then(|time| Time::parse(time.get().trim_matches('"')));
    let record = |event| Record { at, thread, event };
    let message = line.message.take();
    match (line.kind.as_deref().unwrap_or_default(), message) {
        (kind @ ("user" | "assistant"), Some(message)) => {
            let role = if kind == "user" { Role::User } else { Role::Assistant };
            let mut message = message.into_event(role, json, offset);
            message.automatic |= line.is_meta == Some(true) || line.is_compact_summary == Some(true);
            let record = record(Event::Message(message));
            out(match line.uuid {
                Some(uuid) => Item::Line(LineId(IdKey::of(uuid.get())), record),
                None => Item::Record(record),
            });
        }
        ("system", _) if line.subtype.as_deref() == Some("compact_boundary") => {
            out(Item::Record(record(Event::Note { text: "The conversation was compacted here.".into() })));
            out(Item::Record(record(Event::ThreadStarted { from: None })));
        }
        ("summary" | "custom-title" | "ai-title", _) => {
            line.summary
                .and_then(Raw::text)
                .into_iter()
                .for_each(|title| out(Item::Record(record(Event::Titled(title.into())))));
        }
        ("result", _) => line.reported_usage().into_iter().for_each(|event| out(Item::Record(record(event)))),
        (kind, _) if kind == "system" || BOOKKEEPING.contains(&kind) => {}
        ("user" | "assistant", None) => out(Item::Problem("the line has no message".into())),
        (kind, _) => out(Item::Problem(format!("unknown line type `{}`", &kind[..kind.floor_char_boundary(60)]))),
    }
    Ok(())
}

impl Message<'_> {
    fn into_event(self, role: Role, json: &str, offset: Option<u64>) -> NewMessage {
        let mut blocks = self.content.blocks;
        match offset {
            Some(offset) => {
                blocks.iter_mut().enumerate().for_each(|(index, block)| block.body = Body::Span(Span { offset, index }))
            }
            None => blocks = blocks_in_line(json).into_iter().map(Block::from).collect(),
        }
        // The client's placeholder for an error or an interruption: no response of the API's.
        let synthetic = self.model.as_deref() == Some("<synthetic>");
        let model = self.model.as_deref().map(Box::from);
        let reply = (role == Role::Assistant && !synthetic).then(|| {
            Box::new(ReplyInfo {
                id: offset.is_none().then(|| self.id?.text().map(Box::from)).flatten(),
                model,
                usage: self.usage,
                ..ReplyInfo::default()
            })
        });
        let id = self.id.map(|id| MessageId(IdKey::of(id.get()).0));
        NewMessage { reply, automatic: synthetic || self.content.is_markup, ..NewMessage::new(id, role, blocks) }
    }
}

impl Line<'_> {
    /// In `stream-json` the messages' output counts are placeholders, and the last line has the truth.
    fn reported_usage(&self) -> Option<Event> {
        let models = self.model_usage.as_ref().filter(|models| !models.is_empty())?;
        let sum = |count: fn(&ModelUsage) -> u32| models.values().map(|usage| u64::from(count(usage))).sum();
        let tokens = Tokens {
            input: sum(|usage| usage.input_tokens),
            output: sum(|usage| usage.output_tokens),
            cache_read: sum(|usage| usage.cache_read_input_tokens),
            cache_write: sum(|usage| usage.cache_creation_input_tokens),
        };
        Some(Event::UsageReported { tokens, cost: self.total_cost_usd.map(Cost::from_usd) })
    }
}
