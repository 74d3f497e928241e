//! Programs are recognised by what they are, whatever they are called.

use serde_json::json;

use crate::tools::{require, require_user_namespaces};
use crate::world::World;

#[test]
fn a_copy_of_a_delegating_tool_is_known_and_a_wrapper_asks_once() {
    require("tmux");
    let world = World::new();
    world.supervised("cp $(command -v tmux) helper; ./helper -V; ./helper ls", &[]);
    assert_eq!(world.records(json!({"verdict": "ask"}))[0]["target"], "./helper ls");
    world.supervised("env A=1 nice git push -f nowhere", &["--on-ask", "allow"]);
    assert_eq!(world.records(json!({"verdict": "ask"})).len(), 1);
}

#[test]
fn a_program_that_is_many_goes_by_the_name_that_it_is_called() {
    require_user_namespaces();
    let world = World::new();
    let script = "mount -t tmpfs none /usr/local/bin; cp /bin/true many
        for name in ls crontab; do ln -s $PWD/many /usr/local/bin/$name; done
        reins exec -- bash -c '(exec -a sh ./many -e); (exec -a crontab ./many -e); true'";
    world.spawn(&["unshare", "-Urm", "bash", "-ec", script]).finish();
    let asked = world.records(json!({"verdict": "ask"}));
    assert!(asked.len() == 1 && asked[0]["target"] == "crontab -e", "{asked:?}");
}

#[test]
fn a_tmux_server_of_the_run_is_free_and_one_outside_still_asks() {
    require("tmux");
    let mut world = World::new();
    world.set_env("TMUX_TMPDIR", world.scratch().to_str().unwrap());
    world.assert_no_questions(
        "tmux -L inside new-session -d 'sleep 600'; tmux -L inside kill-server",
    );

    world.unsupervised("tmux -L outside new-session -d 'sleep 60' >/dev/null 2>&1");
    let result = world.supervised("tmux -L outside list-sessions", &[]);
    world.unsupervised("tmux -L outside kill-server");
    assert_eq!(result.stdout, "");
    assert_eq!(world.records(json!({"verdict": "ask"}))[0]["action"], "connect");
}
