//! Drawing what is open over the panes.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Margin, Rect},
    text::Line,
};

use super::{bordered, row_of};
use crate::{
    runtime::Scene,
    session::Session,
    text::{self, one_line},
    ui::{
        action::Action,
        app::App,
        content::{call::breaks_json, pages},
        doc::Doc,
        overlay::{AllowMore, Choice, Field, Menu, Overlay, Page, Purpose, Spot},
        theme::Ink,
    },
};

/// The first of some items of uneven height to draw, so that the one at `cursor` is in view.
fn first_in_view(scroll: usize, cursor: usize, room: usize, mut height: impl FnMut(usize) -> usize) -> usize {
    let mut used = 0;
    let fitting = (scroll.min(cursor)..=cursor).rev().take_while(|&item| {
        used += height(item);
        used <= room
    });
    fitting.last().unwrap_or(cursor)
}

impl App {
    pub(super) fn draw_overlay(&mut self, frame: &mut Frame, body: Rect, field_area: Rect, scene: &Scene) {
        let Some(mut overlay) = self.overlay.take() else { return };
        match &mut overlay {
            Overlay::Field(field) if field.purpose.is_editor() => {}
            Overlay::Field(field) => self.draw_prompt(frame, field_area, field, scene.session),
            Overlay::Allow(table) => self.draw_allow_more(frame, body, table, scene.session),
            Overlay::Menu(menu) => self.draw_menu(frame, body, menu),
            Overlay::Page(page, scroll) => {
                let stamp = (scene.session.version, scene.output.map(|output| output.total));
                let doc = self.cache.doc(*page, stamp, body.width.saturating_sub(4), |doc, _| match page {
                    Page::Stats => pages::stats(doc, scene.session),
                    Page::Output => pages::output(doc, scene.output),
                });
                let inner = self.window(frame, body, if *page == Page::Stats { "Statistics" } else { "Output" }, None);
                let shown = self.draw_scrolled(frame, inner, &doc, scroll.unwrap_or(doc.anchor));
                *scroll = Some(shown);
            }
        }
        self.overlay = Some(overlay);
    }

    fn window(&self, frame: &mut Frame, area: Rect, title: &str, remark: Option<(&str, Ink)>) -> Rect {
        let remark = remark.into_iter().flat_map(|(text, ink)| [self.span(" · ", Ink::Dim), self.span(text, ink)]);
        bordered(
            frame,
            &self.look.theme,
            area,
            [self.span(title, Ink::Focus)].into_iter().chain(remark).collect(),
            Ink::Focus,
        )
    }

    /// Whether what is being typed would hand code that expects JSON something else.
    fn is_not_json(&self, field: &Field, session: &Session) -> bool {
        let call = self.view.call(session).filter(|&call| session.is_programmatic(call));
        let original = call.and_then(|call| session.gates.get(call)?.output.clone());
        call.is_some() && breaks_json(original.as_ref().map(|result| &*result.text), &field.text())
    }

    pub(super) fn draw_editor(&self, frame: &mut Frame, area: Rect, field: &Field, title: &str, session: &Session) {
        let remark = match &field.purpose {
            Purpose::Result(_) if field.is_error => Some(("is_error", Ink::Error)),
            Purpose::Result(_) if self.is_not_json(field, session) => Some(("not JSON", Ink::Warning)),
            _ => None,
        };
        let inner = self.window(frame, area, title, remark).inner(Margin::new(1, 0));
        let about = match (&field.purpose, self.view.call(session)) {
            (Purpose::WhatIfNew { tool, input }, _) => format!("{tool} {}", input.get()),
            (_, call) => call
                .map(|call| {
                    format!("{} {}", session.name(call), text::input_values(&session.effective_input(call), 200))
                })
                .unwrap_or_default(),
        };
        let [heading, text] =
            Layout::vertical([Constraint::Length(if inner.height > 4 { 2 } else { 0 }), Constraint::Fill(1)])
                .areas(inner);
        frame.render_widget(self.span(one_line(&about, inner.width.into()), Ink::Dim), heading);
        field.draw(frame, text);
    }

