//! What the page can ask for. docs/dashboard.md lists the routes.

use hyper::{Method, StatusCode};
use jiff::Timestamp;
use parking_lot::Mutex;
use reins_model::Response;
use reins_store::{ChangesKind, FileDetail, RunDir, Runs, SessionKind};
use serde::{Deserialize, Serialize};

use super::board::{Board, QuestionGroup, RunSummary};
use super::overview::Overviews;
use super::reply::{Failure, Reply, Result};
use super::request::{PathKey, Query, parse_body};
use super::restore::{self, StageCheck};
use super::{files, patch, timeline};

/// The story shows no more files of a prompt than this.
const MAX_COUNTED_FILES: usize = 6;
/// The last segments of the routes that take a POST. All others take a GET.
const POSTED: [&str; 7] = ["answer", "apply", "discard", "preview", "stop", "undo", "updates"];

pub fn check_method(method: &Method, path: &str) -> Result<()> {
    let last_segment = path.rsplit('/').next().unwrap_or_default();
    let expected = if POSTED.contains(&last_segment) { Method::POST } else { Method::GET };
    if method == expected {
        return Ok(());
    }
    Err(Failure::new(StatusCode::METHOD_NOT_ALLOWED, format!("{path} takes a {expected}")))
}

pub struct Api {
    runs: Runs,
    pub board: Mutex<Board>,
    overviews: Overviews,
    stage_check: StageCheck,
}

#[derive(Deserialize)]
struct AnswerBody {
    id: String,
    decision: Response,
}

#[derive(Serialize)]
struct Questions {
    /// A phone's clock may differ from this machine's.
    now: Timestamp,
    groups: Vec<QuestionGroup>,
}

#[derive(Serialize)]
struct RunDetails {
    #[serde(flatten)]
    summary: RunSummary,
    is_collected: bool,
    can_redo: bool,
    /// What became of a stage that the run no longer has.
    stage_outcome: Option<&'static str>,
}

#[derive(Serialize)]
struct LogState {
    intact: bool,
    /// Whether it is intact and has the record of the run's end.
    finished: bool,
    detail: String,
}

impl Api {
    pub fn new(runs: Runs, stage_check: StageCheck) -> Self {
        Self {
            board: Mutex::new(Board::new(runs.clone())),
            runs,
            overviews: Overviews::default(),
            stage_check,
        }
    }

    pub fn call(&self, path: &str, query: &Query, body: &[u8]) -> Result<Reply> {
        let route = Vec::from_iter(path.split('/').skip(1));
        match route[..] {
            ["api", "questions"] => Reply::json(&self.questions()),
            ["api", "answer"] => Reply::json(&self.answer(parse_body(body)?)?),
            ["api", "runs"] => Reply::json(&self.board.lock().list(query)?),
            ["api", "runs", id, ref rest @ ..] => {
                let run = self.runs.find(id)?;
                self.call_on_run(&run, rest, query, body)
            }
            _ => Err(no_such_route()),
        }
    }

    fn call_on_run(
        &self,
        run: &RunDir,
        route: &[&str],
        query: &Query,
        body: &[u8],
    ) -> Result<Reply> {
        let overviews = &self.overviews;
        let key = |text: &str| text.parse::<PathKey>().map_err(Failure::bad_request);
        match *route {
            [] => Reply::json(&self.details(run)),
            ["story"] => {
                let mut prompts = self.runs.prompts_of(run);
                prompts.fill(FileDetail::Lines(MAX_COUNTED_FILES));
                Reply::json(&prompts.turns)
            }
            ["verify"] => Reply::json(&self.verify(run)?),
            ["stop"] => Reply::json(&reins_control::stop(run)?),

            ["totals"] => overviews.with(run, |overview| Reply::json(&overview.totals)),
            ["hosts"] => overviews.with(run, |overview| Reply::json(&overview.hosts(query)?)),
            ["processes"] => {
                overviews.with(run, |overview| Reply::json(&overview.processes.tree(query)?))
            }
            ["records"] => {
                overviews.with(run, |overview| Reply::json(&timeline::read(run, overview, query)?))
            }

            ["files"] => Reply::json(&files::list(run, query)?),
            ["patch", file] => Reply::json(&patch::read(run, key(file)?, query)?),
            ["undo", "preview"] => Reply::json(&restore::preview_undo(run, parse_body(body)?)?),
            ["undo"] => Reply::json(&restore::undo(run, parse_body(body)?)?),
            ["apply", "preview"] => {
                Reply::json(&restore::preview_apply(run, parse_body(body)?, self.stage_check)?)
            }
            ["apply"] => Reply::json(&restore::apply(run, parse_body(body)?)?),
            ["discard"] => Reply::json(&run.discard_stage()?),
            _ => Err(no_such_route()),
        }
    }

    fn questions(&self) -> Questions {
        let mut board = self.board.lock();
        board.refresh();
        Questions { now: Timestamp::now(), groups: board.question_groups() }
    }

    fn answer(&self, body: AnswerBody) -> Result<()> {
        let mut response = body.decision.given_at("the dashboard");
        let message = response.message.take().unwrap_or_default();
        let Err(error) =
            reins_control::respond(&self.runs, &body.id, response.with_message(&message))
        else {
            return Ok(());
        };
        let is_open =
            reins_control::questions(&self.runs.live()).iter().any(|open| open.id == body.id);
        Err(Failure::new(if is_open { StatusCode::CONFLICT } else { StatusCode::GONE }, error))
    }

    fn details(&self, run: &RunDir) -> RunDetails {
        let summary = self.board.lock().summary(run);
        // A damaged stage must not hide the run, or the button that discards it.
        let changes = run.changes().ok();
        let sessions =
            changes.as_ref().and_then(|changes| changes.sessions().ok()).unwrap_or_default();
        let has_applied = sessions.iter().any(|session| session.kind == SessionKind::Apply);
        let has_left_stage = run.was_staged() && !run.stage_folder().exists();
        RunDetails {
            summary,
            is_collected: changes.is_some_and(|changes| changes.kind() == ChangesKind::Collected),
            can_redo: sessions.iter().any(|session| session.is_standing),
            stage_outcome: has_left_stage.then_some(if has_applied {
                "applied"
            } else {
                "not applied"
            }),
        }
    }

    fn verify(&self, run: &RunDir) -> Result<LogState> {
        let key = self.runs.public_key()?;
        Ok(match run.verify_log(&key) {
            Ok(log) => LogState {
                intact: true,
                finished: log.is_finished,
                detail: format!("{} of {} records are signed", log.signed, log.records),
            },
            Err(detail) => LogState { intact: false, finished: false, detail },
        })
    }
}

fn no_such_route() -> Failure {
    Failure::not_found("There is no such page.")
}
