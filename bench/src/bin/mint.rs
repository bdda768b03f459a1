//! The mint over HTTP with its audit log on, beside npm's `oidc-provider` issuing ES256 tokens by
//! client credentials. Needs `wrk`, and `tests/interop/run --install` for the peer.
//!
//! ```sh
//! cargo build --release -p procura-cli
//! PROCURA_BIN=target/release/procura cargo run --release -p procura-bench --bin mint
//! ```

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::{Parser, ValueEnum};
use procura_bench::load::{Load, Measurement, Repeat, SERVER_CORE, pinned, post};
use procura_interop::{OidcProvider, TokenShape};
use procura_jwks::Algorithm;
use procura_tests::{Exchange, Issuer, LocalSetup, Server, run};
use serde_json::json;
use tokio::process::Command;
use url::form_urlencoded;

const USERS: usize = 1_000;
const FORM: (&str, &str) = ("Content-Type", "application/x-www-form-urlencoded");
const SUCCESS: &str = r#""access_token":"ey"#;

#[derive(Parser)]
struct Options {
    /// What to measure [default: everything]
    scenarios: Vec<Scenario>,
    /// The length of each run
    #[arg(long, default_value_t = 5)]
    seconds: u32,
    /// How many runs to take the median of
    #[arg(long, default_value = "3")]
    rounds: std::num::NonZeroUsize,
    /// How many user tokens to sign for `new-token`, whose runs end when they are used up
    #[arg(long, default_value_t = 30_000)]
    new_tokens: usize,
    /// How many more agents the manifests hold
    #[arg(long, default_value_t = 0)]
    agents: usize,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Scenario {
    /// 1,000 users with live RS256 tokens
    LiveTokens,
    /// An RS256 user token never seen before on every request
    NewToken,
    /// 1,000 asserted users
    Asserted,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    let scenarios = match options.scenarios.as_slice() {
        [] => Scenario::value_variants(),
        chosen => chosen,
    };
    let setup = setup(options.agents);
    let loads = Vec::from_iter(
        scenarios
            .iter()
            .map(|&scenario| load(&setup, scenario, &options)),
    );
    let peer = Peer::start(options.seconds).await?;

    let (mut runs, mut peer_runs) = (vec![Vec::new(); loads.len()], Vec::new());
    for _ in 0..options.rounds.get() {
        peer_runs.push(peer.run(options.seconds).await?);
        for (load, runs) in loads.iter().zip(&mut runs) {
            // A new process, so that no run inherits another's caches.
            let mint = Server::start(&mut pinned(SERVER_CORE, &setup.mint())).await;
            runs.push(load.run(&mint.url(""), mint.pid(), options.seconds).await?);
        }
    }

    let peer = Measurement::median(peer_runs);
    println!("{:<15}{peer}", "oidc-provider");
    for (scenario, runs) in scenarios.iter().zip(runs) {
        let (name, ours) = (format!("{scenario:?}"), Measurement::median(runs));
        println!(
            "{name:<15}{ours}  {:>4.1}×",
            ours.per_cpu_second / peer.per_cpu_second
        );
    }
    Ok(())
}

/// Both issuers sign with RS256, as Kubernetes and most identity providers do.
fn setup(more_agents: usize) -> LocalSetup {
    let mut setup = LocalSetup::new();
    for issuer in [&mut setup.users, &mut setup.workloads] {
        *issuer = Issuer::with_algorithm(&setup.folder, issuer.name(), Algorithm::Rs256);
    }
    let agents = (0..more_agents).map(|n| {
        json!({
            "apiVersion": "omnia.altairalabs.ai/v1alpha1",
            "kind": "AgentRuntime",
            "metadata": {"name": format!("agent-{n}"), "namespace": "demo"},
            "spec": {"facades": [{"type": "a2a"}]},
        })
    });
    let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(agents)});
    setup.folder.write("manifests/more.json", list.to_string());
    setup
}

fn load(setup: &LocalSetup, scenario: Scenario, options: &Options) -> Load {
    let (users, repeat) = match scenario {
        Scenario::NewToken => (options.new_tokens, Repeat::Never),
        Scenario::LiveTokens | Scenario::Asserted => (USERS, Repeat::Cycle),
    };
    let actor_token = setup.service_account_token("support");
    let requests = (0..users).map(|n| {
        let user = format!("00000000-0000-4000-8000-{n:012}");
        let (subject_token, subject_type) = match scenario {
            Scenario::Asserted => (json!({"sub": user}).to_string(), "unsigned_json"),
            Scenario::LiveTokens | Scenario::NewToken => (user_token(setup, &user), "jwt"),
        };
        let exchange = Exchange {
            actor_token: actor_token.clone(),
            subject_token,
            audience: "agent-facade:demo/billing".to_owned(),
        };
        // The subject's type ends the form.
        let form = format!("{}{subject_type}", exchange.form().trim_end_matches("jwt"));
        post("/token", &[FORM], &form)
    });
    Load::new(requests, SUCCESS, repeat)
}

/// About 1 KiB, as a provider's access token is.
fn user_token(setup: &LocalSetup, user: &str) -> String {
    setup.users.sign(json!({
        "sub": user, "jti": user, "sid": user, "aud": ["support", "account"], "azp": "web",
        "scope": "openid profile email", "email": "alice@example.com", "email_verified": true,
        "name": "Alice Example", "realm_access": {"roles": ["customer", "offline_access"]},
    }))
}

struct Peer {
    provider: OidcProvider,
    load: Load,
}

impl Peer {
    /// Starts it, and gives its compiler one run to warm up in.
    async fn start(seconds: u32) -> Result<Self> {
        let provider = OidcProvider::start().await;
        let (core, pid) = (
            SERVER_CORE.to_string(),
            provider.process().pid().to_string(),
        );
        let mut pin = Command::new("taskset");
        run(pin.args(["--all-tasks", "--cpu-list", "--pid", &core, &pid]))
            .await
            .success();

        let shape = TokenShape {
            algorithm: "ES256",
            ..TokenShape::for_audience("billing")
        };
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "client_credentials")
            .append_pair("resource", &shape.resource())
            .finish();
        let client = [OidcProvider::CLIENT_ID, OidcProvider::CLIENT_SECRET].join(":");
        let basic = format!("Basic {}", BASE64_STANDARD.encode(client));
        let request = post("/token", &[FORM, ("Authorization", &basic)], &form);

        let load = Load::new([request], SUCCESS, Repeat::Cycle);
        let peer = Self { provider, load };
        peer.run(seconds).await?;
        Ok(peer)
    }

    async fn run(&self, seconds: u32) -> Result<Measurement> {
        let pid = self.provider.process().pid();
        self.load.run(self.provider.issuer(), pid, seconds).await
    }
}
