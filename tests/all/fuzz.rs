//! Seeded fuzzing. `CALLSCOPE_FUZZ` multiplies the number of rounds.

use callscope::{
    demo::BUNDLED,
    logs::{Filter, Finder, Keep, Log, Pattern, PatternOptions},
    report::{self, Privacy},
    runtime::{Handle, Replay},
    text::{sanitize, width, wrap},
    ui::Keymap,
    wire::{Json, Reply, sse_frame, stream_events},
};
use crossterm::event::{Event, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    engine::paused,
    logs::{exchanges, transcript},
    support::{rig::Ui, *},
};

pub fn seeds(count: u64) -> impl Iterator<Item = Rng> {
    let factor = std::env::var("CALLSCOPE_FUZZ").map_or(1, |factor| factor.parse().unwrap());
    (0..count * factor).inspect(|seed| eprintln!("seed {seed}")).map(Rng::with_seed)
}

#[test]
fn redacted_json_is_still_json() {
    let pieces = [
        "password", "token", "Bearer ", "://a", ":", "=", " ", "\"", "'", "\\", "\n", "n", "@", ",", "é", "\u{1}",
        "abcd1234", "sk-ant-",
    ];
    for mut rng in seeds(3000) {
        let mut words = || (0..rng.usize(..9)).map(|_| pieces[rng.usize(..pieces.len())]).collect::<String>();
        let inner = serde_json::json!({words(): words(), words(): 12_345_678});
        let json = serde_json::json!([words(), inner, inner.to_string(), words()]).to_string();
        let redacted = Privacy::Redacted.apply(&json);
        assert_eq!(serde_json::from_str::<Vec<serde_json::Value>>(&redacted).expect(&redacted).len(), 4);
    }
}

const PIECES: [&str; 24] = [
    "\"",
    "\\",
    "\n",
    "{",
    "}",
    "[",
    "]",
    ":",
    ",",
    "null",
    "가",
    "👩‍💻",
    "\u{202e}",
    "\x1b",
    "\r",
    "\t",
    " ",
    "is:",
    "tool:",
    "await query(",
    ")",
    "f'{",
    "\u{301}",
    "a",
];

fn noise(rng: &mut Rng) -> String {
    (0..rng.usize(..30)).map(|_| PIECES[rng.usize(..PIECES.len())]).collect()
}

/// Replaces values at random, so that the JSON stays valid and its meaning does not.
fn twist(value: &mut Value, rng: &mut Rng) {
    let odd = [
        json!(null),
        json!(u64::MAX),
        json!(u32::MAX),
        json!(-1),
        json!(0),
        json!([]),
        json!({}),
        json!("s"),
        json!("t"),
        json!(noise(rng)),
    ];
    match value {
        _ if rng.u8(..60) == 0 => *value = rng.choice(odd).unwrap(),
        Value::Array(items) => items.iter_mut().for_each(|item| twist(item, rng)),
        Value::Object(fields) => fields.values_mut().for_each(|field| twist(field, rng)),
        _ => {}
    }
}

fn damaged_log(rng: &mut Rng) -> Vec<u8> {
    let pairs = exchanges().map(
        |(request, response)| json!({"request": {"body": request}, "response": {"status": 200, "body": response}}),
    );
    let response = &pairs[0]["response"]["body"];
    let content: Vec<_> = response["content"].as_array().unwrap().iter().map(Json::of).collect();
    let events = stream_events(&Reply::of(&Json::of(response)).unwrap().info, &content, 9);
    let parse = |bytes: &[u8]| {
        serde_json::Deserializer::from_slice(bytes).into_iter::<Value>().map(Result::unwrap).collect::<Vec<_>>()
    };
    let kind = rng.usize(..7);
    let mut items = match kind {
        0 => transcript(),
        1 | 2 => parse(BUNDLED[kind].1),
        3 | 4 => pairs.to_vec(),
        _ => events.iter().flat_map(|event| parse(event.get().as_bytes())).collect(),
    };
    for _ in 0..rng.usize(..4) {
        let item = items.remove(rng.usize(..items.len()));
        (0..rng.usize(1..3)).for_each(|_| items.insert(rng.usize(..=items.len()), item.clone()));
    }
    items.iter_mut().for_each(|item| twist(item, rng));
    let mut bytes = match kind {
        4 => format!("interactions: {}", json!(items)),
        5 => items.iter().map(|item| sse_frame(&Json::of(item))).collect(),
        _ => lines(&items),
    }
    .into_bytes();
    for _ in 0..rng.usize(..3) {
        let at = rng.usize(..bytes.len());
        bytes.splice(at..bytes.len().min(at + rng.usize(..9)), noise(rng).into_bytes());
    }
    bytes
}

fn is_inert(text: &str) -> bool {
    !text.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}')
}

#[test]
fn no_damaged_log_breaks_a_reader_or_a_report() {
    let mut opened = 0;
    for mut rng in seeds(200) {
        let log = Log::of_bytes("fuzz", &damaged_log(&mut rng));
        let Ok((session, log)) = log.and_then(|log| Ok((log.load(Keep::InFile)?, log))) else { continue };
        let mut out = Vec::new();
        for write in [report::write_markdown, report::write_html] {
            write(&session, None, Privacy::Redacted, &mut out).unwrap();
        }
        report::write_request(&session, Privacy::Redacted, &mut out).unwrap();
        report::write_calls(&session, &mut out).and_then(|()| report::write_calls_json(&session, &mut out)).unwrap();
        report::write_session(log.records(Keep::InMemory).unwrap(), Privacy::Redacted, &mut Vec::new()).unwrap();
        session.threads.keys().for_each(|&thread| drop(session.check_history(thread)));
        Filter::parse(&noise(&mut rng))
            .into_iter()
            .for_each(|filter| drop(filter.apply(Finder::new(&session, Some(&log)))));
        assert!(is_inert(str::from_utf8(&out).unwrap()));
        opened += 1;
    }
    assert!(opened > 100);
}

