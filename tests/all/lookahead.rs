//! The sandbox, and what a preview may claim.

use callscope::{
    demo::BUNDLED,
    engine::{Command, Input, MAIN},
    runtime::{Preview, Question, WhatIf},
    sandbox::{End, Runner},
};
use serde_json::{Value, json};

use crate::support::{api::PYTHON, home::Home, *};

fn runner() -> Runner {
    Runner::confined(&PYTHON).unwrap()
}

/// The preview of the last code block among these messages.
fn preview_of(runner: &mut Runner, messages: &[Value]) -> Preview {
    let tools = json!([{"name": "query", "allowed_callers": ["code_execution_20260120"]}]);
    let session = load(&json!({"tools": tools, "messages": messages}).to_string());
    let code = session.calls.indexes().rfind(|&call| session.is_code(call)).unwrap();
    Question::new(&session, code, &WhatIf::default()).unwrap().answer(runner, &mut Default::default())
}

fn preview(runner: &mut Runner, source: &str) -> Preview {
    preview_of(runner, &[message("assistant", &[code("s", source)])])
}

fn caught(statement: &str) -> String {
    format!("try:\n    {statement}\nexcept BaseException:\n    print('caught')")
}

#[test]
fn a_file_a_listener_and_a_process_are_out_of_reach() {
    let (home, listener, mut runner) = (Home::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap(), runner());
    listener.set_nonblocking(true).unwrap();
    let (file, made, port) =
        (home.write("file", "private").path("file"), home.path("made"), listener.local_addr().unwrap().port());
    // While a module loads, the guards stand down, and only the operating system is in the way.
    let unguarded = "__caught__.__globals__['State'].importing = 1\n";
    for attempt in [
        format!("print(open({file:?}).read())"),
        format!("open({made:?}, 'w')"),
        format!("import socket; socket.create_connection(('127.0.0.1', {port}))"),
        format!("import subprocess; subprocess.run(['touch', {made:?}])"),
    ] {
        assert!(preview(&mut runner, &caught(&attempt)).refusal().is_some(), "{attempt}");
        let run = preview(&mut runner, &format!("{unguarded}{attempt}")).run;
        assert!(matches!(run.end, End::Unsupported { .. }) && run.stdout.is_empty(), "{attempt}: {run:?}");
    }
    assert!(!made.exists() && listener.accept().is_err());
}

#[test]
fn runaway_programs_cost_only_the_child() {
    let mut runner = runner();
    for (source, reason) in [
        ("while True: pass", "seconds"),
        (&*caught("x = bytearray(1 << 40)"), "memory"),
        ("import contextlib\nwith contextlib.suppress(Exception): bytearray(1 << 40)", "memory"),
        (
            "import asyncio\nasync def big(): bytearray(1 << 40)\nawait asyncio.gather(big(), return_exceptions=True)",
            "memory",
        ),
        ("while True: print('x' * 9999)", "too much output"),
    ] {
        has(preview(&mut runner, source).refusal().unwrap(), reason);
        assert_eq!(preview(&mut runner, "print(1)").run.stdout, "1\n");
    }
}

#[test]
fn what_differs_from_the_container_gets_no_preview_even_when_caught() {
    let mut runner = runner();
    for (statement, reason) in [
        ("import not_installed_anywhere", "not_installed_anywhere"),
        ("import os; os.path.exists('data.csv')", "files"),
        ("from datetime import datetime; datetime.now()", "clock"),
        ("import datetime; datetime.date.today()", "clock"),
        ("from time import time; time()", "clock"),
        ("import random; random.random() < 2", "randomness"),
        ("import uuid; uuid.uuid4()", "randomness"),
        ("list({'a', 'b'})", "order of a set"),
        ("print({'k': {'a': 1, 'b': 2}.keys() - []})", "order of a set"),
        ("max({'a', 'b'}, key=len)", "order of a set"),
        ("print(object())", "address"),
        ("hash('a')", "hash"),
        ("import asyncio; await asyncio.wait_for(query({}), 5)", "timing"),
        ("import threading; threading.Thread().start()", "threads"),
        ("json.dumps(1)", "json"),
        ("k = {'a': 1, 'b': 2, 'c': 3}.keys(); k -= {'a'}; print(k)", "order of a set"),
        (
            "import functools, operator; print(functools.reduce(operator.and_, [{'a': 1, 'b': 2}.keys()] * 2))",
            "order of a set",
        ),
        ("m = {'a': 8, 'b': 16}; list(set(m[k] for k in set(m)))", "order of a set"),
        ("m = {'a': 8, 'b': 16}; s = set(); s |= {m[k] for k in set(m)}; list(set(s))", "order of a set"),
        ("import pprint; pprint.pprint(set(range(30)))", "pretty-prints"),
        ("import sqlite3; sqlite3.connect(':memory:').execute('SELECT abs(random()) % 9')", "randomness"),
        ("import sqlite3; sqlite3.connect(':memory:').execute('SELECT datetime()')", "clock"),
        ("import sqlite3; sqlite3.connect(':memory:').execute(\"SELECT strftime('%d, %H')\")", "clock"),
        ("d = {'k': {'a': 1, 'b': 2, 'c': 3}.keys()}; d['k'] -= {'a'}; print(d)", "order of a set"),
        ("import sys; sys.stdout.buffer.write(b'x')", "buffer"),
        ("import sys; sys.stdout.reconfigure(encoding='latin-1')", "encoded"),
    ] {
        has(preview(&mut runner, &caught(statement)).refusal().unwrap_or(statement), reason);
    }
}

