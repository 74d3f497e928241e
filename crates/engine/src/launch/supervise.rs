//! One supervised run, from its policy to its summary.

use std::sync::Arc;
use std::time::Duration;

use reins_agents::RUN_VARIABLE;
use reins_audit::{Destination, Exporter, WriteLog};
use reins_control::AnswersRequest;
use reins_model::join_words;
use reins_policy::{Places, Policy};
use reins_store::{Invocation, NewRun, RunDir, Runs, StageEnding};
use reins_supervisor::{Ending, Launcher, Shells, StagedFolder};
use reins_ui::Prompt;
use rustix::io::Errno;

use super::guest::GuestSetup;
use super::live::{LiveRun, Parts};
use super::stage::open_stage;
use super::surroundings::Surroundings;
use super::terminal::TerminalPrompt;
use super::{guest, image};
use crate::support::{
    Attempt, Config, Error, Notice, NoticeSink, Prompting, Reads, RemoveOnDrop, describe,
    load_policy, programs, set_variable, traps_writes,
};

const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;
const THREAD_TIMEOUT: Duration = Duration::from_secs(2);
const EXPORT_TIMEOUT: Duration = Duration::from_secs(2);

/// Runs the command under supervision, and returns the status that a shell would give for it.
/// An error means that the command never started.
///
/// This takes over the calling process, which must have one thread and should exit afterwards.
/// For good, it sets `no_new_privs`, enters a Landlock domain or a user namespace, drops
/// capabilities, becomes a subreaper and blocks most signals. It may kill the process's other
/// children.
pub fn supervise(config: &Config, sink: NoticeSink) -> Result<u8, Error> {
    let places = Places::find()?;
    let mut policy = load_policy(&config.policy, &places)?;
    let config = &choose_mode(config, &policy)?;
    if config.isolate || config.stage || config.reads == Reads::Kernel {
        policy.fix_workspace();
    }
    let policy = Arc::new(policy);
    let log_file = open_log_file(&policy)?;
    let destinations = export_destinations(&policy)?;
    let mut warnings = policy.notices.clone();
    warnings.extend(crate::guards::clear_up_containers(&places.state));
    let image = config.image.as_ref().map(|name| image::open(name, &policy, &places, &sink));
    let mut env =
        Surroundings::prepare(config, &policy, &places, image.transpose()?, &mut warnings)?;

    let runs = Runs::new(places.state.clone());
    // The new run may take over the name of this one.
    let resumed = config.resume.as_deref().map(|name| runs.find(name)).transpose()?;
    let command_line = describe::command(&policy, &config.policy.command);
    let mut new_run = NewRun::new(&places.current, &command_line, policy.profile.name);
    new_run.workspace = policy.settings.workspace.as_deref();
    new_run.is_staged = config.stage;
    new_run.name = config.name.as_deref();
    new_run.retention.max_saved_size = policy.settings.max_saved_size.0;
    new_run.retention.keep_saved_days = policy.settings.keep_saved_days;
    let (run, lifeline) = runs.create(&new_run)?;
    let unstarted_run = RemoveOnDrop(run.folder.clone());
    if let Some(invocation) = &config.invocation {
        keep_for_restart(invocation, &policy, &run)?;
    }
    let mut stage = None;
    let mut committer = None;
    if config.stage {
        let stage = stage.insert(open_stage(&policy, &run, resumed.as_ref())?);
        env.mounts.get_or_insert_default().staged = stage
            .layers()
            .into_iter()
            .map(|layer| StagedFolder { folder: layer.real, upper: layer.upper, work: layer.work })
            .collect();
    } else if policy.settings.git_commit {
        committer = Some(programs::committer(&policy, &run)?);
    }

    set_variable(&mut env.environment, RUN_VARIABLE.into(), run.id().into());
    let monitors_lifeline = lifeline.try_clone().attempt("make the run's folder")?;
    let shells =
        reins_control::socket::listen(&run.shell_socket()).attempt("open the socket for shells")?;
    let mut launcher = Launcher::new(env.host, env.backend, env.command, monitors_lifeline);
    launcher.mounts = env.mounts.clone();
    launcher.traps_isolated_reads = env.masks.traps_reads();
    launcher.role = policy.first_role();
    launcher.environment = env.environment;
    launcher.readable = env.readable;
    launcher.releases_output = policy.is_in_editor;
    launcher.traps_writes = traps_writes(&policy.settings);
    launcher.private_ports = config.private_ports || policy.settings.private_ports;
    let mut limits = config.limits;
    let mut guest = None;
    if policy.settings.vm {
        let command = launcher.command;
        let setup = GuestSetup {
            config,
            policy: &policy,
            places: &places,
            run: &run,
            command,
            shells,
            image: env.image.as_ref(),
        };
        launcher.command = guest.insert(guest::prepare(setup, &mut warnings)?).command.clone();
        // The guest keeps these itself.
        limits.processes = None;
        limits.memory = None;
    } else {
        let reins = std::env::current_exe().attempt("find the reins program")?;
        let server = vec![reins.into(), reins_session::SERVER_FLAG.into()];
        launcher.shells = Some(Shells { listener: shells, command: server });
    }
    await_only_thread();
    // The command now waits at its first `execve`, and threads may be started.
    let started = launcher.start()?;
    let guest_reports = guest.map(|guest| guest.reports);
    let limits = limits.apply(&run.info.id, started.tree.command, &mut warnings);
    let _cgroup = limits.attempt("set the caps")?;

    if policy.is_in_editor {
        sink(Notice::MaskedServers(std::mem::take(&mut env.keys.editors_servers)));
    }
    let parts = Parts {
        config,
        places: &places,
        masks: env.masks,
        keys: env.keys,
        ssh_socket: env.ssh_socket.as_ref().map(|socket| socket.path.clone()),
        run: &run,
        policy: policy.clone(),
        log: Arc::new(runs.start_log(&run).attempt("start the run's log")?),
        tree: started.tree.clone(),
        sink: sink.clone(),
        has_prompt: started.has_terminal() && config.prompting == Prompting::Terminal,
        mounts: env.mounts.unwrap_or_default(),
        network: env.network,
        log_file,
        committer,
        temporary_files: env.temporary_files.iter().map(|file| file.0.clone()).collect(),
        guest_reports,
    };
    let live = LiveRun::start(parts, &mut warnings).attempt("start the watchers")?;
    if policy.is_in_editor {
        let login = Arc::downgrade(&live.enforcer.login);
        sink(Notice::Masker(login));
    }
    let checkpoints = live.enforcer.actions.checkpoints.clone();
    let pause = Arc::new(move |wait: &dyn Fn()| checkpoints.during_undo(wait));
    let context = live.enforcer.run.clone();
    let answers = Arc::new(move |request| {
        if let AnswersRequest::Withdraw(_) = request {
            context.judge.logins().withdraw();
        }
        context.decider.serve_answers(request)
    });
    let control = reins_control::Server::start(&run, live.queue.clone(), pause, answers)
        .attempt("open the control socket")?;
    let exporters = start_exporters(&run, destinations)?;
    if let Some(stage) = &mut stage {
        if let Some(earlier) = &resumed {
            earlier.note_stage_ending(StageEnding::Resumed { by: run.id().to_owned() });
        }
        stage.move_to(run.stage_folder()).attempt("take over the stage")?;
    }
    unstarted_run.keep();

    sink(Notice::Started(run.info.id.clone()));
    for warning in warnings {
        sink(Notice::Warning(warning));
    }
    for advice in advice(config, &policy, &env.withheld) {
        sink(Notice::Advice(advice));
    }
    let mut prompt = TerminalPrompt {
        prompt: Prompt::new(live.queue.clone()),
        prompting: config.prompting,
        checkpoints: live.enforcer.actions.checkpoints.clone(),
    };
    let ending = started.supervise(live.enforcer.clone(), &mut prompt)?;
    if let Ending::NeverRan(errno) = ending {
        sink(Notice::Warning(format!("cannot run {command_line}: {errno}")));
    }

    let status = exit_status(ending);
    let summary = live.finish(status, &runs);
    drop(control);
    for exporter in exporters {
        if let Err(error) = exporter.finish(EXPORT_TIMEOUT) {
            sink(Notice::Warning(format!("some records were not exported: {error}")));
        }
    }
    for line in summary {
        sink(Notice::Summary(line));
    }
    drop(env.temporary_files);
    drop(env.prepared_folders);
    runs.collect_if_due(new_run.retention);
    Ok(status)
}

