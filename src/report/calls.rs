//! The calls, as a tree under their code or as JSON Lines.

use std::io::{self, Write};

use serde::Serialize;

use crate::{
    session::{CallIx, Session},
    text::{self, one_line},
    wire::{CallId, CallKind, Json},
};

#[derive(Serialize)]
struct Row<'a> {
    id: CallId,
    #[serde(rename = "type")]
    kind: &'static str,
    name: &'a str,
    input: Json,
    caller: Option<CallId>,
    line: Option<u32>,
    result: Option<String>,
    is_error: bool,
    status: &'static str,
}

fn distinct(session: &Session) -> impl Iterator<Item = CallIx> {
    session.calls.indexes().filter(|&call| !session.calls[call].duplicate)
}

/// For code, what it printed.
pub(super) fn result_text(session: &Session, call: CallIx) -> Option<String> {
    let printed =
        session.is_code(call).then(|| session.output(call)).flatten().filter(|output| output.return_code.is_some());
    printed
        .map(|output| output.stdout + &output.stderr)
        .or_else(|| session.result(call).map(|result| result.text.to_string()))
}

pub fn write_calls_json(session: &Session, out: &mut dyn Write) -> io::Result<()> {
    use crate::wire::RawExt;
    for call in distinct(session) {
        let (stored, body) = (&session.calls[call], session.body(session.calls[call].block));
        let [id, input, caller] = body.pick(["id", "input", "caller"]);
        let row = Row {
            id: (&*id.and_then(RawExt::text).unwrap_or_default()).into(),
            kind: stored.kind.wire_name(),
            name: session.name(call),
            input: input.map(Json::from).unwrap_or_default(),
            caller: caller.and_then(|caller| caller.text_at("tool_id")).map(|id| (&*id).into()),
            line: session.line_of(call),
            result: result_text(session, call),
            is_error: stored.failed,
            status: session.status(call).word(),
        };
        writeln!(out, "{}", text::terminal_safe_json(&serde_json::to_string(&row)?))?;
    }
    Ok(())
}

pub fn write_calls(session: &Session, out: &mut dyn Write) -> io::Result<()> {
    for root in distinct(session).filter(|&call| session.calls[call].parent.is_none()) {
        writeln!(out, "{}", describe(session, root))?;
        // Code can call server tools that run code of their own, so this is a tree and not a list.
        let mut stack: Vec<_> = session.children(root).iter().rev().map(|&child| (child, 0)).collect();
        while let Some((call, depth)) = stack.pop() {
            let branch = if stack.last().is_some_and(|(_, next)| *next == depth) { "├─" } else { "└─" };
            let lines: Vec<_> = session.lines_of(call).iter().map(u32::to_string).collect();
            let place = if lines.is_empty() { "line ?".to_owned() } else { format!("line {}", lines.join(" or ")) };
            writeln!(out, "{}{branch} {place}  {}", "   ".repeat(depth.min(8)), describe(session, call))?;
            stack.extend(session.children(call).iter().rev().map(|&child| (child, depth + 1)));
        }
    }
    Ok(())
}

fn describe(session: &Session, call: CallIx) -> String {
    let (status, stored) = (session.status(call), &session.calls[call]);
    let input = match session.is_code(call) {
        true => format!("({})", text::plural(session.source(call).text.lines().count(), "line")),
        false => one_line(session.input(call).get(), 80),
    };
    let result = result_text(session, call)
        .map_or(format!("({})", status.word()), |result| format!("→ {}", one_line(&result, 60)));
    let server = if stored.kind == CallKind::Client || session.is_code(call) { "" } else { " [server]" };
    let orphan = if stored.orphan { "  (its code block is not in the log)" } else { "" };
    format!(
        "{} {}{server} {input} {result}  {}{orphan}",
        status.glyph(),
        one_line(session.name(call), 60),
        one_line(&session.call_id(call).0, 60)
    )
}
