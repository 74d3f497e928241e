//! What the policy learns about the machine by reading files and running programs.

mod commits;
mod reach;
mod registries;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use reins_git::commits::Wanted;
use reins_git::config::{Setting, setting_in};
use reins_git::{Git, Repository};
use reins_model::HostPort;
use reins_policy::{MAX_CHECKED_BYTES, Options, Places, Policy, Probes};
use reins_sys::LogError;

use self::commits::OldCommits;
use self::reach::Reach;

const SYSTEM_TEMPLATE: &str = "/usr/share/git-core/templates";

/// Loads a policy that judges as it would in a run that starts now.
pub fn load_policy(options: &Options, places: &Places) -> Result<Policy, reins_policy::Error> {
    let probes = Machine {
        run_began: SystemTime::now(),
        commits: OldCommits::default(),
        configured_registries: OnceLock::new(),
        reported_registries: OnceLock::new(),
    };
    Ok(options.load(places)?.with_probes(probes))
}

/// Finds a program on `PATH` for reins to run unsupervised. This is for before the run starts.
pub fn trusted_program(policy: &Policy, name: &str) -> Option<PathBuf> {
    Reach { policy, run_began: SystemTime::now() }.trusted_program(name)
}

struct Machine {
    run_began: SystemTime,
    commits: OldCommits,
    configured_registries: OnceLock<Vec<(HostPort, String)>>,
    reported_registries: OnceLock<Vec<(HostPort, String)>>,
}

impl Machine {
    fn reach<'a>(&self, policy: &'a Policy) -> Reach<'a> {
        Reach { policy, run_began: self.run_began }
    }
}

impl Probes for Machine {
    fn before_change(&self, policy: &Policy, path: &Path) {
        self.commits.read_refs_before_change(self.reach(policy), path);
    }

    fn was_committed(&self, policy: &Policy, path: &Path, wanted: Wanted<'_>) -> bool {
        self.commits.contain(self.reach(policy), path, wanted)
    }

    fn git_settings(&self, folder: &Path) -> Vec<Setting> {
        Git::installed()
            .and_then(|git| git.settings(folder).log_error("read git's settings"))
            .unwrap_or_default()
    }

    fn unpushed_text(&self, folder: &Path, revisions: &[&str]) -> Vec<(PathBuf, String)> {
        let git = Git::installed().filter(|_| {
            folder
                .ancestors()
                .any(|above| Repository::at(above).is_some() || above.join("HEAD").is_file())
        });
        git.and_then(|git| {
            git.unpushed_text(folder, revisions).report_error("scan a push for secrets")
        })
        .unwrap_or_default()
    }

    fn template_hook(&self, policy: &Policy, hook: &Path) -> Option<Vec<u8>> {
        if !hook.parent()?.ends_with("hooks") {
            return None;
        }
        let reach = self.reach(policy);
        let places = &policy.places;
        let in_settings = || {
            let mut files = places.git_settings().filter(|file| reach.excludes(file));
            files.find_map(|file| setting_in(&file, "init.templatedir")).map(PathBuf::from)
        };
        let chosen = places.variable("GIT_TEMPLATE_DIR").map(PathBuf::from).or_else(in_settings);
        let folder = chosen.unwrap_or_else(|| SYSTEM_TEMPLATE.into());
        let template = places.expand(&folder).join("hooks").join(hook.file_name()?);
        if !reach.excludes(&template) {
            return None;
        }
        reins_sys::file::read_small(&template, MAX_CHECKED_BYTES).ok()
    }

    fn configured_registries(&self, policy: &Policy) -> &[(HostPort, String)] {
        self.configured_registries
            .get_or_init(|| Vec::from_iter(registries::in_settings(self.reach(policy))))
    }

    fn reported_registries(&self, policy: &Policy) -> &[(HostPort, String)] {
        self.reported_registries
            .get_or_init(|| Vec::from_iter(registries::by_asking(self.reach(policy))))
    }
}
