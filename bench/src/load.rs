//! Measuring a server that has one core to itself, while `wrk` loads it from another.

use std::fmt::{self, Write};
use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use procura_tests::{Folder, run};
use tokio::process::Command;

/// The core of the server under test.
pub const SERVER_CORE: usize = 0;
/// The core of the load generator and of any upstream.
pub const LOAD_CORE: usize = 1;

/// Linux reports CPU time in hundredths of a second on every architecture.
const TICKS_PER_SECOND: f64 = 100.0;

/// `command`, with its environment, confined to one core.
pub fn pinned(core: usize, command: &Command) -> Command {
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

/// A POST as it goes on the wire.
pub fn post(path: &str, headers: &[(&str, &str)], body: &str) -> String {
    let mut request = format!("POST {path} HTTP/1.1\r\nHost: localhost\r\n");
    for (name, value) in headers {
        write!(request, "{name}: {value}\r\n").expect("a string");
    }
    format!("{request}Content-Length: {}\r\n\r\n{body}", body.len())
}

/// Whether a request may be sent again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repeat {
    /// Round and round until the time is up.
    Cycle,
    /// The run ends early if the requests run out.
    Never,
}

/// Requests for `wrk -t1 -c32` to send, and what each reply must contain.
pub struct Load {
    folder: Folder,
    expected: String,
    repeat: Repeat,
}

impl Load {
    /// `requests` are made by [`post`].
    pub fn new(requests: impl IntoIterator<Item = String>, expected: &str, repeat: Repeat) -> Self {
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
    pub async fn run(&self, url: &str, pid: u32, seconds: u32) -> Result<Measurement> {
        let mut wrk = Command::new("wrk");
        wrk.args([
            "-t1",
            "-c32",
            &format!("-d{seconds}s"),
            "-s",
            &self.folder.path("load.lua"),
        ])
        .args([url, "--", &self.folder.path("requests"), &self.expected])
        .args((self.repeat == Repeat::Never).then_some("once"));
        let before = cpu_seconds(pid)?;
        let output = run(&mut pinned(LOAD_CORE, &wrk)).await.success();
        let spent = cpu_seconds(pid)? - before;

        let figures = output.lines().last().unwrap_or_default().split(' ');
        let figures: Vec<u64> = figures.map(str::parse).collect::<Result<_, _>>()?;
        let [requests, failed, p99] = figures.try_into().ok().context("wrk's summary")?;
        ensure!(
            requests > 0 && failed == 0,
            "{failed} of {requests} requests failed"
        );
        Ok(Measurement {
            per_cpu_second: requests as f64 / spent,
            p99: Duration::from_micros(p99),
            peak_bytes: peak_bytes(pid)?,
        })
    }
}

/// One run's figures.
#[derive(Clone, Copy, Debug)]
pub struct Measurement {
    /// Requests for each second of the server's CPU time, which other programs disturb little.
    pub per_cpu_second: f64,
    /// The latency that 99 in 100 requests stayed under.
    pub p99: Duration,
    /// The server's largest resident size so far.
    pub peak_bytes: u64,
}

impl Measurement {
    /// The run with the median rate. Panics if there is none.
    pub fn median(mut runs: Vec<Self>) -> Self {
        runs.sort_by(|a, b| a.per_cpu_second.total_cmp(&b.per_cpu_second));
        runs[runs.len() / 2]
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:>7.0} requests/CPU-s  {:>5.1} µs each  p99 {:>6.1} ms  peak {:>4.0} MB",
            self.per_cpu_second,
            1e6 / self.per_cpu_second,
            self.p99.as_secs_f64() * 1e3,
            self.peak_bytes as f64 / 1e6,
        )
    }
}

/// The user and system time of all of a process's threads.
pub fn cpu_seconds(pid: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, fields) = stat.rsplit_once(") ").context("a process's status")?;
    let ticks = fields.split(' ').skip(11).take(2).map(str::parse::<f64>);
    Ok(ticks.sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
}

/// The largest resident size that a process has had.
pub fn peak_bytes(pid: u32) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kibibytes = line.context("no peak size")?.trim_end_matches("kB").trim();
    Ok(kibibytes.parse::<u64>()? * 1024)
}
