//! MCP servers, over stdio and streamable HTTP. All use of rmcp is in this folder.

mod result;

use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use rmcp::{
    RoleClient, ServiceError,
    model::{CallToolRequestParams, CallToolResponse, ProtocolVersion},
    service::{ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::{StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig},
};
use serde_json::Value;
use tokio::{process::Child, sync::mpsc};

use super::{
    BackEnd, McpConfig, Outcome, Tool,
    config::{check_callers, expand, expand_values},
    names::python_name,
    program::Program,
};
use crate::{
    process::{OutputLine, ProcessGroup, forward_lines},
    wire::{CallId, Json, RawExt},
};

/// Long enough for `npx` to download a server.
const START_TIMEOUT: Duration = Duration::from_secs(60);

struct Server {
    name: String,
    service: RunningService<RoleClient, ()>,
    _process: Option<(ProcessGroup, Child)>,
}

struct McpTool {
    server: Arc<Server>,
    name: String,
    has_output_schema: bool,
}

/// The server's tools, sorted, under their own names.
pub async fn connect(name: &str, config: &McpConfig, log: mpsc::Sender<OutputLine>) -> Result<Vec<Tool>, String> {
    check_callers(config.callers.as_deref())?;
    let listed = async {
        // Nearly all servers still open with `initialize`, and many would leave a `discover` unanswered.
        let server = match start(name, config, ClientLifecycleMode::Initialize, &log).await {
            Ok(server) => server,
            Err(why) => {
                let discover = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
                start(name, config, discover, &log).await.map_err(|_| why)?
            }
        };
        let tools = server.service.list_all_tools().await;
        let tools = tools.map_err(|error| format!("cannot list its tools: {}", without_urls(&error)))?;
        Ok::<_, String>((Arc::new(server), tools))
    };
    let no_answer = |_| format!("no answer within {} s", START_TIMEOUT.as_secs());
    let (server, mut tools) = tokio::time::timeout(START_TIMEOUT, listed).await.map_err(no_answer)??;
    tools.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(tools.into_iter().map(|tool| describe(&server, config, tool)).collect())
}

async fn start(
    name: &str,
    config: &McpConfig,
    lifecycle: ClientLifecycleMode,
    log: &mpsc::Sender<OutputLine>,
) -> Result<Server, String> {
    let (service, process) = match (&config.command, &config.url) {
        (Some(words), None) => {
            let words: Vec<_> = words.iter().map(|word| expand(word)).collect::<Result<_, _>>()?;
            let (group, mut child) = Program::new(&words, expand_values(&config.env)?, &config.folder)?.spawn(None)?;
            child
                .stderr
                .take()
                .into_iter()
                .for_each(|stderr| drop(tokio::spawn(forward_lines(stderr, name.to_owned(), log.clone()))));
            let pipes = child.stdout.take().zip(child.stdin.take()).ok_or("it has no pipes")?;
            (().serve_with_lifecycle(pipes, lifecycle).await, Some((group, child)))
        }
        (None, Some(url)) => (().serve_with_lifecycle(http_transport(&expand(url)?, config)?, lifecycle).await, None),
        _ => return Err("give either `command` or `url`".into()),
    };
    let service = service.map_err(|error| without_urls(&error))?;
    Ok(Server { name: name.to_owned(), service, _process: process })
}

fn http_transport(url: &str, config: &McpConfig) -> Result<StreamableHttpClientTransport<reqwest::Client>, String> {
    let header = |(name, value): (String, String)| {
        name.parse().ok().zip(value.parse().ok()).ok_or_else(|| format!("the header {name} is not valid"))
    };
    let headers = expand_values(&config.headers)?.into_iter().map(header).collect::<Result<_, _>>()?;
    // On an expired session rmcp would start a new one and send the call again.
    let transport =
        StreamableHttpClientTransportConfig::with_uri(url).custom_headers(headers).reinit_on_expired_session(false);
    let client = crate::net::http_client(&url.parse().map_err(|error| format!("its url is not valid: {error}"))?);
    Ok(StreamableHttpClientTransport::with_client(client.map_err(|error| error.to_string())?, transport))
}

/// A server's address may hold a token.
fn without_urls(error: &impl std::fmt::Display) -> String {
    error.to_string().split(' ').filter(|word| !word.contains("://")).collect::<Vec<_>>().join(" ")
}

fn describe(server: &Arc<Server>, config: &McpConfig, tool: rmcp::model::Tool) -> Tool {
    let mut description = tool.description.as_deref().unwrap_or_default().to_owned();
    if let Some(schema) = &tool.output_schema {
        // The model's code has to parse the result, and the API has no field for this.
        description += &format!("\nReturns JSON with this schema: {}", Json::of(schema).get());
    }
    let plain = Tool::new(&tool.name, description.trim(), Value::Object((*tool.input_schema).clone()));
    let back_end =
        McpTool { server: server.clone(), name: plain.name.clone(), has_output_schema: tool.output_schema.is_some() };
    let given = ["", "{}.", "{}_", "mcp__{}__"].map(|prefix| prefix.replace("{}", &server.name) + &tool.name);
    // A clash changes the name that the API sees, and a `deny` on the name from before must still hold.
    let mapped = given.each_ref().map(|name| python_name(name));
    Tool {
        aliases: [given, mapped].concat(),
        callers: config.callers.clone().unwrap_or(plain.callers),
        defer_loading: if config.always_load.contains(&plain.name) { Some(false) } else { config.defer_loading },
        timeout: config.timeout.map_or(plain.timeout, |seconds| seconds.0),
        source: format!("MCP {}", server.name),
        claims_read_only: tool.annotations.is_some_and(|hints| hints.read_only_hint == Some(true)),
        back_end: Some(Arc::new(back_end)),
        ..plain
    }
}

impl BackEnd for McpTool {
    fn call(&self, _: CallId, input: Json) -> BoxFuture<'_, Outcome> {
        async move {
            let (server, service) = (&self.server.name, &self.server.service);
            if service.is_transport_closed() {
                return Outcome::error(format!("The MCP server {server} has stopped, so the call was not made."));
            }
            let request =
                CallToolRequestParams::new(self.name.clone()).with_arguments(input.read().unwrap_or_default());
            // Not `call_tool`, which sends the call again whenever the server asks for another round.
            match service.call_tool_once(request).await {
                Ok(CallToolResponse::Complete(result)) => {
                    Outcome::Returned(result::convert(&Json::of(&result), self.has_output_schema))
                }
                Ok(_) => Outcome::lost(format_args!(
                    "The MCP server {server} wants a further exchange, which callscope does not make"
                )),
                Err(ServiceError::McpError(error)) => {
                    Outcome::error(format!("The MCP server {server} answered with an error: {}", error.message))
                }
                Err(ServiceError::UnexpectedResponse) => Outcome::lost(format_args!(
                    "The MCP server {server} answered with something that is no tool result"
                )),
                Err(error) => {
                    Outcome::lost(format_args!("The MCP server {server} did not answer: {}", without_urls(&error)))
                }
            }
        }
        .boxed()
    }
}
