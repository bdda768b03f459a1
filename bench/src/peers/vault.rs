//! Vault, issuing ES256 identity tokens from memory, with no audit device.

use anyhow::{Context, Result};
use procura_interop::installed;
use procura_tests::{Folder, Process, free_port, http_client};
use serde_json::{Value, json};
use tokio::process::Command;

use super::listening;
use crate::load::{Load, Repeat, SERVER_CORE, pinned, request};
use crate::measure::{Cost, Plan};

const ROOT_TOKEN: &str = "root";
const TOKEN_PATH: &str = "identity/oidc/token/billing";

pub(crate) struct Vault {
    url: String,
    load: Load,
    process: Process,
    _home: Folder,
}

impl Vault {
    pub(crate) async fn start() -> Result<Self> {
        let (home, port) = (Folder::new(), free_port());
        let mut vault = Command::new(installed("vault/bin/vault"));
        vault
            .env("HOME", home.root())
            .args(["server", "-dev", "-dev-no-store-token", "-log-level=warn"])
            .arg(format!("-dev-root-token-id={ROOT_TOKEN}"))
            .arg(format!("-dev-listen-address=127.0.0.1:{port}"));
        let mut process = Process::spawn(&mut pinned(SERVER_CORE, &vault));
        process.wait_for_log("Root Token").await;
        let url = listening("Vault", port).await;

        let token = sign_in(&url).await?;
        let target = format!("GET /v1/{TOKEN_PATH}");
        let request = request(&target, &[("X-Vault-Token", token)], "");
        Ok(Self {
            url,
            load: Load::new([request], r#""token":"ey"#, Repeat::Cycle),
            process,
            _home: home,
        })
    }

    pub(crate) async fn measure(&self, plan: Plan) -> Result<Cost> {
        self.load.run(&self.url, self.process.pid(), plan).await
    }
}

/// Sets up a role, and gives the Vault token of an entity that may ask for its tokens.
async fn sign_in(url: &str) -> Result<String> {
    let http = http_client();
    let write = async |path: &str, body: Value| {
        let request = http.post(format!("{url}/v1/{path}")).json(&body);
        let reply = request.header("X-Vault-Token", ROOT_TOKEN).send().await?;
        reply.error_for_status()
    };
    let policy = format!(r#"path "{TOKEN_PATH}" {{ capabilities = ["read"] }}"#);
    // A batch token is checked without a read from storage.
    let user = json!({"password": "secret", "token_policies": "mint", "token_type": "batch"});
    for (path, body) in [
        ("sys/policies/acl/mint", json!({"policy": policy})),
        ("sys/auth/userpass", json!({"type": "userpass"})),
        ("auth/userpass/users/support", user),
        (
            "identity/oidc/key/mint",
            json!({"algorithm": "ES256", "allowed_client_ids": "*"}),
        ),
        (
            "identity/oidc/role/billing",
            json!({"key": "mint", "ttl": "10m"}),
        ),
    ] {
        write(path, body).await?;
    }
    let login = write("auth/userpass/login/support", json!({"password": "secret"})).await?;
    let login: Value = login.json().await?;
    let token = login["auth"]["client_token"].as_str();
    Ok(token.context("Vault gave no token")?.to_owned())
}
