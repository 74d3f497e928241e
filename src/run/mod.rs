//! One supervised run, from its policy to its summary.

mod setup;
mod warden;

use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use reins_audit::{Destination, Exporter, Log, Run, Store, WriteLog};
use reins_history::{Committer, Stage};
use reins_policy::{Options, Places, Policy, Zone, join_words};
use reins_review::{Drawing, Prompt, control};
use reins_store::{NewRun, Runs};
use reins_supervisor::{Backend, Ending, Launch, Overlay, Update};
use rustix::io::Errno;
pub use setup::Caps;
use setup::{Removed, Surroundings};
pub use warden::OnAsk;
use warden::{Asker, Warden};

use crate::output::say;

const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;
const EXPORT_PATIENCE: Duration = Duration::from_secs(2);

/// What `reins exec` was asked to do.
pub struct Request {
    pub policy: Options,
    pub on_ask: Option<OnAsk>,
    pub ask_timeout: Duration,
    /// `None` to choose one.
    pub backend: Option<Backend>,
    pub kernel_reads: bool,
    pub isolate: bool,
    pub stage: bool,
    /// The run whose stage this one takes over.
    pub resume: Option<String>,
    pub caps: Caps,
    pub passed_variables: Vec<String>,
    pub clean_environment: bool,
    pub quiet: bool,
}

/// Returns the status to exit with. An error means that the command never started.
pub fn supervise(request: &Request, on_start: &dyn Fn(&Run)) -> Result<u8> {
    let places = Places::find()?;
    let policy = Arc::new(request.policy.load(&places)?);
    let (settings, command) = (&policy.settings, &request.policy.command);
    let write_log = settings.log_file.as_deref().map(open_write_log).transpose()?;
    let destinations = settings
        .export
        .iter()
        .map(|text| text.parse::<Destination>().map_err(|cause| anyhow!(cause)));
    let destinations = destinations.collect::<Result<Vec<_>>>()?;
    let Surroundings {
        host,
        backend,
        environment,
        withheld,
        network,
        readable,
        mut view,
        mut warnings,
        temporary: _temporary,
    } = Surroundings::prepare(request, &policy, &places)?;

    let (store, command_line) =
        (Store { root: places.state.clone() }, command_line(&policy, command));
    let runs = Runs::from(store.clone());
    let mut new = NewRun::new(&places.current, &command_line, policy.profile.name);
    new.workspace = settings.workspace.as_deref();
    new.retention = settings.into();
    let created = runs.create(&new);
    let (run, lifeline) = created.context("cannot make the run's folder")?;
    let unstarted = Removed(run.folder.clone());
    let mut stage = request
        .stage
        .then(|| setup::stage(&policy, &store, &run, request.resume.as_deref()))
        .transpose()?;
    stage.iter().for_each(|stage| view.get_or_insert_default().staged = stage.layers());
    let committer = (settings.git_commit && stage.is_none())
        .then(|| committer(&policy, &run))
        .transpose()
        .context("git_commit")?;
    let traps_writes = write_log.is_some()
        || settings.max_writes_per_minute.is_some()
        || settings.max_bytes_per_minute.is_some();
    let launch = Launch {
        host,
        backend,
        view: view.clone(),
        command: command.clone(),
        environment,
        readable,
        traps_writes,
        lifeline: lifeline.try_clone()?,
    };
    let started = launch.start()?;
    let _group = request
        .caps
        .apply(&run.info.id, started.tree.command, &mut warnings)
        .context("cannot set the caps")?;

    let (log, tree) =
        (Log::create(&store, &run).context("cannot start the run's log")?, started.tree.clone());
    let asker = Asker::new(request, &places, &run, &policy, tree.clone(), started.has_terminal())?;
    control::serve(&run, asker.desk.clone()).context("cannot open the control socket")?;
    let mut prompt = TerminalPrompt(Prompt::new(asker.desk.clone()));
    let parts = warden::Parts {
        policy: policy.clone(),
        log,
        asker,
        write_log,
        committer,
        network,
        traps_writes,
        tree,
        view: view.unwrap_or_default(),
    };
    let warden = Warden::start(parts, &run)?;
    if request.kernel_reads && !request.isolate {
        warden.watch_secrets()?;
    }
    request.caps.keep_time(&warden)?;
    let exporters = destinations
        .into_iter()
        .map(|destination| Exporter::start(&run, destination))
        .collect::<Result<Vec<_>, _>>()?;
    stage
        .iter_mut()
        .try_for_each(|stage| stage.move_to(run.folder.join(Stage::FOLDER)))
        .context("cannot take over the stage")?;
    std::mem::forget(unstarted);

    on_start(&run);
    warnings.iter().for_each(say);
    if !request.quiet {
        advise(&policy, command, &withheld);
    }
    let status = exit_status(started.serve(warden.clone(), &mut prompt)?, &command_line);

    let summary = warden.finish(status, &run);
    control::close(&run);
    for error in exporters.into_iter().filter_map(|exporter| exporter.finish(EXPORT_PATIENCE).err())
    {
        say(format!("some records were not exported: {error}"));
    }
    summary.iter().filter(|_| !request.quiet).for_each(say);
    runs.collect_if_due(settings.into());
    Ok(status)
}

