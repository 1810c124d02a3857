//! Replacing parts of a text and keeping every other byte.

use std::ops::Range;

/// `None` if there is nothing to replace. The places are in order, and none is empty.
pub fn spliced(text: &str, replacements: impl Iterator<Item = (Range<usize>, impl AsRef<str>)>) -> Option<String> {
    let (mut out, mut copied) = (String::new(), 0);
    for (place, replacement) in replacements {
        out.extend([&text[copied..place.start], replacement.as_ref()]);
        copied = place.end;
    }
    (copied > 0).then(|| out + &text[copied..])
}
