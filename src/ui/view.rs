//! What is selected, and how each pane is scrolled.

use std::collections::HashSet;

use crate::{
    logs::{Filter, Finder},
    runtime::{Mode, Scene},
    session::{BlockIx, CallIx, DraftBlock, Entry, Flagged, Gate, NoticeIx, Session, ThreadId},
    wire::{CallKind, Kind, Source},
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Pane {
    #[default]
    Conversation,
    /// The code, or the reader.
    Main,
    Output,
    Calls,
    Detail,
}

/// A row of the conversation list.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Item {
    Entry(Entry),
    /// A block of the reply that is streaming in.
    Draft(usize),
}

/// What the main pane shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Code(CallIx),
    DraftCode(usize),
    Reading,
}

pub struct Filtered {
    pub text: String,
    filter: Filter,
    blocks: HashSet<BlockIx>,
    entries: Vec<Entry>,
    /// The thread and the session's size that it was worked out for.
    made_for: Option<(ThreadId, usize)>,
}

#[derive(Default)]
pub struct View {
    pub thread: ThreadId,
    pub row: usize,
    /// The selected one of a code block's calls.
    pub child: Option<CallIx>,
    /// The selection goes with the newest activity.
    pub follow: bool,
    /// The operator has moved the selection.
    pub moved: bool,
    pub focus: Pane,
    pub zoom: bool,
    pub raw: bool,
    /// The item that the reader shows in full.
    pub expanded: Option<Item>,
    pub filter: Option<Filtered>,
    pub scroll: Scroll,
    /// Whether the calls pane was there at the last sync. It takes the focus when it appears.
    pub had_calls: bool,
}

/// `None` is wherever the pane's content says to start.
#[derive(Debug, Default)]
pub struct Scroll {
    pub conversation: usize,
    pub calls: usize,
    pub code: usize,
    /// The cursor in the code pane, from 1.
    pub code_line: Option<u32>,
    /// The reader's first row: a row of the list, and a row within that item.
    pub reader: Option<(usize, usize)>,
    pub output: Offset,
    /// The line on each row of the code pane, as last drawn.
    pub code_rows: Vec<u32>,
    pub detail: Offset,
    /// The panes should go to their first search match.
    pub to_match: bool,
}

/// The scroll of a pane that goes where its content says, until the operator scrolls it.
#[derive(Debug, Default)]
pub struct Offset {
    pub chosen: Option<usize>,
    drawn: usize,
}

impl Offset {
    pub fn drawn_at(&mut self, scroll: usize, stay_there: bool) {
        (self.drawn, self.chosen) = (scroll, Some(scroll).filter(|_| stay_there || self.chosen.is_some()));
    }

    pub fn shift(&mut self, by: isize) {
        self.chosen = Some(self.chosen.unwrap_or(self.drawn).saturating_add_signed(by));
    }
}

impl Filtered {
    pub fn new(text: &str) -> Result<Self, String> {
        Ok(Self {
            text: text.to_owned(),
            filter: Filter::parse(text)?,
            blocks: HashSet::new(),
            entries: Vec::new(),
            made_for: None,
        })
    }
}

pub fn finder<'a>(scene: &Scene<'a>) -> Finder<'a> {
    Finder::new(scene.session, if let Mode::Replay(log, _) = scene.mode { Some(log) } else { None })
}

fn is_listed(block: &DraftBlock) -> bool {
    block.start.summary.caller.is_none() && block.start.summary.kind != Kind::ServerResult
}

impl View {
    pub fn entries<'a>(&'a self, session: &'a Session) -> &'a [Entry] {
        self.filter.as_ref().map_or(&session.thread(self.thread).entries, |filtered| &filtered.entries)
    }

