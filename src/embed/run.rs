//! Follows a run that the library has started.

use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, ExitStatus};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use reins_audit::Reader;
use reins_control::embedding::{Report, StartFailure};
use reins_model::{Question, Record, Response};
use reins_store::{Changes, RunDir, Runs, UndoRequest, Undone};
use reins_sys::LogError;

use super::Error;

/// How soon a new record is seen. Questions arrive at once.
const LOG_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Something that happened in a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// A caller waits for [`Run::answer`].
    Question(Box<Question>),
    /// A line of the run's log.
    Record(Box<Record<'static>>),
    /// A line that `reins exec` would have printed for the user.
    Message(String),
}

/// A supervised command. Dropping this kills the run if it is still going.
pub struct Run {
    /// The command's standard input, if that is a pipe.
    pub stdin: Option<ChildStdin>,
    /// The command's standard output, if that is a pipe.
    pub stdout: Option<ChildStdout>,
    /// The command's standard error, if that is a pipe.
    pub stderr: Option<ChildStderr>,
    supervisor: Child,
    folder: RunDir,
    answerer: Answerer,
    reports: Receiver<Report>,
    log: Reader,
}

/// Answers a run's questions from any thread, while another waits for its events.
#[derive(Clone, Debug)]
pub struct Answerer {
    runs: Runs,
}

impl Run {
    pub(super) fn follow(mut supervisor: Child, reports: Receiver<Report>) -> Result<Self, Error> {
        let opened = wait_for_start(&reports).and_then(|(runs, id)| {
            let folder = runs.find(&id)?;
            Ok((folder.log()?, folder, runs))
        });
        let (log, folder, runs) = opened.inspect_err(|_| kill(&mut supervisor))?;
        Ok(Self {
            stdin: supervisor.stdin.take(),
            stdout: supervisor.stdout.take(),
            stderr: supervisor.stderr.take(),
            supervisor,
            folder,
            answerer: Answerer { runs },
            reports,
            log,
        })
    }

    /// The run's id, for `--run`.
    pub fn id(&self) -> &str {
        self.folder.id()
    }

    /// Waits for the next event. Returns `None` once the run has ended and all have been taken.
    pub fn next_event(&mut self) -> Result<Option<Event>, Error> {
        // A busy log must not keep a question waiting, so reports come first.
        let mut timeout = Duration::ZERO;
        loop {
            let report = self.reports.recv_timeout(timeout);
            let has_ended = matches!(report, Err(RecvTimeoutError::Disconnected));
            if let Some(event) = report.ok().and_then(event_of) {
                return Ok(Some(event));
            }
            if let Some((record, _)) = self.log.next_record()? {
                return Ok(Some(Event::Record(Box::new(record))));
            }
            if has_ended {
                return Ok(None);
            }
            timeout = LOG_POLL_INTERVAL;
        }
    }

    /// Answers one of the run's questions.
    pub fn answer(&self, question: &Question, response: Response) -> Result<(), Error> {
        self.answerer.answer(question, response)
    }

    /// A handle for answering from another thread.
    pub fn answerer(&self) -> Answerer {
        self.answerer.clone()
    }

    /// Closes the command's input and waits for the run to end. The status is that of `reins exec`.
    pub fn wait(&mut self) -> Result<ExitStatus, Error> {
        self.stdin = None;
        Ok(self.supervisor.wait()?)
    }

    /// Asks the command to end, and kills it if it has not done so after a few seconds.
    pub fn stop(&mut self) -> Result<ExitStatus, Error> {
        reins_control::stop(&self.folder)?;
        self.wait()
    }

    /// What the run has changed, to show, undo or apply.
    pub fn changes(&self) -> Result<Changes, Error> {
        Ok(self.folder.changes()?)
    }

    /// Takes back all that the run has changed.
    pub fn undo(&self) -> Result<Undone, Error> {
        let _pause = reins_control::pause(&self.folder)?;
        Ok(self.changes()?.undo(&UndoRequest::default())?)
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        kill(&mut self.supervisor);
    }
}

impl Answerer {
    /// Answers a question.
    pub fn answer(&self, question: &Question, mut response: Response) -> Result<(), Error> {
        if response.from.is_empty() {
            response = response.given_at("the embedding program");
        }
        let Err(error) = reins_control::respond(&self.runs, &question.id, response) else {
            return Ok(());
        };
        let open = reins_control::questions(&self.runs.live());
        if open.iter().any(|open| open.id == question.id) {
            Err(error.into())
        } else {
            Err(Error::NotOpen(question.id.clone()))
        }
    }
}

/// Returns the state folder and the run's id.
fn wait_for_start(reports: &Receiver<Report>) -> Result<(Runs, String), Error> {
    let mut runs = None;
    for report in reports {
        match (report, &runs) {
            (Report::StateFolder(folder), _) => runs = Some(Runs::new(folder.into())),
            (Report::Started(id), Some(runs)) => return Ok((runs.clone(), id)),
            (Report::Failed(failure, message), _) => return Err(Error::Start { failure, message }),
            _ => {}
        }
    }
    let message = "reins ended before the command began".into();
    Err(Error::Start { failure: StartFailure::Setup, message })
}

fn event_of(report: Report) -> Option<Event> {
    match report {
        Report::Question(question) => Some(Event::Question(question)),
        Report::Message(line) | Report::Failed(_, line) => Some(Event::Message(line)),
        _ => None,
    }
}

/// The run's monitor then ends the command and all that it started.
fn kill(supervisor: &mut Child) {
    supervisor.kill().log_error("kill the supervisor");
    supervisor.wait().log_error("wait for the supervisor");
}