#[test]
fn sanitised_text_is_inert_wraps_whole_and_is_found_by_search() {
    for mut rng in seeds(300) {
        let (raw, cells) = (noise(&mut rng), rng.usize(2..20));
        let clean = sanitize(&raw);
        assert!(is_inert(&clean) && sanitize(&clean) == clean, "{raw:?}");
        for line in clean.split('\n') {
            assert_eq!(
                wrap(line, cells)
                    .map(|row| &line[row])
                    .inspect(|row| assert!(width(row) <= cells, "{row:?}"))
                    .collect::<String>(),
                line
            );
        }
        let pattern = Pattern::new(&raw, PatternOptions { literal: true, ignore_case: rng.bool() }).unwrap();
        assert!(!pattern.lines_in(&Json::of(&text(&format!("<{raw}>")))).is_empty(), "{raw:?}");
    }
}

fn hammer(mut ui: Ui<impl Handle>, rng: &mut Rng) {
    let keymap = Keymap::default();
    let keys: Vec<_> = keymap
        .reference()
        .flat_map(|(.., keys, _)| keys)
        .map(String::as_str)
        .chain(["Esc"; 8])
        .chain(["Enter", "Enter", "Ctrl-s", "Ctrl-p", "ㅓ"])
        .collect();
    for _ in 0..80 {
        let kind = rng
            .choice([MouseEventKind::Down(MouseButton::Left), MouseEventKind::ScrollDown, MouseEventKind::ScrollUp])
            .unwrap();
        match rng.u8(..12) {
            0 => ui
                .terminal
                .backend_mut()
                .resize(rng.choice([0, 1, 3, 9, 40, 80, 130]).unwrap(), rng.choice([0, 1, 4, 7, 24]).unwrap()),
            1 => {
                _ = ui.event(Event::Mouse(MouseEvent {
                    kind,
                    column: rng.u16(..130),
                    row: rng.u16(..25),
                    modifiers: KeyModifiers::NONE,
                }))
            }
            2 => _ = ui.event(Event::Paste(noise(rng))),
            _ => _ = ui.key(keys[rng.usize(..keys.len())]),
        }
        ui.pass(rng.choice([0, 310]).unwrap());
        assert!(ui.terminal.backend().buffer().content().iter().all(|cell| is_inert(cell.symbol())));
    }
}

#[test]
fn random_keys_and_sizes_break_no_screen() {
    for mut rng in seeds(20) {
        hammer(Ui::new(paused("", &["a", "가\u{202e}\x1b", "c"]), 80, 24), &mut rng);
        if let Ok(replay) = Log::of_bytes("fuzz", &damaged_log(&mut rng)).and_then(|log| Replay::open(log, false)) {
            hammer(Ui::new(replay, 130, 24), &mut rng);
        }
    }
}

#[test]
fn a_file_search_finds_text_however_it_is_escaped() {
    for mut rng in seeds(100) {
        let raw = noise(&mut rng) + "a";
        let spell = |c: char| match rng.u8(..4) {
            0 => c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
            _ => json!(c).to_string().strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap().to_owned(),
        };
        let log = lines(&["-", "<HERE>", "-"].map(|words| transcript_line(1, None, text(words))));
        let log = log.replace("HERE", &raw.chars().map(spell).collect::<String>());
        let (pattern, mut found) =
            (Pattern::new(&raw, PatternOptions { literal: true, ignore_case: rng.bool() }).unwrap(), Vec::new());
        let take = |hit: callscope::logs::Hit| {
            found.push(hit.line);
            true
        };
        Log::of_bytes("fuzz", log.as_bytes()).unwrap().search(&pattern, 0..u64::MAX, take).unwrap();
        assert_eq!(found, [2], "{log}");
    }
}

#[test]
fn the_line_that_made_a_call_is_never_ruled_out() {
    for mut rng in seeds(300) {
        let (mut source, mut calls, mut true_lines) = (String::new(), Vec::new(), Vec::new());
        for line in 1..=rng.u32(1..9) {
            let (tool, value) = (rng.choice(["query", "refund"]).unwrap(), rng.u8(..3));
            let argument = rng.choice([value.to_string(), format!("{value}.0"), "n".into()]).unwrap();
            let starts =
                [("", 1), ("x = ", 1), ("if c: ", rng.usize(..2)), ("for _ in r: ", rng.usize(..4)), ("# ", 0)];
            let (start, times) = rng.choice(starts).unwrap();
            source += &format!("{start}await {tool}({{'n': {argument}}})\n");
            for _ in 0..times {
                calls.push(from_code("s", &format!("t{}", calls.len()), tool, json!({"n": value})));
                true_lines.push(line);
            }
        }
        let with_source =
            |source: &str| load(&reply(&[&[code("s", source)], &calls[..]].concat(), "tool_use").to_string());
        let session = with_source(&source);
        for (call, line) in session.calls.indexes().skip(1).zip(true_lines) {
            assert!(session.lines_of(call).contains(&line), "line {line} of:\n{source}");
        }
        source.insert_str(rng.usize(..source.len()), &noise(&mut rng));
        let (session, last_line) = (with_source(&source), source.split('\n').count() as u32);
        assert!(
            session.calls.indexes().flat_map(|call| session.lines_of(call)).all(|line| line <= last_line),
            "{source}"
        );
    }
}
