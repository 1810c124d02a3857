//! The proxy's send gate: whether a body may leave, and with which edits.

use std::{collections::HashSet, ops::ControlFlow};

use bytes::Bytes;
use tokio::sync::oneshot;

use super::{
    Proxy,
    requests::{Adopted, request_in},
    results::{Carrier, Found, Original},
};
use crate::{
    engine::GateKind,
    net::{Admission, Hold, Relay, Ticket, UNGATED_BATCH},
    runtime::now,
    session::{CallIx, Gate, Session, Stage},
    wire::{Raw, RawExt, Request, ToolResult},
};

/// How many responses are kept for clients that may come back for them.
const MAX_KEPT_RESPONSES: usize = 64;

pub struct Waiting {
    pub ticket: Option<Ticket>,
    pub body: Bytes,
    pub betas: Vec<String>,
    pub answer: oneshot::Sender<Admission>,
    /// The results that it has before the send gate.
    pub shown: HashSet<Original>,
}

/// The requests in a body: itself, and those of a batch.
fn requests_in(text: &str) -> serde_json::Result<Vec<Request<'_>>> {
    let request = Request::parse(text)?;
    let batch = request.settings.body.get("requests").and_then(|_| serde_json::from_str::<&Raw>(text).ok());
    let nested =
        batch.into_iter().flat_map(|batch| batch.items_at("requests")).filter_map(|entry| entry.field("params"));
    std::iter::once(Ok(request)).chain(nested.map(|params| Request::parse(params.get()))).collect()
}

fn open_gate<'a>(session: &'a Session, result: &Found) -> Option<(CallIx, &'a Gate)> {
    let call = session.find_call(&result.call)?;
    Some((call, session.gates.get(call).filter(|gate| gate.stage.is_open() && gate.stage != Stage::Arrived)?))
}

impl Proxy {
    /// `None` while it has to wait.
    pub(super) fn admit(&mut self, waiting: &mut Waiting) -> Option<Admission> {
        let body = waiting.body.clone();
        waiting.shown.clear();
        let is_retry = |(sent, relay): &&(Bytes, Relay)| relay.awaits_client() && !relay.has_client() && *sent == body;
        if let Some((_, relay)) = waiting.ticket.and_then(|_| self.relays.iter().find(is_retry)) {
            return Some(Admission::Attach(relay.clone()));
        }
        let text = simdutf8::basic::from_utf8(&body).ok();
        let Some((text, mut requests)) = text.and_then(|text| Some((text, requests_in(text).ok()?))) else {
            let hold = if body.is_empty() { self.hold() } else { Hold::Always };
            return Some(match memchr::memmem::find(&body, b"tool_result") {
                Some(_) => Admission::Refuse(
                    400,
                    "callscope cannot read this body as JSON, so it cannot check the results in it.".into(),
                ),
                None => Admission::Forward { body, relay: Relay::default(), hold },
            });
        };
        // The SDKs fetch a batch's results from the address that upstream names, and not through us.
        if self.hold() == Hold::Always && requests[1..].iter().any(|request| request.settings.has_client_tools()) {
            return Some(Admission::Refuse(403, UNGATED_BATCH.into()));
        }
        let (mut messages, mut last) = (Vec::new(), 0);
        for request in &requests {
            // A batch may answer one call in several ways, and each takes over the gate of the one before.
            self.results.settle(&self.ledger.session, &messages[last..]);
            last = messages.len();
            messages.extend(request.messages.iter().map(|message| self.results.in_message(message)));
            if let ControlFlow::Break(refusal) = self.decide_results(waiting, request, &messages[last..]) {
                return refusal.map(|why| Admission::Refuse(403, why));
            }
        }
        // Within one request, too, a repeated id can cost an earlier result its decision.
        if !messages.iter().all(|message| self.results.are_decided(&self.ledger.session, message)) {
            return Some(Admission::Refuse(403, "callscope: this body answers one call in two ways.".into()));
        }
        let edited = self.results.edited_body(&self.ledger.session, text, &messages).map(Bytes::from);
        // A decision that is not on the disk could be forgotten, and its original sent next time.
        if !self.ledger.commit(Vec::new()) {
            return None;
        }
        let (relay, leaving) = (Relay::default(), edited.as_ref().unwrap_or(&body));
        if let Some(ticket) = waiting.ticket {
            self.results.settle(&self.ledger.session, &messages);
            let request = edited.as_deref().map_or_else(|| requests.swap_remove(0), request_in);
            self.open_exchange(ticket, leaving, request, &waiting.betas);
            self.relays.retain(|(_, relay)| !relay.is_spent());
            self.relays.truncate(MAX_KEPT_RESPONSES);
            self.relays.push_front((body.clone(), relay.clone()));
        }
        Some(Admission::Forward { body: leaving.clone(), relay, hold: self.hold() })
    }

