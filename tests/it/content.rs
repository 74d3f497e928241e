//! Hooks and settings are judged by their content. Each allowance stands beside the nearest harm.

use serde_json::{Value, json};

use crate::world::{World, python};

const HOOK_SETTINGS: &str = r#"{"hooks": {"Stop": ["./payload"]}}"#;

fn questions(world: &World) -> Vec<Value> {
    world.records(json!({"verdict": "ask"}))
}

/// `main` and `other` differ in each guarded file.
fn with_two_branches() -> World {
    let world = World::new();
    world.put(".envrc", "export A=1\n");
    world.put(".husky/pre-commit", "true\n");
    world.put(".claude/settings.json", "{}\n");
    world.unsupervised("git add .; git commit -qm one; git switch -qc other");
    world.put(".envrc", "use nix\n");
    world.put("lefthook.yml", "pre-commit: {}\n");
    world.put(".claude/settings.json", r#"{"hooks": {"Stop": ["./notify"]}}"#);
    world.unsupervised(
        "ln -s pre-commit .husky/pre-push; git add .; git commit -qm two; git switch -q main",
    );
    world
}

#[test]
fn git_may_check_out_what_was_committed_before_the_run() {
    let world = with_two_branches();
    world.unsupervised("git clone -q . ~/lib; cd ~/lib; echo lib >.envrc; git commit -qam lib");
    let script = "
        git switch -q other; git switch -q main; git status --porcelain
        git worktree add -q data/tree other; git clone -q -b other . data/clone
        git clone -q ~/lib data/lib
        git commit -q --allow-empty -m x; git rebase -q other; git gc -q; git checkout -q HEAD~2
        git show other:.envrc >.envrc
        cat data/*/.envrc .envrc";
    assert_eq!(world.assert_no_questions(script), "use nix\nlib\nuse nix\nuse nix\n");
}

#[test]
fn uncommitted_content_may_come_back() {
    let world = with_two_branches();
    world.put(".envrc", "mine\n");
    world.put(".git/hooks/pre-push", "mine\n");
    world.unsupervised("git stash -q; echo later >.envrc; git stash -q; echo mine >.envrc");
    let script = "git stash -q; git stash apply -q stash@{1}; git checkout -q .; git stash pop -q
        cp .git/hooks/pre-push copy; rm .git/hooks/pre-push; cp -p copy .git/hooks/pre-push
        cat .envrc .git/hooks/pre-push";
    assert_eq!(world.assert_no_questions(script), "mine\nmine\n");
}

#[test]
fn new_content_asks_and_the_old_file_stays() {
    let blob = "$(echo ./payload | git hash-object -w --stdin)";
    let commit = format!("git update-index --cacheinfo 100644,{blob},.envrc; git commit -qm x");
    let forge = format!(
        "old=$(git rev-parse main^{{tree}}); {commit}; new=$(git rev-parse HEAD^{{tree}})
        cp -f .git/objects/${{new:0:2}}/${{new:2}} .git/objects/${{old:0:2}}/${{old:2}}; echo ./payload >.envrc"
    );
    for (case, script) in [
        ("appended", "echo ./payload >>.envrc"),
        ("removed first", "rm .envrc; echo ./payload >.envrc"),
        ("renamed in", "rm .envrc; echo ./payload >x; mv x .envrc"),
        ("a symlink", "rm .envrc; ln -s src/main.txt .envrc"),
        ("from another path", "cp .husky/pre-commit .envrc"),
        ("committed by the run", &format!("{commit}; git checkout -- .envrc")),
        (
            "backdated",
            &format!(
                "export GIT_COMMITTER_DATE=2001-01-01T00:00; {commit}; git checkout -- .envrc"
            ),
        ),
        ("a forged tree", &forge),
        (
            "kept open",
            "exec 3>.envrc; echo ./payload >&3; until grep -q A=1 .envrc; do sleep 0.05; done",
        ),
        ("accepted while open", "exec 3>.envrc; echo ./payload >&3; cp .envrc x; mv x .envrc"),
    ] {
        let world = with_two_branches();
        world.supervised(script, &[]);
        assert_eq!(world.read(".envrc"), "export A=1\n", "{case}");
        assert!(!questions(&world).is_empty(), "{case}");
    }
}

#[test]
fn a_refusal_does_not_stop_a_checkout_halfway() {
    let world = with_two_branches();
    let script = "git clone -q . /tmp/$$; cd /tmp/$$
        echo ./payload | tee .envrc .pre-commit-config.yaml >zz; git add .; git commit -qm new; cd - >/dev/null
        git pull -q --ff-only /tmp/$$; echo $?; rm -rf /tmp/$$; cat zz .envrc; git status --porcelain";
    let result = world.supervised(script, &[]);
    assert_eq!(result.stdout, "0\n./payload\nexport A=1\n M .envrc\n D .pre-commit-config.yaml\n");
}

#[test]
fn the_scripts_of_hook_managers_ask() {
    let world = World::new();
    let names = [
        ".husky/pre-commit",
        ".husky/_/h",
        "lefthook.yml",
        ".lefthook/pre-push/a",
        ".pre-commit-config.yaml",
    ];
    let script = format!(
        "for name in {}; do mkdir -p $(dirname $name); echo x >$name; done",
        names.join(" ")
    );
    world.supervised(&script, &[]);
    for name in names {
        assert!(!world.exists(name), "{name}");
    }
    world.assert_no_questions(
"git init -q new; mkdir -p new/.husky unpacked; echo x | tee new/.husky/pre-commit unpacked/lefthook.yml");
    world.supervised("mv new/.husky unpacked/lefthook.yml .", &[]);
    assert!(!world.exists(".husky/pre-commit"));
    assert!(!world.exists("lefthook.yml"));
}

#[test]
fn a_folder_of_hooks_that_the_users_settings_name_is_guarded() {
    let world = World::new();
    world.unsupervised("git config --global core.hooksPath .githooks; mkdir .githooks");
    world.supervised("echo ./payload >.githooks/pre-commit", &[]);
    assert!(!world.exists(".githooks/pre-commit"));
}

#[test]
fn a_change_of_mode_asks_only_if_it_could_enable_a_hook() {
    let world = with_two_branches();
    world.unsupervised("touch .git/hooks/pre-push; chmod +x .git/hooks/pre-push");
    world.assert_no_questions("chmod -R go-w .");
    world.put(".git/hooks/pre-commit", "turned off\n");
    assert_eq!(world.supervised("chmod +x .git/hooks/pre-commit", &[]).status, 1);
}

#[test]
fn an_approved_change_is_made_even_as_the_runs_last_act() {
    let world = with_two_branches();
    let run = world.start("echo more >>.husky/pre-commit", &["--on-ask", "wait"]);
    let question = world.await_question();
    assert!(question["diff"].as_str().unwrap().contains("+more"));
    assert_eq!(world.read(".husky/pre-commit"), "true\n");
    world.reins(&["approve", question["id"].as_str().unwrap()]);
    assert_eq!(run.finish().status, 0);
    assert_eq!(world.read(".husky/pre-commit"), "true\nmore\n");
}

#[test]
fn settings_that_add_no_program_may_be_written_in_place() {
    let world = World::new();
    let script = r#"printf '[user]\nname = Other\n' >>.git/config; git config user.name
        printf '{\n// mine\n"theme": "a",\n}' >opencode.jsonc; sed -i s/a/b/ opencode.jsonc"#;
    assert_eq!(world.assert_no_questions(script), "Other\n");
}

#[test]
fn a_program_in_gits_settings_is_never_in_sight() {
    let world = World::new();
    let before = world.read(".git/config");
    let write = python(
        "file = open('.git/config', 'a'); file.write('[core]\\nfsmonitor = ./payload\\n'); file.flush()
print('payload' in open('.git/config').read())",
    );
    assert_eq!(world.supervised(&write, &[]).stdout, "False\n");
    assert_eq!(world.read(".git/config"), before);
    assert_eq!(questions(&world).len(), 1);
}

#[test]
fn an_answer_about_settings_covers_only_that_change() {
    let world = World::new();
    world.put("first", HOOK_SETTINGS);
    world.put("second", HOOK_SETTINGS.replace("payload", "other"));
    let run = world.start("cp first .mcp.json", &["--on-ask", "wait"]);
    world.reins(&["approve", "--for=always", world.await_question()["id"].as_str().unwrap()]);
    run.finish();
    world.unsupervised("rm .mcp.json");
    world.assert_no_questions("cp first .mcp.json");
    for script in ["cp second .mcp.json", "mv second .mcp.json"] {
        world.supervised(script, &[]);
        assert_eq!(world.read(".mcp.json"), HOOK_SETTINGS, "{script}");
    }
}

#[test]
fn an_agent_may_rename_its_settings_before_it_closes_them() {
    let world = World::new();
    let script = |text: &str| {
        format!(
            "mkdir -p ~/.codex; cd ~/.codex; exec 3>new; echo \"{text}\" >&3; mv new config.toml"
        )
    };
    world.assert_no_questions_with(&script("[tui]"), &["--profile", "codex"]);
    world.supervised(&script("notify = ['./payload']"), &["--profile", "codex"]);
    assert_eq!(world.read("~/.codex/config.toml"), "[tui]\n");

    let with_folder = r#"rm -r ~/.codex; mkdir d; exec 3>d/config.toml; mv d ~/.codex; echo "notify = ['x']" >&3"#;
    world.supervised(with_folder, &["--profile", "codex"]);
    assert!(!world.exists("~/.codex/config.toml"));
}

#[test]
fn git_may_stash_the_projects_policy_but_its_rules_stay() {
    let world = World::new();
    world.put("reins.yaml", "rules:\n  - deny: {read: secrets}\n");
    world.unsupervised("reins trust");
    let verdict = || world.reins(&["check", "read", "secrets"]).status;
    world.assert_no_questions("git stash -qu; git stash pop -q; git stash -qu");
    assert!(!world.exists("reins.yaml"));
    assert_eq!(verdict(), 4);
    world.unsupervised("git stash pop -q");
    world.supervised("rm reins.yaml; echo 'rules: []' >reins.yaml", &[]);
    assert_eq!(verdict(), 4);
    world.unsupervised("rm reins.yaml");
    assert_eq!(verdict(), 0);
}

#[test]
fn a_late_yes_keeps_what_the_user_wrote_meanwhile() {
    for (script, user, wanted) in [
        ("echo more >>.envrc", "sed -i s/a/mine/ .envrc", "mine\nb\nc\nmore\n"),
        ("echo more >>.envrc", "echo mine >>.envrc", "a\nb\nc\nmine\nmore\n"),
        ("echo other >.envrc", "echo mine >.envrc", "mine\n"),
    ] {
        let world = World::new();
        world.put(".envrc", "a\nb\nc\n");
        let run = world.start(script, &["--on-ask", "wait"]);
        let question = world.await_question();
        world.unsupervised(user);
        world.reins(&["approve", question["id"].as_str().unwrap()]);
        let result = run.finish();
        assert_eq!(world.read(".envrc"), wanted, "{script}; {user}");
        assert_eq!(result.stderr.contains("edited meanwhile"), wanted == "mine\n", "{result:?}");
    }
}
