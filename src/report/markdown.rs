//! A Markdown report. Text from the log goes in code fences, or has its HTML and links defused.

use std::io::{self, Write};

use pulldown_cmark::{Event, Parser, Tag};

use super::{
    Privacy,
    html::is_safe_link,
    outline::{self, CallPart, Part, Style},
};
use crate::session::{Entry, Session};

pub fn write_markdown(session: &Session, only: Option<Entry>, privacy: Privacy, out: &mut dyn Write) -> io::Result<()> {
    let style = Style { overview, conversation: |number| format!("\n## Conversation {number}\n"), part: render };
    outline::write(session, only, privacy, &style, out)
}

fn overview(title: &str, stats: Vec<(&str, String)>) -> String {
    let stats: String = stats.into_iter().map(|(name, value)| format!("- {name}: {value}\n")).collect();
    format!("# {}\n\n{stats}", escape(title))
}

fn escape(text: &str) -> String {
    let escaped =
        |c: char| "\\`*_[]<>#|!&~".contains(c).then_some('\\').into_iter().chain([if c == '\n' { ' ' } else { c }]);
    text.chars().flat_map(escaped).collect()
}

/// With a fence longer than any inside it.
fn fenced(out: &mut String, language: &str, text: &str) {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, language) =
        ("`".repeat(longest.max(2) + 1), language.replace(|c: char| !c.is_ascii_alphanumeric(), ""));
    *out += &format!("\n{fence}{language}\n{}\n{fence}\n", text.trim_end_matches('\n'));
}

/// Whether Markdown can stand in the report as it is: no HTML, no image, no odd link, no open fence.
fn is_inert(markdown: &str) -> bool {
    let text = format!("{markdown}\n\n---");
    let events: Vec<_> = Parser::new(&text).collect();
    let is_active = |event: &Event| match event {
        Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. }) => true,
        Event::Start(Tag::Link { dest_url, .. }) => !is_safe_link(dest_url),
        _ => false,
    };
    events.last() == Some(&Event::Rule) && !events.iter().any(is_active) && !markdown.contains("]:")
}

fn render(part: &Part, out: &mut String) {
    match part {
        Part::Said { who, text, .. } => {
            *out += &format!("\n### {who}\n");
            if is_inert(text) { *out += &format!("\n{text}\n") } else { fenced(out, "text", text) }
        }
        Part::Thinking(text) if text.is_empty() => {}
        Part::Thinking(text) => {
            *out += "\n*Thinking*\n";
            fenced(out, "text", text);
        }
        Part::Code { name, status, source, calls, output, tally } => {
            *out += &format!("\n### {} ({})\n", escape(name), status.word());
            fenced(out, &source.language, &source.text);
            calls.iter().for_each(|call| render_call(call, out));
            if let Some(output) = output {
                *out += &format!(
                    "\n**Output**{}\n",
                    tally.map(|tally| format!(" (callscope counts: {tally})")).unwrap_or_default()
                );
                fenced(out, "text", output);
            }
        }
        Part::Call(call) => render_call(call, out),
        Part::Notice(text) => *out += &format!("\n> {}\n", escape(text)),
        Part::Other { kind, json } => {
            *out += &format!("\n**{}**\n", escape(kind));
            fenced(out, "json", json);
        }
    }
}

fn render_call(call: &CallPart, out: &mut String) {
    *out +=
        &format!("\n{} **{}** {} ({})\n", call.status.glyph(), escape(&call.name), call.place(), call.status.word());
    fenced(out, "json", &call.input);
    call.result.iter().for_each(|result| fenced(out, "text", result));
    if let Some(original) = &call.original {
        *out += "\nThe tool had returned:\n";
        fenced(out, "text", original);
    }
    call.id.iter().for_each(|id| *out += &format!("\nId: {}\n", escape(id)));
}
