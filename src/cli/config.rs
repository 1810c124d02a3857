//! Reading and merging config files.
//!
//! The user's own is always read. One in the working folder can start programs, so it is read only
//! when it is named.

use std::{
    collections::{BTreeMap, HashMap},
    io::Read,
    path::Path,
};

use anyhow::{Context, anyhow, bail, ensure};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value};
use toml::{Spanned, de::DeValue};

use super::{args::ConfigArgs, mcp_json};
use crate::{
    engine::{Defaults, Limits, Policy, Rule},
    logs::Folders,
    tools::{CodeExecution, McpConfig, ToolConfig, ToolSearch, ToolsConfig},
    ui::{Keymap, Look, Theme},
};

const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct File {
    model: Option<String>,
    system: Option<String>,
    code_execution: Option<CodeExecution>,
    call_timeout: Option<std::num::NonZeroU32>,
    betas: Vec<Spanned<String>>,
    tool_search: Option<ToolSearch>,
    python: Option<String>,
    theme: Option<String>,
    keys: Option<Spanned<HashMap<String, String>>>,
    request: IndexMap<Spanned<String>, Value>,
    limits: Limits,
    tools: IndexMap<String, ToolConfig>,
    mcp: BTreeMap<String, McpConfig>,
    server_tools: Vec<Map<String, Value>>,
    default: Defaults,
    rules: Vec<Spanned<Rule>>,
}

pub struct Config {
    pub folders: Folders,
    pub model: Option<String>,
    pub system: Option<String>,
    pub call_timeout: Option<u32>,
    pub betas: Vec<String>,
    pub python: Option<String>,
    pub request: IndexMap<String, Value>,
    pub limits: Limits,
    pub tools: ToolsConfig,
    pub policy: Policy,
    /// Things to tell the operator at the start.
    pub remarks: Vec<String>,
    theme: Option<String>,
    keys: HashMap<String, String>,
}

