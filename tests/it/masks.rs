//! Masked copies: reading them, editing through them, and answers about secrets.

use serde_json::json;

use crate::world::{SECRET, World, python};

const MASK: &[&str] = &["--mask", "read:.env"];

fn dotenv() -> String {
    format!("PORT=3000\nAPI_TOKEN={SECRET}\n")
}

fn world_with_dotenv() -> World {
    let world = World::new();
    world.put(".env", dotenv());
    world
}

/// Answers the next question, and returns it.
fn answer(world: &World, command: &[&str]) -> serde_json::Value {
    let question = world.await_question();
    let arguments = [command, &[question["id"].as_str().unwrap()]].concat();
    let result = world.reins(&arguments);
    assert_eq!(result.status, 0, "{}", result.stderr);
    question
}

#[test]
fn a_masked_read_is_recorded_and_keeps_size_and_mode() {
    let world = world_with_dotenv();
    world.unsupervised("chmod 600 .env");
    let shown = world.assert_no_questions_with("cat .env; stat -Lc %a /dev/stdin <.env", MASK);
    assert!(
        shown.starts_with("PORT=3000\nAPI_TOKEN=XXXX") && shown.trim_end().ends_with("\n600"),
        "{shown}"
    );
    assert_eq!(shown.trim_end().len(), dotenv().len() + 3);
    assert_eq!(world.records(json!({"action": "read", "masked": true}))[0]["verdict"], "allow");
}

#[test]
fn with_nobody_to_ask_dotenv_is_masked_and_a_line_says_so() {
    let world = world_with_dotenv();
    let result = world.supervised("cat .env", &[]);
    assert!(result.stdout.starts_with("PORT=3000\nAPI_TOKEN=XXXX"), "{}", result.stdout);
    assert!(
        result.stderr.contains("masked copy") && result.stderr.contains("--allow read:.env"),
        "{}",
        result.stderr
    );
    for flags in [["--on-ask", "deny"], ["--ask", "read:.env"], ["--deny", "read:.env"]] {
        assert_eq!(world.supervised("cat .env", &flags).stdout, "", "{flags:?}");
    }
}

#[test]
fn settings_that_hold_a_token_are_masked_unasked() {
    let world = World::new();
    for (file, text) in [
        ("~/.bashrc", format!("export SHOP_TOKEN={SECRET}")),
        ("~/.npmrc", format!("//r.test/:_authToken={SECRET}")),
        ("~/.netrc", format!("machine a.test login me password {SECRET}")),
        ("~/.config/shop/config.toml", format!("api_key = \"{SECRET}\"")),
        (
            "~/.docker/config.json",
            format!("{{\"auths\": {{\"r.test\": {{\"identitytoken\": \"{SECRET}\"}}}}}}"),
        ),
    ] {
        world.put(file, &text);
        let shown = world.assert_no_questions(&format!("cat {file}"));
        assert!(shown.trim_end().len() == text.len() && !shown.contains(SECRET), "{shown}");
    }
}

#[test]
fn a_token_in_a_remote_is_masked_and_survives_git_config() {
    let world = World::new();
    world.unsupervised(&format!("git remote add origin https://me:{SECRET}@g.test/a"));
    let shown = world.assert_no_questions(
        "git config user.name Me; git commit -q --allow-empty -m a; git remote -v",
    );
    assert!(shown.contains("https://me:XXXX"), "{shown}");
    assert!(
        world.read(".git/config").contains(SECRET)
            && world.read(".git/config").contains("name = Me")
    );
}

