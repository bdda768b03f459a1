//! The guard over a new store, and over one that holds a million conversations with a task each.

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use procura_guard::{ConversationRecord, ConversationStore, DEFAULT_CONVERSATION_TTL, SqliteStore};
use procura_verify::Timestamp;

use crate::guard::{AGENT, Rig, Scenario};
use crate::measure::Plan;
use crate::report;

const STORED: u128 = 1_000_000;

pub(crate) async fn time(plan: Plan) -> Result<()> {
    let (new, full) = (Rig::start().await, Rig::start().await);
    fill(&full.setup.folder.path("guard-state")).await?;
    for (title, scenario) in [
        ("Guard, continuing conversations", Scenario::Continuing),
        ("Guard, a new task each request", Scenario::NewTask),
        (
            "Guard, a new conversation each request",
            Scenario::NewConversation,
        ),
    ] {
        let cases = [&new, &full].map(|rig| (rig, rig.load(scenario, plan)));
        let costs = plan.medians_of(cases.each_ref(), async |(rig, load)| {
            rig.procura(load, plan).await
        });
        report::heading(title);
        report::figures(["A new store", "A million conversations"], costs.await?);
    }
    Ok(())
}

async fn fill(state_dir: &str) -> Result<()> {
    let store = SqliteStore::open(state_dir, &AGENT.parse()?)?;
    let now = Timestamp::now();
    let claim = async |n: u128| {
        // Multiplying by a large odd number scatters the ids as random ones are.
        let id = format!(
            "{:032x}",
            n.wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835)
        );
        let conversation = ConversationRecord {
            id: id.clone(),
            owner: id.clone(),
            actor: None,
            origin: "oidc".to_owned(),
            alias: None,
            expires_at: now + DEFAULT_CONVERSATION_TTL,
        };
        store.claim(conversation, Some(&id), now).await.map(drop)
    };
    let claims = stream::iter(0..STORED).map(claim);
    Ok(claims.buffer_unordered(20_000).try_collect().await?)
}
