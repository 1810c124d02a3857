//! Markdown for the terminal.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use ratatui::style::Modifier;

use crate::{
    text,
    ui::{
        colours::Colours,
        doc::{Doc, Pen},
        theme::Ink,
    },
    wire::Source,
};

/// Longer text is shown as it is.
pub const MAX_BYTES: usize = 256 << 10;

/// The words at the start of a text, without their markup.
pub fn plain_start(text: &str, bytes: usize) -> String {
    let word = |event| match event {
        Event::Text(text) | Event::Code(text) | Event::Html(text) | Event::InlineHtml(text) => text,
        Event::Start(_) | Event::End(TagEnd::Emphasis | TagEnd::Strong | TagEnd::Link) => "".into(),
        _ => " ".into(),
    };
    Parser::new(&text[..text.floor_char_boundary(bytes)]).map(|event| word(event).into_string()).collect()
}

struct Writer<'a> {
    doc: &'a mut Doc,
    colours: &'a mut Colours,
    pens: Vec<Pen>,
    /// For each open list, its next number if it has them.
    lists: Vec<Option<u64>>,
    /// How far in each open item or quote puts its lines.
    indents: Vec<usize>,
    code: Option<Source>,
    table: Option<Vec<Vec<String>>>,
    links: Vec<String>,
}

pub fn write(doc: &mut Doc, colours: &mut Colours, markdown: &str, indent: usize) {
    doc.indent(indent);
    if markdown.len() > MAX_BYTES {
        doc.line(markdown, Ink::Plain);
        return;
    }
    let (pens, indents) = (vec![Ink::Plain.into()], vec![indent]);
    let mut writer =
        Writer { doc, colours, pens, lists: Vec::new(), indents, code: None, table: None, links: Vec::new() };
    Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS)
        .for_each(|event| writer.take(event));
    writer.new_line();
}

impl Writer<'_> {
    fn pen(&self) -> Pen {
        self.pens.last().copied().unwrap_or(Ink::Plain.into())
    }

    fn indent(&self) -> usize {
        self.indents.last().copied().unwrap_or(0)
    }

    fn new_line(&mut self) {
        let indent = self.indent();
        self.doc.finish_line().indent(indent);
    }

    fn end_block(&mut self) {
        self.new_line();
        if self.lists.is_empty() {
            self.doc.gap();
        }
    }

    fn text(&mut self, text: &str, pen: Pen) {
        match (&mut self.code, self.table.as_mut().and_then(|rows| rows.last_mut()?.last_mut())) {
            (Some(code), _) => code.text += text,
            (None, Some(cell)) => *cell += text,
            (None, None) => drop(self.doc.put(text, pen)),
        }
    }

    fn take(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.text(&text, self.pen()),
            Event::Code(text) => self.text(&text, Ink::Literal.into()),
            // Models and tools mean their line breaks.
            Event::SoftBreak | Event::HardBreak => self.new_line(),
            Event::Rule => drop(self.doc.line(&"─".repeat(self.doc.width.min(40) / 2), Ink::Border).gap()),
            Event::TaskListMarker(done) => self.text(if done { "[x] " } else { "[ ] " }, Ink::Dim.into()),
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => {}
        }
    }

    fn start(&mut self, tag: Tag) {
        let Pen(ink, modifier) = self.pen();
        self.pens.push(match tag {
            Tag::Heading { .. } => Ink::Title.into(),
            Tag::BlockQuote(_) => Pen(Ink::Dim, Modifier::ITALIC),
            Tag::Emphasis => Pen(ink, modifier | Modifier::ITALIC),
            Tag::Strong => Pen(ink, modifier | Modifier::BOLD),
            Tag::Strikethrough => Pen(ink, modifier | Modifier::CROSSED_OUT),
            Tag::Link { .. } | Tag::Image { .. } => Ink::Link.into(),
            _ => Pen(ink, modifier),
        });
        match tag {
            Tag::List(first) => {
                self.new_line();
                self.lists.push(first);
            }
            Tag::Item => {
                let number = self.lists.last_mut().and_then(|next| next.replace((*next)? + 1));
                let marker = number.map_or("• ".to_owned(), |number| format!("{number}. "));
                self.new_line();
                self.doc.put(&marker, Ink::Dim).hang();
                self.indents.push(self.indent() + text::width(&marker));
            }
            Tag::BlockQuote(_) => {
                self.indents.push(self.indent() + 2);
                self.new_line();
            }
            Tag::CodeBlock(kind) => {
                let language =
                    if let CodeBlockKind::Fenced(info) = &kind { info.split_whitespace().next() } else { None };
                self.code = Some(Source { text: String::new(), language: language.unwrap_or_default().to_owned() });
            }
            Tag::Table(_) => self.table = Some(Vec::new()),
            Tag::TableHead | Tag::TableRow => self.table.iter_mut().for_each(|rows| rows.push(Vec::new())),
            Tag::TableCell => {
                self.table.iter_mut().filter_map(|rows| rows.last_mut()).for_each(|row| row.push(String::new()))
            }
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => self.links.push(dest_url.into_string()),
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        self.pens.pop();
        match tag {
            TagEnd::Item | TagEnd::BlockQuote(_) => drop(self.indents.pop()),
            TagEnd::List(_) => drop(self.lists.pop()),
            TagEnd::CodeBlock => {
                let (indent, source) = (self.indent(), self.code.take().unwrap_or_default());
                self.doc.finish_line().indent(indent + 2).code(&source, self.colours);
            }
            TagEnd::Table => self.write_table(),
            TagEnd::Link | TagEnd::Image => {
                let url = self.links.pop().unwrap_or_default();
                return self.text(&format!(" ({url})"), Ink::Dim.into());
            }
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::HtmlBlock => {}
            _ => return,
        }
        self.end_block();
    }

    fn write_table(&mut self) {
        let rows = self.table.take().unwrap_or_default();
        let width_of = |column| {
            rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| text::width(cell)).max().unwrap_or(0)
        };
        let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width_of).collect();
        // A table that is too wide is not padded, so that it wraps with nothing lost.
        let fits = widths.iter().map(|width| width + 3).sum::<usize>() + self.indent() <= self.doc.width;
        for (n, row) in rows.iter().enumerate() {
            for (column, (cell, width)) in row.iter().zip(&widths).enumerate() {
                self.doc.put(if column == 0 { "" } else { " │ " }, Ink::Border);
                self.doc.put(
                    &if fits { text::pad(cell, *width) } else { cell.clone() },
                    if n == 0 { Ink::Title } else { Ink::Plain },
                );
            }
            self.doc.end();
        }
    }
}
