//! Cedar text, its producers, and when a call needs a `permit`.

use procura_policy::Unmatched;
use serde_json::{Value, json};

use crate::{call, compile, compile_with, deny, policy};

const PERMIT_ALL: &str = "permit (principal, action, resource);";
const UNPERMITTED: &str = "no-matching-permit";

fn producer(name: &str, cel: &str) -> Value {
    json!({"name": name, "type": "cel", "cel": cel})
}

fn for_tool(tool: &str) -> Value {
    json!({"registry": "shop", "tools": [tool]})
}

#[test]
fn cedar_sees_the_owner_tool_registry_and_identity() {
    let text = r#"
        permit (principal == User::"owner-1", action == Action::"invoke", resource in Registry::"shop")
        when { resource == Tool::"refund" && context.identity.claims.team == "sales" }
        when { context.identity.endUser == "alice" && context.identity.agent == "billing" };"#;
    let policies = compile(&[policy("p", json!({"policy": text}))]);
    assert_eq!(call().verdict(&policies), "allowed");
    assert_eq!(
        call().tool("refund\" || true").verdict(&policies),
        UNPERMITTED
    );
    let mut other = call();
    other.identity.owner = "owner-2".into();
    assert_eq!(other.verdict(&policies), UNPERMITTED);
}

#[test]
fn producers_feed_the_context() {
    let producers = [
        producer("verified", "identity.origin == 'oidc'"),
        producer("amount", "body.amount"),
        producer("unsigned", "7u"),
        producer("parts", "tool.name.split('f')"),
        producer(
            "user",
            "{'__entity': {'type': 'User', 'id': identity.owner}}",
        ),
    ];
    let text = r#"permit (principal, action, resource) when {
        context.verified && context.unsigned == 7 && context.amount < 100 && context.parts.contains("re")
        && context.user != principal && context.user["__entity"].id == "owner-1" };"#;
    let policies = compile(&[policy("p", json!({"producers": producers, "policy": text}))]);
    for (amount, verdict) in [
        (json!(20), "allowed"),
        (json!(20.0), "allowed"),
        (json!(200), UNPERMITTED),
        (json!("20"), UNPERMITTED),
        (json!(99.5), "producer:amount"),
        (json!(null), "producer:amount"),
    ] {
        assert_eq!(
            call().body(json!({"amount": amount})).verdict(&policies),
            verdict
        );
    }
}

#[test]
fn the_first_forbid_names_the_denial_and_beats_any_permit() {
    let forbid = r#"forbid (principal, action, resource == Tool::"refund");"#;
    let named: String = (0..20)
        .map(|n| format!("@id(\"f{n}\") @message(\"m{n}\") {forbid}"))
        .collect();
    for (text, rule, message) in [(&*named, "f0", "m0"), (forbid, "b", "forbidden by b")] {
        let policies = compile(&[
            policy("a", json!({"policy": PERMIT_ALL})),
            policy("b", json!({"policy": text})),
        ]);
        let denial = call().decide(&policies).denial.unwrap();
        assert_eq!((&*denial.rule, &*denial.message), (rule, message));
        assert_eq!(call().tool("search").verdict(&policies), "allowed");
    }
}

#[test]
fn a_deny_rule_beats_a_permit() {
    let spec = json!({"policy": PERMIT_ALL, "rules": deny("no", "tool.name == 'refund'")});
    let policies = compile(&[policy("p", spec)]);
    assert_eq!(call().verdict(&policies), "no");
    assert_eq!(call().tool("search").verdict(&policies), "allowed");
}

#[test]
fn cedar_text_makes_its_whole_registry_need_a_permit_from_a_selecting_policy() {
    let policies = compile(&[
        policy(
            "a",
            json!({"selector": for_tool("refund"), "policy": PERMIT_ALL}),
        ),
        policy(
            "b",
            json!({"selector": for_tool("search"), "rules": deny("no", "false")}),
        ),
    ]);
    assert_eq!(call().verdict(&policies), "allowed");
    assert_eq!(call().tool("search").verdict(&policies), UNPERMITTED);
    assert_eq!(call().tool("other").verdict(&policies), UNPERMITTED);
    assert_eq!(call().registry("mail").verdict(&policies), "allowed");
}

#[test]
fn requiring_a_policy_denies_what_nothing_permits() {
    for (spec, verdict) in [
        (json!({"policy": PERMIT_ALL}), "allowed"),
        (json!({"policy": PERMIT_ALL, "mode": "audit"}), UNPERMITTED),
        (json!({"rules": deny("no", "false")}), UNPERMITTED),
    ] {
        let policies = compile_with(Unmatched::Deny, &[policy("p", spec)]);
        assert_eq!(call().verdict(&policies), verdict);
        assert_eq!(call().registry("mail").verdict(&policies), UNPERMITTED);
    }
}

#[test]
fn audit_mode_neither_grants_nor_requires_a_permit() {
    let permit = |tool| format!("permit (principal, action, resource == Tool::\"{tool}\");");
    let trial = policy("b", json!({"mode": "audit", "policy": permit("refund")}));
    let alone = compile(std::slice::from_ref(&trial));
    let permitted = call().decide(&alone);
    assert_eq!((permitted.denial, permitted.would_deny), (None, None));
    let decision = call().tool("search").decide(&alone);
    assert_eq!(
        (decision.denial, &*decision.would_deny.unwrap().rule),
        (None, UNPERMITTED)
    );

    let both = compile(&[policy("a", json!({"policy": permit("search")})), trial]);
    assert_eq!(call().verdict(&both), UNPERMITTED);
    assert_eq!(call().tool("search").verdict(&both), "allowed");
}

#[test]
fn a_forbid_or_producer_that_fails_denies_unless_on_failure_allows() {
    let forbid =
        r#"@id("limit") forbid (principal, action, resource) when { context.amount > 99 };"#;
    let spec = |on_failure| {
        let producers = [producer("amount", "body.amount")];
        json!({"onFailure": on_failure, "producers": producers, "policy": format!("{PERMIT_ALL}{forbid}")})
    };
    let [strict, lenient] = ["deny", "allow"].map(|mode| compile(&[policy("p", spec(mode))]));
    for (body, when_strict, when_lenient) in [
        (json!({"amount": 1}), "allowed", "allowed"),
        (json!({"amount": 100}), "limit", "limit"),
        (json!({"amount": "100"}), "limit", "allowed"),
        (json!({}), "producer:amount", "allowed"),
    ] {
        let call = call().body(body);
        assert_eq!(
            [call.verdict(&strict), call.verdict(&lenient)],
            [when_strict, when_lenient]
        );
    }
}

#[test]
fn a_permit_that_fails_grants_nothing_and_spoils_no_other() {
    let failing = "permit (principal, action, resource) when { context.missing };";
    let alone = compile(&[policy(
        "p",
        json!({"policy": failing, "onFailure": "allow"}),
    )]);
    assert_eq!(call().verdict(&alone), UNPERMITTED);
    let beside = compile(&[policy(
        "p",
        json!({"policy": format!("{failing}{PERMIT_ALL}")}),
    )]);
    assert_eq!(call().verdict(&beside), "allowed");
}
