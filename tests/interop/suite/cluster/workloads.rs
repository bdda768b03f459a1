//! Who may mint.

use procura_tests::{Server, claims_of, eventually};
use serde_json::json;

use super::installation::{Installation, calling, resource};

#[tokio::test]
async fn only_a_live_agents_own_projected_token_mints() {
    let installation = Installation::start().await;
    let mint = installation.mint().await;
    let scene = Scene { installation, mint };

    scene.the_audience_must_be_the_mints().await;
    scene.a_shared_account_identifies_nobody().await;
    scene.bad_objects_block_no_others().await;
    scene.deletion_ends_a_token().await;
}

struct Scene {
    installation: Installation,
    mint: Server,
}

impl Scene {
    /// The agent that the issued token names, or the reason for the refusal.
    async fn outcome(&self, actor_token: &str) -> String {
        let exchange = self.installation.exchange(actor_token, "alice", "billing");
        let outcome = match exchange.send(&self.mint).await {
            Ok(token) => claims_of(&token)["act"]["sub"].clone(),
            Err(refusal) => refusal["reason"].clone(),
        };
        outcome.as_str().unwrap().to_owned()
    }

    async fn comes_to(&self, actor_token: &str, expected: &str) {
        eventually(expected, async || {
            (self.outcome(actor_token).await == expected).then_some(())
        })
        .await;
    }

    /// Adds an agent, and gives its token once that mints.
    async fn new_agent(&self, name: &str) -> String {
        self.installation
            .add_agent(name, calling(&["billing"]))
            .await;
        let token = self
            .installation
            .projected_token(&format!("{name}-facade"))
            .await;
        self.comes_to(&token, &format!("agent:prod/{name}")).await;
        token
    }

    async fn the_audience_must_be_the_mints(&self) {
        let cluster = &self.installation.cluster;
        let projected = self.installation.projected_token("support-facade").await;
        assert_eq!(self.outcome(&projected).await, "agent:prod/support");

        let default = cluster
            .token("prod", "support-facade", &cluster.url())
            .await;
        assert_eq!(self.outcome(&default).await, "invalid_actor");
        let (signed, _) = projected.rsplit_once('.').unwrap();
        let (_, other_signature) = default.rsplit_once('.').unwrap();
        let forged = format!("{signed}.{other_signature}");
        assert_eq!(self.outcome(&forged).await, "invalid_actor");
        assert!(!self.mint.log().contains(other_signature));
    }

    async fn a_shared_account_identifies_nobody(&self) {
        let twins = self.new_agent("twin").await;
        let spec = json!({"podOverrides": {"serviceAccountName": "twin-facade"}});
        self.installation.add_agent("other-twin", spec).await;
        self.comes_to(&twins, "shared_service_account").await;

        let runtime = self.new_agent("runtime").await;
        let account = json!({"serviceAccountName": "runtime-facade"});
        let spec = json!({"namespace": {"name": "prod"}, "runtime": account});
        let workspace = resource("Workspace", "team", spec).to_string();
        self.installation.cluster.apply(&workspace).await;
        self.comes_to(&runtime, "shared_service_account").await;
        self.installation.kubectl("delete workspace team").await;
        self.comes_to(&runtime, "agent:prod/runtime").await;
    }

    async fn bad_objects_block_no_others(&self) {
        let broken = self.new_agent("broken").await;
        let too_deep_for_serde = (0..200).fold(json!(1), |inner, _| json!([inner]));
        let spec = json!({"facades": too_deep_for_serde});
        self.installation.add_agent("broken", spec).await;
        self.comes_to(&broken, "unknown_service_account").await;

        // One mint meets it in a watch, and the other in its first list.
        let later = self.new_agent("later").await;
        let restarted = self.installation.mint().await;
        let exchange = self.installation.exchange(&later, "alice", "billing");
        exchange.send(&restarted).await.unwrap();
    }

    async fn deletion_ends_a_token(&self) {
        let installation = &self.installation;
        let of_account = self.new_agent("retired").await;
        let of_live_account = installation.projected_token("support-facade").await;
        let overrides = json!({"spec": {"serviceAccountName": "support-facade"}});
        let pod = format!("-n prod run support --image=support --overrides={overrides}");
        installation.kubectl(&pod).await;
        let of_pod = "-n prod create token support-facade --audience=procura-mint \
                      --bound-object-kind=Pod --bound-object-name=support";
        let of_pod = installation.kubectl(of_pod).await;
        assert_eq!(self.outcome(of_pod.trim()).await, "agent:prod/support");

        let delete = "-n prod delete pod/support serviceaccount/retired-facade";
        installation.kubectl(delete).await;
        self.comes_to(&of_account, "invalid_actor").await;
        self.comes_to(of_pod.trim(), "invalid_actor").await;
        assert_eq!(self.outcome(&of_live_account).await, "agent:prod/support");
    }
}
