//! Pages that cover the screen: statistics, and the output of servers or a program.

use std::time::Duration;

use crate::{
    report,
    runtime::Output,
    session::{Activity, ReplyStats, Session, Time},
    text::{self, pad},
    ui::{doc::Doc, theme::Ink},
    wire::Tokens,
};

/// The tables show the latest rows of a longer session.
const MAX_ROWS: usize = 2000;

pub fn output(doc: &mut Doc, output: Option<&Output>) {
    let lines = output.into_iter().flat_map(|output| &output.lines);
    let mut source = None;
    for line in lines {
        if source.replace(&line.source) != Some(&line.source) {
            doc.indent(0).line(&line.source, Ink::Dim);
        }
        doc.indent(2).line(&line.text, Ink::Plain);
    }
    if doc.height() == 0 {
        doc.line("Nothing yet. What MCP servers or a proxied program print appears here.", Ink::Dim);
    }
    doc.anchor = doc.height();
}

pub fn stats(doc: &mut Doc, session: &Session) {
    for (name, value) in report::stat_rows(session) {
        doc.put(&pad(name, 22), Ink::Dim).hang().line(&value, Ink::Plain);
    }
    waterfall(doc.gap(), session);
    responses(doc.gap(), session);
}

/// Each stretch of time with its end and length. Other logs have only the gaps between messages.
fn stretches(session: &Session) -> Vec<(Activity, Time, Duration)> {
    if session.origin.is_some() {
        return session.totals.timeline.clone();
    }
    let stretch = |message| {
        let stored = &session.messages[message];
        let activity =
            Activity::leading_to(stored.role, session.blocks_of(message).map(|block| session.blocks[block].kind))?;
        Some((activity, stored.at?, stored.at?.since(session.messages[stored.parent?].at?)))
    };
    session.messages.indexes().filter_map(stretch).collect()
}

/// One lane each for the model, tools and the operator. Time when nothing was awaited is left out.
fn waterfall(doc: &mut Doc, session: &Session) {
    const SHADES: [char; 5] = ['·', '░', '▒', '▓', '█'];
    let (stretches, columns) = (stretches(session), doc.width.saturating_sub(22).max(1));
    let total: f64 = stretches.iter().map(|(.., length)| length.as_secs_f64()).sum();
    if total == 0.0 {
        return;
    }
    let (mut lanes, mut start) = (vec![[0.0_f64; 3]; columns], 0.0);
    for (activity, _, length) in stretches {
        let end = start + length.as_secs_f64() / total * columns as f64;
        for (column, shares) in lanes.iter_mut().enumerate().take(end.ceil() as usize).skip(start as usize) {
            shares[activity as usize] += end.min(column as f64 + 1.0) - start.max(column as f64);
        }
        start = end;
    }
    doc.line("Time, from left to right", Ink::Title);
    for (activity, name, ink) in [
        (Activity::Model, "model", Ink::Model),
        (Activity::Tools, "tools", Ink::Ok),
        (Activity::Operator, "operator", Ink::Waiting),
    ] {
        doc.put(&pad(&format!("{name} {}", text::duration(session.totals.time_in(activity))), 22), Ink::Dim);
        for shade in lanes.iter().map(|shares| ((shares[activity as usize] * 4.0).ceil() as usize).min(4)) {
            doc.put(&SHADES[shade].to_string(), if shade == 0 { Ink::Border } else { ink });
        }
        doc.end();
    }
}

fn responses(doc: &mut Doc, session: &Session) {
    let count = session.replies.rows().len();
    doc.put("Responses", Ink::Title).line(if count > MAX_ROWS { " · the latest" } else { "" }, Ink::Dim);
    doc.line(
        &format!(
            "{:>6} {:>7} {:>7} {:>12} {:>13} {:>6} {:>8}",
            "#", "in", "out", "cache read", "cache write", "hit", "cost"
        ),
        Ink::Dim,
    );
    let numbered: Vec<_> = session.replies.rows().iter().enumerate().skip(count.saturating_sub(MAX_ROWS)).collect();
    let is_free = |reply: &ReplyStats| reply.tokens == Tokens::default();
    for run in numbered.chunk_by(|(_, one), (_, next)| is_free(one) && is_free(next)) {
        let (n, reply) = run[0];
        if is_free(reply) {
            let more = if run.len() > 1 { format!("to {}: ", n + run.len()) } else { "  ".into() };
            doc.line(&format!("{:>6} {more}no tokens, as when only code runs", n + 1), Ink::Dim);
            continue;
        }
        let tokens = reply.tokens;
        let [input, output, read, write] =
            [tokens.input, tokens.output, tokens.cache_read, tokens.cache_write].map(u64::from);
        let hit = (read * 100).checked_div(input + read + write).unwrap_or(0);
        let [input, output, read, write] = [input, output, read, write].map(text::count);
        let cost = session.totals.cost().map_or("?".to_owned(), |_| reply.cost.to_string());
        doc.line(
            &format!("{:>6} {input:>7} {output:>7} {read:>12} {write:>13} {hit:>5}% {cost:>8}", n + 1),
            Ink::Plain,
        );
    }
}
