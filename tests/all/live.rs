//! The real binary, headless, against the scripted API.

use axum::{http::StatusCode, response::IntoResponse};
use callscope::demo::Shop;
use serde_json::{Value, json};

use crate::support::{
    api::{Api, calls, runs, stream},
    home::{Home, KEY, Ran, eventually},
    rig::ALLOW_ALL,
    *,
};

pub const RUN: [&str; 7] = ["run", "--headless", "--config", "c.toml", "--session", "s.jsonl", "Go."];
pub const RESUME: [&str; 4] = ["resume", "--headless", "--config", "c.toml"];

pub fn home(api: &Api, config: &str) -> Home {
    let home = Home::with_api(&api.url);
    home.write("c.toml", config);
    home
}

pub fn shell_tool(name: &str, script: &str) -> String {
    format!("[tools.{name}]\ndescription = 'Returns text.'\ncommand = ['sh', '-c', '''{script}''']\n")
}

/// What one direct call of a shell script is answered with.
fn answer_of(script: &str, extra: &str) -> String {
    let api = Api::playing(calls(&[("tool", json!({"id": 9_007_199_254_740_995_u64}))]));
    let home = home(&api, &format!("{ALLOW_ALL}{}{extra}", shell_tool("tool", script)));
    home.run(&RUN);
    let journal = home.read("s.jsonl");
    lacks(&(journal.clone() + &api.bodies().concat()), KEY);
    let session = load(&journal);
    session.latest_result(session.calls.indexes().next().unwrap()).unwrap().text.to_string()
}

pub fn is_alive(pid: &str) -> bool {
    let state = Ran::of(std::process::Command::new("ps").args(["-o", "stat=", "-p", pid.trim()])).stdout;
    !state.is_empty() && !state.starts_with('Z')
}

#[test]
fn rules_decide_and_the_answer_goes_to_stdout() {
    let api = Api::playing(runs(
        "import asyncio\nprint(await asyncio.gather(query({'sql': 'SELECT item FROM orders WHERE days_late = 9'}), refund({'order': 'VIP-1'})))",
    ));
    let rule = "[[rules]]\ntool = 'refund'\nrun = 'deny'\nreason = 'No.'\n[[rules]]\ntool = 'typo'\nrun = 'deny'\n";
    let home = home(
        &api,
        &format!("{ALLOW_ALL}[tools.query]\nsqlite = 'shop.db'\n{}{rule}", shell_tool("refund", "touch ran")),
    );
    Shop::create_database(&home.path("shop.db")).unwrap();
    let ran = home.run(&RUN).expect(0);
    assert_eq!(ran.stdout, "Done: ['[{\"item\":\"모카 포트\"}]', 'No.']\n");
    has(&ran.stderr, r#"denied refund {"order":"VIP-1"} by rule 1 (refund)"#);
    has(&ran.stderr, "rule 2 (typo) names no known tool");
    assert!(!home.path("ran").exists());
    has(api.first_request()["tools"][1]["description"].as_str().unwrap(), "CREATE TABLE orders");
    assert_eq!(api.first_header("x-api-key").as_deref(), Some(KEY));
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::PermissionsExt::mode(&home.path("s.jsonl").metadata().unwrap().permissions()) & 0o777,
        0o600
    );
}

#[test]
fn a_call_that_needs_a_person_ends_with_status_3_and_can_be_resumed() {
    let api = Api::playing(runs("print(await refund({}))"));
    let tool = shell_tool("refund", "echo ran >> runs; echo paid");
    let home = home(&api, &tool);
    has(&home.run(&RUN).expect(3).stderr, "callscope resume");
    has(&home.run(&RUN).expect(2).stderr, "already exists");
    home.write("c.toml", format!("{ALLOW_ALL}{tool}[tools.added]\n")).write("copy.jsonl", home.read("s.jsonl"));
    has(&home.run(&[&RESUME[..], &["copy.jsonl"]].concat()).expect(3).stderr, "written elsewhere");
    assert_eq!((&*home.run(&RESUME).expect(0).stdout, &*home.read("runs")), ("Done: paid\n", "ran\n"));
    lacks(&api.bodies()[1], "added");
}

