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

/// The signals that ask us to end.
pub struct Signals {
    #[cfg(unix)]
    listeners: Vec<(u8, tokio::signal::unix::Signal)>,
}

impl Signals {
    pub const INTERRUPT: u8 = 2;

    #[cfg(unix)]
    pub fn listen() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        let kinds = [SignalKind::hangup(), SignalKind::interrupt(), SignalKind::quit(), SignalKind::terminate()];
        // A limit on file size then fails a write, as a full disk does, and does not kill us.
        drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
        Ok(Self {
            listeners: kinds
                .into_iter()
                .map(|kind| Ok((kind.as_raw_value() as u8, signal(kind)?)))
                .collect::<io::Result<_>>()?,
        })
    }

    #[cfg(not(unix))]
    pub fn listen() -> io::Result<Self> {
        Ok(Self {})
    }

    /// The number of the next one.
    pub async fn next(&mut self) -> u8 {
        #[cfg(unix)]
        return std::future::poll_fn(|context| {
            let came = self
                .listeners
                .iter_mut()
                .find_map(|(number, listener)| listener.poll_recv(context).is_ready().then_some(*number));
            came.map_or(std::task::Poll::Pending, std::task::Poll::Ready)
        })
        .await;
        #[cfg(not(unix))]
        return tokio::signal::ctrl_c().await.map_or(0, |()| Self::INTERRUPT);
    }
}
