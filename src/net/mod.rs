//! HTTP: the API client, and what our loopback servers share.

mod client;
mod proxy;
mod server;

use std::time::Duration;

pub use client::{Answer, Client, Credential, Endpoint, SendError};
pub use proxy::{Admission, Hold, Interceptor, Pace, Relay, Ticket, Traffic, UNGATED_BATCH};
use reqwest::Url;
pub use server::{Loopback, error_response, read_body, reply_response};

/// A client that follows no redirect, which could carry a credential elsewhere, and retries nothing.
pub fn http_client(url: &Url) -> reqwest::Result<reqwest::Client> {
    let mut builder = reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(Duration::from_secs(10));
    if url.host_str().is_some_and(is_loopback) {
        builder = builder.no_proxy();
        if url.scheme() == "http" {
            // Loading the system's certificates takes longer than all the rest of start-up.
            builder = builder.tls_certs_only([]);
        }
    }
    builder.build()
}

/// The `Date` header, and when by our clock it arrived.
pub type ServerDate = (String, jiff::Timestamp);

fn date_of(response: &reqwest::Response) -> Option<ServerDate> {
    Some((response.headers().get("date")?.to_str().ok()?.to_owned(), jiff::Timestamp::now()))
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

/// An error with its causes, and without its URL, which may hold a password.
pub fn describe_error(error: reqwest::Error) -> String {
    format!("{:#}", anyhow::Error::from(error.without_url()))
}
