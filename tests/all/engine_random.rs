//! Random interleavings of responses, decisions, tool endings, cancels, restarts and time.
//! The rig fails on any request that the API would refuse.

use std::collections::{HashMap, HashSet};

use callscope::{
    engine::{ApiNews, Command, Decision, Input, MAIN},
    logs::{Header, encode_record},
    runtime::Handle,
    session::{Cause, Ending, Event, Failure, Origin, Phase, Stage},
    wire::ToolResult,
};
use fastrand::Rng;
use serde_json::json;

use crate::support::{rig::Rig, *};

fn answer(rig: &mut Rig, rng: &mut Rng) {
    let id = |rng: &mut Rng| format!("id{}", rng.u64(..));
    let tool = |rng: &mut Rng| ["refund", "query", "ask"][rng.usize(..3)];
    let open = rig.session.thread(MAIN).open_server_calls.last().map(|&code| rig.session.call_id(code).to_string());
    let mut content = Vec::new();
    let running = match open {
        Some(code) if rng.bool() => Some(code),
        open => {
            content.extend(open.map(|code| output(&code, "", "", rng.i32(0..2))));
            content.push(text(if rng.bool() { "" } else { "Hm." }));
            content.extend((0..rng.usize(..4) / 2).map(|_| direct(&id(rng), tool(rng), json!({"n": rng.u8(..3)}))));
            let new = rng.bool().then(|| id(rng));
            content.extend(new.iter().map(|id| code(id, "pass")));
            new
        }
    };
    for _ in 0..rng.usize(1..4) {
        content.extend(running.iter().map(|code| from_code(code, &id(rng), tool(rng), json!({"n": rng.u8(..3)}))));
    }
    match rng.u8(..10) {
        0 => rig.hear(ApiNews::Failed(Failure::new([Cause::Interrupted, Cause::Status(400)][rng.usize(..2)], "no"))),
        1 => _ = rig.reply_stopping(&content, "refusal"),
        _ => _ = rig.reply(&content),
    }
}

#[test]
fn only_valid_requests_are_built_and_every_run_had_its_approval() {
    let mut total_runs = 0;
    for seed in 0..300 {
        let (mut rng, mut rig) =
            (Rng::with_seed(seed), Rig::new("limits = {concurrency = 2, calls = 9, model_turns = 6}"));
        let mut approvals = HashMap::<String, usize>::new();
        for _ in 0..120 {
            let pending = &rig.session.thread(MAIN).pending;
            let call = rng.choice(pending).map(|&call| rig.session.call_id(call).to_string());
            let decisions = [
                Decision::Refuse { reason: String::new() },
                Decision::StopCode { reason: "no".into() },
                Decision::EditInput(r#"{"n": 1}"#.into()),
                Decision::WriteResult(ToolResult::ok("")),
                Decision::Restore,
                Decision::UseEarlier,
            ];
            let commands = [
                Command::Cancel,
                Command::Retry,
                Command::GoBack,
                Command::Say("More.".into()),
                Command::SendNow(MAIN),
            ];
            match (rng.u8(..20), call) {
                (0..6, _) if matches!(rig.phase(), Phase::Requesting { .. }) => answer(&mut rig, &mut rng),
                (0..10, Some(id)) => {
                    let at_run_gate = rig.stage(&id) == Stage::AskRun;
                    let approved = rig.decide(&id, Decision::Approve { and_send: rng.bool() }).is_ok();
                    *approvals.entry(id).or_default() += usize::from(approved && at_run_gate);
                }
                (10..13, Some(id)) => {
                    let ending = [Ending::Returned, Ending::TimedOut, Ending::Interrupted][rng.usize(..3)];
                    rig.input(Input::ToolFinished { call: (&*id).into(), result: ToolResult::error(""), ending })
                        .unwrap();
                }
                (13..15, Some(id)) => _ = rig.decide(&id, rng.choice(decisions).unwrap()),
                (15, _) => rig.wait(f64::from(rng.u16(..400))),
                (16, _) => rig.note(Event::Resumed { trusted: rng.bool() }),
                _ => _ = rig.command(rng.choice(commands).unwrap()),
            }
        }
        for id in rig.ran_ids().into_iter().collect::<HashSet<_>>() {
            assert!(rig.ran_ids().iter().filter(|ran| **ran == id).count() <= approvals[id], "seed {seed}: {id}");
        }
        total_runs += rig.ran.len();

        let mut journal = Header::new(Origin::Run, None).encode();
        rig.journal.iter().for_each(|record| encode_record(record, &mut journal).unwrap());
        let reread = load(str::from_utf8(&journal).unwrap());
        let statuses = |session: &callscope::session::Session| {
            session.calls.indexes().map(|call| session.status(call)).collect::<Vec<_>>()
        };
        assert_eq!(
            (statuses(&reread), reread.thread(MAIN).phase),
            (statuses(&rig.session), rig.phase()),
            "seed {seed}"
        );
    }
    assert!(total_runs > 500, "the walk reaches the tools: {total_runs}");
}
