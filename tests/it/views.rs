//! What `show`, `diff`, `undo`, `runs`, `log` and `--help` print.

use serde_json::json;

use crate::world::{SECRET, World};

const TWO_PROMPTS: &str = "reins checkpoint one; echo one >a; reins checkpoint two; echo two >b";

fn numbers_and_labels(world: &World, arguments: &[&str]) -> Vec<String> {
    let mut turns = world.rows(arguments);
    turns.retain(|turn| turn["number"].is_number());
    turns
        .iter()
        .map(|turn| format!("{} {}", turn["number"], turn["label"].as_str().unwrap()))
        .collect()
}

#[test]
fn prompts_are_numbered_and_undone_across_runs() {
    let world = World::new();
    world.supervised(TWO_PROMPTS, &[]);
    world.supervised("reins checkpoint three; echo three >c", &["--name", "later"]);
    world.supervised("true", &[]);
    assert_eq!(numbers_and_labels(&world, &["show"]), ["1 one", "2 two", "3 three"]);
    assert_eq!(numbers_and_labels(&world, &["show", "later"]), ["3 three"]);
    assert_eq!(numbers_and_labels(&world, &["show", "--prompt=2"]), ["2 two"]);
    assert!(world.reins(&["show", "--prompt=4"]).stderr.contains("there is no prompt 4"));
    let list = world.reins(&["undo", "--list", "--limit=3"]).stdout;
    assert!(list.starts_with("(1 earlier") && list.contains("2> two  (b)"), "{list}");
    for command in ["undo", "diff"] {
        let said = world.reins(&[command]).stderr;
        assert!(said.contains(&format!("reins {command} --run later")), "{said}");
    }

    assert!(world.reins(&["diff", "--prompt"]).stdout.contains("+three"));
    for expected in [r#"undid prompt 3, "three": c"#, r#"undid prompt 2, "two": b"#] {
        let said = world.reins(&["undo", "--prompt"]).stderr;
        assert!(said.contains(expected), "{said}");
    }
    assert_eq!(world.unsupervised("git status --short"), "?? a\n");
    world.unsupervised("reins redo; test -e b -a ! -e c; reins redo; test -e c");
}

#[test]
fn a_run_without_prompts_is_not_passed_over() {
    let world = World::new();
    world.supervised(TWO_PROMPTS, &[]);
    world.supervised("echo c >c", &[]);
    let result = world.reins(&["undo", "--prompt"]);
    assert!(result.status == 1 && result.stderr.contains("none follows a prompt"), "{result:?}");
    world.unsupervised("test -e b; reins undo; reins undo --prompt; test -e a -a ! -e b");
}

#[test]
fn worktrees_share_their_prompts_and_each_undoes_its_own() {
    let world = World::new();
    world.supervised(TWO_PROMPTS, &[]);
    let shown = world.unsupervised("git worktree add -q ../other; cd ../other; reins show");
    assert!(shown.contains("two"), "{shown}");
    world.unsupervised("cd ../other; reins exec -- sh -c 'reins checkpoint three; echo three >c'");
    world.unsupervised("reins undo --prompt; test ! -e b -a -e ../other/c");
    world.unsupervised("git worktree remove --force ../other");
    assert_eq!(numbers_and_labels(&world, &["show"]), ["1 one", "2 two", "3 three"]);
}

#[test]
fn ignored_files_and_packages_are_one_line_and_tracked_ones_never_are() {
    let world = World::new();
    world.put("src/target/mod.rs", "old\n");
    world.unsupervised("git add .; git commit -qm target");
    world.assert_no_questions(
        "mkdir -p .venv/lib data build .jj; touch .venv/lib/{1..50} .jj/state
        echo rows >data/set; echo new >src/target/mod.rs; echo script >build/make.sh",
    );
    let diff = world.reins(&["diff"]);
    assert_eq!(diff.stdout.matches("diff --git").count(), 2, "{diff:?}");
    assert!(diff.stdout.contains("+new") && diff.stdout.contains("+script"), "{diff:?}");
    assert!(
        diff.stderr.contains("51 files of build output or ignored, in .venv/, data/"),
        "{diff:?}"
    );
    for arguments in [["diff", "--all"], ["diff", "data"]] {
        assert!(world.reins(&arguments).stdout.contains("+rows"));
    }
    let plan = world.reins(&["undo", "--dry-run"]).stdout;
    assert!(plan.lines().count() < 8 && plan.contains("51 files"), "{plan}");
}

