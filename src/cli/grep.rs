//! `grep`.

use std::io::{self, Write};

use anyhow::Context;
use serde_json::json;

use super::{Outcome, Status, args::GrepArgs, json_line, print, say, summary::load};
use crate::{
    logs::{Log, Pattern, PatternOptions},
    text::{one_line, plural},
    wire::{Raw, RawExt, text_block},
};

/// How much of a long line is shown before its match, and in all.
const LEAD_BYTES: usize = 60;
const CELLS: usize = 200;

pub fn grep(args: &GrepArgs) -> Outcome {
    let options = PatternOptions { literal: args.fixed_strings, ignore_case: args.ignore_case };
    let pattern =
        Pattern::new(&args.pattern, options).context("the pattern is not valid; -F takes it as plain text")?;
    let (mut found, mut unreadable) = (false, 0);
    for file in &args.files {
        let searched = Log::open(file).map_err(anyhow::Error::from).and_then(|log| {
            let session = (!log.is_indexed()).then(|| load(&log)).transpose()?;
            print(|out| {
                let mut report = |place: String, block: &Raw, lines: Vec<String>| {
                    found |= !lines.is_empty();
                    write_hit(out, args, &pattern, (&log.name, &place), block, &lines)
                };
                let Some(session) = &session else {
                    let mut written = Ok(());
                    log.search(&pattern, 0..u64::MAX, |hit| {
                        written = report(hit.line.to_string(), &hit.block, hit.lines);
                        written.is_ok()
                    })?;
                    return written;
                };
                let mut depths = std::collections::HashMap::new();
                session.messages.indexes().try_for_each(|message| {
                    let depth = session.messages[message]
                        .parent
                        .and_then(|parent| depths.get(&parent))
                        .map_or(0, |depth| depth + 1);
                    depths.insert(message, depth);
                    session.blocks_of(message).map(|block| session.body(block)).enumerate().try_for_each(
                        |(index, block)| {
                            report(format!("messages.{depth}.content.{index}"), &block, pattern.lines_in(&block))
                        },
                    )
                })?;
                session
                    .notices
                    .rows()
                    .iter()
                    .map(|notice| text_block(notice.text()))
                    .try_for_each(|block| report("notice".into(), &block, pattern.lines_in(&block)))
            })
        });
        match searched {
            Err(error) if error.is::<io::Error>() => return Err(error),
            Err(error) => {
                say(format_args!("callscope: {error}"));
                unreadable += 1;
            }
            Ok(_) => {}
        }
    }
    anyhow::ensure!(unreadable == 0, "{} could not be searched", plural(unreadable, "file"));
    Ok(if found { Status::Fine } else { Status::Failed })
}

fn write_hit(
    out: &mut dyn Write,
    args: &GrepArgs,
    pattern: &Pattern,
    (file, place): (&str, &str),
    block: &Raw,
    lines: &[String],
) -> io::Result<()> {
    if lines.is_empty() {
        return Ok(());
    }
    let [kind, name, id, answered] = block.pick(["type", "name", "id", "tool_use_id"]).map(|field| field?.text());
    let id = id.or(answered);
    let what =
        one_line(&[&kind, &name, &id].into_iter().flatten().map(|part| &**part).collect::<Vec<_>>().join(" "), CELLS);
    let file_shown = one_line(file, usize::MAX);
    lines.iter().try_for_each(|line| {
        if args.json {
            return json_line(
                out,
                &json!({"file": file, "at": place, "type": kind, "name": name, "id": id, "text": line}),
            );
        }
        let from = line
            .floor_char_boundary(pattern.regex.find(line).map_or(0, |found| found.start().saturating_sub(LEAD_BYTES)));
        writeln!(
            out,
            "{file_shown}:{place}: {what}: {}{}",
            if from > 0 { "…" } else { "" },
            one_line(&line[from..], CELLS)
        )
    })
}
