//! The one gate that text from a model, tool or log passes on its way to a person. What is sent
//! to the API or a tool never passes here.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};

/// Emoji are built with joiners and selectors, which stay. Any other invisible character is group 1.
static INVISIBLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?x) \p{Extended_Pictographic} [\x{FE0F}\p{Emoji_Modifier}]? (?: \x{200D} \p{Extended_Pictographic} [\x{FE0F}\p{Emoji_Modifier}]? )*
        | [0-9\#*] \x{FE0F} \x{20E3}
        | ( [\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}--\n] )",
    )
    .expect("the pattern is valid")
});

/// Common characters, which spare most text the regex and start-up the cost of compiling it.
fn is_plain(c: char) -> bool {
    matches!(c, '\n' | ' '..='~' | '\u{AE}'..='\u{2FF}' | '\u{2010}'..='\u{2027}' | '\u{2190}'..='\u{27BF}' | '\u{4E00}'..='\u{9FFF}' | '\u{AC00}'..='\u{D7A3}' | '\u{1F300}'..='\u{1FAFF}')
}

/// Makes control, direction and zero-width characters visible. Line feeds stay; tabs become spaces.
/// An API key is never shown.
pub fn sanitize(text: &str) -> Cow<'_, str> {
    if let Cow::Owned(scrubbed) = crate::secrets::scrub(text) {
        return sanitize(&scrubbed).into_owned().into();
    }
    if text.bytes().fold(true, |plain, byte| plain & matches!(byte, b'\n' | b' '..=b'~')) || text.chars().all(is_plain)
    {
        return text.into();
    }
    INVISIBLE.replace_all(text, |found: &Captures| {
        match found.get(1).and_then(|hidden| hidden.as_str().chars().next()) {
            None => found[0].to_owned(),
            Some('\t') => "    ".to_owned(),
            Some('\r') => "‹CR›".to_owned(),
            Some('\x1b') => "‹ESC›".to_owned(),
            Some(hidden) => named(hidden),
        }
    })
}

/// In a call's input, a tab or an unusual space must not pass for a plain one.
pub fn reveal_spaces(text: &str) -> String {
    text.chars().fold(String::with_capacity(text.len()), |mut shown, c| {
        match c {
            '\t' => shown.push_str("⇥   "),
            _ if c.is_whitespace() && !c.is_ascii() => shown.push_str(&named(c)),
            _ => shown.push(c),
        }
        shown
    })
}

fn named(hidden: char) -> String {
    format!("‹U+{:04X}›", u32::from(hidden))
}

/// The same JSON, with the characters that a terminal could act on written as escapes, and no API key.
pub fn terminal_safe_json(json: &str) -> Cow<'_, str> {
    if let Cow::Owned(scrubbed) = crate::secrets::scrub(json) {
        return terminal_safe_json(&scrubbed).into_owned().into();
    }
    let is_active = |c: char| matches!(c, '\u{7F}'..='\u{9F}' | '\u{200E}' | '\u{200F}' | '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    let may_start_one = memchr::memchr3(0x7F, 0xC2, 0xE2, json.as_bytes()).is_some();
    if !may_start_one || !json.contains(is_active) {
        return json.into();
    }
    json.chars().map(|c| if is_active(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() }).collect()
}

/// The start of a text, sanitised, on one line of at most `cells`.
pub fn one_line(text: &str, cells: usize) -> String {
    let text = text.trim_ascii();
    let start = &text[..text.floor_char_boundary(cells.saturating_mul(8).saturating_add(64))];
    let mut line = start.split_ascii_whitespace().collect::<Vec<_>>().join(" ");
    if start.len() < text.len() {
        line.push('…');
    }
    super::truncate(&sanitize(&line), cells).into_owned()
}

/// A word as it can be pasted into a shell.
pub fn quoted(word: &str) -> String {
    #[cfg(windows)]
    return format!("\"{}\"", word.replace(['"', '%', '$', '`'], ""));
    #[cfg(not(windows))]
    shlex::try_quote(&word.replace('\0', "")).unwrap_or_default().into_owned()
}
