//! The sidecar of a [`LocalSetup`]'s agent.

use tokio::process::Command;

use crate::{LocalSetup, procura};

impl LocalSetup {
    /// `procura guard` for `agent`, which listens at `upstream`. It admits the set-up's users, and
    /// delegation tokens once it has `--mint` or `--jwks`.
    pub fn guard(&self, agent: &str, upstream: &str) -> Command {
        let mut command = procura(["guard", "--manifests", &self.manifests()]);
        command
            .args(["--agent", &format!("demo/{agent}"), "--upstream", upstream])
            .args(["--state-dir", &self.folder.path("guard-state")])
            .args(["--trusted-issuer", &self.users.flag()]);
        command
    }
}
