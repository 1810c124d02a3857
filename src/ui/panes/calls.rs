//! The list of calls, and below it the selected call with its gate.

use ratatui::{
    Frame,
    layout::{Constraint, Rect},
    text::Line,
};

use super::keep_in_view;
use crate::{
    runtime::Scene,
    session::{AskReason, CallIx, CallStatus, Session},
    text::{self, pad},
    ui::{
        app::App,
        content::{call, call_stamp, label},
        theme::Ink,
        view::{Pane, Subject},
    },
};

/// From this width, a row also has its call's result and how long it took.
const ROOMY: u16 = 44;
const MIN_RESULT_CELLS: usize = 10;

impl App {
    pub(super) fn draw_calls_and_detail(&mut self, frame: &mut Frame, area: Rect, scene: &Scene) {
        let calls = self.view.calls(scene.session);
        let Some(call) = self.view.call(scene.session) else { return };
        let detail = self.detail_doc(scene.session, call, area);
        // The call that is being decided gets the room that it needs before the list does.
        let spare = usize::from(area.height).saturating_sub(detail.height() + 2);
        let height = (calls.len() + 2)
            .min(spare.clamp(usize::from(area.height) * 3 / 10, usize::from(area.height) * 3 / 5).max(3))
            as u16;
        let [top, bottom] =
            self.stack(area, [Pane::Calls, Pane::Detail], [Constraint::Length(height), Constraint::Fill(1)]);
        if !top.is_empty() {
            self.draw_calls(frame, top, scene, &calls, call);
        }
        if !bottom.is_empty() {
            let state = self.question(scene, call);
            let inner = self.pane(frame, bottom, Pane::Detail, scene.session.name(call), state);
            // An edit that would start below the fold is brought into view.
            let start = if detail.anchor + 4 > inner.height.into() { detail.anchor.saturating_sub(2) } else { 0 };
            let scroll = self.draw_scrolled(frame, inner, &detail, self.view.scroll.detail.chosen.unwrap_or(start));
            self.view.scroll.detail.drawn_at(scroll, self.view.scroll.to_match);
        }
    }

    fn detail_doc(&mut self, session: &Session, call: CallIx, area: Rect) -> std::rc::Rc<crate::ui::doc::Doc> {
        let raw = self.view.raw;
        let tried = session.calls[call].parent.and_then(|code| self.what_if.get(&code)?.changed.get(&call)).cloned();
        self.cache.doc(
            ("detail", call),
            (call_stamp(session, call), raw, &tried),
            area.width.saturating_sub(4),
            |doc, _| {
                if raw {
                    return call::raw(
                        doc,
                        session,
                        [session.calls[call].block].into_iter().chain(session.calls[call].result),
                    );
                }
                if let Some(tried) = &tried {
                    let recorded = session.latest_result(call).unwrap_or_default();
                    call::diff_results(doc.line("what if it had returned", Ink::Preview), &recorded.text, tried);
                    doc.gap();
                }
                call::write(doc, session, call, Default::default());
            },
        )
    }

    /// What the gate asks. It lights up once it takes keys.
    fn question(&self, scene: &Scene, call: CallIx) -> (&'static str, Ink) {
        let (status, gate) = (scene.session.status(call), scene.session.gates.get(call));
        let is_armed = scene.is_replay()
            || (self.overlay.is_none() && gate.is_some_and(|gate| self.guard.is_armed(&[gate.into()])));
        let pick = |armed, unarmed| if is_armed { (armed, Ink::Waiting) } else { (unarmed, Ink::Dim) };
        match status {
            CallStatus::AskRun if gate.is_some_and(|gate| gate.why == Some(AskReason::NoBackEnd)) => {
                pick("your answer? ●", "your answer? ○")
            }
            CallStatus::AskRun => pick("may it run? ●", "may it run? ○"),
            CallStatus::AskSend => pick("send this result? ●", "send this result? ○"),
            _ => (status.word(), status.into()),
        }
    }

