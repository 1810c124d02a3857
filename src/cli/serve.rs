//! `serve`.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, ensure};

use super::{
    Outcome, Status,
    args::ServeArgs,
    print,
    proxy::{exit_code, program},
    say,
};
use crate::{
    logs::Log,
    net::{Credential, Loopback},
    process::Signals,
    serve::{Recording, answer},
    text::plural,
};

pub async fn serve(args: ServeArgs) -> Outcome {
    let recording = Recording::load(&Log::open(&args.file)?, args.matching)?;
    ensure!(recording.unplayed() > 0, "{} holds no response to play", args.file.display());
    let (recording, mut signals) = (Arc::new(Mutex::new(recording)), Signals::listen()?);
    let shared = recording.clone();
    let server = Loopback::start(args.port, move |request| answer(shared.clone(), request, |why| say(why))).await;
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
