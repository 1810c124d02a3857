//! A whole response, and whether its calls may be run.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{Assembled, Assembler, Block, CallKind, Json, Kind, Raw, RawExt, SseDecoder, Usage, content_blocks};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    User,
    Assistant,
    System,
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct StopReason(pub Box<str>);

impl StopReason {
    pub fn wants_results(&self) -> bool {
        &*self.0 == "tool_use"
    }

    /// The same history is to be sent again, with no new message.
    pub fn continues(&self) -> bool {
        matches!(&*self.0, "pause_turn" | "compaction")
    }

    pub fn is_complete(&self) -> bool {
        matches!(&*self.0, "end_turn" | "stop_sequence")
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Container {
    pub id: String,
    /// By the server's clock.
    pub expires_at: Option<String>,
}

impl Container {
    /// From a response that leaves code paused.
    pub const USUAL_LIFE: std::time::Duration = std::time::Duration::from_secs(300);
}

/// A response without its content.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ReplyInfo {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<Box<str>>,
    pub model: Option<Box<str>>,
    pub stop_reason: Option<StopReason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_details: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<Box<Container>>,
    pub usage: Option<Usage>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown_events: Vec<Json>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ApiError {
    #[serde(rename = "type", default)]
    pub kind: String,
    #[serde(default)]
    pub message: String,
}

const ERROR_KINDS: [(u16, &str); 8] = [
    (400, "invalid_request_error"),
    (401, "authentication_error"),
    (402, "billing_error"),
    (403, "permission_error"),
    (404, "not_found_error"),
    (413, "request_too_large"),
    (429, "rate_limit_error"),
    (529, "overloaded_error"),
];

impl ApiError {
    /// From an error body or an `error` event.
    pub fn of(body: &Raw) -> Option<Self> {
        body.field("error")?.read()
    }

    /// From the body of a failed response, which a gateway may have written.
    pub fn of_response(body: &str) -> Self {
        let plain = || Self { kind: String::new(), message: body[..body.floor_char_boundary(300)].trim().to_owned() };
        serde_json::from_str(body).ok().and_then(Self::of).unwrap_or_else(plain)
    }

    /// The status that goes with this type of error.
    pub fn status(&self) -> u16 {
        ERROR_KINDS.iter().find(|(_, kind)| *kind == self.kind).map_or(500, |(status, _)| *status)
    }

    pub fn kind_of(status: u16) -> &'static str {
        ERROR_KINDS.iter().find(|(known, _)| *known == status).map_or("api_error", |(_, kind)| kind)
    }

    pub fn describe(&self, status: u16) -> String {
        format!("{}: {}", format!("HTTP {status} {}", self.kind).trim_end(), self.message)
    }

    pub fn body(kind: &str, message: &str) -> Json {
        Json::of(&serde_json::json!({"type": "error", "error": {"type": kind, "message": message}}))
    }
}

/// Why a stream is not a whole response.
#[derive(Debug, Clone, PartialEq)]
pub enum Breakage {
    Error(ApiError),
    EndedEarly,
    ClientLeft,
    Malformed(String),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reply {
    pub info: ReplyInfo,
    pub content: Vec<Block>,
    pub breakage: Option<Breakage>,
    /// A block other than text was never finished.
    pub cut_block: bool,
}

impl Reply {
    /// From an unstreamed response.
    pub fn of(message: &Raw) -> serde_json::Result<Self> {
        let blocks = message.field("content").map(content_blocks).unwrap_or_default();
        let content = blocks.into_iter().map(Block::from).collect();
        Ok(Self { info: serde_json::from_str(message.get())?, content, ..Self::default() })
    }

    /// From a whole stream that holds one reply.
    pub fn of_stream(text: &str) -> Option<Self> {
        let (mut decoder, mut assembler, mut replies) = (SseDecoder::default(), Assembler::default(), Vec::new());
        let mut emit = |assembled: Assembled| replies.extend(assembled.into_reply());
        let mut on_data = |data: &str| drop(assembler.push(data, &mut emit));
        decoder.push(text.as_bytes(), &mut on_data);
        decoder.finish(&mut on_data);
        assembler.finish(&mut emit);
        replies.pop().filter(|_| replies.is_empty())
    }

    /// Why this reply must run nothing and stay out of history, if so.
    pub fn flaw(&self) -> Option<String> {
        match &self.breakage {
            Some(Breakage::Error(error)) => return Some(format!("{}: {}", error.kind, error.message)),
            Some(Breakage::EndedEarly) => return Some("the stream ended before the reply did".into()),
            Some(Breakage::ClientLeft) => return Some("the program stopped reading this reply".into()),
            Some(Breakage::Malformed(why)) => return Some(why.clone()),
            None => {}
        }
        let stop = self.info.stop_reason.as_ref();
        let reason = stop.map_or("no stop reason", |stop| &stop.0);
        if reason == "refusal" {
            let details = self.info.stop_details.as_ref().and_then(|details| details.text_at("explanation"));
            return Some(format!("the model refused. {}", details.unwrap_or_default()).trim_end().into());
        }
        let mut seen = HashSet::new();
        // A decision binds to an id, so a call without one of its own can never be run.
        if self.ids(|kind| matches!(kind, Kind::Call(_))).any(|id| id.is_none() || !seen.insert(id)) {
            return Some("the reply has a call whose id is missing or repeated".into());
        }
        let answered: HashSet<_> = self.ids(|kind| kind == Kind::ServerResult).collect();
        let client_calls = self.ids(|kind| kind == Kind::Call(CallKind::Client)).next().is_some();
        let open_calls = self.ids(|kind| matches!(kind, Kind::Call(_))).any(|id| !answered.contains(&id));
        let stranded = match stop {
            Some(stop) if stop.wants_results() => false,
            Some(stop) if stop.continues() => client_calls,
            _ => open_calls,
        };
        (self.cut_block || stranded).then(|| {
            let inside = if open_calls { "a call" } else { "a block" };
            format!("the reply was cut off inside {inside} ({reason})")
        })
    }

    fn ids(&self, wanted: fn(Kind) -> bool) -> impl Iterator<Item = Option<super::IdKey>> {
        self.content.iter().filter(move |block| wanted(block.summary.kind)).map(|block| block.summary.id)
    }
}
