//! The demo's scripted API as a test double, with a log of requests and a way to inject faults.

use std::sync::{Arc, LazyLock, Mutex};

use axum::{
    http::HeaderMap,
    response::{IntoResponse, Response},
};
use callscope::{
    demo::{ScriptedApi, Turn},
    net::{Loopback, read_body},
    sandbox::{Python, Runner},
    wire::unpack,
};
use serde_json::Value;

pub static PYTHON: LazyLock<Python> = LazyLock::new(|| Python::find(None).unwrap());

pub struct Api {
    pub url: String,
    seen: Arc<Mutex<Vec<(HeaderMap, String)>>>,
    _server: Loopback,
    pub runtime: tokio::runtime::Runtime,
}

pub fn runs(code: &str) -> Turn {
    Turn { code: code.into(), ..Turn::default() }
}

pub fn calls(calls: &[(&str, Value)]) -> Turn {
    Turn { calls: calls.iter().map(|(name, input)| ((*name).to_owned(), input.clone())).collect(), ..Turn::default() }
}

pub fn stream(events: &str) -> Response {
    ([("content-type", "text/event-stream")], events.to_owned()).into_response()
}

impl Api {
    /// The model plays `turn`, then says `Done:` and all that came of it.
    pub fn playing(turn: Turn) -> Self {
        Self::with_faults(turn, |_| None)
    }

    /// `fault` may answer a request, by its number from 1, in the model's place.
    pub fn with_faults(turn: Turn, fault: impl Fn(usize) -> Option<Response> + Send + Sync + 'static) -> Self {
        let has_code = !turn.code.is_empty();
        let api = Arc::new(ScriptedApi::new(Box::new(move |progress| {
            let printed = progress.outputs.iter().map(|output| output.stdout.clone() + &output.stderr);
            let news: Vec<_> =
                printed.chain(progress.direct_results.iter().map(|result| result.text.to_string())).collect();
            if news.is_empty() {
                turn.clone()
            } else {
                Turn { text: format!("Done: {}", news.join("|")), ..Turn::default() }
            }
        })));
        if has_code {
            api.start(Runner::unconfined(&PYTHON).unwrap());
        }
        let (seen, fault) = (Arc::<Mutex<Vec<_>>>::default(), Arc::new(fault));
        let log = seen.clone();
        let answer = move |request: axum::extract::Request| {
            let (api, log, fault) = (api.clone(), log.clone(), fault.clone());
            async move {
                let (parts, body) = request.into_parts();
                let body = unpack(read_body(body).await.unwrap().to_vec()).unwrap();
                let number = {
                    let mut log = log.lock().unwrap();
                    log.push((parts.headers, body.clone()));
                    log.len()
                };
                match fault(number) {
                    Some(response) => response,
                    None if parts.uri.path() == "/v1/messages" => api.answer(body).await,
                    None => parts.uri.to_string().into_response(),
                }
            }
        };
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let server = runtime.block_on(Loopback::start(0, answer)).unwrap();
        Self { url: server.base_url.clone(), seen, _server: server, runtime }
    }

    pub fn bodies(&self) -> Vec<String> {
        self.seen.lock().unwrap().iter().map(|(_, body)| body.clone()).collect()
    }

    pub fn first_request(&self) -> Value {
        serde_json::from_str(&self.bodies()[0]).unwrap()
    }

    pub fn first_header(&self, name: &str) -> Option<String> {
        Some(self.seen.lock().unwrap()[0].0.get(name)?.to_str().unwrap().to_owned())
    }
}
