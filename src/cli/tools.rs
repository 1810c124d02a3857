//! `tools`.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::{Outcome, Status, args::ToolsArgs, config::Config, json_line, live::Setup, print, say, summary::load};
use crate::{
    engine::{Engine, GateKind, Verdict},
    logs::Log,
    session::{Session, check::check_settings},
    text::{one_line, plural, sanitize},
    tools::{Caller, Tool, Toolbox},
    wire::CallKind,
};

pub async fn tools(args: ToolsArgs) -> Outcome {
    let setup = Setup::new(Config::load(&args.files)?, Vec::new()).await?;
    let settings = setup.settings(None, None);
    match &args.against {
        Some(file) => {
            let session = load(&Log::open(file)?)?;
            print(|out| dry_run(out, &setup.engine, &session, args.json))?
        }
        None => print(|out| list(out, &setup, args.json))?,
    };
    setup.remarks(&settings).into_iter().for_each(say);
    let faults = check_settings(&settings);
    faults.iter().for_each(say);
    Ok(if faults.is_empty() { Status::Fine } else { Status::Failed })
}

/// What makes a model use a tool badly.
fn weaknesses(tool: &Tool) -> Vec<&'static str> {
    let description = tool.description.to_lowercase();
    let states_output = ["return", "output", "json", "respond"].iter().any(|word| description.contains(word));
    let weaknesses = [
        (description.trim().is_empty(), "no description"),
        (
            tool.callers.contains(&Caller::Code) && !states_output,
            "no stated output format, which code needs to parse its result",
        ),
    ];
    weaknesses.into_iter().filter_map(|(applies, weakness)| applies.then_some(weakness)).collect()
}

fn list(out: &mut dyn Write, setup: &Setup, json: bool) -> io::Result<()> {
    let (definitions, policy) = (setup.toolbox.definitions(), &setup.engine.policy);
    for definition in &definitions {
        let (name, tokens) = (definition["name"].as_str().unwrap_or_default(), Toolbox::tokens(definition));
        let tool = setup.toolbox.find(name);
        let applies = |rule: &usize| tool.is_some_and(|tool| policy.rules[*rule].applies_to(name, &tool.aliases));
        let rules: Vec<_> = (0..policy.rules.len())
            .filter(applies)
            .map(|rule| format!("{}: {}", policy.rule_name(rule), policy.rules[rule].describe()))
            .collect();
        let (source, problems) = tool.map_or(("run by the API", Vec::new()), |tool| (&tool.source, weaknesses(tool)));
        if json {
            json_line(
                out,
                &json!({"name": name, "source": source, "tokens": tokens, "rules": rules, "problems": problems, "definition": definition}),
            )?;
            continue;
        }
        let deferred = if definition["defer_loading"] == Value::Bool(true) { ", deferred" } else { "" };
        writeln!(out, "{}", sanitize(&format!("{name}  ({source}, about {tokens} tokens{deferred})")))?;
        let Some(tool) = tool else { continue };
        let mut lines = vec![one_line(&tool.description, 100)];
        lines.extend(
            tool.aliases
                .first()
                .filter(|original| *original != name)
                .map(|original| format!("on its server: {original}")),
        );
        lines.push(format!(
            "called from: {}",
            tool.callers.iter().map(|caller| format!("{caller:?}").to_lowercase()).collect::<Vec<_>>().join(", ")
        ));
        lines.extend(
            tool.claims_read_only.then(|| "its server says that it is read-only; no rule relies on that".to_owned()),
        );
        lines.extend(if rules.is_empty() { vec!["no rule, so [default] decides".to_owned()] } else { rules });
        lines.extend(problems.into_iter().map(|problem| format!("weak: {problem}")));
        lines
            .iter()
            .filter(|line| !line.is_empty())
            .try_for_each(|line| writeln!(out, "    {}", one_line(line, 200)))?;
    }
    match setup.toolbox.tools.len() {
        _ if json => Ok(()),
        0 => writeln!(out, "\nNo tools are configured. `callscope init` writes a config to start from."),
        count => writeln!(
            out,
            "\n{}, about {} tokens",
            plural(count, "tool"),
            definitions.iter().map(Toolbox::tokens).sum::<usize>()
        ),
    }
}

fn dry_run(out: &mut dyn Write, engine: &Engine, session: &Session, json: bool) -> io::Result<()> {
    for call in session
        .calls
        .indexes()
        .filter(|&call| session.calls[call].kind == CallKind::Client && !session.calls[call].duplicate)
    {
        let (id, name, input) = (session.call_id(call), session.name(call), session.input(call));
        let [(run, run_why), (send, send_why)] =
            [GateKind::Run, GateKind::Send].map(|gate| match engine.verdict(gate, name, &input) {
                Verdict::Allow(by) => ("allow", by.to_string()),
                Verdict::Ask(why) => ("ask", why.to_string()),
                Verdict::Deny(by, reason) => {
                    ("deny", reason.map_or(by.to_string(), |reason| format!("{by}: {reason}")))
                }
            });
        if json {
            json_line(
                out,
                &json!({"id": id, "name": name, "input": input, "run": run, "run_why": run_why, "send": send, "send_why": send_why}),
            )?;
        } else {
            let sending = if run == "deny" { String::new() } else { format!("; send: {send} ({send_why})") };
            writeln!(
                out,
                "{}",
                one_line(&format!("{name} {} {id} → run: {run} ({run_why}){sending}", one_line(input.get(), 70)), 600)
            )?;
        }
    }
    Ok(())
}
