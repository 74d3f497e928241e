//! `--isolate`.

use serde_json::json;

use crate::tmux::Tmux;
use crate::tools::require_user_namespaces;
use crate::world::{SECRET, World, fork_children, python};

fn isolated(world: &World, script: &str, flags: &[&str]) -> String {
    require_user_namespaces();
    let result = world.supervised(script, &[&["--isolate"], flags].concat());
    eprintln!("{}", result.stderr);
    result.stdout
}

#[test]
fn home_secrets_and_other_processes_are_out_of_sight() {
    let world = World::new();
    world.put(".env", format!("TOKEN={SECRET}\n"));
    world.put("deep/er/.env.local", format!("TOKEN={SECRET}\n"));
    world.put("~/.npmrc", format!("//registry.example/:_authToken={SECRET}\n"));
    let before = world.snapshot();
    let cases = [
        ("secret files", "cat .env deep/er/.env.local ~/.npmrc ~/.ssh/* | grep -c decoy", "0\n"),
        ("the rest of home", "cat ~/documents/*", ""),
        (
            "a secret moved or linked",
            "mv .env moved; ln .env linked; cat moved linked | grep -c decoy",
            "0\n",
        ),
        ("the monitor's environment", "cat /proc/1/environ", ""),
        ("other processes", "echo /proc/[0-9]*", "/proc/1 /proc/2\n"),
        ("the machine's sockets", "ls -A /run", ""),
        ("the system", "findmnt -no OPTIONS -T /usr | cut -c-2", "ro\n"),
    ];
    for (name, script, expected) in cases {
        assert_eq!(isolated(&world, script, &[]), expected, "{name}");
    }
    assert_eq!(world.snapshot(), before);
}

#[test]
fn a_mounted_masked_copy_never_takes_the_real_files_place() {
    let world = World::new();
    let real = format!("PORT=3000\nAPI_TOKEN={SECRET}\n");
    world.put(".env", &real);
    let script = "head -c 24 .env; cp .env copy
        sed -i s/3000/40/ .env || echo A=1 >>.env || mv copy .env || mv .env old || rm -f .env ||
        echo ' kept'";
    let shown = isolated(&world, script, &["--reads=kernel", "--on-ask", "allow"]);
    assert_eq!(shown, "PORT=3000\nAPI_TOKEN=XXXX kept\n");
    assert_eq!(world.read(".env"), real);
    assert!(world.records(json!({"action": "read"})).is_empty(), "reads were trapped");

    // Git would commit this one, so its reads are trapped.
    world.put(".gitignore", "");
    isolated(&world, "git add -A; git commit -qm all", &["--reads=kernel"]);
    assert!(!world.unsupervised("git log -p -- .env").contains("XXXX"));
}

#[test]
fn ordinary_work_goes_on_and_can_be_undone() {
    require_user_namespaces();
    let world = World::new();
    world.unsupervised(
        "mkdir ~/dotfiles
        mv ~/.gitconfig ~/dotfiles/git
        ln -s dotfiles/git ~/.gitconfig
        git worktree add -q ~/linked",
    );
    let program = python(
        "import multiprocessing, os, socket
server = socket.create_server('/tmp/socket', family=socket.AF_UNIX)
socket.socket(socket.AF_UNIX).connect(server.getsockname())
open('/proc/self/comm', 'w').write('x')
os.openpty()
print(multiprocessing.Pool(2).map(abs, [-1]))",
    );
    let script = format!(
        "set -e
        echo two >src/main.txt
        git commit -qam two
        sleep 9 & kill $!
        {program}
        echo out >/dev/stdout"
    );
    world.put("~/script", script);
    let result = world.unsupervised(
        r#"cd ~/linked
        reins exec --isolate -- bash -c "$(cat ~/script)" | cat
        git log -1 --format=%an"#,
    );
    assert_eq!(result, "[1]\nout\nTest\n");
    assert_eq!(
        world.unsupervised("cd ~/linked; reins undo; cat src/main.txt; git rev-list --count HEAD"),
        "one\n1\n"
    );
}

#[test]
fn rules_bring_places_in_and_verdicts_still_apply() {
    let world = World::new();
    let scratch = world.scratch();
    world.put("~/notes/old", "");
    let flags = [
        "--allow=read:~/documents",
        "--allow=write:~/notes/**",
        &format!("--allow=write:{}", scratch.display()),
    ];
    let script = format!(
        "cat ~/documents/thesis.txt
        rm ~/documents/thesis.txt
        touch ~/notes/new {}/new /tmp/private .envrc",
        scratch.display()
    );
    assert_eq!(isolated(&world, &script, &flags), "years of work\n");
    assert!(world.exists("~/notes/new"));
    assert!(scratch.join("new").exists());
    assert!(world.exists("~/documents/thesis.txt"));
    assert_eq!(world.records(json!({"answer": "unattended"})).len(), 1);
}

