//! A policy's Cedar text, and the request that it is asked.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use cedar_policy::{
    AuthorizationError, Authorizer, Context, Effect, Entities, Entity, EntityId, EntityTypeName,
    EntityUid, ParseErrors, PolicyId, PolicySet, Request, RestrictedExpression,
};
use cel::Value;
use cel::objects::Key;
use miette::Diagnostic;

use crate::call::OmittedClaim;
use crate::spec::Selector;
use crate::{Call, Denial, INBOUND_REGISTRY, OUTBOUND_REGISTRY};

const ACTION: &str = "invoke";
/// As deep as CEL's parser allows.
const MAX_DEPTH: usize = 96;

struct Types {
    user: EntityTypeName,
    action: EntityTypeName,
    tool: EntityTypeName,
    registry: EntityTypeName,
}

static TYPES: LazyLock<Types> = LazyLock::new(|| {
    let name = |name: &str| name.parse().expect("a plain identifier is a type name");
    Types {
        user: name("User"),
        action: name("Action"),
        tool: name("Tool"),
        registry: name("Registry"),
    }
});

pub(crate) struct Cedar {
    set: PolicySet,
    /// Each `forbid`'s place in the text, and its denial.
    forbids: HashMap<PolicyId, (usize, Denial)>,
}

/// What one text says of one request. Of several `forbid`s, each field names the first.
pub(crate) struct Answer {
    pub(crate) permitted: bool,
    pub(crate) forbidden: Option<Denial>,
    /// A `forbid` that could not be evaluated, which Cedar itself skips.
    pub(crate) failed: Option<Denial>,
}

/// The part of a request that every policy shares.
pub(crate) struct Question {
    principal: EntityUid,
    tool: EntityUid,
    entities: Entities,
    identity: RestrictedExpression,
}

impl Cedar {
    /// A `forbid` with no `@id` is named after its ToolPolicy.
    pub(crate) fn compile(
        text: &str,
        tool_policy: &str,
        selector: &Selector,
    ) -> Result<Self, String> {
        let set = PolicySet::from_str_with_depth_limit(text, MAX_DEPTH)
            .map_err(|error| describe(&error, text))?;
        if set.templates().next().is_some() {
            return Err(
                "templates, with `?principal` or `?resource`, are not supported".to_owned(),
            );
        }
        let mut forbids = HashMap::new();
        for (place, statement) in set.policies().enumerate() {
            for literal in statement.entity_literals() {
                check_entity(&literal, selector)?;
            }
            if statement.effect() == Effect::Forbid {
                let annotation = |key| statement.annotation(key).filter(|text| !text.is_empty());
                let rule = annotation("id").unwrap_or(tool_policy);
                let message = annotation("message")
                    .map_or_else(|| format!("forbidden by {rule}"), str::to_owned);
                forbids.insert(statement.id().clone(), (place, Denial::new(rule, message)));
            }
        }
        Ok(Self { set, forbids })
    }

    pub(crate) fn ask(
        &self,
        question: &Question,
        mut produced: Vec<(String, RestrictedExpression)>,
    ) -> Result<Answer, String> {
        produced.push(("identity".to_owned(), question.identity.clone()));
        let request = Request::new(
            question.principal.clone(),
            entity(&TYPES.action, ACTION),
            question.tool.clone(),
            Context::from_pairs(produced).map_err(|_| "the context is not valid")?,
            None,
        )
        .map_err(|_| "the request is not valid")?;
        let response = Authorizer::new().is_authorized(&request, &self.set, &question.entities);
        let diagnostics = response.diagnostics();
        let failed = diagnostics
            .errors()
            .map(|AuthorizationError::PolicyEvaluationError(error)| error.policy_id());
        Ok(Answer {
            permitted: response.decision() == cedar_policy::Decision::Allow,
            forbidden: self.first_forbid(diagnostics.reason()).cloned(),
            failed: self.first_forbid(failed).map(|forbid| {
                Denial::failure(&forbid.rule, "a value is missing or has the wrong type")
            }),
        })
    }

    fn first_forbid<'a>(&self, ids: impl Iterator<Item = &'a PolicyId>) -> Option<&Denial> {
        let forbids = ids.filter_map(|id| self.forbids.get(id));
        forbids
            .min_by_key(|(place, _)| place)
            .map(|(_, denial)| denial)
    }
}

