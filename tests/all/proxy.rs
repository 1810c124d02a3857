//! The proxy, with a small client of our own as the user's program.

use std::time::{Duration, Instant};

use axum::response::IntoResponse;
use callscope::{net::Pace, wire::Reply};
use futures_util::StreamExt;
use serde_json::{Value, json};

use crate::{
    live::home,
    support::{
        api::{Api, calls, runs, stream},
        home::{Home, KEY, Server, eventually},
        pty::Term,
        rig::ALLOW_ALL,
        *,
    },
};

const TWO_QUERIES: &str = "print(await query({'n': 1}), await query({'n': 2}))";

pub struct Client<'a> {
    pub api: &'a Api,
    pub url: String,
}

type Answer = tokio::task::JoinHandle<(u16, String)>;

impl Client<'_> {
    pub fn start(&self, path: &str, body: impl Into<reqwest::Body>, headers: &[(&str, &str)]) -> Answer {
        let url: reqwest::Url = format!("{}{path}", self.url).parse().unwrap();
        let request = callscope::net::http_client(&url).unwrap().post(url).header("x-api-key", KEY).body(body);
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        self.api.runtime.spawn(async {
            let response = request.timeout(Duration::from_secs(60)).send().await.unwrap();
            (response.status().as_u16(), response.text().await.unwrap())
        })
    }

    pub fn wait(&self, answer: Answer) -> (u16, String) {
        self.api.runtime.block_on(answer).unwrap()
    }

    fn ask(&self, request: &Value) -> Answer {
        self.start("/v1/messages", request.to_string(), &[])
    }

    pub fn post(&self, request: &Value) -> (u16, String) {
        self.wait(self.ask(request))
    }
}

fn first_request(stream: bool) -> Value {
    let tools = json!([{"type": "code_execution_20260120", "name": "code_execution"}, {"name": "query", "input_schema": {"type": "object"}, "allowed_callers": ["code_execution_20260120"]}]);
    json!({"model": "claude-sonnet-5-5", "max_tokens": 9, "stream": stream, "tools": tools, "messages": [{"role": "user", "content": "Go."}]})
}

/// Adds a response to the request, and answers its calls with `text`.
fn go_on(request: &mut Value, (status, body): (u16, String), text: &str) {
    assert_eq!(status, 200, "{body}");
    let reply =
        Reply::of_stream(&body).unwrap_or_else(|| Reply::of(&callscope::wire::Json::parse(&body).unwrap()).unwrap());
    let content: Vec<Value> =
        reply.content.iter().map(|block| serde_json::from_str(block.inline().unwrap().get()).unwrap()).collect();
    let results: Vec<_> = content
        .iter()
        .filter(|block| block["type"] == "tool_use")
        .map(|call| result(call["id"].as_str().unwrap(), text))
        .collect();
    request["container"] = reply.info.container.map(|container| container.id).into();
    request["messages"].as_array_mut().unwrap().extend([message("assistant", &content), message("user", &results)]);
}

pub fn headless(home: &Home, more: &[&str]) -> Server {
    Server::start(
        home.command(
            &[&["proxy", "--headless", "--port", "0", "--config", "c.toml", "--session", "s.jsonl"], more].concat(),
        )
        .stderr(std::process::Stdio::null()),
    )
}

fn on_screen(home: &Home) -> (Term, String) {
    let mut term =
        Term::start(&home.command(&["proxy", "--port", "0", "--config", "c.toml", "--session", "s.jsonl"]), 130, 40);
    let screen = term.wait_for("? help").screen();
    (term, screen.split("ANTHROPIC_BASE_URL=").nth(1).unwrap().split_whitespace().next().unwrap().to_owned())
}

