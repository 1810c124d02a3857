//! The manual's examples, run as they are written.

use std::{path::Path, time::Duration};

use callscope::{
    demo::{BUNDLED, Shop},
    ui::{Keymap, Theme},
};

use crate::support::{
    api::{Api, calls},
    home::{BINARY, Home, Ran},
    pty::Term,
    *,
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn pages() -> Vec<String> {
    let docs = std::fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = [Path::new(ROOT).join("README.md")]
        .into_iter()
        .chain(docs)
        .filter(|path| path.extension().is_some_and(|kind| kind == "md"));
    pages.map(|path| std::fs::read_to_string(path).unwrap()).collect()
}

fn examples(language: &str) -> Vec<String> {
    let of_page = |page: &String| {
        page.split(&format!("```{language}\n"))
            .skip(1)
            .map(|rest| rest.split("```").next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    Some(pages().iter().flat_map(of_page).collect::<Vec<_>>()).filter(|examples| !examples.is_empty()).unwrap()
}

/// A folder with the files and programs that the examples speak of.
fn workplace(api: &Api) -> (Home, String) {
    const APP: &str = r#"import os, urllib.request as r
r.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", b'{"messages": [{"role": "user", "content": "Hi"}]}').read()"#;
    let home = Home::with_api(&api.url);
    BUNDLED.iter().for_each(|(name, bytes)| _ = home.write(&format!("sessions/{name}.jsonl"), bytes));
    Shop::create_database(&home.write("app.py", APP).path("shop.db")).unwrap();
    let server = format!("python3 {ROOT}/tests/fixtures/mcp_server.py");
    for (name, command) in
        [("callscope", &*format!("'{BINARY}' \"$@\"")), ("node", "python3 app.py"), ("mcp-server-filesystem", &server)]
    {
        home.write(&format!("bin/{name}"), format!("#!/bin/sh\nexec {command}"));
        Ran::of(&mut home.program("chmod", &["+x", &format!("bin/{name}")])).expect(0);
    }
    let path = format!("{}:{}", home.path("bin").display(), std::env::var("PATH").unwrap());
    (home, path)
}

#[test]
fn every_command_runs() {
    let api = Api::playing(calls(&[]));
    let (home, path) = workplace(&api);
    let commands = examples("sh").concat().replace("cargo run --release --", "callscope");
    let has_jq = Ran::of(&mut home.program("sh", &["-c", "command -v jq"])).status == 0;
    // `cargo test` is this test, and `cargo bench` takes many minutes.
    for line in commands.lines().filter(|line| !line.starts_with("cargo") && (has_jq || !line.starts_with("jq"))) {
        let mut term = Term::start(home.program("sh", &["-c", line]).env("PATH", &path), 120, 30);
        while !term.screen().contains("? help") && term.read(Duration::from_secs(30)) {}
        if term.parser.screen().alternate_screen() {
            term.wait_for(if line.contains(" -- ") { "program exited 0" } else { "callscope" }).send("q");
        }
        assert_eq!(term.exit_code(), 0, "{line}\n{}", term.screen());
        assert!(!line.starts_with("jq") || term.screen().contains("refused"), "{line} printed nothing");
    }
}

#[test]
fn every_config_theme_and_session_loads() {
    let (home, path) = workplace(&Api::playing(calls(&[])));
    for config in examples("toml") {
        Ran::of(home.write("c.toml", config).command(&["tools", "--config", "c.toml"]).env("PATH", &path)).expect(0);
    }
    examples("toml theme")
        .iter()
        .for_each(|theme| _ = Theme::load("mine", Some(&home.write("mine.toml", theme).path(""))).unwrap());
    examples("json")
        .iter()
        .for_each(|session| assert_eq!((load(session).problem_count, load(session).messages.rows().len()), (0, 1)));
}

#[test]
fn the_key_reference_is_the_action_table() {
    let row = |(_, _, name, keys, help): (_, _, &str, &[String], &str)| {
        format!("| `{}` | `{name}` | {help} |\n", keys.join("` `"))
    };
    has(&pages().concat(), &Keymap::default().reference().map(row).collect::<String>());
}
