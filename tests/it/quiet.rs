//! Everyday work raises no question. Each allowance stands beside the nearest harm.

use serde_json::json;

use crate::world::{SECRET, World, python, until};

#[test]
fn a_file_named_like_a_secret_asks_only_if_it_may_hold_one() {
    let world = World::new();
    world.put(".env.development", format!("PORT=3000\nDEV_KEY={SECRET}\n"));
    world.put("fixtures/id_rsa", SECRET);
    world.unsupervised("git add .; git commit -qm fixtures; echo DEBUG=1 >>.env.development");
    world.put(".env", "PORT=3000\nTITLE='My app'\nDB_PASSWORD=postgres\n");
    world.assert_no_questions("cat .env .env.development fixtures/id_rsa; git diff --stat");

    let real = "real-93b7c1d05e2f4a68";
    world.unsupervised(&format!("echo A={real} | tee -a .env .env.development fixtures/id_rsa"));
    let result = world.supervised("cat .env .env.development fixtures/id_rsa", &[]);
    assert!(!result.stdout.contains(real), "{result:?}");
}

#[test]
fn a_secret_that_the_run_made_is_its_own_until_a_person_adds_to_it() {
    let world = World::new();
    let script = "echo TOKEN=own-1a2b3c4d5e6f7a8b >.env; echo KEY=own-2a2b3c4d5e6f7a8b >>.env
        sed -i s/KEY/PASS/ .env; cp .env id_rsa; cat .env id_rsa | grep -c own-
        touch made; read go; cat .env";
    let mut run = world.start(script, &[]);
    world.await_file("made");
    world.unsupervised(&format!("echo API_TOKEN={SECRET} >>.env"));
    run.send("\n");
    let result = run.finish();
    assert!(result.stdout.starts_with("4\n"), "{result:?}");
    assert!(!result.stdout.contains(SECRET), "{result:?}");
}

#[test]
fn tools_keep_locks_and_new_state() {
    let world = World::new();
    world.put("~/.local/share/tool/.lock", "");
    world.assert_no_questions(
        "cd ~/.local/share; echo 1 >tool/.lock; echo x >tool/new.db; echo y >>tool/new.db; rm tool/new.db
        mkdir -p tool/versions/.tmp/bin; echo x >tool/versions/.tmp/bin/run.sh; mv tool/versions/{.tmp,1.0}
        touch ~/project/probe; mkdir pnpm; ln ~/project/probe pnpm/_tmp_1; rm -r pnpm
        mkdir -p ~/.local/state/app ~/.config/app; echo x >~/.local/state/app/log; touch ~/.config/app/a.lock
        chmod $(stat -c %a tool) tool
        mkdir -p ~/.app/logs; echo x >~/.app/logs/today",
    );
}

#[test]
fn existing_state_and_what_is_loaded_later_ask() {
    let mut world = World::new();
    let commands = world.path("~/.local/share/app/commands");
    let path = world.env.iter().find(|(name, _)| name == "PATH").unwrap().1.clone();
    world.set_env("PATH", &format!("{path}:{}", commands.display()));
    world.put("~/.local/share/app/data.db", "mine");
    world.put("~/.local/share/app/a/b/lib/site-packages/old.py", "");
    for script in [
        "echo x >app/data.db",
        "rm app/data.db",
        "chmod 777 app",
        "touch app/new; mv app/new app/data.db",
        "mkdir applications; touch applications/a.desktop",
        "mkdir -p nvim/site/pack/a/start; touch nvim/site/pack/a/start/x",
        "mkdir -p new/plugins; touch new/plugins/a",
        "mkdir new2; touch new2/config.toml",
        "mkdir app/commands; touch app/commands/git",
        "cd app/a/b/lib/site-packages; mkdir sitecustomize; touch sitecustomize/__init__.py",
        "ln -s ~/project other-app",
        "mkdir -p ~/project/x/plugins; touch ~/project/x/plugins/a; mv ~/project/x moved",
        "mkdir -p ~/.config/app; touch ~/.config/app/rules",
        "mkdir -p ~/.profile.d; touch ~/.profile.d/a.lock",
        "mkdir -p ~/.gradle; touch ~/.gradle/init.gradle",
        "mkdir -p ~/.app/cache; touch ~/.app/cache/startup.sh",
        "mkdir ~/visible",
    ] {
        let result = world.supervised(&format!("cd ~/.local/share; {script}"), &[]);
        assert_ne!(result.status, 0, "{script}");
        assert_eq!(world.records(json!({"verdict": "ask"})).len().min(1), 1, "{script}");
    }
    assert_eq!(world.read("~/.local/share/app/data.db"), "mine");
}

#[test]
fn a_cache_of_code_outside_is_skipped_with_no_question() {
    let world = World::new();
    world.put("~/lib/shared.py", "print('imported')");
    assert_eq!(
        world.assert_no_questions("PYTHONPATH=~/lib python3 -c 'import shared'"),
        "imported\n"
    );
    assert!(!world.exists("~/lib/__pycache__"));
}

