//! The way of one request from the agent to a target, and of its reply.

use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use percent_encoding::percent_decode_str;
use procura_a2a::{CARD_PATHS, Call, Method, is_event_stream};
use procura_buffer::{Budget, ReadError, Room, discard};
use serde_json::Value;
use tokio::time::Instant;
use url::Url;

use super::error::Refusal;
use super::reply::{self, Limit};
use super::routes::Mount;
use super::{Egress, headers};
use crate::agent::Agent;
use crate::outbound::Intent;
use crate::tools::tool_for;
use crate::{Caller, Client, Failure};

impl Egress {
    pub(super) async fn relay(&self, request: Request) -> Result<Response, Refusal> {
        let (mut head, body) = request.into_parts();
        let authority = headers::local_authority(&head)?;
        // Before any other refusal, which an agent that is still sending would not get to read.
        let (body, room) = read_request(&self.0.requests, body, self.0.max_body).await?;
        let uri = head.uri.clone();
        let (name, below) = split_name(uri.path());
        let client = self.client();
        let (agent, base) = find(&client, name)?;
        let (target, root) = (&agent.target, || format!("http://{authority}/{name}"));

        if head.method == http::Method::GET && CARD_PATHS.contains(&below) {
            let card = agent.card(&Caller::nobody()).await?;
            let card = Mount::new(name, base, &card).rewrite(&card, &root());
            return Ok(([(CONTENT_TYPE, "application/json")], card).into_response());
        }

        let caller = &self.caller(&head.headers).await?;
        let started = Instant::now();
        let card = &agent.card(caller).await?;
        let mount = Mount::new(name, base, card);
        let mut call = mount.inspect(below, &mut head, body)?;
        head.headers = headers::relayed(&head.headers, &self.0.withheld_headers);
        let is_large = !room.is_empty();
        let request = procura_a2a::Request {
            body: room.attach(call.forward(&mut head, None)),
            url: mount.url(&call, &head.uri)?,
            method: head.method,
            headers: head.headers,
        };

        let limit = Limit {
            started,
            timeout: target.timeout,
        };
        let answer = async {
            let reply = {
                let intent = Intent {
                    caller,
                    target,
                    card,
                    tool: &tool_for(card.name(), call.skill_id()),
                    headers: &request.headers,
                    arguments: &|| arguments(&call),
                };
                let permit = client.0.outbound.permit(&intent).await?;
                permit.send(&request).await?
            };
            // It is not sent again, so its room is free while the reply is read.
            drop(request);
            if is_large {
                call.drop_body();
            }
            let (replies, max_body) = (&self.0.replies, self.0.max_body);
            let (status, headers) = (reply.status(), reply::headers(&reply));
            let body = if status.is_success() && call.method() == Method::GetExtendedAgentCard {
                let (body, room) = reply::whole(reply, replies, max_body).await?;
                let card = call.rewrite_card_reply(body, |card| mount.rewrite(card, &root()));
                room.into_body(card.map_err(Failure::from)?)
            } else if status.is_success() && is_event_stream(&headers) {
                reply::stream(reply, replies.clone(), max_body, limit)
            } else {
                let (body, room) = reply::whole(reply, replies, max_body).await?;
                room.into_body(body)
            };
            let mut response = Response::new(body);
            (*response.status_mut(), *response.headers_mut()) = (status, headers);
            Ok(response)
        };
        limit.bound(answer).await
    }
}

/// A path's first segment, and the rest with its slash.
fn split_name(path: &str) -> (&str, &str) {
    let path = path.strip_prefix('/').unwrap_or(path);
    path.split_at(path.find('/').unwrap_or(path.len()))
}

/// The target of this name, and its URL. One that only a registry can locate is not served.
fn find<'a>(client: &'a Client, name: &str) -> Result<(&'a Agent, &'a Url), Refusal> {
    let name = percent_decode_str(name).decode_utf8_lossy();
    let served = || (client.0.toolbox.agents.iter()).filter_map(|it| Some((it, it.base_url()?)));
    let names = || served().map(|(it, _)| it.target.name.clone()).collect();
    let found = served().find(|(it, _)| it.target.name == name);
    found.ok_or_else(|| Refusal::UnknownClient(names()))
}

async fn read_request(
    budget: &Budget,
    mut body: Body,
    max_body: usize,
) -> Result<(Bytes, Room), Refusal> {
    budget.read(&mut body, max_body).await.map_err(|error| {
        discard(body);
        match error {
            ReadError::TooLarge => Refusal::TooLarge(max_body),
            ReadError::NoRoom(error) => error.into(),
            ReadError::Broken(_) => Refusal::BrokenBody,
        }
    })
}

/// What policy sees as `body`: the `query` of a tool call, and what it sees of an inbound one.
fn arguments(call: &Call) -> Value {
    let mut arguments = call.summary();
    arguments["query"] = arguments["text"].clone();
    arguments
}
