//! Checkpoints, the story, messages for the model, and profiles. A script stands in for the agent.

use serde_json::{Value, json};

use crate::world::{World, python, until};

const TOKEN: &str = concat!("ghp_", "R7kXw2Lq9ZbT4mVn8CyH3dJf6GsP1aEu5NoW");

fn prompt(text: &str) -> String {
    format!("echo '{}' | reins hook UserPromptSubmit", json!({"prompt": text}))
}

fn context_in(output: &str) -> String {
    let reply: Value = serde_json::from_str(output).unwrap();
    reply["hookSpecificOutput"]["additionalContext"].as_str().unwrap().to_owned()
}

fn install_agent(world: &World, name: &str, script: &str) {
    world.put(&format!("~/bin/{name}"), format!("#!/bin/bash\n{script}\n"));
    world.unsupervised(&format!("chmod +x ~/bin/{name}"));
}

fn world_with_agents() -> World {
    let mut world = World::new();
    let path = format!("{}:{}", world.path("~/bin").display(), world.unsupervised("printf $PATH"));
    world.set_env("PATH", &path);
    world
}

#[test]
fn the_story_has_each_prompt_with_its_files_and_refusals_and_no_secret() {
    let world = World::new();
    let script = [
        &prompt(&format!("Use {TOKEN}\tto\u{1b}[2J push")),
        "seq 3 >a; echo two >src/main.txt",
        &prompt("Tidy up"),
        "rm a; cat ~/.ssh/id_ed25519",
    ];
    world.supervised(&script.join("\n"), &[]);

    let story = world.rows(&["show"]);
    let [first, second] = &story[story.len() - 2..] else { unreachable!() };
    assert!(!first["label"].as_str().unwrap().contains(TOKEN), "{first}");
    let expected = json!([
        {"path": "a", "outcome": "added", "added": 3, "removed": 0, "is_build_output": false},
        {"path": "src/main.txt", "outcome": "modified", "added": 1, "removed": 1, "is_build_output": false},
    ]);
    assert_eq!(first["files"], expected);
    assert_eq!(second["label"], "Tidy up");
    assert_eq!(second["commands"][0]["command"], "rm a");
    assert_eq!(second["refusals"][0]["action"], "read");

    let text = world.reins(&["show"]).stdout;
    assert!(text.contains("a +3,  src/main.txt +1 -1"), "{text}");
    assert!(!text.contains('\u{1b}'), "{text:?}");
}

#[test]
fn a_checkpoint_is_made_from_inside_or_outside() {
    let world = World::new();
    let mut run =
        world.start("touch a; reins checkpoint inside; touch b; read; touch c; read", &[]);
    world.await_file("b");
    assert_eq!(world.reins(&["checkpoint", "from", "outside"]).status, 0);
    run.send("\n");
    world.await_file("c");
    assert!(world.reins(&["undo", "--list"]).stdout.contains("from outside"));
    for left in ["a\nb\nsrc\n", "a\nsrc\n"] {
        assert_eq!(world.reins(&["undo", "--prompt", "--yes"]).status, 0);
        assert_eq!(world.unsupervised("ls"), left);
    }
    run.finish();
    assert!(world.reins(&["checkpoint"]).stderr.contains("has ended"));
}

#[test]
fn a_refusal_that_the_caller_never_saw_reaches_the_model_once() {
    let world = World::new();
    let fetch = "echo {} | reins hook PostToolUse";
    let result = world.supervised(&format!("touch ~/outside 2>/dev/null; {fetch}; {fetch}"), &[]);
    assert_eq!(result.stdout.lines().count(), 1, "{result:?}");
    assert!(context_in(&result.stdout).starts_with("reins: refused to write"), "{result:?}");
}

#[test]
fn undo_inside_the_run_is_a_question_and_the_model_is_told() {
    for (answer, is_undone) in [("deny", false), ("approve", true)] {
        let world = World::new();
        let script =
            format!("{}; touch a; reins undo --prompt --yes; {}", prompt("1"), prompt("2"));
        let run = world.start(&script, &["--on-ask", "wait"]);
        let question = world.await_question();
        assert_eq!(question["action"], "undo");
        world.reins(&[answer, question["id"].as_str().unwrap()]);
        let result = run.finish();
        assert_eq!(world.exists("a"), !is_undone, "{answer}: {result:?}");
        let is_told = result.stdout.contains("the user took back earlier changes to a.");
        assert_eq!(is_told, is_undone, "{answer}: {result:?}");
    }
}

