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

/// Cut at the start instead, if that is what it takes to show how `text` differs from `others`.
pub fn truncate_among<'a>(text: &str, others: impl Iterator<Item = &'a str>, cells: usize) -> String {
    let differs_at = |other: &str| text.bytes().zip(other.bytes()).position(|(own, theirs)| own != theirs);
    let shared = text.floor_char_boundary(others.filter_map(differs_at).max().unwrap_or(0));
    if width(text) <= cells || width(&text[..shared]) + 2 < cells {
        return truncate(text, cells).into_owned();
    }
    let mut word_starts = text[..shared].match_indices(' ').map(|(space, _)| space + 1);
    let fits = |&start: &usize| width(&text[start..]) < cells || width(&text[start..shared]) <= cells / 2;
    let start = word_starts.find(fits).unwrap_or(shared);
    truncate(&format!("…{}", &text[start..]), cells).into_owned()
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
