//! The next request of a live session. History only grows, so each message is checked once and
//! written once, however many requests repeat it.

use std::sync::Arc;

use bytes::{Bytes, BytesMut};

use crate::{
    engine::MAIN,
    session::{
        MessageIx, Session,
        check::{Checker, Envelope, Finding},
    },
    wire::{RequestWriter, Settings},
};

#[derive(Default)]
pub struct Outgoing {
    checker: Checker,
    checked_to: Option<MessageIx>,
    last: Option<Written>,
}

struct Written {
    body: Bytes,
    head: Option<MessageIx>,
    envelope: (Option<Arc<Settings>>, Option<String>),
}

impl Outgoing {
    /// A finding comes only once, so it stops a request only the first time.
    pub fn check(&mut self, session: &Session) -> Vec<Finding> {
        let thread = session.thread(MAIN);
        let new = session.history_after(self.checked_to, thread.head).unwrap_or_else(|| {
            self.checker = Checker::default();
            session.history(thread.head)
        });
        if new.is_empty() {
            return Vec::new();
        }
        self.checked_to = thread.head;
        new.into_iter().for_each(|message| session.check_message(message, &mut self.checker));
        let has_container = thread.container.is_some();
        self.checker.take_findings(thread.settings.as_deref().map(|settings| Envelope { settings, has_container }))
    }

    pub fn body(&mut self, session: &Session) -> Bytes {
        let thread = session.thread(MAIN);
        let envelope = (thread.settings.clone(), thread.container.clone());
        let last = self.last.take().filter(|last| last.envelope == envelope);
        let mut body = BytesMut::new();
        match last.and_then(|last| Some((session.history_after(last.head, thread.head)?, last.body))) {
            Some((new, earlier)) => {
                // This copies only if the last request still holds its body.
                body = earlier.into();
                session.write_messages(&new, RequestWriter::reopen(&mut body));
            }
            None => session.write_request(MAIN, true, &mut body),
        }
        self.last.insert(Written { body: body.freeze(), head: thread.head, envelope }).body.clone()
    }
}
