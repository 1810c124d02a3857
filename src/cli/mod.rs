//! Arguments and config files, and one module per command.

mod args;
mod check;
mod config;
mod demo;
mod export;
mod grep;
mod headless;
mod init;
mod live;
mod mcp_json;
mod open;
mod proxy;
mod rerun;
mod run;
mod serve;
mod summary;
mod tools;

use std::{
    fmt::Display,
    io::{self, BufWriter, Write},
    process::ExitCode,
};

pub use args::Cli;
use args::Command;
use clap::{CommandFactory, Parser};

use crate::{secrets, text::sanitize};

/// How a command ended. An `Err` from one is bad usage or unreadable input, which is status 2.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Status {
    Fine,
    Failed,
    NeedsPerson,
    Signal(u8),
    /// That of the program that we started.
    Program(i32),
}

type Outcome = anyhow::Result<Status>;

pub fn main() -> ExitCode {
    secrets::shield_process();
    let outcome = dispatch(Cli::parse());
    ExitCode::from(match outcome {
        Ok(Status::Fine) => 0,
        Ok(Status::Failed) => 1,
        Ok(Status::NeedsPerson) => 3,
        Ok(Status::Signal(number)) => 128 + number,
        Ok(Status::Program(status)) => u8::try_from(status).unwrap_or(1),
        Err(error) => {
            say(format_args!("callscope: {error:#}"));
            2
        }
    })
}

fn dispatch(cli: Cli) -> Outcome {
    let theme = cli.theme.as_deref();
    match cli.command {
        None if cli.open.file.is_none() => block_on(open::pick(theme)),
        None => block_on(open::open(cli.open, theme)),
        Some(Command::Open(args)) => block_on(open::open(args, theme)),
        Some(Command::Demo(args)) => block_on(demo::demo(args, theme)),
        Some(Command::Run { prompt, live }) => block_on(run::run(prompt, &live, theme)),
        Some(Command::Resume { file, live }) => block_on(run::resume(file, &live, theme)),
        Some(Command::Fork { file, at, prompt, live }) => block_on(run::fork(&file, at, prompt, &live, theme)),
        Some(Command::Proxy(args)) => block_on(proxy::proxy(args, theme)),
        Some(Command::Serve(args)) => block_on(serve::serve(args)),
        Some(Command::Calls { file, json }) => summary::calls(&file, json),
        Some(Command::Stats { file, json }) => summary::stats(&file, json),
        Some(Command::Check { files, json }) => check::check(&files, json),
        Some(Command::Grep(args)) => grep::grep(&args),
        Some(Command::Rerun(args)) => rerun::rerun(&args),
        Some(Command::Export(args)) => export::export(&args),
        Some(Command::Tools(args)) => block_on(tools::tools(args)),
        Some(Command::Init) => init::init(),
        Some(Command::Completions { shell }) => print(|out| {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "callscope", &mut script);
            out.write_all(&script)
        }),
        Some(Command::Man) => print(init::man_page),
    }
}

fn block_on(command: impl Future<Output = Outcome>) -> Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(command);
    // Nothing that still blocks is worth waiting for.
    runtime.shutdown_background();
    outcome
}

/// A line on stderr, which may hold outside text.
fn say(line: impl Display) {
    // With stderr gone there is nobody to tell.
    let _ = io::stderr().write_all(format!("{}\n", sanitize(&line.to_string())).as_bytes());
}

fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Outcome {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        // A reader that has seen enough is no error, and the command still ends with its own status.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(Status::Fine),
    }
}

fn json_line(out: &mut dyn Write, value: &impl serde::Serialize) -> io::Result<()> {
    writeln!(out, "{}", crate::text::terminal_safe_json(&serde_json::to_string(value)?))
}
