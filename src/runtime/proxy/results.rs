//! The results in a program's requests, and what was decided about each.
//!
//! The program does not know of an edit and resends its original for ever, so a decision is kept
//! under the call's id and a hash of that original, and applied to every body that holds it.

use std::{collections::HashMap, hash::BuildHasher, ops::Range, rc::Rc};

use bytes::Bytes;

use crate::{
    session::{Session, Stage},
    wire::{CallId, IdKey, Json, Object, Raw, RawExt, ToolResult},
};

/// A call's id together with one result for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Original(IdKey);

impl Original {
    /// Cache markers and key order, which clients change, do not count, nor does an API key, which the journal leaves out.
    pub fn of(call: &CallId, result: &ToolResult) -> Self {
        let parts = result.blocks.iter().flat_map(|blocks| blocks.items());
        let media: Vec<_> = parts.filter_map(|part| part.field("source")).map(crate::wire::canonical).collect();
        Self(IdKey::of((call, crate::secrets::scrub(&result.text), result.is_error, media)))
    }
}

/// A `tool_result` block of a message.
pub struct Found {
    pub call: CallId,
    pub original: Original,
    /// Where it is in the message's text.
    place: Range<usize>,
}

impl Found {
    pub fn block<'a>(&self, message: &'a Raw) -> &'a Raw {
        serde_json::from_str(&message.get()[self.place.clone()]).unwrap_or(Raw::NULL)
    }
}

#[derive(Default)]
pub struct Results {
    /// What was sent in place of each original; `None` if it went as it was.
    sent: HashMap<Original, Option<ToolResult>>,
    /// By the hash of a message's bytes, since every request repeats them.
    found: HashMap<u64, Rc<[Found]>>,
    hasher: foldhash::quality::RandomState,
}

fn offset_in(whole: &str, part: &str) -> usize {
    part.as_ptr().addr() - whole.as_ptr().addr()
}

impl Results {
    pub fn of(session: &Session) -> Self {
        let mut results = Self::default();
        for call in session.calls.indexes() {
            let Some(gate) = session.gates.get(call).filter(|gate| gate.send_by.is_some()) else { continue };
            let original = gate.output.clone().or_else(|| session.result(call)).filter(|_| gate.stage == Stage::Sent);
            results.sent.extend(original.map(|original| (Original::of(&gate.id, &original), gate.written.clone())));
        }
        results
    }

    pub fn in_message(&mut self, message: &Raw) -> Rc<[Found]> {
        let find = |block: &Raw| {
            let call: CallId =
                (&*block.text_at("tool_use_id").filter(|_| block.text_at("type").as_deref() == Some("tool_result"))?)
                    .into();
            let start = offset_in(message.get(), block.get());
            Some(Found {
                original: Original::of(&call, &ToolResult::of_block(block)),
                call,
                place: start..start + block.get().len(),
            })
        };
        let found = self.found.entry(self.hasher.hash_one(message.get()));
        found.or_insert_with(|| message.items_at("content").into_iter().filter_map(find).collect()).clone()
    }

    /// `None` until it is decided; then what replaces it, if anything.
    pub fn decision<'a>(&'a self, session: &'a Session, found: &Found) -> Option<Option<&'a ToolResult>> {
        let gate = session.find_call(&found.call).and_then(|call| session.gates.get(call));
        let approved = gate.filter(|gate| {
            gate.stage == Stage::Ready
                && gate.output.as_ref().is_some_and(|output| Original::of(&gate.id, output) == found.original)
        });
        self.sent.get(&found.original).map(Option::as_ref).or(approved.map(|gate| gate.written.as_ref()))
    }

    /// These messages are leaving, so what was decided about them now stands.
    pub fn settle(&mut self, session: &Session, messages: &[&Raw]) {
        for message in messages {
            for found in self.in_message(message).iter() {
                if let Some(decision) =
                    self.decision(session, found).filter(|_| !self.sent.contains_key(&found.original))
                {
                    self.sent.insert(found.original, decision.cloned());
                }
            }
        }
    }

    /// The body with each edit put in, and every other byte as it was. `messages` lie in `body`.
    pub fn apply_edits(&mut self, session: &Session, body: &Bytes, text: &str, messages: &[&Raw]) -> Bytes {
        let (mut out, mut copied) = (Vec::new(), 0);
        for message in messages {
            for found in self.in_message(message).iter() {
                let Some(Some(edit)) = self.decision(session, found) else { continue };
                let mut block = Object::from(found.block(message));
                edit.write_into(&mut block);
                let start = offset_in(text, message.get());
                out.extend_from_slice(&body[copied..start + found.place.start]);
                out.extend_from_slice(Json::of(&block).get().as_bytes());
                copied = start + found.place.end;
            }
        }
        if copied == 0 {
            return body.clone();
        }
        out.extend_from_slice(&body[copied..]);
        out.into()
    }
}
