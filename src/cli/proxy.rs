//! `proxy`.

use std::{
    ffi::OsString,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Context, anyhow, ensure};
use futures_util::FutureExt;
use tokio::{process::Command, sync::mpsc};

use super::{
    Outcome, Status,
    args::{ConfigArgs, ProxyArgs},
    config::Config,
    headless::narrate,
    live::{quoted, status_of},
    print, say,
};
use crate::{
    engine::Engine,
    logs::Keep,
    net::{Endpoint, Interceptor},
    process::{ProcessGroup, Signals, forward_lines},
    runtime::{Handle, Ledger, Program, Proxy},
    session::Origin,
    ui::Screen,
};

const DEFAULT_PORT: u16 = 7341;
/// How long to wait, once the program has exited, for the end of its last exchange.
const LAST_WORD: Duration = Duration::from_millis(500);

/// The user's program, with its own environment and our address.
pub fn program(words: &[OsString], base_url: &str) -> Option<Command> {
    let mut command = Command::new(words.first()?);
    command.args(&words[1..]).env("ANTHROPIC_BASE_URL", base_url).kill_on_drop(true);
    Some(command)
}

pub fn exit_code(status: std::io::Result<ExitStatus>) -> i32 {
    #[cfg(unix)]
    if let Some(signal) = status.as_ref().ok().and_then(std::os::unix::process::ExitStatusExt::signal) {
        return 128 + signal;
    }
    status.ok().and_then(|status| status.code()).unwrap_or(1)
}

pub async fn proxy(args: ProxyArgs, theme: Option<&str>) -> Outcome {
    let config = Config::load(&ConfigArgs { config: args.config.clone(), mcp_config: None })?;
    let upstream = args
        .upstream
        .as_deref()
        .map_or_else(Endpoint::from_env, |url| Endpoint::parse(url).map_err(|why| format!("--upstream: {why}")));
    let port = args.port.unwrap_or(if args.command.is_empty() { DEFAULT_PORT } else { 0 });
    let listening =
        Interceptor::listen(port, upstream.map_err(anyhow::Error::msg)?, !args.record, !args.headless).await;
    let listening = listening.with_context(|| format!("cannot listen on port {port}; choose another with --port"))?;
    let screen = (!args.headless).then(|| Screen::open(config.look(theme)?)).transpose()?;

    let origin = if args.record { Origin::Recording } else { Origin::Proxy };
    let ledger = match args.save.session.as_ref().filter(|path| path.metadata().is_ok_and(|meta| meta.len() > 0)) {
        Some(path) => Ledger::resume(&config.folders, path, Keep::InFile, |saved| {
            // Without its gates, a session's withheld results would leave.
            ensure!(
                *saved == origin,
                "{} was not saved by `callscope proxy` {} --record",
                path.display(),
                if args.record { "with" } else { "without" }
            );
            Ok(())
        })?,
        None => args.save.ledger(&config, origin, Vec::new(), Keep::InFile)?,
    };
    let engine = Engine { policy: config.policy, unattended: args.headless, ..Engine::default() };
    let mut proxy = Proxy::new(ledger, engine, config.call_timeout, listening);
    let command = program(&args.command, &proxy.server.base_url);
    let cannot_start = |error| anyhow!("cannot start {}: {error}", args.command[0].display());
    let status = match screen {
        Some(mut screen) => {
            let _group = command.map(|command| start_in_pane(command, &mut proxy).map_err(cannot_start)).transpose()?;
            let mut app = screen.app(&proxy);
            config.remarks.into_iter().for_each(|remark| app.warn(remark));
            status_of(screen.show(&mut app, &mut proxy).await?)
        }
        None => {
            let signals = Signals::listen()?;
            match command {
                Some(mut command) => {
                    let mut child = command.spawn().map_err(cannot_start)?;
                    proxy.watch_program(None, async move { exit_code(child.wait().await) }.boxed_local());
                }
                None => _ = print(|out| writeln!(out, "{}", proxy.server.base_url))?,
            }
            config.remarks.into_iter().for_each(say);
            unattended(&mut proxy, signals).await
        }
    };
    proxy.ledger.path().into_iter().for_each(|path| say(format_args!("Saved. To open it: callscope {}", quoted(path))));
    Ok(match proxy.program {
        Program::Exited(code) if code != 0 => Status::Program(code),
        _ if proxy.refused_for_want_of_a_person && status == Status::Fine => Status::NeedsPerson,
        _ => status,
    })
}

fn start_in_pane(mut command: Command, proxy: &mut Proxy) -> std::io::Result<ProcessGroup> {
    let (group, mut child) =
        ProcessGroup::spawn(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()))?;
    let (lines, output) = mpsc::channel(10_000);
    child.stdout.take().map(|pipe| tokio::spawn(forward_lines(pipe, "stdout".into(), lines.clone())));
    child.stderr.take().map(|pipe| tokio::spawn(forward_lines(pipe, "stderr".into(), lines)));
    proxy.watch_program(Some(output), async move { exit_code(child.wait().await) }.boxed_local());
    Ok(group)
}

async fn unattended(proxy: &mut Proxy, mut signals: Signals) -> Status {
    proxy.ledger.observer = Some(narrate);
    let mut status = Status::Fine;
    while status == Status::Fine && !matches!(proxy.program, Program::Exited(_)) {
        tokio::select! {
            signal = signals.next() => status = Status::Signal(signal),
            () = proxy.changed() => {}
        }
    }
    while proxy.is_busy() && tokio::time::timeout(LAST_WORD, proxy.changed()).await.is_ok() {}
    status
}
