//! The thread that keeps a feed in step with a folder.

use std::collections::HashSet;
use std::thread;
use std::time::Duration;

use super::folder::{Folder, Listing};
use crate::Feed;

const POLL_INTERVAL: Duration = Duration::from_millis(400);
const SETTLE_INTERVAL: Duration = Duration::from_millis(100);
const SETTLE_ATTEMPTS: usize = 5;

/// Runs until the feed's last `Manifests` handle is dropped.
pub(crate) fn follow(mut folder: Folder, mut listing: Listing, feed: &Feed) {
    let mut logged = HashSet::new();
    while feed.is_open() {
        thread::sleep(POLL_INTERVAL);
        listing = settled(&folder, listing);
        let mut errors = HashSet::new();
        let changed = folder.update(&listing, |error| {
            errors.insert(error.to_string());
        });
        for error in errors.difference(&logged) {
            tracing::error!(error, "a manifest file keeps its last good state");
        }
        logged = errors;
        if changed {
            feed.replace(folder.resources());
            tracing::info!("manifests reloaded");
        }
    }
}

/// Waits for writers to pause: half a file may parse, and lack the policy in its other half.
fn settled(folder: &Folder, mut previous: Listing) -> Listing {
    for _ in 0..SETTLE_ATTEMPTS {
        let listing = folder.list();
        if listing == previous {
            break;
        }
        previous = listing;
        thread::sleep(SETTLE_INTERVAL);
    }
    previous
}
