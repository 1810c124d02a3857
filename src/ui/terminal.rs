//! Taking the terminal over, and giving it back however we end.

use std::{
    io::{self, BufWriter, Write},
    sync::{
        Once,
        atomic::{AtomicBool, Ordering},
    },
};

use crossterm::{cursor, event, execute, terminal};
use ratatui::backend::CrosstermBackend;

pub type Terminal = ratatui::Terminal<CrosstermBackend<BufWriter<io::Stdout>>>;

static TAKEN: AtomicBool = AtomicBool::new(false);

/// Clicks and the wheel, in the SGR encoding. crossterm's own command also reports every movement,
/// which would wake us for nothing.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1006h";

pub fn take() -> io::Result<Terminal> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let (report, screen_thread) = (std::panic::take_hook(), std::thread::current().id());
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            report(panic);
            // The screen must not go on drawing on a terminal that it no longer has.
            if std::thread::current().id() != screen_thread {
                std::process::exit(101);
            }
        }));
    });
    terminal::enable_raw_mode()?;
    TAKEN.store(true, Ordering::SeqCst);
    execute!(
        io::stdout(),
        terminal::EnterAlternateScreen,
        event::EnableBracketedPaste,
        crossterm::style::Print(MOUSE_ON)
    )?;
    ratatui::Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout())))
}

/// Each step is tried even if one fails, as they all do once the terminal has hung up.
pub fn give_back() {
    if TAKEN.swap(false, Ordering::SeqCst) {
        let _ = execute!(io::stdout(), event::DisableMouseCapture, event::DisableBracketedPaste);
        let _ = execute!(io::stdout(), terminal::LeaveAlternateScreen, cursor::Show);
        let _ = terminal::disable_raw_mode();
    }
}

/// The bell, and a desktop notification where the terminal has them. `text` is sanitised.
pub fn ring(text: &str) -> io::Result<()> {
    let mut out = io::stdout();
    write!(out, "\x07\x1b]9;{text}\x1b\\")?;
    out.flush()
}

/// Stops the process, as Ctrl-z does in a shell, and returns when it is continued.
pub fn suspend() -> io::Result<()> {
    #[cfg(unix)]
    rustix::process::kill_current_process_group(rustix::process::Signal::TSTP)?;
    Ok(())
}
