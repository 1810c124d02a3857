//! When to ring for the operator.

use std::time::Duration;

use crate::{
    runtime::Scene,
    session::{ThreadId, Time},
    text,
};

pub const SOON: Duration = Duration::from_secs(60);
pub const URGENT: Duration = Duration::from_secs(15);
/// After this long without a key, the operator may be looking elsewhere.
const IDLE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Alarm {
    was_waiting: bool,
    /// The deadline that was last rung for, and at which mark.
    rung: Option<(Time, Duration)>,
}

impl Alarm {
    pub fn check(&mut self, scene: &Scene, idle_for: Duration) -> Option<String> {
        let session = scene.session;
        let first = session.gates.next_waiting(None).filter(|_| !scene.is_replay());
        let newly_waiting = !std::mem::replace(&mut self.was_waiting, first.is_some());
        let call = first?;
        match Self::mark_passed(scene, session.thread_of(call)) {
            Some(passed @ (deadline, _)) if self.rung.replace(passed) != Some(passed) => {
                Some(format!("callscope: answer within {}", text::clock(deadline.since(scene.now?))))
            }
            _ => (newly_waiting && idle_for >= IDLE)
                .then(|| format!("callscope: {} is waiting", text::one_line(session.name(call), 40))),
        }
    }

    fn mark_passed(scene: &Scene, thread: ThreadId) -> Option<(Time, Duration)> {
        let (_, deadline) = scene.session.clocks(thread).answer_window?;
        let left = deadline.since(scene.now?);
        [URGENT, SOON].into_iter().find(|mark| left <= *mark).map(|mark| (deadline, mark))
    }
}
