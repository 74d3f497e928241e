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

/// Where a file with a mark has any effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Everywhere,
    /// At the top of a working tree in which a hook manager is installed.
    HookManager,
    /// In a folder that someone opens in an editor, or builds in.
    OpenedFolder,
    /// If its folder is a bare repository, or becomes one.
    BareRepository,
}

/// What a row of places.txt or names.txt says about a path.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub class: Class,
    pub what: &'static str,
    /// The programs that it belongs to, separated by spaces.
    pub owners: &'static str,
    pub scope: Scope,
}

impl Mark {
    pub const fn new(class: Class, what: &'static str) -> Self {
        Self { class, what, owners: "", scope: Scope::Everywhere }
    }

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
        let scope =
            if row.class() == "hook-script" { Scope::HookManager } else { Scope::Everywhere };
        Self { class, what: row.cell(2), owners: row.cell(3), scope }
    }

    pub fn guards_reading(&self) -> bool {
        matches!(
            self.class,
            Class::Credential | Class::Secret | Class::Dotenv | Class::TokenFile | Class::Ordinary
        )
    }
}
