//! One HTTP exchange, from claude-trace, claude-tap, an SDK snapshot, HAR or a cassette. They
//! differ only in what they call things.

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{
    session::Time,
    wire::{Raw, RawExt, unpack},
};

/// Of the headers only `Date` and `anthropic-beta` are read, so no credential is ever held.
#[derive(Debug, Default)]
pub struct Exchange {
    pub request: Option<String>,
    pub betas: Vec<String>,
    pub sent_at: Option<Time>,
    pub status: Option<u16>,
    /// JSON, or an event stream.
    pub response: Option<String>,
    pub answered_at: Option<Time>,
    pub server_date: Option<Time>,
}

fn first<'a>(object: &'a Raw, names: &[&str]) -> Option<&'a Raw> {
    let fields = object.fields();
    let present = |name: &&str| fields.iter().find(|(key, value)| key == name && value.get() != "null");
    names.iter().find_map(present).map(|(_, value)| *value)
}

impl Exchange {
    /// `None` for traffic other than a `POST` to the Messages API.
    pub fn of_pair(pair: &Raw) -> Option<Self> {
        let request = pair.field("request")?;
        let response = pair.field("response").unwrap_or(Raw::NULL);
        let url = first(request, &["url", "uri", "path"]).and_then(Raw::text);
        let is_messages = url.is_none_or(|url| {
            url.split('?').next().is_some_and(|path| path.trim_end_matches('/').ends_with("/messages"))
        });
        if !is_messages || request.text_at("method").is_some_and(|method| !method.eq_ignore_ascii_case("post")) {
            return None;
        }
        let sent_at =
            request.field("timestamp").or_else(|| first(pair, &["startedDateTime", "timestamp"])).and_then(time);
        let took = || first(pair, &["time", "duration_ms"])?.read::<f64>();
        let status = first(response, &["status_code", "status"]).map(|status| status.field("code").unwrap_or(status));
        // A pair may also be two bare bodies.
        let bare = |side: &Raw, key| side.field(key).map(|_| side.get().to_owned());
        let events = || response.field("sse_events").filter(|events| events.get() != "[]").map(events_as_stream);
        Some(Self {
            request: first(request, &["parsed_body", "body", "postData"])
                .and_then(body)
                .or_else(|| bare(request, "messages")),
            betas: header(request, "anthropic-beta")
                .iter()
                .flat_map(|list| list.split(','))
                .map(|beta| beta.trim().to_owned())
                .collect(),
            sent_at,
            status: status.and_then(Raw::read),
            response: bare(response, "type")
                .or_else(|| first(response, &["body_raw", "parsed_body", "body", "content"]).and_then(body))
                .or_else(events),
            answered_at: response.field("timestamp").and_then(time).or_else(|| Some(sent_at?.shifted(took()? as i64))),
            server_date: header(response, "date").as_deref().and_then(Time::parse_http),
        })
    }
}

fn time(raw: &Raw) -> Option<Time> {
    match raw.read::<f64>() {
        Some(seconds) => Some(Time::from_millis((seconds * 1000.0) as i64)),
        None => Time::parse(&raw.text()?),
    }
}

/// Headers are a map to strings, a map to lists, or a list of names and values.
fn header(side: &Raw, name: &str) -> Option<String> {
    let headers = side.field("headers")?;
    let listed =
        headers.items().into_iter().filter_map(|header| Some((header.text_at("name")?, header.field("value")?)));
    let (_, value) = headers.fields().into_iter().chain(listed).find(|(key, _)| key.eq_ignore_ascii_case(name))?;
    Some(value.items().first().unwrap_or(&value).text()?.into_owned())
}

fn body(raw: &Raw) -> Option<String> {
    let Some(wrapped) = first(raw, &["string", "text", "base64_string"]) else {
        let is_empty_wrapper = first(raw, &["mimeType", "encoding"]).is_some();
        return (!is_empty_wrapper).then(|| raw.display().into_owned());
    };
    let text = wrapped.text()?;
    // Neither JSON nor an event stream is valid base64, and YAML has lost the tag that would say which this is.
    let decoded = text
        .starts_with(char::is_alphanumeric)
        .then(|| BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok());
    decoded.flatten().and_then(unpack).or(Some(text.into_owned()))
}

fn events_as_stream(events: &Raw) -> String {
    let frame =
        |event: &Raw| format!("data: {}\n\n", event.field("data").unwrap_or(event).display().replace('\n', " "));
    events.items().into_iter().map(frame).collect()
}