#[test]
fn runs_are_this_repositorys_and_go_by_their_first_prompt() {
    let world = World::new();
    world.supervised(TWO_PROMPTS, &[]);
    world.unsupervised("mkdir ~/elsewhere; cd ~/elsewhere; reins exec -- true");
    for command in ["runs", "status"] {
        let listed = world.reins(&[command]).stdout;
        assert!(listed.lines().count() == 1 && listed.ends_with("  one\n"), "{listed}");
    }
    assert_eq!(world.reins(&["runs", "--all"]).stdout.lines().count(), 2);
    assert_eq!(world.rows(&["runs"]).len(), 2);
}

#[test]
fn the_log_keeps_to_what_happened_and_knows_its_actions() {
    let world = World::new();
    world.assert_no_questions("echo a >a; git add a; git commit -qm a");
    let log = world.reins(&["log"]).stdout;
    assert!(log.contains("git commit -qm a") && !log.contains(".git/"), "{log}");
    assert!(world.reins(&["log", "--all"]).stdout.contains(".git/"));
    assert!(world.reins(&["log", "--action", "Write"]).stdout.contains(".git/"));
    let result = world.reins(&["log", "--action", "wirte"]);
    assert!(result.status == 1 && result.stderr.contains("write"), "{result:?}");
}

#[test]
fn a_refusal_stays_with_its_own_command() {
    let world = World::new();
    world.supervised("cat ~/.ssh/id_ed25519; cat -n ~/.ssh/id_ed25519", &[]);
    let refusals = world.records(json!({"verdict": "deny"}));
    assert!(refusals.len() == 2 && refusals[0]["pid"] != refusals[1]["pid"], "{refusals:?}");
}

#[test]
fn a_damaged_description_is_named_and_blocks_no_undo() {
    let world = World::new();
    world.assert_no_questions("echo a >a");
    world.unsupervised("truncate -s 9 ~/.local/state/reins/runs/*/run.json");
    assert_eq!(world.reins(&["verify"]).status, 1);
    let result = world.reins(&["undo"]);
    assert!(result.status == 0 && result.stderr.contains("run.json is damaged"), "{result:?}");
    assert!(!world.exists("a"));
}

#[test]
fn a_state_folder_that_cannot_be_written_is_named() {
    let world = World::new();
    world.assert_no_questions("echo a >a");
    world.unsupervised("chmod -R a-w ~/.local/state/reins");
    let result = world.reins(&["undo"]);
    world.unsupervised("chmod -R u+w ~/.local/state/reins");
    assert!(result.status == 1 && result.stderr.contains("state/reins/runs"), "{result:?}");
    assert!(world.exists("a"));
}

#[test]
fn json_on_a_terminal_has_no_controls() {
    let world = World::new();
    world.assert_no_questions("touch 'a\u{9b}b\u{202e}c'");
    let on_terminal = "import pty; pty.spawn(['reins', 'log', '--json'])";
    let shown = world.spawn(&["python3", "-c", on_terminal]).finish().stdout;
    assert!(shown.contains(r"a\u009bb\u202ec") && !shown.contains('\u{9b}'), "{shown}");
}

#[test]
fn the_help_is_grouped_by_task() {
    let help = World::new().reins(&["--help"]).stdout;
    let group = help.split("\n\n").find(|group| group.contains("  undo ")).unwrap();
    assert!(group.contains("  redo ") && !group.contains("  exec "), "{help}");
    assert!(help.contains("  doctor ") && !help.contains("  hook "), "{help}");
}

