//! The screen.
//!
//! [`App`] is the view state. It takes terminal events and a clock, talks to the session through a
//! [`Handle`](crate::runtime::Handle), and draws; it does no terminal I/O. [`Screen`] is the loop
//! around it. Drawing costs what the screen holds, never what the log holds.

mod action;
mod alarm;
mod app;
mod colours;
mod content;
mod doc;
mod guard;
mod input;
mod keyboard;
mod overlay;
mod panes;
mod picker;
mod screen;
mod terminal;
mod theme;
mod view;

pub use action::{Action, Key, Keymap};
pub use app::{App, Look, Request};
pub use picker::{Picked, Picker};
pub use screen::{Exit, Screen};
pub use theme::{Ink, Theme};
