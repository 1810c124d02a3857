//! Server-sent events: framing in both directions, and a reply as the events that would carry it.

use bstr::ByteSlice;
use serde_json::json;

use super::{Block, Json, Kind, Object, RawExt, ReplyInfo};

/// Takes bytes in pieces of any size and gives each event's data. Only whole lines are decoded.
#[derive(Default)]
pub struct SseDecoder {
    line: Vec<u8>,
    data: Vec<u8>,
    between_events: bool,
    after_cr: bool,
}

impl SseDecoder {
    pub fn push(&mut self, mut bytes: &[u8], on_data: &mut impl FnMut(&str)) {
        while let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) {
            let completes_crlf = std::mem::replace(&mut self.after_cr, bytes[end] == b'\r') && bytes.starts_with(b"\n");
            if !completes_crlf {
                self.line.extend_from_slice(&bytes[..end]);
                self.end_line(on_data);
            }
            bytes = &bytes[end + 1..];
        }
        self.after_cr &= bytes.is_empty();
        self.line.extend_from_slice(bytes);
    }

    /// Gives a last event that lacks its blank line, as saved streams often do.
    pub fn finish(&mut self, on_data: &mut impl FnMut(&str)) {
        self.push(b"\n\n", on_data);
    }

    pub fn is_between_events(&self) -> bool {
        self.between_events && self.line.is_empty()
    }

    fn end_line(&mut self, on_data: &mut impl FnMut(&str)) {
        let line = self.line.trim_ascii_end();
        self.between_events = line.is_empty();
        if let Some(data) = line.strip_prefix(b"data:") {
            self.data.extend_from_slice(data);
            self.data.push(b'\n');
        } else if (line.is_empty() || line.starts_with(b"event:")) && !self.data.is_empty() {
            on_data(&self.data.to_str_lossy());
            self.data.clear();
        }
        self.line.clear();
    }
}

pub fn sse_frame(event: &Json) -> String {
    format!("event: {}\ndata: {}\n\n", event.text_at("type").unwrap_or_default(), event.get())
}

impl ReplyInfo {
    /// The response body that holds `content`.
    pub fn to_message(&self, content: &[Json]) -> Object {
        let mut message = Object::from(&*Json::of(&json!({"type": "message", "role": "assistant"})));
        message.overlay(&Json::of(self));
        message.remove("unknown_events");
        message.set("stop_sequence", Json::default());
        message.set("content", Json::of(&content));
        message
    }
}

/// The events in which the API would send this reply, with text in pieces of `piece` characters.
pub fn stream_events(info: &ReplyInfo, content: &[Json], piece: usize) -> Vec<Json> {
    let event = |kind: &str, fields: &[(&str, Json)]| {
        let mut event = Object::default();
        event.set("type", Json::of(&kind));
        fields.iter().for_each(|(key, value)| event.set(key, value.clone()));
        Json::of(&event)
    };
    let blocks: Vec<Block> = content.iter().cloned().map(Block::from).collect();
    // Code that resumed and paused again: the model did not run, and nothing is streamed.
    if !blocks.is_empty() && blocks.iter().all(|block| block.summary.caller.is_some()) {
        let message = Json::of(&info.to_message(content));
        return vec![event("message_start", &[("message", message)]), event("message_stop", &[])];
    }
    let opening = ReplyInfo { stop_reason: None, stop_details: None, container: None, ..info.clone() };
    let mut events = vec![event("message_start", &[("message", Json::of(&opening.to_message(&[])))])];
    for (index, (json, block)) in content.iter().zip(&blocks).enumerate() {
        let index = ("index", Json::of(&index));
        let (start, deltas) = split(json, block, piece);
        events.push(event("content_block_start", &[index.clone(), ("content_block", start)]));
        events.extend(deltas.into_iter().map(|delta| event("content_block_delta", &[index.clone(), ("delta", delta)])));
        events.push(event("content_block_stop", &[index]));
    }
    let mut end = Object::default();
    end.overlay(&Json::of(
        &json!({"stop_reason": info.stop_reason, "stop_sequence": null, "container": info.container}),
    ));
    info.stop_details.iter().for_each(|details| end.set("stop_details", details.clone()));
    events.push(event("message_delta", &[("delta", Json::of(&end)), ("usage", Json::of(&info.usage))]));
    events.push(event("message_stop", &[]));
    events
}

/// A block as its opening form and its deltas.
fn split(json: &Json, block: &Block, piece: usize) -> (Json, Vec<Json>) {
    let (field, delta_kind, delta_field, empty) = match block.summary.kind {
        Kind::Text => ("text", "text_delta", "text", json!("")),
        Kind::Thinking => ("thinking", "thinking_delta", "thinking", json!("")),
        Kind::Call(_) if block.summary.caller.is_none() => ("input", "input_json_delta", "partial_json", json!({})),
        _ => return (json.clone(), Vec::new()),
    };
    let Some(value) = json.field(field) else { return (json.clone(), Vec::new()) };
    let chars: Vec<char> = value.display().chars().collect();
    let delta = |part: &[char]| Json::of(&json!({"type": delta_kind, delta_field: String::from_iter(part)}));
    let mut start = Object::from(&**json);
    start.set(field, Json::of(&empty));
    (Json::of(&start), chars.chunks(piece).map(delta).collect())
}
