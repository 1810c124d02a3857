//! Building a request body.

use std::borrow::Cow;

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{MapAccess, Visitor},
};

use super::{Json, Object, Raw, RawExt, Role, Text};

/// The API's own limit on a request.
pub const MAX_REQUEST_BYTES: usize = 32 << 20;

/// Everything about a request except its history.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The body without `messages`, `container` and `stream`.
    pub body: Object,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub betas: Vec<String>,
    /// Seconds that the API waits for a programmatic result, if not the usual.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call_timeout: Option<u32>,
}

impl Settings {
    pub const DEFAULT_MODEL: &str = "claude-sonnet-5-5";
    pub const DEFAULT_MAX_TOKENS: u32 = 16_000;

    /// The values of an `anthropic-beta` header.
    pub fn betas_in(header: Option<&str>) -> Vec<String> {
        header.into_iter().flat_map(|list| list.split(',')).map(|beta| beta.trim().to_owned()).collect()
    }

    pub fn model(&self) -> Option<Cow<'_, str>> {
        self.body.get("model")?.text()
    }

    pub fn tools(&self) -> Vec<&Raw> {
        self.body.get("tools").map(|tools| tools.items()).unwrap_or_default()
    }

    /// Whether a reply could hold a call for the client to run. A tool of an unknown type counts as one.
    pub fn has_client_tools(&self) -> bool {
        const SERVER_TOOLS: [&str; 5] = ["code_execution_", "web_search_", "web_fetch_", "tool_search_", "mcp_toolset"];
        let runs_there = |kind: Cow<str>| SERVER_TOOLS.iter().any(|server_tool| kind.starts_with(server_tool));
        self.tools().into_iter().any(|tool| !tool.text_at("type").is_some_and(runs_there))
    }
}

/// A request that someone else wrote.
#[derive(Clone, Default)]
pub struct Request<'a> {
    pub settings: Settings,
    pub messages: Vec<&'a Raw>,
    pub container: Option<String>,
    pub stream: bool,
}

impl<'a> Request<'a> {
    /// One pass over the body, which may be many megabytes of history.
    pub fn parse(body: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str(body)
    }
}

impl<'de> Deserialize<'de> for Request<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Body;
        impl<'de> Visitor<'de> for Body {
            type Value = Request<'de>;
            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a request body")
            }
            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Request<'de>, A::Error> {
                let mut request = Request::default();
                while let Some(key) = map.next_key::<Text>()? {
                    if &*key == "messages" {
                        request.messages.extend(map.next_value::<Vec<&Raw>>()?);
                        continue;
                    }
                    let value: &Raw = map.next_value()?;
                    match &*key {
                        "container" => {
                            request.container = value.field("id").unwrap_or(value).text().map(Cow::into_owned)
                        }
                        "stream" => request.stream = value.is_true(),
                        _ => request.settings.body.set(&key, value.into()),
                    }
                }
                Ok(request)
            }
        }
        deserializer.deserialize_map(Body)
    }
}

const END: &str = "]}";

/// Writes a body piece by piece, so that history is copied once and never parsed again.
pub struct RequestWriter<'a, Out> {
    out: &'a mut Out,
    has_messages: bool,
}

impl<'a> RequestWriter<'a, bytes::BytesMut> {
    /// To add messages to a body that this has finished.
    pub fn reopen(out: &'a mut bytes::BytesMut) -> Self {
        out.truncate(out.len() - END.len());
        Self { has_messages: !out.ends_with(b"["), out }
    }
}

impl<'a, Out: bytes::BufMut> RequestWriter<'a, Out> {
    pub fn new(out: &'a mut Out, settings: &Settings, container: Option<&str>, stream: bool) -> Self {
        let mut head = settings.body.clone();
        container.iter().for_each(|id| head.set("container", Json::of(id)));
        if stream {
            head.set("stream", Json::of(&true));
        }
        head.set("messages", Json::of(&[(); 0]));
        let head = Json::of(&head);
        out.put_slice(head.get().trim_end_matches(END).as_bytes());
        Self { out, has_messages: false }
    }

    /// A message with no blocks is left out, as the API would refuse it.
    pub fn message(&mut self, role: Role, blocks: impl Iterator<Item = Json>) {
        let mut blocks = blocks.peekable();
        if blocks.peek().is_none() {
            return;
        }
        let comma = if self.has_messages { "," } else { "" };
        self.out.put_slice(format!(r#"{comma}{{"role":{},"content":"#, Json::of(&role).get()).as_bytes());
        for (n, block) in blocks.enumerate() {
            self.out.put_u8(if n == 0 { b'[' } else { b',' });
            self.out.put_slice(block.get().as_bytes());
        }
        self.out.put_slice(b"]}");
        self.has_messages = true;
    }

    pub fn finish(self) {
        self.out.put_slice(END.as_bytes());
    }
}
