//! A thread's history, and the request that continues it.

use super::{BlockIx, CallIx, Entry, Ix, MessageIx, Session, ThreadId};
use crate::wire::{Json, Kind, Object, RawExt, RequestWriter, Role, SDK_FIELDS, Settings};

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

    /// What `head`'s history has beyond `earlier`'s. `None` if it does not go on from that.
    pub fn history_after(&self, earlier: Option<MessageIx>, head: Option<MessageIx>) -> Option<Vec<MessageIx>> {
        let mut later: Vec<_> = self.ancestors(head).take_while(|&message| Some(message) != earlier).collect();
        later.reverse();
        (later.first().map_or(head, |&first| self.messages[first].parent) == earlier).then_some(later)
    }

    /// The blocks of a message that the API takes back.
    pub fn sendable_blocks(&self, message: MessageIx) -> impl Iterator<Item = BlockIx> {
        self.blocks_of(message).filter(|&block| self.blocks[block].kind != Kind::EmptyText)
    }

    /// A block as it is sent: as it came, less what an SDK added to it in a log.
    pub fn sendable_body(&self, block: BlockIx) -> Json {
        let body = self.body(block);
        let may_have_any = matches!(self.blocks[block].kind, Kind::Text | Kind::Call(_));
        if !may_have_any || !SDK_FIELDS.iter().any(|field| body.get().contains(field)) {
            return body;
        }
        let mut fields = Object::from(&*body);
        if SDK_FIELDS.iter().filter_map(|field| fields.remove(field)).count() == 0 {
            return body;
        }
        Json::of(&fields)
    }

    pub fn write_request(&self, id: ThreadId, stream: bool, out: &mut impl bytes::BufMut) {
        let thread = self.thread(id);
        let settings = &thread.settings.clone().unwrap_or_else(|| self.least_settings().into());
        self.write_messages(
            &self.history(thread.head),
            RequestWriter::new(out, settings, thread.container.as_deref(), stream),
        );
    }

    pub fn write_messages(&self, messages: &[MessageIx], mut request: RequestWriter<impl bytes::BufMut>) {
        for &message in messages {
            let blocks = self.sendable_blocks(message).map(|block| self.sendable_body(block));
            request.message(self.messages[message].role, blocks);
        }
        request.finish();
    }

    /// For a log that holds no request: the two fields that the API cannot do without.
    fn least_settings(&self) -> Settings {
        let mut settings = Settings::default();
        let model = self.replies.indexes().next_back().map_or(Settings::DEFAULT_MODEL, |reply| self.model_of(reply));
        settings.body.set("model", Json::of(&model));
        settings.body.set("max_tokens", Json::of(&Settings::DEFAULT_MAX_TOKENS));
        settings
    }

    /// The latest point at or before `from` where no code was running and the model was to speak.
    pub fn before_open_code(&self, from: Option<MessageIx>) -> Option<MessageIx> {
        self.ancestors(from)
            .find(|&message| self.messages[message].settled && self.messages[message].role != Role::Assistant)
    }

    /// The client calls made since the prompt that led to `head`, in order.
    pub fn calls_of_turn(&self, head: Option<MessageIx>) -> Vec<CallIx> {
        let blocks = self
            .ancestors(head)
            .take_while(|&message| !self.is_prompt(message))
            .flat_map(|message| self.blocks_of(message));
        let mut calls: Vec<_> = blocks
            .filter(|&block| self.blocks[block].kind == Kind::ClientResult)
            .filter_map(|block| self.blocks[block].call)
            .collect();
        calls.sort();
        calls
    }

    /// A text block and the text blocks right after it; citations split one answer into many.
    pub fn text_run(&self, first: BlockIx) -> impl Iterator<Item = BlockIx> {
        let is_part = move |&block: &BlockIx| {
            if block == first { self.blocks[first].kind == Kind::Text } else { self.continues_text(block) }
        };
        self.blocks_from(Some(first)).take_while(is_part)
    }

    /// The block that stands for this one on screen: its call, or the start of its run of text.
    pub fn owner_of(&self, block: BlockIx) -> BlockIx {
        let earlier = |&later: &BlockIx| self.continues_text(later).then(|| BlockIx::at(later.position() - 1));
        match self.blocks[block].call {
            Some(call) => self.calls[call].block,
            None => std::iter::successors(Some(block), earlier).last().unwrap_or(block),
        }
    }

    /// A message that holds no results: a person's, not a tool loop's.
    pub fn is_prompt(&self, message: MessageIx) -> bool {
        self.messages[message].role == Role::User
            && self.blocks_of(message).all(|block| self.blocks[block].kind != Kind::ClientResult)
    }

    /// A thread's title, or else its first prompt.
    pub fn title_of(&self, id: ThreadId) -> Option<String> {
        let prompt = |entry: &Entry| match *entry {
            Entry::Block(block) if self.blocks[block].kind == Kind::Text && !self.message_of(block).automatic => {
                Some(self.own_words(block)).filter(|words| !words.is_empty())
            }
            _ => None,
        };
        self.thread(id).title.clone().or_else(|| self.thread(id).entries.iter().find_map(prompt))
    }

    /// The conversation that a log is about: the first with code, or else the longest.
    pub fn main_thread(&self) -> ThreadId {
        let with_code = self.first_code().map(|code| self.thread_of(code));
        let longest = || {
            self.threads
                .iter()
                .rev()
                .max_by_key(|(id, thread)| (!id.is_subagent() && !thread.entries.is_empty(), thread.entries.len()))
                .map(|(id, _)| *id)
        };
        with_code.or_else(longest).unwrap_or_default()
    }

    /// The text of a run. The model's blocks join seamlessly; a person's are separate paragraphs.
    pub fn text_of_run(&self, first: BlockIx) -> String {
        self.join_run(first, |_| true)
    }

    /// The same, without the reminders that Claude Code puts before what a person wrote.
    pub fn own_words(&self, first: BlockIx) -> String {
        self.join_run(first, |text| !text.starts_with("<system-reminder"))
    }

    fn join_run(&self, first: BlockIx, keep: fn(&str) -> bool) -> String {
        let gap = if self.message_of(first).role == Role::Assistant { "" } else { "\n\n" };
        self.text_run(first).map(|block| self.text_of(block)).filter(|text| keep(text)).collect::<Vec<_>>().join(gap)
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
