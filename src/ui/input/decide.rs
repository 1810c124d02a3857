//! The keys of the two gates, and their what-if twins in a replay.

use crate::{
    engine::{Command, Decision, Shown},
    runtime::{Handle, Scene},
    session::{AskReason, Breakpoint, Stage},
    text::pretty_json,
    ui::{
        action::Action,
        app::{App, Request},
        guard::Press,
        overlay::{AllowMore, Field, Overlay, Purpose},
        view::{Pane, Subject},
    },
    wire::Json,
};

const NOTHING_WAITS: &str = "The selection is not a call that waits for you.";

impl App {
    /// A decision key. It takes effect in [`App::confirm`], if the guard lets it.
    pub(super) fn propose(&mut self, action: Action, press: Option<Press>, scene: &Scene) {
        if scene.is_replay() {
            return self
                .warn(format!("This is a replay. {} goes on live from here.", self.look.keys.key(Action::Fork)));
        }
        let Some(press) = press else {
            // The gate has to be seen and armed, which it is not while the help covers it.
            self.chosen = Some(action);
            return self.tell("Look at the call, then press Enter to do that.");
        };
        if !self.guard.propose(action, press, self.now) && press != Press::TooClose {
            let is_shown = self.areas.iter().any(|(pane, _)| *pane == Pane::Detail) || self.overlay.is_some();
            self.warn(match self.view.open_gate(scene.session) {
                Some(_) if is_shown => "Ignored: a gate takes keys only after a moment without typing.",
                Some(_) => "Ignored: the call is not on screen.",
                None => NOTHING_WAITS,
            });
        }
    }

    /// Carries out a decision on what was on screen when its key was pressed.
    pub(in crate::ui) fn confirm(&mut self, action: Action, target: Vec<Shown>, handle: &mut dyn Handle) {
        if let Some(Overlay::Allow(table)) = self.overlay.take_if(|overlay| matches!(overlay, Overlay::Allow(_))) {
            let ticked = table.rows.iter().filter(|row| row.ticked).map(|row| row.shown.clone()).collect();
            let command = table
                .grant(handle.scene().session)
                .map_or(Command::Decide(ticked, Decision::Approve { and_send: table.and_send }), Command::Grant);
            self.command(command, handle);
            return;
        }
        let Some(shown) = target.first().cloned() else { return };
        let session = handle.scene().session;
        let has_no_back_end = |call| {
            session
                .gates
                .get(call)
                .is_some_and(|gate| gate.stage == Stage::AskRun && gate.why == Some(AskReason::NoBackEnd))
        };
        let command = match action {
            Action::Approve if session.find_call(&shown.call).is_some_and(has_no_back_end) => {
                return self.overlay = Some(Overlay::Field(Field::new(Purpose::Result(shown), "")));
            }
            Action::Refuse | Action::StopCode => {
                return self.overlay = Some(Overlay::Field(Field::new(
                    Purpose::Reason { shown, stop_code: action == Action::StopCode },
                    "",
                )));
            }
            Action::SendNow => Command::SendNow(self.view.thread),
            Action::Restore => Command::Decide(target, Decision::Restore),
            Action::UseEarlier => Command::Decide(target, Decision::UseEarlier),
            Action::Approve => Command::Decide(target, Decision::Approve { and_send: false }),
            _ => return,
        };
        // An edit that is taken back, or an earlier result, still needs its approval: stay on it.
        let follow = self.view.follow || matches!(action, Action::Approve | Action::SendNow);
        if self.command(command, handle) && action == Action::SendNow {
            self.tell("Sent. What you had not approved was answered as not run, or withheld.");
        }
        self.view.follow = follow;
    }

    pub(super) fn start_editing(&mut self, action: Action, scene: &Scene) {
        let session = scene.session;
        let decidable =
            self.view.open_gate(session).filter(|(_, gate)| gate.stage.is_asking() || gate.stage == Stage::Ready);
        let Some((call, gate)) = decidable else { return self.warn(NOTHING_WAITS) };
        let edits_input = gate.stage == Stage::AskRun && gate.why != Some(AskReason::NoBackEnd);
        let field = match gate.result().filter(|_| action != Action::Answer) {
            None if edits_input && action != Action::Answer => {
                Field::new(Purpose::Input(gate.into()), &pretty_json(&session.effective_input(call), 0))
            }
            None => Field::new(Purpose::Result(gate.into()), ""),
            Some(result) => {
                let mut field = Field::new(Purpose::Result(gate.into()), &result.text);
                field.is_error = result.is_error;
                field
            }
        };
        self.open_editor(field, action);
    }

