//! What the check found, in the shape of its JSON.

use std::path::Path;

use procura_manifests::{A2aClient, AccountOwner, Agent, Problem, Severity, Snapshot};
use procura_verify::{AgentName, Timestamp};
use serde::Serialize;

#[derive(Default, Serialize)]
pub(super) struct Report<'a> {
    pub(super) ok: bool,
    pub(super) agents: Vec<AgentReport<'a>>,
    pub(super) policies: Vec<String>,
    pub(super) problems: Vec<Problem>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct AgentReport<'a> {
    pub(super) name: &'a AgentName,
    pub(super) service_account: &'a str,
    pub(super) shared_service_account: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) url: Option<&'a str>,
    pub(super) clients: Vec<ClientReport<'a>>,
}

/// The first four fields are those of an AgentRuntime's `status.a2a.clients`.
#[derive(Serialize)]
pub(super) struct ClientReport<'a> {
    pub(super) name: &'a str,
    pub(super) ready: bool,
    #[serde(rename = "resolvedURL", skip_serializing_if = "Option::is_none")]
    pub(super) resolved_url: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) target: Option<&'a AgentName>,
    /// Whether its calls carry a delegation token.
    pub(super) delegates: bool,
}

impl<'a> Report<'a> {
    pub(super) fn of(snapshot: &'a Snapshot) -> Self {
        let mut problems = snapshot.review(Timestamp::now());
        problems.extend(procura_policy::problems(snapshot));
        problems.sort_unstable();
        let policies = snapshot.all_tool_policies();
        Self {
            ok: problems
                .iter()
                .all(|problem| problem.severity != Severity::Error),
            agents: snapshot
                .agents()
                .map(|agent| AgentReport::of(agent, snapshot))
                .collect(),
            policies: policies
                .map(|policy| format!("{}/{}", policy.namespace, policy.name))
                .collect(),
            problems,
        }
    }

    pub(super) fn of_bad_file(path: &Path, line: u64, message: &str) -> Self {
        let path = path.display();
        let problem = Problem::new(
            Severity::Error,
            format!("File {path}"),
            message,
            &format!("{path}:{line}"),
        );
        Self {
            problems: vec![problem],
            ..Self::default()
        }
    }
}

impl<'a> AgentReport<'a> {
    fn of(agent: &'a Agent, snapshot: &Snapshot) -> Self {
        let account = snapshot.service_account(agent.name().namespace(), agent.service_account());
        let shared = matches!(account, Some(AccountOwner::Shared(_)));
        Self {
            name: agent.name(),
            service_account: agent.service_account(),
            shared_service_account: shared,
            url: agent.url(),
            clients: agent
                .clients()
                .iter()
                .map(|client| ClientReport::of(client, shared))
                .collect(),
        }
    }
}

impl<'a> ClientReport<'a> {
    fn of(client: &'a A2aClient, shared_account: bool) -> Self {
        let ready = client.endpoint.is_ok();
        Self {
            name: &client.name,
            ready,
            resolved_url: client.resolved_url(),
            error: client.endpoint.as_ref().err().map(ToString::to_string),
            target: client.target.as_ref(),
            delegates: client.delegates_to().is_some() && !shared_account,
        }
    }
}
