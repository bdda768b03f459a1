//! npm's `oidc-provider`, issuing ES256 tokens by client credentials.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use procura_interop::{OidcProvider, TokenShape};
use procura_tests::run;
use tokio::process::Command;
use url::form_urlencoded;

use crate::load::{FORM, Load, Repeat, SERVER_CORE, request};
use crate::measure::{Cost, Plan};

/// How many rounds its compiler gets to warm up in.
const WARM_UP_ROUNDS: usize = 3;

pub(crate) struct Provider {
    server: OidcProvider,
    load: Load,
}

impl Provider {
    pub(crate) async fn start(plan: Plan) -> Result<Self> {
        let server = OidcProvider::start().await;
        let mut pin = Command::new("taskset");
        pin.args(["--all-tasks", "--cpu-list", "--pid"])
            .args([SERVER_CORE.to_string(), server.process().pid().to_string()]);
        run(&mut pin).await.success();

        let shape = TokenShape {
            algorithm: "ES256",
            ..TokenShape::for_audience("billing")
        };
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "client_credentials")
            .append_pair("resource", &shape.resource())
            .finish();
        let client = [OidcProvider::CLIENT_ID, OidcProvider::CLIENT_SECRET].join(":");
        let basic = format!("Basic {}", BASE64_STANDARD.encode(client));
        let request = request("POST /token", &[FORM, ("Authorization", &basic)], &form);

        let load = Load::new([request], r#""access_token":"ey"#, Repeat::Cycle);
        let provider = Self { server, load };
        for _ in 0..WARM_UP_ROUNDS {
            provider.measure(plan).await?;
        }
        Ok(provider)
    }

    pub(crate) async fn measure(&self, plan: Plan) -> Result<Cost> {
        let pid = self.server.process().pid();
        self.load.run(self.server.issuer(), pid, plan).await
    }
}
