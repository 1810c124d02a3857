//! The bottom row: the keys that matter now.

use ratatui::{Frame, layout::Rect, text::Line};

use crate::{
    engine::MAIN,
    runtime::{Mode, Scene},
    session::{AskReason, Phase, Stage, WayBack},
    text,
    ui::{
        action::Action,
        app::App,
        overlay::{Overlay, Purpose},
        theme::Ink,
        view::{Pane, Subject},
    },
};

impl App {
    pub(super) fn draw_footer(&self, frame: &mut Frame, area: Rect, scene: &Scene) {
        let keys = &self.look.keys;
        let mut hints: Vec<(&str, &str)> = match &self.overlay {
            Some(overlay) => overlay_hints(overlay).to_vec(),
            None => self
                .hints(scene)
                .into_iter()
                .chain([(Action::Help, "help")])
                .map(|(action, what)| (keys.key(action), what))
                .collect(),
        };
        // The least important go first, but never the last, which leads to all the others.
        while hints.iter().map(|(key, what)| text::width(key) + text::width(what) + 4).sum::<usize>()
            > usize::from(area.width) + 3
            && hints.len() > 1
        {
            hints.remove(hints.len() - 2);
        }
        let spans = hints
            .into_iter()
            .flat_map(|(key, what)| [self.span(key, Ink::Key), self.span(format!(" {what}   "), Ink::Dim)]);
        frame.render_widget(spans.collect::<Line>(), area);
    }

    fn hints(&self, scene: &Scene) -> Vec<(Action, &'static str)> {
        let (session, view) = (scene.session, &self.view);
        let mut hints = if scene.is_replay() { self.replay_hints(scene) } else { self.live_hints(scene) };
        let mut add = |applies: bool, action, what| hints.extend(applies.then_some((action, what)));
        add(view.zoom, Action::Zoom, "unzoom");
        add(!session.findings.is_empty(), Action::Problems, "problems");
        add(self.search.is_some(), Action::NextMatch, "next match");
        add(
            scene.is_replay()
                && view.call(session).is_some_and(|call| self.search.is_some() || session.went_wrong(call)),
            Action::Share,
            "share",
        );
        add(view.focus != Pane::Conversation && view.filter.is_none(), Action::Back, "conversation");
        add(
            view.focus == Pane::Conversation && !view.call(session).is_some_and(|call| session.starts_subagent(call)),
            Action::Open,
            "open",
        );
        add(true, Action::Search, "search");
        add(scene.output.is_some_and(|output| output.total > 0), Action::Output, "output");
        add(view.panes(session).len() > 2, Action::NextPane, "pane");
        add(true, Action::Quit, "quit");
        hints
    }

    fn replay_hints(&self, scene: &Scene) -> Vec<(Action, &'static str)> {
        let is_playing = matches!(scene.mode, Mode::Replay(_, playback) if playback.playing);
        let mut hints = vec![(Action::Play, if is_playing { "pause" } else { "play" })];
        if matches!(scene.mode, Mode::Replay(_, playback) if playback.step.is_some()) {
            hints.extend([(Action::StepBack, "back"), (Action::StepForward, "step"), (Action::Faster, "faster")]);
        }
        if self.view.call(scene.session).is_some_and(|call| scene.session.starts_subagent(call)) {
            hints.insert(0, (Action::Open, "enter the subagent"));
        }
        if self.view.focus == Pane::Conversation && (self.is_nested || self.came_from.is_some()) {
            hints.insert(0, (Action::Back, "leave the subagent"));
        }
        match self.view.subject(scene.session) {
            Subject::Code(code) if self.what_if.contains_key(&code) => {
                hints = vec![
                    (Action::Edit, "what if"),
                    (Action::Answer, "answer new call"),
                    (Action::Restore, "undo changes"),
                ];
            }
            Subject::Code(_) if self.view.child.is_some() => {
                hints.extend([(Action::Preview, "preview"), (Action::Edit, "what if")])
            }
            _ => hints.extend([(Action::Filter, "filter"), (Action::NextError, "next error")]),
        }
        hints
    }

