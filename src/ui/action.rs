//! Everything that a key can do. This one table feeds the keys, the hints, the help and the manual.

use std::collections::HashMap;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

macro_rules! actions {
    ($($group:literal { $($action:ident $name:literal $keys:literal $help:literal,)* })*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub enum Action { $($($action,)*)* }

        const TABLE: &[Row] = &[$($(Row { action: Action::$action, group: $group, name: $name, keys: $keys, help: $help },)*)*];
    };
}

struct Row {
    action: Action,
    group: &'static str,
    /// Its name in the config.
    name: &'static str,
    keys: &'static str,
    help: &'static str,
}

actions! {
    "Decide" {
        Approve "approve" "a" "Run the tool, or send its result",
        Edit "edit" "e" "Edit the input or the result; in a replay, try another result",
        EditOutside "edit_outside" "E" "The same, in $EDITOR",
        Answer "answer" "r" "Write the result yourself",
        Refuse "refuse" "x" "Deny the call, or withhold its result",
        Restore "restore" "u" "Restore the original",
        UseEarlier "use_earlier" "o" "Answer a repeat with its earlier result",
        AllowMore "allow_more" "A" "Approve many calls, or grant a tool",
        Revoke "revoke" "V" "Revoke all grants",
        StopCode "stop_code" "X" "Deny this call and all later ones of its code",
        SendNow "send_now" "S" "Send now; what is not approved is answered as not run or withheld",
        Breakpoint "breakpoint" "b" "Break on this tool, or in the code pane on this line",
        NextWaiting "next_waiting" "w" "Go to the next waiting call",
    }
    "Converse" {
        Message "message" "i" "Write a message",
        Draft "draft" "d" "Draft a message about what you denied or changed",
        Cancel "cancel" "Ctrl-c" "Cancel the request or the running tools, and revoke grants",
        Retry "retry" "R" "Try a failed request again, or go on past a limit",
        GoBack "go_back" "B" "After a failure, go back to before the code block",
    }
    "Move" {
        Down "down" "j Down" "Down",
        Up "up" "k Up" "Up",
        PageDown "page_down" "Ctrl-d PageDown" "Half a page down",
        PageUp "page_up" "Ctrl-u PageUp" "Half a page up",
        Top "top" "g Home" "To the start",
        Bottom "bottom" "G End" "To the end, and follow what comes",
        NextPane "next_pane" "Tab l Right" "Next pane",
        PreviousPane "previous_pane" "BackTab h Left" "Previous pane",
        Open "open" "Enter" "Open: a pane, a whole result, a subagent",
        Back "back" "Esc" "Back",
        Threads "threads" "t" "Choose a conversation",
    }
    "Find" {
        Search "search" "/" "Search everything",
        NextMatch "next_match" "n" "Next match",
        PreviousMatch "previous_match" "N" "Previous match",
        Filter "filter" "f" "Filter: words, tool:NAME, is:error, is:edited",
        NextError "next_error" "]" "Next error",
        PreviousError "previous_error" "[" "Previous error",
        Problems "problems" "!" "List findings and damaged lines",
    }
    "Look" {
        Zoom "zoom" "z" "Zoom the pane",
        Raw "raw" "v" "Raw JSON",
        Preview "preview" "p" "Previews on or off",
        Stats "stats" "s" "Statistics",
        Output "output" "L" "Output of MCP servers, or of the proxied program",
        Copy "copy" "y" "Copy what the pane shows",
        Share "share" "Y" "Copy the selection as Markdown, with keys and tokens redacted",
    }
    "Replay" {
        Play "play" "Space" "Play or pause",
        StepForward "step_forward" "." "Step forward",
        StepBack "step_back" "," "Step back",
        Faster "faster" "+ =" "Faster",
        Slower "slower" "-" "Slower",
        Fork "fork" "F" "Fork: go on live from here, in a new file",
    }
    "Program" {
        Help "help" "? F1" "Help",
        Suspend "suspend" "Ctrl-z" "Suspend",
        Quit "quit" "q" "Quit",
    }
}

const NAMED_KEYS: [(&str, KeyCode); 15] = [
    ("Space", KeyCode::Char(' ')),
    ("Enter", KeyCode::Enter),
    ("Esc", KeyCode::Esc),
    ("Tab", KeyCode::Tab),
    ("BackTab", KeyCode::BackTab),
    ("Up", KeyCode::Up),
    ("Down", KeyCode::Down),
    ("Left", KeyCode::Left),
    ("Right", KeyCode::Right),
    ("Home", KeyCode::Home),
    ("End", KeyCode::End),
    ("PageUp", KeyCode::PageUp),
    ("PageDown", KeyCode::PageDown),
    ("Backspace", KeyCode::Backspace),
    ("Delete", KeyCode::Delete),
];