#[test]
fn untouched_traffic_passes_byte_for_byte() {
    const EVENTS: &str = ": hello\n\nevent: message_start\ndata: {\"type\":\"message_start\",\"message\":{\"id\":\"m\",\"content\":[{\"type\":\"future\"}],\"stop_reason\":\"end_turn\"}}  \n\ndata: {\"type\":\"message_stop\"}\n\n";
    let api = Api::with_faults(calls(&[]), |number| (number % 2 == 1).then(|| stream(EVENTS)));
    for mode in [&["--record"][..], &[]] {
        let home = home(&api, "");
        let proxy = headless(&home, mode);
        let client = Client { api: &api, url: proxy.url.clone() };
        let body = format!(
            "{{ \"z\": 1.50,\n \"messages\": [{{\"role\": \"system\", \"content\": \"{}\"}}] }}",
            "x".repeat(3 << 20)
        );
        assert_eq!(client.wait(client.start("/v1/messages?beta=true", body.clone(), &[])), (200, EVENTS.into()));
        assert!(api.bodies().last() == Some(&body));
        assert_eq!(client.wait(client.start("/v1/other?a=b", "plain", &[])), (200, "/v1/other?a=b".into()));
        assert_eq!(
            (api.first_header("x-api-key").as_deref(), api.first_header("accept-encoding").as_deref()),
            (Some(KEY), Some("identity"))
        );
        eventually("the reply was journaled", || home.read("s.jsonl").contains("future"));
        lacks(&home.read("s.jsonl"), KEY);
    }
}

#[test]
fn a_foreign_host_or_origin_is_refused() {
    let api = Api::playing(calls(&[]));
    let home = home(&api, "");
    let proxy = headless(&home, &["--record"]);
    let client = Client { api: &api, url: proxy.url.clone() };
    for header in [("host", "example.invalid"), ("origin", "https://example.invalid"), ("origin", "null")] {
        assert_eq!(client.wait(client.start("/v1/messages", "{}", &[header])).0, 403);
    }
    assert!(api.bodies().is_empty());
}

#[test]
fn a_denied_or_undecided_call_never_reaches_the_program() {
    let api = Api::playing(runs(TWO_QUERIES));
    for (config, streamed) in [("rules = [{tool = 'query', run = 'deny'}]", true), ("", true), ("", false)] {
        let home = home(&api, config);
        let proxy = headless(&home, &[]);
        let (status, body) = Client { api: &api, url: proxy.url.clone() }.post(&first_request(streamed));
        assert_eq!((status, body.contains("event: error")), (if streamed { 200 } else { 403 }, streamed));
        has(&body, "permission_error");
        lacks(&body, "\"toolu_");
    }
}

#[test]
fn a_call_in_an_odd_stream_is_held_too() {
    let plain = crate::logs::sse(&reply(&[direct("toolu_1", "query", json!({}))], "tool_use"));
    let odd = [plain.replace('\n', "\r"), plain.replace('\n', "\r\n"), plain.replace("\"index\":0", "\"index\":0.0")];
    let api = Api::with_faults(calls(&[]), move |number| Some(stream(&odd[number - 1])));
    let home = home(&api, "");
    let proxy = headless(&home, &[]);
    for _ in 0..3 {
        let (_, body) = Client { api: &api, url: proxy.url.clone() }.post(&first_request(true));
        has(&body, "event: error");
        lacks(&body, "toolu_1");
    }
}

#[test]
fn a_compressed_reply_is_gated_too_and_a_cut_stream_ends_in_an_error() {
    let packed = crate::logs::gzip(&reply(&[direct("t", "query", json!({}))], "tool_use").to_string());
    let api = Api::with_faults(calls(&[]), move |number| match number {
        1 => Some(([("content-encoding", "gzip")], packed.clone()).into_response()),
        _ => Some(stream("data: {\"type\":\"message_start\",\"message\":{\"id\":\"m\"}}\n\ndata: {\"ty")),
    });
    let home = home(&api, "");
    let proxy = headless(&home, &[]);
    let client = Client { api: &api, url: proxy.url.clone() };
    assert_eq!(client.post(&first_request(false)).0, 403);
    has(&client.post(&first_request(true)).1, "}}\n\nevent: error");
}

