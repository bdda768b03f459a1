//! An agent that, like the SDKs, gives anyone whatever they name.

use std::{collections::VecDeque, sync::Arc};

use axum::{
    Json, Router,
    body::{Body, to_bytes},
    extract::Request,
    response::{IntoResponse, Response},
};
use http::{StatusCode, request::Parts};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

#[derive(Clone)]
pub(crate) struct Agent(Arc<Mutex<State>>);

pub(crate) struct State {
    pub(crate) card_path: &'static str,
    pub(crate) card: Value,
    pub(crate) tasks: Vec<Value>,
    /// Every request but those for the card, with its body if that is JSON.
    pub(crate) seen: Vec<(Parts, Value)>,
    scripted: VecDeque<Response>,
    issued: usize,
}

impl Default for Agent {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(State {
            card_path: "/.well-known/agent-card.json",
            card: card(&[("JSONRPC", "/"), ("HTTP+JSON", "/")]),
            tasks: Vec::new(),
            seen: Vec::new(),
            scripted: VecDeque::new(),
            issued: 0,
        })))
    }
}

/// A 1.0 card with these bindings and paths.
pub(crate) fn card(interfaces: &[(&str, &str)]) -> Value {
    let interfaces = interfaces.iter().map(|(binding, path)| {
        let url = format!("http://0.0.0.0:9999{path}");
        json!({"url": url, "protocolBinding": binding, "protocolVersion": "1.0"})
    });
    json!({
        "name": "Billing",
        "supportedInterfaces": interfaces.collect::<Value>(),
        "signatures": [{"protected": "e30", "signature": "AA"}],
    })
}

impl Agent {
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    pub(crate) fn requests(&self) -> usize {
        self.state().seen.len()
    }

    pub(crate) fn last(&self) -> (Parts, Value) {
        self.state().seen.last().expect("a request").clone()
    }

    /// Answers the next request with this, whatever it asks.
    pub(crate) fn will_reply(&self, reply: impl IntoResponse) {
        self.state().scripted.push_back(reply.into_response());
    }

    pub(crate) fn will_give(&self, result: Value) {
        self.will_reply(Json(envelope(result)));
    }

    pub(crate) fn router(&self) -> Router {
        let agent = self.clone();
        Router::new().fallback(async move |request: Request| {
            let (head, body) = request.into_parts();
            let body = to_bytes(body, usize::MAX).await.unwrap();
            agent
                .state()
                .answer(head, serde_json::from_slice(&body).unwrap_or_default())
        })
    }
}

pub(crate) fn envelope(result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "result": result})
}

pub(crate) fn event_stream(body: impl Into<Body>) -> Response {
    ([("content-type", "text/event-stream")], body.into()).into_response()
}

impl State {
    fn answer(&mut self, head: Parts, body: Value) -> Response {
        let path = head.uri.path().to_owned();
        if path == self.card_path {
            return ([("etag", "\"1\"")], Json(self.card.clone())).into_response();
        } else if path.contains("/.well-known/agent") {
            return StatusCode::NOT_FOUND.into_response();
        }
        self.seen.push((head, body.clone()));
        if let Some(reply) = self.scripted.pop_front() {
            return reply;
        }
        match (body["method"].as_str(), path.split_once("/tasks/")) {
            (Some(method), _) => self.json_rpc(method, &body["params"]),
            (None, Some((_, task))) => match self.task(task.split([':', '/']).next()) {
                Some(task) => Json(task).into_response(),
                None => StatusCode::NOT_FOUND.into_response(),
            },
            (None, None) if path.contains("message:") => {
                Json(self.send(&body["message"])).into_response()
            }
            (None, None) => "not A2A".into_response(),
        }
    }

    fn json_rpc(&mut self, method: &str, params: &Value) -> Response {
        let result = match method {
            "SendMessage" | "message/send" => Some(self.send(&params["message"])),
            "SendStreamingMessage" | "message/stream" => {
                let event = envelope(self.send(&params["message"]));
                return event_stream(format!("data: {event}\n\n"));
            }
            "GetExtendedAgentCard" => Some(self.card.clone()),
            _ => self.task(params["taskId"].as_str().or(params["id"].as_str())),
        };
        let not_found =
            json!({"jsonrpc": "2.0", "id": 1, "error": {"code": -32001, "message": "forgotten"}});
        Json(result.map_or(not_found, envelope)).into_response()
    }

    fn task(&self, id: Option<&str>) -> Option<Value> {
        self.tasks
            .iter()
            .find(|task| task["id"].as_str() == id)
            .cloned()
    }

    /// A task whose history is the whole conversation, so that any cross-talk shows in it.
    fn send(&mut self, message: &Value) -> Value {
        if let Some(task) = self.task(message["taskId"].as_str()) {
            return json!({"task": task});
        }
        self.issued += 1;
        let given = message["contextId"].as_str().map(str::to_owned);
        let context = given.unwrap_or_else(|| format!("context-{}", self.issued));
        let earlier = self.tasks.iter().rfind(|task| task["contextId"] == context);
        let mut history = earlier.map_or(Vec::new(), |task| {
            task["history"].as_array().unwrap().clone()
        });
        history.push(json!({"contextId": context, "parts": message["parts"]}));
        let task = json!({
            "id": format!("task-{}", self.issued),
            "contextId": context,
            "status": {"state": "TASK_STATE_COMPLETED"},
            "history": history,
        });
        self.tasks.push(task.clone());
        json!({"task": task})
    }
}
