//! The screen: launch, keys, idling, and previews.

use std::time::Duration;

use serde_json::json;

use crate::{
    inputs::program_with_calls,
    measure::*,
    support::{home::Home, pty::Term, *},
};

pub fn run() {
    let home = Home::new();
    home.write("program.json", program_with_calls(500, 1000))
        .write("demo.jsonl", callscope::demo::BUNDLED[1].1)
        .write("c.toml", "[tools.ask]");
    for (what, args, text) in [
        ("a saved session", &["demo.jsonl"][..], "Calls"),
        ("500 lines, 1,000 calls", &["program.json"], "Calls"),
        ("demo", &["demo", "--no-save"], "callscope"),
        ("run", &["run", "--config", "c.toml"], "Message"),
        ("picker", &[], "Try it"),
    ] {
        row(&format!("first screen: {what}"), ms(first_screen(&home.command(args), text, 15)));
    }
    for args in [&["init"][..], &["completions", "bash"], &["man"]] {
        row(args[0], ms(timed(|| _ = home.run(args).expect(0))));
    }
    let mut term = Term::start(&home.command(&["program.json"]), 160, 50);
    let keys = [["j"; 900].as_slice(), &["g", "G"], &["\x15"; 30], &["\t"; 10], &["\x1b[Z"; 2], &["k"; 300]].concat();
    let times = key_times(term.wait_for("Calls"), keys.into_iter());
    row(
        "key to screen, 500 lines, 1,000 calls",
        format!("p50 {}, p99 {}", ms(percentile(times.clone(), 50)), ms(percentile(times, 99))),
    );
    while term.read(Duration::from_millis(300)) {}
    let (pid, bytes) = (term.child.process_id().unwrap(), term.written.len());
    let before = cpu_of(pid);
    term.read(Duration::from_secs(3));
    row(
        "three idle seconds",
        format!("{} of CPU, {} bytes drawn", ms(cpu_of(pid) - before), term.written.len() - bytes),
    );
}

pub fn preview() {
    let source = "import json\ntotal = 0\nfor n in range(200):\n    total += json.loads(await query({'n': n}))\n    print(f'sum={total};')";
    let mut history = vec![message("user", &[text("Go.")])];
    for n in 0..100 {
        let call = from_code("s", &format!("t{n}"), "query", json!({"n": n}));
        history.push(message("assistant", &if n == 0 { vec![code("s", source), call] } else { vec![call] }));
        history.push(message("user", &[result(&format!("t{n}"), "1")]));
    }
    let home = Home::new();
    home.write("log.json", json!(history).to_string());
    let mut term = Term::start(&home.command(&["log.json"]), 160, 50);
    term.wait_for("Calls");
    row("first preview, with Python's start and self-test", ms(timed(|| _ = term.send("Ge").wait_for("sum=100;"))));
    let edits = (0..200).map(|n| {
        while term.read(Duration::from_millis(30)) {}
        let (key, shown) = if n % 2 == 0 { ("5", "sum=114;") } else { ("\x7f", "sum=100;") };
        timed(|| _ = term.send(key).wait_for(shown))
    });
    let times: Vec<_> = edits.collect();
    row(
        "edit to preview on screen, 100 calls in",
        format!("p50 {}, p99 {}", ms(percentile(times.clone(), 50)), ms(percentile(times, 99))),
    );
}