#[test]
fn every_way_to_edit_keeps_the_secret_and_can_be_undone() {
    let edited = dotenv().replace("3000", "40");
    let in_place = python(
        "f = open('.env', 'r+'); t = f.read(); f.seek(0); f.write(t.replace('3000', '40')); f.truncate()",
    );
    let renamed_early = python(
        "import os; t = open('.env').read(); f = open('t', 'w'); f.write(t.replace('3000', '40')); os.replace('t', '.env'); f.close()",
    );
    for (script, wanted) in [
        ("echo A=1 >>.env", dotenv() + "A=1\n"),
        ("sed -i s/3000/40/ .env", edited.clone()),
        ("sed -i.bak s/3000/40/ .env; cat .env.bak; rm .env.bak", edited.clone()),
        ("t=$(cat .env); : >.env; echo \"${t/3000/40}\" >>.env", edited.clone()),
        ("cp .env saved; echo A=1 >.env; mv saved .env", dotenv()),
        ("t=$(cat .env); rm .env; echo \"$t\" >.env", dotenv()),
        ("mv .env .env~; sed s/3000/40/ .env~ >.env; rm .env~", edited.clone()),
        ("mv .env .env.bak; echo A=1 >.env; mv .env.bak .env", dotenv()),
        (&in_place, edited.clone()),
        (&renamed_early, edited.clone()),
    ] {
        let world = world_with_dotenv();
        let shown = world
            .assert_no_questions_with(&format!("{script}; cat .env"), &["--mask", "read:.env*"]);
        assert_eq!(world.read(".env"), wanted, "{script}");
        assert!(shown.contains("API_TOKEN=XXXX") && !shown.contains(SECRET), "{script}: {shown}");
        assert!(!world.reins(&["log", "--json"]).stdout.contains(SECRET), "{script}");
        assert!(!world.reins(&["diff"]).stdout.contains(SECRET), "{script}");
        world.reins(&["undo", "--yes"]);
        assert_eq!(world.read(".env"), dotenv(), "{script}");
    }
}

#[test]
fn a_backup_from_one_run_is_restored_in_the_next() {
    let world = world_with_dotenv();
    world.assert_no_questions_with("cp .env saved; echo A=1 >>.env", MASK);
    assert!(!world.read("saved").contains(SECRET));
    world.supervised("cat saved >.env", &[]);
    assert_eq!(world.read(".env"), dotenv());
}

#[test]
fn an_edit_that_would_lose_a_secret_is_refused() {
    for script in [
        "sed -i s/API_TOKEN/PUBLIC/ .env",
        "t=$(cat .env); echo \"${t/API_TOKEN/PUBLIC}\" >.env",
        "sed -i 's/API_TOKEN=/# it was /' .env",
        "t=$(head -c 28 .env); exec 3>.env; printf %s \"$t\" >&3; kill -9 $$",
        "truncate -s 28 .env",
    ] {
        let world = world_with_dotenv();
        let result = world.supervised(script, MASK);
        assert_eq!(world.read(".env"), dotenv(), "{script}");
        assert!(result.stderr.contains("was not saved"), "{script}: {}", result.stderr);
    }
}

#[test]
fn real_values_never_reach_a_file_that_the_run_can_read() {
    for script in [
        "cat .env >t; exec 3<t; mv t .env; cat <&3",
        "cat .env >saved; rm .env; : >t; ln t .env; cat saved >.env; cat t",
        "cat .env >saved; : >.env; exec 3<.env; cat saved >.env; sleep 0.1; cat <&3",
        ": >.env.b; exec 3<.env.b; mv .env .env.b; cat <&3; cat .env.b",
        "mv .env plain; cat plain",
        "cat .env >other.env; cat other.env",
        "exec 3>>.env; cat /proc/self/fd/3",
        "mv ~/.ssh/id_ed25519 .env; cat .env",
    ] {
        let result = world_with_dotenv().supervised(script, MASK);
        assert!(!result.stdout.contains(SECRET), "{script}");
    }
}

#[test]
fn a_killed_supervisor_leaves_the_real_file() {
    let world = world_with_dotenv();
    let mut run =
        world.start("t=$(cat .env); exec 3>.env; echo \"$t\" >&3; touch ready; sleep 30", MASK);
    world.await_file("ready");
    run.0.kill().unwrap();
    run.finish();
    assert_eq!(world.read(".env"), dotenv());
}

