//! Tools, and the back ends that run them.

mod command;
mod config;
mod mcp;
mod names;
mod program;
mod sqlite;
mod toolbox;

use std::{sync::Arc, time::Duration};

pub use config::{Caller, CodeExecution, McpConfig, ToolConfig, ToolSearch, ToolsConfig};
use futures_util::future::BoxFuture;
use serde_json::Value;
pub use toolbox::Toolbox;

use crate::{
    secrets,
    wire::{CallId, Json, ToolResult},
};

/// A larger result is refused whole: half of a JSON document is worse than none.
pub const MAX_OUTPUT_BYTES: usize = 8 << 20;

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Returned(ToolResult),
    TimedOut(ToolResult),
    /// It died, or we lost touch with it, so it may or may not have taken effect.
    Lost(ToolResult),
}

impl Outcome {
    fn error(text: impl Into<Arc<str>>) -> Self {
        Self::Returned(ToolResult::error(text))
    }

    fn lost(why: impl std::fmt::Display) -> Self {
        Self::Lost(ToolResult::error(format!("{why}. The call may have taken effect.")))
    }

    fn too_large() -> Self {
        Self::lost(format_args!(
            "The tool's output is over the limit of {} MiB, so none of it is used",
            MAX_OUTPUT_BYTES >> 20
        ))
    }
}

/// Runs a call once, never again by itself. Dropping the future stops it.
pub trait BackEnd: Send + Sync {
    fn call(&self, id: CallId, input: Json) -> BoxFuture<'_, Outcome>;
}

#[derive(Clone)]
pub struct Tool {
    /// As the API and the model's Python know it.
    pub name: String,
    /// Its other names: on its MCP server, and with that server's name in front.
    pub aliases: Vec<String>,
    pub description: String,
    pub input_schema: Value,
    pub callers: Vec<Caller>,
    pub defer_loading: Option<bool>,
    pub strict: bool,
    pub timeout: Duration,
    /// Where it runs, in words.
    pub source: String,
    /// What its server claims. Shown, never trusted.
    pub claims_read_only: bool,
    /// `None`: the operator writes each result.
    pub back_end: Option<Arc<dyn BackEnd>>,
}

impl Tool {
    pub fn new(name: &str, description: &str, input_schema: Value) -> Self {
        Self {
            name: name.to_owned(),
            aliases: Vec::new(),
            description: description.to_owned(),
            input_schema,
            callers: vec![Caller::Code],
            defer_loading: None,
            strict: false,
            timeout: Duration::from_secs(60),
            source: "answered by you".to_owned(),
            claims_read_only: false,
            back_end: None,
        }
    }

    pub async fn run(&self, id: CallId, input: Json) -> Outcome {
        let Some(back_end) = &self.back_end else { return Outcome::error("This tool has no back end.") };
        let mut outcome = tokio::time::timeout(self.timeout, back_end.call(id, input)).await.unwrap_or_else(|_| {
            let seconds = self.timeout.as_secs_f64();
            Outcome::TimedOut(ToolResult::error(format!(
                "The tool timed out after {seconds} s and was stopped. It may have taken effect."
            )))
        });
        let (Outcome::Returned(result) | Outcome::TimedOut(result) | Outcome::Lost(result)) = &mut outcome;
        if result.text.len().max(result.blocks.as_ref().map_or(0, |blocks| blocks.get().len())) > MAX_OUTPUT_BYTES {
            return Outcome::too_large();
        }
        // A tool can still come across the key in a file.
        if secrets::appear_in(result.text.as_bytes()) {
            (result.text, result.blocks) = (secrets::scrub(&result.text).into(), None);
        }
        outcome
    }
}
