//! The engine with a made-up clock and no I/O, and the screen on top of it.

use std::time::{Duration, Instant};

use callscope::{
    engine::{
        ApiNews, Command, Decision, Defaults, Effect, Engine, Input, InputSchema, Limits, MAIN, Policy, Rejected, Rule,
        Step, ToolFacts,
    },
    runtime::{Handle, Mode, Scene},
    session::{Ending, Event, Gate, Origin, Phase, Record, Session, Stage, Time, check::Severity},
    ui::{App, Key, Look},
    wire::{Json, Reply, Request, Settings, ToolResult},
};
use crossterm::event::{self, KeyCode};
use futures_util::{FutureExt, future::LocalBoxFuture};
use ratatui::{Terminal, backend::TestBackend};
use serde_json::{Value, json};

pub const ALLOW_ALL: &str = "[default]\nrun = 'allow'\nsend = 'allow'\n";

#[derive(serde::Deserialize, Default)]
#[serde(default)]
struct Config {
    default: Defaults,
    rules: Vec<Rule>,
    limits: Limits,
}

pub fn engine(config: &str) -> Engine {
    let config: Config = toml::from_str(config).unwrap();
    let mut engine = Engine {
        policy: Policy { defaults: config.default, rules: config.rules },
        limits: config.limits,
        ..Engine::default()
    };
    let schema = InputSchema::compile(&json!({"type": "object", "properties": {"order": {"type": "string"}}})).ok();
    engine.tools.insert("refund".into(), ToolFacts { has_back_end: true, schema, aliases: vec!["shop.refund".into()] });
    engine.tools.insert("query".into(), ToolFacts { has_back_end: true, ..ToolFacts::default() });
    engine
}

pub struct Rig {
    pub engine: Engine,
    pub session: Session,
    pub now: Time,
    /// Each tool run, as its call's id and its input.
    pub ran: Vec<(String, String)>,
    pub requests: Vec<String>,
    pub journal: Vec<Record>,
}

impl Rig {
    /// A session whose first request is on its way.
    pub fn new(config: &str) -> Self {
        let now = Time::parse("2027-01-02T10:00:00Z").unwrap();
        let mut rig = Self {
            engine: engine(config),
            session: Session::default(),
            now,
            ran: Vec::new(),
            requests: Vec::new(),
            journal: Vec::new(),
        };
        let body = json!({"model": "claude-sonnet-5-5", "max_tokens": 100, "tools": [{"type": "code_execution_20260120", "name": "code_execution"}, {"type": "web_search_20250305", "name": "web_search"}]});
        rig.note(Event::Opened(Origin::Run));
        rig.note(Event::Settings(Settings { body: (&*Json::of(&body)).into(), ..Settings::default() }.into()));
        rig.command(Command::Say("Refund the late orders.".into())).unwrap();
        rig
    }

    pub fn note(&mut self, event: Event) {
        self.take(Step { records: vec![Record { at: Some(self.now), thread: MAIN, event }], effects: Vec::new() });
    }

    fn take(&mut self, mut step: Step) {
        loop {
            self.journal.extend(step.records.iter().cloned());
            step.records.into_iter().for_each(|record| self.session.apply(record));
            for effect in step.effects {
                match effect {
                    Effect::RunTool { call, input, .. } => self.ran.push((call.to_string(), input.get().to_owned())),
                    Effect::Send(_) => self.send(),
                    Effect::AbortRequest | Effect::StopTool(_) | Effect::Release(..) => {}
                }
            }
            step = self.engine.advance(&self.session, self.now);
            if step.is_empty() {
                return;
            }
        }
    }

    /// Every request of every test has to be one that the API would take.
    fn send(&mut self) {
        let mut body = Vec::new();
        self.session.write_request(MAIN, true, &mut body);
        let body = String::from_utf8(body).unwrap();
        let faults: Vec<_> = Request::parse(&body)
            .unwrap()
            .check()
            .into_iter()
            .filter(|finding| finding.severity == Severity::Error)
            .collect();
        assert!(faults.is_empty(), "{faults:?} in {body}");
        self.requests.push(body);
    }

    pub fn input(&mut self, input: Input) -> Result<(), Rejected> {
        let step = self.engine.handle(&self.session, input, self.now)?;
        self.take(step);
        Ok(())
    }

    pub fn wait(&mut self, seconds: f64) {
        self.now = self.now + Duration::from_secs_f64(seconds);
        self.take(Step::default());
    }

    pub fn hear(&mut self, news: ApiNews) {
        self.input(Input::Api(self.session.last_exchange, news)).unwrap();
    }

    /// Calls make the stop reason `tool_use`, and calls from code bring a container.
    pub fn reply(&mut self, content: &[Value]) -> &mut Self {
        let has_calls = content.iter().any(|block| block["type"] == "tool_use");
        self.reply_stopping(content, if has_calls { "tool_use" } else { "end_turn" })
    }