#[test]
fn a_compressed_request_is_recorded_but_never_slips_past_the_gates() {
    let api = Api::with_faults(calls(&[]), |_| Some(reply(&[text("Hello.")], "end_turn").to_string().into_response()));
    let packed = crate::logs::gzip(&first_request(false).to_string());
    let send = |proxy: &Server| {
        let client = Client { api: &api, url: proxy.url.clone() };
        client.wait(client.start("/v1/messages", packed.clone(), &[("content-encoding", "gzip")])).0
    };
    let (gated, recording) = (home(&api, ""), home(&api, ""));
    assert_eq!(send(&headless(&gated, &[])), 415);
    assert!(api.bodies().is_empty());

    let proxy = headless(&recording, &["--record"]);
    assert_eq!(send(&proxy), 200);
    assert_eq!(api.bodies(), [first_request(false).to_string()]);
    assert_eq!(api.first_header("content-encoding").as_deref(), Some("gzip"));
    eventually("the reply was journaled", || recording.read("s.jsonl").contains("Hello."));
    has(&recording.read("s.jsonl"), "\"Go.\"");
}

#[test]
fn an_edit_is_applied_again_on_every_route_even_after_a_restart() {
    let api = Api::playing(runs(TWO_QUERIES));
    let home = home(&api, "default.run = 'allow'");
    let (mut term, url) = on_screen(&home);
    let (client, mut request) = (Client { api: &api, url }, first_request(true));
    go_on(&mut request.clone(), client.post(&first_request(false)), "unused");
    let response = client.post(&request);
    go_on(&mut request, response, "secret");
    let held = client.ask(&request);
    term.at_gate("send this result?", "r").send("edited\x13").at_gate("send this result?", "a");
    go_on(&mut request, client.wait(held), "second");
    assert_eq!(term.send("q").exit_code(), 0);

    home.write("c.toml", ALLOW_ALL);
    let proxy = headless(&home, &[]);
    let client = Client { api: &api, url: proxy.url.clone() };
    client.wait(client.start("/v1/messages/count_tokens", request.to_string(), &[]));
    client.wait(client.start("/v1/messages/batches", json!({"requests": [{"params": request}]}).to_string(), &[]));
    has(&client.post(&request).1, "Done: edited second");
    assert_eq!(api.bodies().last().unwrap(), &request.to_string().replace("secret", "edited"));
    lacks(&api.bodies().concat(), "secret");
    eventually("the end was journaled", || home.read("s.jsonl").contains("Done: edited"));
    assert_eq!(home.read("s.jsonl").matches("print(await").count(), 2, "each conversation's history is stored once");
}

#[test]
fn a_client_that_gives_up_has_nothing_forwarded_and_its_retry_carries_on() {
    let api = Api::playing(runs(TWO_QUERIES));
    let home = home(&api, "");
    let (mut term, url) = on_screen(&home);
    let (client, mut request) = (Client { api: &api, url }, first_request(true));
    for gate in ["may it run?", "send this result?"] {
        let abandoned = client.ask(&request);
        term.wait_for(gate);
        abandoned.abort();
        if gate == "may it run?" {
            term.wait_for("note   The program");
        }
        term.at_gate(gate, "a");
        assert_eq!(api.bodies().len(), 1);
        if gate == "may it run?" {
            let response = client.post(&request);
            go_on(&mut request, response, "one");
            assert_eq!(api.bodies().len(), 1, "the held response is given again, not asked for again");
        }
    }
    let retry = client.ask(&request);
    term.at_gate("may it run?", "a");
    go_on(&mut request, client.wait(retry), "two");
    let _held = client.ask(&request);
    term.wait_for("send this result?").send("q").exit_code();
    assert_eq!(api.bodies().len(), 2, "quitting forwards nothing");
}

#[test]
fn a_refused_request_gets_its_finding() {
    let api = Api::playing(runs(TWO_QUERIES));
    let home = home(&api, "");
    let proxy = headless(&home, &["--record"]);
    let (client, mut request) = (Client { api: &api, url: proxy.url.clone() }, first_request(false));
    let response = client.post(&request);
    go_on(&mut request, response, "one");
    request["container"] = Value::Null;
    assert_eq!(client.post(&request).0, 400);
    eventually("the finding was journaled", || home.read("s.jsonl").contains("request_failed"));
    has(&home.run(&["check", "s.jsonl"]).expect(1).stdout, "container-missing");
}

#[test]
fn the_programs_status_and_output_are_passed_on() {
    let home = Home::new();
    let script = ["--", "sh", "-c", "echo at $ANTHROPIC_BASE_URL; exit 7"];
    has(&home.run(&[&["proxy", "--headless"], &script[..]].concat()).expect(7).stdout, "at http://127.0.0.1:");
    let mut term = Term::start(&home.command(&[&["proxy"], &script[..]].concat()), 100, 30);
    assert_eq!(term.wait_for("  at http").wait_for("program exited 7").send("q").exit_code(), 7);
}