#[test]
fn a_command_tool_gets_exact_input_and_no_credential() {
    assert_eq!(answer_of("cat", ""), r#"{"id":9007199254740995}"#);
    assert_eq!(
        answer_of("echo ${ANTHROPIC_API_KEY:-none} $EXTRA ${CALLSCOPE_CALL_ID%%_*}", "env = {EXTRA = '${UNSET:-x}'}"),
        "none x toolu"
    );
    assert_eq!(answer_of("echo sk-ant-dummy-0123456789''abcdef", ""), "[redacted]");
}

#[test]
fn a_failing_tool_always_says_something_and_large_output_is_refused_whole() {
    has(&answer_of("exit 7", ""), "exit status 7");
    assert_eq!(answer_of("echo out; echo err >&2; exit 1", ""), "out\nerr");
    has(&answer_of("yes", ""), "over the limit of 8 MiB");
    has(&answer_of("printf '\\377' ", ""), "not UTF-8");
    assert_eq!(answer_of("sleep 600 & echo quick", ""), "quick");
    let detached = "python3 -c 'import subprocess; subprocess.Popen([\"sleep\", \"9\"], start_new_session=True)'";
    assert_eq!(answer_of(&format!("{detached}; echo started"), "timeout = 8"), "started");
    for after in [(16 << 10) - 9, (20 << 10) - 9] {
        let script = format!("printf 'sk-ant-dummy-0123456789''abcdef%0{after}d' 7 >&2; exit 1");
        let answer = answer_of(&script, "");
        assert!(answer.ends_with("007") && !answer.contains("abcdef"), "{}", &answer[..60]);
    }
    let noisy = answer_of("seq 99999 >&2; echo the cause >&2; exit 1", "");
    assert!(noisy.starts_with("[the start of stderr is left out]") && noisy.ends_with("99999\nthe cause"), "{noisy}");
}

#[test]
fn a_timeout_or_our_death_ends_the_whole_process_group() {
    let api = Api::playing(calls(&[("tool", json!({}))]));
    for timeout in ["timeout = 1", ""] {
        let home =
            home(&api, &format!("{ALLOW_ALL}{}{timeout}", shell_tool("tool", "sleep 600 & echo $! > pid; wait")));
        let mut child =
            home.command(&RUN).stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null()).spawn().unwrap();
        eventually("the tool started", || home.read("pid").ends_with('\n'));
        if timeout.is_empty() {
            has(&home.run(&RESUME).expect(2).stderr, "another callscope is writing");
            child.kill().unwrap();
        }
        child.wait().unwrap();
        eventually("the tool's own child ended", || !is_alive(&home.read("pid")));
        has(&home.run(&RESUME).stderr, "outcome unknown");
        assert_eq!(home.read("s.jsonl").contains("timed_out"), !timeout.is_empty());
    }
}