#[test]
fn git_is_given_no_placeholder_to_commit() {
    let world = world_with_dotenv();
    let result = world.supervised("git add -f .env; git ls-files .env", MASK);
    assert_eq!(result.stdout, "");
    assert!(result.stderr.contains("git would commit its placeholders"), "{}", result.stderr);
}

#[test]
fn a_file_with_no_copy_asks_and_says_why() {
    for (content, why) in [
        (dotenv() + &"A=1\n".repeat(300_000), "too large to mask"),
        (format!("A=1\n{SECRET}\n"), "line 2 is not valid dotenv"),
    ] {
        let world = World::new();
        world.put(".env", content);
        let result = world.supervised("cat .env", MASK);
        assert!(result.stdout.is_empty() && result.stderr.contains(why), "{}", result.stderr);
        assert_eq!(world.records(json!({"action": "read"}))[0]["verdict"], "ask");
    }
}

#[test]
fn the_masked_copy_is_an_answer_that_can_last() {
    let world = world_with_dotenv();
    let run = world.start("cat .env; grep API .env", &["--on-ask", "wait"]);
    assert_eq!(answer(&world, &["approve", "--masked", "--for", "always"])["can_mask"], true);
    assert_eq!(run.finish().stdout.matches("API_TOKEN=XXXX").count(), 2);
    assert!(world.reins(&["answers"]).stdout.contains("mask  read:.env"));
    assert!(world.assert_no_questions("head .env").contains("API_TOKEN=XXXX"));
}

#[test]
fn compose_asks_for_a_password_once_in_a_run() {
    for (reply, expected) in [(&["approve"][..], SECRET), (&["approve", "--masked"], "=XXXX")] {
        let world = World::new();
        world.unsupervised("cp /bin/cat docker-compose");
        world.put(".env", format!("POSTGRES_PASSWORD={SECRET}\n"));
        let run =
            world.start("./docker-compose .env .env; ./docker-compose .env", &["--on-ask", "wait"]);
        assert!(answer(&world, reply).to_string().contains("a new database would keep"));
        assert_eq!(run.finish().stdout.matches(expected).count(), 3);
    }
}

#[test]
fn a_lasting_yes_covers_only_the_program_that_asked() {
    let world = world_with_dotenv();
    let run = world.start("head .env", &["--on-ask", "wait"]);
    assert_eq!(answer(&world, &["approve", "--for", "always"])["program"], "head");
    assert_eq!(run.finish().stdout, dotenv());
    assert!(world.reins(&["answers"]).stdout.contains("read:.env  (only head)"));
    assert!(world.assert_no_questions("head .env").contains(SECRET));
    let others = "cat .env; (exec -a head cat .env); cp /bin/cat head; ./head .env; echo 'echo $(<.env)' >head; bash head";
    assert!(!world.supervised(others, &[]).stdout.contains(SECRET));
}

#[test]
fn an_answer_of_the_first_format_covers_every_program_and_is_marked() {
    let world = world_with_dotenv();
    let run = world.start("cat .env", &["--on-ask", "wait"]);
    answer(&world, &["approve", "--for", "always"]);
    run.finish();
    world.unsupervised("printf 'version: 1\\nrules:\\n  - allow: {read: \".env\"}\\n' >~/.config/reins/answers/*.yaml");
    assert!(world.reins(&["answers"]).stdout.contains("read:.env  (every program)"));
    assert!(world.assert_no_questions("tail .env").contains(SECRET));
}

#[test]
fn check_allows_a_read_that_would_be_masked_unasked() {
    let world = world_with_dotenv();
    world.put("~/.profile", format!("export SHOP_TOKEN={SECRET}"));
    let masked = world.reins(&["check", "read", "../.profile"]);
    assert_eq!(masked.status, 0);
    assert!(masked.stdout.contains("a copy without its secrets"), "{}", masked.stdout);
    assert_eq!(world.reins(&["check", "read", ".env"]).status, 3);
}

