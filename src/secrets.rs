//! The API credentials in our environment, known here so that they can be kept out of everything else.

use std::{borrow::Cow, process::Command, sync::LazyLock};

const VARIABLES: [&str; 4] =
    ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_ADMIN_KEY", "CLAUDE_CODE_OAUTH_TOKEN"];
/// A shorter value is a placeholder, and replacing it would mangle ordinary text.
const MIN_LENGTH: usize = 12;
pub const REDACTED: &str = "[redacted]";

static VALUES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let values = VARIABLES.iter().filter_map(|name| std::env::var(name).ok());
    values.map(|value| value.trim().to_owned()).filter(|value| value.len() >= MIN_LENGTH).collect()
});

pub fn is_credential_variable(name: &str) -> bool {
    VARIABLES.contains(&name) || name == "ANTHROPIC_CUSTOM_HEADERS"
}

pub fn appear_in(text: &[u8]) -> bool {
    VALUES.iter().any(|secret| memchr::memmem::find(text, secret.as_bytes()).is_some())
}

pub fn scrub(text: &str) -> Cow<'_, str> {
    if !appear_in(text.as_bytes()) {
        return text.into();
    }
    VALUES.iter().fold(text.to_owned(), |text, secret| text.replace(secret, REDACTED)).into()
}

/// Keeps the credentials from a child process, whatever variable they were copied to.
pub fn withhold_from(command: &mut Command) {
    for (name, value) in std::env::vars_os() {
        if name.to_str().is_some_and(is_credential_variable) || appear_in(value.as_encoded_bytes()) {
            command.env_remove(name);
        }
    }
}

/// Stops other processes of the same user, our tools among them, from reading our environment.
pub fn shield_process() {
    #[cfg(target_os = "linux")]
    if !VALUES.is_empty() {
        // Best effort: the variables are withheld from children either way.
        let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    }
}
