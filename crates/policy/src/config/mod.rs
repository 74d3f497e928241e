//! The part of a policy that never changes during a run: its settings, and what it knows of places.

pub(crate) mod agent_hosts;
mod agent_work;
mod backups;
pub mod bus_address;
pub mod destinations;
mod environment;
pub mod layout;
pub mod mark;
pub mod mcp_servers;
pub mod names;
mod path_map;
pub mod places;
pub mod protection;
pub mod roles;
pub mod server_list;
pub mod settings;
pub mod size;
pub mod tool_files;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use reins_git::Repository;
use reins_model::{Endpoint, canonical, table};
use reins_secrets::{Scanner, Watchlist};

use self::destinations::Destinations;
use self::layout::{Layout, Zone};
use self::mark::{Class, Mark};
use self::places::Places;
use self::protection::Protection;
use self::roles::RolePlaces;
use self::server_list::ServerList;
use self::settings::Settings;
use crate::pattern::Anchors;
use crate::profile::Profile;
use crate::rules::CompiledRule;

pub const MASKS: &str = include_str!("../../data/masks.txt");
pub const FOLDERS: &str = include_str!("../../data/folders.txt");

/// What each filter's scores are multiplied by, in the order that they run. 0 is off.
pub type Weights = [f64; 18];

/// All that is fixed when a policy is loaded.
pub struct Config {
    /// Its keys, other than rules and filters.
    pub settings: Settings,
    /// The agent's profile.
    pub profile: Profile,
    /// The user's folders.
    pub places: Places,
    /// What the user should hear about how it was loaded.
    pub notices: Vec<String>,
    /// Those that the agent's settings list.
    pub mcp_servers: ServerList,
    /// Whether an editor has started the run.
    pub is_in_editor: bool,
    /// For `reins mcp`: the name of the MCP server that the run's command is.
    pub served_as: Option<String>,
    /// The credentials of the cloud provider that the agent's model is at.
    pub(crate) provider_files: Vec<PathBuf>,
    pub(crate) keyring_bus: Option<bus_address::BusAddress>,
    pub(crate) role_places: RolePlaces,
    pub(crate) anchors: Anchors,
    pub(crate) layout: Layout,
    pub(crate) protection: Protection,
    pub(crate) read_denied_places: Vec<PathBuf>,
    pub(crate) weights: Weights,
    pub(crate) secrets: Scanner,
    pub(crate) canary_files: Vec<PathBuf>,
    pub(crate) canaries: Watchlist,
    pub(crate) destinations: Destinations,
    pub(crate) ssh_folder: PathBuf,
    pub(crate) agent_hosts: agent_hosts::AgentHosts,
    pub(crate) login_files: Vec<PathBuf>,
    pub(crate) token_files: Vec<PathBuf>,
    pub(crate) private_sockets: Vec<PathBuf>,
    pub(crate) agent_state: Vec<PathBuf>,
    /// The profile's lists of the same names.
    pub(crate) declined: Vec<CompiledRule>,
    pub(crate) declined_at_start: Vec<CompiledRule>,
}

impl Config {
    /// Whether what a file holds decides if it is masked. Packages and toolchains are public, and
    /// compilers' output holds only what their source does.
    pub fn is_looked_into(&self, path: &Path) -> bool {
        static UNREAD: LazyLock<Vec<&str>> = LazyLock::new(|| table::list(MASKS, "unread"));
        self.layout.is_looked_into.get(path) != Some(false)
            && !canonical::names(path).any(|name| UNREAD.iter().any(|folder| name == *folder))
    }

    /// The lines of a file that hold a token of a known format, a private key or a URL's password.
    pub fn lines_with_secrets(&self, content: &[u8]) -> Vec<String> {
        self.secrets.lines_with_secrets(content)
    }

    /// The repository that holds the workspace.
    pub fn repository(&self) -> Option<&Repository> {
        self.layout.repository.as_ref()
    }

    /// The workspace, then the folders of `--add-dir`.
    pub fn project_folders(&self) -> impl Iterator<Item = &Path> {
        self.settings.workspace.iter().chain(&self.layout.added_folders).map(PathBuf::as_path)
    }

    /// How freely `path` may be changed.
    pub fn zone(&self, path: &Path) -> Zone {
        self.layout.zone(path)
    }

    /// The roots of a zone. Some may not exist.
    pub fn roots(&self, zone: Zone) -> Vec<&Path> {
        self.layout
            .zones
            .under(Path::new("/"))
            .filter(|(_, found)| *found == zone)
            .map(|(path, _)| path)
            .collect()
    }

    /// Whether `throttle_exempt` covers `path`, so that writes to it are never delayed.
    pub fn is_throttle_exempt(&self, path: &Path) -> bool {
        self.settings.throttle_exempt.iter().any(|pattern| pattern.matches(path))
    }

    /// The agent's own files and folders. The last name of each may be a wildcard.
    pub fn agent_state(&self) -> &[PathBuf] {
        &self.agent_state
    }