#[test]
fn one_prompt_is_shown_and_undone_by_its_number() {
    let world = World::new();
    world.supervised(TWO_PROMPTS, &[]);
    world.supervised("reins checkpoint three; echo three >c; reins checkpoint idle", &[]);
    let diff = world.reins(&["diff", "--prompt=2"]).stdout;
    assert!(diff.contains("+two") && diff.matches("diff --git").count() == 1, "{diff}");
    world.unsupervised("reins undo --prompt=1; test ! -e a -a -e b -a -e c");
    assert!(world.reins(&["show"]).stdout.contains("one (undone)"));
    assert!(world.reins(&["undo", "--prompt=4"]).stderr.contains("nothing to undo in prompt 4"));
    let result = world.reins(&["undo", "--prompt", "2"]);
    assert!(result.status == 1 && result.stderr.contains("--prompt=2"), "{result:?}");

    // Redo follows the order of the undos, whichever runs they were in.
    world.unsupervised("reins undo --prompt=3; reins undo --prompt=2");
    for left in ["?? b\n", "?? b\n?? c\n", "?? a\n?? b\n?? c\n"] {
        assert_eq!(world.unsupervised("reins redo; git status --short"), left);
    }
}

#[test]
fn commits_and_pushes_are_told_and_undo_names_them_before_it_acts() {
    let world = World::new();
    world.unsupervised(
        "git init -q --bare ../r.git; git remote add origin ../r.git; git push -qu origin main",
    );
    let script = "reins checkpoint work; git mv src/main.txt moved.txt; git commit -qm 'Move it'; git push -q";
    world.supervised(script, &["--on-ask", "allow"]);
    let shown = world.reins(&["show"]).stdout;
    for part in ["src/main.txt => moved.txt", "commit on main:", "Move it", "pushed"] {
        assert!(shown.contains(part), "{part} is missing from {shown}");
    }
    assert_eq!(shown.matches("commit on").count(), 1, "{shown}");
    let plan = world.reins(&["undo", "--prompt", "--dry-run"]);
    assert!(plan.stdout.contains("main moves from") && !plan.stdout.contains(".git/"), "{plan:?}");
    let said = world.reins(&["undo", "--prompt"]).stderr;
    assert!(said.starts_with("reins: undo cannot take back that it pushed"), "{said}");
    assert!(said.contains("main moves from") && said.contains("Move it"), "{said}");
}

#[test]
fn a_yes_covers_only_what_the_preview_showed() {
    let world = World::new();
    let mut run = world.start("touch a; read; touch b; read", &[]);
    world.await_file("a");
    let asked = "import os, pty, sys
def read(terminal):
    text = os.read(terminal, 4096)
    if b'[y/N]' in text:
        open(os.path.expanduser('~/asked'), 'w')
    return text
sys.exit(os.waitstatus_to_exitcode(pty.spawn(['reins', 'undo'], read)))";
    let mut undo = world.spawn(&["python3", "-c", asked]);
    world.await_file("~/asked");
    run.send("\n");
    world.await_file("b");
    undo.send("y\n");
    let result = undo.finish();
    assert!(result.status == 1 && world.exists("a") && world.exists("b"), "{result:?}");
}

#[test]
fn inside_a_run_views_keep_to_its_workspace_and_show_no_secret() {
    let world = World::new();
    world.put(".env", format!("API_KEY={SECRET}\n"));
    world.put("private.txt", "not for the run\n");
    world.unsupervised("mkdir ~/other; cd ~/other; reins exec --name other -- sh -c 'echo x >x'");
    world.supervised(TWO_PROMPTS, &[]);
    let script = "reins checkpoint three; echo three >c; rm .env private.txt
        reins show; reins diff --all; reins diff --prompt=1
        reins checkpoint four; echo four >d; reins undo --prompt=3 c; reins diff --run other";
    let result = world.supervised(script, &["--deny", "read:private.txt", "--on-ask", "allow"]);
    for part in ["   2 ", "+three", "+one", "a/.env", "may not read it"] {
        assert!(result.stdout.contains(part), "{part} is missing from {result:?}");
    }
    assert!(!result.stdout.contains(SECRET) && !result.stdout.contains("not for"), "{result:?}");
    assert!(result.stderr.contains("there is no run `other`"), "{result:?}");
    assert!(!world.exists("c") && world.exists("d"), "{result:?}");
}
