//! `demo`.

use std::{sync::Arc, time::Duration};

use anyhow::Context;

use super::{
    Outcome,
    args::{ConfigArgs, DemoArgs},
    config::Config,
    live::{self, Setup, api_client, quoted},
    open,
};
use crate::{
    demo::{BUNDLED, PROMPT, SYSTEM, ScriptedApi, Shop, story},
    logs::{Keep, Log},
    net::{Client, Credential, Endpoint, Loopback},
    runtime::Replay,
    sandbox::{Python, Runner},
    session::Origin,
    ui::Screen,
};

/// About the speed at which a model writes.
const PACE: Duration = Duration::from_millis(12);

pub async fn demo(args: DemoArgs, theme: Option<&str>) -> Outcome {
    let mut config = Config::load(&ConfigArgs::default())?;
    let (look, shop) = (config.look(theme)?, Shop::open()?);
    let built_in;
    (config.tools, built_in) = shop.tools();
    // The user's own rules are not about these tools: here every gate asks.
    (config.policy, config.limits, config.remarks, config.request, config.betas) = Default::default();
    config.system = Some(SYSTEM.into());

    let mut api = ScriptedApi::new(Box::new(story));
    api.pace = PACE;
    api.call_timeout = config.call_timeout.map_or(api.call_timeout, |seconds| Duration::from_secs(seconds.into()));
    let api = Arc::new(api);
    let (origin, client, _server) = if args.live {
        (Origin::DemoLive, api_client()?, None)
    } else {
        let api = api.clone();
        let server = Loopback::start(0, move |request| api.clone().handle(request)).await?;
        let endpoint = Endpoint::parse(&server.base_url).map_err(anyhow::Error::msg)?;
        config.model = None;
        (
            Origin::Demo,
            Client::new(&endpoint, Credential::key("none").context("the placeholder key is valid")?),
            Some(server),
        )
    };
    let setup = Setup::new(config, built_in).await?;
    let first = setup.opening(setup.settings(args.model.as_deref(), None), Some(PROMPT.into()))?;
    let screen = Screen::open(look.clone())?;
    let ledger = args.save.ledger(&setup.config, origin, first, Keep::InMemory)?;
    let (journal, python) = (ledger.path().map(ToOwned::to_owned), setup.config.python.clone());

    // Python takes longer to start than the first screen may, so it is found behind it.
    let no_python = async {
        let start = move || {
            let python = Python::find(python.as_deref())?;
            Runner::confined(&python).or_else(|_| Runner::unconfined(&python)).map(|runner| api.start(runner))
        };
        match tokio::task::spawn_blocking(start).await {
            Ok(Err(why)) => why,
            _ => std::future::pending().await,
        }
    };
    let why = tokio::select! {
        biased;
        outcome = live::show(screen, setup.into_live(ledger, client), None, |path| format!("callscope {}", quoted(path))) => return outcome,
        why = no_python, if !args.live => why,
    };
    journal.into_iter().try_for_each(std::fs::remove_file)?;
    let (name, recording) = BUNDLED[1];
    let notice = format!("This is a recording: the demo needs Python to run its code, and {why}.");
    open::show(
        Screen::open(look)?,
        Replay::open(Log::of_bytes(name, recording)?, false)?,
        true,
        Some(notice),
        Default::default(),
    )
    .await
}
