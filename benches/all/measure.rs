//! Clocks and counters. CPU and memory come from `getrusage`, GNU `time` and `/proc`, so this needs Linux.

use std::{
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use crate::support::{home::Home, pty::Term};

pub fn ms(time: Duration) -> String {
    format!("{:.*} ms", if time.as_millis() < 10 { 2 } else { 0 }, time.as_secs_f64() * 1000.0)
}

pub fn row(what: &str, figure: impl std::fmt::Display) {
    println!("{what:<52} {figure}");
}

pub fn percentile(mut times: Vec<Duration>, percent: usize) -> Duration {
    times.sort();
    times[(times.len() - 1) * percent / 100]
}

pub fn median(runs: usize, once: impl FnMut() -> Duration) -> Duration {
    percentile(std::iter::repeat_with(once).take(runs).collect(), 50)
}

pub fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

pub fn is_installed(program: &str) -> bool {
    let found =
        Command::new("sh").args(["-c", "command -v \"$0\"", program]).stdout(Stdio::null()).status().unwrap().success();
    if !found {
        row(program, "not installed, so left out");
    }
    found
}

pub struct Usage {
    pub wall: Duration,
    pub cpu: Duration,
    pub megabytes: u64,
}

/// GNU `time` would round it down to 10 ms.
fn cpu_of_children() -> Duration {
    cpu_used(libc::RUSAGE_CHILDREN)
}

pub fn cpu_used(by: libc::c_int) -> Duration {
    // SAFETY: all zeroes are a valid `rusage`, and the call only writes to it.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(by, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime]
        .iter()
        .map(|time| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000))
        .sum()
}

/// The run with the median wall time. Status 1 is allowed: it is how `grep` and `check` answer.
pub fn usage(home: &Home, runs: usize, command: &[&str]) -> Usage {
    let once = || {
        let mut timer = home.program("time", &[&["-o", "usage", "-qf", "%M"], command].concat());
        let before = cpu_of_children();
        let wall = timed(|| {
            assert!(
                timer.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap().code() < Some(2),
                "{command:?} failed"
            )
        });
        let kilobytes: u64 = home.read("usage").trim().parse().unwrap();
        Usage { wall, cpu: cpu_of_children() - before, megabytes: kilobytes * 1024 / 1_000_000 }
    };
    let mut all: Vec<_> = std::iter::repeat_with(once).take(runs).collect();
    all.sort_by_key(|usage| usage.wall);
    all.swap_remove(runs / 2)
}

/// Of all the threads that a running process has.
pub fn cpu_of(pid: u32) -> Duration {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let nanos = |thread: std::fs::DirEntry| {
        std::fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse::<u64>().ok()
    };
    Duration::from_nanos(threads.filter_map(nanos).sum())
}

/// `VmRSS` or `VmHWM`.
pub fn megabytes_of(pid: u32, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.split(field).nth(1).unwrap().split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1.024 / 1000.0
}

/// From launch, in a 160x50 terminal, until `text` is on screen.
pub fn first_screen(command: &Command, text: &str, runs: usize) -> Duration {
    median(runs, || {
        let start = Instant::now();
        let mut term = Term::start(command, 160, 50);
        term.wait_for(text);
        start.elapsed()
    })
}

/// From each key until the screen has changed.
pub fn key_times<'a>(term: &mut Term, keys: impl Iterator<Item = &'a str>) -> Vec<Duration> {
    let press = |key| {
        while term.read(Duration::from_millis(3)) {}
        timed(|| assert!(term.send(key).read(Duration::from_secs(60))))
    };
    keys.map(press).collect()
}
