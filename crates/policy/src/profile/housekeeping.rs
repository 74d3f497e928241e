//! What an agent tries by itself and can do without: terminal queries, update checks and telemetry.
//!
//! Such an action is denied, with no question. It is never allowed for being on
//! this list, so a program that poses as the agent gains nothing.

use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use reins_model::{Evidence, HOUSEKEEPING, Reason, Verdict};

use super::Profile;
use crate::access::Access;
use crate::command::caller_names;
use crate::pattern::Anchors;
use crate::rule::CompiledRule;
use crate::{Places, Policy};

#[derive(Debug, Default)]
pub(super) struct State {
    /// The profile's two lists, parsed at first use.
    declined: OnceLock<Vec<CompiledRule>>,
    declined_at_start: OnceLock<Vec<CompiledRule>>,
    has_begun_work: AtomicBool,
}

impl Policy {
    /// Reports that the agent has been given a prompt, or has run a command for its model.
    #[doc(hidden)]
    pub fn observe_work(&self) {
        self.profile.housekeeping.has_begun_work.store(true, Ordering::Relaxed);
    }

    /// The reason to deny, if this is the agent's own housekeeping.
    pub(crate) fn housekeeping(
        &self,
        access: &Access<'_>,
        evidence: &dyn Evidence,
    ) -> Option<Reason> {
        let profile = &self.profile;
        let state = &profile.housekeeping;
        let covers = |texts: &[String], rules: &OnceLock<Vec<CompiledRule>>| {
            let parse_all =
                || texts.iter().filter_map(|text| parse(text, &self.anchors).ok()).collect();
            rules.get_or_init(parse_all).iter().any(|rule| rule.matches(access, evidence))
        };
        // The same action by one of the model's commands is work, and deserves its question.
        let is_starting = !state.has_begun_work.load(Ordering::Relaxed);
        let is_declined = (covers(&profile.declined, &state.declined)
            && profile.is_caller(evidence))
            || (is_starting && covers(&profile.declined_at_start, &state.declined_at_start));
        if !is_declined {
            return None;
        }
        let text = format!("it counts as {}'s housekeeping, unless a rule allows it", profile.name);
        Some(Reason { source: HOUSEKEEPING.into(), score: 0.0, text })
    }
}

impl Profile {
    /// Whether the caller is the agent: by its name, or as a script in the agent's package.
    fn is_caller(&self, evidence: &dyn Evidence) -> bool {
        let names = caller_names(evidence);
        if names.iter().any(|name| self.is_named_by(name)) {
            return true;
        }
        let arguments = evidence.arguments();
        let script = arguments.iter().skip(1).map(Path::new).find(|word| word.is_absolute());
        let package = script
            .iter()
            .flat_map(|script| script.iter().skip_while(|name| *name != "node_modules"));
        let mut folders = package.filter_map(|name| name.to_str());
        names.iter().any(|name| name == "node") && folders.any(|name| self.is_named_by(name))
    }

    pub(super) fn check_declined(&self, places: &Places) -> Result<(), String> {
        let anchors = Anchors { home: places.home.clone(), base: places.current.clone() };
        for text in self.declined.iter().chain(&self.declined_at_start) {
            parse(text, &anchors)?;
        }
        Ok(())
    }
}

fn parse(text: &str, anchors: &Anchors) -> Result<CompiledRule, String> {
    CompiledRule::typed(Verdict::Deny, text.parse()?, anchors)
}
