//! Faults in a request's tools and settings.

use std::collections::HashSet;

use serde_json::Value;

use super::Finding;
use crate::{
    session::Model,
    wire::{Raw, RawExt, Settings, Source},
};

pub fn is_called_from_code(tool: &Raw) -> bool {
    tool.items_at("allowed_callers").iter().any(|caller| caller.get().starts_with("\"code_execution"))
}

/// Whether these settings give the model a server tool of this name, if only by implication.
pub fn declares(settings: &Settings, name: &str) -> bool {
    settings.tools().into_iter().any(|tool| {
        let kind = tool.text_at("type").unwrap_or_default();
        let brings_code = kind.starts_with("code_execution") || kind.starts_with("web_") || is_called_from_code(tool);
        tool.text_at("name").as_deref() == Some(name) || (Source::is_code_tool(name) && brings_code)
    })
}

pub fn check_settings(settings: &Settings) -> Vec<Finding> {
    let (mut findings, mut names, tools) = (Vec::new(), HashSet::new(), settings.tools());
    let choice = settings.body.get("tool_choice");
    for (index, tool) in tools.iter().enumerate() {
        let Some(name) = tool.text_at("name") else { continue };
        let mut error = |rule, message: &str| {
            findings.push(Finding::error(rule, format!("tools.{index}"), format!("Tool {name}: {message}")))
        };
        let from_code = is_called_from_code(tool);
        if !(1..=128).contains(&name.len())
            || !name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_' || b == b'-')
        {
            error(
                "tool-name-pattern",
                "a name is 1 to 128 letters, digits, `_` or `-`. Rename it, and map the name back when it is called.",
            );
        }
        if !names.insert(name.clone()) {
            error(
                "duplicate-tool-name",
                "an earlier tool has the same name. Put each server's name in front of its tools.",
            );
        }
        if from_code && tool.field("strict").is_some_and(Raw::is_true) {
            error(
                "strict-programmatic-tool",
                "`strict` cannot be used on a tool that code calls. Drop it, or allow only direct calls.",
            );
        }
        if let Some((rule, message)) =
            tool.field("input_schema").and_then(|schema| schema_fault(&schema.read()?, from_code))
        {
            error(rule, message);
        }
    }
    let mut error = |rule, at, message: &str| findings.push(Finding::error(rule, at, message));
    let is_deferred = |tool: &&Raw| tool.field("defer_loading").is_some_and(Raw::is_true);
    if !tools.is_empty() && tools.iter().all(is_deferred) {
        error(
            "all-tools-deferred",
            "tools",
            "Every tool has defer_loading. Add a tool search tool, which stays loaded.",
        );
    }
    if !tools.iter().any(|tool| is_called_from_code(tool)) {
        return findings;
    }
    if choice.and_then(|choice| choice.field("disable_parallel_tool_use")).is_some_and(Raw::is_true) {
        error(
            "parallel-disabled-programmatic",
            "tool_choice",
            "disable_parallel_tool_use cannot be used with calls from code. Remove it.",
        );
    }
    let is_direct = |tool: &Raw| {
        !is_called_from_code(tool) || tool.items_at("allowed_callers").iter().any(|caller| caller.get() == "\"direct\"")
    };
    let forced = choice.and_then(|choice| choice.text_at("name"));
    let forces_any = choice.and_then(|choice| choice.text_at("type")).as_deref() == Some("any");
    let no_direct_tool = || !tools.iter().any(|tool| tool.field("input_schema").is_some() && is_direct(tool));
    if (forces_any && no_direct_tool())
        || tools.iter().any(|tool| forced.is_some() && tool.text_at("name") == forced && !is_direct(tool))
    {
        error(
            "forced-programmatic-tool",
            "tool_choice",
            "tool_choice forces a tool that only code may call. Use `auto`, or allow direct calls.",
        );
    }
    if let Some(model) = settings.model().filter(|model| Model::find(model).is_some_and(|model| !model.calls_from_code))
    {
        error(
            "model-without-programmatic-calls",
            "model",
            &format!("{model} cannot call tools from code. Use another model, or allow only direct calls."),
        );
    }
    findings
}

/// The rule that an input schema breaks, and its explanation.
pub fn schema_fault(schema: &Value, from_code: bool) -> Option<(&'static str, &'static str)> {
    if ["oneOf", "anyOf", "allOf"].iter().any(|key| schema.get(key).is_some()) {
        Some((
            "schema-top-level-combinator",
            "its schema has oneOf, anyOf or allOf at the top. Move that into a property.",
        ))
    } else if schema.get("type").and_then(Value::as_str) != Some("object") {
        Some(("schema-not-object", "its schema must have type \"object\" at the top."))
    } else if from_code && is_recursive(schema) {
        Some((
            "recursive-programmatic-schema",
            "a tool that code calls cannot have a recursive $ref. Unroll it, or allow only direct calls.",
        ))
    } else {
        None
    }
}

/// Peels off the references that lead to no other remaining one; what is left lies on a cycle.
fn is_recursive(root: &Value) -> bool {
    fn references<'a>(schema: &'a Value, found: &mut Vec<&'a str>) {
        match schema {
            Value::Object(fields) => {
                found.extend(fields.get("$ref").and_then(Value::as_str).and_then(|target| target.strip_prefix('#')));
                fields.values().for_each(|value| references(value, found));
            }
            Value::Array(items) => items.iter().for_each(|item| references(item, found)),
            _ => {}
        }
    }
    let references_of = |pointer| {
        let mut found = Vec::new();
        root.pointer(pointer).into_iter().for_each(|schema| references(schema, &mut found));
        found
    };
    let targets: HashSet<&str> = references_of("").into_iter().collect();
    let mut remaining: std::collections::HashMap<_, _> =
        targets.into_iter().map(|target| (target, references_of(target))).collect();
    loop {
        let is_leaf = |target: &&str| remaining[target].iter().all(|next| !remaining.contains_key(next));
        let leaves: Vec<_> = remaining.keys().copied().filter(is_leaf).collect();
        if leaves.is_empty() {
            return !remaining.is_empty();
        }
        leaves.into_iter().for_each(|leaf| drop(remaining.remove(leaf)));
    }
}
