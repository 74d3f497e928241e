//! Builds the parts of a live run, gives each the handles that it needs, and winds them down.

use std::io;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;

use reins_audit::{Log, WriteLog};
use reins_control::QuestionQueue;
use reins_history::Committer;
use reins_net::Network;
use reins_policy::{Answers, Places, Policy, Size};
use reins_store::{RunDir, Runs};
use reins_supervisor::evidence::Files;
use reins_supervisor::{MountPlan, Tree};

use crate::agent::{AgentSocket, Checkpoints, Commands, UndoRequests};
use crate::decide::{Asker, AskerSetup, Decider, Judge};
use crate::hooks::{Actions, Enforcer, NetworkAuthorizer, Saver, Sockets, Writes};
use crate::locations::Locations;
use crate::masks::{Delivery, MaskedFiles};
use crate::report::{Destination, Reporter, RunName};
use crate::ssh::{AgentSetup, SshAgent};
use crate::watchers::{
    Commits, ContentGuard, Deadline, DiskGuard, GuestCommands, Housekeeping, RecentWrites,
    SecretReads, Versions, Watchers,
};
use crate::{Config, NoticeSink, Reads, launch};

/// What the set-up has made.
pub struct Parts<'a> {
    pub config: &'a Config,
    pub places: &'a Places,
    pub run: &'a RunDir,
    pub policy: Arc<Policy>,
    pub log: Log,
    pub tree: Arc<Tree>,
    pub sink: NoticeSink,
    pub has_prompt: bool,
    pub mounts: MountPlan,
    pub network: reins_net::Setup,
    pub log_file: Option<WriteLog>,
    pub committer: Option<Committer>,
    pub masks: Delivery,
    pub ssh_socket: Option<std::path::PathBuf>,
    /// Where a guest reports its commands.
    pub guest_reports: Option<UnixStream>,
}

pub struct LiveRun {
    pub enforcer: Arc<Enforcer>,
    pub queue: Arc<QuestionQueue>,
    pub checkpoints: Arc<Checkpoints>,
    run: RunDir,
    log: Arc<Log>,
    watchers: Watchers,
}

impl LiveRun {
    pub fn start(parts: Parts<'_>, warnings: &mut Vec<String>) -> io::Result<Self> {
        let Parts { config, places, run, policy, tree, .. } = parts;
        let id = run.info.id.clone();
        let runs = Runs::new(places.state.clone());
        let log = Arc::new(parts.log);
        let reporter = Arc::new(Reporter::new(parts.sink, tree.clone()));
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
        let decider = Arc::new(Decider::new(log.clone(), asker, reporter.clone()));
        let judge = Judge::new(policy.clone(), runs).for_run(&id).with_mounts(parts.mounts.clone());
        let locations = Arc::new(Locations::new(policy.clone(), parts.mounts));

        let commits = parts.committer.map(|committer| {
            Arc::new(Commits::new(&id, committer, policy.clone(), log.clone(), reporter.clone()))
        });
        let recorder = Arc::new(run.recorder());
        let versions = Versions::new(
            policy.clone(),
            locations.clone(),
            decider.clone(),
            recorder.clone(),
            commits.clone(),
        )?;
        let versions = Arc::new(versions);
        let writes = Writes::new(policy.clone(), parts.log_file, decider.clone(), reporter.clone());
        let writes = Arc::new(writes);
        let content = ContentGuard::new(policy.clone(), decider.clone(), reporter.clone())?;
        let checkpoints = Arc::new(Checkpoints::new(recorder.clone(), policy.clone(), log.clone()));
        let actions = Actions {
            judge: judge.clone(),
            decider: decider.clone(),
            reporter: reporter.clone(),
            locations: locations.clone(),
            saver: Saver {
                recorder: recorder.clone(),
                policy: policy.clone(),
                locations,
                versions: versions.clone(),
            },
            commands: Commands::new(tree.clone(), policy.clone()),
            checkpoints: checkpoints.clone(),
            writes: writes.clone(),
            recent_writes: Arc::new(RecentWrites::new(tree.clone())),
            content: Arc::new(content),
            commits,
        };

        let mut watchers = Watchers::new()?;
        watchers.start(Arc::new(Housekeeping {
            log: log.clone(),
            decider: decider.clone(),
            policy: policy.clone(),
            reporter: reporter.clone(),
        }))?;
        watchers.start(versions.clone())?;
        watchers.start(Arc::new(AgentSocket {
            listener: reins_agents::socket::listen(&id)?,
            checkpoints: checkpoints.clone(),
            undo_requests: UndoRequests {
                run: run.clone(),
                recorder,
                policy: policy.clone(),
                decider: decider.clone(),
            },
            reporter: reporter.clone(),
        }))?;
        start_guards(&mut watchers, &actions, &policy, places, &tree)?;
        if config.reads == Reads::Kernel && !config.isolate {
            watch_secret_reads(&mut watchers, &actions, warnings)?;
        }
        if let Some(reports) = parts.guest_reports {
            watchers.start(Arc::new(GuestCommands {
                reports,
                judge: judge.clone(),
                decider: decider.clone(),
                reporter: reporter.clone(),
                commands: Commands::new(tree.clone(), policy.clone()),
                checkpoints: checkpoints.clone(),
            }))?;
        }
        if let Some(time) = config.limits.time {
            let deadline = Deadline { time, tree: tree.clone(), reporter: reporter.clone() };
            watchers.start(Arc::new(deadline))?;
        }

        let ssh = Arc::new(SshAgent::new(AgentSetup {
            socket: parts.ssh_socket,
            home: &places.home,
            judge: judge.clone(),
            decider: decider.clone(),
            reporter: reporter.clone(),
            tree: tree.clone(),
            shutdown: watchers.shutdown(),
        }));
        let authorizer = NetworkAuthorizer {
            judge: judge.clone(),
            decider: decider.clone(),
            reporter: reporter.clone(),
            ssh: ssh.clone(),
            tree,
            shutdown: watchers.shutdown(),
        };
        let network = Network::with_authorizer(parts.network, Arc::new(authorizer));
        let sockets = Sockets { network };
        let masks = match parts.masks {
            Delivery::Mounted(copies) => {
                for copy in copies {
                    copy.activate(&policy, run, &sockets.network);
                }
                None
            }
            Delivery::Trapped(environment) => Some(MaskedFiles::new(
                run.clone(),
                &actions,
                sockets.network.clone(),
                ssh.clone(),
                environment,
            )),
        };
        let enforcer =
            Enforcer { masks, ssh, actions, sockets, writes, versions, decider, reporter };
        let enforcer = Arc::new(enforcer);
        Ok(Self { enforcer, queue, checkpoints, run: run.clone(), log, watchers })
    }

