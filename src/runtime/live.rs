//! A live session: the engine, the API client and the tools.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use futures_util::{FutureExt, future::LocalBoxFuture};
use tokio::{sync::mpsc, task::AbortHandle};

use super::{
    Handle, Ledger, Mode, Output, SAVE_RETRY, Scene, news::news_of, now, outgoing::Outgoing, refuse_secrets,
    sleep_until,
};
use crate::{
    engine::{ApiNews, Command, Effect, Engine, Input, MAIN, Rejected},
    net::Client,
    session::{
        Cause, Ending, Event, ExchangeId, Failure, Phase, Stage, Time,
        check::{Finding, Severity},
    },
    tools::{Outcome, Toolbox},
    wire::{CallId, MAX_REQUEST_BYTES},
};

pub struct Live {
    pub ledger: Ledger,
    engine: Engine,
    toolbox: Toolbox,
    client: Arc<Client>,
    inputs: mpsc::UnboundedSender<Input>,
    inbox: mpsc::UnboundedReceiver<Input>,
    request: Option<AbortHandle>,
    running: HashMap<CallId, AbortHandle>,
    output: Output,
    outgoing: Outgoing,
}

impl Live {
    /// Nothing happens until the first call of [`Handle::changed`] or [`Handle::command`].
    pub fn new(ledger: Ledger, engine: Engine, toolbox: Toolbox, client: Client) -> Self {
        let (inputs, inbox) = mpsc::unbounded_channel();
        let (request, running, output, outgoing) = Default::default();
        Self { ledger, engine, toolbox, client: Arc::new(client), inputs, inbox, request, running, output, outgoing }
    }

    /// Whether something will happen without the operator.
    pub fn is_busy(&self) -> bool {
        let session = &self.ledger.session;
        self.ledger.trouble.is_none()
            && (session.gates.count(Stage::Running) > 0
                || matches!(session.thread(MAIN).phase, Phase::Requesting { .. } | Phase::Retrying { .. }))
    }

    pub fn output(&self) -> &Output {
        &self.output
    }

    /// Does all that follows from the session as it is. Returns whether there was anything.
    pub fn settle(&mut self) -> bool {
        let before = self.ledger.session.version;
        for effect in self.ledger.settle(&self.engine) {
            self.perform(effect);
        }
        self.ledger.session.version != before
    }

    fn take(&mut self, input: Input) -> Result<(), Rejected> {
        if let Input::ToolFinished { call, .. } = &input {
            self.running.remove(call);
        }
        let step = self.engine.handle(&self.ledger.session, input, now())?;
        self.ledger.record(step.records);
        step.effects.into_iter().for_each(|effect| self.perform(effect));
        Ok(())
    }

    fn perform(&mut self, effect: Effect) {
        let inputs = self.inputs.clone();
        match effect {
            Effect::Send(exchange) => self.send(exchange),
            Effect::AbortRequest => self.request.take().into_iter().for_each(|task| task.abort()),
            Effect::StopTool(call) => self.running.remove(&call).into_iter().for_each(|task| task.abort()),
            Effect::RunTool { call, tool, input } => {
                let Some(tool) = self.toolbox.find(&tool).cloned() else { return };
                let id = call.clone();
                let task = tokio::spawn(async move {
                    let (result, ending) = match tool.run(call.clone(), input).await {
                        Outcome::Returned(result) => (result, Ending::Returned),
                        Outcome::TimedOut(result) => (result, Ending::TimedOut),
                        Outcome::Lost(result) => (result, Ending::Interrupted),
                    };
                    inputs.send(Input::ToolFinished { call, result, ending })
                });
                self.running.insert(id, task.abort_handle());
            }
            Effect::Release(..) => {}
        }
    }

    fn send(&mut self, exchange: ExchangeId) {
        let (body, inputs, client) = (self.checked_body(), self.inputs.clone(), self.client.clone());
        let settings = self.ledger.session.thread(MAIN).settings.clone().unwrap_or_default();
        let task = tokio::spawn(async move {
            let tell = |news| drop(inputs.send(Input::Api(exchange, news)));
            let sent_at = now();
            tell(match body {
                Ok(body) => {
                    news_of(client.send(body, &settings.betas, |change| tell(ApiNews::Draft(change))).await, sent_at)
                }
                Err(why) => ApiNews::Failed(Failure::new(Cause::NotSent, why)),
            });
        });
        self.request = Some(task.abort_handle());
    }

    fn checked_body(&mut self) -> Result<Bytes, String> {
        let findings = self.outgoing.check(&self.ledger.session);
        let first_error = findings.iter().find(|finding| finding.severity == Severity::Error).map(Finding::to_string);
        if !findings.is_empty() {
            self.ledger.note(Event::Findings(findings));
        }
        if let Some(error) = first_error {
            return Err(format!("Not sent, as the API would refuse it. Trying again sends it anyway.\n{error}"));
        }
        let body = self.outgoing.body(&self.ledger.session);
        if body.len() > MAX_REQUEST_BYTES {
            return Err(format!(
                "Not sent: the conversation is over the API's limit of {} MiB.",
                MAX_REQUEST_BYTES >> 20
            ));
        }
        Ok(body)
    }

    fn next_wake(&self) -> Option<Time> {
        match self.ledger.session.thread(MAIN).phase {
            _ if self.ledger.trouble.is_some() => Some(now() + SAVE_RETRY),
            Phase::Retrying { at } => Some(at),
            _ => None,
        }
    }
}

impl Handle for Live {
    fn scene(&self) -> Scene<'_> {
        Scene {
            output: Some(&self.output),
            trouble: self.ledger.trouble.as_deref(),
            ..Scene::new(&self.ledger.session, Mode::Live, Some(now()))
        }
    }

    fn command(&mut self, command: Command) -> Result<(), Rejected> {
        refuse_secrets(&command)?;
        self.take(Input::Operator(command))?;
        self.settle();
        Ok(())
    }

    fn changed(&mut self) -> LocalBoxFuture<'_, ()> {
        async {
            if self.settle() {
                return;
            }
            let wake = self.next_wake();
            tokio::select! {
                Some(input) = self.inbox.recv() => {
                    // Only the operator's commands can be rejected.
                    let _ = self.take(input);
                    while let Ok(input) = self.inbox.try_recv() {
                        let _ = self.take(input);
                    }
                }
                Some(line) = self.toolbox.server_output.recv() => self.output.push(line),
                () = sleep_until(wake) => {}
            }
            self.settle();
        }
        .boxed_local()
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        // A tool that has just finished keeps its result. The others stop with us.
        while let Ok(input) = self.inbox.try_recv() {
            let _ = self.take(input);
        }
        self.ledger.flush();
        self.running.values().chain(&self.request).for_each(AbortHandle::abort);
    }
}
