//! Listing tasks from the guard's own records.
//!
//! The agent's own list is never asked for: its totals and page tokens would tell of other callers'
//! tasks even once those were filtered out. Each task on the page is fetched by its id instead.

use axum::body::Body;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use futures_util::{StreamExt, stream};
use http::{Request, Response, StatusCode, header::CONTENT_LENGTH, request::Parts};
use procura_net::shares::{Hold, Room};
use procura_wire::a2a::{Call, Declined, ListQuery, ReplyError, Task};

use super::ticket::Ticket;
use crate::{
    ledger::Objection,
    rejection::{Outcome, Rejection},
    resources::Resources,
    store::TaskQuery,
    upstream::Upstream,
};

/// How many tasks one list may fetch, whether or not they pass its filters.
const MAX_FETCHES: usize = 1000;
/// Enough for the largest page. A task that is updated between two reads is missed by both.
const RECORDS_AT_ONCE: usize = ListQuery::MAX_PAGE_SIZE + 1;
const CONCURRENT_FETCHES: usize = 8;
/// What a fetch is charged before its reply arrives, for its connection to the agent.
const FETCH_BYTES: usize = 16 << 10;
/// A page grows past this size only while plenty of memory is free.
const ASSURED_PAGE_BYTES: usize = 256 << 10;

/// Only its own caller reads what it leads to, so it needs no signature.
struct PageToken {
    /// As counted for the first page.
    total: usize,
    /// Where the store goes on from.
    cursor: String,
}

impl PageToken {
    fn encode(&self) -> String {
        URL_SAFE_NO_PAD.encode(format!("{};{}", self.total, self.cursor))
    }

    fn decode(text: &str) -> Option<Self> {
        let text = String::from_utf8(URL_SAFE_NO_PAD.decode(text).ok()?).ok()?;
        let (total, cursor) = text.split_once(';')?;
        Some(Self {
            total: total.parse().ok()?,
            cursor: cursor.to_owned(),
        })
    }
}

/// Fetches the tasks of one list.
struct Fetcher<'a> {
    resources: &'a Resources,
    agent: &'a dyn Upstream,
    call: &'a Call,
    query: &'a ListQuery,
    list: &'a Ticket,
    head: &'a Parts,
    hold: &'a Hold,
}

pub(super) async fn list(
    resources: &Resources,
    agent: &dyn Upstream,
    call: &Call,
    list: &Ticket,
    head: &Parts,
    hold: &Hold,
) -> Outcome {
    let query = &call.list_query()?;
    let fetcher = &Fetcher {
        resources,
        agent,
        call,
        query,
        list,
        head,
        hold,
    };
    let token = (query.page_token.as_deref())
        .map(|text| PageToken::decode(text).ok_or_else(|| unknown_token(call)))
        .transpose()?;

    // Only the agent knows which tasks pass a filter, so the first page asks about them all.
    let must_count = token.is_none() && query.has_filters();
    let mut total = token.as_ref().map(|token| token.total);
    let is_first_page = token.is_none();
    // The last task that was read from the store, and the last that this page accounts for.
    let (mut read_to, mut cursor) = (token.map(|token| token.cursor), None);
    let (mut tasks, mut bytes) = (Vec::new(), 0);
    let mut room = hold.room();
    let (mut fetches_left, mut left_out, mut has_more) = (MAX_FETCHES, 0, false);
    let mut fetches_ahead = true;
    'reading: loop {
        let wanted = if must_count {
            MAX_FETCHES
        } else {
            query.page_size + 1 + left_out
        };
        let records = resources.ledger.tasks(TaskQuery {
            caller: list.holder.party(),
            conversation: list.admission.context_for_agent(),
            before: read_to.as_deref(),
            limit: wanted.min(fetches_left).min(RECORDS_AT_ONCE),
        });
        let records = records.await?;
        total.get_or_insert(records.total);
        fetches_left = fetches_left.saturating_sub(usize::from(records.tasks.is_empty()));
        let mut records_room = hold.room();
        let sizes = records.tasks.iter().map(|it| it.id.len() + it.cursor.len());
        records_room.cover(sizes.sum()).await?;

        // Fetching ahead takes only spare memory. Without it, each task in turn may take its share.
        let only_spare = fetches_ahead || bytes > ASSURED_PAGE_BYTES;
        let at_once = if fetches_ahead { CONCURRENT_FETCHES } else { 1 };
        let mut fetches = stream::iter(records.tasks)
            .map(|it| async move { (fetcher.fetch(&it.id, only_spare).await, it) })
            .buffered(at_once.min(query.page_size + 1));
        while let Some((fetched, listed)) = fetches.next().await {
            let has_room = tasks.len() < query.page_size && bytes < resources.max_body;
            let fetched = match fetched {
                Err(Rejection::Overloaded(_)) if has_room && fetches_ahead => {
                    fetches_ahead = false;
                    continue 'reading;
                }
                Err(Rejection::Overloaded(_)) if !tasks.is_empty() => {
                    has_more = true;
                    break 'reading;
                }
                fetched => fetched?.map(|(task, _)| task),
            };
            match fetched.filter(|task| query.matches(task)) {
                None => left_out += 1,
                Some(task) if has_room => {
                    bytes += task.size();
                    room.use_only_spare(!tasks.is_empty() && bytes > ASSURED_PAGE_BYTES);
                    match room.cover(bytes).await {
                        Ok(()) => tasks.push(task),
                        Err(_) if tasks.is_empty() && fetches_ahead => {
                            (bytes, fetches_ahead) = (0, false);
                            continue 'reading;
                        }
                        Err(overload) if tasks.is_empty() => return Err(overload.into()),
                        Err(_) => {
                            has_more = true;
                            break 'reading;
                        }
                    }
                }
                Some(_) => has_more = true,
            }
            fetches_left = fetches_left.saturating_sub(1);
            read_to = Some(listed.cursor);
            if has_room {
                cursor.clone_from(&read_to);
            } else if has_more && !must_count {
                break 'reading;
            }
            if !only_spare && bytes > ASSURED_PAGE_BYTES && fetches_left > 0 {
                continue 'reading;
            }
        }
        if !records.has_more || fetches_left == 0 {
            has_more |= records.has_more;
            break;
        }
    }

    let uncounted = if is_first_page { left_out } else { 0 };
    let total = total.unwrap_or_default().saturating_sub(uncounted);
    let cursor = cursor.filter(|_| has_more);
    let next = cursor.map(|cursor| PageToken { total, cursor }.encode());
    Ok(call
        .list_reply(query, &tasks, next.as_deref(), total)
        .map(|page| room.into_body(page)))
}