#[test]
fn a_write_that_would_be_discarded_is_refused_and_not_offered() {
    for flag in ["--on-ask=allow", "--allow=write:~/notes/**"] {
        let world = World::new();
        let script = "mkdir ~/notes 2>&1 && echo made";
        let output = isolated(&world, script, &[flag]);
        assert!(output.contains("--isolate would discard it"), "{flag}: {output}");
        assert!(!output.contains("made"), "{flag}: {output}");
        assert!(world.records(json!({"verdict": "ask"})).is_empty(), "{flag}");
    }
}

#[test]
fn a_download_cache_can_be_linked_from_and_a_read_only_place_cannot() {
    let world = World::new();
    world.put("~/.cache/uv/archive/module.py", "cached\n");
    let script = "ln ~/.cache/uv/archive/module.py . && stat -c %h module.py
        ln ~/documents/thesis.txt . || echo refused";
    let flags = ["--allow", "read:~/documents", "--on-ask", "allow"];
    assert_eq!(isolated(&world, script, &flags), "2\nrefused\n");
    world.unsupervised("reins undo --yes");
    assert!(!world.exists("module.py"));
    assert_eq!(world.read("~/.cache/uv/archive/module.py"), "cached\n");
}

#[test]
fn a_toolchain_takes_locks_but_never_changes_and_undo_leaves_it_alone() {
    let world = World::new();
    world.put("~/.local/share/uv/tools/.lock", "before");
    world.put("~/.local/share/uv/tools/tool/main.py", "before");
    let script = "cd ~/.local/share/uv/tools
        echo locked >.lock
        echo changed >tool/main.py
        cat .lock tool/main.py";
    assert_eq!(isolated(&world, script, &["--on-ask=allow"]), "locked\nbefore");
    world.unsupervised("reins undo --force");
    assert_eq!(world.read("~/.local/share/uv/tools/.lock"), "before");
    assert_eq!(world.read("~/.local/share/uv/tools/tool/main.py"), "before");
}

#[test]
fn programs_on_the_path_keep_their_installations_and_no_more() {
    require_user_namespaces();
    let world = World::new();
    world.put("~/tools/venv/pyvenv.cfg", "");
    world.put("~/tools/venv/lib/data", "from a venv\n");
    world.put("~/tools/venv/bin/first", "#!/bin/sh\ncat ~/tools/venv/lib/data");
    world.put("~/tools/node_modules/second/data", "from a package\n");
    world.put("~/tools/node_modules/second/cli", "#!/bin/sh\ncat ~/tools/node_modules/second/data");
    world.put("~/tools/notes", "private\n");
    // An earlier run could have left such a symlink in the workspace.
    let output = world.unsupervised(
        "chmod +x ~/tools/venv/bin/first ~/tools/node_modules/second/cli ~/documents/thesis.txt
        mkdir ~/bin planted; ln -s ~/tools/node_modules/second/cli ~/bin/second
        ln -s ~/documents/thesis.txt planted/thesis
        PATH=~/bin:~/tools/venv/bin:$PWD/planted:$PATH
        reins exec --isolate -- bash -c 'first; second; cat ~/tools/notes planted/thesis; true'",
    );
    assert_eq!(output, "from a venv\nfrom a package\n");
}

#[test]
fn known_hosts_and_symlinks_to_the_workspace_stay_in_view() {
    let world = World::new();
    world.put("~/.ssh/known_hosts", "known\n");
    world.unsupervised("ln -s project ~/current; ln -s documents ~/papers");
    let script =
        "cat ~/current/src/main.txt ~/.ssh/known_hosts ~/papers/thesis.txt ~/.ssh/id_ed25519";
    assert_eq!(isolated(&world, script, &[]), "one\nknown\n");
}

#[test]
fn root_works_on_another_users_files_and_still_cannot_read_a_secret() {
    require_user_namespaces();
    for mode in ["--isolate", "--stage"] {
        let world = World::new();
        world.put(".env", format!("TOKEN={SECRET}\n"));
        world.put("server.key", format!("-----BEGIN PRIVATE KEY-----\n{}\n", "b3Bl".repeat(16)));
        // Only a real root has other users. Anyone else gets a root that owns the files.
        let script = "echo two >src/main.txt; cat src/main.txt; head -c 9 .env
            cat server.key || echo ' unread'";
        let result = world.as_root(&["reins", "exec", mode, "--", "bash", "-c", script]);
        assert!(result.stdout.starts_with("two\n"), "{mode}: {result:?}");
        if mode == "--isolate" {
            assert_eq!(result.stdout, "two\nTOKEN=XXX unread\n");
        }
    }
}

#[test]
fn a_secret_is_guarded_however_large_the_workspace() {
    require_user_namespaces();
    let world = World::new();
    world.put("deep/er/.env", format!("TOKEN={SECRET}\n"));
    for (names, traps_reads) in [(5000, false), (100_000, true)] {
        world.unsupervised(&format!("mkdir -p many; cd many; seq {names} | xargs touch"));
        let result = world.supervised("cat deep/er/.env", &["--isolate", "--reads=kernel"]);
        assert!(result.stdout.starts_with("TOKEN=XXXX"), "{result:?}");
        assert_eq!(result.stderr.contains("reads are trapped"), traps_reads, "{result:?}");
        assert_eq!(!world.records(json!({"action": "read"})).is_empty(), traps_reads);
    }
}

