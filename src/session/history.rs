//! A thread's history, and the request that continues it.

use super::{BlockIx, CallIx, MessageIx, Session, ThreadId};
use crate::wire::{Json, Kind, Object, RawExt, RequestWriter, Role, Settings};

impl Session {
    /// A message and those before it, latest first.
    pub fn ancestors(&self, head: Option<MessageIx>) -> impl Iterator<Item = MessageIx> {
        std::iter::successors(head, |&message| self.messages[message].parent)
    }

    pub fn history(&self, head: Option<MessageIx>) -> Vec<MessageIx> {
        let mut history: Vec<_> = self.ancestors(head).collect();
        history.reverse();
        history
    }

    /// The blocks of a message that the API takes back.
    pub fn sendable_blocks(&self, message: MessageIx) -> impl Iterator<Item = BlockIx> {
        self.blocks_of(message).filter(|&block| self.blocks[block].kind != Kind::EmptyText)
    }

    /// A block as it is sent: as it came, less what an SDK added to it in a log.
    pub fn sendable_body(&self, block: BlockIx) -> Json {
        const SDK_FIELD: &str = "parsed_output";
        let body = self.body(block);
        if self.blocks[block].kind != Kind::Text || !body.get().contains(SDK_FIELD) {
            return body;
        }
        let mut fields = Object::from(&*body);
        fields.remove(SDK_FIELD);
        Json::of(&fields)
    }

    pub fn write_request(&self, id: ThreadId, stream: bool, out: &mut impl bytes::BufMut) {
        let (thread, no_settings) = (self.thread(id), Settings::default());
        let settings = thread.settings.as_deref().unwrap_or(&no_settings);
        let mut request = RequestWriter::new(out, settings, thread.container.as_deref(), stream);
        for message in self.history(thread.head) {
            let blocks = self.sendable_blocks(message).map(|block| self.sendable_body(block));
            request.message(self.messages[message].role, blocks);
        }
        request.finish();
    }

    /// The latest point at or before `from` where no code was running and the model was to speak.
    pub fn before_open_code(&self, from: Option<MessageIx>) -> Option<MessageIx> {
        self.ancestors(from)
            .find(|&message| self.messages[message].settled && self.messages[message].role != Role::Assistant)
    }

    /// The client calls made since the prompt that led to `head`, in order.
    pub fn calls_of_turn(&self, head: Option<MessageIx>) -> Vec<CallIx> {
        let in_turn = |&message: &MessageIx| {
            self.messages[message].role == Role::Assistant
                || self.blocks_of(message).any(|block| self.blocks[block].kind == Kind::ClientResult)
        };
        let blocks = self.ancestors(head).take_while(in_turn).flat_map(|message| self.blocks_of(message));
        let mut calls: Vec<_> = blocks
            .filter(|&block| self.blocks[block].kind == Kind::ClientResult)
            .filter_map(|block| self.blocks[block].call)
            .collect();
        calls.sort();
        calls
    }

    /// A text block and the text blocks right after it; citations split one answer into many.
    pub fn text_run(&self, first: BlockIx) -> impl Iterator<Item = BlockIx> {
        self.blocks_from(Some(first)).take_while(|&block| self.blocks[block].kind == Kind::Text)
    }

    /// The text of a run. The model's blocks join seamlessly; a person's are separate paragraphs.
    pub fn text_of_run(&self, first: BlockIx) -> String {
        let gap = if self.message_of(first).role == Role::Assistant { "" } else { "\n\n" };
        self.text_run(first).map(|block| self.text_of(block)).collect::<Vec<_>>().join(gap)
    }

    fn text_of(&self, block: BlockIx) -> String {
        self.body(block).text_at("text").unwrap_or_default().into_owned()
    }

    /// The text of the thread's last reply.
    pub fn final_answer(&self, id: ThreadId) -> String {
        let reply = self.thread(id).head.filter(|&head| self.messages[head].role == Role::Assistant);
        let blocks = reply.into_iter().flat_map(|reply| self.blocks_of(reply));
        let mut answer = String::new();
        for block in blocks {
            match self.blocks[block].kind {
                Kind::Text => answer += &self.text_of(block),
                _ if !answer.is_empty() && !answer.ends_with("\n\n") => answer += "\n\n",
                _ => {}
            }
        }
        answer.trim_end().to_owned()
    }
}
