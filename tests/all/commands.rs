//! The commands that print.

use callscope::demo::BUNDLED;
use serde_json::{Value, json};

use crate::{
    logs::{exchanges, transcript},
    support::{home::Home, *},
};

fn with_log(log: impl AsRef<[u8]>) -> Home {
    let home = Home::new();
    home.write("log", log);
    home
}

fn request(messages: &[Value]) -> String {
    let mut request = exchanges()[0].0.clone();
    request["messages"] = json!([&[message("user", &[text("Go.")])], messages].concat());
    request.to_string()
}

#[test]
fn calls_and_stats_have_their_documented_keys() {
    let home = with_log(exchanges()[1].0.to_string());
    let expected = json!({"id": "t", "type": "tool_use", "name": "query", "input": {"city": "서울"}, "caller": "s", "line": 1, "result": "sunny", "is_error": false, "status": "done"});
    assert_eq!(home.run(&["calls", "log", "--json"]).expect(0).json()[1], expected);
    has(&home.run(&["calls", "log"]).stdout, "└─ line 1  ✓ query");
    let stats = &with_log(exchanges()[0].1.to_string()).run(&["stats", "log", "--json"]).json()[0];
    assert_eq!(
        ["responses", "tool_calls", "programmatic_calls", "input_tokens", "cost_usd"]
            .map(|key| stats[key].as_f64().unwrap()),
        [1.0, 1.0, 1.0, 1000.0, 0.003]
    );
    has(&home.run(&["stats", "missing"]).expect(2).stderr, "cannot read missing");
}

#[test]
fn check_names_the_rule_and_the_place() {
    let (call, program) = (direct("t", "q", json!({})), [code("s", ""), from_code("s", "t", "q", json!({}))]);
    let (said, answered) =
        (|blocks: &[Value]| message("assistant", blocks), |blocks: &[Value]| message("user", blocks));
    let mut cached = result("t", "x");
    cached["cache_control"] = json!({"type": "ephemeral"});
    for (messages, rule, at, status) in [
        (
            vec![said(std::slice::from_ref(&call)), answered(&[text("x")])],
            "tool-use-without-result",
            "messages.1.content.0",
            1,
        ),
        (
            vec![said(&[call]), answered(&[text("x"), result("t", "x")])],
            "tool-result-not-first",
            "messages.2.content.1",
            1,
        ),
        (vec![said(&program[1..]), answered(&[result("t", "x")])], "caller-source-missing", "messages.1.content.0", 1),
        (
            vec![said(&program), answered(&[result("t", "x"), text("x")])],
            "text-with-programmatic-result",
            "messages.2.content.1",
            1,
        ),
        (vec![said(&program), answered(&[cached])], "cache-control-on-programmatic-block", "messages.2.content.0", 1),
        (
            vec![said(&program[..1]), answered(&[text("x")])],
            "server-tool-use-without-result",
            "messages.1.content.0",
            1,
        ),
        (
            vec![said(&[json!({"type": "text", "text": "x", "parsed_output": null})])],
            "extra-field",
            "messages.1.content.0",
            1,
        ),
        (
            vec![said(&[code("s", ""), output("s", "", "TimeoutError: late", 0)])],
            "hidden-timeout",
            "messages.1.content.1",
            0,
        ),
    ] {
        let found = with_log(request(&messages)).run(&["check", "--json", "log"]).expect(status).json();
        assert_eq!(
            found
                .iter()
                .map(|finding| (finding["rule"].as_str().unwrap(), finding["at"].as_str().unwrap()))
                .collect::<Vec<_>>(),
            [(rule, at)]
        );
    }
    has(&with_log(BUNDLED[2].1).run(&["check", "log"]).expect(0).stdout, "hidden-timeout");
    has(&with_log(BUNDLED[1].1).run(&["check", "log"]).expect(0).stdout, "no problems");
}

#[test]
fn grep_says_where_each_hit_is() {
    let home = with_log(lines(&transcript()));
    assert_eq!(home.run(&["grep", "-i", "EXIT", "log"]).expect(0).stdout, "log:5: tool_result b: exit 1\n");
    home.run(&["grep", "-F", "e.it", "log"]).expect(1);
    home.run(&["grep", "(", "log"]).expect(2);
    has(&with_log(exchanges()[1].0.to_string()).run(&["grep", "sunny", "log"]).stdout, "log:messages.2.content.0:");
}

