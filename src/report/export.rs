//! Exports that are read by programs: a replayable session, and a request that continues a thread.

use std::{
    collections::{HashMap, HashSet},
    io::{self, Write},
};

use super::Privacy;
use crate::{
    logs::{Header, encode_record},
    session::{Event, GateStep, MessageId, Origin, Record, Session},
    text::terminal_safe_json,
    wire::{CallId, ToolResult},
};

const LEFT_OUT: &str = "[left out of this export]";

/// `records` must hold their bodies.
pub fn write_session(records: Vec<Record>, privacy: Privacy, out: &mut dyn Write) -> io::Result<()> {
    let origin =
        records.iter().find_map(|record| if let Event::Opened(origin) = &record.event { Some(origin) } else { None });
    let header = Header::new(
        Origin::Export { scripted: origin.is_some_and(Origin::is_scripted) },
        records.iter().find_map(|record| record.at),
    );
    out.write_all(&header.encode())?;
    let hidden = if privacy == Privacy::Redacted { never_sent(&records) } else { HashSet::new() };
    // A transcript's ids are 64-bit hashes, which `jq` would round.
    let mut ids = HashMap::new();
    let mut renumber = |id: &mut MessageId| {
        let next = MessageId(ids.len() as u64 + 1);
        *id = *ids.entry(*id).or_insert(next);
    };
    let mut line = Vec::new();
    for (number, mut record) in records.into_iter().enumerate() {
        match &mut record.event {
            Event::Gate { step, .. } if hidden.contains(&number) => {
                if let GateStep::Finished { result, .. }
                | GateStep::ResultWritten { result }
                | GateStep::Refused { result, .. } = &mut **step
                {
                    *result = ToolResult { is_error: result.is_error, ..ToolResult::ok(LEFT_OUT) };
                }
            }
            Event::Message(message) => message.id.iter_mut().for_each(&mut renumber),
            Event::ThreadStarted { from: id } | Event::Rewound { to: id } | Event::Forked { to: id } => {
                id.iter_mut().for_each(&mut renumber)
            }
            _ => {}
        }
        line.clear();
        encode_record(&record, &mut line)?;
        write_json(&line, privacy, out)?;
    }
    Ok(())
}

/// The records that hold a result, from a tool or the operator, other than the one that was approved.
fn never_sent(records: &[Record]) -> HashSet<usize> {
    #[derive(Default)]
    struct Holders {
        output: Option<usize>,
        written: Option<usize>,
        approved: Option<usize>,
    }
    let (mut calls, mut hidden) = (HashMap::<&CallId, Holders>::new(), HashSet::new());
    for (number, record) in records.iter().enumerate() {
        let Event::Gate { call, step } = &record.event else { continue };
        let call = calls.entry(call).or_default();
        match **step {
            GateStep::Finished { .. } => *call = Holders { output: Some(number), ..Holders::default() },
            GateStep::ResultWritten { .. } => (call.written, call.approved) = (Some(number), None),
            GateStep::Refused { .. } => (call.written, call.approved) = (Some(number), Some(number)),
            GateStep::Restored => (call.written, call.approved) = (None, None),
            GateStep::SendApproved { .. } => call.approved = call.written.or(call.output),
            _ => continue,
        }
        hidden.insert(number);
    }
    &hidden - &calls.values().filter_map(|call| call.approved).collect()
}

pub fn write_request(session: &Session, privacy: Privacy, out: &mut dyn Write) -> io::Result<()> {
    let mut body = Vec::new();
    session.write_request(session.main_thread(), false, &mut body);
    body.push(b'\n');
    write_json(&body, privacy, out)
}

fn write_json(json: &[u8], privacy: Privacy, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(terminal_safe_json(&privacy.apply(str::from_utf8(json).map_err(io::Error::other)?)).as_bytes())
}
