//! The editors that reins knows, and where each keeps its settings.

use std::path::PathBuf;

use reins_policy::Places;

/// The form of an editor's settings.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Zed,
    JetBrains,
    VsCode,
    /// For the plugin CodeCompanion.
    Neovim,
    /// For the package agent-shell.
    Emacs,
    Shell,
}

/// `$CONFIG` in a path is the folder of the user's settings.
pub struct Editor {
    /// What `reins setup` calls it.
    pub name: &'static str,
    pub title: &'static str,
    pub form: Form,
    pub file: &'static str,
    /// It is installed if one of these is on `PATH`, or is a path that exists.
    pub signs: &'static [&'static str],
}

const fn editor(
    (name, title, form): (&'static str, &'static str, Form),
    file: &'static str,
    signs: &'static [&'static str],
) -> Editor {
    Editor { name, title, form, file, signs }
}

#[rustfmt::skip]
pub const EDITORS: [Editor; 11] = [
    editor(("zed", "Zed", Form::Zed), "$CONFIG/zed/settings.json", &["zeditor", "zedit", "$CONFIG/zed", "~/.local/zed.app"]),
    editor(("jetbrains", "JetBrains", Form::JetBrains), "~/.jetbrains/acp.json", &["~/.jetbrains", "$CONFIG/JetBrains"]),
    editor(("vscode", "VS Code", Form::VsCode), "$CONFIG/Code/User/settings.json", &["$CONFIG/Code", "code"]),
    editor(("vscode", "VS Code Insiders", Form::VsCode), "$CONFIG/Code - Insiders/User/settings.json", &["$CONFIG/Code - Insiders"]),
    editor(("vscode", "Code - OSS", Form::VsCode), "$CONFIG/Code - OSS/User/settings.json", &["$CONFIG/Code - OSS"]),
    editor(("vscode", "VS Code's server", Form::VsCode), "~/.vscode-server/data/Machine/settings.json", &["~/.vscode-server"]),
    editor(("vscodium", "VSCodium", Form::VsCode), "$CONFIG/VSCodium/User/settings.json", &["$CONFIG/VSCodium", "codium"]),
    editor(("cursor", "Cursor", Form::VsCode), "$CONFIG/Cursor/User/settings.json", &["$CONFIG/Cursor"]),
    editor(("neovim", "Neovim with CodeCompanion", Form::Neovim), "$CONFIG/nvim/init.lua", &["nvim", "$CONFIG/nvim"]),
    editor(("emacs", "Emacs with agent-shell", Form::Emacs), "~/.emacs.d/init.el", &["emacs"]),
    editor(("shell", "your shell", Form::Shell), "", &[]),
];

/// The folders in which VS Code and its forks keep their extensions.
const EXTENSION_FOLDERS: [&str; 5] =
    [".vscode", ".vscode-insiders", ".vscode-server", ".vscode-oss", ".cursor"];

/// The names that `reins setup` takes.
pub fn editor_names() -> Vec<&'static str> {
    let mut names = Vec::from_iter(EDITORS.iter().map(|editor| editor.name));
    names.dedup();
    names
}

impl Editor {
    pub fn is_installed(&self, places: &Places) -> bool {
        self.signs.iter().any(|sign| {
            if sign.contains('/') {
                expand(sign, places).exists()
            } else {
                places.program(sign).is_some()
            }
        })
    }
}

pub fn expand(path: &str, places: &Places) -> PathBuf {
    let Some(name) = path.strip_prefix("$CONFIG/") else {
        return places.home.join(path.trim_start_matches("~/"));
    };
    let chosen = places.variable("XDG_CONFIG_HOME").map(PathBuf::from);
    chosen.filter(|folder| folder.is_absolute()).unwrap_or(places.home.join(".config")).join(name)
}

/// The Codex for its extension: the newest that came with one, since their protocols must match.
pub fn codex_program(places: &Places) -> PathBuf {
    let folders = EXTENSION_FOLDERS.map(|folder| places.home.join(folder).join("extensions"));
    let entries =
        folders.iter().flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
    let bundled = entries.filter_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        let numbers = name.strip_prefix("openai.chatgpt-")?.split(['.', '-']);
        let version = Vec::from_iter(numbers.map_while(|number| number.parse::<u64>().ok()));
        let program = entry.path().join(format!("bin/linux-{}/codex", std::env::consts::ARCH));
        program.is_file().then_some((version, program))
    });
    bundled.max().map_or("codex".into(), |(_, program)| program)
}
