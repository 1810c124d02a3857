//! Playing a log: the session as it was at each moment is the fold of the records up to it.

use std::time::Duration;

use super::{Control, Playback};
use crate::{
    logs::{Keep, Log, LogError},
    session::{Event, GateStep, Record, Session, Time},
};

const SPEEDS: [f64; 9] = [0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0];
/// The pace of a log that has no clock.
const UNTIMED_STEP: Duration = Duration::from_millis(700);
/// Longer gaps, such as a night, are skipped after this.
const LONGEST_GAP: Duration = Duration::from_secs(300);

pub struct Player {
    pub session: Session,
    /// How often `session` was started afresh.
    pub rewinds: u32,
    log: Log,
    records: Vec<Record>,
    /// For each step, how many records lead to it.
    steps: Vec<usize>,
    step: usize,
    speed: usize,
    /// While playing, when the current step began.
    playing_since: Option<Time>,
    /// How far into the current step it was when paused, in the log's time.
    elapsed: Duration,
}

/// Whether the screen is worth stopping at after this event.
fn ends_step(event: &Event, next: Option<&Event>) -> bool {
    match (event, next) {
        (_, None) => true,
        // A call is judged as soon as it arrives or finishes, and that belongs to the same moment.
        (_, Some(Event::Gate { step, .. }))
            if matches!(**step, GateStep::AskedToRun { .. } | GateStep::AskedToSend { .. }) =>
        {
            false
        }
        (Event::Gate { step, .. }, _) => !matches!(**step, GateStep::RunApproved { .. }),
        (Event::Message(_), Some(Event::RequestSent { .. })) => false,
        (
            Event::Message(_)
            | Event::RequestSent { .. }
            | Event::RequestFailed(_)
            | Event::Rewound { .. }
            | Event::LimitReached(_),
            _,
        ) => true,
        _ => false,
    }
}

impl Player {
    pub fn at_end(log: &Log) -> Result<Self, LogError> {
        let records = log.records(Keep::InFile)?;
        let is_end = |&count: &usize| ends_step(&records[count - 1].event, records.get(count).map(|next| &next.event));
        let steps: Vec<_> = std::iter::once(0).chain((1..=records.len()).filter(is_end)).collect();
        let (session, last) = (log.new_session(), steps.len() - 1);
        let mut player = Self {
            session,
            rewinds: 0,
            log: log.clone(),
            records,
            steps,
            step: 0,
            speed: 2,
            playing_since: None,
            elapsed: Duration::ZERO,
        };
        player.go_to(last);
        Ok(player)
    }

    pub fn is_at_end(&self) -> bool {
        self.step + 1 == self.steps.len()
    }

    pub fn playback(&self, base: Playback) -> Playback {
        Playback {
            step: Some((self.step, self.steps.len() - 1)),
            playing: self.playing_since.is_some(),
            speed: SPEEDS[self.speed],
            ..base
        }
    }

    /// The log's own time.
    pub fn clock(&self, now: Time) -> Option<Time> {
        Some(self.session.last_at? + self.elapsed_at(now).min(self.gap()))
    }

    pub fn control(&mut self, control: Control, now: Time) {
        let was_playing = self.playing_since.is_some();
        (self.elapsed, self.playing_since) = (self.elapsed_at(now), None);
        match control {
            Control::PlayOrPause if self.is_at_end() => self.go_to(1),
            Control::Forward => self.go_to(self.step + 1),
            Control::Back => self.go_to(self.step.saturating_sub(1).max(1)),
            Control::Faster => self.speed = (self.speed + 1).min(SPEEDS.len() - 1),
            Control::Slower => self.speed = self.speed.saturating_sub(1),
            Control::PlayOrPause | Control::ToEnd | Control::ToStart => {}
        }
        let plays = match control {
            Control::PlayOrPause => !was_playing,
            Control::Faster | Control::Slower => was_playing,
            _ => false,
        };
        self.playing_since = (plays && !self.is_at_end()).then_some(now);
    }

    pub fn next_wake(&self) -> Option<Time> {
        Some(self.playing_since? + self.gap().saturating_sub(self.elapsed).div_f64(SPEEDS[self.speed]))
    }

    pub fn catch_up(&mut self, now: Time) {
        while let Some(due) = self.next_wake().filter(|due| *due <= now) {
            self.go_to(self.step + 1);
            self.playing_since = (!self.is_at_end()).then_some(due);
        }
    }

    fn elapsed_at(&self, now: Time) -> Duration {
        self.elapsed + self.playing_since.map_or(Duration::ZERO, |since| now.since(since).mul_f64(SPEEDS[self.speed]))
    }

    /// The log's time from this step to the next.
    fn gap(&self) -> Duration {
        let Some(&next) = self.steps.get(self.step + 1) else { return Duration::ZERO };
        self.records[next - 1]
            .at
            .zip(self.session.last_at)
            .map_or(UNTIMED_STEP, |(next, last)| next.since(last).min(LONGEST_GAP))
    }

    fn go_to(&mut self, step: usize) {
        let step = step.min(self.steps.len() - 1);
        if step < self.step {
            (self.session, self.step, self.rewinds) = (self.log.new_session(), 0, self.rewinds + 1);
        }
        for record in &self.records[self.steps[self.step]..self.steps[step]] {
            self.session.apply(record.clone());
        }
        (self.step, self.elapsed) = (step, Duration::ZERO);
    }
}
