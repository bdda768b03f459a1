//! A thread's share of the users: their calls, good and bad, and what must come of each.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use procura_tests::{Exchange, LocalSetup};
use serde_json::json;

use super::Tally;
use super::agent::{A2A_HEADERS, unnest};
use super::stack::{Addresses, shared_token};
use super::wire::{Link, Message, member};

const DELEGATION_REUSE: Duration = Duration::from_mins(1);

/// What came in place of an answer. Only a killed server excuses it.
pub(super) type Outage = String;

/// How a call gets to an agent.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Way {
    ToSupport,
    /// To billing, through support and its egress.
    Onward,
    /// To billing, as support's own client would: with a token from the mint.
    Delegated,
}

/// What a call asks, with the number of the task or conversation that it names.
#[derive(Clone, Copy)]
enum Ask {
    Open,
    Continue(u64),
    Enter(u64),
    Poll(u64),
}

struct User {
    name: String,
    token: String,
    delegation: Option<(Instant, String)>,
    /// Every task that the user was given, by support and by billing.
    tasks: [Vec<u64>; 2],
}

pub(super) struct Driver {
    setup: Arc<LocalSetup>,
    tally: Arc<Tally>,
    random: fastrand::Rng,
    users: Vec<User>,
    account_token: String,
    expired_token: String,
    mint: Link,
    support: Link,
    billing: Link,
}

impl Driver {
    pub(super) fn new(
        setup: Arc<LocalSetup>,
        at: Addresses,
        tally: Arc<Tally>,
        users: Range<u64>,
    ) -> Self {
        let user = |name: String| User {
            token: setup.user_token(&name, "support"),
            name,
            delegation: None,
            tasks: Default::default(),
        };
        Self {
            random: fastrand::Rng::with_seed(users.start),
            users: users.map(|n| user(format!("user-{n}"))).collect(),
            account_token: setup.service_account_token("support"),
            expired_token: (setup.users).sign(json!({"sub": "late", "aud": "support", "exp": 1})),
            mint: Link::to(at.mint),
            support: Link::to(at.support),
            billing: Link::to(at.billing),
            setup,
            tally,
        }
    }

    /// One call, which may be a bad one.
    pub(super) fn step(&mut self) -> Result<(), Outage> {
        let user = self.random.usize(..self.users.len());
        let way = [Way::ToSupport, Way::Onward, Way::Delegated][self.random.usize(..3)];
        let tasks = &self.users[user].tasks[usize::from(way != Way::ToSupport)];
        let task = (!tasks.is_empty()).then(|| tasks[self.random.usize(..tasks.len())]);
        let stranger = (user + 1) % self.users.len();
        match (self.random.u8(..18), task) {
            (0, _) => self.forge(user),
            (1, Some(task)) => self.intrude(stranger, way, Ask::Poll(task), "-32001"),
            (2, Some(task)) => self.intrude(stranger, way, Ask::Enter(task), "CONTEXT_EXPIRED"),
            (3..=4, _) | (_, None) => self.converse(user, way, Ask::Open),
            (5..=8, Some(task)) => self.converse(user, way, Ask::Poll(task)),
            (_, Some(task)) => self.converse(user, way, Ask::Continue(task)),
        }
    }

    /// A new conversation for the first user.
    pub(super) fn probe(&mut self, way: Way) -> Result<(), Outage> {
        self.converse(0, way, Ask::Open)
    }

    /// The status of a delegated call to billing with the shared token of this edition.
    pub(super) fn status_with_shared_token(&mut self, edition: u64) -> Result<String, Outage> {
        let headers = credentials(&shared_token(edition), Some(&self.delegation(0)?));
        let reply = self
            .billing
            .post("/", &headers, &request(0, Ask::Open, None));
        Ok(reply.ok_or("no reply")?.status().to_owned())
    }

    /// Asks for every task that any user was ever given, and says how many there are.
    pub(super) fn audit(&mut self) -> Result<usize, Outage> {
        let mut found = 0;
        for user in 0..self.users.len() {
            let tasks = self.users[user].tasks.clone();
            for (way, tasks) in [Way::ToSupport, Way::Delegated].into_iter().zip(tasks) {
                found += tasks.len();
                for task in tasks {
                    self.converse(user, way, Ask::Poll(task))?;
                }
            }
        }
        Ok(found)
    }

    fn converse(&mut self, user: usize, way: Way, ask: Ask) -> Result<(), Outage> {
        let reply = self.call(user, way, ask)?;
        let task = self.task_in(&reply, user);
        match ask {
            Ask::Open => self.users[user].tasks[usize::from(way != Way::ToSupport)].push(task),
            Ask::Continue(asked) | Ask::Enter(asked) | Ask::Poll(asked) => assert_eq!(task, asked),
        }
        Ok(())
    }

    fn intrude(&mut self, user: usize, way: Way, ask: Ask, refusal: &str) -> Result<(), Outage> {
        let reply = self.call(user, way, ask)?;
        assert!(reply.contains(refusal), "a stranger was let in: {reply}");
        self.tally.refused.fetch_add(1, SeqCst);
        Ok(())
    }

