//! Going on from an earlier point. History is append-only and a container cannot be rewound, so
//! what came later is abandoned, and its calls become ones that must not be repeated unasked.

use super::{Entry, MessageIx, NoticeKind, Phase, Session, Spent, ThreadId};
use crate::wire::{CallKind, Kind, Role};

const NEW_CODE: &str = "The model will write new code. A call that already ran will ask, and offer its earlier result.";

impl Session {
    pub(super) fn rewind(&mut self, id: ThreadId, to: Option<MessageIx>) {
        let note = match self.move_head(id, to) {
            true => format!("Went back to before the code block. {NEW_CODE}"),
            false => "Going on in a new container.".to_owned(),
        };
        self.add_notice(id, NoticeKind::Note(note));
    }

    pub(super) fn fork(&mut self, id: ThreadId, to: Option<MessageIx>) {
        let note = if self.move_head(id, to) { format!("Forked here. {NEW_CODE}") } else { "Forked here.".to_owned() };
        let mut entries = std::mem::take(&mut self.thread_mut(id).entries);
        entries.retain(|entry| matches!(entry, Entry::Block(block) if Some(self.blocks[*block].message) <= to));
        let calls = to
            .into_iter()
            .flat_map(|to| self.blocks_of(to))
            .filter(|&block| self.blocks[block].kind == Kind::Call(CallKind::Client));
        let pending: Vec<_> = calls
            .filter_map(|block| self.blocks[block].call)
            .filter(|&call| self.find_call(&self.call_id(call)) == Some(call))
            .collect();
        for &call in &pending {
            let recorded = self.result(call);
            (self.calls[call].result, self.calls[call].failed) = (None, false);
            self.gates.reopen(call, recorded);
        }
        if !pending.is_empty() {
            self.set_phase(id, Phase::Paused);
        }
        let thread = self.thread_mut(id);
        (thread.entries, thread.pending, thread.spent) = (entries, pending, Spent::default());
        self.add_notice(id, NoticeKind::Note(note));
    }

    /// Returns whether any code was left behind.
    fn move_head(&mut self, id: ThreadId, to: Option<MessageIx>) -> bool {
        let dropped = self.ancestors(self.thread(id).head).take_while(|&message| Some(message) != to);
        let calls: Vec<_> =
            dropped.flat_map(|message| self.blocks_of(message)).filter_map(|block| self.blocks[block].call).collect();
        for &call in calls.iter().rev() {
            self.suspect(call);
            if self.is_code(call) && self.calls[call].result.is_none() {
                self.code.entry(call).or_default().abandoned = true;
            }
        }
        self.abandon_pending(id);
        let due = to.is_some_and(|to| self.messages[to].role != Role::Assistant);
        self.set_phase(id, if due { Phase::Due } else { Phase::Idle });
        let thread = self.thread_mut(id);
        (thread.head, thread.restarts) = (to, thread.restarts + 1);
        (thread.container, thread.container_expires, thread.paused_at) = (None, None, None);
        (thread.failures, thread.delivery_unknown) = (0, false);
        thread.pending.clear();
        thread.open_server_calls.clear();
        calls.into_iter().any(|call| self.is_code(call))
    }
}
