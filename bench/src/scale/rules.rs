//! Few rules and many: compiling them, and deciding a call that none of them denies.

use anyhow::Result;
use http::HeaderMap;
use procura_manifests::Snapshot;
use procura_policy::{Policies, ToolCall, Unmatched};
use procura_verify::testing::TestMint;
use serde_json::{Value, json};

use super::guard_with;
use crate::guard::AGENT;
use crate::measure::{self, Plan};
use crate::report;

const INBOUND: &str = "a2a-inbound";

pub(crate) async fn time(plan: Plan) -> Result<()> {
    let cases = [
        ("No policy", String::new()),
        (
            "1,000 CEL rules for other calls",
            comparisons("other", 1_000),
        ),
        ("1 CEL rule", comparisons(INBOUND, 1)),
        ("1,000 CEL rules", comparisons(INBOUND, 1_000)),
        ("1 CEL pattern", patterns(1)),
        ("1,000 CEL patterns", patterns(1_000)),
        ("1 Cedar rule", cedar(1)),
        ("1,000 Cedar rules", cedar(1_000)),
    ];
    let labels = cases.each_ref().map(|(label, _)| label);
    let texts = cases.each_ref().map(|(_, text)| text.as_str());
    let compile = |text| {
        let snapshot = Snapshot::from_yaml(text)?;
        anyhow::Ok(Policies::new(&snapshot, AGENT.parse()?, Unmatched::Allow))
    };

    report::heading("Library, reading and compiling a policy");
    let compiling = async |text| measure::repeated(|| compile(text));
    report::figures(labels, plan.medians_of(texts, compiling).await?);

    report::heading("Library, a decision");
    let identity = TestMint::new().token("demo/support", AGENT).identity();
    let headers = HeaderMap::new();
    let call = ToolCall {
        registry: INBOUND,
        tool: "SendMessage",
        identity: &identity,
        headers: &headers,
    };
    let deciding = async |text| {
        let policies = compile(text)?;
        measure::repeated(|| {
            policies
                .decide(&call, || json!({"text": "hello"}))
                .into_result()
        })
    };
    report::figures(labels, plan.medians_of(texts, deciding).await?);

    report::heading("Guard, a request");
    report::figures(labels, guard_with(texts, plan).await?);
    Ok(())
}

/// A policy whose rules each search the message's text.
pub(super) fn patterns(count: usize) -> String {
    cel(INBOUND, count, |n| {
        format!("body.text.matches('secret-{n}-[0-9]+')")
    })
}

/// A policy whose rules each compare the user's name.
pub(super) fn comparisons(registry: &str, count: usize) -> String {
    cel(registry, count, |n| {
        format!("identity.endUser == 'blocked-{n}'")
    })
}

fn cel(registry: &str, count: usize, condition: fn(usize) -> String) -> String {
    let rule = |n| json!({"name": format!("rule-{n}"), "deny": {"cel": condition(n)}});
    policy(
        registry,
        json!({"rules": (0..count).map(rule).collect::<Value>()}),
    )
}

fn cedar(count: usize) -> String {
    let forbid = |n| {
        format!(
            r#"forbid (principal, action, resource) when {{ context.identity.endUser == "blocked-{n}" }};"#
        )
    };
    let text = (0..count).map(forbid).collect::<String>() + "permit (principal, action, resource);";
    policy(INBOUND, json!({"policy": text}))
}

fn policy(registry: &str, mut spec: Value) -> String {
    spec["selector"] = json!({"registry": registry});
    let metadata = json!({"name": "rules", "namespace": "demo"});
    json!({"kind": "ToolPolicy", "metadata": metadata, "spec": spec}).to_string()
}
