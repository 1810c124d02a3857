//! The fold. It accepts any events in any order: a log may be damaged, or only the tail of one.

use super::{
    AskReason, Cause, DraftBlock, Ending, Entry, Event, Failure, GateStep, Ix, MAX_PROBLEMS, Notice, NoticeIx,
    NoticeKind, Origin, Phase, Record, Session, Stage, Thread, ThreadId, Time,
};
use crate::wire::{CallId, DraftChange};

impl Session {
    pub fn apply(&mut self, Record { at, thread: id, event }: Record) {
        self.version += 1;
        self.pass_time(at, &event);
        match event {
            Event::Opened(origin) => self.origin = Some(origin),
            Event::Resumed { trusted } => self.resume(trusted),
            Event::ThreadStarted { from } => {
                self.thread_mut(id).head = from.and_then(|from| self.find_message(from));
            }
            Event::Settings(settings) => self.thread_mut(id).settings = Some(settings),
            Event::Titled(title) => self.thread_mut(id).title = Some(title),
            Event::Message(message) => self.add_message(id, at, message),
            Event::RequestSent { exchange } => {
                self.last_exchange = self.last_exchange.max(exchange);
                self.set_phase(id, Phase::Requesting { exchange });
            }
            Event::Draft(change) => self.thread_mut(id).change_draft(change),
            Event::RequestFailed(failure) => self.fail_request(id, *failure),
            Event::Retried => {
                self.thread_mut(id).failures = 0;
                self.set_phase(id, Phase::Due);
            }
            Event::Rewound { to } => self.rewind(id, to.and_then(|to| self.find_message(to))),
            Event::Forked { to } => self.fork(id, to.and_then(|to| self.find_message(to))),
            Event::Undelivered { why } => {
                self.thread(id).open_server_calls.clone().into_iter().for_each(|code| self.suspect_children(code));
                self.abandon_pending(id);
                self.add_notice(id, NoticeKind::Warning(why));
                self.set_phase(id, Phase::Idle);
            }
            Event::Gate { call, step } => self.step_gate(id, at, &call, *step),
            Event::Queued { text } => self.thread_mut(id).queued.push(text),
            Event::Unqueued => self.thread_mut(id).queued.clear(),
            Event::Attached { blocks } => {
                let note = "The images and documents of that prompt go with your next message.";
                self.add_notice(id, NoticeKind::Note(note.into()));
                self.thread_mut(id).attached = blocks;
            }
            Event::Granted(grant) => {
                self.grants.retain(|old| (&old.tool, &old.code) != (&grant.tool, &grant.code));
                self.reconsider(|tool, why| tool == grant.tool && !why.is_forced());
                self.grants.push(grant);
            }
            Event::GrantsRevoked => {
                self.grants.clear();
                self.gates.reconsider_cleared();
            }
            Event::Breakpoint { at, on } => {
                self.breakpoints.retain(|old| *old != at);
                self.breakpoints.extend(on.then_some(at));
                self.gates.reconsider_cleared();
            }
            Event::CodeStopped { code, reason } => {
                if let Some(code) = self.find_call(&code) {
                    self.code.entry(code).or_default().stopped = Some(reason);
                }
            }
            Event::LimitReached(limit) => self.set_phase(id, Phase::Held(limit)),
            Event::LimitRaised(limit) => {
                self.thread_mut(id).spent.raise(limit);
                self.reconsider(|_, why| *why == AskReason::Limit(limit));
                if self.thread(id).phase == Phase::Held(limit) {
                    self.set_phase(id, Phase::Due);
                }
            }
            Event::Note { text } => drop(self.add_notice(id, NoticeKind::Note(text))),
            Event::Findings(findings) => self.flag(id, findings),
            Event::ContainerNamed { id: container } => self.thread_mut(id).container = Some(container),
            Event::UsageReported { tokens, cost } => self.totals.reported = Some((tokens, cost)),
            Event::Damaged(problem) => {
                self.problem_count += 1;
                self.problems.extend((self.problem_count <= MAX_PROBLEMS).then_some(problem));
            }
        }
    }

