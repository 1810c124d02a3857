//! JSON laid out for reading. Only white space is added: keys, order and numbers stay as they are.

use super::one_line;
use crate::wire::{Json, Raw, RawExt};

/// Deeper values stay on one line.
const MAX_DEPTH: usize = 12;

/// Opens up each array or object that does not fit in `cells`.
pub fn pretty_json(json: &Raw, cells: usize) -> String {
    let mut out = String::new();
    write(&Json::from(json), 0, 0, cells, &mut out);
    out
}

fn write(json: &Raw, depth: usize, used: usize, cells: usize, out: &mut String) {
    let text = json.get();
    // A table reads best with a row to a line, even if it wraps.
    let is_row = depth > 0 && used == 0 && text.len() < cells * 2 && !text[1..].contains(['{', '[']);
    if text.len() <= 2
        || is_row
        || depth * 2 + used + text.len() < cells
        || depth > MAX_DEPTH
        || !(json.is_array() || json.is_object())
    {
        return out.push_str(text);
    }
    let fields = json.fields().into_iter().map(|(key, value)| (format!("{}: ", Json::of(&key).get()), value));
    let items = json.items().into_iter().map(|item| (String::new(), item));
    out.push_str(&text[..1]);
    for (n, (label, value)) in fields.chain(items).enumerate() {
        out.push_str(if n == 0 { "\n" } else { ",\n" });
        out.push_str(&"  ".repeat(depth + 1));
        out.push_str(&label);
        write(value, depth + 1, label.len(), cells, out);
    }
    out.push('\n');
    out.push_str(&"  ".repeat(depth));
    out.push_str(&text[text.len() - 1..]);
}

/// An input reads best as its values alone, where there is room for only a line.
pub fn input_values(input: &Raw, cells: usize) -> String {
    let values: Vec<_> = input
        .fields()
        .into_iter()
        .filter(|(_, value)| !matches!(value.get(), "false" | "null"))
        .take(12)
        .map(|(_, value)| one_line(&value.display(), cells))
        .collect();
    one_line(&if input.is_object() { values.join(" · ").into() } else { input.display() }, cells)
}
