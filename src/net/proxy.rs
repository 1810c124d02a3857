//! The proxy's HTTP side. It moves bytes, tells the runtime what it sees, and asks before it lets
//! a body with `messages` out or a call in. It has no credentials of its own.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use axum::{
    body::Body,
    extract::Request,
    http::{HeaderMap, Method, header, request::Parts},
    response::{IntoResponse, Response},
};
use bytes::{Bytes, BytesMut};
use tokio::sync::{mpsc, oneshot};

use super::{
    Endpoint, Loopback, Relay, client::MAX_RESPONSE_BYTES, describe_error, error_response, http_client, read_body,
};
use crate::wire::{ApiError, Assembled, Assembler, CallKind, DraftChange, Kind, Raw, Reply, SseDecoder, unpack};

/// Tells one request from another until the runtime has given it a thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Ticket(pub u32);

pub enum Traffic {
    /// May this leave? `ticket` is set for a request to the model.
    Request {
        ticket: Option<Ticket>,
        body: Bytes,
        betas: Vec<String>,
        answer: Option<oneshot::Sender<Admission>>,
    },
    Draft(Ticket, DraftChange),
    /// With `verdict`, the response is held until that says whether its calls may go to the program.
    Replied {
        ticket: Ticket,
        reply: Box<Reply>,
        date: Option<(String, jiff::Timestamp)>,
        verdict: Option<oneshot::Sender<Result<(), String>>>,
    },
    Refused(Ticket, u16, ApiError),
    /// The exchange is over. If nothing above came for it, this is why.
    Ended(Ticket, String),
}

pub enum Admission {
    Forward {
        body: Bytes,
        relay: Relay,
        hold: Hold,
    },
    /// This is a retry, and here is the response that its first try got.
    Attach(Relay),
    Refuse(u16, String),
}

/// When a response's calls must wait for the run gate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hold {
    Never,
    /// The rules allow everything, but a call that follows failed code may be a repeat.
    AfterFailedCode,
    Always,
}

pub struct Interceptor {
    upstream: Endpoint,
    http: reqwest::Client,
    traffic: mpsc::UnboundedSender<Traffic>,
    gated: bool,
    /// Whether anyone is watching replies stream in.
    drafts: bool,
    tickets: AtomicU32,
}

/// Headers that describe one connection, not the message.
fn end_to_end(headers: &HeaderMap) -> HeaderMap {
    let mut headers = headers.clone();
    for name in [
        "connection",
        "keep-alive",
        "proxy-connection",
        "proxy-authorization",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
        "host",
        "expect",
    ] {
        headers.remove(name);
    }
    headers
}

impl Interceptor {
    pub async fn listen(
        port: u16,
        upstream: Endpoint,
        gated: bool,
        drafts: bool,
    ) -> io::Result<(Loopback, mpsc::UnboundedReceiver<Traffic>)> {
        let (traffic, receiver) = mpsc::unbounded_channel();
        let http = http_client(&upstream.url("/", None)).map_err(io::Error::other)?;
        let proxy = Arc::new(Self { upstream, http, traffic, gated, drafts, tickets: AtomicU32::new(0) });
        Ok((Loopback::start(port, move |request| proxy.clone().handle(request)).await?, receiver))
    }

    fn tell(&self, traffic: Traffic) {
        // The runtime is gone only when we are quitting, and then every question fails closed.
        drop(self.traffic.send(traffic));
    }

