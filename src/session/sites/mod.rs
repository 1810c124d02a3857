//! Which line of its code made a call. The API does not say, so the Python is parsed, and sites
//! are ruled out by name, then by literal arguments, then by order. All that remain are kept:
//! a line is never guessed.

mod outline;
mod pattern;

use std::collections::{BTreeSet, HashMap};

use outline::{Outline, Step};
use pattern::Pattern;

use super::{CallIx, Session};
use crate::wire::{RawExt, Source};

/// The sites of one code block's calls, worked out as far as its calls have arrived.
#[derive(Debug)]
pub struct CodeSites {
    outline: Outline,
    /// The steps of the outline that the program may have reached.
    positions: BTreeSet<usize>,
    /// The names that have turned out to be tools.
    tools: BTreeSet<String>,
    /// Per call, the lines that may have made it, from 1.
    lines: Vec<Vec<u32>>,
    /// Per line, the calls that it certainly made.
    calls_by_line: HashMap<u32, Vec<CallIx>>,
}

impl CodeSites {
    pub fn calls_at(&self, line: u32) -> &[CallIx] {
        self.calls_by_line.get(&line).map_or(&[], Vec::as_slice)
    }

    fn place(&mut self, call: CallIx, tool: &str, input: &Pattern) {
        let tool = tool.replace('-', "_");
        let fits = self.outline.fitting(&tool, input);
        self.tools.insert(tool);
        let mut sites: BTreeSet<usize> = fits.iter().copied().filter(|&site| self.outline.is_floating(site)).collect();
        let mut reached = if sites.is_empty() { BTreeSet::new() } else { self.positions.clone() };
        let mut walked = 0;
        for &start in &self.positions {
            for (position, step) in self.outline.steps.iter().enumerate().skip(start.max(walked)) {
                walked = position + 1;
                let (candidates, next) = match step {
                    Step::Once(site) => (*site..site + 1, position + 1),
                    Step::Any(range) => (range.clone(), position),
                };
                if fits.last().is_none_or(|&last| last < candidates.start) {
                    break;
                }
                for &site in fits.range(candidates) {
                    sites.insert(site);
                    reached.insert(next);
                }
                // The program cannot get past a tool call without our seeing it; past any other call it can.
                if matches!(step, Step::Once(site) if self.tools.contains(&self.outline.sites[*site].name)) {
                    break;
                }
            }
        }
        if sites.is_empty() && !fits.is_empty() {
            // The calls do not follow the outline (the log may lack some), so order says nothing.
            (sites, reached) = (fits, (0..self.outline.steps.len()).collect());
        }
        if !reached.is_empty() {
            self.positions = reached;
        }
        let lines: BTreeSet<u32> = sites.iter().map(|&site| self.outline.sites[site].line).collect();
        if let (1, Some(&line)) = (lines.len(), lines.first()) {
            self.calls_by_line.entry(line).or_default().push(call);
        }
        self.lines.push(lines.into_iter().collect());
    }
}

impl Session {
    pub fn with_sites<T>(&self, code: CallIx, read: impl FnOnce(&CodeSites) -> T) -> T {
        let mut cache = self.sites.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let sites = cache.entry(code).or_insert_with(|| CodeSites {
            outline: match self.name(code) {
                Source::PYTHON_TOOL => Outline::parse(&self.source(code).text),
                _ => Outline::default(),
            },
            positions: BTreeSet::from([0]),
            tools: BTreeSet::new(),
            lines: Vec::new(),
            calls_by_line: HashMap::new(),
        });
        for &call in &self.children(code)[sites.lines.len()..] {
            sites.place(call, self.name(call), &Pattern::of_input(self.input(call).read().unwrap_or_default()));
        }
        read(sites)
    }

    /// The lines of its code block that may have made this call, from 1.
    pub fn lines_of(&self, call: CallIx) -> Vec<u32> {
        let Some(code) = self.calls[call].parent else { return Vec::new() };
        let Ok(place) = self.children(code).binary_search(&call) else { return Vec::new() };
        self.with_sites(code, |sites| sites.lines[place].clone())
    }

    /// The line that made this call, if only one can have.
    pub fn line_of(&self, call: CallIx) -> Option<u32> {
        match self.lines_of(call)[..] {
            [line] => Some(line),
            _ => None,
        }
    }
}
