//! A session together with its journal.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, bail};

use super::now;
use crate::{
    engine::{Effect, Engine, MAIN},
    logs::{Folders, Header, Journal, Keep, Log, Reader, encode_record},
    secrets,
    session::{Event, Origin, Record, Session},
};

pub struct Ledger {
    pub session: Session,
    /// Why the journal cannot be written. Until it can, no tool starts and no request goes.
    pub trouble: Option<String>,
    /// Sees each record just before it is folded.
    pub observer: Option<fn(&Session, &Record)>,
    journal: Option<Journal>,
    unsaved: Vec<u8>,
    keep: Keep,
}

fn encode(record: &Record, out: &mut Vec<u8>) {
    let start = out.len();
    encode_record(record, out).expect("the runtime's records hold their bodies");
    if secrets::appear_in(&out[start..]) {
        let line = out.split_off(start);
        out.extend_from_slice(secrets::scrub(&String::from_utf8_lossy(&line)).as_bytes());
    }
}

impl Ledger {
    pub fn unsaved(origin: Origin, first: Vec<Record>) -> Self {
        let mut ledger = Self {
            session: Session::default(),
            trouble: None,
            observer: None,
            journal: None,
            unsaved: Vec::new(),
            keep: Keep::InMemory,
        };
        ledger.record([Header::new(origin, Some(now())).record()].into_iter().chain(first));
        ledger
    }

    /// A new journal at `path`, or in the data folder, that starts with `first`.
    pub fn create(
        folders: &Folders,
        path: Option<&Path>,
        origin: Origin,
        first: Vec<Record>,
        keep: Keep,
    ) -> anyhow::Result<Self> {
        let header = Header::new(origin, Some(now()));
        let path = path.map_or_else(|| folders.new_session_path(&header), PathBuf::from);
        let mut start = header.encode();
        first.iter().for_each(|record| encode(record, &mut start));
        let journal = match folders.remember(&header, &path).and_then(|()| Journal::create(&path, &start)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                bail!(
                    "{0} already exists. Carry it on with `callscope resume {0}`, or name another file",
                    path.display()
                )
            }
            other => other.with_context(|| format!("cannot save the session to {}", path.display()))?,
        };
        let mut session = Session::with_bodies(Arc::new(journal.reader()?));
        [header.record()].into_iter().chain(first).for_each(|record| session.apply(record));
        Ok(Self { session, trouble: None, observer: None, journal: Some(journal), unsaved: Vec::new(), keep })
    }

    /// Takes over a saved session, if `accept` agrees to its origin. Nothing is written before that.
    pub fn resume(
        folders: &Folders,
        path: &Path,
        keep: Keep,
        accept: impl Fn(&Origin) -> anyhow::Result<()>,
    ) -> anyhow::Result<Self> {
        let mut journal = Journal::reopen(path).with_context(|| format!("cannot resume {}", path.display()))?;
        let log = Log::open(path)?;
        let Some(header) = Header::of(&journal.reader()?) else {
            bail!(
                "{0} is not a session as callscope saves it. To go on from any other log, use `callscope fork {0} --at ID`",
                path.display()
            );
        };
        accept(&header.origin)?;
        // A torn line is harmless at the end, or where an earlier resume found it: what it announced
        // had not happened yet. Anywhere else it may hide that a tool started.
        let (mut session, mut after_damage, mut intact) = (log.new_session(), false, true);
        Reader::new(log, keep).read_all(&mut |batch| {
            for record in batch.records {
                intact &= !after_damage || matches!(record.event, Event::Resumed { .. } | Event::Damaged(_));
                after_damage = matches!(&record.event, Event::Damaged(problem) if problem.lost);
                session.apply(record);
            }
            true
        })?;
        journal.mend().with_context(|| format!("cannot write to {}", path.display()))?;
        let mut ledger =
            Self { session, trouble: None, observer: None, journal: Some(journal), unsaved: Vec::new(), keep };
        ledger.note(Event::Resumed { trusted: intact && folders.wrote(&header, path) });
        Ok(ledger)
    }

    pub fn path(&self) -> Option<&Path> {
        self.journal.as_ref().map(|journal| &*journal.path)
    }

    pub fn note(&mut self, event: Event) {
        self.record([Record { at: Some(now()), thread: MAIN, event }]);
    }

    /// For what has already happened. If the disk is full it is kept until there is room.
    pub fn record(&mut self, records: impl IntoIterator<Item = Record>) {
        for mut record in records {
            if let Some(journal) = &self.journal {
                let (start, offset) = (self.unsaved.len(), journal.size());
                encode(&record, &mut self.unsaved);

                if self.keep == Keep::InFile && matches!(record.event, Event::Message(_)) && self.flush() {
                    record.leave_bodies_at(offset + start as u64);
                }
            }
            self.fold(record);
        }
    }

    /// For what is about to happen. Returns whether it is on the disk; if not, it must not happen.
    pub fn commit(&mut self, records: Vec<Record>) -> bool {
        let recorded = self.unsaved.len();
        records.iter().filter(|_| self.journal.is_some()).for_each(|record| encode(record, &mut self.unsaved));
        if !self.write(Journal::append_durably) {
            self.unsaved.truncate(recorded);
            return false;
        }
        records.into_iter().for_each(|record| self.fold(record));
        true
    }

    fn fold(&mut self, record: Record) {
        self.observer.iter().for_each(|observer| observer(&self.session, &record));
        self.session.apply(record);
    }

    pub fn flush(&mut self) -> bool {
        self.unsaved.is_empty() || self.write(Journal::append)
    }

    fn write(&mut self, append: fn(&mut Journal, &[u8]) -> io::Result<()>) -> bool {
        let failed = self.journal.as_mut().and_then(|journal| append(journal, &self.unsaved).err());
        self.trouble = failed.map(|error| {
            format!("Cannot save the session: {error}. Nothing will run or be sent until it can be saved.")
        });
        if self.trouble.is_none() {
            self.unsaved.clear();
        }
        self.trouble.is_none()
    }

    /// Lets the engine do all that follows, and returns the effects that are now safe to perform.
    pub fn settle(&mut self, engine: &Engine) -> Vec<Effect> {
        let (mut effects, mut last) = (Vec::new(), None);
        loop {
            let step = engine.advance(&self.session, now());
            // A step that comes twice running changed nothing. Only a forged or damaged journal can cause that.
            let gate_step = step
                .records
                .first()
                .map(|record| record.event.clone())
                .filter(|event| matches!(event, Event::Gate { .. }));
            if step.is_empty() || (gate_step.is_some() && std::mem::replace(&mut last, gate_step.clone()) == gate_step)
            {
                self.flush();
                return effects;
            } else if step.effects.is_empty() {
                self.record(step.records);
            } else if self.commit(step.records) {
                effects.extend(step.effects);
            } else {
                return effects;
            }
        }
    }
}
