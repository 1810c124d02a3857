//! Deciding many calls at once: a table of those that wait, or a grant for those to come.

use std::rc::Rc;

use crate::{
    engine::Shown,
    session::{CallIx, Gate, Grant, Session, Stage},
    text::{self, one_line},
    ui::{content::call::shown_value, doc::Doc, theme::Ink},
    wire::RawExt,
};

const MAX_COLUMNS: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    Ticked,
    ThisCode,
    Session,
}

pub struct Row {
    pub shown: Shown,
    pub ticked: bool,
    pub call: CallIx,
    /// Its input's numbers, by field.
    numbers: Vec<(String, f64)>,
}

pub struct AllowMore {
    pub rows: Vec<Row>,
    pub cursor: usize,
    pub scroll: usize,
    pub choice: Choice,
    pub and_send: bool,
    /// The call that was selected, whose tool and code a grant is for.
    about: CallIx,
    table: Option<(usize, Rc<Vec<Doc>>)>,
}

impl AllowMore {
    pub fn new(session: &Session, about: CallIx) -> Self {
        // What asks for a reason of its own, such as a repeat, has to be ticked by hand.
        let row = |call| {
            let gate = session.gates.get(call)?;
            let input = session.effective_input(call);
            let fields = input.fields().into_iter().take(MAX_COLUMNS);
            let numbers =
                fields.filter_map(|(key, value)| Some((one_line(&key, 20), value.get().parse().ok()?))).collect();
            Some(Row {
                shown: gate.into(),
                ticked: !gate.why.as_ref().is_some_and(|why| why.is_forced()),
                call,
                numbers,
            })
        };
        let rows = session.gates.waiting().filter_map(row).collect();
        Self { rows, cursor: 0, scroll: 0, choice: Choice::Ticked, and_send: false, about, table: None }
    }

    /// A grant cannot leave a call out, so the choice goes back to ticks, starting from those on screen.
    pub fn toggle(&mut self, session: &Session) {
        let ticks: Vec<_> = self.rows.iter().map(|row| self.covers(row, session)).collect();
        for (n, (row, ticked)) in self.rows.iter_mut().zip(ticks).enumerate() {
            row.ticked = ticked != (n == self.cursor);
        }
        self.choice = Choice::Ticked;
    }

