//! A Messages API whose model follows a script. Its code really runs, on the results that the
//! client sends: each request replays the code from its start, so nothing is kept between requests
//! but the times of pauses.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock, PoisonError},
    time::{Duration, Instant},
};

use axum::{extract, response::Response};
use serde_json::{Value, json};

use crate::{
    net::{error_response, read_body, reply_response},
    sandbox::{Answer, Cell, End, Job, Run, Runner},
    session::{Event, NewMessage, Record, Session, ThreadId, Threader, Time, check::Severity},
    wire::{
        Block, CallId, CodeOutput, Container, Json, RawExt, ReplyInfo, Request, Role, Source, StopReason, ToolResult,
        Usage, rough_tokens, text_block,
    },
};

const CONTAINER: &str = "container_01Demo4Shop7Kq2";

/// What the scripted model has seen since the last prompt.
#[derive(Debug, Default)]
pub struct Progress {
    pub prompts: usize,
    pub outputs: Vec<CodeOutput>,
    pub direct_results: Vec<ToolResult>,
}

/// What the model says next. With neither code nor calls, its turn ends.
#[derive(Debug, Clone, Default)]
pub struct Turn {
    pub thinking: String,
    pub text: String,
    pub code: String,
    pub calls: Vec<(String, Value)>,
}

pub type Script = Box<dyn Fn(&Progress) -> Turn + Send + Sync>;

pub struct ScriptedApi {
    script: Script,
    runner: OnceLock<Mutex<Runner>>,
    /// The code that the script has written. No other is ever run, whatever a request says.
    written: Mutex<HashMap<CallId, String>>,
    /// For each call from code: when it was made, and once it is answered, whether in time.
    pauses: Mutex<HashMap<CallId, (Instant, Option<bool>)>>,
    pub call_timeout: Duration,
    /// The delay between stream events.
    pub pace: Duration,
}

fn new_id(prefix: &str) -> String {
    format!("{prefix}_01{}", String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(22)))
}

/// The request's history, and the reply as far as it is written.
struct Conversation {
    session: Session,
    reply: Vec<Json>,
}

impl Conversation {
    fn say(&mut self, block: Json) {
        let message = NewMessage::new(None, Role::Assistant, vec![Block::from(block.clone())]);
        self.session.apply(Record { at: None, thread: ThreadId::default(), event: Event::Message(message) });
        self.reply.push(block);
    }

    fn progress(&self) -> Progress {
        let (session, mut progress) = (&self.session, Progress::default());
        for block in session.blocks.indexes() {
            match session.blocks[block].call.filter(|&call| session.calls[call].result == Some(block)) {
                Some(call) if session.is_code(call) => progress.outputs.extend(session.output(call)),
                Some(call) if !session.is_programmatic(call) => progress.direct_results.extend(session.result(call)),
                None if session.message_of(block).role == Role::User => {
                    progress = Progress { prompts: progress.prompts + 1, ..Progress::default() }
                }
                _ => {}
            }
        }
        progress
    }
}

impl ScriptedApi {
    /// Code waits until [`ScriptedApi::start`] gives it something to run on.
    pub fn new(script: Script) -> Self {
        let call_timeout = Duration::from_secs(crate::session::DEFAULT_CALL_TIMEOUT.into());
        Self {
            script,
            runner: OnceLock::new(),
            written: Mutex::default(),
            pauses: Mutex::default(),
            call_timeout,
            pace: Duration::ZERO,
        }
    }

    pub fn start(&self, runner: Runner) {
        self.runner.get_or_init(|| runner.into());
    }

    pub async fn handle(self: Arc<Self>, request: extract::Request) -> Response {
        match read_body(request.into_body()).await {
            Ok(body) => self.answer(String::from_utf8_lossy(&body).into_owned()).await,
            Err(refusal) => refusal,
        }
    }

    pub async fn answer(self: Arc<Self>, body: String) -> Response {
        let answered =
            tokio::task::spawn_blocking(move || self.respond(&body).unwrap_or_else(|why| error_response(400, &why)));
        answered.await.unwrap_or_else(|error| error_response(500, &error.to_string()))
    }

