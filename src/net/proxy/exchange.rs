//! Reading upstream's answer to one request, and passing it on as far as the run gate allows.

use std::{future::poll_fn, task::Poll, time::Instant};

use axum::{body::Body, http::header};
use bytes::Bytes;
use tokio::sync::oneshot;

use super::{Farewell, Hold, Pace, Relay, Traffic, end_to_end, passage::Passage, unreachable};
use crate::{
    net::{ServerDate, client::MAX_RESPONSE_BYTES, date_of},
    wire::{ApiError, Breakage, Raw, Reply, unpack},
};

/// Events that have already arrived together are passed on together: the first by itself, and then
/// twice as much each time, up to about this much.
const BURST_BYTES: usize = 32 << 10;

/// Lets the connection's task run once. `yield_now` would also poll the system, for every event.
async fn others_have_run() {
    let mut polled = false;
    poll_fn(|context| match std::mem::replace(&mut polled, true) {
        true => Poll::Ready(()),
        false => {
            context.waker().wake_by_ref();
            Poll::Pending
        }
    })
    .await;
}

pub struct Exchange {
    pub relay: Relay,
    pub hold: Hold,
    pub(super) farewell: Farewell,
}

type Ending = Result<(), (u16, String)>;

pub(super) async fn read_whole(response: reqwest::Response) -> Result<Bytes, (u16, String)> {
    let body = axum::body::to_bytes(Body::from_stream(response.bytes_stream()), MAX_RESPONSE_BYTES).await;
    body.map_err(|error| (502, format!("callscope could not read upstream's answer: {error}")))
}

impl Exchange {
    pub async fn run(mut self, answer: impl Future<Output = reqwest::Result<reqwest::Response>>) {
        let ending = self.relay_response(answer.await).await;
        if let Err((_, why)) = &ending {
            self.farewell.2.clone_from(why);
        }
        self.relay.end(ending);
    }

    async fn relay_response(&mut self, answer: reqwest::Result<reqwest::Response>) -> Ending {
        let response = answer.map_err(|error| (502, unreachable(error)))?;
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let date = date_of(&response);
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
    async fn report(&self, reply: Reply, date: Option<ServerDate>, held: bool) -> Ending {
        let (sender, mut verdict) = oneshot::channel();
        let Farewell(proxy, ticket, _) = &self.farewell;
        proxy.tell(Traffic::Replied { ticket: *ticket, reply: reply.into(), date, verdict: held.then_some(sender) });
        if !held {
            return Ok(());
        }
        self.relay.hold();
        let verdict = tokio::select! {
            biased;
            verdict = &mut verdict => verdict,
            () = self.relay.client_left() => {
                proxy.tell(Traffic::ClientLeft(*ticket));
                verdict.await
            }
        };
        verdict.unwrap_or(Err("callscope quit while it held this response.".into())).map_err(|why| (403, why))
    }

    async fn relay_whole(&mut self, response: reqwest::Response, date: Option<ServerDate>) -> Ending {
        let (status, headers) = (response.status(), end_to_end(response.headers()));
        let body = read_whole(response).await?;
        let text = unpack(body.to_vec()).unwrap_or_default();
        let unstreamed = serde_json::from_str::<&Raw>(&text).ok().and_then(|json| Reply::of(json).ok());
        match unstreamed.or_else(|| Reply::of_stream(&text)) {
            _ if !status.is_success() => {
                self.farewell.0.tell(Traffic::Refused(self.farewell.1, status.as_u16(), ApiError::of_response(&text)))
            }
            Some(reply) => {
                let held = reply.content.iter().any(|block| self.hold.starts_at(&block.summary));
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

    async fn relay_stream(&self, mut response: reqwest::Response, date: Option<ServerDate>) -> Ending {
        let mut headers = end_to_end(response.headers());
        headers.remove(header::CONTENT_LENGTH);
        self.relay.start(response.status(), headers);
        let Farewell(proxy, ticket, _) = &self.farewell;
        let mut passage = Passage::new(self.hold, |change| {
            if proxy.drafts {
                proxy.tell(Traffic::Draft(*ticket, change));
            }
        });
        let mut client_left = std::pin::pin!(self.relay.client_left());
        let (mut received, mut burst, mut pace) = (0, 1, Pace::default());
        loop {
            tokio::select! {
                biased;
                chunk = response.chunk(), if passage.passable_bytes() < burst => {
                    let Some(chunk) = chunk.ok().flatten().filter(|_| received < MAX_RESPONSE_BYTES) else { break };
                    received += chunk.len();
                    passage.push(&chunk);
                    if passage.is_held() {
                        self.relay.hold();
                    }
                }
                () = others_have_run(), if passage.passable_bytes() > 0 => {
                    let (bytes, events) = passage.take_passable();
                    self.relay.pass(&bytes);
                    pace.note(events, Instant::now());
                    burst = burst.max(bytes.len() * 2).min(BURST_BYTES);
                }
                () = &mut client_left, if !passage.is_held() && !passage.has_reply() => {
                    if let Some(reply) = passage.abandon() {
                        self.report(Reply { breakage: Some(Breakage::ClientLeft), ..reply }, date, false).await?;
                    }
                    return Err((502, "The client gave up.".into()));
                }
            }
        }
        let replies = passage.finish();
        self.relay.pass(&passage.take_passable().0);
        self.judge_stream(replies, passage.is_held(), date).await?;
        self.relay.pass(&passage.into_rest());
        Ok(())
    }

    /// Whether the rest of a stream that has ended may go on.
    async fn judge_stream(&self, mut replies: Vec<Reply>, held: bool, date: Option<ServerDate>) -> Ending {
        let cut = (502, "Upstream's stream ended before the reply did.".to_owned());
        let (spliced, Some(reply)) = (replies.len() > 1, replies.pop()) else { return Err(cut) };
        // The calls of a broken reply never reach a gate, so they cannot be let through.
        let refusal = match &reply.breakage {
            Some(Breakage::Error(error)) if held => Some((error.status(), error.message.clone())),
            Some(Breakage::EndedEarly) => Some(cut),
            breakage => (held && (spliced || breakage.is_some())).then_some(cut),
        };
        self.report(reply, date, held && refusal.is_none()).await?;
        refusal.map_or(Ok(()), Err)
    }
}
