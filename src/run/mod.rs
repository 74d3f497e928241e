//! One supervised run, from its policy to its summary.

mod asking;
mod commits;
mod disk_guard;
mod gate;
mod inherited;
mod kernel_reads;
mod notifying;
mod own_settings;
mod permit;
mod restore_points;
mod retention;
mod tally;
mod throttle;
mod versions;
mod warden;

use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
pub use asking::OnAsk;
use reins_audit::{Destination, Exporter, Log, Run, Store, WriteLog};
use reins_history::Committer;
use reins_policy::{Options, Places, Policy, Zone, join_words};
use reins_review::{Drawing, Prompt, control};
use reins_supervisor::{Ending, Launch, Overlay, Update};
pub use retention::{Collected, collect, is_collected};
use rustix::io::Errno;
use warden::Warden;

use crate::output::say;

const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;
const EXPORT_PATIENCE: Duration = Duration::from_secs(2);

/// What `reins exec` was asked to do.
pub struct Request {
    pub policy: Options,
    pub on_ask: Option<OnAsk>,
    pub ask_timeout: Duration,
    pub kernel_reads: bool,
    pub passed_variables: Vec<String>,
    pub clean_environment: bool,
    pub quiet: bool,
}

/// Returns the status to exit with. An error means that the command never started.
pub fn supervise(request: &Request) -> Result<u8> {
    let places = Places::find()?;
    let policy = Arc::new(request.policy.load(&places)?);
    let (settings, command) = (&policy.settings, &request.policy.command);
    let write_log = settings.log_file.as_deref().map(open_write_log).transpose()?;
    let destinations: Vec<Destination> = settings
        .export
        .iter()
        .map(|text| text.parse())
        .collect::<Result<_, _>>()
        .map_err(|cause: String| anyhow!(cause))?;
    let (mut environment, withheld) = policy.withhold(
        std::env::vars_os().collect(),
        &request.passed_variables,
        request.clean_environment,
    );

    let bundle = Removed(
        std::env::temp_dir().join(format!("reins-{}.crt", reins_audit::random_hex::<6>()?)),
    );
    let network = reins_net::Setup::new(&policy, &mut environment, &bundle.0)?;

    let spare_temp = Removed(bundle.0.with_extension("tmp"));
    let mut warnings = policy.notices.clone();
    let readable = request.kernel_reads.then(|| {
        kernel_reads::prepare(&policy, &places, &spare_temp.0, &mut environment, &mut warnings)
    });
    warnings.extend(inherited::withhold_descriptors(&policy)?);

    let store = Store { root: places.state.clone() };
    let command_line = command_line(&policy, command);
    let (run, lifeline) = store
        .create_run(
            settings.workspace.as_deref(),
            &places.current,
            &command_line,
            policy.profile.name,
        )
        .context("cannot make the run's folder")?;
    let unstarted = Removed(run.folder.clone());
    let committer =
        settings.git_commit.then(|| committer(&policy, &run)).transpose().context("git_commit")?;
    let traps_writes = write_log.is_some()
        || settings.max_writes_per_minute.is_some()
        || settings.max_bytes_per_minute.is_some();
    let started = Launch {
        command: command.clone(),
        environment,
        readable,
        traps_writes,
        lifeline: lifeline.try_clone()?,
    }
    .start()?;

    let log = Log::create(&store, &run).context("cannot start the run's log")?;
    let asker = asking::Asker::new(
        request,
        &places,
        &run,
        &policy,
        started.tree.clone(),
        started.has_terminal(),
    )?;
    control::serve(&run, asker.desk.clone()).context("cannot open the control socket")?;
    let mut prompt = TerminalPrompt(Prompt::new(asker.desk.clone()));
    let warden = Warden::start(
        warden::Parts {
            policy: policy.clone(),
            log,
            asker,
            write_log,
            committer,
            network,
            traps_writes,
            tree: started.tree.clone(),
        },
        &run,
    )?;
    if request.kernel_reads {
        kernel_reads::watch_secrets(&warden)?;
    }
    let exporters = destinations
        .into_iter()
        .map(|destination| Exporter::start(&run, destination))
        .collect::<Result<Vec<_>, _>>()?;
    std::mem::forget(unstarted);

    warnings.iter().map(String::as_str).chain(started.missing.iter().copied()).for_each(say);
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
    retention::collect_if_due(&store, settings);
    Ok(status)
}

/// A file or folder that goes when this is dropped.
struct Removed(PathBuf);

impl Drop for Removed {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0).or_else(|_| std::fs::remove_dir_all(&self.0));
    }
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

fn committer(policy: &Policy, run: &Run) -> Result<Committer> {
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
