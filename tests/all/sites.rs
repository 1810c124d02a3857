use serde_json::{Value, json};

use crate::support::*;

/// The lines found for each call of `query` with these inputs.
fn lines_for(source: &str, inputs: &[Value]) -> Vec<Vec<u32>> {
    let calls = inputs.iter().enumerate().map(|(n, input)| from_code("s", &format!("t{n}"), "query", input.clone()));
    let session =
        load(&reply(&[code("s", source)].into_iter().chain(calls).collect::<Vec<_>>(), "tool_use").to_string());
    session.children(session.first_code().unwrap()).iter().map(|&call| session.lines_of(call)).collect()
}

#[test]
fn literals_tell_sites_apart_and_comments_and_strings_are_no_sites() {
    let source = "# query({})\nfor r in x:\n  'query()'\n  await query({'a': 1})\n  await query({'a': f'n={r}!'})\n  await query(a=[True, r])\n";
    assert_eq!(
        lines_for(source, &[json!({"a": "n=3!"}), json!({"a": 1.0}), json!({"a": [true, 0]}), json!({"a": 2})]),
        [vec![5], vec![4], vec![6], vec![]]
    );
}

#[test]
fn order_settles_straight_code_even_inside_main() {
    let twice = [json!({}), json!({})];
    assert_eq!(lines_for("a = await query(x)\nawait sleep(1)\nb = json.loads(await query(y))\n", &twice), [[1], [3]]);
    assert_eq!(
        lines_for("async def main():\n  await query(x)\n  await query(y)\nasyncio.run(main())\n", &twice),
        [[2], [3]]
    );
    assert_eq!(lines_for("await query(x)\nfor y in z:\n  await query(y)\n", &twice), [[1], [3]]);
}

#[test]
fn a_line_is_never_guessed() {
    for source in [
        "if c: await query(x)\nawait query(y)\n",
        "for x in z: await query(x)\nawait query(y)\n",
        "async def f(): await query(x)\nawait query(y)\n",
        "later = query(x)\nawait query(y)\n",
        "alias = query\nawait query(y)\n",
        "c and await query(x)\nawait query(y)\n",
    ] {
        assert_eq!(lines_for(source, &[json!({})]), [[1, 2]], "{source}");
    }
}

#[test]
fn deep_or_broken_code_does_no_harm() {
    for source in ["(".repeat(100_000), format!("x{}\n", ".a".repeat(100_000)), format!("1{}", "+1".repeat(100_000))] {
        assert_eq!(lines_for(&format!("await query(x)\n{source}"), &[json!({})]), [[1]]);
    }
}
