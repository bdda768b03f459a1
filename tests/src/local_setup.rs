//! Three agents, their keys and their issuers, for tests that need a working whole.

use std::fmt::Write;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::{Folder, Issuer, Output, Server, http_client, procura, run_with_input};

const AGENTS: [(&str, Option<&str>); 3] = [
    ("support", Some("billing")),
    ("billing", Some("ledger")),
    ("ledger", None),
];

/// In the namespace `demo`, `support` may call `billing`, which may call `ledger`.
///
/// Each agent admits users' JWTs whose audience is its name, and its caller's bound key, which has
/// the role `editor`. Methods name agents without their namespace.
pub struct LocalSetup {
    /// Holds `manifests/`, where a test may add files, and the mint's state.
    pub folder: Folder,
    /// Signs users' tokens.
    pub users: Issuer,
    /// Signs ServiceAccount tokens.
    pub workloads: Issuer,
}

impl LocalSetup {
    /// Writes a new set-up in a temporary folder.
    pub fn new() -> Self {
        let folder = Folder::new();
        let setup = Self {
            users: Issuer::new(&folder, "https://users.invalid"),
            workloads: Issuer::new(&folder, "https://workloads.invalid"),
            folder,
        };
        setup.admit_users_of(setup.users.name());
        for (caller, target) in AGENTS {
            if let Some(target) = target {
                let secrets = secrets(caller, target, &setup.client_key(caller, target));
                let file = format!("manifests/{target}-keys.yaml");
                setup.folder.write(&file, secrets);
            }
        }
        setup
    }

    /// Rewrites `manifests/agents.yaml`, so that the agents admit users of this issuer.
    pub fn admit_users_of(&self, issuer: &str) {
        let mut yaml = String::new();
        for (name, target) in AGENTS {
            writeln!(yaml, "---\n{}", agent(name, target, issuer)).expect("a string");
        }
        self.folder.write("manifests/agents.yaml", yaml);
    }

    /// Writes the Agent `name`, in place of any that this has written before.
    pub fn declare_agent(&self, name: &str, spec: Value) {
        let agent = json!({
            "apiVersion": "delegation.procura/v1alpha1",
            "kind": "Agent",
            "metadata": {"name": name, "namespace": "demo"},
            "spec": spec,
        });
        (self.folder).write(&format!("manifests/{name}.json"), agent.to_string());
    }

    /// The value for `--manifests`.
    pub fn manifests(&self) -> String {
        self.folder.path("manifests")
    }

    /// `procura mint` for this set-up, to add flags to and give to [`Server::start`].
    pub fn mint(&self) -> Command {
        self.mint_trusting(&self.workloads.flag(), &self.users.flag())
    }

    /// [`Self::mint`] with another `--workload-issuer` and `--trusted-issuer`.
    pub fn mint_trusting(&self, workloads: &str, users: &str) -> Command {
        let mut command = procura(["mint", "--manifests", &self.manifests()]);
        command
            .args(["--state-dir", &self.folder.path("mint-state")])
            .args(["--workload-issuer", workloads, "--trusted-issuer", users]);
        command
    }

    /// The JWT with which `user` calls `agent`.
    pub fn user_token(&self, user: &str, agent: &str) -> String {
        self.users.sign(json!({"sub": user, "aud": agent}))
    }

    /// The token with which `agent` proves itself to the mint.
    pub fn service_account_token(&self, agent: &str) -> String {
        let account = format!("system:serviceaccount:demo:{agent}-facade");
        self.workloads
            .sign(json!({"sub": account, "aud": ["procura-mint"]}))
    }

    /// The key with which `caller` calls `target`.
    pub fn client_key(&self, caller: &str, target: &str) -> String {
        format!("key-of-{caller}-for-{target}")
    }

