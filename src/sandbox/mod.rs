//! Running Python on given results, in the user's own interpreter, confined by the operating system.
//!
//! A runner that is asked to be confined proves it before it takes any job, or does not start.

mod confine;
mod job;

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{Ipv4Addr, TcpListener},
    path::PathBuf,
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
};

pub use job::{Answer, Cell, End, Job, MadeCall, Run};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// In the order that they import each other.
const MODULES: [(&str, &str); 4] = [
    ("guards", include_str!("python/guards.py")),
    ("sets", include_str!("python/sets.py")),
    ("program", include_str!("python/program.py")),
    ("runner", include_str!("python/runner.py")),
];

/// An interpreter, behind whatever shim or link it was found through.
#[derive(Debug, Clone, Deserialize)]
pub struct Python {
    executable: PathBuf,
    /// Where its modules and shared libraries are.
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    paths: Vec<PathBuf>,
}

impl Python {
    /// The configured one, else 3.11, which the container runs, else any recent Python 3.
    pub fn find(configured: Option<&str>) -> Result<Self, String> {
        let probe = |name: &str| {
            let mut command = Command::new(name);
            crate::secrets::withhold_from(&mut command);
            let output =
                command.args(["-I", "-c", include_str!("python/probe.py")]).stdin(Stdio::null()).output().ok()?;
            serde_json::from_slice(&output.stdout).ok()
        };
        let names = configured.map_or(vec!["python3.11", "python3"], |name| vec![name]);
        names
            .iter()
            .copied()
            .find_map(probe)
            .ok_or_else(|| format!("no Python 3.9 or later was found as {}", names.join(" or ")))
    }
}

pub struct Runner {
    child: Child,
    jobs: ChildStdin,
    reports: BufReader<ChildStdout>,
}

impl Runner {
    /// For code from a model or a log.
    pub fn confined(python: &Python) -> Result<Self, String> {
        let start = || -> io::Result<_> {
            let (child, rules) = confine::spawn(python, Self::command(python))?;
            let mut runner = Self::greet(child, &rules)?;
            runner.self_test()?;
            Ok(runner)
        };
        start().map_err(|error| format!("Python cannot be confined here: {error}"))
    }

    /// Only for code that is our own.
    pub fn unconfined(python: &Python) -> Result<Self, String> {
        let start = || {
            let mut runner = Self::greet(Self::command(python).spawn()?, &confine::Rules::default())?;
            runner.ask(&json!({"attempt": "nothing"})).map(|_| runner)
        };
        start().map_err(|error| format!("the Python runner does not work here: {error}"))
    }

    fn command(python: &Python) -> Command {
        let mut command = Command::new(&python.executable);
        command.args(["-I", "-B", "-X", "utf8", "-W", "ignore", "-c", include_str!("python/boot.py")]);
        command
            .env_clear()
            .envs([("TZ", "UTC"), ("OPENBLAS_NUM_THREADS", "1")])
            .current_dir(std::path::MAIN_SEPARATOR_STR);
        // Out of the terminal's reach, and ended by the closing of its stdin.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(Stdio::null());
        // Opened now, because under Landlock it no longer can be.
        #[cfg(target_os = "linux")]
        std::fs::OpenOptions::new().write(true).open("/dev/null").into_iter().for_each(|null| _ = command.stderr(null));
        command
    }

    fn greet(mut child: Child, rules: &confine::Rules) -> io::Result<Self> {
        let (jobs, reports) =
            child.stdin.take().zip(child.stdout.take()).ok_or_else(|| io::Error::other("no pipes"))?;
        let mut runner = Self { child, jobs, reports: BufReader::new(reports) };
        runner.write(&json!({"modules": MODULES, "setup": rules}))?;
        Ok(runner)
    }

    fn self_test(&mut self) -> io::Result<()> {
        let (scratch, listener) = (tempfile::NamedTempFile::new()?, TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?);
        let port = listener.local_addr()?.port();
        let mut attempt = |attempt| {
            self.ask(&json!({"attempt": attempt, "path": scratch.path(), "port": port}))
                .map(|mut runs| runs.remove(0).end)
        };
        if let End::Unsupported { reason } = attempt("nothing")? {
            return Err(io::Error::other(reason));
        }
        for escape in ["read", "write", "connect", "spawn"] {
            if !matches!(attempt(escape)?, End::Unsupported { .. }) {
                return Err(io::Error::other(format!("the self-test was able to {escape}")));
            }
        }
        Ok(())
    }

    /// A run for each cell that was reached, so at least one. Blocks for five seconds at most.
    pub fn run(&mut self, job: &Job) -> Vec<Run> {
        self.ask(job).unwrap_or_else(|error| vec![Run::unsupported(format!("the Python runner failed ({error})"))])
    }

    fn write(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.jobs.write_all((serde_json::to_string(message)? + "\n").as_bytes())
    }

    fn ask(&mut self, job: &impl Serialize) -> io::Result<Vec<Run>> {
        self.write(job)?;
        let mut report = Vec::new();
        match self.reports.read_until(b'\n', &mut report)? {
            0 => Err(io::Error::other("Python exited")),
            _ => Ok(serde_json::from_slice(&report)?),
        }
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        // It is idle between jobs, so there is nothing to wait for and no failure to act on.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
