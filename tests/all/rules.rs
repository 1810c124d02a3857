use callscope::{
    engine::{GateKind, Verdict},
    wire::Json,
};

use crate::support::rig::engine;

#[track_caller]
fn check(config: &str, cases: &[(&str, &str)]) {
    let engine = engine(config);
    for (input, expected) in cases {
        let got = match engine.verdict(GateKind::Run, "refund", &Json::parse(input).unwrap()) {
            Verdict::Allow(_) => "allow",
            Verdict::Ask(_) => "ask",
            Verdict::Deny(..) => "deny",
        };
        assert_eq!(got, *expected, "{input}");
    }
}

#[test]
fn the_strictest_rule_wins_and_doubt_never_allows() {
    check(
        "rules = [{tool = 'refund', input = {amount = {lt = 50000}}, run = 'allow'}, {tool = 'ref*', input = {order = 'VIP-*'}, run = 'deny'}]",
        &[
            (r#"{"order":"A","amount":49999}"#, "allow"),
            (r#"{"order":"A","amount":50000}"#, "ask"),
            (r#"{"order":"A","amount":"1"}"#, "ask"),
            (r#"{"order":"A","amount":49999.9999999999999999}"#, "ask"),
            (r#"{"amount":1}"#, "ask"),
            (r#"{"order":"VIP-1","amount":1}"#, "deny"),
            (r#"{"order":"  vip-1\n","amount":1}"#, "deny"),
        ],
    );
}

#[test]
fn an_allow_matches_to_the_letter_and_never_climbs() {
    let cases = [
        (r#"{"path":"/srv/a/b"}"#, "allow"),
        (r#"{"path":"/srv/../etc"}"#, "ask"),
        (r#"{"path":"/SRV/a"}"#, "ask"),
        (r#"{"path":"/srv/a\\..\\b"}"#, "ask"),
    ];
    check("rules = [{tool = 'refund', input = {path = '/srv/*'}, run = 'allow'}]", &cases);
    check(
        "rules = [{tool = 'refund', input = {cmd = 'ls'}, run = 'allow'}]",
        &[(r#"{"cmd":"ls; rm x"}"#, "ask"), (r#"{"cmd":"ls"}"#, "allow")],
    );
    check(
        "default.run = 'allow'\nrules = [{tool = '*', input = {path = '/etc/*'}, run = 'deny'}]",
        &[(r#"{"path":"/tmp/../etc/x"}"#, "ask")],
    );
}

#[test]
fn only_a_deny_matches_a_tools_other_names() {
    check("rules = [{tool = 'shop.refund', run = 'allow'}]", &[("{}", "ask")]);
    check("default.run = 'allow'\nrules = [{tool = 'Shop.Refund', run = 'deny'}]", &[("{}", "deny")]);
}

#[test]
fn nested_keys_lists_and_large_integers() {
    let cases = [
        (r#"{"to":{"id":9007199254740993}}"#, "allow"),
        (r#"{"to":{"id":9007199254740992}}"#, "ask"),
        (r#"{"to.id":1,"to":{"id":2}}"#, "ask"),
    ];
    check("rules = [{tool = 'refund', input = {'to.id' = [1, 9007199254740993]}, run = 'allow'}]", &cases);
}

#[test]
fn input_that_is_invalid_or_ambiguous_is_denied_before_any_rule() {
    let deep = format!(r#"{{"a":{}{}}}"#, "[".repeat(5000), "]".repeat(5000));
    let inputs = [
        r#"{"order":7}"#,
        r#"{"a":{"b":1,"\u0062":2}}"#,
        "[]",
        r#"{"a":1e999}"#,
        r#"{"a":{"$serde_json::private::Number":"1"}}"#,
        &deep,
    ];
    check("default.run = 'allow'", &inputs.map(|input| (input, "deny")));
}

#[test]
fn a_glob_counts_characters_and_not_bytes() {
    for (glob, matched, unmatched) in [
        ("김??", "김철수", "김철"),
        ("M[üu]ller", "Müller", "Möller"),
        ("[김이]*", "이영희", "최영희"),
        ("[가-나]", "각", "é"),
        ("[!é]", "è", "é"),
        ("{é,😀}?", "😀😀", "e😀"),
        (r"\\xc3?", r"\\xc3é", "é"),
        ("/é/**/b", "/é/b", "/e/b"),
        ("a*", r"a\né", "b"),
    ] {
        let [matched, unmatched] = [matched, unmatched].map(|order| format!(r#"{{"order":"{order}"}}"#));
        for action in ["allow", "deny"] {
            let rule = format!("rules = [{{tool = 'refund', input = {{order = '{glob}'}}, run = '{action}'}}]");
            check(&rule, &[(&matched, action), (&unmatched, "ask")]);
        }
    }
}

#[test]
fn a_deny_also_catches_decomposed_text_and_any_case() {
    for (glob, text) in [
        ("Jos?", r"Jose\u0301"),
        ("김?", r"\u1100\u1175\u11b7수"),
        ("*ΟΣ*", "οσα"),
        ("stra?e", "STRAßE"),
        ("straße", "STRASSE"),
        ("[×-ß]", "Ø"),
    ] {
        let rule = |action| format!("rules = [{{tool = 'refund', input = {{order = '{glob}'}}, run = '{action}'}}]");
        let input = format!(r#"{{"order":" {text}"}}"#);
        check(&rule("deny"), &[(&input, "deny")]);
        check(&rule("allow"), &[(&input, "ask")]);
    }
}
