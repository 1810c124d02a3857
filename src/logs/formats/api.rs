//! Logs made of the API's own JSON, recognised item by item.

use super::{
    Item,
    exchange::{Exchange, SavedRequest},
};
use crate::{
    logs::detect::{PYTHON_REPRS, looks_like_python},
    wire::{Block, Fields, Raw, RawExt, Reply, message_parts},
};

const OPENAI: &str = "this is an OpenAI-style log, not an Anthropic Messages conversation";

pub fn parse(json: &str, out: &mut impl FnMut(Item)) -> serde_json::Result<()> {
    let item = || serde_json::from_str::<&Raw>(json);
    let fields = if json.starts_with('{') { serde_json::from_str(json)? } else { item()?.fields() };
    let field = |name| fields.get(name);
    let kind = field("type").and_then(Raw::text).unwrap_or_default();
    let list =
        field("log").and_then(|log| log.field("entries")).or(fields.first_of(&["interactions", "http_interactions"]));
    if let Some(entries) = list {
        entries
            .items()
            .into_iter()
            .filter_map(|entry| Exchange::of_pair(&entry.fields()))
            .for_each(|exchange| out(Item::Exchange(exchange.into())));
    } else if field("request").is_some_and(Raw::is_object) {
        Exchange::of_pair(&fields).into_iter().for_each(|exchange| out(Item::Exchange(exchange.into())));
    } else if field("messages").is_some_and(Raw::is_array) {
        let request = SavedRequest::parse(json)?;
        let foreign = request.messages.iter().find_map(|message| match message.fields() {
            _ if !message.is_object() => message.text().map(|_| Item::Fatal(PYTHON_REPRS.into())),
            fields => look_alike(&fields, fields.get("content").into_iter().flat_map(Raw::items)),
        });
        out(foreign
            .unwrap_or_else(|| Item::Exchange(Exchange { request: Some(Ok(request)), ..Exchange::default() }.into())));
    } else if fields.has("choices") || fields.has("object") {
        out(Item::Fatal(OPENAI.into()));
    } else if fields.has("role") {
        let (role, content) = message_parts(&fields);
        out(match look_alike(&fields, content.iter().filter_map(Block::inline).map(|block| &**block)) {
            Some(foreign) => foreign,
            None if fields.first_of(&["usage", "stop_reason", "model"]).is_some() => {
                Item::Reply(Reply { info: serde_json::from_str(json)?, content, ..Reply::default() }.into())
            }
            None => Item::Message(role, content),
        });
    } else if !kind.is_empty() {
        out(Item::StreamEvent(json.to_owned()));
    } else if let Some(event) = field("data").filter(|_| fields.has("event")) {
        out(Item::StreamEvent(event.display().into_owned()));
    } else if item()?.text().is_some_and(|text| looks_like_python(&text)) {
        out(Item::Fatal(PYTHON_REPRS.into()));
    } else if fields.has("__claude_tap_compact_trace__") {
        out(Item::Fatal(
            "this is claude-tap's compact bundle, which callscope does not read. Export it as JSON Lines".into(),
        ));
    } else {
        out(Item::Problem("this is no request, response, message or stream event".into()));
    }
    Ok(())
}

/// A message that would be misread as one of ours.
fn look_alike<'a>(message: &Fields, mut blocks: impl Iterator<Item = &'a Raw>) -> Option<Item> {
    let is_openai = |(key, value): &(_, &Raw)| {
        (key == "role" && matches!(value.get(), "\"tool\"" | "\"developer\"" | "\"function\"")) || key == "tool_calls"
    };
    if message.iter().any(is_openai) {
        return Some(Item::Fatal(OPENAI.into()));
    }
    let is_repr = |block: &Raw| block.text().is_some_and(|text| looks_like_python(&text));
    blocks.any(is_repr).then(|| Item::Fatal(PYTHON_REPRS.into()))
}
