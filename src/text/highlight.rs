//! Syntax highlighting, a line at a time. It names tokens; themes and style sheets colour them.

use std::sync::LazyLock;

use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

/// Longer lines are left plain, and so is all that follows, as the parser has lost its place.
const MAX_LINE_BYTES: usize = 2000;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_newlines);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Token {
    Plain,
    Comment,
    String,
    Constant,
    Keyword,
    Operator,
    Function,
}

/// The first that is a prefix of a scope decides.
static SCOPES: LazyLock<Vec<(Scope, Token)>> = LazyLock::new(|| {
    let scopes = [
        ("comment", Token::Comment),
        ("meta.interpolation", Token::Plain),
        ("string", Token::String),
        ("markup.inserted", Token::String),
        ("markup.deleted", Token::Constant),
        ("constant", Token::Constant),
        ("keyword.operator.logical", Token::Keyword),
        ("keyword.operator", Token::Operator),
        ("keyword", Token::Keyword),
        ("storage", Token::Keyword),
        ("entity.name", Token::Function),
        ("support", Token::Function),
        ("variable.function", Token::Function),
    ];
    scopes.into_iter().filter_map(|(scope, token)| Some((Scope::new(scope).ok()?, token))).collect()
});

#[derive(Clone)]
pub struct Highlighter {
    parser: Option<ParseState>,
    scopes: ScopeStack,
}

impl Highlighter {
    /// `language` is a name or a file extension. An unknown one is left plain.
    pub fn new(language: &str) -> Self {
        Self { parser: SYNTAXES.find_syntax_by_token(language).map(ParseState::new), scopes: ScopeStack::new() }
    }

    /// The next line's tokens, each with the byte at which it ends.
    pub fn line(&mut self, line: &str) -> Vec<(usize, Token)> {
        self.parser.take_if(|_| line.len() > MAX_LINE_BYTES);
        let changes = self.parser.as_mut().and_then(|parser| parser.parse_line(&format!("{line}\n"), &SYNTAXES).ok());
        let Some(changes) = changes else { return vec![(line.len(), Token::Plain)] };
        let mut tokens: Vec<(usize, Token)> = Vec::new();
        for (at, change) in changes.iter().map(|(at, change)| (*at, Some(change))).chain([(line.len(), None)]) {
            let (end, token) = (at.min(line.len()), self.token());
            match tokens.last_mut() {
                Some(last) if last.1 == token => last.0 = end,
                last if last.as_ref().map_or(0, |last| last.0) < end => tokens.push((end, token)),
                _ => {}
            }
            if change.is_some_and(|change| self.scopes.apply(change).is_err()) {
                self.parser = None;
            }
        }
        tokens
    }

    fn token(&self) -> Token {
        let classify = |scope: &Scope| SCOPES.iter().find(|(prefix, _)| prefix.is_prefix_of(*scope));
        self.scopes.as_slice().iter().rev().find_map(classify).map_or(Token::Plain, |(_, token)| *token)
    }
}
