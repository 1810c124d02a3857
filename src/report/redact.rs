//! Taking keys and tokens out of what is shared. It works on whole blocks, after streams are
//! assembled, because a secret can be split over deltas.
//!
//! A secret never reaches past its JSON string or into part of an escape, so JSON remains valid.

use std::{borrow::Cow, ops::Range, sync::LazyLock};

use regex::Regex;

use crate::{
    secrets::{self, REDACTED},
    text::spliced,
};

/// So that a long word with many names in it is not read to its end for each.
const MAX_PASSWORD_BYTES: usize = 1 << 10;

/// Given a text and a place in it that may be a secret or lead up to one, where the secret is.
type Locate = fn(&str, Range<usize>) -> Option<Range<usize>>;

static SIGNS: LazyLock<[(Regex, Locate); 3]> = LazyLock::new(|| {
    let shapes = r"(?x-u) sk-(?:ant|proj|svcacct|or)-[\w-]{8,} | sk-[A-Za-z0-9]{32,} | [sr]k_(?:live|test)_\w{16,} | gh[pousr]_\w{20,} | github_pat_\w{20,}
        | glpat-[\w-]{20,} | xox[abeprs]-[\w-]{10,} | A[KS]IA[A-Z0-9]{16} | AIza[\w-]{35} | hf_[A-Za-z0-9]{30,} | npm_[A-Za-z0-9]{36}
        | eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}
        | -----BEGIN[A-Z\x20]*PRIVATE\x20KEY-----(?:[\w+/=\s:,]|\\+[nr/])*(?:-----END[A-Z\x20]*PRIVATE\x20KEY-----)?";
    let names = r#"(?x) [bB]earer\x20 | [aA]uthorization (?:\\*["'])? :\x20* (?:\\*["'])? Basic\x20
        | (?: api[_-]?[kK]ey|API[_-]?KEY|Api-?Key | (?:secret|access|private)_?[kK]ey|(?:SECRET|ACCESS|PRIVATE)_KEY
            | [sS]ecret|SECRET | [pP]assw(?:or)?d|PASSW(?:OR)?D | [tT]oken|TOKEN ) (?:\\*["'])? \x20* [:=]+ \x20*"#;
    let urls = r#"://[^\s:/@"\\]*:[^\s/?"\\]+@"#;
    [(shapes, known_shape as Locate), (names, after_name), (urls, in_url)].map(|(sign, locate)| (regex(sign), locate))
});

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// Where a sign leads to no secret, the search goes on right after it: what follows may be another sign.
fn secrets_in(text: &str, sign: &Regex, locate: Locate) -> impl Iterator<Item = Range<usize>> {
    let mut from = 0;
    let candidates = std::iter::from_fn(move || {
        let found = sign.find_at(text, from)?;
        let secret = locate(text, found.range());
        from = secret.as_ref().map_or(found.end(), |secret| secret.end);
        Some(secret)
    });
    candidates.flatten()
}

/// Two of the shapes are also the ends of ordinary words, as in `disk-or-memory` and `task-proj-overview`.
fn known_shape(text: &str, found: Range<usize>) -> Option<Range<usize>> {
    let in_word = match text.as_bytes()[..found.start] {
        [.., b'\\', _] => false,
        [.., letter] => letter.is_ascii_lowercase(),
        [] => false,
    };
    let shape = &text[found.clone()];
    let may_be_words = in_word && (shape.starts_with("sk-or-") || shape.starts_with("sk-proj-"));
    (!may_be_words || (has_digit(shape) && shape.len() > 24)).then_some(found)
}

fn in_url(text: &str, found: Range<usize>) -> Option<Range<usize>> {
    let start = found.start + 1 + text[found.start + 1..].find(':')? + 1;
    let is_port = text[start..].trim_start_matches(|c: char| c.is_ascii_digit()).starts_with([',', ';', ')']);
    (!is_port && !is_placeholder(&text[start..found.end - 1])).then_some(start..found.end - 1)
}

/// The same names also stand before counts, dates, prose and code, which must stay as they are.
fn after_name(text: &str, found: Range<usize>) -> Option<Range<usize>> {
    // A quote that punctuation follows has ended a string, as in `input("Password: ")`.
    static QUOTE: LazyLock<Regex> = LazyLock::new(|| regex(r#"^\\*["'](?:[^\s,:;.+%)\]}]|$)"#));
    static KEY: LazyLock<Regex> = LazyLock::new(|| regex(r"^(?-u:[\w~+/.-]+=*)"));
    static DATE: LazyLock<Regex> = LazyLock::new(|| regex(r"^[0-9]{4}-[0-9]{2}-[0-9]{2}"));
    let (name, rest) = (text[found.clone()].to_ascii_lowercase(), &text[found.end..]);
    let quote = QUOTE.is_match(rest).then(|| rest.find(['"', '\''])).flatten();
    let start = found.end + quote.map_or(0, |quote| quote + 1);
    let (value, key) = (&text[start..], KEY.find(&text[start..]).map_or("", |key| key.as_str()));
    let is_code = value[key.len()..].starts_with(['(', '[']) && (!has_digit(key) || key.contains(['.', '_']));
    let is_json_number = name.contains('"') && key.parse::<f64>().is_ok();
    let length = match (name.starts_with("passw"), quote) {
        (true, Some(quote)) => quoted_length(value, &rest[..=quote]),
        (_, None) if is_code || is_json_number => return None,
        (true, None) => Some(bare_length(value)).filter(|&length| length >= 6 && has_digit(&value[..length]))?,
        _ if name.ends_with("basic ") || (key.len() >= 8 && has_digit(key) && !DATE.is_match(key)) => key.len(),
        _ => return None,
    };
    (length > 0 && !is_placeholder(&value[..length])).then_some(start..start + length)
}

fn has_digit(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
}

fn is_placeholder(text: &str) -> bool {
    text.trim_start_matches('$').starts_with('{') && text.ends_with('}')
}

/// Up to the closing quote or the end of the line, escaped or not. `opening` has its backslashes.
fn quoted_length(value: &str, opening: &str) -> usize {
    let backslashes = |at: usize| at - value[..at].trim_end_matches('\\').len();
    let ends = |&(at, c): &(usize, char)| match c {
        // A quote that is part of the value is escaped once more than the opening one.
        '"' => !opening.ends_with('"') || backslashes(at) != opening.len() * 2 - 1,
        '\'' => opening.ends_with('\''),
        'n' => backslashes(at) > 0,
        _ => c == '\n',
    };
    value.char_indices().find(ends).map_or(value.len(), |(at, _)| at - backslashes(at))
}

/// Up to a space or the next argument, and without the punctuation of what surrounds it.
fn bare_length(value: &str) -> usize {
    static END: LazyLock<Regex> = LazyLock::new(|| regex(r#"[\s"'\\]|[,;&](?-u:\w)+=|$"#));
    let value = &value[..value.floor_char_boundary(MAX_PASSWORD_BYTES)];
    let word = &value[..END.find(value).map_or(0, |end| end.start())];
    let is_outside = |c| matches!(c, ',' | ';' | '}') || (matches!(c, ')' | ']') && !word.contains(['(', '[']));
    word.trim_end_matches(is_outside).len()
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
        SIGNS.iter().fold(secrets::scrub(text), |text, (sign, locate)| {
            let redactions = secrets_in(&text, sign, *locate).map(|secret| (secret, REDACTED));
            spliced(&text, redactions).map_or(text, Cow::Owned)
        })
    }
}
