//! A loaded policy, and what it says about places.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use parking_lot::{Mutex, RwLock};
use reins_model::{
    Action, Endpoint, Evidence, FIRST_PLACEHOLDER, Kind, Peer, Rule, Transport, Unknown, Verdict,
};

use crate::command::Tools;
use crate::content::Contents;
use crate::filters::{Destinations, Weights};
use crate::git::history::History;
use crate::layout::{Class, Layout};
use crate::load::RuleSources;
use crate::pattern::{Anchors, DestinationPattern};
use crate::protection::Protection;
use crate::registries::Registries;
use crate::rule::CompiledRule;
use crate::secrets::{Scanner, Watchlist};
use crate::state::State;
use crate::{Places, Profile, Settings, Zone};

/// Every layer of policy, and what one run has done so far.
pub struct Policy {
    /// Its keys, other than rules and filters.
    pub settings: Settings,
    /// The agent's profile.
    pub profile: Profile,
    /// What the user should hear about how it was loaded.
    pub notices: Vec<String>,
    pub(crate) anchors: Anchors,
    pub(crate) layout: Layout,
    pub(crate) protection: Protection,
    pub(crate) places: Places,
    /// Stands for the start of the run.
    pub(crate) loaded_at: SystemTime,
    pub(crate) rules: RwLock<Vec<CompiledRule>>,
    pub(crate) rule_sources: Mutex<RuleSources>,
    pub(crate) read_denied_places: Vec<PathBuf>,
    pub(crate) answers: RwLock<Vec<CompiledRule>>,
    pub(crate) weights: Weights,
    pub(crate) secrets: Scanner,
    pub(crate) canary_files: Vec<PathBuf>,
    pub(crate) canaries: Watchlist,
    pub(crate) destinations: Destinations,
    pub(crate) model_hosts: Vec<DestinationPattern>,
    pub(crate) private_sockets: Vec<PathBuf>,
    pub(crate) agent_state: Vec<PathBuf>,

    pub(crate) registries: Registries,
    pub(crate) history: History,
    pub(crate) contents: RwLock<Contents>,
    pub(crate) tools: Tools,
    pub(crate) state: RwLock<State>,
}

impl Policy {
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

    /// Whether the file holds secrets, so that its content must not be shown or committed.
    pub fn is_secret_file(&self, path: &Path, evidence: &dyn Evidence) -> bool {
        let mark = self.layout.store(path).or_else(|| self.layout.secret_by_name(path));
        mark.is_some_and(|mark| mark.class != Class::TokenFile || self.holds_token(path, evidence))
            || self.masked_mark(path).is_some()
            || self.has_mask_rule(path, evidence)
            || self.token_in_settings(path, evidence).is_some()
    }

    /// Whether a connection should fail quietly, so that its caller turns to plain DNS.
    pub fn is_bypassed(&self, to: &Endpoint<'_>) -> bool {
        matches!(to, Endpoint::Unix(_)) && self.destinations.find(self, "bypassed", to).is_some()
    }

    /// Whether a connection is to be left undecrypted: to a model host, or one under `tunnel`.
    pub fn is_tunnelled(&self, to: &Endpoint<'_>) -> bool {
        self.model_hosts.iter().any(|host| host.matches(to))
            || self.settings.tunnel.iter().any(|hosts| hosts.cover(to))
    }

    /// Whether a rule, an answer or the profile allows some port of a host, so that its name may be
    /// sent to a resolver.
    pub fn allows_name(&self, name: &str) -> bool {
        let port_for = |rule: &CompiledRule| rule.destination_pattern()?.port_for(name);
        let mut ports = self.map_allow_rules(port_for);
        ports.extend(self.model_hosts.iter().filter_map(|host| host.port_for(name)));
        ports.into_iter().any(|port| {
            let address = (FIRST_PLACEHOLDER, port).into();
            let to = Endpoint::Inet { address, name: Some(name), transport: Transport::Tcp };
            self.judge(&Action::Connect { to, peer: Peer::Outside }, &Unknown).verdict
                == Verdict::Allow
        })
    }

    fn map_allow_rules<T>(&self, select: impl Fn(&CompiledRule) -> Option<T>) -> Vec<T> {
        let mut selected = Vec::new();
        for rules in [&self.rules, &self.answers] {
            selected.extend(
                rules
                    .read()
                    .iter()
                    .filter(|rule| rule.verdict == Verdict::Allow)
                    .filter_map(&select),
            );
        }
        selected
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

    /// The read rules that a list of places cannot express.
    pub fn read_rules_beyond_places(&self) -> Vec<String> {
        let rules = self.rules.read();
        let limits_reading =
            |rule: &&CompiledRule| rule.text.kind == Kind::Read && rule.verdict != Verdict::Allow;
        let beyond =
            rules.iter().filter(limits_reading).filter(|rule| rule.read_denied_places().is_empty());
        let mut texts: Vec<_> = beyond
            .map(|rule| format!("{} {}", rule.text.keyword(rule.verdict), rule.text))
            .collect();
        texts.sort();
        texts.dedup();
        texts
    }

    /// Whether some rule or answer about reading covers only one program.
    #[doc(hidden)]
    pub fn reads_depend_on_program(&self) -> bool {
        let is_such = |rule: &CompiledRule| rule.text.kind == Kind::Read && rule.program.is_some();
        self.rules.read().iter().any(is_such) || self.answers.read().iter().any(is_such)
    }

    /// The places that `allow` rules of this kind lie in.
    pub fn allowed_places(&self, kind: Kind) -> Vec<PathBuf> {
        let roots = self.map_allow_rules(|rule| match rule.path_pattern() {
            Some(pattern) if rule.text.kind == kind => Some(pattern.roots().to_vec()),
            _ => None,
        });
        roots.concat()
    }

    /// The places that `allow` rules for Unix sockets lie in.
    pub fn allowed_sockets(&self) -> Vec<PathBuf> {
        let roots = self.map_allow_rules(|rule| match rule.destination_pattern()? {
            DestinationPattern::Unix(pattern) => Some(pattern.roots().to_vec()),
            _ => None,
        });
        roots.concat()
    }

    /// Whether it is a git or agent configuration, which is judged by what it sets.
    pub fn is_settings_file(&self, path: &Path) -> bool {
        self.layout
            .write_guard(path)
            .is_some_and(|mark| matches!(mark.class, Class::GitConfig | Class::Settings))
    }

    /// Settles later actions that `rule` covers, for the rest of the run.
    pub fn remember(&self, verdict: Verdict, rule: Rule) -> Result<(), String> {
        let rule = CompiledRule::new(verdict, rule, &self.anchors)?;
        self.answers.write().push(rule);
        Ok(())
    }

    /// `text` without the secrets in it.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut spans = self.secrets.spans(text);
        spans.extend(self.state.read().secrets_read.spans(text));
        spans.extend(self.canaries.spans(text));
        crate::secrets::redact(text, spans)
    }
}
