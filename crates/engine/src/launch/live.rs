//! Builds the parts of a live run, gives each the handles that it needs, and winds them down.

use std::io;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use reins_audit::{Log, WriteLog};
use reins_control::QuestionQueue;
use reins_git::Committer;
use reins_net::Network;
use reins_policy::{Answers, Places, Policy, Size};
use reins_store::{RunDir, Runs};
use reins_supervisor::evidence::Files;
use reins_supervisor::{MountPlan, Tree};

use crate::decide::{Asker, AskerSetup, Decider, Judge, RunContext};
use crate::guards::{
    Actions, AgentLogin, AgentSocket, Checkpoints, Commits, Containers, ContentGuard, Deadline,
    DiskGuard, EditorTools, Effects, Enforcer, FolderMoves, GuestCommands, Journal, Keys,
    Kubeconfigs, LocalServers, LoginRequests, Maintenance, MaskMode, MaskedFiles,
    NetworkAuthorizer, Observer, RecentWrites, RemoteServers, Scratch, SecretFinder, SecretReads,
    SessionBus, SharedFolders, SshAgent, Tools, UndoNews, UndoNotices, UndoRequests, Versions,
    Writes,
};
use crate::support::{
    Config, Locations, NoticeSink, OpenFiles, OrWarn, Reads, Reporter, RunName, ScratchUse,
    Shutdown, Watchers, secret_files,
};

/// What the set-up has made.
pub struct Parts<'a> {
    pub config: &'a Config,
    pub places: &'a Places,
    pub run: &'a RunDir,
    pub policy: Arc<Policy>,
    pub log: Arc<Log>,
    pub tree: Arc<Tree>,
    pub sink: NoticeSink,
    pub has_prompt: bool,
    pub mounts: MountPlan,
    pub network: reins_net::Setup,
    pub log_file: Option<WriteLog>,
    pub committer: Option<Committer>,
    pub masks: MaskMode,
    pub keys: Keys,
    pub ssh_socket: Option<std::path::PathBuf>,
    /// What reins itself has put in scratch for the run.
    pub temporary_files: Vec<PathBuf>,
    /// Where a guest reports its commands.
    pub guest_reports: Option<UnixStream>,
}

pub struct LiveRun {
    pub enforcer: Arc<Enforcer>,
    pub queue: Arc<QuestionQueue>,
    commits: Option<Arc<Commits>>,
    watchers: Watchers,
}

