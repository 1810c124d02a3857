//! The real binary, killed or out of disk at many points of a session, and then resumed.

use std::{collections::HashSet, process::Stdio};

use crate::{
    live::{RESUME, RUN, home, shell_tool},
    support::{
        api::{Api, runs},
        home::{BINARY, Home, Ran},
        *,
    },
};

const CODE: &str = "import asyncio
await refund({'n': 1})
await asyncio.gather(refund({'n': 2}), refund({'n': 900}), refund({'n': 3}))
await refund({'n': 4})
await refund({'n': 100})";

fn config() -> String {
    let rules = "rules = [{tool = 'refund', input = {n = {lt = 100}}, run = 'allow'}, {tool = 'refund', input = {n = 900}, run = 'deny'}]";
    format!(
        "default.send = 'allow'\n{rules}\n{}",
        shell_tool("refund", "read input; echo $CALLSCOPE_CALL_ID $input >> runs; echo paid")
    )
}

fn journal_size(home: &Home) -> u64 {
    home.path("s.jsonl").metadata().map_or(0, |meta| meta.len())
}

fn whole_size(api: &Api) -> u64 {
    let home = home(api, &config());
    home.run(&RUN).expect(3);
    journal_size(&home)
}

/// Resumes, checks what ran, and returns whether the outcome of some call was unknown.
fn resume_and_check(home: &Home) -> bool {
    home.run(&["stats", "s.jsonl"]).expect(0);
    let resumed = home.run(&RESUME).expect(3);
    let (runs, session) = (home.read("runs"), load(&home.read("s.jsonl")));
    let runs: Vec<_> =
        runs.lines().filter_map(|line| line.split_once(' ')).filter(|(_, input)| !input.is_empty()).collect();
    let inputs: HashSet<_> = runs.iter().map(|(_, input)| *input).collect();
    assert_eq!(inputs.len(), runs.len(), "a tool ran twice: {runs:?}");
    assert!(!inputs.contains(r#"{"n":900}"#) && !inputs.contains(r#"{"n":100}"#), "a tool ran unapproved: {runs:?}");
    assert!(runs.iter().all(|(id, _)| session.gates.get(session.find_call(&(*id).into()).unwrap()).unwrap().started));
    let unknown = resumed.stderr.contains("outcome unknown");
    assert!(unknown || runs.len() == 4, "it did not go on: {}", resumed.stderr);
    unknown
}

#[test]
fn killed_at_200_points_no_tool_runs_twice_or_unapproved() {
    const POINTS: u64 = 200;
    const WORKERS: u64 = 4;
    let kill_some = |worker: u64| {
        let (api, mut rng) = (Api::playing(runs(CODE)), fastrand::Rng::with_seed(worker));
        let size = whole_size(&api);
        let kill_at = |point: &u64| {
            let home = home(&api, &config());
            let mut child = home.command(&RUN).stderr(Stdio::null()).spawn().unwrap();
            while journal_size(&home) <= size * point / POINTS && child.try_wait().unwrap().is_none() {
                std::thread::sleep(std::time::Duration::from_micros(200));
            }
            std::thread::sleep(std::time::Duration::from_micros(rng.u64(..4000)));
            child.kill().and_then(|()| child.wait()).unwrap();
            if rng.u8(..4) == 0 {
                home.write("s.jsonl", home.read("s.jsonl") + r#"{"at":"2027-01-02T10:00:00.000Z","event":{"ga"#);
            }
            resume_and_check(&home)
        };
        (worker..POINTS).step_by(WORKERS as usize).filter(kill_at).count()
    };
    let unknown: usize = std::thread::scope(|scope| {
        [0, 1, 2, 3]
            .map(|worker| scope.spawn(move || kill_some(worker)))
            .map(|worker| worker.join().unwrap())
            .iter()
            .sum()
    });
    assert!(unknown > 0, "some kills must fall inside a tool");
}

#[test]
fn a_lock_that_outlives_its_writer_for_a_moment_does_not_stop_a_resume() {
    let api = Api::playing(runs(CODE));
    let home = home(&api, &config());
    home.run(&RUN).expect(3);
    let lingering = std::fs::File::open(home.path("s.jsonl")).unwrap();
    lingering.lock().unwrap();
    let mut resume = home.command(&RESUME).stderr(Stdio::null()).spawn().unwrap();
    std::thread::sleep(std::time::Duration::from_millis(200));
    drop(lingering);
    assert_eq!(resume.wait().unwrap().code(), Some(3));
}

#[test]
fn with_a_full_disk_nothing_runs_unrecorded() {
    let api = Api::playing(runs(CODE));
    for blocks in 2..whole_size(&api) / 512 {
        let home = home(&api, &config());
        let limited = format!("ulimit -f {blocks}; exec \"$0\" \"$@\"");
        let ran = Ran::of(&mut home.program("sh", &[&["-c", &limited, BINARY], &RUN[..]].concat()));
        assert!(
            ran.status == 3 || (ran.status == 1 && ran.stderr.contains("Cannot save the session")),
            "{}",
            ran.stderr
        );
        resume_and_check(&home);
    }
}

#[test]
fn a_line_lost_in_the_middle_makes_every_pending_call_ask() {
    let api = Api::playing(runs(CODE));
    let home = home(&api, &config());
    home.run(&RUN).expect(3);
    let journal = home.read("s.jsonl");
    let until_first_result = &journal[..journal.find("\"finished\"").unwrap()];
    home.write(
        "s.jsonl",
        until_first_result.replace("\"started\"", "\"sta") + "\n" + r#"{"event":{"note":{"text":"later"}}}"#,
    )
    .write("runs", "");
    has(&home.run(&RESUME).expect(3).stderr, "damaged");
    assert_eq!(home.read("runs"), "");
}
