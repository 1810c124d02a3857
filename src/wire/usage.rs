//! Token counts.

use serde::{Deserialize, Deserializer, Serialize, de::Error};

use super::Raw;

/// A response's `usage`, as far as it bears on cost.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    #[serde(skip_serializing_if = "Option::is_none")]
    input_tokens: Option<Count>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_tokens: Option<Count>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_read_input_tokens: Option<Count>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_creation_input_tokens: Option<Count>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_creation: Option<CacheCreation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    server_tool_use: Option<ServerToolUse>,
    #[serde(skip_serializing_if = "Option::is_none")]
    iterations: Option<Vec<Usage>>,
    /// Set on an iteration that another model ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<Box<str>>,
}

/// Also read from `12.0` and `"12"`, as a log that went through a data frame or a spreadsheet has it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
struct Count(u32);

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = <&Raw>::deserialize(deserializer)?.get();
        let number = written.trim_matches('"').parse::<f64>().ok().filter(|&number| f64::from(number as u32) == number);
        number.map(|number| Self(number as u32)).ok_or_else(|| D::Error::custom(format!("{written} is not a count")))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct CacheCreation {
    ephemeral_1h_input_tokens: Option<Count>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct ServerToolUse {
    web_search_requests: Option<Count>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens<N = u32> {
    pub input: N,
    pub output: N,
    pub cache_read: N,
    pub cache_write: N,
}

impl Usage {
    pub fn new(input: u32, output: u32) -> Self {
        Self { input_tokens: Some(Count(input)), output_tokens: Some(Count(output)), ..Self::default() }
    }

    /// What is billed. The top-level counts leave out compaction and advisors; iterations do not.
    pub fn parts(&self) -> &[Usage] {
        match self.iterations.as_deref() {
            Some(iterations @ [_, ..]) => iterations,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn tokens(&self) -> Tokens {
        let sum = |count: fn(&Usage) -> Option<Count>| {
            self.parts().iter().filter_map(count).map(|count| count.0).fold(0, u32::saturating_add)
        };
        Tokens {
            input: sum(|usage| usage.input_tokens),
            output: sum(|usage| usage.output_tokens),
            cache_read: sum(|usage| usage.cache_read_input_tokens),
            cache_write: sum(|usage| usage.cache_creation_input_tokens),
        }
    }

    /// The part of the cache writes that lasts an hour, and costs more.
    pub fn hour_cache_writes(&self) -> u32 {
        self.cache_creation.and_then(|split| split.ephemeral_1h_input_tokens).map_or(0, |count| count.0)
    }

    pub fn web_searches(&self) -> u32 {
        self.server_tool_use.and_then(|tools| tools.web_search_requests).map_or(0, |count| count.0)
    }
}

/// An estimate, for where the API has given no count.
pub fn rough_tokens(bytes: usize) -> usize {
    bytes / 4
}
