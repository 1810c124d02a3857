//! Terminal input, read on a thread of its own.
//!
//! Each event then carries the time at which it really came, however busy the screen was, which the
//! guard against held keys relies on. And crossterm's reader, which spins for ever on a terminal that
//! has hung up, can never hold up our own exit.

use std::{io, time::Instant};

use crossterm::event::{Event, EventStream};
use futures_util::StreamExt;
use tokio::sync::{mpsc, oneshot};

/// Events that were read together, and when.
pub type Batch = (Vec<Event>, Instant);

pub struct Keyboard {
    batches: mpsc::UnboundedReceiver<io::Result<Batch>>,
    /// Dropping it stops the thread.
    keep_reading: Option<oneshot::Sender<()>>,
}

impl Keyboard {
    pub fn start() -> io::Result<Self> {
        let ((sender, batches), (keep_reading, stopped)) = (mpsc::unbounded_channel(), oneshot::channel());
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        std::thread::spawn(move || {
            let mut events = EventStream::new().ready_chunks(4096).take_until(stopped);
            while let Some(ready) = runtime.block_on(events.next()) {
                let batch = ready.into_iter().collect::<io::Result<_>>().map(|events| (events, Instant::now()));
                if sender.send(batch).is_err() {
                    break;
                }
            }
        });
        Ok(Self { batches, keep_reading: Some(keep_reading) })
    }

    pub async fn next(&mut self) -> io::Result<Batch> {
        self.batches.recv().await.unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()))
    }

    pub fn unread(&mut self) -> Option<io::Result<Batch>> {
        self.batches.try_recv().ok()
    }

    /// Returns once the terminal's input is free for another program.
    pub async fn stop(&mut self) {
        self.keep_reading = None;
        while self.batches.recv().await.is_some() {}
    }
}