    fn live_hints(&self, scene: &Scene) -> Vec<(Action, &'static str)> {
        let (session, is_live) = (scene.session, matches!(scene.mode, Mode::Live));
        let mut hints = Vec::new();
        let mut add = |applies: bool, action, what| hints.extend(applies.then_some((action, what)));
        add(!session.grants.is_empty(), Action::Revoke, "revoke");
        match self.view.open_gate(session) {
            Some((_, gate)) if gate.stage == Stage::AskRun => {
                let has_back_end = gate.why != Some(AskReason::NoBackEnd);
                add(
                    is_live && matches!(gate.why, Some(AskReason::Repeat { .. })),
                    Action::UseEarlier,
                    "use earlier result",
                );
                add(has_back_end, Action::Approve, if gate.started { "run again" } else { "run" });
                add(is_live && has_back_end, Action::Edit, "edit");
                add(is_live, Action::Answer, "answer yourself");
                add(true, Action::Refuse, if is_live { "deny" } else { "deny, which fails the whole response" });
                add(gate.edited_input.is_some(), Action::Restore, "restore");
                add(has_back_end, Action::AllowMore, "allow more…");
            }
            Some((_, gate)) if gate.stage == Stage::AskSend => {
                add(true, Action::Approve, "send");
                add(true, Action::Edit, "edit");
                add(gate.written.is_some(), Action::Restore, "restore");
                add(true, Action::Answer, "replace");
                add(true, Action::Refuse, "withhold");
                add(true, Action::AllowMore, "allow more…");
            }
            _ => add(session.gates.waiting_count() > 0, Action::NextWaiting, "go to the waiting call"),
        }
        add(
            is_live && self.view.open_gate(session).is_some_and(|(call, _)| session.is_programmatic(call)),
            Action::StopCode,
            "deny the rest",
        );
        if !is_live {
            return hints;
        }
        let phase = session.thread(MAIN).phase;
        add(matches!(phase, Phase::Failed(_)), Action::Retry, "try again");
        add(matches!(phase, Phase::Held(_)), Action::Retry, "go on");
        add(
            matches!(session.way_back(MAIN), Some(WayBack::BeforeCode(_))),
            Action::GoBack,
            "go back to before the code",
        );
        add(
            matches!(session.way_back(MAIN), Some(WayBack::WithoutContainer(_))),
            Action::GoBack,
            "send without the container",
        );
        add(
            matches!(phase, Phase::Requesting { .. } | Phase::Retrying { .. })
                || session.gates.count(Stage::Running) > 0,
            Action::Cancel,
            "cancel",
        );
        add(true, Action::Message, "message");
        let has_changes = || session.tally(session.calls_to_report(MAIN)).is_some_and(|tally| tally.has_changes());
        add(phase == Phase::Idle && has_changes(), Action::Draft, "tell Claude what you changed");
        hints
    }
}

fn overlay_hints(overlay: &Overlay) -> &'static [(&'static str, &'static str)] {
    match overlay {
        Overlay::Field(field) => match field.purpose {
            Purpose::Result(_) => &[
                ("Ctrl-s", "save"),
                ("Ctrl-p", "spread JSON"),
                ("Ctrl-t", "is_error"),
                ("Ctrl-l", "clear"),
                ("Ctrl-z", "undo"),
                ("Esc", "cancel"),
            ],
            Purpose::Input(_) | Purpose::WhatIf(_) | Purpose::WhatIfNew { .. } => {
                &[("Ctrl-s", "save"), ("Ctrl-l", "clear"), ("Ctrl-z", "undo"), ("Esc", "cancel")]
            }
            Purpose::Message => &[("Enter", "send"), ("Ctrl-j", "new line"), ("Esc", "close")],
            Purpose::Search | Purpose::Filter | Purpose::Reason { .. } => &[("Enter", "confirm"), ("Esc", "cancel")],
        },
        Overlay::Allow(_) => &[("Enter", "allow"), ("↑↓", "move"), ("Space", "tick"), ("Esc", "cancel")],
        Overlay::Menu(_) => &[("↑↓", "move"), ("Enter", "choose"), ("Esc", "close")],
        Overlay::Page(..) => &[("↑↓", "scroll"), ("Esc", "close")],
    }
}
