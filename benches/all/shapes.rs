//! Odd inputs at a tenth of their size and at full size, through the screen and each command.

use std::time::Instant;

use callscope::wire::{Json, Reply, sse_frame, stream_events};
use fastrand::Rng;
use serde_json::json;

use crate::{
    inputs::{http_log, program_with_calls, prose},
    measure::*,
    support::{
        home::{BINARY, Home},
        pty::Term,
        *,
    },
};

const COMMANDS: [(&str, &[&str]); 11] = [
    ("stats", &["stats", "log"]),
    ("calls", &["calls", "--json", "log"]),
    ("check", &["check", "log"]),
    ("grep", &["grep", "주문", "log"]),
    ("md", &["export", "--format", "md", "log"]),
    ("html", &["export", "--format", "html", "log"]),
    ("session", &["export", "--format", "session", "log"]),
    ("request", &["export", "--format", "request", "log"]),
    ("tools", &["tools", "--against", "log"]),
    ("rerun", &["rerun", "log"]),
    ("serve", &["serve", "log", "--", "true"]),
];

pub fn deltas(count: usize) -> String {
    let said = text(&prose(&mut Rng::with_seed(1), count * 9).chars().take(count * 8).collect::<String>());
    stream_events(&Reply::of(&Json::of(&reply(&[], "end_turn"))).unwrap().info, &[Json::of(&said)], 8)
        .iter()
        .map(sse_frame)
        .collect()
}

fn one_result(bytes: usize) -> String {
    lines(&[
        transcript_line(1, Some("m"), direct("t", "Read", json!({}))),
        transcript_line(2, None, result("t", &prose(&mut Rng::with_seed(1), bytes))),
    ])
}

fn code_blocks(count: usize) -> String {
    let block = |n: usize| {
        let (id, source) = (format!("s{n}"), if n == 0 { "n = 0" } else { "n += 1" });
        reply(&[code(&id, &format!("{source}\nprint(n)")), output(&id, &format!("{n}\n"), "", 0)], "pause_turn")
    };
    lines(&(0..count).map(block).collect::<Vec<_>>())
}

fn tiny_messages(count: usize) -> String {
    (0..count)
        .map(|n| {
            format!(
                "{}\n",
                json!({"role": if n % 2 == 0 { "user" } else { "assistant" }, "content": format!("hi {n}")})
            )
        })
        .collect()
}

fn korean(bytes: usize) -> String {
    reply(&[text(&"배송이 늦은 주문을 찾아 환불하고 결과를 알려 드립니다. ".repeat(bytes / 77))], "end_turn")
        .to_string()
}

type Shape = (&'static str, usize, fn(usize) -> String);

pub fn run() {
    let shapes: [Shape; 8] = [
        ("bytes in one result", 100_000_000, one_result),
        ("calls in one code block", 10_000, |count| program_with_calls(50, count)),
        ("code blocks in one container", 1000, code_blocks),
        ("tiny messages", 100_000, tiny_messages),
        ("bytes of Korean", 10_000_000, korean),
        ("deltas in a stream", 100_000, deltas),
        ("bytes of HTTP log", 100_000_000, http_log),
        ("faults in one history", 100_000, |count| tiny_messages(count).replace("hi ", r"\ud83d ")),
    ];
    println!(
        "{:<36}{:>8}{:>8}{:>8}{}",
        "in ms",
        "screen",
        "whole",
        "key",
        COMMANDS.map(|(name, _)| format!("{name:>8}")).concat()
    );
    let home = Home::new();
    for (what, size, make) in
        shapes.into_iter().flat_map(|(what, size, make)| [(what, size / 10, make), (what, size, make)])
    {
        home.write("log", make(size));
        let command = home.command(&["log"]);
        let start = Instant::now();
        let mut term = Term::start(&command, 160, 50);
        term.wait_for("? help").wait_until("all of it", |screen| !screen.contains("indexing"));
        let whole = start.elapsed();
        let keys = percentile(key_times(&mut term, ["j", "G", "k", "g", "\t"].repeat(8).into_iter()), 90);
        let times = [first_screen(&command, "? help", 3), whole, keys]
            .into_iter()
            .chain(COMMANDS.map(|(_, args)| usage(&home, 1, &[&[BINARY], args].concat()).wall));
        println!(
            "{:<36}{}",
            format!("{size} {what}"),
            times.map(|time| format!("{:>8}", time.as_millis())).collect::<String>()
        );
    }
    for count in [500, 5000] {
        (0..count).for_each(|n| {
            _ = home.write(
                &format!(".claude/projects/p{}/{n}.jsonl", n % 50),
                lines(&[transcript_line(n, None, text(&format!("Task number {n}")))]),
            )
        });
        let keys = percentile(
            key_times(
                Term::start(&home.command(&[]), 160, 50).wait_for("Task"),
                ["n", "u", "4", "\x7f", "\x7f", "\x7f"].repeat(8).into_iter(),
            ),
            90,
        );
        println!(
            "{:<36}{:>8}{:>16}",
            format!("{count} sessions in the picker"),
            first_screen(&home.command(&[]), "Try it", 5).as_millis(),
            keys.as_millis()
        );
    }
}
