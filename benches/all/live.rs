//! Live sessions. The comparison with the official SDK needs `CALLSCOPE_REFERENCE`, as `.ci/run` sets it.

use std::{
    io::{BufRead, BufReader, IoSlice, Read, Write},
    net::TcpStream,
    time::Duration,
};

use callscope::{
    demo::Shop,
    wire::{Raw, RawExt},
};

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

/// The machine's limit: the CPU of the same requests, journal writes and syncs, with no tool, gate or HTTP library.
fn bare_loop(home: &Home) -> Duration {
    let (padding, before) = ("x".repeat(21_000), cpu_used(libc::RUSAGE_THREAD));
    let mut journal = std::fs::File::create(home.path("bare")).unwrap();
    let mut save = |bytes| journal.write_all(&padding.as_bytes()[..bytes]).and_then(|()| journal.sync_data()).unwrap();
    let mut socket = BufReader::new(TcpStream::connect(home.base_url.trim_start_matches("http://")).unwrap());
    socket.get_ref().set_nodelay(true).unwrap();
    let tools = r#"[{"type":"code_execution_20260120","name":"code_execution"},{"name":"query","input_schema":{"type":"object"},"allowed_callers":["code_execution_20260120"]}]"#;
    let mut body = format!(
        r#"{{"model":"claude-sonnet-5-5","max_tokens":99,"tools":{tools},"messages":[{{"role":"user","content":"Go."}}"#
    );
    let mut end = "]}".to_owned();
    for _ in 0..ROUNDS {
        save(20_500);
        let head = format!(
            "POST /v1/messages HTTP/1.1\r\nx-api-key: x\r\nanthropic-version: 2023-06-01\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n",
            body.len() + end.len()
        );
        let parts = [&head, &body, &end].map(|part| IoSlice::new(part.as_bytes()));
        assert_eq!(socket.get_mut().write_vectored(&parts).unwrap(), head.len() + body.len() + end.len());
        let headers: Vec<_> = (&mut socket).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let length = headers.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
        let reply = std::io::read_to_string((&mut socket).take(length.unwrap())).unwrap();
        save(800);
        let [content, container] = serde_json::from_str::<&Raw>(&reply)
            .unwrap()
            .pick(["content", "container"])
            .map(|field| field.expect(&reply));
        let id = content.items().last().unwrap().field("id").unwrap();
        body += &format!(
            r#",{{"role":"assistant","content":{content}}},{{"role":"user","content":[{{"type":"tool_result","tool_use_id":{id},"content":""#
        );
        body.extend([&padding[..10_000], "\"}]}"]);
        end = format!(r#"],"container":{}}}"#, container.field("id").unwrap());
    }
    cpu_used(libc::RUSAGE_THREAD) - before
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
    let runs: Vec<_> = (0..15).map(|_| [ours(&[]), ours(&["--no-save"]), bare_loop(&home), sdk()]).collect();
    let [saved, unsaved, bare, sdk] = [0, 1, 2, 3].map(|n| percentile(runs.iter().map(|run| run[n]).collect(), 50));
    for (what, ours) in [
        ("CPU a round, 200 rounds of 10 kB", saved),
        ("  with --no-save", unsaved),
        ("  a bare loop, same writes and syncs", bare),
    ] {
        row(
            what,
            format!("{}; Python SDK {}; ratio {:.3}", ms(ours / ROUNDS), ms(sdk / ROUNDS), ours.div_duration_f64(sdk)),
        );
    }
}
