//! What opens over the panes. It gets every key until it closes.

mod allow;
mod field;
mod menu;

pub use allow::{AllowMore, Choice};
pub use field::{Field, FieldEvent, Purpose};
pub use menu::{Menu, Target};

use crate::session::Session;

pub enum Overlay {
    Field(Field),
    Allow(AllowMore),
    Menu(Menu),
    /// With its scroll position, once it has been moved.
    Page(Page, Option<usize>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Page {
    Stats,
    Output,
}

/// A part of an overlay that can be clicked.
#[derive(Debug, Clone, Copy)]
pub enum Spot {
    Row(usize),
    TickBox(usize),
    Choice(Choice),
    AndSend(bool),
}

impl Overlay {
    pub fn click(&mut self, spot: Spot, session: &Session) {
        match (self, spot) {
            (Self::Menu(menu), Spot::Row(row)) => menu.cursor = row,
            (Self::Allow(table), Spot::Row(row)) => table.cursor = row,
            (Self::Allow(table), Spot::TickBox(row)) => {
                table.cursor = row;
                table.toggle(session);
            }
            (Self::Allow(table), Spot::Choice(choice)) => table.choice = choice,
            (Self::Allow(table), Spot::AndSend(and_send)) => table.and_send = and_send,
            _ => {}
        }
    }

    pub fn is_about_selection(&self) -> bool {
        matches!(self, Self::Field(field) if field.purpose.is_editor() || matches!(field.purpose, Purpose::Reason { .. }))
    }
}
