//! Turning outside text into something safe and readable, for the screen and for reports alike.

mod highlight;
mod layout;
mod pretty;
mod sanitize;
mod splice;
mod units;

pub use highlight::{Highlighter, Token};
pub use layout::{pad, truncate, truncate_among, width, wrap};
pub use pretty::{input_values, pretty_json};
pub use sanitize::{one_line, quoted, reveal_spaces, sanitize, terminal_safe_json};
pub use splice::spliced;
pub use units::{bytes, clock, count, duration, plural};
