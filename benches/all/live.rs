//! Live sessions. The comparison with the official SDK needs `CALLSCOPE_REFERENCE`, as `.ci/run` sets it.

use std::time::Duration;

use callscope::demo::Shop;

use crate::{
    measure::*,
    shapes::deltas,
    support::{
        api::{Api, calls, runs, stream},
        home::{BINARY, Home, Ran, Server},
        pty::Term,
        rig::ALLOW_ALL,
    },
};

const ROUNDS: u32 = 200;
const RUN: [&str; 6] = [BINARY, "run", "--headless", "--config", "c.toml", "Go."];

fn shop(base_url: &str) -> Home {
    let home = Home::with_api(base_url);
    Shop::create_database(
        &home
            .write("c.toml", format!("limits.calls = 99999\n{ALLOW_ALL}[tools.query]\nsqlite = 'shop.db'"))
            .path("shop.db"),
    )
    .unwrap();
    home
}

pub fn run() {
    for count in [1000, 10_000] {
        let api = Api::playing(runs(&format!(
            "import asyncio\nawait asyncio.gather(*[query({{'sql': f'SELECT {{n}}'}}) for n in range({count})])"
        )));
        let home = shop(&api.url);
        let used = usage(&home, 1, &[&RUN[..], &["--session", "s.jsonl"]].concat());
        row(&format!("headless, {count} gathered calls"), format!("{}, {} of CPU", ms(used.wall), ms(used.cpu)));
        for (name, args) in [("resume", &["resume", "s.jsonl"][..]), ("fork", &["fork", "s.jsonl", "--at", "prompt:1"])]
        {
            let command = home.command(&[args, &["--config", "c.toml"]].concat());
            row(&format!("  {name} it, to the first screen"), ms(first_screen(&command, "callscope", 1)));
        }
    }
    for count in [10_000, 100_000] {
        let events = deltas(count);
        let api = Api::with_faults(calls(&[]), move |_| Some(stream(&events)));
        let home = shop(&api.url);
        let on_screen = timed(|| _ = Term::start(&home.command(&["run", "Go."]), 160, 50).wait_for("0 out"));
        row(
            &format!("a stream of {count} deltas"),
            format!("headless {}, on screen {}", ms(usage(&home, 3, &RUN).wall), ms(on_screen)),
        );
    }
    let Ok(reference) = std::env::var("CALLSCOPE_REFERENCE") else {
        return row("the official SDK", "CALLSCOPE_REFERENCE is not set, so left out");
    };
    let scenario = format!(
        "[[turn]]\ncode = '''\nfor n in range({ROUNDS}): await query({{'sql': f\"SELECT printf('%.*c', 9980, 'x') AS v, {{n}} AS n\"}})'''\n[[turn]]\ntext = 'Done.'"
    );
    let setup = Home::new();
    let server = Server::start(
        &mut setup
            .write("s.toml", scenario)
            .program("python3", &[&format!("{reference}/tools/strict_api.py"), "s.toml"]),
    );
    let home = shop(&server.url);
    let sdk = || {
        let mut program =
            home.program("python3", &[&format!("{reference}/tools/sdk_app.py"), "--result-bytes", "10000"]);
        Duration::from_secs_f64(
            Ran::of(&mut program).expect(0).stderr.rsplit(' ').next().unwrap().trim().parse().unwrap(),
        )
    };
    let ours = |more: &[&str]| usage(&home, 1, &[&RUN[..], more].concat()).cpu;
    let runs: Vec<_> = (0..9).map(|_| [ours(&[]), ours(&["--no-save"]), sdk()]).collect();
    let [saved, unsaved, sdk] = [0, 1, 2].map(|n| percentile(runs.iter().map(|run| run[n]).collect(), 50));
    for (what, ours) in [("CPU a round, 200 rounds of 10 kB", saved), ("  with --no-save", unsaved)] {
        row(
            what,
            format!("{}; Python SDK {}; ratio {:.3}", ms(ours / ROUNDS), ms(sdk / ROUNDS), ours.div_duration_f64(sdk)),
        );
    }
}
