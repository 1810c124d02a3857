//! What the panes say, as [`Doc`]s, and the cache that lets each be laid out once.

pub mod call;
pub mod entry;
pub mod label;
pub mod markdown;
pub mod output;
pub mod pages;

use std::{collections::HashMap, hash::Hash, rc::Rc};

use super::{colours::Colours, doc::Doc};
use crate::{
    session::{CallIx, Session},
    wire::IdKey,
};

/// Several screens' worth.
const MAX_KEPT: usize = 400;

/// Values that are made again only when their stamp changes.
pub struct Memo<T>(HashMap<IdKey, (IdKey, Rc<T>)>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T> Memo<T> {
    pub fn get(&mut self, what: impl Hash, stamp: impl Hash, make: impl FnOnce() -> T) -> Rc<T> {
        let (key, stamp) = (IdKey::of(what), IdKey::of(stamp));
        if let Some((_, value)) = self.0.get(&key).filter(|(made_at, _)| *made_at == stamp) {
            return value.clone();
        }
        if self.0.len() >= MAX_KEPT {
            self.0.clear();
        }
        let value = Rc::new(make());
        self.0.insert(key, (stamp, value.clone()));
        value
    }
}

#[derive(Default)]
pub struct Cache {
    pub colours: Colours,
    pub labels: Memo<label::Label>,
    docs: Memo<Doc>,
    coloured_at: u64,
}

impl Cache {
    pub fn doc(
        &mut self,
        what: impl Hash,
        stamp: impl Hash,
        width: u16,
        write: impl FnOnce(&mut Doc, &mut Colours),
    ) -> Rc<Doc> {
        if std::mem::replace(&mut self.coloured_at, self.colours.generation) != self.colours.generation {
            self.docs.0.retain(|_, (_, doc)| !doc.provisional);
        }
        self.docs.get(what, (stamp, width), || {
            let mut doc = Doc::new(width.into());
            write(&mut doc, &mut self.colours);
            doc.finish_line();
            doc
        })
    }

    /// For a session whose indexes mean other things.
    pub fn clear(&mut self) {
        (self.labels, self.docs) = Default::default();
    }
}

/// Changes whenever anything about a call does.
pub fn call_stamp(session: &Session, call: CallIx) -> impl Hash + use<> {
    let revision = |call| session.gates.get(call).map(|gate| gate.revision);
    let children = session.children(call);
    let last_child = children.last().map(|&child| (revision(child), session.calls[child].result));
    let open = (session.calls[call].result.is_none() && !children.is_empty()).then_some(session.version);
    (
        session.status(call) as u8,
        revision(call),
        session.calls[call].result,
        children.len(),
        last_child,
        open,
        session.findings.len(),
    )
}
