//! The code, with a gutter that shows where its calls were made, and its output below.

use std::rc::Rc;

use ratatui::{
    Frame,
    layout::{Constraint, Rect},
    text::Line,
};

use super::keep_in_view;
use crate::{
    runtime::{Preview, Scene},
    session::{Breakpoint, CallIx, CallStatus, Session},
    text,
    ui::{
        action::Action,
        app::App,
        content::{call, call_stamp, output},
        doc::Doc,
        overlay::{Overlay, Purpose},
        theme::Ink,
        view::{Pane, Subject},
    },
    wire::{RawExt, Source},
};

/// The mark, the line number and their spaces; and the count of calls on the right.
const GUTTER: u16 = 5;
const COUNT: u16 = 4;

impl App {
    pub(super) fn draw_code_and_output(&mut self, frame: &mut Frame, area: Rect, scene: &Scene) {
        let Subject::Code(code) = self.view.subject(scene.session) else { return self.draw_code(frame, area, scene) };
        let (title, state, doc) = self.output_doc(scene, code, area.width.saturating_sub(4));
        let code_rows = self.code_doc(scene.session, area).height() as u16;
        // Short code leaves the rest to its output, which then stays put as it grows.
        let spare = area.height.saturating_sub(code_rows.saturating_add(2));
        let height = if doc.height() == 0 {
            0
        } else {
            spare.max(doc.height().saturating_add(2).min(usize::from(area.height) * 2 / 5) as u16)
        };
        let [top, bottom] =
            self.stack(area, [Pane::Main, Pane::Output], [Constraint::Fill(1), Constraint::Length(height)]);
        if !top.is_empty() {
            self.draw_code(frame, top, scene);
        }
        if !bottom.is_empty() {
            let inner = self.pane(frame, bottom, Pane::Output, title, state);
            let scroll = self.draw_scrolled(frame, inner, &doc, self.view.scroll.output.chosen.unwrap_or(doc.anchor));
            self.view.scroll.output.drawn_at(scroll, self.view.scroll.to_match);
        }
    }

    /// The believable preview of the selected code, if there is one.
    fn preview(&self, scene: &Scene) -> Option<&Preview> {
        self.previews.get(&self.wanted_preview(scene)?).map(|(preview, _)| preview)
    }

    /// The lines that may have made a call. A preview settles what parsing leaves open.
    pub(super) fn lines_of(&self, session: &Session, preview: Option<&Preview>, call: CallIx) -> Vec<u32> {
        let lines = session.lines_of(call);
        preview.filter(|_| lines.len() != 1).and_then(|preview| preview.line_of(call)).map_or(lines, |line| vec![line])
    }

    pub(super) fn trusted_preview(&self, scene: &Scene) -> Option<&Preview> {
        self.preview(scene).filter(|preview| preview.refusal().is_none())
    }

