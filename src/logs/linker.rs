//! The ordered step of reading: items become events. It holds what spans items, such as an open
//! stream or the conversations seen so far.

use std::{collections::HashSet, fmt};

use bstr::ByteSlice;

use super::{
    formats::{Item, describe, exchange::Exchange},
    seen::SeenLines,
};
use crate::{
    session::{
        Event, ExchangeId, Failure, NewMessage, Problem, Record, ThreadId, Threader, Time,
        check::{Checker, Finding},
    },
    wire::{ApiError, Assembled, Assembler, Block, Breakage, IdKey, Raw, RawExt, Reply, Request, Role, SseDecoder},
};

#[derive(Debug, Clone, Copy)]
pub enum Place {
    Line(u64),
    Item(usize),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Line(number) => write!(f, "line {number}"),
            Self::Item(number) => write!(f, "item {number}"),
        }
    }
}

#[derive(Default)]
pub struct Linker {
    pub records: Vec<Record>,
    pub fatal: Option<String>,
    pub first_problem: Option<Problem>,
    /// Whether anything at all was understood.
    pub understood: bool,
    /// The log is being followed, so a reply is worth showing before it is whole.
    pub shows_drafts: bool,
    decoder: SseDecoder,
    assembler: Assembler,
    threader: Threader,
    seen_lines: SeenLines,
    seen_replies: HashSet<IdKey>,
    /// Bare messages make one history, together with the replies among them.
    history: Option<Checker>,
    /// Where replies go that come with no request of their own.
    thread: ThreadId,
    exchanges: u32,
}

impl Linker {
    pub fn link(&mut self, item: Item, place: Place) {
        match item {
            Item::Record(record) => self.records.push(record),
            Item::Line(id, record) => self.records.extend(self.seen_lines.insert(id, record.at).then_some(record)),
            Item::Message(role, blocks) => self.bare_message(role, blocks),
            Item::Reply(reply) => self.reply(*reply, None, 0),
            Item::StreamEvent(data) => return self.stream_event(&data, place, None, 0),
            Item::StreamLines(lines) => return self.stream_lines(&lines, place),
            Item::Exchange(exchange) => self.exchange(&exchange, place),
            Item::Problem(what) => return self.problem(place, what),
            Item::Remark(what) => {
                return self.emit(None, Event::Damaged(Problem { place: place.to_string(), what, lost: false }));
            }
            Item::Fatal(why) => self.fatal = Some(why),
        }
        self.understood = true;
    }

    /// The log has ended.
    pub fn finish(&mut self, place: Place) {
        std::mem::take(&mut self.decoder).finish(&mut |data| self.stream_event(data, place, None, 0));
        self.end_stream(None);
        let findings = self.history.take().map(|mut history| history.take_findings(None));
        self.report(None, findings.unwrap_or_default());
    }

    fn emit(&mut self, at: Option<Time>, event: Event) {
        self.records.push(Record { at, thread: self.thread, event });
    }

    fn report(&mut self, at: Option<Time>, findings: Vec<Finding>) {
        if !findings.is_empty() {
            self.emit(at, Event::Findings(findings));
        }
    }

    fn problem(&mut self, place: Place, what: String) {
        let problem = Problem { place: place.to_string(), what, lost: true };
        self.first_problem.get_or_insert_with(|| problem.clone());
        self.emit(None, Event::Damaged(problem));
    }

    fn bare_message(&mut self, role: Role, blocks: Vec<Block>) {
        self.end_stream(None);
        self.history.get_or_insert_default().message(role, &blocks);
        let id = self.threader.add(self.thread, role, &blocks, false);
        self.emit(None, Event::Message(NewMessage::new(Some(id), role, blocks)));
    }

    fn stream_lines(&mut self, lines: &str, first: Place) {
        let mut decoder = std::mem::take(&mut self.decoder);
        for (line, later) in lines.as_bytes().lines_with_terminator().zip(0..) {
            let place = if let Place::Line(number) = first { Place::Line(number + later) } else { first };
            decoder.push(line, &mut |data| self.stream_event(data, place, None, 0));
        }
        self.decoder = decoder;
    }

    fn stream_event(&mut self, data: &str, place: Place, at: Option<Time>, skew_ms: i64) {
        let mut replies = Vec::new();
        let was_open = self.assembler.is_open();
        let pushed = self.assembler.push(data, &mut |assembled| match assembled {
            Assembled::Reply(reply) => replies.push(*reply),
            Assembled::Draft(change) if self.shows_drafts => {
                self.records.push(Record { at, thread: self.thread, event: Event::Draft(change) })
            }
            Assembled::Draft(_) => {}
        });
        match pushed {
            Err(error) => self.problem(place, describe(&error)),
            Ok(()) if was_open || self.assembler.is_open() || !replies.is_empty() => self.understood = true,
            Ok(()) if data.contains("\"ping\"") => {}
            Ok(()) => self.problem(place, "this is no part of any response".into()),
        }
        replies.into_iter().for_each(|reply| self.reply(reply, at, skew_ms));
    }

