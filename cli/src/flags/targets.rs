//! Which agents `tools` and `call` reach, and for whom.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use procura_client::datarobot::{Redis, RedisCardStore, Variables, Workflow};
use procura_client::{Caller, Client, ClientBuilder, Target, read_token_file};
use procura_policy::{Policies, Unmatched};
use procura_verify::{AgentName, HttpClient};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::ca::CaFlags;
use super::source::SourceFlags;

#[derive(clap::Args)]
pub(crate) struct TargetFlags {
    #[command(flatten)]
    source: SourceFlags,

    /// The calling agent, whose `spec.a2aClients` are the targets
    #[arg(long, env = "PROCURA_AGENT", value_name = "NS/NAME")]
    agent: Option<AgentName>,

    /// Read each `secretRef` from DIR/<secret>/token, and not from the manifests
    #[arg(long, env = "PROCURA_SECRETS_DIR", value_name = "DIR")]
    secrets_dir: Option<PathBuf>,

    /// A DataRobot workflow.yaml, whose `authenticated_a2a_client` groups are the targets. Its
    /// variables come from the environment and ./.env
    #[arg(long, env = "PROCURA_WORKFLOW", value_name = "FILE")]
    workflow: Option<PathBuf>,

    /// An origin to which a workflow's card may send DATAROBOT_API_TOKEN, or the user's token for
    /// exchange. Repeatable
    #[arg(
        long,
        env = "PROCURA_TRUSTED_ORIGIN",
        value_name = "URL",
        value_delimiter = ',',
        value_parser = http_url
    )]
    trusted_origin: Vec<Url>,

    /// A Redis or Valkey URL, where the replicas of WORKLOAD_ID share a workflow's registry cards
    // Parsed later, since clap's errors quote the value.
    #[arg(long, env = "PROCURA_STORE", value_name = "URL")]
    store: Option<SecretString>,

    /// A file with the end user's JWT
    #[arg(long, env = "PROCURA_USER_TOKEN", value_name = "FILE")]
    user_token: Option<PathBuf>,

    #[command(flatten)]
    ca: CaFlags,
}

impl TargetFlags {
    /// A client of these targets, and the HTTP client for a mint. ToolPolicies apply only if
    /// `unmatched` is given, since listing tools has no need to compile them.
    pub(crate) async fn client(
        &self,
        unmatched: Option<Unmatched>,
    ) -> anyhow::Result<(ClientBuilder, HttpClient)> {
        let roots = self.ca.roots()?;
        let mut client = Client::builder().extra_roots(roots.clone());

        match (&self.workflow, &self.agent) {
            (Some(path), _) => {
                ensure!(
                    !self.source.is_given(),
                    "give --workflow or --manifests, not both; PROCURA_WORKFLOW and PROCURA_MANIFESTS count too"
                );
                ensure!(
                    !matches!(unmatched, Some(Unmatched::Deny)),
                    "--require-policy needs --manifests: a workflow has no ToolPolicies"
                );
                let variables = Variables::from_env()?;
                let mut workflow = Workflow::load(path, &variables)?;
                if let Some(url) = &self.store {
                    let redis = Redis::new(url.expose_secret(), &roots);
                    let cards = RedisCardStore::new(redis.context("--store")?, &variables)?;
                    workflow = workflow.card_store(Arc::new(cards));
                }
                client = client.workflow(
                    self.trusted_origin
                        .iter()
                        .fold(workflow, Workflow::trusted_origin),
                );
            }
            (None, Some(agent)) => {
                let manifests = self.source.snapshot_agent(agent).await?;
                client = client.targets(Target::from_manifests(
                    &manifests,
                    agent,
                    self.secrets_dir.as_deref(),
                )?);
                if let Some(unmatched) = unmatched {
                    client = client.policies(Policies::new(&manifests, agent.clone(), unmatched));
                }
            }
            (None, None) => bail!(
                "give --agent NS/NAME with --manifests PATH or --kubernetes, or else --workflow FILE"
            ),
        }
        Ok((client, HttpClient::new(roots)))
    }

    /// The holder of `--user-token`, or else nobody.
    pub(crate) fn caller(&self) -> anyhow::Result<Caller> {
        let Some(path) = &self.user_token else {
            return Ok(Caller::nobody());
        };
        let token =
            read_token_file(path).with_context(|| format!("--user-token {}", path.display()))?;
        Ok(Caller::with_token(token))
    }
}

fn http_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("it must be a URL that starts with https:// or http://")
}