    fn output_doc(&mut self, scene: &Scene, code: CallIx, width: u16) -> (&'static str, (&'static str, Ink), Rc<Doc>) {
        let (session, raw) = (scene.session, self.view.raw);
        let Some(want) = self.wanted_preview(scene) else {
            let hint = format!("It prints nothing until it ends. {} previews it.", self.look.keys.key(Action::Preview));
            let doc = self.cache.doc(("output", code), (call_stamp(session, code), raw), width, |doc, _| match session
                .calls[code]
                .result
            {
                Some(result) if raw => call::raw(doc, session, [result]),
                None if !session.children(code).is_empty() && session.findings.is_empty() => {
                    _ = doc.line(&hint, Ink::Dim)
                }
                _ => output::recorded(doc, session, code, Default::default()),
            });
            return ("output", ("", Ink::Dim), doc);
        };
        let is_late = !scene.is_replay()
            && session.clocks(self.view.thread).answer_window.zip(scene.now).is_some_and(|((_, end), now)| now > end);
        let heading = self.heading(scene, code).filter(|_| !is_late);
        let from = self.view.child.filter(|_| {
            heading.is_some() || scene.is_replay() || self.view.open_gate(session).is_some() || !self.view.follow
        });
        let found = self.previews.get(&want);
        let is_current = found.is_some_and(|(_, is_current)| is_current);
        let is_refused = found.is_some_and(|(preview, _)| preview.refusal().is_some());
        let stamp = (self.previews.generation, found.is_some(), from, heading, is_late, call_stamp(session, code));
        let doc = self.cache.doc(("preview", code), stamp, width, |doc, _| {
            match found.map(|(preview, _)| (preview, preview.refusal())) {
                None => drop(doc.line("running it locally…", Ink::Dim)),
                Some((_, Some(reason))) => {
                    doc.put("no preview: ", Ink::Warning).line(reason, Ink::Dim);
                    output::recorded(doc, session, code, Default::default());
                }
                Some((preview, None)) => output::preview(doc, session, preview, from, heading),
            }
            if is_late {
                doc.line("Past the deadline, the program most likely gets a TimeoutError.", Ink::Warning);
            }
        });
        (
            "output so far",
            if is_refused {
                ("", Ink::Dim)
            } else if is_current {
                ("preview", Ink::Preview)
            } else {
                ("preview, updating", Ink::Dim)
            },
            doc,
        )
    }

    /// What to call the part of a preview that follows from the selected call's result.
    fn heading(&self, scene: &Scene, code: CallIx) -> Option<&'static str> {
        match &self.overlay {
            Some(Overlay::Field(field)) if matches!(field.purpose, Purpose::Reason { stop_code: true, .. }) => {
                Some("with its later calls denied too, the program")
            }
            Some(Overlay::Field(field)) if matches!(field.purpose, Purpose::Reason { .. }) => {
                Some("if you refuse, the program")
            }
            Some(Overlay::Field(field)) if field.purpose.is_editor() && !matches!(field.purpose, Purpose::Input(_)) => {
                Some("with what you are typing, the program")
            }
            _ if self.what_if.contains_key(&code) => Some("with your changes, the program"),
            _ => self
                .view
                .open_gate(scene.session)
                .and_then(|(_, gate)| gate.result())
                .map(|_| "if this result is sent, the program"),
        }
    }

    fn code_doc(&mut self, session: &Session, area: Rect) -> Rc<Doc> {
        let (width, raw) = (area.width.saturating_sub(2 + GUTTER + COUNT), self.view.raw);
        match self.view.subject(session) {
            Subject::Code(code) => self.cache.doc(("code", code), raw, width, |doc, colours| match raw {
                true => call::raw(doc, session, [session.calls[code].block]),
                false => drop(doc.code(&session.source(code), colours)),
            }),
            Subject::DraftCode(index) => {
                let draft = &session.thread(self.view.thread).draft[index];
                self.cache.doc(
                    "draft code",
                    (session.last_exchange, self.view.thread, index, draft.grown.len()),
                    width,
                    |doc, colours| {
                        doc.code(
                            &Source::of_partial(draft.start.summary.name.as_deref().unwrap_or_default(), &draft.grown),
                            colours,
                        );
                    },
                )
            }
            Subject::Reading => Rc::default(),
        }
    }

    fn draw_code(&mut self, frame: &mut Frame, area: Rect, scene: &Scene) {
        let session = scene.session;
        let doc = self.code_doc(session, area);
        let code = if let Subject::Code(code) = self.view.subject(session) { Some(code) } else { None };
        let child = self.view.child.filter(|_| !self.view.raw);
        let lit = child.map(|call| self.lines_of(session, self.trusted_preview(scene), call)).unwrap_or_default();
        let title = code
            .map(|code| self.cache.labels.get(("title", code), call_stamp(session, code), || title_of(session, code)));
        let (name, state) =
            title.as_ref().map_or(("code", ("writing…", Ink::Focus)), |title| (&title.who, (&title.text, title.ink)));
        let inner = self.pane(
            frame,
            area,
            Pane::Main,
            name,
            if lit.len() > 1 { ("one of these lines", Ink::Warning) } else { state },
        );

        let last_line = doc.line_at(doc.height().saturating_sub(1)).map_or(1, |(line, _)| line);
        let found = self
            .search_regex()
            .filter(|_| self.view.scroll.to_match && self.view.focus == Pane::Main)
            .and_then(|regex| doc.line_at(doc.first_match(regex)?));
        let scroll = &mut self.view.scroll;
        scroll.code_line = found.map(|(line, _)| line).or(scroll.code_line).map(|line| line.min(last_line));
        let wanted = scroll.code_line.or(lit.first().copied()).or(code.is_none().then_some(last_line));
        scroll.code = keep_in_view(
            scroll.code,
            wanted.map_or(scroll.code..scroll.code, |line| doc.rows_of(line)),
            inner.height.into(),
            doc.height(),
        );
        scroll.code_rows =
            (scroll.code..).take(inner.height.into()).map_while(|row| doc.line_at(row)).map(|(line, _)| line).collect();
        let (top, cursor) = (scroll.code, scroll.code_line.filter(|_| self.view.focus == Pane::Main));

        let id = code.filter(|_| !session.breakpoints.is_empty()).map(|code| session.call_id(code));
        for (row, area) in (top..).zip(inner.rows()) {
            let Some((line, is_first)) = doc.line_at(row) else { break };
            let made_here = code.filter(|_| is_first && child.is_some()).map(|code| {
                session.with_sites(code, |sites| (sites.calls_at(line).len(), sites.calls_at(line).last().copied()))
            });
            let (count, last_call) = made_here.unwrap_or_default();
            let is_lit = lit.contains(&line);
            let is_break = id
                .as_ref()
                .is_some_and(|id| session.breakpoints.contains(&Breakpoint::Line { code: id.clone(), line }));
            let (mark, ink) = match last_call.map(|call| session.status(call)) {
                _ if !is_first => (" ", Ink::Plain),
                _ if is_lit => (if lit.len() == 1 { "▶" } else { "?" }, Ink::Waiting),
                Some(status) if status != CallStatus::NoResult => (status.glyph(), status.into()),
                Some(_) => ("○", Ink::Dim),
                None => (" ", Ink::Plain),
            };
            let number = if is_first { format!("{line:>3}") } else { " ".repeat(3) };
            let mut spans = vec![self.span(mark, ink), self.span(number, if is_lit { Ink::Plain } else { Ink::Dim })];
            spans.push(self.span(if is_break && is_first { "◆" } else { " " }, Ink::Error));
            spans.extend(doc.row(row, &self.look.theme, self.search_regex()).spans);
            frame.render_widget(Line::from(spans), area);
            if count > 1 {
                frame.render_widget(
                    Line::from(self.span(format!("×{}", text::count(count as u64)), Ink::Dim)).right_aligned(),
                    area,
                );
            }
            if is_lit || cursor == Some(line) {
                let light = self.look.theme[if cursor == Some(line) { Ink::Selection } else { Ink::Site }];
                // A match keeps its background, without which its dark letters could not be read.
                for position in area.positions() {
                    let cell = &mut frame.buffer_mut()[position];
                    if Some(cell.bg) != self.look.theme[Ink::Found].bg {
                        cell.set_style(light);
                    }
                }
            }
        }
        self.draw_overflow(frame, inner, top..top + usize::from(inner.height), doc.height());
    }
}

fn title_of(session: &Session, code: CallIx) -> crate::ui::content::label::Label {
    let input = session.input(code);
    let who = input.text_at("path").map_or(session.name(code).to_owned(), |path| {
        format!("{} {path}", input.text_at("command").unwrap_or_default())
    });
    let (text, ink) = match (session.output(code), session.status(code)) {
        (Some(output), _) => {
            (text::one_line(&output.verdict(), 40), if output.failed() { Ink::Error } else { Ink::Ok })
        }
        (None, status @ (CallStatus::CutOff | CallStatus::Abandoned)) => (status.word().to_owned(), Ink::Error),
        (None, _) if session.children(code).last().is_some_and(|&call| session.calls[call].result.is_none()) => {
            ("paused".to_owned(), Ink::Waiting)
        }
        (None, _) => ("not finished".to_owned(), Ink::Focus),
    };
    crate::ui::content::label::Label { who, ink, text, mark: None }
}
