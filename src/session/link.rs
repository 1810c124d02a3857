//! Adding a message: its blocks are linked to calls, results and code by id, across the session.

use super::{
    BlockIx, Call, CallIx, Entry, Fingerprint, Gate, Message, MessageIx, NewMessage, NoticeKind, Origin, Phase,
    Session, Spent, Stage, StoredBlock, ThreadId, Time,
};
use crate::wire::{Block, CallKind, IdKey, Kind, ReplyInfo, Role, Source, Summary};

/// In messages.
const MAX_EARLINESS: usize = 32;

impl Session {
    pub(super) fn add_message(&mut self, id: ThreadId, at: Option<Time>, new: NewMessage) {
        let known = new.id.and_then(|id| self.find_message(id));
        let message = known.unwrap_or_else(|| self.start_message(id, at, &new));
        if let Some(reply) = &new.reply {
            self.count_reply(message, reply);
            self.note_container(id, at, reply, new.skew_ms);
        }
        let mut is_prompt = new.role == Role::User;
        for block in new.content {
            is_prompt &= block.summary.kind != Kind::ClientResult;
            self.add_block(message, block);
        }
        for event in new.reply.iter().flat_map(|reply| &reply.unknown_events) {
            self.add_notice(id, NoticeKind::Note(format!("Unknown stream event: {}", event.get())));
        }
        if new.left_out {
            return;
        }
        let thread = self.thread_mut(id);
        if is_prompt {
            thread.spent = Spent::default();
            thread.open_server_calls.clear();
            thread.queued.clear();
            thread.attached.clear();
        }
        self.messages[message].settled = self.thread(id).open_server_calls.is_empty();
        let phase = match new.role {
            Role::Assistant => self.end_reply(id, at, new.reply.as_deref()),
            Role::User | Role::System | Role::Other => Phase::Due,
        };
        self.set_phase(id, phase);
    }

    fn start_message(&mut self, id: ThreadId, at: Option<Time>, new: &NewMessage) -> MessageIx {
        let thread = self.threads.entry(id).or_default();
        let message = self.messages.push(Message {
            parent: thread.head,
            thread: id,
            role: new.role,
            at,
            reply: None,
            left_out: new.left_out,
            automatic: new.automatic,
            settled: false,
            first_block: None,
        });
        if let Some(id) = new.id {
            self.message_ids.insert(IdKey(id.0), message);
        }
        if !new.left_out {
            let previous = thread.head.replace(message);
            // In a history, the API reads two assistant messages in a row as one.
            let is_second_half =
                new.reply.is_none() && previous.is_some_and(|previous| self.messages[previous].role == Role::Assistant);
            if new.role == Role::Assistant && !is_second_half {
                self.abandon_pending(id);
                self.thread_mut(id).pending.clear();
            }
        }
        message
    }

    pub(super) fn abandon_pending(&mut self, id: ThreadId) {
        for &call in &self.threads.entry(id).or_default().pending {
            if self.gates.is_open(call) {
                self.gates.close(call, Stage::Abandoned);
            }
        }
    }

    fn note_container(&mut self, id: ThreadId, at: Option<Time>, reply: &ReplyInfo, skew_ms: i64) {
        // Later responses may omit it; only a new one replaces it.
        let Some(container) = &reply.container else { return };
        let thread = self.thread_mut(id);
        thread.container = Some(container.id.clone());
        let expires = container.expires_at.as_deref().and_then(Time::parse);
        thread.container_expires = expires.map(|time| time.shifted(skew_ms.saturating_neg()));
        self.totals.note_container(&container.id, at);
    }

    /// Where the thread stands after a reply that joined its history.
    fn end_reply(&mut self, id: ThreadId, at: Option<Time>, reply: Option<&ReplyInfo>) -> Phase {
        let stop = reply.and_then(|reply| reply.stop_reason.as_ref());
        let thread = self.thread_mut(id);
        (thread.failures, thread.delivery_unknown, thread.paused_at) = (0, false, at);
        if !thread.pending.is_empty() {
            return Phase::Paused;
        }
        match stop {
            Some(stop) if stop.continues() || (stop.wants_results() && !thread.open_server_calls.is_empty()) => {
                Phase::Due
            }
            Some(stop) if !stop.is_complete() && !stop.wants_results() => {
                self.add_notice(id, NoticeKind::Warning(format!("The reply stopped early: {}.", stop.0)));
                Phase::Idle
            }
            _ => Phase::Idle,
        }
    }

