//! The results in a program's requests, and what was decided about each.
//!
//! The program does not know of an edit and resends its original for ever, so a decision is kept
//! under the call's id and a hash of that original, and applied to every body that holds it.

use std::{collections::HashMap, hash::BuildHasher, ops::Range, rc::Rc};

use crate::{
    session::{Session, Stage},
    text::spliced,
    wire::{CallId, IdKey, Json, Object, Raw, RawExt, ToolResult},
};

/// A call's id together with one result for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Original(IdKey);

impl Original {
    /// An API key does not count, because the journal leaves it out.
    pub fn of(call: &CallId, result: &ToolResult) -> Self {
        let (text, media) = result.substance();
        Self(IdKey::of((call, crate::secrets::scrub(text), result.is_error, media)))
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

/// A message of a request, and the results in it.
pub struct Carrier<'a> {
    pub message: &'a Raw,
    pub results: Rc<[Found]>,
}

#[derive(Default)]
pub struct Results {
    /// What was sent in place of each original; `None` if it went as it was.
    sent: HashMap<Original, Option<ToolResult>>,
    /// By the hash of a message's bytes, since every request repeats them.
    found: HashMap<u64, Rc<[Found]>>,
    hasher: foldhash::quality::RandomState,
}

fn place_in(whole: &str, part: &Raw) -> Range<usize> {
    let start = part.get().as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.get().len()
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

    pub fn in_message<'a>(&mut self, message: &'a Raw) -> Carrier<'a> {
        let find = |block: &Raw| {
            let [kind, call] = block.pick(["type", "tool_use_id"]).map(|field| field?.text());
            let call = CallId::from(&*call.filter(|_| kind.as_deref() == Some("tool_result"))?);
            let original = Original::of(&call, &ToolResult::of_block(block));
            Some(Found { original, call, place: place_in(message.get(), block) })
        };
        let found = self.found.entry(self.hasher.hash_one(message.get()));
        let results = found.or_insert_with(|| message.items_at("content").into_iter().filter_map(find).collect());
        Carrier { message, results: results.clone() }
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

    pub fn are_decided(&self, session: &Session, carrier: &Carrier) -> bool {
        carrier.results.iter().all(|found| self.decision(session, found).is_some())
    }

    /// These messages are leaving, so what was decided about them now stands.
    pub fn settle(&mut self, session: &Session, carriers: &[Carrier]) {
        for found in carriers.iter().flat_map(|carrier| &*carrier.results) {
            if let Some(decision) = self.decision(session, found).filter(|_| !self.sent.contains_key(&found.original)) {
                self.sent.insert(found.original, decision.cloned());
            }
        }
    }

    /// The message with each edit put in and every other byte as it was, if it has an edit.
    pub fn edited(&self, session: &Session, Carrier { message, results }: &Carrier) -> Option<String> {
        let edit = |found: &Found| {
            let edit = self.decision(session, found)??;
            let mut block = Object::from(found.block(message));
            edit.write_into(&mut block);
            Some((found.place.clone(), Json::of(&block).get().to_owned()))
        };
        spliced(message.get(), results.iter().filter_map(edit))
    }

    /// The same, for a whole body, in which the messages lie.
    pub fn edited_body(&self, session: &Session, body: &str, carriers: &[Carrier]) -> Option<String> {
        let edit = |carrier: &Carrier| Some((place_in(body, carrier.message), self.edited(session, carrier)?));
        let mut edits: Vec<_> = carriers.iter().filter_map(edit).collect();
        edits.sort_by_key(|(place, _)| place.start);
        spliced(body, edits.into_iter())
    }
}
