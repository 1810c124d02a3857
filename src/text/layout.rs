//! Measuring, cutting and wrapping sanitised text, in terminal cells and never inside a character.

use std::{borrow::Cow, ops::Range};

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

pub fn width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.graphemes(true).map(UnicodeWidthStr::width).sum() }
}

/// The length in bytes of the longest start of `text` that fits.
fn fit(text: &str, cells: usize) -> usize {
    // Nothing takes more cells than bytes.
    if text.len() <= cells {
        return text.len();
    }
    // One byte more is looked at, as it may be an accent on the last letter.
    if text.as_bytes()[..=cells].is_ascii() {
        return cells;
    }
    let mut used = 0;
    let too_wide = |(_, grapheme): &(usize, &str)| {
        used += grapheme.width();
        used > cells
    };
    text.grapheme_indices(true).find(too_wide).map_or(text.len(), |(at, _)| at)
}

/// Never inside a short number, whose start would pass for a smaller one.
pub fn truncate(text: &str, cells: usize) -> Cow<'_, str> {
    if fit(text, cells) == text.len() {
        return text.into();
    }
    let Some(room) = cells.checked_sub(1) else { return "".into() };
    let (kept, rest) = text.split_at(fit(text, room));
    let is_digit = |c: char| c.is_ascii_digit();
    let before_number =
        Some(kept.trim_end_matches(is_digit)).filter(|before| before.ends_with(' ') && rest.starts_with(is_digit));
    format!("{}…", before_number.filter(|before| kept.len() - before.len() < 8).unwrap_or(kept)).into()
}

/// Exactly `cells` wide.
pub fn pad(text: &str, cells: usize) -> String {
    let text = truncate(text, cells);
    format!("{text}{}", " ".repeat(cells.saturating_sub(width(&text))))
}

/// The rows of one line, broken after a space or the like where there is one. No byte is dropped.
pub fn wrap(line: &str, cells: usize) -> impl Iterator<Item = Range<usize>> {
    let mut start = Some(0);
    std::iter::from_fn(move || {
        let from = start?;
        let rest = &line[from..];
        let mut length = fit(rest, cells);
        if length < rest.len() {
            let after = |gaps: &[char]| rest[..length].rfind(gaps).map(|gap| gap + 1).filter(|&end| end * 2 > length);
            let after_gap = after(&[' ', ',']).or_else(|| after(&['(', '/']));
            length = after_gap.unwrap_or(length).max(rest.graphemes(true).next().map_or(0, str::len));
        }
        start = (length < rest.len()).then_some(from + length);
        Some(from..from + length)
    })
}
