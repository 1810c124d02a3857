//! A program reduced to its call sites and the order in which it can reach them.

use std::{
    collections::{BTreeSet, HashMap},
    ops::Range,
};

use ruff_python_ast::{
    Expr, ExprCall, PySourceType, Stmt,
    visitor::{self, Visitor},
};
use ruff_text_size::Ranged;

use super::pattern::Pattern;
use crate::wire::IdKey;

/// Larger programs get no line numbers.
const MAX_SOURCE_BYTES: usize = 256 << 10;
/// A chain such as `a.b.c…` nests once per two bytes, and the tree is walked and dropped recursively.
const PARSER_STACK_BYTES: usize = 512 << 20;

#[derive(Debug, Default)]
pub struct Outline {
    /// Every use of a name, in the order walked. Which names are tools shows only when calls come.
    pub sites: Vec<Site>,
    pub steps: Vec<Step>,
    /// By name and first anchor, so that a call is compared with few of them.
    index: HashMap<(String, Option<IdKey>), Vec<usize>>,
}

#[derive(Debug)]
pub struct Site {
    pub name: String,
    pub line: u32,
    pattern: Pattern,
    /// It can fire at any time: it is in a function, not awaited on the spot, or not even a call.
    floating: bool,
}

#[derive(Debug)]
pub enum Step {
    /// An awaited call that is certainly made here, exactly once.
    Once(usize),
    /// Sites that may fire here any number of times, in any order.
    Any(Range<usize>),
}

impl Outline {
    pub fn parse(source: &str) -> Self {
        if source.len() > MAX_SOURCE_BYTES {
            return Self::default();
        }
        std::thread::scope(|scope| {
            let parser =
                std::thread::Builder::new().stack_size(PARSER_STACK_BYTES.min((1 << 20) + source.len() * 2048));
            parser.spawn_scoped(scope, || Walker::outline(source)).ok()?.join().ok()
        })
        .unwrap_or_default()
    }

    /// The sites that name this tool and whose literals agree with this input.
    pub fn fitting(&self, tool: &str, input: &Pattern) -> BTreeSet<usize> {
        let anchors = input.anchors().map(Some).chain([None]);
        let likely = anchors.filter_map(|anchor| self.index.get(&(tool.to_owned(), anchor))).flatten();
        likely.copied().filter(|&site| self.sites[site].pattern.fits(input)).collect()
    }

    pub fn is_floating(&self, site: usize) -> bool {
        self.sites[site].floating
    }
}

struct Walker {
    outline: Outline,
    line_starts: Vec<usize>,
    /// Inside something that runs later, if ever.
    deferred: bool,
}

impl Walker {
    fn outline(source: &str) -> Outline {
        let parsed = ruff_python_parser::parse_unchecked_source(source, PySourceType::Python);
        let line_starts = std::iter::once(0).chain(memchr::memchr_iter(b'\n', source.as_bytes()).map(|at| at + 1));
        let mut walker = Self { outline: Outline::default(), line_starts: line_starts.collect(), deferred: false };
        walker.walk_sequence(parsed.suite(), entry_point(parsed.suite(), source));
        walker.outline
    }

    fn walk_sequence(&mut self, body: &[Stmt], entry_point: Option<&str>) {
        for statement in body {
            if let Some(main) = statement.as_function_def_stmt().filter(|def| Some(def.name.as_str()) == entry_point) {
                self.walk_sequence(&main.body, None);
                continue;
            }
            let first = self.outline.sites.len();
            self.visit_stmt(statement);
            let mut fixed = (first..self.outline.sites.len()).filter(|&site| !self.outline.sites[site].floating);
            let step = match (fixed.next(), fixed.next()) {
                (None, _) => continue,
                (Some(site), None) if always_awaits(statement) => Step::Once(site),
                _ => Step::Any(first..self.outline.sites.len()),
            };
            self.outline.steps.push(step);
        }
    }

    fn add_site(&mut self, name: &Expr, call: Option<&ExprCall>, awaited: bool) {
        let Some(id) = name.as_name_expr().map(|name| name.id.to_string()) else { return self.visit_expr(name) };
        let line = self.line_starts.partition_point(|&start| start <= name.start().to_usize()) as u32;
        let pattern = call.map_or(Pattern::Any, |call| Pattern::of_arguments(&call.arguments));
        self.outline.index.entry((id.clone(), pattern.anchors().next())).or_default().push(self.outline.sites.len());
        self.outline.sites.push(Site { name: id, line, pattern, floating: self.deferred || !awaited });
    }

    fn add_call(&mut self, call: &ExprCall, awaited: bool) {
        self.add_site(&call.func, Some(call), awaited);
        self.visit_arguments(&call.arguments);
    }

    fn deferring(&mut self, walk: impl FnOnce(&mut Self)) {
        let before = std::mem::replace(&mut self.deferred, true);
        walk(self);
        self.deferred = before;
    }
}

impl Visitor<'_> for Walker {
    fn visit_stmt(&mut self, statement: &Stmt) {
        match statement {
            Stmt::FunctionDef(_) | Stmt::ClassDef(_) => self.deferring(|walker| visitor::walk_stmt(walker, statement)),
            _ => visitor::walk_stmt(self, statement),
        }
    }

    fn visit_expr(&mut self, expr: &Expr) {
        match expr {
            Expr::Await(wait) => match &*wait.value {
                Expr::Call(call) => self.add_call(call, true),
                other => self.visit_expr(other),
            },
            Expr::Call(call) => self.add_call(call, false),
            Expr::Name(name) if name.ctx.is_load() => self.add_site(expr, None, false),
            Expr::Name(_) => {}
            Expr::Lambda(_) | Expr::Generator(_) => self.deferring(|walker| visitor::walk_expr(walker, expr)),
            _ => visitor::walk_expr(self, expr),
        }
    }
}

/// The `main` of a program that is only `async def main(): …` and one plain call of it.
fn entry_point<'a>(module: &'a [Stmt], source: &str) -> Option<&'a str> {
    let (last, rest) = module.split_last()?;
    let waits_elsewhere =
        rest.iter().any(|statement| !statement.is_function_def_stmt() && source[statement.range()].contains("await"));
    let start = source[last.range()].trim();
    let name = start.strip_prefix("asyncio.run(").and_then(|rest| rest.strip_suffix("())"));
    let name = name.or_else(|| start.strip_prefix("await ")?.strip_suffix("()"))?;
    let def = rest.iter().filter_map(Stmt::as_function_def_stmt).find(|def| def.name.as_str() == name)?;
    let runs_once = def.decorator_list.is_empty() && source.matches(name).count() == 2;
    (runs_once && !waits_elsewhere).then_some(def.name.as_str())
}

/// Whether running this statement certainly makes the awaited call in it.
fn always_awaits(statement: &Stmt) -> bool {
    fn on_every_path(expr: &Expr) -> bool {
        match expr {
            Expr::Await(wait) => wait.value.as_call_expr().is_some_and(|call| call.func.is_name_expr()),
            Expr::Call(call) => on_every_path(&call.func) || call.arguments.args.iter().any(on_every_path),
            Expr::Subscript(subscript) => on_every_path(&subscript.value),
            Expr::Attribute(attribute) => on_every_path(&attribute.value),
            _ => false,
        }
    }
    match statement {
        Stmt::Expr(statement) => on_every_path(&statement.value),
        Stmt::Assign(statement) => on_every_path(&statement.value),
        Stmt::AugAssign(statement) => on_every_path(&statement.value),
        _ => false,
    }
}
