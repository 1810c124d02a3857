//! How much of a response may go on to the client before the run gate has spoken. No I/O.

use bstr::ByteSlice;
use bytes::BytesMut;

use crate::wire::{Assembled, Assembler, CallKind, DraftChange, Kind, Reply, SseDecoder, Summary};

/// When a response's calls must wait for the run gate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hold {
    Never,
    /// The rules allow everything, but a call that follows failed code may be a repeat.
    AfterFailedCode,
    Always,
}

impl Hold {
    /// Takes a response's blocks in order, and says whether holding starts at this one.
    pub(super) fn starts_at(&mut self, block: &Summary) -> bool {
        if block.failed && *self == Self::AfterFailedCode {
            *self = Self::Always;
        }
        *self == Self::Always && block.kind == Kind::Call(CallKind::Client)
    }
}

/// A stream's bytes, from their arrival until they are passed on. Only whole events are passable, so
/// that a ping or an error can follow any of them.
pub struct Passage<OnDraft> {
    decoder: SseDecoder,
    assembler: Assembler,
    seen: Seen<OnDraft>,
    unsent: BytesMut,
    passable_bytes: usize,
    passable_events: u32,
}

/// What the events so far have said.
struct Seen<OnDraft> {
    hold: Hold,
    is_held: bool,
    replies: Vec<Reply>,
    on_draft: OnDraft,
}

impl<OnDraft: FnMut(DraftChange)> Seen<OnDraft> {
    fn take(&mut self, assembled: Assembled) {
        match assembled {
            Assembled::Reply(reply) => self.replies.push(*reply),
            Assembled::Draft(change) => {
                self.is_held |=
                    matches!(&change, DraftChange::Opened { block, .. } if self.hold.starts_at(&block.summary));
                (self.on_draft)(change);
            }
        }
    }

    /// An event that we cannot read may be a call to a client that can.
    fn read(&mut self, assembler: &mut Assembler, data: &str) {
        let is_unreadable = assembler.push(data, &mut |assembled| self.take(assembled)).is_err();
        self.is_held |= is_unreadable && assembler.is_open() && self.hold == Hold::Always;
    }
}

impl<OnDraft: FnMut(DraftChange)> Passage<OnDraft> {
    pub fn new(hold: Hold, on_draft: OnDraft) -> Self {
        let seen = Seen { hold, is_held: false, replies: Vec::new(), on_draft };
        let (decoder, assembler, unsent) = Default::default();
        Self { decoder, assembler, seen, unsent, passable_bytes: 0, passable_events: 0 }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        for line in chunk.lines_with_terminator() {
            self.unsent.extend_from_slice(line);
            self.decoder.push(line, &mut |data| self.seen.read(&mut self.assembler, data));
            if !self.seen.is_held && self.decoder.is_between_events() {
                (self.passable_bytes, self.passable_events) = (self.unsent.len(), self.passable_events + 1);
            }
        }
    }

    /// No more will come. Returns the replies that the stream held: one, unless something is wrong.
    pub fn finish(&mut self) -> Vec<Reply> {
        self.decoder.finish(&mut |data| self.seen.read(&mut self.assembler, data));
        if !self.seen.is_held && !self.assembler.is_open() {
            self.passable_bytes = self.unsent.len();
        }
        self.assembler.finish(&mut |assembled| self.seen.take(assembled));
        std::mem::take(&mut self.seen.replies)
    }

    /// The reply so far, for when its client has left.
    pub fn abandon(mut self) -> Option<Reply> {
        self.assembler.finish(&mut |assembled| self.seen.take(assembled));
        self.seen.replies.pop()
    }

    pub fn is_held(&self) -> bool {
        self.seen.is_held
    }

    pub fn has_reply(&self) -> bool {
        !self.seen.replies.is_empty()
    }

    pub fn passable_bytes(&self) -> usize {
        self.passable_bytes
    }

    /// With the number of events in them.
    pub fn take_passable(&mut self) -> (BytesMut, u32) {
        (self.unsent.split_to(std::mem::take(&mut self.passable_bytes)), std::mem::take(&mut self.passable_events))
    }

    /// What was held back.
    pub fn into_rest(self) -> BytesMut {
        self.unsent
    }
}