/// A config file's text, and the folder that its relative paths start at.
pub fn read(path: &Path) -> anyhow::Result<(String, std::path::PathBuf)> {
    let read = || {
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() as u64 <= MAX_FILE_BYTES,
            "it is over the limit of {} MiB for a config",
            MAX_FILE_BYTES >> 20
        );
        let text = str::from_utf8(&bytes)?.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        Ok((text, std::path::absolute(path)?.parent().unwrap_or(path).to_owned()))
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Where the first value is that TOML has and JSON lacks.
fn not_json(value: &Spanned<DeValue>) -> Option<usize> {
    match value.get_ref() {
        DeValue::Datetime(_) => Some(value.span().start),
        DeValue::Float(number) => {
            (!number.as_str().ends_with(|c: char| c.is_ascii_digit())).then_some(value.span().start)
        }
        DeValue::Array(items) => items.iter().find_map(not_json),
        DeValue::Table(table) => table.values().find_map(not_json),
        _ => None,
    }
}

impl Config {
    pub fn load(files: &ConfigArgs) -> anyhow::Result<Self> {
        let (model, system, call_timeout, betas, python, request, limits, tools, policy, remarks, theme, keys) =
            Default::default();
        let mut config = Self {
            folders: Folders::find()?,
            model,
            system,
            call_timeout,
            betas,
            python,
            request,
            limits,
            tools,
            policy,
            remarks,
            theme,
            keys,
        };
        let own = Some(config.folders.config.join("config.toml")).filter(|own| own.exists());
        let named = files
            .config
            .as_ref()
            .filter(|named| own.as_ref().is_none_or(|own| own.canonicalize().ok() != named.canonicalize().ok()));
        own.iter().chain(named).try_for_each(|path| config.merge(path))?;
        if let Some(path) = &files.mcp_config {
            config.tools.mcp.extend(mcp_json::load(path)?);
        }
        for (name, flag, given) in
            [("callscope.toml", "--config", &files.config), (".mcp.json", "--mcp-config", &files.mcp_config)]
        {
            if given.is_none() && Path::new(name).exists() {
                config.remarks.push(format!("To use the {name} here, add `{flag} {name}`."));
            }
        }
        Ok(config)
    }

    fn merge(&mut self, path: &Path) -> anyhow::Result<()> {
        let (text, folder) = read(path)?;
        let place = |offset: usize| {
            format!(
                "{}, line {}",
                path.display(),
                1 + text.as_bytes()[..offset.min(text.len())].iter().filter(|&&byte| byte == b'\n').count()
            )
        };
        let located = |error: toml::de::Error| {
            anyhow!("{}: {}", place(error.span().map_or(0, |span| span.start)), error.message())
        };
        let table = toml::de::DeTable::parse(&text).map_err(located)?;
        let become_json = table.get_ref().iter().filter(|(key, _)| *key.get_ref() != "limits");
        if let Some(offset) = become_json.map(|(_, value)| value).find_map(not_json) {
            bail!("{}: JSON has no dates, `inf` or `nan`. For text, put the value in quotes", place(offset));
        }
        let file = File::deserialize(toml::Deserializer::from(table)).map_err(located)?;
        for (key, value) in file.request {
            if matches!(&**key.get_ref(), "messages" | "tools" | "stream" | "container") {
                bail!("{}: callscope sets `{key}` itself, so it cannot be in [request]", place(key.span().start));
            }
            self.request.insert(key.into_inner(), value);
        }
        for rule in file.rules {
            ensure!(
                rule.get_ref().decides_anything(),
                "{}: this rule has neither `run` nor `send`",
                place(rule.span().start)
            );
            self.policy.rules.push(rule.into_inner());
        }
        if let Some(keys) = file.keys {
            let start = keys.span().start;
            self.keys.extend(keys.into_inner());
            Keymap::new(&self.keys).map_err(|why| anyhow!("{}: {why}", place(start)))?;
        }
        let python = file.python.map(|name| {
            if name.contains(std::path::is_separator) { folder.join(name).display().to_string() } else { name }
        });
        for (slot, value) in [
            (&mut self.model, file.model),
            (&mut self.system, file.system),
            (&mut self.theme, file.theme),
            (&mut self.python, python),
        ] {
            *slot = value.or(slot.take());
        }
        self.call_timeout = file.call_timeout.map(u32::from).or(self.call_timeout);
        for beta in file.betas {
            let is_name = beta.get_ref().bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic());
            ensure!(
                is_name,
                "{}: a beta's name goes into a header, so it must be plain ASCII",
                place(beta.span().start)
            );
            self.betas.retain(|earlier| earlier != beta.get_ref());
            self.betas.push(beta.into_inner());
        }
        self.limits = file.limits.or(self.limits);
        self.policy.defaults = file.default.or(self.policy.defaults);
        let tools = &mut self.tools;
        tools.code_execution = file.code_execution.unwrap_or(tools.code_execution);
        tools.tool_search = file.tool_search.unwrap_or(tools.tool_search);
        let is_replaced = |name: &Value| file.server_tools.iter().any(|tool| tool.get("name") == Some(name));
        tools.server_tools.retain(|earlier| !earlier.get("name").is_some_and(is_replaced));
        tools.server_tools.extend(file.server_tools.into_iter().map(Value::Object));
        tools
            .tools
            .extend(file.tools.into_iter().map(|(name, tool)| (name, ToolConfig { folder: folder.clone(), ..tool })));
        tools
            .mcp
            .extend(file.mcp.into_iter().map(|(name, server)| (name, McpConfig { folder: folder.clone(), ..server })));
        Ok(())
    }

    pub fn look(&self, theme: Option<&str>) -> anyhow::Result<Look> {
        Ok(Look {
            theme: Theme::for_terminal(theme.or(self.theme.as_deref()), &self.folders.config.join("themes"))?,
            keys: Keymap::new(&self.keys).map_err(anyhow::Error::msg)?,
            python: self.python.clone(),
        })
    }
}
