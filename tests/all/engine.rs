//! Event scripts for the gates. The rig checks every request that any of them causes.

use std::time::Duration;

use callscope::{
    engine::{ApiNews, Command, Decision, Input, MAIN, Shown},
    runtime::Handle,
    session::{AskReason, Breakpoint, Cause, Decider, Ending, Event, Failure, Grant, Limit, Phase, Stage},
    wire::{ApiError, Json, Settings, ToolResult},
};
use serde_json::{Value, json};

use crate::support::{
    rig::{ALLOW_ALL, Rig},
    *,
};

const SOURCE: &str = "for order in orders:\n    await refund({'order': order})\n";
const TIMEOUT: &str = "TimeoutError: Calling tool ['refund'] timed out (no response after 270s).";

pub fn refund(code: &str, id: &str, order: &str) -> Value {
    from_code(code, id, "refund", json!({"order": order}))
}

/// Code that has paused on a refund for each of these orders, whose ids are the orders too.
pub fn paused(config: &str, orders: &[&str]) -> Rig {
    let mut rig = Rig::new(config);
    rig.reply(
        &[code("s", SOURCE)]
            .into_iter()
            .chain(orders.iter().map(|order| refund("s", order, order)))
            .collect::<Vec<_>>(),
    );
    rig
}

fn refused(status: u16, should_retry: Option<bool>, retry_after: Option<Duration>) -> ApiNews {
    ApiNews::Refused {
        status,
        error: ApiError { kind: "some_error".into(), message: "no".into() },
        should_retry,
        retry_after,
    }
}

fn deny(reason: &str) -> Decision {
    Decision::Refuse { reason: reason.into() }
}

#[test]
fn nothing_runs_or_goes_before_its_own_approval() {
    let mut rig = paused("", &["a", "b"]);
    rig.wait(1000.0);
    assert_eq!((rig.ran.len(), rig.requests.len()), (0, 1), "time approves nothing");
    let mut rig = paused("", &["a", "b"]);
    rig.approve("b").finish("b", "2").approve("b");
    assert_eq!((rig.ran_ids(), rig.requests.len(), rig.stage("a")), (vec!["b"], 1, Stage::AskRun));
    rig.approve("a").finish("a", "1");
    assert_eq!(rig.requests.len(), 1);
    rig.approve("a");
    assert_eq!(rig.last_sent(), json!([result("a", "1"), result("b", "2")]));
    assert_eq!(rig.last_request()["container"], "container_0123456");
}

