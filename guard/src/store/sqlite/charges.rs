//! About how much of the file a record takes, and how much each payer's records take together.

use rusqlite::{Connection, Result};

use crate::{ownership::ConversationRecord, store::short_digest};

// With pages of this size, SQLite keeps a row or an index entry of up to the longest size in its
// tree. Of a longer one it keeps at least a stub there, and the rest in pages of its own.
const PAGE: usize = 1024;
const LONGEST_ROW: usize = 989;
const LONGEST_ENTRY: usize = 230;
const STUB: usize = 103;

/// The numbers and headers beside the text of a row, and of an index entry.
const IN_ROW: usize = 40;
const IN_ENTRY: usize = 14;

pub(super) fn payer_number(payer: &str) -> i64 {
    i64::from_be_bytes(short_digest(payer))
}

pub(super) fn stored(db: &Connection, payer: Option<i64>) -> Result<u64> {
    db.prepare_cached("SELECT coalesce(max(bytes), 0) FROM payers WHERE payer = ?1")?
        .query_row([payer], |row| row.get(0).map(i64::unsigned_abs))
}

/// A conversation is also charged for a row of `holders`, since no other may need that row.
pub(super) fn of_conversation(it: &ConversationRecord) -> i64 {
    let holder = it.owner.len() + it.actor.as_ref().map_or(0, String::len);
    let rest = holder + it.origin.len() + it.alias.as_ref().map_or(0, String::len);
    of_row(it.id.len() + rest, &[it.id.len(), it.owner.len(), 0]) + of_row(holder, &[holder])
}

pub(super) fn of_task(id: &str) -> i64 {
    of_row(id.len(), &[id.len(), 0, 0])
}

/// A row with this much text, and its index entries, each with that much.
fn of_row(text: usize, entries: &[usize]) -> i64 {
    let entries = (entries.iter()).map(|text| in_pages(IN_ENTRY + text, LONGEST_ENTRY));
    (in_pages(IN_ROW + text, LONGEST_ROW) + entries.sum::<usize>()) as i64
}

fn in_pages(length: usize, longest: usize) -> usize {
    match length.saturating_sub(longest).div_ceil(PAGE) {
        0 => length,
        pages => length.max(STUB + pages * PAGE),
    }
}
