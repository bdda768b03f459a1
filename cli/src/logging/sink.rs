//! Standard error, with one write for all the requests that are served together.
//!
//! A line is written before the code that logged it goes on, or before its [`written_first`] ends.
//! No queue stands between, so whatever happens to the process afterwards loses no line.

use std::cell::Cell;
use std::io::{self, Write};

use parking_lot::Mutex;

static UNWRITTEN: Mutex<Unwritten> = Mutex::new(Unwritten {
    lines: Vec::new(),
    failed_writes: 0,
});

tokio::task_local! {
    /// How many writes had failed when this work first logged.
    static FIRST_LINE: Cell<Option<u64>>;
}

struct Unwritten {
    lines: Vec<u8>,
    failed_writes: u64,
}

impl Unwritten {
    fn write(&mut self) {
        if matches!(self.lines[..], [] | [b'\n']) {
            return;
        }
        let written = io::stderr().write_all(&self.lines);
        self.lines.clear();
        if written.is_err() {
            self.failed_writes += 1;
            // The write may have ended in mid-line, and the next line must not join that one.
            self.lines.push(b'\n');
        }
    }
}

/// Takes one whole line for each write.
pub(super) struct Sink;

impl Write for Sink {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut unwritten = UNWRITTEN.lock();
        unwritten.lines.extend_from_slice(line);
        let failed = Some(unwritten.failed_writes);
        let held = FIRST_LINE.try_with(|first| first.set(first.get().or(failed)));
        if held.is_err() {
            unwritten.write();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The outcome of `work`, once all that it logged is written. `None` if a line may be lost.
pub(crate) async fn written_first<T>(work: impl Future<Output = T>) -> Option<T> {
    let held = Held;
    let logging = async { (work.await, FIRST_LINE.with(Cell::get)) };
    let (outcome, failed_before) = FIRST_LINE.scope(Cell::new(None), logging).await;
    let Some(failed_before) = failed_before else {
        return Some(outcome);
    };
    // Lets every request that is ready to run add its line.
    tokio::task::yield_now().await;
    drop(held);
    (UNWRITTEN.lock().failed_writes == failed_before).then_some(outcome)
}

/// Writes on drop, so that work which is cancelled leaves no line behind.
struct Held;

impl Drop for Held {
    fn drop(&mut self) {
        UNWRITTEN.lock().write();
    }
}
