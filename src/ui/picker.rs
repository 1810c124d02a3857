//! The first screen: what to start or open, with a fuzzy filter and a preview.

use std::{ops::ControlFlow, path::PathBuf, time::SystemTime};

use crossterm::event::{Event, KeyCode, KeyEventKind, MouseEventKind};
use nucleo_matcher::{
    Matcher, Utf32Str,
    pattern::{CaseMatching, Normalization, Pattern},
};
use ratatui::{
    Frame,
    layout::{Constraint, Layout, Margin, Rect},
    text::{Line, Span},
};
use tokio::sync::mpsc;

use super::{
    content::label,
    doc::Doc,
    overlay::{Field, FieldEvent, Purpose},
    panes::{bordered, keep_in_view},
    theme::{Ink, Theme},
};
use crate::{
    logs::{Listed, Log, Reader, Shelf},
    session::Session,
    text::{self, one_line, pad},
};

#[derive(Debug, Clone, PartialEq)]
pub enum Picked {
    Demo,
    NewSession,
    Bundled(&'static str, &'static [u8]),
    File(PathBuf),
}

struct Choice {
    picked: Picked,
    kind: &'static str,
    title: String,
    /// Its age and size.
    note: String,
}

pub struct Picker {
    choices: Vec<Choice>,
    query: Field,
    /// Indexes into `choices`, best match first.
    shown: Vec<usize>,
    cursor: usize,
    scroll: usize,
    /// Where the rows were last drawn.
    list: Rect,
    titles: mpsc::UnboundedReceiver<Vec<(usize, String)>>,
    preview: Option<(usize, Doc)>,
}

fn age(modified: SystemTime) -> String {
    match modified.elapsed().unwrap_or_default().as_secs() / 60 {
        minutes @ 0..60 => format!("{minutes} min"),
        minutes @ 60..2880 => format!("{} h", minutes / 60),
        minutes => format!("{} d", minutes / 1440),
    }
}

fn head_of(picked: &Picked) -> Option<Session> {
    Reader::head(&match picked {
        Picked::File(path) => Log::open(path).ok()?,
        Picked::Bundled(name, bytes) => Log::of_bytes(name, bytes).ok()?,
        Picked::Demo | Picked::NewSession => return None,
    })
}

impl Picker {
    pub fn new(listed: Vec<Listed>, bundled: &[(&'static str, &'static [u8])]) -> Self {
        let fixed = |picked, kind, title: &str| Choice { picked, kind, title: title.into(), note: String::new() };
        let mut choices = vec![
            fixed(Picked::Demo, "demo", "Try it, with no key or network"),
            fixed(Picked::NewSession, "new", "Start a live session"),
        ];
        choices.extend(listed.into_iter().map(|log| Choice {
            kind: if log.shelf == Shelf::Saved { "saved" } else { "claude code" },
            title: one_line(&log.path.file_name().unwrap_or_default().to_string_lossy(), 80),
            note: format!("{:>7} {:>7}", text::bytes(log.size), age(log.modified)),
            picked: Picked::File(log.path),
        }));
        choices.extend(
            bundled.iter().map(|&(name, bytes)| {
                fixed(Picked::Bundled(name, bytes), "bundled", &format!("{name} (scripted model)"))
            }),
        );

        // Titles are read newest first, while the list is already there to use.
        let files: Vec<_> = choices
            .iter()
            .map(|choice| choice.picked.clone())
            .enumerate()
            .filter(|(_, picked)| matches!(picked, Picked::File(_)))
            .collect();
        let (sender, titles) = mpsc::unbounded_channel();
        std::thread::spawn(move || {
            let title = |(index, picked): &(usize, Picked)| {
                head_of(picked)
                    .and_then(|head| head.title_of(head.main_thread()))
                    .map(|title| (*index, one_line(&title, 200)))
            };
            let (first, rest) = files.split_at(files.len().min(50));
            [first]
                .into_iter()
                .chain(rest.chunks(500))
                .try_for_each(|files| sender.send(files.iter().filter_map(title).collect()))
        });
        Self {
            shown: (0..choices.len()).collect(),
            choices,
            query: Field::new(Purpose::Search, ""),
            cursor: 0,
            scroll: 0,
            list: Rect::default(),
            titles,
            preview: None,
        }
    }

    /// Waits for more titles, or for ever.
    pub async fn titles_arrived(&mut self) {
        let Some(titles) = self.titles.recv().await else { return std::future::pending().await };
        titles.into_iter().for_each(|(index, title)| self.choices[index].title = title);
        let selected = self.shown.get(self.cursor).copied().filter(|_| self.cursor > 0);
        self.refilter();
        self.cursor = self.shown.iter().position(|index| Some(*index) == selected).unwrap_or(0);
    }

    fn refilter(&mut self) {
        let pattern = Pattern::parse(&self.query.text(), CaseMatching::Smart, Normalization::Smart);
        let (mut matcher, mut buffer) = (Matcher::default(), Vec::new());
        let score = |(index, choice): (usize, &Choice)| {
            let folder = if let Picked::File(path) = &choice.picked {
                path.parent().and_then(|folder| folder.file_name())
            } else {
                None
            };
            let text = format!("{} {} {}", choice.title, choice.kind, folder.unwrap_or_default().display());
            Some((std::cmp::Reverse(pattern.score(Utf32Str::new(&text, &mut buffer), &mut matcher)?), index))
        };
        let mut scored: Vec<_> = self.choices.iter().enumerate().filter_map(score).collect();
        scored.sort_unstable();
        (self.shown, self.cursor) = (scored.into_iter().map(|(_, index)| index).collect(), 0);
    }

