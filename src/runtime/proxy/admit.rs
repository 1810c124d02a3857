//! The proxy's send gate: whether a body may leave, and with which edits.

use bytes::Bytes;
use tokio::sync::oneshot;

use super::{Open, Proxy, results::Original};
use crate::{
    engine::GateKind,
    net::{Admission, Hold, Relay, Ticket},
    runtime::now,
    session::{Event, ExchangeId, Record, Stage, ThreadId},
    wire::{Raw, RawExt, Request, ToolResult},
};

/// How many responses are kept for clients that may come back for them.
const MAX_KEPT_RESPONSES: usize = 64;
/// A larger request is checked only if the API refuses it.
const MAX_ALWAYS_CHECKED_BYTES: usize = 256 << 10;

pub struct Waiting {
    pub ticket: Option<Ticket>,
    pub body: Bytes,
    pub betas: Vec<String>,
    pub answer: oneshot::Sender<Admission>,
    /// The results that it has put before the send gate.
    pub shown: Vec<Original>,
}

/// The requests in a body: itself, and those of a batch.
fn requests_in(text: &str) -> serde_json::Result<Vec<Request<'_>>> {
    let request = Request::parse(text)?;
    let batch = request.settings.body.get("requests").and_then(|_| serde_json::from_str::<&Raw>(text).ok());
    let nested =
        batch.into_iter().flat_map(|batch| batch.items_at("requests")).filter_map(|entry| entry.field("params"));
    std::iter::once(Ok(request)).chain(nested.map(|params| Request::parse(params.get()))).collect()
}

impl Proxy {
    /// `None` while it has to wait.
    pub(super) fn admit(&mut self, waiting: &mut Waiting) -> Option<Admission> {
        let body = waiting.body.clone();
        if let Some(place) =
            self.relays.iter().position(|(sent, relay)| relay.awaits_client() && !relay.has_client() && *sent == body)
        {
            return Some(Admission::Attach(self.relays[place].1.clone()));
        }
        let Some((text, requests)) = str::from_utf8(&body).ok().and_then(|text| Some((text, requests_in(text).ok()?)))
        else {
            return Some(match memchr::memmem::find(&body, b"tool_result") {
                Some(_) => Admission::Refuse(
                    400,
                    "callscope cannot read this body as JSON, so it cannot check the results in it.".into(),
                ),
                None => Admission::Forward { body, relay: Relay::default(), hold: Hold::Always },
            });
        };
        for request in &requests {
            while let Some(message) = self.first_undecided(request) {
                match self.show_results(waiting, &body, text, request, message) {
                    Err(why) => return Some(Admission::Refuse(403, why)),
                    Ok(true) => self.settle(),
                    Ok(false) if self.engine.unattended => {
                        self.refused_for_want_of_a_person = true;
                        return Some(Admission::Refuse(
                            403,
                            "callscope: a result in this request needs a person's approval.".into(),
                        ));
                    }
                    Ok(false) => return None,
                }
            }
        }
        let messages: Vec<_> = requests.iter().flat_map(|request| request.messages.iter().copied()).collect();
        let edited = self.results.apply_edits(&self.ledger.session, &body, text, &messages);
        // A decision that is not on the disk could be forgotten, and its original sent next time.
        if !self.ledger.commit(Vec::new()) {
            return None;
        }
        let relay = Relay::default();
        if let Some(ticket) = waiting.ticket {
            self.results.settle(&self.ledger.session, &messages);
            self.open_exchange(ticket, edited.clone(), &waiting.betas);
            self.relays.retain(|(_, relay)| !relay.is_spent());
            self.relays.truncate(MAX_KEPT_RESPONSES);
            self.relays.push_front((body.clone(), relay.clone()));
        }
        Some(Admission::Forward { body: edited, relay, hold: self.hold() })
    }

    fn hold(&self) -> Hold {
        let session = &self.ledger.session;
        let all_pass =
            self.engine.policy.allows_all(GateKind::Run) && session.breakpoints.is_empty() && !session.has_suspects();
        if all_pass { Hold::AfterFailedCode } else { Hold::Always }
    }

    fn first_undecided(&mut self, request: &Request) -> Option<usize> {
        request.messages.iter().position(|message| {
            self.results
                .in_message(message)
                .iter()
                .any(|found| self.results.decision(&self.ledger.session, found).is_none())
        })
    }

