//! `--detach`, `reins wait`, `reins stop` and `reins restart`.

use crate::world::{SECRET, World, until};

#[test]
fn stop_ends_it_and_a_failed_start_is_reported() {
    let world = World::new();
    let id =
        world.reins(&["exec", "--detach", "--", "sh", "-c", "touch begun; exec sleep 99"]).stdout;
    world.await_file("begun");
    assert_eq!(world.reins(&["stop", "--run", id.trim()]).status, 0);
    assert_eq!(world.reins(&["wait", "--run", id.trim()]).status, 143);
    let result = world.reins(&["exec", "--detach", &world.policy("nonsense: 1"), "--", "true"]);
    assert!(
        result.status == 125 && result.stderr.contains("nonsense") && result.stdout.is_empty(),
        "{result:?}"
    );
}

#[test]
fn restart_ends_a_run_and_starts_it_again_where_it_began() {
    let world = World::new();
    world.unsupervised("cd src; reins exec --detach --name dev --deny write:denied -- sh -c 'touch ../denied; echo $0 >>starts; exec sleep 99' 'a b'");
    world.await_file("src/starts");
    world.reins(&["exec", "--", "true"]);
    assert!(
        world
            .reins(&["restart", "--run", world.rows(&["runs"])[1]["id"].as_str().unwrap()])
            .stderr
            .contains("not started with --detach")
    );

    let id = world.reins(&["restart"]).stdout;
    until("the second start", || (world.read("src/starts") == "a b\na b\n").then_some(()));
    let runs = world.rows(&["runs"]);
    assert_eq!((&runs[0]["status"], &runs[2]["name"]), (&143.into(), &"dev".into()));
    assert_eq!(runs[2]["id"], id.trim());
    assert!(!world.exists("denied"));
    assert_eq!(world.reins(&["stop", "--run", "dev"]).status, 0);
}

#[test]
fn a_command_line_with_a_secret_is_not_kept_for_restart() {
    let world = World::new();
    let url = format!("https://me:{SECRET}@example.invalid/");
    world.reins(&["exec", "--detach", "--on-ask=deny", "--", "true", &url]);
    world.reins(&["wait"]);
    assert!(world.reins(&["restart"]).stderr.contains("held a secret"));
    assert_eq!(world.unsupervised(&format!("grep -rl {SECRET} ~/.local/state || true")), "");
}
