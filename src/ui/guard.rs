//! No accidental approval. Type-ahead, a held key and a paste decide nothing.
//!
//! A gate is armed once it has been on screen for a while with no key pressed. That is not enough
//! for a held key, which pauses for half a second before it repeats: so a key that equals the
//! previous one counts only if no other comes close before or after it.

use std::time::{Duration, Instant};

use super::action::{Action, Key};
use crate::engine::Shown;

const QUIET_TO_ARM: Duration = Duration::from_millis(300);
const REPEAT_GAP: Duration = Duration::from_millis(120);
/// No hand presses two keys this close together, but a paste without brackets does.
const BURST_GAP: Duration = Duration::from_millis(4);

#[derive(Default)]
pub struct Guard {
    /// What is on screen to be decided, and since when.
    target: Option<(Vec<Shown>, Instant)>,
    armed: bool,
    last_key: Option<(Key, Instant)>,
    pending: Option<Pending>,
}

struct Pending {
    action: Action,
    target: Vec<Shown>,
    due: Instant,
}

/// How a key press stands to the one before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Press {
    Fresh,
    SameAgain,
    TooClose,
}

impl Guard {
    /// Called after each frame, with what that frame offered to decide.
    pub fn show(&mut self, target: Option<Vec<Shown>>, now: Instant) {
        if target.as_ref() != self.target.as_ref().map(|(shown, _)| shown) {
            (self.target, self.armed) = (target.map(|target| (target, now)), false);
        }
    }

    pub fn is_armed(&self, target: &[Shown]) -> bool {
        self.armed && self.target.as_ref().is_some_and(|(shown, _)| shown == target)
    }

    pub fn idle_for(&self, now: Instant) -> Duration {
        self.last_key.map_or(Duration::MAX, |(_, at)| now.saturating_duration_since(at))
    }

    fn arms_at(&self) -> Option<Instant> {
        let (_, since) = self.target.as_ref().filter(|_| !self.armed)?;
        Some(self.last_key.map_or(*since, |(_, at)| at.max(*since)) + QUIET_TO_ARM)
    }

    pub fn next_wake(&self) -> Option<Instant> {
        self.arms_at().into_iter().chain(self.pending.as_ref().map(|pending| pending.due)).min()
    }

    /// Notes any key, also one typed into a field. Returns a decision that this key does not cancel.
    pub fn press(&mut self, key: Key, now: Instant) -> (Press, Option<(Action, Vec<Shown>)>) {
        self.arm_if_due(now);
        let gap = self.idle_for(now);
        let is_same = self.last_key.replace((key, now)).is_some_and(|(last, _)| last == key);
        let press = match (is_same, gap) {
            _ if gap < BURST_GAP || (is_same && gap <= REPEAT_GAP) => Press::TooClose,
            (true, _) => Press::SameAgain,
            (false, _) => Press::Fresh,
        };
        (
            press,
            self.pending.take().filter(|_| press != Press::TooClose).map(|pending| (pending.action, pending.target)),
        )
    }

    /// Holds a decision until it is known to stand alone. Returns whether the gate was armed.
    pub fn propose(&mut self, action: Action, press: Press, now: Instant) -> bool {
        let Some((target, _)) = self.target.as_ref().filter(|_| self.armed) else { return false };
        let wait = match press {
            Press::TooClose => return true,
            Press::SameAgain => REPEAT_GAP,
            // Still after the keys that were read together with it.
            Press::Fresh => Duration::ZERO,
        };
        self.pending = Some(Pending { action, target: target.clone(), due: now + wait });
        true
    }

    /// Call it only when no input is left unread. Returns a decision whose time has come.
    pub fn tick(&mut self, now: Instant) -> Option<(Action, Vec<Shown>)> {
        self.arm_if_due(now);
        self.pending.take_if(|pending| pending.due <= now).map(|pending| (pending.action, pending.target))
    }

    fn arm_if_due(&mut self, now: Instant) {
        self.armed |= self.arms_at().is_some_and(|at| at <= now);
    }
}
