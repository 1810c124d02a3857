//! The config's rules. For each gate the strictest matching rule wins, and doubt never allows.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::conditions::{Condition, Glob, Match, Reach};
use crate::session::{AskReason, Decider};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GateKind {
    Run,
    Send,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Allow,
    Ask,
    Deny,
}

#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Defaults {
    run: Option<Action>,
    send: Option<Action>,
}

impl Defaults {
    fn action(self, gate: GateKind) -> Option<Action> {
        match gate {
            GateKind::Run => self.run,
            GateKind::Send => self.send,
        }
    }

    pub fn or(self, earlier: Self) -> Self {
        Self { run: self.run.or(earlier.run), send: self.send.or(earlier.send) }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    tool: Glob,
    #[serde(default)]
    input: BTreeMap<String, Condition>,
    run: Option<Action>,
    send: Option<Action>,
    reason: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Policy {
    pub defaults: Defaults,
    pub rules: Vec<Rule>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    Allow(Decider),
    Ask(AskReason),
    Deny(Decider, Option<String>),
}

impl Rule {
    fn action(&self, gate: GateKind) -> Option<Action> {
        Defaults { run: self.run, send: self.send }.action(gate)
    }

    fn names(&self, tool: &str, aliases: &[String], reach: Reach) -> bool {
        let aliases = aliases.iter().map(String::as_str).filter(|_| reach == Reach::Broad);
        aliases.chain([tool]).any(|name| self.tool.test(name, reach) == Match::Yes)
    }

    pub fn decides_anything(&self) -> bool {
        self.run.or(self.send).is_some()
    }

    /// Whether it can speak for this tool at either gate.
    pub fn applies_to(&self, tool: &str, aliases: &[String]) -> bool {
        [self.run, self.send].into_iter().flatten().any(|action| self.names(tool, aliases, action.reach()))
    }

    fn test(&self, input: &Value, reach: Reach) -> Match {
        let test = |(path, condition): (&String, &Condition)| {
            let nested = path.split('.').try_fold(input, |value, key| value.get(key));
            match (input.get(path), nested) {
                // A key with a dot in it must not stand in for the nested one that the tool reads.
                (Some(flat), Some(nested)) if flat != nested => Match::Unknown,
                (flat, nested) => nested.or(flat).map_or(Match::Unknown, |value| condition.test(value, reach)),
            }
        };
        self.input.iter().map(test).min().unwrap_or(Match::Yes)
    }

    /// As in `run allow, if amount`.
    pub fn describe(&self) -> String {
        let gates = [("run", self.run), ("send", self.send)].into_iter();
        let mut parts: Vec<_> =
            gates.filter_map(|(gate, action)| Some(format!("{gate} {:?}", action?).to_lowercase())).collect();
        if !self.input.is_empty() {
            parts.push(format!("depending on {}", self.input.keys().cloned().collect::<Vec<_>>().join(" and ")));
        }
        parts.join(", ")
    }
}

impl Action {
    fn reach(self) -> Reach {
        if self == Self::Allow { Reach::Narrow } else { Reach::Broad }
    }
}

impl Policy {
    pub fn rule_name(&self, index: usize) -> String {
        format!("rule {} ({})", index + 1, self.rules[index].tool.pattern)
    }

    pub fn judge(&self, gate: GateKind, tool: &str, aliases: &[String], input: &Value) -> Verdict {
        let [mut strictest, mut doubt]: [Option<(Action, usize)>; 2] = [None; 2];
        for (index, rule) in self.rules.iter().enumerate() {
            let Some(action) = rule.action(gate).filter(|action| rule.names(tool, aliases, action.reach())) else {
                continue;
            };
            let slot = match rule.test(input, action.reach()) {
                Match::Yes => &mut strictest,
                Match::Unknown if action != Action::Allow => &mut doubt,
                Match::Unknown | Match::No => continue,
            };
            if slot.is_none_or(|(earlier, _)| action > earlier) {
                *slot = Some((action, index));
            }
        }
        let default = self.defaults.action(gate);
        let by_rule = |index| Decider::Rule(self.rule_name(index));
        match (strictest, doubt, default) {
            (Some((Action::Deny, index)), ..) => Verdict::Deny(by_rule(index), self.rules[index].reason.clone()),
            (None, _, Some(Action::Deny)) => Verdict::Deny(Decider::Default, None),
            (_, Some((Action::Deny, index)), _) => Verdict::Ask(AskReason::Undecidable(self.rule_name(index))),
            (Some((Action::Ask, index)), ..) | (_, Some((_, index)), _) => {
                Verdict::Ask(AskReason::Rule(self.rule_name(index)))
            }
            (Some((Action::Allow, index)), None, _) => Verdict::Allow(by_rule(index)),
            (None, None, Some(Action::Allow)) => Verdict::Allow(Decider::Default),
            (None, None, Some(Action::Ask) | None) => Verdict::Ask(AskReason::NoRule),
        }
    }

    /// Whether every call passes this gate without a person, whatever its tool and input.
    pub fn allows_all(&self, gate: GateKind) -> bool {
        let catch_all = |rule: &Rule| rule.tool.pattern == "*" && rule.input.is_empty() && rule.action(gate).is_some();
        let none_stops = self.rules.iter().all(|rule| matches!(rule.action(gate), None | Some(Action::Allow)));
        none_stops && (self.defaults.action(gate) == Some(Action::Allow) || self.rules.iter().any(catch_all))
    }
}