    /// A call whose credentials are wrong in one way, and otherwise those of a good call.
    fn forge(&mut self, user: usize) -> Result<(), Outage> {
        let other = self.delegation((user + 1) % self.users.len())?;
        let own = self.delegation(user)?;
        let (claims, signature) = (own.rsplit_once('.'), other.rsplit_once('.'));
        let spliced = format!("{}.{}", claims.unwrap().0, signature.unwrap().1);
        let (token, key) = (
            &self.users[user].token,
            self.setup.client_key("support", "billing"),
        );
        let withdrawn = shared_token(self.tally.withdrawn_edition.load(SeqCst));
        let (link, bearer, delegation) = match self.random.u8(..7) {
            0 => (&mut self.support, &self.expired_token, None),
            1 => (&mut self.support, &key, Some(&own)),
            2 => (&mut self.billing, token, None),
            3 => (&mut self.billing, &own, None),
            4 => (&mut self.billing, &key, Some(token)),
            5 => (&mut self.billing, &key, Some(&spliced)),
            _ => (&mut self.billing, &withdrawn, Some(&own)),
        };
        let headers = credentials(bearer, delegation.map(String::as_str));
        let reply = link.post("/", &headers, &request(0, Ask::Open, None));
        match reply.as_ref().map(Message::status) {
            Some("401") => self.tally.refused.fetch_add(1, SeqCst),
            Some("503") | None => return Err(format!("{reply:?}")),
            Some(_) => panic!("a forgery was let in: {reply:?}"),
        };
        Ok(())
    }

    /// The JSON-RPC reply of the last agent on the way, which must be to this very call.
    fn call(&mut self, user: usize, way: Way, ask: Ask) -> Result<String, Outage> {
        let id = self.random.u64(..);
        let mut body = request(id, ask, None);
        if way == Way::Onward {
            if self.users[user].tasks[0].is_empty() {
                self.converse(user, Way::ToSupport, Ask::Open)?;
            }
            body = request(id, Ask::Continue(self.users[user].tasks[0][0]), Some(&body));
        }
        let reply = if way == Way::Delegated {
            let key = self.setup.client_key("support", "billing");
            let headers = credentials(&key, Some(&self.delegation(user)?));
            self.billing.post("/", &headers, &body)
        } else {
            let headers = credentials(&self.users[user].token, None);
            self.support.post("/", &headers, &body)
        };
        let body = successful(reply)?;
        let (mut reply, nested) = unnest(&body);
        if way == Way::Onward {
            self.task_in(reply, user);
            reply = nested.ok_or(reply)?;
        }
        assert_eq!(
            member(reply, "id"),
            Some(&*id.to_string()),
            "cross-talk: {reply}"
        );
        Ok(reply.to_owned())
    }

    fn task_in(&self, reply: &str, user: usize) -> u64 {
        let seen = member(reply, "user").unwrap_or_else(|| panic!("a record was lost: {reply}"));
        assert_eq!(seen, self.users[user].name, "cross-talk: {reply}");
        member(reply, "contextId").unwrap()[1..].parse().unwrap()
    }

    fn delegation(&mut self, user: usize) -> Result<String, Outage> {
        let user = &mut self.users[user];
        user.delegation
            .take_if(|(since, _)| since.elapsed() > DELEGATION_REUSE);
        if let Some((_, token)) = &user.delegation {
            return Ok(token.clone());
        }
        let exchange = Exchange {
            actor_token: self.account_token.clone(),
            subject_token: user.token.clone(),
            audience: "agent-facade:demo/billing".to_owned(),
        };
        let headers = "content-type: application/x-www-form-urlencoded\r\n";
        let reply = successful(self.mint.post("/token", headers, &exchange.form()))?;
        let token = member(&reply, "access_token").unwrap().to_owned();
        user.delegation = Some((Instant::now(), token.clone()));
        Ok(token)
    }
}

fn successful(reply: Option<Message>) -> Result<String, Outage> {
    match reply {
        Some(reply) if reply.status() == "200" => Ok(reply.body),
        other => Err(format!("{other:?}")),
    }
}

/// Every call also claims to be someone else, in the header that the agent believes.
fn credentials(bearer: &str, delegation: Option<&str>) -> String {
    let delegation = delegation.map(|token| format!("x-omnia-delegation: {token}\r\n"));
    let delegation = delegation.unwrap_or_default();
    format!("{A2A_HEADERS}x-user: mallory\r\nauthorization: Bearer {bearer}\r\n{delegation}")
}

fn request(id: u64, ask: Ask, nested: Option<&str>) -> String {
    let start = format!(r#"{{"id":"{id}","jsonrpc":"2.0","method":"#);
    let ids = match ask {
        Ask::Poll(n) => return format!(r#"{start}"GetTask","params":{{"id":"t{n}"}}}}"#),
        Ask::Open => String::new(),
        Ask::Enter(n) => format!(r#""contextId":"c{n}","#),
        Ask::Continue(n) => format!(r#""taskId":"t{n}","contextId":"c{n}","#),
    };
    let onward = nested.map(|call| format!(",\"metadata\":{{\n\"onward\":\n{call}\n}}"));
    let onward = onward.unwrap_or_default();
    format!(
        r#"{start}"SendMessage","params":{{"message":{{{ids}"parts":[{{"text":"hi"}}]{onward}}}}}}}"#
    )
}
