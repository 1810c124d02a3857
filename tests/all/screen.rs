//! Keys to screens, on a made-up clock.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use callscope::{
    demo::BUNDLED,
    engine::{ApiNews, Command, Decision, MAIN},
    logs::Log,
    runtime::{Handle, Replay},
    session::{self, BodySource, NewMessage, Record, Session, Stage},
    ui::{Keymap, Request, Theme},
    wire::{ApiError, DraftChange, Json, Role, Span},
};
use crossterm::event::Event;
use insta::assert_snapshot;
use serde_json::json;

use crate::{
    engine::{paused, refund},
    logs::transcript,
    support::{
        rig::{Rig, Ui},
        *,
    },
};

/// With previews off, since they need a real Python.
fn live(orders: &[&str]) -> Ui<Rig> {
    let mut ui = Ui::new(paused("", orders), 80, 24);
    ui.press("p").pass(6000);
    ui
}

fn replay(log: &[u8], width: u16) -> Ui<Replay> {
    Ui::new(Replay::open(Log::of_bytes("log", log).unwrap(), false).unwrap(), width, 24)
}

#[test]
fn the_run_gate_then_an_edit_beside_its_diff() {
    let mut ui = live(&["A-12", "모카"]);
    assert_snapshot!("run_gate", ui.screen());
    ui.press("a").handle.finish("A-12", r#"{"ok":true}"#);
    ui.press("e Ctrl-l").type_text("no").press("Ctrl-s");
    assert_snapshot!("edited_result", ui.screen());
    lacks(&ui.press("u").screen(), "not JSON");
}

#[test]
fn the_table_approves_only_what_is_ticked() {
    lacks(&live(&["a"]).press("A").screen(), "may it run? ●");
    let mut ui = live(&["A-12", "A-17", "B-23"]);
    assert_snapshot!("allow_more", ui.press("A j Space Right").screen());
    ui.press("Enter").handle.finish("A-12", "ok");
    assert_eq!(["A-12", "A-17", "B-23"].map(|id| ui.handle.stage(id)), [Stage::Ready, Stage::AskRun, Stage::Running]);
    has(&ui.press("A Tab Enter").screen(), "granted: refund ");
    has(&ui.screen(), "expires in");
    ui.terminal.backend_mut().resize(120, 24);
    has(&ui.screen(), "granted: refund run, this code");
    lacks(&ui.press("V").screen(), "granted");
}

#[test]
fn clicks_in_the_table_choose_but_never_decide() {
    let mut ui = live(&["A-12", "A-17"]);
    has(&ui.press("A").click("in this session").screen(), "(•) every refund in this session");
    has(&ui.click("ticked calls").click("run and send").click("[x]").screen(), "▸[ ]  refund");
    has(&ui.click("refund  A-17").click("Enter allows").pass(1000).screen(), "▸[x]  refund");
    assert!(ui.handle.ran.is_empty());
    ui.press("Enter").handle.finish("A-17", "ok");
    assert_eq!(["A-12", "A-17"].map(|id| ui.handle.stage(id)), [Stage::AskRun, Stage::Ready]);
}

#[test]
fn unticking_a_call_under_a_grant_goes_back_to_ticks() {
    let mut ui = live(&["A-12", "A-17"]);
    has(&ui.press("A Tab Space").screen(), "(•) the 1 ticked call");
    has(&ui.press("j Space Enter").screen(), "No call is ticked.");
    assert_eq!(ui.press("Space Enter").handle.ran_ids(), ["A-17"]);
}

#[test]
fn a_held_key_passes_one_gate_and_no_more() {
    let mut ui = live(&["a", "b"]);
    ui.key("a").pass(1).handle.finish("a", "ok");
    ui.pass(499);
    (0..90).for_each(|_| _ = ui.key("a").pass(33));
    ui.pass(2000);
    assert_eq!((ui.handle.stage("a"), ui.handle.stage("b")), (Stage::AskSend, Stage::AskRun));
    assert_eq!(ui.press("a").handle.stage("a"), Stage::Ready, "the same key counts again once it stands alone");
}

#[test]
fn type_ahead_pastes_and_enter_approve_nothing() {
    let mut ui = Ui::new(Rig::new(""), 80, 24);
    ui.type_text("jk").handle.reply(&[code("s", "pass"), refund("s", "a", "a")]);
    ui.key("w").pass(50).type_text("ajakaS").pass(1000);
    ui.press("w").pass(400).event(Event::Paste("aaa\n".into())).pass(1000);
    ui.key("a").key("j").key("a").pass(1000).press("Enter Enter");
    assert_eq!(ui.handle.stage("a"), Stage::AskRun);
}

#[test]
fn a_gate_that_is_out_of_sight_takes_no_keys() {
    let mut ui = live(&["a"]);
    has(&ui.press("BackTab BackTab z a").screen(), "not on screen");
    assert!(ui.handle.ran.is_empty());
}

#[test]
fn a_new_call_does_not_take_the_keys_from_the_message_box() {
    let mut ui = Ui::new(Rig::new(""), 80, 24);
    ui.press("i").type_text("one ").handle.reply(&[code("s", "pass"), refund("s", "a", "a")]);
    has(&ui.pass(1000).type_text("a 가").press("Enter").screen(), "queued until the API allows it: one a 가");
    assert!(ui.handle.ran.is_empty());
}

#[test]
fn the_cursor_is_on_the_caret_and_keys_work_with_korean_input_on() {
    let mut ui = live(&["a"]);
    ui.press("ㅑ").type_text("가나");
    assert_eq!(ui.terminal.get_cursor_position().unwrap().x, 2 + 4);
    assert_eq!(ui.press("Esc ㅁ").handle.ran_ids(), ["a"]);
}

#[test]
fn every_action_can_be_reached_without_a_letter() {
    assert_eq!(live(&["a"]).press("F1 Enter Enter").handle.ran_ids(), ["a"]);
}

#[test]
fn the_whole_input_can_be_read_with_hidden_characters_shown() {
    let mut rig = Rig::new("");
    rig.reply(&[direct(
        "d",
        "query",
        json!({"sql": format!("DROP\r\x1b[2KSELECT\u{202e}\n{}END", "more\n".repeat(60))}),
    )]);
    let mut ui = Ui::new(rig, 100, 24);
    has(&ui.screen(), "DROP‹CR›‹ESC›[2KSELECT‹U+202E›");
    has(&ui.screen(), "↓ 4");
    has(&ui.press("Tab G").screen(), "END");
}

#[test]
fn the_clocks_count_down_and_ring() {
    let mut ui = live(&["a"]);
    let mut at = |seconds: f64| {
        ui.handle.wait(seconds);
        (ui.screen(), ui.app.requests.drain(..).filter(|request| matches!(request, Request::Ring(_))).count())
    };
    for (seconds, clock, rings) in [
        (0.0, "within 4:30", 1),
        (209.0, "within 1:01", 0),
        (1.0, "within 1:00", 1),
        (1.0, "expires in 1:29", 0),
        (44.0, "within 0:15", 1),
        (99.0, "is idle, and may be restored", 0),
    ] {
        let (screen, rung) = at(seconds);
        has(&screen, clock);
        assert_eq!(rung, rings, "{clock}");
    }
    assert_eq!(ui.app.next_wake(&ui.handle.scene()), None, "with no countdown, nothing wakes the screen");
}

#[test]
fn code_shows_as_it_streams_and_a_refusal_goes_to_the_block_at_fault() {
    let mut ui = Ui::new(Rig::new(""), 130, 24);
    ui.handle.hear(ApiNews::Draft(DraftChange::Opened { index: 0, block: Json::of(&code("s", "")).into() }));
    ui.handle.hear(ApiNews::Draft(DraftChange::Grew { index: 0, text: r#"{"code": "import json\nrows = aw"#.into() }));
    has(&ui.screen(), "2 rows = aw");
    let error = ApiError { kind: "invalid_request_error".into(), message: "messages.0.content.0: too rude".into() };
    ui.handle.hear(ApiNews::Refused { status: 400, error, should_retry: None, retry_after: None });
    has(&ui.screen(), "▸you    ! Refund");
    has(&ui.screen(), "R try again");
}

#[test]
fn the_reader_shows_markdown_thinking_citations_and_unknown_blocks() {
    let mut cited = text("## Result\n\n- **one**\n- `two`\n\n| a | b |\n|---|---|\n| 서울 | 2 |\n\n```py\nx = 1\n```");
    cited["citations"] = json!([{"title": "Source", "url": "https://example.invalid"}]);
    let content =
        [json!({"type": "thinking", "thinking": "Hm.", "signature": "x"}), json!({"type": "future", "n": 1}), cited];
    assert_snapshot!("reader", replay(reply(&content, "end_turn").to_string().as_bytes(), 130).screen());
}

#[test]
fn search_filter_errors_copy_raw_and_mouse() {
    let mut ui = replay(lines(&transcript()).as_bytes(), 130);
    has(&ui.press("/").type_text("still").press("Enter").screen(), "▸call   ✓ Read");
    has(&ui.press("] y").screen(), "▸call   ✗ Bash");
    assert_eq!(ui.app.requests, [Request::Copy("exit 1".into())]);
    has(&ui.press("v").screen(), r#""type":"tool_use""#);
    lacks(&ui.press("v f").type_text("is:error").press("Enter").screen(), "Read a.txt");
    has(&ui.press("Esc Esc").click("claude Done.").screen(), "▸claude Done.");
}

#[test]
fn a_match_keeps_its_colours_on_the_lit_line() {
    let mut ui = replay(BUNDLED[0].1, 130);
    let look = callscope::ui::Look { theme: Theme::load("dark", None).unwrap(), ..Default::default() };
    let found = look.theme[callscope::ui::Ink::Found];
    ui.app = callscope::ui::App::new(look, &ui.handle.scene(), ui.now);
    ui.press("/").type_text("week").press("Enter");
    let cells = ui.terminal.backend().buffer().content();
    let marked = cells.iter().filter(|cell| (Some(cell.fg), Some(cell.bg)) == (found.fg, found.bg));
    assert_eq!(marked.map(|cell| cell.symbol()).collect::<String>(), "week");
}

#[test]
fn a_search_counts_its_matches_or_says_when_it_has_gone_round() {
    let log = |copies| {
        (0..=copies).map(|n| transcript_line(n, None, text(if n == 0 { "one" } else { "two" }))).collect::<Vec<_>>()
    };
    let mut ui = replay(lines(&log(2)).as_bytes(), 130);
    has(&ui.press("/").type_text("two").press("Enter n").screen(), "Match 2 of 2.");
    has(&ui.press("n").screen(), "Match 1 of 2.");
    // Too many to count.
    let log = log(501).iter().map(|line| line["message"].clone()).collect::<Vec<_>>();
    let mut ui = replay(lines(&log).as_bytes(), 130);
    has(&ui.press("/").type_text("two").press("Enter N").screen(), "Round to the last match.");
    has(&ui.press("n").screen(), "Back at the first match.");
}

#[test]
fn a_call_whose_code_is_missing_is_shown() {
    has(
        &replay(reply(&[refund("gone", "a", "a")], "tool_use").to_string().as_bytes(), 130).screen(),
        "The code block that made this call is not in the log.",
    );
}

#[test]
fn stepping_through_a_journal_shows_its_gates_and_clocks_as_they_were() {
    let mut ui = replay(BUNDLED[2].1, 130);
    has(&ui.screen(), "failed: timed out");
    let screens: Vec<_> = (0..40).map(|_| ui.press(",").screen()).collect();
    for moment in ["may it run?", "send this result?", "answer within", "repeat: the same call"] {
        assert!(screens.iter().any(|screen| screen.contains(moment)), "{moment}");
    }
    has(&ui.press("+ Space").screen(), "×2");
}

#[test]
fn no_size_is_too_small() {
    for keys in ["w", "e", "x", "A", "?", "s", "Esc"] {
        let mut ui = live(&["a"]);
        ui.press(keys);
        for (width, height) in (0..14).flat_map(|width| (0..12).map(move |height| (width, height))) {
            ui.terminal.backend_mut().resize(width, height);
            assert_eq!(ui.pass(0).terminal.backend().buffer().area.height, height);
        }
    }
}

#[test]
fn themes_inherit_and_keys_can_be_rebound() {
    let home = home::Home::new();
    home.write("mine.toml", "inherits = 'light'\nroles.ok = 'bold #00ff00 on blue'")
        .write("bad.toml", "roles.ok = 'greenish'")
        .write("a.toml", "inherits = 'b'")
        .write("b.toml", "inherits = 'a'");
    let load = |name| Theme::load(name, Some(&home.path("")));
    assert!(["dark", "light", "high-contrast", "16-colour", "mono", "mine"].into_iter().all(|name| load(name).is_ok()));
    has(&format!("{:#}", load("bad").unwrap_err()), "`greenish` is neither");
    assert!(load("a").is_err());
    let rebound = |name: &str, keys: &str| Keymap::new(&[(name.into(), keys.into())].into());
    assert_eq!(rebound("approve", "y F2").unwrap().key(callscope::ui::Action::Copy), "(no key)");
    assert!(rebound("approve", "Hyper-y").is_err() && rebound("explode", "y").is_err());
}

#[test]
fn paused_code_without_a_container_says_so() {
    let mut rig = Rig::new("");
    let reply =
        callscope::wire::Reply::of(&Json::of(&reply(&[code("s", ""), refund("s", "a", "a")], "tool_use"))).unwrap();
    rig.hear(ApiNews::Replied { reply: reply.into(), skew_ms: 0 });
    has(&Ui::new(rig, 80, 24).screen(), "no container id has come");
}

#[test]
fn one_call_is_shared_with_its_code_and_without_secrets() {
    let said = [code("s", "await refund(order)"), refund("s", "a", "first"), refund("s", "b", "second")];
    let results = [result("a", "fine"), result("b", "bad ghp_abcdefghijklmnopqrstuvwxyz012345")];
    let ended = message("assistant", &[output("s", "first was fine", "", 0)]);
    let log = json!([message("assistant", &said), message("user", &results), ended]).to_string();
    let mut ui = replay(log.as_bytes(), 130);
    has(&ui.press("/").type_text("bad").press("Enter").screen(), "Y share");
    let [Request::Copy(shared)] = &ui.press("Y").app.requests[..] else { panic!("nothing was copied") };
    ["await refund(order)", "second", "bad [redacted]"].into_iter().for_each(|part| has(shared, part));
    lacks(shared, "first");
    let home = home::Home::new();
    let export = |id| home.write("log", &log).run(&["export", "log", "--format", "md", "--only", id]);
    assert_eq!(export("b").expect(0).stdout.trim_start(), shared);
    has(&export("z").expect(2).stderr, "has no call z");
}

#[test]
fn an_edit_that_breaks_json_is_compared_with_the_text_as_it_was() {
    let mut ui = live(&["a"]);
    ui.press("a").handle.finish("a", r#"{"rows":[1,2],"note":"long enough to be spread"}"#);
    has(&ui.press("e").type_text("x").press("Ctrl-s").screen(), r#"- {"rows":[1,2]"#);
}

#[test]
fn without_colour_the_question_is_not_as_dim_as_its_border() {
    let mut ui = live(&["a"]);
    let look = callscope::ui::Look { theme: Theme::load("mono", None).unwrap(), ..Default::default() };
    ui.app = callscope::ui::App::new(look, &ui.handle.scene(), std::time::Instant::now());
    has(&ui.pass(400).screen(), "may it run? ●");
    let marks = ui.terminal.backend().buffer().content().iter().filter(|cell| cell.symbol() == "●");
    assert!(marks.into_iter().all(|cell| !cell.modifier.contains(ratatui::style::Modifier::DIM)));
}

#[test]
fn inputs_that_differ_look_different_in_the_table_and_alone() {
    let values = [
        json!("a b"),
        json!("a\nb"),
        json!("a\tb"),
        json!("a\u{a0}b"),
        json!("a  b"),
        json!("\na b"),
        json!(5),
        json!("5"),
        json!(""),
    ];
    for keys in ["w", "A"] {
        let look = |value| {
            let mut rig = Rig::new("");
            rig.reply(&[direct("d", "query", json!({"cmd": value}))]);
            Ui::new(rig, 80, 24).press(keys).screen().lines().skip(if keys == "A" { 18 } else { 0 }).collect::<String>()
        };
        assert_eq!(values.iter().map(look).collect::<std::collections::HashSet<_>>().len(), values.len(), "{keys}");
    }
}

#[test]
fn search_finds_what_the_gates_hold_and_what_the_api_said() {
    let mut ui = live(&["a", "b", "c"]);
    ui.handle.decide("a", Decision::EditInput(r#"{"order": "retyped"}"#.into())).unwrap();
    ui.handle.approve("a").finish("a", "sent").approve("a").approve("b").finish("b", "withheld-text");
    ["b", "c"].into_iter().for_each(|id| ui.handle.decide(id, Decision::Refuse { reason: String::new() }).unwrap());
    let error = ApiError { kind: "x".into(), message: "out of credit".into() };
    ui.handle.hear(ApiNews::Refused { status: 402, error, should_retry: None, retry_after: None });
    let mut journal = callscope::logs::Header::new(callscope::session::Origin::Run, None).encode();
    ui.handle.journal.iter().for_each(|record| callscope::logs::encode_record(record, &mut journal).unwrap());
    let (mut saved, home) = (replay(&journal, 80), home::Home::new());
    for word in ["credit", "withheld-text", "retyped"] {
        let screens = [
            ui.press("/").type_text(word).press("Enter").screen(),
            saved.press("/").type_text(word).press("Enter").screen(),
        ];
        screens.iter().for_each(|screen| assert!(screen.contains(word) && !screen.contains("No match"), "{screen}"));
        has(&home.write("log", &journal).run(&["grep", word, "log"]).expect(0).stdout, word);
    }
}

/// A log of code whose calls got these results.
fn stock(results: &[&str]) -> String {
    let ids = (0..results.len()).map(|n| format!("t{n}"));
    let calls = ids.clone().map(|id| from_code("s", &id, "stock", json!({"sku": id})));
    let answers: Vec<_> = ids.zip(results).map(|(id, text)| result(&id, text)).collect();
    let asked: Vec<_> = [code("s", "await stock({})")].into_iter().chain(calls).collect();
    lines(&[message("assistant", &asked), message("user", &answers)])
}

#[test]
fn json_is_found_however_it_is_spaced_and_rows_show_their_results() {
    let mut ui = replay(stock(&[r#"{"qty": 1, "at": "Leeds"}"#, r#"{"qty":1,"at":"Hull"}"#]).as_bytes(), 160);
    ["t0 → 1 · Leeds", "t1 → 1 · Hull", r#"{"qty": 1, "at": "Leeds"}"#]
        .into_iter()
        .for_each(|part| has(&ui.screen(), part));
    for typed in [r#""qty":1,"at"#, r#""qty": 1, "at"#, r#""qty": 1,"#] {
        has(&ui.press("/").type_text(typed).press("Enter").screen(), " of 2.");
    }
    has(&ui.press("Y").screen(), "Or run: callscope export FILE --only t");
}

#[test]
fn a_filter_is_in_sight_and_hides_no_waiting_call() {
    let mut ui = replay(stock(&["fine", "wrong"]).as_bytes(), 80);
    ["Calls · 1 of 2", "filter: wrong"]
        .into_iter()
        .for_each(|part| has(&ui.press("f Ctrl-l").type_text("wrong").press("Enter").screen(), part));
    has(&ui.press("Esc").screen(), "Calls · 2");
    let mut ui = live(&["done", "open"]);
    ui.handle.approve("done").finish("done", "paid").approve("done");
    has(&ui.press("f").type_text("paid").press("Enter").screen(), "refund open");
    has(&ui.press("f").type_text("zzz").press("Enter").screen(), "may it run?");
}

#[test]
fn the_table_says_how_much_it_allows_and_no_number_is_cut() {
    let mut rig = Rig::new("");
    let call = |n: u32| {
        from_code(
            "s",
            &format!("t{n}"),
            "refund",
            json!({"order": "ORD-1005", "amount": if n == 37 { 9000.1 } else { 15.2 }}),
        )
    };
    rig.reply(&[code("s", "")].into_iter().chain((0..50).map(call)).collect::<Vec<_>>());
    let mut ui = Ui::new(rig, 80, 24);
    has(&ui.screen(), "ORD-1005 · …  run?");
    has(&ui.press("p A").screen(), "amount 15.2 to 9000.1, total 9744.9");
    lacks(&ui.screen(), "unseen");
    has(&ui.press("Tab").screen(), "Later calls pass unseen");
}

#[test]
fn a_large_integer_is_shown_and_survives_the_editor() {
    let mut rig = Rig::new("");
    rig.reply(&[direct("t", "query", json!({"id": 9_007_199_254_740_995_u64, "n": 1}))]);
    let mut ui = Ui::new(rig, 80, 24);
    has(&ui.screen(), "9007199254740995");
    ui.press("e Up End").type_text("0").press("Ctrl-s a");
    assert_eq!(ui.handle.ran[0].1, r#"{"id":9007199254740995,"n":10}"#);
}

#[test]
fn a_paste_with_line_breaks_sends_nothing() {
    let mut ui = live(&["a"]);
    ui.press("i").event(Event::Paste("first\rsecond".into()));
    assert!(ui.handle.session.thread(MAIN).queued.is_empty());
    assert_eq!(ui.press("Enter").handle.session.thread(MAIN).queued, ["first\nsecond"]);
}

#[test]
fn each_response_renews_the_container_and_a_failure_offers_to_drop_it() {
    let mut ui = live(&["a"]);
    ui.handle.wait(100.0);
    has(&ui.screen(), "expires in 3:20");
    let wake = ui.app.next_wake(&ui.handle.scene()).unwrap() - ui.now;
    assert_eq!(wake.as_millis(), 1000, "a countdown draws once a second");
    ui.handle.approve("a").finish("a", "ok").approve("a").reply(&[refund("s", "b", "b")]);
    has(&ui.screen(), "expires in 5:00");
    ui.handle.approve("b").finish("b", "ok").approve("b").reply(&[output("s", "", "", 0), text("Done.")]);
    ui.handle.command(Command::Say("More.".into())).unwrap();
    let error = ApiError { kind: "api_error".into(), message: "Internal".into() };
    ui.handle.hear(ApiNews::Refused { status: 500, error, should_retry: Some(false), retry_after: None });
    ["stopped by HTTP 500", "B send without the container"].into_iter().for_each(|part| has(&ui.screen(), part));
}

#[test]
fn a_cut_call_is_shown_but_not_offered_and_an_open_server_call_is_running() {
    let mut rig = Rig::new("");
    rig.reply_stopping(&[direct("t", "refund", json!("{\"order\": \"A-"))], "max_tokens");
    let screen = Ui::new(rig, 130, 24).screen();
    ["refund · cut off", "{\"order\": \"A-"].into_iter().for_each(|part| has(&screen, part));
    lacks(&screen, "may it run?");
    let mut rig = Rig::new("");
    let search = json!({"type": "server_tool_use", "id": "w", "name": "web_search", "input": {}});
    rig.reply(&[search, direct("d", "query", json!({}))]);
    has(&Ui::new(rig, 130, 24).screen(), "web_search · running");
}

#[test]
fn the_statistics_show_each_responses_cache_hits() {
    let mut cached = reply(&[text("Hi.")], "end_turn");
    cached["usage"] = json!({"input_tokens": 100, "output_tokens": 5, "cache_read_input_tokens": 300});
    let screen = replay(cached.to_string().as_bytes(), 130).press("s").screen();
    has(&screen.split_whitespace().collect::<Vec<_>>().join(" "), "1 100 5 300 0 75%");
}

#[test]
fn a_frame_fetches_only_the_bodies_that_it_shows() {
    struct Counted(AtomicUsize);
    impl BodySource for Counted {
        fn fetch(&self, _: Span) -> Json {
            self.0.fetch_add(1, Ordering::Relaxed);
            Json::of(&text("Hello."))
        }
    }
    let (source, mut rig) = (Arc::new(Counted(0.into())), Rig::new(""));
    rig.session = Session::with_bodies(source.clone());
    for offset in 0..20_000 {
        let said = NewMessage::new(None, Role::Assistant, vec![Json::of(&text("Hello.")).into()]);
        let mut record = Record { at: None, thread: MAIN, event: session::Event::Message(said) };
        record.leave_bodies_at(offset);
        rig.session.apply(record);
    }
    has(&Ui::new(rig, 130, 24).press("g").screen(), "Hello.");
    assert!((1..200).contains(&source.0.load(Ordering::Relaxed)));
}

#[test]
fn calls_that_start_alike_show_where_they_differ() {
    let sql = [
        "SELECT id FROM orders WHERE region = '서울'",
        "SELECT id FROM orders WHERE region = '서산'",
        "SELECT 1 FROM a_long_table_name",
    ];
    let calls = sql.iter().enumerate().map(|(n, sql)| from_code("s", &format!("t{n}"), "query", json!({"sql": sql})));
    let log = reply(&[code("s", "")].into_iter().chain(calls).collect::<Vec<_>>(), "tool_use").to_string();
    let screen = replay(log.as_bytes(), 80).screen();
    ["query …region = '서울'", "query …region = '서산'", "query SELECT 1 FROM"]
        .into_iter()
        .for_each(|row| has(&screen, row));
}
