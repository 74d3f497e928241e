//! Full disks, on a small real tmpfs.

use crate::tools::require_user_namespaces;
use crate::world::{SECRET, World};

/// Runs a script with a tmpfs at `~/small`, in namespaces of its own, and returns all that it says.
fn with_tmpfs(world: &World, options: &str, script: &str) -> String {
    require_user_namespaces();
    world.put("~/script", script);
    world.unsupervised(&format!("mkdir -p ~/small; unshare -Urm sh -ec 'mount -t tmpfs -o {options} none ~/small; cd ~/small; bash ~/script' 2>&1 || true"))
}

const SLOW_FILL: &str = "dd if=/dev/zero of=big bs=16 2>/dev/null";

#[test]
fn an_unattended_writer_is_named_and_ended_before_the_disk_is_full() {
    let world = World::new();
    let policy = world.policy("min_free_space: 24MiB");
    let output = with_tmpfs(
        &world,
        "size=32m",
        &format!(
            "reins exec {policy} -- bash -c '{SLOW_FILL}; echo status=$?'; echo x >room && echo has room"
        ),
    );
    assert!(
        ["small/big", "/dd (pid", "status=137", "has room"]
            .iter()
            .all(|part| output.contains(part)),
        "{output}"
    );
}

#[test]
fn a_writer_waits_for_its_answer() {
    let world = World::new();
    let policy = world.policy("min_free_space: 24MiB");
    let script = format!(
        "reins exec {policy} --on-ask wait -- {SLOW_FILL} count=1000000 &
        until id=$(reins pending | grep -o '^[0-9a-f-]*') && [ $id ]; do sleep 0.05; done
        a=$(stat -c %s big); sleep 0.2; [ $a = $(stat -c %s big) ] && echo held; reins approve $id --for run; wait; stat -c %s big"
    );
    assert_eq!(with_tmpfs(&world, "size=32m", &script), "held\n16000000\n");
}

#[test]
fn inodes_count_too() {
    let output = with_tmpfs(
        &World::new(),
        "nr_inodes=2000",
        "reins exec -- bash -c 'while mkdir d$((n++)); do :; done'; touch room && echo has room",
    );
    assert!(output.contains("is filling the disk") && output.contains("has room"), "{output}");
}

#[test]
fn a_disk_that_was_full_already_gets_a_notice() {
    let world = World::new();
    let output = with_tmpfs(
        &world,
        "size=8m",
        &format!(
            "reins exec {} -- sh -c 'sleep 0.2; echo x >a; sleep 0.2; cat a'",
            world.policy("min_free_space: 1GiB")
        ),
    );
    assert!(output.contains("nearly full already") && output.contains("\nx\n"), "{output}");
}

#[test]
fn without_room_for_a_record_there_is_no_change() {
    let world = World::new();
    let script = "export XDG_STATE_HOME=~/small; cd ~/project
        reins exec -- bash -c 'for n in $(seq 2000); do : >f$n || break; done; echo stopped'; reins verify
        for f in f*; do grep -q /$f'\"' ~/small/reins/runs/*/audit.jsonl || echo unrecorded; done";
    let output = with_tmpfs(&world, "size=128k", script);
    assert!(
        output.contains("cannot be written")
            && output.contains("intact")
            && !output.contains("unrecorded"),
        "{output}"
    );
    assert!(!world.exists("f2000"));
}

#[test]
fn undo_works_with_the_state_on_another_filesystem() {
    let world = World::new();
    world.put("large", "x".repeat(1 << 20));
    with_tmpfs(
        &world,
        "size=128m",
        "export XDG_STATE_HOME=~/small; cd ~/project; reins exec -- rm -r large src && touch removed; reins undo --yes",
    );
    assert!(world.exists("removed"));
    assert_eq!((world.read("large").len(), &world.read("src/main.txt")[..]), (1 << 20, "one\n"));
}

#[test]
fn a_run_is_not_blamed_for_what_another_program_writes() {
    let world = World::new();
    let script = "
        (until [ -e f3 ]; do sleep 0.05; done; head -c 95M /dev/zero >../small/outside; touch filled) &
        reins exec -- bash -c '
            until [ -e filled ]; do touch f$((n++)); echo x >>log; sleep 0.1; done
            for n in 1 2 3 4 5; do touch g$n; echo x >>log; sleep 0.1; done
            echo finished'";
    let output = with_tmpfs(&world, "size=100m", script);
    assert!(output.starts_with("finished\n"), "{output}");
}

#[test]
fn a_second_writer_is_held_while_the_first_question_is_open() {
    let world = World::new();
    let policy = world.policy("min_free_space: 24MiB");
    let script = format!(
        "reins exec {policy} --on-ask wait -- bash -c '
            {SLOW_FILL} &
            until [ -e go ]; do sleep 0.05; done
            dd if=/dev/zero of=second bs=16' 2>/dev/null &
        await() {{ until [ $(reins pending --json | wc -l) = $1 ]; do sleep 0.05; done; }}
        await 1; touch go; await 2
        echo x >room && echo has room
        reins deny --kill $(reins pending | grep -om1 ^[0-9a-f-]*); wait"
    );
    assert_eq!(with_tmpfs(&world, "size=32m", &script), "has room\n");
}

#[test]
fn an_edit_of_a_masked_file_that_finds_no_room_leaves_it_whole() {
    let world = World::new();
    let policy = world.policy("min_free_space: 0");
    let script = format!(
        "git init -q; echo API_TOKEN={SECRET} >.env; cp .env ~/before; cat /dev/zero >fill
        reins exec {policy} --mask read:.env -- bash -c 't=$(seq -f A%g=1 5000; cat .env); echo \"$t\" >.env'
        cmp .env ~/before && echo whole"
    );
    let output = with_tmpfs(&world, "size=1m", &script);
    assert!(output.contains("was not saved") && output.ends_with("whole\n"), "{output}");
}
