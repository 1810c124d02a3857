//! A program in a pseudo-terminal, and what that terminal shows.

use std::{
    io::{Read, Write},
    process::Command,
    sync::mpsc::{Receiver, channel},
    time::{Duration, Instant},
};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

pub struct Term {
    pub parser: vt100::Parser,
    /// Every byte that the program has written.
    pub written: Vec<u8>,
    pub child: Box<dyn Child + Send + Sync>,
    output: Receiver<Vec<u8>>,
    input: Box<dyn Write + Send>,
    master: Box<dyn MasterPty + Send>,
}

impl Term {
    pub fn start(command: &Command, cols: u16, rows: u16) -> Self {
        let pair = native_pty_system().openpty(PtySize { rows, cols, pixel_width: 0, pixel_height: 0 }).unwrap();
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.env_clear();
        command
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?)))
            .for_each(|(name, value)| builder.env(name, value));
        builder.cwd(command.get_current_dir().unwrap());
        let child = pair.slave.spawn_command(builder).unwrap();
        let (mut reader, (sender, output)) = (pair.master.try_clone_reader().unwrap(), channel());
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while reader.read(&mut buffer).is_ok_and(|read| read > 0 && sender.send(buffer[..read].to_vec()).is_ok()) {}
        });
        let input = pair.master.take_writer().unwrap();
        Self {
            parser: vt100::Parser::new(rows.try_into().unwrap(), cols.try_into().unwrap(), 0),
            written: Vec::new(),
            child,
            output,
            input,
            master: pair.master,
        }
    }

    pub fn send(&mut self, bytes: &str) -> &mut Self {
        self.input.write_all(bytes.as_bytes()).unwrap();
        self
    }

    /// Which no escape sequence shows.
    pub fn is_raw(&self) -> bool {
        #[cfg(unix)]
        return !self.master.get_termios().unwrap().local_flags.iter_names().any(|(name, _)| name == "ICANON");
        #[cfg(not(unix))]
        false
    }

    pub fn screen(&self) -> String {
        self.parser.screen().contents()
    }

    /// Takes in what the program writes within this time. Returns whether there was anything.
    pub fn read(&mut self, patience: Duration) -> bool {
        let Ok(first) = self.output.recv_timeout(patience) else { return false };
        for bytes in [first].into_iter().chain(self.output.try_iter()) {
            self.parser.process(&bytes);
            self.written.extend(bytes);
        }
        true
    }

    #[track_caller]
    pub fn wait_until(&mut self, what: &str, shown: impl Fn(&str) -> bool) -> &mut Self {
        let limit = Instant::now() + Duration::from_secs(30);
        while !shown(&self.screen()) {
            assert!(
                self.read(limit.saturating_duration_since(Instant::now())),
                "the screen never showed {what}:\n{}",
                self.screen()
            );
        }
        self
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> &mut Self {
        self.wait_until(text, |screen| screen.contains(text))
    }

    /// Presses a key at a gate once it is armed, and waits for that gate to go.
    #[track_caller]
    pub fn at_gate(&mut self, question: &str, key: &str) -> &mut Self {
        let armed = format!("{question} ●");
        self.wait_for(&armed);
        // Keys that come faster than a hand can press them count as a paste.
        std::thread::sleep(Duration::from_millis(50));
        self.send(key).wait_until("the next step", |screen| !screen.contains(&armed))
    }

    #[track_caller]
    pub fn pass_gates(&mut self, tool: &str) -> &mut Self {
        self.at_gate(&format!("{tool} · may it run?"), "a").at_gate(&format!("{tool} · send this result?"), "a")
    }

    pub fn exit_code(&mut self) -> u32 {
        while self.read(Duration::from_secs(60)) {}
        self.child.wait().unwrap().exit_code()
    }
}

impl Drop for Term {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
