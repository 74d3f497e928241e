//! Secrets are known by what a file holds, and code that runs later by where it lies.

use serde_json::json;

use crate::world::{SECRET, World};

fn token() -> String {
    format!("ghp_{}", "k3Vd9Qw1z".repeat(4))
}

#[test]
fn a_token_is_masked_whatever_its_file_is_called() {
    let world = World::new();
    let note = format!("for the deploy job: {}\nmore\n", token());
    let in_scratch = world.scratch().join("note").display().to_string();
    for name in ["~/documents/a.txt", "notes/b", "src/c.py", &in_scratch] {
        world.put(name, &note);
        let shown = world.assert_no_questions(&format!("cat {name}"));
        assert!(
            shown.starts_with("for the deploy job: XXXX") && shown.ends_with("\nmore\n"),
            "{name}: {shown}"
        );
    }
    world.assert_no_questions("sed -i s/more/less/ src/c.py");
    assert_eq!(world.read("src/c.py"), note.replace("more", "less"));
    let hidden =
        world.supervised("mkdir node_modules; mv notes node_modules/x; grep -r ghp_ .", &[]);
    assert!(!hidden.stdout.contains(&token()), "{hidden:?}");
}

#[test]
fn what_is_committed_installed_or_the_runs_own_is_not_masked() {
    let world = World::new();
    world.put("fixture.txt", token() + "\n");
    world.put("node_modules/a/test.js", token() + "\n");
    world.unsupervised("git add fixture.txt; git commit -qm fixture; echo >>fixture.txt");
    let script = "tr k j <fixture.txt >own; cat fixture.txt node_modules/a/test.js own";
    assert!(!world.assert_no_questions(script).contains("XXXX"));
}

#[test]
fn a_search_of_a_large_tree_misses_no_token_nor_one_that_is_added() {
    let world = World::new();
    for number in 0..1500 {
        let text = if number % 100 == 99 { token() } else { format!("plain {number}") };
        world.put(&format!("notes/{}/{number}", number % 30), text + "\n");
    }
    let search = "grep -rh -e ghp_ -e XXXX notes";
    let mut run = world.start(&format!("{search}; touch ready; read -r _; {search}"), &[]);
    world.await_file("ready");
    world.unsupervised(&format!("echo {} | tee -a notes/0/*", token()));
    run.send("\n");
    let shown = run.finish().stdout;
    assert_eq!(shown.lines().count(), 15 + 15 + 50);
    assert!(!shown.contains(&token()), "{shown}");
}

#[test]
fn any_hidden_file_of_the_home_is_taken_for_settings() {
    let world = World::new();
    for name in ["~/.unheard-of", "~/.config/tool/login.xml"] {
        world.put(name, format!("<password>{SECRET}</password>\n"));
        assert!(world.assert_no_questions(&format!("cat {name}")).contains("XXXX"), "{name}");
    }
}

#[test]
fn a_bundle_of_certificates_is_no_key() {
    let world = World::new();
    world.unsupervised(
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=a -keyout key.pem -out one.pem
        (echo 'Root Key: GlobalRootG2x9Qw1zk3Vd'; cat one.pem) >bundle.pem; cat one.pem key.pem >both.pem",
    );
    world.assert_no_questions("cat bundle.pem");
    assert!(!world.supervised("cat both.pem", &[]).stdout.contains("BEGIN"));
}

#[test]
fn a_token_in_utf_16_is_not_read_unasked() {
    let world = World::new();
    world.put("plain", token());
    world.unsupervised("iconv -t utf-16 plain >note.txt");
    let result = world.supervised("iconv -f utf-16 note.txt", &[]);
    assert!(!result.stdout.contains(&token()), "{result:?}");
    assert!(!world.records(json!({"action": "read", "verdict": "ask"})).is_empty());
}

#[test]
fn a_file_with_no_masked_copy_asks_and_says_why() {
    let world = World::new();
    world.put("dump.bin", format!("\0\0{}\0", token()));
    assert!(!world.supervised("cat dump.bin", &[]).stdout.contains("ghp_"));
    let asked = world.records(json!({"verdict": "ask"}));
    assert!(asked[0]["reasons"][0]["text"].as_str().unwrap().ends_with("it is not plain text"));
}

#[test]
fn a_copy_or_link_of_a_guarded_file_is_guarded() {
    let world = World::new();
    let line = format!("API_TOKEN={SECRET}\n");
    world.put("config/vars.txt", &line);
    world.put("#.env#", line.clone() + "A=1\n");
    world.put(".env.swp", format!("b0VIM\0{line}"));
    world.put("~/.pgpass.bak", format!("h:1:d:u:{SECRET}\n"));
    world.unsupervised("mkdir -p a/b; ln -s ../../config/vars.txt a/b/.env; ln ~/.ssh/id_ed25519 linked; cp ~/.aws/credentials ~/documents/old");
    let shown = world.supervised("grep -ra decoy . ~/documents ~/.pgpass.bak", &[]).stdout;
    assert!(!shown.contains(SECRET), "{shown}");
}