    fn respond(&self, body: &str) -> Result<Response, String> {
        let request = Request::parse(body).map_err(|error| error.to_string())?;
        if let Some(fault) = request.check().into_iter().find(|finding| finding.severity == Severity::Error) {
            return Err(format!("{}: {}", fault.at, fault.message));
        }
        let mut talk = Conversation { session: Session::default(), reply: Vec::new() };
        let (thread, events) = Threader::default().request(&request);
        events.into_iter().for_each(|event| talk.session.apply(Record { at: None, thread, event }));

        let (mut written, mut paused) = (0, self.resume_code(&mut talk, &request));
        let mut wants_results = paused;
        while !paused {
            let turn = (self.script)(&talk.progress());
            written += turn.thinking.len() + turn.text.len() + turn.code.len() + 40 * (1 + turn.calls.len());
            wants_results = !turn.calls.is_empty();
            let has_code = !turn.code.is_empty();
            self.written.lock().unwrap_or_else(PoisonError::into_inner).extend(play(turn, &mut talk));
            if !has_code {
                break;
            }
            paused = self.resume_code(&mut talk, &request);
        }
        // No tokens if only the code ran.
        let usage = if written == 0 {
            Usage::new(0, 0)
        } else {
            Usage::new(rough_tokens(body.len()) as u32, rough_tokens(written) as u32)
        };
        let expiry = Time::from(jiff::Timestamp::now()) + Container::USUAL_LIFE;
        let info = ReplyInfo {
            id: Some(new_id("msg").into()),
            model: request.settings.model().map(Box::from),
            stop_reason: Some(StopReason(if paused || wants_results { "tool_use" } else { "end_turn" }.into())),
            container: paused.then(|| {
                Box::new(Container { id: CONTAINER.into(), expires_at: Some(expiry.timestamp().to_string()) })
            }),
            usage: Some(usage),
            ..ReplyInfo::default()
        };
        Ok(reply_response(&info, &talk.reply, request.stream.then_some(self.pace)))
    }

    /// Runs the open code block, if there is one. Returns whether it paused on calls.
    fn resume_code(&self, talk: &mut Conversation, request: &Request) -> bool {
        let session = &talk.session;
        let Some(&code) = session.thread(ThreadId::default()).open_server_calls.last() else { return false };
        let mut pauses = self.pauses.lock().unwrap_or_else(PoisonError::into_inner);
        let answer = |&call: &_| {
            let pause = pauses.get_mut(&session.call_id(call));
            let times_out = pause.is_some_and(|(since, late)| *late.get_or_insert(since.elapsed() > self.call_timeout));
            let name = session.name(call).to_owned();
            let timeout =
                format!("Calling tool ['{name}'] timed out (no response after {}s).", self.call_timeout.as_secs());
            let result = if times_out { Some(timeout.into()) } else { session.result(call).map(|result| result.text) };
            Answer { name, input: session.input(call), result, times_out }
        };
        let source = self.written.lock().unwrap_or_else(PoisonError::into_inner).get(&session.call_id(code)).cloned();
        let source = source.unwrap_or("raise LookupError('this container never had that code')".into());
        let cell = Cell { code: source, answers: session.children(code).iter().map(answer).collect() };
        let tools =
            request.settings.tools().into_iter().filter_map(|tool| tool.text_at("name").map(String::from)).collect();
        let job = Job { tools, tools_known: true, cells: vec![cell], lost_code: Vec::new() };
        let Run { end, stdout, calls } =
            self.runner.wait().lock().unwrap_or_else(PoisonError::into_inner).run(&job).remove(0);
        let code = session.call_id(code);
        let stderr = match end {
            End::Paused {} => {
                for call in calls.into_iter().filter(|call| call.answer.is_none()) {
                    let (id, caller) = (new_id("toolu"), json!({"type": "code_execution_20260120", "tool_id": code}));
                    pauses.insert(id.as_str().into(), (Instant::now(), None));
                    talk.say(Json::of(&json!({"type": "tool_use", "id": id, "name": call.name, "input": call.input, "caller": caller})));
                }
                return true;
            }
            End::Finished {} => String::new(),
            End::Raised { error, .. } | End::Unsupported { reason: error } => error,
        };
        let return_code = u8::from(!stderr.is_empty() && !stderr.starts_with("TimeoutError"));
        let content = json!({"type": "code_execution_result", "stdout": stdout, "stderr": stderr, "return_code": return_code, "content": []});
        talk.say(Json::of(&json!({"type": "code_execution_tool_result", "tool_use_id": code, "content": content})));
        false
    }
}

/// Returns the turn's code, if it has any, with its id.
fn play(turn: Turn, talk: &mut Conversation) -> Option<(CallId, String)> {
    let call = |kind, id: &str, name: &str, input| {
        Json::of(&json!({"type": kind, "id": id, "name": name, "input": input, "caller": {"type": "direct"}}))
    };
    if !turn.thinking.is_empty() {
        talk.say(Json::of(&json!({"type": "thinking", "thinking": turn.thinking, "signature": "scripted"})));
    }
    if !turn.text.is_empty() {
        talk.say(text_block(&turn.text));
    }
    for (name, input) in turn.calls {
        talk.say(call("tool_use", &new_id("toolu"), &name, input));
    }
    let id = (!turn.code.is_empty()).then(|| new_id("srvtoolu"))?;
    talk.say(call("server_tool_use", &id, Source::PYTHON_TOOL, json!({"code": turn.code})));
    Some((id.as_str().into(), turn.code))
}
