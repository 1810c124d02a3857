//! Driving a live conversation: starting tools, answering pauses, sending and retrying requests.

use std::time::Duration;

use super::{ApiNews, Effect, MAIN, Turn};
use crate::{
    session::{CallIx, Cause, Ending, Event, ExchangeId, Failure, GateStep, NewMessage, Phase, Stage, check::Finding},
    wire::{Block, CallId, Json, Kind, RawExt, Reply, Role, ToolResult, text_block},
};

const RETRIES: u32 = 2;
/// Told to wait longer, we stop: nobody watches a screen or a script for that long.
const MAX_RETRY_WAIT: Duration = Duration::from_secs(3600);

impl Turn<'_> {
    pub(super) fn start_tools(&mut self) {
        let gates = &self.session.gates;
        let free = self.engine.limits.concurrency().saturating_sub(gates.count(Stage::Running));
        for (call, gate) in gates.at(Stage::Cleared).take(free) {
            if let Some(why) = self.forced_at_start(call, gate) {
                self.emit_gate(call, GateStep::AskedToRun { why });
                continue;
            }
            self.emit_gate(call, GateStep::Started);
            let (tool, input) = (self.session.name(call).to_owned(), self.session.effective_input(call));
            self.step.effects.push(Effect::RunTool { call: gate.id.clone(), tool, input });
        }
    }

    pub(super) fn finish_tool(&mut self, id: &CallId, mut result: ToolResult, ending: Ending) {
        let session = self.session;
        let found = session.find_call(id).and_then(|call| Some((call, session.gates.get(call)?)));
        let Some((call, gate)) = found.filter(|(_, gate)| gate.stage == Stage::Running) else { return };
        if session.is_programmatic(call) {
            // Code gets a string; `text` has a note in place of any media.
            result.blocks = None;
        } else if let Some(input) = &gate.edited_input {
            // Or the model, seeing a result that does not fit its call, makes the call again.
            let note = format!("[The operator changed the input. The tool ran with: {}]\n", input.get());
            result.blocks = result.blocks.map(|blocks| {
                let rest = blocks.items().into_iter().map(Json::from);
                Json::of(&[text_block(&note)].into_iter().chain(rest).collect::<Vec<_>>())
            });
            result.text = (note + &result.text).into();
        }
        self.emit_gate(call, GateStep::Finished { result, ending });
    }

    pub(super) fn move_conversation(&mut self) {
        let thread = self.session.thread(MAIN);
        // Text beside an open server call would end its turn, or be refused.
        let may_speak =
            !thread.queued.is_empty() && (thread.open_server_calls.is_empty() || thread.phase == Phase::Idle);
        match thread.phase {
            Phase::Idle | Phase::Due | Phase::Failed(_) if may_speak => {
                self.add_user_message(
                    thread.attached.iter().cloned().chain(thread.queued.iter().map(text_block)).collect(),
                );
            }
            Phase::Paused if self.session.gates.all_ready() => {
                self.add_user_message(thread.pending.iter().filter_map(|&call| self.result_block(call)).collect());
            }
            Phase::Due => match self.engine.limits.before_request(&thread.spent) {
                Some(limit) => self.emit(MAIN, Event::LimitReached(limit)),
                None => self.send(),
            },
            Phase::Retrying { at } if at <= self.now => self.send(),
            _ => {}
        }
    }

    fn result_block(&self, call: CallIx) -> Option<Json> {
        let gate = self.session.gates.get(call)?;
        let mut result = gate.result()?.clone();
        result.blocks.take_if(|_| self.session.is_programmatic(call));
        Some(result.to_block(&gate.id))
    }

    fn add_user_message(&mut self, blocks: Vec<Json>) {
        let content = blocks.into_iter().map(Block::from).collect();
        self.emit(MAIN, Event::Message(NewMessage::new(Some(self.session.next_message_id()), Role::User, content)));
    }

    fn send(&mut self) {
        let exchange = ExchangeId(self.session.last_exchange.0.saturating_add(1));
        self.emit(MAIN, Event::RequestSent { exchange });
        self.step.effects.push(Effect::Send(exchange));
    }

    pub(super) fn hear(&mut self, from: ExchangeId, news: ApiNews) {
        if !matches!(self.session.thread(MAIN).phase, Phase::Requesting { exchange } if exchange == from) {
            return;
        }
        match news {
            ApiNews::Draft(change) => self.emit(MAIN, Event::Draft(change)),
            ApiNews::Failed(failure) => self.fail(failure, None, None),
            ApiNews::Refused { status, error, should_retry, retry_after } => {
                if let Some(finding) = Finding::of_refusal(status, &error) {
                    self.emit(MAIN, Event::Findings(vec![finding]));
                }
                self.fail(Failure::of_refusal(status, &error), should_retry, retry_after);
            }
            ApiNews::Replied { reply, skew_ms } => {
                let failure = Failure::of_reply(&reply).or_else(|| self.reused_id(&reply));
                // A bare error event is no message.
                if reply.breakage.is_none() || reply.info.id.is_some() {
                    let message = NewMessage::of_reply(Some(self.session.next_message_id()), *reply, failure.is_some());
                    self.emit(MAIN, Event::Message(NewMessage { skew_ms, ..message }));
                }
                failure.into_iter().for_each(|failure| self.fail(failure, None, None));
            }
        }
    }

    /// A call that comes a second time under one id is never run again.
    fn reused_id(&self, reply: &Reply) -> Option<Failure> {
        let calls = reply.content.iter().filter(|block| matches!(block.summary.kind, Kind::Call(_)));
        let mut ids = calls.filter_map(|block| Some(CallId::from(&*block.inline()?.text_at("id")?)));
        let id = ids.find(|id| self.session.find_call(id).is_some_and(|call| !self.session.is_left_out(call)))?;
        Some(Failure::new(Cause::CutOff, format!("the reply has a call whose id was used before ({id})")))
    }

    fn fail(&mut self, mut failure: Failure, should_retry: Option<bool>, retry_after: Option<Duration>) {
        let thread = self.session.thread(MAIN);
        let passing =
            matches!(failure.cause, Cause::Status(408 | 409 | 429 | 500..) | Cause::Unreachable | Cause::Interrupted);
        if let Some(wait) = retry_after.filter(|wait| *wait > MAX_RETRY_WAIT) {
            failure.message += &format!(" (The API asks for a wait of {} minutes.)", wait.as_secs() / 60);
        } else if thread.failures < RETRIES && should_retry.unwrap_or(passing) {
            // Up to a quarter is taken off, so that clients that failed together do not return together.
            let backoff =
                Duration::from_millis(500 << thread.failures).mul_f64(1.0 - (self.now.millis() % 250) as f64 / 1000.0);
            failure.retry_at = Some(self.now + retry_after.unwrap_or(backoff));
        }
        if failure.cause == Cause::Status(400) && thread.delivery_unknown && !thread.open_server_calls.is_empty() {
            failure.message += " (An earlier attempt may have delivered these results, and its answer was lost.)";
        }
        self.emit(MAIN, Event::RequestFailed(Box::new(failure)));
    }
}
