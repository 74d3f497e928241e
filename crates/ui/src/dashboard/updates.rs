//! Tells the page that something has changed, by completing a request that it keeps open.
//!
//! Unlike a stream of events, that passes through any tunnel or proxy without being buffered.

use std::sync::Arc;
use std::time::{Duration, Instant};

use reins_store::Stamp;
use serde::{Deserialize, Serialize};

use super::reply::Result;
use super::request::PathKey;
use super::routes::Api;

const CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// Proxies commonly give up on a request after 30 seconds.
const MAX_WAIT: Duration = Duration::from_secs(25);

/// What a page shows.
#[derive(Deserialize)]
pub struct Subscription {
    /// The previous reply.
    seen: Option<Revisions>,
    run: Option<String>,
    /// A file that a run keeps open changes with no new record, and so does one that a person edits.
    #[serde(default)]
    files: Vec<PathKey>,
}

/// For each thing that the page loads, a value that changes when that does.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Revisions {
    runs: u64,
    questions: u64,
    log: Option<Stamp>,
    changes: Option<Stamp>,
    files: Option<Stamp>,
}

pub async fn wait(api: Arc<Api>, subscription: Subscription) -> Result<Revisions> {
    let subscription = Arc::new(subscription);
    let started = Instant::now();
    loop {
        let check = {
            let api = api.clone();
            let subscription = subscription.clone();
            move || revisions(&api, &subscription)
        };
        let now = tokio::task::spawn_blocking(check).await?;
        if subscription.seen.as_ref() != Some(&now) || started.elapsed() > MAX_WAIT {
            return Ok(now);
        }
        tokio::time::sleep(CHECK_INTERVAL).await;
    }
}

fn revisions(api: &Api, subscription: &Subscription) -> Revisions {
    let mut board = api.board.lock();
    board.refresh();
    let run = subscription.run.as_deref().and_then(|id| board.run(id));
    let files = Vec::from_iter(subscription.files.iter().map(|key| key.0.clone()));
    Revisions {
        runs: board.runs_revision + api.outcomes.revision(),
        questions: board.questions_revision,
        log: run.as_ref().map(|run| run.log_stamp()),
        changes: run.as_ref().map(|run| run.changes_stamp()),
        files: run.as_ref().map(|run| run.files_stamp(files)),
    }
}
