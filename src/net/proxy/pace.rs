//! The thread that traffic runs on, and how often it looks for more.
//!
//! Waking for one event costs several times as much as passing it on. So while a stream floods, the
//! thread rests whenever it has nothing left to do, and then finds many events at one look. Nothing
//! that has been read ever waits for this, and no model writes fast enough to cause it.

use std::{
    cell::Cell,
    io, thread,
    time::{Duration, Instant},
};

use tokio::runtime::{Builder, Handle};

/// A flood is this many events in a row, on average less than [`FLOOD_GAP`] apart.
const FLOOD_EVENTS: u32 = 32;
const FLOOD_GAP: Duration = Duration::from_micros(100);
const REST: Duration = Duration::from_micros(250);

thread_local! {
    static OWES_REST: Cell<bool> = const { Cell::new(false) };
}

/// Traffic has a thread of its own, so that it never waits for the journal or the screen.
pub fn start_traffic_thread() -> io::Result<Handle> {
    let rest = || {
        if OWES_REST.take() {
            thread::sleep(REST);
        }
    };
    // Every event takes two turns, and by default each 61st turn is a system call.
    let runtime = Builder::new_current_thread().enable_all().event_interval(512).on_thread_park(rest).build()?;
    let handle = runtime.handle().clone();
    thread::Builder::new().name("traffic".into()).spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}

/// How fast one stream's events come.
#[derive(Default)]
pub struct Pace {
    passed_at: Option<Instant>,
    close_together: u32,
}

impl Pace {
    /// These events have just been passed on together.
    pub fn note(&mut self, events: u32, now: Instant) {
        let is_close = self.passed_at.replace(now).is_some_and(|before| now - before < FLOOD_GAP * events);
        self.close_together = if is_close { self.close_together.saturating_add(events) } else { 0 };
        OWES_REST.set(self.is_flood());
    }

    pub fn is_flood(&self) -> bool {
        self.close_together >= FLOOD_EVENTS
    }
}

impl Drop for Pace {
    /// The client's next request should not wait for a stream that is over.
    fn drop(&mut self) {
        OWES_REST.set(false);
    }
}
