//! The demo: a scripted model behind a loopback API, and a small shop for it to work on.
//! The same API, with other scripts, is the tests' double.

mod api;
mod shop;
mod story;

pub use api::{Progress, Script, ScriptedApi, Turn};
pub use shop::Shop;
pub use story::{PROMPT, SYSTEM, story};

/// Sessions recorded from the demo, by name.
pub const BUNDLED: [(&str, &[u8]); 3] = [
    ("late-orders", include_bytes!("../../sessions/late-orders.jsonl")),
    ("edit-and-denial", include_bytes!("../../sessions/edit-and-denial.jsonl")),
    ("timeout", include_bytes!("../../sessions/timeout.jsonl")),
];
