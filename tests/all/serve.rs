//! The replay server.

use serde_json::{Value, json};

use crate::{
    logs::exchanges,
    proxy::Client,
    support::{
        api::{Api, calls},
        home::{Home, Server},
        *,
    },
};

#[test]
fn serve_plays_a_log_and_names_each_departure() {
    let (api, home, [first, mut second]) = (Api::playing(calls(&[])), Home::new(), exchanges());
    let mut paused = first.1.clone();
    paused["container"] = json!({"id": "c", "expires_at": "2020-01-01T00:00:00Z"});
    home.write(
        "log",
        lines(
            &[(&first.0, &paused), (&second.0, &second.1)]
                .map(|(request, response)| json!({"request": {"body": request}, "response": {"body": response}})),
        ),
    );
    let server = Server::start(home.command(&["serve", "log", "--match", "exact"]).stderr(std::process::Stdio::null()));
    let client = Client { api: &api, url: server.url.clone() };
    let played: Value = serde_json::from_str(&client.post(&first.0).1).unwrap();
    assert_eq!(played["content"], first.1["content"]);
    assert!(played["container"]["expires_at"].as_str().unwrap() > "2026");
    has(&client.post(&first.0).1, "answers no calls, but the recording's next one answers t");
    has(
        &client.post(&serde_json::from_str(&second.0.to_string().replace("sunny", "rainy")).unwrap()).1,
        r#"recorded: \"sunny\", sent: \"rainy\""#,
    );
    second.0["stream"] = true.into();
    has(&client.post(&second.0).1, "event: message_stop");
    has(&home.run(&["serve", "log", "--", "true"]).expect(1).stderr, "2 responses of the recording unplayed");
}

/// Serves these requests, each with its status and response, to `program`.
fn serving(recorded: &[(&Value, u16, Value)], program: impl FnOnce(&Client)) {
    let exchange = |(request, status, body): &(_, _, _)| json!({"request": {"body": request}, "response": {"status_code": status, "body": body}});
    let (api, home) = (Api::playing(calls(&[])), Home::new());
    home.write("log", lines(&recorded.iter().map(exchange).collect::<Vec<_>>()));
    let server = Server::start(home.command(&["serve", "log", "--match", "exact"]).stderr(std::process::Stdio::null()));
    program(&Client { api: &api, url: server.url.clone() });
}

fn says(words: &str) -> Value {
    let mut reply = reply(&[text(words)], "end_turn");
    (reply["id"], reply["usage"]) = (words.into(), json!({"input_tokens": 7, "cache_read_input_tokens": 70}));
    reply
}

fn asks(prompt: &str) -> Value {
    json!({"messages": [message("user", &[text(prompt)])]})
}

#[test]
fn conversations_get_their_own_answers_in_any_order() {
    let kinds: [fn(&str) -> Value; 3] = [
        |who| json!({"system": who, "messages": [message("user", &[text("Hello.")])]}),
        |who| json!({"messages": [message("user", &[text(who), text("Summarise.")])]}),
        |who| json!({"messages": [message("user", &[text(who)]), message("assistant", &[text("Yes?")]), message("user", &[text("Go on.")])]}),
    ];
    for request in kinds {
        serving(&[(&request("one"), 200, says("For one.")), (&request("two"), 200, says("For two."))], |client| {
            has(&client.post(&request("two")).1, "For two.");
            has(&client.post(&request("one")).1, "For one.");
        });
    }
}

#[test]
fn a_refusal_is_played_unless_a_retry_got_past_it_and_tokens_are_counted() {
    let error = |kind, message| json!({"type": "error", "error": {"type": kind, "message": message}});
    let (long, short, too_long) = (asks("Long."), asks("Short."), error("invalid_request_error", "prompt: too long"));
    let recorded = [
        (&long, 400, too_long.clone()),
        (&short, 529, error("overloaded_error", "Busy")),
        (&short, 200, says("Fine.")),
    ];
    serving(&recorded, |client| {
        let count =
            |request: &Value| client.wait(client.start("/v1/messages/count_tokens", request.to_string(), &[])).1;
        assert_eq!(count(&short), r#"{"input_tokens":77}"#);
        assert_eq!(count(&long), json!({"input_tokens": long.to_string().len() / 4}).to_string());
        assert_eq!(client.post(&long), (400, too_long.to_string()));
        has(&client.post(&short).1, "Fine.");
    });
}

#[test]
fn a_reply_may_come_back_in_parts_and_an_exact_match_covers_images() {
    let request = |data: &str| {
        let image = json!({"type": "image", "source": {"type": "base64", "data": data}});
        let results = [result("a", "1"), json!({"type": "tool_result", "tool_use_id": "b", "content": [image]})];
        let [a, b] = ["a", "b"].map(|id| message("assistant", &[direct(id, "look", json!({}))]));
        json!({"messages": [message("user", &[text("Go.")]), a, b, message("user", &results)]})
    };
    serving(&[(&request("AAAA"), 200, says("Seen."))], |client| {
        has(&client.post(&request("BBBB")).1, "another image");
        has(&client.post(&request("AAAA")).1, "Seen.");
    });
}

#[test]
fn a_refusal_belongs_to_its_model_and_may_follow_a_success() {
    let error = |kind| json!({"type": "error", "error": {"type": kind, "message": "No."}});
    let [big, small] = ["big", "small"].map(|model| json!({"model": model, "messages": asks("Go.")["messages"]}));
    let recorded =
        [(&big, 404, error("not_found_error")), (&small, 200, says("Fine.")), (&small, 429, error("rate_limit_error"))];
    serving(&recorded, |client| {
        assert_eq!([&big, &small, &small].map(|request| client.post(request).0), [404, 200, 429])
    });
}
