//! The guest's `sudo`, which asks for no password. The host need not have one, and the guest could
//! not read its rules.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{fs, io};

use clap::Parser;
use rustix::process::{Gid, Uid, getgid, getuid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

use super::places::SYSTEM_PATH;

/// Run a command as root, in the guest of `reins exec --vm`. The environment is kept.
#[derive(Parser)]
#[command(name = "sudo", version, args_override_self = true)]
struct Sudo {
    /// Run it as this user
    #[arg(short, long, default_value = "root")]
    user: String,
    /// Run it with this group
    #[arg(short, long)]
    group: Option<String>,
    /// Run it in this directory
    #[arg(short = 'D', long)]
    chdir: Option<OsString>,
    /// Run it in the user's login shell
    #[arg(short = 'i', long)]
    login: bool,
    /// Run it in your shell
    #[arg(short, long)]
    shell: bool,
    /// Do not wait for it
    #[arg(short, long)]
    background: bool,
    /// Only say that it may be run
    #[arg(short, long)]
    list: bool,
    #[command(flatten)]
    _ignored: Ignored,
    /// Any NAME=VALUE, and then the command
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Accepted, with no effect")]
struct Ignored {
    #[arg(short = 'E')]
    keep_environment: bool,
    #[arg(long, require_equals = true, num_args = 0..=1)]
    preserve_env: Option<Option<String>>,
    #[arg(short = 'H', long)]
    set_home: bool,
    #[arg(short, long)]
    non_interactive: bool,
    #[arg(short = 'S', long)]
    stdin: bool,
    #[arg(short = 'A', long)]
    askpass: bool,
    #[arg(short = 'k', short_alias = 'K', long)]
    reset_timestamp: bool,
    #[arg(short, long)]
    validate: bool,
    #[arg(short, long)]
    prompt: Option<OsString>,
}

struct Account {
    name: String,
    uid: u32,
    gid: u32,
    home: String,
    shell: String,
}

pub fn sudo(arguments: &[OsString]) -> io::Result<u8> {
    let sudo = Sudo::parse_from(arguments);
    if sudo.list {
        println!("(ALL : ALL) NOPASSWD: ALL");
        return Ok(0);
    }
    // As with `sudo -v`, there may be nothing to run.
    if sudo.command.is_empty() && !sudo.login && !sudo.shell {
        return Ok(0);
    }
    let mut command = sudo.become_user();
    let failure = match command.as_mut() {
        Ok(command) if sudo.background => match command.spawn() {
            Ok(_) => return Ok(0),
            Err(error) => failure_to_run(command, &error),
        },
        Ok(command) => {
            let error = command.exec();
            failure_to_run(command, &error)
        }
        Err(error) => error.to_string(),
    };
    eprintln!("sudo: {failure}");
    Ok(1)
}

fn failure_to_run(command: &Command, error: &io::Error) -> String {
    let program = command.get_program().display();
    match error.kind() {
        io::ErrorKind::NotFound => format!("{program}: command not found"),
        _ => format!("{program}: {error}"),
    }
}

impl Sudo {
    /// Returns what to run as that user.
    fn become_user(&self) -> io::Result<Command> {
        let account = Account::find(&self.user)?;
        let command = self.command_for(&account);
        let gid = match &self.group {
            Some(group) => number_in(&row_of("/etc/group", group, "group")?, 2)?,
            None => account.gid,
        };
        account.assume(gid)?;
        Ok(command)
    }

    fn command_for(&self, account: &Account) -> Command {
        let assignments = Vec::from_iter(self.command.iter().map_while(|word| assignment(word)));
        let words = &self.command[assignments.len()..];
        let mut command = match words {
            [program, arguments @ ..] if !self.login && !self.shell => {
                let mut command = Command::new(program);
                command.args(arguments);
                command
            }
            _ => self.shell_for(account, words),
        };
        let caller = Account::find(&format!("#{}", getuid().as_raw()));
        let mut path = std::env::var_os("PATH").unwrap_or_default();
        path.push(format!(":{SYSTEM_PATH}"));
        command.env("PATH", path).env("HOME", &account.home).env_remove("XDG_RUNTIME_DIR");
        command.env("USER", &account.name).env("LOGNAME", &account.name);
        command.env("SUDO_USER", caller.map(|caller| caller.name).unwrap_or_default());
        command.env("SUDO_UID", getuid().as_raw().to_string());
        command.env("SUDO_GID", getgid().as_raw().to_string());
        command.envs(assignments);
        if let Some(directory) = &self.chdir {
            command.current_dir(directory);
        }
        command
    }

    fn shell_for(&self, account: &Account, words: &[OsString]) -> Command {
        let own_shell = std::env::var_os("SHELL").filter(|_| !self.login);
        let mut command = Command::new(own_shell.unwrap_or_else(|| account.shell.clone().into()));
        if self.login {
            command.arg("-l").current_dir(&account.home);
        }
        if !words.is_empty() {
            command.args(["-c", r#""$@""#, "sudo"]).args(words);
        }
        command
    }
}

fn assignment(word: &OsStr) -> Option<(&OsStr, &OsStr)> {
    let bytes = word.as_bytes();
    let (name, rest) = bytes.split_at(bytes.iter().position(|&byte| byte == b'=')?);
    let is_name = !name.is_empty() && !name.contains(&b'/');
    is_name.then(|| (OsStr::from_bytes(name), OsStr::from_bytes(&rest[1..])))
}

impl Account {
    /// `user` is a name, or `#` and a number.
    fn find(user: &str) -> io::Result<Self> {
        let row = row_of("/etc/passwd", user, "user")?;
        let text = |index: usize| row.get(index).cloned().unwrap_or_default();
        let uid = number_in(&row, 2)?;
        Ok(Self { name: text(0), uid, gid: number_in(&row, 3)?, home: text(5), shell: text(6) })
    }

    /// Changes only this thread, which is the one that runs the command.
    fn assume(&self, gid: u32) -> io::Result<()> {
        let mut groups = vec![Gid::from_raw(self.gid)];
        for row in rows("/etc/group")? {
            if row.get(3).is_some_and(|members| members.split(',').any(|name| name == self.name)) {
                groups.push(Gid::from_raw(number_in(&row, 2)?));
            }
        }
        let gid = Gid::from_raw(gid);
        let uid = Uid::from_raw(self.uid);
        set_thread_groups(&groups)?;
        set_thread_res_gid(gid, gid, gid)?;
        Ok(set_thread_res_uid(uid, uid, uid)?)
    }
}

fn rows(file: &str) -> io::Result<Vec<Vec<String>>> {
    let text = fs::read_to_string(file)?;
    Ok(text.lines().map(|line| line.split(':').map(str::to_owned).collect()).collect())
}

fn row_of(file: &str, wanted: &str, kind: &str) -> io::Result<Vec<String>> {
    let (column, value) = wanted.strip_prefix('#').map_or((0, wanted), |number| (2, number));
    let found = rows(file)?.into_iter().find(|row| row.get(column).is_some_and(|at| at == value));
    found.ok_or_else(|| io::Error::other(format!("unknown {kind} {wanted}")))
}

fn number_in(row: &[String], column: usize) -> io::Result<u32> {
    row.get(column).map_or("", String::as_str).parse().map_err(io::Error::other)
}
