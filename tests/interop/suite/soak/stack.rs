//! The servers, and all that is done to them.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use procura_interop::RedisServer;
use procura_tests::{LocalSetup, Server, eventually, free_port, procura, run};
use serde_json::json;
use tokio::process::Command;

use super::agent;
use super::books::Books;

#[derive(Clone, Copy, Debug)]
pub(super) enum Part {
    Mint,
    /// The guard that users call. It has an egress, and its records are in SQLite.
    Support,
    /// The guard that support calls with a key. Its records are in Redis.
    Billing,
    /// The guard that support calls with no key.
    Ledger,
    /// The guard of an MCP server. It has only the mint's feed.
    Orders,
    Redis,
}

pub(super) const PARTS: [Part; 6] = [
    Part::Redis,
    Part::Mint,
    Part::Billing,
    Part::Ledger,
    Part::Orders,
    Part::Support,
];

/// By [`Part`].
const NAMES: [&str; 5] = ["mint", "support", "billing", "ledger", "orders"];

/// These last through restarts.
#[derive(Clone, Copy)]
pub(super) struct Addresses {
    pub(super) mint: SocketAddr,
    pub(super) support: SocketAddr,
    pub(super) billing: SocketAddr,
    ledger: SocketAddr,
    pub(super) orders: SocketAddr,
    pub(super) egress: SocketAddr,
}

pub(super) struct Stack {
    pub(super) setup: Arc<LocalSetup>,
    pub(super) addresses: Addresses,
    pub(super) books: Arc<Books>,
    /// The URL of what is behind each guard.
    agents: HashMap<&'static str, String>,
    redis: RedisServer,
    /// By [`Part`].
    servers: [Option<Server>; NAMES.len()],
}

impl Stack {
    pub(super) async fn running() -> Self {
        let free = || SocketAddr::from((Ipv4Addr::LOCALHOST, free_port()));
        let addresses = Addresses {
            mint: free(),
            support: free(),
            billing: free(),
            ledger: free(),
            orders: free(),
            egress: free(),
        };
        let books = Arc::<Books>::default();
        let start = |&name| (name, agent::start(name, addresses.egress, books.clone()));
        let mut stack = Self {
            setup: Arc::default(),
            addresses,
            agents: NAMES[1..].iter().map(start).collect(),
            books,
            redis: RedisServer::stopped(),
            servers: Default::default(),
        };
        stack.declare_agents();
        stack.write_manifests(0);
        for part in PARTS {
            stack.start(part).await;
        }
        stack
    }

    fn declare_agents(&self) {
        let (setup, at) = (&self.setup, self.addresses);
        setup.locate("billing", &format!("http://{}", at.billing));
        setup.locate("ledger", &format!("http://{}", at.ledger));
        let calls = json!([{"target": "ledger"}, {"target": "orders", "protocol": "mcp"}]);
        let orders = json!({
            "protocol": "mcp",
            "url": format!("http://{}", at.orders),
            "serviceAccountName": "orders-facade",
            "callers": ["support"],
        });
        setup.declare_agent("support", json!({"calls": calls}));
        setup.declare_agent("ledger", json!({"callers": ["support"]}));
        setup.declare_agent("orders", orders);
    }

    pub(super) fn kill(&mut self, part: Part) {
        if let Part::Redis = part {
            return self.redis.stop();
        }
        let mut server = self.servers[part as usize].take().unwrap();
        server.kill();
        self.books.read_log(NAMES[part as usize], &server.log());
    }

    pub(super) async fn start(&mut self, part: Part) {
        let at = self.addresses;
        let (mut command, address, flag) = match part {
            Part::Redis => return self.redis.start().await,
            Part::Mint => (
                self.setup.mint(),
                at.mint,
                Some("--token-ttl=4m".to_owned()),
            ),
            Part::Support => {
                let egress = format!("--egress-listen={}", at.egress);
                (self.guard(part), at.support, Some(egress))
            }
            Part::Billing => {
                let store = format!("--store={}", self.redis.url());
                (self.guard(part), at.billing, Some(store))
            }
            Part::Ledger => (self.guard(part), at.ledger, None),
            Part::Orders => (self.guard(part), at.orders, None),
        };
        command.env("NO_PROXY", "127.0.0.1").args(flag);
        command.args(["--listen", &address.to_string()]);
        self.servers[part as usize] = Some(Server::start(&mut command).await);
    }

    fn guard(&self, part: Part) -> Command {
        let (setup, name) = (&self.setup, NAMES[part as usize]);
        let (upstream, state) = (&self.agents[name], setup.folder.path("guard-state"));
        let mut guard = match part {
            Part::Orders => procura([
                "guard",
                "--agent=demo/orders",
                "--upstream",
                upstream,
                "--state-dir",
                &state,
            ]),
            _ => setup.guard(name, upstream),
        };
        // By default, the handles and sessions of the most users would only just fit at the egress.
        guard.arg("--max-memory=512MiB");
        guard.args(["--identity-header", "x-user=endUser"]);
        guard.args(["--mint", &format!("http://{}", self.addresses.mint)]);
        guard.args([
            "--service-account-token",
            &setup.service_account_token_file(name),
        ]);
        guard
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
    pub(super) fn memory(&self) -> [u64; NAMES.len()] {
        (self.servers.each_ref()).map(|server| server.as_ref().unwrap().memory_mib())
    }
}

pub(super) fn shared_token(edition: u64) -> String {
    format!("shared-token-of-edition-{edition}")
}