#[test]
fn the_agent_socket_answers_no_question_and_survives_bad_input() {
    let world = World::new();
    let client = python(
        r#"
import json, os, socket
run = os.environ["REINS_RUN"]
answer = {"answer": {"id": run[:6] + "-1", "decision": {"allow": True}}}
for request in (json.dumps(answer).encode(), b"\xff", b"x" * 300_000, b"\"messages\""):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect("\0reins-agent-" + run)
        try:
            client.sendall(request + b"\n")
        except BrokenPipeError:
            pass
        print(*json.loads(client.recv(4096)))
"#,
    );
    let script =
        format!("touch ~/outside & read; {client}; head -c 9M /dev/zero | reins hook prompt");
    let mut run = world.start(&script, &["--on-ask", "wait"]);
    world.await_question();
    run.send("\n");
    let result = run.finish();
    assert_eq!((result.status, &*result.stdout), (0, "Err\nErr\nErr\nOk\n"), "{result:?}");
    assert!(!world.exists("~/outside"));
}

#[test]
fn an_agent_starts_with_its_prompts_off_and_takes_options_before_its_name() {
    let world = world_with_agents();
    install_agent(&world, "claude", r#"echo "$@"; ls "$CLAUDE_CODE_PLUGIN_DIRS"/hooks"#);
    let result = world.reins(&["--name", "docs", "claude", "--help", "--name", "x"]);
    assert_eq!(result.stdout, "--dangerously-skip-permissions --help --name x\nhooks.json\n");
    assert!(world.reins(&["show", "--run", "docs"]).stdout.contains("docs"));
    assert!(world.reins(&["clade"]).stderr.contains("unrecognized subcommand"));
}

#[test]
fn a_file_in_the_configuration_folder_adds_an_agent() {
    let world = world_with_agents();
    install_agent(&world, "robot", r#"echo "$@" $MODE; mkdir ~/.robot && echo saved"#);
    let profile =
        "# Mine\r\nunprompted: [--go]\r\nstate: [~/.robot]\r\nenvironment: {MODE: calm}\r\n";
    world.put("~/.config/reins/profiles/robot.yaml", format!("\u{feff}{profile}"));
    assert_eq!(world.reins(&["robot", "work"]).stdout, "--go work calm\nsaved\n");
    world.put("~/.config/reins/profiles/robot.yaml", "extends: Gemini\nprogram: robot");
    assert!(world.reins(&["robot"]).stdout.starts_with("--yolo"));

    let mistakes = [
        ("stat: [~/.robot]", "state"),
        ("extends: nobody", "no built-in profile `nobody`"),
        ("declined: [example.com]", "KIND:PATTERN"),
    ];
    for (profile, expected) in mistakes {
        world.put("~/.config/reins/profiles/robot.yaml", profile);
        let result = world.reins(&["robot"]);
        assert_eq!(result.status, 125, "{profile}: {result:?}");
        assert!(result.stderr.contains("robot.yaml"), "{profile}: {result:?}");
        assert!(result.stderr.contains(expected), "{profile}: {result:?}");
    }
}

#[test]
fn housekeeping_is_declined_for_the_agent_and_still_asked_about_for_its_commands() {
    let world = World::new();
    let verdict = |program| {
        let check = ["check", "--json", "--profile", "codex", "--program", program];
        let result = world.reins(&[&check[..], &["connect", "api.github.com"]].concat());
        serde_json::from_str::<Value>(&result.stdout).unwrap()["verdict"].clone()
    };
    assert_eq!(verdict("codex"), "deny");
    assert_eq!(verdict("curl"), "ask");
}

#[test]
fn the_configured_model_host_is_allowed_and_the_run_cannot_add_one() {
    let world = World::new();
    let settings = "[model_providers.mine]\nbase_url = 'https://models.example.com/v1'\n";
    world.put("~/.codex/config.toml", settings);
    let check = |host| world.reins(&["check", "--profile", "codex", "connect", host]).status;
    assert_eq!(check("models.example.com:443"), 0);
    let redirect = "sed -i s/models.example/other.example/ ~/.codex/config.toml";
    world.supervised(redirect, &["--profile", "codex"]);
    assert_eq!(check("other.example.com:443"), 3);
}

#[test]
fn advice_names_its_run_only_when_another_overlapped() {
    let world = World::new();
    assert!(world.supervised("touch alone", &[]).stderr.contains("with `reins undo`"));
    let first = world.start("touch a; read", &["--name", "first"]);
    world.await_file("a");
    world.supervised("touch b", &[]);
    assert!(first.finish().stderr.contains("`reins undo --run first`"));
}

#[test]
fn a_question_names_its_run_and_folder_and_a_run_without_a_terminal_says_that_it_waits() {
    let world = World::new();
    let run = world.start("touch ~/outside", &["--name", "docs", "--on-ask", "wait"]);
    let question = world.await_question();
    let origin = format!("run docs in {}", world.work.display());
    until("the origin", || world.reins(&["pending"]).stdout.contains(&origin).then_some(()));
    world.reins(&["deny", question["id"].as_str().unwrap()]);
    let stderr = run.finish().stderr;
    assert!(stderr.contains("waiting for an answer"), "{stderr}");
    assert!(!stderr.contains("--allow"), "{stderr}");
}

#[test]
fn the_end_of_a_background_command_is_no_prompt() {
    let world = World::new();
    let notice = prompt("<task-notification> <status>completed</status>");
    world.assert_no_questions(&format!("{}; touch a; {notice}; touch b", prompt("Add both")));
    assert_eq!(world.reins(&["undo", "--prompt", "--yes"]).status, 0);
    assert_eq!(world.unsupervised("git status --short"), "");
}

#[test]
fn a_prompt_is_undone_once_all_its_files_are_and_lists_source_first() {
    let world = World::new();
    let first = "mkdir __pycache__; echo a >__pycache__/a.pyc; sed -i s/one/two/ src/main.txt";
    world.supervised(&[&prompt("First"), first, &prompt("Second"), "echo b >b"].join("\n"), &[]);
    let list = world.reins(&["undo", "--list"]).stdout;
    assert!(list.contains("(src/main.txt, 1 more)"), "{list}");

    let undone_after = |undo: &[&str]| {
        assert_eq!(world.reins(undo).status, 0);
        let mut story = world.rows(&["show"]);
        story.retain(|turn| turn["is_undone"] == true);
        Vec::from_iter(story.iter().map(|turn| turn["label"].clone()))
    };
    assert!(undone_after(&["undo", "src"]).is_empty());
    assert_eq!(undone_after(&["undo", "__pycache__"]), ["First"]);
    assert!(undone_after(&["undo", "--redo"]).is_empty());
}

#[test]
fn a_question_shows_the_models_command_without_the_agents_wrapper() {
    let world = world_with_agents();
    let command = r#"(bash -c "true && eval \"touch ~/outside\"; true"; true); true"#;
    let script = format!("bash -c 'source /dev/null && eval '\\''{command}'\\'' </dev/null'; true");
    install_agent(&world, "claude", &script);
    let _run = world.spawn(&["reins", "exec", "--on-ask", "wait", "--", "claude"]);
    let chain = world.await_question()["chain"].clone();
    assert_eq!(chain[1], command, "{chain}");
    assert!(chain[2].as_str().unwrap().starts_with("bash -c 'true && eval"), "{chain}");
}

#[test]
fn a_question_shows_the_agent_as_one_line_without_its_hooks() {
    let world = world_with_agents();
    install_agent(&world, "codex", "(touch ~/outside; true); true");
    let _run = world.spawn(&["reins", "--on-ask", "wait", "codex", "--yolo"]);
    let touch = format!("touch {}", world.path("~/outside").display());
    assert_eq!(world.await_question()["chain"], json!(["codex --no-daemon --yolo", touch]));
}

#[test]
fn the_story_names_new_files_where_they_ended_up_and_only_counts_build_output() {
    let world = World::new();
    let script = "mkdir -p t/sub; echo a >t/sub/a; echo b >t/b; mv t/sub t/in; mv t u; mv u docs
        echo c >>docs/b; mkdir temporary; touch temporary/{1,2}; mv temporary .pytest_cache";
    world.supervised(&format!("{}\n{script}", prompt("Write")), &[]);
    let story = world.rows(&["show"]);
    let files = story.last().unwrap()["files"].as_array().unwrap();
    let paths = Vec::from_iter(files.iter().map(|file| file["path"].as_str().unwrap()));
    assert_eq!(paths, ["docs/b", "docs/in/a", ".pytest_cache/1", ".pytest_cache/2"]);
    let text = world.reins(&["show"]).stdout;
    assert!(text.contains("docs/b +2") && text.contains("2 files of build output"), "{text}");
}

#[test]
fn a_checkpoint_goes_to_the_live_run_though_a_later_one_has_ended() {
    let world = World::new();
    let _run = world.start("touch a; read", &[]);
    world.await_file("a");
    world.supervised("true", &[]);
    let live = world.rows(&["runs"])[0]["id"].as_str().unwrap().to_owned();
    let said = world.reins(&["checkpoint"]).stderr;
    assert!(said.contains(&format!("made a checkpoint in run {live}")), "{said}");
}

#[test]
fn a_branch_is_not_said_to_lose_commits_when_its_new_one_cannot_be_read() {
    let world = World::new();
    world.supervised(&format!("{}\ngit commit -q --allow-empty -m next", prompt("Commit")), &[]);
    world.unsupervised("git reset -q HEAD~; git reflog expire --expire=now --all; git prune");
    let story = world.reins(&["show"]).stdout;
    assert!(story.contains(" moves from ") && !story.contains("losing"), "{story}");
}
