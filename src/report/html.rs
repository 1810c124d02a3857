//! One self-contained page, with code beside its calls. It has no script and loads nothing.

use std::io::{self, Write};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use pulldown_cmark_escape::{FmtWriter, escape_html};

use super::{
    Privacy,
    outline::{self, CallPart, Part, Style},
};
use crate::{
    session::{CallStatus, Entry, Session},
    text::{Highlighter, Token, input_values, one_line},
    wire::{IdKey, Source},
};

/// Longer code is left plain.
const MAX_HIGHLIGHTED_BYTES: usize = 64 << 10;

pub fn write_html(session: &Session, only: Option<Entry>, privacy: Privacy, out: &mut dyn Write) -> io::Result<()> {
    let title = if only.is_some() { "From a session".into() } else { escaped(&outline::title(session, privacy)) };
    write!(
        out,
        "<!doctype html>\n<html><head><meta charset=\"utf-8\"><meta name=\"viewport\" content=\"width=device-width\">\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\
         <title>{title}</title><style>{}</style></head><body>",
        include_str!("page.css")
    )?;
    let style = Style { overview, conversation: |number| format!("<h2>Conversation {number}</h2>\n"), part: render };
    outline::write(session, only, privacy, &style, out)?;
    writeln!(out, "</body></html>")
}

fn overview(title: &str, stats: Vec<(&str, String)>) -> String {
    let stats: String =
        stats.into_iter().map(|(name, value)| format!("<div><dt>{name}</dt><dd>{value}</dd></div>")).collect();
    format!("<h1>{}</h1><dl>{stats}</dl>\n", escaped(title))
}

fn escaped(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    // Writing to a string cannot fail.
    let _ = escape_html(FmtWriter(&mut out), text);
    out
}

pub(super) fn is_safe_link(url: &str) -> bool {
    ["https://", "http://", "mailto:"].iter().any(|scheme| url.starts_with(scheme))
}

fn markdown(text: &str, out: &mut String) {
    let mut links = Vec::new();
    let defused =
        Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).map(|event| match event {
            Event::Html(html) | Event::InlineHtml(html) => Event::Text(html),
            Event::SoftBreak => Event::HardBreak,
            // An image would be fetched as the page opens, so it becomes a link.
            Event::Start(
                Tag::Link { link_type, dest_url, title, id } | Tag::Image { link_type, dest_url, title, id },
            ) => {
                links.push(is_safe_link(&dest_url));
                if is_safe_link(&dest_url) {
                    Event::Start(Tag::Link { link_type, dest_url, title, id })
                } else {
                    Event::Text("".into())
                }
            }
            Event::End(TagEnd::Link | TagEnd::Image) if links.pop() == Some(true) => Event::End(TagEnd::Link),
            Event::End(TagEnd::Link | TagEnd::Image) => Event::Text("".into()),
            other => other,
        });
    pulldown_cmark::html::push_html(out, defused);
}

fn class(status: CallStatus) -> &'static str {
    match status {
        CallStatus::Done | CallStatus::Ready => "ok",
        CallStatus::Edited => "edited",
        CallStatus::Denied | CallStatus::Withheld | CallStatus::Failed | CallStatus::CutOff => "bad",
        CallStatus::AskRun
        | CallStatus::AskSend
        | CallStatus::Running
        | CallStatus::NoResult
        | CallStatus::Abandoned => "dim",
    }
}

fn render(part: &Part, out: &mut String) {
    match part {
        Part::Said { who, text, is_markdown } => {
            *out += &format!("<section><h3 class=\"{who}\">{who}</h3>");
            if *is_markdown {
                markdown(text, out)
            } else {
                *out += &format!("<p class=\"plain\">{}</p>", escaped(text))
            }
            *out += "</section>\n";
        }
        Part::Thinking(text) if text.is_empty() => {}
        Part::Thinking(text) => {
            *out += &format!(
                "<details class=\"dim\"><summary>thinking</summary><p class=\"plain\">{}</p></details>\n",
                escaped(text)
            )
        }
        Part::Code { name, status, source, calls, output, tally } => {
            let anchor =
                format!("c{:x}", IdKey::of((&source.text, calls.first().map(|call| &call.result), output)).0 as u32);
            *out += &format!(
                "<section class=\"block\"><h3>{} <span class=\"{}\">{}</span></h3><div class=\"split\"><div>",
                escaped(name),
                class(*status),
                status.word()
            );
            render_code(source, calls, &anchor, out);
            if let Some(output) = output {
                let tally = tally.map(|tally| format!(" · callscope counts: {tally}")).unwrap_or_default();
                *out += &format!("<h4>output{tally}</h4><pre>{}</pre>", escaped(output));
            }
            *out += if calls.is_empty() { "</div>" } else { "</div><div class=\"calls\">" };
            calls.iter().for_each(|call| render_call(call, &anchor, out));
            *out += if calls.is_empty() { "</div></section>\n" } else { "</div></div></section>\n" };
        }
        Part::Call(call) => render_call(call, "", out),
        Part::Notice(text) => *out += &format!("<p class=\"notice\">{}</p>\n", escaped(text)),
        Part::Other { kind, json } => {
            *out += &format!("<details><summary>{}</summary><pre>{}</pre></details>\n", escaped(kind), escaped(json))
        }
    }
}

fn render_code(source: &Source, calls: &[CallPart], anchor: &str, out: &mut String) {
    let mut highlighter =
        Highlighter::new(if source.text.len() > MAX_HIGHLIGHTED_BYTES { "" } else { &source.language });
    let sites: std::collections::HashSet<_> = calls.iter().flat_map(|call| &call.lines).collect();
    *out += "<pre class=\"code\">";
    for (line, number) in source.text.split_terminator('\n').zip(1..) {
        *out += &if sites.contains(&number) {
            format!("<span class=\"line site\" id=\"{anchor}-{number}\">")
        } else {
            "<span class=\"line\">".into()
        };
        let mut from = 0;
        for (end, token) in highlighter.line(line) {
            let text = escaped(&line[std::mem::replace(&mut from, end)..end]);
            *out += &if token == Token::Plain { text } else { format!("<span class=\"{token:?}\">{text}</span>") };
        }
        *out += "\n</span>";
    }
    *out += "</pre>";
}

fn render_call(call: &CallPart, anchor: &str, out: &mut String) {
    let place = call
        .lines
        .first()
        .map(|line| format!("<a href=\"#{anchor}-{line}\">{}</a> ", call.place()))
        .unwrap_or_default();
    let preview =
        serde_json::from_str(&call.input).map_or_else(|_| one_line(&call.input, 70), |input| input_values(input, 70));
    let (status, name, preview) = (call.status, escaped(&call.name), escaped(&preview));
    let open = if call.id.is_some() { " open" } else { "" };
    let word = if matches!(status, CallStatus::Done | CallStatus::NoResult) { "" } else { status.word() };
    *out += &format!(
        "<details class=\"call\"{open}><summary><span class=\"{}\">{} {word}</span> {place}<b>{name}</b> <span class=\"dim\">{preview}</span></summary><pre>{}</pre>",
        class(status),
        status.glyph(),
        escaped(&call.input)
    );
    for (heading, text) in [("result", &call.result), ("the tool had returned", &call.original), ("id", &call.id)] {
        text.iter().for_each(|text| *out += &format!("<h4>{heading}</h4><pre>{}</pre>", escaped(text)));
    }
    *out += "</details>\n";
}