    fn open_editor(&mut self, field: Field, action: Action) {
        self.requests.extend((action == Action::EditOutside).then(|| Request::EditOutside(field.text())));
        (self.overlay, self.view.zoom) = (Some(Overlay::Field(field)), false);
    }

    /// What came back from `$EDITOR`. If it is not accepted, it stays open in the built-in editor.
    pub fn edited_outside(&mut self, edited: Result<String, String>, handle: &mut dyn Handle) {
        let Some(Overlay::Field(before)) = self.overlay.take() else { return };
        let text = match edited {
            Ok(text) => text,
            Err(why) => return self.warn(why),
        };
        let mut field = Field::new(before.purpose, &text);
        field.is_error = before.is_error;
        self.submit(field, handle);
    }

    pub(super) fn open_allow_more(&mut self, scene: &Scene) {
        let session = scene.session;
        let selected = self.view.open_gate(session).map(|(call, _)| call);
        match selected.or(session.gates.next_waiting(None)).filter(|_| !scene.is_replay()) {
            Some(call) => self.overlay = Some(Overlay::Allow(AllowMore::new(session, call))),
            None => self.warn("No calls are waiting."),
        }
    }

    pub(super) fn toggle_breakpoint(&mut self, handle: &mut dyn Handle) {
        let (session, view) = (handle.scene().session, &self.view);
        let line = view.scroll.code_line.or_else(|| session.line_of(view.child?)).unwrap_or(1);
        let at = match (view.subject(session), view.call(session)) {
            (Subject::Code(code), _) if view.focus == Pane::Main => {
                Breakpoint::Line { code: session.call_id(code), line }
            }
            (_, Some(call)) => Breakpoint::Tool(session.name(call).to_owned()),
            _ => return self.warn("Select a call, or a line of code, to break on."),
        };
        let place = match &at {
            Breakpoint::Line { line, .. } => format!("line {line}"),
            Breakpoint::Tool(tool) => tool.clone(),
        };
        let done = if session.breakpoints.contains(&at) { "removed from" } else { "set on" };
        match handle.command(Command::ToggleBreakpoint(at)) {
            Ok(()) => self.tell(format!("Breakpoint {done} {place}.")),
            Err(why) => self.warn(why.0),
        }
    }

    /// In a replay: changes a result, answers a call that the change leads to, or drops the changes.
    pub(super) fn try_result(&mut self, action: Action, scene: &Scene) {
        let session = scene.session;
        let (Subject::Code(code), Some(call)) = (self.view.subject(session), self.view.child) else {
            return self.warn(format!(
                "Only a call from code can be tried with another result. {} goes on live from here.",
                self.look.keys.key(Action::Fork)
            ));
        };
        if action == Action::Restore {
            return drop(self.what_if.remove(&code));
        }
        let preview = self.wanted_preview(scene).and_then(|want| self.previews.get(&want).map(|(preview, _)| preview));
        let unanswered = preview.and_then(|preview| preview.run.calls.iter().find(|made| made.answer.is_none()));
        let tried = self.what_if.get(&code).and_then(|what_if| what_if.changed.get(&call)).cloned();
        let field = match (action, unanswered) {
            (Action::Answer, Some(made)) => {
                Field::new(Purpose::WhatIfNew { tool: made.name.clone(), input: Json::clone(&made.input) }, "")
            }
            (Action::Answer, None) => Field::new(Purpose::WhatIf(call), ""),
            _ => Field::new(
                Purpose::WhatIf(call),
                &tried.or_else(|| session.latest_result(call).map(|result| result.text)).unwrap_or_default(),
            ),
        };
        self.previews_on = true;
        self.open_editor(field, action);
    }
}
