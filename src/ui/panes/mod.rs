//! Drawing: where each pane goes, and the frame that they share.

mod calls;
mod code;
mod conversation;
mod footer;
mod header;
mod overlays;
mod reader;
mod status;

use std::{ops::Range, time::Instant};

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Margin, Rect},
    style::{Style, Stylize},
    text::{Line, Span},
    widgets::{Block, BorderType, Clear},
};

use super::{
    app::App,
    doc::Doc,
    overlay::{Overlay, Purpose},
    theme::{Ink, Theme},
    view::{Pane, Subject},
};
use crate::{engine::Shown, runtime::Scene, text};

/// Below this many columns the conversation list folds away, unless it has the focus.
const WIDE: u16 = 120;

/// Draws a border with a title, and returns the space inside it. Without colour, the focus has a thick one.
pub fn bordered(frame: &mut Frame, theme: &Theme, area: Rect, title: Vec<Span>, border: Ink) -> Rect {
    let title = if title.is_empty() {
        Line::default()
    } else {
        [Span::raw(" ")].into_iter().chain(title).chain([Span::raw(" ")]).collect()
    };
    let shape =
        if border == Ink::Focus && theme[border].fg.is_none() { BorderType::Thick } else { BorderType::Rounded };
    let block = Block::bordered()
        .border_type(shape)
        .border_style(theme[border])
        // A title would otherwise be as dim as its border.
        .title(title.not_dim())
        .style(theme[Ink::Text]);
    frame.render_widget(Clear, area);
    frame.render_widget(block, area);
    area.inner(Margin::new(1, 1))
}

/// Row `n` of an area; empty if there is none.
pub fn row_of(area: Rect, n: usize) -> Rect {
    area.rows().nth(n).unwrap_or_default()
}

/// The scroll that keeps `wanted` in view with the least movement.
pub fn keep_in_view(scroll: usize, wanted: Range<usize>, height: usize, total: usize) -> usize {
    let margin = (height.saturating_sub(wanted.len()) / 4).min(3);
    scroll
        .max((wanted.end + margin).saturating_sub(height))
        .min(wanted.start.saturating_sub(margin))
        .min(total.saturating_sub(height))
}

/// `left`, and `right` against the edge if both fit.
pub fn spread(frame: &mut Frame, area: Rect, left: Line, right: Line) {
    let fits = left.width() + right.width() < area.width.into();
    frame.render_widget(left, area);
    if fits {
        frame.render_widget(right.right_aligned(), area);
    }
}

impl App {
    pub fn draw(&mut self, frame: &mut Frame, scene: &Scene, now: Instant) {
        self.now = now;
        self.sync(scene);
        self.areas.clear();
        self.spots.clear();
        let screen = frame.area();
        frame.buffer_mut().set_style(screen, self.look.theme[Ink::Text]);
        let status = self.status(scene, screen.width.saturating_sub(2));
        let typing = match &self.overlay {
            Some(Overlay::Field(field)) if !field.purpose.is_editor() => {
                field.line_count(screen.width.saturating_sub(4).into()).min(8) as u16 + 2
            }
            _ => 0,
        };
        let heights = [
            Constraint::Length(2),
            Constraint::Fill(1),
            Constraint::Length(status.height().min(4) as u16),
            Constraint::Length(typing),
            Constraint::Length(1),
        ];
        let [header, body, status_area, field_area, footer] = Layout::vertical(heights).areas(screen);
        let padded = |area: Rect| area.inner(Margin::new(1, 0));
        self.draw_header(frame, padded(header), scene);
        self.draw_body(frame, body, scene);
        self.draw_doc(frame, padded(status_area), &status, 0);
        self.draw_overlay(frame, body, field_area, scene);
        self.view.scroll.to_match = false;
        self.guard.show(self.on_offer(scene), now);
        self.draw_footer(frame, padded(footer), scene);
    }

    /// What this frame shows for deciding.
    fn on_offer(&self, scene: &Scene) -> Option<Vec<Shown>> {
        let is_readable = self.areas.iter().any(|(pane, area)| *pane == Pane::Detail && !area.is_empty());
        match &self.overlay {
            Some(Overlay::Allow(table)) => Some(table.shown()),
            None if is_readable && !scene.is_replay() => {
                self.view.open_gate(scene.session).map(|(_, gate)| vec![gate.into()])
            }
            _ => None,
        }
    }

