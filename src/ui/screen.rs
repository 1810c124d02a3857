//! The loop: wait for something, take all that is waiting, draw once.

use std::{
    io::{self, IsTerminal, Write},
    ops::ControlFlow,
    time::{Duration, Instant},
};

use anyhow::{Context, bail};
use crossterm::{clipboard::CopyToClipboard, execute};

use super::{
    app::{App, Look, Request},
    keyboard::{Batch, Keyboard},
    picker::{Picked, Picker},
    terminal::{self, Terminal},
};
use crate::{
    logs::Log,
    process::Signals,
    runtime::{Handle, Replay},
    session::BlockIx,
};

/// News from the session is drawn at most this often. Keys are drawn at once.
const FRAME: Duration = Duration::from_millis(25);

#[derive(Debug, Clone, PartialEq)]
pub enum Exit {
    Quit,
    Signal(u8),
    Fork(BlockIx),
}

pub struct Screen {
    pub look: Look,
    keyboard: Keyboard,
    terminal: Terminal,
    signals: Signals,
}

impl Drop for Screen {
    fn drop(&mut self) {
        // ratatui would do it on drop, and panic when a terminal that has hung up refuses its complaint.
        let _ = self.terminal.show_cursor();
        terminal::give_back();
    }
}

async fn sleep_until(time: Option<Instant>) {
    match time {
        Some(time) => tokio::time::sleep_until(time.into()).await,
        None => std::future::pending().await,
    }
}

/// Keys after one that hands the terminal on, or ends us, are not for this screen.
fn deliver((events, at): Batch, app: &mut App, handle: &mut dyn Handle) {
    for event in events {
        if app.requests.iter().all(|request| matches!(request, Request::Copy(_) | Request::Ring(_))) {
            app.handle(event, handle, at);
        }
    }
}

impl Screen {
    pub fn open(look: Look) -> anyhow::Result<Self> {
        if !io::stdout().is_terminal() {
            bail!("this needs a terminal. In scripts, use `--headless`, or `calls`, `stats`, `grep` and `export`");
        }
        let signals = Signals::listen()?;
        Ok(Self {
            look,
            terminal: terminal::take().context("cannot use the terminal")?,
            keyboard: Keyboard::start()?,
            signals,
        })
    }

    pub fn app(&self, handle: &dyn Handle) -> App {
        App::new(self.look.clone(), &handle.scene(), Instant::now())
    }

    pub async fn show(&mut self, app: &mut App, handle: &mut dyn Handle) -> anyhow::Result<Exit> {
        let mut draw_at = Some(Instant::now());
        let mut drawn_at = Instant::now();
        loop {
            if draw_at.is_some_and(|at| at <= Instant::now()) {
                // Keys that came meanwhile go first: the guard must see them before it lets a decision stand.
                while let Some(batch) = self.keyboard.unread() {
                    deliver(batch?, app, handle);
                }
                app.tick(handle, Instant::now());
                for request in std::mem::take(&mut app.requests) {
                    if let Some(exit) = self.grant(request, app, handle).await? {
                        return Ok(exit);
                    }
                }
                // One reading of the clock for both: a second that passed between two would never be drawn.
                let scene = handle.scene();
                self.terminal.draw(|frame| app.draw(frame, &scene, Instant::now()))?;
                drawn_at = Instant::now();
                draw_at = if app.start_background_work(&scene) { Some(drawn_at) } else { app.next_wake(&scene) };
            }
            let soon = draw_at.map_or(drawn_at + FRAME, |at| at.min(drawn_at + FRAME));
            draw_at = Some(tokio::select! {
                biased;
                signal = self.signals.next() => return Ok(Exit::Signal(signal)),
                batch = self.keyboard.next() => {
                    deliver(batch?, app, handle);
                    drawn_at
                }
                () = sleep_until(draw_at) => drawn_at,
                () = app.background_work() => drawn_at,
                () = handle.changed() => soon,
            });
        }
    }

