//! Reviewing changes, and taking them back.

use super::{confirm, open, open_latest};
use crate::browser::Browser;
use crate::tmux::Tmux;
use crate::tools::require_user_namespaces;
use crate::world::World;

/// Narrows the list to one file.
fn find_file(browser: &mut Browser, name: &str) {
    browser.fill("main .search", name);
    browser.expect_in(".file header", name);
    browser.expect_count(".file", 1);
}

#[test]
fn source_comes_first_and_no_list_or_diff_is_cut() {
    let world = World::new();
    world.unsupervised("seq 5000 >long.txt; printf 'a\\r\\nb\\r\\n' >windows.txt; touch tool.sh");
    world.assert_no_questions(
        "mkdir node_modules; touch node_modules/{1001..2200}.js
        seq -f 'new %g' 5000 >long.txt
        { head -c 300000 /dev/zero | tr '\\0' x; echo THE-END; } >wide.txt
        printf 'a\\r\\nc\\r\\n' >windows.txt; chmod +x tool.sh",
    );
    let (_server, mut browser) = open(&world);
    open_latest(&world, &mut browser, "Files");
    browser.expect_count(".file", 4);
    browser.expect("mode 644 → 755");
    browser.expect_count(".file:last-child .line.added", 1);
    assert_eq!(browser.text_of(".file:last-child .line.added .text"), "c");

    browser.press("main", "wide.txt");
    browser.press(".file .pager", "Next");
    browser.expect("THE-END");
    browser.press("main", "long.txt");
    browser.expect("Rows 1–400 of 10,001");
    browser.press(".file .pager", "Last");
    browser.expect("new 5000");
    // Its button stays in view, however long the diff is.
    browser.press(".file .pager", "Previous");
    browser.expect("new 4999");
    browser.evaluate("scrollTo(0, 3000)");
    browser.expect_true(
        "Math.abs(document.querySelector('.file header').getBoundingClientRect().top) < 2",
    );

    browser.press("main", "Build output 1,200");
    browser.expect("Files 1–100 of 1,200");
    find_file(&mut browser, "2200.js");
    browser.evaluate("location.reload()");
    browser.expect_in(".file", "node_modules/2200.js");
    browser.expect_in(".tabs [aria-current]", "Files");
}

#[test]
fn text_from_a_run_stays_text() {
    let world = World::new();
    world.assert_no_questions(
        r"printf '<img src=x>a\u200bb\u2060c\ufeffd\u202ee\033f\xff\n' >'<script>'",
    );
    let (_server, mut browser) = open(&world);
    open_latest(&world, &mut browser, "Files");
    browser.expect(r"<img src=x>aU+200BbU+2060cU+FEFFdU+202EeU+001Bf\xff");
    browser.expect_count("body script, main img", 0);
}

#[test]
fn a_diff_follows_a_file_that_the_run_keeps_open() {
    let world = World::new();
    let mut run =
        world.start("exec 3>>src/main.txt; while read -r line; do echo $line >&3; done", &[]);
    run.send("first-line\n");
    let (_server, mut browser) = open(&world);
    browser.expect_in("nav", "live");
    open_latest(&world, &mut browser, "Files");
    browser.expect_in(".patch", "first-line");
    run.send("second-line\n");
    browser.expect_in(".patch", "second-line");
}

#[test]
fn a_rename_goes_back_whole_and_a_conflict_can_be_forced() {
    let world = World::new();
    world.put("shared.txt", "before\n");
    world.assert_no_questions("mv src/main.txt src/moved.txt; echo run >shared.txt");
    let (_server, mut browser) = open(&world);
    open_latest(&world, &mut browser, "Files");
    browser.expect("src/main.txt → src/moved.txt");
    browser.press(".file:last-child", "Undo");
    browser.expect_in("dialog", "restore");
    confirm(&mut browser, "Undo");
    assert_eq!(world.unsupervised("ls src"), "main.txt\n");
    browser.expect_count(".file", 1);
    browser.expect_in(".patch", "before");

    world.put("shared.txt", "mine\n");
    browser.press(".file", "Undo");
    browser.expect_in("dialog .steps", "leave");
    assert!(!browser.text_of("dialog").contains("--force"));
    browser.expect_count("dialog .primary:disabled", 1);
    browser.press("dialog", "Overwrite");
    confirm(&mut browser, "Undo");
    assert_eq!(world.read("shared.txt"), "before\n");

    world.reins(&["gc", "--run", world.rows(&["runs"])[0]["id"].as_str().unwrap()]);
    browser.expect("saved contents were removed");
}

