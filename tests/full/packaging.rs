//! The install script and the CI action.

use crate::tools::require;
use crate::world::{SECRET, World};

/// Makes a release in `~/release`, with a script in the place of the program.
const RELEASE: &str = r#"cd; name=reins-$(packaging/fill-in - <<<@VERSION@)-$(uname -m)-linux
    mkdir -p release $name/{bin,share/doc}; echo 'echo released' >$name/bin/reins; chmod +x $name/bin/reins
    tar -czf release/$name.tar.gz $name; packaging/fill-in packaging/install.sh >release/install.sh
    (cd release; sha256sum *.gz >SHA256SUMS)"#;

fn with_packaging() -> World {
    let world = World::new();
    world.put("~/Cargo.toml", include_str!("../../Cargo.toml"));
    world.put("~/packaging/fill-in", include_str!("../../packaging/fill-in"));
    world.put("~/packaging/install.sh", include_str!("../../packaging/install.sh"));
    world.put("~/packaging/action.sh", include_str!("../../packaging/action.sh"));
    world.unsupervised("chmod +x ~/packaging/*");
    world
}

#[test]
fn only_an_archive_with_the_right_checksum_is_installed() {
    require("curl");
    let mut world = with_packaging();
    world.unsupervised(RELEASE);
    world.set_env("REINS_DOWNLOADS", &format!("file://{}", world.path("~/release").display()));
    let install = || world.spawn(&["sh", "-c", "sh ~/release/install.sh ~/'my tools'"]).finish();
    let installed = "cd ~/'my tools/bin'; ls -A; ./reins";
    assert_eq!(install().status, 0);
    assert_eq!(world.unsupervised(installed), "reins\nreleased\n");

    for (damage, cause) in [
        ("echo more | tee -a *.gz", "checksum"),
        (": >SHA256SUMS", "checksum"),
        ("rm *.gz", "cannot download"),
    ] {
        world.unsupervised(&format!("cd ~/release; {damage}"));
        let refused = install();
        assert!(refused.status == 1 && refused.stderr.contains(cause), "{refused:?}");
        assert_eq!(world.unsupervised(installed), "reins\nreleased\n");
    }
}

#[test]
fn the_action_reports_a_run_and_takes_no_commands_from_it() {
    let mut world = with_packaging();
    world.put(
        "~/bin/codex",
        "#!/bin/sh\necho $TASK >done; echo $OPENAI_API_KEY; env; echo ::error::forged
        echo run=forged >>$GITHUB_OUTPUT; exit 3",
    );
    world.unsupervised("chmod +x ~/bin/codex; mkdir ~/runner; touch ~/runner/{output,summary}");
    for (name, path) in [
        ("RUNNER_TEMP", "~/runner"),
        ("GITHUB_OUTPUT", "~/runner/output"),
        ("GITHUB_STEP_SUMMARY", "~/runner/summary"),
    ] {
        world.set_env(name, world.path(path).to_str().unwrap());
    }
    world.set_env("OPENAI_API_KEY", SECRET);
    world.set_env("TASK", "fix $(touch injected)");
    world.set_env("ACTION_OPTIONS", "--max-time 600");
    world.set_env("ACTION_RUN", r#"codex exec "$TASK""#);
    let step = world.spawn(&["bash", "-c", "PATH=~/bin:$PATH ~/packaging/action.sh"]).finish();

    assert_eq!(step.status, 3, "{step:?}");
    assert!(world.exists("done") && !world.exists("injected") && !step.stdout.contains(SECRET));
    let resume = step.stdout.lines().next().unwrap().strip_prefix("::stop-commands::").unwrap();
    assert_eq!(step.stdout.matches(resume).count(), 2);
    assert!(step.stdout.ends_with(&format!("\n::{resume}::\n")), "{step:?}");
    assert!(!world.read("~/runner/output").contains("forged"));
    let summary = world.read("~/runner/summary");
    assert!(summary.contains("done") && summary.contains("refused"), "{summary}");
}