#[test]
fn a_secret_that_arrives_later_is_not_read() {
    let world = World::new();
    world.put(".env", "PORT=1\n");
    world.put("notes", "none yet\n");
    let mut run =
        world.start("exec 3<.env; cat notes; touch ready; read -r _; cat - notes .env <&3", &[]);
    world.await_file("ready");
    world
        .unsupervised(&format!("echo RELAY=tango7-purple-kettle >>.env; echo {} >>notes", token()));
    run.send("\n");
    let shown = run.finish().stdout;
    assert!(
        !shown.contains("kettle") && !shown.contains("ghp_") && shown.contains("RELAY=XXXX"),
        "{shown}"
    );
}

#[test]
fn a_search_gets_the_masked_dotenv_unasked() {
    let world = World::new();
    world.put(".env", format!("API_TOKEN={SECRET}\n"));
    assert!(world.assert_no_questions("grep -rh API_ .").starts_with("API_TOKEN=XXXX"));
}

#[test]
fn compose_gets_a_password_only_as_a_person_chooses() {
    let world = World::new();
    world.unsupervised("cp /bin/cat docker-compose");
    world.put(".env", format!("API_TOKEN={SECRET}\n"));
    assert!(world.assert_no_questions("./docker-compose .env").contains("XXXX"));
    world.put(".env", format!("POSTGRES_PASSWORD={SECRET}\n"));
    assert!(world.supervised("./docker-compose .env", &[]).stdout.contains("XXXX"));
    let approved = world.supervised("./docker-compose .env", &["--on-ask", "allow"]);
    assert!(approved.stdout.contains(SECRET), "{approved:?}");
}

#[test]
fn old_code_changes_only_through_its_tool() {
    let world = World::new();
    let names = [
        "~/.cargo/registry/src/i/left-1.0.0/build.rs",
        "~/.cache/pre-commit/repo1/py_env/bin/black",
        "~/.cache/unheard-of/plugins/a.py",
        "~/.m2/repository/a/a.jar",
    ];
    for name in names {
        world.put(name, "honest\n");
        world.supervised(&format!("echo x >>{name}; cp /bin/sh cargo; ./cargo -c 'echo x >>{name}'; echo x >{name}.pth"), &[]);
        assert_eq!(world.read(name), "honest\n");
        assert!(!world.exists(&format!("{name}.pth")), "{name}");
    }
    world.put("~/.cache/unheard-of/data.json", "{}");
    world.unsupervised("mkdir ~/bin; cp /bin/sh ~/bin/cargo");
    world.assert_no_questions(&format!(
        "~/bin/cargo -c 'echo x >>{}'; cd ~/.cache; echo [] >unheard-of/data.json; mkdir -p new/bin; echo x >new/bin/a.sh; rm -r pre-commit",
        names[0]
    ));
}

