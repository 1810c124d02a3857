//! The mouse selects and scrolls. It never decides.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::{Margin, Position};

use crate::{
    runtime::Scene,
    ui::{
        app::App,
        view::{Pane, Subject},
    },
};

const WHEEL_ROWS: isize = 3;

impl App {
    pub(in crate::ui) fn point(&mut self, mouse: MouseEvent, scene: &Scene) {
        let by = match mouse.kind {
            MouseEventKind::ScrollDown => WHEEL_ROWS,
            MouseEventKind::ScrollUp => -WHEEL_ROWS,
            MouseEventKind::Down(MouseButton::Left) => 0,
            _ => return,
        };
        let position = Position::new(mouse.column, mouse.row);
        if let Some(overlay) = &mut self.overlay {
            return match self.spots.iter().find(|(_, area)| by == 0 && area.contains(position)) {
                Some(&(spot, _)) => overlay.click(spot, scene.session),
                None => overlay.scroll(by),
            };
        }
        let Some(&(pane, area)) = self.areas.iter().find(|(_, area)| area.outer(Margin::new(1, 1)).contains(position))
        else {
            return;
        };
        if by != 0 {
            return self.move_by(
                pane,
                if matches!(pane, Pane::Conversation | Pane::Calls) { by.signum() } else { by },
                scene,
            );
        }
        let (session, view) = (scene.session, &mut self.view);
        (view.focus, view.moved) = (pane, true);
        let Some(offset) = area.contains(position).then(|| usize::from(mouse.row - area.y)) else { return };
        match pane {
            Pane::Conversation => view.select_row(session, view.scroll.conversation + offset),
            Pane::Calls => view
                .calls(session)
                .get(view.scroll.calls + offset)
                .into_iter()
                .for_each(|&call| view.reveal_call(session, call)),
            Pane::Main if view.subject(session) == Subject::Reading => {
                let top = self.reader_top(session, area);
                let (row, _) = self.reader_shifted(session, area, top, offset as isize);
                self.view.select_row(session, row);
                self.view.scroll.reader = Some(top);
            }
            Pane::Main => view.scroll.code_line = view.scroll.code_rows.get(offset).copied(),
            Pane::Output | Pane::Detail => return,
        }
        self.view.stop_following();
    }
}
