//! The sidecar's cost for each request, in front of a canned agent. Needs `wrk` and `nginx`.
//!
//! ```sh
//! cargo build --release -p procura-cli
//! PROCURA_BIN=target/release/procura cargo run --release -p procura-bench --bin guard
//! ```

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use futures_util::{StreamExt, TryStreamExt, stream};
use procura_bench::load::{LOAD_CORE, Load, Measurement, Repeat, SERVER_CORE, pinned, post};
use procura_guard::{Conversation, SqliteStore, Store};
use procura_tests::{LocalSetup, Process, Server, eventually, free_port, http_client};
use procura_verify::Timestamp;
use procura_verify::testing::TestMint;
use serde_json::json;
use tokio::process::Command;

const USERS: usize = 1_000;
/// More new tokens than one core can verify in a second.
const TOKENS_A_SECOND: usize = 20_000;
const AGENT: &str = "demo/billing";

#[derive(Parser)]
struct Options {
    /// What to measure [default: everything]
    scenarios: Vec<Scenario>,
    /// The length of each run
    #[arg(long, default_value_t = 5)]
    seconds: u32,
    /// How many runs to take the median of
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// How many other conversations, each with a task, the store holds at the start
    #[arg(long, default_value_t = 0)]
    stored: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Scenario {
    /// 1,000 users with live tokens each continue a conversation
    Continuing,
    /// The same, with a token never seen before on every request
    NewToken,
    /// Every reply brings a new task in the user's conversation
    NewTask,
    /// Every reply brings a new conversation and a new task
    NewConversation,
}

/// What stands in front of the agent.
#[derive(Clone, Copy, Debug, ValueEnum)]
enum Contender {
    Procura,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    let bench = Bench::start(options.stored).await?;
    let chosen =
        |scenario: &&Scenario| options.scenarios.is_empty() || options.scenarios.contains(scenario);
    for &scenario in Scenario::value_variants().iter().filter(chosen) {
        let load = bench.load(scenario, options.seconds);
        let contenders = Contender::value_variants();
        let mut runs = vec![Vec::new(); contenders.len()];
        for _ in 0..options.rounds {
            for (&contender, runs) in contenders.iter().zip(&mut runs) {
                let (url, pid, _process) = bench.launch(contender).await;
                bench.open_conversations(&url).await?;
                runs.push(load.run(&url, pid, options.seconds).await?);
            }
        }
        for (contender, runs) in contenders.iter().zip(runs) {
            let name = format!("{scenario:?}, {contender:?}");
            println!("{name:<26}{}", Measurement::median(runs));
        }
    }
    Ok(())
}

struct Bench {
    setup: LocalSetup,
    mint: TestMint,
    /// One for each user.
    tokens: Vec<String>,
    agent_url: String,
    _agent: Process,
}

impl Bench {
    async fn start(stored: usize) -> Result<Self> {
        let (setup, mint) = (LocalSetup::new(), TestMint::new());
        setup.folder.write("mint.jwks", mint.key_set().to_json());
        fill_store(&setup.folder.path("guard-state"), stored).await?;
        let (agent_url, _agent) = canned_agent(&setup).await;
        let tokens = (0..USERS).map(|n| token(&mint, n)).collect();
        Ok(Self {
            setup,
            mint,
            tokens,
            agent_url,
            _agent,
        })
    }

    /// Starts a new process, so that no run inherits another's caches. It ends when dropped.
    async fn launch(&self, contender: Contender) -> (String, u32, Box<dyn Send>) {
        match contender {
            Contender::Procura => {
                let mut command = self.setup.guard("billing", &self.agent_url);
                command.args(["--jwks", &self.setup.folder.path("mint.jwks")]);
                let server = Server::start(&mut pinned(SERVER_CORE, &command)).await;
                (server.url(""), server.pid(), Box::new(server))
            }
        }
    }

    /// Has the agent issue each user's conversation and first task.
    async fn open_conversations(&self, url: &str) -> Result<()> {
        let client = http_client();
        for (user, token) in self.tokens.iter().enumerate() {
            let mut request = client.post(url).body(message(None));
            for (name, value) in self.headers(token, &conversation(user)) {
                request = request.header(name, value);
            }
            let reply = request.send().await?.text().await?;
            ensure!(reply.contains(&conversation(user)), "{reply}");
        }
        Ok(())
    }

