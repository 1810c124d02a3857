//! A place to type: the message box, the editor, and the one-line prompts.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::{Frame, layout::Rect, style::Style};
use ratatui_textarea::{CursorMove, TextArea, WrapMode};

use crate::{
    engine::{Shown, default_refusal},
    runtime::WhatIf,
    session::{CallIx, Session},
    wire::Json,
};

#[derive(Debug, Clone, PartialEq)]
pub enum Purpose {
    Message,
    Search,
    Filter,
    Input(Shown),
    Result(Shown),
    Reason {
        shown: Shown,
        stop_code: bool,
    },
    /// In a replay: another result for a recorded call.
    WhatIf(CallIx),
    /// In a replay: a result for a call that only the what-if makes.
    WhatIfNew {
        tool: String,
        input: Json,
    },
}

impl Purpose {
    /// Whether Enter is a new line, and Ctrl-s saves.
    pub fn is_editor(&self) -> bool {
        matches!(self, Self::Input(_) | Self::Result(_) | Self::WhatIf(_) | Self::WhatIfNew { .. })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FieldEvent {
    Submit,
    Cancel,
}

pub struct Field {
    pub purpose: Purpose,
    pub is_error: bool,
    /// Why the text was not accepted.
    pub complaint: Option<String>,
    area: Box<TextArea<'static>>,
}

impl Field {
    pub fn new(purpose: Purpose, text: &str) -> Self {
        let mut area = Box::new(TextArea::from(crate::secrets::scrub(text).split('\n')));
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        area.set_hard_tab_indent(true);
        area.set_cursor_line_style(Style::new());
        // The terminal's own cursor marks the caret, because that is where an input method draws.
        area.set_cursor_style(Style::new());
        area.move_cursor(CursorMove::Bottom);
        area.move_cursor(CursorMove::End);
        Self { purpose, is_error: false, complaint: None, area }
    }

    pub fn text(&self) -> String {
        self.area.lines().join("\n")
    }

    pub fn line_count(&self, width: usize) -> usize {
        self.area.lines().iter().map(|line| crate::text::width(line) / width.max(1) + 1).sum()
    }

    /// Terminals send a pasted line break as CR.
    pub fn paste(&mut self, text: &str) {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        self.area.insert_str(if matches!(self.purpose, Purpose::Search | Purpose::Filter) {
            text.replace('\n', " ")
        } else {
            text
        });
    }

    pub fn key(&mut self, key: KeyEvent) -> Option<FieldEvent> {
        self.complaint = None;
        let has_lines = self.purpose.is_editor() || self.purpose == Purpose::Message;
        match (key.code, key.modifiers) {
            (KeyCode::Esc, _) | (KeyCode::Char('c'), KeyModifiers::CONTROL) => return Some(FieldEvent::Cancel),
            (KeyCode::Char('s'), KeyModifiers::CONTROL) => return Some(FieldEvent::Submit),
            (KeyCode::Enter, KeyModifiers::NONE) if !self.purpose.is_editor() => return Some(FieldEvent::Submit),
            (KeyCode::Enter, _) | (KeyCode::Char('j'), KeyModifiers::CONTROL) if has_lines => {
                self.area.insert_newline()
            }
            (KeyCode::Enter, _) | (KeyCode::Char('j' | 'm'), KeyModifiers::CONTROL) => return Some(FieldEvent::Submit),
            (KeyCode::Char('t'), KeyModifiers::CONTROL) => self.is_error = !self.is_error,
            (KeyCode::Char('u'), KeyModifiers::CONTROL) => drop(self.area.delete_line_by_head()),
            (KeyCode::Char('l'), KeyModifiers::CONTROL) => drop(self.area.clear()),
            (KeyCode::Char('p'), KeyModifiers::CONTROL) if self.purpose.is_editor() => self.spread_json(),
            (KeyCode::Char('z'), KeyModifiers::CONTROL) => drop(self.area.undo()),
            _ => drop(self.area.input(key)),
        }
        None
    }

    fn spread_json(&mut self) {
        if let Ok(json) = Json::parse(&self.text()) {
            self.area.select_all();
            self.area.insert_str(crate::text::pretty_json(&json, 0));
        }
    }

    /// Lets the preview follow the typing.
    pub fn put_into(&self, what_if: &mut WhatIf, session: &Session) {
        let text = self.text();
        let (call, text) = match &self.purpose {
            Purpose::Result(shown) => (session.find_call(&shown.call), &*text),
            Purpose::Reason { shown, .. } => {
                let call = session.find_call(&shown.call);
                (
                    call,
                    if text.is_empty() {
                        call.and_then(|call| session.gates.get(call)).map_or("", default_refusal)
                    } else {
                        &*text
                    },
                )
            }
            Purpose::WhatIf(call) => (Some(*call), &*text),
            Purpose::WhatIfNew { tool, input } => {
                return what_if.added.push((tool.clone(), input.clone(), text.into()));
            }
            Purpose::Message | Purpose::Search | Purpose::Filter | Purpose::Input(_) => return,
        };
        what_if.changed.extend(call.map(|call| (call, text.into())));
    }

    pub fn draw(&self, frame: &mut Frame, area: Rect) {
        if area.is_empty() {
            return;
        }
        frame.render_widget(&*self.area, area);
        // The widget draws its text as it is, so nothing invisible may be left in its cells.
        for position in area.positions() {
            let cell = &mut frame.buffer_mut()[position];
            if crate::text::sanitize(cell.symbol()) != cell.symbol() {
                cell.set_symbol("\u{FFFD}");
            }
        }
        let (caret, (top, left)) = (self.area.screen_cursor(), self.area.scroll_offset());
        let offset = |place: usize, scrolled: u16, size: u16| {
            place.saturating_sub(scrolled.into()).min(usize::from(size) - 1) as u16
        };
        frame.set_cursor_position((
            area.x + offset(caret.col, left, area.width),
            area.y + offset(caret.row, top, area.height),
        ));
    }
}
