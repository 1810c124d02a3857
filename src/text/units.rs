//! Numbers as people read them.

use std::time::Duration;

fn scaled(value: u64, units: [&str; 4]) -> String {
    let step = (value.max(1).ilog10() / 3).min(3);
    let scaled = value as f64 / 1000_f64.powi(step as i32);
    format!("{scaled:.*}{}", usize::from(step > 0 && scaled < 10.0), units[step as usize])
}

pub fn count(value: u64) -> String {
    scaled(value, ["", "k", "M", "G"])
}

pub fn bytes(value: u64) -> String {
    scaled(value, [" B", " kB", " MB", " GB"])
}

/// `M:SS`, rounded up, so that it shows 0:00 only when the time is over.
pub fn clock(left: Duration) -> String {
    let seconds = left.as_millis().div_ceil(1000);
    format!("{}:{:02}", seconds / 60, seconds % 60)
}

pub fn duration(length: Duration) -> String {
    match length.as_secs() {
        0 => format!("{} ms", length.as_millis()),
        1..60 => format!("{:.1} s", length.as_secs_f64()),
        seconds @ 60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