    fn draw_prompt(&self, frame: &mut Frame, area: Rect, field: &Field, session: &Session) {
        let (title, remark) = match field.purpose {
            Purpose::Reason { stop_code, .. } => (
                if stop_code { "Reason to deny the rest" } else { "Reason" },
                Some(if self.is_not_json(field, session) {
                    ("optional; the code may expect JSON", Ink::Warning)
                } else {
                    ("optional", Ink::Dim)
                }),
            ),
            Purpose::Search => ("Search", Some(("plain text; a capital makes case count", Ink::Dim))),
            Purpose::Filter => ("Filter", Some(("words, tool:NAME, is:error, is:edited", Ink::Dim))),
            _ => ("Message", None),
        };
        let inner = self.window(frame, area, title, remark);
        field.draw(frame, inner.inner(Margin::new(1, 0)));
    }

    fn draw_menu(&mut self, frame: &mut Frame, body: Rect, menu: &mut Menu) {
        let area = body.centered_horizontally(Constraint::Length(100));
        let inner = area.inner(Margin::new(1, 1));
        let lead = menu
            .items
            .iter()
            .take(500)
            .map(|item| text::width(&item.lead))
            .max()
            .unwrap_or(0)
            .min(usize::from(inner.width) / 3);
        let items = &menu.items;
        let starts_group = |n: usize| !items[n].group.is_empty() && (n == 0 || items[n - 1].group != items[n].group);
        let doc_of = |n: usize| {
            let (mut doc, item) = (Doc::new(inner.width.saturating_sub(3).into()), &items[n]);
            doc.put(&text::pad(&one_line(&item.lead, lead), lead + 2), item.ink).hang().line(&item.text, Ink::Plain);
            doc
        };
        let height_of = |n| doc_of(n).height() + usize::from(starts_group(n));
        let height = (0..items.len()).take(inner.height.into()).map(height_of).sum::<usize>() + 2;
        let inner =
            self.window(frame, Rect { height: height.min(area.height.into()) as u16, ..area }, menu.title, None);
        if items.is_empty() {
            return;
        }
        menu.scroll = first_in_view(menu.scroll, menu.cursor, inner.height.into(), height_of);
        let (mut y, mut last) = (0, menu.scroll);
        for n in (menu.scroll..items.len()).take(inner.height.into()) {
            if starts_group(n) {
                frame.render_widget(self.span(format!(" {}", items[n].group), Ink::Title), row_of(inner, y));
                y += 1;
            }
            last = if y < inner.height.into() { n } else { break };
            let marker = if n == menu.cursor { "▸ " } else { "  " };
            let drawn = self.draw_item(frame, inner, y, &doc_of(n), marker, n == menu.cursor);
            self.spots.push((Spot::Row(n), drawn));
            y += usize::from(drawn.height);
        }
        self.draw_overflow(frame, inner, menu.scroll..last + 1, items.len());
    }

    /// Draws a doc from row `y`, behind a marker, and returns where.
    fn draw_item(&self, frame: &mut Frame, area: Rect, y: usize, doc: &Doc, marker: &str, is_selected: bool) -> Rect {
        for (row, area) in area.rows().skip(y).take(doc.height()).enumerate() {
            let marker =
                self.span(if row == 0 { marker.to_owned() } else { " ".repeat(text::width(marker)) }, Ink::Focus);
            frame.render_widget(
                [marker].into_iter().chain(doc.row(row, &self.look.theme, None).spans).collect::<Line>(),
                area,
            );
            if is_selected {
                frame.buffer_mut().set_style(area, self.look.theme[Ink::Selection]);
            }
        }
        area.rows().skip(y).take(doc.height()).reduce(Rect::union).unwrap_or_default()
    }

