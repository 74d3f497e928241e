//! Supervises a command from an async program: follows its records, answers its questions, waits
//! for it and undoes it. Everything happens in a temporary folder.
//!
//! usage: embed [PATH OF REINS]

use std::error::Error;
use std::fs;

use reins::{Command, Event, Response, Run};
use tokio::sync::mpsc;

const SCRIPT: &str = "echo new >notes.txt; echo hello >~/greeting; rm ~/thesis";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let home = tempfile::tempdir()?;
    let project = home.path().join("project");
    fs::create_dir(&project)?;
    fs::write(project.join("notes.txt"), "old\n")?;
    fs::write(home.path().join("thesis"), "years of work\n")?;

    let command = Command::new("sh")
        .args(["-c", SCRIPT])
        .reins(std::env::args_os().nth(1).unwrap_or("reins".into()))
        .current_dir(&project)
        .env("HOME", home.path())
        .env("XDG_CONFIG_HOME", home.path().join(".config"))
        .env("XDG_STATE_HOME", home.path().join(".state"));
    let run = tokio::task::spawn_blocking(|| command.spawn()).await??;

    let answerer = run.answerer();
    let (sender, mut events) = mpsc::channel(16);
    let follower = tokio::task::spawn_blocking(move || forward_events(run, &sender));
    while let Some(event) = events.recv().await {
        match event {
            Event::Question(question) if question.action == "delete" => {
                answerer.answer(&question, Response::deny().with_message("Leave that file"))?;
            }
            Event::Question(question) => answerer.answer(&question, Response::allow())?,
            Event::Record(record) => {
                if let Some(answer) = record.answer {
                    println!("{}: {}", record.action, answer.as_str());
                }
            }
            _ => {}
        }
    }

    let mut run = follower.await??;
    println!("{}", run.wait()?);
    print!("before undo: {}", fs::read_to_string(project.join("notes.txt"))?);
    run.undo()?;
    print!("after undo: {}", fs::read_to_string(project.join("notes.txt"))?);
    Ok(())
}

fn forward_events(mut run: Run, events: &mpsc::Sender<Event>) -> Result<Run, reins::Error> {
    while let Some(event) = run.next_event()? {
        if events.blocking_send(event).is_err() {
            break;
        }
    }
    Ok(run)
}
