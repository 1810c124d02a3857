//! One call in full: why it waits, its input, its result, and who decided what.

use std::{
    borrow::Cow,
    time::{Duration, Instant},
};

use similar::{ChangeTag, TextDiff};

use crate::{
    session::{
        AskReason, BlockIx, CallIx, CallStatus, Gate, Session, Stage,
        check::{Finding, Severity},
    },
    text::{self, pretty_json},
    ui::{
        doc::{Doc, Pen},
        theme::Ink,
    },
    wire::{Raw, RawExt, ToolResult},
};

const DIFF_TIME: Duration = Duration::from_millis(30);
/// Larger JSON is shown as it is.
const MAX_PRETTY_BYTES: usize = 1 << 20;

/// How much of each long text to show, and how to see the rest.
#[derive(Clone, Copy, Default)]
pub struct Clip<'a> {
    pub rows: Option<usize>,
    pub hint: &'a str,
}

pub(super) fn as_json(text: &str) -> Option<&Raw> {
    serde_json::from_str(text).ok()
}

/// The code that reads a result will most likely crash on this change.
pub fn breaks_json(original: Option<&str>, changed: &str) -> bool {
    original.is_none_or(|original| as_json(original).is_some()) && as_json(changed).is_none()
}

fn readable(text: &str, cells: usize) -> Cow<'_, str> {
    let json =
        Some(text).filter(|text| text.len() <= MAX_PRETTY_BYTES && text.starts_with(['{', '['])).and_then(as_json);
    let fits = text.len() < cells && !text.contains('\n');
    json.map_or(text.into(), |json| if fits { text.to_owned() } else { pretty_json(json, cells) }.into())
}

pub fn findings(doc: &mut Doc, session: &Session, owner: BlockIx) {
    session.findings_at(owner).for_each(|found| finding(doc, found));
}

pub fn finding(doc: &mut Doc, finding: &Finding) {
    let ink = if finding.severity == Severity::Error { Ink::Error } else { Ink::Warning };
    doc.put("! ", ink).hang().line(&format!("{}: {}", finding.rule, finding.message), ink);
}

pub fn raw(doc: &mut Doc, session: &Session, blocks: impl IntoIterator<Item = BlockIx>) {
    for block in blocks {
        doc.line(&pretty_json(&session.body(block), doc.width.saturating_sub(2)), Ink::Plain).gap();
    }
}

pub fn write(doc: &mut Doc, session: &Session, call: CallIx, clip: Clip) {
    let (stored, gate) = (&session.calls[call], session.gates.get(call));
    findings(doc, session, stored.block);
    let warnings = [
        (stored.orphan, "The code block that made this call is not in the log."),
        (stored.duplicate && session.original_of(call).is_none(), "An earlier call has the same id."),
        (session.is_left_out(call), "Its reply was cut off, so this call did not run."),
    ];
    warnings.iter().filter(|(applies, _)| *applies).for_each(|(_, warning)| _ = doc.line(warning, Ink::Warning));
    let why = gate.filter(|gate| gate.stage.is_asking()).and_then(|gate| gate.why.as_ref());
    let is_plain = |why: &&AskReason| !why.is_forced() || **why == AskReason::Edited;
    if let Some(why) = why.filter(|why| !is_plain(why)) {
        doc.put("! ", Ink::Warning).hang().line(&format!("asks because: {why}"), Ink::Warning).gap();
    }

    input(doc, &session.effective_input(call), clip);
    if gate.is_some_and(|gate| gate.edited_input.is_some()) {
        doc.gap().line("your edit of the input", Ink::Edited);
        diff(doc, &pretty_json(&session.input(call), 0), &pretty_json(&session.effective_input(call), 0));
    }
    if let Some(result) = session.latest_result(call) {
        self::result(doc, session, call, &result, clip);
    }
    let earlier = session.repeat_of(call).filter(|_| gate.is_some_and(|gate| gate.stage == Stage::AskRun));
    if let Some(result) = earlier.and_then(|earlier| session.latest_result(earlier)) {
        let shown = readable(&result.text, doc_width(doc));
        doc.gap().line("its earlier result", Ink::Title).clipped(&shown, Ink::Plain, clip.rows, clip.hint);
    }
    match (why, gate) {
        (Some(AskReason::Edited), Some(gate)) if gate.written.is_some() && gate.output.is_none() => {
            doc.gap().line("asks because: you answered it", Ink::Dim);
        }
        (Some(why), _) if is_plain(&why) => drop(doc.gap().line(&format!("asks because: {why}"), Ink::Dim)),
        (None, Some(gate)) => decisions(doc, gate),
        _ => {}
    }
}

fn doc_width(doc: &Doc) -> usize {
    doc.width.saturating_sub(2)
}

/// A string loses its quotes and shows its lines, unless it could then be mistaken for another value.
pub fn shown_value(value: &Raw, cells: usize) -> String {
    let unmistakable =
        |text: &Cow<str>| !text.is_empty() && (text.trim() == text || text.contains('\n')) && as_json(text).is_none();
    match value.text().filter(unmistakable) {
        Some(text) => text::reveal_spaces(&dedent(&text)),
        None => text::reveal_spaces(&pretty_json(value, cells)),
    }
}

