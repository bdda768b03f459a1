//! Calls with no key to an MCP server: short and long lists of tools, and tokens with many limits
//! or groups.

use std::cell::Cell;

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::body::Bytes;
use axum::routing::post;
use http::Method;
use http::header::CONTENT_TYPE;
use procura_client::{DelegationToken, MintClient, Subject};
use procura_tests::{LocalSetup, Server, http_client, serve};
use procura_verify::{HttpClient, TokenKind};
use serde_json::{Value, json};

use super::{ADDED, rules};
use crate::guard::AGENT;
use crate::load::start_pinned;
use crate::measure::{Cost, Meter, Plan};
use crate::report;

/// The one tool that every token allows.
const TOOL: &str = "0";
/// How many users get a token in each round.
const USERS: usize = 500;

/// What a token carries.
#[derive(Clone, Copy)]
struct Contents {
    limits: usize,
    groups: usize,
}

pub(crate) async fn time(plan: Plan) -> Result<()> {
    let rig = ToolRig::start().await?;
    let cases = [(0, 0), (1, 0), (100, 0), (0, 200)];
    let cases = cases.map(|(limits, groups)| Contents { limits, groups });
    let labels = ["Plain", "1 limit", "100 limits", "200 groups"];

    report::heading("Mint, a token for a new user");
    let minting = async |contents| Ok(rig.tokens(contents, USERS).await?.1);
    report::figures(labels, plan.medians_of(cases, minting).await?);

    let guard = rig.guard(json!({"content": []})).await;
    let call = request("tools/call", json!({"name": TOOL, "arguments": {}}));
    for (title, users) in [("a new token", USERS), ("a token seen before", 1)] {
        report::heading(&format!("Guard, one tool call at a time, with {title}"));
        let calling = async |contents| {
            let (tokens, _) = rig.tokens(contents, users).await?;
            let tokens = tokens.iter().cycle().take(USERS);
            send_each(&guard, tokens, &call, "content").await
        };
        report::figures(labels, plan.medians_of(cases, calling).await?);
    }

    let list = request("tools/list", json!({}));
    let (none, rule) = (String::new(), rules::comparisons("mcp-inbound", 1));
    let filters = [(cases[0], &none), (cases[2], &none), (cases[0], &rule)];
    for (title, count) in [("10", 10), ("5,000", 5_000)] {
        report::heading(&format!("Guard, a list of {title} tools"));
        let listing = async |(contents, policy): (Contents, &String)| {
            rig.setup.folder.write(ADDED, policy);
            let guard = rig.guard(tools(count)).await;
            let (tokens, _) = rig.tokens(contents, 1).await?;
            send_each(&guard, tokens.iter().cycle().take(50), &list, "inputSchema").await
        };
        let labels = ["Plain", "With 100 limits", "With 1 CEL rule"];
        report::figures(labels, plan.medians_of(filters, listing).await?);
    }
    Ok(())
}

/// A mint, and a caller that gets tokens from it for an MCP server.
struct ToolRig {
    setup: LocalSetup,
    mint: Server,
    client: MintClient,
    users_so_far: Cell<usize>,
}

impl ToolRig {
    async fn start() -> Result<Self> {
        let setup = LocalSetup::new();
        setup.edit_agent("billing", |it| {
            it["spec"]["facades"][0]["type"] = "mcp".into();
        });
        setup.edit_agent("support", |it| it["spec"]["a2aClients"] = json!([]));
        let calls = json!([{"target": "billing", "protocol": "mcp"}]);
        setup.declare_agent("support", json!({"calls": calls}));
        setup.declare_agent(
            "billing",
            json!({"callers": ["support"], "protocol": "mcp"}),
        );
        let groups = format!("{}=groups", setup.users.name());
        let mint = start_pinned(setup.mint().args(["--carry-claim", &groups])).await;
        let account = setup.service_account_token_file("support");
        Ok(Self {
            client: MintClient::new(&mint.url("").parse()?, account, HttpClient::default())?,
            setup,
            mint,
            users_so_far: Cell::new(0),
        })
    }

    /// Tokens for users whom the mint has not seen, and its cost for each.
    async fn tokens(&self, it: Contents, count: usize) -> Result<(Vec<DelegationToken>, Cost)> {
        let entry =
            |n: usize| json!({"type": "procura_call", "target": AGENT, "tool": n.to_string()});
        let limits = Value::from_iter((0..it.limits).map(entry)).to_string();
        let groups = (0..it.groups).map(|n| format!("00000000-0000-4000-8000-{n:012}"));
        let groups = Value::from_iter(groups);
        let first = self.users_so_far.replace(self.users_so_far.get() + count);
        let (meter, mut tokens) = (Meter::process(self.mint.pid())?, Vec::new());
        for user in first..first + count {
            let claims = json!({"sub": user.to_string(), "aud": "support", "groups": groups});
            let mut subject = Subject::Token(self.setup.users.sign(claims).into());
            if it.limits > 0 {
                subject = subject.limited_to(limits.parse()?);
            }
            let target = AGENT.parse()?;
            let token = (self.client).exchange_keyless(&subject, &target, TokenKind::Dpop);
            tokens.push(token.await?);
        }
        Ok((tokens, meter.stop(count as u64)?))
    }

    /// The guard of a server that answers every request with `result`.
    async fn guard(&self, result: Value) -> Server {
        let reply = Bytes::from(json!({"jsonrpc": "2.0", "id": 1, "result": result}).to_string());
        let answer = post(async |_: Bytes| ([(CONTENT_TYPE, "application/json")], reply));
        let server = serve(Router::new().route("/mcp", answer)).await;
        let mut guard = self.setup.guard("billing", &server);
        start_pinned(guard.args(["--mint", &self.mint.url("")])).await
    }
}

/// The guard's cost for a request with each of `tokens`. The first fills its caches, and is not counted.
async fn send_each(
    guard: &Server,
    mut tokens: impl Iterator<Item = &DelegationToken>,
    body: &str,
    expected: &str,
) -> Result<Cost> {
    let (http, url) = (http_client(), guard.url("/mcp"));
    let send = async |token: &DelegationToken| {
        let call = http.post(&url).headers(token.headers(&Method::POST, &url)?);
        let call = call.header(CONTENT_TYPE, "application/json");
        let reply = call.body(body.to_owned()).send().await?.text().await?;
        ensure!(reply.contains(expected), "{reply}");
        Ok(())
    };
    send(tokens.next().context("no token")?).await?;
    let (meter, mut count) = (Meter::process(guard.pid())?, 0);
    for token in tokens {
        send(token).await?;
        count += 1;
    }
    meter.stop(count)
}

fn request(method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string()
}

/// A list whose tools take about 400 bytes each.
fn tools(count: usize) -> Value {
    let tool = |n: usize| {
        let text = json!({"type": "string", "description": "sixteen letters ".repeat(4)});
        json!({
            "name": n.to_string(),
            "description": "sixteen letters ".repeat(6),
            "inputSchema": {"type": "object", "properties": {"order": text, "reason": text}},
        })
    };
    json!({"tools": Value::from_iter((0..count).map(tool))})
}
