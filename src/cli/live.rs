//! What every live command does: put config, tools and client together, and show the session.

use std::{path::Path, sync::Arc};

use anyhow::{Context, anyhow, bail};

use super::{Outcome, Status, args::SaveArgs, config::Config, say};
use crate::{
    engine::{Engine, InputSchema, MAIN, ToolFacts},
    logs::Keep,
    net::{Client, Credential, Endpoint},
    runtime::{Ledger, Live, now},
    session::{Event, Model, Origin, Record, check::check_settings},
    tools::{CodeExecution, Tool, Toolbox},
    ui::{Exit, Screen},
    wire::{Json, RawExt, Settings},
};

pub fn api_client() -> anyhow::Result<Client> {
    let credential = Credential::from_env()
        .context("there is no API key. Set ANTHROPIC_API_KEY, or try `callscope demo`, which needs none")?;
    Ok(Client::new(&Endpoint::from_env().map_err(anyhow::Error::msg)?, credential))
}

pub struct Setup {
    pub config: Config,
    pub toolbox: Toolbox,
    pub engine: Engine,
}

impl Setup {
    pub async fn new(mut config: Config, built_in: Vec<Tool>) -> anyhow::Result<Self> {
        let toolbox = Toolbox::open(&config.tools, built_in).await.map_err(anyhow::Error::msg)?;
        let mut engine = Engine { policy: config.policy.clone(), limits: config.limits, ..Engine::default() };
        for tool in &toolbox.tools {
            let schema = InputSchema::compile(&tool.input_schema)
                .map_err(|why| format!("The input schema of {} is not valid: {why}", tool.name));
            let schema = match schema {
                Err(why) if tool.aliases.is_empty() => bail!(why),
                // Its server checks the input itself, and one odd tool must not cost all the others.
                Err(why) => {
                    config.remarks.push(format!("{why}. Its inputs are not checked against it."));
                    None
                }
                Ok(schema) => Some(schema),
            };
            engine.tools.insert(
                tool.name.clone(),
                ToolFacts { has_back_end: tool.back_end.is_some(), schema, aliases: tool.aliases.clone() },
            );
        }
        config.remarks.extend(toolbox.left_out.iter().cloned());
        Ok(Self { config, toolbox, engine })
    }

    /// A continued conversation keeps the model, system prompt and tools of its log. Nothing else is taken from one.
    pub fn settings(&self, model: Option<&str>, log: Option<&Settings>) -> Settings {
        let config = &self.config;
        let mut settings =
            Settings { call_timeout: config.call_timeout, betas: config.betas.clone(), ..Settings::default() };
        let body = &mut settings.body;
        body.set("model", Json::of(&config.model.as_deref().unwrap_or(Settings::DEFAULT_MODEL)));
        body.set("max_tokens", Json::of(&Settings::DEFAULT_MAX_TOKENS));
        config.system.iter().for_each(|system| body.set("system", Json::of(system)));
        config.request.iter().for_each(|(key, value)| body.set(key, Json::of(value)));
        Some(self.toolbox.definitions())
            .filter(|tools| !tools.is_empty())
            .iter()
            .for_each(|tools| body.set("tools", Json::of(tools)));
        if let Some(log) = log.filter(|log| log.model().is_some()) {
            for key in ["model", "system", "tools"] {
                match log.body.get(key) {
                    Some(value) => body.set(key, value.clone()),
                    None => drop(body.remove(key)),
                }
            }
        }
        model.iter().for_each(|model| body.set("model", Json::of(model)));
        let beta = settings.tools().into_iter().find_map(|tool| CodeExecution::beta_for(&tool.text_at("type")?));
        settings.betas.extend(beta.map(String::from).filter(|beta| !config.betas.contains(beta)));
        settings
    }

    pub fn remarks(&self, settings: &Settings) -> Vec<String> {
        let (policy, model) = (&self.engine.policy, settings.model().unwrap_or_default());
        let declared: Vec<_> = settings
            .tools()
            .into_iter()
            .filter(|tool| tool.field("input_schema").is_some())
            .filter_map(|tool| tool.text_at("name"))
            .collect();
        let aliases = |name: &str| self.engine.tools.get(name).map_or(&[][..], |facts| &facts.aliases);
        let idle = (0..policy.rules.len())
            .filter(|&rule| !declared.iter().any(|name| policy.rules[rule].applies_to(name, aliases(name))));
        let mut remarks = self.config.remarks.clone();
        remarks.extend(
            idle.map(|rule| {
                format!("{} names no known tool. `callscope tools` lists the names.", policy.rule_name(rule))
            }),
        );
        remarks.extend(
            Model::find(&model)
                .is_none()
                .then(|| format!("The price of {model} is not known, so the cost limit cannot be enforced.")),
        );
        remarks
    }

    /// The events that open a session, or a new sitting of one. Fails on settings that cannot work.
    pub fn opening(&self, settings: Settings, prompt: Option<String>) -> anyhow::Result<Vec<Record>> {
        let faults: Vec<_> = check_settings(&settings)
            .into_iter()
            .map(|finding| format!("{} ({})", finding.message, finding.rule))
            .collect();
        if !faults.is_empty() {
            bail!("the API would refuse these settings:\n  {}", faults.join("\n  "));
        }
        if prompt.as_ref().is_some_and(|prompt| crate::secrets::appear_in(prompt.as_bytes())) {
            bail!("the prompt has your API key in it");
        }
        let notes: Vec<_> = self.remarks(&settings).into_iter().map(|text| Event::Note { text }).collect();
        let prompt = prompt.filter(|prompt| !prompt.trim().is_empty()).map(|text| Event::Queued { text });
        let events = [Event::Settings(Arc::new(settings))].into_iter().chain(notes).chain(prompt);
        Ok(events.map(|event| Record { at: Some(now()), thread: MAIN, event }).collect())
    }

    pub fn into_live(self, ledger: Ledger, client: Client) -> Live {
        Live::new(ledger, self.engine, self.toolbox, client)
    }
}

impl SaveArgs {
    pub fn ledger(&self, config: &Config, origin: Origin, first: Vec<Record>, keep: Keep) -> anyhow::Result<Ledger> {
        match self.no_save {
            true => Ok(Ledger::unsaved(origin, first)),
            false => Ledger::create(&config.folders, self.session.as_deref(), origin, first, keep),
        }
    }
}

/// A path as it can be pasted into a shell.
pub fn quoted(path: &Path) -> String {
    crate::text::quoted(&path.to_string_lossy())
}

/// Shows a session until the operator leaves, then says where it is. `next` is the command that opens it again.
pub async fn show(mut screen: Screen, mut live: Live, draft: Option<&str>, next: impl Fn(&Path) -> String) -> Outcome {
    let mut app = screen.app(&live);
    draft.into_iter().for_each(|text| app.start_message(text));
    let exit = screen.show(&mut app, &mut live).await;
    drop(screen);
    match (&live.ledger.trouble, live.ledger.path()) {
        (Some(trouble), _) => return Err(anyhow!("{trouble}")),
        (None, Some(path)) => {
            let waiting = match live.ledger.session.gates.waiting_count() {
                0 => String::new(),
                count => format!(", with {} waiting", crate::text::plural(count, "call")),
            };
            say(format_args!("Saved{waiting}. To open it again: {}", next(path)));
        }
        (None, None) => {}
    }
    Ok(status_of(exit?))
}

pub fn status_of(exit: Exit) -> Status {
    if let Exit::Signal(number) = exit { Status::Signal(number) } else { Status::Fine }
}