fn advise(policy: &Policy, command: &[OsString], withheld: &[String]) {
    policy.profile.advice(command).into_iter().for_each(say);
    if !withheld.is_empty() {
        say(format!("withheld {}; pass one on with --env NAME", withheld.join(", ")));
    }
}

fn exit_status(ending: Ending, command_line: &str) -> u8 {
    match ending {
        Ending::Exited(status) => status as u8,
        Ending::Killed(signal) => 128 + signal as u8,
        Ending::NeverRan(errno) => {
            say(format!("cannot run {command_line}: {errno}"));
            if errno == Errno::NOENT { NOT_FOUND } else { CANNOT_EXECUTE }
        }
    }
}

/// A command as records and questions show it.
fn command_line(policy: &Policy, argv: &[OsString]) -> String {
    const LONGEST: usize = 16 << 10;
    let line = join_words(argv.iter().map(|word| word.to_string_lossy()));
    reins_audit::text::shortened(&policy.redact(&line), LONGEST).into_owned()
}

fn open_write_log(path: &Path) -> Result<WriteLog> {
    WriteLog::open(path).map_err(|cause| {
        let (quoted, user) = (join_words([path.to_string_lossy()]), rustix::process::geteuid().as_raw());
        anyhow!("cannot open log_file {}: {cause}; create it with: sudo install -D -m 640 -o {user} /dev/null {quoted}", path.display())
    })
}

/// Finds a program that reins will run unsupervised, somewhere that the run cannot change.
fn installed_program(policy: &Policy, name: &str) -> Option<PathBuf> {
    let search = std::env::var_os("PATH").unwrap_or_default();
    let found =
        std::env::split_paths(&search).filter_map(|folder| folder.join(name).canonicalize().ok());
    found.into_iter().find(|program| program.is_file() && policy.zone(program) == Zone::Outside)
}

/// Makes commits in the repository of the run's workspace.
pub fn committer(policy: &Policy, run: &Run) -> Result<Committer> {
    let workspace = policy.settings.workspace.as_deref().context("this run has no workspace")?;
    let git = installed_program(policy, "git").context("git is not installed")?;
    Ok(Committer::new(git, workspace, run.folder.join("git"), &run.info.id)?)
}

/// Joins the prompt to the relay, neither of which knows the other.
struct TerminalPrompt(Prompt);

fn to_update(Drawing { draw, pass_on, again_in }: Drawing) -> Update {
    Update { draw, pass_on, again_in }
}

impl Overlay for TerminalPrompt {
    fn waker(&self) -> BorrowedFd<'_> {
        self.0.desk().waker()
    }

    fn is_showing(&self) -> bool {
        self.0.is_showing()
    }

    fn saw_output(&mut self, bytes: &[u8]) {
        self.0.saw_output(bytes);
    }

    fn update(&mut self, typed: &[u8], size: (u16, u16)) -> Update {
        to_update(self.0.update(typed, size))
    }

    fn withdraw(&mut self) -> Update {
        to_update(self.0.withdraw())
    }
}
