//! A moment, passed in from outside: the core never reads a clock.

use std::{num::NonZeroI64, ops::Add, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::wire::Text;

/// Milliseconds since 1970. Never zero, and packed, so that the many in a big log take little room.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(Rust, packed(4))]
pub struct Time(NonZeroI64);

impl Time {
    pub fn from_millis(millis: i64) -> Self {
        let millis = millis.clamp(1, Timestamp::MAX.as_millisecond());
        Self(NonZeroI64::new(millis).expect("clamped to 1 or more"))
    }

    pub fn parse(text: &str) -> Option<Self> {
        text.parse::<Timestamp>().ok().map(Self::from)
    }

    /// From an HTTP `Date` or `Retry-After` header.
    pub fn parse_http(text: &str) -> Option<Self> {
        jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok().map(Self::from)
    }

    pub fn millis(self) -> i64 {
        self.0.get()
    }

    pub fn shifted(self, millis: i64) -> Self {
        Self::from_millis(self.millis().saturating_add(millis))
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis((self.millis() - earlier.millis()).try_into().unwrap_or(0))
    }

    /// How far ahead the clock is that wrote this `Date` header between `sent` and `received`.
    /// The header has whole seconds, so a difference that it cannot prove counts as none.
    pub fn skew_from(self, sent: Self, received: Self) -> i64 {
        let ahead = (self.millis() - received.millis()).max(0);
        let behind = (self.millis() + 1000 - sent.millis()).min(0);
        ahead + behind
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.millis()).unwrap_or(Timestamp::MAX)
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self::from_millis(timestamp.as_millisecond())
    }
}

impl Add<Duration> for Time {
    type Output = Self;
    fn add(self, duration: Duration) -> Self {
        self.shifted(duration.as_millis().try_into().unwrap_or(i64::MAX))
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:.3}", self.timestamp()))
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&Text::deserialize(deserializer)?).ok_or_else(|| D::Error::custom("not an RFC 3339 time"))
    }
}
