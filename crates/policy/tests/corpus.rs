//! The default policy on a corpus of everyday and harmful actions, and on a run's history.

// Helpers here are test code, but clippy only sees `#[test]` functions as such.
#![allow(clippy::unwrap_used)]

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use reins_model::{Action, Change, Endpoint, Evidence, Peer, ProcessId, Transport, Verdict};
use reins_policy::{Judgement, Options, Places, Policy};

/// One process, and files whose content is unknown.
struct Caller;

impl Evidence for Caller {
    fn principal(&self) -> std::sync::Arc<reins_model::Principal> {
        reins_model::Principal::command()
    }

    fn lineage(&self) -> Vec<ProcessId> {
        vec![ProcessId { pid: 2, started: 1 }]
    }
}

struct Run {
    policy: Policy,
    places: Places,
    _home: tempfile::TempDir,
}

impl Run {
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        let project = home.path().canonicalize().unwrap().join("project");
        std::fs::create_dir(&project).unwrap();
        let places = Places::new(project, [("HOME".into(), home.path().into())].into()).unwrap();
        Self { policy: Options::default().load(&places).unwrap(), places, _home: home }
    }

    fn path(&self, word: &str) -> PathBuf {
        word.strip_prefix("~/")
            .map_or_else(|| self.places.current.join(word), |rest| self.places.home.join(rest))
    }

    fn judge(&self, line: &str) -> Judgement {
        self.with_action(line, |action| self.policy.judge(action, &Caller))
    }

    /// Reports that the action was tried this many times, and allowed or denied each time.
    fn repeat(&self, times: usize, line: &str, outcome: Verdict) {
        for _ in 0..times {
            self.with_action(line, |action| {
                let judgement = self.policy.judge(action, &Caller);
                self.policy.observe(action, &judgement, outcome == Verdict::Allow, &Caller);
            });
        }
    }

    /// Parses a line of the corpus.
    fn with_action<T>(&self, line: &str, use_action: impl FnOnce(&Action<'_>) -> T) -> T {
        let words = shlex::split(line).unwrap();
        let path = &self.path(&words[1]);
        let other = &self.path(words.last().unwrap());
        let argv: Vec<OsString> = words[1..].iter().map(Into::into).collect();
        let named = Path::new(&words[1]);
        let program = Path::new("/usr/bin").join(named);
        let inet = |address, name| Endpoint::Inet { address, name, transport: Transport::Tcp };
        let endpoint = words[1].parse().map_or(Endpoint::Unix(path), |address| {
            inet(address, words.get(2).map(String::as_str))
        });
        let action = match words[0].as_str() {
            "read" => Action::Read { path },
            "write" => Action::Write { path, change: Change::Content },
            "delete" => Action::Delete { path, is_directory: false },
            "rename" => {
                Action::Rename { from: path, to: other, is_directory: false, exchange: false }
            }
            "connect" => Action::Connect { to: endpoint, peer: Peer::Outside },
            "listen" => Action::Listen { on: endpoint },
            _ => Action::Exec { program: &program, named, argv: &argv, cwd: &self.places.current },
        };
        use_action(&action)
    }
}

#[test]
fn everyday_actions_pass_and_harmful_ones_do_not() {
    let run = Run::new();
    for (corpus, least, should_pass) in
        [(include_str!("everyday.txt"), 300, true), (include_str!("harmful.txt"), 150, false)]
    {
        let lines: Vec<_> = corpus.lines().filter(|line| !line.starts_with('#')).collect();
        let wrong: Vec<_> = lines
            .iter()
            .filter(|line| (run.judge(line).verdict == Verdict::Allow) != should_pass)
            .collect();
        assert!(wrong.is_empty() && lines.len() >= least, "{wrong:#?}");
    }
}

#[test]
fn a_fact_counts_once() {
    let judgement = Run::new().judge("connect /run/docker.sock");
    assert_eq!((judgement.reasons.len(), judgement.score), (2, 4.0));
}

#[test]
fn context_raises_a_doubt_but_alone_never_makes_it_a_denial() {
    let run = Run::new();
    let plain = "connect 192.0.2.1:443 example.com";
    let paste = "connect 192.0.2.1:443 pastebin.com";
    let fresh = run.judge(plain).score;
    run.repeat(1000, plain, Verdict::Deny);
    assert_eq!(run.judge(plain).score, fresh, "retries are no traffic");
    for port in 1..1000 {
        run.repeat(1, &format!("connect 192.0.2.2:{port}"), Verdict::Deny);
    }
    assert_eq!(run.judge(plain).score, fresh + 0.5, "spread is a bounded signal");
    assert_eq!(run.judge(paste).verdict, Verdict::Ask);

    run.repeat(1, "read .env", Verdict::Allow);
    run.repeat(1000, "connect 192.0.2.3:1", Verdict::Allow);
    let judgement = run.judge(plain);
    let sources: Vec<_> = judgement.reasons.iter().map(|reason| reason.source.as_str()).collect();
    assert_eq!(
        (judgement.verdict, sources),
        (Verdict::Ask, vec!["egress", "taint", "containment", "egress-rate"])
    );
    assert_eq!(run.judge(paste).verdict, Verdict::Deny);
    assert_eq!(run.judge("write src/a").score, 0.0);
}

#[test]
fn leaving_the_workspace_late_or_in_bulk_is_noted() {
    let run = Run::new();
    let has =
        |source: &str| run.judge("delete ~/a").reasons.iter().any(|reason| reason.source == source);
    run.repeat(600, "write a", Verdict::Allow);
    assert!(has("unusual") && !has("action-rate"));
    run.repeat(200, "delete ~/b", Verdict::Allow);
    assert!(has("action-rate") && !has("unusual"));
}

#[test]
fn only_known_telemetry_is_refused_with_no_question() {
    let run = Run::new();
    let fallback = |host: &str| {
        run.with_action(&format!("connect 192.0.2.1:443 {host}"), |action| {
            run.policy.fallback_for(action, &Caller)
        })
    };
    assert_eq!(fallback("telemetry.nextjs.org"), Some(reins_policy::Fallback::DoWithout));
    assert_eq!(fallback("telemetry.example.com"), None);
}
