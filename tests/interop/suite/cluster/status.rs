//! `--write-status`, read back with `kubectl`.

use procura_tests::{eventually, run};
use serde_json::{Value, json};

use super::installation::{Installation, calling};

const SUPPORT: &str = "
apiVersion: omnia.altairalabs.ai/v1alpha1
kind: AgentRuntime
metadata: {name: support, namespace: prod}
spec:
  facades: [{type: websocket}]
  a2aClients:
    - name: billing
      agentRuntimeRef: {name: billing}
      exposeAsTools: true
      authentication: {secretRef: {name: billing-key}}
      timeout: 2m
";

#[tokio::test]
async fn the_status_says_which_clients_are_ready() {
    let installation = Installation::start().await;
    let theirs = json!({
        "type": "Ready",
        "status": "True",
        "reason": "Running",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    });
    let endpoint = json!({"endpoint": "http://support.example"});
    let status = json!({"phase": "Running", "a2a": endpoint, "conditions": [theirs]});
    let patch = "-n prod patch agentruntime support --subresource=status --type=merge -p";
    installation
        .kubectl(&format!("{patch} {}", json!({"status": status})))
        .await;
    let replicas = [installation.mint().await, installation.mint().await];

    let secret = "-n prod create secret generic billing-key --from-literal=token=a-key";
    installation.kubectl(secret).await;
    installation.cluster.apply(SUPPORT).await;
    let status = current_status(&installation, "support", "True").await;
    let clients = "-n prod get agentruntime support -o jsonpath={.status.a2a.clients}";
    let url = "http://billing.prod.svc.cluster.local:8080";
    assert_eq!(
        installation
            .kubectl(clients)
            .await
            .parse::<Value>()
            .unwrap(),
        json!([{"name": "billing", "ready": true, "resolvedURL": url}])
    );
    assert_eq!(status["phase"], "Running");
    assert_eq!(status["a2a"]["endpoint"], "http://support.example");
    assert_eq!(status["conditions"][0], theirs);

    a_client_follows_its_target(&installation).await;
    for mint in replicas {
        assert!(!mint.log().contains("cannot write"), "{}", mint.log());
    }
}

async fn a_client_follows_its_target(installation: &Installation) {
    let check = async || run(&mut installation.as_administrator("check --kubernetes")).await;
    let no_facade = "target AgentRuntime has no a2a facade";
    let websocket_only = json!({"facades": [{"type": "websocket"}]});
    installation.add_agent("ledger", websocket_only).await;
    eventually(no_facade, async || {
        let status = current_status(installation, "billing", "False").await;
        let expected = json!([{"name": "ledger", "ready": false, "error": no_facade}]);
        (status["a2a"]["clients"] == expected).then_some(())
    })
    .await;
    assert!(check().await.stdout.contains(no_facade));

    installation.add_agent("ledger", calling(&[])).await;
    let status = current_status(installation, "billing", "True").await;
    assert_eq!(status["a2a"]["clients"][0]["ready"], true);
    assert_eq!(status["a2a"]["clients"][0].get("error"), None);
    assert!(!check().await.stdout.contains(no_facade));
}

/// The agent's status, once `A2AClientsResolved` gives this verdict on its latest spec.
async fn current_status(installation: &Installation, agent: &str, verdict: &str) -> Value {
    eventually("the A2AClientsResolved condition", async || {
        let agent = installation
            .get(&format!("-n prod agentruntime/{agent}"))
            .await;
        let conditions = agent["status"]["conditions"].as_array()?;
        let ours = conditions
            .iter()
            .find(|c| c["type"] == "A2AClientsResolved")?;
        let is_current = ours["observedGeneration"] == agent["metadata"]["generation"];
        (is_current && ours["status"] == verdict).then(|| agent["status"].clone())
    })
    .await
}
