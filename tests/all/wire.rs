use callscope::{
    session::{Cost, Time},
    text::{one_line, sanitize, truncate, width, wrap},
    wire::{Assembled, Assembler, Json, Reply, Source, SseDecoder, Usage, sse_frame, stream_events},
};
use serde_json::json;

use crate::support::*;

const START: &str = r#"{"type":"message_start","message":{"id":"m","model":"x","content":[],"usage":{"input_tokens":5,"output_tokens":1}}}"#;
const STOP: &str = r#"{"type":"message_stop"}"#;

fn assemble(events: &[&str]) -> Reply {
    let stream: String = events.iter().map(|event| format!("event: x\r\ndata: {event}   \r\n\r\n")).collect();
    let (mut decoder, mut assembler, mut replies) = (SseDecoder::default(), Assembler::default(), Vec::new());
    let mut emit = |assembled: Assembled| replies.extend(assembled.into_reply());
    for byte in stream.bytes() {
        decoder.push(&[byte], &mut |data| drop(assembler.push(data, &mut emit)));
    }
    assembler.finish(&mut emit);
    assert_eq!(Reply::of_stream(&stream).as_ref(), replies.last(), "one byte at a time gives another reply");
    replies.pop().unwrap()
}

fn block(index: usize, start: &str, deltas: &[&str]) -> Vec<String> {
    let deltas =
        deltas.iter().map(|delta| format!(r#"{{"type":"content_block_delta","index":{index},"delta":{delta}}}"#));
    let start = format!(r#"{{"type":"content_block_start","index":{index},"content_block":{start}}}"#);
    [start].into_iter().chain(deltas).chain([format!(r#"{{"type":"content_block_stop","index":{index}}}"#)]).collect()
}

fn streamed(blocks: &[Vec<String>], stop: &str) -> Reply {
    let end = format!(r#"{{"type":"message_delta","delta":{{"stop_reason":"{stop}"}},"usage":{{"output_tokens":9}}}}"#);
    assemble(
        &[START].into_iter().chain(blocks.concat().iter().map(String::as_str)).chain([&*end, STOP]).collect::<Vec<_>>(),
    )
}

fn bodies(reply: &Reply) -> Vec<&str> {
    reply.content.iter().map(|block| block.inline().unwrap().get()).collect()
}

#[test]
fn all_three_programmatic_shapes_assemble() {
    let call = from_code("s", "t", "query", json!({"z": 1, "a": "서울"}));
    for content in [
        vec![text("재고 📦"), code("s", "print('가')\n"), call.clone()],
        vec![call],
        vec![output("s", "ok", "", 0), text("Done")],
    ] {
        let mut sent = reply(&content, "tool_use");
        sent["container"] = json!({"id": "c", "expires_at": "2027-01-02T10:00:00Z"});
        let whole = Reply::of(&Json::of(&sent)).unwrap();
        let events = stream_events(&whole.info, &content.iter().map(Json::of).collect::<Vec<_>>(), 3);
        assert_eq!(events.len() == 2, content.len() == 1, "a continuation is only a start and a stop");
        assert_eq!(assemble(&events.iter().map(|event| event.get()).collect::<Vec<_>>()), whole);
    }
}

#[test]
fn key_order_number_text_and_unknown_things_are_kept() {
    let input = [r#"{"partial_json":"{\"z\": 1.50E+2, \"id\": 900719925474"}"#, r#"{"partial_json":"0995}"}"#];
    let blocks = [
        block(0, r#"{"type":"future","b":1e0,"a":[ ]}"#, &[]),
        vec![r#"{"type":"surprise"}"#.into()],
        block(1, r#"{"type":"tool_use","input":{},"id":"t","new":1}"#, &input),
    ];
    let reply = streamed(&blocks, "tool_use");
    assert_eq!(
        bodies(&reply),
        [
            r#"{"type":"future","b":1e0,"a":[]}"#,
            r#"{"type":"tool_use","input":{"z":1.50E+2,"id":9007199254740995},"id":"t","new":1}"#
        ]
    );
    assert_eq!(reply.info.unknown_events[0].get(), r#"{"type":"surprise"}"#);
    assert_eq!(reply.flaw(), None);
}

#[test]
fn deltas_are_routed_by_index_and_kind() {
    let blocks = [
        block(0, r#"{"type":"thinking","thinking":""}"#, &[r#"{"signature":"one"}"#]),
        block(
            1,
            r#"{"type":"text","text":""}"#,
            &[r#"{"citation":{"url":"u"}}"#, r#"{"text":"\ud83d"}"#, r#"{"text":"\udce6"}"#],
        ),
        block(2, r#"{"type":"tool_use","id":"t","input":{}}"#, &[r#"{"partial_json":""}"#]),
    ];
    let expected = [
        r#"{"type":"thinking","thinking":"","signature":"one"}"#,
        r#"{"type":"text","text":"\ud83d\udce6","citations":[{"url":"u"}]}"#,
        r#"{"type":"tool_use","id":"t","input":{}}"#,
    ];
    assert_eq!(bodies(&streamed(&blocks, "tool_use")), expected);
}

#[test]
fn later_fields_replace_earlier_ones_but_null_erases_nothing() {
    let first = r#"{"type":"message_delta","delta":{"stop_reason":"end_turn","container":{"id":"c"}},"usage":{"output_tokens":7}}"#;
    let second = r#"{"type":"message_delta","delta":{"stop_reason":null,"container":null},"usage":{"output_tokens":9,"input_tokens":null}}"#;
    let info = assemble(&[START, first, second, STOP]).info;
    assert_eq!(
        (&*info.container.unwrap().id, &*info.stop_reason.unwrap().0, info.usage),
        ("c", "end_turn", Some(Usage::new(5, 9)))
    );
}

#[test]
fn a_reply_that_is_cut_short_has_a_flaw() {
    let call = |deltas| block(0, r#"{"type":"tool_use","id":"t","input":{}}"#, deltas);
    let whole = call(&[]);
    has(&streamed(&[call(&[r#"{"partial_json":"{\"to\": \"every"}"#])], "tool_use").flaw().unwrap(), "cut off");
    for stop in ["max_tokens", "refusal", "end_turn", "pause_turn", "something_new"] {
        assert!(streamed(std::slice::from_ref(&whole), stop).flaw().is_some(), "{stop}");
    }
    has(&assemble(&[START, &whole[0], &whole[1]]).flaw().unwrap(), "ended before");
    has(
        &assemble(&[START, &whole[0], &whole[1], r#"{"type":"error","error":{"type":"overloaded_error"}}"#])
            .flaw()
            .unwrap(),
        "overloaded",
    );
    has(&streamed(&[whole.clone(), vec!["{torn".into()]], "tool_use").flaw().unwrap(), "not valid");
    has(&streamed(&[whole.clone(), whole], "tool_use").flaw().unwrap(), "repeated");
    assert_eq!(sse_frame(&Json::parse(STOP).unwrap()), format!("event: message_stop\ndata: {STOP}\n\n"));
}

#[test]
fn code_can_be_shown_at_every_point_of_its_arrival() {
    let json = r#"{"code": "print(\"a\\b\")\n# \uac00\ud83d\udce6 가"}"#;
    let whole = Source::of_partial("code_execution", json).text;
    assert_eq!(whole, "print(\"a\\b\")\n# 가📦 가");
    for (end, _) in json.char_indices() {
        assert!(whole.starts_with(&Source::of_partial("code_execution", &json[..end]).text), "at {end}");
    }
}

#[test]
fn prices_go_by_exact_model_and_cover_iterations() {
    let usd = |model, usage| {
        Cost::of(model, &serde_json::from_str(&serde_json::Value::to_string(&usage)).unwrap()).map(Cost::usd)
    };
    let million = json!({"input_tokens": 1_000_000});
    assert_eq!(
        ["claude-opus-5", "claude-opus-5-5", "claude-opus-4-5-20251101", "claude-opus-5-9"]
            .map(|model| usd(model, million.clone())),
        [Some(5.0), Some(4.0), Some(5.0), None]
    );
    let cached = json!({"output_tokens": 1_000_000, "cache_read_input_tokens": 1_000_000, "cache_creation_input_tokens": 2_000_000, "cache_creation": {"ephemeral_1h_input_tokens": 1_000_000}});
    assert_eq!(usd("claude-sonnet-5-5", cached), Some(10.0 + 0.1 + 2.5 + 4.0));
    assert_eq!(
        usd(
            "claude-sonnet-5-5",
            json!({"input_tokens": 1, "iterations": [million, {"input_tokens": 1_000_000, "model": "claude-opus-5"}]})
        ),
        Some(7.0)
    );
}

#[test]
fn a_date_header_proves_skew_only_beyond_its_resolution() {
    let now = Time::parse("2027-01-02T10:00:00.700Z").unwrap();
    let skew = |date| Time::parse_http(date).unwrap().skew_from(now, now);
    assert_eq!(
        [
            skew("Sat, 02 Jan 2027 10:00:00 GMT"),
            skew("Sat, 02 Jan 2027 11:00:00 GMT"),
            skew("Sat, 02 Jan 2027 09:59:00 GMT")
        ],
        [0, 3_599_300, -59_700]
    );
}

#[test]
fn invisible_characters_are_shown_and_emoji_are_not_harmed() {
    assert_eq!(
        sanitize("a\x1b[2Jb\rc\u{202e}d\u{200b}\u{e0041}\u{9b}\n"),
        "a‹ESC›[2Jb‹CR›c‹U+202E›d‹U+200B›‹U+E0041›‹U+009B›\n"
    );
    assert_eq!(sanitize("👩‍💻 ❤️ 서울\t."), "👩‍💻 ❤️ 서울    .");
    assert_eq!(one_line("  a\n\n b ", 9), "a b");
}

#[test]
fn hangul_and_emoji_are_cut_and_wrapped_in_cells() {
    let text = "재고를 확인합니다 📦 👩‍💻 ok";
    for cells in 0..40 {
        assert!(width(&truncate(text, cells)) <= cells);
        let rows: Vec<_> = wrap(text, cells).map(|row| &text[row]).collect();
        assert_eq!(rows.concat(), text);
        assert!(rows.iter().all(|row| width(row) <= cells.max(2)));
    }
}

#[test]
fn blocks_whose_deltas_interleave_each_get_their_own() {
    let call = |index, id| {
        let start = format!(r#"{{"type":"tool_use","id":"{id}","input":{{}}}}"#);
        block(index, &start, &[r#"{"partial_json":"{\"n\":"}"#, &format!(r#"{{"partial_json":"{index}}}"}}"#)])
    };
    let thinking = |index| {
        block(index, r#"{"type":"thinking"}"#, &[r#"{"thinking":"Hm"}"#, &format!(r#"{{"signature":"s{index}"}}"#)])
    };
    let blocks = [thinking(0), thinking(1), call(2, "a"), call(3, "b")];
    let interleaved = (0..4).flat_map(|step| blocks.iter().map(move |block| block[step].clone())).collect();
    assert_eq!(
        bodies(&streamed(&[interleaved], "tool_use")),
        [
            r#"{"type":"thinking","thinking":"Hm","signature":"s0"}"#,
            r#"{"type":"thinking","thinking":"Hm","signature":"s1"}"#,
            r#"{"type":"tool_use","id":"a","input":{"n":2}}"#,
            r#"{"type":"tool_use","id":"b","input":{"n":3}}"#
        ]
    );
}
