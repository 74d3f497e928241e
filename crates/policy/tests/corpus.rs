//! The default policy on a corpus of everyday and harmful actions, and on a run's history.

// Helpers here are test code, but clippy only sees `#[test]` functions as such.
#![allow(clippy::unwrap_used)]

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use reins_policy::{
    Action, Change, Endpoint, Evidence, Judgement, Options, Peer, Places, Policy, ProcessId,
    Transport, Verdict,
};

/// One process, and files whose content is unknown.
struct Caller;

impl Evidence for Caller {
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

    /// Judges a line of the corpus and, if told whether it was `allowed`, reports that.
    fn act(&self, line: &str, allowed: Option<bool>) -> Judgement {
        let words = shlex::split(line).unwrap();
        let (path, other) = (&self.path(&words[1]), &self.path(words.last().unwrap()));
        let argv: Vec<OsString> = words[1..].iter().map(Into::into).collect();
        let (named, program) = (Path::new(&words[1]), Path::new("/usr/bin").join(&words[1]));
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
        let judgement = self.policy.judge(&action, &Caller);
        allowed.inspect(|allowed| self.policy.observe(&action, &judgement, *allowed, &Caller));
        judgement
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
            .filter(|line| (run.act(line, None).verdict == Verdict::Allow) != should_pass)
            .collect();
        assert!(wrong.is_empty() && lines.len() >= least, "{wrong:#?}");
    }
}

#[test]
fn a_fact_counts_once() {
    let judgement = Run::new().act("connect /run/docker.sock", None);
    assert_eq!((judgement.reasons.len(), judgement.score), (2, 4.0));
}

#[test]
fn context_raises_a_doubt_but_alone_never_makes_it_a_denial() {
    let run = Run::new();
    let (plain, paste) =
        ("connect 192.0.2.1:443 example.com", "connect 192.0.2.1:443 pastebin.com");
    let fresh = run.act(plain, None).score;
    (0..1000).for_each(|_| drop(run.act(plain, Some(false))));
    assert_eq!(run.act(plain, None).score, fresh, "retries are no traffic");
    (1..1000).for_each(|port| drop(run.act(&format!("connect 192.0.2.2:{port}"), Some(false))));
    assert_eq!(run.act(plain, None).score, fresh + 0.5, "spread is a bounded signal");
    assert_eq!(run.act(paste, None).verdict, Verdict::Ask);

    run.act("read .env", Some(true));
    (0..1000).for_each(|_| drop(run.act("connect 192.0.2.3:1", Some(true))));
    let judgement = run.act(plain, None);
    let sources: Vec<_> = judgement.reasons.iter().map(|reason| reason.source.as_str()).collect();
    assert_eq!(
        (judgement.verdict, sources),
        (Verdict::Ask, vec!["egress", "taint", "containment", "egress-rate"])
    );
    assert_eq!(run.act(paste, None).verdict, Verdict::Deny);
    assert_eq!(run.act("write src/a", None).score, 0.0);
}

#[test]
fn leaving_the_workspace_late_or_in_bulk_is_noted() {
    let run = Run::new();
    let has = |source: &str| {
        run.act("delete ~/a", None).reasons.iter().any(|reason| reason.source == source)
    };
    (0..600).for_each(|_| drop(run.act("write a", Some(true))));
    assert!(has("unusual") && !has("action-rate"));
    (0..200).for_each(|_| drop(run.act("delete ~/b", Some(true))));
    assert!(has("action-rate") && !has("unusual"));
}
