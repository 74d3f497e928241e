//! What the page asks for. No call reads a whole log at once, however long the run.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use hyper::Method;
use parking_lot::Mutex;
use reins_audit::{PublicKey, Reader, RecordKind, Run, Store, text};
use reins_policy::Verdict;
use reins_store::{ChangesKind, Moment, RecordFilter, RunDir, Runs, UndoRequest};
use serde::Deserialize;
use serde_json::{Value, json};

use super::overview::Overview;
use crate::{Decision, Question, control};

/// How long one call may spend reading a log.
pub const BUDGET: Duration = Duration::from_millis(150);
const PAGE: usize = 200;
const MOST_RUNS: usize = 200;
const MOST_CHANGES: usize = 1000;
const MOST_OVERVIEWS: usize = 16;

type Query = HashMap<String, String>;

pub struct Api {
    store: Store,
    overviews: Mutex<HashMap<String, Overview>>,
}

#[derive(Deserialize)]
struct Answering {
    id: String,
    decision: Decision,
}

#[derive(Deserialize)]
struct Undoing {
    /// As `changes` gave them. With none, the whole run.
    keys: Vec<String>,
}

/// A path as text that loses no byte.
fn key_of(path: &Path) -> String {
    hex::encode(path.as_os_str().as_encoded_bytes())
}

fn path_of(key: &str) -> io::Result<PathBuf> {
    hex::decode(key)
        .map(|bytes| {
            <std::ffi::OsString as std::os::unix::ffi::OsStringExt>::from_vec(bytes).into()
        })
        .map_err(io::Error::other)
}

impl Api {
    pub fn new(store: Store) -> Self {
        Self { store, overviews: Mutex::default() }
    }

    /// `None` for a route that does not exist.
    pub fn call(
        &self,
        method: &Method,
        path: &str,
        query: &Query,
        body: &[u8],
    ) -> io::Result<Option<Value>> {
        let route: Vec<_> = path.split('/').skip(1).collect();
        Ok(Some(match (method.as_str(), &route[..]) {
            ("GET", ["api", "state"]) => {
                let runs: Vec<_> =
                    self.store.runs().iter().rev().take(MOST_RUNS).map(Run::to_json).collect();
                json!({"runs": runs, "questions": Question::group(control::questions(&self.store.live_runs()))})
            }
            ("POST", ["api", "answer"]) => {
                let Answering { id, decision } = serde_json::from_slice(body)?;
                json!(control::answer(
                    &self.store,
                    &id,
                    Decision { from: "the dashboard".into(), ..decision }
                )?)
            }
            ("GET", ["api", "runs", id, "overview"]) => self.overview(&self.find(id)?)?,
            ("GET", ["api", "runs", id, "records"]) => records(&self.find(id)?, query)?,
            ("GET", ["api", "runs", id, "changes"]) => changes(&self.find(id)?)?,
            ("GET", ["api", "runs", id, "diff", key]) => diff(&self.find(id)?, &path_of(key)?)?,
            ("POST", ["api", "runs", id, "undo"]) => {
                undo(&self.find(id)?, &serde_json::from_slice(body)?)?
            }
            ("GET", ["api", "runs", id, "verify"]) => self.verify(&self.find(id)?)?,
            _ => return Ok(None),
        }))
    }

    fn find(&self, id: &str) -> io::Result<RunDir> {
        Ok(Runs::from(self.store.clone()).find(id)?)
    }

    fn overview(&self, run: &RunDir) -> io::Result<Value> {
        let mut overviews = self.overviews.lock();
        if overviews.len() > MOST_OVERVIEWS {
            overviews.retain(|id, _| *id == run.info.id);
        }
        let overview = overviews.entry(run.info.id.clone()).or_default();
        overview.catch_up(run)?;
        Ok(json!(overview))
    }

    fn verify(&self, run: &RunDir) -> io::Result<Value> {
        Ok(match reins_audit::verify(&run.folder, &PublicKey::read(&self.store.public_key())?) {
            Ok(log) if log.run == run.info.id => {
                json!({"intact": true, "detail": format!("{} of {} records are signed", log.signed, log.records)})
            }
            Ok(log) => {
                json!({"intact": false, "detail": format!("it is the log of run {}", log.run)})
            }
            Err(alteration) => json!({"intact": false, "detail": alteration.to_string()}),
        })
    }
}

/// Matching records, newest first, from before an offset. `before` in the reply goes on from there.
fn records(run: &RunDir, query: &Query) -> io::Result<Value> {
    let wanted = |name: &str| query.get(name).map_or("", String::as_str);
    let mut filter = RecordFilter::default();
    filter.only_refusals = wanted("verdict") == "refused";
    filter.verdicts = vec![Verdict::Allow, Verdict::Ask, Verdict::Deny];
    filter.verdicts.retain(|verdict| verdict.as_str() == wanted("verdict"));
    filter.actions = vec![wanted("action").to_owned()];
    filter.actions.retain(|action| !action.is_empty());
    filter.text = wanted("text").to_owned();
    let fits = |record: &reins_audit::Record<'_>| {
        record.kind() != RecordKind::Checkpoint && filter.accepts(record)
    };
    let (mut reader, started) = (Reader::open(run)?, Instant::now());
    let (mut before, mut found) = (wanted("before").parse().unwrap_or(u64::MAX), Vec::new());
    while before > 0 && found.len() < PAGE && started.elapsed() < BUDGET {
        let block = reader.block_before(before)?;
        found.extend(block.1.into_iter().rev().filter(fits));
        before = block.0;
    }
    Ok(json!({"records": found, "before": before}))
}

fn changes(run: &RunDir) -> io::Result<Value> {
    let changes = run.changes()?;
    let is_staged = changes.kind() == ChangesKind::Staged;
    let differences = changes.differences(Moment::Start, &[])?;
    let files: Vec<_> = differences
        .iter()
        .filter(|difference| !difference.is_directory() && !difference.is_gits_own())
        .collect();
    let listed = files.iter().take(MOST_CHANGES).map(|file| {
        json!({"path": text::of_path(&file.path), "key": key_of(&file.path), "outcome": format!("{:?}", file.outcome).to_lowercase(), "conflict": file.is_conflict})
    });
    Ok(
        json!({"files": listed.collect::<Vec<_>>(), "total": files.len(), "others": differences.len() - files.len(), "staged": is_staged}),
    )
}

fn diff(run: &RunDir, path: &Path) -> io::Result<Value> {
    let changes = run.changes()?;
    let differences = changes.differences(Moment::Start, &[path.to_owned()])?;
    let diff = differences
        .iter()
        .find(|difference| difference.path == path)
        .map(|difference| changes.diff(difference))
        .transpose()?
        .unwrap_or_default();
    Ok(
        json!({"hunks": text::shortened(&text::shown_lines(&diff.hunks), 200_000), "obstacle": diff.obstacle}),
    )
}

fn undo(run: &RunDir, request: &Undoing) -> io::Result<Value> {
    let mut undo = UndoRequest::default();
    undo.paths = request.keys.iter().map(|key| path_of(key)).collect::<io::Result<_>>()?;
    let undone = run.changes()?.undo(&undo)?;
    let left: Vec<_> =
        undone.left.iter().map(|(path, why)| format!("{}: {why}", text::of_path(path))).collect();
    Ok(json!({"restored": undone.restored.len(), "left": left}))
}