    pub fn reply_stopping(&mut self, content: &[Value], stop: &str) -> &mut Self {
        let mut reply = super::reply(content, stop);
        if content.iter().any(|block| block.get("caller").is_some()) {
            reply["container"] = json!({"id": "container_0123456", "expires_at": self.now + Duration::from_secs(300)});
        }
        self.hear(ApiNews::Replied { reply: Reply::of(&Json::of(&reply)).unwrap().into(), skew_ms: 0 });
        self
    }

    pub fn gate(&self, id: &str) -> &Gate {
        self.session.gates.get(self.session.find_call(&id.into()).unwrap()).unwrap()
    }

    pub fn stage(&self, id: &str) -> Stage {
        self.gate(id).stage
    }

    pub fn phase(&self) -> Phase {
        self.session.thread(MAIN).phase
    }

    pub fn decide(&mut self, id: &str, decision: Decision) -> Result<(), Rejected> {
        self.command(Command::Decide(vec![self.gate(id).into()], decision))
    }

    pub fn approve(&mut self, id: &str) -> &mut Self {
        self.decide(id, Decision::Approve { and_send: false }).unwrap();
        self
    }

    pub fn finish(&mut self, id: &str, text: &str) -> &mut Self {
        self.input(Input::ToolFinished { call: id.into(), result: ToolResult::ok(text), ending: Ending::Returned })
            .unwrap();
        self
    }

    pub fn ran_ids(&self) -> Vec<&str> {
        self.ran.iter().map(|(id, _)| id.as_str()).collect()
    }

    pub fn last_request(&self) -> Value {
        serde_json::from_str(self.requests.last().unwrap()).unwrap()
    }

    pub fn last_sent(&self) -> Value {
        self.last_request()["messages"].as_array().unwrap().last().unwrap()["content"].clone()
    }
}

impl Handle for Rig {
    fn scene(&self) -> Scene<'_> {
        Scene::new(&self.session, Mode::Live, Some(self.now))
    }

    fn command(&mut self, command: Command) -> Result<(), Rejected> {
        self.input(Input::Operator(command))
    }

    fn changed(&mut self) -> LocalBoxFuture<'_, ()> {
        std::future::pending().boxed_local()
    }
}

pub struct Ui<H> {
    pub handle: H,
    pub app: App,
    pub terminal: Terminal<TestBackend>,
    pub now: Instant,
}

impl<H: Handle> Ui<H> {
    pub fn new(handle: H, width: u16, height: u16) -> Self {
        let now = Instant::now();
        let mut ui = Self {
            app: App::new(Look::default(), &handle.scene(), now),
            handle,
            terminal: Terminal::new(TestBackend::new(width, height)).unwrap(),
            now,
        };
        ui.pass(0);
        ui
    }

    /// Lets time go by, waking whenever the real loop would.
    pub fn pass(&mut self, millis: u64) -> &mut Self {
        let end = self.now + Duration::from_millis(millis);
        loop {
            self.app.tick(&mut self.handle, self.now);
            self.terminal.draw(|frame| self.app.draw(frame, &self.handle.scene(), self.now)).unwrap();
            if self.now == end {
                return self;
            }
            self.now = self
                .app
                .next_wake(&self.handle.scene())
                .map_or(end, |wake| wake.max(self.now + Duration::from_millis(1)).min(end));
        }
    }

    /// With no frame after it, as when more input is waiting.
    pub fn event(&mut self, event: event::Event) -> &mut Self {
        self.app.handle(event, &mut self.handle, self.now);
        self
    }

    pub fn key(&mut self, name: &str) -> &mut Self {
        self.event(event::Event::Key(Key::parse(name).unwrap()))
    }

    /// Keys by name, at the pace of someone who looks before each.
    pub fn press(&mut self, names: &str) -> &mut Self {
        names.split(' ').fold(self, |ui, name| ui.pass(350).key(name).pass(150))
    }

    /// On the first cell of `text`, which has only narrow characters to its left.
    pub fn click(&mut self, text: &str) -> &mut Self {
        let screen = self.screen();
        let (row, line) = screen.lines().enumerate().find(|(_, line)| line.contains(text)).expect(&screen);
        let column = line[..line.find(text).unwrap()].chars().count() as u16;
        let kind = event::MouseEventKind::Down(event::MouseButton::Left);
        let modifiers = event::KeyModifiers::NONE;
        self.event(event::Event::Mouse(event::MouseEvent { kind, column, row: row as u16, modifiers }))
    }

    pub fn type_text(&mut self, text: &str) -> &mut Self {
        text.chars().fold(self, |ui, c| ui.event(event::Event::Key(KeyCode::Char(c).into())).pass(40))
    }

    pub fn screen(&mut self) -> String {
        self.pass(0);
        let rows = self.terminal.backend().to_string();
        rows.lines()
            .map(|row| row.split("\" Hidden by").next().unwrap().trim_matches('"').trim_end().to_owned() + "\n")
            .collect()
    }
}