#[test]
fn a_decision_binds_to_what_was_shown() {
    let mut rig = paused("", &["a"]);
    let shown = Shown::from(rig.gate("a"));
    rig.decide("a", Decision::EditInput(r#"{"order": "z"}"#.into())).unwrap();
    assert!(rig.command(Command::Decide(vec![shown], Decision::Approve { and_send: true })).is_err());
    assert!(rig.ran.is_empty());
}

#[test]
fn an_edit_is_sent_exactly_and_can_be_undone() {
    let mut rig = paused("", &["a"]);
    rig.approve("a").finish("a", "original");
    rig.decide("a", Decision::WriteResult(ToolResult::error("first"))).unwrap();
    rig.decide("a", Decision::Restore).unwrap();
    assert_eq!(rig.gate("a").result(), Some(&ToolResult::ok("original")));
    rig.decide("a", Decision::WriteResult(ToolResult::ok(" 가\r\n"))).unwrap();
    assert_eq!(rig.requests.len(), 1, "a saved edit still waits");
    assert_eq!(rig.approve("a").last_sent(), json!([result("a", " 가\r\n")]));
}

#[test]
fn edited_input_is_reported_to_the_model_but_not_to_code_and_history_keeps_the_call() {
    let mut rig = Rig::new("");
    rig.reply(&[direct("d", "refund", json!({"order": "x"})), code("s", SOURCE), refund("s", "a", "x")]);
    for id in ["d", "a"] {
        rig.decide(id, Decision::EditInput(r#"{"order": "y"}"#.into())).unwrap();
        rig.approve(id).finish(id, "ok").approve(id);
    }
    assert!(rig.ran.iter().all(|(_, input)| input == r#"{"order":"y"}"#));
    has(rig.last_sent()[0]["content"].as_str().unwrap(), r#"ran with: {"order":"y"}"#);
    assert_eq!(rig.last_sent()[1]["content"], "ok");
    assert_eq!(rig.last_request()["messages"][1]["content"][0]["input"]["order"], "x");
}

#[test]
fn rules_apply_again_after_an_edit_and_outrank_grants() {
    let mut rig = paused(
        "rules = [{tool = 'refund', input = {order = 'VIP*'}, run = 'deny', reason = 'Ask a manager.'}]",
        &["a"],
    );
    has(&rig.decide("a", Decision::EditInput(r#"{"order": "VIP"}"#.into())).unwrap_err().0, "rule 1");
    has(&rig.decide("a", Decision::EditInput(r#"{"order": 1}"#.into())).unwrap_err().0, "Invalid input");
    rig.command(Command::Grant(Grant { tool: "refund".into(), code: None, and_send: true })).unwrap();
    rig.finish("a", "ok").reply(&[refund("s", "v", "VIP")]);
    assert_eq!(rig.ran_ids(), ["a"]);
    assert_eq!(
        rig.last_sent(),
        json!([{"type": "tool_result", "tool_use_id": "v", "content": "Ask a manager.", "is_error": true}])
    );
    assert_eq!(rig.gate("v").send_by, Some(Decider::Rule("rule 1 (refund)".into())));
}

#[test]
fn a_send_rule_withholds() {
    let mut rig = paused("default.run = 'allow'\nrules = [{tool = 'refund', send = 'deny'}]", &["a"]);
    lacks(rig.finish("a", "secret").requests.last().unwrap(), "secret");
    assert_eq!(rig.last_sent()[0]["is_error"], true);
}

#[test]
fn stopping_code_denies_this_call_and_all_later_ones() {
    let mut rig = paused("", &["a", "b", "c"]);
    rig.decide("b", Decision::StopCode { reason: String::new() }).unwrap();
    rig.approve("a").finish("a", "ok").approve("a").reply(&[refund("s", "d", "d")]);
    assert_eq!((rig.ran_ids(), rig.requests.len()), (vec!["a"], 3));
    rig.reply(&[output("s", "all done", "", 0), text("All refunded.")]);
    assert_eq!(rig.session.tally(rig.session.calls.indexes()).unwrap().to_string(), "ran 1, denied 3");
    has(&rig.session.draft_correction(MAIN).unwrap(), r#"refund({"order":"d"}) was denied"#);
}

#[test]
fn send_now_answers_every_call_once() {
    let mut rig = paused("", &["ready", "made", "running", "asking"]);
    rig.approve("ready")
        .finish("ready", "yes")
        .approve("ready")
        .approve("made")
        .finish("made", "secret")
        .approve("running");
    rig.command(Command::SendNow(MAIN)).unwrap();
    rig.finish("running", "late");
    let sent = rig.last_sent();
    for (n, part) in ["yes", "withheld", "may have taken effect", "not run"].into_iter().enumerate() {
        has(sent[n]["content"].as_str().unwrap(), part);
    }
    assert_eq!(rig.requests.len(), 2);
}

#[test]
fn a_grant_has_a_scope_yields_to_breakpoints_and_can_be_revoked() {
    let mut rig = paused("", &["a"]);
    rig.command(Command::Grant(Grant { tool: "refund".into(), code: Some("s".into()), and_send: false })).unwrap();
    assert_eq!(rig.finish("a", "ok").stage("a"), Stage::AskSend);
    rig.command(Command::ToggleBreakpoint(Breakpoint::Line { code: "s".into(), line: 2 })).unwrap();
    rig.approve("a").reply(&[refund("s", "b", "b")]);
    assert_eq!(rig.gate("b").why, Some(AskReason::Breakpoint));
    rig.approve("b").finish("b", "ok").approve("b").reply(&[
        output("s", "", "", 0),
        code("s2", SOURCE),
        refund("s2", "c", "c"),
    ]);
    assert_eq!((rig.stage("c"), rig.session.grants.len()), (Stage::AskRun, 0));
    rig.command(Command::Grant(Grant { tool: "query".into(), code: None, and_send: true })).unwrap();
    rig.command(Command::RevokeGrants).unwrap();
    assert_eq!((rig.stage("c"), rig.session.grants.len()), (Stage::AskRun, 0));
}

#[test]
fn a_call_that_ran_in_failed_code_asks_again_by_either_input() {
    for (stderr, status) in [(TIMEOUT, 0), ("KeyError", 1)] {
        let mut rig = paused("", &["a"]);
        rig.decide("a", Decision::EditInput(r#"{"order": "edited"}"#.into())).unwrap();
        rig.approve("a").finish("a", "paid").approve("a");
        rig.engine = rig::engine(ALLOW_ALL);
        rig.reply(&[
            output("s", "", stderr, status),
            code("s2", SOURCE),
            refund("s2", "b", "a"),
            refund("s2", "c", "edited"),
            refund("s2", "d", "new"),
        ]);
        assert_eq!(rig.ran_ids(), ["a", "d"]);
        assert_eq!(rig.gate("c").why, Some(AskReason::Repeat { of: "a".into() }));
        rig.decide("b", Decision::UseEarlier).unwrap();
        assert_eq!(&*rig.gate("b").result().unwrap().text, "paid");
    }
}

#[test]
fn the_same_call_after_code_that_ended_well_is_no_repeat() {
    let mut rig = paused(ALLOW_ALL, &["a"]);
    rig.finish("a", "ok").reply(&[output("s", "", "", 0), code("s2", SOURCE), refund("s2", "b", "a")]);
    assert_eq!(rig.ran_ids(), ["a", "b"]);
}

#[test]
fn starting_after_the_deadline_asks_once_more_and_sending_is_not_blocked() {
    let mut rig = paused("", &["a"]);
    rig.wait(271.0);
    assert_eq!(rig.approve("a").gate("a").why, Some(AskReason::Late));
    assert!(rig.ran.is_empty());
    assert_eq!(rig.approve("a").finish("a", "ok").approve("a").requests.len(), 2);
}

#[test]
fn only_the_operator_can_start_a_late_call_even_after_a_resume() {
    let mut rig = paused(&format!("limits.concurrency = 1\n{ALLOW_ALL}"), &["slow", "late"]);
    rig.wait(271.0);
    rig.finish("slow", "ok").note(Event::Resumed { trusted: true });
    rig.command(Command::Grant(Grant { tool: "refund".into(), code: None, and_send: true })).unwrap();
    assert_eq!((rig.ran_ids(), rig.gate("late").why.clone()), (vec!["slow"], Some(AskReason::Late)));
    assert_eq!(rig.approve("late").ran_ids(), ["slow", "late"]);
}

#[test]
fn text_waits_until_the_api_allows_it() {
    let mut rig = paused(ALLOW_ALL, &["a"]);
    rig.command(Command::Say("Also this.".into())).unwrap();
    lacks(rig.finish("a", "ok").requests.last().unwrap(), "Also this.");
    let search = json!({"type": "server_tool_use", "id": "w", "name": "web_search", "input": {}});
    rig.reply(&[output("s", "", "", 0), search, direct("d", "query", json!({}))]).finish("d", "ok");
    assert_eq!(rig.last_sent(), json!([result("d", "ok")]), "a server call is neither answered nor cut off");
    rig.reply(&[
        json!({"type": "web_search_tool_result", "tool_use_id": "w", "content": []}),
        direct("e", "query", json!({})),
    ])
    .finish("e", "ok");
    assert_eq!(rig.last_sent(), json!([text("Also this.")]));
}

#[test]
fn history_goes_back_as_it_came_less_empty_text() {
    let mut rig = Rig::new("");
    let content = [
        json!({"type": "thinking", "thinking": "", "signature": "x"}),
        json!({"z": 1, "type": "future"}),
        json!({"type": "server_tool_use", "id": "w", "name": "web_search", "input": {}}),
    ];
    rig.reply_stopping(&[&[text("")], &content[..]].concat(), "pause_turn");
    assert_eq!(rig.last_sent().to_string(), json!(content).to_string());
    assert!(rig.requests[1].starts_with(rig.requests[0].trim_end_matches("]}")), "history is append-only");
}

#[test]
fn a_cut_or_reused_call_runs_nothing_and_stays_out_of_history() {
    for stop in ["max_tokens", "refusal", "end_turn"] {
        let mut rig = Rig::new(ALLOW_ALL);
        rig.reply_stopping(&[direct("d", "query", json!({}))], stop);
        assert!(rig.ran.is_empty() && matches!(rig.phase(), Phase::Failed(_)));
        rig.command(Command::Say("Go on.".into())).unwrap();
        lacks(&rig.requests[1], "tool_use");
    }
    let mut rig = paused(ALLOW_ALL, &["a"]);
    rig.finish("a", "ok").reply(&[refund("s", "a", "a")]);
    assert_eq!(rig.ran_ids(), ["a"]);
}

#[test]
fn failures_are_retried_twice_and_no_decision_is_lost() {
    let mut rig = paused("", &["a"]);
    rig.decide("a", deny("no")).unwrap();
    rig.hear(refused(429, None, Some(Duration::from_secs(90))));
    rig.wait(89.0);
    assert_eq!(rig.requests.len(), 2);
    rig.wait(1.0);
    rig.hear(ApiNews::Failed(Failure::new(Cause::Interrupted, "cut")));
    rig.wait(1.0);
    rig.hear(refused(529, None, None));
    rig.wait(100.0);
    assert_eq!(rig.requests.len(), 4);
    rig.command(Command::Retry).unwrap();
    assert!(rig.requests[1..].iter().all(|body| *body == rig.requests[4]));
    for (status, should_retry, retried) in
        [(400, None, false), (400, Some(true), true), (500, Some(false), false), (408, None, true)]
    {
        let mut rig = Rig::new("");
        rig.hear(refused(status, should_retry, None));
        assert_eq!(matches!(rig.phase(), Phase::Retrying { .. }), retried, "{status}");
    }
    let mut rig = Rig::new("");
    rig.hear(refused(429, None, Some(Duration::from_secs(86_400))));
    has(&rig.session.failure(MAIN).unwrap().message, "a wait of 1440 minutes");
}

#[test]
fn refused_results_lead_back_to_before_the_code_with_the_results_kept() {
    let mut rig = paused(ALLOW_ALL, &["a"]);
    rig.finish("a", "paid").hear(ApiNews::Failed(Failure::new(Cause::Interrupted, "lost")));
    rig.wait(1.0);
    rig.hear(refused(400, None, None));
    rig.command(Command::GoBack).unwrap();
    assert_eq!(rig.requests.last(), rig.requests.first());
    rig.reply(&[code("s2", SOURCE), refund("s2", "b", "a")]).decide("b", Decision::UseEarlier).unwrap();
    assert_eq!(rig.approve("b").last_sent(), json!([result("b", "paid")]));
    assert_eq!(rig.ran_ids(), ["a"]);
}

#[test]
fn the_container_is_sent_until_the_operator_drops_it() {
    let mut rig = paused(ALLOW_ALL, &["a"]);
    rig.finish("a", "ok").reply(&[output("s", "", "", 0), text("Done.")]).wait(9999.0);
    rig.command(Command::Say("More.".into())).unwrap();
    assert!(rig.last_request()["container"].is_string());
    rig.hear(refused(500, Some(false), None));
    rig.command(Command::GoBack).unwrap();
    assert_eq!((rig.last_request().get("container"), rig.last_sent()), (None, json!([text("More.")])));
}

#[test]
fn cancelling_stops_tools_and_ignores_what_comes_late() {
    let mut rig = paused(&format!("limits.concurrency = 1\n{ALLOW_ALL}"), &["a", "b"]);
    assert_eq!(rig.ran_ids(), ["a"], "the second waits for its turn");
    rig.command(Command::Cancel).unwrap();
    assert_eq!((rig.finish("a", "late").stage("a"), rig.stage("b")), (Stage::AskSend, Stage::AskRun));
    let mut rig = Rig::new(ALLOW_ALL);
    rig.command(Command::Cancel).unwrap();
    assert!(rig.reply(&[direct("d", "query", json!({}))]).ran.is_empty());
}

#[test]
fn a_tool_with_no_back_end_is_answered_by_the_operator() {
    let mut rig = Rig::new(ALLOW_ALL);
    rig.reply(&[direct("d", "ask_manager", json!({}))]);
    assert!(rig.decide("d", Decision::Approve { and_send: true }).is_err());
    assert!(rig.decide("d", Decision::WriteResult(ToolResult::error(""))).is_err());
    rig.decide("d", Decision::WriteResult(ToolResult::ok(""))).unwrap();
    assert_eq!(rig.approve("d").last_sent(), json!([result("d", "")]));
}

#[test]
fn turn_and_cost_limits_pause_and_lose_nothing() {
    for (limits, limit) in [("model_turns = 2", Limit::ModelTurns), ("cost_usd = 0.005", Limit::Cost)] {
        let mut rig = paused(&format!("limits.{limits}\n{ALLOW_ALL}"), &["a"]);
        rig.finish("a", "ok").reply(&[refund("s", "b", "b")]).finish("b", "ok");
        assert_eq!(rig.requests.len(), 3, "a continuation is no model turn");
        rig.reply(&[output("s", "", "", 0), direct("d", "query", json!({}))]).finish("d", "kept");
        assert_eq!(rig.phase(), Phase::Held(limit));
        rig.command(Command::Retry).unwrap();
        assert_eq!(rig.last_sent(), json!([result("d", "kept")]));
    }
}

#[test]
fn call_limits_ask() {
    let mut rig = paused(&format!("limits.calls = 2\n{ALLOW_ALL}"), &["a", "b", "c", "d", "e"]);
    assert_eq!((rig.ran.len(), &rig.gate("c").why), (2, &Some(AskReason::Limit(Limit::Calls))));
    assert_eq!(rig.approve("c").ran_ids(), ["a", "b", "c", "d"]);

    let mut rig = Rig::new(ALLOW_ALL);
    ["1", "2", "3"].into_iter().for_each(|id| _ = rig.reply(&[direct(id, "query", json!({"n": 1}))]).finish(id, "ok"));
    assert_eq!((rig.ran.len(), &rig.gate("3").why), (2, &Some(AskReason::Limit(Limit::SameCall))));

    let mut rig = paused(&format!("limits.concurrency = 1\n{ALLOW_ALL}"), &["1", "2", "3", "4", "5", "6"]);
    for id in ["1", "2", "3", "4", "5"] {
        rig.input(Input::ToolFinished { call: id.into(), result: ToolResult::error("slow"), ending: Ending::TimedOut })
            .unwrap();
    }
    assert_eq!((rig.ran.len(), &rig.gate("6").why), (5, &Some(AskReason::Limit(Limit::Timeouts))));
}

#[test]
fn resuming_keeps_results_and_voids_approvals_and_grants() {
    let mut rig = paused("limits.concurrency = 1", &["done", "running", "cleared"]);
    rig.command(Command::Grant(Grant { tool: "refund".into(), code: None, and_send: true })).unwrap();
    rig.finish("done", "kept").note(Event::Resumed { trusted: true });
    assert_eq!(["done", "running", "cleared"].map(|id| rig.stage(id)), [Stage::Ready, Stage::AskRun, Stage::AskRun]);

    rig.engine = rig::engine(ALLOW_ALL);
    rig.note(Event::Resumed { trusted: false });
    assert_eq!(
        ["done", "running", "cleared"].map(|id| rig.gate(id).why.clone().unwrap()),
        [AskReason::ForeignLog, AskReason::OutcomeUnknown, AskReason::ForeignLog]
    );
    assert_eq!(rig.ran_ids(), ["done", "running"]);
}

#[test]
fn a_log_cannot_reopen_a_call_that_is_over() {
    let mut rig = paused(ALLOW_ALL, &["a"]);
    rig.finish("a", "paid").reply(&[output("s", "", "", 0), text("Done.")]);
    let approval = callscope::session::GateStep::RunApproved { by: Decider::Operator, and_send: true };
    rig.note(Event::Gate { call: "a".into(), step: approval.into() });
    assert_eq!(rig.ran_ids(), ["a"]);
}

#[test]
fn revoking_breaking_and_cancelling_reach_calls_that_wait_for_their_turn() {
    for command in
        [Command::RevokeGrants, Command::ToggleBreakpoint(Breakpoint::Tool("refund".into())), Command::Cancel]
    {
        let mut rig = paused("limits.concurrency = 1", &["a", "b"]);
        rig.command(Command::Grant(Grant { tool: "refund".into(), code: None, and_send: true })).unwrap();
        rig.command(command.clone()).unwrap();
        assert_eq!(rig.finish("a", "ok").stage("b"), Stage::AskRun, "{command:?}");
        if command == Command::Cancel {
            rig.engine = rig::engine(ALLOW_ALL);
            rig.note(Event::Resumed { trusted: true });
        }
        assert_eq!(rig.ran_ids(), ["a"]);
    }
}

#[test]
fn cancelling_ends_grants_and_the_draft_outlasts_a_turn_without_calls() {
    let mut rig = paused("", &["a"]);
    rig.command(Command::Grant(Grant { tool: "refund".into(), code: None, and_send: true })).unwrap();
    rig.command(Command::Cancel).unwrap();
    rig.command(Command::Say("Stop.".into())).unwrap();
    rig.approve("a").reply(&[refund("s", "b", "b")]).decide("b", deny("")).unwrap();
    rig.reply(&[output("s", "", "", 0), text("Done.")]).reply(&[text("Stopped.")]);
    assert_eq!(
        rig.session.tally(rig.session.calls.indexes()).unwrap().to_string(),
        "ran 0, outcome unknown 1, denied 1"
    );
    rig.command(Command::Say(rig.session.draft_correction(MAIN).unwrap())).unwrap();
    assert_eq!(rig.reply(&[text("Noted.")]).session.draft_correction(MAIN), None);
}

#[test]
fn endless_pausing_meets_the_turn_limit_and_an_unknown_stop_is_no_success() {
    let mut rig = Rig::new("limits.model_turns = 3");
    (0..3).for_each(|_| _ = rig.reply_stopping(&[text("Still at it.")], "pause_turn"));
    assert_eq!((rig.requests.len(), rig.phase()), (3, Phase::Held(Limit::ModelTurns)));
    rig.command(Command::Retry).unwrap();
    has(
        rig.reply_stopping(&[text("Half")], "brand_new").session.notices.rows().last().unwrap().text(),
        "stopped early",
    );
}

#[test]
fn a_server_call_from_code_nests_under_it_and_goes_back_with_its_caller() {
    let mut search = from_code("s", "w", "web_search", json!({}));
    search["type"] = "server_tool_use".into();
    let found =
        json!({"type": "web_search_tool_result", "tool_use_id": "w", "content": [], "caller": search["caller"]});
    let content = [code("s", SOURCE), search, found, refund("s", "a", "a")];
    let mut rig = Rig::new(ALLOW_ALL);
    rig.reply(&content).finish("a", "ok");
    assert_eq!(rig.session.children(rig.session.find_call(&"s".into()).unwrap()).len(), 2);
    assert_eq!((rig.ran_ids(), &rig.last_request()["messages"][1]["content"]), (vec!["a"], &json!(content)));
}

#[test]
fn the_container_goes_with_every_continuation_whatever_tools_are_declared() {
    let mut rig = Rig::new(ALLOW_ALL);
    let body = json!({"model": "claude-sonnet-5-5", "tools": [{"type": "web_search_20260209", "name": "web_search"}]});
    rig.note(Event::Settings(Settings { body: (&*Json::of(&body)).into(), ..Settings::default() }.into()));
    let mut search = from_code("s", "w", "web_search", json!({}));
    search["type"] = "server_tool_use".into();
    rig.reply_stopping(&[code("s", ""), search], "pause_turn");
    assert_eq!((rig.requests.len(), &rig.last_request()["container"]), (2, &json!("container_0123456")));
}

#[test]
fn what_the_operator_does_meanwhile_and_empty_text_stay_out_of_the_request() {
    let request_after = |events: Vec<Event>| {
        let mut rig = Rig::new("");
        rig.reply(&[text(""), code("s", SOURCE), refund("s", "a", "a")]);
        events.into_iter().for_each(|event| rig.note(event));
        has(
            &serde_json::to_string(
                &rig.journal[1..].iter().filter(|record| matches!(record.event, Event::Message(_))).collect::<Vec<_>>(),
            )
            .unwrap(),
            r#""text":"""#,
        );
        rig.approve("a").finish("a", "ok").approve("a").requests.pop().unwrap()
    };
    let asides = vec![
        Event::Note { text: "A note.".into() },
        Event::Granted(Grant { tool: "query".into(), code: None, and_send: true }),
        Event::Breakpoint { at: Breakpoint::Tool("query".into()), on: true },
    ];
    assert_eq!(request_after(asides), request_after(Vec::new()));
    lacks(&request_after(Vec::new()), r#""text":"""#);
}
