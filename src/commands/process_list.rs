//! Keeps secrets in reins's own arguments out of `ps`, which a run can call.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};

/// What the JSON of `--mcp-config` has in it.
const SERVERS_KEY: &str = "\"mcpServers\"";

/// Overwrites each argument that lists MCP servers. `std::env::args` no longer has it afterwards.
pub fn hide_server_arguments() -> Result<()> {
    let mut offset = 0;
    for argument in fs::read("/proc/self/cmdline")?.split(|&byte| byte == 0) {
        if String::from_utf8_lossy(argument).contains(SERVERS_KEY) {
            overwrite(offset, argument.len())?;
        }
        offset += argument.len() as u64 + 1;
    }
    Ok(())
}

fn overwrite(offset: u64, length: usize) -> Result<()> {
    let stat = procfs::process::Process::myself()?.stat()?;
    let start = stat.arg_start.context("the kernel does not say where the arguments are")?;
    let memory = File::options().write(true).open("/proc/self/mem")?;
    Ok(memory.write_all_at(&vec![b'.'; length], start + offset)?)
}
