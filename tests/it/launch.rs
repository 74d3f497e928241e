//! Starting and ending: statuses, streams, signals, and what is left afterwards.

use rustix::process::{Signal, kill_process};

use crate::world::{SECRET, World, python, until};

#[test]
fn the_status_is_the_commands() {
    let cases: [(&str, &[&str], i32); 8] = [
        ("its own status", &["--", "sh", "-c", "exit 7"], 7),
        ("a signal", &["--", "sh", "-c", "kill -TERM $$"], 143),
        ("no such program", &["--", "no-such-program"], 127),
        ("an empty name", &["--", ""], 127),
        ("not executable", &["--", "./src/main.txt"], 126),
        ("denied", &["--deny", "exec:true", "--", "true"], 126),
        ("reins cannot start", &["--workspace", "absent", "--", "true"], 125),
        ("a bad flag", &["--allow", "nonsense", "--", "true"], 2),
    ];
    let world = World::new();
    for (name, args, status) in cases {
        assert_eq!(world.reins(&[&["exec"], args].concat()).status, status, "{name}");
    }
}

#[test]
fn standard_output_is_the_commands_alone() {
    let world = World::new();
    let mut run = world.start("cat; echo x >new; yes | head -1", &[]);
    run.send("piped\n");
    let result = run.finish();
    assert_eq!(result.stdout, "piped\ny\n");
    assert!(result.stderr.lines().all(|line| line.starts_with("reins: ")), "{result:?}");
    assert!(result.stderr.contains("changed 1 file;"), "{result:?}");
    assert_eq!(world.supervised("echo x >new", &["--quiet"]).stderr, "");
}

#[test]
fn the_command_inherits_what_it_would_have() {
    let world = World::new();
    let probe =
        "ulimit -Sn; umask; grep -E 'Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; nproc";
    let run = |wrapper| {
        world.unsupervised(&format!(
            "ulimit -Sn 300; umask 027; trap '' USR1; {wrapper} bash -c \"{probe}\""
        ))
    };
    // The ptrace backend keeps the last descriptor for handing others over.
    let supervised = run("reins exec --");
    assert_eq!(supervised.contains("\n299\n"), crate::world::backend() == "ptrace");
    assert_eq!(supervised.replace("\n299\n", "\n"), run(""));
}

#[test]
fn a_new_umask_holds_at_once_in_every_thread() {
    let script = python(
        "import os, threading
def create(name):
    os.close(os.open(name, os.O_CREAT, 0o777))
    return os.stat(name).st_mode & 0o777
for round in range(200):
    mask = (0o022, 0o077, 0o127)[round % 3]
    if round % 2:
        os.umask(mask)
    else:
        thread = threading.Thread(target=os.umask, args=[mask])
        thread.start()
        thread.join()
    assert create(f'a{round}') == create(f'b{round}') == 0o777 & ~mask, round
print('all held')",
    );
    assert_eq!(World::new().assert_no_questions(&script), "all held\n");
}

#[test]
fn a_signal_is_forwarded() {
    let world = World::new();
    let run = world.start("trap 'exit 9' TERM; echo >ready; while :; do sleep 0.05; done", &[]);
    world.await_file("ready");
    kill_process(run.pid(), Signal::TERM).unwrap();
    assert_eq!(run.finish().status, 9);
}

#[test]
fn nothing_outlives_the_command_or_the_supervisor() {
    let world = World::new();
    let is_gone = |file| !std::path::Path::new("/proc").join(world.read(file).trim()).exists();
    world.assert_no_questions("setsid sleep 600 & echo $! >first");
    assert!(is_gone("first"));

    let run = world.start("setsid sleep 600 & echo $! >second; echo >ready; wait", &[]);
    world.await_file("ready");
    rustix::process::kill_process_group(run.pid(), Signal::KILL).unwrap();
    until("the orphan to end", || is_gone("second").then_some(()));
    until("the run to count as killed", || {
        (world.rows(&["runs"])[1]["state"] == "killed").then_some(())
    });
}

#[test]
fn secret_variables_are_withheld_unless_named() {
    let mut world = World::new();
    for name in ["STRIPE_API_KEY", "ANTHROPIC_API_KEY"] {
        world.set_env(name, SECRET);
    }
    world.set_env("DATABASE_URL", "postgres://app:hunter2hunter2@db/app");
    world.set_env("EDITOR", "vi");
    let result = world.supervised("env; cat /proc/$PPID/environ", &[]);
    assert!(!result.stdout.contains(SECRET), "a key got in");
    assert!(!result.stdout.contains("hunter2"), "a password in a URL got in");
    assert!(result.stdout.contains("EDITOR=vi"), "a harmless variable was withheld");
    let notice = result.stderr.lines().find(|line| line.contains("withheld"));
    assert!(notice.is_some_and(|line| line.contains("STRIPE_API_KEY")), "{result:?}");
    let show = "echo ${STRIPE_API_KEY:+stripe} ${ANTHROPIC_API_KEY:+model} $EDITOR";
    assert_eq!(world.supervised(show, &["--env", "STRIPE_API_KEY"]).stdout, "stripe vi\n");
    assert_eq!(world.supervised(show, &["--profile", "claude", "--clean-env"]).stdout, "model\n");
}

#[test]
fn an_inherited_descriptor_is_judged() {
    let world = World::new();
    let output = world.unsupervised(
        "exec 3<~/.ssh/id_ed25519 4<src/main.txt 5>>~/.bashrc
        reins exec -- bash -c 'cat <&3; cat <&4; echo x >&5' 2>&1 || true",
    );
    assert!(!output.contains(SECRET), "{output}");
    assert!(output.contains("one\n"), "{output}");
    assert!(output.contains("closed inherited descriptor 3"), "{output}");
    assert_eq!(world.read("~/.bashrc"), "# mine\n");
}

#[test]
fn home_is_no_workspace() {
    let world = World::new();
    let output = world.unsupervised("cd; reins exec -- touch new 2>&1 || true");
    assert!(output.contains("too wide"), "{output}");
    assert!(!world.exists("~/new"));
}

#[test]
fn runs_are_listed_and_found_by_prefix() {
    let world = World::new();
    world.supervised("echo x >first; exit 3", &[]);
    world.supervised("true", &[]);
    let first = &world.rows(&["runs"])[0];
    assert_eq!(first["state"], "finished");
    assert_eq!(first["status"], 3);
    let prefix = &first["id"].as_str().unwrap()[..8];
    assert!(!world.rows(&["log", "--run", prefix, "--action", "write"]).is_empty());
    assert!(world.rows(&["log", "--action", "write"]).is_empty());
    assert_eq!(world.reins(&["log", "--run", "zz"]).status, 1);
}
