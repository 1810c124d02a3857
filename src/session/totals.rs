//! Running totals of tokens, cost and time. Each message and call counts once.

use std::{collections::HashMap, time::Duration};

use super::{Cost, Event, MessageIx, ReplyStats, Session, Stage, Time};
use crate::wire::{Kind, ReplyInfo, Role, Tokens};

/// Who a stretch of time was spent waiting for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    Model,
    Tools,
    Operator,
}

#[derive(Debug, Default)]
pub struct Totals {
    tokens: Tokens<u64>,
    pub(super) reported: Option<(Tokens<u64>, Option<Cost>)>,
    pub tool_calls: u64,
    pub programmatic_calls: u64,
    pub tool_errors: u64,
    /// Results that code read and the model never saw.
    pub bytes_kept_out: u64,
    /// For journals: each stretch of time, in order, with its end and its length.
    pub timeline: Vec<(Activity, Time, Duration)>,
    cost: Cost,
    unpriced: bool,
    time: [Duration; 3],
    containers: HashMap<String, (Time, Time)>,
    pub(super) open_requests: u32,
}

impl Totals {
    /// `None` if some model has no known price.
    pub fn cost(&self) -> Option<Cost> {
        self.reported.map_or((!self.unpriced).then_some(self.cost), |(_, cost)| cost)
    }

    pub fn tokens(&self) -> Tokens<u64> {
        self.reported.map_or(self.tokens, |(tokens, _)| tokens)
    }

    pub fn time_in(&self, activity: Activity) -> Duration {
        self.time[activity as usize]
    }

    /// From each container's first response to its last.
    pub fn container_time(&self) -> Option<Duration> {
        let spans = self.containers.values().map(|(first, last)| last.since(*first));
        (!self.containers.is_empty()).then(|| spans.sum())
    }

    pub(super) fn note_container(&mut self, id: &str, at: Option<Time>) {
        if let Some(at) = at {
            self.containers.entry(id.to_owned()).or_insert((at, at)).1 = at;
        }
    }

    fn replace_tokens(&mut self, old: Tokens, new: Tokens) {
        let replace = |total: &mut u64, old: u32, new: u32| *total = *total + u64::from(new) - u64::from(old);
        replace(&mut self.tokens.input, old.input, new.input);
        replace(&mut self.tokens.output, old.output, new.output);
        replace(&mut self.tokens.cache_read, old.cache_read, new.cache_read);
        replace(&mut self.tokens.cache_write, old.cache_write, new.cache_write);
    }
}

impl Session {
    /// Transcripts repeat a message's usage on each of its lines; the largest output is the final one.
    pub(super) fn count_reply(&mut self, message: MessageIx, reply: &ReplyInfo) {
        let model = reply.model.as_deref().unwrap_or_default();
        let tokens = reply.usage.as_ref().map(|usage| usage.tokens()).unwrap_or_default();
        let slot = self.messages[message].reply.unwrap_or_else(|| {
            let model = self.intern(model);
            self.replies.push(ReplyStats { tokens: Tokens::default(), cost: Cost::default(), model })
        });
        let first = self.messages[message].reply.replace(slot).is_none();
        let stats = &mut self.replies[slot];
        if !first && (tokens == stats.tokens || tokens.output < stats.tokens.output) {
            return;
        }
        let cost = reply.usage.as_ref().map_or(Some(Cost::default()), |usage| Cost::of(model, usage));
        self.totals.unpriced |= cost.is_none();
        self.totals.replace_tokens(stats.tokens, tokens);
        self.totals.cost.0 = self.totals.cost.0.saturating_sub(stats.cost.0);
        (stats.tokens, stats.cost) = (tokens, cost.unwrap_or_default());
        self.totals.cost += stats.cost;

        let spent = &mut self.threads.entry(self.messages[message].thread).or_default().spent;
        spent.cost += stats.cost;
        // Code that resumes and pauses again uses no tokens, and is no turn of the model's.
        let continues = reply.stop_reason.as_ref().is_some_and(|stop| stop.continues());
        if (tokens != Tokens::default() || continues) && !self.messages[message].left_out {
            spent.model_turns += 1;
            spent.turn += 1;
        }
    }

    /// Books the time since the last record.
    pub(super) fn pass_time(&mut self, at: Option<Time>, next: &Event) {
        let Some(at) = at else { return };
        self.first_at.get_or_insert(at);
        let elapsed = self.last_at.map_or(Duration::ZERO, |last| at.since(last));
        self.last_at = self.last_at.max(Some(at));
        let Some(activity) = self.activity_before(next).filter(|_| !elapsed.is_zero()) else { return };
        self.totals.time[activity as usize] += elapsed;
        match self.totals.timeline.last_mut() {
            Some((last, end, length)) if *last == activity && *end + elapsed == at => {
                (*end, *length) = (at, *length + elapsed)
            }
            _ if self.origin.is_some() => self.totals.timeline.push((activity, at, elapsed)),
            _ => {}
        }
    }

    fn activity_before(&self, next: &Event) -> Option<Activity> {
        match next {
            Event::Resumed { .. } => None,
            _ if self.totals.open_requests > 0 => Some(Activity::Model),
            _ if self.gates.count(Stage::Running) > 0 => Some(Activity::Tools),
            _ if self.gates.waiting_count() > 0 => Some(Activity::Operator),
            Event::Message(message) => {
                Activity::leading_to(message.role, message.content.iter().map(|block| block.summary.kind))
            }
            _ => None,
        }
    }
}

impl Activity {
    /// For logs that have only the times of messages.
    pub fn leading_to(role: Role, mut blocks: impl Iterator<Item = Kind>) -> Option<Self> {
        if role == Role::Assistant {
            Some(Self::Model)
        } else {
            blocks.any(|kind| kind == Kind::ClientResult).then_some(Self::Tools)
        }
    }
}