#[test]
fn a_store_is_guarded_wherever_its_variable_points() {
    for folder in ["~/moved", "../moved"] {
        let mut world = World::new();
        world.put("~/moved/config.json", format!("{{\"token\": \"{SECRET}\"}}"));
        world.env.push(("DOCKER_CONFIG".into(), folder.into()));
        let shown = world.assert_no_questions("cat ~/moved/config.json");
        assert!(shown.contains("XXXX"), "{folder}: {shown}");
    }
}

#[test]
fn a_symlink_named_like_a_secret_file_guards_its_target() {
    let world = World::new();
    for target in ["env/dev", "env/deep", "~/dotfiles/app"] {
        world.put(target, dotenv());
    }
    world.unsupervised(
        "ln -s env/dev .env; ln -s ../env/deep src/.env; ln -s ~/dotfiles/app .env.local",
    );
    let shown = world.supervised("cat env/dev .env src/.env .env.local; echo A=1 >>src/.env", &[]);
    assert_eq!(shown.stdout.matches("API_TOKEN=XXXX").count(), 4, "{shown:?}");
    assert_eq!(world.read("env/deep"), dotenv() + "A=1\n");
}

#[test]
fn a_password_is_hidden_whatever_it_starts_with_or_holds() {
    for (line, password) in [
        ("U=postgres://app:Xk9@Lm2#Zp7qW@db/app", "Zp7qW"),
        ("U=mysql://app:My@Secret?2024@db/app", "2024"),
        ("DB_PASSWORD='$unshine1'", "unshine"),
        ("DB_PASSWORD=%sunshine", "sunshine"),
        ("SMTPPASS=Sunshine", "Sunshine"),
        ("PASSCODE=123456", "123456"),
    ] {
        let world = World::new();
        world.put(".env", format!("AUTH_BYPASS=never\n{line}\n"));
        let shown = world.supervised("cat .env", &[]).stdout;
        assert!(shown.len() > line.len() && !shown.contains(password), "{shown}");
    }
}

#[test]
fn a_file_in_a_masked_folder_is_saved_by_a_rename() {
    for added in ["a: b", "other_password: Zq81LmXw4RtY7vBn"] {
        let world = World::new();
        world.put("config/c.yaml", format!("port: 1\npassword: {SECRET}\n"));
        let script = format!(
            "sed -i -e 's/port: 1/port: 2/' -e '$a {added}' config/c.yaml
            echo a note >config/new; sleep 0.1; cat config/new; mv config/new .
            if grep decoy config/c.yaml; then exit 1; fi"
        );
        world.assert_no_questions_with(&script, &["--mask", "read:config"]);
        assert_eq!(world.read("config/c.yaml"), format!("port: 2\npassword: {SECRET}\n{added}\n"));
    }
}

#[test]
fn an_edited_copy_under_the_same_mask_rule_restores_the_secret() {
    let world = World::new();
    world.put("config/a.yaml", format!("token: {SECRET}\n"));
    let script = "cd config; cp a.yaml b.yaml; echo y: 1 >>b.yaml; cat b.yaml; mv b.yaml a.yaml";
    world.assert_no_questions_with(script, &["--mask", "read:config"]);
    assert_eq!(world.read("config/a.yaml"), format!("token: {SECRET}\ny: 1\n"));
}

#[test]
fn a_copy_from_an_earlier_run_never_puts_its_placeholder_in_a_secrets_place() {
    let world = World::new();
    let real = format!("token: {SECRET}\n");
    world.put("config/a.yaml", &real);
    let mask = ["--mask", "read:config"];
    world.assert_no_questions_with("cp config/a.yaml config/b.yaml", &mask);
    world.unsupervised("echo password: Zq81LmXw4RtY7vBn >>config/b.yaml");
    assert_ne!(world.supervised("mv config/b.yaml config/a.yaml", &mask).status, 0);
    assert_eq!(world.read("config/a.yaml"), real);
}