    fn drafts<'a>(&self, session: &'a Session) -> impl Iterator<Item = usize> + use<'a> {
        session
            .thread(self.thread)
            .draft
            .iter()
            .enumerate()
            .filter(|(_, block)| is_listed(block))
            .map(|(index, _)| index)
    }

    pub fn rows(&self, session: &Session) -> usize {
        self.entries(session).len() + self.drafts(session).count()
    }

    pub fn item_at(&self, session: &Session, row: usize) -> Option<Item> {
        let entries = self.entries(session);
        entries
            .get(row)
            .copied()
            .map(Item::Entry)
            .or_else(|| self.drafts(session).nth(row - entries.len()).map(Item::Draft))
    }

    pub fn item(&self, session: &Session) -> Option<Item> {
        self.item_at(session, self.row)
    }

    fn entry_block(&self, session: &Session) -> Option<BlockIx> {
        match self.item(session)? {
            Item::Entry(entry) => entry.block(),
            Item::Draft(_) => None,
        }
    }

    pub fn subject(&self, session: &Session) -> Subject {
        if let Some(Item::Draft(index)) = self.item(session) {
            let summary = &session.thread(self.thread).draft[index].start.summary;
            let is_code = summary.kind == Kind::Call(CallKind::Server)
                && summary.name.as_deref().is_some_and(Source::is_code_tool);
            return if is_code { Subject::DraftCode(index) } else { Subject::Reading };
        }
        let call = self.entry_block(session).and_then(|block| session.blocks[block].call);
        call.filter(|&call| session.is_code(call)).map_or(Subject::Reading, Subject::Code)
    }

    /// The call that decisions are about: one made by the selected code, or a direct one.
    pub fn call(&self, session: &Session) -> Option<CallIx> {
        match self.subject(session) {
            Subject::Code(_) => self.child,
            Subject::DraftCode(_) | Subject::Reading => session.blocks[self.entry_block(session)?].call,
        }
    }

    pub fn open_gate<'a>(&self, session: &'a Session) -> Option<(CallIx, &'a Gate)> {
        let call = self.call(session)?;
        Some((call, session.gates.get(call).filter(|gate| gate.stage.is_open())?))
    }

    pub fn block(&self, session: &Session) -> Option<BlockIx> {
        let of_child = self.child.filter(|_| !matches!(self.focus, Pane::Conversation | Pane::Main | Pane::Output));
        of_child.map(|child| session.calls[child].block).or_else(|| self.entry_block(session))
    }

    /// The selected block or notice.
    pub fn entry(&self, session: &Session) -> Option<Entry> {
        let listed = if let Item::Entry(entry) = self.item(session)? { Some(entry) } else { None };
        self.block(session).map(Entry::Block).or(listed)
    }

    /// The rows of the calls pane: the selected code's calls, or the calls of a pause that is being decided.
    pub fn all_calls<'a>(&self, session: &'a Session) -> &'a [CallIx] {
        match self.subject(session) {
            Subject::Code(code) => session.children(code),
            Subject::Reading if self.open_gate(session).is_some() => &session.thread(self.thread).pending,
            Subject::DraftCode(_) | Subject::Reading => &[],
        }
    }

    /// Those that pass the filter. One that waits for the operator always does.
    pub fn calls<'a>(&self, session: &'a Session) -> std::borrow::Cow<'a, [CallIx]> {
        let all = self.all_calls(session);
        let waits = |call| session.gates.get(call).is_some_and(|gate| gate.stage.is_asking());
        let passing = |filtered: &Filtered| {
            all.iter()
                .copied()
                .filter(|&call| filtered.blocks.contains(&session.calls[call].block) || waits(call))
                .collect()
        };
        self.filter.as_ref().map(passing).filter(|calls: &Vec<_>| !calls.is_empty()).map_or(all.into(), Into::into)
    }

    /// The panes that there are, in the order that Tab visits them.
    pub fn panes(&self, session: &Session) -> Vec<Pane> {
        let mut panes = vec![Pane::Conversation, Pane::Main];
        panes.extend(matches!(self.subject(session), Subject::Code(_)).then_some(Pane::Output));
        panes.extend([Pane::Calls, Pane::Detail].into_iter().filter(|_| !self.calls(session).is_empty()));
        panes
    }

    pub fn select_row(&mut self, session: &Session, row: usize) {
        let row = row.min(self.rows(session).saturating_sub(1));
        if std::mem::replace(&mut self.row, row) != row {
            self.child = None;
            self.scroll = Scroll { conversation: self.scroll.conversation, ..Scroll::default() };
        }
        self.settle_child(session);
    }

    fn settle_child(&mut self, session: &Session) {
        let Subject::Code(code) = self.subject(session) else { return self.child = None };
        if self.child.is_none_or(|child| session.calls[child].parent != Some(code)) {
            self.child = self.calls(session).first().copied();
        }
    }

    /// Selects a block, wherever it is. A filter that hides it is dropped.
    pub fn reveal(&mut self, session: &Session, block: BlockIx) {
        let call = session.blocks[block].call;
        let listed = call.map_or_else(|| session.owner_of(block), |call| session.calls[session.root_of(call)].block);
        self.switch_thread(session.message_of(listed).thread);
        let position = |view: &Self| {
            view.entries(session).iter().rposition(|entry| matches!(entry, Entry::Block(other) if *other <= listed))
        };
        if position(self).is_none_or(|row| self.entries(session)[row] != Entry::Block(listed)) {
            self.filter = None;
        }
        self.select_row(session, position(self).unwrap_or(0));
        let child = call.filter(|&call| session.calls[call].parent.is_some());
        if child.is_some() && std::mem::replace(&mut self.child, child) != child {
            (self.scroll.detail, self.scroll.output, self.scroll.code_line) = Default::default();
        }
        self.settle_child(session);
    }

    pub fn reveal_notice(&mut self, session: &Session, notice: NoticeIx) {
        self.switch_thread(session.notices[notice].thread);
        self.filter = None;
        let row = self.entries(session).iter().rposition(|&entry| entry == Entry::Notice(notice));
        self.select_row(session, row.unwrap_or(0));
    }

    pub fn reveal_call(&mut self, session: &Session, call: CallIx) {
        self.reveal(session, session.calls[call].block);
    }

    pub fn switch_thread(&mut self, thread: ThreadId) {
        if std::mem::replace(&mut self.thread, thread) != thread {
            (self.row, self.child, self.scroll, self.filter) = (0, None, Scroll::default(), None);
        }
    }

    pub fn stop_following(&mut self) {
        (self.follow, self.moved) = (false, true);
    }

    /// Brings the selection up to date with the session.
    pub fn sync(&mut self, scene: &Scene) {
        let session = scene.session;
        self.refilter(scene);
        if self.follow {
            self.follow_newest(scene);
        } else if !self.moved {
            self.open_on_code(session);
        }
        self.select_row(session, self.row);
        let panes = self.panes(session);
        if !panes.contains(&self.focus) {
            (self.focus, self.zoom) = (Pane::Main, false);
        } else if self.follow && !self.had_calls && self.focus == Pane::Main && panes.contains(&Pane::Calls) {
            self.focus = Pane::Calls;
        }
        self.had_calls = panes.contains(&Pane::Calls);
    }

    fn follow_newest(&mut self, scene: &Scene) {
        let session = scene.session;
        if let Some(call) = session.gates.next_waiting(None) {
            return self.reveal_call(session, call);
        }
        if !scene.is_replay() || session.origin.is_some() || session.thread(self.thread).entries.is_empty() {
            self.switch_thread(session.active_thread);
        }
        self.select_row(session, usize::MAX);
        if let Some(&last) = self.calls(session).last().filter(|_| self.child.is_some()) {
            self.reveal_call(session, last);
        }
    }

    /// A log opens on its first error if it has one, else on its first code.
    fn open_on_code(&mut self, session: &Session) {
        let flagged = session.findings.iter().find_map(Flagged::error_block);
        match flagged.or_else(|| session.first_code().map(|code| session.calls[code].block)) {
            Some(block) => {
                self.reveal(session, block);
                (self.focus, self.moved) = (if self.child.is_some() { Pane::Calls } else { Pane::Main }, true);
            }
            None => self.switch_thread(session.main_thread()),
        }
    }

    fn refilter(&mut self, scene: &Scene) {
        let session = scene.session;
        let state = Some((self.thread, session.blocks.rows().len()));
        let Some(filtered) = self
            .filter
            .as_mut()
            .filter(|filtered| filtered.made_for.is_none() || (filtered.made_for != state && !scene.is_indexing()))
        else {
            return;
        };
        filtered.blocks = filtered.filter.apply(finder(scene));
        let listed = |&block: &BlockIx| {
            session.blocks[block].call.map_or(block, |call| session.calls[session.root_of(call)].block)
        };
        let undecided = session.thread(self.thread).pending.iter().filter(|&&call| session.gates.is_open(call));
        let undecided = undecided.map(|&call| &session.calls[call].block).filter(|_| !scene.is_replay());
        let shown: HashSet<_> = filtered.blocks.iter().chain(undecided).map(listed).collect();
        filtered.entries = session
            .thread(self.thread)
            .entries
            .iter()
            .copied()
            .filter(|entry| matches!(entry, Entry::Block(block) if shown.contains(block)))
            .collect();
        filtered.made_for = state;
    }
}