#[test]
fn a_prompt_of_a_live_run_is_shown_undone_and_redone() {
    let world = World::new();
    let script = "reins checkpoint Write a; echo one >a
        reins checkpoint Write b; echo two >b
        reins checkpoint Commit; git add b; git commit -qm b; touch ~/.cache/done; read";
    world.put("~/.cache/keep", "");
    let _run = world.start(script, &[]);
    world.await_file("~/.cache/done");
    let (_server, mut browser) = open(&world);
    browser.expect_in(".turn:nth-child(2)", "Write b");
    browser.press(".turn:nth-child(2)", "+1");
    browser.expect("What one prompt changed: Write b");
    browser.expect_in(".patch", "two");
    browser.expect_count(".file", 1);
    browser.evaluate("history.back()");

    browser.press(".turn:nth-child(2)", "Undo");
    browser.press("dialog", "1 later prompt");
    browser.expect_in("dialog", "main moves from");
    confirm(&mut browser, "Undo");
    assert_eq!(world.unsupervised("git status --short; git log --format=%s"), "?? a\ninit\n");
    browser.expect_in(".turn:nth-child(2)", "undone");
    browser.press(".actions", "Redo");
    confirm(&mut browser, "Redo");
    assert_eq!(world.unsupervised("cat b; git log --format=%s"), "two\nb\ninit\n");

    browser.expect_count(".turn .badge", 0);
    browser.press(".turn:nth-child(3)", "Undo");
    confirm(&mut browser, "Undo");
    assert!(!world.exists("a") && world.exists("b"));
}

#[test]
fn a_stage_is_reviewed_and_then_applied_or_discarded() {
    require_user_namespaces();
    let world = World::new();
    let script = "echo two >>src/main.txt; echo new >new.txt; rm .gitignore";
    world.supervised(script, &["--stage"]);
    let (_server, mut browser) = open(&world);
    open_latest(&world, &mut browser, "Files");
    browser.expect_count(".file", 3);
    browser.expect_in(".patch", "two");
    browser.press(".file:nth-child(2)", "Apply");
    confirm(&mut browser, "Apply");
    assert_eq!(world.unsupervised("git status --short"), "?? new.txt\n");

    world.put("src/main.txt", "mine\n");
    browser.press(".actions", "Apply");
    browser.expect_in("dialog", "it has changed since the stage began");
    browser.expect_count("dialog .primary:disabled", 1);
    browser.press("dialog", "Overwrite");
    confirm(&mut browser, "Apply");
    assert_eq!(world.read("src/main.txt"), "one\ntwo\n");
    browser.expect_in(".actions", "Undo the run");

    world.supervised("echo no >unwanted", &["--stage"]);
    open_latest(&world, &mut browser, "Files");
    browser.expect_in(".file", "unwanted");
    browser.press(".actions", "Discard");
    confirm(&mut browser, "Discard it");
    browser.expect("No file differs");
    assert!(!world.exists("unwanted"));
}

#[test]
fn an_undo_does_no_more_than_its_preview_showed() {
    let world = World::new();
    let mut run = world.start("git branch side; touch first; read; touch second; read", &[]);
    world.await_file("first");
    let (_server, mut browser) = open(&world);
    open_latest(&world, &mut browser, "Files");
    browser.press("main", "Git's own");
    browser.expect_in(".file", "side");
    browser.expect_count(".file header button:not(.file-toggle)", 0);

    browser.press(".actions", "Undo the run");
    browser.expect_in("dialog .steps", "first");
    run.send("\n");
    world.await_file("second");
    browser.press("dialog footer", "Undo");
    browser.expect_in("dialog .steps", "second");
    assert!(world.exists("first") && world.exists("second"));
    confirm(&mut browser, "Undo");
    browser.expect_in("#toast", "Undid 2 files");
}

#[test]
fn a_prompt_that_was_sent_with_enter_has_its_diff() {
    let world = World::new();
    let agent = "import json, shutil, subprocess, sys
print('armed')
for line in map(str.strip, sys.stdin):
    hook = shutil.which('reins') + ' hook UserPromptSubmit'
    subprocess.run(hook, shell=True, text=True, input=json.dumps({'prompt': line}))
    with open(line, 'w') as file:
        print(line, file=file)";
    world.put("~/agent", agent);
    let tmux = Tmux::new(&world);
    tmux.keys(&["reins exec -- python3 ~/agent", "Enter"]);
    tmux.expect("armed");
    for line in ["first", "second"] {
        tmux.keys(&[line]);
        tmux.expect(line);
        tmux.keys(&["Enter"]);
        world.await_file(line);
    }
    let (_server, mut browser) = open(&world);
    browser.expect_in(".turn:first-child h3", "2. second");
    browser.press(".turn:first-child", "+1");
    browser.expect_in(".patch", "second");
    browser.expect_count(".file", 1);
}
