//! The servers, and all that is done to them.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use procura_interop::RedisServer;
use procura_tests::{LocalSetup, Server, eventually, free_port, procura, run};
use serde_json::json;

use super::agent;

#[derive(Clone, Copy, Debug)]
pub(super) enum Part {
    Mint,
    /// The guard that users call. It has an egress, and its records are in SQLite.
    Support,
    /// The guard that support calls. Its records are in Redis.
    Billing,
    Redis,
}

pub(super) const PARTS: [Part; 4] = [Part::Redis, Part::Mint, Part::Billing, Part::Support];

/// These last through restarts.
#[derive(Clone, Copy)]
pub(super) struct Addresses {
    pub(super) mint: SocketAddr,
    pub(super) support: SocketAddr,
    pub(super) billing: SocketAddr,
    egress: SocketAddr,
}

pub(super) struct Stack {
    pub(super) setup: Arc<LocalSetup>,
    pub(super) addresses: Addresses,
    agent: String,
    redis: RedisServer,
    /// By [`Part`].
    servers: [Option<Server>; 3],
}

impl Stack {
    pub(super) async fn running() -> Self {
        let free = || SocketAddr::from((Ipv4Addr::LOCALHOST, free_port()));
        let addresses = Addresses {
            mint: free(),
            support: free(),
            billing: free(),
            egress: free(),
        };
        let mut stack = Self {
            setup: Arc::default(),
            addresses,
            agent: agent::start(addresses.egress),
            redis: RedisServer::stopped(),
            servers: Default::default(),
        };
        (stack.setup).locate("billing", &format!("http://{}", addresses.billing));
        stack.write_manifests(0);
        for part in PARTS {
            stack.start(part).await;
        }
        stack
    }

    pub(super) fn kill(&mut self, part: Part) {
        match part {
            Part::Redis => self.redis.stop(),
            _ => self.servers[part as usize] = None,
        }
    }

    pub(super) async fn start(&mut self, part: Part) {
        let (setup, at) = (&self.setup, self.addresses);
        let guard = |name| {
            let mut guard = setup.guard(name, &self.agent);
            guard.args(["--identity-header", "x-user=endUser"]);
            guard.args(["--mint", &format!("http://{}", at.mint)]);
            guard
        };
        let (mut command, address, flags) = match part {
            Part::Redis => return self.redis.start().await,
            Part::Mint => (setup.mint(), at.mint, vec!["--token-ttl=4m".to_owned()]),
            Part::Billing => {
                let store = format!("--store={}", self.redis.url());
                (guard("billing"), at.billing, vec![store])
            }
            Part::Support => {
                let token = setup.service_account_token_file("support");
                let token = format!("--service-account-token={token}");
                let egress = format!("--egress-listen={}", at.egress);
                (guard("support"), at.support, vec![token, egress])
            }
        };
        command.env("NO_PROXY", "127.0.0.1").args(flags);
        command.args(["--listen", &address.to_string()]);
        self.servers[part as usize] = Some(Server::start(&mut command).await);
    }

    /// Returns once the mint signs with another key.
    pub(super) async fn rotate_keys(&self) {
        let mint = self.servers[Part::Mint as usize].as_ref().unwrap();
        let signer = async || {
            let token = self
                .setup
                .delegation(mint, "probe", "support", "billing")
                .await;
            token.split('.').next().unwrap().to_owned()
        };
        let before = signer().await;
        let state = self.setup.folder.path("mint-state");
        let mut rotate = procura(["keys", "rotate", "--state-dir", &state]);
        run(&mut rotate).await.success();
        eventually("a new key", async || {
            (signer().await != before).then_some(())
        })
        .await;
    }

    /// Each edition replaces billing's shared token, and makes support build a new client.
    pub(super) fn write_manifests(&self, edition: u64) {
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "shared", "namespace": "demo"},
            "stringData": {"token": shared_token(edition)},
        });
        (self.setup.folder).write("manifests/shared.json", secret.to_string());
        self.setup.edit_agent("billing", |it| {
            it["spec"]["externalAuth"]["sharedToken"] = json!({"secretRef": {"name": "shared"}});
        });
        self.setup.edit_agent("support", |it| {
            it["spec"]["a2aClients"][0]["timeout"] = json!(format!("{}s", 100 + edition));
        });
    }

    /// The resident memory of the mint and of each guard, in MiB.
    pub(super) fn memory(&self) -> [u64; 3] {
        (self.servers.each_ref()).map(|server| server.as_ref().unwrap().memory_mib())
    }
}

pub(super) fn shared_token(edition: u64) -> String {
    format!("shared-token-of-edition-{edition}")
}