#[test]
fn a_withheld_result_stays_withheld_whatever_the_program_does_to_its_history() {
    let api = answers_ok();
    let call = direct("t", "query", json!({}));
    let request = |prompt: &str, calls: &[Value]| {
        let history = [
            message("user", &[text(prompt)]),
            message("assistant", calls),
            message("assistant", &[text("So.")]),
            message("user", &[result("t", &format!("secret {KEY}"))]),
        ];
        json!({"messages": history})
    };
    let home = home(&api, "");
    for (config, prompt, copies) in [
        ("default = {run = 'allow', send = 'deny'}", "One.", 1),
        (ALLOW_ALL, "Trimmed.", 1),
        (ALLOW_ALL, "Doubled.", 2),
        (ALLOW_ALL, "One.", 1),
    ] {
        let proxy = headless(home.write("c.toml", config), &[]);
        assert_eq!(
            Client { api: &api, url: proxy.url.clone() }.post(&request(prompt, &vec![call.clone(); copies])).0,
            200,
            "{prompt}"
        );
    }
    lacks(&api.bodies().concat(), "secret");
}

#[test]
fn a_denial_marks_earlier_calls_as_repeats_and_serve_never_plays_it() {
    let api = Api::playing(runs(TWO_QUERIES));
    let home = home(&api, &format!("{ALLOW_ALL}[[rules]]\ntool = 'query'\ninput.n = 2\nrun = 'deny'"));
    let proxy = headless(&home, &[]);
    let (client, mut request) = (Client { api: &api, url: proxy.url.clone() }, first_request(false));
    let response = client.post(&request);
    go_on(&mut request, response, "one");
    assert_eq!(client.post(&request).0, 403);
    has(&client.post(&first_request(false)).1, "repeat");
    has(&home.run(&["serve", "s.jsonl", "--", "true"]).stderr, "left 1 response of");
}

#[test]
fn a_retry_joins_a_request_that_is_still_upstream() {
    let (go_on, wait) = std::sync::mpsc::channel::<()>();
    let wait = std::sync::Mutex::new(wait);
    let api = Api::with_faults(calls(&[]), move |number| {
        if number == 1 {
            tokio::task::block_in_place(|| wait.lock().unwrap().recv()).unwrap();
        }
        None
    });
    let home = home(&api, ALLOW_ALL);
    let proxy = headless(&home, &[]);
    let client = Client { api: &api, url: proxy.url.clone() };
    let first = client.ask(&first_request(false));
    eventually("it went upstream", || api.bodies().len() == 1);
    first.abort();
    // A whole exchange later, the proxy has seen the first connection close.
    client.wait(client.start("/v1/other", String::new(), &[]));
    go_on.send(()).unwrap();
    let count = client.start("/v1/messages/count_tokens", first_request(false).to_string(), &[]);
    assert_eq!(client.wait(count).1, "/v1/messages/count_tokens", "the same body sent elsewhere is no retry");
    assert_eq!((client.post(&first_request(false)).0, api.bodies().len()), (200, 3));
}

#[test]
fn a_body_past_the_limit_is_refused_and_reaches_upstream_as_no_request() {
    let api = Api::playing(calls(&[]));
    for mode in [&["--record"][..], &[]] {
        let home = home(&api, "");
        let proxy = headless(&home, mode);
        let client = Client { api: &api, url: proxy.url.clone() };
        let padded = first_request(false).to_string() + &" ".repeat(callscope::wire::MAX_REQUEST_BYTES);
        assert_eq!(
            client.wait(client.start("/v1/messages", padded[..=callscope::wire::MAX_REQUEST_BYTES].to_owned(), &[])).0,
            413
        );
        eventually("it was noted", || home.read("s.jsonl").contains("over the limit"));
    }
    assert!(api.bodies().is_empty());
    for (number, mode) in [&["--record"][..], &[]].into_iter().enumerate() {
        let home = home(&api, "");
        let proxy = headless(&home, mode);
        let client = Client { api: &api, url: proxy.url.clone() };
        let body = first_request(false).to_string();
        let padded = " ".repeat(callscope::wire::MAX_REQUEST_BYTES - body.len()) + &body;
        assert_eq!(client.wait(client.start("/v1/messages", padded.clone(), &[])).0, 200);
        assert!(api.bodies()[number] == padded, "a body of exactly the limit passes");
    }
}

