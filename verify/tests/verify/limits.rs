//! What limits allow, and that an intersection allows just what both do.

use procura_verify::{AgentName, Limits, MAX_STANDALONE_BYTES};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::support::*;

fn target() -> AgentName {
    TARGET.parse().unwrap()
}

/// One entry for the target, with these members too.
fn entry(members: &str) -> String {
    format!(r#"{{"type":"procura_call","target":"{TARGET}"{members}}}"#)
}

fn limits(members: &str) -> Limits {
    format!("[{}]", entry(members)).parse().unwrap()
}

fn refund_if(pointer: &str, constraint: &str) -> String {
    format!(r#","tool":"refund","arguments":{{"{pointer}":{constraint}}}"#)
}

fn allow(limits: &Limits, tool: &str, body: &str) -> bool {
    limits.check(&target(), tool, || Ok(body)).is_ok()
}

#[test]
fn values_compare_exactly_and_by_type() {
    for (constraint, allowed, refused) in [
        (
            r#"{"min":0,"max":100}"#,
            "0 -0 -0.0 100 100.000 1e2 1000e-1 0.1E+3 1e-400 99.99999999999999999999 0e9",
            r#"100.00000000000000000001 -1e-400 101 1e400 1e99999999999 "50" true null [50] {}"#,
        ),
        (
            r#"{"max":9007199254740992}"#,
            "9007199254740992 -1e400",
            "9007199254740993",
        ),
        (
            r#"{"min":-1.5,"max":-0.1}"#,
            "-1.5 -1 -0.10",
            "-1.51 -0.09 0 1",
        ),
        (
            r#"{"in":["42",7,true]}"#,
            r#""42" "\u00342" 7 7.0 true"#,
            r#"42 "7" "true" 1 false "042" ["42"] "\ud800""#,
        ),
        (r#"{"in":[1,5,"5"],"min":2}"#, "5", r#"1 2 "5""#),
    ] {
        let limits = limits(&refund_if("/amount", constraint));
        for (values, is_due) in [(allowed, true), (refused, false)] {
            for value in values.split(' ') {
                let is_allowed = allow(&limits, "refund", &format!(r#"{{"amount": {value} }}"#));
                assert_eq!(is_allowed, is_due, "{value} against {constraint}");
            }
        }
    }
}

#[test]
fn a_body_in_which_a_server_could_find_another_value_fails() {
    let limits = limits(&refund_if("/order/taskId", r#"{"max":1}"#));
    for body in [
        r#" {"order":{"taskId":1,"task":9,"x":{"taskId":9}},"taskId":9} "#,
        r#"{"\u006frder":{"taskId":1}}"#,
    ] {
        assert!(allow(&limits, "refund", body), "{body}");
    }
    let twins = [
        "taskId",
        "TASKID",
        "task_id",
        "task-id",
        r"\u0074askId",
        "ta\u{17f}\u{212a}Id",
    ];
    let bodies = twins.iter().flat_map(|twin| {
        [
            format!(r#""taskId":1,"{twin}":9"#),
            format!(r#""{twin}":9,"taskId":1"#),
        ]
        .map(|members| format!(r#"{{"order":{{{members}}}}}"#))
    });
    let others = [
        r#"{"order":{"taskId":1},"Order":{"taskId":9}}"#,
        r#"{"order":{"TaskId":1}}"#,
        r#"{"order":{"taskId":1}} {"order":{"taskId":9}}"#,
        r#"{"order":{"taskId":1}"#,
        r#"{"order":[{"taskId":1}]}"#,
        r#"{"order":"{\"taskId\":1}"}"#,
        "{}",
        "null",
        "",
    ];
    for body in bodies.chain(others.map(str::to_owned)) {
        assert!(!allow(&limits, "refund", &body), "{body}");
    }
}

#[test]
fn pointers_have_indexes_and_escapes() {
    let limits = limits(&refund_if("/a~1b~01/1", r#"{"max":1}"#));
    assert!(allow(&limits, "refund", r#"{"a/b~1":[9,1]}"#));
    assert!(!allow(&limits, "refund", r#"{"a/b~1":[1,9]}"#));
    assert!(!allow(&limits, "refund", r#"{"a/b/":[9,1]}"#));
}

#[test]
fn a_star_is_one_whole_segment() {
    let limits = limits(r#","tool":"POST /orders/*/refund""#);
    assert!(allow(&limits, "POST /orders/42/refund", ""));
    for tool in [
        "POST /orders//refund",
        "POST /orders/4/2/refund",
        "POST /orders/42/refund/",
        "POST /orders/42",
        "POST /Orders/42/refund",
        "PUT /orders/42/refund",
    ] {
        assert!(!allow(&limits, tool, ""), "{tool}");
    }
}

#[test]
fn arguments_are_read_only_if_every_entry_for_the_tool_limits_them() {
    let bounded = entry(&refund_if("/amount", r#"{"max":1}"#));
    for (other, needs_them) in [("lookup", true), ("refund", false)] {
        let other = entry(&format!(r#","tool":"{other}""#));
        let limits: Limits = format!("[{bounded},{other}]").parse().unwrap();
        assert_eq!(limits.read_arguments(&target(), "refund"), needs_them);
        assert!(!limits.read_arguments(&target(), "erase"));
        let unreadable = limits.check(&target(), "refund", || Err::<&str, _>("it is no JSON"));
        assert_eq!(unreadable.is_err(), needs_them);
    }
}

#[test]
fn a_tool_that_is_limited_only_at_another_target_is_taken_for_a_mistake() {
    let other: AgentName = "prod/other".parse().unwrap();
    let refund = limits(r#","tool":"refund""#);
    let mistake = refund.check_aim(&other, "refund").unwrap_err();
    assert!(mistake.to_string().contains("no entry for prod/other"));
    for (limits, target, tool) in [
        (&refund, &target(), "refund"),
        (&refund, &other, "lookup"),
        (&refund.for_call_to(&other), &other, "refund"),
        (&limits(""), &other, "refund"),
    ] {
        assert_eq!(limits.check_aim(target, tool), Ok(()), "{limits}");
    }
}

#[test]
fn one_entry_must_match_wholly_and_a_refusal_quotes_the_limit_but_no_argument() {
    let pair = |order, max| {
        entry(&format!(
            r#","tool":"refund","arguments":{{"/order":{{"in":[{order}]}},"/amount":{{"max":{max}}}}}"#
        ))
    };
    let limits: Limits = format!("[{},{}]", pair(1, 10), pair(2, 900))
        .parse()
        .unwrap();
    assert!(allow(&limits, "refund", r#"{"order":2,"amount":777}"#));
    let other: AgentName = "prod/other".parse().unwrap();
    for (target, tool, cause) in [
        (
            target(),
            "refund",
            r#"/amount of "refund" must be a number of at most 10"#,
        ),
        (target(), "erase", r#"the tool "erase""#),
        (other, "refund", "no call to prod/other"),
    ] {
        let refusal = limits.check(&target, tool, || Ok(r#"{"order":1,"amount":777}"#));
        let refusal = refusal.unwrap_err().to_string();
        assert!(
            refusal.contains(cause) && !refusal.contains("777"),
            "{refusal}"
        );
    }
}

#[test]
fn what_could_be_read_as_a_wider_limit_is_refused_with_its_cause() {
    let list = |count| format!("[{}]", vec![entry(""); count].join(","));
    for text in [list(0), list(100), format!("\u{feff} {}\r\n", list(1))] {
        text.parse::<Limits>().unwrap();
    }
    for tool in ["GET /a", "HEAD /a"] {
        assert!(allow(&limits(&format!(r#","tool":"{tool}""#)), tool, ""));
    }
    let padded = |length| format!("[{}]", " ".repeat(length - 2));
    padded(4 * MAX_STANDALONE_BYTES).parse::<Limits>().unwrap();
    let members = [
        (r#","tools":["a"]"#, "unknown field `tools`"),
        (r#","tool":null"#, "null"),
        (r#","tool":"""#, "empty"),
        (r#","tool":"a","tool":"b""#, "duplicate"),
        (r#","tool":"*""#, "whole segment"),
        (r#","tool":"GET /a*""#, "whole segment"),
        (
            r#","tool":"GET /a","arguments":{"/a":{"max":1}}"#,
            "has none",
        ),
        (
            r#","tool":"HEAD /a","arguments":{"/a":{"max":1}}"#,
            "has none",
        ),
        (r#","arguments":{"/a":{"max":1}}"#, "needs a `tool`"),
        (r#","tool":"a","arguments":null"#, "null"),
        (
            r#","tool":"a","arguments":{"/a":{"max":1},"/a":{"max":9}}"#,
            "twice",
        ),
    ];
    let constraints = [
        ("a", r#"{"max":1}"#, "not a JSON pointer"),
        ("/~", r#"{"max":1}"#, "not a JSON pointer"),
        (&"/a".repeat(17), r#"{"max":1}"#, "16 levels"),
        ("/a", "{}", "needs `min`"),
        ("/a", "[0,1]", "must be an object"),
        ("/a", r#"{"maximum":1}"#, "unknown field `maximum`"),
        ("/a", r#"{"min":0,"max":null}"#, "must be a string"),
        ("/a", r#"{"max":"1"}"#, "not a number"),
        ("/a", r#"{"min":2,"max":1}"#, "no value"),
        ("/a", r#"{"in":[]}"#, "no value"),
        ("/a", r#"{"in":[[1]]}"#, "must be a string"),
        ("/a", r#"{"max":99.99999999999999999999}"#, "more digits"),
    ]
    .map(|(pointer, constraint, cause)| (refund_if(pointer, constraint), cause));
    let members = members.map(|(text, cause)| (text.to_owned(), cause));
    let entries = (members.into_iter().chain(constraints))
        .map(|(members, cause)| (format!("[{}]", entry(&members)), cause));
    for (text, cause) in entries.chain([
        (list(101), "more than 100"),
        (list(1).replace("procura_call", "payment"), "payment"),
        (list(1).replace("prod/", ""), "billing"),
        (entry(""), "expected a sequence"),
        (
            format!(r#"[["procura_call","{TARGET}"]]"#),
            "expected a map",
        ),
        (padded(4 * MAX_STANDALONE_BYTES + 1), "too large"),
    ]) {
        let error = text.parse::<Limits>().expect_err(cause).to_string();
        assert!(error.contains(cause), "{cause:?}: {error}");
    }
}

#[test]
fn an_intersection_has_at_most_100_entries_and_repeating_limits_adds_none() {
    let many = |pointer, count| {
        let one = |index| entry(&refund_if(pointer, &format!(r#"{{"max":{index}}}"#)));
        let entries = Vec::from_iter((0..count).map(one));
        format!("[{}]", entries.join(","))
            .parse::<Limits>()
            .unwrap()
    };
    assert_eq!(
        many("/a", 100).intersect(&many("/a", 100)),
        Ok(many("/a", 100))
    );
    assert!(many("/a", 10).intersect(&many("/b", 10)).is_ok());
    assert!(many("/a", 10).intersect(&many("/b", 11)).is_err());
}

const TARGETS: &[&str] = &[TARGET, TARGET, TARGET, "prod/other"];
const TOOLS: &[&str] = &[
    "refund",
    "POST /a/b",
    "POST /*/b",
    "POST /a/*",
    "POST /*/*",
    "POST /*",
];
const VALUES: &[&str] = &["-1", "0", "0.1", "1", "1e0", "2.5", r#""1""#, "true"];

fn any_limits() -> impl Strategy<Value = Limits> {
    let value = |from| select(from).prop_map(|it: &str| it.parse::<Value>().unwrap());
    let constraint = prop_oneof![
        value(&VALUES[..6]).prop_map(|it| json!({"min": it})),
        value(&VALUES[..6]).prop_map(|it| json!({"max": it})),
        (value(&VALUES[..3]), value(&VALUES[2..6]))
            .prop_map(|it| json!({"min": it.0, "max": it.1})),
        vec(value(VALUES), 1..5).prop_map(|it| json!({"in": it})),
    ];
    let arguments = btree_map(select(&["/x", "/y", "/X"][..]), constraint, 0..3);
    let tool = proptest::option::weighted(0.85, (select(TOOLS), arguments));
    let entry = (select(TARGETS), tool).prop_map(|(target, tool)| {
        let tool = tool.map(|(tool, arguments)| json!({"tool": tool, "arguments": arguments}));
        changed(
            json!({"type": "procura_call", "target": target}),
            tool.unwrap_or(json!({})),
        )
    });
    vec(entry, 0..5).prop_map(|entries| json!(entries).to_string().parse().unwrap())
}

/// The verdict on each of many calls.
fn verdicts(limits: &Limits) -> Vec<bool> {
    let mut bodies = vec!["{}".to_owned(), r#"{"x":1,"X":1,"y":1}"#.to_owned()];
    for x in VALUES {
        bodies.extend([0, 3, 5, 6].map(|y| format!(r#"{{"x":{x},"y":{}}}"#, VALUES[y])));
    }
    let tools = ["refund", "POST /a/b", "POST /a/c", "POST /c/b", "POST /a"];
    let on_body = |body: &String| tools.map(|tool| allow(limits, tool, body));
    bodies.iter().flat_map(on_body).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn an_intersection_allows_just_what_both_do(a in any_limits(), b in any_limits()) {
        let (common, in_a, in_b) = (a.intersect(&b).unwrap(), verdicts(&a), verdicts(&b));
        let in_both = Vec::from_iter(in_a.iter().zip(&in_b).map(|(a, b)| a & b));
        prop_assert_eq!(&verdicts(&common), &in_both);
        prop_assert!(common.are_within(&a) && common.are_within(&b));
        prop_assert!(!a.are_within(&b) || in_a == in_both);
        prop_assert_eq!(&common.intersect(&b).unwrap(), &common);
        prop_assert_eq!(common.to_string().parse(), Ok(common));
    }

    #[test]
    fn limits_come_out_of_a_token_as_they_went_in(limits in any_limits(), max in proptest::num::f64::NORMAL) {
        let bounded = self::limits(&refund_if("/z", &json!({"max": max}).to_string()));
        for limits in [limits.for_call_to(&target()), bounded] {
            let token = World::new().token().claim("authorization_details", json!(limits));
            prop_assert_eq!(token.identity().limits().cloned(), Some(limits));
        }
    }
}
