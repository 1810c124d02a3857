//! Input at and past the stated limits, read by the real binary under a cap on memory and CPU time.

use serde_json::json;

use crate::support::{
    home::{BINARY, Home, Ran},
    *,
};

/// A run that outgrows the caps dies of a signal, so it has none of our own statuses.
fn capped(home: &Home, args: &[&str]) -> Ran {
    let caps = "ulimit -d 1500000; ulimit -t 60; exec \"$0\" \"$@\"";
    Ran::of(home.program("sh", &["-c", caps, BINARY]).args(args))
}

fn sparse(start: &str, bytes: u64) -> Home {
    let home = Home::new();
    home.write("log", start);
    std::fs::File::options().write(true).open(home.path("log")).unwrap().set_len(bytes).unwrap();
    home
}

#[test]
fn a_document_past_its_limit_is_refused_unread() {
    for (start, limit) in [("[\n".to_owned(), "limit of 256 MiB"), ("interactions:\n".to_owned(), "limit of 32 MiB")] {
        has(&capped(&sparse(&start, 8 << 30), &["stats", "log"]).expect(2).stderr, limit);
    }
}

#[test]
fn a_line_past_the_limit_costs_only_itself() {
    let home = sparse(&lines(&[transcript_line(1, Some("m"), text("before"))]), 600 << 20);
    let mut file = std::fs::File::options().append(true).open(home.path("log")).unwrap();
    let after = lines(&[transcript_line(2, Some("n"), text("after"))]);
    std::io::Write::write_all(&mut file, format!("\n{after}").as_bytes()).unwrap();
    let ran = capped(&home, &["stats", "--json", "log"]).expect(0);
    has(&ran.stderr, "line 2: the line is over the limit of 512 MiB");
    assert_eq!(ran.json()[0]["responses"], 2);
}

#[test]
fn yaml_that_nests_or_multiplies_is_refused() {
    let aliases: String = (1..30).map(|n| format!("k{n}: &k{n} [*k{0}, *k{0}, *k{0}]\n", n - 1)).collect();
    let large = format!("k0: &k0 {}\nk1: [{}]", "x".repeat(1 << 20), "*k0, ".repeat(5000));
    for body in [format!("k0: &k0 [x]\n{aliases}"), large, format!("k: {}{}", "[".repeat(65), "]".repeat(65))] {
        let home = Home::new();
        has(
            &capped(home.write("log", format!("interactions: []\n{body}")), &["stats", "log"]).expect(2).stderr,
            "YAML",
        );
    }
}

#[test]
fn deep_json_and_deep_code_break_no_command() {
    let deep = format!("{}1{}", "[".repeat(20_000), "]".repeat(20_000));
    let said = [
        code("s", &format!("await q({deep})")),
        from_code("s", "t", "q", json!({"a": "DEEP"})),
        text(&">".repeat(20_000)),
    ];
    let log = json!([message("assistant", &said), message("user", &[result("t", &deep)])]).to_string();
    let home = Home::new();
    home.write("log", log.replace("\"DEEP\"", &deep));
    for command in
        ["calls", "stats", "check", "grep 1", "export --format md", "export --format html", "tools --against"]
    {
        let args: Vec<_> = command.split(' ').chain(["log"]).collect();
        assert_ne!(capped(&home, &args).expect(0).stdout, "", "{command}");
    }
}

#[test]
fn every_one_of_very_many_faults_is_listed() {
    let calls: Vec<_> = (0..20_000).map(|n| direct(&format!("t{n}"), "q", json!({}))).collect();
    let home = Home::new();
    home.write("log", json!([message("assistant", &calls), message("user", &[text("So?")])]).to_string());
    assert_eq!(capped(&home, &["check", "log"]).expect(1).stdout.lines().count(), calls.len());
    let unread = Ran::of(&mut home.program("sh", &["-c", "(\"$0\" check log; echo $? >&2) | head -n 1", BINARY]));
    assert_eq!(unread.stderr, "1\n", "the status holds when the output is cut short");
}
