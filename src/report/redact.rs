//! Taking keys and tokens out of what is shared. It works on whole blocks, after streams are
//! assembled, because a secret can be split over deltas.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;

use crate::secrets::{self, REDACTED};

/// Each pattern stays inside one JSON string and takes no part of an escape, so JSON remains valid.
/// Group 1, where there is one, is kept.
static SECRETS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [
        r"(?x-u) sk-(?:ant|proj|svcacct|or)-[\w-]{8,} | sk-[A-Za-z0-9]{32,} | [sr]k_(?:live|test)_\w{16,} | gh[pousr]_\w{20,} | github_pat_\w{20,}
        | glpat-[\w-]{20,} | xox[abeprs]-[\w-]{10,} | A[KS]IA[A-Z0-9]{16} | AIza[\w-]{35} | hf_[A-Za-z0-9]{30,} | npm_[A-Za-z0-9]{36}
        | eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}
        | -----BEGIN[A-Z\x20]*PRIVATE\x20KEY-----(?:[\w+/=\s:,]|\\+[nr/])*(?:-----END[A-Z\x20]*PRIVATE\x20KEY-----)?",
        r#"(?x-u) ( (?:Bearer|bearer)\x20
            | (?:api[_-]?[kK]ey|API[_-]?KEY|Api-Key|secret|SECRET|Secret|(?:access|ACCESS)_(?:key|KEY)|password|PASSWORD|Password|token|TOKEN|Token) (?:\\*["'])? \x20? [:=] \x20? (?:\\*["'])?
        ) (?: [A-Za-z_~+/.-][\w~+/.=-]*[0-9][\w~+/.=-]{6,} | [\w~+/.=-]{6,}[A-Za-z][\w~+/.=-]*[0-9][\w~+/.=-]* | [0-9]+[a-df-zA-DF-Z][\w~+/.=-]{6,} )"#,
        r"(?-u)(://[\w.%-]+:)[\w.%~!$&*+=-]+(@)",
    ]
    .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
});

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
        SECRETS.iter().fold(secrets::scrub(text), |text, pattern| {
            match pattern.replace_all(&text, format!("${{1}}{REDACTED}${{2}}")) {
                Cow::Borrowed(_) => text,
                Cow::Owned(redacted) => redacted.into(),
            }
        })
    }
}
