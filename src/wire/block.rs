//! Content blocks: the raw body, and the little that linking needs to know about it.

use std::{
    borrow::Cow,
    fmt,
    hash::{BuildHasher, RandomState},
    sync::{Arc, LazyLock},
};

use serde::{Deserialize, Deserializer, Serialize, Serializer, ser::Error};

use super::{CodeOutput, Fields, Json, Object, Raw, RawExt, Role, Text};

/// Fields that SDK helpers add to a block, and that the API refuses. It keeps gaining real ones, so only these count.
pub const SDK_FIELDS: [&str; 4] = ["parsed", "parsed_output", "__json_buf", "partial_json"];

/// The API's id of a call, such as `toolu_…`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallId(pub Arc<str>);

impl CallId {
    pub fn key(&self) -> IdKey {
        IdKey::of(&*self.0)
    }
}

impl From<&str> for CallId {
    fn from(id: &str) -> Self {
        Self(id.into())
    }
}

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Eight bytes that stand for an id in memory. Keyed per process, so no log can aim for a clash.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct IdKey(pub u64);

impl IdKey {
    pub fn of(id: impl std::hash::Hash) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(HASHER.hash_one(id))
    }
}

/// Who runs a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CallKind {
    Client,
    Server,
    Mcp,
}

impl CallKind {
    pub fn wire_name(self) -> &'static str {
        match self {
            Self::Client => "tool_use",
            Self::Server => "server_tool_use",
            Self::Mcp => "mcp_tool_use",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Text,
    /// The API sends these, and refuses them when they come back.
    EmptyText,
    Thinking,
    Call(CallKind),
    ClientResult,
    ServerResult,
    Other,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Summary {
    pub kind: Kind,
    /// A call's own id, or the id of the call that a result answers.
    pub id: Option<IdKey>,
    pub caller: Option<IdKey>,
    pub name: Option<Box<str>>,
    pub failed: bool,
}

impl Summary {
    pub fn plain(kind: Kind) -> Self {
        Self { kind, id: None, caller: None, name: None, failed: false }
    }
}

/// The fields of a block that a [`Summary`] is made from, read in one pass without copying.
#[derive(Deserialize)]
pub struct BlockHead<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    id: Option<Text<'a>>,
    tool_use_id: Option<Text<'a>>,
    name: Option<Text<'a>>,
    caller: Option<Caller<'a>>,
    is_error: Option<bool>,
    text: Option<&'a Raw>,
    content: Option<&'a Raw>,
}

#[derive(Deserialize)]
struct Caller<'a> {
    #[serde(borrow)]
    tool_id: Option<Text<'a>>,
}

impl BlockHead<'_> {
    pub fn summary(&self) -> Summary {
        let kind = match self.kind.as_deref().unwrap_or_default() {
            "text" if self.text.is_none_or(|text| text.get() == r#""""#) => Kind::EmptyText,
            "text" => Kind::Text,
            "thinking" | "redacted_thinking" => Kind::Thinking,
            "tool_use" => Kind::Call(CallKind::Client),
            "server_tool_use" => Kind::Call(CallKind::Server),
            "mcp_tool_use" => Kind::Call(CallKind::Mcp),
            "tool_result" => Kind::ClientResult,
            _ if self.tool_use_id.is_some() => Kind::ServerResult,
            _ => Kind::Other,
        };
        let server_failed = || self.content.is_some_and(|content| CodeOutput::of(content).failed());
        Summary {
            kind,
            id: self.tool_use_id.as_deref().or(self.id.as_deref()).map(IdKey::of),
            caller: self.caller.as_ref().and_then(|caller| caller.tool_id.as_deref()).map(IdKey::of),
            name: self.name.as_deref().map(Box::from),
            failed: self.is_error == Some(true) || (kind == Kind::ServerResult && server_failed()),
        }
    }
}

/// Block number `index` of the log line at `offset`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub offset: u64,
    pub index: usize,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Body {
    Inline(Json),
    Span(Span),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Block {
    pub summary: Summary,
    pub body: Body,
}

impl Block {
    pub fn inline(&self) -> Option<&Json> {
        match &self.body {
            Body::Inline(json) => Some(json),
            Body::Span(_) => None,
        }
    }
}

impl From<Json> for Block {
    fn from(json: Json) -> Self {
        let summary = json.read::<BlockHead>().map(|head| head.summary());
        Self { summary: summary.unwrap_or(Summary::plain(Kind::Other)), body: Body::Inline(json) }
    }
}

impl Serialize for Block {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let json = self.inline().ok_or_else(|| S::Error::custom("the block's body was not fetched"))?;
        json.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Block {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Json::deserialize(deserializer).map(Self::from)
    }
}

/// `text` is a string, decoded or still raw.
pub fn text_block<T: Serialize + ?Sized>(text: &T) -> Json {
    #[derive(Serialize)]
    #[serde(tag = "type", rename = "text")]
    struct TextBlock<'a, T: ?Sized> {
        text: &'a T,
    }
    Json::of(&TextBlock { text })
}

