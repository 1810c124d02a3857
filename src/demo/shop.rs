//! The demo's tools: a real SQLite database in a temporary folder, a refund that writes to it, and a
//! notification that goes nowhere.

use std::{path::PathBuf, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::{
    tools::{BackEnd, Caller, Outcome, Tool, ToolConfig, ToolsConfig},
    wire::{CallId, Json, RawExt, ToolResult},
};

pub struct Shop(tempfile::TempDir);

struct Function<F>(F);

impl<F: Fn(&Value) -> rusqlite::Result<Value> + Send + Sync> BackEnd for Function<F> {
    fn call(&self, _: CallId, input: Json) -> BoxFuture<'_, Outcome> {
        let result = self.0(&input.read().unwrap_or_default());
        let result =
            result.map_or_else(|error| ToolResult::error(error.to_string()), |value| ToolResult::ok(value.to_string()));
        std::future::ready(Outcome::Returned(result)).boxed()
    }
}

impl Shop {
    pub fn open() -> anyhow::Result<Self> {
        let shop = Self(tempfile::tempdir()?);
        Self::create_database(&shop.database())?;
        Ok(shop)
    }

    pub fn create_database(path: &std::path::Path) -> rusqlite::Result<()> {
        Connection::open(path)?.execute_batch(concat!(
            "PRAGMA synchronous = OFF; BEGIN;",
            include_str!("shop.sql"),
            "COMMIT;"
        ))
    }

    fn database(&self) -> PathBuf {
        self.0.path().join("shop.db")
    }

    pub fn tools(&self) -> (ToolsConfig, Vec<Tool>) {
        let query = ToolConfig { sqlite: Some(self.database()), ..ToolConfig::default() };
        let database = self.database();
        let refund = move |input: &Value| {
            Connection::open(&database)?
                .execute("INSERT INTO refunds VALUES (?1, ?2)", (input["order"].as_str(), input["amount"].as_i64()))?;
            Ok(json!({"ok": true, "order": input["order"], "amount": input["amount"]}))
        };
        let notify = |input: &Value| Ok(json!({"delivered_to": input["to"]}));
        let tool = |name, description, fields: [(&str, &str); 2], caller, back_end: Arc<dyn BackEnd>| {
            let properties: serde_json::Map<_, _> =
                fields.iter().map(|(name, kind)| ((*name).to_owned(), json!({"type": kind}))).collect();
            let schema = json!({"type": "object", "properties": properties, "required": fields.map(|(name, _)| name)});
            Tool {
                callers: vec![caller],
                source: "the demo shop".into(),
                back_end: Some(back_end),
                ..Tool::new(name, description, schema)
            }
        };
        let tools = vec![
            tool(
                "refund",
                "Pay an amount in won back for an order. Returns JSON: {ok, order, amount}.",
                [("order", "string"), ("amount", "integer")],
                Caller::Code,
                Arc::new(Function(refund)),
            ),
            tool(
                "notify",
                "Send a message to a team. Returns JSON: {delivered_to}.",
                [("to", "string"), ("text", "string")],
                Caller::Direct,
                Arc::new(Function(notify)),
            ),
        ];
        (ToolsConfig { tools: [("query".to_owned(), query)].into(), ..ToolsConfig::default() }, tools)
    }
}
