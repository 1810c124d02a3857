use std::io::Write;

use base64::{Engine, prelude::BASE64_STANDARD};
use callscope::{
    demo::BUNDLED,
    logs::{Direction, Filter, Finder, Keep, Log, Pattern, PatternOptions, Reader, Subagent},
    report::{stats_json, write_calls_json},
    session::{Ix, Session},
    wire::{Json, Reply, sse_frame, stream_events},
};
use serde_json::{Value, json};

use crate::support::{home::Home, *};

fn summary(session: &Session) -> String {
    let mut calls = Vec::new();
    write_calls_json(session, &mut calls).unwrap();
    format!("{}\n{}", stats_json(session), String::from_utf8(calls).unwrap())
}

pub fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn events(response: &Value) -> Vec<Json> {
    let content: Vec<_> = response["content"].as_array().unwrap().iter().map(Json::of).collect();
    stream_events(&Reply::of(&Json::of(response)).unwrap().info, &content, 5)
}

pub fn sse(response: &Value) -> String {
    events(response).iter().map(sse_frame).collect()
}

/// Two requests and their responses.
pub fn exchanges() -> [(Value, Value); 2] {
    let first =
        [code("s", "print(await query({'city': '서울'}))"), from_code("s", "t", "query", json!({"city": "서울"}))];
    let request = |messages: &[Value]| json!({"model": "claude-sonnet-5-5", "max_tokens": 9, "container": "c", "tools": [{"type": "code_execution_20260120", "name": "code_execution"}], "messages": messages});
    let history = [
        json!({"role": "user", "content": "Weather?"}),
        message("assistant", &first),
        message("user", &[result("t", "sunny")]),
    ];
    [
        (request(&history[..1]), reply(&first, "tool_use")),
        (request(&history), reply(&[output("s", "sunny\n", "", 0), text("Sunny.")], "end_turn")),
    ]
}

pub fn transcript() -> Vec<Value> {
    vec![
        transcript_line(1, None, text("Find the \"needle\"\nin 서울")),
        transcript_line(2, Some("m1"), direct("a", "Read", json!({"path": "a.txt"}))),
        transcript_line(3, None, result("a", "line one\u{2028}still one")),
        transcript_line(4, Some("m1"), direct("b", "Bash", json!({"command": "false"}))),
        transcript_line(
            5,
            None,
            json!({"type": "tool_result", "tool_use_id": "b", "content": [text("exit 1")], "is_error": true}),
        ),
        transcript_line(6, Some("m2"), text("Done.")),
    ]
}

