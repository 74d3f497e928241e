//! Lasting answers: whose they are, and how they change while a run is live.

use crate::world::{SECRET, World, until};

const WAIT: &[&str] = &["--on-ask", "wait"];
const APPEND: &str = "echo x >>~/documents/thesis.txt";

fn approve(world: &World, flags: &[&str]) {
    let question = world.await_question();
    let result = world.reins(&[&["approve", question["id"].as_str().unwrap()], flags].concat());
    assert_eq!(result.status, 0, "{result:?}");
}

#[test]
fn an_answer_is_withdrawn_from_a_live_run() {
    for scope in ["run", "always"] {
        let world = World::new();
        let mut run = world.start(&format!("{APPEND}; echo >between; read go; {APPEND}"), WAIT);
        approve(&world, &["--for", scope]);
        world.await_file("between");
        let listed = world.unsupervised("reins answers");
        assert!(listed.starts_with("  1  allow write:~/documents/thesis.txt"), "{listed}");
        assert_eq!((listed.lines().count(), listed.contains("until run")), (1, scope == "run"));
        assert_eq!(world.unsupervised("reins answers --remove 1"), "");
        run.send("go\n");
        approve(&world, &[]);
        assert_eq!(run.finish().status, 0);
    }
}

#[test]
fn a_masked_copy_can_be_exchanged_for_the_real_file() {
    let world = World::new();
    world.put(".env", format!("API_TOKEN={SECRET}\n"));
    let mut run =
        world.start(". ./.env; echo $API_TOKEN >first; read go; . ./.env; echo $API_TOKEN", WAIT);
    approve(&world, &["--masked", "--for", "run"]);
    world.await_file("first");
    world.unsupervised("reins answers --clear");
    run.send("go\n");
    approve(&world, &["--for", "run"]);
    assert_eq!(run.finish().stdout.trim(), SECRET);
    assert!(!world.read("first").contains(SECRET));
}

#[test]
fn allow_settles_an_open_question_and_ends_with_the_run() {
    let world = World::new();
    let run = world.start(&format!("{APPEND}; echo >~/documents/more"), WAIT);
    world.await_question();
    assert_eq!(world.reins(&["allow", "write:~/documents/[a"]).status, 1);
    world.unsupervised("reins allow 'write:~/documents'");
    assert_eq!(run.finish().status, 0);
    assert_eq!(world.supervised(APPEND, &[]).status, 1);
    assert!(world.reins(&["allow", "write:~/documents"]).stderr.contains("--for always"));
}

#[test]
fn a_run_cannot_allow_itself_anything() {
    let world = World::new();
    for scope in ["run", "always"] {
        let script =
            format!("env -u REINS_RUN reins allow 'write:~/documents' --for {scope}; {APPEND}");
        assert_eq!(world.supervised(&script, &[]).status, 1);
    }
    assert_eq!(world.read("~/documents/thesis.txt"), "years of work\n");
}

#[test]
fn an_expired_question_becomes_a_rule() {
    let world = World::new();
    let write = r#"echo >~/"it's \$(new)""#;
    let flags = ["--on-ask", "wait", "--ask-timeout", "0.1"];
    let mut run = world.start(&format!("{write}; read go; {write}"), &flags);
    let expired = until("the question to expire", || world.rows(&["pending", "--expired"]).pop());
    world.unsupervised(expired["commands"][0].as_str().unwrap());
    run.send("go\n");
    let result = run.finish();
    assert_eq!(result.status, 0);
    assert!(result.stderr.contains("reins pending --expired"), "{result:?}");

    world.unsupervised("eval $(reins pending --expired | tail -1)");
    world.assert_no_questions(write);
}

#[test]
fn always_covers_every_worktree_but_no_folder_that_poses_as_one() {
    let world = World::new();
    world.unsupervised(
        "git worktree add -q ../fix; mkdir ../poser; cp ../fix/.git ../poser
        cd ../fix; reins allow 'write:~/documents' --for always",
    );
    assert_eq!(world.supervised(APPEND, &[]).status, 0);
    assert_eq!(world.supervised(APPEND, &["--workspace", "../fix"]).status, 0);
    assert_eq!(world.supervised(APPEND, &["--workspace", "../poser"]).status, 1);
}

#[test]
fn a_worktrees_answers_from_the_first_release_move_to_its_repository() {
    let world = World::new();
    world.unsupervised(
        r#"git worktree add -q ../fix; mkdir -p ~/.config/reins/answers
        name=fix-$(printf %s ~/fix | sha256sum | cut -c-24)
        printf 'version: 1\nrules:\n  - allow: {write: "~/documents/**"}\n' >~/.config/reins/answers/$name.yaml"#,
    );
    assert_eq!(world.supervised(APPEND, &["--workspace", "../fix"]).status, 0);
    world.unsupervised("cd ../fix; reins allow 'write:~/notes' --for always");
    assert_eq!(world.unsupervised("reins answers").lines().count(), 2);
    assert_eq!(world.unsupervised("cd ../fix; reins answers --clear"), "");
}
