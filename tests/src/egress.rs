//! The calling side of a [`LocalSetup`]'s agents.

use serde_json::{Value, json};
use tokio::process::Command;

use crate::{LocalSetup, Server};

impl LocalSetup {
    /// Changes one AgentRuntime in `manifests/agents.yaml`.
    pub fn edit_agent(&self, name: &str, edit: impl FnOnce(&mut Value)) {
        let file = "manifests/agents.yaml";
        let yaml = std::fs::read_to_string(self.folder.path(file)).expect("the agents");
        let documents = yaml.split("---\n").skip(1).map(serde_json::from_str);
        let mut agents: Vec<Value> = documents.collect::<Result<_, _>>().expect("JSON");
        let agent = agents.iter_mut().find(|it| it["metadata"]["name"] == name);
        edit(agent.expect("an agent of that name"));
        let documents = agents.iter().map(|agent| format!("---\n{agent}\n"));
        self.folder.write(file, documents.collect::<String>());
    }

    /// Tells `agent`'s callers where it is.
    pub fn locate(&self, agent: &str, url: &str) {
        self.edit_agent(agent, |it| it["status"] = json!({"a2a": {"endpoint": url}}));
    }

    /// Writes [`Self::service_account_token`] to a file, and gives its path.
    pub fn service_account_token_file(&self, agent: &str) -> String {
        let token = self.service_account_token(agent);
        self.folder.write(&format!("{agent}.token"), token)
    }

    /// [`Self::guard`] with an egress on a free port, which is the listener `egress`.
    pub fn guard_with_egress(&self, agent: &str, upstream: &str, mint: &Server) -> Command {
        let token_file = self.service_account_token_file(agent);
        let mut command = self.guard(agent, upstream);
        command
            .env("NO_PROXY", "127.0.0.1")
            .args(["--mint", &mint.url(""), "--egress-listen", "127.0.0.1:0"])
            .args(["--service-account-token", &token_file]);
        command
    }
}