    /// Goes through a request's results in order. Breaks at one that waits, or with why the request is refused.
    fn decide_results(
        &mut self,
        waiting: &mut Waiting,
        request: &Request,
        messages: &[Carrier],
    ) -> ControlFlow<Option<String>> {
        let mut adopted = Adopted::default();
        for (index, message) in messages.iter().enumerate() {
            while !self.results.are_decided(&self.ledger.session, message) {
                match self.show_results(waiting, request, &messages[..=index], &mut adopted) {
                    Err(why) => return ControlFlow::Break(Some(why)),
                    Ok(true) => self.settle(),
                    Ok(false) => {
                        self.refused_for_want_of_a_person |= self.engine.unattended;
                        let why = "callscope: a result in this request needs a person's approval.";
                        return ControlFlow::Break(self.engine.unattended.then(|| why.into()));
                    }
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn hold(&self) -> Hold {
        let session = &self.ledger.session;
        let all_pass =
            self.engine.policy.allows_all(GateKind::Run) && session.breakpoints.is_empty() && !session.has_suspects();
        if all_pass { Hold::AfterFailedCode } else { Hold::Always }
    }

    /// Puts the last message's results before the send gate. Returns whether any was not there yet.
    fn show_results(
        &mut self,
        waiting: &mut Waiting,
        request: &Request,
        messages: &[Carrier],
        adopted: &mut Adopted,
    ) -> Result<bool, String> {
        let Some((Carrier { message, results }, earlier)) = messages.split_last() else { return Ok(false) };
        let session = &self.ledger.session;
        let at_gate = |found: &Found| Some(Original::of(&found.call, open_gate(session, found)?.1.output.as_ref()?));
        let is_at_gate = |found: &Found| at_gate(found) == Some(found.original);
        let (shown, new): (Vec<_>, Vec<_>) =
            results.iter().partition(|found| self.results.decision(session, found).is_some() || is_at_gate(found));
        if let Some(found) = new.iter().find(|found| waiting.shown.contains(&found.original)) {
            return Err(format!("callscope: the request answers {} in two ways.", found.call));
        }
        waiting.shown.extend(shown.iter().map(|found| found.original));
        // An id has one gate, and an earlier request that is using it goes first.
        let is_in_use = |other: Original| self.waiting.iter().any(|earlier| earlier.shown.contains(&other));
        if new.iter().filter_map(|found| at_gate(found)).any(is_in_use) {
            return Ok(false);
        }
        if new.iter().any(|found| open_gate(session, found).is_none()) {
            // We never saw this call go out, or it was answered otherwise before.
            self.adopt_history(request, earlier, adopted, &waiting.betas);
        }
        for found in &new {
            let (call, _) = open_gate(&self.ledger.session, found).ok_or_else(|| {
                format!("callscope: the request has a result for {}, which is no call of the message before it. The API would refuse it too (unexpected-tool-use-id).", found.call)
            })?;
            let result = ToolResult::of_block(found.block(message));
            self.ledger.record(self.engine.result_arrived(&self.ledger.session, call, result, now()).records);
            waiting.shown.insert(found.original);
        }
        Ok(!new.is_empty())
    }
}
