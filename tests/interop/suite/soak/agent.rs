//! An agent that checks nothing, so that every refusal is a guard's.

use std::io::{self, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

use super::wire::{Link, Message, member};

pub(super) const A2A_HEADERS: &str = "content-type: application/json\r\na2a-version: 1.0\r\n";

const CARD: &str = r#"{"name":"Soak","skills":[{"id":"echo"}],"supportedInterfaces":[
    {"url":"/","protocolBinding":"JSONRPC","protocolVersion":"1.0"}]}"#;

/// Starts the agent. It passes each call that is nested in another to `egress`.
pub(super) fn start(egress: SocketAddr) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || serve(BufReader::new(stream), Link::to(egress)));
        }
    });
    url
}

fn serve(mut stream: BufReader<TcpStream>, mut egress: Link) -> io::Result<()> {
    loop {
        let request = Message::read(&mut stream)?;
        let body = if request.first_line.starts_with("GET") {
            CARD.to_owned()
        } else {
            answer(&request, &mut egress)
        };
        let length = body.len();
        let reply =
            format!("HTTP/1.1 200 OK\r\ncontent-length: {length}\r\n{A2A_HEADERS}\r\n{body}");
        stream.get_mut().write_all(reply.as_bytes())?;
    }
}

/// The task `t7` is in the conversation `c7`. Its metadata says whom the guard named.
fn answer(request: &Message, egress: &mut Link) -> String {
    static ISSUED: AtomicU64 = AtomicU64::new(0);
    let (call, nested) = unnest(&request.body);
    let onward = nested.map(|nested| {
        let headers = format!("{A2A_HEADERS}x-procura-call: {}\r\n", request.handle);
        match egress.post("/billing/", &headers, nested) {
            Some(reply) if reply.status() == "200" => format!(",\n\"onward\":\n{}\n", reply.body),
            failure => format!(r#","failure":{:?}"#, format!("{failure:?}")),
        }
    });
    let (id, params) = (
        member(call, "id").unwrap(),
        call.split_once('[').unwrap_or((call, "")).0,
    );
    let is_poll = member(call, "method") == Some("GetTask");
    let named = if is_poll {
        member(params.rsplit_once('{').unwrap().1, "id")
    } else {
        member(params, "taskId")
    };
    let number = named.map_or_else(
        || ISSUED.fetch_add(1, Relaxed),
        |id| id[1..].parse().unwrap(),
    );
    let (user, onward) = (&request.user, onward.unwrap_or_default());
    let task = format!(
        r#"{{"contextId":"c{number}","id":"t{number}","metadata":{{"user":"{user}"{onward}}}}}"#
    );
    if is_poll {
        format!(r#"{{"id":"{id}","jsonrpc":"2.0","result":{task}}}"#)
    } else {
        format!(r#"{{"id":"{id}","jsonrpc":"2.0","result":{{"task":{task}}}}}"#)
    }
}

/// A message's first line, and the message nested in it, which has the third line to itself.
pub(super) fn unnest(json: &str) -> (&str, Option<&str>) {
    let mut lines = json.split('\n');
    (lines.next().unwrap(), lines.nth(1))
}