    /// The form with which `caller` asks to call `target` for a verified `user`.
    pub fn exchange(&self, user: &str, caller: &str, target: &str) -> Exchange {
        Exchange {
            actor_token: self.service_account_token(caller),
            subject_token: self.user_token(user, caller),
            audience: format!("agent-facade:demo/{target}"),
        }
    }

    /// A token from `mint` for `caller` to call `target` for a verified `user`.
    pub async fn delegation(
        &self,
        mint: &Server,
        user: &str,
        caller: &str,
        target: &str,
    ) -> String {
        let outcome = self.exchange(user, caller, target).send(mint).await;
        outcome.unwrap_or_else(|refusal| panic!("the mint refused: {refusal}"))
    }

    /// What `procura verify --json` makes of `delegation` when `support` brings it to `billing`.
    /// `trust` is the flags that say where the keys are.
    pub async fn verify_at_billing(&self, delegation: &str, trust: &[&str]) -> Output {
        let key = self.client_key("support", "billing");
        let headers = format!("Authorization: Bearer {key}\nX-Omnia-Delegation: {delegation}\n");
        let mut verify = procura(["verify", "--json", "--agent", "demo/billing"]);
        verify.args(["--manifests", &self.manifests()]).args(trust);
        run_with_input(&mut verify, headers).await
    }
}

impl Default for LocalSetup {
    fn default() -> Self {
        Self::new()
    }
}

/// An RFC 8693 request whose subject is a JWT.
pub struct Exchange {
    /// The caller's ServiceAccount token.
    pub actor_token: String,
    /// The user's JWT, or a delegation token.
    pub subject_token: String,
    /// The target's facade.
    pub audience: String,
}

impl Exchange {
    /// The request's body.
    pub fn form(&self) -> String {
        const JWT: &str = "urn:ietf:params:oauth:token-type:jwt";
        const GRANT: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
        url::form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", GRANT)
            .append_pair("audience", &self.audience)
            .append_pair("actor_token", &self.actor_token)
            .append_pair("actor_token_type", JWT)
            .append_pair("subject_token", &self.subject_token)
            .append_pair("subject_token_type", JWT)
            .finish()
    }

    /// The token that `mint` issues, or the body of its refusal.
    pub async fn send(&self, mint: &Server) -> Result<String, Value> {
        let request = http_client()
            .post(mint.url("/token"))
            .header("content-type", "application/x-www-form-urlencoded")
            .body(self.form());
        let reply = request.send().await.expect("a reply");
        let body: Value = reply.json().await.expect("JSON");
        body["access_token"].as_str().map(str::to_owned).ok_or(body)
    }
}

fn agent(name: &str, target: Option<&str>, issuer: &str) -> Value {
    let client = target.map(|target| {
        json!({
            "name": target,
            "agentRuntimeRef": {"name": target},
            "exposeAsTools": true,
            "authentication": {"secretRef": {"name": format!("{target}-key")}},
        })
    });
    json!({
        "apiVersion": "omnia.altairalabs.ai/v1alpha1",
        "kind": "AgentRuntime",
        "metadata": {"name": name, "namespace": "demo"},
        "spec": {
            "facades": [{"type": "a2a"}],
            "a2aClients": client.as_slice(),
            "externalAuth": {"clientKeys": {}, "oidc": {"issuer": issuer, "audience": name}},
        },
    })
}

fn secrets(caller: &str, target: &str, key: &str) -> String {
    let hash = STANDARD.encode(digest(&SHA256, key.as_bytes()));
    format!(
        r#"apiVersion: v1
kind: Secret
metadata:
  name: agent-{target}-clientkey-{caller}
  namespace: demo
  labels:
    omnia.altairalabs.ai/credential-kind: agent-client-key
    omnia.altairalabs.ai/agent: {target}
data:
  keyHash: "{hash}"
stringData:
  scopes: '{{"a2a_caller": "demo/{caller}", "role": "editor"}}'
---
apiVersion: v1
kind: Secret
metadata: {{name: {target}-key, namespace: demo}}
stringData: {{token: {key}}}
"#
    )
}