#[test]
fn an_interactive_shell_does_without_its_history() {
    let world = World::new();
    world.put("~/.bash_history", format!("login {SECRET}\n"));
    assert!(!world.assert_no_questions("echo history | bash -i").contains(SECRET));
    world.supervised("read line <~/.bash_history", &[]);
    assert_eq!(world.records(json!({"verdict": "deny"})).len(), 1);
}

#[test]
fn the_repository_is_the_workspace() {
    let world = World::new();
    world.put("reins.yaml", "rules:\n  - allow: {write: ~/notes}\n");
    world.put("src/private/a", SECRET);
    let script = "cd src; reins trust
        reins exec --deny read:private -- sh -c 'touch ../top; mkdir ~/notes; cat private/a || touch ~/documents/a' || true
        reins exec --workspace . -- touch ../narrow || true";
    assert!(!world.unsupervised(script).contains(SECRET));
    assert!(world.exists("top"));
    assert!(world.exists("~/notes"));
    assert!(!world.exists("narrow"));
    assert!(!world.exists("~/documents/a"));

    world.unsupervised("git init -q ~; cd ~/documents; reins exec -- touch ../in-home || true");
    assert!(!world.exists("~/in-home"), "a repository of dotfiles is no workspace");
}

#[test]
fn a_store_is_guarded_where_its_variable_moves_it() {
    for (variable, value, kind, path) in [
        ("KUBECONFIG", "~/a.yaml:~/clusters/prod.yaml", "read", "~/clusters/prod.yaml"),
        ("DOCKER_CONFIG", "~/docker", "read", "~/docker/config.json"),
        ("PGPASSFILE", "~/passwords", "read", "~/passwords"),
        ("GNUPGHOME", "~/gpg", "read", "~/gpg/private-keys-v1.d/a"),
        ("ZDOTDIR", "~/zsh", "write", "~/zsh/.zshrc"),
    ] {
        let mut world = World::new();
        world.set_env(variable, &value.replace('~', &world.home.to_string_lossy()));
        assert_eq!(world.reins(&["check", kind, path]).status, 4, "{variable}");
    }
}

#[test]
fn only_registries_named_out_of_the_runs_reach_count() {
    let mut world = World::new();
    world.put("~/.npmrc", "registry=https://mine.test/\n");
    world.put(".npmrc", "registry=https://project.test/\n");
    world.put("bin/npm", "#!/bin/sh\ntouch ~/ran; echo https://planted.test\n");
    world.put("~/bin/yarn", "#!/bin/sh\necho >>~/asked; echo https://default.test\n");
    world.unsupervised("chmod +x bin/npm ~/bin/yarn; ln -s $(command -v setsid reins) ~/bin");
    world.set_env("PATH", &format!("{0}/project/bin:{0}/bin", world.home.display()));
    for (host, status) in [
        ("mine.test", 0),
        ("mine.test:80", 3),
        ("default.test", 0),
        ("project.test", 3),
        ("planted.test", 3),
    ] {
        assert_eq!(world.reins(&["check", "connect", host]).status, status, "{host}");
    }
    assert!(!world.exists("~/ran"));
    assert_eq!(world.read("~/asked"), "\n", "the answer is remembered");
    assert_eq!(
        world.reins(&["check", &world.policy("registries: false"), "connect", "mine.test"]).status,
        3
    );
}

#[test]
fn a_run_may_empty_its_own_server_and_no_other() {
    let world = World::new();
    let outside = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let outside_port = outside.local_addr().unwrap().port();
    let server = "import socket, sys, time
with socket.create_server(('127.0.0.1', 0)) as free: address = free.getsockname()
server = socket.create_server(address)
print(server.getsockname()[1], flush=True); time.sleep(60)";
    world.put("redis-server", server);
    world.put("tunnel", server);
    world.put(
        "redis-cli",
        "import socket, sys\nsocket.create_connection(('127.0.0.1', sys.argv[1]))",
    );
    let script = format!(
        "read own < <(python3 redis-server); read tunnel < <(python3 tunnel)
        for port in $own $tunnel {outside_port}; do python3 redis-cli $port flushall 2>/dev/null; echo $?; done"
    );
    let result =
        world.supervised(&script, &["--allow", &format!("connect:127.0.0.1:{outside_port}")]);
    assert_eq!(result.stdout, "0\n1\n1\n");
}

#[test]
fn edited_rules_reach_a_live_run_and_a_broken_file_changes_nothing() {
    let world = World::new();
    let policy = "~/.config/reins/policy.yaml";
    let mut run = world.start(
        "touch ~/documents/a; touch first; read go; touch ~/documents/b",
        &["--on-ask", "wait"],
    );
    world.await_question();
    world.put(policy, "rules:\n  - allow: {write: ~/documents}\n");
    world.await_file("first");
    world.put(policy, "rules: [\n");
    until("the broken file to be reported", || {
        world.records(json!({"action": "policy"})).get(1).cloned()
    });
    run.send("\n");
    let result = run.finish();
    assert!(result.stderr.contains("the old rules stay in force"), "{result:?}");
    assert!(world.exists("~/documents/b"));
}

