//! An agent, a thousand users with tokens for it, and something to stand between them.

use anyhow::{Result, ensure};
use procura_tests::{LocalSetup, Server, http_client};
use procura_verify::Timestamp;
use procura_verify::testing::TestMint;
use reqwest::{Client, RequestBuilder};

use super::agent::{CannedAgent, message};
use crate::load::{Load, Repeat, request, start_pinned};
use crate::measure::{Cost, Plan};
use crate::peers::{bare_proxy, envoy};

pub(crate) const AGENT: &str = "demo/billing";

const USERS: usize = 1_000;
/// More new tokens than one core can verify in a second.
const TOKENS_A_SECOND: usize = 20_000;
const QUESTION: &str = "Why is my invoice for March higher than the one for February?";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scenario {
    /// Each user has a live token, and continues a conversation.
    Continuing,
    /// The same, with a token never seen before on every request.
    NewToken,
    /// Every reply brings a new task in the user's conversation.
    NewTask,
    /// Every reply brings a new conversation and a new task.
    NewConversation,
}

pub(crate) struct Rig {
    pub(crate) setup: LocalSetup,
    mint: TestMint,
    jwks: String,
    /// One for each user.
    tokens: Vec<String>,
    agent: CannedAgent,
}

impl Rig {
    pub(crate) async fn start() -> Self {
        let (setup, mint) = (LocalSetup::new(), TestMint::new());
        Self {
            jwks: setup.folder.write("mint.jwks", mint.key_set().to_json()),
            tokens: (0..USERS).map(|n| token(&mint, n)).collect(),
            agent: CannedAgent::start(&setup.folder).await,
            setup,
            mint,
        }
    }

    /// Starts a new process, so that no round inherits another's caches. The store stays.
    pub(crate) async fn procura(&self, load: &Load, plan: Plan) -> Result<Cost> {
        let guard = self.guard(&self.agent.url).await;
        self.measure(&guard.url(""), guard.pid(), load, plan).await
    }

    pub(crate) async fn envoy(&self, load: &Load, plan: Plan) -> Result<Cost> {
        let (url, envoy) = envoy(&self.setup.folder, &self.jwks, self.agent.port).await?;
        self.measure(&url, envoy.pid(), load, plan).await
    }

    pub(crate) async fn bare_proxy(&self, load: &Load, plan: Plan) -> Result<Cost> {
        let (url, proxy) = bare_proxy::start(&self.agent.url).await?;
        load.run(&url, proxy.pid(), plan).await
    }

    /// A guard with default settings, for any agent.
    pub(crate) async fn guard(&self, agent_url: &str) -> Server {
        let mut guard = self.setup.guard("billing", agent_url);
        start_pinned(guard.args(["--jwks", &self.jwks])).await
    }

    /// A call for one of the users, which lacks only its body.
    pub(crate) fn call(&self, http: &Client, url: &str, user: usize) -> RequestBuilder {
        let headers = self.headers(user, &self.tokens[user % USERS]).into_iter();
        headers.fold(http.post(url), |call, (name, value)| {
            call.header(name, value)
        })
    }

    pub(crate) fn load(&self, scenario: Scenario, plan: Plan) -> Load {
        let request = |n: usize, token: &str| {
            let id = conversation(n);
            let (path, continued) = match scenario {
                Scenario::Continuing | Scenario::NewToken => (CannedAgent::NOTHING_NEW, Some(&*id)),
                Scenario::NewTask => (CannedAgent::NEW_TASK, Some(&*id)),
                Scenario::NewConversation => (CannedAgent::NEW_CONVERSATION, None),
            };
            let body = message("SendMessage", continued, QUESTION);
            request(&format!("POST {path}"), &self.headers(n, token), &body)
        };
        let expected = "TASK_STATE_COMPLETED";
        if scenario == Scenario::NewToken {
            let numbers = (USERS..).take(TOKENS_A_SECOND * plan.seconds.get() as usize);
            let requests = numbers.map(|n| request(n, &token(&self.mint, n)));
            Load::new(requests, expected, Repeat::Never)
        } else {
            let requests = (0..USERS).map(|n| request(n, &self.tokens[n]));
            Load::new(requests, expected, Repeat::Cycle)
        }
    }

    /// First checks that a bad token is refused, and has the agent issue each user's conversation.
    async fn measure(&self, url: &str, pid: u32, load: &Load, plan: Plan) -> Result<Cost> {
        let (http, body) = (http_client(), message("SendMessage", None, QUESTION));
        let mut forged = self.call(&http, url, 0).body(body.clone()).build()?;
        let stranger = token(&TestMint::new(), 0).try_into()?;
        forged.headers_mut().insert("x-omnia-delegation", stranger);
        ensure!(
            http.execute(forged).await?.status() == 401,
            "{url} checks no token"
        );

        for user in 0..USERS {
            let call = self.call(&http, url, user).body(body.clone());
            let reply = call.send().await?.text().await?;
            ensure!(reply.contains(&conversation(user)), "{reply}");
        }
        load.run(url, pid, plan).await
    }

    fn headers(&self, user: usize, token: &str) -> [(&'static str, String); 5] {
        let key = self.setup.client_key("support", "billing");
        [
            ("Authorization", format!("Bearer {key}")),
            ("X-Omnia-Delegation", token.to_owned()),
            ("Content-Type", "application/json".to_owned()),
            ("A2A-Version", "1.0".to_owned()),
            ("X-Reply-With", conversation(user)),
        ]
    }
}

/// With every claim that the mint sets.
fn token(mint: &TestMint, n: usize) -> String {
    mint.token("demo/support", AGENT)
        .user(&format!("{:036}", n % USERS))
        .claim("iat", Timestamp::now().unix())
        .claim("jti", format!("{n:022}"))
        .claim("txn", format!("{n:022}"))
        .sign()
}

fn conversation(user: usize) -> String {
    format!("00000000-0000-4000-8000-{:012}", user % USERS)
}
