//! Reading upstream's answer to one request, and passing it on as far as the run gate allows.

use std::{future::poll_fn, task::Poll, time::Instant};

use axum::{body::Body, http::header};
use bstr::ByteSlice;
use bytes::{Bytes, BytesMut};
use tokio::sync::oneshot;

use super::{Farewell, Hold, Pace, Relay, Traffic, end_to_end, unreachable};
use crate::{
    net::client::MAX_RESPONSE_BYTES,
    wire::{ApiError, Assembled, Assembler, Breakage, CallKind, DraftChange, Kind, Raw, Reply, SseDecoder, unpack},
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

    /// Reports as much of a reply as came before its client left.
    async fn report_unheard(&self, mut assembler: Assembler, date: Option<(String, jiff::Timestamp)>) -> Ending {
        let mut reply = None;
        assembler.finish(&mut |assembled| reply = assembled.into_reply());
        if let Some(reply) = reply {
            self.report(Reply { breakage: Some(Breakage::ClientLeft), ..reply }, date, false).await?;
        }
        Err((502, "The client gave up.".into()))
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
        let body = read_whole(response).await?;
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
        let relay = self.relay.clone();
        let mut client_left = std::pin::pin!(relay.client_left());
        let (mut passable, mut events, mut burst, mut pace) = (0, 0, 1, Pace::default());
        while open {
            let chunk = tokio::select! {
                biased;
                chunk = response.chunk(), if passable < burst => chunk.ok().flatten().filter(|_| received < MAX_RESPONSE_BYTES),
                () = others_have_run(), if passable > 0 => {
                    self.relay.pass(&unsent.split_to(passable));
                    pace.note(events, Instant::now());
                    burst = burst.max(passable * 2).min(BURST_BYTES);
                    (read, passable, events) = (read - passable, 0, 0);
                    continue;
                }
                () = &mut client_left, if !held && replies.is_empty() => return self.report_unheard(assembler, date).await,
            };
            open = chunk.is_some();
            received += chunk.as_ref().map_or(0, Bytes::len);
            unsent.extend_from_slice(chunk.as_deref().unwrap_or_default());

            let mut emit = |assembled, held: &mut bool| match assembled {
                Assembled::Reply(reply) => replies.push(*reply),
                Assembled::Draft(change) => {
                    *held |= matches!(&change, DraftChange::Opened { block, .. } if self.must_hold(&block.summary));
                    if self.farewell.0.drafts {
                        self.farewell.0.tell(Traffic::Draft(self.farewell.1, change));
                    }
                }
            };
            for line in unsent[read..].lines_with_terminator() {
                decoder.push(line, &mut |data| drop(assembler.push(data, &mut |assembled| emit(assembled, &mut held))));
                read += line.len();
                if !held && decoder.is_between_events() {
                    (passable, events) = (read, events + 1);
                }
            }
            if !open {
                decoder.finish(&mut |data| drop(assembler.push(data, &mut |assembled| emit(assembled, &mut held))));
                passable = if held || assembler.is_open() { passable } else { read };
                assembler.finish(&mut |assembled| emit(assembled, &mut held));
            }
            if held {
                self.relay.hold();
            }
        }
        self.relay.pass(&unsent.split_to(passable));
        let cut = (502, "Upstream's stream ended before the reply did.".to_owned());
        let (spliced, Some(reply)) = (replies.len() > 1, replies.pop()) else { return Err(cut) };
        let ended_early = reply.breakage == Some(Breakage::EndedEarly);
        // The calls of a broken reply never reach a gate, so they cannot be let through.
        if held && (spliced || reply.breakage.is_some()) {
            let why = if let Some(Breakage::Error(error)) = &reply.breakage {
                (error.status(), error.message.clone())
            } else {
                cut
            };
            self.report(reply, date, false).await?;
            return Err(why);
        }
        self.report(reply, date, held).await?;
        if ended_early {
            return Err(cut);
        }
        self.relay.pass(&unsent);
        Ok(())
    }
}
