//! The two clocks: the container's expiry, and the time left to answer a paused program.

use std::time::Duration;

use super::{Phase, Session, ThreadId, Time};

/// Seconds that the API waits for a programmatic result. No field on the wire reports it.
pub const DEFAULT_CALL_TIMEOUT: u32 = 270;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Clocks {
    /// A program is waiting for results, and has not been sent them.
    pub program_waits: bool,
    /// When it paused, and when it gives up.
    pub answer_window: Option<(Time, Time)>,
    pub container_expires: Option<Time>,
}

impl Session {
    pub fn clocks(&self, id: ThreadId) -> Clocks {
        let thread = self.thread(id);
        let program_waits = !matches!(thread.phase, Phase::Idle | Phase::Requesting { .. })
            && thread.pending.iter().any(|&call| self.is_programmatic(call));
        Clocks {
            program_waits,
            answer_window: thread.paused_at.zip(self.deadline(id)).filter(|_| program_waits),
            container_expires: thread.container_expires,
        }
    }

    /// When a program that paused at the last reply gives up.
    pub fn deadline(&self, id: ThreadId) -> Option<Time> {
        let thread = self.thread(id);
        let seconds =
            thread.settings.as_ref().and_then(|settings| settings.call_timeout).unwrap_or(DEFAULT_CALL_TIMEOUT);
        let timeout = thread.paused_at? + Duration::from_secs(seconds.into());
        Some(thread.container_expires.map_or(timeout, |expiry| expiry.min(timeout)))
    }
}
