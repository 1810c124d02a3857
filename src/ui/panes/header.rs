//! The top two rows: what this is and what it has cost, then the clocks.

use ratatui::{
    Frame,
    layout::Rect,
    text::{Line, Span},
};

use super::{row_of, spread};
use crate::{
    runtime::{Mode, Program, Scene},
    session::{Breakpoint, Cause, Origin, Phase, Session, Stage},
    text::{self, one_line},
    ui::{
        action::Action,
        alarm::{SOON, URGENT},
        app::App,
        theme::Ink,
    },
};

fn width(spans: &[Span]) -> usize {
    spans.iter().map(Span::width).sum()
}

impl App {
    pub(super) fn draw_header(&self, frame: &mut Frame, area: Rect, scene: &Scene) {
        let mut left = self.dotted(self.identity(scene));
        let mut totals = totals(scene.session);
        // Parts go from the end until the row fits, first of the totals and then of the title.
        while width(&left) + width(&self.dotted(totals.clone())) + 2 > area.width.into() && totals.len() > 1 {
            totals.pop();
        }
        let right = self.dotted(totals);
        while width(&left) + width(&right) + 2 > area.width.into() && left.len() > 5 {
            left.truncate(left.len() - 2);
        }
        spread(frame, row_of(area, 0), left.into(), right.into());
        self.draw_clocks(frame, row_of(area, 1), scene);
    }