impl LiveRun {
    pub fn start(parts: Parts<'_>, warnings: &mut Vec<String>) -> io::Result<Self> {
        let Parts { config, places, .. } = parts;
        let (run, queue) = context(&parts)?;
        let mut watchers = Watchers::new(run.shutdown.clone(), run.reporter.clone());
        let recorder = Arc::new(run.dir.recorder());
        let commits =
            parts.committer.map(|committer| Arc::new(Commits::new(run.clone(), committer)));
        let versions = Arc::new(Versions::new(run.clone(), recorder.clone(), commits.clone())?);
        let effects = Arc::new(Effects::new(run.clone())?);
        let checkpoints =
            Arc::new(Checkpoints::new(run.clone(), versions.clone(), effects.clone()));
        let scratch = Arc::new(Scratch(run.clone()));
        for path in &parts.temporary_files {
            run.locations.set_scratch_use(path, ScratchUse::Temporary);
        }
        let writes = Arc::new(Writes::new(run.clone(), parts.log_file));
        let content = Arc::new(ContentGuard::new(run.clone())?);
        let folder_moves = Arc::new(FolderMoves::default());
        let mut observers: Vec<Arc<dyn Observer>> = vec![
            run.clone(),
            checkpoints.clone(),
            effects.clone(),
            scratch.clone(),
            writes.clone(),
            folder_moves.clone(),
        ];

        watchers.start(Arc::new(Maintenance { run: run.clone(), recorder: recorder.clone() }))?;
        watchers.start(versions.clone())?;
        watchers.start(content.clone())?;
        watchers.start(effects.clone())?;
        let rules = parts.network.rules();
        let tools = Arc::new(Tools { run: run.clone(), rules, effects: effects.clone() });
        let undo_news = Arc::new(UndoNews::new(run.clone(), Runs::new(places.state.clone())));
        if run.policy.profile.is_agent() && !run.policy.is_in_editor {
            observers.push(Arc::new(UndoNotices::new(undo_news.clone(), checkpoints.clone())));
        }
        watchers.start(Arc::new(AgentSocket {
            editor_tools: EditorTools(tools.clone()),
            run: run.clone(),
            listener: reins_agents::socket::listen(run.dir.id())?,
            checkpoints: checkpoints.clone(),
            undo_requests: UndoRequests { run: run.clone(), checkpoints: checkpoints.clone() },
            undo_news,
        }))?;
        if run.policy.settings.min_free_space != Some(Size(0)) {
            let recent_writes = Arc::new(RecentWrites::new(run.tree.clone()));
            recent_writes.note_inherited();
            observers.push(recent_writes.clone());
            let state_folder = places.state.clone();
            watchers.start(Arc::new(DiskGuard {
                run: run.clone(),
                state_folder,
                recent_writes,
            }))?;
        }
        if let Some(commits) = &commits {
            observers.push(commits.clone());
            watchers.start(commits.clone())?;
        }
        if config.reads == Reads::Kernel && !config.isolate {
            watch_secret_reads(&mut watchers, &run, warnings)?;
        }
        if let Some(reports) = parts.guest_reports {
            let checkpoints = checkpoints.clone();
            watchers.start(Arc::new(GuestCommands { run: run.clone(), reports, checkpoints }))?;
        }
        if let Some(time) = config.limits.time {
            watchers.start(Arc::new(Deadline { run: run.clone(), time }))?;
        }

        let ssh = Arc::new(SshAgent::new(run.clone(), parts.ssh_socket, &places.home));
        let remote_servers = RemoteServers::new(tools.clone());
        let local_servers = LocalServers::new(tools);
        let authorizer =
            NetworkAuthorizer { run: run.clone(), ssh: ssh.clone(), effects, remote_servers };
        let login = Arc::new(AgentLogin::new(run.clone(), parts.keys)?);
        if run.policy.profile.is_agent() {
            watchers.start(login.clone())?;
        }
        let requests = Arc::new(LoginRequests(login.clone()));
        let network = Network::new(parts.network, Arc::new(authorizer), requests);
        login.offer_variables(&network);
        let mut masks = None;
        match parts.masks {
            MaskMode::Mounted(copies) => {
                for copy in copies {
                    copy.activate(&run, &network);
                }
            }
            MaskMode::Trapped(environment) => {
                let files = MaskedFiles::new(
                    run.clone(),
                    content.clone(),
                    versions.clone(),
                    network.clone(),
                    login.clone(),
                    ssh.clone(),
                    environment,
                )?;
                let files = masks.insert(Arc::new(files));
                observers.push(files.clone());
                watchers.start(files.clone())?;
                watchers.start(files.finder.clone())?;
            }
        }
        let journal = Arc::new(Journal { run: run.clone(), recorder, versions: versions.clone() });
        let finder = match &masks {
            Some(masks) => masks.finder.clone(),
            None => Arc::new(SecretFinder::new(run.clone(), journal.recorder.clone())?),
        };
        let shared_folders = Arc::new(SharedFolders::new(run.clone(), journal.clone(), finder));
        observers.push(shared_folders.clone());
        let has_private_ports = config.private_ports || run.policy.settings.private_ports;
        let containers = Arc::new(Containers::new(
            run.clone(),
            network.clone(),
            shared_folders.clone(),
            has_private_ports,
        ));
        checkpoints.outside.get_or_init(|| Arc::<Containers>::downgrade(&containers));
        let actions = Actions {
            run: run.clone(),
            journal,
            checkpoints,
            writes,
            content,
            scratch,
            masks,
            folder_moves,
            shared_folders,
            observers,
        };
        let kubeconfigs = Kubeconfigs::new(network.clone());
        let session_bus = Arc::new(SessionBus::new(run.clone()));
        let enforcer = Arc::new(Enforcer {
            run,
            actions,
            network,
            kubeconfigs,
            containers,
            login,
            ssh,
            session_bus,
            versions,
            local_servers,
        });
        Ok(Self { enforcer, queue, commits, watchers })
    }

