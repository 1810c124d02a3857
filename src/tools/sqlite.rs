//! A read-only SQLite tool.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError, Weak},
    time::SystemTime,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::{FutureExt, future::BoxFuture};
use rusqlite::{
    Connection, OpenFlags,
    hooks::{AuthAction, AuthContext, Authorization},
    limits::Limit,
    types::ValueRef,
};
use serde_json::json;

use super::{BackEnd, MAX_OUTPUT_BYTES, Outcome, Tool};
use crate::wire::{CallId, Json, RawExt, ToolResult};

#[derive(Clone)]
struct Database {
    path: PathBuf,
    idle: Arc<Mutex<Vec<(Version, Connection)>>>,
}

/// Tells a file from the one that has taken its place, which an open connection would never see.
type Version = (Option<SystemTime>, Option<SystemTime>, u64);

/// The tool for a database, with its schema and the output format in the description.
pub fn tool(name: &str, description: Option<&str>, path: &Path) -> Result<Tool, String> {
    let cannot_open = |error| format!("cannot open {}: {error}", path.display());
    let connection = connect(path).map_err(cannot_open)?;
    let tables = "SELECT group_concat(sql, ';' || char(10)) FROM sqlite_schema WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite_%'";
    let schema: Option<String> = connection.query_row(tables, [], |row| row.get(0)).map_err(cannot_open)?;
    let description = format!(
        "{}\nReturns JSON: an array with one object per row, keyed by column name. BLOBs are base64.\nSchema:\n{}",
        description.unwrap_or("Run one read-only SQLite query."),
        schema.unwrap_or_default()
    );
    let input = json!({"type": "object", "properties": {"sql": {"type": "string", "description": "One SELECT statement."}}, "required": ["sql"]});
    Ok(Tool {
        source: format!("SQLite {}", path.file_name().unwrap_or_default().display()),
        back_end: Some(Arc::new(Database { path: path.to_owned(), idle: Arc::default() })),
        ..Tool::new(name, &description, input)
    })
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let mut connection =
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, 2 * MAX_OUTPUT_BYTES as i32)?;
    connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    // Opening read-only is not enough: ATTACH and VACUUM INTO would still write other files.
    connection.authorizer(Some(|context: AuthContext| match context.action {
        AuthAction::Select | AuthAction::Read { .. } | AuthAction::Recursive | AuthAction::Function { .. } => {
            Authorization::Allow
        }
        AuthAction::Pragma {
            pragma_name:
                "table_info" | "table_xinfo" | "table_list" | "index_list" | "foreign_key_list" | "data_version",
            ..
        } => Authorization::Allow,
        _ => Authorization::Deny,
    }))?;
    Ok(connection)
}

impl BackEnd for Database {
    fn call(&self, _: CallId, input: Json) -> BoxFuture<'_, Outcome> {
        async move {
            // The query stops once this future, and with it `wanted`, is dropped.
            let wanted = Arc::new(());
            let (database, watch) = (self.clone(), Arc::downgrade(&wanted));
            match tokio::task::spawn_blocking(move || database.query(&input.text_at("sql").unwrap_or_default(), watch))
                .await
            {
                Ok(Ok(rows)) => Outcome::Returned(ToolResult::ok(rows)),
                Ok(Err(error)) => Outcome::error(format!("SQLite (read-only): {error}")),
                Err(error) => Outcome::error(error.to_string()),
            }
        }
        .boxed()
    }
}

impl Database {
    fn query(&self, sql: &str, wanted: Weak<()>) -> anyhow::Result<String> {
        let pool = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let file = self.path.metadata()?;
        let version = (file.created().ok(), file.modified().ok(), file.len());
        let idle = pool().pop().filter(|(opened, _)| *opened == version).map(|(_, connection)| connection);
        let mut connection = idle.map_or_else(|| connect(&self.path), Ok)?;
        connection.progress_handler(10_000, Some(move || wanted.strong_count() == 0))?;
        let rows = rows_as_json(&connection, sql);
        pool().push((version, connection));
        rows
    }
}

fn rows_as_json(connection: &Connection, sql: &str) -> anyhow::Result<String> {
    let mut statement = connection.prepare(sql)?;
    // A join can give two columns one name, and a JSON parser would keep only the last.
    let (real, mut taken) = (statement.column_names().collect::<HashSet<_>>(), HashSet::new());
    let unique = |name: &str| {
        let numbered = (2..).map(|n| format!("{name}_{n}")).filter(|numbered| !real.contains(&**numbered));
        std::iter::once(name.to_owned()).chain(numbered).find(|name| taken.insert(name.clone()))
    };
    let keys: Vec<Json> = statement.column_names().filter_map(unique).map(|name| Json::of(&name)).collect();
    let (mut rows, mut out) = (statement.query([])?, b"[".to_vec());
    while let Some(row) = rows.next()? {
        out.extend_from_slice(if out.len() == 1 { b"{" } else { b",{" });
        for (column, key) in keys.iter().enumerate() {
            out.extend_from_slice(if column == 0 { b"" } else { b"," });
            out.extend_from_slice(key.get().as_bytes());
            out.push(b':');
            match row.get_ref(column)? {
                ValueRef::Null => serde_json::to_writer(&mut out, &()),
                ValueRef::Integer(number) => serde_json::to_writer(&mut out, &number),
                // As SQLite's own JSON has it. serde_json would write `null`.
                ValueRef::Real(number) if number.is_infinite() => {
                    out.extend_from_slice(if number < 0.0 { b"-9e999" } else { b"9e999" });
                    Ok(())
                }
                ValueRef::Real(number) => serde_json::to_writer(&mut out, &number),
                ValueRef::Text(text) => serde_json::to_writer(&mut out, str::from_utf8(text)?),
                ValueRef::Blob(bytes) => serde_json::to_writer(&mut out, &BASE64_STANDARD.encode(bytes)),
            }?;
            anyhow::ensure!(
                out.len() < MAX_OUTPUT_BYTES,
                "the rows are over the limit of {} MiB; ask for fewer",
                MAX_OUTPUT_BYTES >> 20
            );
        }
        out.push(b'}');
    }
    out.push(b']');
    Ok(String::from_utf8(out)?)
}
