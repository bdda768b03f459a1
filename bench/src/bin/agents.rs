//! The mint on a real API server with 10 and with 10,000 agents: time to ready, memory, the cost of
//! a token, and how soon a change applies.
//!
//! It needs `tests/interop/run --install`, `wrk`, and a release build in `PROCURA_BIN`.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::stream::{self, StreamExt, TryStreamExt};
use procura_bench::load::{Load, Measurement, Repeat, SERVER_CORE, peak_bytes, pinned, post};
use procura_interop::{Cluster, source};
use procura_tests::{Exchange, Folder, Issuer, Server, eventually, run};
use serde_json::{Value, json};

const CALLERS: usize = 10;
const ROUNDS: usize = 7;
const ROUND_SECONDS: u32 = 2;
const AGENTS_PATH: &str = "/apis/omnia.altairalabs.ai/v1alpha1/namespaces/default/agentruntimes";

#[tokio::main]
async fn main() -> Result<()> {
    let folder = Folder::new();
    let users = Issuer::new(&folder, "https://users.invalid");
    let small = Fleet::start(10, &users).await?;
    let large = Fleet::start(10_000, &users).await?;

    let (mut small_runs, mut large_runs) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        small_runs.push(small.measure().await?);
        large_runs.push(large.measure().await?);
    }
    // Round by round, since the machine's speed drifts.
    let rounds = small_runs.iter().zip(&large_runs);
    let mut ratios = Vec::from_iter(rounds.map(|(a, b)| a.per_cpu_second / b.per_cpu_second));
    ratios.sort_by(f64::total_cmp);
    let [few, many] = [small_runs, large_runs].map(Measurement::median);
    for (fleet, tokens) in [(small, few), (large, many)] {
        let (agents, change) = (fleet.agents, fleet.time_a_change().await?);
        println!("{agents:>6} agents: {tokens}; a change applies in {change:.2?}");
    }
    let ratio = ratios[ROUNDS / 2];
    println!("a token costs {ratio:.2} times as much with 10,000 agents as with 10");
    Ok(())
}

/// A cluster whose agents each call the next, and its mint.
struct Fleet {
    agents: usize,
    exchanges: Vec<Exchange>,
    mint: Server,
    cluster: Cluster,
}

impl Fleet {
    async fn start(agents: usize, users: &Issuer) -> Result<Self> {
        let cluster = Cluster::start().await;
        let mut helm = cluster.helm(&["install", "procura", "--set=crds.install=true"]);
        run(helm.arg(source("../../deploy/chart"))).await.success();
        let established = ["wait", "crd", "--all", "--for=condition=Established"];
        run(&mut cluster.kubectl(&established)).await.success();
        create(&cluster, (0..agents).map(|n| agent(n, (n + 1) % agents))).await?;

        let mut exchanges = Vec::new();
        for n in (0..agents).step_by(agents / CALLERS) {
            let account = format!("a{n}-facade");
            run(&mut cluster.kubectl(&["create", "serviceaccount", &account]))
                .await
                .success();
            exchanges.push(Exchange {
                actor_token: cluster.token("default", &account, "procura-mint").await,
                subject_token: users.sign(json!({"sub": "alice", "aud": format!("a{n}")})),
                audience: format!("agent-facade:default/a{}", (n + 1) % agents),
            });
        }

        let kubeconfig = cluster.kubeconfig_of("default", "procura-mint").await;
        let arguments = ["mint", "--kubernetes", "--trusted-issuer", &users.flag()];
        let command = Cluster::procura(&kubeconfig, arguments);
        let start = Instant::now();
        let mint = Server::start(&mut pinned(SERVER_CORE, &command)).await;
        let (ready, megabytes) = (start.elapsed(), peak_bytes(mint.pid())? / 1_000_000);
        println!("{agents:>6} agents: ready in {ready:.2?}, in {megabytes} MB");
        Ok(Self {
            agents,
            exchanges,
            mint,
            cluster,
        })
    }

    async fn measure(&self) -> Result<Measurement> {
        let form = [("Content-Type", "application/x-www-form-urlencoded")];
        let requests = self
            .exchanges
            .iter()
            .map(|e| post("/token", &form, &e.form()));
        let load = Load::new(requests, "access_token", Repeat::Cycle);
        load.run(&self.mint.url(""), self.mint.pid(), ROUND_SECONDS)
            .await
    }

    /// From the creation of an agent that shares a caller's account to that caller's refusal.
    async fn time_a_change(&self) -> Result<Duration> {
        let mut intruder = agent(self.agents, 0);
        intruder["spec"]["podOverrides"] = json!({"serviceAccountName": "a0-facade"});
        create(&self.cluster, [intruder]).await?;
        let start = Instant::now();
        eventually("the refusal", async || {
            self.exchanges[0].send(&self.mint).await.err()
        })
        .await;
        Ok(start.elapsed())
    }
}

fn agent(number: usize, target: usize) -> Value {
    let name = format!("a{number}");
    let client = json!({"name": "next", "agentRuntimeRef": {"name": format!("a{target}")}});
    let oidc = json!({"issuer": "https://users.invalid", "audience": name});
    json!({
        "apiVersion": "omnia.altairalabs.ai/v1alpha1",
        "kind": "AgentRuntime",
        "metadata": {"name": name},
        "spec": {
            "facades": [{"type": "a2a"}],
            "a2aClients": [client],
            "externalAuth": {"clientKeys": {}, "oidc": oidc},
        },
    })
}

/// Much quicker than `kubectl`, which sends one object at a time.
async fn create(cluster: &Cluster, agents: impl IntoIterator<Item = Value>) -> Result<()> {
    let (http, url) = (cluster.http_client(), cluster.url() + AGENTS_PATH);
    let create = async |agent| {
        http.post(&url)
            .json(&agent)
            .send()
            .await?
            .error_for_status()
            .map(drop)
    };
    Ok(stream::iter(agents)
        .map(Ok)
        .try_for_each_concurrent(16, create)
        .await?)
}