    fn draw_calls(&mut self, frame: &mut Frame, area: Rect, scene: &Scene, calls: &[CallIx], selected: CallIx) {
        let session = scene.session;
        let (state, ink) = match session.gates.waiting_count() {
            0 if self.view.filter.is_some() => {
                (format!("{} of {}", calls.len(), self.view.all_calls(session).len()), Ink::Waiting)
            }
            0 => (calls.len().to_string(), Ink::Dim),
            waiting => (format!("{waiting} waiting"), Ink::Waiting),
        };
        let inner = self.pane(frame, area, Pane::Calls, "Calls", (&state, ink));
        let position = calls.binary_search(&selected).unwrap_or(0);
        let scroll = keep_in_view(self.view.scroll.calls, position..position + 1, inner.height.into(), calls.len());
        self.view.scroll.calls = scroll;
        let shown = &calls[scroll..calls.len().min(scroll + usize::from(inner.height))];
        let labels: Vec<_> = shown
            .iter()
            .map(|&call| {
                self.cache.labels.get(("call", call), call_stamp(session, call), || label::of_call(session, call))
            })
            .collect();
        let result_of = |&call: &CallIx| {
            self.cache.labels.get(("result", call), call_stamp(session, call), || label::of_result(session, call))
        };
        let results: Vec<_> = shown.iter().filter(|_| inner.width >= ROOMY).map(result_of).collect();
        let name_width =
            labels.iter().map(|label| text::width(&label.who)).max().unwrap_or(0).min(usize::from(inner.width) / 3);
        let (has_lines, preview) =
            (matches!(self.view.subject(session), Subject::Code(_)), self.trusted_preview(scene));
        for (row, ((&call, label), area)) in shown.iter().zip(&labels).zip(inner.rows()).enumerate() {
            let status = session.status(call);
            let line = match self.lines_of(session, preview, call)[..] {
                _ if !has_lines => " ".to_owned(),
                [line] => format!("{line:>3} "),
                _ => "  ? ".to_owned(),
            };
            let took = session.gates.get(call).and_then(|gate| Some(gate.finished_at?.since(gate.started_at?)));
            let note = match status {
                CallStatus::Done => took.filter(|_| area.width >= ROOMY).map(text::duration).unwrap_or_default(),
                CallStatus::NoResult => String::new(),
                _ => status.word().to_owned(),
            };
            let room = usize::from(area.width).saturating_sub(line.len() + name_width + note.len() + 5);
            let neighbours = labels[row.saturating_sub(1)..].iter().take(3).filter(|other| other.who == label.who);
            let input = text::truncate_among(&label.text, neighbours.map(|other| &*other.text), room);
            let spare = room.saturating_sub(text::width(&input));
            let result = results.get(row).filter(|result| spare >= MIN_RESULT_CELLS && !result.text.is_empty());
            let result = result.map_or(String::new(), |result| format!(" → {}", result.text));
            let result = text::truncate(&result, spare);
            let gap = " ".repeat(spare.saturating_sub(text::width(&result)) + 1);
            let spans = vec![
                self.span(if call == selected { "▸" } else { " " }, Ink::Focus),
                self.span(status.glyph(), status.into()),
                self.span(line, Ink::Dim),
                self.span(pad(&label.who, name_width) + " ", label.ink),
                self.span(input, Ink::Plain),
                self.span(result, Ink::Dim),
                self.span(gap, Ink::Plain),
                self.span(note, if status == CallStatus::Done { Ink::Dim } else { status.into() }),
            ];
            frame.render_widget(Line::from(spans), area);
            if call == selected {
                frame.buffer_mut().set_style(area, self.selection_style(Pane::Calls));
            }
        }
        self.draw_overflow(frame, inner, scroll..scroll + usize::from(inner.height), calls.len());
    }
}