#[test]
fn upstreams_own_error_reaches_the_program_in_place_of_a_held_call() {
    let start = json!({"type": "message_start", "message": {"content": [direct("t", "query", json!({}))]}});
    let error = json!({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}});
    let events = format!("data: {start}\n\ndata: {error}\n\n");
    let api = Api::with_faults(calls(&[]), move |_| Some(stream(&events)));
    let home = home(&api, "");
    let proxy = headless(&home, &[]);
    assert_eq!(
        Client { api: &api, url: proxy.url.clone() }.post(&first_request(true)).1,
        format!("event: error\ndata: {error}\n\n")
    );
}

pub fn answers_ok() -> Api {
    Api::with_faults(calls(&[]), |_| Some(reply(&[text("ok")], "end_turn").to_string().into_response()))
}

#[test]
fn a_conversation_that_is_joined_late_is_gated_throughout_and_stored_once() {
    let api = answers_ok();
    let home = home(&api, &format!("{ALLOW_ALL}[[rules]]\ntool = 'vault'\nsend = 'deny'"));
    let proxy = headless(&home, &[]);
    let round = |n: usize| {
        let (id, tool) = (format!("t{n}"), if n.is_multiple_of(3) { "vault" } else { "query" });
        [
            message("assistant", &[text(&format!("Round {n}.")), direct(&id, tool, json!({"n": n}))]),
            message("user", &[result(&id, &format!("from the {tool}"))]),
        ]
    };
    let history: Vec<_> = [message("user", &[text("Go.")])].into_iter().chain((0..30).flat_map(round)).collect();
    assert_eq!(Client { api: &api, url: proxy.url.clone() }.post(&json!({"messages": history})).0, 200);
    let sent = api.bodies().concat();
    assert_eq!((sent.matches("from the query").count(), sent.matches("from the vault").count()), (20, 0));
    eventually("the reply was journaled", || home.read("s.jsonl").contains("\"ok\""));
    assert_eq!(home.read("s.jsonl").matches("Round ").count(), 30);
    let kept = home.run(&["export", "s.jsonl", "--format", "request"]).expect(0).json();
    assert_eq!(kept[0]["messages"].as_array().unwrap()[..61], api.first_request()["messages"].as_array().unwrap()[..]);
}

#[test]
fn no_call_in_a_batch_gets_round_the_run_gate() {
    let results = |block| format!("{}\n", json!({"result": {"message": reply(&[block], "tool_use")}}));
    let bodies = [results(text("Hi.")), results(text("Hi.")) + &results(direct("t", "query", json!({}))), "{".into()];
    for (config, is_gated) in [("", true), (ALLOW_ALL, false)] {
        let served = bodies.clone();
        let api = Api::with_faults(calls(&[]), move |number| Some(served.get(number - 1)?.clone().into_response()));
        let home = home(&api, config);
        let proxy = headless(&home, &[]);
        let url: reqwest::Url = format!("{}/v1/messages/batches/b/results", proxy.url).parse().unwrap();
        for (n, body) in bodies.iter().enumerate() {
            let get = async { callscope::net::http_client(&url)?.get(url.clone()).send().await?.text().await };
            let got = api.runtime.block_on(get).unwrap();
            if is_gated && n > 0 { has(&got, "before the run gate") } else { assert_eq!(got, *body) }
        }
        let client = Client { api: &api, url: proxy.url.clone() };
        let create = |params: Value| {
            client
                .wait(client.start("/v1/messages/batches", json!({"requests": [{"params": params}]}).to_string(), &[]))
                .0
        };
        assert_eq!(create(json!({"tools": [{"type": "web_search_20260209"}], "messages": []})), 200);
        assert_eq!(create(first_request(false)), if is_gated { 403 } else { 200 });
        assert_eq!(api.bodies().len(), if is_gated { 4 } else { 5 });
    }
}