impl Question {
    pub(crate) fn new(call: &Call<'_>, owner: &str, identity: &Value) -> Result<Self, String> {
        let tool = entity(&TYPES.tool, call.tool);
        let parents = HashSet::from([entity(&TYPES.registry, call.registry)]);
        let entities = Entities::from_entities([Entity::new_no_attrs(tool.clone(), parents)], None)
            .map_err(|_| "the entities are not valid")?;
        Ok(Self {
            principal: entity(&TYPES.user, owner),
            tool,
            entities,
            identity: from_cel(identity)?,
        })
    }
}

/// Built value by value and not through Cedar's JSON, where a caller's `__entity` key has meaning.
pub(crate) fn from_cel(value: &Value) -> Result<RestrictedExpression, String> {
    // Every whole `f64` up to here is exact.
    const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    let unsupported = || format!("Cedar cannot hold this {}", value.type_of());
    Ok(match value {
        Value::Bool(flag) => RestrictedExpression::new_bool(*flag),
        Value::Int(number) => RestrictedExpression::new_long(*number),
        Value::UInt(number) => {
            RestrictedExpression::new_long(i64::try_from(*number).map_err(|_| unsupported())?)
        }
        Value::Float(number) if number.fract() == 0.0 && number.abs() <= EXACT => {
            RestrictedExpression::new_long(*number as i64)
        }
        Value::String(text) => RestrictedExpression::new_string(text.to_string()),
        Value::List(items) => RestrictedExpression::new_set(
            items.iter().map(from_cel).collect::<Result<Vec<_>, _>>()?,
        ),
        Value::Map(map) => {
            let fields = map.map.iter().map(|(key, value)| match key {
                Key::String(key) => Ok((key.to_string(), from_cel(value)?)),
                _ => Err(unsupported()),
            });
            RestrictedExpression::new_record(fields.collect::<Result<Vec<_>, String>>()?)
                .map_err(|_| unsupported())?
        }
        // Cedar has no way to make text of it.
        Value::Opaque(value) if value.downcast_ref::<OmittedClaim>().is_some() => {
            RestrictedExpression::new_bool(true)
        }
        _ => return Err(unsupported()),
    })
}

fn entity(type_name: &EntityTypeName, id: &str) -> EntityUid {
    EntityUid::from_type_name_and_id(type_name.clone(), EntityId::new(id))
}

/// A `forbid` that names an entity which no call has would allow what it means to deny.
fn check_entity(literal: &EntityUid, selector: &Selector) -> Result<(), String> {
    let (id, registry) = (literal.id().unescaped(), selector.registry.0.as_str());
    // The decision API takes any text as an owner.
    let is_owner = ![INBOUND_REGISTRY, OUTBOUND_REGISTRY].contains(&registry)
        || (id.len() == 40
            && id
                .bytes()
                .all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f')));
    match literal.type_name() {
        name if *name == TYPES.tool => selector.check_tool(id),
        name if *name == TYPES.registry && id != registry => Err(format!(
            "the policy selects the registry {registry:?}, so no call is in {literal}"
        )),
        name if *name == TYPES.user && !is_owner => Err(format!(
            "no call has the entity {literal}: a User is identity.owner, in 40 hex digits; to name \
             a person, compare context.identity.subject and .issuer"
        )),
        name if *name == TYPES.user || *name == TYPES.registry => Ok(()),
        _ if *literal == entity(&TYPES.action, ACTION) => Ok(()),
        _ => Err(format!(
            "no call has the entity {literal}; there are User, Tool, Registry and \
             Action::\"{ACTION}\""
        )),
    }
}

fn describe(error: &ParseErrors, text: &str) -> String {
    let Some(label) = error.labels().and_then(|mut labels| labels.next()) else {
        return error.to_string();
    };
    let line = text
        .bytes()
        .take(label.offset())
        .filter(|&byte| byte == b'\n')
        .count()
        + 1;
    match label.label() {
        Some(hint) => format!("line {line}: {error}: {hint}"),
        None => format!("line {line}: {error}"),
    }
}