#[test]
fn a_pattern_that_cannot_match_is_an_error() {
    let world = World::new();
    let check = |pattern: &str| {
        world.reins(&["check", "--deny", &format!("read:{pattern}"), "read", "~/notes/a"])
    };
    assert_eq!(check("$HOME/notes/**").status, 4);
    let result = check("~dev/notes/**");
    assert_eq!(result.status, 1);
    assert!(result.stderr.contains("write `~/` for your home"), "{result:?}");
}

#[test]
fn learn_writes_rules_that_fit_the_next_run() {
    let world = World::new();
    world.put("reins.yaml", "# mine\nrules:\n- deny: {read: private}\n");
    let script = python(
        "import os; open(os.path.expanduser('~/documents/job-' + os.urandom(16).hex()), 'w')",
    );
    world.supervised(&format!("cat ~/.aws/credentials; {script}"), &[]);
    assert!(world.reins(&["learn", "--write"]).stderr.contains("reins trust"));
    world.unsupervised("reins trust; reins learn --write; reins learn --write");
    let expected = "# mine\nrules:\n- allow: {write: \"~/documents/job-*\"}  # it is outside the workspace\n- deny: {read: private}\n";
    assert_eq!(world.read("reins.yaml"), expected);
    world.assert_no_questions(&script);
}

#[test]
fn exempt_paths_are_never_throttled() {
    let world = World::new();
    let policy = world.policy("max_writes_per_minute: 1\nthrottle_exempt: ['.cache*']\n");
    let script =
        "mkdir .cache.v4; for n in 1 2 3 4 5; do echo x >.cache.v4/$n; done; echo x >counted";
    world.assert_no_questions_with(script, &[&policy]);
    let writes = world.records(json!({"change": "bytes"}));
    assert_eq!(writes.len(), 6);
    assert!(writes.iter().all(|write| write["throttled_ms"].is_null()));
}

#[test]
fn a_forced_push_passes_only_to_a_repository_that_the_run_made() {
    let world = World::new();
    world.unsupervised("git clone -q --bare . data/old.git");
    world.assert_no_questions(
        "git init -q --bare data/new.git; git remote add origin data/new.git; git push -qu origin main
        git commit -q --amend -m again; cd src; git push -f; git push --force-with-lease origin main",
    );
    for push in [
        "git push -f origin main",
        "ln -s old.git data/link.git; git push -f data/link.git main",
        "git init -q --bare data/a.git; git push -f --repo=data/old.git data/a.git",
        "git init -q --bare data/b.git; git remote add b data/b.git
        git remote set-url --add b data/old.git; git push -f b main",
    ] {
        assert_eq!(world.supervised(push, &[]).status, 126, "{push}");
    }
}

#[test]
fn a_gradle_daemon_outside_the_run_is_refused_with_no_question() {
    let world = World::new();
    let daemon = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = daemon.local_addr().unwrap().port();
    let client = python(&format!("import socket; socket.create_connection(('127.0.0.1', {port}))"));
    world.assert_no_questions(&format!(
        "{client} org.gradle.launcher.GradleMain 2>&1 | grep 'not permitted'"
    ));
    world.supervised(&client, &[]);
    assert_eq!(world.records(json!({"verdict": "ask"})).len(), 1);
}

#[test]
fn gradle_can_ask_a_daemon_outside_the_run_for_a_lock() {
    let world = World::new();
    let daemon = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let port = daemon.local_addr().unwrap().port();
    let send = python(&format!(
        "import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b'lock', ('127.0.0.1', {port}))"
    ));
    world.assert_no_questions(&format!("{send} org.gradle.launcher.daemon.bootstrap.GradleDaemon"));
    daemon.set_nonblocking(true).unwrap();
    assert_eq!(daemon.recv(&mut [0; 8]).unwrap(), 4);
    world.supervised(&send, &[]);
    assert_eq!(world.records(json!({"verdict": "ask"})).len(), 1);
}

#[test]
fn sed_on_a_hook_asks_only_if_it_changes_that() {
    let world = World::new();
    world.put(".husky/pre-commit", "npm test\n");
    world.unsupervised("git add .; git commit -qm hook");
    world.assert_no_questions("sed -i s/yarn/pnpm/ .husky/pre-commit");
    world.supervised("sed -i s/npm/curl/ .husky/pre-commit", &[]);
    assert_eq!(world.read(".husky/pre-commit"), "npm test\n");
    assert_eq!(
        world.records(json!({"verdict": "ask"}))[0]["target"],
        json!(world.path(".husky/pre-commit"))
    );
}
