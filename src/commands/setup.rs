//! `reins setup`.

use std::io::Write;

use anyhow::{Result, bail, ensure};
use clap::Args;
use clap::builder::PossibleValuesParser;
use reins_editors::setup::{Machine, Outcome, Setting, editor_names};
use reins_model::text::shown_lines;
use reins_policy::Places;

use crate::output::{say, stdout};

#[derive(Args)]
pub struct Setup {
    /// The editor, or `shell` for aliases [default: every editor that is installed]
    #[arg(value_parser = PossibleValuesParser::new(editor_names()))]
    editor: Option<String>,
    /// Add the settings to their files, keeping comments and a backup
    #[arg(long)]
    write: bool,
}

impl Setup {
    pub fn run(self) -> Result<()> {
        let machine = Machine::survey(Places::find()?)?;
        let settings = machine.settings(self.editor.as_deref());
        match (&self.editor, &settings[..]) {
            (Some(name), []) => bail!("found no agent on PATH for {name}; install one first"),
            (None, []) => say(
                "found no editor with an agent to set up; `reins setup --help` lists the editors",
            ),
            _ => {}
        }
        let mut failures = 0;
        for setting in &settings {
            if !self.write || !setting.is_writable() {
                print(setting)?;
            } else if let Err(error) = write(setting) {
                say(format!("{} is unchanged: {error}", setting.file.display()));
                failures += 1;
            }
        }
        if !self.write && settings.iter().any(Setting::is_writable) {
            let editor = self.editor.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
            say(format!("`reins setup{editor} --write` adds that for you"));
        }
        if self.editor.is_none() {
            for aliases in machine.settings(Some("shell")) {
                print(&aliases)?;
                say(
                    "`reins setup shell --write` adds those aliases, so that a bare command is supervised",
                );
            }
        }
        ensure!(failures == 0, "not all settings were written; `reins setup` prints them");
        Ok(())
    }
}

fn print(setting: &Setting) -> Result<()> {
    say(format!("for {}, in {}:", setting.editor, setting.file.display()));
    let mut out = stdout();
    writeln!(out, "{}", shown_lines(setting.text().trim_end().as_bytes()))?;
    Ok(out.flush()?)
}

fn write(setting: &Setting) -> std::io::Result<()> {
    let (editor, file) = (setting.editor, setting.file.display());
    say(match setting.write()? {
        Outcome::Unchanged => format!("{editor} is set up already, in {file}"),
        Outcome::Created => format!("set up {editor} in {file}"),
        Outcome::Edited { backup, replaced } => {
            for old in replaced {
                say(format!("replaced {old}"));
            }
            format!("set up {editor} in {file}; the old file is {}", backup.display())
        }
    });
    Ok(())
}