#[test]
fn sqlite_cannot_write() {
    let statements = [
        "DELETE FROM orders",
        "ATTACH 'new.db' AS new",
        "VACUUM INTO 'new.db'",
        "PRAGMA user_version = 1",
        "CREATE TEMP TABLE t (a)",
        "SELECT 1; DELETE FROM orders",
        "SELECT 1 AS a, 2 AS a, x'00' AS a_2, -1e999 AS b",
    ];
    let api = Api::playing(calls(&statements.map(|sql| ("query", json!({"sql": sql})))));
    let home = home(&api, &format!("{ALLOW_ALL}[tools.query]\nsqlite = 'shop.db'"));
    Shop::create_database(&home.path("shop.db")).unwrap();
    let before = home.read("shop.db");
    let answer = home.run(&RUN).expect(0).stdout;
    assert_eq!(answer.matches("SQLite (read-only)").count(), 6, "{answer}");
    has(&answer, r#"[{"a":1,"a_3":2,"a_2":"AA==","b":-9e999}]"#);
    assert!(home.read("shop.db") == before && !home.path("new.db").exists());
}

#[test]
fn sqlite_reads_a_file_that_has_taken_the_place_of_its_own() {
    let count = "print(await query({'sql': 'SELECT count(*) > 0 AS any FROM sqlite_schema'}))";
    let api = Api::playing(runs(&format!("{count}\nawait replace({{}})\n{count}")));
    let replace = shell_tool("replace", "mv new.db shop.db");
    let home = home(&api, &format!("{ALLOW_ALL}[tools.query]\nsqlite = 'shop.db'\n{replace}"));
    Shop::create_database(&home.write("shop.db", "").path("new.db")).unwrap();
    has(&home.run(&RUN).expect(0).stdout, "[{\"any\":0}]\n[{\"any\":1}]");
}

#[test]
fn cut_streams_are_retried_and_their_calls_never_run() {
    let broken = concat!(
        "data: {\"type\":\"message_start\",\"message\":{\"id\":\"m\",\"content\":[",
        r#"{"type":"tool_use","id":"x","name":"tool","input":{"broken":1}}]}}"#,
        "\n\n"
    );
    let fault = move |number| match number {
        1 => Some(stream(broken)),
        2 => Some((StatusCode::TOO_MANY_REQUESTS, [("retry-after-ms", "1")], "slow down").into_response()),
        _ => None,
    };
    let api = Api::with_faults(calls(&[("tool", json!({}))]), fault);
    let home = home(&api, &format!("{ALLOW_ALL}{}", shell_tool("tool", "cat >> runs")));
    home.run(&RUN).expect(0);
    assert_eq!((&*home.read("runs"), api.bodies().len()), ("{}\n", 4));
}

#[test]
fn errors_say_what_to_do_follow_no_redirect_and_hide_the_key() {
    for (status, advice) in [(401, "Check ANTHROPIC_API_KEY"), (307, "Redirects are not followed")] {
        let api = Api::with_faults(calls(&[]), move |_| {
            Some(
                (
                    StatusCode::from_u16(status).unwrap(),
                    [("location", "/v1/messages")],
                    format!("bad key {KEY}\x1b[2J"),
                )
                    .into_response(),
            )
        });
        let home = home(&api, "");
        let stderr = home.run(&RUN).expect(1).stderr;
        has(&stderr, advice);
        has(&stderr, "bad key [redacted]‹ESC›");
        lacks(&home.read("s.jsonl"), KEY);
        assert_eq!(api.bodies().len(), 1);
    }
    has(
        &Ran::of(Home::new().command(&["run", "Hi"]).env_remove("ANTHROPIC_API_KEY")).expect(2).stderr,
        "callscope demo",
    );
}

#[test]
fn each_code_execution_version_is_declared_as_the_api_wants() {
    for (setting, version, beta) in [
        ("'20260521'", Some("code_execution_20260521"), None),
        ("'20250825'", Some("code_execution_20250825"), Some("advanced-tool-use-2025-11-20")),
        ("false", None, None),
    ] {
        let api = Api::playing(calls(&[]));
        home(&api, &format!("code_execution = {setting}\nrequest.max_tokens = 7\n[tools.ask]")).run(&RUN).expect(0);
        let request = api.first_request();
        let tools = request["tools"].as_array().unwrap();
        assert_eq!(
            (
                tools[0]["type"].as_str(),
                tools.last().unwrap()["allowed_callers"][0].as_str(),
                api.first_header("anthropic-beta").as_deref()
            ),
            (version, version, beta)
        );
        assert_eq!(request["max_tokens"], 7);
    }
}

#[test]
fn settings_that_cannot_work_are_caught_before_the_first_request() {
    let api = Api::playing(calls(&[]));
    for (config, cause) in [
        ("[tools.a]\nstrict = true", "strict"),
        ("request.tool_choice = {type = 'tool', name = 'a'}\n[tools.a]", "forces a tool"),
        ("request.tool_choice = {type = 'any'}\n[tools.a]", "forces a tool"),
        ("request.tool_choice = {type = 'auto', disable_parallel_tool_use = true}\n[tools.a]", "disable_parallel"),
        ("[tools.a]\ninput_schema = {type = 'object', properties = {next = {'$ref' = '#'}}}", "recursive"),
        ("model = 'claude-haiku-4-5'\n[tools.a]", "cannot call tools from code"),
        ("\n\n[tools.a]\ncomand = ['x']", "c.toml, line 4: unknown field `comand`"),
        ("[[rules]]\ntool = 'a'\ninput = {n = {below = 1}}\nrun = 'allow'", "line 3: unknown test `below`"),
        ("[tools.a]\ncommand = ['x']\nenv = {KEY = '${ANTHROPIC_API_KEY}'}", "tools never get those"),
        ("\nbetas = ['한']", "line 2: a beta's name"),
        ("[[rules]]\ntool = 'a'\ninput = {day = 2027-01-02}\nrun = 'deny'", "line 3: JSON has no dates"),
        ("request.metadata = {at = [10:00:00]}", "line 1: JSON has no dates"),
        ("limits.cost_usd = nan", "0 or more"),
        ("limits.cost_usd = inf\nrequest.temperature = inf", "line 2: JSON has no"),
        ("limits.cost_usd = -1", "0 or more"),
        ("[mcp.s]\ncommand = ['x']\ncallers = []", "`callers` is empty"),
        (&"#".repeat((4 << 20) + 1), "over the limit of 4 MiB"),
        (&"é".repeat(3 << 20), "over the limit of 4 MiB"),
    ] {
        has(&home(&api, config).run(&RUN).expect(2).stderr, cause);
    }
    assert!(api.bodies().is_empty());
    has(&home(&api, "model = 'claude-next'").run(&RUN).expect(0).stderr, "cost limit cannot be enforced");
}

#[test]
fn a_config_in_the_working_folder_is_only_mentioned() {
    let api = Api::playing(calls(&[]));
    let home = Home::with_api(&api.url);
    home.write("callscope.toml", "[mcp.x]\ncommand = ['touch', 'started']")
        .write(".config/callscope/config.toml", "\u{feff}system = '''a\r\n가'''\r\n");
    has(&home.run(&["run", "--headless", "--no-save", "Hi"]).expect(0).stderr, "--config callscope.toml");
    assert!(!home.path("started").exists() && !home.path(".local").exists());
    assert_eq!(api.first_request()["system"], "a\n가");
}

#[test]
fn a_named_config_replaces_server_tools_by_name_and_adds_betas() {
    let api = Api::playing(calls(&[]));
    let config = |uses| {
        format!(
            "betas = ['both', 'only{uses}']\nserver_tools = [{{type = 'web_search_20250305', name = 'web_search', max_uses = {uses}}}]"
        )
    };
    home(&api, &config(2)).write(".config/callscope/config.toml", config(1)).run(&RUN).expect(0);
    assert_eq!(api.first_request()["tools"][1]["max_uses"], 2);
    assert_eq!(api.first_header("anthropic-beta").unwrap(), "only1,both,only2");
}

#[test]
fn a_fork_leaves_the_original_alone_and_repeats_nothing_unasked() {
    let api = Api::playing(runs("print(await refund({}))"));
    let home = home(&api, &format!("{ALLOW_ALL}{}", shell_tool("refund", "echo ran >> runs")));
    home.run(&RUN).expect(0);
    let (original, call) =
        (home.read("s.jsonl"), home.run(&["calls", "--json", "s.jsonl"]).json()[1]["id"].as_str().unwrap().to_owned());
    let fork = |at: &str, more: &[&str]| {
        home.run(&[&["fork", "s.jsonl", "--at", at, "--headless", "--config", "c.toml"], more].concat())
    };
    has(&fork(&call, &[]).expect(3).stderr, "repeat");
    assert_eq!(api.bodies()[2], api.bodies()[0]);
    fork("prompt:1", &["Otherwise."]).expect(3);
    assert_eq!(api.bodies()[3], api.bodies()[0].replace("Go.", "Otherwise."));
    fork("prompt:1", &["--session", "fork.jsonl"]).expect(3);
    has(
        &home.run(&["fork", "fork.jsonl", "--at", "prompt:1", "--headless", "--config", "c.toml"]).expect(3).stderr,
        "repeat",
    );
    fork("prompt:1", &["--session", "other.jsonl", "Otherwise."]).expect(3);
    home.run(&["fork", "other.jsonl", "--at", "prompt:1", "--headless", "--config", "c.toml"]).expect(3);
    lacks(api.bodies().last().unwrap(), "Go.");
    has(&fork("nowhere", &[]).expect(2).stderr, "no such point");
    assert_eq!((home.read("s.jsonl"), &*home.read("runs")), (original, "ran\n"));
}

/// The status of a headless fork of these messages, its stderr, and the history of its first request.
fn forked(messages: &[Value], more: &[&str]) -> (i32, String, Option<Value>) {
    let api = crate::proxy::answers_ok();
    let home = home(&api, ALLOW_ALL);
    let ran = home
        .write("log", lines(messages))
        .run(&[&["fork", "log", "--headless", "--config", "c.toml", "--at"], more].concat());
    (ran.status, ran.stderr, (!api.bodies().is_empty()).then(|| api.first_request()["messages"].take()))
}

#[test]
fn a_fork_at_a_prompt_keeps_its_images_and_documents() {
    let document = json!({"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "Terms"}});
    for blocks in [
        vec![text("Read"), document.clone(), text("this.")],
        vec![document.clone(), text("Why?")],
        vec![document.clone()],
    ] {
        let log = [message("user", &blocks), reply(&[text("No.")], "end_turn")];
        assert_eq!(forked(&log, &["prompt:1"]).2.unwrap(), json!([log[0]]));
        assert_eq!(
            forked(&log, &["prompt:1", "New"]).2.unwrap(),
            json!([message("user", &[document.clone(), text("New")])])
        );
    }
}

#[test]
fn a_fork_at_a_response_or_a_direct_call_sends_nothing_that_came_later() {
    let (prompt, call) = (message("user", &[text("Go.")]), direct("d", "query", json!({})));
    let log = [
        prompt,
        reply(&[call], "tool_use"),
        message("user", &[result("d", "old")]),
        reply(&[text("Later.")], "end_turn"),
    ];
    assert_eq!(forked(&log, &[log[1]["id"].as_str().unwrap()]).2.unwrap(), json!([log[0]]));
    let history = forked(&log, &[log[3]["id"].as_str().unwrap()]).2.unwrap();
    assert_eq!((history.as_array().unwrap().len(), &history[2]), (3, &log[2]));
    let (status, stderr, sent) = forked(&log, &["d"]);
    has(&stderr, "whether to send the result of query");
    assert_eq!((status, sent), (3, None));
}

#[test]
fn a_request_that_the_api_would_refuse_is_not_sent() {
    let answer = || reply(&[text("Yes?")], "end_turn");
    let log = [
        message("user", &[text("Go.")]),
        answer(),
        message("user", &[result("gone", "1")]),
        answer(),
        message("user", &[text("On.")]),
    ];
    let (status, stderr, sent) = forked(&log, &["prompt:2"]);
    has(&stderr, "Not sent");
    has(&stderr, "unexpected-tool-use-id");
    assert_eq!((status, sent), (1, None));
}

#[test]
fn a_request_that_grew_over_many_rounds_equals_one_written_afresh() {
    let api = Api::playing(runs("for n in range(4): print(await echo({'n': n}))"));
    let home = home(&api, &format!("{ALLOW_ALL}{}", shell_tool("echo", "cat")));
    home.run(&RUN).expect(0);
    let (journal, mut afresh) = (home.read("s.jsonl"), Vec::new());
    let before_last_reply = &journal[..journal.trim_end().rfind('\n').unwrap()];
    load(before_last_reply).write_request(callscope::engine::MAIN, true, &mut afresh);
    assert_eq!((api.bodies().len(), api.bodies().pop().unwrap().into_bytes()), (5, afresh));
}

#[test]
fn a_torn_last_line_costs_only_itself_on_resume() {
    let api = Api::playing(runs("print(await refund({}))"));
    let tool = shell_tool("refund", "echo paid");
    let home = home(&api, &tool);
    home.run(&RUN).expect(3);
    home.write("s.jsonl", home.read("s.jsonl") + r#"{"at":"2027-"#).write("c.toml", format!("{ALLOW_ALL}{tool}"));
    assert_eq!(home.run(&RESUME).expect(0).stdout, "Done: paid\n");
    has(&home.read("s.jsonl"), "{\"at\":\"2027-\n{");
    assert_eq!(load(&home.read("s.jsonl")).problem_count, 1);
}

#[test]
fn a_conversation_past_the_apis_limit_is_not_sent() {
    let (status, stderr, sent) = forked(&[message("user", &[text(&"x".repeat(32 << 20))])], &["prompt:1"]);
    has(&stderr, "over the API's limit of 32 MiB");
    assert_eq!((status, sent), (1, None));
}

#[test]
fn a_fork_drops_every_field_that_an_sdk_added() {
    let (mut said, mut call) = (text("Hm."), direct("d", "query", json!({"parsed": 1})));
    let plain = message("assistant", &[said.clone(), call.clone()]);
    (said["parsed"], said["parsed_output"], call["__json_buf"]) = (1.into(), 2.into(), "{}".into());
    let (prompt, answer) = (message("user", &[text("Go.")]), message("user", &[result("d", "1")]));
    let log =
        [prompt.clone(), message("assistant", &[said, call]), answer, reply(&[text("Done.")], "end_turn"), prompt];
    assert_eq!(forked(&log, &["prompt:2"]).2.unwrap()[1], plain);
}

#[test]
fn an_error_page_that_is_not_utf8_is_still_told() {
    let page = || (StatusCode::FORBIDDEN, &b"Acc\xe8s refus\xe9 by the gateway"[..]).into_response();
    let api = Api::with_faults(calls(&[]), move |_| Some(page()));
    has(&home(&api, "").run(&RUN).expect(1).stderr, "by the gateway");
}
