//! One object, read without regard to the others.

mod agent_runtime;
mod external_auth;
mod fields;
mod secret;
mod tool_policy;

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

pub(crate) use agent_runtime::{AgentRuntime, AgentSpec, ClientSpec};
pub(crate) use external_auth::ExternalAuth;
pub use fields::duration;
pub use secret::{AGENT_LABEL, CLIENT_KEY_KIND, CREDENTIAL_KIND_LABEL};
pub(crate) use secret::{KeySecret, Secret};
pub use tool_policy::ToolPolicy;

use crate::{Problem, Severity};

const GROUP: &str = "omnia.altairalabs.ai";

/// An AgentRuntime, Workspace, Secret or ToolPolicy, ready to be indexed. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Resource(pub(crate) Arc<Object>);

#[derive(Debug)]
pub(crate) struct Object {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) source: String,
    pub(crate) body: Body,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Body {
    AgentRuntime(Box<AgentRuntime>),
    Workspace(Workspace),
    Secret(Secret),
    ToolPolicy(Box<ToolPolicy>),
    /// It looks meant for us, but its `kind` or `apiVersion` is off.
    Misspelled(Severity),
}

#[derive(Debug, PartialEq)]
pub(crate) struct Workspace {
    pub(crate) namespace: Option<String>,
    pub(crate) service_account: Option<String>,
    pub(crate) error: Option<String>,
}

impl Resource {
    /// Reads an object of one of the four kinds; any other gives `None`. Problems name `source`
    /// as the place that it came from.
    ///
    /// An object with bad fields is kept, so that it can fail closed and be reported.
    pub fn from_json(object: &Value, source: String) -> Option<Self> {
        let kind = object["kind"].as_str().unwrap_or_default();
        let api_version = object["apiVersion"].as_str();
        let is_omnia = api_version.is_none_or(|version| version.split('/').next() == Some(GROUP));
        let name = fields::text(object, "/metadata/name").unwrap_or_default();
        let namespace = fields::text(object, "/metadata/namespace").unwrap_or("default");
        let body = match kind {
            "Secret" if api_version.is_none_or(|version| version == "v1") => {
                Body::Secret(Secret::read(object, name))
            }
            "AgentRuntime" if is_omnia => {
                Body::AgentRuntime(Box::new(AgentRuntime::read(object, namespace, name)))
            }
            "Workspace" if is_omnia => Body::Workspace(Workspace::read(object)),
            "ToolPolicy" if is_omnia => {
                Body::ToolPolicy(Box::new(ToolPolicy::read(object, namespace, name, &source)))
            }
            _ => Body::Misspelled(near_miss(object, kind, is_omnia)?),
        };
        Some(Self(Arc::new(Object {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            source,
            body,
        })))
    }
}

/// How much it matters that an object is ignored. A mistyped ToolPolicy protects nothing.
fn near_miss(object: &Value, kind: &str, is_omnia: bool) -> Option<Severity> {
    const KINDS: [&str; 2] = ["AgentRuntime", "ToolPolicy"];
    if !is_omnia {
        return KINDS.contains(&kind).then_some(Severity::Warning);
    }
    let is_close = |right: &&str| {
        strsim::osa_distance(&right.to_ascii_lowercase(), &kind.to_ascii_lowercase()) <= 3
    };
    let is_garbled = kind.is_empty() || !kind.chars().all(|c| c.is_ascii_alphanumeric());
    let has_metadata = object.get("metadata").is_some();
    (has_metadata && (is_garbled || KINDS.iter().any(is_close))).then_some(Severity::Error)
}

impl Object {
    pub(crate) fn kind(&self) -> &str {
        match &self.body {
            Body::AgentRuntime(_) => "AgentRuntime",
            Body::Workspace(_) => "Workspace",
            Body::Secret(_) => "Secret",
            Body::ToolPolicy(_) => "ToolPolicy",
            Body::Misspelled(_) => "Object",
        }
    }

    pub(crate) fn secret(&self) -> Option<&Secret> {
        match &self.body {
            Body::Secret(secret) => Some(secret),
            _ => None,
        }
    }

    /// Its client key, if it is a Secret with a good one.
    pub(crate) fn key(&self) -> Option<&KeySecret> {
        self.secret()?.key.as_ref()?.as_ref().ok()
    }

    pub(crate) fn problem(&self, severity: Severity, message: impl Into<String>) -> Problem {
        let (
            kind,
            Self {
                namespace, name, ..
            },
        ) = (self.kind(), self);
        let object = match &self.body {
            Body::Workspace(_) => format!("{kind} {name}"),
            _ => format!("{kind} {namespace}/{name}"),
        };
        Problem {
            severity,
            object,
            message: message.into(),
            source: self.source.clone(),
        }
    }
}

impl Workspace {
    fn read(object: &Value) -> Self {
        #[derive(Deserialize)]
        #[expect(dead_code, reason = "only the shape is checked")]
        struct Spec {
            namespace: fields::Named,
            runtime: Option<fields::PodSettings>,
        }

        let text = |pointer| fields::text(object, pointer).map(str::to_owned);
        Self {
            namespace: text("/spec/namespace/name"),
            service_account: text("/spec/runtime/serviceAccountName"),
            error: fields::parse::<Spec>(object, "spec").err(),
        }
    }
}
