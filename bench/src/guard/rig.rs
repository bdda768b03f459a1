//! An agent, a thousand users with tokens for it, and something to stand between them.

use anyhow::{Context, Result, ensure};
use http::Method;
use procura_tests::{LocalSetup, Server, http_client};
use procura_verify::Timestamp;
use procura_verify::proof::ProofKey;
use procura_verify::testing::{TestMint, TestToken};
use reqwest::{Client, RequestBuilder};
use serde_json::json;

use super::agent::{CannedAgent, message};
use crate::client::backdate;
use crate::load::{Load, Repeat, request, start_pinned};
use crate::measure::{Cost, Plan};
use crate::peers::{bare_proxy, envoy};

pub(crate) const AGENT: &str = "demo/billing";

const USERS: usize = 1_000;
/// More new tokens than one core can verify in a second.
const TOKENS_A_SECOND: usize = 20_000;
const COMPLETED: &str = "TASK_STATE_COMPLETED";
const JSON: &str = "application/json";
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
    /// Each user calls a tool on her MCP session.
    ToolCall,
    /// As `Continuing`, with no key and a new proof on every request.
    Proven,
}

pub(crate) struct Rig {
    pub(crate) setup: LocalSetup,
    mint: TestMint,
    jwks: String,
    /// One for each user.
    tokens: Vec<String>,
    agent: CannedAgent,
    is_mcp: bool,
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
            is_mcp: false,
        }
    }

    /// From now on `support` needs no key, and the agent speaks `protocol`.
    pub(crate) fn declare(&mut self, protocol: &str) {
        let spec = json!({"callers": ["support"], "protocol": protocol});
        self.setup.declare_agent("billing", spec);
        (self.setup).edit_agent("billing", |it| {
            it["spec"]["facades"][0]["type"] = protocol.into()
        });
        self.is_mcp = protocol == "mcp";
    }

    /// A sidecar of `support` relays each user's message to the agent, by her handle.
    pub(crate) async fn egress(&self, plan: Plan) -> Result<Cost> {
        let (setup, http) = (&self.setup, http_client());
        setup.locate("billing", &self.agent.url);
        let mint = Server::start(&mut setup.mint()).await;
        let mut sidecar =
            start_pinned(&setup.guard_with_egress("support", &self.agent.url, &mint)).await;
        backdate(&setup.service_account_token_file("support"))?;
        let (egress, mut requests) = (sidecar.listener("egress").await, Vec::new());
        for user in 0..USERS {
            let (id, token) = (
                conversation(user),
                setup.user_token(&user.to_string(), "support"),
            );
            let body = message("SendMessage", Some(&id), QUESTION);
            let inbound = http
                .post(sidecar.url("/"))
                .bearer_auth(token)
                .header("x-reply-with", &id);
            let reply = inbound
                .body(message("SendMessage", None, QUESTION))
                .send()
                .await?;
            let handle = reply
                .headers()
                .get("x-handle")
                .context("the agent got no handle")?
                .to_str()?;
            let headers = [
                ("X-Procura-Call", handle),
                ("X-Reply-With", &id),
                ("Content-Type", JSON),
            ];
            let first = http.post(format!("{egress}/billing/")).body(body.clone());
            let first = headers
                .iter()
                .fold(first, |call, &(name, value)| call.header(name, value));
            first.send().await?.error_for_status()?;
            requests.push(request("POST /billing/", &headers, &body));
        }
        let load = Load::new(requests, COMPLETED, Repeat::Cycle);
        load.run(&egress, sidecar.pid(), plan).await
    }

    /// Proofs last 30 s, so each round needs its own.
    fn proven_load(&self, plan: Plan) -> Load {
        let key = ProofKey::generate().expect("a key");
        let bind = |n| unsigned(&self.mint, n).claim("cnf", json!({"jkt": key.thumbprint()}));
        let tokens = Vec::from_iter((0..USERS).map(|n| bind(n).sign_standalone()));
        let requests = (0..TOKENS_A_SECOND * plan.seconds.get() as usize).map(|n| {
            let (token, id) = (&tokens[n % USERS], conversation(n));
            let proof = key.prove(
                &Method::POST,
                "http://localhost/",
                Some(token),
                Timestamp::now(),
            );
            let proof = proof.expect("a signature");
            let mut headers = self.headers(n, token);
            headers[0].1 = format!("DPoP {token}");
            headers[1] = ("DPoP", proof.to_str().expect("ASCII").to_owned());
            request(
                "POST /",
                &headers,
                &message("SendMessage", Some(&id), QUESTION),
            )
        });
        Load::new(requests, COMPLETED, Repeat::Never)
    }

    fn tool_load(&self) -> Load {
        let params = json!({"name": "explain", "arguments": {"question": QUESTION}});
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        let requests = (0..USERS).map(|n| {
            let mut headers = self.headers(n, &self.tokens[n]);
            headers[3] = ("Mcp-Session-Id", conversation(n));
            request("POST /mcp", &headers, &body.to_string())
        });
        Load::new(requests, "late fee", Repeat::Cycle)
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
        let path = match scenario {
            Scenario::Continuing | Scenario::NewToken => CannedAgent::NOTHING_NEW,
            Scenario::NewTask => CannedAgent::NEW_TASK,
            Scenario::NewConversation => CannedAgent::NEW_CONVERSATION,
            Scenario::ToolCall => return self.tool_load(),
            Scenario::Proven => return self.proven_load(plan),
        };
        let request = |n: usize, token: &str| {
            let id = conversation(n);
            let continued = Some(&*id).filter(|_| scenario != Scenario::NewConversation);
            let body = message("SendMessage", continued, QUESTION);
            request(&format!("POST {path}"), &self.headers(n, token), &body)
        };
        if scenario == Scenario::NewToken {
            let numbers = (USERS..).take(TOKENS_A_SECOND * plan.seconds.get() as usize);
            let requests = numbers.map(|n| request(n, &token(&self.mint, n)));
            Load::new(requests, COMPLETED, Repeat::Never)
        } else {
            let requests = (0..USERS).map(|n| request(n, &self.tokens[n]));
            Load::new(requests, COMPLETED, Repeat::Cycle)
        }
    }

    /// First checks that a bad token is refused, and has the agent issue each user's conversation.
    async fn measure(&self, url: &str, pid: u32, load: &Load, plan: Plan) -> Result<Cost> {
        let initialize = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {}});
        let (endpoint, body) = match self.is_mcp {
            true => (format!("{url}/mcp"), initialize.to_string()),
            false => (url.to_owned(), message("SendMessage", None, QUESTION)),
        };
        let http = http_client();
        let mut forged = self.call(&http, &endpoint, 0).body(body.clone()).build()?;
        let stranger = token(&TestMint::new(), 0).try_into()?;
        forged.headers_mut().insert("x-omnia-delegation", stranger);
        ensure!(
            http.execute(forged).await?.status() == 401,
            "{url} checks no token"
        );

        for user in 0..USERS {
            let call = self.call(&http, &endpoint, user).body(body.clone());
            let reply = call.send().await?;
            let reply = format!("{:?}", reply.headers()) + &reply.text().await?;
            ensure!(reply.contains(&conversation(user)), "{reply}");
        }
        load.run(url, pid, plan).await
    }

    fn headers(&self, user: usize, token: &str) -> [(&'static str, String); 5] {
        let key = self.setup.client_key("support", "billing");
        [
            ("Authorization", format!("Bearer {key}")),
            ("X-Omnia-Delegation", token.to_owned()),
            ("Content-Type", JSON.to_owned()),
            ("A2A-Version", "1.0".to_owned()),
            ("X-Reply-With", conversation(user)),
        ]
    }
}

fn token(mint: &TestMint, n: usize) -> String {
    unsigned(mint, n).sign()
}

/// With every claim that the mint sets.
fn unsigned(mint: &TestMint, n: usize) -> TestToken {
    mint.token("demo/support", AGENT)
        .user(&format!("{:036}", n % USERS))
        .claim("iat", Timestamp::now().unix())
        .claim("jti", format!("{n:022}"))
        .claim("txn", format!("{n:022}"))
}

fn conversation(user: usize) -> String {
    format!("00000000-0000-4000-8000-{:012}", user % USERS)
}
