//! A session as text, JSON, Markdown or HTML.

mod calls;
mod export;
mod html;
mod markdown;
mod outline;
mod redact;
mod stats;

pub use calls::{write_calls, write_calls_json};
pub use export::{write_request, write_session};
pub use html::write_html;
pub use markdown::write_markdown;
pub use redact::Privacy;
pub use stats::{stat_rows, stats_json};
