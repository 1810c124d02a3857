//! The loop around the engine: journal each event, fold it, and only then act on it.
//! This is the only writer of the journal.

mod fork;
mod ledger;
mod live;
mod lookahead;
mod news;
mod outgoing;
mod player;
mod previews;
mod proxy;
mod replay;

use std::{collections::VecDeque, time::Duration};

pub use fork::{ForkPoint, OldPrompt, fork_records};
use futures_util::future::LocalBoxFuture;
pub use ledger::Ledger;
pub use live::Live;
pub use lookahead::{Baselines, Preview, Question, WhatIf};
pub use previews::{Previews, Want};
pub use proxy::Proxy;
pub use replay::{Control, Playback, Replay};

use crate::{
    engine::{Command, Decision, Rejected},
    logs::Log,
    process::OutputLine,
    secrets,
    session::{Session, Time},
};

/// How often a journal that cannot be written is tried again.
const SAVE_RETRY: Duration = Duration::from_secs(1);

pub fn now() -> Time {
    jiff::Timestamp::now().into()
}

/// Sleeps until then by the wall clock, or for ever.
async fn sleep_until(time: Option<Time>) {
    match time {
        Some(time) => tokio::time::sleep(time.since(now())).await,
        None => std::future::pending().await,
    }
}

/// Keeps a key that was pasted by mistake from the model and the journal.
fn refuse_secrets(command: &Command) -> Result<(), Rejected> {
    let typed: &str = match command {
        Command::Say(text) | Command::Decide(_, Decision::EditInput(text)) => text,
        Command::Decide(_, Decision::Refuse { reason } | Decision::StopCode { reason }) => reason,
        Command::Decide(_, Decision::WriteResult(result)) => &result.text,
        _ => "",
    };
    if secrets::appear_in(typed.as_bytes()) { Err("That text has your API key in it.".into()) } else { Ok(()) }
}

/// What the screen needs of a live, proxied or replayed session.
pub trait Handle {
    fn scene(&self) -> Scene<'_>;

    fn command(&mut self, command: Command) -> Result<(), Rejected>;

    fn control(&mut self, _: Control) {}

    /// Waits for news and takes it in. Dropping the future loses nothing.
    fn changed(&mut self) -> LocalBoxFuture<'_, ()>;
}

#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub session: &'a Session,
    pub mode: Mode<'a>,
    /// The time that the countdowns run to. A log may have no clock.
    pub now: Option<Time>,
    /// Changes when `session` is another one, so that indexes into the old one are void.
    pub epoch: u32,
    pub output: Option<&'a Output>,
    /// Why nothing can go on at the moment.
    pub trouble: Option<&'a str>,
}

impl<'a> Scene<'a> {
    pub fn new(session: &'a Session, mode: Mode<'a>, now: Option<Time>) -> Self {
        Self { session, mode, now, epoch: 0, output: None, trouble: None }
    }

    pub fn is_replay(&self) -> bool {
        matches!(self.mode, Mode::Replay(..))
    }

    pub fn is_indexing(&self) -> bool {
        matches!(self.mode, Mode::Replay(_, playback) if playback.indexed.is_some())
    }
}

#[derive(Clone, Copy)]
pub enum Mode<'a> {
    Live,
    Proxy { base_url: &'a str, program: Program },
    Replay(&'a Log, Playback),
}

/// The program behind the proxy.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Program {
    NotOurs,
    Running,
    Exited(i32),
}

/// The latest lines from MCP servers, or from the proxied program.
#[derive(Debug, Default)]
pub struct Output {
    pub lines: VecDeque<OutputLine>,
    pub total: usize,
}

impl Output {
    const MAX_LINES: usize = 2000;

    /// The lines after the first `seen`, which then counts them too.
    pub fn since(&self, seen: &mut usize) -> impl Iterator<Item = &OutputLine> + use<'_> {
        self.lines.range(self.lines.len().saturating_sub(self.total - std::mem::replace(seen, self.total))..)
    }

    fn push(&mut self, line: OutputLine) {
        if self.lines.len() == Self::MAX_LINES {
            self.lines.pop_front();
        }
        self.lines.push_back(line);
        self.total += 1;
    }
}