    fn add_block(&mut self, message: MessageIx, Block { summary, body }: Block) {
        let body = self.bodies.keep(body);
        let follows_its_own = self.blocks.rows().last().is_some_and(|last| last.message == message);
        let block = self.blocks.push(StoredBlock { kind: summary.kind, message, call: None, body });
        if *self.messages[message].first_block.get_or_insert(block) != block && !follows_its_own {
            self.resumed_at.insert((message, block));
        }
        let is_entry = match summary.kind {
            Kind::Text => !self.continues_text(block),
            Kind::EmptyText => false,
            Kind::Thinking | Kind::Other => true,
            Kind::Call(kind) => {
                let call = self.add_call(block, kind, &summary);
                self.claim_early_result(message, &summary);
                self.calls[call].parent.is_none()
            }
            Kind::ClientResult | Kind::ServerResult => {
                let is_orphan = !self.add_result(block, &summary);
                self.early_results.extend(summary.id.filter(|_| is_orphan).map(|id| (id, (block, summary.clone()))));
                is_orphan
            }
        };
        if is_entry {
            self.thread_mut(self.messages[message].thread).entries.push(Entry::Block(block));
        }
    }

    fn add_call(&mut self, block: BlockIx, kind: CallKind, summary: &Summary) -> CallIx {
        let &Message { thread, left_out, reply, .. } = self.message_of(block);
        let parent = summary
            .caller
            .and_then(|caller| self.call_ids.get(caller))
            .filter(|&code| self.calls[code].kind != CallKind::Client);
        let earlier = summary.id.and_then(|id| self.call_ids.get(id));
        let duplicate = earlier.is_some_and(|earlier| !self.is_left_out(earlier));
        let name = self.intern(summary.name.as_deref().unwrap_or("?"));
        let orphan = summary.caller.is_some() && parent.is_none();
        let call = self.calls.push(Call { kind, block, result: None, parent, orphan, duplicate, failed: false, name });
        self.blocks[block].call = Some(call);
        let copied = earlier.filter(|&earlier| duplicate && reply.is_none() && self.thread_of(earlier) != thread);
        if let Some(earlier) = copied {
            self.originals.insert(call, self.original_of(earlier).unwrap_or(earlier));
        }
        if let Some(id) = summary.id.filter(|_| !(duplicate && left_out)) {
            self.call_ids.insert(id, call);
            // Decisions go by id, so they can no longer reach the earlier call.
            if let Some((earlier, gate)) = earlier
                .and_then(|earlier| Some((earlier, self.gates.get(earlier).filter(|gate| gate.stage.is_open())?)))
            {
                self.gates.close(earlier, if gate.stage == Stage::Ready { Stage::Sent } else { Stage::Abandoned });
            }
        }
        if let Some(parent) = parent {
            self.code.entry(parent).or_default().children.push(call);
        }
        if kind == CallKind::Client && !duplicate {
            self.totals.tool_calls += 1;
            self.totals.programmatic_calls += u64::from(summary.caller.is_some());
        }
        if summary.name.as_deref().is_some_and(Source::is_code_tool) && kind == CallKind::Server {
            let place = (self.thread(thread).container.clone(), self.thread(thread).restarts);
            let code = self.code.entry(call).or_default();
            (code.container, code.restarts) = place;
        }
        match kind {
            _ if left_out => {}
            CallKind::Client => self.await_result(thread, call, earlier),
            CallKind::Server | CallKind::Mcp => self.thread_mut(thread).open_server_calls.push(call),
        }
        call
    }

    fn await_result(&mut self, thread: ThreadId, call: CallIx, same_id: Option<CallIx>) {
        self.thread_mut(thread).pending.push(call);
        if matches!(self.origin, None | Some(Origin::Recording)) {
            return;
        }
        let fingerprint = Fingerprint::of(self.name(call), &self.input(call));
        let occurrence = self.repeats.count(self.calls[call].parent, fingerprint);
        self.thread_mut(thread).spent.note_call(fingerprint);
        let earlier = same_id.and_then(|earlier| self.gates.get(earlier));
        let overruled = earlier.is_some_and(|gate| gate.overruled || gate.written.is_some());
        // A decision names an id and a revision, so one that was meant for the earlier call must not fit this one.
        let revision = earlier.map_or(0, |gate| gate.revision + 1);
        self.gates.open(call, Gate { overruled, revision, ..Gate::new(self.call_id(call), fingerprint, occurrence) });
    }

