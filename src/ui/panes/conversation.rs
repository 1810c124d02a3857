//! The list on the left.

use std::rc::Rc;

use ratatui::{Frame, layout::Rect, text::Line};

use super::keep_in_view;
use crate::{
    session::{Entry, Session},
    text::{self, pad},
    ui::{
        app::App,
        content::{call_stamp, label},
        theme::Ink,
        view::{Item, Pane},
    },
};

impl App {
    pub(super) fn draw_conversation(&mut self, frame: &mut Frame, area: Rect, session: &Session) {
        let filter = self.view.filter.as_ref().map(|filter| text::one_line(&filter.text, 20));
        let inner = self.pane(
            frame,
            area,
            Pane::Conversation,
            if filter.is_some() { "Filter" } else { "Conversation" },
            (filter.as_deref().unwrap_or_default(), Ink::Waiting),
        );
        let (count, selected) = (self.view.rows(session), self.view.row);
        let scroll = keep_in_view(self.view.scroll.conversation, selected..selected + 1, inner.height.into(), count);
        self.view.scroll.conversation = scroll;
        for (row, area) in (scroll..count).zip(inner.rows()) {
            let label = match self.view.item_at(session, row) {
                Some(Item::Entry(entry)) => {
                    let call = entry.block().and_then(|block| session.blocks[block].call);
                    self.cache.labels.get(("entry", entry), call.map(|call| call_stamp(session, call)), || {
                        label::of_entry(session, entry)
                    })
                }
                Some(Item::Draft(index)) => Rc::new(label::of_draft(&session.thread(self.view.thread).draft[index])),
                None => break,
            };
            let is_flagged = matches!(self.view.item_at(session, row), Some(Item::Entry(Entry::Block(block))) if session.findings_at(block).next().is_some());
            let mark = if is_flagged {
                Some(("!", Ink::Error))
            } else {
                label.mark.map(|status| (status.glyph(), status.into()))
            };
            let room = usize::from(area.width).saturating_sub(if mark.is_some() { 10 } else { 8 });
            let mut spans = vec![
                self.span(if row == selected { "▸" } else { " " }, Ink::Focus),
                self.span(pad(&label.who, 6) + " ", label.ink),
            ];
            spans.extend(mark.map(|(glyph, ink)| self.span(format!("{glyph} "), ink)));
            spans.push(self.span(pad(&label.text, room), if label.ink == Ink::Dim { Ink::Dim } else { Ink::Plain }));
            frame.render_widget(Line::from(spans), area);
            if row == selected {
                frame.buffer_mut().set_style(area, self.selection_style(Pane::Conversation));
            }
        }
        self.draw_overflow(frame, inner, scroll..scroll + usize::from(inner.height), count);
    }
}
