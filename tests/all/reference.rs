//! Checks against things that are not ours: real recordings, an independent stand-in API, the official
//! SDK and the official MCP filesystem server. `.ci/run` provides them and runs these.

use std::path::{Path, PathBuf};

use callscope::{
    demo::Shop,
    logs::{Keep, Log},
    runtime::{Question, Replay, WhatIf},
    sandbox::{End, Runner},
    session::{Event, Session, ThreadId},
    wire::{Role, canonical},
};
use serde_json::{Value, json};

use crate::{
    live::{RESUME, RUN, shell_tool},
    support::{
        api::PYTHON,
        home::{Home, Ran, Server},
        pty::Term,
        rig::{ALLOW_ALL, Ui},
        *,
    },
};

fn reference(path: &str) -> String {
    format!("{}/{path}", std::env::var("CALLSCOPE_REFERENCE").expect("set by .ci/run"))
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

const DICE: &str = "captures/logs/event-jsonl/ptc-dice-stream.chunks.txt";

/// The stand-in API playing a scenario, and a home with tools for it.
fn stand_in(scenario: &str, config: &str) -> (Home, Server) {
    let mut home = Home::new();
    home.write("scenario.toml", scenario);
    let server = Server::start(
        &mut home.program("python3", &[&reference("tools/strict_api.py"), "scenario.toml", "--log", "api.log"]),
    );
    home.base_url.clone_from(&server.url);
    let tools = [
        shell_tool("query", r#"cat >> runs; echo '[{"total": 5}]' "#),
        shell_tool("refund", "cat >> runs; echo paid"),
        shell_tool("notify", "cat >> runs; echo told"),
    ];
    home.write("c.toml", format!("{config}\n{}", tools.concat()));
    (home, server)
}

fn scenario(name: &str) -> String {
    std::fs::read_to_string(reference(&format!("tools/scenarios/{name}.toml"))).unwrap()
}

/// The bodies that the stand-in got, none of which it refused.
fn accepted(home: &Home) -> Vec<String> {
    let entries =
        home.read("api.log").lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect::<Vec<_>>();
    entries
        .iter()
        .inspect(|entry| assert_ne!(entry["status"], 400, "{entry}"))
        .map(|entry| entry["body"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
#[ignore = "needs the reference material"]
fn the_dice_recording_shows_its_14_calls_and_is_reproduced() {
    let (home, dice) = (Home::new(), reference(DICE));
    let calls = home.run(&["calls", "--json", &dice]).json();
    assert_eq!(calls[1..].iter().map(|call| call["line"].as_u64().unwrap()).collect::<Vec<_>>(), [17, 18].repeat(7));
    let screen = Ui::new(Replay::open(Log::open(Path::new(&dice)).unwrap(), false).unwrap(), 160, 50).screen();
    ["Calls · 14", "17 rollDie", "18 rollDie", "×7", "DICE GAME"].into_iter().for_each(|part| has(&screen, part));

    let stdout = calls[0]["result"].as_str().unwrap();
    let rolls = stdout.lines().filter_map(|line| line.split_once("rolls: ")).map(|(_, roll)| roll);
    let settings: Vec<_> = calls[1..]
        .iter()
        .zip(rolls)
        .map(|(call, roll)| format!("--set={}={roll}", call["id"].as_str().unwrap()))
        .collect();
    let rerun = Ran::of(home.command(&["rerun", "--json", &dice]).args(settings)).expect(0).json().remove(0);
    assert_eq!(
        (&rerun["verdict"], rerun["stdout"].as_str(), rerun["calls"].as_array().unwrap().len()),
        (&json!("reproduced"), Some(stdout), 14)
    );

    // Given only the second request, the call that the real API made next is predicted.
    let pairs: Value =
        serde_json::from_slice(&std::fs::read(reference("captures/logs/http-log/ptc-two-exchanges.json")).unwrap())
            .unwrap();
    let predicted = home
        .write("request", pairs[1]["request"]["body"].to_string())
        .run(&["rerun", "--json", "request"])
        .json()
        .remove(0);
    assert_eq!(predicted["calls"][1]["input"], pairs[1]["response"]["body"]["content"][0]["input"]);
}

#[test]
#[ignore = "needs the reference material"]
fn every_recording_opens_and_no_accepted_request_gets_an_error() {
    let home = Home::new();
    for path in files_under(Path::new(&reference("captures"))) {
        let name = path.to_str().unwrap();
        if !(name.contains(".response.") || name.contains(".request.") || name.contains("/logs/"))
            || name.ends_with(".meta.json")
        {
            continue;
        }
        let mut ui = Ui::new(Replay::open(Log::open(&path).unwrap(), false).unwrap(), 130, 30);
        lacks(&ui.press("G k Enter Tab s Esc").screen(), "no messages");
        assert_eq!(home.run(&["stats", name]).expect(0).stderr, "");
        home.run(&["check", name]).expect(i32::from(name.contains("error-400") && name.contains("response")));
    }
}

#[test]
#[ignore = "needs the reference material"]
fn counts_agree_with_jq() {
    // Each distinct id of a response and of a client call, in JSON at any depth, also inside strings.
    const COUNT: &str = r#"def all: .. | ., (strings | select(test("^\\s*(event:|\\{\"(id|model|type)\")")) | splits("\n") | ltrimstr("data:") | fromjson? | all);
        [inputs | all | objects] | [(map(select(.type == "message" and .role == "assistant").id) | unique | length), (map(select(.type == "tool_use").id) | unique | length)]"#;
    const YAML_AS_JSON: &str = "import gzip, json, sys, yaml
yaml.SafeLoader.add_constructor('!binary', lambda loader, node: loader.construct_yaml_binary(node).decode())
print(json.dumps(yaml.safe_load(open(sys.argv[1])), default=lambda b: gzip.decompress(b).decode() if isinstance(b, bytes) else str(b)))";
    let home = Home::new();
    for path in files_under(Path::new(&reference("captures/logs")))
        .iter()
        .map(|path| path.to_str().unwrap())
        .filter(|path| !path.ends_with(".meta.json"))
    {
        let raw = std::fs::read_to_string(path).unwrap();
        let as_json = match path.rsplit('.').next().unwrap() {
            "yaml" | "yml" => Ran::of(&mut home.program("python3", &["-c", YAML_AS_JSON, path])).expect(0).stdout,
            "sse" => json!(raw).to_string(),
            _ => raw,
        };
        let counted = Ran::of(&mut home.write("log.json", as_json).program("jq", &["-nc", COUNT, "log.json"]))
            .expect(0)
            .json()
            .remove(0);
        let stats = home.run(&["stats", "--json", path]).json().remove(0);
        assert_eq!(json!([stats["responses"], stats["tool_calls"]]), counted, "{path}");
    }
}

#[test]
#[ignore = "needs the reference material"]
fn every_check_case_gets_its_finding() {
    let expected: serde_json::Map<String, Value> =
        serde_json::from_slice(&std::fs::read(reference("checks/expected.json")).unwrap()).unwrap();
    for (name, case) in expected {
        let found = Home::new().run(&["check", "--json", &reference(&format!("checks/{name}"))]).json();
        assert_eq!(
            found.first().map_or(json!([null, null]), |first| json!([first["rule"], first["at"]])),
            json!([case["fault"], case["at"]]),
            "{name}"
        );
        assert!(found.iter().all(|finding| finding["rule"] == case["fault"]), "{name}: {found:?}");
    }
}

#[test]
#[ignore = "needs the reference material"]
fn the_scenarios_play_headless() {
    for (name, status, said, runs) in
        [("regions", 0, "Top region: 서울 5 2", 6), ("bad-day", 0, "Done: 28", 2), ("cut-off", 1, "", 0)]
    {
        let (home, _server) = stand_in(&scenario(name), ALLOW_ALL);
        has(&home.run(&RUN).expect(status).stdout, said);
        assert_eq!(home.read("runs").lines().count(), runs);
        assert!(!accepted(&home).is_empty());
        assert_eq!(home.read("runs").contains("9007199254740995"), name == "bad-day");
    }
}

#[test]
#[ignore = "needs the reference material"]
fn on_screen_nothing_goes_before_approval_and_a_repeat_is_flagged() {
    let start = |home: &Home| Term::start(&home.command(&["run", "--config", "c.toml", "Go."]), 140, 40);
    let (home, _server) = stand_in(&scenario("regions"), "");
    let (mut term, typed) = (start(&home), r#"[ {"total": 1.50E+2, "é": "가\"" } ] "#);
    term.at_gate("may it run?", "a")
        .at_gate("send this result?", "r")
        .send(typed)
        .send("\x13")
        .wait_for("send this result? ●");
    assert_eq!(accepted(&home).len(), 1);
    term.at_gate("send this result?", "a")
        .at_gate("may it run?", "A")
        .send("3\x1b[C")
        .at_gate("Enter allows", "\r")
        .pass_gates("notify")
        .wait_for("Top region: 서울 150.0 2");
    has(&accepted(&home)[1], &json!(typed).to_string());

    let (home, _server) = stand_in(&scenario("too-slow"), "call_timeout = 5");
    let mut term = start(&home);
    term.at_gate("may it run?", "a")
        .wait_for("too late")
        .wait_until("the API's own deadline", |screen| {
            (0..15).any(|left| screen.contains(&format!("expires in 0:{left:02}")))
        })
        .at_gate("send this result?", "a")
        .wait_for("repeat: the same call");
    term.at_gate("may it run?", "o").at_gate("send this result?", "a").wait_for("Result: paid");
    assert_eq!((accepted(&home).len(), home.read("runs").lines().count()), (3, 1));

    let (home, _server) = stand_in(&scenario("bad-day"), "");
    start(&home).wait_for("answer within 4:2").wait_for("expires in 4:5");
}

#[test]
#[ignore = "needs the reference material"]
fn a_lost_reply_is_sent_again_or_gone_back_from() {
    let lost = |resend| {
        stand_in(
            &format!(
                "resend = '{resend}'\nfaults.2 = 'lost-reply'\n[[turn]]\ncode = 'print(await refund({{}}))'\n[[turn]]\ntext = 'Got {{stdout}}'"
            ),
            ALLOW_ALL,
        )
    };
    let (home, _server) = lost("replay");
    has(&home.run(&RUN).expect(0).stdout, "Got paid");
    let (home, _server) = lost("refuse");
    has(&home.run(&RUN).expect(1).stderr, "may have delivered");
    let mut term = Term::start(&home.command(&[RESUME[0], RESUME[2], RESUME[3]]), 140, 40);
    term.wait_for("go back to before the code")
        .send("B")
        .at_gate("may it run?", "o")
        .at_gate("send this result?", "a")
        .wait_for("Got paid");
    assert_eq!(home.read("runs"), "{}\n");
}

#[test]
#[ignore = "needs the reference material"]
fn the_official_filesystem_server_works() {
    let config = format!(
        "{ALLOW_ALL}[[rules]]\ntool = 'write_file'\nrun = 'deny'\n[mcp.files]\ncommand = ['mcp-server-filesystem', '.']"
    );
    let program =
        "print(await read_text_file({'path': 'note.txt'}), await write_file({'path': 'new.txt', 'content': 'x'}))";
    let (home, _server) = stand_in(&format!("[[turn]]\ncode = \"{program}\"\n[[turn]]\ntext = '{{stdout}}'"), &config);
    has(&home.write("note.txt", "안녕").run(&RUN).expect(0).stdout, "안녕");
    assert!(!home.path("new.txt").exists());
}

#[test]
#[ignore = "needs the reference material"]
fn the_official_sdk_runs_through_the_proxy_and_against_serve() {
    let app = reference("tools/sdk_app.py");
    for mode in [&[][..], &["--no-stream"]] {
        let (home, _server) = stand_in(&scenario("regions"), "");
        let with_app = |args: &[&str]| home.command(&[args, &["--", "python3", &app], mode].concat());
        let plain =
            Ran::of(&mut with_app(&["proxy", "--headless", "--record", "--session", "s.jsonl"])).expect(0).stdout;
        has(&plain, "Top region: Busan");
        assert_eq!(
            Ran::of(with_app(&["serve", "s.jsonl", "--match", "exact"]).env_remove("ANTHROPIC_API_KEY"))
                .expect(0)
                .stdout,
            plain
        );

        home.write("c.toml", "rules = [{tool = 'notify', run = 'deny'}]\n[default]\nrun = 'allow'\nsend = 'allow'");
        let denied = Ran::of(&mut with_app(&["proxy", "--headless", "--config", "c.toml"])).expect(1);
        lacks(&denied.stdout, "ran notify");

        let mut term = Term::start(&with_app(&["proxy"]), 140, 40);
        term.at_gate("may it run?", "a")
            .at_gate("send this result?", "r")
            .send("[{\"total\": 999}]\x13")
            .at_gate("send this result?", "a");
        term.at_gate("may it run?", "A")
            .send("3\x1b[C")
            .at_gate("Enter allows", "\r")
            .pass_gates("notify")
            .wait_for("Top region: 서울 999 2")
            .wait_for("program exited 0");
        assert!(accepted(&home).len() > 15);
    }
}

/// Whether every pause of a recorded program had a preview. Fails if any preview is wrong.
fn previews_come_true(journal: &Path, runner: &mut Runner) -> Result<(), String> {
    let log = Log::open(journal).unwrap();
    let (whole, mut session, mut outcome) = (log.load(Keep::InMemory).unwrap(), Session::default(), Ok(()));
    for record in log.records(Keep::InMemory).unwrap() {
        // Just before results are sent, they all wait at the send gate.
        let sends = matches!(&record.event, Event::Message(message) if message.role == Role::User);
        if let Some(&code) = session.thread(ThreadId(0)).open_server_calls.last().filter(|_| sends) {
            let preview =
                Question::new(&session, code, &WhatIf::default()).unwrap().answer(runner, &mut Default::default());
            let (known, output) = (session.children(code).len(), whole.output(code).unwrap());
            let message_of = |call| whole.blocks[whole.calls[call].block].message;
            let later = &whole.children(code)[known..];
            let came = later
                .iter()
                .take_while(|&&call| message_of(call) == message_of(later[0]))
                .map(|&call| (whole.name(call), canonical(&whole.input(call))));
            match &preview.run.end {
                End::Unsupported { reason } => outcome = Err(reason.clone()),
                end => {
                    assert_eq!(
                        preview.run.calls[known..]
                            .iter()
                            .map(|made| (&*made.name, canonical(&made.input)))
                            .collect::<Vec<_>>(),
                        came.collect::<Vec<_>>()
                    );
                    match end {
                        End::Raised { error, .. } => {
                            assert_eq!((&preview.run.stdout, error), (&output.stdout, &output.stderr))
                        }
                        End::Finished {} => assert_eq!((&preview.run.stdout, output.failed()), (&output.stdout, false)),
                        _ => assert!(output.stdout.starts_with(&preview.run.stdout) && !later.is_empty()),
                    }
                }
            }
        }
        session.apply(record);
    }
    assert!(session.totals.programmatic_calls > 0);
    outcome
}

#[test]
#[ignore = "needs the reference material"]
fn no_preview_is_wrong_and_nearly_every_deterministic_program_gets_one() {
    const PRELUDE: &str =
        "import asyncio, json\nasync def rows(sql):\n    return json.loads(await query({'sql': sql}))\n";
    let (mut runner, mut missing, mut deterministic) = (Runner::confined(&PYTHON).unwrap(), Vec::new(), 0);
    for program in include_str!("../fixtures/programs.txt").split("---\n") {
        eprintln!("{program}");
        let turns: String = format!("{PRELUDE}{program}")
            .split("# next block\n")
            .map(|code| format!("[[turn]]\ncode = {}\n", json!(code)))
            .collect();
        let (home, _server) = stand_in(&turns, "");
        home.write("c.toml", format!("{ALLOW_ALL}[tools.echo]\ncommand = ['cat']\n[tools.query]\nsqlite = 'shop.db'"));
        Shop::create_database(&home.path("shop.db")).unwrap();
        home.run(&RUN).expect(0);
        match (previews_come_true(&home.path("s.jsonl"), &mut runner), program.starts_with("# varies")) {
            (outcome, true) => assert!(outcome.is_err()),
            (outcome, false) => {
                deterministic += 1;
                missing.extend(outcome.err().map(|reason| format!("{reason}:\n{program}")));
            }
        }
    }
    println!(
        "{} of {deterministic} deterministic programs had a preview at every pause\n{}",
        deterministic - missing.len(),
        missing.join("\n")
    );
    assert!(deterministic >= 60 && missing.len() * 20 <= deterministic);
}
