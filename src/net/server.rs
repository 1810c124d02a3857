//! Serving the Messages API on loopback, for the demo, the proxy and `serve`.

use std::{convert::Infallible, io, net::Ipv4Addr, time::Duration};

use axum::{
    Router,
    body::Body,
    extract::Request,
    http::{StatusCode, Uri, header},
    response::{IntoResponse, Response},
    serve::ListenerExt,
};
use bytes::Bytes;
use futures_util::StreamExt;
use tokio::{net::TcpListener, task::JoinHandle};

use super::is_loopback;
use crate::wire::{ApiError, Json, MAX_REQUEST_BYTES, ReplyInfo, sse_frame, stream_events};

/// A server on 127.0.0.1 that stops accepting when this is dropped.
pub struct Loopback {
    pub base_url: String,
    task: JoinHandle<io::Result<()>>,
}

impl Loopback {
    /// Port 0 is any free one.
    pub async fn start<Answer>(
        port: u16,
        answer: impl Fn(Request) -> Answer + Clone + Send + Sync + 'static,
    ) -> io::Result<Self>
    where
        Answer: Future<Output = Response> + Send + 'static,
    {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let base_url = format!("http://{}", listener.local_addr()?);
        let router = Router::new().fallback(move |request: Request| async move {
            if is_local(&request) {
                answer(request).await
            } else {
                error_response(403, "callscope only answers programs on this machine.")
            }
        });
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        Ok(Self { base_url, task: tokio::spawn(axum::serve(listener, router).into_future()) })
    }
}

impl Drop for Loopback {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// A web page can reach loopback too, but cannot hide its own name from `Host` and `Origin`.
fn is_local(request: &Request) -> bool {
    let names_loopback = |value: &header::HeaderValue| {
        Uri::try_from(value.as_bytes()).is_ok_and(|uri| uri.host().is_some_and(is_loopback))
    };
    let headers = request.headers();
    headers.contains_key(header::HOST)
        && headers.get_all(header::HOST).iter().chain(headers.get_all(header::ORIGIN)).all(names_loopback)
}

pub async fn read_body(body: Body) -> Result<Bytes, Response> {
    axum::body::to_bytes(body, MAX_REQUEST_BYTES).await.map_err(|_| unreadable_body())
}

pub(super) fn unreadable_body() -> Response {
    error_response(413, "The request is over the API's limit of 32 MB, or was cut short.")
}

/// An error in the API's shape that the SDKs do not retry, unless upstream was at fault.
pub fn error_response(status: u16, message: &str) -> Response {
    let headers =
        [("content-type", "application/json"), ("x-should-retry", if status == 502 { "true" } else { "false" })];
    let body = ApiError::body(ApiError::kind_of(status), message).get().to_owned();
    (StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY), headers, body).into_response()
}

/// A reply as JSON, or, given the delay between events, as a stream.
pub fn reply_response(info: &ReplyInfo, content: &[Json], pace: Option<Duration>) -> Response {
    let Some(pace) = pace else {
        return ([("content-type", "application/json")], Json::of(&info.to_message(content)).get().to_owned())
            .into_response();
    };
    let frames =
        stream_events(info, content, if pace.is_zero() { 4096 } else { 12 }).into_iter().map(|event| sse_frame(&event));
    let body = match pace.is_zero() {
        true => Body::from(frames.collect::<String>()),
        false => Body::from_stream(futures_util::stream::iter(frames).then(move |frame| async move {
            tokio::time::sleep(pace).await;
            Ok::<_, Infallible>(frame)
        })),
    };
    ([("content-type", "text/event-stream")], body).into_response()
}
