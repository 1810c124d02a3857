//! Keys while something is open over the panes.

use crossterm::event::{KeyCode, KeyEvent};

use super::Search;
use crate::{
    engine::{Command, Decision},
    logs::Direction,
    runtime::Handle,
    ui::{
        action::Action,
        app::App,
        guard::Press,
        overlay::{Choice, Field, FieldEvent, Overlay, Purpose, Target},
        view::{Filtered, Pane, Subject},
    },
    wire::ToolResult,
};

/// How far a key moves in a list or page.
pub fn step(action: Option<Action>) -> Option<isize> {
    Some(match action? {
        Action::Down => 1,
        Action::Up => -1,
        Action::PageDown => 10,
        Action::PageUp => -10,
        Action::Bottom => isize::MAX,
        Action::Top => isize::MIN,
        _ => return None,
    })
}

impl Overlay {
    pub fn scroll(&mut self, by: isize) {
        let moved = |from: usize, count: usize| from.saturating_add_signed(by).min(count.saturating_sub(1));
        match self {
            Self::Allow(table) => table.cursor = moved(table.cursor, table.rows.len()),
            Self::Menu(menu) => menu.cursor = moved(menu.cursor, menu.items.len()),
            Self::Page(_, scroll) => *scroll = Some(scroll.unwrap_or(0).saturating_add_signed(by)),
            Self::Field(_) => {}
        }
    }
}

impl App {
    pub(super) fn overlay_key(&mut self, key: KeyEvent, action: Option<Action>, press: Press, handle: &mut dyn Handle) {
        let Some(mut overlay) = self.overlay.take() else { return };
        let closes = matches!(action, Some(Action::Back | Action::Quit | Action::Cancel));
        match &mut overlay {
            Overlay::Field(field) => match (field.key(key), overlay) {
                (Some(FieldEvent::Submit), Overlay::Field(field)) => return self.submit(field, handle),
                (Some(FieldEvent::Cancel), _) => return,
                (_, overlay) => return self.overlay = Some(overlay),
            },
            _ if closes => return,
            Overlay::Menu(menu) if action == Some(Action::Open) => {
                return self.choose(menu.items.get(menu.cursor).map(|item| item.target), handle);
            }
            Overlay::Menu(_) | Overlay::Page(..)
                if matches!(action, Some(Action::Help | Action::Stats | Action::Output)) =>
            {
                return;
            }
            Overlay::Allow(table) => {
                let choices: Vec<_> =
                    table.choices(handle.scene().session).into_iter().map(|(choice, _)| choice).collect();
                let position = choices.iter().position(|choice| *choice == table.choice).unwrap_or(0);
                match (key.code, action) {
                    (KeyCode::Char(' '), _) => table.toggle(handle.scene().session),
                    (KeyCode::Char(digit @ '1'..='3'), _) => {
                        table.choice = *choices.get(digit as usize - '1' as usize).unwrap_or(&table.choice)
                    }
                    (KeyCode::Tab, _) => table.choice = choices[(position + 1) % choices.len()],
                    (KeyCode::Left | KeyCode::Right, _) | (_, Some(Action::Stats)) => table.and_send = !table.and_send,
                    (_, Some(Action::Open))
                        if table.choice == Choice::Ticked && !table.rows.iter().any(|row| row.ticked) =>
                    {
                        self.warn("No call is ticked.")
                    }
                    (_, Some(Action::Open)) => {
                        self.overlay = Some(overlay);
                        return self.propose(Action::AllowMore, Some(press), &handle.scene());
                    }
                    _ => {}
                }
            }
            Overlay::Menu(_) | Overlay::Page(..) => {}
        }
        step(action).into_iter().for_each(|by| overlay.scroll(by));
        self.overlay = Some(overlay);
    }

    fn choose(&mut self, target: Option<Target>, handle: &mut dyn Handle) {
        let session = handle.scene().session;
        match target {
            Some(Target::Action(action)) => self.act(action, None, handle),
            Some(Target::Thread(thread)) => {
                self.view.stop_following();
                self.view.switch_thread(thread);
            }
            Some(Target::Block(block)) => {
                self.view.stop_following();
                self.view.reveal(session, block);
            }
            Some(Target::Nothing) | None => {}
        }
    }

    /// Text that is not accepted stays open, with the reason.
    pub(super) fn submit(&mut self, mut field: Field, handle: &mut dyn Handle) {
        let (text, scene) = (field.text(), handle.scene());
        let decide = |shown: &crate::engine::Shown, decision| Command::Decide(vec![shown.clone()], decision);
        let outcome = match &field.purpose {
            Purpose::Search => {
                self.search = Search::new(&text);
                return self.find(Direction::Forward, &scene);
            }
            Purpose::Filter => (!text.trim().is_empty()).then(|| Filtered::new(&text)).transpose().map(|filter| {
                self.view.stop_following();
                (self.view.filter, self.view.row, self.view.child, self.view.scroll) =
                    (filter, 0, None, Default::default());
                if self.view.focus == Pane::Main {
                    self.view.focus = Pane::Conversation;
                }
            }),
            Purpose::WhatIf(_) | Purpose::WhatIfNew { .. } => {
                if let Subject::Code(code) = self.view.subject(scene.session) {
                    field.put_into(self.what_if.entry(code).or_default(), scene.session);
                }
                Ok(())
            }
            Purpose::Message => self.send(Command::Say(text), true, handle),
            Purpose::Input(shown) => self.send(decide(shown, Decision::EditInput(text)), false, handle),
            Purpose::Result(shown) => self.send(
                decide(shown, Decision::WriteResult(ToolResult { is_error: field.is_error, ..ToolResult::ok(text) })),
                false,
                handle,
            ),
            Purpose::Reason { shown, stop_code: false } => {
                self.send(decide(shown, Decision::Refuse { reason: text }), true, handle)
            }
            Purpose::Reason { shown, stop_code: true } => {
                self.send(decide(shown, Decision::StopCode { reason: text }), true, handle)
            }
        };
        if let Err(why) = outcome {
            field.complaint = Some(why);
            self.overlay = Some(Overlay::Field(field));
        }
    }

    /// Unless the view `moves_on`, it stays on the call, whose edit now waits for approval.
    fn send(&mut self, command: Command, moves_on: bool, handle: &mut dyn Handle) -> Result<(), String> {
        handle.command(command).map_err(|why| why.0)?;
        let session = handle.scene().session;
        self.view.follow =
            moves_on || (self.view.follow && session.gates.next_waiting(None) == self.view.call(session));
        (self.view.moved, self.view.scroll.detail) = (true, Default::default());
        Ok(())
    }
}