    fn dotted(&self, parts: Vec<(String, Ink)>) -> Vec<Span<'static>> {
        parts.into_iter().flat_map(|(text, ink)| [self.span(" · ", Ink::Dim), self.span(text, ink)]).skip(1).collect()
    }

    fn identity(&self, scene: &Scene) -> Vec<(String, Ink)> {
        let session = scene.session;
        let mut parts = vec![("callscope".to_owned(), Ink::Title)];
        let mut add = |text: String, ink| parts.push((text, ink));
        match scene.mode {
            Mode::Live if session.origin == Some(Origin::Demo) => add("demo".into(), Ink::Ok),
            Mode::Live => add("live".into(), Ink::Ok),
            Mode::Proxy { program, .. } => {
                add(
                    if session.origin == Some(Origin::Recording) { "proxy, recording" } else { "proxy" }.into(),
                    Ink::Ok,
                );
                if let Program::Exited(status) = program {
                    add(format!("program exited {status}"), if status == 0 { Ink::Dim } else { Ink::Error });
                }
            }
            Mode::Replay(_, playback) => {
                add(
                    if self.is_nested || self.view.thread.is_subagent() {
                        "subagent"
                    } else if playback.following {
                        "following"
                    } else {
                        "replay"
                    }
                    .into(),
                    Ink::Preview,
                );
                if let Some((step, steps)) = playback.step {
                    add(
                        format!(
                            "{} {step}/{steps} ×{}",
                            if playback.playing { "playing" } else { "paused" },
                            playback.speed
                        ),
                        Ink::Preview,
                    );
                }
                playback.indexed.into_iter().for_each(|percent| add(format!("indexing {percent}%"), Ink::Waiting));
            }
        }
        if session.origin.as_ref().is_some_and(Origin::is_scripted) {
            add("scripted model".into(), Ink::Dim);
        }
        let problems = session.problem_count + session.findings.len();
        if problems > 0 {
            add(
                format!("{} ({})", text::plural(problems, "problem"), self.look.keys.key(Action::Problems)),
                Ink::Warning,
            );
        }
        if let Some(position) = session.threads.get_index_of(&self.view.thread).filter(|_| session.threads.len() > 1) {
            add(
                format!(
                    "conversation {}/{} ({})",
                    position + 1,
                    session.threads.len(),
                    self.look.keys.key(Action::Threads)
                ),
                Ink::Plain,
            );
        }
        let asked_for = session.thread(self.view.thread).settings.as_ref().and_then(|settings| settings.model());
        let model = asked_for.or_else(|| Some(session.model_of(session.replies.indexes().next_back()?).into()));
        model
            .filter(|_| !session.origin.as_ref().is_some_and(Origin::is_scripted))
            .into_iter()
            .for_each(|model| add(one_line(&model, 30), Ink::Dim));
        if let Mode::Replay(log, _) = scene.mode {
            add(one_line(log.name.rsplit(std::path::is_separator).next().unwrap_or_default(), 32), Ink::Dim);
        }
        parts
    }

    fn draw_clocks(&self, frame: &mut Frame, area: Rect, scene: &Scene) {
        let (session, id) = (scene.session, self.view.thread);
        let (thread, clocks) = (session.thread(id), session.clocks(id));
        let mut left = self.standing_orders(session, true);
        let is_tight = width(&left) + 70 > area.width.into();
        // Both clocks come before the terms of a grant.
        if width(&left) + 48 > area.width.into() && thread.container.is_some() {
            left = self.standing_orders(session, false);
        }
        let container = thread.container.as_ref().map(|id| {
            let name = if is_tight {
                "container".to_owned()
            } else {
                format!("container …{}", one_line(&id[id.floor_char_boundary(id.len().saturating_sub(7))..], 7))
            };
            match clocks.container_expires.zip(scene.now).map(|(expiry, now)| expiry.since(now)) {
                Some(left) if left.is_zero() => format!("{name} is idle, and may be restored"),
                Some(left) => format!("{name} expires in {}", text::clock(left)),
                None => format!("{name} · time left unknown"),
            }
        });
        let right = match container {
            Some(container) => self.span(container, if clocks.program_waits { Ink::Plain } else { Ink::Dim }),
            None if clocks.program_waits && session.origin.is_some() => {
                self.span("no container id has come", Ink::Warning)
            }
            None => Span::default(),
        };
        let has_exited = matches!(scene.mode, Mode::Proxy { program: Program::Exited(_), .. });
        let room = usize::from(area.width)
            .saturating_sub(width(&left) + right.width() + if left.is_empty() { 22 } else { 24 });
        let state = match clocks.answer_window.zip(scene.now).filter(|_| !has_exited) {
            Some(((from, until), now)) => self.countdown(until.since(now), until.since(from), room),
            None => vec![self.activity(scene, clocks.program_waits && !has_exited)],
        };
        let dot = (width(&state) > 0 && !left.is_empty()).then(|| self.span("· ", Ink::Dim));
        left.splice(0..0, state.into_iter().chain(dot));
        spread(frame, area, left.into(), Line::from(right));
    }

    fn countdown(&self, left: std::time::Duration, whole: std::time::Duration, room: usize) -> Vec<Span<'static>> {
        let ink = [(URGENT, Ink::Error), (SOON, Ink::Warning)]
            .into_iter()
            .find(|(mark, _)| left <= *mark)
            .map_or(Ink::Ok, |(_, ink)| ink);
        let label = self.span(format!("answer within {} ", text::clock(left)), ink);
        if left.is_zero() {
            return vec![label, self.span("· too late ", ink)];
        }
        let cells = room.min(60);
        let full = ((left.div_duration_f64(whole) * cells as f64).ceil() as usize).min(cells);
        vec![
            label,
            self.span("━".repeat(full), ink),
            self.span("─".repeat(cells - full) + if cells > 0 { " " } else { "" }, Ink::Border),
        ]
    }

    fn activity(&self, scene: &Scene, program_waits: bool) -> Span<'static> {
        let (session, thread) = (scene.session, scene.session.thread(self.view.thread));
        let (text, ink) = match thread.phase {
            _ if program_waits => ("code is paused, time left unknown".into(), Ink::Dim),
            Phase::Requesting { .. } if !thread.draft.is_empty() => ("Claude is writing…".into(), Ink::Focus),
            Phase::Requesting { .. } if !thread.open_server_calls.is_empty() => {
                ("the code is running…".into(), Ink::Focus)
            }
            Phase::Requesting { .. } => ("waiting for Claude…".into(), Ink::Focus),
            Phase::Retrying { at } => {
                (format!("trying again in {}", text::clock(at.since(scene.now.unwrap_or(at)))), Ink::Warning)
            }
            Phase::Paused if session.gates.waiting_count() > 0 => ("waiting for you".into(), Ink::Waiting),
            Phase::Paused if session.gates.count(Stage::Running) > 0 => ("tools are running…".into(), Ink::Focus),
            Phase::Failed(_) | Phase::Held(_) => match session.failure(self.view.thread).map(|failure| failure.cause) {
                Some(Cause::Status(status)) => (format!("stopped by HTTP {status}"), Ink::Error),
                _ => ("stopped".into(), Ink::Error),
            },
            Phase::Idle if matches!(scene.mode, Mode::Live) => ("your turn".into(), Ink::Dim),
            Phase::Idle | Phase::Due | Phase::Paused => return Span::default(),
        };
        self.span(text + " ", ink)
    }

    /// Grants and breakpoints stay in sight for as long as they hold.
    fn standing_orders(&self, session: &Session, with_terms: bool) -> Vec<Span<'static>> {
        let grants = session.grants.iter().map(|grant| {
            let (what, scope) = (
                if grant.and_send { "run+send" } else { "run" },
                if grant.code.is_some() { "this code" } else { "session" },
            );
            let terms = if with_terms { format!(" {what}, {scope}") } else { String::new() };
            self.span(format!("granted: {}{terms} ", one_line(&grant.tool, 24)), Ink::Waiting)
        });
        let breakpoints = session.breakpoints.iter().filter_map(|breakpoint| match breakpoint {
            Breakpoint::Tool(tool) => Some(self.span(format!(" ◆ {} ", one_line(tool, 24)), Ink::Error)),
            Breakpoint::Line { .. } => None,
        });
        grants.chain(breakpoints).collect()
    }
}

fn totals(session: &Session) -> Vec<(String, Ink)> {
    let (totals, tokens) = (&session.totals, session.totals.tokens());
    if session.replies.rows().is_empty() {
        return Vec::new();
    }
    let parts = [
        Some(format!(
            "{} in · {} out",
            text::count(tokens.input + tokens.cache_read + tokens.cache_write),
            text::count(tokens.output)
        )),
        totals.cost().map(|cost| cost.to_string()),
        (tokens.cache_read > 0).then(|| format!("{} read from cache", text::count(tokens.cache_read))),
        totals
            .container_time()
            .filter(|time| time.as_secs() > 0)
            .map(|time| format!("container {}", text::duration(time))),
        (totals.bytes_kept_out > 0).then(|| format!("{} kept out of context", text::bytes(totals.bytes_kept_out))),
    ];
    parts.into_iter().flatten().map(|text| (text, Ink::Dim)).collect()
}
