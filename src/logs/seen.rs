//! Finding the lines that a resumed transcript repeats, in about five bytes a line.

use std::collections::HashSet;

use super::formats::transcript::LineId;
use crate::session::Time;

const GROUP: usize = 8;

/// Nearly all lines are later than every line before them. Those are new for certain, and arrive
/// sorted by time, so a repeat can only be in one small group of them, where half an id tells it.
#[derive(Default)]
pub struct SeenLines {
    latest: Option<Time>,
    rising: Vec<u32>,
    group_starts: Vec<Time>,
    others: HashSet<LineId>,
}

impl SeenLines {
    /// Returns whether the line is new.
    pub fn insert(&mut self, id: LineId, at: Option<Time>) -> bool {
        let (half, Some(at)) = (id.0.0 as u32, at) else { return self.others.insert(id) };
        if Some(at) > self.latest {
            self.group_starts.extend(self.rising.len().is_multiple_of(GROUP).then_some(at));
            self.rising.push(half);
            self.latest = Some(at);
            return true;
        }
        let group = self.group_starts.partition_point(|&start| start <= at).saturating_sub(1);
        !self.rising.chunks(GROUP).nth(group).is_some_and(|group| group.contains(&half)) && self.others.insert(id)
    }
}