/// The two-set Korean layout, key for key.
const JAMO: &str = "ㅂㅈㄷㄱㅅㅛㅕㅑㅐㅔㅁㄴㅇㄹㅎㅗㅓㅏㅣㅋㅌㅊㅍㅠㅜㅡㅃㅉㄸㄲㅆㅒㅖ";
const LATIN: &str = "qwertyuiopasdfghjklzxcvbnmQWERTOP";

/// A key press, the same whichever input method is on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key(KeyCode, KeyModifiers);

impl From<KeyEvent> for Key {
    fn from(event: KeyEvent) -> Self {
        let latin =
            |c: char| JAMO.chars().zip(LATIN.chars()).find(|(jamo, _)| *jamo == c).map_or(c, |(_, latin)| latin);
        let code = event.code.as_char().map_or(event.code, |c| KeyCode::Char(latin(c)));
        Self(code, event.modifiers - KeyModifiers::SHIFT)
    }
}

impl Key {
    /// As in `a`, `Enter`, `F2`, `Ctrl-d` or `Alt-x`.
    pub fn parse(text: &str) -> Option<KeyEvent> {
        for (prefix, modifier) in [("Ctrl-", KeyModifiers::CONTROL), ("Alt-", KeyModifiers::ALT)] {
            if let Some(rest) = text.strip_prefix(prefix) {
                return Self::parse(rest).map(|key| KeyEvent::new(key.code, key.modifiers | modifier));
            }
        }
        let named = NAMED_KEYS.iter().find(|(name, _)| *name == text).map(|(_, code)| *code);
        let code = named
            .or_else(|| text.parse().ok().map(KeyCode::Char))
            .or_else(|| text.strip_prefix('F')?.parse().ok().map(KeyCode::F));
        code.map(KeyEvent::from)
    }
}

#[derive(Debug, Clone)]
pub struct Keymap {
    /// In the order of the table, each action's keys as they are written.
    names: Vec<Vec<String>>,
    actions: HashMap<Key, Action>,
}

impl Default for Keymap {
    fn default() -> Self {
        Self::new(&HashMap::new()).expect("the default keys are valid")
    }
}

impl Keymap {
    pub const NO_KEY: &str = "(no key)";

    /// `rebound` maps an action's name to its keys, separated by spaces. They are taken from other actions.
    pub fn new(rebound: &HashMap<String, String>) -> Result<Self, String> {
        if let Some(unknown) = rebound.keys().find(|name| TABLE.iter().all(|row| row.name != *name)) {
            return Err(format!(
                "there is no action `{unknown}`. There are: {}",
                TABLE.iter().map(|row| row.name).collect::<Vec<_>>().join(", ")
            ));
        }
        let mut keymap = Self { names: vec![Vec::new(); TABLE.len()], actions: HashMap::new() };
        let (own, default): (Vec<_>, Vec<_>) = TABLE.iter().partition(|row| rebound.contains_key(row.name));
        for row in own.into_iter().chain(default) {
            for name in rebound.get(row.name).map_or(row.keys, String::as_str).split_whitespace() {
                let key = Key::parse(name)
                    .ok_or_else(|| format!("`{name}` is not a key. Write keys like a, Enter, F2, Ctrl-d or Alt-x"))?;
                if *keymap.actions.entry(key.into()).or_insert(row.action) == row.action {
                    keymap.names[row.action as usize].push(name.to_owned());
                } else if rebound.contains_key(row.name) {
                    return Err(format!("`{name}` is given to two actions"));
                }
            }
        }
        Ok(keymap)
    }

    pub fn action(&self, key: Key) -> Option<Action> {
        self.actions.get(&key).copied()
    }

    /// The key to show for an action.
    pub fn key(&self, action: Action) -> &str {
        self.names[action as usize].first().map_or(Self::NO_KEY, String::as_str)
    }

    /// Every action, with its group, its name in the config, its keys and what it does.
    pub fn reference(&self) -> impl Iterator<Item = (Action, &'static str, &'static str, &[String], &'static str)> {
        TABLE.iter().zip(&self.names).map(|(row, keys)| (row.action, row.group, row.name, &keys[..], row.help))
    }
}
