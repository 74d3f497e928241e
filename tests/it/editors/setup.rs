//! `reins setup`.

use serde_json::Value;

use super::editor::with_agents;

const ZED: &str = "~/.config/zed/settings.json";
const CODE: &str = "~/.config/Code/User/settings.json";

#[test]
fn settings_are_printed_and_nothing_is_written() {
    let world = with_agents(&["gemini"]);
    let printed: Value = world.reins(&["setup", "zed"]).stdout.parse().unwrap();
    let server = &printed["agent_servers"]["gemini (reins)"];
    assert_eq!(server["args"].to_string(), r#"["acp","gemini"]"#);
    assert!(server["command"].as_str().unwrap().ends_with("/reins"));
    assert!(!world.exists("~/.config/zed"));
}

#[test]
fn a_file_keeps_its_comments_its_form_and_a_backup() {
    let world = with_agents(&["gemini"]);
    let old = "\u{feff}// mine\r\n{\r\n\t\"theme\": \"One\", // too\r\n}\r\n";
    world.put("~/dotfiles/zed.json", old);
    world.put(CODE, r#"{"chatgpt.cliExecutable": "/old/codex"}"#);
    world.unsupervised(&format!("mkdir ~/.config/zed; ln -s ~/dotfiles/zed.json {ZED}"));
    let result = world.reins(&["setup", "--write"]);
    assert!(result.stderr.contains("/old/codex"), "{result:?}");

    let new = world.read("~/dotfiles/zed.json");
    assert!(new.starts_with(old.strip_suffix("}\r\n").unwrap()), "{new:?}");
    assert!(new.contains("\t\t\"gemini (reins)\"") && !new.replace("\r\n", "").contains('\n'));
    assert_eq!(world.read(&format!("{ZED}.reins.bak")), old);
    assert!(
        world.read(CODE).contains("claudeProcessWrapper") && !world.read(CODE).contains("/old")
    );
    assert_eq!(world.read("~/.bashrc"), "# mine\n");

    assert!(world.reins(&["setup", "zed", "--write"]).stderr.contains("already"));
    world.put(ZED, "// only this");
    world.reins(&["setup", "zed", "--write"]);
    assert!(world.read(ZED).starts_with("// only this\n{"));
    assert_eq!(world.read(&format!("{ZED}.reins.bak")), old);
}

#[test]
fn a_file_that_is_not_understood_stays_as_it_is() {
    let world = with_agents(&["gemini"]);
    for (text, cause) in [
        ("{\n\"a\": 1\n\"b\": 2}", "line"),
        ("[]", "not a JSON object"),
        (r#"{"agent_servers": 3}"#, "`agent_servers`"),
        ("{\0}\0", "UTF-8"),
    ] {
        world.put(ZED, text);
        let result = world.reins(&["setup", "zed", "--write"]);
        assert!(result.status == 1 && result.stderr.contains(cause), "{result:?}");
        assert_eq!(world.read(ZED), text);
    }
}

#[test]
fn aliases_supervise_a_bare_command_outside_a_run() {
    let world = with_agents(&["gemini"]);
    world.reins(&["setup", "shell", "--write"]);
    world.unsupervised("cp ~/bin/gemini ~/bin/qwen; echo '# later' >>~/.bashrc");
    world.reins(&["setup", "shell", "--write"]);
    assert_eq!(world.read("~/.bashrc").matches("alias gemini").count(), 1);
    assert!(world.read("~/.bashrc").ends_with("# later\n"));
    assert!(world.unsupervised(". ~/.bashrc; alias").contains("alias qwen='reins qwen'"));
    assert_eq!(world.supervised(". ~/.bashrc; alias", &[]).stdout, "");
}
