//! Makes an agent call `reins hook`, for one run.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use reins_sys::Sha256;
use serde_json::{Map, Value, json};

use crate::Dialect;
use crate::hook::{BACKGROUND_EVENT, QWEN_EVENT};

/// How long an agent waits for a hook before it goes on without it.
const TIMEOUT_SECONDS: u32 = 5;
/// A hook in the background lasts as long as a question may.
const BACKGROUND_TIMEOUT_SECONDS: u32 = 3600;
/// Tells the JavaScript plugins where `reins` is.
const PROGRAM_VARIABLE: &str = "REINS_PROGRAM";
const CLAUDE_PLUGINS: &str = "CLAUDE_CODE_PLUGIN_DIRS";
const CODEX_ADAPTER_CONFIG: &str = "CODEX_CONFIG";
const OPENCODE_CONFIG: &str = "OPENCODE_CONFIG_CONTENT";
const QWEN_DEFAULTS: &str = "QWEN_CODE_SYSTEM_DEFAULTS_PATH";
const QWEN_SYSTEM_SETTINGS: &str = "QWEN_CODE_SYSTEM_SETTINGS_PATH";
/// Qwen Code rewrites a file of settings that names no version, or an older one.
const QWEN_SETTINGS_VERSION: u32 = 4;
const CLAUDE_EVENTS: [&str; 3] = ["UserPromptSubmit", "PostToolUse", "PostToolUseFailure"];
const COPILOT_EVENTS: [&str; 3] = ["userPromptSubmitted", "postToolUse", "postToolUseFailure"];
/// Each event as it is named in Codex's settings, and in its trust records.
const CODEX_EVENTS: [(&str, &str); 3] = [
    ("UserPromptSubmit", "user_prompt_submit"),
    (BACKGROUND_EVENT, "pre_tool_use"),
    ("PostToolUse", "post_tool_use"),
];

/// What to add to an agent's command for it to load the hooks.
#[derive(Clone, Debug, Default)]
pub struct Injection {
    /// These go right after the agent's name.
    pub arguments: Vec<OsString>,
    /// These replace any variables of the same names, whose values they include.
    pub variables: Vec<(OsString, OsString)>,
}

impl Dialect {
    /// Writes what the agent must load into `folder`. `reins` is the program's path, and
    /// `variable` looks a name up in the run's environment.
    pub fn install(
        self,
        folder: &Path,
        reins: &str,
        variable: &dyn Fn(&str) -> Option<OsString>,
    ) -> io::Result<Injection> {
        let hook = hook_command(reins)?;
        match self {
            Self::Claude => claude(folder, &hook, variable(CLAUDE_PLUGINS)),
            Self::Codex => Ok(codex(&hook)),
            Self::Copilot => copilot(folder, &hook),
            Self::Opencode => opencode(folder, reins, variable(OPENCODE_CONFIG)),
            Self::Pi => pi(folder, reins),
            Self::Qwen => qwen(folder, &hook, &qwen_defaults(variable)),
        }
    }

    /// The same for the agent's adapter, which passes on its variables, but none of its arguments.
    pub fn install_for_adapter(
        self,
        folder: &Path,
        reins: &str,
        variable: &dyn Fn(&str) -> Option<OsString>,
    ) -> io::Result<Injection> {
        let mut variables = self.install(folder, reins, variable)?.variables;
        if self == Self::Codex {
            variables.push(codex_adapter(&hook_command(reins)?, variable(CODEX_ADAPTER_CONFIG))?);
        }
        Ok(Injection { variables, ..Injection::default() })
    }
}

fn hook_command(reins: &str) -> io::Result<String> {
    Ok(format!("{} hook", shlex::try_quote(reins).map_err(io::Error::other)?))
}

/// The JSON object in a variable, or an empty one.
fn object_in(name: &str, value: Option<OsString>) -> io::Result<Map<String, Value>> {
    let Some(text) = value.filter(|text| !text.is_empty()) else { return Ok(Map::new()) };
    serde_json::from_slice(text.as_encoded_bytes())
        .map_err(|error| io::Error::other(format!("{name} is not JSON: {error}")))
}

fn manifest() -> String {
    let description = "Checkpoints and messages for this run of reins";
    json!({"name": "reins", "description": description, "version": "1.0.0"}).to_string()
}