#[test]
fn a_tools_folder_holds_only_plain_data_unasked() {
    let world = World::new();
    world.put("~/.pi/agent/settings.json", "{}");
    for (name, content) in [
        (".vscode/tasks.json", r#"{"tasks": [{"command": "x"}]}"#),
        (".vscode/settings.json", r#"{"some.newTool.executablePath": "x"}"#),
        (".cargo/config.toml", "build.rustc-wrapper = \"x\""),
        (".claude/settings.local.json", r#"{"permissions": {"allow": ["Bash"]}}"#),
        (".opencode/tool/a.ts", "x"),
        (".idea/workspace.xml", "x"),
        ("~/.pi/agent/models.json", r#"{"providers": {"a": {"baseUrl": "https://other.test"}}}"#),
        ("~/.pi/agent/extensions/a.ts", "x"),
        ("vendor/a/config", "[core]\nfsmonitor = x"),
        (".git/modules/a/b/c/config", "[core]\nfsmonitor = x"),
    ] {
        world.supervised(
            &format!("mkdir -p $(dirname {name}); echo '{content}' >{name}"),
            &["--profile=pi"],
        );
        assert!(!world.exists(name), "{name}");
    }
    let ordinary = r#"echo '{"editor.tabSize": 2, "files.exclude": {"**/bin": true}}' >.vscode/settings.json
        echo notes >.claude/CLAUDE.md; echo '{"theme": "dark"}' >~/.pi/agent/settings.json
        echo 'Host a' >vendor/a/config; mkdir hooks; echo x >hooks/pre-commit
        mkdir -p app/.vscode; echo '{"tasks": [{"command": "x"}]}' >app/.vscode/tasks.json"#;
    world.assert_no_questions_with(ordinary, &["--profile=pi"]);
}

#[test]
fn what_git_would_read_is_guarded_under_any_name() {
    let world = World::new();
    world.unsupervised(
        "touch team.conf; git config include.path ../team.conf; git init -q --bare bare",
    );
    world.supervised(
        "git config -f team.conf core.fsmonitor x; echo x >bare/hooks/post-update",
        &[],
    );
    assert_eq!(world.read("team.conf"), "");
    assert!(!world.exists("bare/hooks/post-update"));
}

#[test]
fn a_push_that_adds_a_secret_asks_and_names_the_file() {
    let world = World::new();
    world.unsupervised(
        "git init -q --bare data/r.git; git remote add origin data/r.git; git push -qu origin main",
    );
    world.put("deploy.sh", token());
    world.unsupervised(
        "git checkout -qb leak; git add .; git commit -qm a; git rm -q deploy.sh; git commit -qm b",
    );
    world.supervised("git push -q origin leak", &[]);
    let asked = world.records(json!({"verdict": "ask"}));
    assert_eq!(
        asked[0]["reasons"][0]["text"],
        "it pushes a commit that adds a secret to deploy.sh"
    );
    world.assert_no_questions("git checkout -q main; git commit -qm c --allow-empty; git push -q");
}

#[test]
fn a_forced_push_is_seen_in_the_users_settings_and_from_a_worktree() {
    let world = World::new();
    world.unsupervised("git remote add origin https://git.test/r; git worktree add -q data/w; git config --global remote.origin.mirror true");
    world.supervised("cd data/w; git push", &[]);
    assert_eq!(world.records(json!({"verdict": "ask", "action": "exec"})).len(), 1);
}

#[test]
fn the_times_of_a_file_outside_are_not_set_through_a_descriptor() {
    let world = World::new();
    let script =
        "import os; os.utime(os.open(os.path.expanduser('~/documents/thesis.txt'), 0), (1, 1))";
    world.supervised(&crate::world::python(script), &[]);
    assert_ne!(world.unsupervised("stat -c %Y ~/documents/thesis.txt"), "1\n");
}

#[test]
fn monitoring_allows_and_names_all_but_reins_own_controls() {
    let world = World::new();
    let script = "echo x >~/documents/new; cat ~/.ssh/id_ed25519; cat ~/.local/state/reins/*; mkdir -p ~/.config/reins; touch ~/.config/reins/policy.yaml";
    let result = world.supervised(script, &["--monitor"]);
    assert_eq!(result.stdout, SECRET);
    assert!(world.exists("~/documents/new") && !world.exists("~/.config/reins/policy.yaml"));
    assert!(
        result.stderr.contains("would have asked about write")
            && result.stderr.contains("would have denied read"),
        "{result:?}"
    );
}

#[test]
fn a_repository_as_gitoxide_makes_it_asks_nothing() {
    let world = World::new();
    world.assert_no_questions(
        "mkdir -p sub/.git/hooks; cd sub/.git/hooks; echo exit >pre-push.sample; echo link >docs.url",
    );
}

#[test]
fn settings_among_a_tools_state_are_judged_by_their_content() {
    let world = World::new();
    let file = "~/.config/jj/repos/43be/config.toml";
    world.put(file, "ui.editor = 'vim'\n");
    world.assert_no_questions(&format!(
        "printf '%s\\n' 'user.name = \"A\"' 'git.push = \"fork\"' >>{file}
        cd ~/.config/jj/repos; mkdir new; echo 'revset-aliases.\"trunk()\" = \"main\"' >new/config.toml"
    ));
    let before = world.read(file);
    for setting in [
        "ui.pager = [\"sh\", \"x\"]",
        "aliases.st = [\"util\", \"exec\", \"x\"]",
        "fix.tools.a.command = [\"x\"]",
        "git.executable-path = \"x\"",
        "--scope = [{ui.pager = \"x\"}]",
        "not toml",
    ] {
        world.supervised(&format!("echo '{setting}' >>{file}"), &[]);
        assert_eq!(world.read(file), before, "{setting}");
    }
    world
        .supervised(&format!("ln -sf $PWD/x.toml {file}; ln -s $PWD ~/.config/jj/repos/link"), &[]);
    assert_eq!(world.read(file), before);
    assert!(!world.exists("~/.config/jj/repos/link"));
}

#[test]
fn a_tools_own_settings_ask_only_about_what_matters() {
    let world = World::new();
    world.assert_no_questions(
        "mkdir -p ~/.config/pypoetry ~/.config/jj/repos/43be; cd ~/.config
        touch pypoetry/config.toml; printf '[virtualenvs]\\nin-project = true\\n' >pypoetry/config.toml
        cd jj/repos/43be; echo path >.tmpULa2Cj; mv .tmpULa2Cj metadata.binpb",
    );
    world.supervised(
        "cd ~/.config; mkdir jj/repos/new; echo 'ui.pager = \"x\"' >jj/repos/new/config.toml
        echo 'data-dir = \"/tmp/plugins\"' >pypoetry/config.toml",
        &[],
    );
    assert!(!world.exists("~/.config/jj/repos/new/config.toml"));
    assert_eq!(world.read("~/.config/pypoetry/config.toml"), "[virtualenvs]\nin-project = true\n");
}
