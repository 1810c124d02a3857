//! A rule's tests on a tool's name and input. A test that cannot be judged says so.

use std::{cmp::Ordering, sync::LazyLock};

use globset::GlobBuilder;
use regex::{Captures, Regex, RegexBuilder};
use serde::Deserialize;
use serde_json::{Number, Value};
use unicode_normalization::UnicodeNormalization;

/// Ordered so that `min` is "and" and `max` is "or".
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    No,
    Unknown,
    Yes,
}

impl From<bool> for Match {
    fn from(yes: bool) -> Self {
        if yes { Self::Yes } else { Self::No }
    }
}

/// An `allow` must match to the letter. A `deny` or `ask` also catches what looks alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Narrow,
    Broad,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Glob {
    pub pattern: String,
    exact: Regex,
    /// In any case. Folding, as of `ß` to `ss`, can spoil a range, so there may be only one.
    alike: Vec<Regex>,
}

/// Trimmed and composed, and then folded too, if that changes it.
fn forms(text: &str) -> Vec<String> {
    let composed: String = text.trim().nfc().collect();
    let folded = composed.to_uppercase().to_lowercase();
    if folded == composed { vec![composed] } else { vec![composed, folded] }
}

/// globset's own regex is on bytes, where `?` is a part of `김` and `[김이]` lets `최` through. This one is on characters.
fn compile(pattern: &str, reach: Reach) -> Result<Regex, String> {
    static ESCAPES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\\\\|((?:\\x[89a-f][0-9a-f])+)").expect("the pattern is valid"));
    let glob = GlobBuilder::new(pattern).backslash_escape(true).build().map_err(|error| error.to_string())?;
    let on_characters = ESCAPES.replace_all(glob.regex().trim_start_matches("(?-u)"), |found: &Captures| {
        let Some(escaped) = found.get(1) else { return found[0].to_owned() };
        let bytes: Vec<_> = escaped.as_str().split(r"\x").filter_map(|hex| u8::from_str_radix(hex, 16).ok()).collect();
        String::from_utf8_lossy(&bytes).into_owned()
    });
    let mut regex = RegexBuilder::new(&on_characters);
    regex.dot_matches_new_line(true).case_insensitive(reach == Reach::Broad).build().map_err(|error| error.to_string())
}

impl TryFrom<String> for Glob {
    type Error = String;
    fn try_from(pattern: String) -> Result<Self, String> {
        let alike = forms(&pattern).iter().filter_map(|form| compile(form, Reach::Broad).ok()).collect();
        Ok(Self { exact: compile(&pattern, Reach::Narrow)?, alike, pattern })
    }
}

impl Glob {
    pub fn test(&self, text: &str, reach: Reach) -> Match {
        let climbs = text.split(['/', '\\']).any(|segment| segment.trim() == "..");
        let looks_alike = || forms(text).iter().any(|form| self.alike.iter().any(|alike| alike.is_match(form)));
        match reach {
            Reach::Narrow => (!climbs && self.exact.is_match(text)).into(),
            Reach::Broad if self.exact.is_match(text) || looks_alike() => Match::Yes,
            // The path may lead anywhere.
            Reach::Broad if climbs && self.pattern.contains('/') => Match::Unknown,
            Reach::Broad => Match::No,
        }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Value")]
pub enum Condition {
    Text(Glob),
    Flag(bool),
    /// True if the input compares to the number in one of these ways.
    Compare(Number, &'static [Ordering]),
    AnyOf(Vec<Condition>),
    AllOf(Vec<Condition>),
}

impl TryFrom<Value> for Condition {
    type Error = String;
    fn try_from(value: Value) -> Result<Self, String> {
        use Ordering::{Equal, Greater, Less};
        let comparison = |(operator, bound): (String, Value)| {
            let orderings: &[_] = match &*operator {
                "lt" => &[Less],
                "le" | "lte" => &[Less, Equal],
                "gt" => &[Greater],
                "ge" | "gte" => &[Greater, Equal],
                "eq" => &[Equal],
                "ne" => &[Less, Greater],
                _ => {
                    return Err(format!(
                        "unknown test `{operator}`: use lt, le, gt, ge, eq or ne, or quote a nested key as \"outer.inner\""
                    ));
                }
            };
            let bound = bound.as_number().ok_or_else(|| format!("`{operator}` needs a number"))?;
            Ok(Self::Compare(bound.clone(), orderings))
        };
        match value {
            Value::String(pattern) => pattern.try_into().map(Self::Text),
            Value::Bool(flag) => Ok(Self::Flag(flag)),
            Value::Number(number) => Ok(Self::Compare(number, &[Equal])),
            Value::Array(items) if !items.is_empty() => {
                items.into_iter().map(Self::try_from).collect::<Result<_, _>>().map(Self::AnyOf)
            }
            Value::Object(tests) if !tests.is_empty() => {
                tests.into_iter().map(comparison).collect::<Result<_, _>>().map(Self::AllOf)
            }
            _ => Err("a condition cannot be empty".into()),
        }
    }
}

impl Condition {
    pub fn test(&self, value: &Value, reach: Reach) -> Match {
        let judged = match self {
            Self::Text(glob) => value.as_str().map(|text| glob.test(text, reach)),
            Self::Flag(flag) => value.as_bool().map(|value| (value == *flag).into()),
            Self::Compare(bound, orderings) => value
                .as_number()
                .and_then(|number| compare(number, bound))
                .map(|order| orderings.contains(&order).into()),
            Self::AnyOf(conditions) => conditions.iter().map(|condition| condition.test(value, reach)).max(),
            Self::AllOf(conditions) => conditions.iter().map(|condition| condition.test(value, reach)).min(),
        };
        judged.unwrap_or(Match::Unknown)
    }
}

/// `None` where rounding would decide.
fn compare(number: &Number, bound: &Number) -> Option<Ordering> {
    if let (Some(number), Some(bound)) = (number.as_i128(), bound.as_i128()) {
        return Some(number.cmp(&bound));
    }
    let order = number.as_f64()?.partial_cmp(&bound.as_f64()?)?;
    let is_exact = |number: &Number| number.as_str().trim_end_matches('0').len() <= 15;
    (order.is_ne() || (is_exact(number) && is_exact(bound))).then_some(order)
}