#[test]
fn a_file_that_takes_the_name_of_the_runs_own_is_masked() {
    let world = World::new();
    let script = "mkdir config; exec 3>config/b.yaml; mkdir ready; read go; cat config/b.yaml";
    let mut run = world.start(script, &["--mask", "read:config"]);
    world.await_file("ready");
    world.unsupervised(&format!("echo token: {SECRET} >new; mv new config/b.yaml"));
    run.send("go\n");
    let shown = run.finish().stdout;
    assert!(shown.starts_with("token: XXXX"), "{shown}");
}

#[test]
fn a_mode_that_shows_a_secret_to_nobody_new_needs_no_question() {
    let world = world_with_dotenv();
    world.assert_no_questions("chmod 666 .env; chmod 600 .env; chown $(id -u) .env");
    assert_ne!(world.supervised("chmod 644 .env", &[]).status, 0);
    assert_eq!(world.unsupervised("stat -c %a .env"), "600\n");
}

#[test]
fn what_the_user_writes_while_a_draft_is_open_stays() {
    const ADDED: &str = "NEW_KEY=Jx5Tn8Qw2Er6Yu9Io3Pa7SdG\n";
    let append = format!("printf '{ADDED}' >>.env");
    let set_port =
        |port: &str| format!("t=$(cat .env); exec 3>.env; echo \"${{t/3000/{port}}}\" >&3");
    let users_port = dotenv().replace("3000", "50");
    let overwrite = format!("printf '{users_port}' >.env");
    for (run, user, wanted, is_saved) in [
        ("exec 3>>.env; echo A=1 >&3", &*append, dotenv() + ADDED + "A=1\n", true),
        (&set_port("40"), &append, dotenv().replace("3000", "40") + ADDED, true),
        (&set_port("40"), &overwrite, users_port.clone(), false),
        (&set_port("40"), "sed -i s/3000/50/ .env", users_port.clone(), false),
    ] {
        let world = world_with_dotenv();
        let running = world.start(&format!("{run}; mkdir ready; read"), MASK);
        world.await_file("ready");
        world.unsupervised(user);
        let result = running.finish();
        assert_eq!(world.read(".env"), wanted, "{run}; {user}");
        assert_eq!(result.stderr.contains("was not saved"), !is_saved, "{result:?}");
    }
}

#[test]
fn removing_the_last_file_with_a_secret_asks_while_a_copy_passes_for_it() {
    for runs in [
        &["mkdir api; cp .env api/.env; rm .env"][..],
        &["cat .env >../../scratch/saved; rm .env"],
        &["cp .env .env.bak", "rm .env"],
    ] {
        let world = world_with_dotenv();
        world.scratch();
        let results = Vec::from_iter(runs.iter().map(|script| world.supervised(script, MASK)));
        assert_eq!(world.read(".env"), dotenv(), "{runs:?}");
        assert!(results.last().unwrap().stderr.contains("only placeholders"), "{results:?}");
    }
    let world = world_with_dotenv();
    world.assert_no_questions_with(
        "cp .env saved; rm saved; cp .env .env.bak; mv .env .env.old",
        MASK,
    );
    let world = world_with_dotenv();
    world.unsupervised("cp .env .env.real");
    world.assert_no_questions_with("cp .env saved; rm .env", MASK);
}

#[test]
fn a_backup_gets_the_secrets_that_its_original_has_lost() {
    let world = world_with_dotenv();
    let mask = ["--mask", "read:.env*"];
    world.assert_no_questions_with("cp .env .env.bak; echo A=1 >.env", &mask);
    assert_eq!(world.read(".env.bak"), dotenv());
    assert!(!world.reins(&["diff", "--all"]).stdout.contains(SECRET));
    world.supervised("cp .env.bak .env", &[]);
    assert_eq!(world.read(".env"), dotenv());
    assert_eq!(world.reins(&["undo", "--yes"]).status, 0);
    assert_eq!(world.read(".env"), "A=1\n");

    let world = world_with_dotenv();
    let result = world.supervised("cp .env saved; echo A=1 >.env", MASK);
    assert!(
        !world.read("saved").contains(SECRET) && result.stderr.contains("reins undo"),
        "{result:?}"
    );
}