#[test]
fn every_http_format_gives_the_same_session() {
    let url = "https://example.invalid/v1/messages?beta=true";
    let pairs = exchanges();
    let each = |entry: &dyn Fn(&Value, &Value) -> Value| {
        pairs.iter().map(|(request, response)| entry(request, response)).collect::<Vec<_>>()
    };
    let snapshot = each(
        &|request, response| json!({"request": {"url": url, "body": request}, "response": {"status_code": 200, "body": response}}),
    );
    let trace = each(
        &|request, response| json!({"request": {"url": url, "body": request}, "response": {"body": null, "body_raw": sse(response)}}),
    );
    let tap = each(
        &|request, response| json!({"request": {"path": "/v1/messages", "body": request}, "response": {"status": 200, "sse_events": events(response)}}),
    );
    let packed = |response: &Value| BASE64_STANDARD.encode(gzip(&sse(response)));
    let mut har = each(
        &|request, response| json!({"request": {"method": "POST", "url": url, "postData": {"text": request.to_string()}}, "response": {"status": 200, "content": {"encoding": "base64", "text": packed(response)}}}),
    );
    har.insert(1, json!({"request": {"method": "POST", "url": "https://example.invalid/v1/messages/count_tokens", "postData": {"text": "{}"}}}));
    let cassette = |list: &str, entry: &dyn Fn(&Value, &Value) -> String| {
        pairs.iter().fold(format!("{list}:\n"), |yaml, (request, response)| yaml + &entry(request, response))
    };
    let quoted = |value: &Value| json!(value.to_string());
    let logs = [
        lines(&trace),
        lines(&tap),
        json!({"log": {"entries": har}}).to_string(),
        cassette("interactions", &|request, response| {
            format!(
                "- request:\n    uri: {url}\n    body: {}\n  response:\n    status: {{code: 200}}\n    body:\n      string: !!binary |\n        {}\n",
                quoted(request),
                packed(response)
            )
        }),
        cassette("interactions", &|request, response| {
            format!("- request:\n    parsed_body: {request}\n  response:\n    parsed_body: {response}\n")
        }),
        cassette("---\nhttp_interactions", &|request, response| {
            format!(
                "- request:\n    method: post\n    body:\n      string: {}\n  response:\n    body:\n      string: {}\n",
                quoted(request),
                quoted(response)
            )
        }),
    ];
    let expected = load(&json!(snapshot).to_string());
    assert_eq!((expected.threads.len(), expected.messages.rows().len(), expected.totals.programmatic_calls), (1, 4, 1));
    has(&summary(&expected), r#""caller":"s","line":1,"result":"sunny""#);
    logs.iter().for_each(|log| assert_eq!(summary(&load(log)), summary(&expected), "{log}"));
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let [(_, first), (request, second)] = exchanges();
    let stream_lines: Vec<Value> = [&first, &second]
        .into_iter()
        .flat_map(events)
        .map(|event| serde_json::from_str(event.get()).unwrap())
        .collect();
    let journal = serde_json::Deserializer::from_slice(BUNDLED[1].1).into_iter().map(Result::unwrap).collect();
    for items in [
        transcript(),
        stream_lines,
        journal,
        request["messages"].as_array().unwrap().clone(),
        vec![request],
        vec![first.clone()],
    ] {
        let (clean, pretty) = (lines(&items), items.iter().map(|item| format!("{item:#}\n")).collect::<String>());
        let expected = summary(&load(&clean));
        has(&expected, r#""type":"tool_use""#);
        for variant in [
            format!("\u{feff}{clean}"),
            clean.replace('\n', "\r\n"),
            format!("\n\n{}", clean.replace('\n', "\n \n")),
            clean.trim_end().into(),
            clean.replace(r#""input_tokens":10,"#, r#""input_tokens":10.0,"#),
            pretty.replace('\n', "\r\n"),
            format!("\u{feff}{:#}", json!(items)),
        ] {
            assert_eq!(summary(&load(&variant)), expected, "{variant}");
        }
        assert_eq!(summary(&Log::of_bytes("gz", &gzip(&clean)).unwrap().load(Keep::InFile).unwrap()), expected);
    }
    let stream = sse(&first) + &sse(&second);
    assert_eq!(
        summary(&load(&format!("\u{feff}{}", stream.replace('\n', "\r\n").trim_end()))),
        summary(&load(&stream))
    );
    assert_eq!(load(&stream).replies.rows().len(), 2);
}

#[test]
fn repeated_lines_count_once_whatever_their_order() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut all: Vec<_> = (0..200).map(|n| transcript_line(n + rng.usize(..3), None, text("x"))).collect();
    all.iter_mut().enumerate().for_each(|(n, line)| line["uuid"] = n.to_string().into());
    let first = lines(&all);
    rng.shuffle(&mut all);
    assert_eq!(load(&(first + &lines(&all))).blocks.rows().len(), all.len());
}

#[test]
fn each_of_many_blocks_on_one_line_is_fetched() {
    let mut line = transcript_line(1, None, text(""));
    let blocks: Vec<_> = (0..600).map(|n| text(&n.to_string())).collect();
    line["message"]["content"] = json!(blocks);
    let session = load(&lines(&[line]));
    assert!(session.blocks.indexes().map(|block| session.body(block)).eq(blocks.iter().map(Json::of)));
}

#[test]
fn a_transcript_counts_each_message_and_call_once() {
    let stats = stats_json(&load(&lines(&[transcript(), transcript()].concat())));
    assert_eq!(
        ["responses", "tool_calls", "tool_errors", "input_tokens", "output_tokens"]
            .map(|key| stats[key].as_u64().unwrap()),
        [2, 2, 1, 20, 4 + 6]
    );
}

#[test]
fn damage_costs_only_its_own_line_which_is_named() {
    let clean = lines(&transcript());
    let damaged = format!(
        "{{\"torn\n{}{{\"type\":\"brand-new\"}}\n{{\"type\":\"user\",\"mess",
        clean.replace("Done.", "Done \\ud83d")
    );
    let session = load(&damaged);
    assert_eq!(
        session.problems.iter().map(|problem| &*problem.place).collect::<Vec<_>>(),
        ["line 1", "line 7", "line 8", "line 9"]
    );
    assert_eq!(session.blocks.rows().len(), 6);
    has(&session.final_answer(session.main_thread()), "Done \u{fffd}");
}

#[test]
fn what_is_no_conversation_is_named() {
    for (content, name) in [
        (&br#"{"messages":[{"role":"tool","content":"x"}]}"#[..], "OpenAI"),
        (br#"{"object":"chat.completion","choices":[]}"#, "OpenAI"),
        (br#"[{"role":"assistant","content":["TextBlock(text='x')"]}]"#, "Python reprs"),
        (b"Message(id='msg_1', content=[])", "Python reprs"),
        (b"[{'role': 'user', 'content': 'x'}]", "Python reprs"),
        (b"\x7fELF\x00\x00", "binary"),
        (b"hello there", "not a conversation"),
        (br#"{"log":{"entries":[{"request":{"url":"/index.html"}}]}}"#, "no conversation"),
        (br#"{"name":"left-pad"}"#, "no conversation"),
        (b"{\"callscope\":99}\n", "format 99"),
    ] {
        has(&Log::of_bytes("x", content).and_then(|log| log.load(Keep::InFile)).err().unwrap().to_string(), name);
    }
}

#[test]
fn side_requests_get_threads_of_their_own_and_cache_markers_do_not() {
    let [first, mut second] = exchanges();
    second.0["messages"][0]["content"] =
        json!([{"type": "text", "text": "Weather?", "cache_control": {"type": "ephemeral"}}]);
    let side = (json!({"messages": [{"role": "user", "content": "quota"}]}), reply(&[text("ok")], "end_turn"));
    let session = load(&lines(
        &[first, side, second]
            .map(|(request, response)| json!({"request": {"body": request}, "response": {"body": response}})),
    ));
    assert_eq!(session.threads.values().map(|thread| session.history(thread.head).len()).collect::<Vec<_>>(), [4, 2]);
}

#[test]
fn subagents_are_found_inline_and_in_files() {
    let mut spawn =
        [transcript_line(1, Some("m"), direct("t", "Agent", json!({}))), transcript_line(2, None, result("t", "ok"))];
    spawn[1]["toolUseResult"] = json!({"agentId": "a1"});
    let mut inner = transcript_line(3, Some("n"), text("inside"));
    inner["parent_tool_use_id"] = "t".into();
    let home = Home::new();
    home.write("s.jsonl", lines(&spawn))
        .write("s/subagents/agent-a1.jsonl", "")
        .write("inline.jsonl", lines(&[&spawn[..], &[inner]].concat()));
    let subagent = |name| {
        let log = Log::open(&home.path(name)).unwrap();
        let session = log.load(Keep::InFile).unwrap();
        log.subagent(&session, session.find_call(&"t".into()).unwrap())
    };
    assert_eq!(subagent("s.jsonl"), Some(Subagent::File(home.path("s/subagents/agent-a1.jsonl"))));
    assert!(matches!(subagent("inline.jsonl"), Some(Subagent::Thread(_))));
}

#[test]
fn following_takes_only_whole_lines() {
    let (home, all) = (Home::new(), lines(&transcript()));
    home.write("log", &all[..all.len() - 20]);
    let (mut reader, mut count) = (Reader::new(Log::open(&home.path("log")).unwrap(), Keep::InFile), 0);
    for (content, expected) in
        [(&all[..all.len() - 20], 5), (&all[..all.len() - 10], 5), (all.trim_end(), 6), (&all[..], 6)]
    {
        home.write("log", content);
        let mut sink = |batch: callscope::logs::Batch| {
            count += batch.records.len();
            true
        };
        reader.read_more(&mut sink).unwrap();
        assert_eq!(count, expected);
    }
    std::fs::rename(home.write("new", "").path("new"), home.path("log")).unwrap();
    has(&reader.read_more(&mut |_| true).unwrap_err().to_string(), "another file");
}

#[test]
fn lines_of_any_length_survive_being_read_in_parallel() {
    let mut rng = fastrand::Rng::with_seed(1);
    let texts: Vec<_> = (0..60)
        .map(|n| format!("{}#{n};", "x".repeat([10, 5000, 262_000, 700_000][rng.usize(..4)] + rng.usize(..300))))
        .collect();
    let log = Log::of_bytes(
        "big",
        lines(&texts.iter().enumerate().map(|(n, words)| transcript_line(n, None, text(words))).collect::<Vec<_>>())
            .as_bytes(),
    )
    .unwrap();
    let session = log.load(Keep::InFile).unwrap();
    assert!(session.blocks.indexes().map(|block| session.text_of_run(block)).eq(texts.iter().cloned()));
    let (finder, tail) = (Finder::new(&session, Some(&log)), Reader::tail(&log).unwrap());
    assert_eq!(tail.text_of_run(tail.blocks.indexes().next_back().unwrap()), texts[59]);
    let next = |text, from: usize, direction| {
        finder.next(&Pattern::typed(text).unwrap(), Some(Ix::at(from)), direction).map(Ix::position)
    };
    assert_eq!(
        [
            next("#7;", 30, Direction::Forward),
            next("#7;", 59, Direction::Back),
            next("#", 30, Direction::Back),
            next("#", 30, Direction::Forward),
            next("?", 0, Direction::Back)
        ],
        [Some(7), Some(7), Some(29), Some(31), None]
    );
}

#[test]
fn search_sees_through_every_escape_and_not_into_structure() {
    let nested =
        transcript_line(7, None, result("c", r#" Got: {"city": "\ubd80\uc0b0"} {"more": "[\"\\uad11\\uc8fc\"]"}"#));
    let spelled = lines(&[transcript(), vec![nested]].concat())
        .replace("서울", "\\uc11c\\uC6B8")
        .replace("a.txt", "\\u0061\\u002etxt");
    let log = Log::of_bytes("log", spelled.as_bytes()).unwrap();
    for (pattern, expected) in [
        ("서울", &[1][..]),
        (r#""needle"\nin"#, &[1]),
        (r"^in \p{Hangul}+$", &[1]),
        (r"a\.txt", &[2]),
        ("EXIT [0-9]", &[5]),
        ("부산", &[7]),
        ("^광주$", &[7]),
        ("sessionId|tool_result", &[]),
    ] {
        let mut found = Vec::new();
        let take = |hit: callscope::logs::Hit| {
            found.push(hit.line);
            true
        };
        log.search(
            &Pattern::new(pattern, PatternOptions { ignore_case: true, literal: false }).unwrap(),
            0..u64::MAX,
            take,
        )
        .unwrap();
        assert_eq!(found, expected, "{pattern}");
    }
}

#[test]
fn filters_combine() {
    let log = Log::of_bytes("log", lines(&transcript()).as_bytes()).unwrap();
    let session = log.load(Keep::InFile).unwrap();
    let count = |text| Filter::parse(text).unwrap().apply(Finder::new(&session, Some(&log))).len();
    assert_eq!(
        ["tool:read", "is:error", "tool:read is:error", "false exit", "needle", "is:edited"].map(count),
        [1, 1, 0, 1, 1, 0]
    );
    assert!(Filter::parse("is:purple").is_err());
}

#[test]
fn a_session_in_the_first_format_opens_whole() {
    let session = load(include_str!("../fixtures/format-1.jsonl"));
    assert_eq!(
        (session.problem_count, session.tally(session.calls.indexes()).unwrap().to_string()),
        (0, "ran 6, denied 1, edited 1".into())
    );
}

#[test]
fn a_followed_stream_shows_its_reply_before_the_end() {
    let stream = sse(&reply(&[text("Hello there")], "end_turn"));
    let log = Log::of_bytes("log", stream.split("event: content_block_stop").next().unwrap().as_bytes()).unwrap();
    let mut session = log.new_session();
    let mut fold = |batch: callscope::logs::Batch| {
        batch.records.into_iter().for_each(|record| session.apply(record));
        true
    };
    Reader::new(log, Keep::InFile).read_more(&mut fold).unwrap();
    assert_eq!(session.thread(Default::default()).draft[0].grown, "Hello there");
}

#[test]
fn a_result_written_before_its_call_is_linked_and_goes_after_it() {
    let told = |lines: &str| {
        let (session, mut request) = (load(lines), Vec::new());
        session.write_request(session.main_thread(), false, &mut request);
        (
            summary(&session).split_once('\n').unwrap().1.to_owned(),
            String::from_utf8(request).unwrap(),
            session.totals.tool_errors,
            session.thread(session.main_thread()).entries.len(),
        )
    };
    for call in [1, 3] {
        let mut swapped = transcript();
        swapped.swap(call, call + 1);
        assert_eq!(told(&lines(&swapped)), told(&lines(&transcript())));
    }
}

#[test]
fn interleaved_messages_keep_their_own_blocks_and_each_text_is_listed() {
    let said = [("m", "1"), ("n", "2"), ("m", "3"), ("m", "4"), ("n", "5"), ("m", "6")];
    let log: Vec<_> =
        said.into_iter().enumerate().map(|(n, (id, words))| transcript_line(n, Some(id), text(words))).collect();
    let session = load(&lines(&log));
    let blocks = |message| session.blocks_of(message).map(Ix::position).collect::<Vec<_>>();
    assert_eq!(session.messages.indexes().map(blocks).collect::<Vec<_>>(), [vec![0, 2, 3, 5], vec![1, 4]]);
    let listed = |entry: &_| {
        if let callscope::session::Entry::Block(block) = entry { session.text_of_run(*block) } else { String::new() }
    };
    assert_eq!(
        session.thread(session.main_thread()).entries.iter().map(listed).collect::<Vec<_>>(),
        ["1", "2", "34", "5", "6"]
    );
}

#[test]
fn damage_in_a_long_raw_stream_is_named_by_its_line() {
    let stream = sse(&reply(&[text(&"words".repeat(5000))], "end_turn"));
    let mut lines: Vec<&[u8]> = stream.as_bytes().split(|&byte| byte == b'\n').collect();
    (lines[9000], lines[12_001]) = (b"event: \xff", b"data: {");
    let session = Log::of_bytes("log", &lines.join(&b'\n')).unwrap().load(Keep::InFile).unwrap();
    // An event is known to be damaged at the blank line that ends it.
    assert_eq!(session.problems.iter().map(|problem| &*problem.place).collect::<Vec<_>>(), ["line 9001", "line 12003"]);
}

#[test]
fn a_damaged_start_costs_only_itself_however_long_the_lines() {
    for length in [10, 200_000] {
        let clean = lines(&[1, 2, 3].map(|n| transcript_line(n, None, text(&"é".repeat(length)))));
        let (first, rest) = clean.split_once('\n').unwrap();
        for start in [&first.as_bytes()[first.len() / 2..], &first.as_bytes()[..40], b"Starting up"] {
            let session = Log::of_bytes("log", &[start, b"\n", rest.as_bytes()].concat()).unwrap().load(Keep::InFile);
            let session = session.unwrap();
            assert_eq!((session.messages.rows().len(), session.problem_count), (2, 1));
        }
    }
}

#[test]
fn a_damaged_record_among_pretty_printed_ones_costs_only_itself() {
    let records: Vec<_> = transcript().iter().map(|line| format!("{line:#}\n")).collect();
    let cut_after = |mark| format!("{}\n", &records[2][..=records[2].find(mark).unwrap()]);
    let ways = [
        records[2].replace("\"type\":", "type"),
        cut_after('p'),
        cut_after(':'),
        cut_after('['),
        "[INFO] retry\n".into(),
    ];
    for damaged in ways {
        let session = load(&[records[..2].concat(), damaged, records[3..].concat()].concat());
        assert_eq!((session.blocks.rows().len(), session.problem_count), (5, 1));
    }
}

#[test]
fn a_cut_response_is_named_and_check_says_what_it_could_not_read() {
    let [(request, response), _] = exchanges();
    let cut = json!({"status_code": 200, "body_raw": response.to_string()[..40]});
    let home = Home::new();
    let ran =
        home.write("log", lines(&[json!({"request": {"body": request}, "response": cut})])).run(&["check", "log"]);
    has(&ran.stderr, "line 1: the response's body is cut short");
    has(&ran.stdout, "not-checked at line 1");
}

#[test]
fn histories_that_differ_only_in_their_media_stay_apart() {
    let blocks = |name: &str| {
        let image = json!({"type": "image", "source": {"type": "url", "url": name}});
        [
            json!({"type": "document", "source": {"type": "file", "file_id": name}}),
            json!({"type": "container_upload", "file_id": name}),
            json!({"type": "tool_result", "tool_use_id": "t", "content": [image]}),
            image,
        ]
    };
    for pair in blocks("cat").into_iter().zip(blocks("dog")) {
        let request = |block| json!({"messages": [message("user", &[block]), message("assistant", &[text("Yes?")])]});
        let session = load(&lines(&<[Value; 2]>::from(pair).map(request)));
        assert!(session.blocks.indexes().any(|block| session.body(block).get().contains("dog")));
    }
}

#[test]
fn counts_written_as_text_and_a_stream_with_bare_carriage_returns_read_like_clean_ones() {
    let clean = lines(&transcript());
    assert_eq!(
        summary(&load(&clean.replace("\"input_tokens\":10", "\"input_tokens\":\"10\""))),
        summary(&load(&clean))
    );
    let stream = sse(&exchanges()[0].1);
    assert_eq!(summary(&load(&stream.replace('\n', "\r"))), summary(&load(&stream)));
}
