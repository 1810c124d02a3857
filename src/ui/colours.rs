//! Highlighting off the screen's thread. Code is drawn plain until its colours come, which for a
//! language's first use takes longer than a whole frame may.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        mpsc::{Sender, channel},
    },
};

use tokio::sync::mpsc;

use crate::{
    text::{Highlighter, Token},
    wire::{IdKey, Source},
};

/// Larger code stays plain.
const MAX_BYTES: usize = 512 << 10;
const MAX_KEPT: usize = 128;

/// For each line, its tokens.
pub type Lines = Arc<Vec<Vec<(usize, Token)>>>;

type Worker = (Sender<Source>, mpsc::UnboundedReceiver<(Source, Lines)>);

#[derive(Default)]
pub struct Colours {
    /// Grows whenever colours arrive.
    pub generation: u64,
    done: HashMap<IdKey, Lines>,
    latest: Option<(Source, Lines)>,
    worker: Option<Worker>,
    busy: bool,
}

fn key(source: &Source) -> IdKey {
    IdKey::of((&source.text, &source.language))
}

impl Colours {
    /// The colours known so far, and whether they are final. Code that is streaming in keeps those of its start.
    pub fn of(&mut self, source: &Source) -> (Lines, bool) {
        if source.text.len() > MAX_BYTES || source.language.is_empty() {
            return (Lines::default(), true);
        }
        if let Some(lines) = self.done.get(&key(source)) {
            return (lines.clone(), true);
        }
        if !self.busy {
            self.busy = self.worker.get_or_insert_with(start_worker).0.send(source.clone()).is_ok();
        }
        let start = self.latest.as_ref().filter(|(earlier, _)| source.text.starts_with(&earlier.text));
        (start.map(|(_, lines)| lines.clone()).unwrap_or_default(), false)
    }

    /// Waits for the colours that are being worked out, or for ever.
    pub async fn arrived(&mut self) {
        let Some((_, results)) = self.worker.as_mut().filter(|_| self.busy) else {
            return std::future::pending().await;
        };
        let Some((source, lines)) = results.recv().await else { return std::future::pending().await };
        if self.done.len() == MAX_KEPT {
            self.done.clear();
        }
        self.done.insert(key(&source), lines.clone());
        (self.latest, self.busy, self.generation) = (Some((source, lines)), false, self.generation + 1);
    }
}

fn start_worker() -> Worker {
    let ((asker, sources), (results, receiver)) = (channel::<Source>(), mpsc::unbounded_channel());
    std::thread::spawn(move || {
        // The finished lines of the last source, so that a stream costs only its new lines.
        let (mut finished, mut lines, mut state) = (Source::default(), Vec::new(), Highlighter::new(""));
        sources.into_iter().try_for_each(|source| {
            if source.language != finished.language || !source.text.starts_with(&finished.text) {
                (finished.text, lines, state) = (String::new(), Vec::new(), Highlighter::new(&source.language));
            }
            let end = source.text.rfind('\n').map_or(0, |newline| newline + 1);
            lines.extend(source.text[finished.text.len()..end].split_terminator('\n').map(|line| state.line(line)));
            finished = Source { text: source.text[..end].to_owned(), language: source.language.clone() };
            let all = lines.iter().cloned().chain([state.clone().line(&source.text[end..])]).collect();
            results.send((source, Arc::new(all))).map_err(drop)
        })
    });
    (asker, receiver)
}
