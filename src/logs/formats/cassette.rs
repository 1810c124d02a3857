//! VCR cassettes (vcrpy, pydantic-ai, Ruby). The YAML becomes the JSON that other HTTP logs are.

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use crate::wire::unpack;

#[derive(Deserialize)]
struct Cassette {
    #[serde(alias = "http_interactions")]
    interactions: Vec<Interaction>,
}

#[derive(Deserialize, Serialize)]
struct Interaction {
    request: Side<Value>,
    response: Option<Side<ResponseBody>>,
}

#[derive(Deserialize, Serialize)]
struct Side<Body> {
    method: Option<String>,
    uri: Option<String>,
    headers: Option<Value>,
    #[serde(alias = "status_code")]
    status: Option<Value>,
    body: Option<Body>,
    parsed_body: Option<Value>,
    content: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct ResponseBody {
    string: Option<MaybeBinary>,
    base64_string: Option<String>,
}

/// Text, or `!!binary` that holds gzip that holds text.
struct MaybeBinary(Option<String>);

impl<'de> Deserialize<'de> for MaybeBinary {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        serde_bytes::ByteBuf::deserialize(deserializer).map(|bytes| Self(unpack(bytes.into_vec())))
    }
}

impl Serialize for MaybeBinary {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

/// The cassette's interactions, each as JSON.
pub fn interactions(yaml: &str) -> Result<Vec<String>, String> {
    let cassette: Cassette = serde_saphyr::from_str(yaml).map_err(|error| format!("not a valid cassette: {error}"))?;
    Ok(cassette.interactions.iter().map(|interaction| crate::wire::Json::of(interaction).get().to_owned()).collect())
}