    /// Stops the watchers, closes the log, and returns the lines of the summary.
    pub fn finish(self, status: u8, runs: &Runs) -> Vec<String> {
        let Enforcer { run, actions, network, login, .. } = &*self.enforcer;
        network.drain();
        self.enforcer.local_servers.drain();
        self.enforcer.containers.finish();
        login.finish();
        if let Some(masks) = &actions.masks {
            masks.finish();
        }
        // This asks git about many files, while the rest waits for the disk.
        let context = run.clone();
        let describe = move || context.reporter.changed_files().describe(&context.dir);
        let describing = std::thread::Builder::new().spawn(describe);
        drop(self.watchers);
        self.enforcer.versions.finish();
        if let Some(masks) = &actions.masks {
            masks.complete_copies(&actions.journal);
        }
        if let Some(commits) = &self.commits {
            commits.finish();
        }
        let seal = actions.journal.recorder.finish();
        if let Some(seal) = seal.or_warn(&run.reporter, "close the journal for undo").flatten() {
            run.decider.note(&mut reins_store::seal_record(seal));
        }
        run.decider.close();
        run.log.finish(status.into()).or_warn(&run.reporter, "close the run's log");
        let describing = describing.or_warn(&run.reporter, "count the changed files");
        let changes = describing.and_then(|thread| thread.join().ok()?);
        let mut summary = run.reporter.summary();
        summary.set_changes(changes);
        let name = RunName {
            dir: &run.dir,
            is_ambiguous: summary.has_advice() && !runs.overlapping(&run.dir).is_empty(),
        };
        summary.lines(&name, run.locations.has_stage())
    }
}

fn context(parts: &Parts<'_>) -> io::Result<(Arc<RunContext>, Arc<QuestionQueue>)> {
    let Parts { config, places, run, policy, tree, log, mounts, .. } = parts;
    let runs = Runs::new(places.state.clone());
    let reporter = Arc::new(Reporter::new(parts.sink.clone(), tree.clone()));
    let workspace = policy.settings.workspace.as_deref().unwrap_or(&places.current);
    let asker = Asker::new(AskerSetup {
        run,
        runs: runs.clone(),
        policy: policy.clone(),
        answers: Answers::of(places, workspace),
        processes: tree.clone(),
        reporter: reporter.clone(),
        on_ask: config.on_ask,
        timeout: config.ask_timeout,
        has_prompt: parts.has_prompt,
    })?;
    let queue = asker.queue().clone();
    let context = RunContext {
        dir: (*run).clone(),
        policy: policy.clone(),
        judge: Judge::new(policy.clone(), runs).for_run(run.id(), mounts.clone()),
        decider: Decider::new(log.clone(), asker, reporter.clone()),
        log: log.clone(),
        reporter: reporter.clone(),
        locations: Locations::new(policy.clone(), mounts.clone()),
        tree: tree.clone(),
        open_files: Arc::new(OpenFiles::new(tree.clone(), reporter.clone())),
        shutdown: Arc::new(Shutdown::new()?),
        masked_in_diffs: Mutex::default(),
    };
    Ok((Arc::new(context), queue))
}

fn watch_secret_reads(
    watchers: &mut Watchers,
    run: &Arc<RunContext>,
    warnings: &mut Vec<String>,
) -> io::Result<()> {
    const MAX_NAMES: usize = 4000;
    let is_secret = |path: &Path| run.policy.is_secret_file(path, &Files);
    let search = secret_files::find_in_workspace(&run.policy, MAX_NAMES, is_secret);
    if let Some(folder) = search.stopped_at {
        warnings.push(format!(
            "stopped looking for secret files at {}, after {MAX_NAMES} names; \
             any others can be read unnoticed",
            folder.display()
        ));
    }
    if search.files.is_empty() {
        return Ok(());
    }
    watchers.start(Arc::new(SecretReads::new(run.clone(), search.files)?))
}