    async fn grant(
        &mut self,
        request: Request,
        app: &mut App,
        handle: &mut dyn Handle,
    ) -> anyhow::Result<Option<Exit>> {
        match request {
            Request::Quit => return Ok(Some(Exit::Quit)),
            Request::Fork(block) => return Ok(Some(Exit::Fork(block))),
            Request::Copy(text) => execute!(io::stdout(), CopyToClipboard::to_clipboard_from(text))?,
            Request::Ring(text) => terminal::ring(&text)?,
            Request::Suspend => {
                terminal::give_back();
                terminal::suspend()?;
                self.terminal = terminal::take()?;
            }
            Request::EditOutside(text) => {
                self.keyboard.stop().await;
                terminal::give_back();
                let edited = self.edit_outside(&text, app, handle).await;
                (self.terminal, self.keyboard) = (terminal::take()?, Keyboard::start()?);
                match edited {
                    Ok(Err(signal)) => return Ok(Some(Exit::Signal(signal))),
                    Ok(Ok(text)) => app.edited_outside(Ok(text), handle),
                    Err(error) => app.edited_outside(Err(format!("Nothing was changed: {error:#}")), handle),
                }
            }
            Request::Enter(path) => match Log::open(&path).and_then(|log| Replay::open(log, false)) {
                Ok(mut replay) => {
                    let mut nested = self.app(&replay);
                    nested.is_nested = true;
                    if let exit @ Exit::Signal(_) = Box::pin(self.show(&mut nested, &mut replay)).await? {
                        return Ok(Some(exit));
                    }
                }
                Err(error) => app.warn(error.to_string()),
            },
        }
        Ok(None)
    }

    /// The session goes on meanwhile, and the bell still rings. The inner error is a signal that ended us.
    async fn edit_outside(
        &mut self,
        text: &str,
        app: &mut App,
        handle: &mut dyn Handle,
    ) -> anyhow::Result<Result<String, u8>> {
        let editor = ["VISUAL", "EDITOR"]
            .iter()
            .find_map(|name| std::env::var(name).ok().filter(|value| !value.trim().is_empty()));
        // On Windows a backslash is part of a path.
        let editor = if cfg!(windows) {
            editor.unwrap_or("notepad".into()).replace('\\', "/")
        } else {
            editor.unwrap_or("vi".into())
        };
        let words =
            shlex::split(&editor).filter(|words| !words.is_empty()).context("$EDITOR cannot be split into words")?;
        let mut file = tempfile::Builder::new()
            .prefix("callscope-")
            .suffix(if text.starts_with(['{', '[']) { ".json" } else { ".txt" })
            .tempfile()?;
        // With the final newline that editors add, so that the one taken off again is never the text's own.
        writeln!(file, "{text}")?;
        let mut command = tokio::process::Command::new(&words[0]);
        crate::secrets::withhold_from(command.as_std_mut());
        let mut child = command
            .args(&words[1..])
            .arg(file.path())
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("cannot start {}", words[0]))?;
        let status = loop {
            let wake = app.next_wake(&handle.scene());
            tokio::select! {
                status = child.wait() => break status?,
                // Ctrl-c is the editor's now.
                signal = self.signals.next() => if signal != Signals::INTERRUPT { return Ok(Err(signal)) },
                () = handle.changed() => {}
                () = sleep_until(wake) => {}
            }
            app.tick(handle, Instant::now());
            for request in std::mem::take(&mut app.requests) {
                if let Request::Ring(text) = request {
                    terminal::ring(&text)?;
                }
            }
        };
        anyhow::ensure!(status.success(), "{} ended with {status}", words[0]);
        let edited = std::fs::read_to_string(file.path())?;
        Ok(Ok(edited.strip_suffix('\n').unwrap_or(&edited).to_owned()))
    }

    /// The inner error is how it ended without a choice.
    pub async fn pick(&mut self, picker: &mut Picker) -> anyhow::Result<Result<Picked, Exit>> {
        loop {
            self.terminal.draw(|frame| picker.draw(frame, &self.look.theme))?;
            tokio::select! {
                biased;
                signal = self.signals.next() => return Ok(Err(Exit::Signal(signal))),
                batch = self.keyboard.next() => {
                    if let ControlFlow::Break(picked) = batch?.0.into_iter().try_for_each(|event| picker.handle(event)) {
                        return Ok(picked.ok_or(Exit::Quit));
                    }
                }
                () = picker.titles_arrived() => {}
            }
        }
    }
}
