//! A run as its user thinks of it: prompts, with their commands, files, hosts and refusals.

use std::collections::{BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use reins_audit::{Reader, Record, RecordKind, text};
use serde::Serialize;

use crate::{Changes, ChangesKind, CheckpointKind, Difference, Moment, Outcome, Result, RunDir};

/// A turn keeps this many commands, files, hosts and refusals, and counts the rest.
const MAX_LISTED: usize = 200;
const MAX_HOOK_DELAY: SignedDuration = SignedDuration::from_secs(10);

/// How reins learned that a prompt began. It is the `change` of a `prompt` record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum PromptSource {
    /// The run began.
    Start,
    /// The agent's hook reported it.
    Hook,
    /// The person pressed Enter.
    Enter,
    /// `reins checkpoint`.
    Manual,
}

impl PromptSource {
    /// The word in a record.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Hook => "hook",
            Self::Enter => "enter",
            Self::Manual => "manual",
        }
    }

    fn of(record: &Record<'_>) -> Self {
        let is_named = |source: &Self| record.change.as_deref() == Some(source.as_str());
        [Self::Hook, Self::Manual].into_iter().find(is_named).unwrap_or(Self::Enter)
    }
}

/// One prompt, and what came of it. Its text comes from the run, and must be escaped when shown.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Turn {
    /// Its first record. Undoing to this takes back the turn and all that followed.
    pub seq: u64,
    /// When it began.
    pub time: Timestamp,
    /// How it was noticed.
    pub source: PromptSource,
    /// The prompt's text, without secrets. It may be empty.
    pub label: String,
    /// The model's commands, in order.
    pub commands: Vec<StoryCommand>,
    /// How many commands there were, listed or not.
    pub command_count: usize,
    /// The files that it changed, apart from git's own.
    pub files: Vec<StoryFile>,
    /// How many files there were, listed or not.
    pub file_count: usize,
    /// Whether it changed a repository's commits, refs or index. Only a prompt's turn can tell.
    pub changes_git: bool,
    /// Whether all that it changed has been undone.
    pub is_undone: bool,
    /// The hosts that it reached, apart from the agent's model host.
    pub hosts: BTreeSet<String>,
    /// The hosts that it was allowed to reach, but to which every connection failed.
    pub unreachable_hosts: BTreeSet<String>,
    /// For each host, how many of the connections to it are not known to have failed.
    #[serde(skip)]
    connections: HashMap<String, usize>,
    /// What was refused, each thing once.
    pub refusals: Vec<StoryRefusal>,
}

/// A command, without the agent's shell wrapper.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StoryCommand {
    /// Its record.
    pub seq: u64,
    /// Its text.
    pub command: String,
}

/// A file that a turn changed.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StoryFile {
    /// Its path, relative to the workspace if it is in there.
    pub path: String,
    /// `added`, `removed`, `modified` or `renamed`.
    pub outcome: &'static str,
    /// The lines added, where they can be counted.
    pub added: Option<usize>,
    /// The lines removed, where they can be counted.
    pub removed: Option<usize>,
    /// Whether it is in a folder of build output. Such files are listed last.
    pub is_build_output: bool,
}

/// Something that was stopped.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StoryRefusal {
    /// Its first record.
    pub seq: u64,
    /// What was tried.
    pub action: String,
    /// On what.
    pub target: String,
    /// The main reason.
    pub why: String,
    /// What came of the question, if there was one.
    pub answer: Option<reins_audit::Answer>,
}

impl RunDir {
    /// The run's turns, oldest first. What came before the first prompt is a turn of its own.
    pub fn story(&self) -> Result<Vec<Turn>> {
        self.read_story(Reader::open(self)?)
    }

    /// As much of the story as can be read, from a log that may be damaged.
    #[doc(hidden)]
    pub fn readable_story(&self) -> Result<Vec<Turn>> {
        self.read_story(Reader::open(self)?.skipping_damage())
    }

    fn read_story(&self, mut reader: Reader) -> Result<Vec<Turn>> {
        let changes = self.changes()?;
        let mut turns = Vec::new();
        // A stage keeps no history, so only the log tells which turn last touched a file.
        let mut last_touched = HashMap::new();
        while let Some((record, _)) = reader.next_record()? {
            add_record(&mut turns, &record);
            if changes.kind() == ChangesKind::Staged && is_change(&record) {
                last_touched.insert(record.target.into_owned(), record.seq);
            }
        }
        let mut files = Files { run: self, changes: &changes, turns: &mut turns };
        match changes.kind() {
            ChangesKind::Collected => {}
            ChangesKind::Journalled if files.turns.len() > 1 => files.add_by_checkpoint()?,
            ChangesKind::Journalled | ChangesKind::Staged => files.add_by_record(&last_touched)?,
        }
        turns.retain(Turn::is_worth_telling);
        Ok(turns)
    }
}

/// Gives each turn its files.
struct Files<'a> {
    run: &'a RunDir,
    changes: &'a Changes,
    turns: &'a mut [Turn],
}

