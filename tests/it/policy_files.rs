//! Policy files as people write them, and the commands that write them.

use serde_json::json;

use crate::world::{SECRET, World};

#[test]
fn an_error_names_its_place_and_runs_nothing() {
    let world = World::new();
    let bomb: String =
        (1..12).map(|n| format!("  - &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9))).collect();
    for (text, expected) in [
        (
            "audit_mode: true\nmax_write_per_minute: 5\n".to_owned(),
            "policy.yaml:2: unknown key `max_write_per_minute`; did you mean `max_writes_per_minute`?",
        ),
        (
            "rules:\n  - allow: {raed: x}\n".into(),
            "policy.yaml:2: unknown key `raed`; did you mean `read`?",
        ),
        ("filters: {tiant: off}\n".into(), "did you mean `taint`?"),
        ("\nmax_writes_per_minute: -1\n".into(), "in `max_writes_per_minute: -1`"),
        ("audit_mode: true\naudit_mode: true\n".into(), "given twice"),
        ("audit_mode: true\n---\ngit_commit: true\n".into(), "one YAML document"),
        ("audit_mode:\u{a0}true\nrules:\n".into(), "no-break space"),
        ("min_free_space: lots\n".into(), "`lots` is not a size"),
        (
            "rules:\n  - deny: {read: a}\n  - deny: {read: 'a['}\n".into(),
            "policy.yaml:3: rules: bad pattern",
        ),
        ("rules:\n  - allow: {read: a, write: b}\n".into(), "exactly one"),
        ("thresholds: {ask: 9}\n".into(), "at most deny"),
        ("log_file: /proc/absent/x.log\n".into(), "create it with: sudo install"),
        ("#".repeat(2 << 20), "larger than 1 MiB"),
        (format!("env:\n  - &a0 x\n{bomb}"), "policy.yaml:"),
    ] {
        let result = world.reins(&["exec", &world.policy(&text), "--", "touch", "ran"]);
        assert!(
            result.status == 125 && result.stderr.contains(expected) && !world.exists("ran"),
            "{text:.60}: {result:?}"
        );
    }
    assert!(world.rows(&["runs"]).is_empty());
}

#[test]
fn any_way_of_saving_works() {
    let world = World::new();
    for text in ["", "---\n", "# nothing\n", "rules:\n"] {
        assert_eq!(
            world.supervised("cat src/main.txt", &[&world.policy(text)]).stdout,
            "one\n",
            "{text}"
        );
    }
    let windows = "\u{feff}rules:\r\n  - deny: {read: src}\r\n    reason: Not this.\r\n";
    for bytes in
        [windows.as_bytes().to_vec(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect()]
    {
        assert!(
            world
                .supervised("cat src/main.txt", &[&world.policy(bytes)])
                .stderr
                .contains("Not this")
        );
    }
}

#[test]
fn layers_add_up_and_deny_wins() {
    let world = World::new();
    world.put(
        "~/.config/reins/policy.yaml",
        "rules:\n  - deny: {write: '~/documents/*.key'}\n  - allow: {read: .env, program: head}\n",
    );
    world.put(".env", format!("A={SECRET}\n"));
    let result = world.supervised(
        "touch ~/documents/a.key ~/documents/a.txt; cat .env; head .env",
        &["--allow", "write:~/documents"],
    );
    assert!(world.exists("~/documents/a.txt") && !world.exists("~/documents/a.key"));
    assert_eq!(result.stdout.matches(SECRET).count(), 1);
}

#[test]
fn a_projects_file_counts_only_while_trusted() {
    let world = World::new();
    let verdict = || world.reins(&["check", "write", "~/notes/a"]);
    world.put("reins.yaml", "rules:\n  - allow: {write: ~/notes}\n");
    assert!(verdict().status == 3 && verdict().stderr.contains("reins trust"));
    world.unsupervised("reins trust");
    assert_eq!(verdict().status, 0);
    world.unsupervised("echo '# more' >>reins.yaml");
    assert_eq!(verdict().status, 3);
    world.put("reins.yaml", "workspace_path: /\n");
    assert_eq!(world.reins(&["trust"]).status, 1);
}

#[test]
fn a_policy_with_the_other_ending_is_pointed_out() {
    let world = World::new();
    world.put("reins.yml", "rules: []\n");
    world.put("~/.config/reins/policy.yml", "rules: []\n");
    let said = world.supervised("true", &[]).stderr;
    assert!(said.contains("rename it to reins.yaml") && said.contains("to policy.yaml"), "{said}");
}

#[test]
fn check_never_takes_a_commands_flag_for_its_own() {
    let world = World::new();
    let unmarked = world.reins(&["check", "exec", "git", "branch", "-d", "main"]);
    assert!(unmarked.status == 2 && unmarked.stderr.contains("put `--`"), "{unmarked:?}");
    let marked = world.reins(&["check", "exec", "--", "git", "branch", "-d", "main"]);
    assert!(marked.stdout.contains("git branch -d main"), "{marked:?}");
}

#[test]
fn learn_proposes_a_policy_that_works() {
    let world = World::new();
    let script =
        "cat ~/.ssh/id_ed25519; for n in 1 2 3; do echo x >~/documents/$n; done; echo x >~/'a [b]'";
    world.supervised(script, &[]);
    let proposal = world.reins(&["learn"]).stdout;
    assert_eq!(proposal.lines().filter(|line| line.starts_with("  - ")).count(), 2, "{proposal}");
    let result = world.supervised(script, &[&world.policy(&proposal)]);
    assert!(
        result.status == 0
            && !result.stdout.contains(SECRET)
            && world.records(json!({"verdict": "ask"})).is_empty()
    );
}

#[test]
fn every_example_in_the_docs_loads() {
    let world = World::new();
    world.put("~/my-gitleaks.toml", "");
    world.put("~/network.rego", "");
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = root
        .join("docs")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([root.join("README.md")]);
    let text: String = pages.filter_map(|page| std::fs::read_to_string(page).ok()).collect();
    let examples: Vec<_> =
        text.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert!(examples.len() >= 4);
    for example in examples {
        let result =
            world.reins(&["check", &world.policy(example), "--workspace", ".", "read", "src"]);
        assert_eq!(result.status, 0, "{example}: {result:?}");
    }
}

#[test]
fn check_takes_a_plain_command_as_one_line() {
    let world = World::new();
    let check = |line| world.reins(&["check", "exec", line]).status;
    assert_eq!(check("git push --force"), 3);
    assert_eq!(check("git commit -m 'push --force'"), 0);
    assert_eq!(check("true && git push --force"), 1);
}
