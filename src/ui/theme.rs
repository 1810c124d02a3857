//! Colours are roles, and theme files give each role its style.

use std::{collections::HashMap, path::Path};

use anyhow::{Context, bail};
use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;

use crate::{session::CallStatus, text::Token};

const BUILT_IN: [(&str, &str); 5] = [
    ("dark", include_str!("../../themes/dark.toml")),
    ("light", include_str!("../../themes/light.toml")),
    ("high-contrast", include_str!("../../themes/high-contrast.toml")),
    ("16-colour", include_str!("../../themes/16-colour.toml")),
    ("mono", include_str!("../../themes/mono.toml")),
];
const MAX_INHERITANCE: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ink {
    Text,
    Dim,
    Border,
    Focus,
    Title,
    Selection,
    Site,
    Key,
    Ok,
    Waiting,
    Warning,
    Error,
    Edited,
    Preview,
    User,
    Model,
    Literal,
    Link,
    Found,
    Comment,
    String,
    Constant,
    Keyword,
    Operator,
    Function,
    /// Whatever is underneath.
    #[serde(skip)]
    Plain,
}

impl From<Token> for Ink {
    fn from(token: Token) -> Self {
        match token {
            Token::Plain => Self::Plain,
            Token::Comment => Self::Comment,
            Token::String => Self::String,
            Token::Constant => Self::Constant,
            Token::Keyword => Self::Keyword,
            Token::Operator => Self::Operator,
            Token::Function => Self::Function,
        }
    }
}

impl From<CallStatus> for Ink {
    fn from(status: CallStatus) -> Self {
        match status {
            CallStatus::AskRun | CallStatus::AskSend => Self::Waiting,
            CallStatus::Running => Self::Focus,
            CallStatus::Ready | CallStatus::Done => Self::Ok,
            CallStatus::Edited => Self::Edited,
            CallStatus::Denied | CallStatus::Withheld | CallStatus::Failed | CallStatus::CutOff => Self::Error,
            CallStatus::NoResult | CallStatus::Abandoned => Self::Dim,
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ThemeFile {
    inherits: Option<String>,
    #[serde(default)]
    roles: HashMap<Ink, StyleText>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct StyleText(Style);

impl TryFrom<String> for StyleText {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        let (front, back) = format!(" {text}")
            .split_once(" on ")
            .map_or((text.clone(), None), |(a, b)| (a.into(), Some(b.trim().to_owned())));
        let colour =
            |word: &str| word.parse::<Color>().map_err(|_| format!("`{word}` is neither a colour nor a modifier"));
        let mut style = Style { bg: back.as_deref().map(colour).transpose()?, ..Style::new() };
        for word in front.split_whitespace() {
            style = match Modifier::from_name(&word.to_uppercase()) {
                Some(modifier) => style.add_modifier(modifier),
                None => style.fg(colour(word)?),
            };
        }
        Ok(Self(style))
    }
}

#[derive(Debug, Clone, Default)]
pub struct Theme([Style; Ink::Plain as usize + 1]);

impl std::ops::Index<Ink> for Theme {
    type Output = Style;
    fn index(&self, ink: Ink) -> &Style {
        &self.0[ink as usize]
    }
}

impl Theme {
    /// The named theme, or the one that suits the environment.
    pub fn for_terminal(name: Option<&str>, folder: &Path) -> anyhow::Result<Self> {
        let variable = |name| std::env::var(name).unwrap_or_default();
        let is_light = matches!(variable("COLORFGBG").rsplit(';').next(), Some("7" | "15"));
        let name = if variable("NO_COLOR").is_empty() {
            name.unwrap_or(if is_light { "light" } else { "dark" })
        } else {
            "mono"
        };
        let mut theme = Self::load(name, Some(folder))?;
        if !matches!(&*variable("COLORTERM"), "truecolor" | "24bit") {
            for colour in theme.0.iter_mut().flat_map(|style| [&mut style.fg, &mut style.bg]).flatten() {
                if let Color::Rgb(red, green, blue) = *colour {
                    *colour = Color::Indexed(anstyle_lossy::rgb_to_xterm(anstyle::RgbColor(red, green, blue)).0);
                }
            }
        }
        Ok(theme)
    }

    /// A file in `folder` comes before a built-in theme of the same name.
    pub fn load(name: &str, folder: Option<&Path>) -> anyhow::Result<Self> {
        Self::load_within(name, folder, MAX_INHERITANCE)
    }

    fn load_within(name: &str, folder: Option<&Path>, depth: usize) -> anyhow::Result<Self> {
        let path = folder.map(|folder| folder.join(format!("{name}.toml"))).filter(|path| path.exists());
        let file: ThemeFile = match (&path, BUILT_IN.iter().find(|(built_in, _)| *built_in == name)) {
            _ if depth == 0 => bail!("the theme {name} inherits from itself"),
            (Some(path), _) => {
                toml::from_str(&std::fs::read_to_string(path)?).with_context(|| path.display().to_string())?
            }
            (None, Some((_, text))) => toml::from_str(text)?,
            (None, None) => {
                bail!("there is no theme {name}. Built in are {}", BUILT_IN.map(|(name, _)| name).join(", "))
            }
        };
        let parent =
            file.inherits.map(|parent| Self::load_within(&parent, folder.filter(|_| parent != name), depth - 1));
        let mut theme = parent.transpose()?.unwrap_or_default();
        file.roles.into_iter().for_each(|(ink, style)| theme.0[ink as usize] = style.0);
        Ok(theme)
    }
}
