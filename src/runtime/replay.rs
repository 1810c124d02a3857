//! A log on screen. It is indexed in the background, and can be followed or played.
//! Nothing here runs a tool or uses the network.

use std::time::Duration;

use futures_util::{FutureExt, future::LocalBoxFuture};
use tokio::sync::mpsc;

use super::{Handle, Mode, Scene, now, player::Player, sleep_until};
use crate::{
    engine::{Command, Rejected},
    logs::{Batch, Keep, Log, LogError, Reader},
    session::Session,
};

/// Smaller logs are read before the first screen.
const READ_AT_ONCE_BYTES: u64 = 256 << 10;
/// The same, for a log that has nothing to show until all of it is read.
const READ_WHOLE_AT_ONCE_BYTES: u64 = 512 << 10;
const FIRST_SCREEN_WAIT: Duration = Duration::from_millis(8);
const FOLLOW_POLL: Duration = Duration::from_millis(150);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Control {
    PlayOrPause,
    Forward,
    Back,
    Faster,
    Slower,
    /// Show the log's end, even if it is not indexed yet.
    ToEnd,
    ToStart,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Playback {
    /// This step, of how many. `None` while the whole log is shown.
    pub step: Option<(usize, usize)>,
    pub playing: bool,
    pub speed: f64,
    /// How much is indexed, in percent, until all is.
    pub indexed: Option<u8>,
    pub following: bool,
}

pub struct Replay {
    log: Log,
    whole: Session,
    /// Stands in for `whole` after a jump to the end, until indexing gets there.
    tail: Option<Session>,
    player: Option<Player>,
    batches: Option<mpsc::Receiver<Result<Batch, LogError>>>,
    size: u64,
    offset: u64,
    following: bool,
    epoch: u32,
    trouble: Option<String>,
}

impl Replay {
    pub fn open(log: Log, follow: bool) -> Result<Self, LogError> {
        let size = log.file.size().unwrap_or(0);
        let reader = Reader::new(log.clone(), Keep::InFile);
        let following = follow && reader.can_follow();
        let at_once = if reader.can_follow() { READ_AT_ONCE_BYTES } else { READ_WHOLE_AT_ONCE_BYTES };
        let (whole, batches) = if following || size > at_once {
            (log.new_session(), Some(read_in_background(reader, following)))
        } else {
            (log.load(Keep::InFile)?, None)
        };
        Ok(Self { log, whole, tail: None, player: None, batches, size, offset: 0, following, epoch: 0, trouble: None })
    }

    /// So that the first screen has something on it, unless the first lines are huge.
    pub async fn first_batch(&mut self) {
        let limit = tokio::time::Instant::now() + FIRST_SCREEN_WAIT;
        while self.is_indexing()
            && self.whole.blocks.rows().is_empty()
            && !self.following
            && tokio::time::timeout_at(limit, self.changed()).await.is_ok()
        {}
    }

    /// Why nothing at all could be read, once that is known.
    pub fn refusal(&self) -> Option<&str> {
        self.trouble.as_deref().filter(|_| self.whole.version == 0)
    }

    fn is_indexing(&self) -> bool {
        self.batches.is_some() && (!self.following || self.offset + READ_AT_ONCE_BYTES < self.size)
    }

    fn take(&mut self, batch: Option<Result<Batch, LogError>>) {
        match batch {
            Some(Ok(batch)) => {
                self.offset = batch.offset;
                batch.records.into_iter().for_each(|record| self.whole.apply(record));
            }
            Some(Err(error)) => self.trouble = Some(error.to_string()),
            None => self.batches = None,
        }
        if !self.is_indexing() {
            self.drop_tail();
        }
    }

    fn drop_tail(&mut self) {
        self.epoch += u32::from(self.tail.take().is_some());
    }

    fn player(&mut self) -> Option<&mut Player> {
        if self.player.is_none() {
            self.player = Player::at_end(&self.log).map_err(|error| self.trouble = Some(error.to_string())).ok();
            self.epoch += 1;
        }
        self.player.as_mut()
    }
}

fn read_in_background(mut reader: Reader, follow: bool) -> mpsc::Receiver<Result<Batch, LogError>> {
    let (sender, receiver) = mpsc::channel(8);
    std::thread::spawn(move || {
        let mut sink = |batch: Batch| (follow && batch.records.is_empty()) || sender.blocking_send(Ok(batch)).is_ok();
        let mut outcome = Ok(());
        if follow {
            while outcome.is_ok() && !sender.is_closed() {
                outcome = reader.read_more(&mut sink);
                std::thread::sleep(FOLLOW_POLL);
            }
        } else {
            outcome = reader.read_all(&mut sink);
        }
        outcome.or_else(|error| sender.blocking_send(Err(error)))
    });
    receiver
}

impl Handle for Replay {
    fn scene(&self) -> Scene<'_> {
        let indexed = self.is_indexing().then(|| (self.offset * 100 / self.size.max(1)).min(99) as u8);
        let still = Playback { speed: 1.0, indexed, following: self.following, ..Playback::default() };
        let (session, playback, now, epoch) = match &self.player {
            Some(player) => (&player.session, player.playback(still), player.clock(now()), player.rewinds),
            None => {
                let session = self.tail.as_ref().unwrap_or(&self.whole);
                (session, still, if self.following { session.last_at.and(Some(now())) } else { session.last_at }, 0)
            }
        };
        Scene {
            epoch: self.epoch + epoch,
            trouble: self.trouble.as_deref(),
            ..Scene::new(session, Mode::Replay(&self.log, playback), now)
        }
    }

    fn command(&mut self, _: Command) -> Result<(), Rejected> {
        Err("This is a replay. F forks it into a live session.".into())
    }

    fn control(&mut self, control: Control) {
        match control {
            Control::ToEnd if self.is_indexing() && self.tail.is_none() => {
                self.tail = Reader::tail(&self.log);
                self.epoch += 1;
            }
            Control::ToEnd => {}
            Control::ToStart => self.drop_tail(),
            _ => self.player().into_iter().for_each(|player| player.control(control, now())),
        }
        // A followed log goes on growing, which a player's copy of it does not.
        if let Some(player) = self.player.take_if(|player| self.following && player.is_at_end()) {
            self.epoch += player.rewinds + 1;
        }
    }

    fn changed(&mut self) -> LocalBoxFuture<'_, ()> {
        async {
            let wake = self.player.as_ref().and_then(Player::next_wake);
            tokio::select! {
                Some(batch) = async { Some(self.batches.as_mut()?.recv().await) } => self.take(batch),
                () = sleep_until(wake) => self.player.iter_mut().for_each(|player| player.catch_up(now())),
            }
        }
        .boxed_local()
    }
}