    pub fn handle(&mut self, event: Event) -> ControlFlow<Option<Picked>> {
        let mut by = 0;
        match event {
            Event::Key(key) if key.kind == KeyEventKind::Release => {}
            Event::Key(key) => match key.code {
                KeyCode::Down | KeyCode::Tab => by = 1,
                KeyCode::Up | KeyCode::BackTab => by = -1,
                KeyCode::PageDown => by = 10,
                KeyCode::PageUp => by = -10,
                _ => match (self.query.key(key), self.shown.get(self.cursor)) {
                    (Some(FieldEvent::Cancel), _) => return ControlFlow::Break(None),
                    (Some(FieldEvent::Submit), Some(&index)) => {
                        return ControlFlow::Break(Some(self.choices[index].picked.clone()));
                    }
                    _ => self.refilter(),
                },
            },
            Event::Paste(text) => {
                self.query.paste(&text);
                self.refilter();
            }
            Event::Mouse(mouse) if mouse.kind == MouseEventKind::ScrollDown => by = 1,
            Event::Mouse(mouse) if mouse.kind == MouseEventKind::ScrollUp => by = -1,
            Event::Mouse(mouse)
                if matches!(mouse.kind, MouseEventKind::Down(_))
                    && self.list.contains((mouse.column, mouse.row).into()) =>
            {
                self.cursor = self.scroll + usize::from(mouse.row - self.list.y)
            }
            _ => {}
        }
        self.cursor = self.cursor.saturating_add_signed(by).min(self.shown.len().saturating_sub(1));
        ControlFlow::Continue(())
    }

    pub fn draw(&mut self, frame: &mut Frame, theme: &Theme) {
        let (screen, span) = (frame.area(), |text: String, ink| Span::styled(text, theme[ink]));
        frame.buffer_mut().set_style(screen, theme[Ink::Text]);
        let [query, body, footer] =
            Layout::vertical([Constraint::Length(3), Constraint::Fill(1), Constraint::Length(1)]).areas(screen);
        let shares = [Constraint::Fill(3), Constraint::Fill(2)];
        let [list, preview] =
            if screen.width >= 120 { Layout::horizontal(shares) } else { Layout::vertical(shares) }.areas(body);
        let inner = bordered(
            frame,
            theme,
            query,
            vec![span("callscope".into(), Ink::Title), span(" · type to filter".into(), Ink::Dim)],
            Ink::Focus,
        );
        self.query.draw(frame, inner.inner(Margin::new(1, 0)));

        let inner = bordered(
            frame,
            theme,
            list,
            vec![span(format!("{} of {}", self.shown.len(), self.choices.len()), Ink::Dim)],
            Ink::Border,
        );
        self.list = inner;
        self.scroll = keep_in_view(self.scroll, self.cursor..self.cursor + 1, inner.height.into(), self.shown.len());
        for ((row, &index), area) in self.shown.iter().enumerate().skip(self.scroll).zip(inner.rows()) {
            let choice = &self.choices[index];
            let title = pad(&choice.title, usize::from(area.width).saturating_sub(15 + choice.note.len()));
            let marker = span(if row == self.cursor { "▸" } else { " " }.into(), Ink::Focus);
            frame.render_widget(
                Line::from(vec![
                    marker,
                    span(pad(choice.kind, 12), Ink::Function),
                    span(title + " ", Ink::Plain),
                    span(choice.note.clone(), Ink::Dim),
                ]),
                area,
            );
            if row == self.cursor {
                frame.buffer_mut().set_style(area, theme[Ink::Selection]);
            }
        }

        let inner = bordered(frame, theme, preview, vec![span("Preview".into(), Ink::Title)], Ink::Border)
            .inner(Margin::new(1, 0));
        if let Some(&index) = self.shown.get(self.cursor) {
            self.preview.take_if(|(shown, doc)| *shown != index || doc.width != usize::from(inner.width));
            let (_, doc) = self
                .preview
                .get_or_insert_with(|| (index, preview_of(&self.choices[index].picked, inner.width.into())));
            inner.rows().enumerate().for_each(|(row, area)| frame.render_widget(doc.row(row, theme, None), area));
        }
        let hints = [("Enter", "open"), ("↑↓", "move"), ("Esc", "quit")].into_iter();
        frame.render_widget(
            hints
                .flat_map(|(key, what)| [span(format!(" {key}"), Ink::Key), span(format!(" {what}  "), Ink::Dim)])
                .collect::<Line>(),
            footer,
        );
    }
}

fn preview_of(picked: &Picked, width: usize) -> Doc {
    let mut doc = Doc::new(width);
    match picked {
        Picked::Demo => doc.line("A scripted model writes code that finds late orders in a small shop and refunds them. The code really runs, and you approve or edit each call.", Ink::Plain),
        Picked::NewSession => doc.line("Talk to Claude with the tools of your config. This needs ANTHROPIC_API_KEY; `callscope init` writes a config to start from.", Ink::Plain),
        Picked::File(path) => doc.line(&path.to_string_lossy(), Ink::Dim).gap(),
        Picked::Bundled(..) => &mut doc,
    };
    if let Some(head) = head_of(picked) {
        for &entry in head.thread(head.main_thread()).entries.iter().take(60) {
            let label = label::of_entry(&head, entry);
            doc.put(&pad(&label.who, 7), label.ink)
                .line(&text::truncate(&label.text, width.saturating_sub(7)), Ink::Plain);
        }
    }
    doc
}
