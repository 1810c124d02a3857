pub mod api;
pub mod home;
pub mod pty;
pub mod rig;

use callscope::{
    logs::{Keep, Log},
    session::Session,
};
use serde_json::{Value, json};

#[track_caller]
pub fn has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

#[track_caller]
pub fn lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "did not expect {part:?} in:\n{text}");
}

pub fn load(text: &str) -> Session {
    Log::of_bytes("test", text.as_bytes()).unwrap().load(Keep::InFile).unwrap()
}

pub fn lines(values: &[Value]) -> String {
    values.iter().map(|value| format!("{value}\n")).collect()
}

pub fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

pub fn code(id: &str, code: &str) -> Value {
    json!({"type": "server_tool_use", "id": id, "name": "code_execution", "input": {"code": code}})
}

pub fn direct(id: &str, name: &str, input: Value) -> Value {
    json!({"type": "tool_use", "id": id, "name": name, "input": input})
}

pub fn from_code(code: &str, id: &str, name: &str, input: Value) -> Value {
    let mut call = direct(id, name, input);
    call["caller"] = json!({"type": "code_execution_20260120", "tool_id": code});
    call
}

pub fn result(id: &str, content: &str) -> Value {
    json!({"type": "tool_result", "tool_use_id": id, "content": content})
}

pub fn output(code: &str, stdout: &str, stderr: &str, return_code: i32) -> Value {
    let content = json!({"type": "code_execution_result", "stdout": stdout, "stderr": stderr, "return_code": return_code, "content": []});
    json!({"type": "code_execution_tool_result", "tool_use_id": code, "content": content})
}

pub fn message(role: &str, content: &[Value]) -> Value {
    json!({"role": role, "content": content})
}

/// A response. Like the API's, it uses tokens unless it holds only calls from code.
pub fn reply(content: &[Value], stop: &str) -> Value {
    let tokens = if content.iter().all(|block| block.get("caller").is_some()) { 0 } else { 1000 };
    let usage = json!({"input_tokens": tokens, "output_tokens": tokens / 10});
    json!({"id": format!("msg_{}", fastrand::u64(..)), "type": "message", "role": "assistant", "model": "claude-sonnet-5-5", "content": content, "stop_reason": stop, "usage": usage})
}

/// A line of a Claude Code transcript.
pub fn transcript_line(number: usize, message_id: Option<&str>, block: Value) -> Value {
    let role = if message_id.is_some() { "assistant" } else { "user" };
    let mut message = message(role, &[block]);
    if let Some(id) = message_id {
        message["id"] = id.into();
        message["model"] = "claude-sonnet-5-5".into();
        message["usage"] = json!({"input_tokens": 10, "output_tokens": number});
    }
    let timestamp = format!("2027-01-02T10:{:02}:{:02}.000Z", number / 60 % 60, number % 60);
    json!({"parentUuid": null, "sessionId": "s", "type": role, "message": message, "uuid": format!("u{number}"), "timestamp": timestamp})
}
