//! `run`, `resume` and `fork`.

use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};

use super::{
    Outcome,
    args::LiveArgs,
    config::Config,
    headless,
    live::{self, Setup, api_client, quoted},
};
use crate::{
    engine::MAIN,
    logs::{Keep, Log},
    runtime::{ForkPoint, Ledger, Live, OldPrompt, fork_records},
    session::{Event, Origin},
    ui::Screen,
};

pub async fn run(prompt: Option<String>, args: &LiveArgs, theme: Option<&str>) -> Outcome {
    let (config, client) = (Config::load(&args.files)?, api_client()?);
    let prompt = match prompt {
        None if args.headless && !io::stdin().is_terminal() => Some(io::read_to_string(io::stdin())?),
        prompt => prompt,
    };
    ensure!(
        !args.headless || prompt.as_ref().is_some_and(|prompt| !prompt.trim().is_empty()),
        "--headless needs a prompt, as an argument or on stdin"
    );
    let mut setup = Setup::new(config, Vec::new()).await?;
    if setup.toolbox.tools.is_empty() && setup.config.tools.server_tools.is_empty() {
        setup.config.remarks.push("No tools are configured. `callscope init` writes a config to start from, and `callscope demo` shows tools at work.".into());
    }
    let first = setup.opening(setup.settings(args.model.as_deref(), None), prompt)?;
    let screen = screen(args, &setup.config, theme)?;
    let ledger = args.save.ledger(&setup.config, Origin::Run, first, Keep::InMemory)?;
    carry_on(screen, setup.into_live(ledger, client), None, args).await
}

pub async fn resume(file: Option<PathBuf>, args: &LiveArgs, theme: Option<&str>) -> Outcome {
    let (config, client) = (Config::load(&args.files)?, api_client()?);
    let path = file
        .or_else(|| config.folders.latest_resumable())
        .context("there is no saved session to resume. Start one with `callscope run`")?;
    // Two records of one session would each think that a call had not run yet.
    ensure!(
        !args.save.no_save,
        "a resumed session has to be saved, or its tools could run twice. `callscope fork` leaves the file as it is"
    );
    let is_same_file = |other: &PathBuf| other.canonicalize().ok() == path.canonicalize().ok();
    ensure!(
        args.save.session.as_ref().is_none_or(is_same_file),
        "resume goes on in the same file. `callscope fork` goes on in a new one"
    );
    let mut ledger = Ledger::resume(&config.folders, &path, Keep::InMemory, |origin| {
        ensure!(
            origin.is_resumable(),
            "{0} was not saved by `run`. To go on from it, use `callscope fork {0} --at ID`",
            quoted(&path)
        );
        Ok(())
    })?;
    let setup = Setup::new(config, Vec::new()).await?;
    let kept = ledger.session.thread(MAIN).settings.clone();
    let mut opening = setup.opening(setup.settings(args.model.as_deref(), kept.as_deref()), None)?;
    opening.retain(|record| !matches!(&record.event, Event::Settings(settings) if Some(settings) == kept.as_ref()));
    ledger.record(opening);
    let screen = screen(args, &setup.config, theme)?;
    carry_on(screen, setup.into_live(ledger, client), None, args).await
}

pub async fn fork(file: &Path, at: String, prompt: Option<String>, args: &LiveArgs, theme: Option<&str>) -> Outcome {
    let config = Config::load(&args.files)?;
    let (look, (live, draft)) =
        (config.look(theme)?, start_fork(&Log::open(file)?, &ForkPoint::Named(at), prompt, config, args).await?);
    carry_on((!args.headless).then(|| Screen::open(look)).transpose()?, live, draft, args).await
}

/// The new session, and the prompt to offer for editing if the fork is at one.
pub async fn start_fork(
    log: &Log,
    point: &ForkPoint,
    prompt: Option<String>,
    config: Config,
    args: &LiveArgs,
) -> anyhow::Result<(Live, Option<String>)> {
    let old_prompt = if args.headless && prompt.is_none() { OldPrompt::SendAgain } else { OldPrompt::Replace };
    let ((mut records, old_text), client) = (fork_records(log, point, old_prompt)?, api_client()?);
    let setup = Setup::new(config, Vec::new()).await?;
    let kept = records
        .iter()
        .find_map(|record| if let Event::Settings(settings) = &record.event { Some(&**settings) } else { None });
    let draft = old_text.filter(|_| prompt.is_none());
    records.extend(setup.opening(setup.settings(args.model.as_deref(), kept), prompt)?);
    let ledger = args.save.ledger(&setup.config, Origin::Fork { of: log.name.clone() }, records, Keep::InMemory)?;
    Ok((setup.into_live(ledger, client), draft))
}

fn screen(args: &LiveArgs, config: &Config, theme: Option<&str>) -> anyhow::Result<Option<Screen>> {
    (!args.headless).then(|| Screen::open(config.look(theme)?)).transpose()
}

pub async fn carry_on(screen: Option<Screen>, live: Live, draft: Option<String>, args: &LiveArgs) -> Outcome {
    let resume_command = |path: &Path| {
        let flags = [("--config", &args.files.config), ("--mcp-config", &args.files.mcp_config)].into_iter();
        let flags = flags
            .filter_map(|(flag, file)| Some(format!(" {flag} {}", quoted(&std::path::absolute(file.as_ref()?).ok()?))));
        format!("callscope resume {}{}", quoted(path), flags.collect::<String>())
    };
    match screen {
        Some(screen) => live::show(screen, live, draft.as_deref(), resume_command).await,
        None => headless::run(live, resume_command).await,
    }
}
