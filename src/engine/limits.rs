//! How much one prompt may use before the operator is asked.

use std::num::{NonZeroU32, NonZeroUsize};

use serde::Deserialize;

use crate::session::{Cost, Limit, Spent};

#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    model_turns: Option<NonZeroU32>,
    calls: Option<u32>,
    cost_usd: Option<Dollars>,
    concurrency: Option<NonZeroUsize>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
struct Dollars(f64);

impl TryFrom<f64> for Dollars {
    type Error = &'static str;
    fn try_from(dollars: f64) -> Result<Self, Self::Error> {
        if dollars >= 0.0 { Ok(Self(dollars)) } else { Err("a cost must be 0 or more") }
    }
}

impl Limits {
    pub fn or(self, earlier: Self) -> Self {
        Self {
            model_turns: self.model_turns.or(earlier.model_turns),
            calls: self.calls.or(earlier.calls),
            cost_usd: self.cost_usd.or(earlier.cost_usd),
            concurrency: self.concurrency.or(earlier.concurrency),
        }
    }

    /// Tools that may run at once.
    pub(super) fn concurrency(self) -> usize {
        self.concurrency.map_or(8, usize::from)
    }

    pub(super) fn allow_a_call(self, spent: &Spent) -> bool {
        spent.calls < self.calls.unwrap_or(1000)
    }

    /// The limit that stands before the next request, if any.
    pub(super) fn before_request(self, spent: &Spent) -> Option<Limit> {
        let turns = (spent.model_turns >= self.model_turns.map_or(25, u32::from)).then_some(Limit::ModelTurns);
        turns.or((spent.cost >= Cost::from_usd(self.cost_usd.map_or(5.0, |limit| limit.0)).max(Cost(1)))
            .then_some(Limit::Cost))
    }
}