    fn draw_body(&mut self, frame: &mut Frame, body: Rect, scene: &Scene) {
        let (session, focus) = (scene.session, self.view.focus);
        let is_editing = matches!(&self.overlay, Some(Overlay::Field(field)) if field.purpose.is_editor());
        let subject = self.view.subject(session);
        let has_calls = self.view.panes(session).contains(&Pane::Calls);
        let is_deciding = is_editing || (self.view.open_gate(session).is_some() && !scene.is_replay());
        let shows_list = body.width >= WIDE || (focus == Pane::Conversation && !is_editing);
        let list = if shows_list {
            (body.width / if subject == Subject::Reading { 4 } else { 5 }).clamp(26, 56).min(body.width / 3)
        } else {
            0
        };
        let side = match (has_calls, body.width >= WIDE || !shows_list) {
            (true, true) if is_editing && !shows_list => body.width / 2,
            (true, true) => (u32::from(body.width - list) * 43 / 100) as u16,
            (true, false) if is_deciding => body.width - list,
            _ => 0,
        };
        let zoomed = |panes: &[Pane], usual| match (self.view.zoom, panes.contains(&focus)) {
            (false, _) => usual,
            (true, true) => Constraint::Fill(1),
            (true, false) => Constraint::Length(0),
        };
        let widths = [
            zoomed(&[Pane::Conversation], Constraint::Length(list)),
            zoomed(&[Pane::Main, Pane::Output], Constraint::Fill(1)),
            zoomed(&[Pane::Calls, Pane::Detail], Constraint::Length(side)),
        ];
        let [list, main, side] = Layout::horizontal(widths).areas(body);
        if !list.is_empty() {
            self.draw_conversation(frame, list, session);
        }
        match subject {
            _ if main.is_empty() => {}
            Subject::Reading => self.draw_reader(frame, main, scene),
            Subject::Code(_) | Subject::DraftCode(_) => self.draw_code_and_output(frame, main, scene),
        }
        match &self.overlay {
            Some(Overlay::Field(field)) if is_editing => {
                let title = match field.purpose {
                    Purpose::Input(_) => "edit the input",
                    Purpose::Result(_) => "edit the result",
                    _ => "what if it returned",
                };
                self.draw_editor(frame, if side.is_empty() { body } else { side }, field, title, session);
            }
            _ if side.is_empty() => {}
            _ => self.draw_calls_and_detail(frame, side, scene),
        }
    }

    /// Two panes above each other, or only the one that is zoomed.
    fn stack(&self, area: Rect, panes: [Pane; 2], heights: [Constraint; 2]) -> [Rect; 2] {
        match self.view.zoom {
            true => panes.map(|pane| if pane == self.view.focus { area } else { Rect::default() }),
            false => Layout::vertical(heights).areas(area),
        }
    }

    fn span(&self, text: impl Into<String>, ink: Ink) -> Span<'static> {
        Span::styled(text.into(), self.look.theme[ink])
    }

    /// A pane's frame. `title` is outside text; `state` is ours.
    fn pane(&mut self, frame: &mut Frame, area: Rect, pane: Pane, title: &str, state: (&str, Ink)) -> Rect {
        let has_focus = self.view.focus == pane && self.overlay.is_none();
        let room = usize::from(area.width).saturating_sub(text::width(state.0) + 7).max(8);
        let mut spans = vec![self.span(text::one_line(title, room), if has_focus { Ink::Focus } else { Ink::Title })];
        if !state.0.is_empty() {
            spans.extend([self.span(" · ", Ink::Dim), self.span(state.0, state.1)]);
        }
        let inner = bordered(frame, &self.look.theme, area, spans, if has_focus { Ink::Focus } else { Ink::Border });
        self.areas.push((pane, inner));
        inner
    }

    fn search_regex(&self) -> Option<&regex::Regex> {
        self.search.as_ref().map(|search| &search.pattern.regex)
    }

    fn draw_doc(&self, frame: &mut Frame, area: Rect, doc: &Doc, scroll: usize) {
        for (n, row) in area.rows().enumerate().take(doc.height().saturating_sub(scroll)) {
            frame.render_widget(doc.row(scroll + n, &self.look.theme, self.search_regex()), row);
        }
    }

    /// Draws a doc inside a border, says how much is out of view, and returns the scroll as clamped.
    fn draw_scrolled(&self, frame: &mut Frame, inner: Rect, doc: &Doc, scroll: usize) -> usize {
        let height = usize::from(inner.height);
        let found = self.search_regex().filter(|_| self.view.scroll.to_match).and_then(|regex| doc.first_match(regex));
        let scroll =
            found.map_or(scroll, |row| row.saturating_sub(height / 3)).min(doc.height().saturating_sub(height));
        self.draw_doc(frame, inner.inner(Margin::new(1, 0)), doc, scroll);
        self.draw_overflow(frame, inner, scroll..scroll + usize::from(inner.height), doc.height());
        scroll
    }

    fn draw_overflow(&self, frame: &mut Frame, inner: Rect, shown: Range<usize>, total: usize) {
        let parts = [("↑", shown.start), ("↓", total.saturating_sub(shown.end))]
            .into_iter()
            .filter(|(_, rows)| *rows > 0)
            .map(|(arrow, rows)| format!(" {arrow} {rows}"));
        let note: String = parts.collect();
        if !note.is_empty() && !inner.is_empty() {
            let bottom = Rect { y: inner.bottom(), height: 1, ..inner }.intersection(frame.area());
            frame.render_widget(Line::from(self.span(note + " more ", Ink::Dim)).right_aligned(), bottom);
        }
    }

    fn selection_style(&self, pane: Pane) -> Style {
        self.look.theme[if self.view.focus == pane { Ink::Selection } else { Ink::Site }]
    }
}
