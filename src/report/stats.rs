//! A session's totals.

use serde_json::{Value, json};

use crate::{
    session::{Activity, Session},
    text,
};

pub fn stats_json(session: &Session) -> Value {
    let (totals, tokens) = (&session.totals, session.totals.tokens());
    let seconds = |activity| session.first_at.map(|_| totals.time_in(activity).as_secs_f64());
    json!({
        "responses": session.replies.rows().len(),
        "tool_calls": totals.tool_calls,
        "programmatic_calls": totals.programmatic_calls,
        "tool_errors": totals.tool_errors,
        "input_tokens": tokens.input,
        "output_tokens": tokens.output,
        "cache_read_input_tokens": tokens.cache_read,
        "cache_creation_input_tokens": tokens.cache_write,
        "cost_usd": totals.cost().map(|cost| cost.usd()),
        "bytes_kept_out_of_context": totals.bytes_kept_out,
        "model_seconds": seconds(Activity::Model),
        "tool_seconds": seconds(Activity::Tools),
        "operator_seconds": seconds(Activity::Operator),
        "container_seconds": totals.container_time().map(|time| time.as_secs_f64()),
        "problems": session.problem_count,
    })
}

/// Each total's name and its value in words.
pub fn stat_rows(session: &Session) -> Vec<(&'static str, String)> {
    let (totals, tokens) = (&session.totals, session.totals.tokens());
    let [model, tools, operator] =
        [Activity::Model, Activity::Tools, Activity::Operator].map(|activity| text::duration(totals.time_in(activity)));
    let is_scripted = session.origin.as_ref().is_some_and(|origin| origin.is_scripted());
    let cost = totals.cost().map_or("unknown: a model has no known price".into(), |cost| {
        format!("{cost}{}", if is_scripted { " (scripted model, so nothing was paid)" } else { "" })
    });
    let mut rows = vec![
        ("responses", session.replies.rows().len().to_string()),
        (
            "tool calls",
            format!("{} ({} from code, {} failed)", totals.tool_calls, totals.programmatic_calls, totals.tool_errors),
        ),
        ("tokens", format!("{} in, {} out", tokens.input, tokens.output)),
        ("cache", format!("{} read, {} written", tokens.cache_read, tokens.cache_write)),
        ("cost", cost),
        (
            "time",
            session.first_at.map_or("unknown: the log has no clock".into(), |_| {
                format!("model {model}, tools {tools}, operator {operator}")
            }),
        ),
    ];
    rows.extend(totals.container_time().map(|time| ("container time", text::duration(time))));
    rows.extend((totals.bytes_kept_out > 0).then(|| ("kept out of context", text::bytes(totals.bytes_kept_out))));
    rows
}