    /// A transcript may hold a result a few lines before its call. It is linked, and goes after it in history.
    fn claim_early_result(&mut self, asking: MessageIx, call: &Summary) {
        let Some((block, summary)) =
            call.id.filter(|_| !self.early_results.is_empty()).and_then(|id| self.early_results.remove(&id))
        else {
            return;
        };
        let (answer, thread) = (self.blocks[block].message, self.messages[asking].thread);
        let recent: Vec<_> = self.ancestors(self.thread(thread).head).take(MAX_EARLINESS).collect();
        let Some(place) =
            recent.iter().position(|&message| message == answer).filter(|_| self.messages[asking].reply.is_some())
        else {
            return;
        };
        self.add_result(block, &summary);
        let entries = &mut self.thread_mut(thread).entries;
        entries.iter().rposition(|&entry| entry == Entry::Block(block)).map(|row| entries.remove(row));
        if recent[..place].contains(&asking) {
            self.messages[recent[place - 1]].parent = self.messages[answer].parent;
            self.messages[answer].parent = self.thread_mut(thread).head.replace(answer);
        }
    }

    /// Returns whether the result's call was found.
    fn add_result(&mut self, block: BlockIx, summary: &Summary) -> bool {
        let Some(call) = summary.id.and_then(|id| self.call_ids.get(id)) else { return false };
        let &Message { thread, left_out, at, parent, .. } = self.message_of(block);
        let call = parent
            .filter(|_| self.thread_of(call) != thread)
            .and_then(|asking| self.copy_in(asking, call))
            .unwrap_or(call);
        self.blocks[block].call = Some(call);
        let original = self.original_of(call).filter(|&original| self.calls[original].result.is_none());
        let first = original.is_some() || (self.calls[call].result.is_none() && !self.calls[call].duplicate);
        for answered in original.into_iter().chain([call]) {
            (self.calls[answered].result, self.calls[answered].failed) = (Some(block), summary.failed);
        }
        if summary.kind == Kind::ClientResult {
            self.totals.tool_errors += u64::from(first && summary.failed);
            if first && self.is_programmatic(call) {
                // An approved result is what was sent, and is decoded already.
                let approved = self.gates.get(call).filter(|gate| gate.stage == Stage::Ready).and_then(Gate::result);
                let sent = approved.cloned().or_else(|| self.result(call));
                self.totals.bytes_kept_out += sent.map_or(0, |result| result.text.len() as u64);
            }
            self.close_gate(thread, call, at);
            return true;
        }
        if !left_out {
            let open = &mut self.thread_mut(thread).open_server_calls;
            open.iter().rposition(|&open| open == call).map(|place| open.remove(place));
        }
        if summary.failed || self.stop_reason_of(call).is_some() {
            self.suspect_children(call);
        }
        if !self.grants.is_empty() {
            let ended = Some(self.call_id(call));
            self.grants.retain(|grant| grant.code != ended);
        }
        true
    }

    /// An id names the latest copy of a call, which may be in another conversation than its result.
    fn copy_in(&self, message: MessageIx, latest: CallIx) -> Option<CallIx> {
        let original = self.original_of(latest)?;
        let mut calls = self.blocks_of(message).filter_map(|block| self.blocks[block].call);
        calls.find(|&call| self.original_of(call).unwrap_or(call) == original)
    }

    fn close_gate(&mut self, thread: ThreadId, call: CallIx, at: Option<Time>) {
        if self.gates.get(call).is_none() {
            return;
        }
        self.gates.close(call, Stage::Sent);
        // The program may catch the timeout and end well, with this call's effect unknown to it.
        if self.is_programmatic(call) && at.zip(self.deadline(thread)).is_some_and(|(at, deadline)| at > deadline) {
            self.suspect(call);
        }
    }
}
