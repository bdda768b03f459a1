//! A set-up's folder, and the credentials that it can give.

use std::fmt::{self, Display};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, ensure};
use http::HeaderValue;
use procura_client::{MintClient, Subject};
use procura_jwks::HttpClient;
use procura_manifests::{Agent, Snapshot};
use procura_mint::DEFAULT_WORKLOAD_AUDIENCE;
use procura_verify::AgentName;
use secrecy::ExposeSecret;
use tempfile::NamedTempFile;
use url::Url;

use super::{Addresses, LocalIssuer, scaffold};

const EXCHANGE_TIME: Duration = Duration::from_mins(10);

/// A Kubernetes ServiceAccount. It displays as the `sub` of its tokens.
#[derive(Clone)]
pub(crate) struct Account {
    namespace: String,
    name: String,
}

impl Account {
    pub(crate) fn of(agent: &Agent) -> Self {
        Self {
            namespace: agent.name().namespace().to_owned(),
            name: agent.service_account().to_owned(),
        }
    }
}

impl FromStr for Account {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // Kubernetes has one rule for the names of both kinds.
        let parsed = AgentName::from_str(text)
            .map_err(|_| "expected NAMESPACE/NAME, such as demo/support-facade")?;
        Ok(Self {
            namespace: parsed.namespace().to_owned(),
            name: parsed.name().to_owned(),
        })
    }
}

impl Display for Account {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "system:serviceaccount:{}:{}",
            self.namespace, self.name
        )
    }
}

/// A folder as `procura init` writes it.
pub(crate) struct LocalSetup {
    root: PathBuf,
    pub(crate) users: LocalIssuer,
    pub(crate) workloads: LocalIssuer,
}

impl LocalSetup {
    pub(crate) fn create(root: &Path, addresses: &Addresses) -> anyhow::Result<Self> {
        scaffold::write(root, addresses)?;
        Self::open(root)
    }

    pub(crate) fn open(root: &Path) -> anyhow::Result<Self> {
        let issuers = root.join("issuers");
        ensure!(
            issuers.is_dir(),
            "{} holds no local set-up: give --dir a folder that `procura init` wrote",
            root.display()
        );
        Ok(Self {
            root: root.to_owned(),
            users: LocalIssuer::read(&issuers.join("users.key"))?,
            workloads: LocalIssuer::read(&issuers.join("workloads.key"))?,
        })
    }

    pub(crate) fn manifests(&self) -> anyhow::Result<Snapshot> {
        Ok(Snapshot::load(self.root.join("manifests"))?)
    }

    /// A file with the account's token for the mint, as a pod would have it.
    pub(crate) fn mount_token(
        &self,
        account: &Account,
        lifetime: Duration,
    ) -> anyhow::Result<NamedTempFile> {
        let subject = account.to_string();
        let token = (self.workloads).token(&subject, DEFAULT_WORKLOAD_AUDIENCE, lifetime)?;
        let mut file = NamedTempFile::new()?;
        file.write_all(token.as_bytes())?;
        Ok(file)
    }

    /// Asks the mint, as `account`, for a token with which to call `target` for a user.
    ///
    /// If the mint does not issue one, the error is a [`MintError`](procura_client::MintError).
    pub(crate) async fn delegation(
        &self,
        mint: &Url,
        http: &HttpClient,
        account: &Account,
        user_token: &str,
        target: &AgentName,
    ) -> anyhow::Result<HeaderValue> {
        let token_file = self.mount_token(account, EXCHANGE_TIME)?;
        let client = MintClient::new(mint, token_file.path(), http.clone())?;
        let subject = Subject::Token(user_token.into());
        let token = client.exchange(&subject, target).await?;
        Ok(token.header_value().clone())
    }
}

/// The key that the manifests give `caller` for its calls to `target`.
pub(crate) fn client_key<'a>(
    manifests: &'a Snapshot,
    caller: &AgentName,
    target: &AgentName,
) -> anyhow::Result<&'a str> {
    let client = manifests.require_agent(caller)?.client_for(target);
    client
        .and_then(|client| manifests.secret_token(caller.namespace(), client.secret.as_ref()?))
        .map(ExposeSecret::expose_secret)
        .with_context(|| format!("the manifests hold no key with which {caller} calls {target}"))
}
