//! One HTTP exchange, from claude-trace, claude-tap, an SDK snapshot, HAR or a cassette. They
//! differ only in what they call things.

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{
    session::Time,
    wire::{Fields, Raw, RawExt, Request, Settings, unpack},
};

/// Of the headers only `Date` and `anthropic-beta` are read, so no credential is ever held.
#[derive(Default)]
pub struct Exchange {
    pub request: Option<serde_json::Result<SavedRequest>>,
    pub betas: Vec<String>,
    pub sent_at: Option<Time>,
    pub status: Option<u16>,
    /// JSON, or an event stream.
    pub response: Option<String>,
    pub answered_at: Option<Time>,
    pub server_date: Option<Time>,
}

/// A request that outlives the text it was read from, so that reading it is no part of the ordered step.
pub struct SavedRequest {
    /// All but the messages.
    head: Request<'static>,
    pub messages: Vec<Box<Raw>>,
}

impl SavedRequest {
    pub fn parse(body: &str) -> serde_json::Result<Self> {
        let Request { settings, messages, container, stream } = Request::parse(body)?;
        let head = Request { settings, messages: Vec::new(), container, stream };
        Ok(Self { head, messages: messages.into_iter().map(Raw::to_owned).collect() })
    }

    /// From a body as a log has it: nearly always the request itself, else text or a wrapper.
    fn of_body(logged: &Raw) -> Option<serde_json::Result<Self>> {
        let itself = logged.is_object().then(|| Self::parse(logged.get()));
        let itself = itself.filter(|request| request.as_ref().is_ok_and(|request| !request.messages.is_empty()));
        itself.or_else(|| body(logged).map(|text| Self::parse(&text)))
    }

    pub fn borrowed(&self) -> Request<'_> {
        Request { messages: self.messages.iter().map(Box::as_ref).collect(), ..self.head.clone() }
    }
}

impl Exchange {
    /// `None` for traffic other than a `POST` to the Messages API.
    pub fn of_pair(pair: &Fields) -> Option<Self> {
        let [request, response] = ["request", "response"].map(|side| pair.get(side).map(Raw::fields));
        let (request, response) = (request?, response.unwrap_or_default());
        let url = request.first_of(&["url", "uri", "path"]).and_then(Raw::text);
        let is_messages = url.is_none_or(|url| {
            url.split('?').next().is_some_and(|path| path.trim_end_matches('/').ends_with("/messages"))
        });
        let method = request.get("method").and_then(Raw::text);
        if !is_messages || method.is_some_and(|method| !method.eq_ignore_ascii_case("post")) {
            return None;
        }
        let sent_at = request.get("timestamp").or(pair.first_of(&["startedDateTime", "timestamp"])).and_then(time);
        let took = || pair.first_of(&["time", "duration_ms"])?.read::<f64>();
        let status = response.first_of(&["status_code", "status"]).map(|status| status.field("code").unwrap_or(status));
        // A pair may also be two bare bodies.
        let bare = |side, is_bare: bool| pair.get(side).filter(|_| is_bare);
        let events = || response.get("sse_events").filter(|events| events.get() != "[]").map(events_as_stream);
        Some(Self {
            request: request
                .first_of(&["parsed_body", "body", "postData"])
                .or(bare("request", request.has("messages")))
                .and_then(SavedRequest::of_body),
            betas: Settings::betas_in(header(&request, "anthropic-beta").as_deref()),
            sent_at,
            status: status.and_then(Raw::read),
            response: bare("response", response.has("type"))
                .map(|response| response.get().to_owned())
                .or_else(|| response.first_of(&["body_raw", "parsed_body", "body", "content"]).and_then(body))
                .or_else(events),
            answered_at: response.get("timestamp").and_then(time).or_else(|| Some(sent_at?.shifted(took()? as i64))),
            server_date: header(&response, "date").as_deref().and_then(Time::parse_http),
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
fn header(side: &Fields, name: &str) -> Option<String> {
    let headers = side.get("headers")?;
    let listed =
        headers.items().into_iter().filter_map(|header| Some((header.text_at("name")?, header.field("value")?)));
    let (_, value) = headers.fields().into_iter().chain(listed).find(|(key, _)| key.eq_ignore_ascii_case(name))?;
    Some(value.items().first().unwrap_or(&value).text()?.into_owned())
}

fn body(raw: &Raw) -> Option<String> {
    let wrapper = raw.fields();
    let Some(wrapped) = wrapper.first_of(&["string", "text", "base64_string"]) else {
        let is_empty_wrapper = wrapper.first_of(&["mimeType", "encoding"]).is_some();
        return (!is_empty_wrapper).then(|| raw.display().into_owned());
    };
    let text = wrapped.text()?;
    // Neither JSON nor an event stream is valid base64, and YAML has lost the tag that would say which this is.
    let decoded = text
        .starts_with(char::is_alphanumeric)
        .then(|| BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok());
    decoded.flatten().and_then(unpack).or_else(|| Some(text.into_owned()))
}

fn events_as_stream(events: &Raw) -> String {
    let frame =
        |event: &Raw| format!("data: {}\n\n", event.field("data").unwrap_or(event).display().replace('\n', " "));
    events.items().into_iter().map(frame).collect()
}
