//! Where the manifests come from.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use procura_manifests::{Manifests, Snapshot};

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct SourceFlags {
    /// A YAML or JSON file of AgentRuntimes, Workspaces, Secrets and ToolPolicies, or a folder of
    /// such files
    #[arg(long, env = "PROCURA_MANIFESTS", value_name = "PATH")]
    manifests: Option<PathBuf>,
}

impl SourceFlags {
    pub(crate) fn is_given(&self) -> bool {
        self.manifests.is_some()
    }

    /// The resources as they are now, for a command that runs once.
    pub(crate) async fn snapshot(&self) -> anyhow::Result<Arc<Snapshot>> {
        Ok(Arc::new(Snapshot::load(self.path()?)?))
    }

    /// The resources and their later changes, for a server.
    pub(crate) async fn watch(&self) -> anyhow::Result<Manifests> {
        Ok(Manifests::watch(self.path()?)?)
    }

    fn path(&self) -> anyhow::Result<&Path> {
        self.manifests
            .as_deref()
            .context("no manifests given: name their file or folder with --manifests PATH")
    }
}
