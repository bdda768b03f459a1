//! The pages of the manual whose commands need outside software.

use futures_util::future::join_all;
use procura_interop::{Cluster, RedisServer, installed};
use procura_tests::manual::{INTEROP_PAGES, Page, Reader, repository};
use procura_tests::{Server, run};

const LEDGER: &str = "
apiVersion: omnia.altairalabs.ai/v1alpha1
kind: AgentRuntime
metadata: {name: ledger, namespace: prod}
spec: {facades: [{type: a2a}]}
";

#[tokio::test]
async fn the_commands_work_and_print_what_the_pages_show() {
    join_all(INTEROP_PAGES.map(async |name| {
        let page = Page::read(name);
        match name {
            "docs/any-language.md" => with_the_example_agents(page).await,
            "docs/kubernetes.md" => with_a_cluster(page).await,
            "docs/replicas.md" => with_redis(page).await,
            "docs/verifier.md" => in_a_new_project(page).await,
            _ => panic!("nothing follows {name}"),
        }
    }))
    .await;
}

async fn with_the_example_agents(page: Page) {
    let python = installed("example-python/bin/python");
    Reader::new()
        .with_program("node", &installed("nodejs/bin/node"))
        .replacing("examples/python/.venv/bin/python", python.to_str().unwrap())
        .follow(&page.walk())
        .await;
}

async fn with_a_cluster(page: Page) {
    let cluster = Cluster::start().await;
    let mut reader = Reader::new()
        .with_program("helm", &installed("kubernetes/bin/helm"))
        .with_program("kubectl", &installed("kubernetes/bin/kubectl"))
        .with_variable("HOME", ".")
        .with_variable("KUBECONFIG", cluster.kubeconfig());
    let mut _pod = None;
    for section in page
        .blocks
        .chunk_by(|one, next| one.heading == next.heading)
    {
        reader.follow(section).await;
        match section[0].heading.as_str() {
            "Install the mint" => _pod = Some(mint_in(&cluster).await),
            "Run an agent" => cluster.apply(LEDGER).await,
            _ => {}
        }
    }
}

/// The cluster has no nodes, so the binary stands in for the chart's pod.
async fn mint_in(cluster: &Cluster) -> Server {
    let established = ["wait", "crd", "--all", "--for=condition=Established"];
    run(&mut cluster.kubectl(&established)).await.success();
    let flags = "mint --kubernetes --write-status --key-secret procura/procura-mint-keys";
    Server::start(&mut Cluster::procura(
        &cluster.kubeconfig(),
        flags.split(' '),
    ))
    .await
}

async fn with_redis(page: Page) {
    let redis = RedisServer::running().await;
    let mut reader = Reader::with_agent().await.with_server("6379", &redis.url());
    reader.follow(&page.walk()).await;
}

async fn in_a_new_project(page: Page) {
    Reader::new()
        .with_variable("CARGO_TARGET_DIR", installed("").join("new-project"))
        .with_variable("CARGO_PROFILE_DEV_DEBUG", "false")
        .replacing("~/procura", &format!("'{}'", repository().display()))
        .follow(&page.walk())
        .await;
}
