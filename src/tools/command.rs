//! A tool that is a program: input JSON on stdin, the result on stdout.

use std::{io, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::{BackEnd, MAX_OUTPUT_BYTES, Outcome, process::Program};
use crate::wire::{CallId, Json, ToolResult};

const MAX_STDERR_BYTES: u64 = 16 << 10;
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
        let (group, mut child) = match self.0.spawn(Some(("CALLSCOPE_CALL_ID", &id.0))) {
            Ok(spawned) => spawned,
            Err(why) => return Ok(Outcome::error(why)),
        };
        let pipes = child.stdin.take().zip(child.stdout.take().zip(child.stderr.take()));
        let (mut stdin, (stdout, stderr)) = pipes.ok_or_else(|| io::Error::other("the tool has no pipes"))?;
        // A tool need not read its input, so a failed write is no error.
        tokio::spawn(async move { stdin.write_all(format!("{}\n", input.get()).as_bytes()).await });
        let mut output = std::pin::pin!(async { tokio::try_join!(read_stdout(stdout), read_stderr(stderr)) });
        let (status, (stdout, stderr)) = tokio::select! {
            output = &mut output => {
                let output = output?;
                (child.wait().await?, output)
            }
            status = child.wait() => match tokio::time::timeout(STRAGGLER_GRACE, &mut output).await {
                Ok(output) => (status?, output?),
                Err(_) => {
                    drop(group);
                    (status?, output.await?)
                }
            },
        };
        let Ok(stdout) = String::from_utf8(stdout) else {
            return Ok(Outcome::lost("The tool's output is not UTF-8 text"));
        };
        let stdout = stdout.strip_suffix('\n').map_or(&*stdout, |text| text.strip_suffix('\r').unwrap_or(text));
        let said = || [stdout, String::from_utf8_lossy(&stderr).trim()].join("\n").trim().to_owned();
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

async fn read_stdout(pipe: impl AsyncRead + Unpin) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.take(MAX_OUTPUT_BYTES as u64 + 1).read_to_end(&mut bytes).await?;
    if bytes.len() > MAX_OUTPUT_BYTES { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(bytes) }
}

async fn read_stderr(mut pipe: impl AsyncRead + Unpin) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    (&mut pipe).take(MAX_STDERR_BYTES).read_to_end(&mut bytes).await?;
    tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await?;
    Ok(bytes)
}
