//! The decision path, with a real policy, log and queue, and a fake caller.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reins_model::{Answer, Record, Response, Scope, Verdict};
use reins_policy::{Answers, Judgement, Options, Places};
use reins_store::{NewRun, RunDir, Runs};
use rustix::io::Errno;

use super::asker::{Asker, AskerSetup};
use super::decider::Decider;
use super::refused::Refused;
use super::request::{Concern, Conclusion, Request, fixed_judgement};
use crate::support::{
    Ancestor, Caller, Notice, OnAsk, Processes, Reporter, Shutdown, Watcher, Watchers,
};

struct Fixture {
    decider: Decider,
    run: RunDir,
    _folder: tempfile::TempDir,
}

#[derive(Default)]
struct NoProcesses {
    is_killed: AtomicBool,
}

impl Processes for NoProcesses {
    fn ancestry(&self, _: i32) -> Vec<Ancestor> {
        Vec::new()
    }

    fn kill(&self) {
        self.is_killed.store(true, Ordering::SeqCst);
    }

    fn has_taken_the_screen(&self) -> bool {
        false
    }
}

impl Fixture {
    fn new(on_ask: OnAsk) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut places = Places::find().unwrap();
        places.config = folder.path().join("config");
        places.state = folder.path().join("state");
        places.current = folder.path().to_owned();
        let runs = Runs::new(places.state.clone());
        let (run, _) = runs.create(&NewRun::new(folder.path(), "test", "generic")).unwrap();
        let reporter = Arc::new(Reporter::new(Arc::new(|_| {}), Arc::new(NoProcesses::default())));
        let log = Arc::new(runs.start_log(&run).unwrap());
        let asker = Asker::new(AskerSetup {
            run: &run,
            runs,
            policy: Arc::new(Options::default().load(&places).unwrap()),
            answers: Answers::of(&places, folder.path()),
            processes: Arc::new(NoProcesses::default()),
            reporter: reporter.clone(),
            on_ask: Some(on_ask),
            timeout: Duration::from_secs(60),
            has_prompt: false,
        });
        Self { decider: Decider::new(log, asker.unwrap(), reporter), run, _folder: folder }
    }

    fn caller(&self, script: Script) -> FakeCaller<'_> {
        FakeCaller { decider: &self.decider, script, told: RefCell::default() }
    }

    /// The verdict and answer of each record after the first.
    fn outcomes(&self) -> Vec<(Option<Verdict>, Option<Answer>)> {
        let mut reader = self.run.log().unwrap();
        let records = std::iter::from_fn(|| reader.next_record().unwrap().map(|found| found.0));
        records.skip(1).map(|record| (record.verdict, record.answer)).collect()
    }
}

/// What happens while the caller waits.
enum Script {
    NeverAsked,
    Answered(Response),
    Dies,
}

struct FakeCaller<'a> {
    decider: &'a Decider,
    script: Script,
    told: RefCell<Vec<String>>,
}

impl Caller for FakeCaller<'_> {
    fn keep_waiting(&self) -> rustix::io::Result<()> {
        let queue = self.decider.asker.queue();
        match &self.script {
            Script::NeverAsked => panic!("a question was opened"),
            Script::Answered(response) => {
                queue.respond(&queue.open_questions()[0].id, response).unwrap();
                Ok(())
            }
            Script::Dies => Err(Errno::SRCH),
        }
    }

    fn tell(&self, line: &str) -> bool {
        self.told.borrow_mut().push(line.to_owned());
        true
    }
}

struct FakeRequest {
    verdict: Verdict,
    conclusions: RefCell<Vec<Conclusion>>,
}

fn request(verdict: Verdict) -> FakeRequest {
    FakeRequest { verdict, conclusions: RefCell::default() }
}

impl<'a> Request<'a> for &FakeRequest {
    fn judge(&self) -> Judgement {
        fixed_judgement(self.verdict, "test", "it is risky")
    }

    fn describe(&self) -> Record<'a> {
        Record::note("write", "/a")
    }

    fn topic(&self, _: &Judgement) -> Option<String> {
        Some("/a".into())
    }

    fn observe(&self, _: &Judgement, conclusion: Conclusion) {
        self.conclusions.borrow_mut().push(conclusion);
    }
}

#[test]
fn an_approval_is_recorded_only_when_its_effect_begins() {
    let fixture = Fixture::new(OnAsk::Wait);
    let caller = fixture.caller(Script::NeverAsked);
    let allowed = request(Verdict::Allow);
    let mut approval = fixture.decider.decide(&allowed, &caller).unwrap();
    assert_eq!(fixture.outcomes(), []);
    approval.begin().unwrap();
    assert_eq!(fixture.outcomes(), [(Some(Verdict::Allow), None)]);
    assert_eq!(*allowed.conclusions.borrow(), []);
    approval.succeeded();
    assert_eq!(*allowed.conclusions.borrow(), [Conclusion::Performed]);
}