impl Fetcher<'_> {
    /// `None` if the agent has forgotten the task, its record has just expired, or it is too large.
    async fn fetch(&self, id: &str, only_spare: bool) -> Result<Option<(Task, Room)>, Rejection> {
        let Self {
            resources,
            call,
            list,
            ..
        } = *self;
        let mut room = self.hold.room();
        room.use_only_spare(only_spare);
        room.cover(FETCH_BYTES).await?;
        let admission = match resources
            .ledger
            .admit_listed(list.holder.party(), &list.admission, id)
            .await
        {
            Err(Objection::Store(error)) => return Err(error.into()),
            Err(_) => return Ok(None),
            Ok(admission) => admission,
        };
        let reply = self
            .agent
            .send_held(get_task(call, self.head, id), self.hold)
            .await?;
        let (reply, body) = match resources.read_reply(reply, &mut room).await {
            Err(Rejection::LargeReply(_)) => return Ok(None),
            reply => reply?.into_parts(),
        };
        if reply.status == StatusCode::NOT_FOUND {
            return Ok(None);
        }

        let is_forgotten = || matches!(call.read_task(body.clone()), Err(ReplyError::Agent(error)) if error.is_task_not_found);
        if !reply.status.is_success() && !is_forgotten() {
            // Such as a 429, which the caller needs to see as it is.
            let detail = format!("asked for a task, the agent answered {}", reply.status);
            let reply = Response::from_parts(reply, body);
            return Err(Rejection::worded("agent_refused", detail, reply));
        }
        let mut ticket = Ticket {
            holder: list.holder.clone(),
            admission,
        };
        let read = call.read_reply(body).map_err(Rejection::withheld)?;
        let body = ticket.release(&resources.ledger, call, read).await?;
        match call.read_task(body) {
            Ok(task) if task.id == id => {
                let task = task.as_listed(self.query);
                room.shrink_to(task.size());
                Ok(Some((task, room)))
            }
            Ok(_) => Err(Rejection::withheld("it is not the task that was asked for")),
            Err(ReplyError::Agent(error)) if error.is_task_not_found => Ok(None),
            Err(invalid) => Err(Rejection::withheld(invalid)),
        }
    }
}

/// The request for one task, with the list's own headers and so with its identity.
fn get_task(call: &Call, list: &Parts, id: &str) -> Request<Body> {
    let mut head = list.clone();
    call.forward(&mut head, None);
    head.headers.remove(CONTENT_LENGTH);
    let (own, body) = call.get_task_request(id).into_parts();
    (head.method, head.uri) = (own.method, own.uri);
    head.headers.extend(own.headers);
    Request::from_parts(head, body.into())
}

fn unknown_token(call: &Call) -> Rejection {
    let detail = "pageToken is not one that a listing returned";
    let reply = call.refuse(Declined::InvalidParams(detail));
    Rejection::worded("invalid_request", detail, reply)
}
