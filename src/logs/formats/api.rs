//! Logs made of the API's own JSON, recognised item by item.

use std::borrow::Cow;

use super::{Item, exchange::Exchange};
use crate::{
    logs::detect::{PYTHON_REPRS, looks_like_python},
    wire::{Raw, RawExt, Reply, message_parts},
};

const OPENAI: &str = "this is an OpenAI-style log, not an Anthropic Messages conversation";

pub fn parse(json: &str, out: &mut impl FnMut(Item)) -> serde_json::Result<()> {
    let item: &Raw = serde_json::from_str(json)?;
    let fields = item.fields();
    let field = |name| fields.iter().find(|(key, value)| key == name && value.get() != "null").map(|(_, value)| *value);
    let kind = field("type").and_then(Raw::text).unwrap_or_default();
    let list =
        field("log").and_then(|log| log.field("entries")).or(field("interactions")).or(field("http_interactions"));
    if let Some(entries) = list {
        entries
            .items()
            .into_iter()
            .filter_map(Exchange::of_pair)
            .for_each(|exchange| out(Item::Exchange(exchange.into())));
    } else if field("request").is_some_and(Raw::is_object) {
        Exchange::of_pair(item).into_iter().for_each(|exchange| out(Item::Exchange(exchange.into())));
    } else if let Some(messages) = field("messages").filter(|messages| messages.is_array()) {
        let foreign = messages.items().into_iter().find_map(|message| foreign_message(message, &message.fields()));
        out(foreign.unwrap_or_else(|| {
            Item::Exchange(Exchange { request: Some(json.to_owned()), ..Exchange::default() }.into())
        }));
    } else if field("choices").is_some() || field("object").is_some() {
        out(Item::Fatal(OPENAI.into()));
    } else if field("role").is_some() {
        let is_reply = field("usage").is_some() || field("stop_reason").is_some() || field("model").is_some();
        out(match foreign_message(item, &fields) {
            Some(foreign) => foreign,
            None if is_reply => Item::Reply(Reply::of(item)?.into()),
            None => {
                let (role, blocks) = message_parts(item);
                Item::Message(role, blocks)
            }
        });
    } else if !kind.is_empty() {
        out(Item::StreamEvent(json.to_owned()));
    } else if let Some(event) = field("data").filter(|_| field("event").is_some()) {
        out(Item::StreamEvent(event.display().into_owned()));
    } else if item.text().is_some_and(|text| looks_like_python(&text)) {
        out(Item::Fatal(PYTHON_REPRS.into()));
    } else if field("__claude_tap_compact_trace__").is_some() {
        out(Item::Fatal(
            "this is claude-tap's compact bundle, which callscope does not read. Export it as JSON Lines".into(),
        ));
    } else {
        out(Item::Problem("this is no request, response, message or stream event".into()));
    }
    Ok(())
}

/// A look-alike that would be misread as a conversation.
fn foreign_message(message: &Raw, fields: &[(Cow<str>, &Raw)]) -> Option<Item> {
    let is_openai = |(key, value): &(_, &Raw)| {
        (key == "role" && matches!(value.get(), "\"tool\"" | "\"developer\"" | "\"function\"")) || key == "tool_calls"
    };
    if fields.iter().any(is_openai) {
        return Some(Item::Fatal(OPENAI.into()));
    }
    let is_repr = |block: &&Raw| block.text().is_some_and(|text| looks_like_python(&text));
    let has_reprs = |(key, value): &(_, &Raw)| key == "content" && value.items().iter().any(is_repr);
    (message.text().is_some() || fields.iter().any(has_reprs)).then(|| Item::Fatal(PYTHON_REPRS.into()))
}
