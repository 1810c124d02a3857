//! Who decided, and why a gate asks, in words for the operator.

use std::fmt;

use super::{AskReason, Decider, Limit};

impl fmt::Display for Decider {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Operator => "you",
            Self::Grant => "your grant",
            Self::Rule(name) => name,
            Self::Default => "[default]",
            Self::Schema => "the input check",
            Self::Unattended => "the proxy",
        })
    }
}

impl fmt::Display for AskReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoRule => f.write_str("no rule matches"),
            Self::Rule(name) => write!(f, "{name} says ask"),
            Self::Undecidable(name) => write!(f, "{name} may deny it, and cannot judge this input"),
            Self::NoBackEnd => f.write_str("this tool has no back end, so you write its result"),
            Self::Breakpoint => f.write_str("it hit a breakpoint"),
            Self::Repeat { .. } => f.write_str("repeat: the same call already ran, and may have taken effect"),
            Self::OutcomeUnknown => f.write_str("outcome unknown: it started and did not finish"),
            Self::Late => f.write_str("the deadline has passed, so its result may come too late"),
            Self::Limit(limit) => write!(f, "limit reached: {limit}"),
            Self::ForeignLog => f.write_str("it comes from a log that was forked, damaged or written elsewhere"),
            Self::Cancelled => f.write_str("you cancelled before it started"),
            Self::Edited => f.write_str("you changed it"),
            Self::Overruled => f.write_str("another version of this result was edited or withheld"),
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::ModelTurns => "model turns for this prompt (model_turns)",
            Self::Calls => "calls for this prompt (calls)",
            Self::Cost => "cost for this prompt (cost_usd)",
            Self::SameCall => "the same call in three model turns running",
            Self::Timeouts => "this tool timed out five times in a row",
        })
    }
}
