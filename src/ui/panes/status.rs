//! The rows above the hints: what needs the operator's attention, and in the demo, what to try.

use crate::{
    engine::MAIN,
    runtime::{Mode, Scene},
    session::{AskReason, Origin, Phase, Stage},
    text::one_line,
    ui::{action::Action, app::App, doc::Doc, overlay::Overlay, theme::Ink},
};

impl App {
    pub(super) fn status(&self, scene: &Scene, width: u16) -> Doc {
        let (mut doc, session) = (Doc::new(width.into()), scene.session);
        let thread = session.thread(MAIN);
        let complaint = if let Some(Overlay::Field(field)) = &self.overlay { field.complaint.as_deref() } else { None };
        scene.trouble.into_iter().chain(complaint).for_each(|text| _ = doc.line(text, Ink::Error));
        self.notice.iter().for_each(|text| _ = doc.line(text, Ink::Warning));
        if let Some(filter) = &self.view.filter {
            doc.put("filter: ", Ink::Dim).put(&one_line(&filter.text, usize::from(width) / 2), Ink::Waiting);
            doc.line(
                &format!(
                    " · {} changes it, {} clears it",
                    self.look.keys.key(Action::Filter),
                    self.look.keys.key(Action::Back)
                ),
                Ink::Dim,
            );
        }
        if matches!(scene.mode, Mode::Live) {
            if let Some(failure) = session.failure(MAIN).filter(|_| !self.view.follow) {
                doc.line(&one_line(&failure.message, usize::from(width) * 2), Ink::Error);
            }
            if let Phase::Held(limit) = thread.phase {
                doc.line(
                    &format!(
                        "Paused at a limit: {limit}. Nothing is lost; {} goes on.",
                        self.look.keys.key(Action::Retry)
                    ),
                    Ink::Warning,
                );
            }
            if !thread.queued.is_empty() {
                let label = "queued until the API allows it: ";
                doc.put(label, Ink::Waiting).line(
                    &one_line(&thread.queued.join(" "), usize::from(width).saturating_sub(label.len())),
                    Ink::Plain,
                );
            }
        }
        match &self.toast {
            Some((text, ink, _)) => drop(doc.line(text, *ink)),
            None if doc.height() == 0
                && !scene.is_replay()
                && matches!(session.origin, Some(Origin::Demo | Origin::DemoLive)) =>
            {
                doc.put("› ", Ink::Preview)
                    .line(&one_line(&self.lesson(scene), usize::from(width).saturating_sub(2)), Ink::Preview);
            }
            None => {}
        }
        doc
    }

    /// The demo's one-line hints.
    fn lesson(&self, scene: &Scene) -> String {
        let (session, key) = (scene.session, |action| self.look.keys.key(action));
        let [approve, edit, refuse, more] = [Action::Approve, Action::Edit, Action::Refuse, Action::AllowMore].map(key);
        match (&self.overlay, self.view.open_gate(session)) {
            (Some(Overlay::Field(field)), _) if field.purpose.is_editor() => {
                "Change a number, and watch the preview under the code follow you.".into()
            }
            (Some(Overlay::Allow(_)), _) => "One decision can cover many calls, at both gates.".into(),
            (Some(overlay), _) if overlay.is_about_selection() => {
                "A denial does not stop the program. The preview shows what it would do.".into()
            }
            (_, Some((call, gate))) => match (gate.stage, session.name(call)) {
                _ if matches!(gate.why, Some(AskReason::Repeat { .. })) => {
                    format!("This already ran once. Press {} to use its earlier result.", key(Action::UseEarlier))
                }
                (Stage::AskRun, _) if session.gates.waiting_count() > 1 => {
                    format!("Several calls wait at once. Press {more} to decide them together.")
                }
                (Stage::AskRun, "refund") => {
                    format!("This one pays money. Press {approve} to run it, {edit} to edit it, {refuse} to deny it.")
                }
                (Stage::AskRun, "notify") => {
                    format!("A direct call, from the model and not from code. Press {approve} to run it.")
                }
                (Stage::AskRun, _) => {
                    format!("The code has paused at the lit line to call a tool. Press {approve} to run it.")
                }
                (Stage::AskSend, _) if gate.written.is_some() => {
                    format!(
                        "Press {approve} to send your version, or {} to restore the original.",
                        key(Action::Restore)
                    )
                }
                (Stage::AskSend, "query") => {
                    format!("Press {approve} to send this result, or {edit} to change what the code is told.")
                }
                _ => format!("Press {approve} to send this result."),
            },
            _ if session.thread(MAIN).phase != Phase::Idle => "The code, the database and the gates are real.".into(),
            _ if session.draft_correction(MAIN).is_some() => {
                format!("The model was not told what you changed. Press {} to draft a message.", key(Action::Draft))
            }
            _ => format!(
                "Done. {} browses, {} shows statistics, {} quits.",
                key(Action::Back),
                key(Action::Stats),
                key(Action::Quit)
            ),
        }
    }
}