    /// Puts a message's results before the send gate. Returns whether any was not there yet.
    fn show_results(
        &mut self,
        waiting: &mut Waiting,
        body: &Bytes,
        text: &str,
        request: &Request,
        index: usize,
    ) -> Result<bool, String> {
        let (message, mut any) = (request.messages[index], false);
        for found in self.results.in_message(message).iter() {
            let open_gate = |proxy: &Self| {
                let session = &proxy.ledger.session;
                let call = session.find_call(&found.call)?;
                let gate =
                    session.gates.get(call).filter(|gate| gate.stage.is_open() && gate.stage != Stage::Arrived)?;
                Some((call, gate.output.as_ref().map(|output| Original::of(&found.call, output))))
            };
            if self.results.decision(&self.ledger.session, found).is_some()
                || open_gate(self).is_some_and(|(_, at_gate)| at_gate == Some(found.original))
            {
                waiting.shown.push(found.original);
                continue;
            }
            if waiting.shown.contains(&found.original) {
                return Err(format!("callscope: another request has since answered {} differently.", found.call));
            }
            if open_gate(self).is_none() {
                // We never saw this call go out, or it was answered otherwise before.
                let before = self.results.apply_edits(&self.ledger.session, body, text, &request.messages[..index]);
                self.adopt_history(&before, request, index, &waiting.betas);
                self.results.settle(&self.ledger.session, &request.messages[..index]);
            }
            let (call, _) = open_gate(self).ok_or_else(|| {
                format!("callscope: the request has a result for {}, which is no call of the message before it. The API would refuse it too (unexpected-tool-use-id).", found.call)
            })?;
            let step = self.engine.result_arrived(
                &self.ledger.session,
                call,
                ToolResult::of_block(found.block(message)),
                now(),
            );
            self.ledger.record(step.records);
            waiting.shown.push(found.original);
            any = true;
        }
        waiting.shown.dedup();
        Ok(any)
    }

    /// Records the first `count` messages of a request, so that the calls in them have gates.
    fn adopt_history(&mut self, edited: &Bytes, original: &Request, count: usize, betas: &[String]) {
        let requests = str::from_utf8(edited).ok().and_then(|text| requests_in(text).ok()).unwrap_or_default();
        let Some(mut request) = requests
            .into_iter()
            .find(|request| request.messages.len() == original.messages.len() && request.settings == original.settings)
        else {
            return;
        };
        request.messages.truncate(count);
        while request.messages.pop_if(|message| message.text_at("role").as_deref() != Some("assistant")).is_some() {}
        let thread = self.record_request(request, betas);
        self.threader.release(thread);
        self.ledger.record(self.engine.let_through(&self.ledger.session, thread, now()).records);
    }

    fn record_request(&mut self, mut request: Request, betas: &[String]) -> ThreadId {
        (request.settings.betas, request.settings.call_timeout) = (betas.to_vec(), self.call_timeout);
        let (thread, events) = self.threader.request(&request);
        self.ledger.record(events.into_iter().map(|event| Record { at: Some(now()), thread, event }));
        thread
    }

    /// Journals a request that is on its way upstream.
    pub(super) fn open_exchange(&mut self, ticket: Ticket, body: Bytes, betas: &[String]) {
        let request = simdutf8::basic::from_utf8(&body).ok().and_then(|text| Request::parse(text).ok());
        let request = request.unwrap_or_default();
        let findings = if body.len() <= MAX_ALWAYS_CHECKED_BYTES { request.check() } else { Vec::new() };
        let thread = self.record_request(request, betas);
        if !findings.is_empty() {
            self.note(thread, Event::Findings(findings));
        }
        let pending = self.ledger.session.thread(thread).pending.clone();
        if pending
            .iter()
            .any(|&call| self.ledger.session.gates.get(call).is_some_and(|gate| gate.stage == Stage::Arrived))
        {
            self.ledger.record(self.engine.let_through(&self.ledger.session, thread, now()).records);
        }
        self.note(
            thread,
            Event::RequestSent { exchange: ExchangeId(self.ledger.session.last_exchange.0.saturating_add(1)) },
        );
        self.open.insert(ticket, Open { thread, body, sent_at: now() });
    }
}