impl Files<'_> {
    fn add_by_checkpoint(&mut self) -> Result<()> {
        let mut is_under_prompt = false;
        for checkpoint in self.changes.checkpoints()? {
            // A prompt's files include those of its commands.
            if checkpoint.kind != CheckpointKind::Command {
                is_under_prompt = true;
            } else if is_under_prompt {
                continue;
            }
            for difference in &checkpoint.files {
                self.add(checkpoint.seq, difference);
            }
            if let Some(turn) = self.turn_at(checkpoint.seq) {
                turn.changes_git |= checkpoint.changes_git;
                turn.is_undone = checkpoint.is_undone;
            }
        }
        Ok(())
    }

    fn add_by_record(&mut self, last_touched: &HashMap<String, u64>) -> Result<()> {
        let mut listing = self.changes.listing(Moment::Start, &[], |file| !file.is_gits_own())?;
        self.run.sort_source_first(&mut listing.differences);
        for difference in &listing.differences {
            let seq = last_touched.get(&*text::of_path(&difference.path));
            self.add(seq.copied().unwrap_or(u64::MAX), difference);
        }
        Ok(())
    }

    fn add(&mut self, seq: u64, difference: &Difference) {
        let Self { run, changes, .. } = *self;
        let Some(turn) = self.turn_at(seq) else { return };
        turn.file_count += 1;
        if turn.files.len() >= MAX_LISTED {
            return;
        }
        let path = difference.path.strip_prefix(run.base()).unwrap_or(&difference.path);
        let diff = changes.diff(difference).ok().filter(|diff| diff.obstacle.is_none());
        turn.files.push(StoryFile {
            path: text::of_path(path).into_owned(),
            outcome: match difference.outcome {
                _ if difference.renamed_from().is_some() => "renamed",
                Outcome::Added => "added",
                Outcome::Removed => "removed",
                Outcome::Modified | Outcome::Touched => "modified",
            },
            added: diff.as_ref().map(|diff| diff.added),
            removed: diff.as_ref().map(|diff| diff.removed),
            is_build_output: run.is_build_output(difference),
        });
    }

    fn turn_at(&mut self, seq: u64) -> Option<&mut Turn> {
        self.turns.iter_mut().rfind(|turn| turn.seq <= seq)
    }
}

fn is_change(record: &Record<'_>) -> bool {
    let changes_a_file = matches!(
        record.kind(),
        RecordKind::Write | RecordKind::Delete | RecordKind::Rename | RecordKind::Link
    );
    changes_a_file && record.verdict.is_some() && !record.is_refusal()
}

/// Every prompt reaches the model, so that is not worth telling.
fn is_to_model_host(record: &Record<'_>) -> bool {
    record.kind() == RecordKind::Connect
        && record.verdict == Some(reins_model::Verdict::Allow)
        && record.reasons.iter().any(|reason| reason.source == "profile")
}

fn add_record(turns: &mut Vec<Turn>, record: &Record<'_>) {
    match (record.kind(), turns.last_mut()) {
        (RecordKind::Prompt, Some(turn)) if turn.is_labelled_by(record) => {
            turn.source = PromptSource::Hook;
            turn.label = record.target.to_string();
        }
        (RecordKind::Prompt, _) => turns.push(Turn::new(record, PromptSource::of(record))),
        (_, Some(turn)) => turn.add(record),
        (_, None) => turns.push(Turn::new(record, PromptSource::Start)),
    }
}

impl Turn {
    fn new(record: &Record<'_>, source: PromptSource) -> Self {
        Self {
            seq: record.seq,
            time: record.time,
            source,
            label: record.target.to_string(),
            commands: Vec::new(),
            command_count: 0,
            files: Vec::new(),
            file_count: 0,
            changes_git: false,
            is_undone: false,
            hosts: BTreeSet::new(),
            unreachable_hosts: BTreeSet::new(),
            connections: HashMap::new(),
            refusals: Vec::new(),
        }
    }

    fn add(&mut self, record: &Record<'_>) {
        if record.is_housekeeping() || is_to_model_host(record) {
            return;
        }
        if record.is_refusal() {
            self.add_refusal(record);
        } else if let Some(command) = record.command() {
            self.command_count += 1;
            if self.commands.len() < MAX_LISTED {
                self.commands.push(StoryCommand { seq: record.seq, command: command.to_owned() });
            }
        } else if record.kind() == RecordKind::Connect && !record.target.starts_with("unix:") {
            self.add_connection(&record.target);
        } else if record.kind() == RecordKind::Failed {
            self.add_failure(&record.target);
        }
    }

    fn add_connection(&mut self, host: &str) {
        if self.connections.len() < MAX_LISTED || self.connections.contains_key(host) {
            *self.connections.entry(host.to_owned()).or_default() += 1;
            self.unreachable_hosts.remove(host);
            self.hosts.insert(host.to_owned());
        }
    }

    fn add_failure(&mut self, target: &str) {
        let Some(count) = self.connections.get_mut(target) else { return };
        *count = count.saturating_sub(1);
        if *count == 0 {
            self.unreachable_hosts.extend(self.hosts.take(target));
        }
    }

    fn add_refusal(&mut self, record: &Record<'_>) {
        let is_same =
            |known: &StoryRefusal| known.action == record.action && known.target == record.target;
        if self.refusals.len() < MAX_LISTED && !self.refusals.iter().any(is_same) {
            self.refusals.push(StoryRefusal {
                seq: record.seq,
                action: record.action.to_string(),
                target: record.target.to_string(),
                why: record.reasons.first().map(|reason| reason.text.clone()).unwrap_or_default(),
                answer: record.answer,
            });
        }
    }

    /// Whether `prompt` is the hook's report of the Enter that began this turn.
    fn is_labelled_by(&self, prompt: &Record<'_>) -> bool {
        self.source == PromptSource::Enter
            && PromptSource::of(prompt) == PromptSource::Hook
            && self.command_count == 0
            && prompt.time.duration_since(self.time) < MAX_HOOK_DELAY
    }

    /// Enter is also pressed in menus.
    fn is_worth_telling(&self) -> bool {
        let has_work =
            self.command_count > 0 || !self.files.is_empty() || !self.refusals.is_empty();
        has_work || matches!(self.source, PromptSource::Hook | PromptSource::Manual)
    }
}
