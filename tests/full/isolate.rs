//! `--isolate`.

use serde_json::json;

use crate::tmux::Tmux;
use crate::tools::require_user_namespaces;
use crate::world::{SECRET, World, fork_children, python};

fn isolated(world: &World, script: &str, flags: &[&str]) -> String {
    require_user_namespaces();
    let result = world.supervised(script, &[&["--isolate"], flags].concat());
    eprintln!("{}", result.stderr);
    result.stdout
}

#[test]
fn home_secrets_and_other_processes_are_out_of_sight() {
    let world = World::new();
    world.put(".env", format!("TOKEN={SECRET}\n"));
    world.put("deep/er/.env.local", format!("TOKEN={SECRET}\n"));
    world.put("~/.npmrc", format!("//registry.example/:_authToken={SECRET}\n"));
    let before = world.snapshot();
    let script = "cat .env deep/er/.env.local ~/.npmrc ~/documents/* ~/.ssh/*; mv .env moved; ln .env linked; cat /proc/1/environ
        echo /proc/[0-9]*; ls -A /run; findmnt -no OPTIONS -T /usr | cut -c-2";
    assert_eq!(isolated(&world, script, &[]), "/proc/1 /proc/2\nro\n");
    assert_eq!(world.snapshot(), before);
}

#[test]
fn ordinary_work_goes_on_and_can_be_undone() {
    require_user_namespaces();
    let world = World::new();
    world.unsupervised("mkdir ~/dotfiles; mv ~/.gitconfig ~/dotfiles/git; ln -s dotfiles/git ~/.gitconfig; git worktree add -q ~/linked");
    let program = python(
        "import multiprocessing as m, os, socket
s = socket.socket(socket.AF_UNIX); s.bind('/tmp/s'); s.listen(); socket.socket(socket.AF_UNIX).connect(s.getsockname())
open('/proc/self/comm', 'w').write('x'); os.openpty(); print(m.Pool(2).map(abs, [-1]))",
    );
    let script = format!(
        "set -e; echo two >src/main.txt; git commit -qam two; sleep 9 & kill $!; {program}; echo out >/dev/stdout"
    );
    world.put("~/script", script);
    let result = world.unsupervised(r#"cd ~/linked; reins exec --isolate -- bash -c "$(cat ~/script)" | cat; git log -1 --format=%an"#);
    assert_eq!(result, "[1]\nout\nTest\n");
    assert_eq!(
        world.unsupervised("cd ~/linked; reins undo; cat src/main.txt; git rev-list --count HEAD"),
        "one\n1\n"
    );
}

#[test]
fn rules_bring_places_in_and_verdicts_still_apply() {
    let world = World::new();
    let scratch = world.scratch();
    world.put("~/notes/old", "");
    let flags = [
        "--allow=read:~/documents",
        "--allow=write:~/notes/**",
        &format!("--allow=write:{}", scratch.display()),
    ];
    let script = format!(
        "cat ~/documents/thesis.txt; rm ~/documents/thesis.txt; touch ~/notes/new {}/new /tmp/private .envrc",
        scratch.display()
    );
    assert_eq!(isolated(&world, &script, &flags), "years of work\n");
    assert!(
        world.exists("~/notes/new")
            && scratch.join("new").exists()
            && world.exists("~/documents/thesis.txt")
    );
    assert_eq!(world.records(json!({"answer": "unattended"})).len(), 1);
}

#[test]
fn undo_leaves_alone_the_real_file_behind_a_private_one() {
    let world = World::new();
    isolated(&world, "mkdir ~/documents; echo x >~/documents/thesis.txt", &["--on-ask=allow"]);
    assert_eq!(world.reins(&["undo", "--force"]).status, 0);
    assert_eq!(world.read("~/documents/thesis.txt"), "years of work\n");
}

#[test]
fn a_search_that_gives_up_says_so() {
    require_user_namespaces();
    let world = World::new();
    world.unsupervised("mkdir many; cd many; seq 4100 | xargs touch");
    assert!(
        world
            .supervised("true", &["--isolate"])
            .stderr
            .contains("stopped looking for secret files")
    );
}

#[test]
fn the_terminal_works() {
    require_user_namespaces();
    let world = World::new();
    let tmux = Tmux::new(&world);
    tmux.keys(&["reins exec --isolate -- sh -c 'echo $((6*7)) >/dev/tty; read a; echo got $a; touch .envrc'", "Enter"]);
    tmux.expect("42");
    tmux.keys(&["C-z"]);
    tmux.expect("Stopped");
    tmux.keys(&["fg", "Enter", "it", "Enter"]);
    tmux.await_prompt();
    tmux.keys(&["y"]);
    world.await_file(".envrc");
}

#[test]
fn processes_are_capped() {
    require_user_namespaces();
    let result = World::new().supervised(&fork_children(400), &["--max-processes=20", "--isolate"]);
    assert_eq!(result.stdout, "");
    assert!(result.stderr.contains("BlockingIOError"), "{result:?}");
}
