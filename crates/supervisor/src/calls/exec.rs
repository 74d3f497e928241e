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
use crate::guard::{Call, Swap};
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
    let given = call.guard.given_secrets();
    let lists = [argv, envp];
    // Judged and recorded, a server's command line has its placeholders again.
    let argv =
        read_strings(&call.caller, argv)?.into_iter().map(|(_, word)| swapped(word, &given, &[]));
    let argv = Vec::from_iter(argv.map(OsString::from_vec));
    let cwd = call.caller.link(call.context, "cwd").unwrap_or_default();
    let named = if lookup.text.is_empty() {
        program.path.as_path()
    } else {
        OsStr::from_bytes(&lookup.text).as_ref()
    };
    let action = Action::Exec { program: &program.path, named, argv: &argv, cwd: &cwd };
    let has_new_role = lower_role(call, &action, envp)?;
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
    if has_new_role {
        swap_secrets(call, lists, &given, &call.guard.secrets_for(&argv, call))?;
    }
    super::unsupported::explain_program(call, &program.path);
    call.context.execs.fetch_add(1, Ordering::Relaxed);
    Ok(Reply::Continue)
}

/// Gives the caller the role of the program that it starts, so that the start is judged as that.
/// Returns whether the role has changed.
fn lower_role(call: &Call<'_>, exec: &Action<'_>, envp: u64) -> Result<bool> {
    let environment = LazyCell::new(|| read_strings(&call.caller, envp).unwrap_or_default());
    let variable = |name: &str| {
        let mut entries =
            environment.iter().filter_map(|(_, entry)| str::from_utf8(entry).ok()?.split_once('='));
        entries.find(|(found, _)| *found == name).map(|(_, value)| value.to_owned())
    };
    let Some(principal) = call.guard.principal_for(exec, &variable, call) else { return Ok(false) };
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
    call.guard.role_changed(call)?;
    Ok(true)
}

/// Rewrites the strings of `lists` in the caller's memory. After a `vfork` that is its parent's too,
/// and so may hold what an earlier program was given.
fn swap_secrets(call: &Call<'_>, lists: [u64; 2], hidden: &[Swap], shown: &[Swap]) -> Result<()> {
    if hidden.is_empty() && shown.is_empty() {
        return Ok(());
    }
    for list in lists {
        for (address, text) in read_strings(&call.caller, list)? {
            let new = swapped(text.clone(), hidden, shown);
            if new != text {
                call.check_waiting()?;
                call.caller.write(address, &new)?;
            }
        }
    }
    Ok(())
}

fn swapped(mut text: Vec<u8>, hidden: &[Swap], shown: &[Swap]) -> Vec<u8> {
    let hide = hidden.iter().map(|swap| (&swap.real, &swap.placeholder));
    let show = shown.iter().map(|swap| (&swap.placeholder, &swap.real));
    for (from, to) in hide.chain(show).filter(|(from, to)| from.len() == to.len()) {
        for at in Vec::from_iter(memchr::memmem::find_iter(&text, from)) {
            text[at..at + to.len()].copy_from_slice(to.as_bytes());
        }
    }
    text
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

/// The strings of an `argv` or an `envp`, each with its address.
fn read_strings(caller: &Caller, mut address: u64) -> Result<Vec<(u64, Vec<u8>)>> {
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
        argv.push((pointer, word));
        address = address.wrapping_add(8);
    }
    Ok(argv)
}
