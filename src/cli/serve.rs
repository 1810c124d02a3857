//! `serve`.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, ensure};
use axum::{
    extract,
    response::{IntoResponse, Response},
};
use serde_json::json;

use super::{
    Outcome, Status,
    args::ServeArgs,
    print,
    proxy::{exit_code, program},
    say,
};
use crate::{
    logs::Log,
    net::{Credential, Loopback, error_response, read_body, reply_response},
    runtime::{Played, Recording},
    text::plural,
    ui::Signals,
    wire::Request,
};

/// For counting a request that the recording does not hold.
const BYTES_PER_TOKEN: u64 = 4;

pub async fn serve(args: ServeArgs) -> Outcome {
    let recording = Recording::load(&Log::open(&args.file)?, args.matching)?;
    ensure!(recording.unplayed() > 0, "{} holds no response to play", args.file.display());
    let (recording, mut signals) = (Arc::new(Mutex::new(recording)), Signals::listen()?);
    let shared = recording.clone();
    let server = Loopback::start(args.port, move |request| answer(shared.clone(), request)).await;
    let server = server.with_context(|| format!("cannot listen on port {}", args.port))?;
    let Some(mut command) = program(&args.command, &server.base_url) else {
        print(|out| writeln!(out, "{}", server.base_url))?;
        return Ok(Status::Signal(signals.next().await));
    };
    if Credential::from_env().is_none() {
        // The SDKs will not start without one.
        command.env("ANTHROPIC_API_KEY", "unused");
    }
    let mut child = command.spawn().with_context(|| format!("cannot start {}", args.command[0].display()))?;
    let code = tokio::select! {
        status = child.wait() => exit_code(status),
        signal = signals.next() => return Ok(Status::Signal(signal)),
    };
    let recording = recording.lock().unwrap_or_else(PoisonError::into_inner);
    if recording.unplayed() > 0 {
        say(format_args!(
            "callscope: the program left {} of the recording unplayed",
            plural(recording.unplayed(), "response")
        ));
    }
    Ok(match code {
        0 if recording.unplayed() == 0 && recording.departures.is_empty() => Status::Fine,
        0 => Status::Failed,
        code => Status::Program(code),
    })
}

async fn answer(recording: Arc<Mutex<Recording>>, request: extract::Request) -> Response {
    let only_counts = request.uri().path().ends_with("/v1/messages/count_tokens");
    if !only_counts && !request.uri().path().ends_with("/v1/messages") {
        return error_response(404, "callscope serve answers only /v1/messages and its token counts.");
    }
    let body = match read_body(request.into_body()).await {
        Ok(body) => body,
        Err(refusal) => return refusal,
    };
    let body = String::from_utf8_lossy(&body);
    let played =
        Request::parse(&body).map_err(|error| format!("the request is not valid: {error}")).and_then(|request| {
            let mut recording = recording.lock().unwrap_or_else(PoisonError::into_inner);
            if only_counts {
                let tokens = recording.input_tokens(&request).unwrap_or(body.len() as u64 / BYTES_PER_TOKEN);
                let count = json!({"input_tokens": tokens}).to_string();
                return Ok(([("content-type", "application/json")], count).into_response());
            }
            Ok(match recording.answer(&request)? {
                Played::Reply(info, content) => {
                    reply_response(&info, &content, request.stream.then_some(Duration::ZERO))
                }
                Played::Error(status, message) => error_response(status, &message),
            })
        });
    played.unwrap_or_else(|why| {
        let message = format!("callscope: a request departs from the recording: {why}");
        say(&message);
        error_response(400, &message)
    })
}
