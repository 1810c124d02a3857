//! One response on its way from upstream to a client of the proxy.
//!
//! The two ends are separate, so that a held response survives a client that gives up, and its
//! retry can pick it up from the first byte.
//!
//! What the SDKs do decides the shape: they retry when headers are late, so none are sent while an
//! unstreamed response is held; pings keep them waiting on a stream; and they take a stream that just
//! ends for a success, so one is never closed early without an `error` event.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    body::Body,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use tokio::{sync::watch, time::timeout};

use crate::{
    net::error_response,
    wire::{ApiError, sse_frame},
};

const PING_EVERY: Duration = Duration::from_secs(1);
const PING: &[u8] = b"event: ping\ndata: {\"type\": \"ping\"}\n\n";

#[derive(Default)]
struct State {
    head: Option<(StatusCode, HeaderMap)>,
    body: Vec<u8>,
    /// Until its own client has taken it up, it is nobody else's to have.
    claimed: bool,
    holding: bool,
    end: Option<Result<(), (u16, String)>>,
    delivered: bool,
}

#[derive(Clone, Default)]
pub struct Relay(Arc<watch::Sender<State>>);

impl Relay {
    pub(super) fn start(&self, status: StatusCode, headers: HeaderMap) {
        self.0.send_modify(|state| state.head = Some((status, headers)));
    }

    pub(super) fn pass(&self, events: &[u8]) {
        if !events.is_empty() {
            self.0.send_modify(|state| state.body.extend_from_slice(events));
        }
    }

    pub(super) fn hold(&self) {
        self.0.send_modify(|state| state.holding = true);
    }

    /// An unstreamed response, all at once.
    pub(super) fn whole(&self, status: StatusCode, headers: HeaderMap, body: Bytes) {
        if status.is_success() && !self.has_client() {
            self.hold();
        }
        self.0.send_modify(|state| {
            (state.head, state.body, state.end) = (Some((status, headers)), body.into(), Some(Ok(())))
        });
    }

    /// With an error, that is what the client gets in place of the rest.
    pub(super) fn end(&self, end: Result<(), (u16, String)>) {
        self.0.send_modify(|state| state.end = Some(end));
    }

    pub(super) async fn client_left(&self) {
        self.0.closed().await;
    }

    /// Whether a retry of its request should be given this, and not go upstream.
    pub fn awaits_client(&self) -> bool {
        let state = self.0.borrow();
        let is_unanswered = state.head.is_none() && state.end.is_none();
        state.claimed
            && !state.delivered
            && (state.holding || is_unanswered)
            && !matches!(state.end, Some(Err((500.., _))))
    }

    pub fn has_client(&self) -> bool {
        self.0.receiver_count() > 0
    }

    /// Whether it is over, with nothing left for a retry.
    pub fn is_spent(&self) -> bool {
        self.0.borrow().end.is_some() && !self.awaits_client()
    }

    /// Counts as a client from this call on, not from the first poll.
    pub fn response(&self) -> impl Future<Output = Response> + use<> {
        let (relay, mut state) = (self.clone(), self.0.subscribe());
        self.0.send_modify(|state| state.claimed = true);
        async move {
            let ready = state.wait_for(|state| state.head.is_some() || state.end.is_some()).await;
            let (head, end) = ready.map(|state| (state.head.clone(), state.end.clone())).unwrap_or_default();
            let Some((status, headers)) = head else {
                relay.0.send_modify(|state| state.delivered = true);
                let (status, why) = end.and_then(Result::err).unwrap_or((502, "callscope got no response.".into()));
                return error_response(status, &why);
            };
            let chunks = futures_util::stream::unfold((relay, state, Some(0)), |(relay, mut state, sent)| async move {
                let (chunk, sent) = relay.next_chunk(&mut state, sent?).await?;
                Some((Ok::<_, Infallible>(chunk), (relay, state, sent)))
            });
            (status, headers, Body::from_stream(chunks)).into_response()
        }
    }

    /// What follows the first `sent` bytes, and how many are sent then; `None` for that if it is the last.
    async fn next_chunk(&self, receiver: &mut watch::Receiver<State>, sent: usize) -> Option<(Bytes, Option<usize>)> {
        loop {
            let (chunk, end, holding) = {
                let state = receiver.borrow_and_update();
                (Bytes::copy_from_slice(&state.body[sent..]), state.end.clone(), state.holding)
            };
            // Marked with the last chunk: the server stops asking once it has `content-length` bytes.
            if end.is_some() {
                self.0.send_modify(|state| state.delivered = true);
            }
            match end {
                _ if !chunk.is_empty() => return Some((chunk.clone(), Some(sent + chunk.len()))),
                Some(Ok(())) => return None,
                Some(Err((status, why))) => {
                    return Some((sse_frame(&ApiError::body(ApiError::kind_of(status), &why)).into(), None));
                }
                None if !holding => receiver.changed().await.ok()?,
                None if timeout(PING_EVERY, receiver.changed()).await.is_err() => {
                    return Some((PING.into(), Some(sent)));
                }
                None => {}
            }
        }
    }
}