/// A second `--settings` would replace the user's, but plugins add up.
fn claude(folder: &Path, hook: &str, users_plugins: Option<OsString>) -> io::Result<Injection> {
    let mut hooks = json!({});
    for event in CLAUDE_EVENTS {
        let command = format!("{hook} {event}");
        let handler = json!({"type": "command", "command": command, "timeout": TIMEOUT_SECONDS});
        hooks[event] = json!([{"hooks": [handler]}]);
    }
    write(folder, ".claude-plugin/plugin.json", &manifest())?;
    write(folder, "hooks/hooks.json", &json!({"hooks": hooks}).to_string())?;

    let mut plugins = users_plugins.unwrap_or_default();
    if !plugins.is_empty() {
        plugins.push(":");
    }
    plugins.push(folder);
    Ok(Injection { variables: vec![(CLAUDE_PLUGINS.into(), plugins)], ..Injection::default() })
}

/// Codex's table `hooks`. It runs a hook only if it has that hook's hash. Its flag to trust every
/// hook would also trust those of the project.
fn codex_hooks(hook: &str) -> Map<String, Value> {
    let mut hooks = Map::new();
    let mut trusted = Map::new();
    for (event, key) in CODEX_EVENTS {
        let is_async = event == BACKGROUND_EVENT;
        let timeout = if is_async { BACKGROUND_TIMEOUT_SECONDS } else { TIMEOUT_SECONDS };
        let command = format!("{hook} {event}");
        let handler =
            json!({"async": is_async, "command": command, "timeout": timeout, "type": "command"});
        let name = format!("/<session-flags>/config.toml:{key}:0:0");
        trusted.insert(name, json!({"trusted_hash": codex_hash(key, &handler)}));
        hooks.insert(event.into(), json!([{"hooks": [handler]}]));
    }
    hooks.insert("state".into(), trusted.into());
    hooks
}

fn codex(hook: &str) -> Injection {
    let setting = |(key, value)| format!("hooks.{key}={}", inline_toml(&value));
    let settings = codex_hooks(hook).into_iter().map(setting);
    let arguments = settings.flat_map(|setting| ["-c".into(), setting.into()]);
    Injection { arguments: arguments.collect(), ..Injection::default() }
}

/// JSON's strings, numbers and booleans are TOML's too.
fn inline_toml(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(inline_toml)).join(","))
        }
        Value::Object(members) => {
            let member = |(key, value)| format!("{}={}", json!(key), inline_toml(value));
            format!("{{{}}}", Vec::from_iter(members.iter().map(member)).join(","))
        }
        _ => value.to_string(),
    }
}

fn codex_adapter(hook: &str, users_config: Option<OsString>) -> io::Result<(OsString, OsString)> {
    let mut config = object_in(CODEX_ADAPTER_CONFIG, users_config)?;
    config.entry("hooks").or_insert(codex_hooks(hook).into());
    Ok((CODEX_ADAPTER_CONFIG.into(), Value::Object(config).to_string().into()))
}

/// The hash of the hook as compact JSON, with its keys in order and its defaults filled in.
fn codex_hash(event_key: &str, handler: &Value) -> String {
    let identity = json!({"event_name": event_key, "hooks": [handler]});
    format!("sha256:{}", hex::encode(Sha256::of(identity.to_string().as_bytes())))
}

fn copilot(folder: &Path, hook: &str) -> io::Result<Injection> {
    let mut hooks = json!({});
    for event in COPILOT_EVENTS {
        let command = format!("{hook} {event}");
        hooks[event] = json!([{"type": "command", "bash": command, "timeoutSec": TIMEOUT_SECONDS}]);
    }
    write(folder, "plugin.json", &manifest())?;
    write(folder, "hooks.json", &json!({"version": 1, "hooks": hooks}).to_string())?;
    Ok(Injection { arguments: vec!["--plugin-dir".into(), folder.into()], ..Injection::default() })
}

fn opencode(folder: &Path, reins: &str, users_config: Option<OsString>) -> io::Result<Injection> {
    let mut config = object_in(OPENCODE_CONFIG, users_config)?;
    write(folder, "hook.mjs", include_str!("../plugins/hook.mjs"))?;
    write(folder, "opencode.mjs", include_str!("../plugins/opencode.mjs"))?;
    let Value::Array(plugins) = config.entry("plugin").or_insert(json!([])) else {
        return Err(io::Error::other(format!("`plugin` in {OPENCODE_CONFIG} is not a list")));
    };
    plugins.push(json!(folder.join("opencode.mjs").to_string_lossy()));
    let variables = vec![
        (OPENCODE_CONFIG.into(), Value::Object(config).to_string().into()),
        (PROGRAM_VARIABLE.into(), reins.into()),
    ];
    Ok(Injection { variables, ..Injection::default() })
}

