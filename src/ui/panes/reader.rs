//! The conversation as one text. Its place is an item and a row within that item, so only the items
//! in view are ever laid out.

use std::rc::Rc;

use ratatui::{Frame, layout::Rect};

use crate::{
    runtime::{Mode, Program, Scene},
    session::Session,
    ui::{
        action::Action,
        app::App,
        content::{call::Clip, call_stamp, entry, pages},
        doc::Doc,
        theme::Ink,
        view::{Item, Pane},
    },
};

/// Rows shown of a long result until it is opened.
const CLIP_ROWS: usize = 8;
/// Longer lines are hard to read.
const MAX_WIDTH: u16 = 120;

type Place = (usize, usize);

impl App {
    fn reader_doc(&mut self, session: &Session, row: usize, area: Rect) -> Rc<Doc> {
        let width = area.width.saturating_sub(3).min(MAX_WIDTH);
        let item = self.view.item_at(session, row);
        let (raw, is_open) = (self.view.raw && row == self.view.row, self.view.expanded == item);
        let hint = format!(" ({} shows all)", self.look.keys.key(Action::Open));
        let clip = Clip { rows: (!is_open).then_some(CLIP_ROWS), hint: &hint };
        match item {
            Some(Item::Entry(entry)) => {
                let block = entry.block();
                let call = block.and_then(|block| session.blocks[block].call).map(|call| call_stamp(session, call));
                let stamp = (
                    raw,
                    is_open,
                    call,
                    session.findings.len(),
                    block.map(|block| session.blocks_from(Some(block)).take(64).count()),
                );
                self.cache.doc(("reader", entry), stamp, width, |doc, colours| {
                    entry::write(doc, colours, session, entry, raw, clip)
                })
            }
            Some(Item::Draft(index)) => {
                let draft = &session.thread(self.view.thread).draft[index];
                let stamp = (session.last_exchange, self.view.thread, draft.grown.len());
                self.cache.doc(("draft", index), stamp, width, |doc, colours| entry::write_draft(doc, colours, draft))
            }
            None => Rc::default(),
        }
    }

    pub(in crate::ui) fn reader_shifted(
        &mut self,
        session: &Session,
        area: Rect,
        (mut row, offset): Place,
        by: isize,
    ) -> Place {
        let (mut offset, last) = (offset as isize + by, self.view.rows(session).saturating_sub(1));
        while offset < 0 && row > 0 {
            row -= 1;
            offset += self.reader_doc(session, row, area).height() as isize;
        }
        while let height = self.reader_doc(session, row, area).height() as isize
            && offset >= height
            && row < last
        {
            (row, offset) = (row + 1, offset - height);
        }
        (row, offset.max(0) as usize)
    }

    /// The top that puts the conversation's last row at the bottom.
    pub(in crate::ui) fn reader_end(&mut self, session: &Session, area: Rect) -> Place {
        let last = self.view.rows(session).saturating_sub(1);
        let height = self.reader_doc(session, last, area).height().saturating_sub(1);
        self.reader_shifted(session, area, (last, height), -(area.height as isize))
    }

    pub(in crate::ui) fn reader_top(&mut self, session: &Session, area: Rect) -> Place {
        let (row, height) = (self.view.row, usize::from(area.height));
        let doc = self.reader_doc(session, row, area);
        let found = self.search_regex().filter(|_| self.view.scroll.to_match).and_then(|regex| doc.first_match(regex));
        let is_near_end = row + height >= self.view.rows(session);
        match (found.filter(|found| *found >= height * 2 / 3), self.view.scroll.reader) {
            (Some(found), _) => *self.view.scroll.reader.insert((row, found - height / 3)),
            _ if self.view.follow && row + 1 == self.view.rows(session) => self.reader_end(session, area),
            (None, Some(top)) if !self.view.scroll.to_match => top,
            _ => {
                // A little of what led to the selection, if that leaves room for it.
                let top = self.reader_shifted(
                    session,
                    area,
                    (row, 0),
                    -(height.saturating_sub(doc.height()).min(height / 3) as isize),
                );
                if is_near_end { top.min(self.reader_end(session, area)) } else { top }
            }
        }
    }

    pub(super) fn draw_reader(&mut self, frame: &mut Frame, area: Rect, scene: &Scene) {
        let session = scene.session;
        let title = session.thread(self.view.thread).title.as_deref().unwrap_or("Reader");
        let inner = self.pane(frame, area, Pane::Main, title, (if self.view.raw { "raw JSON" } else { "" }, Ink::Dim));
        let count = self.view.rows(session);
        if count == 0 {
            let doc = self.nothing_yet(scene, inner.width.saturating_sub(2));
            self.draw_scrolled(frame, inner, &doc, 0);
            return;
        }
        let (first, mut offset) = self.reader_top(session, inner);
        let mut rest = inner;
        for row in first..count {
            let doc = self.reader_doc(session, row, inner);
            let height = doc.height().saturating_sub(offset).min(rest.height.into()) as u16;
            self.draw_doc(
                frame,
                Rect { x: rest.x + 2, width: rest.width.saturating_sub(2), height, ..rest }.intersection(inner),
                &doc,
                offset,
            );
            if row == self.view.row && !self.view.follow {
                let marked =
                    Rect { width: 1, height: height.min(doc.height().saturating_sub(offset + 1) as u16), ..rest };
                marked
                    .intersection(inner)
                    .rows()
                    .for_each(|cell| frame.render_widget(self.span("▎", Ink::Focus), cell));
            }
            (rest.y, rest.height, offset) = (rest.y + height, rest.height - height, 0);
            if rest.height == 0 {
                break;
            }
        }
    }

    fn nothing_yet(&self, scene: &Scene, width: u16) -> Doc {
        let mut doc = Doc::new(width.into());
        match scene.mode {
            _ if self.view.filter.is_some() => doc.line("Nothing passes the filter.", Ink::Dim),
            Mode::Live => doc.line("Write a message to begin.", Ink::Dim),
            _ if scene.is_indexing() => doc.line("Reading…", Ink::Dim),
            Mode::Replay(..) if scene.trouble.is_some() => doc.line("This log cannot be read.", Ink::Error),
            Mode::Replay(..) => doc.line("There are no messages here.", Ink::Dim),
            Mode::Proxy { base_url, program: Program::NotOurs } => doc
                .line("Waiting for requests. In your program's terminal, run:", Ink::Plain)
                .gap()
                .line(&format!("  export ANTHROPIC_BASE_URL={base_url}"), Ink::Literal),
            Mode::Proxy { .. } => {
                pages::output(
                    doc.line("Your program has sent no request yet. Its output:", Ink::Plain).gap(),
                    scene.output,
                );
                &mut doc
            }
        };
        doc
    }
}
