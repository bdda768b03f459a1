//! Where each of an agent's A2A clients leads.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::time::Duration;

use procura_verify::AgentName;
use url::Url;

use crate::resource::{self, AgentSpec, ClientSpec};

/// One entry of `spec.a2aClients`, resolved.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct A2aClient {
    /// Its name within the calling agent.
    pub name: String,
    /// The agent that `agentRuntimeRef` names. A `url` client has none.
    pub target: Option<AgentName>,
    /// The target's base URL, or why the client cannot be used.
    pub endpoint: Result<Url, NotReady>,
    /// Whether the target's skills become tools, and calls to an agent carry a delegation token.
    pub expose_as_tools: bool,
    /// The Secret whose `token` is the credential.
    pub secret: Option<String>,
    /// The longest that one call may take, if the manifest says.
    pub timeout: Option<Duration>,
}

/// Why a client cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NotReady {
    /// No AgentRuntime has the name.
    #[error("target AgentRuntime {0} not found")]
    TargetMissing(AgentName),
    /// The target's manifest is refused.
    #[error("target AgentRuntime {0} is invalid")]
    TargetInvalid(AgentName),
    /// The target does not serve A2A.
    #[error("target AgentRuntime has no a2a facade")]
    NoA2aFacade,
    /// The reference names another namespace.
    #[error("cross-namespace agentRuntimeRef is not supported")]
    CrossNamespace,
    /// The earlier client of this name leads to the same place.
    #[error("resolves to the same endpoint as client {0:?}")]
    SameEndpoint(String),
    /// One of the client's own fields is wrong.
    #[error("{0}")]
    Malformed(String),
}

impl A2aClient {
    /// The agent for which its calls carry a delegation token, if they do.
    pub fn delegates_to(&self) -> Option<&AgentName> {
        self.target
            .as_ref()
            .filter(|_| self.expose_as_tools && self.endpoint.is_ok())
    }
    /// A ready client's URL as `status.a2a.clients` shows it, with no slash after a bare host.
    pub fn resolved_url(&self) -> Option<&str> {
        let url = self.endpoint.as_ref().ok()?;
        let bare = url.as_str().strip_suffix('/').filter(|_| url.path() == "/");
        Some(bare.unwrap_or(url.as_str()))
    }
}

/// Leaves out the URL, whose query may hold a key.
impl fmt::Debug for A2aClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("A2aClient")
            .field("name", &self.name)
            .field("target", &self.target)
            .finish_non_exhaustive()
    }
}

/// Resolves the caller's clients; `url_of` gives the URL of an agent that serves A2A.
pub(super) fn resolve<'a>(
    caller: &AgentSpec,
    url_of: impl Fn(&AgentName) -> Result<&'a str, NotReady>,
) -> Vec<A2aClient> {
    let namespace = caller.name.namespace();
    let mut names = HashSet::new();
    let mut endpoints: HashMap<String, &str> = HashMap::new();
    let mut clients = Vec::with_capacity(caller.clients.len());
    for spec in &caller.clients {
        let (target, timeout) = (target(spec, namespace), timeout(spec));
        let mut endpoint = || {
            if !names.insert(&spec.name) {
                return Err(malformed("an earlier client has the same name"));
            }
            timeout.clone()?;
            let url = match (target.clone()?, spec.url.as_str()) {
                (None, "") => Err(malformed("either agentRuntimeRef or url must be specified")),
                (None, url) => Ok(url),
                (Some(target), "") if target.namespace() == namespace => url_of(&target),
                (Some(_), "") => Err(NotReady::CrossNamespace),
                (Some(_), _) => Err(malformed("agentRuntimeRef and url are mutually exclusive")),
            };
            let url = parse_url(url?)?;
            let place = url.as_str().trim_end_matches('/').to_owned();
            match *endpoints.entry(place).or_insert(&spec.name) {
                first if first == spec.name => Ok(url),
                first => Err(NotReady::SameEndpoint(first.to_owned())),
            }
        };
        clients.push(A2aClient {
            name: spec.name.clone(),
            endpoint: endpoint(),
            target: target.ok().flatten(),
            expose_as_tools: spec.expose_as_tools,
            secret: spec.secret().map(str::to_owned),
            timeout: timeout.ok().flatten(),
        });
    }
    clients
}

fn target(spec: &ClientSpec, own_namespace: &str) -> Result<Option<AgentName>, NotReady> {
    let Some(reference) = &spec.agent_runtime_ref else {
        return Ok(None);
    };
    let namespace = match reference.namespace.as_str() {
        "" => own_namespace,
        named => named,
    };
    AgentName::new(namespace, &reference.name)
        .map(Some)
        .map_err(|error| malformed(format!("agentRuntimeRef: {error}")))
}

fn timeout(spec: &ClientSpec) -> Result<Option<Duration>, NotReady> {
    match spec.timeout.as_deref().map(resource::duration).transpose() {
        Ok(Some(Duration::ZERO)) => Err(malformed("timeout must be longer than zero")),
        other => other.map_err(|error| malformed(format!("timeout: {error}"))),
    }
}

/// The errors leave the URL out, since it may hold a password.
fn parse_url(text: &str) -> Result<Url, NotReady> {
    match Url::parse(text) {
        Ok(url) if !url.username().is_empty() || url.password().is_some() => Err(malformed(
            "the URL holds a user or password; use authentication.secretRef",
        )),
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            Err(malformed("the URL must start with http:// or https://"))
        }
        Err(error) => Err(malformed(format!("the URL is not valid: {error}"))),
    }
}

fn malformed(message: impl Into<String>) -> NotReady {
    NotReady::Malformed(message.into())
}
