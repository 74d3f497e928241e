//! Interactive use, under tmux.

use serde_json::json;

use crate::tmux::Tmux;
use crate::tools::require;
use crate::world::{World, until};

#[test]
fn keys_resize_and_job_control_reach_the_command() {
    for pipe in ["", "| cat"] {
        let world = World::new();
        world.put(
            "s",
            "trap 'echo size=$(stty size </dev/tty)' WINCH
            trap 'echo interrupted >&2; exit' INT
            echo armed
            read word
            echo got=$word
            while :; do sleep 0.05; done",
        );
        let tmux = Tmux::new(&world);
        tmux.keys(&[&format!("reins exec -- bash s {pipe}"), "Enter"]);
        tmux.expect("armed");
        tmux.keys(&["C-z"]);
        tmux.expect("Stopped");
        tmux.keys(&["clear; fg", "Enter"]);
        until("the job", || {
            (tmux.run(&["display", "-p", "#{pane_current_command}"]) == "reins\n").then_some(())
        });
        tmux.keys(&["back", "Enter"]);
        tmux.expect("got=back");
        tmux.run(&["resize-window", "-x", "90", "-y", "25"]);
        tmux.expect("size=25 90");
        tmux.keys(&["C-c"]);
        tmux.expect("interrupted");
    }
}

#[test]
fn the_terminal_is_restored_when_either_side_is_killed() {
    let world = World::new();
    let tmux = Tmux::new(&world);
    world.put(
        "s",
        "stty -g >before; reins exec -- sh -c 'stty raw; kill -9 $$'; stty -g >middle
        reins exec -- sh -c 'echo >ready; sleep 600'; sleep 0.5; stty -g >after; echo >done",
    );
    tmux.keys(&["sh s", "Enter"]);
    world.await_file("ready");
    world.unsupervised(&format!("kill -9 {}", world.rows(&["runs"])[1]["pid"]));
    world.await_file("done");
    assert_eq!(
        [world.read("middle"), world.read("after")],
        [world.read("before"), world.read("before")]
    );
}

#[test]
fn a_prompt_leaves_the_screen_as_it_was() {
    require("vim");
    for (program, sign) in [
        ("vim -u NONE -N -c 'set mouse=a|syntax on|set ft=sh' s", "while"),
        ("sh -c 'seq 99; printf \"\\033[1mlast\"; cat'", "last"),
    ] {
        let world = World::new();
        let asker =
            "(while [ ! -e go ]; do sleep 0.05; done; echo x >~/documents/new) &\n".to_owned();
        world.put("s", format!("{asker}{}exec {program}", "# \"text\" 日本\n".repeat(40)));
        let tmux = Tmux::new(&world);
        tmux.keys(&["clear; reins exec -- sh s", "Enter"]);
        tmux.expect(sign);
        let before = until("a still screen", || {
            Some(tmux.state()).filter(|state| (0..5).all(|_| *state == tmux.state()))
        });
        world.put("go", "");
        tmux.await_prompt();
        tmux.expect("it is outside the workspace");
        tmux.keys(&["y"]);
        world.await_file("~/documents/new");
        until("the prompt to go", || (!tmux.state().contains("allow this?")).then_some(()));
        assert_eq!(tmux.state(), before);
        assert_eq!(
            world.records(json!({"answer": "approved"}))[0]["answered_by"],
            "the run's terminal"
        );
    }
}

#[test]
fn a_paste_answers_nothing_and_reaches_the_agent_afterwards() {
    let world = World::new();
    let tmux = Tmux::new(&world);
    tmux.keys(&["reins exec -- sh -c 'echo >~/new; read line; echo got=$line'", "Enter"]);
    tmux.await_prompt();
    tmux.run(&["set-buffer", "yes\n", ";", "paste-buffer"]);
    std::thread::sleep(std::time::Duration::from_millis(300));
    tmux.await_prompt();
    tmux.keys(&["n"]);
    tmux.expect("got=yes");
    assert!(!world.exists("~/new"));
}

#[test]
fn a_run_cannot_open_the_users_terminal() {
    let world = World::new();
    let tmux = Tmux::new(&world);
    tmux.keys(&["reins exec --on-ask allow -- cp src/main.txt $(tty)", "Enter"]);
    tmux.expect("a terminal outside the run");
}

#[test]
fn review_shows_activity_and_answers() {
    let world = World::new();
    let tmux = Tmux::new(&world);
    tmux.keys(&["reins review", "Enter"]);
    tmux.expect("Nothing needs you");
    let run = world.start("touch seen; echo >~/new", &[]);
    tmux.expect("it is outside the workspace");
    tmux.expect("write seen");
    until("the answer", || {
        tmux.keys(&["y"]);
        world.exists("~/new").then_some(())
    });
    assert_eq!(run.finish().status, 0);
}

/// Types each key after a pause that would let it count as an answer.
fn type_slowly(tmux: &Tmux<'_>, keys: &[&str]) {
    for key in keys {
        std::thread::sleep(std::time::Duration::from_millis(700));
        tmux.keys(&[key]);
    }
}

#[test]
fn the_rest_of_a_denial_answers_no_other_question() {
    let script = "touch ~/first; touch ~/second";
    for is_review in [false, true] {
        let world = World::new();
        let tmux = Tmux::new(&world);
        let _run = is_review.then(|| world.start(script, &["--on-ask", "wait"]));
        let supervised = format!("reins exec -- sh -c '{script}'");
        tmux.keys(&[if is_review { "reins review" } else { &supervised }, "Enter"]);
        tmux.expect("it is outside the workspace");
        type_slowly(&tmux, &["t"]);
        tmux.expect("Tell the agent");
        world.reins(&["deny", world.await_question()["id"].as_str().unwrap()]);
        tmux.expect("question has ended");
        type_slowly(&tmux, &["a", "y", "Enter", "a"]);
        tmux.expect("Press Tab");
        assert_eq!(world.rows(&["pending"]).len(), 1);

        type_slowly(&tmux, &["Tab", "y"]);
        world.await_file("~/second");
        assert_eq!(world.reins(&["answers"]).stdout, "");
    }
}

#[test]
fn the_rest_of_a_sentence_for_the_agent_answers_nothing() {
    let world = World::new();
    let tmux = Tmux::new(&world);
    world.put("s", "echo armed; until [ -e go ]; do sleep 0.05; done; touch ~/new; head -1 >got");
    tmux.keys(&["reins exec -- sh s", "Enter"]);
    tmux.expect("armed");
    tmux.keys(&["now "]);
    tmux.expect("now");
    world.put("go", "");
    tmux.expect("Press Tab");
    type_slowly(&tmux, &["a", "dd", "Tab", "n"]);
    tmux.keys(&["Enter"]);
    until("the line", || (world.exists("got") && world.read("got") == "now add\n").then_some(()));
    assert!(!world.exists("~/new"));
}
