//! Going to the next search match, or the next error.

use std::{cmp::Ordering, collections::BTreeSet};

use crate::{
    logs::{Direction, Pattern},
    runtime::Scene,
    session::{BlockIx, CallIx, Entry, Ix, NoticeKind, Session},
    ui::{
        app::App,
        view::{Pane, Subject, finder},
    },
};

pub struct Search {
    pub text: String,
    pub pattern: Pattern,
    /// The match that was last gone to.
    pub at: Option<Entry>,
    /// It found nothing in what was indexed, and goes on when the rest is.
    unfinished: Option<Direction>,
    /// All the matches, if they could be counted, and the session's version at the time.
    counted: Option<(u64, Option<BTreeSet<BlockIx>>)>,
}

impl Search {
    pub fn new(text: &str) -> Option<Self> {
        Some(Self {
            pattern: Pattern::typed(text).filter(|_| !text.is_empty())?,
            text: text.to_owned(),
            at: None,
            unfinished: None,
            counted: None,
        })
    }
}

impl App {
    pub(super) fn find(&mut self, direction: Direction, scene: &Scene) {
        let (session, view) = (scene.session, &mut self.view);
        let Some(search) = &mut self.search else { return };
        let selected = view.entry(session);
        // From the last match while it is still selected; a new search also takes in the selected block itself.
        let owner = |entry| if let Entry::Block(block) = entry { Entry::Block(session.owner_of(block)) } else { entry };
        let on_match = search.at.filter(|&at| Some(owner(at)) == selected);
        let from = on_match.or_else(|| match (selected?, direction) {
            (Entry::Block(block), Direction::Forward) => Some(Entry::Block(Ix::at(block.position().checked_sub(1)?))),
            _ => selected,
        });
        let Some(found) = finder(scene).next_entry(&search.pattern, from, direction) else {
            search.unfinished = scene.is_indexing().then_some(direction);
            let message = if scene.is_indexing() {
                "Searching the rest as soon as it is indexed…".into()
            } else {
                format!("No match for {} in this {}.", search.text, if scene.is_replay() { "file" } else { "session" })
            };
            return self.warn(message);
        };
        (search.at, search.unfinished) = (Some(found), None);
        view.stop_following();
        let block = match found {
            Entry::Block(block) => block,
            Entry::Notice(notice) => return view.reveal_notice(session, notice),
        };
        view.reveal(session, block);
        let call = session.blocks[block].call;
        view.focus = match view.subject(session) {
            Subject::Code(code) if call != Some(code) => Pane::Calls,
            Subject::Code(code) if session.calls[code].result == Some(block) => Pane::Output,
            Subject::Reading if view.focus == Pane::Conversation => Pane::Conversation,
            _ => Pane::Main,
        };
        (view.expanded, view.scroll.to_match) = (view.item(session), true);
        if scene.is_indexing() {
            return;
        }
        search.counted.take_if(|(version, _)| *version != session.version);
        let (_, all) = search.counted.get_or_insert_with(|| (session.version, finder(scene).all(&search.pattern)));
        if let Some(place) = all.as_ref().map(|all| format!("Match {} of {}.", all.range(..=block).count(), all.len()))
        {
            self.tell(place);
        } else if let Some(Entry::Block(previous)) = on_match {
            match (block.cmp(&previous), direction) {
                (Ordering::Equal, _) => self.tell("This is the only match."),
                (Ordering::Less, Direction::Forward) => self.tell("Back at the first match."),
                (Ordering::Greater, Direction::Back) => self.tell("Round to the last match."),
                _ => {}
            }
        }
    }

    pub(in crate::ui) fn resume_search(&mut self, scene: &Scene) {
        if let Some(direction) =
            self.search.as_mut().filter(|_| !scene.is_indexing()).and_then(|search| search.unfinished.take())
        {
            self.toast = None;
            self.find(direction, scene);
        }
    }

    pub(super) fn find_error(&mut self, direction: Direction, session: &Session) {
        let is_flagged = |block| session.findings_at(block).next().is_some();
        let is_wrong = |call: &CallIx| session.went_wrong(*call) || is_flagged(session.calls[*call].block);
        let entries = self.view.entries(session);
        // Each stop is a row, and within code one of its calls.
        let stops = |row: usize| {
            let (own, children): (bool, &[CallIx]) = match entries[row] {
                Entry::Notice(notice) => (!matches!(session.notices[notice].kind, NoticeKind::Note(_)), &[]),
                Entry::Block(block) => session.blocks[block]
                    .call
                    .map_or((is_flagged(block), &[]), |call| (is_wrong(&call), session.children(call))),
            };
            own.then_some((row, None))
                .into_iter()
                .chain(children.iter().filter(move |call| is_wrong(call)).map(move |&call| (row, Some(call))))
        };
        let here = (self.view.row, self.view.child.filter(|_| matches!(self.view.focus, Pane::Calls | Pane::Detail)));
        let all = || (0..entries.len()).flat_map(stops);
        let found = match direction {
            Direction::Forward => {
                (here.0..entries.len()).flat_map(stops).find(|stop| *stop > here).or_else(|| all().next())
            }
            Direction::Back => (0..entries.len().min(here.0 + 1))
                .flat_map(stops)
                .rfind(|stop| *stop < here)
                .or_else(|| all().next_back()),
        };
        let Some((row, call)) = found else { return self.tell("There are no errors in this conversation.") };
        self.view.stop_following();
        self.view.select_row(session, row);
        call.into_iter().for_each(|call| self.view.reveal_call(session, call));
        self.view.focus = match (call, self.view.focus) {
            (Some(_), _) => Pane::Calls,
            (None, Pane::Conversation) => Pane::Conversation,
            (None, _) => Pane::Main,
        };
    }
}
