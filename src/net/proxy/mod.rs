//! The proxy's HTTP side. It moves bytes, tells the runtime what it sees, and asks before it lets
//! a body with `messages` out or a call in. It has no credentials of its own.

mod batch;
mod exchange;
mod pace;
mod passage;
mod relay;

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
pub use batch::UNGATED_BATCH;
use bytes::Bytes;
use exchange::Exchange;
use futures_util::{StreamExt, future, stream};
pub use pace::Pace;
pub use passage::Hold;
pub use relay::Relay;
use tokio::sync::{mpsc, oneshot};

use super::{
    Endpoint, Loopback, ServerDate, describe_error, error_response, http_client, read_body, server::unreadable_body,
};
use crate::wire::{ApiError, DraftChange, MAX_REQUEST_BYTES, Reply, Settings};

/// Tells one request from another until the runtime has given it a thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Ticket(pub u32);

pub enum Traffic {
    /// May this leave? `ticket` is set for a request to the model.
    Request {
        ticket: Option<Ticket>,
        body: Bytes,
        betas: Vec<String>,
        /// The client does not say that this is its first try.
        may_be_retry: bool,
        answer: oneshot::Sender<Admission>,
    },
    /// With no gates, a request to the model has left already, in these pieces.
    Forwarded {
        ticket: Ticket,
        pieces: Vec<Bytes>,
        betas: Vec<String>,
    },
    /// A request was too large or cut short, and did not leave.
    Unreadable,
    Draft(Ticket, DraftChange),
    /// With `verdict`, the response is held until that says whether its calls may go to the program.
    Replied {
        ticket: Ticket,
        reply: Box<Reply>,
        date: Option<ServerDate>,
        verdict: Option<oneshot::Sender<Result<(), String>>>,
    },
    /// The client has stopped waiting for a response that is held.
    ClientLeft(Ticket),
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
        let server = Loopback::start(port, move |request| proxy.clone().handle(request));
        Ok((pace::start_traffic_thread()?.spawn(server).await??, receiver))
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
            let upload = reqwest::Body::wrap_stream(body.into_data_stream());
            return pass_through(self.streamed_request(&parts, upload), false).await;
        }
        let to_model = parts.method == Method::POST && parts.uri.path().trim_end_matches('/').ends_with("/v1/messages");
        let ticket = to_model.then(|| Ticket(self.tickets.fetch_add(1, Ordering::Relaxed)));
        let betas = Settings::betas_in(header("anthropic-beta"));
        let mut farewell = ticket.map(|ticket| Farewell(self.clone(), ticket, "The client gave up.".into()));
        if let Some(farewell) = farewell.take_if(|_| !self.gated) {
            return self.record(&parts, body, betas, farewell).await;
        }
        let body = match read_body(body).await {
            Ok(body) => body,
            Err(refusal) => return self.note_unreadable(refusal),
        };
        let admission = if !self.gated || (body.is_empty() && !to_model && !batch::asks_for_results(&parts)) {
            Admission::Forward { body, relay: Relay::default(), hold: Hold::Never }
        } else if header("content-encoding").is_some_and(|encoding| encoding != "identity") {
            Admission::Refuse(415, "callscope cannot check a compressed request. Send it plain.".into())
        } else {
            let (answer, admission) = oneshot::channel();
            let may_be_retry = header("x-stainless-retry-count") != Some("0");
            self.tell(Traffic::Request { ticket, body, betas, may_be_retry, answer });
            admission.await.unwrap_or(Admission::Refuse(403, "callscope quit while it held this request.".into()))
        };
        match (admission, farewell) {
            (Admission::Refuse(status, why), _) => error_response(status, &why),
            (Admission::Attach(relay), _) => relay.response().await,
            (Admission::Forward { body, hold, .. }, None) => {
                let refuses_calls = hold == Hold::Always && batch::asks_for_results(&parts);
                pass_through(self.upstream_request(&parts, body.into()), refuses_calls).await
            }
            (Admission::Forward { body, relay, hold }, Some(farewell)) => {
                let response = relay.response();
                tokio::spawn(Exchange { relay, hold, farewell }.run(self.upstream_request(&parts, body.into()).send()));
                response.await
            }
        }
    }

    /// With no gate to wait for, each piece of the request goes on as it arrives.
    async fn record(&self, parts: &Parts, body: Body, betas: Vec<String>, farewell: Farewell) -> Response {
        let (feed, mut fed) = mpsc::unbounded_channel();
        let fed = reqwest::Body::wrap_stream(stream::poll_fn(move |context| fed.poll_recv(context)));
        let request = self.streamed_request(parts, fed);
        let ticket = farewell.1;
        let read = async move {
            let (mut body, mut pieces, mut size) = (body.into_data_stream(), Vec::new(), 0);
            while let Some(piece) = body.next().await {
                size += piece.as_ref().map_or(0, Bytes::len);
                let piece = piece.ok().filter(|_| size <= MAX_REQUEST_BYTES);
                // An error breaks the request off, so that upstream never takes a part for the whole.
                drop(feed.send(piece.clone().ok_or("the request was cut short")));
                pieces.push(piece.ok_or_else(unreadable_body)?);
            }
            self.tell(Traffic::Forwarded { ticket, pieces, betas });
            Ok(())
        };
        let answer = match future::try_join(read, async { Ok(request.send().await) }).await {
            Ok(((), answer)) => answer,
            Err(refusal) => return self.note_unreadable(refusal),
        };
        let relay = Relay::default();
        let response = relay.response();
        tokio::spawn(Exchange { relay, hold: Hold::Never, farewell }.run(future::ready(answer)));
        response.await
    }

    fn note_unreadable(&self, refusal: Response) -> Response {
        self.tell(Traffic::Unreadable);
        refusal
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

    /// For a body that goes on as it comes, and so keeps its length.
    fn streamed_request(&self, parts: &Parts, body: reqwest::Body) -> reqwest::RequestBuilder {
        let length = parts.headers.get(header::CONTENT_LENGTH).map(|length| (header::CONTENT_LENGTH, length.clone()));
        self.upstream_request(parts, body).headers(length.into_iter().collect())
    }
}

async fn pass_through(request: reqwest::RequestBuilder, refuses_calls: bool) -> Response {
    match request.send().await {
        Ok(response) if refuses_calls => batch::without_calls(response).await,
        Ok(response) => (response.status(), end_to_end(response.headers()), Body::from_stream(response.bytes_stream()))
            .into_response(),
        Err(error) => error_response(502, &unreachable(error)),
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
