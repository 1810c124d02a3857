//! Child processes that cannot outlive us, their output, and our own signals.

mod signals;

use std::io;
#[cfg(unix)]
use std::process::Stdio;

pub use signals::Signals;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader},
    process::{Child, Command},
    sync::mpsc,
};

use crate::secrets;

/// A process group that is killed when this is dropped, or when we die in any way at all.
///
/// Its leader is a shell that waits on a pipe from us. The kernel closes that pipe even after
/// `kill -9`, and the shell then kills its own group.
pub struct ProcessGroup {
    #[cfg(unix)]
    leader: Child,
}

impl ProcessGroup {
    pub fn spawn(command: &mut Command) -> io::Result<(Self, Child)> {
        #[cfg(unix)]
        let group = {
            let mut leader = Command::new("/bin/sh");
            leader
                .args(["-c", "trap '' HUP INT TERM TSTP TTIN TTOU; read _; kill -s KILL 0"])
                .env_clear()
                .process_group(0);
            let leader = leader.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
            let group = Self { leader };
            command.process_group(group.leader.id().and_then(|id| id.try_into().ok()).unwrap_or(0));
            group
        };
        #[cfg(not(unix))]
        let group = Self {};
        Ok((group, command.kill_on_drop(true).spawn()?))
    }
}

/// A line that a server or a proxied program printed.
#[derive(Debug, Clone, PartialEq)]
pub struct OutputLine {
    pub source: String,
    pub text: String,
}

/// Drains a pipe for as long as it is open, so that its writer never blocks.
pub async fn forward_lines(pipe: impl AsyncRead + Unpin, source: String, lines: mpsc::Sender<OutputLine>) {
    const MAX_LINE_BYTES: u64 = 16 << 10;
    let (mut pipe, mut line) = (BufReader::new(pipe), Vec::new());
    while (&mut pipe).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await.is_ok_and(|read| read > 0) {
        let text = secrets::scrub(String::from_utf8_lossy(&line).trim_end()).into_owned();
        // If the reader is far behind, as it is during start-up, losing a line beats stalling the writer.
        if lines.try_send(OutputLine { source: source.clone(), text }).is_err() {
            tokio::task::yield_now().await;
        }
        line.clear();
    }
}
