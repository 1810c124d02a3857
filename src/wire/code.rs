//! Code blocks: where each server tool keeps its source, and what its result says.

use std::borrow::Cow;

use super::{Raw, RawExt};

/// The text of a code block, and a token that names its language (a file extension or name).
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Source {
    pub text: String,
    pub language: String,
}

impl Source {
    pub const PYTHON_TOOL: &str = "code_execution";

    /// Whether a server tool of this name carries code.
    pub fn is_code_tool(name: &str) -> bool {
        matches!(name, Self::PYTHON_TOOL | "bash_code_execution" | "text_editor_code_execution")
    }

    /// From a call's input. An input that was cut off is held as a string of its JSON so far.
    pub fn of(tool: &str, input: &Raw) -> Self {
        match input.text() {
            Some(partial) => Self::of_partial(tool, &partial),
            None => Self::from_fields(tool, |key| input.text_at(key).map(Cow::into_owned)),
        }
    }

    /// From as much of the input's JSON as has arrived.
    pub fn of_partial(tool: &str, json: &str) -> Self {
        Self::from_fields(tool, |key| partial_string_field(json, key))
    }

    fn from_fields(tool: &str, field: impl Fn(&str) -> Option<String>) -> Self {
        let get = |key| field(key).unwrap_or_default();
        let (text, language) = match tool {
            Self::PYTHON_TOOL => (get("code"), "py".to_owned()),
            "bash_code_execution" => (get("command"), "sh".to_owned()),
            _ => match (field("file_text"), field("old_str")) {
                (Some(text), _) => (text, get("path").rsplit(['.', '/']).next().unwrap_or_default().to_owned()),
                (None, Some(old)) => {
                    let marked =
                        |text: &str, mark| text.lines().map(|line| format!("{mark}{line}\n")).collect::<String>();
                    (marked(&old, '-') + &marked(&get("new_str"), '+'), "diff".to_owned())
                }
                (None, None) => (format!("{} {}", get("command"), get("path")), "sh".to_owned()),
            },
        };
        Self { text, language }
    }
}

/// The string under `key` in JSON that may stop anywhere. For display only.
fn partial_string_field(json: &str, key: &str) -> Option<String> {
    // Inside a string the quotes would be escaped, so this can only be a whole string.
    let quoted = format!("\"{key}\"");
    let value = json.match_indices(&quoted).find_map(|(at, _)| {
        let rest = json[at + quoted.len()..].trim_start().strip_prefix(':')?.trim_start();
        rest.starts_with('"').then_some(rest)
    })?;
    if let Some(Ok(whole)) = serde_json::Deserializer::from_str(value).into_iter::<&Raw>().next() {
        return whole.text().map(Cow::into_owned);
    }
    // Close it ourselves, backing out of a half-arrived escape (a surrogate pair is 12 bytes).
    let ends = (1..=value.len()).rev().take(12);
    ends.filter_map(|end| value.get(..end)).find_map(|text| serde_json::from_str(&format!("{text}\"")).ok())
}

/// The `content` of a server tool's result.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct CodeOutput {
    pub stdout: String,
    pub stderr: String,
    pub return_code: Option<i64>,
    pub error_code: Option<String>,
    pub encrypted: bool,
}

impl CodeOutput {
    pub fn of(content: &Raw) -> Self {
        let mut output = Self::default();
        for (key, value) in content.fields() {
            let text = || value.text().map(Cow::into_owned);
            match &*key {
                "stdout" => output.stdout = text().unwrap_or_default(),
                "stderr" => output.stderr = text().unwrap_or_default(),
                "return_code" => output.return_code = value.read(),
                "error_code" => output.error_code = text(),
                "encrypted_stdout" => output.encrypted = true,
                _ => {}
            }
        }
        output
    }

    /// A call that was answered too late. The API reports it with `return_code: 0`.
    pub fn timed_out(&self) -> bool {
        self.stderr.lines().any(|line| line.starts_with("TimeoutError"))
    }

    pub fn failed(&self) -> bool {
        self.error_code.is_some() || self.return_code.is_some_and(|code| code != 0) || self.timed_out()
    }

    /// How it ended, in a word or two.
    pub fn verdict(&self) -> String {
        match (&self.error_code, self.return_code) {
            (Some(code), _) => format!("failed: {code}"),
            _ if self.timed_out() => "failed: timed out".to_owned(),
            (None, Some(code)) if code != 0 => format!("failed: exit {code}"),
            (None, _) => "done".to_owned(),
        }
    }
}
