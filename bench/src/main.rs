//! Procura's speed beside its peers', and how it grows with the input. Start it with `bench/run`.

mod chart;
mod client;
mod cluster;
mod egress;
mod feeds;
mod guard;
mod load;
mod measure;
mod mint;
mod peers;
mod report;
mod scale;
mod verify;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use self::measure::Plan;
use self::report::Report;

#[derive(Parser)]
#[command(name = "bench/run", about)]
struct Options {
    /// What to measure
    #[arg(default_values = ["verify", "guard", "mint", "client"])]
    benchmarks: Vec<Benchmark>,

    #[command(flatten)]
    plan: Plan,

    /// Draw the main comparisons, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,

    #[arg(long, hide = true, num_args = 2, value_names = ["PORT", "AGENT"])]
    bare_proxy: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Benchmark {
    /// The whole check, beside fast-jwt and jsonwebtoken
    Verify,
    /// The sidecar, beside Envoy
    Guard,
    /// The mint, beside oidc-provider and Vault
    Mint,
    /// One call, beside the Rust and Python A2A SDKs
    Client,
    /// What the egress adds to a call
    Egress,
    /// 10 and 10,000 agents; 10 and 100,000 client keys
    Manifests,
    /// 1 and 1,000 rules
    Rules,
    /// 1 KiB and 10 MiB messages
    Messages,
    /// Lists of 10 and 5,000 tools; tokens with 1 and 100 limits, and 200 groups
    Tools,
    /// A million stored conversations, and their import
    Store,
    /// 5,000 open streams
    Streams,
    /// Each command's start-up
    Commands,
    /// The mint on a real API server, with 10 and 10,000 agents
    Cluster,
    /// The mint on a real API server, with 5,000 sidecars' feeds
    Feeds,
}

/// One thread, whose CPU time is then the whole of a client's work.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    if let [port, agent] = &options.bare_proxy[..] {
        return peers::bare_proxy::serve(port.parse()?, agent).await;
    }
    let (plan, mut report) = (options.plan, Report::default());
    for benchmark in options.benchmarks {
        match benchmark {
            Benchmark::Verify => verify::compare(plan, &mut report).await,
            Benchmark::Guard => guard::compare(plan, &mut report).await,
            Benchmark::Mint => mint::compare(plan, &mut report).await,
            Benchmark::Client => client::compare(plan, &mut report).await,
            Benchmark::Egress => egress::time().await,
            Benchmark::Manifests => scale::manifests::time(plan).await,
            Benchmark::Rules => scale::rules::time(plan).await,
            Benchmark::Messages => scale::messages::time(plan).await,
            Benchmark::Tools => scale::tools::time(plan).await,
            Benchmark::Store => scale::store::time(plan).await,
            Benchmark::Streams => scale::streams::time(plan).await,
            Benchmark::Commands => scale::commands::time(plan).await,
            Benchmark::Cluster => cluster::time(plan).await,
            Benchmark::Feeds => feeds::time(plan).await,
        }?;
    }
    report.print();
    if let Some(path) = options.chart {
        std::fs::write(path, chart::draw(&report))?;
    }
    Ok(())
}
