//! `procura client-key`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use clap::builder::NonEmptyStringValueParser;
use procura_manifests::{AGENT_LABEL, CLIENT_KEY_KIND, CREDENTIAL_KIND_LABEL};
use procura_verify::{AgentName, CALLER_SCOPE, KeyHash, Timestamp};
use serde_json::{Value, json};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::flags::duration;
use crate::terminal::{self, WARN};

const MAX_LABEL_LENGTH: usize = 63;

/// Make a client key with which one agent calls another, and print its two Secrets
///
/// The target's Secret holds the key's hash and the caller that it is bound to. The caller's holds
/// the key itself: name that one in the client's authentication.secretRef.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  procura client-key --agent prod/billing --caller prod/support > manifests/support-billing.yaml
  procura client-key --agent prod/billing --caller prod/support | kubectl apply -f -")]
pub(crate) struct Args {
    /// The agent that accepts the key
    #[arg(long, env = "PROCURA_AGENT", value_name = "NS/NAME")]
    agent: AgentName,
    /// The agent that calls with the key, and the only one whose delegations it carries
    #[arg(long, env = "PROCURA_CALLER", value_name = "NS/NAME")]
    caller: AgentName,
    /// The name of the caller's Secret [default: <caller>-<agent>-key]
    #[arg(long, env = "PROCURA_SECRET_NAME", value_name = "NAME")]
    secret_name: Option<String>,
    /// The key's `role` claim [default: the agent's defaultRole]
    #[arg(long, env = "PROCURA_ROLE", value_parser = NonEmptyStringValueParser::new())]
    role: Option<String>,
    /// How long the key works, such as 90d [default: until its Secret is deleted]
    #[arg(long, env = "PROCURA_EXPIRES_IN", value_name = "DURATION")]
    #[arg(value_parser = duration::lifetime)]
    expires_in: Option<humantime::Duration>,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { agent, caller, .. } = &args;
    let default_name = format!("{}-{}-key", caller.name(), agent.name());
    let key = NewKey {
        agent,
        caller: Some(caller),
        secret_name: args.secret_name.as_deref().unwrap_or(&default_name),
        role: args.role.as_deref(),
        expires_in: args.expires_in.map(Duration::from),
    };
    terminal::print(key.secrets()?)?;
    if agent.namespace() != caller.namespace() {
        terminal::eprintln(format_args!(
            "{WARN}warning{WARN:#}: the agents are in different namespaces, so the mint will issue \
             no delegation token for these calls"
        ));
    }
    Ok(ExitCode::SUCCESS)
}

/// A client key to make.
pub(crate) struct NewKey<'a> {
    pub(crate) agent: &'a AgentName,
    /// With none, the key is bound to nobody and both Secrets are in the agent's namespace.
    pub(crate) caller: Option<&'a AgentName>,
    /// The name of the Secret that holds the key itself.
    pub(crate) secret_name: &'a str,
    pub(crate) role: Option<&'a str>,
    pub(crate) expires_in: Option<Duration>,
}

impl NewKey<'_> {
    /// Makes the key, and gives both of its Secrets as YAML that can follow any manifest.
    pub(crate) fn secrets(&self) -> anyhow::Result<String> {
        let key = format!("procura_{}", URL_SAFE_NO_PAD.encode(random::<32>()?));
        let key_secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {
                "name": valid_name(self.secret_name)?,
                "namespace": self.caller.unwrap_or(self.agent).namespace(),
            },
            "stringData": {"token": key},
        });
        Ok(format!(
            "---\n# For {}: the key's hash.\n{}\
             ---\n# For the caller: the key. Keep it out of version control.\n{}",
            self.agent,
            serde_saphyr::to_string(&self.hash_secret(KeyHash::of(&key))?)?,
            serde_saphyr::to_string(&key_secret)?,
        ))
    }

    fn hash_secret(&self, hash: KeyHash) -> anyhow::Result<Value> {
        let agent = self.agent.name();
        ensure!(
            agent.len() <= MAX_LABEL_LENGTH,
            "the agent's name goes in a label, which holds {MAX_LABEL_LENGTH} characters at most"
        );
        // A new id for each key lets the old one stay valid while the caller moves to the new.
        let holder = self.caller.map_or(self.secret_name, AgentName::name);
        let id = format!("{holder}-{:08x}", u32::from_be_bytes(random()?));
        let scopes = [
            (CALLER_SCOPE, self.caller.map(AgentName::actor)),
            ("role", self.role),
        ];
        let scopes: Value = scopes
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .collect();
        let mut secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {
                "name": valid_name(&format!("agent-{agent}-clientkey-{id}"))?,
                "namespace": self.agent.namespace(),
                "labels": {CREDENTIAL_KIND_LABEL: CLIENT_KEY_KIND, AGENT_LABEL: agent},
            },
            "data": {"keyHash": STANDARD.encode(hash.as_bytes())},
            "stringData": {"scopes": scopes.to_string()},
        });
        if let Some(life) = self.expires_in {
            secret["stringData"]["expiresAt"] = expiry(life)?.into();
        }
        Ok(secret)
    }
}

/// Kubernetes has one rule for the names of Secrets and of agents.
fn valid_name(name: &str) -> anyhow::Result<&str> {
    ensure!(
        AgentName::new("default", name).is_ok(),
        "{name:?} cannot name a Secret: use up to 253 lower-case letters, digits, '-' and '.'"
    );
    Ok(name)
}

fn expiry(life: Duration) -> anyhow::Result<String> {
    let moment = OffsetDateTime::from_unix_timestamp((Timestamp::now() + life).unix());
    Ok(moment
        .ok()
        .context("--expires-in is too far away")?
        .format(&Rfc3339)?)
}

fn random<const N: usize>() -> anyhow::Result<[u8; N]> {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| anyhow!("the system gave no random bytes"))?;
    Ok(bytes)
}