    pub(super) fn thread_mut(&mut self, id: ThreadId) -> &mut Thread {
        self.threads.entry(id).or_default()
    }

    pub(super) fn set_phase(&mut self, id: ThreadId, phase: Phase) {
        self.active_thread = id;
        let thread = self.threads.entry(id).or_default();
        let requesting = |phase| u32::from(matches!(phase, Phase::Requesting { .. }));
        self.totals.open_requests = self.totals.open_requests + requesting(phase) - requesting(thread.phase);
        thread.phase = phase;
        thread.draft.clear();
    }

    pub(super) fn add_notice(&mut self, id: ThreadId, kind: NoticeKind) -> NoticeIx {
        let notice = self.notices.push(Notice { kind, thread: id, next_block: Ix::at(self.blocks.rows().len()) });
        self.thread_mut(id).entries.push(Entry::Notice(notice));
        notice
    }

    fn fail_request(&mut self, id: ThreadId, failure: Failure) {
        let (retry_at, cause) = (failure.retry_at, failure.cause);
        let notice = self.add_notice(id, NoticeKind::Failure(failure));
        self.set_phase(id, retry_at.map_or(Phase::Failed(notice), |at| Phase::Retrying { at }));
        let thread = self.thread_mut(id);
        thread.failures += 1;
        thread.delivery_unknown |=
            matches!(cause, Cause::Interrupted | Cause::Cancelled | Cause::Status(500 | 502 | 504));
    }

    fn step_gate(&mut self, id: ThreadId, at: Option<Time>, call: &CallId, step: GateStep) {
        // Whatever a log says, a call that is over stays over.
        let Some(call) = self.find_call(call).filter(|&call| self.gates.is_open(call)) else { return };
        let ending = match step {
            GateStep::Finished { ending, .. } => Some(ending),
            _ => None,
        };
        if matches!(step, GateStep::RunApproved { .. }) {
            self.thread_mut(id).spent.calls += 1;
        }
        self.gates.step(call, step, at);
        if let Some(ending) = ending {
            let tool = self.name(call).to_owned();
            let timeouts = self.thread_mut(id).spent.timeouts.entry(tool).or_default();
            *timeouts = if ending == Ending::TimedOut { *timeouts + 1 } else { 0 };
            if ending != Ending::Returned {
                self.suspect(call);
            }
        }
    }

    fn reconsider(&mut self, affected: impl Fn(&str, &AskReason) -> bool) {
        let why = |call| self.gates.get(call)?.why.as_ref();
        let calls: Vec<_> =
            self.gates.waiting().filter(|&call| why(call).is_some_and(|why| affected(self.name(call), why))).collect();
        calls.into_iter().for_each(|call| self.gates.reconsider(call));
    }

    fn resume(&mut self, trusted: bool) {
        self.grants.clear();
        for id in self.threads.keys().copied().collect::<Vec<_>>() {
            for call in self.thread(id).pending.clone() {
                if self.origin != Some(Origin::Proxy)
                    && self.gates.get(call).is_some_and(|gate| gate.stage == Stage::Running)
                {
                    self.suspect(call);
                }
                self.gates.resume(call, trusted);
            }
            let thread = self.thread_mut(id);
            thread.failures = 0;
            thread.delivery_unknown |= matches!(thread.phase, Phase::Requesting { .. });
            if !matches!(thread.phase, Phase::Idle | Phase::Paused) {
                self.set_phase(id, Phase::Due);
            }
        }
    }
}

impl Thread {
    fn change_draft(&mut self, change: DraftChange) {
        match change {
            DraftChange::Opened { index, block } => {
                self.draft.truncate(index);
                self.draft.push(DraftBlock { start: block, grown: String::new() });
            }
            DraftChange::Grew { index, text } => {
                if let Some(block) = self.draft.get_mut(index) {
                    block.grown.push_str(&text);
                }
            }
        }
    }
}
