//! What a call site's literal arguments say about the input that it can produce.

use ruff_python_ast::{Arguments, Expr, FStringPart, InterpolatedStringElement, Number};
use serde_json::Value;

use crate::wire::IdKey;

#[derive(Debug, PartialEq)]
pub enum Pattern {
    Any,
    Text(String),
    /// `True`, `False` or `None`.
    Constant(Option<bool>),
    Number(f64),
    /// An f-string: these pieces in order, with anything between them.
    Pieces(Vec<String>),
    List(Vec<Pattern>),
    Dict(Vec<(String, Pattern)>),
}

impl Pattern {
    pub fn of_arguments(arguments: &Arguments) -> Self {
        match (&*arguments.args, &*arguments.keywords) {
            ([input @ Expr::Dict(_)], []) => Self::of(input),
            ([], keywords @ [_, ..]) => {
                Self::dict(keywords.iter().map(|kw| (kw.arg.as_ref().map(|name| name.as_str()), &kw.value)))
            }
            _ => Self::Any,
        }
    }

    fn of(expr: &Expr) -> Self {
        match expr {
            Expr::StringLiteral(text) => Self::Text(text.value.to_str().into()),
            Expr::BooleanLiteral(flag) => Self::Constant(Some(flag.value)),
            Expr::NoneLiteral(_) => Self::Constant(None),
            Expr::NumberLiteral(number) => match &number.value {
                Number::Int(int) => int.as_u64().map_or(Self::Any, |int| Self::Number(int as f64)),
                Number::Float(float) => Self::Number(*float),
                Number::Complex { .. } => Self::Any,
            },
            Expr::FString(template) => Self::pieces(template.value.iter()),
            Expr::List(list) if !list.elts.iter().any(Expr::is_starred_expr) => {
                Self::List(list.elts.iter().map(Self::of).collect())
            }
            Expr::Dict(dict) => Self::dict(dict.items.iter().map(|item| {
                let key = item.key.as_ref().and_then(Expr::as_string_literal_expr);
                (key.map(|key| key.value.to_str()), &item.value)
            })),
            _ => Self::Any,
        }
    }

    fn dict<'a>(items: impl Iterator<Item = (Option<&'a str>, &'a Expr)>) -> Self {
        let mut fields: Vec<(String, Self)> = Vec::new();
        for (key, value) in items {
            // A later key replaces an earlier one, and a computed or spread key may replace any.
            for (_, pattern) in fields.iter_mut().filter(|(earlier, _)| key.is_none_or(|key| key == earlier)) {
                *pattern = Self::Any;
            }
            fields.extend(key.map(|key| (key.to_owned(), Self::of(value))));
        }
        Self::Dict(fields)
    }

    fn pieces<'a>(parts: impl Iterator<Item = &'a FStringPart>) -> Self {
        let (mut pieces, mut piece) = (Vec::new(), String::new());
        for part in parts {
            match part {
                FStringPart::Literal(literal) => piece += literal.as_str(),
                FStringPart::FString(template) => {
                    for element in &template.elements {
                        match element {
                            InterpolatedStringElement::Literal(literal) => piece += &literal.value,
                            InterpolatedStringElement::Interpolation(_) => pieces.push(std::mem::take(&mut piece)),
                        }
                    }
                }
            }
        }
        pieces.push(piece);
        Self::Pieces(pieces)
    }

    /// A call's input, in a form that is quick to compare with many sites.
    pub fn of_input(value: Value) -> Self {
        match value {
            Value::Null | Value::Bool(_) => Self::Constant(value.as_bool()),
            Value::Number(number) => number.as_f64().map_or(Self::Any, Self::Number),
            Value::String(text) => Self::Text(text),
            Value::Array(items) => Self::List(items.into_iter().map(Self::of_input).collect()),
            Value::Object(fields) => {
                Self::Dict(fields.into_iter().map(|(key, value)| (key, Self::of_input(value))).collect())
            }
        }
    }

    /// Stands for each field that is a plain string or number. An input that fits has all of a site's.
    pub fn anchors(&self) -> impl Iterator<Item = IdKey> {
        let fields = if let Self::Dict(fields) = self { &fields[..] } else { &[] };
        fields.iter().filter_map(|(key, value)| match value {
            Self::Text(text) => Some(IdKey::of((key, text))),
            // Adding zero turns -0 into 0, which it equals.
            Self::Number(number) => Some(IdKey::of((key, (number + 0.0).to_bits()))),
            _ => None,
        })
    }

    pub fn fits(&self, input: &Self) -> bool {
        match (self, input) {
            (Self::Any, _) => true,
            (Self::Pieces(pieces), Self::Text(text)) => fit_pieces(pieces, text).is_some(),
            (Self::List(items), Self::List(values)) => {
                values.len() == items.len() && items.iter().zip(values).all(|(item, value)| item.fits(value))
            }
            (Self::Dict(fields), Self::Dict(values)) => fields
                .iter()
                .all(|(key, pattern)| values.iter().any(|(name, value)| name == key && pattern.fits(value))),
            (literal, value) => literal == value,
        }
    }
}

fn fit_pieces(pieces: &[String], text: &str) -> Option<()> {
    let (first, rest) = pieces.split_first()?;
    let text = text.strip_prefix(first.as_str())?;
    let Some((last, middle)) = rest.split_last() else { return text.is_empty().then_some(()) };
    let text = text.strip_suffix(last.as_str())?;
    middle.iter().try_fold(text, |text, piece| Some(text.split_once(piece.as_str())?.1)).map(drop)
}