fn pi(folder: &Path, reins: &str) -> io::Result<Injection> {
    write(folder, "hook.mjs", include_str!("../plugins/hook.mjs"))?;
    write(folder, "pi.mjs", include_str!("../plugins/pi.mjs"))?;
    Ok(Injection {
        arguments: vec!["--extension".into(), folder.join("pi.mjs").into()],
        variables: vec![(PROGRAM_VARIABLE.into(), reins.into())],
    })
}

/// Where Qwen Code would look for the machine's defaults.
fn qwen_defaults(variable: &dyn Fn(&str) -> Option<OsString>) -> PathBuf {
    let path_in = |name| variable(name).filter(|path| !path.is_empty()).map(PathBuf::from);
    let settings = path_in(QWEN_SYSTEM_SETTINGS).unwrap_or("/etc/qwen-code/settings.json".into());
    path_in(QWEN_DEFAULTS).unwrap_or(settings.with_file_name("system-defaults.json"))
}

/// The hook goes into a copy of the machine's defaults, whose hooks add to the user's.
fn qwen(folder: &Path, hook: &str, defaults: &Path) -> io::Result<Injection> {
    let invalid = |why: &dyn ToString| {
        io::Error::other(format!("cannot read {}: {}", defaults.display(), why.to_string()))
    };
    let mut settings: Map<String, Value> = match fs::read_to_string(defaults) {
        Ok(text) => {
            let text = text.trim_start_matches('\u{feff}');
            jsonc_parser::parse_to_serde_value(text, &Default::default())
                .map_err(|error| invalid(&error))?
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Map::from_iter([("$version".into(), QWEN_SETTINGS_VERSION.into())])
        }
        Err(error) => return Err(invalid(&error)),
    };
    let events = settings.entry("hooks").or_insert(json!({})).as_object_mut();
    let groups = events.map(|events| events.entry("UserPromptSubmit").or_insert(json!([])));
    let Some(Value::Array(groups)) = groups else {
        return Err(invalid(&"`hooks` does not hold a list for each event"));
    };
    let command = format!("{hook} {QWEN_EVENT}");
    // A number from 1000 up is taken for milliseconds, by old versions and new.
    let handler = json!({"type": "command", "command": command, "timeout": TIMEOUT_SECONDS * 1000});
    groups.push(json!({"hooks": [handler]}));
    write(folder, "system-defaults.json", &Value::Object(settings).to_string())?;
    let variables = vec![(QWEN_DEFAULTS.into(), folder.join("system-defaults.json").into())];
    Ok(Injection { variables, ..Injection::default() })
}

fn write(folder: &Path, name: &str, content: &str) -> io::Result<()> {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap_or(folder))?;
    fs::write(path, content)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_trust_hash_is_the_one_that_codex_reports() {
        let handler = json!({"async": false, "command": "x y", "timeout": 5, "type": "command"});
        assert_eq!(
            codex_hash("user_prompt_submit", &handler),
            "sha256:a1f525dc2582597f2e35aa051dd8dc78ac381b5082a47996df2cadb9a8276f16"
        );
    }

    #[test]
    fn the_machines_defaults_for_qwen_stay() {
        let folder = tempfile::tempdir().unwrap();
        let own = folder.path().join("own.json");
        let text = "\u{feff}{// ours\r\n\"ui\": 1, \"hooks\": {\"UserPromptSubmit\": [2,]}}";
        fs::write(&own, text).unwrap();
        let injection =
            Dialect::Qwen.install(folder.path(), "reins", &|_| Some(own.clone().into()));
        let copy = fs::read(&injection.unwrap().variables[0].1).unwrap();
        let copy: Value = serde_json::from_slice(&copy).unwrap();
        let hooks = &copy["hooks"]["UserPromptSubmit"];
        assert_eq!([&copy["ui"], &hooks[0]], [1, 2]);
        assert_eq!(hooks[1]["hooks"][0]["type"], "command");
    }

    #[test]
    fn the_users_own_plugins_stay() {
        let folder = tempfile::tempdir().unwrap();
        let cases = [
            (Dialect::Claude, "/mine", "/mine:/"),
            (Dialect::Opencode, r#"{"plugin": ["mine"]}"#, r#"{"plugin":["mine","/"#),
        ];
        for (dialect, users_value, start) in cases {
            let injection = dialect.install(folder.path(), "reins", &|_| Some(users_value.into()));
            let value = injection.unwrap().variables.remove(0).1.into_string().unwrap();
            assert!(value.starts_with(start), "{dialect:?}: {value}");
        }
    }
}
