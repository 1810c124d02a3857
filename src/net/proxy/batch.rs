//! Message batches. Their replies come later and all at once, so no call in one can meet the run gate.

use axum::{
    http::{Method, request::Parts},
    response::{IntoResponse, Response},
};

use super::{end_to_end, exchange::read_whole};
use crate::{
    net::error_response,
    wire::{CallKind, Kind, Raw, RawExt, message_parts, unpack},
};

pub const UNGATED_BATCH: &str = "callscope cannot put the calls of a message batch before the run gate, \
    where a rule, a breakpoint or an earlier failure could stop one. Use --record for batches.";

pub fn asks_for_results(request: &Parts) -> bool {
    let path = request.uri.path().trim_end_matches('/');
    request.method == Method::GET && path.contains("/messages/batches/") && path.ends_with("/results")
}

/// Upstream's answer, unless it may hold a call.
pub async fn without_calls(response: reqwest::Response) -> Response {
    let (status, headers) = (response.status(), end_to_end(response.headers()));
    let body = match read_whole(response).await {
        Ok(body) => body,
        Err((status, why)) => return error_response(status, &why),
    };
    let has_call = |entry: &Raw| {
        let reply = entry.field("result").and_then(|result| result.field("message")).unwrap_or(Raw::NULL);
        message_parts(&reply.fields()).1.iter().any(|block| block.summary.kind == Kind::Call(CallKind::Client))
    };
    let is_safe = |text: String| {
        serde_json::Deserializer::from_str(&text).into_iter().all(|entry| entry.is_ok_and(|entry| !has_call(entry)))
    };
    if status.is_success() && !unpack(body.to_vec()).is_some_and(is_safe) {
        return error_response(403, UNGATED_BATCH);
    }
    (status, headers, body).into_response()
}
