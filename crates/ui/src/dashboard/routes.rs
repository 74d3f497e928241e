//! What the page can ask for. docs/dashboard.md lists the routes.

use std::collections::BTreeMap;

use hyper::{Method, StatusCode};
use jiff::Timestamp;
use parking_lot::Mutex;
use reins_model::Response;
use reins_store::{FileDetail, RunDir, Runs, Turn};
use serde::{Deserialize, Serialize};

use super::board::{Board, ExpiredQuestion, QuestionGroup, RunSummary};
use super::outcomes::Outcomes;
use super::overview::Overviews;
use super::reply::{Failure, Reply, Result};
use super::request::{Page, PathKey, Query, parse_body};
use super::restore::{self, StageCheck};
use super::{files, patch, timeline};

/// The story shows no more files of a prompt than this.
const MAX_COUNTED_FILES: usize = 6;
const DEFAULT_PROMPTS: usize = 50;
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
    pub outcomes: Outcomes,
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
    expired: Vec<ExpiredQuestion>,
}

#[derive(Serialize)]
struct RunDetails {
    #[serde(flatten)]
    summary: RunSummary,
    is_collected: bool,
    can_redo: bool,
}

#[derive(Serialize)]
struct PromptList {
    /// Oldest first.
    turns: Vec<Turn>,
    /// The runs that they are of, by id.
    runs: BTreeMap<String, RunSummary>,
    /// Whether the limit has left any out.
    has_earlier: bool,
    /// Sentences about what may be missing.
    damage: Vec<String>,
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
            outcomes: Outcomes::default(),
            overviews: Overviews::default(),
            stage_check,
        }
    }

    pub fn call(&self, path: &str, query: &Query, body: &[u8]) -> Result<Reply> {
        let route = Vec::from_iter(path.split('/').skip(1));
        match route[..] {
            ["api", "questions"] => Reply::json(&self.questions()),
            ["api", "answer"] => Reply::json(&self.answer(parse_body(body)?)?),
            ["api", "runs"] => Reply::json(&self.list(query)?),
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
            ["prompts"] => Reply::json(&self.prompts(run, query)?),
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
            ["discard", "preview"] => Reply::json(&restore::preview_discard(run)?),
            ["discard"] if body.is_empty() => Reply::json(&run.discard_stage()?),
            ["discard"] => Reply::json(&restore::discard(run, parse_body(body)?)?),
            _ => Err(no_such_route()),
        }
    }

    fn questions(&self) -> Questions {
        let mut board = self.board.lock();
        board.refresh();
        Questions {
            now: Timestamp::now(),
            groups: board.question_groups(),
            expired: board.expired_questions(),
        }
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

    fn list(&self, query: &Query) -> Result<Page<RunSummary>> {
        let page = self.board.lock().list(query)?;
        Ok(page.map(|mut summary| {
            // The list is loaded at each command of a live run, too often to read its journal.
            if !summary.run.is_live() {
                summary.outcome = self.outcomes.of(&summary.run);
            }
            summary
        }))
    }

    fn summary(&self, run: &RunDir) -> RunSummary {
        let mut summary = self.board.lock().summary(run);
        summary.outcome = self.outcomes.of(run);
        summary
    }

    fn details(&self, run: &RunDir) -> RunDetails {
        let summary = self.summary(run);
        RunDetails {
            is_collected: summary.outcome.is_collected,
            can_redo: summary.outcome.taken_back.is_some(),
            summary,
        }
    }

    fn prompts(&self, run: &RunDir, query: &Query) -> Result<PromptList> {
        let mut prompts = match query.text("of") {
            "" | "run" => self.runs.prompts_of(run),
            "repository" => self.runs.prompts_beside(run),
            other => {
                return Err(Failure::bad_request(format!("`{other}` is not run or repository")));
            }
        };
        let earlier = prompts.retain_latest(query.value("limit")?.unwrap_or(DEFAULT_PROMPTS));
        prompts.fill(FileDetail::Lines(MAX_COUNTED_FILES));
        let mut runs = BTreeMap::new();
        for turn in &prompts.turns {
            runs.entry(turn.run.clone()).or_insert_with(|| self.summary(prompts.run_of(turn)));
        }
        Ok(PromptList {
            turns: prompts.turns,
            runs,
            has_earlier: !earlier.is_empty(),
            damage: prompts.damage,
        })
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
