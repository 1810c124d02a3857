//! What goes to the clipboard.

use std::time::Duration;

use crate::{
    report::{self, Privacy},
    runtime::{Mode, Scene},
    session::{Entry, Session},
    text::{self, quoted},
    ui::{
        app::{App, Request},
        view::{Item, Pane, Subject},
    },
    wire::{Kind, RawExt},
};

const TIME_TO_COPY: Duration = Duration::from_secs(60);

impl App {
    /// Exactly what the pane shows.
    pub(super) fn copy(&mut self, session: &Session) {
        let view = &self.view;
        let input = |call| ("the input", session.effective_input(call).get().to_owned());
        let result = |call| {
            session.latest_result(call).map_or_else(|| input(call), |result| ("the result", result.text.to_string()))
        };
        let copied = match (view.subject(session), view.focus, view.item(session)) {
            _ if view.raw => view.block(session).map(|block| ("the JSON", session.body(block).get().to_owned())),
            (Subject::Code(code), Pane::Conversation | Pane::Main, _) => Some(("the code", session.source(code).text)),
            (Subject::Code(code), Pane::Output, _) => {
                session.output(code).map(|output| ("the output", output.stdout + &output.stderr))
            }
            (_, Pane::Calls, _) => view.call(session).map(input),
            _ if view.call(session).is_some() => view.call(session).map(result),
            (_, _, Some(Item::Entry(Entry::Block(block)))) if session.blocks[block].kind == Kind::Text => {
                Some(("the text", session.text_of_run(block)))
            }
            (_, _, Some(Item::Entry(Entry::Block(block)))) => {
                let body = session.body(block);
                Some(("the block", body.field("thinking").unwrap_or(&body).display().into_owned()))
            }
            (_, _, Some(Item::Entry(Entry::Notice(notice)))) => {
                Some(("the notice", session.notices[notice].text().to_owned()))
            }
            _ => None,
        };
        self.send_to_clipboard(copied);
    }

    /// The selection as an export tells it.
    pub(super) fn share(&mut self, scene: &Scene) {
        let session = scene.session;
        let markdown = self.view.entry(session).and_then(|entry| {
            let mut out = Vec::new();
            report::write_markdown(session, Some(entry), Privacy::Redacted, &mut out).ok()?;
            Some(("it as redacted Markdown", String::from_utf8(out).ok()?.trim_start().to_owned()))
        });
        self.send_to_clipboard(markdown);
        // Some terminals ignore the clipboard, and say nothing.
        let call = self.view.block(session).and_then(|block| session.blocks[block].call);
        if let (Some(call), Some((text, _, until))) = (call, &mut self.toast) {
            let path = if let Mode::Replay(log, _) = scene.mode { log.path.as_deref() } else { None };
            let file = path.map_or("FILE".into(), |path| quoted(&path.to_string_lossy()));
            *text += &format!("\nOr run: callscope export {file} --only {}", quoted(&session.call_id(call).0));
            *until += TIME_TO_COPY;
        }
    }

    fn send_to_clipboard(&mut self, copied: Option<(&str, String)>) {
        let Some((what, copied)) = copied else { return self.warn("There is nothing to copy here.") };
        self.tell(format!("Sent {what} ({}) to the terminal's clipboard.", text::bytes(copied.len() as u64)));
        self.requests.push(Request::Copy(copied));
    }
}