#[test]
fn what_is_the_same_everywhere_gets_one() {
    let mut runner = runner();
    let source = "import random\nrandom.seed(1)\ns = {'b', 'a'} | {'c'}\nprint(sorted(s), len(s), 'a' in s, {2, 1}, isinstance(s, set), random.randrange(100))\n1 / 0";
    let run = preview(&mut runner, source).run;
    assert_eq!(run.stdout, "['a', 'b', 'c'] 3 True {1, 2} True 17\n");
    assert_eq!(run.end, End::Raised { error: "ZeroDivisionError: division by zero".into(), line: Some(5) });
    let source = "import sys\nsys.stdout.reconfigure(encoding='UTF8')\nimport builtins\n\
        print(sys.stdout.encoding, max.__name__, any, {builtins.max: 'known'}[max], frozenset([1]), set([9, 1]))";
    assert_eq!(
        preview(&mut runner, source).run.stdout,
        "utf-8 max <built-in function any> known frozenset({1}) {9, 1}\n"
    );
    let source = "import copy, sqlite3, pprint\ncurrent_date = {'current_date': 5}\ncurrent_date['current_date'] -= len({}.keys())\n\
        print(list(set(n for n in [101, 150])), copy.deepcopy(max) is max, pprint.pformat(set()), current_date)";
    assert_eq!(preview(&mut runner, source).run.stdout, "[101, 150] True set() {'current_date': 5}\n");
}

#[test]
fn a_preview_settles_lines_carries_variables_and_must_match_the_record() {
    let mut runner = runner();
    let second = "if n == 1: await query({})\nif n == 2: await query({})";
    let blocks = |first, input| {
        [message(
            "assistant",
            &[code("s1", first), output("s1", "", "", 0), code("s2", second), from_code("s2", "t", "query", input)],
        )]
    };
    assert_eq!(preview_of(&mut runner, &blocks("n = 2", json!({}))).run.calls[0].line, Some(2));
    has(preview_of(&mut runner, &blocks("n = 2", json!({"other": 1}))).refusal().unwrap(), "other calls");
    has(preview_of(&mut runner, &blocks("import time; n = time.time()", json!({}))).refusal().unwrap(), "clock");
}

#[test]
fn a_block_does_without_lost_code_only_if_that_cannot_have_changed_it() {
    let mut runner = runner();
    let mut after = |lost: &str| {
        let lost = format!("import not_installed\n{lost}");
        let blocks = [code("s1", &lost), output("s1", "", "", 0), code("s2", "print(pow(3, 2))")];
        preview_of(&mut runner, &[message("assistant", &blocks)]).run.stdout
    };
    for lost in
        ["print(pow(1, 1))", "class A:\n  def pow(self): print = 1", "from string import *", "for id in []: pass"]
    {
        assert_eq!(after(lost), "9\n", "{lost}");
    }
    for lost in [
        "from math import pow",
        "from math import *",
        "def pow(a, b): pass",
        "a, pow = 1, max",
        "def f():\n  global pow",
    ] {
        assert_eq!(after(lost), "", "{lost}");
    }
}