#[test]
fn exports_leave_out_secrets_even_when_split_over_deltas() {
    let secrets =
        ["sk-ant-api03-abcdefghijklmnop", "ghp_abcdefghijklmnopqrstuvwxyz012345", "hunter2hunter2", "p4ssw0rd"];
    let said = format!(
        "{}\n{} \"password\": \"{}\" postgres://me:{}@db max_tokens=123456789",
        secrets[0], secrets[1], secrets[2], secrets[3]
    );
    let home = with_log(crate::logs::sse(&reply(&[text(&said)], "end_turn")));
    for format in ["md", "html", "session", "request"] {
        let exported = home.run(&["export", "log", "--format", format]).expect(0).stdout;
        secrets.iter().for_each(|secret| lacks(&exported, secret));
        has(&exported, "123456789");
        has(&home.run(&["export", "log", "--format", format, "--no-redact"]).stdout, secrets[0]);
        if matches!(format, "session" | "request") {
            assert_eq!(load(&exported).problem_count, 0);
        }
    }
}

#[test]
fn redaction_takes_the_whole_secret_and_nothing_else_however_deep_in_json() {
    let secret = [
        ("password=", "hunter22", " next"),
        ("Password: ", "Summer2024", "\nnext"),
        ("DB_PASSWORD=", "S3cret!Pass#99(x)", ""),
        ("{\"password\": \"", "it's Tr0ub\\\"4dor&3 é", "\", \"next\": 1}"),
        ("passwd = '", "correct horse", "'"),
        ("api_key=", "1234567890123456", ""),
        ("SECRET_KEY=", "abcd1234efgh5678", ""),
        ("API_KEY  = \"", "abcd1234efgh5678", "\""),
        ("redis://:", "s3cretpass99", "@cache:6379"),
        ("postgres://app:", "p4ss(w@rd)", "@db/x"),
        ("Authorization: Basic ", "dXNlcjpwYXNz", ""),
        ("Bearer ", "abc.def1.ghi", ""),
        ("\n", "sk-ant-api03-abcdefgh", "\n"),
        ("\t", "sk-proj-abcd1234efgh", ""),
        ("id", "AKIAABCDEFGHIJKLMNOP", ""),
        ("bot", "xoxb-abcdefghijkl", ""),
        ("key", "sk-ant-api03-abcdefgh", ""),
        ("key", "sk-abcdefghijklmnopqrstuvwxyzABCDEFGH", ""),
        ("KEY_", "sk-or-v1-abcd1234efgh", ""),
        ("Invalid token: api_key=\"", "abcd1234efgh5678", "\""),
        ("secret: password: ", "hunter2abc123", ""),
        ("\"token\": ", "abcd1234efgh5678", "(expired)"),
        ("connect(password=", "Tr0ub4dor&3", ",port=1)"),
        ("login(password=", "hunter22", "), then"),
    ];
    let harmless = r#"disk-or-memory-cache task-proj-overview.md token = tokenizer_v2.encode(x) max_tokens=123456789
        {"token":12345678} http://localhost:8080?to=a@b.c http://localhost:8080,bob@example.com Bearer authentication/authorization
        getpass("Password: ") input("Token: ").strip() or tokens[0]; print("password: " + pw + " ok") Client(api_key=keys[0], n=2)
        f(max_token=100,temperature=0) if token==tokens[0]: ?token=1&page=2&q=abc next_token: 2024-01-01 password=cfg[0]
        f"postgres://{user}:{pw}@{host}" password="${PW}" password:"#;
    let cases =
        secret.map(|(before, secret, after)| [secret, "[redacted]"].map(|middle| [before, middle, after].concat()));
    for [mut text, mut wanted] in cases.into_iter().chain([[harmless.to_owned(), harmless.to_owned()]]) {
        for _depth in 0..3 {
            assert_eq!(callscope::report::Privacy::Redacted.apply(&text), wanted);
            [text, wanted] = [text, wanted].map(|inner| json!([inner, 12_345_678, "x"]).to_string());
        }
    }
}

