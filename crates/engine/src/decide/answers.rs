//! The one store of answers that last beyond their question.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use reins_model::{Kind, Question, Response, Rule, Scope, Verdict};
use reins_policy::{Answers, Policy};

const MAX_TOPICS: usize = 10_000;

pub struct LastingAnswers {
    /// Holds the answers that are rules, for this run.
    policy: Arc<Policy>,
    /// Holds those given with `always`, for later runs.
    file: Answers,
    /// What was approved for this run that no rule can express.
    approved_topics: Mutex<HashSet<String>>,
}

impl LastingAnswers {
    pub fn new(policy: Arc<Policy>, file: Answers) -> Self {
        Self { policy, file, approved_topics: Mutex::default() }
    }

    /// Turns an answer into rules, unless it is for once.
    pub fn remember(&self, question: &Question, decision: &Response) -> Result<(), String> {
        if decision.scope == Scope::Once {
            return Ok(());
        }
        let mut rules = question.rules(decision.widen);
        let verdict = if !decision.allow {
            Verdict::Deny
        } else if rules.iter().any(Rule::is_mask) {
            Verdict::Ask
        } else {
            Verdict::Allow
        };
        if verdict == Verdict::Allow
            && let Some(program) = &question.program
        {
            for rule in rules
                .iter_mut()
                .filter(|rule| rule.kind == Kind::Read || rule.credential().is_some())
            {
                *rule = rule.clone().for_program(program);
            }
        }
        if decision.scope == Scope::Always {
            let stored = self.file.edit(|answers| {
                answers.retain(|(_, rule)| !rules.contains(rule));
                answers.extend(rules.iter().map(|rule| (verdict, rule.clone())));
            });
            stored.map_err(|error| format!("cannot store the answer: {error}"))?;
        }
        for rule in rules {
            self.policy.rules.remember(verdict, rule)?;
        }
        Ok(())
    }

    pub fn list(&self) -> Vec<(Verdict, Rule)> {
        self.policy.rules.answers()
    }

    pub fn allow(&self, rule: Rule) -> Result<(), String> {
        self.policy.rules.remember(Verdict::Allow, rule)
    }

    /// A topic does not say which rule it was approved with, so all of them go.
    pub fn withdraw(&self, answers: &[(Verdict, Rule)]) {
        self.policy.rules.forget(answers);
        self.approved_topics.lock().clear();
    }

    pub fn approve_topic(&self, topic: String) {
        let mut topics = self.approved_topics.lock();
        if topics.len() < MAX_TOPICS {
            topics.insert(topic);
        }
    }

    pub fn is_approved(&self, topic: &str) -> bool {
        self.approved_topics.lock().contains(topic)
    }
}
