//! Answering [`Method::ListTasks`] with some of the agent's tasks.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use time::OffsetDateTime;

use super::refusal::{InvalidRequest, envelope};
use super::{Call, forward, options};
use crate::a2a::error::Code;
use crate::a2a::reply::parse_time;
use crate::a2a::request::get_task_body;
use crate::a2a::routes::{Endpoint, RestPath};
use crate::a2a::update::WireState;
use crate::a2a::{Binding, Dialect, Method, ReplyError, TaskState, reply};
use crate::framing::json_response;
use crate::json;

const DEFAULT_PAGE_SIZE: usize = 50;

/// The filters and the page that a list asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListQuery {
    /// From 1 to 100.
    pub page_size: usize,
    /// Where the previous page ended.
    pub page_token: Option<String>,
    status: Option<TaskState>,
    updated_after: Option<OffsetDateTime>,
    include_artifacts: bool,
}

impl ListQuery {
    /// The most tasks that a caller may ask for at once.
    pub const MAX_PAGE_SIZE: usize = 100;

    /// Whether [`matches`](Self::matches) can be false.
    pub fn has_filters(&self) -> bool {
        self.status.is_some() || self.updated_after.is_some()
    }

    /// Whether a task passes the filters on status and time.
    pub fn matches(&self, task: &Task) -> bool {
        self.status.is_none_or(|status| task.state == status)
            && self
                .updated_after
                .is_none_or(|after| task.updated.is_some_and(|updated| updated >= after))
    }
}

/// A task as the agent wrote it.
#[derive(Clone, Debug)]
pub struct Task {
    json: Bytes,
    /// The task's id.
    pub id: String,
    state: TaskState,
    updated: Option<OffsetDateTime>,
}

impl Task {
    fn read(json: Bytes) -> Result<Self, ReplyError> {
        #[derive(Deserialize)]
        struct Fields {
            id: String,
            status: Option<Status>,
        }
        #[derive(Default, Deserialize)]
        struct Status {
            state: Option<WireState>,
            timestamp: Option<String>,
        }
        let Fields { id, status } = serde_json::from_slice(&json).map_err(ReplyError::malformed)?;
        let Status { state, timestamp } = status.unwrap_or_default();
        Ok(Self {
            json,
            id,
            state: state.map_or(TaskState::Unknown, |state| state.0),
            updated: timestamp.as_deref().and_then(parse_time),
        })
    }

    /// How many bytes it takes.
    pub fn size(&self) -> usize {
        self.json.len()
    }

    /// A copy with only what `query` asks for, so that the agent's reply can be dropped.
    #[must_use]
    pub fn as_listed(self, query: &ListQuery) -> Self {
        let members = serde_json::from_slice::<BTreeMap<String, &RawValue>>(&self.json);
        let mut members = members.unwrap_or_default();
        members.retain(|name, _| query.include_artifacts || name != "artifacts");
        let json = json::to_bytes(&members);
        Self { json, ..self }
    }
}

impl Call {
    /// The paging and filters of a list.
    pub fn list_query(&self) -> Result<ListQuery, InvalidRequest> {
        let page_size = |text: &str| {
            text.parse()
                .ok()
                .filter(|n| (1..=ListQuery::MAX_PAGE_SIZE).contains(n))
        };
        self.history_length()?;
        Ok(ListQuery {
            page_size: self
                .option(options::PAGE_SIZE, "from 1 to 100", page_size)?
                .unwrap_or(DEFAULT_PAGE_SIZE),
            page_token: self.options.get(options::PAGE_TOKEN).map(str::to_owned),
            status: self
                .option(options::STATUS, "a task state", TaskState::from_name)?
                .filter(|status| *status != TaskState::Unknown),
            updated_after: self.option(options::UPDATED_AFTER, "an RFC 3339 time", parse_time)?,
            include_artifacts: self
                .option(options::INCLUDE_ARTIFACTS, "true or false", |text| {
                    text.to_lowercase().parse().ok()
                })?
                .unwrap_or(self.dialect != Dialect::V1),
        })
    }

    /// A request for one task of this list, on the same route and in the same dialect.
    pub fn get_task_request(&self, task_id: &str) -> Request<Bytes> {
        let history_length = self.history_length().unwrap_or_default();
        let mut request = Request::new(Bytes::new());
        match &self.route.0 {
            Endpoint::JsonRpc(_) => {
                let tenant = self.tenant.as_deref();
                *request.body_mut() = get_task_body(self.dialect, tenant, task_id, history_length);
                *request.method_mut() = http::Method::POST;
                *request.uri_mut() = forward::uri(&self.path, std::iter::empty());
            }
            Endpoint::Rest(list) => {
                let path = RestPath {
                    method: Method::GetTask,
                    task_id: Some(task_id.to_owned()),
                    ..list.clone()
                };
                let kept = [options::HISTORY_LENGTH[0], options::TENANT[0]];
                let query = self.options.iter().filter(|(name, _)| kept.contains(name));
                *request.uri_mut() = forward::uri(&path.encode(), query);
            }
        }
        let (mut head, body) = request.into_parts();
        forward::describe_body(&mut head.headers, &head.method, &body);
        self.dialect.announce(&mut head.headers);
        Request::from_parts(head, body)
    }

    /// Reads the agent's reply to a [`get_task_request`](Self::get_task_request).
    pub fn read_task(&self, body: Bytes) -> Result<Task, ReplyError> {
        Task::read(body.slice(reply::result_span(self.binding(), &body)?))
    }

    /// The answer to this list: one page of `tasks`, out of `total_size` on all pages. Each
    /// must be [`as_listed`](Task::as_listed).
    pub fn list_reply(
        &self,
        query: &ListQuery,
        tasks: &[Task],
        next_page_token: Option<&str>,
        total_size: usize,
    ) -> Response<Bytes> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Fields<'a> {
            tasks: Vec<&'a RawValue>,
            next_page_token: &'a str,
            page_size: usize,
            total_size: usize,
        }
        let tasks = (tasks.iter()).filter_map(|task| serde_json::from_slice(&task.json).ok());
        let result = json::to_bytes(&Fields {
            tasks: tasks.collect(),
            next_page_token: next_page_token.unwrap_or_default(),
            page_size: query.page_size,
            total_size,
        });
        let body = match self.binding() {
            Binding::JsonRpc => envelope(self.request_id(), "result", &result),
            Binding::Rest => result,
        };
        json_response(StatusCode::OK, body)
    }

    fn history_length(&self) -> Result<Option<u32>, InvalidRequest> {
        self.option(options::HISTORY_LENGTH, "0 or more", |text| {
            text.parse().ok()
        })
    }

    fn option<T>(
        &self,
        names: &[&str],
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, InvalidRequest> {
        let invalid = || {
            let request_id = self.request_id.clone().map(|span| self.body.slice(span));
            let reason = format!("`{}` must be {expected}", names[0]);
            InvalidRequest {
                binding: self.binding(),
                request_id,
                code: Code::InvalidParams,
                reason,
                is_streaming: false,
            }
        };
        self.options
            .get(names)
            .map(|text| parse(text).ok_or_else(invalid))
            .transpose()
    }
}