    pub fn choices(&self, session: &Session) -> Vec<(Choice, String)> {
        let tool = one_line(session.name(self.about), 30);
        let ticked = text::plural(self.rows.iter().filter(|row| row.ticked).count(), "ticked call");
        let this_code = session.calls[self.about]
            .parent
            .map(|_| (Choice::ThisCode, format!("every {tool} in the rest of this code block")));
        [
            Some((Choice::Ticked, format!("the {ticked}"))),
            this_code,
            Some((Choice::Session, format!("every {tool} in this session"))),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    /// Whether the present choice lets this call through.
    pub fn covers(&self, row: &Row, session: &Session) -> bool {
        let yields = |gate: &Gate| {
            !gate.why.as_ref().is_some_and(|why| why.is_forced()) && (self.and_send || gate.stage == Stage::AskRun)
        };
        match self.choice {
            Choice::Ticked => row.ticked,
            Choice::ThisCode if session.calls[row.call].parent != session.calls[self.about].parent => false,
            Choice::ThisCode | Choice::Session => {
                session.name(row.call) == session.name(self.about) && session.gates.get(row.call).is_some_and(yields)
            }
        }
    }

    /// The range and total of each number among the calls that would pass, some of which may be out of view.
    pub fn extent(&self, session: &Session) -> String {
        let mut ranges = indexmap::IndexMap::<&str, (f64, f64, f64, usize)>::new();
        for (key, number) in self.rows.iter().filter(|row| self.covers(row, session)).flat_map(|row| &row.numbers) {
            let (least, most, total, count) = ranges.entry(key).or_insert((*number, *number, 0.0, 0));
            (*least, *most, *total, *count) = (least.min(*number), most.max(*number), *total + number, *count + 1);
        }
        let plain = |number: f64| format!("{number:.6}").trim_end_matches('0').trim_end_matches('.').to_owned();
        // Larger ones are ids, and would be shown rounded.
        ranges.retain(|_, (least, most, _, count)| *count > 1 && most.max(-*least) < 1e12);
        let describe = |(key, (least, most, total, _))| {
            format!("{key} {} to {}, total {}", plain(least), plain(most), plain(total))
        };
        ranges.into_iter().take(MAX_COLUMNS).map(describe).collect::<Vec<_>>().join(" · ")
    }

    pub fn shown(&self) -> Vec<Shown> {
        self.rows.iter().map(|row| row.shown.clone()).collect()
    }

    pub fn grant(&self, session: &Session) -> Option<Grant> {
        let code = session.calls[self.about]
            .parent
            .filter(|_| self.choice == Choice::ThisCode)
            .map(|code| session.call_id(code));
        (self.choice != Choice::Ticked).then(|| Grant {
            tool: session.name(self.about).to_owned(),
            code,
            and_send: self.and_send,
        })
    }

    /// The heading, then each row. A column per input field; nothing is cut, and long values wrap.
    pub fn table(&mut self, session: &Session, width: usize) -> Rc<Vec<Doc>> {
        if let Some((_, table)) = self.table.as_ref().filter(|(made_for, _)| *made_for == width) {
            return table.clone();
        }
        let mut columns = indexmap::IndexSet::from(["tool".to_owned()]);
        let cells: Vec<Vec<(usize, String)>> =
            self.rows.iter().map(|row| cells_of(session, row.call, &mut columns)).collect();
        let mut widths: Vec<_> = columns.iter().map(|name| text::width(name.trim_start_matches('.'))).collect();
        cells.iter().flatten().for_each(|(column, cell)| {
            widths[*column] = cell.split('\n').map(text::width).fold(widths[*column], usize::max).min(width)
        });
        let room = width.saturating_sub(2 * widths.len()).max(widths.len() * 2);
        while let Some(widest) = (widths.iter().sum::<usize>() > room).then(|| widths.iter_mut().max()).flatten() {
            *widest -= 1;
        }
        let heading = columns.iter().map(|name| one_line(name.trim_start_matches('.'), width)).enumerate().collect();
        let table = Rc::new(
            [(heading, Ink::Dim)]
                .into_iter()
                .chain(cells.into_iter().map(|row| (row, Ink::Plain)))
                .map(|(row, ink)| lay_out(&row, &widths, ink))
                .collect(),
        );
        self.table.insert((width, table)).1.clone()
    }
}

/// Input fields are named with a dot in front, so that none can pass for one of our own columns.
fn cells_of(session: &Session, call: CallIx, columns: &mut indexmap::IndexSet<String>) -> Vec<(usize, String)> {
    let (input, gate) = (session.effective_input(call), session.gates.get(call));
    let mut cells = vec![("tool".to_owned(), session.name(call).to_owned())];
    for (key, value) in input.fields() {
        let name = format!(".{key}");
        let has_column = columns.contains(&name) || (columns.len() < MAX_COLUMNS && columns.insert(name.clone()));
        cells.push(if has_column {
            (name, shown_value(value, usize::MAX / 2))
        } else {
            ("other".into(), format!("{key}={}", shown_value(value, usize::MAX / 2)))
        });
    }
    cells.extend(
        gate.filter(|gate| gate.stage == Stage::AskSend)
            .and_then(|gate| gate.result())
            .map(|result| ("result".into(), result.text.to_string())),
    );
    cells.extend(
        gate.and_then(|gate| gate.why.as_ref())
            .filter(|why| why.is_forced())
            .map(|why| ("asks because".into(), why.to_string())),
    );
    let mut merged = indexmap::IndexMap::<usize, String>::new();
    for (name, value) in cells {
        let value = text::sanitize(&value);
        merged
            .entry(columns.insert_full(name).0)
            .and_modify(|cell| *cell += &format!("\n{value}"))
            .or_insert_with(|| value.to_string());
    }
    merged.into_iter().collect()
}

fn lay_out(cells: &[(usize, String)], widths: &[usize], ink: Ink) -> Doc {
    let cell = |column| cells.iter().find(|(own, _)| *own == column).map_or("", |(_, cell)| cell);
    let wrapped: Vec<Vec<&str>> = widths
        .iter()
        .enumerate()
        .map(|(n, width)| cell(n).split('\n').flat_map(|line| text::wrap(line, *width).map(|row| &line[row])).collect())
        .collect();
    let mut doc = Doc::new(widths.iter().map(|width| width + 2).sum());
    for line in 0..wrapped.iter().map(Vec::len).max().unwrap_or(0) {
        for (column, (rows, width)) in wrapped.iter().zip(widths).enumerate() {
            doc.put(
                &text::pad(rows.get(line).unwrap_or(&""), width + 2),
                if column == 0 && ink == Ink::Plain { Ink::Function } else { ink },
            );
        }
        doc.end();
    }
    doc
}
