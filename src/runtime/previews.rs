//! Previews in the background. One runs at a time and none queue, so the newest wish wins.

use std::sync::mpsc::{Sender, channel};

use tokio::sync::mpsc;

use super::{Baselines, Preview, Question, WhatIf};
use crate::{
    sandbox::{Python, Runner},
    session::{CallIx, Session},
};

/// A code block at one point of its life, and the results to try on it.
#[derive(Debug, Clone, PartialEq)]
pub struct Want {
    pub code: CallIx,
    what_if: WhatIf,
    /// The session's epoch, the block's calls, and the revisions of those still open.
    progress: (u32, usize, u64),
}

impl Want {
    pub fn new(session: &Session, epoch: u32, code: CallIx, what_if: WhatIf) -> Self {
        let pending =
            session.thread(session.thread_of(code)).pending.iter().filter(|_| session.calls[code].result.is_none());
        let revisions = pending.map(|&call| {
            session.gates.get(call).map_or(0, |gate| gate.revision) + u32::from(session.calls[call].result.is_some())
        });
        Self { code, what_if, progress: (epoch, session.children(code).len(), revisions.map(u64::from).sum()) }
    }
}

pub struct Previews {
    /// Grows with each preview that arrives.
    pub generation: u64,
    python: Option<String>,
    worker: Option<(Sender<Question>, mpsc::UnboundedReceiver<Preview>)>,
    working_on: Option<Want>,
    latest: Option<(Want, Preview)>,
}

impl Previews {
    /// Python is started only when the first preview is wanted.
    pub fn new(python: Option<String>) -> Self {
        Self { generation: 0, python, worker: None, working_on: None, latest: None }
    }

    /// The latest preview of this code block, and whether it is of exactly what is wanted.
    pub fn get(&self, want: &Want) -> Option<(&Preview, bool)> {
        let (done, preview) =
            self.latest.as_ref().filter(|(done, _)| (done.code, done.progress.0) == (want.code, want.progress.0))?;
        Some((preview, done == want))
    }

    /// Returns whether an answer is there at once.
    pub fn request(&mut self, session: &Session, want: Want) -> bool {
        if self.working_on.is_some() || self.get(&want).is_some_and(|(_, current)| current) {
            return false;
        }
        let (questions, _) = self.worker.get_or_insert_with(|| start_worker(self.python.clone()));
        let asked = Question::new(session, want.code, &want.what_if)
            .and_then(|question| questions.send(question).map_err(|error| error.to_string()));
        match asked {
            Ok(()) => self.working_on = Some(want),
            Err(reason) => (self.latest, self.generation) = (Some((want, Preview::none(reason))), self.generation + 1),
        }
        self.working_on.is_none()
    }

    /// Waits for the preview that is being made, or for ever.
    pub async fn arrived(&mut self) {
        let Some((_, previews)) = self.worker.as_mut().filter(|_| self.working_on.is_some()) else {
            return std::future::pending().await;
        };
        let preview = previews.recv().await.unwrap_or_else(|| Preview::none("the preview thread has stopped"));
        self.latest = self.working_on.take().map(|want| (want, preview));
        self.generation += 1;
    }
}

fn start_worker(python: Option<String>) -> (Sender<Question>, mpsc::UnboundedReceiver<Preview>) {
    let ((asker, questions), (answers, receiver)) = (channel::<Question>(), mpsc::unbounded_channel());
    std::thread::spawn(move || {
        let (mut runner, mut baselines) =
            (Python::find(python.as_deref()).and_then(|python| Runner::confined(&python)), Baselines::default());
        questions.into_iter().try_for_each(|question| {
            let preview = runner
                .as_mut()
                .map_or_else(|why| Preview::none(why.as_str()), |runner| question.answer(runner, &mut baselines));
            answers.send(preview).map_err(drop)
        })
    });
    (asker, receiver)
}
