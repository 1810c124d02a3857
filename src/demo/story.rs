//! The words of the demo's model. What it reports comes from what its code really printed.

use serde_json::json;

use super::{Progress, Turn};

pub const SYSTEM: &str = "You help the support team of a small kitchenware shop.";
pub const PROMPT: &str = "Refund every order that is over a week late, then tell the support team.";
/// Python as a model writes it. It is data for the script, with the tools left undefined.
const CODE: &str = include_str!("late_orders.txt");

pub fn story(progress: &Progress) -> Turn {
    let say = |text: String| Turn { text, ..Turn::default() };
    let Some(output) = progress.outputs.last() else {
        return match progress.prompts {
            ..=1 => Turn {
                thinking: "One program can find the late orders, look up what was paid and refund it, without the rows passing through me.".into(),
                code: CODE.into(),
                ..say("I'll find the late orders, look up what was paid, and refund each one.".into())
            },
            _ => say("I am a script, so I cannot answer that. `callscope demo --live` puts the real model behind these tools.".into()),
        };
    };
    if output.failed() {
        let error = output.stderr.lines().last().unwrap_or_default();
        return match progress.outputs.len() {
            1 => Turn { code: CODE.into(), ..say(format!("The program failed with `{error}`. I'll run it again.")) },
            _ => say(format!("The program failed again, with `{error}`, so I have stopped.")),
        };
    }
    let refunds: Vec<_> = output.stdout.lines().filter_map(|line| line.strip_prefix("refunded ")).collect();
    let Some(notified) = progress.direct_results.last() else {
        let text = if refunds.is_empty() {
            "No order needed a refund.".to_owned()
        } else {
            format!("Refunded for late delivery: {}.", refunds.join("; "))
        };
        return Turn {
            calls: vec![("notify".into(), json!({"to": "support", "text": text}))],
            ..say("Now I'll tell the support team.".into())
        };
    };
    let list: String = refunds.iter().map(|refund| format!("- {refund}\n")).collect();
    let told = if notified.is_error { "I could not tell the support team." } else { "The support team has been told." };
    say(format!("I refunded **{}**.\n\n{list}\n{told}", crate::text::plural(refunds.len(), "late order")))
}
