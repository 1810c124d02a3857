//! What a code block printed, or by its preview has printed and will do.

use super::call::{self, Clip};
use crate::{
    runtime::Preview,
    sandbox::{End, MadeCall},
    session::{CallIx, Session},
    text::{self, one_line, pretty_json},
    ui::{doc::Doc, theme::Ink},
    wire::RawExt,
};

pub fn tally(doc: &mut Doc, session: &Session, calls: impl IntoIterator<Item = CallIx>) {
    if let Some(tally) = session.tally(calls) {
        doc.put("callscope counts: ", Ink::Dim)
            .line(&tally.to_string(), if tally.has_changes() { Ink::Waiting } else { Ink::Dim });
    }
}

pub fn recorded(doc: &mut Doc, session: &Session, code: CallIx, clip: Clip) {
    call::findings(doc, session, session.calls[code].block);
    let (Some(result), Some(output)) = (session.calls[code].result, session.output(code)) else { return };
    if output.failed() {
        doc.line(&output.verdict(), Ink::Error);
    }
    tally(doc, session, session.children(code).iter().copied());
    for (text, ink) in
        [(&output.stdout, Ink::Plain), (&output.stderr, Ink::Error)].into_iter().filter(|(text, _)| !text.is_empty())
    {
        if ink == Ink::Error {
            doc.line("stderr", Ink::Dim);
        }
        doc.clipped(text, ink, clip.rows, clip.hint);
    }
    let body = session.body(result);
    match (output.return_code, body.field("content")) {
        _ if output.encrypted => doc.line("(the API encrypted its output)", Ink::Dim),
        (Some(_), _) if output.stdout.is_empty() && output.stderr.is_empty() => {
            doc.line("(it printed nothing)", Ink::Dim)
        }
        // The file editor's results have no stdout.
        (None, Some(content)) if !output.failed() => {
            let shown = content.text_at("content").unwrap_or_else(|| pretty_json(content, doc.width).into());
            doc.clipped(&shown, Ink::Plain, clip.rows, clip.hint)
        }
        _ => doc,
    };
}

/// The output up to `from`, a call of the run. With a heading, also what follows from that call's result.
pub fn preview(doc: &mut Doc, session: &Session, preview: &Preview, from: Option<CallIx>, heading: Option<&str>) {
    let run = &preview.run;
    let place = from.and_then(|call| preview.place_of(call));
    let (before, after) = place.map_or((&*run.stdout, ""), |place| run.split_output(&run.calls[place]));
    match before {
        "" => doc.line("(nothing printed yet)", Ink::Dim),
        _ => doc.line(before.trim_end_matches('\n'), if heading.is_some() { Ink::Dim } else { Ink::Plain }),
    };
    doc.anchor = doc.height();
    let (Some(heading), Some(from), Some(place)) = (heading, from, place) else { return };

    let message_of = |call: CallIx| session.blocks[session.calls[call].block].message;
    let is_sibling =
        |made: &&MadeCall| preview.recorded_call(made).is_some_and(|call| message_of(call) == message_of(from));
    let next: Vec<_> = run.calls[place..].iter().filter(|made| !is_sibling(made)).collect();
    doc.line(heading, Ink::Preview);
    if next.is_empty() && run.end == (End::Paused {}) {
        doc.put("  waits for the other results of this pause", Ink::Plain).end();
    }
    let (mut unprinted, mut printed) = (after, run.calls[place].printed);
    let mut print = |doc: &mut Doc, until: usize| {
        let end = unprinted.char_indices().nth(until.saturating_sub(printed)).map_or(unprinted.len(), |(at, _)| at);
        if end > 0 {
            doc.put("  prints ", Ink::Dim).hang().line(unprinted[..end].trim_end_matches('\n'), Ink::Plain);
        }
        (unprinted, printed) = (&unprinted[end..], until);
    };
    if next.len() > 3 {
        doc.line(&format!("  makes {}", text::plural(next.len(), "more call")), Ink::Waiting);
    }
    for made in next {
        print(doc, made.printed);
        doc.put("  calls  ", Ink::Dim).hang().put(&made.name, Ink::Function).put(" ", Ink::Plain);
        let room = doc.width.saturating_sub(10 + text::width(&made.name));
        doc.line(&text::input_values(&made.input, room.max(40) * 3), Ink::String);
    }
    print(doc, usize::MAX);
    match &run.end {
        End::Finished {} => drop(doc.line("  ends", Ink::Ok)),
        End::Raised { error, line } => {
            let place = line.map(|line| format!(" (line {line})")).unwrap_or_default();
            doc.put("  raises ", Ink::Error).hang().line(&format!("{}{place}", one_line(error, 400)), Ink::Error);
        }
        End::Paused {} | End::Unsupported { .. } => {}
    }
}
