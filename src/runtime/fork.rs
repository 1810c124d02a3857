//! The start of a new session that goes on from a point of any log.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, bail};

use super::now;
use crate::{
    engine::MAIN,
    logs::{Keep, Log},
    session::{BlockIx, Event, GateStep, Ix, MessageId, MessageIx, NewMessage, Record, Session},
    wire::{Block, CallKind, Kind, RawExt, Role},
};

#[derive(Debug, Clone, PartialEq)]
pub enum ForkPoint {
    /// The id of a call or a response, or `prompt:N`.
    Named(String),
    Block(BlockIx),
}

/// What becomes of the prompt, if the fork is at one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OldPrompt {
    SendAgain,
    Replace,
}

/// The records for the new journal, and the text of a prompt that is replaced.
///
/// What came after the point is copied too, and then forked away. That is how the new session knows
/// which calls have already run.
pub fn fork_records(
    log: &Log,
    point: &ForkPoint,
    old_prompt: OldPrompt,
) -> anyhow::Result<(Vec<Record>, Option<String>)> {
    let (mut session, mut steps, mut named_reply) = (Session::default(), HashMap::<_, Vec<Box<GateStep>>>::new(), None);
    for record in log.records(Keep::InMemory)? {
        let blocks_before = session.blocks.rows().len();
        match (&record.event, point) {
            (Event::Gate { call, step }, _) => steps.entry(session.find_call(call)).or_default().push(step.clone()),
            (Event::Message(message), ForkPoint::Named(name)) if !message.content.is_empty() => {
                let is_named = message.reply.as_ref().is_some_and(|reply| reply.id.as_deref() == Some(name));
                named_reply = named_reply.or(is_named.then(|| BlockIx::at(blocks_before)));
            }
            _ => {}
        }
        session.apply(record);
    }
    let block = match point {
        ForkPoint::Block(block) => Some(*block).filter(|block| block.position() < session.blocks.rows().len()),
        ForkPoint::Named(name) => named_reply.or_else(|| find_named(&session, name)),
    };
    let block = block.with_context(|| {
        format!("{} has no such point. `callscope calls` lists the ids; `prompt:1` is the first prompt", log.name)
    })?;
    let message = session.blocks[block].message;
    let replaced = Some(message).filter(|&message| session.is_prompt(message) && old_prompt == OldPrompt::Replace);
    let keep = match (replaced, named_reply) {
        (Some(prompt), _) => session.messages[prompt].parent,
        (None, Some(_)) => session.before_open_code(Some(message)),
        (None, None) => last_kept(&session, block),
    };
    if session.history(keep).first().map_or(replaced.is_none(), |&first| session.messages[first].role != Role::User) {
        bail!("{} does not hold the prompt that its conversation started with, so it cannot be continued", log.name);
    }

    let id = session.message_of(block).thread;
    let id_of = |message: MessageIx| MessageId(message.position() as u64 + 1);
    let mut events: Vec<_> = session.thread(id).settings.clone().map(Event::Settings).into_iter().collect();
    // Branches that were left behind before are copied as well: their calls ran too.
    let own = session
        .messages
        .indexes()
        .filter(|&message| session.messages[message].thread == id && !session.messages[message].left_out);
    let copied: BTreeSet<_> =
        own.chain(session.ancestors(keep)).chain(session.ancestors(session.thread(id).head)).collect();
    let mut head = None;
    for message in copied {
        let parent = session.messages[message].parent;
        events.extend((head.replace(message) != parent).then(|| Event::Forked { to: parent.map(id_of) }));
        let content = session.blocks_of(message).map(|block| Block::from(session.body(block))).collect();
        events.push(Event::Message(NewMessage::new(Some(id_of(message)), session.messages[message].role, content)));
        for call in session.blocks_of(message).filter_map(|block| session.blocks[block].call) {
            let steps = steps.remove(&Some(call)).into_iter().flatten();
            events.extend(steps.map(|step| Event::Gate { call: session.call_id(call), step }));
        }
    }
    events.push(Event::Forked { to: keep.map(id_of) });
    let (texts, media): (Vec<_>, Vec<_>) = replaced
        .into_iter()
        .flat_map(|prompt| session.sendable_blocks(prompt).map(|block| session.body(block)))
        .partition(|body| body.field("text").is_some());
    events.extend((!media.is_empty()).then_some(Event::Attached { blocks: media }));
    let prompt =
        replaced.map(|_| texts.iter().filter_map(|body| body.text_at("text")).collect::<Vec<_>>().join("\n\n"));
    Ok((events.into_iter().map(|event| Record { at: Some(now()), thread: MAIN, event }).collect(), prompt))
}

fn find_named(session: &Session, name: &str) -> Option<BlockIx> {
    let Some(number) = name.strip_prefix("prompt:") else {
        return session.find_call(&name.into()).map(|call| session.calls[call].block);
    };
    // Those that a reader sees: a fork also holds the prompts that it has left behind.
    let entries = session.threads.values().flat_map(|thread| &thread.entries);
    let shown = entries.filter_map(|entry| entry.block()).map(|block| session.blocks[block].message);
    let prompts = BTreeSet::from_iter(shown).into_iter();
    let mut prompts = prompts.filter(|&message| session.is_prompt(message) && !session.messages[message].automatic);
    session.blocks_of(prompts.nth(number.parse::<usize>().ok()?.checked_sub(1)?)?).next()
}

/// The last message that stays in history. A container cannot be rewound, so no code may be open there.
fn last_kept(session: &Session, block: BlockIx) -> Option<MessageIx> {
    let message = session.blocks[block].message;
    let stored = &session.messages[message];
    let is_direct_call = session.blocks[block].kind == Kind::Call(CallKind::Client);
    if session.is_prompt(message) || (is_direct_call && stored.settled && !stored.left_out) {
        return Some(message);
    }
    session.before_open_code(Some(message))
}
