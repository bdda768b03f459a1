//! The same work, small and large. A request's cost should stay flat, and loading should grow in
//! line with the input.

pub(crate) mod commands;
pub(crate) mod manifests;
pub(crate) mod messages;
pub(crate) mod rules;
pub(crate) mod store;
pub(crate) mod streams;
pub(crate) mod tools;

use anyhow::Result;

use crate::guard::{Rig, Scenario};
use crate::measure::{Cost, Plan};

/// A file of manifests that a benchmark adds to a set-up's own.
const ADDED: &str = "manifests/added.yaml";

/// The guard's cost for a request, with each of `manifests` added in turn.
async fn guard_with<const N: usize>(manifests: [&str; N], plan: Plan) -> Result<[Cost; N]> {
    let rig = Rig::start().await;
    let load = rig.load(Scenario::Continuing, plan);
    plan.medians_of(manifests, async |text| {
        rig.setup.folder.write(ADDED, text);
        rig.procura(&load, plan).await
    })
    .await
}
