//! Measuring a server that has one core to itself, while `wrk` loads it from another.

use std::fmt::{Display, Write};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use procura_tests::{Folder, Server, run};
use tokio::process::Command;

use crate::measure::{Cost, Meter, Plan};

/// The core of the server under test.
pub(crate) const SERVER_CORE: usize = 0;
/// The core of the load generator and of any upstream.
pub(crate) const LOAD_CORE: usize = 1;

pub(crate) const FORM: (&str, &str) = ("Content-Type", "application/x-www-form-urlencoded");

/// `command`, with its environment, confined to one core.
pub(crate) fn pinned(core: usize, command: &Command) -> Command {
    let command = command.as_std();
    let mut pinned = Command::new("taskset");
    pinned.args(["--cpu-list", &core.to_string()]);
    pinned.arg(command.get_program()).args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => pinned.env(name, value),
            None => pinned.env_remove(name),
        };
    }
    pinned
}

/// Starts `procura mint` or `procura guard` on the server's core.
pub(crate) async fn start_pinned(command: &Command) -> Server {
    Server::start(&mut pinned(SERVER_CORE, command)).await
}

/// A request as it goes on the wire. `target` is its method and path.
pub(crate) fn request(target: &str, headers: &[(&str, impl Display)], body: &str) -> String {
    let mut request = format!("{target} HTTP/1.1\r\nHost: localhost\r\n");
    for (name, value) in headers {
        write!(request, "{name}: {value}\r\n").expect("a string");
    }
    format!("{request}Content-Length: {}\r\n\r\n{body}", body.len())
}

/// Whether a request may be sent again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Repeat {
    /// Round and round until the time is up.
    Cycle,
    /// The run ends early if the requests run out.
    Never,
}

/// Requests for `wrk -t1 -c32` to send, and what each reply must contain.
pub(crate) struct Load {
    folder: Folder,
    expected: String,
    repeat: Repeat,
}

impl Load {
    /// `requests` are made by [`request`].
    pub(crate) fn new(
        requests: impl IntoIterator<Item = String>,
        expected: &str,
        repeat: Repeat,
    ) -> Self {
        let folder = Folder::new();
        folder.write("load.lua", include_str!("load.lua"));
        folder.write("requests", Vec::from_iter(requests).join("\x1e"));
        Self {
            folder,
            expected: expected.to_owned(),
            repeat,
        }
    }

    /// Loads the server at `url`, whose process is `pid`. Any failed reply is an error.
    pub(crate) async fn run(&self, url: &str, pid: u32, plan: Plan) -> Result<Cost> {
        let mut wrk = Command::new("wrk");
        wrk.args([
            "-t1",
            "-c32",
            &format!("-d{}s", plan.seconds),
            "-s",
            &self.folder.path("load.lua"),
        ])
        .args([url, "--", &self.folder.path("requests"), &self.expected])
        .args((self.repeat == Repeat::Never).then_some("once"));
        let meter = Meter::process(pid)?;
        let output = run(&mut pinned(LOAD_CORE, &wrk)).await.success();

        let figures = output.lines().last().unwrap_or_default().split(' ');
        let figures: Vec<u64> = figures.map(str::parse).collect::<Result<_, _>>()?;
        let [requests, failed, p99] = figures.try_into().ok().context("wrk's summary")?;
        ensure!(
            requests > 0 && failed == 0,
            "{failed} of {requests} requests failed"
        );
        Ok(Cost {
            p99: Some(Duration::from_micros(p99)),
            ..meter.stop(requests)?
        })
    }
}