#[test]
fn only_a_stream_far_faster_than_a_model_is_a_flood() {
    let floods = |events_at_once: u32, micros_apart: u64, times: u64| {
        let (mut pace, start) = (Pace::default(), Instant::now());
        (0..times).for_each(|n| pace.note(events_at_once, start + Duration::from_micros(n * micros_apart)));
        pace
    };
    assert!(floods(1, 20, 100).is_flood());
    assert!(floods(15, 300, 100).is_flood(), "a rest does not end it");
    assert!(!floods(1, 20, 10).is_flood());
    assert!(!floods(1, 1000, 1000).is_flood());
    assert!(!floods(40, 20_000, 1000).is_flood());
    let mut pace = floods(1, 20, 100);
    pace.note(1, Instant::now() + Duration::from_secs(1));
    assert!(!pace.is_flood());
}

/// A conversation in which the call `t` has this result.
fn answered(prompt: &str, result_text: &str) -> Value {
    let call = message("assistant", &[direct("t", "query", json!({}))]);
    json!({"messages": [message("user", &[text(prompt)]), call, message("user", &[result("t", result_text)])]})
}

#[test]
fn another_version_of_a_withheld_result_asks_whatever_the_rules_allow() {
    let api = answers_ok();
    let home = home(&api, "default = {run = 'allow', send = 'deny'}");
    let post = |result| {
        let proxy = headless(&home, &[]);
        Client { api: &api, url: proxy.url.clone() }.post(&answered("Go.", result))
    };
    assert_eq!(post("secret, and more").0, 200);
    home.write("c.toml", ALLOW_ALL);
    for shortened in ["secret…", "secret"] {
        has(&post(shortened).1, "needs a person");
    }
    lacks(&api.bodies().concat(), "secret");
    has(&home.read("s.jsonl"), "overruled");
}

#[test]
fn requests_that_share_a_call_take_turns_and_identical_ones_share_a_decision() {
    let api = answers_ok();
    let home = home(&api, "");
    let (mut term, url) = on_screen(&home);
    let client = Client { api: &api, url };
    let ask = |prompt, result| {
        client.start("/v1/messages", answered(prompt, result).to_string(), &[("x-stainless-retry-count", "0")])
    };
    let first = ask("One.", "first result");
    term.wait_for("first result");
    let answers = [first, ask("One.", "first result"), ask("Two.", "second result")];
    // The second gate has the same id, and must be armed anew.
    term.at_gate("send this result?", "a").wait_for("second result").at_gate("send this result?", "a");
    assert_eq!(answers.map(|answer| client.wait(answer).0), [200; 3]);
}

#[test]
fn a_call_that_is_answered_in_a_rewritten_history_has_its_result() {
    let api = Api::playing(calls(&[("query", json!({}))]));
    for mode in [&["--record"][..], &[]] {
        let home = home(&api, ALLOW_ALL);
        let proxy = headless(&home, mode);
        let (client, mut request) = (Client { api: &api, url: proxy.url.clone() }, first_request(false));
        let response = client.post(&request);
        go_on(&mut request, response, "one");
        request["messages"][0]["content"] = "[trimmed]".into();
        client.post(&request);
        eventually("the end was journaled", || home.read("s.jsonl").contains("Done: one"));
        let calls = home.run(&["calls", "s.jsonl", "--json"]).json();
        assert_eq!(calls.iter().map(|call| [&call["result"], &call["status"]]).collect::<Vec<_>>(), [["one", "done"]]);
    }
}

