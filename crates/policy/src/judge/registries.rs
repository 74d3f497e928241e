//! The user's package registries: downloads from them pass with no rule, and uploads ask.

use std::collections::{BTreeMap, HashSet};

use reins_model::{
    Endpoint, Evidence, HostPort, Kind, Peer, Reason, RequestLine, Rule, Transport, Verdict, table,
    wildcard,
};

use super::filters::findings::ASK;
use crate::Policy;
use crate::access::Access;
use crate::command::caller_names;

/// The ways to find each tool's registries, and the routes that only query one.
pub const REGISTRIES: &str = include_str!("../../data/registries.txt");
/// The longest path, and the longest value of a header, in a plain request.
const MAX_PLAIN_LENGTH: usize = 256;

impl Policy {
    /// A package manager of the user's that gets packages from `to`.
    pub(crate) fn registry_user(&self, to: &Endpoint<'_>) -> Option<&str> {
        let Endpoint::Inet { address, name, transport: Transport::Tcp } = *to else { return None };
        // Through a tunnel, an upload cannot be told from a download.
        if !self.settings.registries || self.is_tunnelled(to) {
            return None;
        }
        let configured = self.probes.configured_registries(self);
        if let Some((_, tool)) = configured.iter().find(|(host, _)| host.is(to)) {
            return Some(tool);
        }
        // Asking takes a second, and no tool's default is a bare address or on this machine.
        if name.is_none() || address.ip().is_loopback() {
            return None;
        }
        let reported = self.probes.reported_registries(self);
        reported.iter().find(|(host, _)| host.is(to)).map(|(_, tool)| tool.as_str())
    }

    /// Whether `to` is a registry that no rule or answer allows outright. Each request to it must
    /// then be inspected, and shown to [`Policy::registry_objection`].
    pub fn is_download_only(&self, to: &Endpoint<'_>, evidence: &dyn Evidence) -> bool {
        let access = Access::Connect(*to, Peer::Outside);
        let is_allowed = self
            .rules
            .any(|rule| rule.verdict == Verdict::Allow && rule.matches(&access, evidence));
        !is_allowed && self.registry_user(to).is_some()
    }

    /// Why a person must see an HTTP request to a registry, if one must.
    pub fn registry_objection(
        &self,
        to: &Endpoint<'_>,
        line: &RequestLine,
        headers: &str,
        evidence: &dyn Evidence,
    ) -> Option<Reason> {
        if !self.is_download_only(to, evidence) {
            return None;
        }
        let text = if !is_download(&line.method, &line.path, line.has_body) {
            "it sends something to a package registry, and only downloads pass unasked"
        } else if self.state.read().has_read_a_secret {
            "it is a request to a package registry, after a secret was read"
        } else if !is_plain(line, headers) && !is_package_manager(evidence) {
            "it is more than a plain request for a package, and comes from no package manager"
        } else {
            return None;
        };
        Some(Reason { source: "egress".into(), score: ASK, text: text.into() })
    }

    /// A rule for each of the user's registries, with a comment that names a tool which uses it.
    pub fn registry_rules(&self) -> Vec<(Rule, String)> {
        let mut found = BTreeMap::from_iter(self.probes.reported_registries(self).to_vec());
        found.extend(self.probes.configured_registries(self).to_vec());
        let rule = |(host, tool): (HostPort, String)| {
            (Rule::new(Kind::Connect, host.to_string()), format!("where {tool} gets packages"))
        };
        found.into_iter().map(rule).collect()
    }
}

fn is_package_manager(evidence: &dyn Evidence) -> bool {
    let managers = table::list(REGISTRIES, "manager");
    let mut names = caller_names(evidence);
    // As in `python -m pip`.
    let arguments = evidence.arguments();
    let words = Vec::from_iter(arguments.iter().take(4).map(|word| word.to_string_lossy()));
    names.extend(words.windows(2).filter(|pair| pair[0] == "-m").map(|pair| pair[1].to_string()));
    names.iter().any(|name| managers.iter().any(|manager| wildcard(manager, name)))
}

/// Whether a request has room for little more than a package's name. Each header is `name: value`.
fn is_plain(line: &RequestLine, headers: &str) -> bool {
    let usual = table::list(REGISTRIES, "header");
    let mut seen = HashSet::new();
    let is_usual = |(name, value): (_, &str)| {
        usual.contains(&name) && seen.insert(name) && value.len() <= MAX_PLAIN_LENGTH
    };
    matches!(line.method.as_str(), "GET" | "HEAD")
        && !line.has_query
        && line.path.len() <= MAX_PLAIN_LENGTH
        && headers.lines().filter_map(|header| header.split_once(':')).all(is_usual)
}

/// Whether an HTTP request only reads. Package managers and git also do that with a `POST`.
pub fn is_download(method: &str, path: &str, has_body: bool) -> bool {
    let path = path.split('?').next().unwrap_or(path);
    match method {
        "GET" | "HEAD" | "OPTIONS" => !has_body,
        // A server may resolve `..` and escapes, and so reach another route.
        "POST" if path.contains("..") || path.contains(['%', ';']) => false,
        "POST" => table::list(REGISTRIES, "query").iter().any(|pattern| wildcard(pattern, path)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn audits_are_downloads_and_uploads_are_not() {
        for (method, path, has_body, expected) in [
            ("GET", "/left-pad", false, true),
            ("GET", "/left-pad", true, false),
            ("POST", "/npm/-/npm/v1/security/advisories/bulk", true, true),
            ("POST", "/-/npm/v1/security/../../../../legacy/", true, false),
            ("POST", "/legacy/?/git-upload-pack", true, false),
            ("PUT", "/left-pad", true, false),
            ("DELETE", "/api/v1/crates/a/1.0.0/yank", false, false),
        ] {
            assert_eq!(is_download(method, path, has_body), expected, "{method} {path}");
        }
    }
}
