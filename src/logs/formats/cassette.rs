//! VCR cassettes (vcrpy, pydantic-ai, Ruby). The YAML becomes the JSON that other HTTP logs are.

use serde_json::Value;

pub fn to_json(yaml: &str) -> Result<String, String> {
    // `!!binary` bodies stay base64, which the reader of exchanges knows. The file's size is limited already.
    let budget = serde_saphyr::budget! { max_nodes: usize::MAX, max_events: usize::MAX };
    let options = serde_saphyr::options! { ignore_binary_tag_for_string: true, strict_booleans: true, with_snippet: false, budget: budget };
    let cassette: Value =
        serde_saphyr::from_str_with_options(yaml, options).map_err(|error| format!("not valid YAML: {error}"))?;
    Ok(cassette.to_string())
}
