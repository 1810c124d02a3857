//! A thread as a reader's report tells it, with secrets already out. Markdown and HTML both start here.

use std::io::{self, Write};

use super::{Privacy, calls::result_text, stat_rows};
use crate::{
    session::{CallIx, CallStatus, Entry, Session, Tally},
    text::pretty_json,
    wire::{Kind, RawExt, Role, Source},
};

pub enum Part {
    Said {
        who: &'static str,
        text: String,
        is_markdown: bool,
    },
    Thinking(String),
    Code {
        name: String,
        status: CallStatus,
        source: Source,
        calls: Vec<CallPart>,
        output: Option<String>,
        tally: Option<Tally>,
    },
    Call(CallPart),
    Notice(String),
    Other {
        kind: String,
        json: String,
    },
}

pub struct CallPart {
    pub name: String,
    pub status: CallStatus,
    pub lines: Vec<u32>,
    /// What really ran.
    pub input: String,
    pub result: Option<String>,
    /// What the tool returned, where something else was sent. Only if everything is to be shown.
    pub original: Option<String>,
    /// If the report is about this call, the id by which to find it in the log.
    pub id: Option<String>,
}

/// Makes a text fit to show: secrets out, and invisible characters visible.
fn shown(privacy: Privacy, text: &str) -> String {
    crate::text::sanitize(&privacy.apply(text)).into_owned()
}

pub fn title(session: &Session, privacy: Privacy) -> String {
    crate::text::one_line(&privacy.apply(&session.title_of(session.main_thread()).unwrap_or("Session".into())), 100)
}

/// A call from code is told with its code, and without the other calls or the output, which may show them.
fn part(session: &Session, entry: Entry, privacy: Privacy) -> Part {
    let shown = |text: &str| shown(privacy, text);
    let block = match entry {
        Entry::Block(block) => block,
        Entry::Notice(notice) => return Part::Notice(shown(session.notices[notice].text())),
    };
    match (session.blocks[block].kind, session.blocks[block].call) {
        (_, Some(call)) if session.is_code(session.root_of(call)) => {
            let (code, alone) = (session.root_of(call), [call]);
            let (source, calls) = (session.source(code), if code == call { session.children(code) } else { &alone });
            Part::Code {
                name: shown(session.name(code)),
                status: session.status(code),
                source: Source { text: shown(&source.text), ..source },
                calls: calls.iter().map(|&call| call_part(session, call, privacy)).collect(),
                output: result_text(session, code).filter(|_| code == call).as_deref().map(shown),
                tally: session.tally(session.children(code).iter().copied()),
            }
        }
        (_, Some(call)) => Part::Call(call_part(session, call, privacy)),
        (Kind::Text, None) => {
            let role = session.message_of(block).role;
            let who = match role {
                Role::User => "User",
                Role::Assistant => "Claude",
                Role::System | Role::Other => "System",
            };
            Part::Said { who, text: shown(&session.text_of_run(block)), is_markdown: role == Role::Assistant }
        }
        (Kind::Thinking, None) => Part::Thinking(shown(&session.body(block).text_at("thinking").unwrap_or_default())),
        (_, None) => {
            let body = session.body(block);
            let json = if body.field("source").is_some() { String::new() } else { shown(&pretty_json(&body, 100)) };
            Part::Other { kind: shown(&body.text_at("type").unwrap_or_default()), json }
        }
    }
}

fn call_part(session: &Session, call: CallIx, privacy: Privacy) -> CallPart {
    let replaced = session.gates.get(call).filter(|gate| gate.written.is_some() && privacy == Privacy::Everything);
    CallPart {
        name: crate::text::one_line(&privacy.apply(session.name(call)), 128),
        status: session.status(call),
        lines: session.lines_of(call),
        id: None,
        input: shown(privacy, &pretty_json(&session.effective_input(call), 100)),
        result: result_text(session, call).map(|result| shown(privacy, &result)),
        original: replaced.and_then(|gate| gate.output.as_ref()).map(|output| shown(privacy, &output.text)),
    }
}

impl CallPart {
    pub fn place(&self) -> String {
        match self.lines.iter().map(u32::to_string).collect::<Vec<_>>().join(" or ") {
            lines if lines.is_empty() => lines,
            lines => format!("line {lines}"),
        }
    }
}

/// How a format writes things.
pub struct Style {
    /// The title and the statistics.
    pub overview: fn(&str, Vec<(&str, String)>) -> String,
    pub conversation: fn(usize) -> String,
    pub part: fn(&Part, &mut String),
}

/// The whole session, or `only` one item of it.
pub fn write(
    session: &Session,
    only: Option<Entry>,
    privacy: Privacy,
    style: &Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    if let Some(entry) = only {
        let (mut part, mut text) = (part(session, entry, privacy), String::new());
        let call = entry.block().and_then(|block| session.blocks[block].call);
        let id = call.map(|call| crate::text::one_line(&privacy.apply(&session.call_id(call).0), 128));
        match &mut part {
            Part::Call(call) => call.id = id,
            Part::Code { calls, .. } if call.is_some_and(|call| session.calls[call].parent.is_some()) => {
                calls[0].id = id
            }
            _ => {}
        }
        (style.part)(&part, &mut text);
        return out.write_all(text.as_bytes());
    }
    out.write_all((style.overview)(&title(session, privacy), stat_rows(session)).as_bytes())?;
    for (thread, number) in session.threads.values().zip(1..) {
        if session.threads.len() > 1 {
            out.write_all((style.conversation)(number).as_bytes())?;
        }
        write_parts(session, &thread.entries, privacy, out, style.part)?;
    }
    Ok(())
}

/// Renders entries on all cores, and writes them in order.
fn write_parts(
    session: &Session,
    entries: &[Entry],
    privacy: Privacy,
    out: &mut dyn Write,
    render: fn(&Part, &mut String),
) -> io::Result<()> {
    const BATCH: usize = 256;
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(8);
    for round in entries.chunks(BATCH * workers) {
        let rendered = |batch: &[Entry]| {
            let mut text = String::new();
            batch.iter().for_each(|&entry| render(&part(session, entry, privacy), &mut text));
            text
        };
        let texts: Vec<_> = std::thread::scope(|scope| {
            let running: Vec<_> = round.chunks(BATCH).map(|batch| scope.spawn(|| rendered(batch))).collect();
            running
                .into_iter()
                .map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        texts.iter().try_for_each(|text| out.write_all(text.as_bytes()))?;
    }
    Ok(())
}
