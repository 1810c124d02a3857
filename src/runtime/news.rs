//! What the client heard from the API, in the engine's terms.

use std::time::Duration;

use crate::{
    engine::ApiNews,
    net::{Answer, SendError, ServerDate},
    session::{Cause, Failure, Time},
};

pub fn skew_of(date: Option<ServerDate>, sent_at: Time) -> i64 {
    date.and_then(|(date, received)| Some(Time::parse_http(&date)?.skew_from(sent_at, received.into()))).unwrap_or(0)
}

pub fn news_of(answer: Result<Answer, SendError>, sent_at: Time) -> ApiNews {
    match answer {
        Ok(Answer { reply, date }) => ApiNews::Replied { reply: Box::new(reply), skew_ms: skew_of(date, sent_at) },
        Err(SendError::Unreachable(why)) => {
            ApiNews::Failed(Failure::new(Cause::Unreachable, format!("Cannot reach the API: {why}")))
        }
        Err(SendError::Interrupted(why)) => {
            ApiNews::Failed(Failure::new(Cause::Interrupted, format!("No answer came: {why}")))
        }
        Err(SendError::Status { status, error, headers }) => {
            let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
            let seconds =
                |name, scale: f64| Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? * scale).ok();
            let until_date = || {
                Some(
                    Time::parse_http(header("retry-after")?)?
                        .since(header("date").and_then(Time::parse_http).unwrap_or(sent_at)),
                )
            };
            let retry_after =
                seconds("retry-after-ms", 0.001).or_else(|| seconds("retry-after", 1.0)).or_else(until_date);
            ApiNews::Refused {
                status,
                error,
                should_retry: header("x-should-retry").and_then(|flag| flag.parse().ok()),
                retry_after: retry_after.filter(|wait| !wait.is_zero()),
            }
        }
    }
}
