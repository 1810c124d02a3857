//! A session made of another program's traffic.

mod admit;
mod requests;
mod results;

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use admit::Waiting;
use bytes::Bytes;
use futures_util::{FutureExt, future::LocalBoxFuture};
use requests::request_in;
use results::Results;
use tokio::sync::{mpsc, oneshot};

use super::{
    Handle, Ledger, Mode, Output, Program, SAVE_RETRY, Scene, news::skew_of, now, refuse_secrets, sleep_until,
};
use crate::{
    engine::{Command, Effect, Engine, Input, Rejected},
    net::{Admission, Loopback, Relay, Ticket, Traffic},
    process::OutputLine,
    session::{Cause, Decider, Event, Failure, NewMessage, Record, ThreadId, Threader, Time, check::Finding},
    wire::{Reply, Role, gunzip},
};

/// A large request that is only being recorded gets this long to leave, before reading it competes for a core.
const HEAD_START: Duration = Duration::from_millis(5);
const LARGE_REQUEST_BYTES: usize = 256 << 10;

type Verdict = oneshot::Sender<Result<(), String>>;

pub struct Proxy {
    pub ledger: Ledger,
    pub program: Program,
    pub output: Output,
    /// Something was refused that a person might have allowed.
    pub refused_for_want_of_a_person: bool,
    pub server: Loopback,
    engine: Engine,
    call_timeout: Option<u32>,
    traffic: mpsc::UnboundedReceiver<Traffic>,
    /// The next traffic, if it is to be heard only from this time.
    postponed: Option<(Traffic, Time)>,
    program_output: Option<mpsc::Receiver<OutputLine>>,
    program_exit: Option<LocalBoxFuture<'static, i32>>,
    threader: Threader,
    results: Results,
    /// Requests held at the send gate.
    waiting: Vec<Waiting>,
    open: HashMap<Ticket, Open>,
    /// Responses held at the run gate.
    verdicts: HashMap<ThreadId, (Ticket, Verdict)>,
    /// Recent responses, by the body that asked for them.
    relays: VecDeque<(Bytes, Relay)>,
}

/// A request that is upstream.
struct Open {
    thread: ThreadId,
    body: Bytes,
    sent_at: Time,
}

impl Proxy {
    pub fn new(
        ledger: Ledger,
        engine: Engine,
        call_timeout: Option<u32>,
        (server, traffic): (Loopback, mpsc::UnboundedReceiver<Traffic>),
    ) -> Self {
        let mut proxy = Self {
            threader: Threader::of(&ledger.session),
            results: Results::of(&ledger.session),
            program: Program::NotOurs,
            output: Output::default(),
            refused_for_want_of_a_person: false,
            postponed: None,
            program_output: None,
            program_exit: None,
            waiting: Vec::new(),
            open: HashMap::new(),
            verdicts: HashMap::new(),
            relays: VecDeque::new(),
            ledger,
            server,
            engine,
            call_timeout,
            traffic,
        };
        proxy.forget_held_responses();
        proxy
    }

    /// A response that an earlier process held was lost with it.
    fn forget_held_responses(&mut self) {
        let session = &self.ledger.session;
        let is_held = |call: &_| session.gates.get(*call).is_some_and(|gate| gate.stage.is_open() && !gate.started);
        let threads: Vec<_> = session
            .threads
            .iter()
            .filter(|(_, thread)| thread.pending.iter().any(is_held))
            .map(|(id, _)| *id)
            .collect();
        for thread in threads {
            self.note(thread, Event::Undelivered { why: "The proxy stopped while it held this response.".into() });
        }
    }

    pub fn watch_program(&mut self, output: Option<mpsc::Receiver<OutputLine>>, exit: LocalBoxFuture<'static, i32>) {
        (self.program, self.program_output, self.program_exit) = (Program::Running, output, Some(exit));
    }

    /// Whether a request is still on its way, or its end has not been heard.
    pub fn is_busy(&self) -> bool {
        !self.open.is_empty() || !self.traffic.is_empty() || self.postponed.is_some()
    }

    fn note(&mut self, thread: ThreadId, event: Event) {
        self.note_all(thread, [event]);
    }

    fn note_all(&mut self, thread: ThreadId, events: impl IntoIterator<Item = Event>) {
        self.ledger.record(events.into_iter().map(|event| Record { at: Some(now()), thread, event }));
    }

    fn hear(&mut self, traffic: Traffic) {
        let is_draft = matches!(traffic, Traffic::Draft(..));
        self.take_in(traffic);
        if !is_draft {
            self.move_on();
        }
    }

