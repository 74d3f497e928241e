//! What is special about a path.

use reins_model::table::Row;

/// The first cell of a row in places.txt or names.txt, where each is described.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Ordinary,
    Credential,
    Secret,
    Dotenv,
    TokenFile,
    Startup,
    Hook,
    GitConfig,
    Settings,
}

const HOOK_MANAGER: &str = "hook-manager";

/// What a row of places.txt or names.txt says about a path.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub class: Class,
    pub what: &'static str,
    /// The programs that it belongs to, separated by spaces.
    pub owners: &'static str,
}

impl Mark {
    pub fn from_row(row: Row) -> Self {
        let class = match row.class() {
            "credential" => Class::Credential,
            "secret" => Class::Secret,
            "dotenv" => Class::Dotenv,
            "token-file" => Class::TokenFile,
            "startup" => Class::Startup,
            "hook" | "hook-script" => Class::Hook,
            "git-config" => Class::GitConfig,
            "settings" => Class::Settings,
            _ => Class::Ordinary,
        };
        let owners = if row.class() == "hook-script" { HOOK_MANAGER } else { row.cell(3) };
        Self { class, what: row.cell(2), owners }
    }

    /// Whether it acts only in a repository where a hook manager is installed.
    pub fn needs_hook_manager(&self) -> bool {
        self.owners == HOOK_MANAGER
    }

    pub fn guards_reading(&self) -> bool {
        matches!(
            self.class,
            Class::Credential | Class::Secret | Class::Dotenv | Class::TokenFile | Class::Ordinary
        )
    }
}
