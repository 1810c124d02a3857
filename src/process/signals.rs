//! The signals that ask us to end.

use std::io;

pub struct Signals {
    #[cfg(unix)]
    listeners: Vec<(u8, tokio::signal::unix::Signal)>,
}

impl Signals {
    pub const INTERRUPT: u8 = 2;

    #[cfg(unix)]
    pub fn listen() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        let kinds = [SignalKind::hangup(), SignalKind::interrupt(), SignalKind::quit(), SignalKind::terminate()];
        // A limit on file size then fails a write, as a full disk does, and does not kill us.
        drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
        Ok(Self {
            listeners: kinds
                .into_iter()
                .map(|kind| Ok((kind.as_raw_value() as u8, signal(kind)?)))
                .collect::<io::Result<_>>()?,
        })
    }

    #[cfg(not(unix))]
    pub fn listen() -> io::Result<Self> {
        Ok(Self {})
    }

    /// The number of the next one.
    pub async fn next(&mut self) -> u8 {
        #[cfg(unix)]
        return std::future::poll_fn(|context| {
            let came = self
                .listeners
                .iter_mut()
                .find_map(|(number, listener)| listener.poll_recv(context).is_ready().then_some(*number));
            came.map_or(std::task::Poll::Pending, std::task::Poll::Ready)
        })
        .await;
        #[cfg(not(unix))]
        return tokio::signal::ctrl_c().await.map_or(0, |()| Self::INTERRUPT);
    }
}
