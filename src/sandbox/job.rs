//! What the runner is asked, and what it answers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::wire::Json;

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Job {
    pub tools: Vec<String>,
    /// If not, an undefined name may be a tool that the log never mentions.
    pub tools_known: bool,
    /// They run in order and share their variables, until one pauses or cannot be run.
    pub cells: Vec<Cell>,
    /// Earlier code that could not be run, and that the last cell must not depend on.
    pub lost_code: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Cell {
    pub code: String,
    /// Equal calls get theirs in this order.
    pub answers: Vec<Answer>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Answer {
    pub name: String,
    pub input: Json,
    /// `None`: the call is known, and still waits.
    pub result: Option<Arc<str>>,
    /// The result is the text of a `TimeoutError` to raise.
    pub times_out: bool,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Run {
    pub end: End,
    #[serde(default)]
    pub stdout: String,
    #[serde(default)]
    pub calls: Vec<MadeCall>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    Finished {},
    /// It waits for a call that has no result.
    Paused {},
    Raised {
        error: String,
        line: Option<u32>,
    },
    /// It cannot be run faithfully here. Nothing else in the run may be believed.
    Unsupported {
        reason: String,
    },
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct MadeCall {
    pub name: String,
    pub input: Json,
    pub line: Option<u32>,
    /// Which of the cell's answers it matched.
    pub answer: Option<usize>,
    /// How many characters had been printed when it was made.
    pub printed: usize,
}

impl Run {
    pub fn unsupported(reason: impl Into<String>) -> Self {
        Self { end: End::Unsupported { reason: reason.into() }, stdout: String::new(), calls: Vec::new() }
    }

    /// The output before and after a call was made.
    pub fn split_output(&self, call: &MadeCall) -> (&str, &str) {
        self.stdout.split_at(self.stdout.char_indices().nth(call.printed).map_or(self.stdout.len(), |(at, _)| at))
    }
}
