//! Made-up logs.

use std::{io::Write, path::Path};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::*;

pub const NEEDLE: &str = "zebrafish";
pub const LAST_WORDS: &str = "The very end.";

/// Source code and prose, with the line feeds, quotes and other scripts that JSON has to escape or decode.
pub fn prose(rng: &mut Rng, bytes: usize) -> String {
    let words: Vec<_> = "the of and to in is that for with self return let fn const import value error result file path config test data request \
        response handle string number index buffer length update create 주문 확인 → \"name\" (x) {} => // src/main.rs 0 42 1024"
        .split(' ')
        .collect();
    let mut text = String::with_capacity(bytes + 16);
    while text.len() < bytes {
        text += words[rng.usize(..words.len())];
        text += if rng.u8(..10) == 0 { "\n    " } else { " " };
    }
    text
}

/// A Claude Code transcript: 2 kB a line on average, a line per block, and a line of 1 MB now and then.
pub fn write_transcript(path: &Path, bytes: u64) {
    let (mut out, mut rng) = (std::io::BufWriter::new(std::fs::File::create(path).unwrap()), Rng::with_seed(bytes));
    let (mut written, mut number, mut planted) = (0, 0_u64, false);
    let mut write = |id: Option<&str>, block: Value, extra: Value| {
        number += 1;
        let mut line = transcript_line(0, id, block);
        let uuid =
            |number: u64| format!("{:08x}-7c1e-4b5a-9d3f-{number:012x}", number.wrapping_mul(2_654_435_761) as u32);
        let envelope = json!({"parentUuid": uuid(number - 1), "uuid": uuid(number), "sessionId": uuid(0), "isSidechain": false, "userType": "external", "cwd": "/home/user/project",
            "version": "2.1.114", "gitBranch": "main", "timestamp": jiff::Timestamp::from_millisecond(1_798_000_000_123 + number as i64 * 1500).unwrap().to_string(), "toolUseResult": extra});
        line.as_object_mut()
            .unwrap()
            .extend(envelope.as_object().unwrap().clone().into_iter().filter(|(_, value)| !value.is_null()));
        if id.is_some() {
            line["message"]["usage"] = json!({"input_tokens": 3, "cache_creation_input_tokens": 812, "cache_read_input_tokens": 41_250, "output_tokens": 180,
                "cache_creation": {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 812}, "service_tier": "standard"});
        }
        let line = line.to_string();
        writeln!(out, "{line}").unwrap();
        line.len() as u64 + 1
    };
    for turn in 0.. {
        if written >= bytes {
            break;
        }
        let (id, call) = (format!("msg_01{turn:022}"), format!("toolu_01{turn:022}"));
        let mut words = |most| {
            let length = rng.usize(..most);
            prose(&mut rng, length)
        };
        if turn % 10 == 0 {
            written += write(None, text(&format!("Please {}", words(400))), Value::Null);
        }
        written += write(Some(&id), text(&words(900)), Value::Null);
        written += write(
            Some(&id),
            direct(&call, ["Read", "Bash", "Edit"][turn % 3], json!({"file_path": "src/main.rs", "text": words(500)})),
            Value::Null,
        );
        let mut content = if turn % 20_000 == 9_999 { prose(&mut Rng::with_seed(1), 500_000) } else { words(3300) };
        if written > bytes * 9 / 10 && !std::mem::replace(&mut planted, true) {
            content += NEEDLE;
        }
        written += write(None, result(&call, &content), json!({"stdout": content, "interrupted": false}));
    }
    write(Some("msg_last"), text(LAST_WORDS), Value::Null);
}

/// A program of `lines` lines that made `count` calls, all answered.
pub fn program_with_calls(lines: usize, count: usize) -> String {
    let source: String = (0..lines)
        .map(|n| format!("for row in rows[{n}:]: total += len(await query({{'site': {n}, 'id': f'{{row}}'}}))\n"))
        .collect();
    let calls = (0..count)
        .map(|n| from_code("s", &format!("t{n}"), "query", json!({"site": n * lines / count, "id": n.to_string()})));
    let results: Vec<_> =
        (0..count).map(|n| result(&format!("t{n}"), &format!(r#"[{{"id": {n}, "item": "모카 포트"}}]"#))).collect();
    let said: Vec<_> = [code("s", &source)].into_iter().chain(calls).collect();
    json!([message("user", &[text("Please go.")]), message("assistant", &said), message("user", &results)]).to_string()
}

/// A tool loop's history after this many calls, each with a result of 2 kB.
pub fn tool_loop(calls: usize) -> Vec<Value> {
    let mut rng = Rng::with_seed(1);
    let round = |n: usize| {
        let call = direct(&format!("t{n}"), "Read", json!({"path": format!("{n}.rs")}));
        [message("assistant", &[call]), message("user", &[result(&format!("t{n}"), &prose(&mut rng, 2000))])]
    };
    [message("user", &[text("Please go.")])].into_iter().chain((0..calls).flat_map(round)).collect()
}

/// That loop's HTTP traffic as claude-trace saves it, where each request repeats the history.
pub fn http_log(bytes: usize) -> String {
    let history = tool_loop((bytes / 1200).isqrt());
    let exchange = |asked: usize| {
        let body = json!({"model": "claude-sonnet-5-5", "max_tokens": 9, "messages": history[..asked]});
        let mut answer = reply(history[asked]["content"].as_array().unwrap(), "tool_use");
        answer["id"] = format!("m{asked}").into();
        let request = json!({"timestamp": asked, "method": "POST", "url": "/v1/messages", "headers": {}, "body": body});
        format!("{}\n", json!({"request": request, "response": {"status_code": 200, "headers": {}, "body": answer}}))
    };
    (1..history.len()).step_by(2).map(exchange).collect()
}
