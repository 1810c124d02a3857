//! Taking keys and tokens out of what is shared. It works on whole blocks, after streams are
//! assembled, because a secret can be split over deltas.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};

use crate::secrets::{self, REDACTED};

/// Each pattern stays inside one JSON string and takes no part of an escape, so JSON remains valid.
/// The secret is the last group that matched, or else all of it.
static SECRETS: LazyLock<[(Regex, Test); 4]> = LazyLock::new(|| {
    let shapes = r"(?x-u) sk-ant-[\w-]{8,} | \bsk-(?:proj|svcacct|or)-[\w-]{8,} | sk-(?:proj|svcacct|or)-[\w-]{48,} | sk-[A-Za-z0-9]{32,}
        | [sr]k_(?:live|test)_\w{16,} | gh[pousr]_\w{20,} | github_pat_\w{20,}
        | glpat-[\w-]{20,} | xox[abeprs]-[\w-]{10,} | A[KS]IA[A-Z0-9]{16} | AIza[\w-]{35} | hf_[A-Za-z0-9]{30,} | npm_[A-Za-z0-9]{36}
        | eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}
        | -----BEGIN[A-Z\x20]*PRIVATE\x20KEY-----(?:[\w+/=\s:,]|\\+[nr/])*(?:-----END[A-Z\x20]*PRIVATE\x20KEY-----)?";
    let in_header = r#"(?x) (?:Bearer|bearer)\x20 ([A-Za-z_~+/.=-]*[0-9][A-Za-z0-9_~+/.=-]*|[A-Za-z_~+/.=-]{24,})
        | [Aa]uthorization (?:\\*["'])? :\x20* (?:\\*["'])? Basic\x20 ([A-Za-z0-9+/=]+)"#;
    // A quote that one of `,:]}` follows has ended a JSON string, and opens no value.
    let named = r#"(?x) (?<name> api[_-]?[kK]ey|API[_-]?KEY|Api-?Key | (?:secret|access|private)_?[kK]ey|(?:SECRET|ACCESS|PRIVATE)_KEY
            | [sS]ecret|SECRET | [pP]assw(?:or)?d|PASSW(?:OR)?D | [tT]oken|TOKEN )
        (?: (?:\\*["'])? \x20*[:=]\x20* (?: \\*" ((?:[^"\\\n,:\]}]|\\+[^"\\n\n]) (?:[^"\\\n]|\\+[^"\\n\n])*) | \\*' ((?:[^"'\\\n]|\\+[^"'\\n\n])+) )
          | \x20*[:=](?<gap>\x20*) (?<bare>[^\s"'\\]+) )"#;
    let in_url = r#"://[^\s:/@"\\]*:([^\s/?"\\]+)@"#;
    let is_long: Test = |_, secret| secret.len() >= 8;
    [(shapes, (|_, _| true) as Test), (in_header, is_long), (named, is_credential), (in_url, |_, _| true)]
        .map(|(pattern, test)| (Regex::new(pattern).expect("the pattern is valid"), test))
});

/// Whether what a pattern found really is a secret.
type Test = fn(&Captures, &str) -> bool;

/// The same names stand before counts, prose and code.
fn is_credential(found: &Captures, value: &str) -> bool {
    let is_password = found["name"].starts_with(['p', 'P']) && found["name"].ends_with(['d', 'D']);
    let is_bare = found.name("bare").is_some();
    let after_name = value.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_' || c == '.');
    let is_code = found.name("gap").is_some_and(|gap| !gap.is_empty()) && after_name.starts_with(['(', '[']);
    let has_digit = value.contains(|c: char| c.is_ascii_digit());
    match is_password {
        true => !is_bare || (has_digit && !is_code),
        false => has_digit && !is_code && value.len() >= 8,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Privacy {
    /// Without keys and tokens, and without text that the operator withheld or edited away.
    Redacted,
    Everything,
}

impl Privacy {
    /// For plain text and for JSON text alike.
    pub fn apply(self, text: &str) -> Cow<'_, str> {
        if self == Self::Everything {
            return text.into();
        }
        SECRETS.iter().fold(secrets::scrub(text), |text, (pattern, is_secret)| {
            let redact = |found: &Captures| {
                let whole = found.get_match();
                match found.iter().flatten().last().filter(|secret| is_secret(found, secret.as_str())) {
                    Some(secret) => {
                        [&text[whole.start()..secret.start()], REDACTED, &text[secret.end()..whole.end()]].concat()
                    }
                    None => whole.as_str().to_owned(),
                }
            };
            match pattern.replace_all(&text, redact) {
                Cow::Borrowed(_) => text,
                Cow::Owned(redacted) => redacted.into(),
            }
        })
    }
}
