//! Many threads, many questions and sudden kills: nothing may be lost, leaked or hung.

use rustix::process::{Signal, kill_process};
use serde_json::json;

use crate::world::{World, python, until};

/// What the supervisor has open.
struct Resources {
    descriptors: usize,
    threads: usize,
}

fn resources(world: &World) -> Resources {
    let pid = &world.rows(&["runs"])[0]["pid"];
    let count = |kind| std::fs::read_dir(format!("/proc/{pid}/{kind}")).unwrap().count();
    Resources { descriptors: count("fd"), threads: count("task") }
}

/// Waits until the supervisor has released all but a few spare workers and their cached callers.
fn await_release(world: &World, usual: Resources) {
    until("descriptors and threads to be released", || {
        let now = resources(world);
        let is_released =
            now.descriptors <= usual.descriptors + 40 && now.threads <= usual.threads + 10 + cpus();
        is_released.then_some(())
    });
}

fn cpus() -> usize {
    std::thread::available_parallelism().unwrap().get()
}

/// Python that runs `job(n)` on `count` threads at once.
fn on_threads(count: usize, job: &str) -> String {
    python(&format!(
        "import os, threading
threading.stack_size(1 << 18)
gate = threading.Barrier({count})
def job(n):
    gate.wait()
    {job}
threads = [threading.Thread(target=job, args=(n,)) for n in range({count})]
for thread in threads: thread.start()
for thread in threads: thread.join()"
    ))
}

#[test]
fn a_thousand_threads_lose_nothing() {
    let world = World::new();
    let before = world.snapshot_for_undo();
    let job = "open(f't{n}', 'w').write(str(n))
    os.rename(f't{n}', f'f{n}')
    assert open(f'f{n}').read() == str(n)";
    assert_eq!(
        world.assert_no_questions(&format!("{} 2>&1; ls f* | wc -l", on_threads(1000, job))),
        "1000\n"
    );
    for wanted in
        [json!({"change": "create"}), json!({"change": "closed"}), json!({"action": "rename"})]
    {
        assert_eq!(world.records(wanted).len(), 1000);
    }
    world.unsupervised("reins verify; reins undo");
    assert_eq!(world.snapshot_for_undo(), before);
}

#[test]
fn short_processes_leave_nothing_behind() {
    let world = World::new();
    let script = "for count in 100 1000; do
            seq $count | xargs -P8 -n1 /bin/true
            mkdir $count
            read go
        done";
    let mut run = world.start(script, &[]);
    world.await_file("100");
    let usual = resources(&world);
    run.send("go\n");
    world.await_file("1000");
    await_release(&world, usual);
    run.finish();
    assert_eq!(world.records(json!({"action": "exec", "from": "/usr/bin/true"})).len(), 1100);
}

#[test]
fn five_hundred_questions_wait_and_are_all_answered() {
    let world = World::new();
    let asking = on_threads(500, "os.mkdir(os.path.expanduser(f'~/documents/{n}'))");
    let script = format!(
        "mkdir ready; read go; {asking} & read go; mkdir served; wait; mkdir over; read go"
    );
    let mut run = world.start(&script, &["--on-ask", "wait"]);
    world.await_file("ready");
    let usual = resources(&world);
    run.send("go\n");
    let open =
        until("500 questions", || Some(world.rows(&["pending"])).filter(|open| open.len() == 500));
    run.send("go\n");
    world.await_file("served");
    world.unsupervised(&format!("reins approve {} --widen", open[0]["id"].as_str().unwrap()));
    world.await_file("over");
    await_release(&world, usual);
    run.finish();
    assert_eq!(world.path("~/documents").read_dir().unwrap().count(), 501);
    assert_eq!(world.records(json!({"answer": "approved"})).len(), 500);
}

#[test]
fn questions_beyond_the_limit_are_refused_with_the_cause() {
    let world = World::new();
    let asking = on_threads(
        1001,
        "try: os.mkdir(os.path.expanduser(f'~/{n}'))\n    except OSError: os._exit(7)",
    );
    let result = world.supervised(&asking, &["--on-ask", "wait"]);
    assert_eq!(result.status, 7);
    assert!(result.stderr.contains("1000 questions are open"), "{result:?}");
}

#[test]
fn twenty_first_runs_share_one_state_folder() {
    let world = World::new();
    let before = world.snapshot_for_undo();
    let script =
        |n| format!("mkdir {n}; for f in {{1..20}}; do echo {n} >{n}/$f; done; read go; true");
    let runs: Vec<_> = (0..20).map(|n| world.start(&script(n), &[])).collect();
    for n in 0..20 {
        world.await_file(&format!("{n}/20"));
    }
    for run in runs {
        assert_eq!(run.finish().status, 0);
    }
    let runs = world.rows(&["runs"]);
    assert_eq!(runs.len(), 20);
    for id in runs.iter().map(|run| run["id"].as_str().unwrap()) {
        world.unsupervised(&format!("reins verify --run {id}; reins undo --run {id}"));
    }
    assert_eq!(world.snapshot_for_undo(), before);
}

#[test]
fn callers_killed_in_mid_call_leave_nothing_behind() {
    let world = World::new();
    let before = world.snapshot_for_undo();
    let killing = python(
        "import os, random, time
random.seed(1)
os.mkfifo('fifo')
def churn():
    open('a', 'w').write('a')
    open('src/main.txt').read()
    os.rename('a', 'b')
    os.unlink('b')
def block():
    open('fifo')
def ask():
    os.mkdir(os.path.expanduser(f'~/{n}'))
for n in range(300):
    child = os.fork()
    while not child:
        [churn, churn, block, ask][n % 4]()
    time.sleep(random.random() / 200)
    os.kill(child, 9)
    assert os.waitpid(child, 0)[1] == 9",
    );
    let script = format!("mkdir ready; read go; {killing} && mkdir over; read go");
    let mut run = world.start(&script, &["--on-ask", "wait"]);
    world.await_file("ready");
    let usual = resources(&world);
    run.send("go\n");
    world.await_file("over");
    await_release(&world, usual);
    until("the questions to go", || world.rows(&["pending"]).is_empty().then_some(()));
    run.finish();
    world.unsupervised("reins verify; reins undo");
    assert_eq!(world.snapshot_for_undo(), before);
}

#[test]
fn a_supervisor_killed_at_any_moment_leaves_a_true_log_and_a_whole_undo() {
    for seed in crate::differential::seeds() {
        let world = crate::differential::lived_in(seed);
        let before = world.snapshot_for_undo();
        let mut run = world.start(&format!("python3 -u ~/random_calls.py {seed} 100000"), &[]);
        let steps = std::io::BufReader::new(run.0.stdout.as_mut().unwrap());
        std::io::BufRead::lines(steps).nth(20 + seed as usize * 37 % 400);
        kill_process(run.pid(), Signal::KILL).unwrap();
        run.finish();
        until("the run to end", || (world.rows(&["runs"])[0]["state"] == "killed").then_some(()));
        world.unsupervised("reins verify; reins undo");
        let now = world.snapshot_for_undo();
        let differing: Vec<_> = now.symmetric_difference(&before).collect();
        assert!(differing.is_empty(), "seed {seed}: {differing:#?}");
    }
}

#[test]
fn a_backlog_of_hashing_takes_no_descriptor_that_the_run_needs() {
    let world = World::new();
    let script = "truncate -s 2G large; sleep 0.05; for n in {1..1500}; do : >$n || exit; done";
    world.unsupervised(&format!("ulimit -n 512; reins exec -- bash -c '{script}'"));
    assert_eq!(world.records(json!({"change": "closed"})).len(), 1501);
}
