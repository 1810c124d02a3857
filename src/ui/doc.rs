//! Styled text wrapped to a width. All outside text reaches the screen through here or through
//! [`text::one_line`], so all of it is sanitised. Only the rows in view are ever turned into cells.

use std::ops::Range;

use ratatui::{
    style::{Modifier, Style},
    text::{Line, Span},
};
use regex::Regex;

use super::{
    colours::Colours,
    theme::{Ink, Theme},
};
use crate::{text, wire::Source};

/// A role, with emphasis on top.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pen(pub Ink, pub Modifier);

impl From<Ink> for Pen {
    fn from(ink: Ink) -> Self {
        Self(ink, Modifier::empty())
    }
}

#[derive(Debug, Clone)]
struct Row {
    text: Range<usize>,
    indent: u16,
    /// The line that it is part of, from 1.
    line: u32,
}

#[derive(Debug, Default)]
pub struct Doc {
    pub width: usize,
    /// Some of its colours are still to come.
    pub provisional: bool,
    /// The row that should be in view at first.
    pub anchor: usize,
    text: String,
    /// Each with the byte at which it ends.
    pens: Vec<(usize, Pen)>,
    rows: Vec<Row>,
    line_start: usize,
    indent: usize,
    hang: Option<usize>,
    /// Where in the current line the spaces start that its wrapped rows keep.
    margin_start: usize,
}

impl Doc {
    pub fn new(width: usize) -> Self {
        Self { width, ..Self::default() }
    }

    pub fn height(&self) -> usize {
        self.rows.len()
    }

    /// Lines from here on start this far in.
    pub fn indent(&mut self, cells: usize) -> &mut Self {
        self.indent = cells;
        self
    }

    /// The rest of this line, if it wraps, lines up under what is written next.
    pub fn hang(&mut self) -> &mut Self {
        self.hang = Some(text::width(&self.text[self.line_start..]));
        self
    }

    /// Like [`Doc::hang`], but past any spaces that the text starts with. What came before must be ASCII.
    pub fn hang_under_text(&mut self) -> &mut Self {
        self.margin_start = self.text.len() - self.line_start;
        self
    }

    /// Adds to the current line. Each line feed in `text` starts another, under the same hang.
    pub fn put(&mut self, text: &str, pen: impl Into<Pen>) -> &mut Self {
        let (pen, text) = (pen.into(), text::sanitize(text));
        for (n, part) in text.split('\n').enumerate() {
            if n > 0 {
                let hang = self.hang;
                self.end();
                self.text.extend(std::iter::repeat_n(' ', hang.unwrap_or(0).min(self.width / 2)));
                self.hang = hang;
            }
            self.text.push_str(part);
            match self.pens.last_mut() {
                Some(last) if last.1 == pen => last.0 = self.text.len(),
                _ => self.pens.push((self.text.len(), pen)),
            }
        }
        self
    }

    pub fn line(&mut self, text: &str, pen: impl Into<Pen>) -> &mut Self {
        self.put(text, pen).end()
    }

    pub fn end(&mut self) -> &mut Self {
        let (start, line) = (self.line_start, self.rows.last().map_or(1, |row| row.line + 1));
        let content = &self.text[start..];
        let indent = self.indent.min(self.width / 2);
        let after_mark = &content[std::mem::take(&mut self.margin_start)..];
        let leading = || content.len() - after_mark.trim_start_matches(' ').len();
        let hang = (indent + self.hang.take().unwrap_or_else(leading)).min(self.width / 2);
        let first = text::wrap(content, self.width - indent).next().unwrap_or_default();
        let rest = text::wrap(&content[first.end..], self.width - hang).filter(|row| !row.is_empty());
        let rest = rest.map(|row| (start + first.end + row.start..start + first.end + row.end, hang));
        let rows = [(start..start + first.end, indent)].into_iter().chain(rest);
        self.rows.extend(rows.map(|(text, indent)| Row { text, indent: indent as u16, line }));
        self.text.push('\n');
        self.line_start = self.text.len();
        self
    }

