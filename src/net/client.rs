//! One streamed request to the Messages API. Whether to retry is the engine's decision.

use std::time::Duration;

use bytes::Bytes;
use reqwest::{
    Url,
    header::{HeaderMap, HeaderValue},
};
use tokio::{sync::OnceCell, time::timeout};

use super::{ServerDate, date_of, describe_error, http_client};
use crate::{
    secrets,
    wire::{ApiError, Assembled, Assembler, DraftChange, Raw, RawExt, Reply, SseDecoder, gunzip},
};

const API_VERSION: &str = "2023-06-01";
const HEADERS_TIMEOUT: Duration = Duration::from_secs(600);
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
pub(super) const MAX_RESPONSE_BYTES: usize = 256 << 20;

/// Where the API is: a base URL.
#[derive(Debug, Clone)]
pub struct Endpoint(Url);

impl Endpoint {
    pub fn parse(base: &str) -> Result<Self, String> {
        let url = Url::parse(base.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self).ok_or_else(|| "it must be a URL that starts with https:// or http://".to_owned())
    }

    pub fn from_env() -> Result<Self, String> {
        let base = std::env::var("ANTHROPIC_BASE_URL").ok().filter(|base| !base.trim().is_empty());
        Self::parse(base.as_deref().unwrap_or("https://api.anthropic.com"))
            .map_err(|why| format!("ANTHROPIC_BASE_URL: {why}"))
    }

    /// Only the path and query can be chosen, never the host.
    pub fn url(&self, path: &str, query: Option<&str>) -> Url {
        let mut url = self.0.clone();
        url.set_path(&format!("{}{path}", self.0.path().trim_end_matches('/')));
        url.set_query(query);
        url
    }
}

pub struct Credential(&'static str, HeaderValue);

impl Credential {
    pub fn key(key: &str) -> Option<Self> {
        Self::new("x-api-key", key)
    }

    pub fn from_env() -> Option<Self> {
        let variable =
            |name| std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        match variable("ANTHROPIC_API_KEY") {
            Some(key) => Self::key(&key),
            None => Self::new("authorization", &format!("Bearer {}", variable("ANTHROPIC_AUTH_TOKEN")?)),
        }
    }

    fn new(header: &'static str, value: &str) -> Option<Self> {
        let mut value = HeaderValue::from_str(value).ok()?;
        value.set_sensitive(true);
        Some(Self(header, value))
    }
}

pub struct Client {
    url: Url,
    credential: Credential,
    http: OnceCell<reqwest::Client>,
}

pub struct Answer {
    pub reply: Reply,
    pub date: Option<ServerDate>,
}

#[derive(Debug)]
pub enum SendError {
    Status {
        status: u16,
        error: ApiError,
        headers: HeaderMap,
    },
    Unreachable(String),
    /// The request may have been delivered.
    Interrupted(String),
}

impl From<reqwest::Error> for SendError {
    fn from(error: reqwest::Error) -> Self {
        if error.is_connect() || error.is_builder() {
            Self::Unreachable(describe_error(error))
        } else {
            Self::Interrupted(describe_error(error))
        }
    }
}

impl From<tokio::time::error::Elapsed> for SendError {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::Interrupted("the API stopped answering".into())
    }
}

impl Client {
    pub fn new(endpoint: &Endpoint, credential: Credential) -> Self {
        Self { url: endpoint.url("/v1/messages", None), credential, http: OnceCell::new() }
    }

    pub async fn send(
        &self,
        body: Bytes,
        betas: &[String],
        mut on_draft: impl FnMut(DraftChange),
    ) -> Result<Answer, SendError> {
        // Built here, so that the first screen does not wait for the system's certificates.
        let http = self.http.get_or_try_init(|| async { http_client(&self.url) }).await?;
        let mut request = http.post(self.url.clone()).header(self.credential.0, &self.credential.1).body(body);
        let user_agent = concat!("callscope/", env!("CARGO_PKG_VERSION"));
        for (name, value) in [
            ("content-type", "application/json"),
            ("anthropic-version", API_VERSION),
            ("user-agent", user_agent),
            ("accept-encoding", "identity"),
        ] {
            request = request.header(name, value);
        }
        if !betas.is_empty() {
            request = request.header("anthropic-beta", betas.join(","));
        }
        let mut response = timeout(HEADERS_TIMEOUT, request.send()).await??;
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let date = date_of(&response);
        if !response.status().is_success() || !header("content-type").is_some_and(|kind| kind.contains("event-stream"))
        {
            return Ok(Answer { reply: read_whole(response).await?, date });
        }

        let (mut decoder, mut assembler, mut reply, mut received) =
            (SseDecoder::default(), Assembler::default(), None, 0);
        let mut emit = |assembled| match assembled {
            Assembled::Draft(change) => on_draft(change),
            // A second reply spliced into the stream replaces only a broken first one.
            Assembled::Reply(next) if reply.as_ref().is_none_or(|first: &Reply| first.breakage.is_some()) => {
                reply = Some(*next)
            }
            Assembled::Reply(_) => {}
        };
        // An event that is not valid marks the reply as broken, which is all that needs doing.
        let mut on_data = |data: &str| drop(assembler.push(&secrets::scrub(data), &mut emit));
        while let Ok(Ok(Some(chunk))) = timeout(IDLE_TIMEOUT, response.chunk()).await {
            received += chunk.len();
            if received > MAX_RESPONSE_BYTES {
                break;
            }
            decoder.push(&chunk, &mut on_data);
        }
        decoder.finish(&mut on_data);
        assembler.finish(&mut emit);
        let reply = reply.ok_or_else(|| SendError::Interrupted("the stream ended before any reply".into()))?;
        Ok(Answer { reply, date })
    }
}

/// An error, or the unstreamed reply that some gateways give.
async fn read_whole(mut response: reqwest::Response) -> Result<Reply, SendError> {
    let mut bytes = Vec::new();
    while let Some(chunk) = timeout(IDLE_TIMEOUT, response.chunk()).await??.filter(|_| bytes.len() < MAX_RESPONSE_BYTES)
    {
        bytes.extend_from_slice(&chunk);
    }
    let bytes = gunzip(bytes).unwrap_or_default();
    let body = String::from_utf8_lossy(&bytes);
    let body = secrets::scrub(&body);
    let message = serde_json::from_str::<&Raw>(&body)
        .ok()
        .filter(|json| response.status().is_success() && json.field("content").is_some());
    message.and_then(|message| Reply::of(message).ok()).ok_or_else(|| SendError::Status {
        status: response.status().as_u16(),
        error: ApiError::of_response(&body),
        headers: response.headers().clone(),
    })
}
