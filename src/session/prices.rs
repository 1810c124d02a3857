//! What each model costs, and whether it can call tools from code.

use std::{fmt, ops::AddAssign};

use crate::wire::Usage;

/// Billionths of a dollar.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Cost(pub u64);

impl Cost {
    pub fn from_usd(usd: f64) -> Self {
        Self((usd * 1e9) as u64)
    }

    pub fn usd(self) -> f64 {
        self.0 as f64 / 1e9
    }

    /// `None` if a model that did some of the work has no known price.
    pub fn of(model: &str, usage: &Usage) -> Option<Self> {
        const WEB_SEARCH: u64 = 10_000_000;
        let mut total = u64::from(usage.web_searches()) * WEB_SEARCH;
        for part in usage.parts().iter().filter(|part| part.tokens() != Default::default()) {
            total = total.saturating_add(Model::find(part.model.as_deref().unwrap_or(model))?.charge(part));
        }
        Some(Self(total))
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.0 = self.0.saturating_add(other.0);
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "${:.*}", if self.usd() < 1.0 { 3 } else { 2 }, self.usd())
    }
}

/// Prices are in thousandths of a dollar per million tokens, which is a [`Cost`] per token.
#[derive(Debug, Clone, Copy)]
pub struct Model {
    input: u64,
    cache_read: u64,
    /// Above this many prompt tokens, everything costs five times as much.
    dear_above: Option<u64>,
    pub calls_from_code: bool,
}

impl Model {
    /// By exact id, with or without a date: `opus-5` must not match `opus-5-5`.
    pub fn find(id: &str) -> Option<Self> {
        let name = id.strip_prefix("claude-")?;
        let undated =
            name.rsplit_once('-').filter(|(_, date)| date.len() == 8 && date.bytes().all(|b| b.is_ascii_digit()));
        let name = undated.map_or(name, |(name, _)| name);
        let (input, cache_read) = match name {
            "fable-5-2" | "mythos-5-2" => (8_000, 200),
            "fable-5-1" | "mythos-5-1" => (10_000, 250),
            "fable-5" | "mythos-5" => (10_000, 1_000),
            "opus-5-6" | "opus-5-5" => (4_000, 200),
            "opus-5" | "opus-4-8" | "opus-4-7" | "opus-4-6" | "opus-4-5" => (5_000, 500),
            "sonnet-5-5" => (2_000, 100),
            "sonnet-5" => (2_000, 200),
            "sonnet-4-6" | "sonnet-4-5" => (3_000, 300),
            "haiku-5-5" => (100, 10),
            "haiku-4-5" => (1_000, 100),
            _ => return None,
        };
        let dear_above = (name == "haiku-5-5").then_some(100_000);
        Some(Self { input, cache_read, dear_above, calls_from_code: name != "haiku-4-5" })
    }

    /// For every model, output costs 5 times input, and cache writes 1.25 (5 minutes) or 2 (an hour).
    fn charge(self, usage: &Usage) -> u64 {
        let tokens = usage.tokens();
        let [input, output, read, write] =
            [tokens.input, tokens.output, tokens.cache_read, tokens.cache_write].map(u64::from);
        let hour = u64::from(usage.hour_cache_writes()).min(write);
        let cost =
            self.input * (input + 5 * output + 2 * hour) + self.input * 5 / 4 * (write - hour) + self.cache_read * read;
        if self.dear_above.is_some_and(|limit| input + read + write > limit) { cost * 5 } else { cost }
    }
}