#[test]
fn a_block_that_is_refused_after_others_is_tried_alone() {
    let hog = |id, name| code(id, &format!("{name} = bytes(1200 << 20)\nprint(1)"));
    let blocks = [hog("s1", "a"), output("s1", "1\n", "", 0), hog("s2", "b")];
    assert_eq!(preview_of(&mut runner(), &[message("assistant", &blocks)]).run.stdout, "1\n");
}

#[test]
fn variables_stay_behind_when_a_session_goes_back() {
    let mut rig = rig::Rig::new("");
    rig.reply(&[code("s1", "x = 'old'"), output("s1", "", "", 0), text("Done.")]);
    rig.note(callscope::session::Event::Rewound {
        to: rig.session.message_ids().remove(&rig.session.thread(MAIN).head.unwrap()),
    });
    rig.input(Input::Operator(Command::Say("On.".into()))).unwrap();
    let source = "try: x\nexcept NameError: x = 'fresh'\nprint(x)\nawait query({})";
    rig.reply(&[code("s2", source), from_code("s2", "t", "query", json!({}))]);
    let question = Question::new(&rig.session, rig.session.find_call(&"s2".into()).unwrap(), &WhatIf::default());
    lacks(&question.unwrap().answer(&mut runner(), &mut Default::default()).run.stdout, "old");
}

#[test]
fn a_changed_result_reaches_later_blocks_and_another_error_is_a_change() {
    let first = [code("s1", "n = int(await query({}))"), from_code("s1", "t", "query", json!({}))];
    let later = [output("s1", "", "", 0), code("s2", "print(n * 100)"), output("s2", "100\n", "", 0)];
    let last = [
        code("s3", "1 / (n - 1)\nn['key']"),
        output("s3", "", "ZeroDivisionError", 1),
        code("s4", "print(1)"),
        output("s4", "1\n", "", 0),
    ];
    let log = [
        message("assistant", &first),
        message("user", &[result("t", "1")]),
        message("assistant", &[&later[..], &last].concat()),
    ];
    let home = Home::new();
    let reports = home.write("log", lines(&log)).run(&["rerun", "--json", "log", "--set", "t=7"]).expect(0).json();
    let verdicts: Vec<_> = reports.iter().map(|report| report["verdict"].as_str().unwrap()).collect();
    assert_eq!(
        (verdicts, &reports[1]["stdout"]),
        (vec!["reproduced", "changed", "changed", "reproduced"], &json!("700\n"))
    );
}

#[test]
fn rerun_gives_each_verdict() {
    let home = Home::new();
    home.write("log", BUNDLED[0].1)
        .write("timeout", BUNDLED[2].1)
        .write("clock", reply(&[code("s", "import time; time.time()")], "tool_use").to_string());
    let calls = home.run(&["calls", "log", "--json"]).json();
    let rerun = |args: &[&str]| home.run(&[&["rerun", "--json"], args].concat()).expect(0).json().remove(0);
    let with = |result: &str| rerun(&["log", "--set", &format!("{}={result}", calls[2]["id"].as_str().unwrap())]);
    assert_eq!((&rerun(&["log"])["verdict"], &rerun(&["log"])["stdout"]), (&json!("reproduced"), &calls[0]["result"]));
    let verdicts =
        [with("[]"), with("oops"), with(r#"[{"id": "Z", "days_late": 9}]"#), rerun(&["clock"]), rerun(&["timeout"])];
    assert_eq!(
        verdicts.each_ref().map(|report| report["verdict"].as_str().unwrap()),
        ["changed", "changed", "needs-result", "unsupported", "reproduced"]
    );
    has(verdicts[1]["error"].as_str().unwrap(), "JSONDecodeError");
    home.write("c.toml", "python = 'no-such-python'");
    assert_eq!(rerun(&["log", "--config", "c.toml"])["verdict"], "unsupported");
}

#[test]
fn on_another_python_only_errors_that_every_version_has_are_believed() {
    let mut runner = runner();
    let mut on_another = |source: &str| {
        preview(&mut runner, &format!("__caught__.__globals__['State'].is_containers_python = False\n{source}"))
    };
    for statement in ["import asyncio; asyncio.Missing", "import datetime; datetime.date.fromisoformat('x')"] {
        has(on_another(statement).refusal().unwrap(), "the container has 3.11");
        has(on_another(&caught(statement)).refusal().unwrap(), "the container has 3.11");
    }
    for statement in ["import json; json.loads('denied')", "{}['key']", "raise ValueError('no')"] {
        assert!(matches!(on_another(statement).run.end, End::Raised { .. }), "{statement}");
    }
}