    /// If the client hangs up, the server drops this future, so a held request is never forwarded.
    async fn handle(self: Arc<Self>, request: Request) -> Response {
        let (parts, body) = request.into_parts();
        let header = |name| parts.headers.get(name).and_then(|value| value.to_str().ok());
        if header("via").is_some_and(|via| via.contains(&self.via())) {
            return error_response(508, "callscope's upstream is callscope itself. Set --upstream to the real API.");
        }
        if header("content-type").is_some_and(|kind| kind.starts_with("multipart/"))
            && !parts.uri.path().contains("/messages")
        {
            return self.pass_through(&parts, reqwest::Body::wrap_stream(body.into_data_stream())).await;
        }
        let body = match read_body(body).await {
            Ok(body) => body,
            Err(refusal) => return refusal,
        };
        let to_model = parts.method == Method::POST && parts.uri.path().trim_end_matches('/').ends_with("/v1/messages");
        let ticket = to_model.then(|| Ticket(self.tickets.fetch_add(1, Ordering::Relaxed)));
        let betas = header("anthropic-beta")
            .iter()
            .flat_map(|list| list.split(','))
            .map(|beta| beta.trim().to_owned())
            .collect();
        let farewell = ticket.map(|ticket| Farewell(self.clone(), ticket, "The client gave up.".into()));
        let admission = if !self.gated || body.is_empty() {
            if ticket.is_some() {
                self.tell(Traffic::Request { ticket, body: body.clone(), betas, answer: None });
            }
            Admission::Forward { body, relay: Relay::default(), hold: Hold::Never }
        } else if header("content-encoding").is_some_and(|encoding| encoding != "identity") {
            Admission::Refuse(415, "callscope cannot check a compressed request. Send it plain.".into())
        } else {
            let (answer, admission) = oneshot::channel();
            self.tell(Traffic::Request { ticket, body, betas, answer: Some(answer) });
            admission.await.unwrap_or(Admission::Refuse(403, "callscope quit while it held this request.".into()))
        };
        match (admission, farewell) {
            (Admission::Refuse(status, why), _) => error_response(status, &why),
            (Admission::Attach(relay), _) => relay.response().await,
            (Admission::Forward { body, .. }, None) => self.pass_through(&parts, body.into()).await,
            (Admission::Forward { body, relay, hold }, Some(farewell)) => {
                let response = relay.response();
                tokio::spawn(Exchange { relay, hold, farewell }.run(self.upstream_request(&parts, body.into())));
                response.await
            }
        }
    }

    fn via(&self) -> String {
        format!("1.1 callscope-{}", std::process::id())
    }

    fn upstream_request(&self, parts: &Parts, body: reqwest::Body) -> reqwest::RequestBuilder {
        let mut headers = end_to_end(&parts.headers);
        headers.remove(header::CONTENT_LENGTH);
        // So that events can be read as they pass.
        headers.insert(header::ACCEPT_ENCODING, header::HeaderValue::from_static("identity"));
        let request = self.http.request(parts.method.clone(), self.upstream.url(parts.uri.path(), parts.uri.query()));
        request.headers(headers).header(header::VIA, self.via()).body(body)
    }

    async fn pass_through(&self, parts: &Parts, body: reqwest::Body) -> Response {
        match self.upstream_request(parts, body).send().await {
            Ok(response) => {
                (response.status(), end_to_end(response.headers()), Body::from_stream(response.bytes_stream()))
                    .into_response()
            }
            Err(error) => error_response(502, &unreachable(error)),
        }
    }
}

fn unreachable(error: reqwest::Error) -> String {
    format!("callscope got no answer from upstream: {}", describe_error(error))
}

/// Tells the runtime that an exchange is over, however it ends.
struct Farewell(Arc<Interceptor>, Ticket, String);

impl Drop for Farewell {
    fn drop(&mut self) {
        self.0.tell(Traffic::Ended(self.1, std::mem::take(&mut self.2)));
    }
}

struct Exchange {
    relay: Relay,
    hold: Hold,
    farewell: Farewell,
}

type Ending = Result<(), (u16, String)>;

impl Exchange {
    async fn run(mut self, request: reqwest::RequestBuilder) {
        let ending = self.relay_response(request).await;
        if let Err((_, why)) = &ending {
            self.farewell.2.clone_from(why);
        }
        self.relay.end(ending);
    }

    async fn relay_response(&mut self, request: reqwest::RequestBuilder) -> Ending {
        let response = request.send().await.map_err(|error| (502, unreachable(error)))?;
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let date = header("date").map(|date| (date.to_owned(), jiff::Timestamp::now()));
        let is_plain = header("content-encoding").is_none_or(|encoding| encoding == "identity");
        if response.status().is_success()
            && is_plain
            && header("content-type").is_some_and(|kind| kind.contains("event-stream"))
        {
            self.relay_stream(response, date).await
        } else {
            self.relay_whole(response, date).await
        }
    }

    /// Reports a reply. If it is `held`, waits for the verdict on its calls.
    async fn report(&self, reply: Reply, date: Option<(String, jiff::Timestamp)>, held: bool) -> Ending {
        let (sender, verdict) = oneshot::channel();
        let Farewell(proxy, ticket, _) = &self.farewell;
        proxy.tell(Traffic::Replied { ticket: *ticket, reply: reply.into(), date, verdict: held.then_some(sender) });
        if !held {
            return Ok(());
        }
        self.relay.hold();
        verdict.await.unwrap_or(Err("callscope quit while it held this response.".into())).map_err(|why| (403, why))
    }

