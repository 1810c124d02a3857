//! `callscope FILE`, and the picker that `callscope` alone shows.

use std::path::Path;

use anyhow::{Context, anyhow};

use super::{
    Outcome,
    args::{ConfigArgs, DemoArgs, LiveArgs, OpenArgs},
    config::Config,
    demo,
    live::status_of,
    run,
};
use crate::{
    demo::BUNDLED,
    logs::Log,
    runtime::{Control, ForkPoint, Handle, Mode, Replay},
    ui::{Exit, Picked, Picker, Screen},
};

pub async fn open(args: OpenArgs, theme: Option<&str>) -> Outcome {
    let file = args.file.context("name a log to open")?;
    let files = ConfigArgs { config: args.config, mcp_config: None };
    let look = Config::load(&files)?.look(theme)?;
    let log = if args.follow && file == Path::new("-") { Log::follow_stdin() } else { Log::open(&file) };
    let replay = Replay::open(log?, args.follow)?;
    show(Screen::open(look)?, replay, args.play, None, files).await
}

/// A fork from it reads `files`.
pub async fn show(
    mut screen: Screen,
    mut replay: Replay,
    play: bool,
    notice: Option<String>,
    files: ConfigArgs,
) -> Outcome {
    let is_readable = |replay: &Replay| replay.refusal().map_or(Ok(()), |why| Err(anyhow!("{why}")));
    replay.first_batch().await;
    is_readable(&replay)?;
    if play {
        replay.control(Control::PlayOrPause);
    }
    let mut app = screen.app(&replay);
    app.notice = notice;
    let args = LiveArgs { files, ..LiveArgs::default() };
    loop {
        let exit = screen.show(&mut app, &mut replay).await?;
        let (Exit::Fork(block), Mode::Replay(log, _)) = (&exit, replay.scene().mode) else {
            return is_readable(&replay).map(|()| status_of(exit));
        };
        match async { run::start_fork(log, &ForkPoint::Block(*block), None, Config::load(&args.files)?, &args).await }
            .await
        {
            Ok((live, draft)) => return run::carry_on(Some(screen), live, draft, &args).await,
            Err(error) => app.warn(format!("Cannot fork: {error:#}")),
        }
    }
}

pub async fn pick(theme: Option<&str>) -> Outcome {
    let config = Config::load(&ConfigArgs::default())?;
    let mut picker = Picker::new(config.folders.list(), &BUNDLED);
    let mut screen = Screen::open(config.look(theme)?)?;
    let log = match screen.pick(&mut picker).await? {
        Err(exit) => return Ok(status_of(exit)),
        Ok(Picked::Bundled(name, bytes)) => Log::of_bytes(name, bytes)?,
        Ok(Picked::File(path)) => Log::open(&path)?,
        Ok(live) => {
            drop(screen);
            return if live == Picked::Demo {
                demo::demo(DemoArgs::default(), theme).await
            } else {
                run::run(None, &LiveArgs::default(), theme).await
            };
        }
    };
    drop(picker);
    show(screen, Replay::open(log, false)?, false, None, ConfigArgs::default()).await
}
