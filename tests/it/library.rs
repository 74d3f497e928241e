//! The library, used from this test program, which has threads of its own.

use std::io::Read;
use std::path::Path;
use std::process::Stdio;

use reins::{Command, Error, Event, Question, Response, Run, StartFailure};

use crate::world::until;

const REINS: &str = env!("CARGO_BIN_EXE_reins");

fn script_in(home: &Path, script: &str) -> Command {
    let project = home.join("project");
    std::fs::create_dir_all(&project).unwrap();
    Command::new("sh")
        .args(["-c", script])
        .reins(REINS)
        .current_dir(project)
        .env("HOME", home)
        .env("XDG_CONFIG_HOME", home.join(".config"))
        .env("XDG_STATE_HOME", home.join(".state"))
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
}

fn next_question(run: &mut Run) -> Question {
    loop {
        if let Event::Question(question) = run.next_event().unwrap().expect("a question") {
            return *question;
        }
    }
}

#[test]
fn a_program_answers_follows_waits_and_undoes() {
    let home = tempfile::tempdir().unwrap();
    let script = script_in(home.path(), "echo a >made; echo b >~/outside; exit 3");
    let mut run = script.stderr(Stdio::piped()).spawn().unwrap();

    let question = next_question(&mut run);
    assert!(question.target.ends_with("/outside"), "{question:?}");
    run.answer(&question, Response::deny().with_message("Stay inside")).unwrap();
    let mut actions = Vec::new();
    while let Some(event) = run.next_event().unwrap() {
        if let Event::Record(record) = event {
            actions.push(record.action.into_owned());
        }
    }
    assert_eq!(actions.last().unwrap(), "end");
    assert_eq!(run.wait().unwrap().code(), Some(3));

    let mut stderr = String::new();
    run.stderr.take().unwrap().read_to_string(&mut stderr).unwrap();
    assert!(stderr.contains("Stay inside"), "{stderr}");
    assert!(matches!(run.answer(&question, Response::allow()), Err(Error::NotOpen(_))));
    assert!(home.path().join("project/made").exists());
    run.undo().unwrap();
    assert!(!home.path().join("project/made").exists());
}

#[test]
fn each_failure_to_start_has_its_own_type() {
    let home = tempfile::tempdir().unwrap();
    let command = || script_in(home.path(), "true");
    assert!(matches!(command().reins("/no/such/reins").spawn(), Err(Error::Spawn { .. })));
    let cases = [
        ("a missing policy", command().policy("missing.yaml"), "missing.yaml"),
        ("an unknown option", command().option("--no-such-option"), "options"),
        ("a run to resume", command().option("--resume=zzz"), "there is no run"),
    ];
    for (name, command, expected) in cases {
        let Err(Error::Start { failure, message }) = command.spawn() else { panic!("{name}") };
        assert_eq!(failure, StartFailure::Configuration, "{name}");
        assert!(message.contains(expected), "{name}: {message}");
    }
}

#[test]
fn dropping_a_run_ends_its_command() {
    let home = tempfile::tempdir().unwrap();
    let run =
        script_in(home.path(), "echo $$ >pid.new; mv pid.new pid; sleep 600").spawn().unwrap();
    let pid = until("the pid", || std::fs::read_to_string(home.path().join("project/pid")).ok());
    drop(run);
    let process = Path::new("/proc").join(pid.trim());
    until("the command to end", || (!process.exists()).then_some(()));
}
