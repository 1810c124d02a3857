//! JSON that has to be parsed whole: an array, or values that are spread over lines.

use super::detect::opens_array;
use crate::wire::{Raw, RawExt};

/// Each value, or each item of one that is an array; and each error with its line.
pub fn items(text: &str) -> (Vec<&Raw>, Vec<(usize, serde_json::Error)>) {
    // Nearly always it is one array, and then one pass does.
    if let Ok(items) = serde_json::from_str(text) {
        return (items, Vec::new());
    }
    let (mut items, mut errors, mut rest, mut lines_before) = (Vec::new(), Vec::new(), text, 0);
    loop {
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<&Raw>();
        let error = loop {
            match values.next() {
                Some(Ok(value)) if value.is_array() => items.extend(value.items()),
                Some(Ok(value)) => items.push(value),
                Some(Err(error)) => break error,
                None => return (items, errors),
            }
        };
        let (damaged, line) = (values.byte_offset(), error.line());
        errors.push((lines_before + line, error));
        let before_line =
            rest.match_indices('\n').take(line.saturating_sub(1)).last().map_or(0, |(newline, _)| newline);
        // A value that is cut inside a list or after a key takes the next one for a part of itself.
        let swallowed = rest.get(damaged..before_line).and_then(|read| read.rfind("\n{")).map(|at| damaged + at);
        let from = swallowed.unwrap_or(damaged.max(before_line));
        // Go on at the next value that starts a line. In an array, that could be a part of any item.
        let next = rest[from..].find("\n{").filter(|_| !opens_array(&rest.as_bytes()[damaged..]));
        let Some(next) = next.map(|newline| from + newline + 1) else { return (items, errors) };
        lines_before += rest[..next].matches('\n').count();
        rest = &rest[next..];
    }
}