/// A message's `content` as blocks; a bare string is one text block.
pub fn content_blocks(content: &Raw) -> Vec<Json> {
    if content.escaped().is_none() {
        return content.items().into_iter().map(Json::from).collect();
    }
    vec![text_block(content)]
}

/// Who wrote a message of a request, and its blocks.
pub fn message_parts(message: &Fields) -> (Role, Vec<Block>) {
    let blocks = message.get("content").map(content_blocks).unwrap_or_default();
    (message.get("role").and_then(Raw::read).unwrap_or(Role::Other), blocks.into_iter().map(Block::from).collect())
}

/// A result's `content` as text. What is not text is named in brackets.
pub fn content_text(content: &Raw) -> Cow<'_, str> {
    if !content.is_array() {
        return content.display();
    }
    let part = |block: &Raw| match (block.text_at("text"), block.field("source")) {
        (Some(text), _) => text.into_owned(),
        (None, Some(_)) => format!("[{}]", block.text_at("type").unwrap_or_default()),
        (None, None) => format!("{}\n", block.get()),
    };
    content.items().into_iter().map(part).collect()
}

/// What the `source` of an image, a document or the like holds or points to.
pub fn source_of(source: &Raw) -> Cow<'_, str> {
    content_text(source.fields().first_of(&["data", "url", "file_id", "content"]).unwrap_or(source))
}

/// The media type of a base64 image, by its bytes, if it is one that the API takes.
pub fn image_type(base64: &str) -> Option<&'static str> {
    let start = base64::Engine::decode(&base64::prelude::BASE64_STANDARD, base64.get(..16)?).ok()?;
    match start[..] {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xFF, 0xD8, 0xFF, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', .., b'W', b'E', b'B', b'P'] => Some("image/webp"),
        _ => None,
    }
}

/// The answer to a client call.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub text: Arc<str>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
    /// Content blocks to send in place of `text`, when there is more than text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blocks: Option<Json>,
}

impl ToolResult {
    pub fn ok(text: impl Into<Arc<str>>) -> Self {
        Self { text: text.into(), is_error: false, blocks: None }
    }

    pub fn error(text: impl Into<Arc<str>>) -> Self {
        Self { is_error: true, ..Self::ok(text) }
    }

    /// Reads a `tool_result` block, or the result block of a server tool.
    pub fn of_block(block: &Raw) -> Self {
        let [content, is_error] = block.pick(["content", "is_error"]);
        Self {
            text: content.map(content_text).unwrap_or_default().into(),
            is_error: is_error.is_some_and(Raw::is_true),
            blocks: content.filter(|content| content.is_array()).map(Json::from),
        }
    }

    /// Its text and its media, without the cache markers and key order that clients change.
    pub fn substance(&self) -> (&str, Vec<Cow<'_, str>>) {
        let parts = self.blocks.iter().flat_map(|blocks| blocks.items());
        (&self.text, parts.filter_map(|part| part.field("source")).map(source_of).collect())
    }

    pub fn to_block(&self, call: &CallId) -> Json {
        #[derive(Serialize)]
        #[serde(tag = "type", rename = "tool_result")]
        struct ResultBlock<'a> {
            tool_use_id: &'a CallId,
            content: Content<'a>,
            #[serde(skip_serializing_if = "std::ops::Not::not")]
            is_error: bool,
        }
        Json::of(&ResultBlock { tool_use_id: call, content: self.content(), is_error: self.is_error })
    }

    /// Puts this result into a `tool_result` block, leaving the block's other fields alone.
    pub fn write_into(&self, block: &mut Object) {
        block.set("content", Json::of(&self.content()));
        block.remove("is_error");
        if self.is_error {
            block.set("is_error", Json::of(&true));
        }
    }

    fn content(&self) -> Content<'_> {
        match &self.blocks {
            Some(blocks) => Content::Blocks(blocks),
            // The API refuses an error with nothing in it.
            None if self.is_error && self.text.is_empty() => Content::Text("The tool failed."),
            None => Content::Text(&self.text),
        }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(&'a str),
    Blocks(&'a Json),
}
