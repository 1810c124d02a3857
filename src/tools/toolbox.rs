//! All tools of a session, and their definitions as the API will see them.

use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{
    Caller, CodeExecution, Tool, ToolConfig, ToolSearch, ToolsConfig,
    command::CommandTool,
    config::{check_callers, expand_values},
    mcp, names,
    program::Program,
    sqlite,
};
use crate::{
    process::OutputLine,
    session::check::schema_fault,
    wire::{Source, rough_tokens},
};

/// Past about this many tokens of definitions, tools are loaded on demand.
const DEFER_ABOVE_TOKENS: usize = 10_000;

pub struct Toolbox {
    pub tools: Vec<Arc<Tool>>,
    /// Tools that were left out, and why.
    pub left_out: Vec<String>,
    /// What MCP servers write to stderr.
    pub server_output: mpsc::Receiver<OutputLine>,
    server_tools: Vec<Value>,
    code_execution: CodeExecution,
    tool_search: ToolSearch,
}

impl Toolbox {
    /// Opens databases and starts MCP servers. `built_in` tools are added as they are.
    pub async fn open(config: &ToolsConfig, built_in: Vec<Tool>) -> Result<Self, String> {
        let mut tools = built_in;
        for (name, tool) in &config.tools {
            tools.push(configured(name, tool, config.code_execution).map_err(|why| format!("[tools.{name}]: {why}"))?);
        }
        let (log, mut server_output) = mpsc::channel(1000);
        let connected = join_all(config.mcp.iter().map(|(name, server)| mcp::connect(name, server, log.clone()))).await;
        let (mut offered, mut left_out) = (Vec::new(), Vec::new());
        for (server, listed) in config.mcp.keys().zip(connected) {
            let listed = listed.map_err(|why| {
                let said =
                    std::iter::from_fn(|| server_output.try_recv().ok()).filter(|line| line.source == *server).take(10);
                said.fold(format!("MCP server {server}: {why}"), |text, line| format!("{text}\n  {}", line.text))
            })?;
            for tool in listed {
                match schema_fault(
                    &tool.input_schema,
                    config.code_execution.0.is_some() && tool.callers.contains(&Caller::Code),
                ) {
                    Some((_, why)) => left_out.push(format!("Left out {} of MCP server {server}: {why}", tool.name)),
                    None => offered.push((server.as_str(), tool)),
                }
            }
        }
        let server_tools = config.server_tools.iter().filter_map(|tool| tool["name"].as_str());
        let taken = tools.iter().map(|tool| tool.name.as_str()).chain(server_tools).map(str::to_owned).collect();
        let names = names::assign(
            &offered.iter().map(|(server, tool)| (*server, tool.name.as_str())).collect::<Vec<_>>(),
            taken,
        );
        tools.extend(offered.into_iter().zip(names).map(|((_, tool), name)| Tool { name, ..tool }));
        let ToolsConfig { code_execution, tool_search, .. } = *config;
        let (tools, server_tools) = (tools.into_iter().map(Arc::new).collect(), config.server_tools.clone());
        Ok(Self { tools, left_out, server_output, server_tools, code_execution, tool_search })
    }

    pub fn find(&self, name: &str) -> Option<&Arc<Tool>> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    pub fn tokens(definition: &Value) -> usize {
        rough_tokens(definition.to_string().len())
    }

    pub fn definitions(&self) -> Vec<Value> {
        let mut definitions: Vec<_> = self.tools.iter().map(|tool| self.definition(tool)).collect();
        let crowded = definitions.iter().map(Self::tokens).sum::<usize>() > DEFER_ABOVE_TOKENS;
        let search = match self.tool_search {
            ToolSearch::Bm25 => Some("tool_search_tool_bm25"),
            ToolSearch::Regex => Some("tool_search_tool_regex"),
            ToolSearch::Off => None,
        };
        let mut search_tool = None;
        for (tool, definition) in self.tools.iter().zip(&mut definitions) {
            if let Some(name) = search.filter(|_| tool.defer_loading.unwrap_or(crowded)) {
                definition["defer_loading"] = true.into();
                search_tool = Some(json!({"type": format!("{name}_20251119"), "name": name}));
            }
        }
        let code_tool = self.code_execution.0.map(|version| json!({"type": version, "name": Source::PYTHON_TOOL}));
        code_tool.into_iter().chain(search_tool).chain(self.server_tools.iter().cloned()).chain(definitions).collect()
    }

    fn definition(&self, tool: &Tool) -> Value {
        let mut definition =
            json!({"name": tool.name, "description": tool.description, "input_schema": tool.input_schema});
        if let Some(version) = self.code_execution.0.filter(|_| tool.callers.contains(&Caller::Code)) {
            definition["allowed_callers"] =
                tool.callers.iter().map(|caller| if *caller == Caller::Code { version } else { "direct" }).collect();
        }
        if tool.strict {
            definition["strict"] = true.into();
        }
        definition
    }
}

fn configured(name: &str, config: &ToolConfig, code_execution: CodeExecution) -> Result<Tool, String> {
    let plain = || Tool::new(name, config.description.as_deref().unwrap_or_default(), json!({"type": "object"}));
    let tool = match (&config.command, &config.sqlite) {
        (Some(_), Some(_)) => return Err("give either `command` or `sqlite`".into()),
        (None, Some(path)) => sqlite::tool(name, config.description.as_deref(), &config.folder.join(path))?,
        (Some(words), None) => {
            let program = Program::new(words, expand_values(&config.env)?, &config.folder)?;
            Tool { source: format!("command {}", words[0]), back_end: Some(Arc::new(CommandTool(program))), ..plain() }
        }
        (None, None) => plain(),
    };
    check_callers(config.callers.as_deref())?;
    let callers = config.callers.clone().unwrap_or(tool.callers);
    if code_execution.0.is_some() && callers.contains(&Caller::Code) && names::python_name(name) != name {
        return Err(format!("code cannot call a tool of this name. Rename it, say to {}", names::python_name(name)));
    }
    Ok(Tool {
        input_schema: config.input_schema.clone().unwrap_or(tool.input_schema),
        callers,
        defer_loading: config.defer_loading,
        strict: config.strict,
        timeout: config.timeout.map_or(tool.timeout, |seconds| seconds.0),
        ..tool
    })
}