    fn end_stream(&mut self, at: Option<Time>) {
        let mut replies = Vec::new();
        self.assembler.finish(&mut |assembled: Assembled| replies.extend(assembled.into_reply()));
        replies.into_iter().for_each(|reply| self.reply(reply, at, 0));
    }

    fn reply(&mut self, reply: Reply, at: Option<Time>, skew_ms: i64) {
        let flaw = Failure::of_reply(&reply);
        let bodies: Vec<_> = reply.content.iter().filter_map(Block::inline).map(|body| body.get()).collect();
        let identity = reply.info.id.as_ref().map(|id| IdKey::of((id, bodies)));
        let is_repeat = identity.is_some_and(|identity| !self.seen_replies.insert(identity));
        if let (Some(Breakage::Error(error)), None) = (&reply.breakage, &reply.info.id) {
            return self.fail(at, error.status(), error);
        }
        if let Some(history) = self.history.as_mut().filter(|_| flaw.is_none()) {
            history.message(Role::Assistant, &reply.content);
        }
        let id = self.threader.add(self.thread, Role::Assistant, &reply.content, flaw.is_some());
        let mut message = NewMessage { skew_ms, ..NewMessage::of_reply(Some(id), reply, flaw.is_some()) };
        // The same response saved twice is paid for once.
        message.reply.take_if(|_| is_repeat);
        self.emit(at, Event::Message(message));
        flaw.into_iter().for_each(|flaw| self.emit(at, Event::RequestFailed(flaw.into())));
    }

    fn fail(&mut self, at: Option<Time>, status: u16, error: &ApiError) {
        self.report(at, Finding::of_refusal(status, error).into_iter().collect());
        self.emit(at, Event::RequestFailed(Failure::of_refusal(status, error).into()));
    }

    fn exchange(&mut self, exchange: &Exchange, place: Place) {
        self.end_stream(None);
        let (sent_at, answered_at) = (exchange.sent_at, exchange.answered_at.or(exchange.server_date));
        match &exchange.request {
            Some(Ok(request)) => {
                let mut request = request.borrowed();
                request.settings.betas.clone_from(&exchange.betas);
                self.request(&request, exchange);
            }
            Some(Err(error)) => self.problem(place, format!("the request's body: {}", describe(error))),
            None => {}
        }
        let skew_ms = sent_at
            .zip(exchange.server_date)
            .map_or(0, |(sent, date)| date.skew_from(sent, answered_at.unwrap_or(sent)));
        let body = exchange.response.as_deref().unwrap_or_default().trim_start();
        let json = serde_json::from_str::<&Raw>(body).ok();
        match (exchange.status.filter(|status| *status >= 300), json) {
            (Some(status), _) => self.fail(answered_at, status, &ApiError::of_response(body)),
            (None, Some(json)) if json.field("content").is_some() => match Reply::of(json) {
                Ok(reply) => self.reply(reply, answered_at, skew_ms),
                Err(error) => self.problem(place, format!("the response's body: {}", describe(&error))),
            },
            (None, Some(json)) => {
                let events = if json.is_array() { json.items() } else { vec![json] };
                events.into_iter().for_each(|event| self.stream_event(event.get(), place, answered_at, skew_ms));
            }
            (None, None) if body.is_empty() && exchange.status.is_some() => {
                self.problem(place, "the response's body was not recorded".into())
            }
            (None, None) => {
                let (mut decoder, mut is_stream) = (SseDecoder::default(), false);
                let mut on_data = |data: &str| {
                    is_stream = true;
                    self.stream_event(data, place, answered_at, skew_ms);
                };
                decoder.push(body.as_bytes(), &mut on_data);
                decoder.finish(&mut on_data);
                if !is_stream && !body.is_empty() {
                    self.problem(
                        place,
                        "the response's body is cut short, or is neither JSON nor an event stream".into(),
                    );
                }
            }
        }
        self.end_stream(answered_at);
        self.threader.release(self.thread);
    }

    fn request(&mut self, request: &Request, exchange: &Exchange) {
        let (at, events);
        (at, (self.thread, events)) = (exchange.sent_at, self.threader.request(request));
        events.into_iter().for_each(|event| self.emit(at, event));
        // What the API accepted needs no second opinion.
        if exchange.status.map_or(exchange.response.is_none(), |status| status == 400) {
            self.report(at, request.check());
        }
        if exchange.status.is_some() || exchange.response.is_some() {
            self.exchanges += 1;
            self.emit(at, Event::RequestSent { exchange: ExchangeId(self.exchanges) });
        }
    }
}
