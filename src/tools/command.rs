//! A tool that is a program: input JSON on stdin, the result on stdout.

use std::{io, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::{BackEnd, MAX_OUTPUT_BYTES, Outcome, program::Program};
use crate::{
    secrets,
    wire::{CallId, Json, ToolResult},
};

const MAX_STDERR_BYTES: usize = 16 << 10;
/// Kept besides, and dropped once keys are out, so that the cut never leaves the end of one.
const MARGIN_BYTES: usize = 4 << 10;
/// How long something that the program left behind may keep its output open.
const STRAGGLER_GRACE: Duration = Duration::from_millis(500);

pub struct CommandTool(pub Program);

impl BackEnd for CommandTool {
    fn call(&self, id: CallId, input: Json) -> BoxFuture<'_, Outcome> {
        let outcome = |ran: io::Result<_>| {
            ran.unwrap_or_else(|error| {
                if error.kind() == io::ErrorKind::FileTooLarge { Outcome::too_large() } else { Outcome::lost(error) }
            })
        };
        self.run(id, input).map(outcome).boxed()
    }
}

impl CommandTool {
    async fn run(&self, id: CallId, input: Json) -> io::Result<Outcome> {
        let (_group, mut child) = match self.0.spawn(Some(("CALLSCOPE_CALL_ID", &id.0))) {
            Ok(spawned) => spawned,
            Err(why) => return Ok(Outcome::error(why)),
        };
        let pipes = child.stdin.take().zip(child.stdout.take().zip(child.stderr.take()));
        let (mut stdin, (stdout, stderr)) = pipes.ok_or_else(|| io::Error::other("the tool has no pipes"))?;
        // A tool need not read its input, so a failed write is no error.
        tokio::spawn(async move { stdin.write_all(format!("{}\n", input.get()).as_bytes()).await });
        let (mut printed, mut complaints) = (Vec::new(), Tail::default());
        let status = {
            let reading = async { tokio::try_join!(read_stdout(stdout, &mut printed), complaints.read(stderr)) };
            let mut reading = std::pin::pin!(reading);
            tokio::select! {
                read = &mut reading => {
                    read?;
                    child.wait().await?
                }
                status = child.wait() => {
                    tokio::time::timeout(STRAGGLER_GRACE, reading).await.ok().transpose()?;
                    status?
                }
            }
        };
        let Ok(stdout) = String::from_utf8(printed) else {
            return Ok(Outcome::lost("The tool's output is not UTF-8 text"));
        };
        let stdout = stdout.strip_suffix('\n').map_or(&*stdout, |text| text.strip_suffix('\r').unwrap_or(text));
        let said = || [stdout, complaints.text().trim()].join("\n").trim().to_owned();
        Ok(match status.code() {
            Some(0) => Outcome::Returned(ToolResult::ok(stdout)),
            Some(code) => Outcome::error(
                Some(said())
                    .filter(|said| !said.is_empty())
                    .unwrap_or(format!("The tool failed with exit status {code}.")),
            ),
            None => Outcome::lost(format_args!("The tool was killed ({status})")),
        })
    }
}

async fn read_stdout(pipe: impl AsyncRead + Unpin, bytes: &mut Vec<u8>) -> io::Result<()> {
    let mut pipe = pipe.take(MAX_OUTPUT_BYTES as u64 + 1);
    while pipe.read_buf(bytes).await? > 0 {}
    if bytes.len() > MAX_OUTPUT_BYTES { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(()) }
}

/// The end of stderr, which is where a traceback is.
#[derive(Default)]
struct Tail {
    bytes: Vec<u8>,
    is_cut: bool,
}

impl Tail {
    async fn read(&mut self, mut pipe: impl AsyncRead + Unpin) -> io::Result<()> {
        while pipe.read_buf(&mut self.bytes).await? > 0 {
            let excess = self.bytes.len().saturating_sub(MAX_STDERR_BYTES + MARGIN_BYTES);
            self.is_cut |= self.bytes.drain(..excess).len() > 0;
        }
        Ok(())
    }

    fn text(&self) -> String {
        let text = String::from_utf8_lossy(&self.bytes);
        let text = secrets::scrub(&text);
        match self.is_cut {
            true => format!("[the start of stderr is left out]\n{}", &text[text.floor_char_boundary(MARGIN_BYTES)..]),
            false => text.into_owned(),
        }
    }
}
