//! Lists to choose from: the help, the conversations, and what is wrong with a log.

use crate::{
    session::{BlockIx, Session, ThreadId, check::Severity},
    text::{self, one_line},
    ui::{
        action::{Action, Keymap},
        theme::Ink,
    },
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Target {
    /// The help is also a way to do anything without a letter key.
    Action(Action),
    Thread(ThreadId),
    Block(BlockIx),
    Nothing,
}

pub struct MenuItem {
    /// Shown above it, when it differs from the item before.
    pub group: &'static str,
    pub lead: String,
    pub ink: Ink,
    pub text: String,
    pub target: Target,
}

pub struct Menu {
    pub title: &'static str,
    pub items: Vec<MenuItem>,
    pub cursor: usize,
    pub scroll: usize,
}

impl Menu {
    fn new(title: &'static str, items: impl Iterator<Item = MenuItem>) -> Self {
        Self { title, items: items.collect(), cursor: 0, scroll: 0 }
    }

    /// A replay has no use for deciding and conversing, nor a live session for the replay keys.
    pub fn help(keys: &Keymap, is_replay: bool) -> Self {
        let applies = |action, group| match group {
            "Decide" | "Converse" => {
                !is_replay || matches!(action, Action::Edit | Action::EditOutside | Action::Answer | Action::Restore)
            }
            "Replay" => is_replay,
            _ => true,
        };
        let rows = keys.reference().filter(|(action, group, ..)| applies(*action, group));
        Self::new(
            "Keys",
            rows.map(|(action, group, _, keys, help)| MenuItem {
                group,
                lead: if keys.is_empty() { Keymap::NO_KEY.into() } else { keys.join(" ") },
                ink: Ink::Key,
                text: help.into(),
                target: Target::Action(action),
            }),
        )
    }

    pub fn threads(session: &Session, current: ThreadId) -> Self {
        let item = |&id: &ThreadId| {
            let kind = if id.is_subagent() { "subagent: " } else { "" };
            let text = format!("{kind}{}", one_line(&session.title_of(id).unwrap_or_default(), 70));
            MenuItem {
                group: "",
                lead: text::plural(session.thread(id).entries.len(), "item"),
                ink: Ink::Dim,
                text,
                target: Target::Thread(id),
            }
        };
        Self {
            cursor: session.threads.get_index_of(&current).unwrap_or(0),
            ..Self::new("Conversations", session.threads.keys().map(item))
        }
    }

    pub fn problems(session: &Session) -> Self {
        let findings = session.findings.iter().map(|flagged| MenuItem {
            group: "Findings",
            lead: flagged.finding.at.clone(),
            ink: if flagged.finding.severity == Severity::Error { Ink::Error } else { Ink::Warning },
            text: format!("{}: {}", flagged.finding.rule, flagged.finding.message),
            target: flagged.block.map_or(Target::Thread(flagged.thread), Target::Block),
        });
        let damage = |problem: &crate::session::Problem| MenuItem {
            group: "In the file",
            lead: problem.place.clone(),
            ink: Ink::Warning,
            text: problem.what.clone(),
            target: Target::Nothing,
        };
        Self::new("Problems", findings.chain(session.problems.iter().map(damage)))
    }
}