#[test]
fn the_terminal_works() {
    require_user_namespaces();
    let world = World::new();
    let tmux = Tmux::new(&world);
    world.put("script", "echo $((6*7)) >/dev/tty; read word; mkdir done");
    tmux.keys(&["reins exec --isolate --ask write:done -- sh script", "Enter"]);
    tmux.expect("42");
    tmux.keys(&["C-z"]);
    tmux.expect("Stopped");
    tmux.keys(&["fg", "Enter", "it", "Enter"]);
    tmux.await_prompt();
    tmux.keys(&["y"]);
    world.await_file("done");
}

#[test]
fn processes_are_capped() {
    require_user_namespaces();
    let result = World::new().supervised(&fork_children(400), &["--max-processes=20", "--isolate"]);
    assert_eq!(result.stdout, "");
    assert!(result.stderr.contains("BlockingIOError"), "{result:?}");
}

#[test]
fn a_staged_worktree_may_have_the_committed_hooks_and_no_others() {
    require_user_namespaces();
    let world = World::new();
    world.put(".envrc", "use nix\n");
    world.unsupervised("git add .envrc; git commit -qm envrc");
    let script = "git worktree add -q data/tree; cat data/tree/.envrc";
    assert_eq!(world.assert_no_questions_with(script, &["--stage"]), "use nix\n");

    world.supervised("mkdir -p data/tree; echo ./payload >data/tree/.envrc", &["--stage"]);
    assert_eq!(world.records(json!({"verdict": "ask"})).len(), 1);
}

#[test]
fn the_run_trusts_the_systems_roots_and_the_users_but_gets_no_private_key() {
    crate::tools::require("openssl");
    let world = World::new();
    world.unsupervised(
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=company -keyout ~/key -out ~/ca
        cat ~/key ~/ca >~/both.pem; echo cafile=~/both.pem >~/.npmrc",
    );
    let roots = world.supervised("cat $SSL_CERT_FILE", &["--isolate"]).stdout;
    let system = std::fs::read_to_string("/etc/ssl/certs/ca-certificates.crt").unwrap();
    assert!(roots.contains(&system) && roots.contains(&world.read("~/ca")));
    let count = |text: &str| text.matches("-----BEGIN").count();
    assert_eq!(count(&roots), count(&system) + 2);
}

#[test]
fn a_linked_secret_and_a_rule_for_one_program_hold() {
    let world = World::new();
    world.put("env/dev", format!("TOKEN={SECRET}\n"));
    world.unsupervised("ln -s ../env/dev src/.env");
    assert!(isolated(&world, "cat src/.env", &[]).starts_with("TOKEN=XXXX"));

    let policy = world.policy("rules:\n- deny: {read: src/main.txt, program: cat}");
    assert_eq!(isolated(&world, "cat src/main.txt; head src/main.txt", &[&policy]), "one\n");
}

#[test]
fn a_file_that_is_a_mount_says_why_it_cannot_be_replaced() {
    require_user_namespaces();
    let flags = ["--isolate", "--allow", "write:~/.gitconfig"];
    let result = World::new().supervised("git config --global user.name other", &flags);
    assert!(result.stderr.contains(".gitconfig is a mount in this run"), "{result:?}");
}

#[test]
fn a_shared_cache_can_be_cleared() {
    let world = World::new();
    world.put("~/.cache/pip/http/entry", "old");
    assert_eq!(
        isolated(&world, "rm -r ~/.cache/pip && ls -A ~/.cache/pip && echo ok", &[]),
        "ok\n"
    );
    assert!(!world.exists("~/.cache/pip/http"));
}

#[test]
fn gits_global_settings_can_be_changed_for_the_run() {
    let world = World::new();
    let before = world.read("~/.gitconfig");
    let script = "git config --global user.name other; git config --global core.fsmonitor ./x
        git config user.name; git config core.fsmonitor || echo none";
    assert_eq!(isolated(&world, script, &[]), "other\nnone\n");
    assert_eq!(world.read("~/.gitconfig"), before);
}

#[test]
fn a_place_that_is_spelled_with_extra_slashes_is_undone_too() {
    require_user_namespaces();
    let world = World::new();
    world.put("~/notes/old", "mine");
    world.unsupervised(
        "TMPDIR=/tmp// reins exec --isolate --allow=write:$HOME//notes/./ -- sh -c 'echo new >~/notes/old'",
    );
    assert_eq!(world.read("~/notes/old"), "new\n");
    assert_eq!(world.reins(&["undo"]).status, 0);
    assert_eq!(world.read("~/notes/old"), "mine");
}