    /// The variable that moves the agent's files out of the home folder itself, and its value.
    pub fn relocation(&self) -> Option<(&str, PathBuf)> {
        let relocation = self.profile.relocate.as_ref()?;
        Some((&relocation.variable, self.anchors.expand(relocation.to.as_ref())))
    }

    /// Whether a connection should fail quietly, so that its caller turns to plain DNS.
    pub fn is_bypassed(&self, to: &Endpoint<'_>) -> bool {
        matches!(to, Endpoint::Unix(_)) && self.destinations.find("bypassed", to).is_some()
    }

    /// The session bus, if the agent keeps a login in the keyring.
    pub fn keyring_bus(&self) -> Option<Endpoint<'_>> {
        self.keyring_bus.as_ref().map(bus_address::BusAddress::endpoint)
    }

    /// The agent's files that may hold tokens. The last name of each may end in `*`.
    pub fn token_files(&self) -> &[PathBuf] {
        &self.token_files
    }

    /// Whether the agent keeps its login in this file.
    pub fn holds_login(&self, path: &Path) -> bool {
        self.login_files.iter().any(|file| {
            file.as_os_str() == path.as_os_str()
                || file.ends_with("*") && file.parent() == path.parent()
        })
    }

    /// Whether it is one of the agent's model hosts.
    pub fn is_model_host(&self, to: &Endpoint<'_>) -> bool {
        self.agent_hosts.models.iter().any(|host| host.matches(to))
    }

    /// Whether it is another host that takes the agent's login.
    pub fn is_login_host(&self, to: &Endpoint<'_>) -> bool {
        self.agent_hosts.accounts.iter().any(|host| host.matches(to))
    }

    /// Whether `tunnel` keeps a model host from being decrypted.
    pub fn tunnels_a_model_host(&self) -> bool {
        self.agent_hosts.is_any_tunnelled
    }

    /// Whether requests pass with no rule, scan or record: to a model host, or one under `tunnel`.
    pub fn is_tunnelled(&self, to: &Endpoint<'_>) -> bool {
        self.is_model_host(to) || self.is_under_tunnel(to)
    }

    /// Whether the policy's `tunnel` covers it.
    pub fn is_under_tunnel(&self, to: &Endpoint<'_>) -> bool {
        self.settings.tunnel.iter().any(|hosts| hosts.cover(to))
    }

    /// The places under which some read is denied when the run starts. The last name of each may be a
    /// wildcard.
    pub fn read_guarded_places(&self) -> Vec<&Path> {
        let stores = self
            .layout
            .stores
            .under(Path::new("/"))
            .filter(|(_, mark)| mark.class != Class::Ordinary);
        let denied = self.read_denied_places.iter().map(PathBuf::as_path);
        stores.map(|(path, _)| path).chain(self.protection.unreadable()).chain(denied).collect()
    }

    /// Whether it is a git or agent configuration, which is judged by what it sets.
    pub fn is_settings_file(&self, path: &Path) -> bool {
        self.layout
            .write_guard(path)
            .is_some_and(|mark| matches!(mark.class, Class::GitConfig | Class::Settings))
    }

    pub(crate) fn content_guard(&self, path: &Path) -> Option<Mark> {
        self.layout.write_guard(path).filter(|mark| mark.class != Class::Startup)
    }

    /// Whether `path` is a hook or a settings file, whose changes are judged by their content.
    pub fn is_judged_by_content(&self, path: &Path) -> bool {
        self.content_guard(path).is_some()
    }

    /// Whether a provisional write to `path` may be kept out of sight until it is checked. Git
    /// notices when a file of a working tree changes its inode, and agents watch their own files.
    pub fn may_hide_unchecked(&self, path: &Path) -> bool {
        let in_repository = self
            .layout
            .repository
            .as_ref()
            .is_some_and(|repository| path.starts_with(&repository.common_dir));
        in_repository || reins_git::is_inside_git_folder(path)
    }

    /// The stores that git's usual credential helpers read.
    pub fn git_token_stores(&self) -> Vec<&Path> {
        let helpers = table::list(MASKS, "git-helper");
        let stores = self.layout.stores.under(Path::new("/"));
        stores
            .filter(|(_, mark)| mark.owners.split(' ').any(|owner| helpers.contains(&owner)))
            .map(|(path, _)| path)
            .collect()
    }

    /// Where `text` has a secret that its format, or the words before it, give away.
    pub fn secret_spans(&self, text: &str) -> Vec<Range<usize>> {
        self.secrets.spans(text)
    }

    pub(crate) fn is_hidden_in_home(&self, path: &Path) -> bool {
        path.strip_prefix(&self.places.home)
            .is_ok_and(|rest| rest.as_os_str().as_encoded_bytes().starts_with(b"."))
            || self.layout.config_folders.iter().any(|folder| path.starts_with(folder))
    }
}
