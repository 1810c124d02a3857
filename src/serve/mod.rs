//! A log played back as a Messages API.

mod recording;

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use axum::{
    extract,
    response::{IntoResponse, Response},
};
use recording::Played;
pub use recording::{Matching, Recording};
use serde_json::json;

use crate::{
    net::{error_response, read_body, reply_response},
    wire::{Request, rough_tokens},
};

/// `on_departure` hears of each request that the recording has no answer to.
pub async fn answer(recording: Arc<Mutex<Recording>>, request: extract::Request, on_departure: fn(&str)) -> Response {
    let only_counts = request.uri().path().ends_with("/v1/messages/count_tokens");
    if !only_counts && !request.uri().path().ends_with("/v1/messages") {
        return error_response(404, "callscope serve answers only /v1/messages and its token counts.");
    }
    let body = match read_body(request.into_body()).await {
        Ok(body) => body,
        Err(refusal) => return refusal,
    };
    let body = String::from_utf8_lossy(&body);
    let played =
        Request::parse(&body).map_err(|error| format!("the request is not valid: {error}")).and_then(|request| {
            let mut recording = recording.lock().unwrap_or_else(PoisonError::into_inner);
            if only_counts {
                let tokens = recording.input_tokens(&request).unwrap_or(rough_tokens(body.len()) as u64);
                let count = json!({"input_tokens": tokens}).to_string();
                return Ok(([("content-type", "application/json")], count).into_response());
            }
            Ok(match recording.answer(&request)? {
                Played::Reply(info, content) => {
                    reply_response(&info, &content, request.stream.then_some(Duration::ZERO))
                }
                Played::Error(status, message) => error_response(status, &message),
            })
        });
    played.unwrap_or_else(|why| {
        let message = format!("callscope: a request departs from the recording: {why}");
        on_departure(&message);
        error_response(400, &message)
    })
}
