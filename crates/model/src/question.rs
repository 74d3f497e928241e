//! What a person is asked.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Cause, Reason, Rule};

/// An action that waits for a person. Its text comes from the run, and must be escaped when shown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Question {
    /// What `reins approve` takes: the start of the run's id, a dash and a number.
    pub id: String,
    /// The id of the run that asks.
    pub run: String,
    /// The name that the run was given with `--name`.
    pub name: Option<String>,
    /// The run's workspace, or the directory that it started in.
    pub folder: String,
    /// What is being tried, such as `read` or `connect`.
    pub action: String,
    /// The path, command or host that it is tried on.
    pub target: String,
    /// The old path of a rename or a link.
    pub from: Option<String>,
    /// The arguments of a tool call, as JSON in which long values are cut short.
    pub arguments: Option<String>,
    /// A sentence on what it would do to the file, such as to append to it or to empty it.
    pub effect: Option<String>,
    /// The filters' total risk score.
    pub score: f64,
    /// Why it is asked, with the most important reason first.
    pub reasons: Vec<Reason>,
    /// The first process that asked.
    pub pid: i32,
    /// Its role.
    pub role: Option<crate::Role>,
    /// The package, if it is an install script.
    pub package: Option<String>,
    /// Its name, if it is an MCP server.
    pub server: Option<String>,
    /// The commands that led to it, from the run's first process down.
    pub chain: Vec<String>,
    /// The change, where it can be seen beforehand.
    pub diff: Option<String>,
    /// The rules that an answer can be remembered as.
    pub causes: Vec<Cause>,
    /// Whether the answer can be a masked copy of the file.
    pub can_mask: bool,
    /// For a question about a secret, the only program that a lasting yes covers.
    pub program: Option<String>,
    /// Whether even an answer for once holds until the run ends, as one about sending a token does.
    pub lasts_the_run: bool,
    /// How many callers wait for it.
    pub waiting: usize,
    /// When it counts as refused.
    pub expires: Timestamp,
}

impl Question {
    /// The rules that an answer covers, if it is widened or not.
    pub fn rules(&self, widen: bool) -> Vec<Rule> {
        if widen { self.wider_rules() } else { self.exact_rules() }
    }

    /// The rules that cover this action alone.
    pub fn exact_rules(&self) -> Vec<Rule> {
        sorted(self.causes.iter().map(|cause| &cause.exact))
    }

    /// The rules that cover its folder, command family or host.
    pub fn wider_rules(&self) -> Vec<Rule> {
        sorted(self.causes.iter().map(|cause| cause.wider.as_ref().unwrap_or(&cause.exact)))
    }

    /// What a person should know before they answer.
    pub fn advice(&self) -> Option<String> {
        // Where one answer must do for the run, the question's reasons weigh the two.
        let mask = (self.can_mask && !self.lasts_the_run)
            .then_some("A masked copy has a placeholder for each secret, and is usually enough.");
        let scope =
            self.program.as_ref().map(|program| format!("A lasting yes covers only {program}."));
        let duration = self.lasts_the_run.then_some("Any answer lasts until the run ends.");
        let folder = self.exact_rules().into_iter().find(Rule::is_for_folder);
        let answer = if self.lasts_the_run { "It" } else { "A lasting answer" };
        let folder = folder.map(|rule| format!("{answer} covers all of {rule}."));
        let sentences =
            [self.effect.as_deref(), mask, duration, scope.as_deref(), folder.as_deref()];
        let sentences = Vec::from_iter(sentences.into_iter().flatten());
        (!sentences.is_empty()).then(|| sentences.join(" "))
    }

    /// As it is remembered when the answer is the masked copy: by `mask` rules, for every program.
    pub fn masked(mut self) -> Self {
        for cause in &mut self.causes {
            cause.exact = cause.exact.clone().masked();
            cause.wider = cause.wider.take().map(Rule::masked);
        }
        Self { program: None, ..self }
    }

    /// Whether there is a wider rule to offer.
    pub fn can_widen(&self) -> bool {
        self.causes.iter().any(|cause| cause.wider.is_some())
    }

    /// The whole seconds until it expires, rounded up.
    pub fn seconds_left(&self) -> i64 {
        let milliseconds = self.expires.duration_since(Timestamp::now()).as_millis().max(0);
        (milliseconds as i64 + 999) / 1000
    }

    /// The action and its target, as one phrase.
    pub fn title(&self) -> String {
        let deed = match &self.from {
            Some(from) => format!("{} {from} → {}", self.action, self.target),
            None => crate::text::deed(&self.action, &self.target),
        };
        match self.role.zip(self.package.as_ref().or(self.server.as_ref())) {
            Some((role, name)) => format!("{deed}, by {}", role.phrase(Some(name))),
            None => deed,
        }
    }

    /// Which run asks, and where it works.
    pub fn origin(&self) -> String {
        format!("run {} in {}", self.name.as_ref().unwrap_or(&self.run), self.folder)
    }

    /// Sorts questions into groups that one widened answer would settle, in order of arrival.
    pub fn group(questions: Vec<Self>) -> Vec<Vec<Self>> {
        let mut groups: Vec<Vec<Self>> = Vec::new();
        for question in questions {
            match groups.iter_mut().find(|group| question.widens_to_cover(&group[0])) {
                Some(group) => group.push(question),
                None => groups.push(vec![question]),
            }
        }
        groups
    }

    /// Whether a widened answer to this question settles `other` too.
    pub fn widens_to_cover(&self, other: &Self) -> bool {
        self.run == other.run
            && self.program == other.program
            && self.can_mask == other.can_mask
            && self.can_widen()
            && self.wider_rules() == other.wider_rules()
    }

    /// Whether the two ask the same thing. Who asks matters only where it is about a secret.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.action == other.action
            && self.target == other.target
            && self.from == other.from
            && self.arguments == other.arguments
            && self.package == other.package
            && self.effect == other.effect
            && self.diff == other.diff
            && self.causes == other.causes
            && self.program == other.program
    }
}

fn sorted<'a>(rules: impl Iterator<Item = &'a Rule>) -> Vec<Rule> {
    let mut rules: Vec<_> = rules.cloned().collect();
    rules.sort();
    rules.dedup();
    rules
}
