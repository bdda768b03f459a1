//! DataRobot's registry, by the rules that its published client relies on.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use procura_client::ConfigError;
use procura_client::datarobot::{Variables, Workflow};
use serde_json::{Value, json};

use super::{Seen, Server, card};

pub(crate) const OWNER_KEY: &str = "owner-key";
/// Small, so that most lists need paging.
const PAGE_SIZE: usize = 15;

/// A registry entry whose `field` is `id`, for an agent named `name` at `url`.
pub(crate) fn entry(field: &str, id: &str, name: &str, url: &str) -> Value {
    let mut entry =
        json!({"id": "entry", "deploymentId": null, "externalId": null, "agentCard": card(name)});
    entry[field] = id.into();
    entry["agentCard"]["url"] = url.into();
    entry
}

pub(crate) fn list_cards(entries: &[Value], request: &Seen) -> Response {
    if request.uri.path() != "/api/v2/agentCards/" {
        return StatusCode::NOT_FOUND.into_response();
    }
    if !request
        .bearer()
        .is_some_and(|token| token == OWNER_KEY || token == "known-caller")
    {
        return (StatusCode::UNAUTHORIZED, "Invalid Authorization header").into_response();
    }
    let query = request.fields();
    let filters: Vec<_> = query
        .iter()
        .filter(|(name, _)| name.ends_with("Ids"))
        .collect();
    let [(parameter, list)] = filters[..] else {
        return (StatusCode::BAD_REQUEST, "one kind of id").into_response();
    };
    let ids: Vec<_> = list.split(',').collect();
    if ids.len() > 20 || query["limit"].parse::<usize>().unwrap() > 100 {
        return (StatusCode::BAD_REQUEST, "at most 20 ids and 100 results").into_response();
    }

    let field = parameter.trim_end_matches('s');
    let offset = query
        .get("offset")
        .map_or(0, |offset| offset.parse().unwrap());
    let matching = entries
        .iter()
        .filter(|entry| ids.iter().any(|id| entry[field] == *id));
    let mut data: Vec<_> = matching.skip(offset).collect();
    let next = (data.len() > PAGE_SIZE).then(|| {
        let (origin, offset) = (request.origin(), offset + PAGE_SIZE);
        format!("{origin}/api/v2/agentCards/?limit=100&{parameter}={list}&offset={offset}")
    });
    data.truncate(PAGE_SIZE);
    Json(json!({"data": data, "next": next})).into_response()
}

impl Server {
    pub(crate) async fn registry(entries: Vec<Value>) -> Self {
        Self::start(move |request| list_cards(&entries, request)).await
    }

    /// Loads a workflow with this server as the registry. `variables` add to that, or override it.
    pub(crate) fn workflow(&self, yaml: &str, variables: &[(&str, &str)]) -> Workflow {
        let endpoint = format!("{}/api/v2", self.origin);
        let account = [
            ("DATAROBOT_ENDPOINT", &*endpoint),
            ("DATAROBOT_API_TOKEN", OWNER_KEY),
        ];
        load(yaml, &[&account, variables].concat()).unwrap()
    }
}

pub(crate) fn load(yaml: &str, variables: &[(&str, &str)]) -> Result<Workflow, ConfigError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, yaml).unwrap();
    Workflow::load(
        file.path(),
        &Variables::from_iter(variables.iter().copied()),
    )
}