fn input(doc: &mut Doc, input: &Raw, clip: Clip) {
    let fields = input.fields();
    if fields.is_empty() {
        doc.clipped(
            &if input.is_object() { "no arguments".into() } else { input.display() },
            Ink::Dim,
            clip.rows,
            clip.hint,
        );
    }
    let column =
        fields.iter().map(|(key, _)| text::width(key)).filter(|width| *width <= doc.width / 3).max().unwrap_or(0);
    for (key, value) in fields.iter() {
        let shown = shown_value(value, doc.width.saturating_sub(column + 2));
        let ink = if value.get().starts_with('"') { Ink::String } else { Ink::Constant };
        if shown.contains('\n') {
            doc.line(key, Ink::Dim).put("  ", Ink::Plain).hang().clipped(&shown, ink, clip.rows, clip.hint);
        } else {
            let padding = " ".repeat(column.saturating_sub(text::width(key)) + 2);
            doc.put(key, Ink::Dim).put(&padding, Ink::Plain).hang().clipped(&shown, ink, clip.rows, clip.hint);
        }
    }
}

/// Without the margin that a triple-quoted string takes from the code around it.
fn dedent(text: &str) -> Cow<'_, str> {
    let Some(body) = text.strip_prefix('\n').filter(|body| body.contains('\n')) else { return text.into() };
    let margin = body
        .split('\n')
        .filter(|line| !line.trim().is_empty())
        .map(|line| line.len() - line.trim_start_matches(' ').len())
        .min()
        .unwrap_or(0);
    body.split('\n').map(|line| line.get(margin..).unwrap_or(line)).collect::<Vec<_>>().join("\n").into()
}

fn result(doc: &mut Doc, session: &Session, call: CallIx, result: &ToolResult, clip: Clip) {
    let gate = session.gates.get(call);
    let original = gate.filter(|gate| gate.written.is_some()).and_then(|gate| gate.output.as_ref());
    let (heading, ink) = match (session.status(call), gate.and_then(|gate| gate.written.as_ref())) {
        (CallStatus::Denied | CallStatus::Withheld, _) => ("answered with", Ink::Error),
        (_, Some(_)) if original.is_some() => ("result, edited", Ink::Edited),
        (_, Some(_)) => ("result, from you", Ink::Edited),
        _ if result.is_error => ("result", Ink::Error),
        _ => ("result", Ink::Title),
    };
    let reader = if session.is_programmatic(call) && gate.is_some_and(|gate| gate.stage.is_open()) {
        " · read by code"
    } else {
        ""
    };
    doc.gap().put(heading, ink).put(if result.is_error { " · is_error" } else { "" }, Ink::Error);
    doc.line(&format!(" · {}{reader}", text::bytes(result.text.len() as u64)), Ink::Dim);
    let is_changed = gate.is_some_and(|gate| gate.written.is_some() && gate.stage.is_open());
    if is_changed
        && session.is_programmatic(call)
        && breaks_json(original.map(|original| &*original.text), &result.text)
    {
        doc.put("! ", Ink::Warning).hang().line("This is not JSON, which the code may expect.", Ink::Warning);
    }
    let width = doc_width(doc);
    match original.filter(|original| original.text != result.text && !gate.is_some_and(|gate| gate.refused)) {
        Some(original) => diff_results(doc, &original.text, &result.text),
        None if result.text.is_empty() => drop(doc.line("(empty)", Ink::Dim)),
        None => drop(doc.clipped(&readable(&result.text, width), Ink::Plain, clip.rows, clip.hint)),
    }
    if let Some(original) = original.filter(|_| gate.is_some_and(|gate| gate.refused)) {
        doc.gap().line("withheld", Ink::Title).clipped(
            &readable(&original.text, width),
            Ink::Dim,
            clip.rows,
            clip.hint,
        );
    }
}

/// Laid out only if both are JSON, or every line would differ.
pub fn diff_results(doc: &mut Doc, old: &str, new: &str) {
    match [old, new].map(|text| readable(text, doc_width(doc))) {
        [Cow::Owned(old), Cow::Owned(new)] => diff(doc, &old, &new),
        _ => diff(doc, old, new),
    }
}

/// All of the new text, with what it replaces.
fn diff(doc: &mut Doc, old: &str, new: &str) {
    let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(old, new);
    for change in diff.iter_all_inline_changes_deadline(Some(Instant::now() + DIFF_TIME)) {
        let (sign, ink) = match change.tag() {
            ChangeTag::Equal => ("  ", Ink::Plain),
            ChangeTag::Delete => ("- ", Ink::Error),
            ChangeTag::Insert => ("+ ", Ink::Ok),
        };
        if change.tag() != ChangeTag::Equal && doc.anchor == 0 {
            doc.anchor = doc.height();
        }
        doc.put(sign, ink).hang_under_text();
        for (differs, part) in change.iter_strings_lossy() {
            let emphasis = if differs {
                ratatui::style::Modifier::BOLD | ratatui::style::Modifier::UNDERLINED
            } else {
                Default::default()
            };
            doc.put(part.trim_end_matches('\n'), Pen(ink, emphasis));
        }
        doc.end();
    }
}

fn decisions(doc: &mut Doc, gate: &Gate) {
    let verb = match (gate.refused, gate.started) {
        (true, false) => "denied",
        (true, true) => "withheld",
        (false, _) => "result approved",
    };
    let run = gate.run_by.as_ref().map(|by| format!("run allowed by {by}"));
    let said: Vec<_> = run.into_iter().chain(gate.send_by.as_ref().map(|by| format!("{verb} by {by}"))).collect();
    if !said.is_empty() {
        doc.gap().line(&said.join("\n"), Ink::Dim);
    }
}
