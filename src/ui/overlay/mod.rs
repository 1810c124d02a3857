//! What opens over the panes. It gets every key until it closes.

mod allow;
mod field;
mod menu;

pub use allow::AllowMore;
pub use field::{Field, FieldEvent, Purpose};
pub use menu::{Menu, Target};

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

impl Overlay {
    pub fn is_about_selection(&self) -> bool {
        matches!(self, Self::Field(field) if field.purpose.is_editor() || matches!(field.purpose, Purpose::Reason { .. }))
    }
}
