//! Moving the selection and the focus.

use crate::{
    logs::{Direction, Subagent},
    runtime::{Control, Handle, Mode, Scene},
    session::Session,
    ui::{
        app::{App, Request},
        view::{Pane, Subject},
    },
};

impl App {
    pub(super) fn half_page(&self) -> isize {
        self.areas
            .iter()
            .find(|(pane, _)| *pane == self.view.focus)
            .map_or(10, |(_, area)| area.height as isize / 2)
            .max(1)
    }

    /// The panes clamp their own scroll when they are drawn.
    pub(super) fn move_by(&mut self, pane: Pane, by: isize, scene: &Scene) {
        let (session, view) = (scene.session, &mut self.view);
        let shifted = |from: Option<usize>| Some(from.unwrap_or(0).saturating_add_signed(by));
        match pane {
            Pane::Detail => return view.scroll.detail.shift(by),
            Pane::Output => return view.scroll.output.shift(by),
            Pane::Conversation => view.select_row(session, view.row.saturating_add_signed(by)),
            Pane::Calls => {
                let calls = view.calls(session);
                let position = view.call(session).and_then(|call| calls.binary_search(&call).ok());
                if let Some(&call) = calls.get(shifted(position).unwrap_or(0)).or(calls.last()) {
                    view.reveal_call(session, call);
                }
            }
            Pane::Main if view.subject(session) == Subject::Reading => self.scroll_reader(by, session),
            Pane::Main => {
                let line = view.scroll.code_line.or_else(|| session.line_of(view.child?)).unwrap_or(1);
                view.scroll.code_line =
                    Some(shifted(Some(line as usize)).unwrap_or(1).clamp(1, u32::MAX as usize) as u32);
            }
        }
        self.view.stop_following();
    }

    /// The selection moves with the text. It rests on code only once that has reached the top.
    fn scroll_reader(&mut self, by: isize, session: &Session) {
        let Some(&(_, area)) = self.areas.iter().find(|(pane, _)| *pane == Pane::Main) else { return };
        let (from, count) = (self.reader_top(session, area), self.view.rows(session));
        let last = self.reader_end(session, area);
        let top = self.reader_shifted(session, area, from, by).min(last.max(from));
        let selected = self.view.row;
        let row = match by > 0 {
            true if top == from => (selected + 1).min(count.saturating_sub(1)),
            true => selected.max(top.0),
            false if selected > from.0 && by == -1 => return self.select_in_reader(session, selected - 1, from),
            false => top.0,
        };
        self.select_in_reader(session, row, top);
    }

    fn select_in_reader(&mut self, session: &Session, row: usize, top: (usize, usize)) {
        self.view.select_row(session, row);
        self.view.scroll.reader = Some(top);
        // Code takes over the pane, and its own cursor would swallow the next keys.
        if self.view.subject(session) != Subject::Reading {
            self.view.focus = Pane::Conversation;
        }
    }

    pub(super) fn jump(&mut self, direction: Direction, handle: &mut dyn Handle) {
        let to_end = direction == Direction::Forward;
        let scene = handle.scene();
        let in_conversation = self.view.focus == Pane::Conversation
            || (self.view.focus == Pane::Main && self.view.subject(scene.session) == Subject::Reading);
        if !in_conversation {
            return self.move_by(self.view.focus, if to_end { isize::MAX / 2 } else { isize::MIN / 2 }, &scene);
        }
        handle.control(if to_end { Control::ToEnd } else { Control::ToStart });
        self.sync(&handle.scene());
        (self.view.follow, self.view.moved, self.view.scroll.reader) = (to_end, true, None);
        self.view.select_row(handle.scene().session, if to_end { usize::MAX } else { 0 });
    }

    pub(super) fn cycle_focus(&mut self, by: isize, session: &Session) {
        let panes = self.view.panes(session);
        let position = panes.iter().position(|pane| *pane == self.view.focus).unwrap_or(0);
        self.view.focus = panes[(position as isize + by).rem_euclid(panes.len() as isize) as usize];
        self.view.moved = true;
    }

    pub(super) fn open(&mut self, scene: &Scene) {
        let (session, view) = (scene.session, &self.view);
        let subagent = if let Mode::Replay(log, _) = scene.mode {
            view.call(session).and_then(|call| log.subagent(session, call))
        } else {
            None
        };
        // In the reader, the first Enter shows the whole call.
        let may_enter = view.focus == Pane::Conversation || view.expanded == view.item(session);
        if may_enter && subagent.is_none() && view.call(session).is_some_and(|call| session.starts_subagent(call)) {
            self.warn("This subagent's transcript is not beside the log.");
        }
        let view = &mut self.view;
        view.moved = true;
        match (subagent.filter(|_| may_enter), view.focus, view.subject(session)) {
            (Some(Subagent::File(path)), ..) => self.requests.push(Request::Enter(path)),
            (Some(Subagent::Thread(thread)), ..) => {
                self.came_from = view.block(session);
                view.stop_following();
                view.switch_thread(thread);
            }
            (None, Pane::Conversation | Pane::Main, Subject::Reading) => {
                let item = view.item(session);
                view.expanded = item.filter(|_| view.expanded != item || view.focus == Pane::Conversation);
                (view.focus, view.scroll.reader) = (Pane::Main, None);
            }
            (None, Pane::Conversation, _) => view.focus = if view.child.is_some() { Pane::Calls } else { Pane::Main },
            (None, Pane::Main, Subject::Code(code)) => {
                let made_here = view
                    .scroll
                    .code_line
                    .and_then(|line| session.with_sites(code, |sites| sites.calls_at(line).last().copied()));
                if let Some(call) = made_here {
                    view.reveal_call(session, call);
                    view.focus = Pane::Calls;
                }
            }
            (None, Pane::Calls, _) => view.focus = Pane::Detail,
            (None, Pane::Main | Pane::Output | Pane::Detail, _) => view.zoom = !view.zoom,
        }
    }

    /// Undoes the innermost thing first.
    pub(super) fn back(&mut self, session: &Session) {
        let view = &mut self.view;
        match view.focus {
            _ if view.zoom => view.zoom = false,
            _ if view.filter.is_some() => {
                let selected = view.block(session);
                view.filter = None;
                selected.into_iter().for_each(|block| view.reveal(session, block));
            }
            _ if self.search.is_some() => self.search = None,
            Pane::Detail => view.focus = Pane::Calls,
            Pane::Main | Pane::Output | Pane::Calls => (view.focus, view.expanded) = (Pane::Conversation, None),
            Pane::Conversation => match self.came_from.take() {
                Some(block) => view.reveal(session, block),
                None if self.is_nested => self.requests.push(Request::Quit),
                None => {}
            },
        }
    }

    pub(super) fn go_to_waiting(&mut self, session: &Session) {
        let first = session.gates.next_waiting(None);
        let after_this = self.view.open_gate(session).and_then(|(call, _)| session.gates.next_waiting(Some(call)));
        let Some(call) = after_this.or(first) else { return self.tell("No calls are waiting.") };
        self.view.reveal_call(session, call);
        (self.view.follow, self.view.moved, self.view.focus, self.view.zoom) =
            (Some(call) == first, true, Pane::Calls, false);
    }
}