#[test]
fn a_denial_is_recorded_observed_and_told_once() {
    let fixture = Fixture::new(OnAsk::Allow);
    let caller = fixture.caller(Script::NeverAsked);
    let denied = request(Verdict::Deny);
    for _ in 0..2 {
        let refused = fixture.decider.permit(&denied, &caller).unwrap_err();
        assert_eq!(Errno::from(refused), Errno::PERM);
    }
    assert_eq!(fixture.outcomes(), [(Some(Verdict::Deny), None)]);
    assert_eq!(*denied.conclusions.borrow(), [Conclusion::Refused; 2]);
    assert_eq!(
        *caller.told.borrow(),
        ["reins: refused to write /a: it is risky. Trying again will not help."]
    );
}

#[test]
fn a_person_s_message_is_part_of_the_refusal() {
    let fixture = Fixture::new(OnAsk::Wait);
    let caller = fixture.caller(Script::Answered(Response::deny().with_message("Use docs/")));
    let refused = fixture.decider.permit(&request(Verdict::Ask), &caller).unwrap_err();
    assert_eq!(refused.to_string(), "it is risky, and a person said no. They add: Use docs/");
    assert_eq!(fixture.outcomes(), [(Some(Verdict::Ask), Some(Answer::Denied))]);
}

#[test]
fn an_answer_for_the_run_covers_its_topic() {
    let fixture = Fixture::new(OnAsk::Wait);
    let first = fixture.caller(Script::Answered(Response::allow().lasting(Scope::Run)));
    let second = fixture.caller(Script::NeverAsked);
    fixture.decider.permit(&request(Verdict::Ask), &first).unwrap();
    fixture.decider.permit(&request(Verdict::Ask), &second).unwrap();
    assert_eq!(fixture.outcomes(), [(Some(Verdict::Ask), Some(Answer::Approved)); 2]);
}

#[test]
fn a_further_concern_can_refuse_what_the_policy_allowed() {
    let fixture = Fixture::new(OnAsk::Deny);
    let caller = fixture.caller(Script::NeverAsked);
    let allowed = request(Verdict::Allow);
    let mut approval = fixture.decider.decide(&allowed, &caller).unwrap();
    let concern = Concern { source: "history", why: "it cannot be saved".into(), topic: None };
    let refused = approval.confirm(concern).unwrap_err();
    assert!(refused.to_string().starts_with("it cannot be saved, and nobody"), "{refused}");
    assert_eq!(*allowed.conclusions.borrow(), [Conclusion::Refused]);
}

#[test]
fn a_failed_log_write_refuses_even_what_was_approved() {
    for verdict in [Verdict::Allow, Verdict::Ask] {
        let fixture = Fixture::new(OnAsk::Allow);
        fixture.decider.log.finish(0).unwrap();
        let caller = fixture.caller(Script::NeverAsked);
        let request = request(verdict);
        let outcome = fixture.decider.permit(&request, &caller);
        assert!(matches!(outcome, Err(Refused::Unrecorded { .. })), "{verdict:?}: {outcome:?}");
        assert_eq!(*request.conclusions.borrow(), [], "{verdict:?}");
    }
}

#[test]
fn a_question_whose_caller_dies_is_recorded_as_expired() {
    let fixture = Fixture::new(OnAsk::Wait);
    let caller = fixture.caller(Script::Dies);
    let refused = fixture.decider.permit(&request(Verdict::Ask), &caller).unwrap_err();
    assert_eq!(Errno::from(refused), Errno::SRCH);
    fixture.decider.record_abandoned_questions();
    assert_eq!(fixture.outcomes(), [(Some(Verdict::Ask), Some(Answer::Expired))]);
}

#[test]
fn a_watcher_that_panics_stops_the_run_at_once() {
    struct Broken;
    impl Watcher for Broken {
        const NAME: &'static str = "broken";

        fn run(&self, _: &Shutdown) {
            panic!("a bug");
        }
    }
    let (sender, notices) = std::sync::mpsc::channel();
    let processes = Arc::new(NoProcesses::default());
    let sink = Arc::new(move |notice| sender.send(notice).unwrap());
    let reporter = Arc::new(Reporter::new(sink, processes.clone()));
    let mut watchers = Watchers::new(Arc::new(Shutdown::new().unwrap()), reporter);
    watchers.start(Arc::new(Broken)).unwrap();
    let notice = notices.recv().unwrap();
    assert!(matches!(&notice, Notice::Warning(line) if line.contains("`broken`")), "{notice:?}");
    drop(watchers);
    assert!(processes.is_killed.load(Ordering::SeqCst));
}