#[test]
fn exports_leave_out_what_was_edited_away_and_replay_the_same() {
    let home = with_log(BUNDLED[1].1);
    let export =
        |format, more: &[&str]| home.run(&[&["export", "log", "--format", format], more].concat()).expect(0).stdout;
    ["md", "html", "session", "request"].into_iter().for_each(|format| {
        lacks(&export(format, &[]).replace("\\\"", "\"").replace("&quot;", "\""), r#""days_late":12"#)
    });
    has(&export("md", &["--no-redact"]), r#""days_late":12"#);
    export("session", &["-o", "copy"]);
    export("request", &["-o", "next"]);
    assert_eq!(home.run(&["calls", "copy"]).stdout, home.run(&["calls", "log"]).stdout);
    home.run(&["check", "next"]).expect(0);
    has(&home.run(&["export", "log", "--format", "md", "-o", "log"]).expect(2).stderr, "the log itself");
}

#[test]
fn a_copy_of_a_log_without_results_lists_the_same_calls() {
    let home = with_log(exchanges().map(|(_, response)| crate::logs::sse(&response)).concat());
    home.run(&["export", "log", "--format", "session", "-o", "copy"]).expect(0);
    assert_eq!(home.run(&["calls", "copy"]).stdout, home.run(&["calls", "log"]).stdout);
}

#[test]
fn log_text_stays_text_in_every_output() {
    let nasty = &format!(
        "{} <script>x</script> [a](javascript:x) ![b](https://example.invalid/i) \x1b[2J\u{9b}\u{202e}\n```\n",
        home::KEY
    );
    let home = with_log(
        reply(&[text(nasty), code(nasty, nasty), from_code(nasty, "t", nasty, json!({nasty: nasty}))], "tool_use")
            .to_string(),
    );
    let page = home.run(&["export", "log", "--format", "html"]).stdout;
    ["<script", "href=\"javascript", "<img"].into_iter().for_each(|active| lacks(&page, active));
    let markdown = home.run(&["export", "log", "--format", "md"]).stdout;
    assert!(
        pulldown_cmark::Parser::new(&markdown)
            .all(|event| !matches!(event, pulldown_cmark::Event::Html(_) | pulldown_cmark::Event::InlineHtml(_)))
    );
    for args in [
        &["calls", "log"][..],
        &["calls", "log", "--json"],
        &["grep", "script", "log"],
        &["tools", "--against", "log"],
        &["rerun", "log"],
        &["rerun", "log", "--json"],
        &["grep", "script", "log", "--json"],
        &["tools", "--against", "log", "--json"],
        &["export", "log", "--no-redact", "--format", "md"],
        &["export", "log", "--no-redact", "--format", "html"],
        &["export", "log", "--no-redact", "--format", "session"],
        &["export", "log", "--no-redact", "--format", "request"],
    ] {
        let printed = home.run(args).expect(0).stdout;
        assert!(!printed.contains(['\x1b', '\u{9b}', '\u{202e}']) && !printed.contains(home::KEY), "{args:?}");
    }
}

#[test]
fn tools_lists_weaknesses_and_dry_runs_the_rules() {
    let home = with_log(BUNDLED[0].1);
    home.write("c.toml", "[tools.refund]\n[[rules]]\ntool = 'refund'\ninput = {amount = {lt = 50000}}\nrun = 'allow'");
    let listed = home.run(&["tools", "--config", "c.toml"]).expect(0).stdout;
    ["weak: no description", "weak: no stated output format", "rule 1 (refund): run allow"]
        .into_iter()
        .for_each(|part| has(&listed, part));
    let verdicts = home.run(&["tools", "--config", "c.toml", "--against", "log", "--json"]).json();
    assert_eq!(
        verdicts
            .iter()
            .filter(|call| call["name"] == "refund")
            .map(|call| call["run"].as_str().unwrap())
            .collect::<Vec<_>>(),
        ["allow", "ask", "allow"]
    );
}

#[test]
fn init_completions_and_the_man_page() {
    let home = Home::new();
    has(&home.run(&["init"]).expect(0).stdout, "callscope run --config callscope.toml");
    assert_eq!(home.run(&["tools", "--config", "callscope.toml"]).expect(0).stderr, "");
    home.run(&["init"]).expect(2);
    has(&home.run(&["completions", "bash"]).expect(0).stdout, "--mcp-config");
    has(&home.run(&["man"]).expect(0).stdout, ".SH \"CALLSCOPE PROXY\"");
}

#[test]
fn grep_finds_a_word_on_a_damaged_line() {
    let [whole, torn] = ["hay", "a needle here"].map(|said| transcript_line(1, None, text(said)).to_string());
    let home = with_log(format!("{whole}\n{}\n", &torn[..torn.find(" here").unwrap()]));
    has(&home.run(&["grep", "needle", "log"]).expect(0).stdout, "log:2: damaged_line:");
}