/// A command line that holds a secret is not written to disk.
fn keep_for_restart(invocation: &Invocation, policy: &Policy, run: &RunDir) -> Result<(), Error> {
    let words = invocation.options.iter().chain(&invocation.command);
    let line = join_words(words.map(|word| word.to_string_lossy()));
    let kept = (policy.redact(&line) == line).then_some(invocation);
    run.save_invocation(kept).attempt("keep the command line")
}

/// The flags, with the modes that the policy turns on.
fn choose_mode(flags: &Config, policy: &Policy) -> Result<Config, Error> {
    let mut config = flags.clone();
    config.isolate |= policy.settings.isolate;
    config.isolate |= config.image.is_some() && !policy.settings.vm;
    if policy.settings.vm {
        guest::check_flags(&config)?;
    }
    Ok(config)
}

/// The launch needs a process with one thread. Those that served git during the set-up have
/// finished, but the kernel may count them for a moment longer.
fn await_only_thread() {
    let threads = || procfs::process::Process::myself().and_then(|own| own.stat());
    let began = std::time::Instant::now();
    while threads().is_ok_and(|stat| stat.num_threads > 1) && began.elapsed() < THREAD_TIMEOUT {
        std::thread::yield_now();
    }
}

fn open_log_file(policy: &Policy) -> Result<Option<WriteLog>, Error> {
    let Some(path) = &policy.settings.log_file else { return Ok(None) };
    WriteLog::open(path).map(Some).map_err(|cause| {
        let user = rustix::process::geteuid().as_raw();
        let quoted = join_words([path.to_string_lossy()]);
        let remedy = format!("sudo install -D -m 640 -o {user} /dev/null {quoted}");
        Error::LogFile { path: path.clone(), cause, remedy }
    })
}

fn export_destinations(policy: &Policy) -> Result<Vec<Destination>, Error> {
    policy.settings.export.iter().map(|text| text.parse().map_err(Error::Setting)).collect()
}

fn start_exporters(run: &RunDir, destinations: Vec<Destination>) -> Result<Vec<Exporter>, Error> {
    let start = |destination| Exporter::start(run.log()?, run.id(), destination);
    destinations
        .into_iter()
        .map(|destination| start(destination).attempt("start an export"))
        .collect()
}

fn advice(config: &Config, policy: &Policy, withheld: &[String]) -> Vec<String> {
    let mut advice = Vec::from_iter(policy.profile.advice(&config.policy.command));
    if !withheld.is_empty() {
        advice.push(format!("withheld {}; pass one on with --env NAME", withheld.join(", ")));
    }
    advice
}

fn exit_status(ending: Ending) -> u8 {
    match ending {
        Ending::Exited(status) => status as u8,
        Ending::Killed(signal) => 128 + signal as u8,
        Ending::NeverRan(Errno::NOENT) => NOT_FOUND,
        Ending::NeverRan(_) => CANNOT_EXECUTE,
    }
}
