//! The programs that a run started, and which of them a record belongs to.

use std::collections::HashMap;

use reins_model::{Record, Role, text};
use serde::Serialize;

use super::reply::Result;
use super::request::{Page, Query};

const MAX_PROCESSES: usize = 100_000;
const MAX_COMMAND_BYTES: usize = 2000;
const PROCESSES_PER_PAGE: usize = 200;
/// The `program` of the records that the supervisor writes about itself.
const SUPERVISOR: &str = "reins";

#[derive(Default)]
pub struct Processes {
    /// In the order of their records. The other fields hold indices into this.
    all: Vec<Process>,
    /// What each pid has run, apart from the refused.
    by_pid: HashMap<i32, Vec<usize>>,
    /// The model's commands.
    commands: Vec<usize>,
    /// How many came after the limit, and the record of the first.
    unlisted: usize,
    first_unlisted: Option<u64>,
}

/// One `exec` record.
#[derive(Clone, Serialize)]
pub struct Process {
    pub seq: u64,
    pid: i32,
    parent: Option<i32>,
    command: String,
    role: Option<Role>,
    /// The install script or MCP server that it is part of, as a phrase.
    by: Option<String>,
    is_refused: bool,
    depth: usize,
    #[serde(skip)]
    started_by: Option<usize>,
}

#[derive(Serialize)]
pub struct Tree<'a> {
    #[serde(flatten)]
    page: Page<&'a Process>,
    unlisted: usize,
}

impl Processes {
    pub fn add(&mut self, exec: &Record<'_>) {
        if self.all.len() == MAX_PROCESSES {
            self.unlisted += 1;
            self.first_unlisted.get_or_insert(exec.seq);
            return;
        }
        let index = self.all.len();
        let started_by = self.starter_of(exec);
        let command = exec.command().unwrap_or(&exec.target);
        self.all.push(Process {
            seq: exec.seq,
            pid: exec.pid,
            parent: exec.parent,
            command: text::shortened(command, MAX_COMMAND_BYTES).into_owned(),
            role: exec.role,
            by: exec.acting_for(),
            is_refused: exec.is_refusal(),
            depth: started_by.map_or(0, |starter| self.all[starter].depth + 1),
            started_by,
        });
        if !exec.is_refusal() {
            self.by_pid.entry(exec.pid).or_default().push(index);
        }
        if exec.command().is_some() {
            self.commands.push(index);
        }
    }

    /// The program that made a record, then the one that started that, and so on.
    pub fn ancestry(&self, record: &Record<'_>) -> impl Iterator<Item = &Process> {
        std::iter::successors(self.owner_of(record), |&index| self.all[index].started_by)
            .map(|index| &self.all[index])
    }

    pub fn find(&self, seq: u64) -> Option<&Process> {
        let index = self.all.binary_search_by_key(&seq, |process| process.seq).ok()?;
        Some(&self.all[index])
    }

    /// Those that match the query's `search`, each before the ones that it started.
    pub fn tree(&self, query: &Query) -> Result<Tree<'_>> {
        let mut children: HashMap<Option<usize>, Vec<usize>> = HashMap::new();
        for (index, process) in self.all.iter().enumerate().rev() {
            children.entry(process.started_by).or_default().push(index);
        }
        let matches = query.search();
        let mut listed = Vec::new();
        let mut stack = children.remove(&None).unwrap_or_default();
        while let Some(index) = stack.pop() {
            if matches(&self.all[index].command) {
                listed.push(&self.all[index]);
            }
            stack.extend(children.remove(&Some(index)).unwrap_or_default());
        }
        Ok(Tree { page: Page::of(listed, PROCESSES_PER_PAGE, query)?, unlisted: self.unlisted })
    }

    fn owner_of(&self, record: &Record<'_>) -> Option<usize> {
        // reins records a command's exit itself, and names the command's `exec`.
        if record.status.is_some() {
            return self.all.binary_search_by_key(&record.of?, |process| process.seq).ok();
        }
        if record.program == SUPERVISOR || self.first_unlisted.is_some_and(|seq| record.seq >= seq)
        {
            return None;
        }
        if let Ok(own) = self.all.binary_search_by_key(&record.seq, |process| process.seq) {
            return Some(own);
        }
        // A subshell has no `exec`, and so is put down to the command that was started last.
        self.running_as(record.pid, record.seq).or_else(|| self.latest(&self.commands, record.seq))
    }

    fn starter_of(&self, exec: &Record<'_>) -> Option<usize> {
        // With another parent, it is a new process that has been given an old pid.
        let replaced = self.running_as(exec.pid, exec.seq);
        let replaced = replaced.filter(|&index| self.all[index].parent == exec.parent);
        let known = replaced.or_else(|| self.running_as(exec.parent?, exec.seq));
        if known.is_none() && exec.command().is_none() {
            return self.latest(&self.commands, exec.seq);
        }
        known
    }

    fn running_as(&self, pid: i32, seq: u64) -> Option<usize> {
        self.latest(self.by_pid.get(&pid)?, seq)
    }

    fn latest(&self, indices: &[usize], seq: u64) -> Option<usize> {
        let earlier = indices.partition_point(|&index| self.all[index].seq <= seq);
        indices[..earlier].last().copied()
    }
}
