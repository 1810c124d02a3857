//! The parts of the config that describe tools.

use std::{collections::BTreeMap, path::PathBuf, sync::LazyLock, time::Duration};

use indexmap::IndexMap;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::{secrets, text::spliced};

#[derive(Debug, Clone, Default)]
pub struct ToolsConfig {
    pub tools: IndexMap<String, ToolConfig>,
    pub mcp: BTreeMap<String, McpConfig>,
    pub server_tools: Vec<Value>,
    pub code_execution: CodeExecution,
    pub tool_search: ToolSearch,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Caller {
    Code,
    Direct,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub struct Seconds(pub Duration);

impl TryFrom<f64> for Seconds {
    type Error = &'static str;
    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        Duration::try_from_secs_f64(seconds)
            .ok()
            .filter(|time| !time.is_zero())
            .map(Self)
            .ok_or("must be more than 0 seconds")
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolConfig {
    pub description: Option<String>,
    pub command: Option<Vec<String>>,
    pub sqlite: Option<PathBuf>,
    pub input_schema: Option<Value>,
    pub callers: Option<Vec<Caller>>,
    pub timeout: Option<Seconds>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    pub defer_loading: Option<bool>,
    #[serde(default)]
    pub strict: bool,
    /// The folder of the file that this came from.
    #[serde(skip)]
    pub folder: PathBuf,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct McpConfig {
    pub command: Option<Vec<String>>,
    pub url: Option<String>,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    pub callers: Option<Vec<Caller>>,
    pub timeout: Option<Seconds>,
    pub defer_loading: Option<bool>,
    /// Tools, by their names on the server, that are never deferred.
    #[serde(default)]
    pub always_load: Vec<String>,
    #[serde(skip)]
    pub folder: PathBuf,
}

/// The version of the code execution tool, or none for direct calls only.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
pub struct CodeExecution(pub Option<ToolType>);

// Behind a name, or serde would try to borrow it from the file.
type ToolType = &'static str;

impl CodeExecution {
    const VERSIONS: [&str; 3] = ["code_execution_20260120", "code_execution_20260521", "code_execution_20250825"];

    /// The beta header that calls from code need under this tool type.
    pub fn beta_for(tool_type: &str) -> Option<&'static str> {
        (tool_type == Self::VERSIONS[2]).then_some("advanced-tool-use-2025-11-20")
    }
}

impl Default for CodeExecution {
    fn default() -> Self {
        Self(Some(Self::VERSIONS[0]))
    }
}

impl TryFrom<Value> for CodeExecution {
    type Error = &'static str;
    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let named =
            |version: &&str| value.as_str().is_some_and(|date| version.strip_prefix("code_execution_") == Some(date));
        match value.as_bool() {
            Some(on) => Ok(if on { Self::default() } else { Self(None) }),
            None => Self::VERSIONS
                .into_iter()
                .find(named)
                .map(|version| Self(Some(version)))
                .ok_or(r#"use "20260120", "20260521", "20250825" or false"#),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolSearch {
    #[default]
    Bm25,
    Regex,
    Off,
}

/// Fills in `${VAR}` and `${VAR:-default}`.
pub fn expand(text: &str) -> Result<String, String> {
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{([A-Za-z0-9_]+)(?::-([^}]*))?\}").expect("the pattern is valid"));
    let mut values = Vec::new();
    for found in VARIABLE.captures_iter(text) {
        let (name, default) = (&found[1], found.get(2).map(|default| default.as_str().to_owned()));
        let value = std::env::var(name).ok().filter(|value| !value.is_empty() || default.is_none()).or(default);
        let value =
            value.ok_or_else(|| format!("the variable {name} is not set. Set it, or write ${{{name}:-default}}"))?;
        if secrets::is_credential_variable(name) || secrets::appear_in(value.as_bytes()) {
            return Err(format!("${{{name}}} is an API credential, and tools never get those"));
        }
        values.push((found.get_match().range(), value));
    }
    Ok(spliced(text, values.into_iter()).unwrap_or_else(|| text.to_owned()))
}

pub fn expand_values(map: &BTreeMap<String, String>) -> Result<Vec<(String, String)>, String> {
    map.iter().map(|(name, value)| Ok((name.clone(), expand(value)?))).collect()
}

/// Left out, `callers` has a default. Empty, it would offer a tool that nothing may call.
pub(super) fn check_callers(callers: Option<&[Caller]>) -> Result<(), String> {
    if callers.is_some_and(<[_]>::is_empty) { Err("`callers` is empty".into()) } else { Ok(()) }
}
