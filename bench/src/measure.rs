//! The one way to time: CPU time for each operation, which other programs disturb little.

use std::fs;
use std::hint::black_box;
use std::num::{NonZeroU32, NonZeroUsize};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::time::ClockId;
use nix::unistd::Pid;

/// How long a loop of single calls runs.
pub(crate) const LOOP_TIME: Duration = Duration::from_millis(400);

/// How much to measure.
#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Plan {
    /// How many rounds to take the median of
    #[arg(long, default_value = "5")]
    rounds: NonZeroUsize,

    /// How long each round loads a server
    #[arg(long, default_value = "2")]
    pub(crate) seconds: NonZeroU32,
}

impl Plan {
    /// Each contender's median. They take turns within a round, since a machine's speed drifts.
    pub(crate) async fn medians<const N: usize>(
        self,
        mut round: impl AsyncFnMut() -> Result<[Cost; N]>,
    ) -> Result<[Cost; N]> {
        let mut rounds = Vec::new();
        for _ in 0..self.rounds.get() {
            rounds.push(round().await?);
        }
        Ok(std::array::from_fn(|contender| {
            rounds.sort_by(|a, b| a[contender].seconds.total_cmp(&b[contender].seconds));
            rounds[rounds.len() / 2][contender]
        }))
    }

    /// [`Self::medians`], for the same work on each of `inputs`.
    pub(crate) async fn medians_of<I: Copy, const N: usize>(
        self,
        inputs: [I; N],
        mut work: impl AsyncFnMut(I) -> Result<Cost>,
    ) -> Result<[Cost; N]> {
        self.medians(async || {
            let mut costs = [Cost::from_micros(0.0); N];
            for (cost, input) in costs.iter_mut().zip(inputs) {
                *cost = work(input).await?;
            }
            Ok(costs)
        })
        .await
    }
}

/// What one operation costs.
#[derive(Clone, Copy)]
pub(crate) struct Cost {
    /// Of CPU time.
    pub(crate) seconds: f64,
    /// The latency that 99 in 100 requests stayed under.
    pub(crate) p99: Option<Duration>,
    /// The largest resident size of the process.
    pub(crate) peak_bytes: Option<u64>,
}

impl Cost {
    pub(crate) fn shared(total: Duration, operations: u64) -> Self {
        Self::from_micros(total.as_secs_f64() * 1e6 / operations as f64)
    }

    pub(crate) fn from_micros(micros: f64) -> Self {
        Self {
            seconds: micros / 1e6,
            p99: None,
            peak_bytes: None,
        }
    }
}

/// Counts the CPU time of this thread or of another process.
pub(crate) struct Meter {
    clock: ClockId,
    pid: Option<u32>,
    start: Duration,
}

impl Meter {
    pub(crate) fn thread() -> Result<Self> {
        Self::start(ClockId::CLOCK_THREAD_CPUTIME_ID, None)
    }

    /// All of its threads, in user space and in the kernel.
    pub(crate) fn process(pid: u32) -> Result<Self> {
        let clock = ClockId::pid_cpu_clock_id(Pid::from_raw(pid.try_into()?))?;
        Self::start(clock, Some(pid))
    }

    /// All that a process has cost since it was started.
    pub(crate) fn lifetime(pid: u32) -> Result<Cost> {
        let start = Duration::ZERO;
        let meter = Self::process(pid)?;
        Self { start, ..meter }.stop(1)
    }

    fn start(clock: ClockId, pid: Option<u32>) -> Result<Self> {
        let start = clock.now()?.into();
        Ok(Self { clock, pid, start })
    }

    pub(crate) fn stop(self, operations: u64) -> Result<Cost> {
        let spent = Duration::from(self.clock.now()?) - self.start;
        Ok(Cost {
            peak_bytes: self.pid.map(peak_bytes).transpose()?,
            ..Cost::shared(spent, operations)
        })
    }

    /// Makes one call after another for [`LOOP_TIME`].
    pub(crate) async fn calls(self, call: impl AsyncFn() -> Result<()>) -> Result<Cost> {
        let (started, mut calls) = (Instant::now(), 0);
        while started.elapsed() < LOOP_TIME {
            call().await?;
            calls += 1;
        }
        self.stop(calls)
    }
}

/// This thread's cost for each of `inputs`.
pub(crate) fn each<I, T, E: Into<anyhow::Error>>(
    inputs: impl IntoIterator<Item = I>,
    mut work: impl FnMut(I) -> Result<T, E>,
) -> Result<Cost> {
    let (meter, mut count) = (Meter::thread()?, 0);
    for input in inputs {
        black_box(work(black_box(input)).map_err(Into::into)?);
        count += 1;
    }
    meter.stop(count)
}

/// This thread's cost for `work`, repeated until the clock's own cost is lost in the total.
pub(crate) fn repeated<T, E: Into<anyhow::Error>>(
    mut work: impl FnMut() -> Result<T, E>,
) -> Result<Cost> {
    let mut repeats = 1;
    loop {
        let cost = each(0..repeats, |_| work())?;
        if cost.seconds * f64::from(repeats) > 0.02 {
            return Ok(cost);
        }
        repeats *= 2;
    }
}

fn peak_bytes(pid: u32) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kibibytes = line.context("no peak size")?.trim_end_matches("kB").trim();
    Ok(kibibytes.parse::<u64>()? * 1024)
}
