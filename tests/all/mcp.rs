use serde_json::{Value, json};

use crate::{
    live::{RUN, home},
    support::{
        api::{Api, calls, runs},
        home::{Home, Server},
        rig::ALLOW_ALL,
        *,
    },
};

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/mcp_server.py");

fn server(name: &str) -> String {
    format!("[mcp.{name}]\ncommand = ['python3', '{SERVER}']\n")
}

fn definitions(config: &str) -> Vec<Value> {
    Home::new()
        .write("c.toml", config)
        .run(&["tools", "--json", "--config", "c.toml"])
        .expect(0)
        .json()
        .iter()
        .map(|tool| tool["definition"].clone())
        .collect()
}

#[test]
fn code_calls_tools_by_mapped_names_and_gets_text() {
    let api = Api::playing(runs(
        "print(await echo_input({'id': 9007199254740995}), await import_({}), await typed({}), await picture({}))",
    ));
    let home = home(&api, ALLOW_ALL);
    home.write(
        "m.json",
        json!({"mcpServers": {"s": {"type": "stdio", "command": "${UNSET:-python3}", "args": [SERVER], "theirs": 1}}})
            .to_string(),
    );
    let ran = home.run(&[&RUN[..], &["--mcp-config", "m.json"]].concat()).expect(0);
    has(&ran.stdout, r#"{"id": 9007199254740995} {} {"total":3} [image image/png"#);
    has(&ran.stderr, "Left out either of MCP server s");
    has(&ran.stderr, "[s] called echo.input with key None");
    has(&api.bodies()[0], "Returns JSON with this schema");
    assert_eq!(home.read("mcp-calls"), "echo.input\nimport\ntyped\npicture\n");
}

#[test]
fn the_model_gets_an_image_with_its_real_type() {
    let api = Api::playing(calls(&[("picture", json!({}))]));
    home(&api, &(ALLOW_ALL.to_owned() + &server("s"))).run(&RUN).expect(0);
    let request: Value = serde_json::from_str(&api.bodies()[1]).unwrap();
    let [image, note] = &request["messages"][2]["content"][0]["content"].as_array().unwrap()[..] else {
        panic!("{request}")
    };
    assert_eq!(image["source"]["media_type"], "image/png");
    has(note["text"].as_str().unwrap(), "[image image/svg+xml");
}

#[test]
fn a_server_that_dies_hangs_or_wants_more_gives_an_error_and_gets_the_call_once() {
    for (tool, error) in [("die", "did not answer"), ("hang", "timed out"), ("more", "may have taken effect")] {
        let api = Api::playing(calls(&[(tool, json!({}))]));
        let home = home(&api, &format!("{ALLOW_ALL}{}timeout = 2", server("s")));
        has(&home.run(&RUN).stderr, error);
        assert_eq!(home.read("mcp-calls"), format!("{tool}\n"));
    }
    has(
        &Home::new()
            .write("c.toml", "[mcp.s]\ncommand = ['sh', '-c', 'echo no licence >&2']")
            .run(&RUN)
            .expect(2)
            .stderr,
        "no licence",
    );
}

#[test]
fn over_http_an_expired_session_does_not_repeat_the_call() {
    let api = Api::playing(runs("await echo_input({})\nawait expire({})"));
    let home = home(&api, "");
    let http = Server::start(home.program("python3", &[SERVER, "--http"]).stderr(std::process::Stdio::null()));
    home.write(
        "c.toml",
        format!("{ALLOW_ALL}[mcp.s]\nurl = '{}'\nheaders = {{Authorization = 'Bearer ${{UNSET:-open}}'}}", http.url),
    );
    has(&home.run(&RUN).expect(3).stderr, "may have taken effect");
    assert_eq!(home.read("mcp-calls"), "echo.input\nexpire\n");
}

#[test]
fn clashing_names_are_all_qualified_in_any_order() {
    let (one, other) = (definitions(&(server("a") + &server("b"))), definitions(&(server("b") + &server("a"))));
    assert_eq!(one, other);
    let names: Vec<_> =
        one.iter().map(|tool| tool["name"].as_str().unwrap()).filter(|name| name.contains("typed")).collect();
    assert_eq!(names, ["a_typed", "b_typed"]);
}

#[test]
fn a_deny_holds_under_every_name_that_a_clash_gives() {
    let api = Api::playing(runs("print(await a_echo_input({}))"));
    for name in ["echo_input", "echo.input", "a_echo_input", "a.echo.input"] {
        let home =
            home(&api, &format!("{ALLOW_ALL}{}{}[[rules]]\ntool = '{name}'\nrun = 'deny'", server("a"), server("b")));
        has(&home.run(&RUN).expect(0).stderr, "denied a_echo_input");
        assert_eq!(home.read("mcp-calls"), "");
    }
}

#[test]
fn a_token_in_a_servers_address_is_in_no_error() {
    let api = Api::playing(runs("await echo_input({})"));
    for method in ["initialize", "tools/list", "tools/call"] {
        let home = home(&api, "");
        let mut command = home.program("python3", &[SERVER, "--http"]);
        let http = Server::start(command.env("HANG_UP_AT", method).stderr(std::process::Stdio::null()));
        let headers = "headers = {Authorization = 'Bearer open'}";
        home.write("c.toml", format!("{ALLOW_ALL}[mcp.s]\nurl = '{}?token=hush'\n{headers}", http.url));
        let said = home.run(&RUN).stderr + &home.read("s.jsonl");
        has(&said, "MCP server s");
        lacks(&said, "hush");
    }
}

#[test]
fn many_tools_are_deferred_behind_a_search_tool() {
    let deferred =
        |tools: &[Value], name: &str| tools.iter().find(|tool| tool["name"] == name).unwrap()["defer_loading"] == true;
    let crowded = definitions(&format!("{}env.PADDING = '{}'\nalways_load = ['die']", server("s"), "x".repeat(7000)));
    assert_eq!(
        (deferred(&crowded, "hang"), deferred(&crowded, "die"), deferred(&crowded, "tool_search_tool_bm25")),
        (true, false, false)
    );
    let chosen = definitions(
        "tool_search = 'regex'\nserver_tools = [{type = 'web_search_20260209', name = 'web_search'}]\n[tools.a]\ndefer_loading = true\n[tools.b]",
    );
    assert_eq!(
        ["a", "b", "tool_search_tool_regex", "web_search"].map(|name| deferred(&chosen, name)),
        [true, false, false, false]
    );
}
