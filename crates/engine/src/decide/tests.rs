//! The decision path, with a real policy, log and queue, and a fake caller.

use std::cell::RefCell;
use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;

use reins_model::{Answer, Record, Response, Scope, Verdict};
use reins_policy::{Answers, Judgement, Options, Places};
use reins_store::{NewRun, RunDir, Runs};
use rustix::io::Errno;

use super::*;
use crate::OnAsk;

struct Fixture {
    decider: Decider,
    run: RunDir,
    _folder: tempfile::TempDir,
}

struct NoProcesses;

impl Processes for NoProcesses {
    fn ancestry(&self, _: i32) -> Vec<Vec<OsString>> {
        Vec::new()
    }

    fn kill(&self) {}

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
        let reporter = Arc::new(Reporter::new(Arc::new(|_| {}), Arc::new(NoProcesses)));
        let log = Arc::new(runs.start_log(&run).unwrap());
        let asker = Asker::new(AskerSetup {
            run: &run,
            runs,
            policy: Arc::new(Options::default().load(&places).unwrap()),
            answers: Answers::of(&places, folder.path()),
            processes: Arc::new(NoProcesses),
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
    fates: RefCell<Vec<Fate>>,
}

fn request(verdict: Verdict) -> FakeRequest {
    FakeRequest { verdict, fates: RefCell::default() }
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

    fn observe(&self, _: &Judgement, fate: Fate) {
        self.fates.borrow_mut().push(fate);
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
    assert_eq!(*allowed.fates.borrow(), []);
    approval.succeeded();
    assert_eq!(*allowed.fates.borrow(), [Fate::Happened]);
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
    assert_eq!(*denied.fates.borrow(), [Fate::Refused; 2]);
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
    assert_eq!(*allowed.fates.borrow(), [Fate::Refused]);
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
        assert_eq!(*request.fates.borrow(), [], "{verdict:?}");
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
