//! The `.mcp.json` that other MCP clients read. Their own extra keys are ignored.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, ensure};
use serde::Deserialize;

use crate::tools::McpConfig;

#[derive(Deserialize)]
struct File {
    #[serde(rename = "mcpServers", alias = "servers")]
    servers: BTreeMap<String, Server>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Server {
    #[serde(rename = "type")]
    transport: String,
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
    disabled: bool,
}

pub fn load(path: &Path) -> anyhow::Result<Vec<(String, McpConfig)>> {
    let (text, folder) = super::config::read(path)?;
    let file: File = serde_json::from_str(&text).with_context(|| path.display().to_string())?;
    let convert = |(name, Server { transport, command, args, env, url, headers, .. })| {
        ensure!(
            !matches!(&*transport, "sse" | "ws"),
            "{}: {name} uses the {transport} transport; callscope speaks stdio and streamable HTTP",
            path.display()
        );
        let command = command.map(|program| [program].into_iter().chain(args).collect());
        Ok((name, McpConfig { command, env, url, headers, folder: folder.clone(), ..McpConfig::default() }))
    };
    file.servers.into_iter().filter(|(_, server)| !server.disabled).map(convert).collect()
}