    /// Ends the current line if it has anything on it.
    pub fn finish_line(&mut self) -> &mut Self {
        if self.text.len() > self.line_start { self.end() } else { self }
    }

    /// One empty row, unless there is one already or nothing at all.
    pub fn gap(&mut self) -> &mut Self {
        self.finish_line();
        if self.rows.last().is_some_and(|row| !row.text.is_empty()) { self.end() } else { self }
    }

    /// At most about `rows` rows of a text, and a note of how much more there is.
    pub fn clipped(&mut self, text: &str, pen: impl Into<Pen>, rows: Option<usize>, how_to_open: &str) -> &mut Self {
        let text = text.trim_end_matches('\n');
        let Some(rows) = rows else { return self.line(text, pen) };
        let start = &text[..text.floor_char_boundary(rows * self.width.max(20))];
        let shown = start.match_indices('\n').nth(rows.saturating_sub(1)).map_or(start, |(end, _)| &start[..end]);
        self.line(shown, pen);
        match text.len() - shown.len() {
            0 => self,
            more => self.line(&format!("… {} more{how_to_open}", text::bytes(more as u64)), Ink::Dim),
        }
    }

    pub fn code(&mut self, source: &Source, colours: &mut Colours) -> &mut Self {
        let (tokens, is_final) = colours.of(source);
        self.provisional |= !is_final;
        for (n, line) in source.text.split_terminator('\n').enumerate() {
            let mut from = 0;
            for &(end, token) in tokens.get(n).into_iter().flatten() {
                let Some(part) = line.get(from..end) else { break };
                self.put(part, Ink::from(token));
                from = end;
            }
            self.hang = Some(line.len() - line.trim_start().len() + 2);
            self.put(&line[from..], Ink::Plain).end();
        }
        self
    }

    /// The line that a row belongs to, and whether it is that line's first.
    pub fn line_at(&self, row: usize) -> Option<(u32, bool)> {
        let line = self.rows.get(row)?.line;
        Some((line, row == 0 || self.rows[row - 1].line != line))
    }

    pub fn rows_of(&self, line: u32) -> Range<usize> {
        self.rows.partition_point(|row| row.line < line)..self.rows.partition_point(|row| row.line <= line)
    }

    pub fn first_match(&self, regex: &Regex) -> Option<usize> {
        let found = regex.find(&self.text)?.start();
        Some(self.rows.partition_point(|row| row.text.end <= found))
    }

    pub fn row(&self, row: usize, theme: &Theme, search: Option<&Regex>) -> Line<'_> {
        let Some(Row { text: range, indent, .. }) = self.rows.get(row) else { return Line::default() };
        // A match may begin on the row above, or end on the one below.
        let around = self.text.floor_char_boundary(range.start.saturating_sub(200))
            ..self.text.floor_char_boundary(range.end + 200);
        let found = search.into_iter().flat_map(|regex| regex.find_iter(&self.text[around.clone()]));
        let found: Vec<_> = found.map(|found| around.start + found.start()..around.start + found.end()).collect();
        let mut spans = vec![Span::raw(" ".repeat(usize::from(*indent)))];
        let mut at = range.start;
        while at < range.end {
            let pen = self.pens.get(self.pens.partition_point(|(end, _)| *end <= at));
            let (pen_end, Pen(ink, modifier)) = pen.copied().unwrap_or((range.end, Ink::Plain.into()));
            let (end, style): (usize, Style) = match found.iter().find(|found| found.end > at) {
                Some(found) if found.start <= at => (found.end, theme[Ink::Found]),
                next => (next.map_or(pen_end, |found| found.start.min(pen_end)), theme[ink].add_modifier(modifier)),
            };
            spans.push(Span::styled(&self.text[at..end.min(range.end)], style));
            at = end;
        }
        spans.into()
    }
}
