//! Putting a program's requests on record.

use bytes::Bytes;

use super::{Open, Proxy, results::Carrier};
use crate::{
    net::Ticket,
    runtime::now,
    session::{Event, ExchangeId, Stage, ThreadId},
    wire::{Raw, RawExt, Request},
};

/// A larger request is checked only if the API refuses it.
const MAX_ALWAYS_CHECKED_BYTES: usize = 256 << 10;

/// How many of a request's messages are on record, and in which thread.
#[derive(Clone, Copy, Default)]
pub(super) struct Adopted {
    thread: Option<ThreadId>,
    count: usize,
}

/// Empty if the body is no request.
pub(super) fn request_in(body: &[u8]) -> Request<'_> {
    simdutf8::basic::from_utf8(body).ok().and_then(|text| Request::parse(text).ok()).unwrap_or_default()
}

impl Proxy {
    /// Records a request's messages up to the last reply among `earlier`, so that the calls in that have gates.
    pub(super) fn adopt_history(
        &mut self,
        request: &Request,
        earlier: &[Carrier],
        adopted: &mut Adopted,
        betas: &[String],
    ) {
        let unrecorded = &earlier[adopted.count..];
        // Recording a result closes its gate, which until then holds the decision.
        self.results.settle(&self.ledger.session, unrecorded);
        let is_reply = |carrier: &Carrier| carrier.message.text_at("role").as_deref() == Some("assistant");
        let originals = &unrecorded[..unrecorded.iter().rposition(is_reply).map_or(0, |last| last + 1)];
        let parts_of_reply = originals.iter().rev().take_while(|message| is_reply(message)).count();
        let edit = |carrier: &Carrier| Raw::from_string(self.results.edited(&self.ledger.session, carrier)?).ok();
        let edits: Vec<_> = originals.iter().map(edit).collect();
        let messages = edits.iter().zip(originals).map(|(edit, original)| edit.as_deref().unwrap_or(original.message));
        let (settings, container) = (request.settings.clone(), request.container.clone());
        let part = Request { settings, messages: messages.collect(), container, stream: request.stream };
        let part = self.as_sent(part, betas);
        let (thread, events) = self.threader.adopt(adopted.thread, &part, parts_of_reply);
        self.note_all(thread, events);
        self.threader.release(thread);
        self.ledger.record(self.engine.let_through(&self.ledger.session, thread, now()).records);
        *adopted = Adopted { thread: Some(thread), count: adopted.count + originals.len() };
    }

    /// With the settings that are no part of a body.
    fn as_sent<'a>(&self, mut request: Request<'a>, betas: &[String]) -> Request<'a> {
        (request.settings.betas, request.settings.call_timeout) = (betas.to_vec(), self.call_timeout);
        request
    }

    /// Journals a request that is on its way upstream.
    pub(super) fn open_exchange(&mut self, ticket: Ticket, body: &Bytes, request: Request, betas: &[String]) {
        let findings = if body.len() <= MAX_ALWAYS_CHECKED_BYTES { request.check() } else { Vec::new() };
        let (thread, events) = self.threader.request(&self.as_sent(request, betas));
        self.note_all(thread, events);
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
        self.open.insert(ticket, Open { thread, body: body.clone(), sent_at: now() });
    }
}