    /// Whether holding starts at this block.
    fn must_hold(&mut self, block: &crate::wire::Summary) -> bool {
        if block.failed && self.hold == Hold::AfterFailedCode {
            self.hold = Hold::Always;
        }
        self.hold == Hold::Always && block.kind == Kind::Call(CallKind::Client)
    }

    async fn relay_whole(&mut self, response: reqwest::Response, date: Option<(String, jiff::Timestamp)>) -> Ending {
        let (status, headers) = (response.status(), end_to_end(response.headers()));
        let body = axum::body::to_bytes(Body::from_stream(response.bytes_stream()), MAX_RESPONSE_BYTES).await;
        let body = body.map_err(|error| (502, format!("callscope could not read upstream's answer: {error}")))?;
        let text = unpack(body.to_vec()).unwrap_or_default();
        let unstreamed = serde_json::from_str::<&Raw>(&text).ok().and_then(|json| Reply::of(json).ok());
        match unstreamed.or_else(|| Reply::of_stream(&text)) {
            _ if !status.is_success() => {
                self.farewell.0.tell(Traffic::Refused(self.farewell.1, status.as_u16(), ApiError::of_response(&text)))
            }
            Some(reply) => {
                let held = reply.content.iter().any(|block| self.must_hold(&block.summary));
                self.report(reply, date, held).await?;
            }
            None if self.hold == Hold::Always => {
                return Err((502, "callscope cannot read upstream's answer, so it cannot check its calls.".into()));
            }
            None => self.farewell.2 = "The answer was passed on, but could not be read.".into(),
        }
        self.relay.whole(status, headers, body);
        Ok(())
    }

    async fn relay_stream(
        &mut self,
        mut response: reqwest::Response,
        date: Option<(String, jiff::Timestamp)>,
    ) -> Ending {
        let mut headers = end_to_end(response.headers());
        headers.remove(header::CONTENT_LENGTH);
        self.relay.start(response.status(), headers);
        let (mut decoder, mut assembler, mut replies) = (SseDecoder::default(), Assembler::default(), Vec::new());
        // Only whole events are passed on, so that a ping or an error can follow any of them.
        let (mut unsent, mut read, mut received, mut held, mut open) = (BytesMut::new(), 0, 0, false, true);
        while open {
            let chunk = tokio::select! {
                chunk = response.chunk() => chunk.ok().flatten().filter(|_| received < MAX_RESPONSE_BYTES),
                () = self.relay.client_left(), if !held && replies.is_empty() => return Err((502, "The client gave up.".into())),
            };
            open = chunk.is_some();
            received += chunk.as_ref().map_or(0, Bytes::len);
            unsent.extend_from_slice(chunk.as_deref().unwrap_or_default());
            let mut passable = 0;
            let mut emit = |assembled, held: &mut bool| match assembled {
                Assembled::Reply(reply) => replies.push(*reply),
                Assembled::Draft(change) => {
                    *held |= matches!(&change, DraftChange::Opened { block, .. } if self.must_hold(&block.summary));
                    if self.farewell.0.drafts {
                        self.farewell.0.tell(Traffic::Draft(self.farewell.1, change));
                    }
                }
            };
            for line in unsent[read..].split_inclusive(|&byte| byte == b'\n') {
                decoder.push(line, &mut |data| drop(assembler.push(data, &mut |assembled| emit(assembled, &mut held))));
                read += line.len();
                if !held && decoder.is_between_events() {
                    passable = read;
                }
            }
            if !open {
                decoder.finish(&mut |data| drop(assembler.push(data, &mut |assembled| emit(assembled, &mut held))));
                passable = if held || assembler.is_open() { 0 } else { read };
                assembler.finish(&mut |assembled| emit(assembled, &mut held));
            }
            self.relay.pass(unsent.split_to(passable).freeze());
            read -= passable;
            if held {
                self.relay.hold();
            }
        }
        let cut = (502, "Upstream's stream ended before the reply did.".to_owned());
        let (spliced, Some(reply)) = (replies.len() > 1, replies.pop()) else { return Err(cut) };
        let ended_early = reply.breakage == Some(crate::wire::Breakage::EndedEarly);
        // The calls of a broken reply never reach a gate, so they cannot be let through.
        if held && (spliced || reply.breakage.is_some()) {
            self.report(reply, date, false).await?;
            return Err(cut);
        }
        self.report(reply, date, held).await?;
        if ended_early {
            return Err(cut);
        }
        self.relay.pass(unsent.freeze());
        Ok(())
    }
}
