//! How loading manifests and deciding a call grow with the input.

use std::fs;
use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use base64::prelude::*;
use http::HeaderMap;
use procura_manifests::{AGENT_LABEL, CLIENT_KEY_KIND, CREDENTIAL_KIND_LABEL, Snapshot};
use procura_policy::{Call, Policies, Unmatched};
use procura_verify::KeyHash;
use procura_verify::testing::TestMint;
use serde_json::{Value, json};

fn main() -> Result<()> {
    for (agents, keys) in [(10, 10), (1_000, 10_000), (10_000, 10), (10_000, 100_000)] {
        load(agents, keys)?;
    }
    for count in [1, 1_000] {
        let rules = |condition: fn(usize) -> String| -> Value {
            let rule = |n| json!({"name": format!("r{n}"), "deny": {"cel": condition(n)}});
            json!({"rules": (0..count).map(rule).collect::<Value>()})
        };
        let compare = rules(|n| format!("identity.endUser == 'user-{n}'"));
        let search = rules(|n| format!("body.text.matches('secret-{n}-[0-9]+')"));
        let forbid = |n| {
            format!(
                "forbid (principal, action, resource) when {{ context.identity.endUser == \"{n}\" }};"
            )
        };
        let text =
            (0..count).map(forbid).collect::<String>() + "permit (principal, action, resource);";
        decide(
            &format!("{count} CEL, not selected"),
            compare.clone(),
            "other",
        )?;
        decide(&format!("{count} CEL"), compare, "shop")?;
        decide(&format!("{count} CEL patterns"), search, "shop")?;
        decide(&format!("{count} Cedar"), json!({"policy": text}), "shop")?;
    }
    Ok(())
}

fn load(agents: usize, keys: usize) -> Result<()> {
    let agent = |n| {
        format!(
            "---\nkind: AgentRuntime\nmetadata:\n  name: a{n}\nspec:\n  facades:\n    - type: a2a\n  \
             externalAuth:\n    clientKeys: {{}}\n  a2aClients:\n    - name: first\n      \
             agentRuntimeRef:\n        name: a0\n"
        )
    };
    let key = |n: usize| {
        let hash = BASE64_STANDARD.encode(KeyHash::of(n.to_string()).as_bytes());
        format!(
            "---\nkind: Secret\nmetadata:\n  name: k{n}\n  labels:\n    {AGENT_LABEL}: a0\n    \
             {CREDENTIAL_KIND_LABEL}: {CLIENT_KEY_KIND}\ndata:\n  keyHash: {hash}\n"
        )
    };
    let file = tempfile::NamedTempFile::new()?;
    let text: String = (0..agents).map(agent).chain((0..keys).map(key)).collect();
    fs::write(&file, text)?;

    let (snapshot, loading) = timed(|| Snapshot::load(&file));
    let snapshot = snapshot?;
    ensure!(snapshot.problems().is_empty() && snapshot.resources().len() == agents + keys);
    let (_, indexing) = timed(|| Snapshot::new(snapshot.resources().to_vec()));
    println!(
        "{agents:>6} agents, {keys:>6} keys: load {loading:>9.1?}, index again {indexing:>9.1?}"
    );
    Ok(())
}

fn decide(label: &str, mut spec: Value, registry: &str) -> Result<()> {
    spec["selector"] = json!({"registry": "shop"});
    let policy = json!({"kind": "ToolPolicy", "metadata": {"name": "p"}, "spec": spec});
    let snapshot = Snapshot::from_yaml(&policy.to_string())?;
    let agent = "default/billing".parse()?;
    let (policies, compiling) = timed(|| Policies::new(&snapshot, agent, Unmatched::Allow));

    let identity = TestMint::new()
        .token("default/support", "default/billing")
        .identity();
    let call = Call {
        registry,
        tool: "refund",
        identity: &identity,
        headers: &HeaderMap::new(),
    };
    let (start, mut calls) = (Instant::now(), 0);
    while start.elapsed() < Duration::from_millis(300) {
        for _ in 0..100 {
            policies
                .decide(black_box(&call), || json!({"text": "hello"}))
                .into_result()?;
        }
        calls += 100;
    }
    let each = start.elapsed() / calls;
    println!("{label:>24}: compile {compiling:>9.1?}, decide {each:>9.1?}");
    Ok(())
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}
