//! Finding the conversation that a call in a transcript started.

use std::path::{Path, PathBuf};

use super::Log;
use crate::{
    session::{CallIx, Session, ThreadId},
    wire::{Raw, RawExt},
};

/// Where the conversation of a subagent is.
#[derive(Debug, Clone, PartialEq)]
pub enum Subagent {
    Thread(ThreadId),
    File(PathBuf),
}

impl Log {
    /// The subagent that a `Task` or `Agent` call started.
    pub fn subagent(&self, session: &Session, call: CallIx) -> Option<Subagent> {
        if !session.starts_subagent(call) {
            return None;
        }
        let inline = |id: &str| {
            Some(ThreadId::of_subagent(id)).filter(|thread| session.threads.contains_key(thread)).map(Subagent::Thread)
        };
        let agent = self.agent_id(session, call);
        let in_file = || subagent_file(self.path.as_deref()?, agent.as_deref()?).map(Subagent::File);
        inline(&session.call_id(call).0).or_else(|| inline(agent.as_deref()?)).or_else(in_file).or_else(|| inline(""))
    }

    fn agent_id(&self, session: &Session, call: CallIx) -> Option<String> {
        let line = self.file.line(session.bodies.span(session.blocks[session.calls[call].result?].body)?.offset)?;
        let id = serde_json::from_str::<&Raw>(&line).ok()?.field("toolUseResult")?.text_at("agentId")?.into_owned();
        // It becomes part of a path.
        id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_').then_some(id)
    }
}

fn subagent_file(transcript: &Path, agent: &str) -> Option<PathBuf> {
    let name = format!("agent-{agent}.jsonl");
    let subagents = transcript.with_extension("").join("subagents");
    let workflows = std::fs::read_dir(subagents.join("workflows"))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path().join(&name));
    [subagents.join(&name), transcript.with_file_name(&name)].into_iter().chain(workflows).find(|path| path.is_file())
}
