//! Starting programs. Only the caller can do it, so the call is judged and then continues.

use std::cell::LazyCell;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering;

use reins_model::Action;
use rustix::fs::Access;
use rustix::io::{Errno, Result};

use crate::backend::Reply;
use crate::caller::{Caller, PAGE};
use crate::guard::Call;
use crate::resolve::Lookup;

/// The kernel's own limits, on one argument and on all.
const MAX_ARGUMENT_LENGTH: usize = 32 * PAGE;
const MAX_COMMAND_LENGTH: usize = 6 << 20;

pub fn exec(
    call: &Call<'_>,
    lookup: &Lookup<'_>,
    argv: u64,
    envp: u64,
    flags: u32,
) -> Result<Reply> {
    let program = lookup.file_by_flags(flags)?;
    if !program.metadata().is_file() {
        return Err(if program.metadata().is_symlink() { Errno::LOOP } else { Errno::ACCESS });
    }
    program.check(call, Access::EXEC_OK)?;
    let argv = read_arguments(&call.caller, argv)?;
    let cwd = call.caller.link(call.context, "cwd").unwrap_or_default();
    let named = if lookup.text.is_empty() {
        program.path.as_path()
    } else {
        OsStr::from_bytes(&lookup.text).as_ref()
    };
    let action = Action::Exec { program: &program.path, named, argv: &argv, cwd: &cwd };
    lower_role(call, &action, envp)?;
    call.judge_and_perform(&action, || Ok(()))?;

    if program.metadata().mode() & libc::S_ISUID != 0
        && program.metadata().uid() != rustix::process::geteuid().as_raw()
    {
        call.refuse(
            "set-id",
            &program.path.to_string_lossy(),
            "it runs, but gains no privileges inside a run",
        );
    } else if program.metadata().mode() & 0o044 != 0o044
        && program.check(call, Access::READ_OK).is_err()
    {
        return Err(call.refuse(
            "exec",
            &program.path.to_string_lossy(),
            "an execute-only program cannot be supervised",
        ));
    }
    super::unsupported::explain_program(call, &program.path);
    call.context.execs.fetch_add(1, Ordering::Relaxed);
    Ok(Reply::Continue)
}

/// Gives the caller the role of the program that it starts, so that the start is judged as that.
fn lower_role(call: &Call<'_>, exec: &Action<'_>, envp: u64) -> Result<()> {
    let environment = LazyCell::new(|| read_arguments(&call.caller, envp).unwrap_or_default());
    let variable = |name: &str| {
        let mut entries = environment.iter().filter_map(|entry| entry.to_str()?.split_once('='));
        entries.find(|(found, _)| *found == name).map(|(_, value)| value.to_owned())
    };
    let Some(principal) = call.guard.principal_for(exec, &variable, call) else { return Ok(()) };
    let target = principal.to_string();
    call.check_waiting()?;
    let Ok(principal) = call.context.tree.marks.lower(call.caller.tid, principal) else {
        let why =
            "its role cannot be marked: the process has changed its user, or `ulimit -Hx` is low";
        return Err(call.refuse("exec", &target, why));
    };
    call.caller.principal.replace(Some(principal));
    // Other workers must forget the old role, even if the start is refused.
    call.context.execs.fetch_add(1, Ordering::SeqCst);
    Ok(())
}

/// Reads by the page, since arguments lie side by side.
struct Pages<'a> {
    caller: &'a Caller,
    start: Option<u64>,
    bytes: [u8; PAGE],
}

impl<'a> Pages<'a> {
    fn new(caller: &'a Caller) -> Self {
        Self { caller, start: None, bytes: [0; PAGE] }
    }

    /// The bytes from `address` to the end of its page.
    fn rest_of_page(&mut self, address: u64) -> Result<&[u8]> {
        let start = address & !(PAGE as u64 - 1);
        if self.start != Some(start) {
            self.caller.read_into(start, &mut self.bytes)?;
            self.start = Some(start);
        }
        Ok(&self.bytes[(address - start) as usize..])
    }

    fn string(&mut self, address: u64) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        while text.len() < MAX_ARGUMENT_LENGTH {
            let rest = self.rest_of_page(address.wrapping_add(text.len() as u64))?;
            let end = rest.iter().position(|&byte| byte == 0);
            text.extend(&rest[..end.unwrap_or(rest.len())]);
            if end.is_some() {
                return Ok(text);
            }
        }
        Err(Errno::TOOBIG)
    }
}

fn read_arguments(caller: &Caller, mut address: u64) -> Result<Vec<OsString>> {
    let mut pointers = Pages::new(caller);
    let mut strings = Pages::new(caller);
    let mut argv = Vec::new();
    let mut total = 0;
    while address != 0 {
        let pointer = match pointers.rest_of_page(address)?.first_chunk() {
            Some(word) => u64::from_ne_bytes(*word),
            None => caller.read_words::<1>(address)?[0],
        };
        if pointer == 0 {
            break;
        }
        let word = strings.string(pointer)?;
        // The kernel counts the terminator and the pointer too.
        total += word.len() + 1 + size_of::<u64>();
        if total > MAX_COMMAND_LENGTH {
            return Err(Errno::TOOBIG);
        }
        argv.push(OsString::from_vec(word));
        address = address.wrapping_add(8);
    }
    Ok(argv)
}