    fn load(&self, scenario: Scenario, seconds: u32) -> Load {
        let request = |n: usize, token: &str| {
            let id = conversation(n % USERS);
            let (path, continued) = match scenario {
                Scenario::Continuing | Scenario::NewToken => ("/", Some(&*id)),
                Scenario::NewTask => ("/a2a", Some(&*id)),
                Scenario::NewConversation => ("/a2a/", None),
            };
            let headers = self.headers(token, &id);
            let headers = headers
                .each_ref()
                .map(|(name, value)| (*name, value.as_str()));
            post(path, &headers, &message(continued))
        };
        let expected = "TASK_STATE_COMPLETED";
        if scenario == Scenario::NewToken {
            let numbers = USERS..USERS + TOKENS_A_SECOND * seconds as usize;
            let requests = numbers.map(|n| request(n, &token(&self.mint, n)));
            Load::new(requests, expected, Repeat::Never)
        } else {
            let requests = self
                .tokens
                .iter()
                .enumerate()
                .map(|(n, token)| request(n, token));
            Load::new(requests, expected, Repeat::Cycle)
        }
    }

    fn headers(&self, token: &str, conversation: &str) -> [(&'static str, String); 5] {
        let key = self.setup.client_key("support", "billing");
        [
            ("Authorization", format!("Bearer {key}")),
            ("X-Omnia-Delegation", token.to_owned()),
            ("Content-Type", "application/json".to_owned()),
            ("A2A-Version", "1.0".to_owned()),
            ("X-Reply-With", conversation.to_owned()),
        ]
    }
}

fn token(mint: &TestMint, n: usize) -> String {
    let token = mint
        .token("demo/support", AGENT)
        .user(&format!("user-{}", n % USERS));
    token.claim("jti", format!("{n:032}")).sign()
}

fn conversation(user: usize) -> String {
    format!("00000000-0000-4000-8000-{user:012}")
}

fn message(conversation: Option<&str>) -> String {
    let message = json!({
        "messageId": "5f0c1d1e-8a57-4f0b-9c53-0d6c2f1b7a44",
        "role": "ROLE_USER",
        "contextId": conversation,
        "parts": [{"text": "Why is my invoice for March higher than the one for February?"}],
    });
    json!({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}})
        .to_string()
}

/// nginx, with a completed task for every request. The path says which of its ids are new.
async fn canned_agent(setup: &LocalSetup) -> (String, Process) {
    let reply = |path: &str, conversation: &str, task: &str| {
        let task = json!({
            "id": task,
            "contextId": conversation,
            "status": {"state": "TASK_STATE_COMPLETED"},
            "artifacts": [{"artifactId": "answer", "parts": [{"text": "It has a late fee."}]}],
        });
        let body = json!({"jsonrpc": "2.0", "id": 1, "result": {"task": task}});
        format!("location = {path} {{ return 200 '{body}'; }}")
    };
    let locations = [
        reply("/", "$http_x_reply_with", "$http_x_reply_with"),
        reply("/a2a", "$http_x_reply_with", "$request_id"),
        reply("/a2a/", "$request_id", "$request_id"),
    ]
    .join("\n");
    let port = free_port();
    let settings = format!(
        "daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
         http {{
           access_log off; default_type application/json; keepalive_requests 1000000000;
           server {{ listen 127.0.0.1:{port}; {locations} location / {{ return 404; }} }}
         }}"
    );
    let mut nginx = Command::new("nginx");
    nginx.args(["-e", "stderr", "-p", &setup.folder.path("")]);
    nginx.args(["-c", &setup.folder.write("nginx.conf", settings)]);
    let process = Process::spawn(&mut pinned(LOAD_CORE, &nginx));
    let url = format!("http://127.0.0.1:{port}");
    eventually("nginx", async || http_client().get(&url).send().await.ok()).await;
    (url, process)
}

async fn fill_store(state_dir: &str, count: usize) -> Result<()> {
    let store = SqliteStore::open(state_dir, &AGENT.parse()?)?;
    let now = Timestamp::now();
    let claim = async |n: u128| {
        // Multiplying by a large odd number scatters the ids as random ones are.
        let id = format!(
            "{:032x}",
            n.wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835)
        );
        let conversation = Conversation {
            id: id.clone(),
            owner: id.clone(),
            actor: None,
            origin: "oidc".to_owned(),
            alias: None,
            expires_at: now + procura_guard::DEFAULT_CONVERSATION_TTL,
        };
        store.claim(conversation, Some(&id), now).await.map(drop)
    };
    let claims = stream::iter(0..count as u128).map(claim);
    Ok(claims.buffer_unordered(20_000).try_collect().await?)
}
