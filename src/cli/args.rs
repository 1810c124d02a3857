//! The command line. Help, the man page and completions all come from here.

use std::{ffi::OsString, path::PathBuf};

use clap::{Args, Parser, Subcommand, ValueEnum, builder::PossibleValue};

use crate::serve::Matching;

const AFTER_HELP: &str = "\
With no arguments, callscope lists what there is to open. New here? Run `callscope demo`.

Exit status: 0 fine; 1 the run failed, check found an error or grep found nothing; 2 bad usage or \
unreadable input; 3 a headless run needs a person.

Environment: ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN, ANTHROPIC_BASE_URL, VISUAL, EDITOR, NO_COLOR, CLAUDE_CONFIG_DIR.";

/// A debugger for Claude's programmatic tool calling: the code, the calls it made, your hand on
/// every result, and the time you have left.
#[derive(Parser)]
#[command(name = "callscope", version, after_help = AFTER_HELP, override_usage = "callscope [FILE]\n       callscope <COMMAND>")]
pub struct Cli {
    #[command(subcommand)]
    pub(super) command: Option<Command>,
    #[command(flatten)]
    pub(super) open: OpenArgs,
    /// dark, light, high-contrast, 16-colour, mono, or one of your own
    #[arg(long, global = true, value_name = "NAME")]
    pub(super) theme: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Try everything with a scripted model: no key, network or config
    Demo(DemoArgs),
    /// Start a live session
    Run {
        /// The first message
        prompt: Option<String>,
        #[command(flatten)]
        live: LiveArgs,
    },
    /// Carry on a session that `run` saved
    Resume {
        /// By default, the latest
        file: Option<PathBuf>,
        #[command(flatten)]
        live: LiveArgs,
    },
    /// Go on live from a point of any log, in a new file
    Fork {
        file: PathBuf,
        /// The id of a call, a code block or a response, or prompt:N
        #[arg(long, value_name = "ID")]
        at: String,
        /// A message to send from there; at a prompt, it replaces that prompt
        prompt: Option<String>,
        #[command(flatten)]
        live: LiveArgs,
    },
    /// Inspect or replay a log
    Open(OpenArgs),
    /// Inspect and edit your own program's traffic
    Proxy(ProxyArgs),
    /// Play a log back as a loopback API, for keyless tests
    Serve(ServeArgs),
    /// Print the calls as a tree under their code
    Calls {
        file: PathBuf,
        /// One JSON object per line
        #[arg(long)]
        json: bool,
    },
    /// Print tokens, cost, calls, errors and time
    Stats {
        file: PathBuf,
        /// One JSON object
        #[arg(long)]
        json: bool,
    },
    /// Say why the API refuses, or would refuse, a conversation
    Check {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// One JSON object per line
        #[arg(long)]
        json: bool,
    },
    /// Search decoded text, code, inputs and results
    Grep(GrepArgs),
    /// Run a log's code locally, in a sandbox, on its recorded results
    Rerun(RerunArgs),
    /// Write a report, a replayable copy, or a request that continues the log
    Export(ExportArgs),
    /// List the configured tools, their rules and their problems
    Tools(ToolsArgs),
    /// Write a working ./callscope.toml
    Init,
    /// Print shell completions
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
}

#[derive(Args, Default)]
pub struct OpenArgs {
    /// A log to inspect or replay; - is standard input
    pub file: Option<PathBuf>,
    /// Keep reading as the file grows
    #[arg(long, requires = "file")]
    pub follow: bool,
    /// Play it from the start
    #[arg(long, requires = "file", conflicts_with = "follow")]
    pub play: bool,
    /// Read this config, after your own
    #[arg(long, requires = "file", value_name = "FILE")]
    pub config: Option<PathBuf>,
}

#[derive(Args, Default)]
pub struct ConfigArgs {
    /// Read this config, after your own
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Add the servers of a .mcp.json
    #[arg(long, value_name = "FILE")]
    pub mcp_config: Option<PathBuf>,
}

#[derive(Args, Default)]
pub struct SaveArgs {
    /// Where to save the session
    #[arg(long, value_name = "FILE")]
    pub session: Option<PathBuf>,
    /// Save nothing
    #[arg(long, conflicts_with = "session")]
    pub no_save: bool,
}

#[derive(Args, Default)]
pub struct LiveArgs {
    #[command(flatten)]
    pub files: ConfigArgs,
    /// Use this model, whatever the config or the log says
    #[arg(long)]
    pub model: Option<String>,
    #[command(flatten)]
    pub save: SaveArgs,
    /// No screen: rules decide, and the final answer goes to stdout
    #[arg(long)]
    pub headless: bool,
}

#[derive(Args, Default)]
pub struct DemoArgs {
    /// Put the real model behind the same tools
    #[arg(long)]
    pub live: bool,
    /// The model for --live
    #[arg(long, requires = "live")]
    pub model: Option<String>,
    #[command(flatten)]
    pub save: SaveArgs,
}

#[derive(Args)]
pub struct ProxyArgs {
    /// By default 7341, or with a COMMAND any free one
    #[arg(long)]
    pub port: Option<u16>,
    /// By default ANTHROPIC_BASE_URL, else the API
    #[arg(long, value_name = "URL")]
    pub upstream: Option<String>,
    /// Read this config, after your own
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    pub save: SaveArgs,
    /// No screen: rules decide, and what would ask is refused
    #[arg(long)]
    pub headless: bool,
    /// Only watch: no gates
    #[arg(long)]
    pub record: bool,
    /// The program to start, with ANTHROPIC_BASE_URL set
    #[arg(last = true)]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct ServeArgs {
    pub file: PathBuf,
    /// By default, any free one
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    pub port: u16,
    /// How closely requests must follow the recording
    #[arg(long = "match", value_enum, default_value = "ids", value_name = "HOW")]
    pub matching: Matching,
    /// The program to test, with ANTHROPIC_BASE_URL set
    #[arg(last = true)]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct GrepArgs {
    /// A regular expression
    pub pattern: String,
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Match in any case
    #[arg(short, long)]
    pub ignore_case: bool,
    /// Take the pattern as plain text
    #[arg(short = 'F', long)]
    pub fixed_strings: bool,
    /// One JSON object per line
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct RerunArgs {
    pub file: PathBuf,
    /// Give this call another result
    #[arg(long, value_name = "CALL_ID=TEXT")]
    pub set: Vec<String>,
    /// Read `python` from this config
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// One JSON object per code block
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Md,
    Html,
    Session,
    Request,
}

#[derive(Args)]
pub struct ExportArgs {
    pub file: PathBuf,
    /// By default html or md, if the output file's name ends so, and md with --only
    #[arg(long, value_enum)]
    pub format: Option<Format>,
    /// Write here, and not to stdout
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Export only this call, or this code block with its calls
    #[arg(long, value_name = "CALL_ID")]
    pub only: Option<String>,
    /// Keep keys, tokens, and text that was withheld or edited away
    #[arg(long)]
    pub no_redact: bool,
}

#[derive(Args)]
pub struct ToolsArgs {
    #[command(flatten)]
    pub files: ConfigArgs,
    /// Show what the rules would have done to this log's calls
    #[arg(long, value_name = "FILE")]
    pub against: Option<PathBuf>,
    /// One JSON object per line
    #[arg(long)]
    pub json: bool,
}

impl ValueEnum for Matching {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Ids, Self::Exact]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Self::Ids => PossibleValue::new("ids").help("A request must answer the same calls as in the recording"),
            Self::Exact => PossibleValue::new("exact").help("And with the same results"),
        })
    }
}