#[test]
fn events_pass_before_their_stream_ends_and_a_cancelled_one_is_kept_for_serve() {
    let whole = crate::logs::sse(&reply(&[text("First words.")], "end_turn"));
    let start = whole[..whole.find("event: content_block_stop").unwrap()].to_owned();
    let endless = start.clone();
    let api = Api::with_faults(calls(&[]), move |number| {
        let events =
            futures_util::stream::iter([Ok::<_, String>(endless.clone())]).chain(futures_util::stream::pending());
        (number == 1)
            .then(|| ([("content-type", "text/event-stream")], axum::body::Body::from_stream(events)).into_response())
    });
    let home = home(&api, "");
    let proxy = headless(&home, &["--record"]);
    let url: reqwest::Url = format!("{}/v1/messages", proxy.url).parse().unwrap();
    api.runtime.block_on(async {
        let request =
            callscope::net::http_client(&url).unwrap().post(url.clone()).body(first_request(true).to_string());
        let (mut response, mut got) = (request.send().await.unwrap(), Vec::new());
        while got != start.as_bytes() {
            got.extend(response.chunk().await.unwrap().unwrap());
        }
    });
    eventually("the cancel was journaled", || home.read("s.jsonl").contains("cancelled"));
    Client { api: &api, url: proxy.url.clone() }.post(&answered("Next.", "one"));
    eventually("the end was journaled", || home.read("s.jsonl").contains("Done: one"));

    let server = Server::start(&mut home.command(&["serve", "s.jsonl"]));
    has(&Client { api: &api, url: server.url.clone() }.post(&first_request(false)).1, "First words.");
}

#[test]
fn an_upload_keeps_its_length() {
    let api = Api::playing(calls(&[]));
    let home = home(&api, "");
    let proxy = headless(&home, &[]);
    let client = Client { api: &api, url: proxy.url.clone() };
    client.wait(client.start("/v1/files", "--x--", &[("content-type", "multipart/form-data; boundary=x")]));
    assert_eq!(api.first_header("content-length").as_deref(), Some("5"));
}

#[test]
fn the_programs_own_credentials_reach_upstream_and_not_the_journal() {
    let headers = [("authorization", "Bearer hush-1"), ("cookie", "id=hush-2"), ("x-gateway-key", "hush-3")];
    for mode in [&["--record"][..], &[]] {
        let api = answers_ok();
        let home = home(&api, "");
        let proxy = headless(&home, mode);
        let client = Client { api: &api, url: proxy.url.clone() };
        client.wait(client.start("/v1/messages?key=hush-4", first_request(false).to_string(), &headers));
        headers.iter().for_each(|(name, value)| assert_eq!(api.first_header(name).as_deref(), Some(*value)));
        eventually("the reply was journaled", || home.read("s.jsonl").contains("end_turn"));
        lacks(&home.read("s.jsonl"), "hush");
    }
}

#[test]
fn a_compressed_stream_is_gated_and_a_compressed_error_is_read() {
    let events = crate::logs::gzip(&crate::logs::sse(&reply(&[direct("toolu_1", "query", json!({}))], "tool_use")));
    let error =
        crate::logs::gzip(&json!({"error": {"type": "invalid_request_error", "message": "Too odd"}}).to_string());
    let api = Api::with_faults(calls(&[]), move |number| {
        Some(match number {
            1 => {
                ([("content-encoding", "gzip"), ("content-type", "text/event-stream")], events.clone()).into_response()
            }
            _ => (axum::http::StatusCode::BAD_REQUEST, [("content-encoding", "gzip")], error.clone()).into_response(),
        })
    });
    let home = home(&api, "");
    let proxy = headless(&home, &[]);
    let client = Client { api: &api, url: proxy.url.clone() };
    has(&client.post(&first_request(true)).1, "permission_error");
    assert_eq!(client.post(&first_request(false)).0, 400);
    eventually("the error was journaled", || home.read("s.jsonl").contains("Too odd"));
    has(&home.run(&["run", "--headless", "--no-save", "Go."]).expect(1).stderr, "Too odd");
}

#[test]
fn a_held_stream_gets_pings_and_a_held_reply_no_headers() {
    let api = Api::playing(calls(&[("query", json!({}))]));
    let home = home(&api, "");
    let (mut term, url) = on_screen(&home);
    let url: reqwest::Url = format!("{url}/v1/messages").parse().unwrap();
    let send = |stream| {
        callscope::net::http_client(&url).unwrap().post(url.clone()).body(first_request(stream).to_string()).send()
    };
    let whole = api.runtime.spawn(api.runtime.block_on(async { Some(send(false)) }).unwrap());
    term.wait_for("may it run?");
    api.runtime.block_on(async {
        let (mut response, mut seen) = (send(true).await.unwrap(), String::new());
        while !seen.contains("event: ping") {
            seen += str::from_utf8(&response.chunk().await.unwrap().unwrap()).unwrap();
        }
        lacks(&seen, "toolu_");
    });
    assert!(!whole.is_finished());
}
