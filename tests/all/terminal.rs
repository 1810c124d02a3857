//! The real binary in a pseudo-terminal.

use serde_json::json;

use crate::{
    live::{home, shell_tool},
    logs::transcript,
    support::{
        api::{Api, calls},
        home::{Home, Ran},
        pty::Term,
        *,
    },
};

#[test]
fn in_the_demo_an_edited_result_changes_the_refunds_and_the_answer() {
    let home = Home::new();
    let mut term = Term::start(&home.command(&["demo"]), 150, 45);
    term.at_gate("query · may it run?", "a").at_gate("query · send this result?", "e");
    term.send("\x0c")
        .send(r#"[{"id": "A-14", "days_late": 30}]"#)
        .send("\x13")
        .at_gate("query · send this result?", "a");
    term.at_gate("query · may it run?", "a").wait_for("prints B-23 is late").at_gate("query · send this result?", "a");
    term.at_gate("query · may it run?", "A").wait_for("Allow more").send("\x1b[C").at_gate("Enter allows", "\r");
    term.wait_for("order   A-14")
        .pass_gates("refund")
        .wait_for("order   B-23")
        .pass_gates("refund")
        .pass_gates("notify");
    term.wait_for("callscope counts: ran 7, edited 1").wait_for("• A-14: 9,000 won");
    lacks(&term.screen(), "A-17");
    assert_eq!(term.send("q").exit_code(), 0);
}

#[test]
fn with_no_python_the_demo_replays_a_recording() {
    let home = Home::new();
    Term::start(home.command(&["demo"]).env("PATH", "/nowhere"), 120, 30)
        .wait_for("This is a recording")
        .wait_for("playing");
}

#[test]
fn an_external_editor_changes_a_result_exactly() {
    let api = Api::playing(calls(&[("tool", json!({}))]));
    let home = home(&api, &shell_tool("tool", "echo original"));
    home.write("edit.sh", "read -r typed; printf ' %s\\n\\n' \"$typed\" > \"$1\"");
    let mut term =
        Term::start(home.command(&["run", "--config", "c.toml", "Go."]).env("EDITOR", "sh edit.sh"), 100, 30);
    term.at_gate("tool · may it run?", "a").at_gate("tool · send this result?", "E").send("가 q\n");
    term.wait_for("result, edited");
    assert_eq!(api.bodies().len(), 1);
    term.at_gate("tool · send this result?", "a").wait_for("Done:");
    has(&api.bodies()[1], r#""content":" 가 q\n""#);
}

#[track_caller]
fn is_restored(term: &Term) {
    let screen = term.parser.screen();
    assert!(!screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste());
    assert_eq!(screen.mouse_protocol_mode(), vt100::MouseProtocolMode::None);
    assert!(!term.is_raw());
}

/// No input makes the real binary panic, so this test starts itself in a terminal to do so.
#[tokio::test]
async fn a_panic_on_any_thread_is_reported_on_a_restored_terminal() {
    if let Ok(thread) = std::env::var("PANIC_ON") {
        let _screen = callscope::ui::Screen::open(Default::default()).unwrap();
        let fail = || panic!("on purpose");
        return if thread == "screen" { fail() } else { drop(std::thread::spawn(fail).join()) };
    }
    let (home, tests) = (Home::new(), std::env::current_exe().unwrap());
    for thread in ["screen", "worker"] {
        let mut command = home.program(tests.to_str().unwrap(), &["a_panic_on_any_thread", "--nocapture"]);
        let mut term = Term::start(command.env("PANIC_ON", thread), 120, 40);
        assert_eq!(term.exit_code(), 101);
        has(&String::from_utf8_lossy(&term.written), "\x1b[?1049h");
        is_restored(&term);
        // At the start of a line only if raw mode had ended by then.
        has(&term.screen(), "\non purpose\n");
    }
}

#[test]
fn code_is_coloured_and_the_terminal_is_restored_however_we_end() {
    let home = Home::new();
    home.write("log", reply(&[code("s", "import json")], "tool_use").to_string());
    for (signal, status) in [("", 0), ("-TERM", 143), ("-HUP", 129), ("-INT", 130)] {
        let mut term = Term::start(&home.command(&["log"]), 80, 24);
        assert!(term.wait_for("import json").is_raw() && term.parser.screen().bracketed_paste());
        let colour = |term: &Term, column| term.parser.screen().cell(3, column).unwrap().fgcolor();
        while colour(&term, 6) == colour(&term, 13) {
            assert!(term.read(std::time::Duration::from_secs(60)), "the keyword never got its colour");
        }
        match signal {
            "" => _ = term.send("q"),
            _ => {
                _ = Ran::of(&mut home.program("kill", &[signal, &term.child.process_id().unwrap().to_string()]))
                    .expect(0)
            }
        }
        assert_eq!(term.exit_code(), status);
        is_restored(&term);
        assert!(!term.written.windows(4).any(|bytes| bytes == b"\x1b[2J"), "the screen is never cleared");
    }
}

#[test]
fn the_picker_filters_previews_and_opens_and_a_log_can_be_followed() {
    let (home, path) = (Home::new(), ".claude/projects/shop/one.jsonl");
    home.write(path, lines(&transcript()));
    Term::start(&home.command(&[]), 130, 30)
        .wait_for("Find the")
        .send("findnedle")
        .wait_for("1 of 6")
        .wait_for("claude Done.")
        .send("\r")
        .wait_for("replay");
    let mut term = Term::start(&home.command(&[path, "--follow"]), 130, 30);
    term.wait_for("Done.");
    let added = lines(&[transcript_line(9, None, text("One more thing."))]);
    std::io::Write::write_all(
        &mut std::fs::File::options().append(true).open(home.path(path)).unwrap(),
        added.as_bytes(),
    )
    .unwrap();
    term.wait_for("One more thing.");
    Term::start(&home.program("sh", &["-c", &format!("cat {path} | \"$0\" -"), home::BINARY]), 130, 30)
        .wait_for("needle")
        .send("?")
        .wait_for("Keys");
}

#[test]
fn in_a_replay_a_result_can_be_tried_and_the_session_forked() {
    let api = Api::playing(calls(&[]));
    let home = Home::with_api(&api.url);
    home.write("log", callscope::demo::BUNDLED[0].1);
    let mut term = Term::start(&home.command(&["log"]), 150, 45);
    term.wait_for("Calls")
        .send("je")
        .wait_for("what if it returned")
        .send("\x0c")
        .send(r#"[{"id": "Z-1", "days_late": 8}]"#)
        .wait_for("A-17, Z-1");
    term.send("\x13")
        .wait_for("with your changes")
        .send("r")
        .wait_for("what if it returned")
        .send("[]")
        .wait_for("raises IndexError");
    assert!(api.bodies().is_empty());
    term.send("\x13").wait_for("with your changes").send("F").wait_for("Forked here");
}

#[test]
fn it_exits_when_its_terminal_closes() {
    let home = Home::new();
    home.write("log", callscope::demo::BUNDLED[0].1);
    let in_own_terminal = "import os, pty, sys
pid, terminal = pty.fork()
if not pid: os.execv(sys.argv[1], [sys.argv[1], 'log', '--play'])
while b'?1049h' not in os.read(terminal, 999): pass
os.close(terminal)
print(pid)";
    for _ in 0..5 {
        let pid = Ran::of(&mut home.program("python3", &["-c", in_own_terminal, home::BINARY])).expect(0).stdout;
        home::eventually("it ended", || !crate::live::is_alive(&pid));
    }
}

#[test]
fn a_large_document_is_read_behind_the_screen_and_a_bad_one_still_fails() {
    let home = Home::new();
    let filler = message("user", &[text(&"word ".repeat(200_000))]);
    home.write("good", json!([filler, message("assistant", &[code("s", "print('at last')")])]).to_string());
    assert_eq!(Term::start(&home.command(&["good"]), 100, 30).wait_for("1 print('at last')").send("q").exit_code(), 0);

    home.write("bad", json!([filler, {"role": "tool", "content": ""}]).to_string());
    let mut term = Term::start(&home.command(&["bad"]), 100, 30);
    assert_eq!(term.wait_for("OpenAI-style").send("q").exit_code(), 2);
    is_restored(&term);
}

#[test]
fn a_click_chooses_in_the_picker_and_a_signal_ends_it_with_its_status() {
    let home = Home::new();
    let mut term = Term::start(
        home.write(".claude/projects/p/a.jsonl", lines(&transcript())).command(&[]).env("NO_COLOR", "1"),
        130,
        30,
    );
    let row = term.wait_for("Find the").parser.screen().rows(0, 130).position(|row| row.contains("Find the")).unwrap();
    term.send(&format!("\x1b[<0;20;{}M", row + 1)).wait_for("claude Done.");
    Ran::of(&mut home.program("kill", &[&term.child.process_id().unwrap().to_string()])).expect(0);
    assert_eq!(term.exit_code(), 143);
    is_restored(&term);
}

#[test]
fn a_key_redraws_only_what_it_changes_and_a_named_config_rebinds_it() {
    let home = Home::new();
    home.write("log", callscope::demo::BUNDLED[0].1).write("keys.toml", "keys.help = 'H'");
    let mut term = Term::start(&home.command(&["log", "--config", "keys.toml"]), 160, 50);
    let first_screen = term.wait_for("H help").written.len();
    term.send("/").wait_for("Enter confirm");
    let before = term.written.len();
    term.send("Ω").wait_for("Ω");
    assert!(term.written.len() - before < first_screen / 2);
}
