//! A namespace's policies, indexed by what they select, and how their verdicts combine.

use std::cell::{LazyCell, OnceCell};
use std::collections::HashMap;

use http::HeaderName;
use procura_manifests::ToolPolicy;
use procura_verify::AgentName;

use crate::cedar::Question;
use crate::cel::{Environment, Inputs};
use crate::policy::{Facts, Policy};
use crate::spec::Mode;
use crate::{Call, Decision, Denial, Unmatched};

/// Both parsers recurse, and need more than a thread's usual stack to reach their depth limits.
const COMPILER_STACK_BYTES: usize = 64 << 20;
/// Enough for the deepest expression. An optimised build finds it on the thread's own stack.
const EVALUATOR_STACK_BYTES: usize = if cfg!(debug_assertions) {
    16 << 20
} else {
    1 << 20
};

pub(crate) struct PolicySet {
    cel: Environment,
    /// In order of name. The other fields hold positions in this list.
    policies: Vec<Policy>,
    registries: HashMap<String, Registry>,
    select_everything: Vec<usize>,
}

#[derive(Default)]
struct Registry {
    select_all_tools: Vec<usize>,
    by_tool: HashMap<String, Vec<usize>>,
    /// Whether a `permit` is needed, or would be but for audit mode.
    asks_for_permit: Option<Mode>,
}

/// Who applies the policies, and on what terms.
pub(crate) struct Terms<'a> {
    pub(crate) agent: &'a AgentName,
    pub(crate) unmatched: Unmatched,
    pub(crate) protected_headers: &'a [&'a [HeaderName]],
}

/// The verdicts so far.
struct Tally {
    decision: Decision,
    permitted: bool,
    permitted_in_audit: bool,
}

impl PolicySet {
    pub(crate) fn compile(sources: &[ToolPolicy]) -> Self {
        let cel = Environment::new();
        let policies: Vec<_> = stacker::grow(COMPILER_STACK_BYTES, || {
            sources
                .iter()
                .map(|source| Policy::compile(source, &cel))
                .collect()
        });
        let mut registries: HashMap<String, Registry> = HashMap::new();
        let mut select_everything = Vec::new();
        for (position, policy) in policies.iter().enumerate() {
            let Some(selector) = &policy.selector else {
                select_everything.push(position);
                continue;
            };
            let registry = registries.entry(selector.registry.0.clone()).or_default();
            if selector.tools.is_empty() {
                registry.select_all_tools.push(position);
            }
            for tool in &selector.tools {
                registry
                    .by_tool
                    .entry(tool.0.clone())
                    .or_default()
                    .push(position);
            }
            if registry.asks_for_permit != Some(Mode::Enforce) {
                registry.asks_for_permit = policy.asks_for_permit.or(registry.asks_for_permit);
            }
        }
        Self {
            cel,
            policies,
            registries,
            select_everything,
        }
    }

    pub(crate) fn policies(&self) -> &[Policy] {
        &self.policies
    }

    pub(crate) fn decide(
        &self,
        call: &Call<'_>,
        body: impl FnOnce() -> serde_json::Value,
        terms: &Terms<'_>,
    ) -> Decision {
        let registry = self.registries.get(call.registry);
        let selected = self.select(registry, call.tool);
        let mut tally = Tally {
            decision: Decision::allow(),
            permitted: false,
            permitted_in_audit: false,
        };
        if !selected.is_empty() {
            stacker::maybe_grow(EVALUATOR_STACK_BYTES, EVALUATOR_STACK_BYTES, || {
                self.apply(&selected, call, body, terms, &mut tally)
            });
        }
        let asks_for_permit = match terms.unmatched {
            Unmatched::Deny => Some(Mode::Enforce),
            Unmatched::Allow => registry.and_then(|registry| registry.asks_for_permit),
        };
        tally.conclude(asks_for_permit, call)
    }

    fn select(&self, registry: Option<&Registry>, tool: &str) -> Vec<usize> {
        let mut selected = self.select_everything.clone();
        if let Some(registry) = registry {
            selected.extend(&registry.select_all_tools);
            selected.extend(registry.by_tool.get(tool).into_iter().flatten());
        }
        selected.sort_unstable();
        selected.dedup();
        selected
    }

    fn apply(
        &self,
        selected: &[usize],
        call: &Call<'_>,
        body: impl FnOnce() -> serde_json::Value,
        terms: &Terms<'_>,
        tally: &mut Tally,
    ) {
        let policies = selected.iter().map(|&position| &self.policies[position]);
        let inputs = (policies.clone().flat_map(|policy| &policy.rules))
            .fold(Inputs::default(), |all, rules| all | rules.inputs);
        let identity = call.identity.fields();
        let identity_value = LazyCell::new(|| identity.to_value(terms.agent));
        let identity_for_cel = inputs.identity.then(|| identity_value.clone());
        let question = OnceCell::new();
        self.cel
            .with_scope(inputs, call, identity_for_cel, body, |scope| {
                let facts = Facts {
                    identity: &identity,
                    scope,
                    question: &|| {
                        let ask = || Question::new(call, &identity.owner, &identity_value);
                        question.get_or_init(ask).as_ref().map_err(String::clone)
                    },
                    protected_headers: terms.protected_headers,
                };
                for policy in policies {
                    match (policy.mode(), policy.apply(&facts)) {
                        (Mode::Enforce, Ok(allowance)) => {
                            tally.permitted |= allowance.permitted;
                            for (name, value) in allowance.headers {
                                tally.decision.injected_headers.insert(name, value);
                            }
                        }
                        (Mode::Audit, Ok(allowance)) => {
                            tally.permitted_in_audit |= allowance.permitted
                        }
                        (Mode::Audit, Err(denial)) => tally.audit(denial, call),
                        (Mode::Enforce, Err(denial)) => {
                            tally.decision.denial = Some(denial);
                            break;
                        }
                    }
                }
            });
    }
}

impl Tally {
    fn audit(&mut self, denial: Denial, call: &Call<'_>) {
        let (policy, rule) = (denial.policy.as_deref(), denial.rule.as_str());
        tracing::info!(
            policy,
            rule,
            call.registry,
            call.tool,
            "audit mode would deny a call"
        );
        self.decision.would_deny.get_or_insert(denial);
    }

    fn conclude(mut self, asks_for_permit: Option<Mode>, call: &Call<'_>) -> Decision {
        let unpermitted = || Denial::new("no-matching-permit", "no policy permits this call");
        if self.decision.denial.is_none() && !self.permitted {
            match asks_for_permit {
                Some(Mode::Enforce) => self.decision.denial = Some(unpermitted()),
                Some(Mode::Audit)
                    if !self.permitted_in_audit && self.decision.would_deny.is_none() =>
                {
                    self.audit(unpermitted(), call);
                }
                Some(Mode::Audit) | None => {}
            }
        }
        if self.decision.denial.is_some() {
            self.decision.injected_headers.clear();
        }
        self.decision
    }
}
