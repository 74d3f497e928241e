//! Changes in bulk, where the log and the journal are mapped and new files are hashed in batches.

use rustix::process::{Signal, kill_process};
use serde_json::json;

use super::sharing::Agent;
use crate::world::{World, python};

const MAKE_FILES: &str = "for i in $(seq 600); do echo $i >out/$i; done";

#[test]
fn each_of_many_new_files_is_hashed_wherever_it_goes() {
    let world = World::new();
    let before = world.snapshot_for_undo();
    world.assert_no_questions(&python(
        "import os
os.mkdir('out')
for number in range(900):
    with open(f'out/{number}', 'w') as file: file.write('first')
    if number % 4 == 1: os.rename(f'out/{number}', f'out/{number}.moved')
    if number % 4 == 2: open(f'out/{number}', 'a').write(', second')
    if number % 4 == 3: os.chmod(f'out/{number}', 0o400)
held = open('out/held', 'w')
os.rename('out', 'moved')
held.write('first')
held.close()",
    ));
    assert_eq!(world.records(json!({"change": "closed", "bytes": 5})).len(), 901);
    assert_eq!(world.records(json!({"change": "closed", "bytes": 13})).len(), 225);
    world.unsupervised("reins verify; echo mine >>moved/800; echo mine >moved/mine");
    let undo = world.reins(&["undo"]);
    assert_eq!(undo.status, 1, "{undo:?}");
    assert_eq!(
        world.unsupervised("cat */800 */mine; find out moved -type f | wc -l"),
        "firstmine\nmine\n2\n"
    );
    world.unsupervised("reins undo --force");
    assert_eq!(world.snapshot_for_undo(), before);
}

#[test]
fn an_edit_to_a_file_that_was_linked_from_a_cache_is_kept() {
    let world = World::new();
    let cache = world.scratch().display().to_string();
    world.unsupervised(&format!("cd {cache}; mkdir out; {MAKE_FILES}"));
    let mut agent = Agent::start(&world);
    agent.does(&python(&format!(
        "import os; os.mkdir('out'); [os.link(f'{cache}/out/{{n}}', f'out/{{n}}') for n in range(1, 601)]"
    )));
    world.unsupervised("echo mine >>out/599; echo mine >>out/600");
    agent.does("rm out/600");
    agent.finish();
    assert_eq!(world.reins(&["undo"]).status, 1);
    assert_eq!(world.unsupervised("cat out/*"), "599\nmine\n600\nmine\n");
}

#[test]
fn an_undo_gets_its_turn_in_a_burst_and_after_a_kill_in_one() {
    let world = World::new();
    let before = world.snapshot_for_undo();
    let script =
        "echo agent >src/main.txt; mkdir out; for ((i = 0; ; i++)); do echo $i >out/$i; done";
    let run = world.start(script, &[]);
    world.await_file("out/400");
    world.unsupervised("reins verify; reins log >/dev/null; reins undo src");
    assert_eq!(world.read("src/main.txt"), "one\n");
    let made = world.path("out").read_dir().unwrap().count();
    world.await_file(&format!("out/{}", made + 400));
    kill_process(run.pid(), Signal::KILL).unwrap();
    run.finish();

    let made = world.path("out").read_dir().unwrap().count();
    assert!(world.records(json!({"change": "create"})).len() >= made);
    world.unsupervised("reins verify; reins undo; reins verify");
    assert_eq!(world.snapshot_for_undo(), before);
}