    /// Stops the watchers, closes the log, and returns the lines of the summary.
    pub fn finish(self, status: u8, runs: &Runs) -> Vec<String> {
        let Enforcer { actions, sockets, decider, reporter, .. } = &*self.enforcer;
        sockets.network.drain();
        if let Some(masks) = &self.enforcer.masks {
            masks.finish();
        }
        drop(self.watchers);
        if let Some(commits) = &actions.commits {
            commits.finish();
        }
        match actions.saver.recorder.finish() {
            Ok(Some(seal)) => decider.note(&mut reins_store::seal_record(seal)),
            Ok(None) => {}
            Err(error) => {
                reporter.warn(format!("the journal for undo could not be closed: {error}"))
            }
        }
        decider.close();
        if let Err(error) = self.log.finish(status.into()) {
            reporter.warn(format!("the log could not be closed: {error}"));
        }
        let destination =
            if actions.locations.has_stage() { Destination::Stage } else { Destination::Workspace };
        let mut summary = reporter.summary();
        summary.remove_hosts(|host| sockets.network.is_unreachable(host));
        let name = RunName {
            name: self.run.name().unwrap_or(self.run.id()),
            is_ambiguous: summary.has_advice() && !runs.overlapping(&self.run).is_empty(),
        };
        summary.lines(&name, destination)
    }
}

/// Starts the watchers that this run's policy has a use for.
fn start_guards(
    watchers: &mut Watchers,
    actions: &Actions,
    policy: &Arc<Policy>,
    places: &Places,
    tree: &Arc<Tree>,
) -> io::Result<()> {
    if policy.settings.min_free_space != Some(Size(0)) {
        actions.recent_writes.note_inherited();
        watchers.start(Arc::new(DiskGuard {
            policy: policy.clone(),
            locations: actions.locations.clone(),
            state_folder: places.state.clone(),
            tree: tree.clone(),
            recent_writes: actions.recent_writes.clone(),
            decider: actions.decider.clone(),
            reporter: actions.reporter.clone(),
        }))?;
    }
    watchers.start(actions.content.clone())?;
    if let Some(commits) = &actions.commits {
        watchers.start(commits.clone())?;
    }
    Ok(())
}

fn watch_secret_reads(
    watchers: &mut Watchers,
    actions: &Actions,
    warnings: &mut Vec<String>,
) -> io::Result<()> {
    const MAX_NAMES: usize = 4000;
    let policy = actions.judge.policy();
    let is_secret = |path: &Path| policy.is_secret_file(path, &Files);
    let search = launch::find_in_workspace(policy, MAX_NAMES, is_secret);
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
    let reads = SecretReads::new(search.files, actions.judge.clone(), actions.decider.clone())?;
    watchers.start(Arc::new(reads))
}
