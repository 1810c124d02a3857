//! The smallest request that breaks each of the checker's rules. `commands::check_names_*` has the others.

use callscope::wire::Request;
use serde_json::{Value, json};

use crate::support::*;

fn rules(tools: &[Value], messages: &[Value]) -> Vec<String> {
    let messages = [&[message("user", &[text("Go.")])], messages].concat();
    let body =
        json!({"model": "claude-sonnet-5-5", "container": "c", "tools": tools, "messages": messages}).to_string();
    Request::parse(&body).unwrap().check().into_iter().map(|finding| finding.rule).collect()
}

fn with(mut block: Value, key: &str, value: Value) -> Value {
    block[key] = value;
    block
}

#[test]
fn faults_of_a_history() {
    let (call, answer) = (|| direct("t", "q", json!({})), || result("t", "x"));
    let program = || vec![code("s", ""), from_code("s", "t", "q", json!({}))];
    let search = || json!({"type": "server_tool_use", "id": "w", "name": "web_search", "input": {}});
    let image = |kind| json!([{"type": "image", "source": {"type": "base64", "media_type": kind, "data": "iVBORw0KGgoAAAANSUhEUg"}}]);
    let tools = [
        json!({"type": "code_execution_20260120", "name": "code_execution"}),
        json!({"type": "web_search_20250305", "name": "web_search"}),
    ];
    for (said, answered, rule) in [
        (vec![call(), call()], vec![answer()], "duplicate-tool-use-id"),
        (vec![call()], vec![answer(), result("other", "x")], "unexpected-tool-use-id"),
        (vec![call()], vec![with(result("t", ""), "is_error", true.into())], "empty-error-result"),
        (vec![call()], vec![with(answer(), "content", image("image/jpeg"))], "image-media-type-mismatch"),
        (program(), vec![with(answer(), "content", image("image/png"))], "programmatic-result-not-text"),
        (vec![direct("t", "q", json!(""))], vec![answer()], "tool-input-not-object"),
        (vec![text("")], vec![text("On.")], "empty-text-block"),
        (vec![json!({"type": "thinking", "thinking": "Hm."})], vec![text("On.")], "thinking-signature-missing"),
        (vec![search(), call()], vec![answer(), text("Also.")], "text-while-server-tool-open"),
    ] {
        assert_eq!(rules(&tools, &[message("assistant", &said), message("user", &answered)]), [rule]);
    }
    let open = [message("assistant", &[search(), call()]), message("user", &[answer()])];
    assert_eq!(rules(&tools[..1], &open), ["open-server-tool-undeclared"]);

    let answered_twice = |first| {
        let wait = [message("assistant", &[text("Waiting.")]), message("user", &[answer()])];
        rules(&tools, &[&[message("assistant", &[call()]), message("user", &[first])], &wait[..]].concat())
    };
    assert_eq!(answered_twice(with(answer(), "status", "running".into())), [""; 0]);
    assert_eq!(answered_twice(answer()).len(), 1);
}

#[test]
fn faults_of_tools() {
    let tool = |schema| json!({"name": "q", "input_schema": schema});
    let plain = || tool(json!({"type": "object"}));
    for (tools, rule) in [
        (vec![tool(json!({"type": "string"}))], "schema-not-object"),
        (vec![tool(json!({"type": "object", "anyOf": [{}]}))], "schema-top-level-combinator"),
        (vec![with(plain(), "defer_loading", true.into())], "all-tools-deferred"),
        (vec![with(plain(), "name", "a.b".into())], "tool-name-pattern"),
        (vec![plain(), plain()], "duplicate-tool-name"),
    ] {
        assert_eq!(rules(&tools, &[]), [rule]);
    }
    assert_eq!(rules(&[tool(json!({"type": "object", "properties": {"a": {"anyOf": [{}]}}}))], &[]), [""; 0]);
}