    fn take_in(&mut self, traffic: Traffic) {
        match traffic {
            Traffic::Request { ticket, body, betas, may_be_retry, answer } => {
                // An identical retry takes the place of its first try, so that only one goes upstream.
                let is_first_try =
                    |held: &mut Waiting| may_be_retry && held.body == body && held.ticket.is_some() == ticket.is_some();
                for replaced in self.waiting.extract_if(.., is_first_try) {
                    drop(
                        replaced.answer.send(Admission::Refuse(
                            403,
                            "callscope: an identical request took this one's place.".into(),
                        )),
                    );
                }
                self.waiting.push(Waiting { ticket, body, betas, answer, shown: Default::default() });
            }
            Traffic::Forwarded { ticket, pieces, betas } => {
                let body = Bytes::from(gunzip(pieces.concat()).unwrap_or_default());
                self.open_exchange(ticket, &body, request_in(&body), &betas);
            }
            Traffic::Unreadable => {
                let text = "A request was over the limit of 32 MiB, or was cut short, and was not passed on.".into();
                self.note(self.ledger.session.active_thread, Event::Note { text });
            }
            Traffic::Draft(ticket, change) => {
                if let Some(thread) = self.open.get(&ticket).map(|open| open.thread) {
                    self.note(thread, Event::Draft(change));
                }
            }
            Traffic::Replied { ticket, reply, date, verdict } => {
                let Some(open) = self.open.remove(&ticket) else { return };
                self.replied(
                    open.thread,
                    *reply,
                    skew_of(date, open.sent_at),
                    verdict.map(|verdict| (ticket, verdict)),
                );
            }
            Traffic::ClientLeft(ticket) => {
                let Some((&thread, _)) = self.verdicts.iter().find(|(_, (held, _))| *held == ticket) else { return };
                let text = "The program stopped waiting for this response. It gets it only if it asks again.".into();
                self.note(thread, Event::Note { text });
            }
            Traffic::Refused(ticket, status, error) => {
                let Some(open) = self.open.remove(&ticket) else { return };
                if let Some(refusal) = Finding::of_refusal(status, &error) {
                    let mut findings = request_in(&open.body).check();
                    findings.push(refusal);
                    self.note(open.thread, Event::Findings(findings));
                }
                self.fail(open.thread, Failure::of_refusal(status, &error));
            }
            Traffic::Ended(ticket, why) => self
                .open
                .remove(&ticket)
                .into_iter()
                .for_each(|open| self.fail(open.thread, Failure::new(Cause::Interrupted, &why))),
        }
    }

    fn fail(&mut self, thread: ThreadId, failure: Failure) {
        self.note(thread, Event::RequestFailed(failure.into()));
        self.threader.release(thread);
    }

    fn replied(&mut self, thread: ThreadId, reply: Reply, skew_ms: i64, verdict: Option<(Ticket, Verdict)>) {
        let failure = Failure::of_reply(&reply);
        let id = self.threader.add(thread, Role::Assistant, &reply.content, failure.is_some());
        self.note(
            thread,
            Event::Message(NewMessage { skew_ms, ..NewMessage::of_reply(Some(id), reply, failure.is_some()) }),
        );
        self.threader.release(thread);
        match (failure, verdict) {
            (Some(failure), verdict) => {
                let why = format!("callscope withheld a response whose calls cannot be approved: {}", failure.message);
                verdict.into_iter().for_each(|(_, verdict)| drop(verdict.send(Err(why.clone()))));
                self.fail(thread, failure);
            }
            (None, Some(verdict)) => drop(self.verdicts.insert(thread, verdict)),
            (None, None) => self.ledger.record(self.engine.let_through(&self.ledger.session, thread, now()).records),
        }
    }

    fn settle(&mut self) {
        for effect in self.ledger.settle(&self.engine) {
            let Effect::Release(thread, verdict) = effect else { continue };
            let session = &self.ledger.session;
            let unattended =
                |call: &_| session.gates.get(*call).is_some_and(|gate| gate.send_by == Some(Decider::Unattended));
            self.refused_for_want_of_a_person |= session.thread(thread).pending.iter().any(unattended);
            self.verdicts.remove(&thread).into_iter().for_each(|(_, held)| drop(held.send(verdict.clone())));
        }
    }

    fn move_on(&mut self) {
        self.settle();
        for mut waiting in std::mem::take(&mut self.waiting).into_iter().filter(|waiting| !waiting.answer.is_closed()) {
            match self.admit(&mut waiting) {
                Some(admission) => drop(waiting.answer.send(admission)),
                None => self.waiting.push(waiting),
            }
        }
        self.ledger.flush();
    }
}

impl Handle for Proxy {
    fn scene(&self) -> Scene<'_> {
        let mode = Mode::Proxy { base_url: &self.server.base_url, program: self.program };
        Scene {
            output: Some(&self.output),
            trouble: self.ledger.trouble.as_deref(),
            ..Scene::new(&self.ledger.session, mode, Some(now()))
        }
    }

    fn command(&mut self, command: Command) -> Result<(), Rejected> {
        refuse_secrets(&command)?;
        let step = self.engine.handle(&self.ledger.session, Input::Operator(command), now())?;
        self.ledger.record(step.records);
        self.move_on();
        Ok(())
    }

    fn changed(&mut self) -> LocalBoxFuture<'_, ()> {
        async {
            tokio::select! {
                Some(traffic) = self.traffic.recv(), if self.postponed.is_none() => match &traffic {
                    Traffic::Forwarded { pieces, .. } if pieces.iter().map(Bytes::len).sum::<usize>() > LARGE_REQUEST_BYTES => {
                        self.postponed = Some((traffic, now() + HEAD_START));
                    }
                    _ => self.hear(traffic),
                },
                () = sleep_until(self.postponed.as_ref().map(|(_, until)| *until)) => {
                    self.postponed.take().into_iter().for_each(|(traffic, _)| self.hear(traffic));
                }
                Some(line) = async { self.program_output.as_mut()?.recv().await } => self.output.push(line),
                Some(status) = async { Some(self.program_exit.as_mut()?.await) } => (self.program, self.program_exit) = (Program::Exited(status), None),
                () = sleep_until(self.ledger.trouble.is_some().then(|| now() + SAVE_RETRY)) => self.move_on(),
            }
        }
        .boxed_local()
    }
}
