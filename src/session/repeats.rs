//! Never pay twice. When code fails, times out or is forked away, the model tends to write it
//! again; the calls that it had already started are remembered here so that their twins ask.

use std::collections::HashMap;

use super::{CallIx, Session};
use crate::wire::{IdKey, Raw, canonical};

/// Equal for calls to the same tool with the same input, however that is spelled.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fingerprint(IdKey);

impl Fingerprint {
    pub fn of(tool: &str, input: &Raw) -> Self {
        Self(IdKey::of((tool, canonical(input))))
    }
}

#[derive(Debug, Default)]
pub(super) struct Repeats {
    /// Calls that may have taken effect without the model knowing.
    suspects: HashMap<Fingerprint, Suspects>,
    occurrences: HashMap<(Option<CallIx>, Fingerprint), u32>,
}

#[derive(Debug)]
struct Suspects {
    latest: CallIx,
    by_occurrence: HashMap<u32, CallIx>,
}

impl Repeats {
    /// Counts a call, and returns how many equal ones its code block made before.
    pub(super) fn count(&mut self, code: Option<CallIx>, call: Fingerprint) -> u32 {
        let seen = self.occurrences.entry((code, call)).or_default();
        *seen += 1;
        *seen - 1
    }
}

impl Session {
    /// The earlier call that this one would repeat, by its original or its edited input.
    pub fn repeat_of(&self, call: CallIx) -> Option<CallIx> {
        let occurrence = self.gates.get(call)?.occurrence;
        self.fingerprints(call).find_map(|fingerprint| {
            let suspects = self.repeats.suspects.get(&fingerprint)?;
            let earlier = *suspects.by_occurrence.get(&occurrence).unwrap_or(&suspects.latest);
            (earlier != call).then_some(earlier)
        })
    }

    /// Whether any call could turn out to be a repeat.
    pub fn has_suspects(&self) -> bool {
        !self.repeats.suspects.is_empty()
    }

    pub(super) fn suspect(&mut self, call: CallIx) {
        // A call copied from another tool's log never came before our gates, and most likely ran.
        let ran = |gate: &&super::Gate| gate.started || !gate.was_judged();
        let Some(occurrence) = self.gates.get(call).filter(ran).map(|gate| gate.occurrence) else { return };
        for fingerprint in self.fingerprints(call).collect::<Vec<_>>() {
            let fresh = Suspects { latest: call, by_occurrence: HashMap::new() };
            let suspects = self.repeats.suspects.entry(fingerprint).or_insert(fresh);
            suspects.latest = call;
            suspects.by_occurrence.insert(occurrence, call);
        }
    }

    pub(super) fn suspect_children(&mut self, code: CallIx) {
        for child in self.children(code).to_vec() {
            self.suspect(child);
        }
    }

    fn fingerprints(&self, call: CallIx) -> impl Iterator<Item = Fingerprint> {
        self.gates.get(call).into_iter().flat_map(move |gate| {
            let edited = gate.edited_input.iter().map(move |input| Fingerprint::of(self.name(call), input));
            edited.chain([gate.fingerprint])
        })
    }
}
