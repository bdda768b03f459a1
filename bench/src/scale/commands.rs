//! How long each command takes to end, by the clock, and a server's CPU time until it listens.

use std::time::Instant;

use anyhow::Result;
use procura_tests::{Folder, LocalSetup, Server, procura, run_with_input};
use tokio::process::Command;

use super::{ADDED, manifests, rules};
use crate::client::{TOOL, canned};
use crate::measure::{Cost, Meter, Plan};
use crate::report;

pub(crate) async fn time(plan: Plan) -> Result<()> {
    let setup = LocalSetup::new();
    let agent = procura_tests::serve(canned("Done.")).await;
    setup.locate("billing", &agent);
    let (mint, folder) = (Server::start(&mut setup.mint()).await, setup.manifests());

    report::heading("Commands that read no manifests");
    let state = format!("keys list --state-dir {}", setup.folder.path("mint-state"));
    let key = "client-key --agent demo/billing --caller demo/support";
    let lines = [
        "--version",
        "completions bash",
        key,
        &state,
        "init .",
        "dev-token user alice",
        "demo",
    ];
    let round = async || {
        let (scratch, mut costs) = (Folder::new(), lines.map(|_| Cost::from_micros(0.0)));
        for (cost, line) in costs.iter_mut().zip(lines) {
            *cost = to_end(procura(line.split(' ')).current_dir(scratch.root()), "").await?;
        }
        Ok(costs)
    };
    report::figures(lines.map(name), plan.medians(round).await?);

    let token = setup.delegation(&mint, "alice", "support", "billing").await;
    let key = setup.client_key("support", "billing");
    let headers = format!("Authorization: Bearer {key}\nX-Omnia-Delegation: {token}\n");
    let verify = format!("verify --agent demo/billing --mint {}", mint.url(""));
    let call = format!("call --agent demo/support {TOOL} Why?");
    let reading = async |line: &str, input: &str| {
        let mut command = procura(line.split(' '));
        command.env("NO_PROXY", "127.0.0.1");
        to_end(command.args(["--manifests", &folder]), input).await
    };
    let round = async || {
        Ok([
            reading("check", "").await?,
            reading(&verify, &headers).await?,
            reading("tools --agent demo/support", "").await?,
            reading(&call, "").await?,
            until_listening(&mut setup.mint()).await?,
            until_listening(&mut setup.guard("billing", &agent)).await?,
        ])
    };
    let sizes = manifests::SIZES.into_iter().zip(manifests::of_each_size());
    for (size, text) in sizes.chain([("1,000 CEL patterns", rules::patterns(1_000))]) {
        setup.folder.write(ADDED, text);
        report::heading(&format!("Commands, with {size}"));
        let names = ["check", "verify", "tools", "call", "mint", "guard"];
        report::figures(names, plan.medians(&round).await?);
    }
    Ok(())
}

fn name(line: &str) -> &str {
    line.split_once(' ').map_or(line, |(name, _)| name)
}

async fn to_end(command: &mut Command, input: &str) -> Result<Cost> {
    let started = Instant::now();
    run_with_input(command, input).await.success();
    Ok(Cost::shared(started.elapsed(), 1))
}

async fn until_listening(command: &mut Command) -> Result<Cost> {
    let server = Server::start(command).await;
    Meter::lifetime(server.pid())
}