    /// A key and a label, then each choice with whether it is the one.
    fn draw_radios(&mut self, frame: &mut Frame, row: Rect, (key, label): (&str, &str), radios: &[(Spot, bool, &str)]) {
        let mut line = Line::from(vec![self.span(key, Ink::Key), self.span(label, Ink::Title)]);
        for &(spot, is_on, text) in radios {
            let (dot, ink) = if is_on { ("•", Ink::Waiting) } else { (" ", Ink::Dim) };
            let radio = self.span(format!("({dot}) {text}   "), ink);
            let area = Rect { x: row.x.saturating_add(line.width() as u16), width: radio.width() as u16, ..row };
            self.spots.push((spot, area.intersection(row)));
            line.push_span(radio);
        }
        frame.render_widget(line, row);
    }

    fn draw_allow_more(&mut self, frame: &mut Frame, body: Rect, table: &mut AllowMore, session: &Session) {
        let remark = if self.guard.is_armed(&table.shown()) {
            ("Enter allows ●", Ink::Waiting)
        } else {
            ("Enter allows ○", Ink::Dim)
        };
        let (choices, docs) = (table.choices(session), table.table(session, body.width.saturating_sub(8).into()));
        let height_of = |docs: &[Doc]| docs.iter().map(Doc::height).sum::<usize>();
        let later = format!(
            "Later calls pass unseen, however many come, until {} revokes this.",
            self.look.keys.key(Action::Revoke)
        );
        let remarks = [if table.choice == Choice::Ticked { String::new() } else { later }, table.extent(session)];
        // No taller than it needs to be, so that the code stays in sight.
        let height = (choices.len() + 6 + height_of(&docs[1..])).min(body.height.into()) as u16;
        let inner = self.window(frame, Rect { y: body.bottom() - height, height, ..body }, "Allow more", Some(remark));
        let [top, heading, rows] = Layout::vertical([
            Constraint::Length(choices.len() as u16 + 3),
            Constraint::Length(1),
            Constraint::Fill(1),
        ])
        .areas(inner);
        for (n, (choice, text)) in choices.iter().enumerate() {
            let lead = if n == 0 { (" Tab", "  allow  ") } else { ("    ", "         ") };
            self.draw_radios(frame, row_of(top, n), lead, &[(Spot::Choice(*choice), *choice == table.choice, text)]);
        }
        let gates = [(false, "run"), (true, "run and send")];
        let gates = gates.map(|(and_send, text)| (Spot::AndSend(and_send), and_send == table.and_send, text));
        self.draw_radios(frame, row_of(top, choices.len()), (" ← →", "     to  "), &gates);
        for (n, (remark, ink)) in remarks.iter().zip([Ink::Warning, Ink::Waiting]).enumerate() {
            let row = row_of(top, choices.len() + 1 + n).inner(Margin::new(1, 0));
            frame.render_widget(self.span(text::truncate(remark, row.width.into()), ink), row);
        }

        self.draw_item(frame, heading, 0, &docs[0], "      ", false);
        if table.rows.is_empty() {
            return;
        }
        table.scroll = first_in_view(table.scroll, table.cursor, rows.height.into(), |n| docs[n + 1].height());
        let (first, mut whole, mut y) = (table.scroll, 0, 0);
        for (n, row) in table.rows.iter().enumerate().skip(first).take(rows.height.into()) {
            let marker = format!(
                "{}[{}]  ",
                if n == table.cursor { "▸" } else { " " },
                if table.covers(row, session) { "x" } else { " " }
            );
            let drawn = self.draw_item(frame, rows, y, &docs[n + 1], &marker, n == table.cursor);
            self.spots.extend([(Spot::TickBox(n), Rect { width: drawn.width.min(5), ..drawn }), (Spot::Row(n), drawn)]);
            y += usize::from(drawn.height);
            whole += usize::from(usize::from(drawn.height) == docs[n + 1].height());
        }
        self.draw_overflow(frame, rows, first..first + whole, table.rows.len());
    }
}
