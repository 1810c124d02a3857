//! Checking a call's input before anyone decides on it, so that the rules, the operator and the
//! tool all read the same thing.

use std::collections::HashSet;

use serde_json::Value;

use crate::wire::{Raw, RawExt};

pub struct InputSchema(jsonschema::Validator);

impl InputSchema {
    /// References to other documents are refused, never fetched.
    pub fn compile(schema: &Value) -> Result<Self, String> {
        jsonschema::options().offline().build(schema).map(Self).map_err(|error| error.to_string())
    }
}

/// The parsed input, or what is wrong with it.
pub fn check(input: &Raw, schema: Option<&InputSchema>) -> Result<Value, String> {
    if !input.is_object() {
        return Err("the input must be a JSON object".into());
    }
    // First, because the parser limits the depth that the walk then reaches.
    let value: Value = serde_json::from_str(input.get()).map_err(|error| error.to_string())?;
    check_unambiguous(input)?;
    let errors = schema.into_iter().flat_map(|schema| schema.0.iter_errors(&value)).take(5);
    let errors: Vec<_> = errors.map(|error| format!("input{}: {error}", error.instance_path())).collect();
    if errors.is_empty() { Ok(value) } else { Err(errors.join("; ")) }
}

/// Refuses JSON that two parsers would read differently.
fn check_unambiguous(raw: &Raw) -> Result<(), String> {
    if raw.get().parse::<f64>().is_ok_and(f64::is_infinite) {
        return Err("a number is out of range".into());
    }
    let (fields, mut seen) = (raw.fields(), HashSet::new());
    for (key, value) in fields.iter() {
        if !seen.insert(key) {
            return Err(format!("the key {key:?} appears twice"));
        }
        // serde_json would read such an object as a number, or as other JSON.
        if key.starts_with("$serde_json::private") {
            return Err(format!("the key {key:?} is reserved"));
        }
        check_unambiguous(value)?;
    }
    raw.items().into_iter().try_for_each(check_unambiguous)
}
