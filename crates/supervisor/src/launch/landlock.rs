//! The Landlock rulesets. They deny the run every direct change, so that a change happens only if
//! the supervisor performs it.

use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope, make_bitflags,
};

use crate::calls::special::per_opener_nodes;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The first Landlock ABI that lets a file move between directories.
const WITH_REFER: i32 = 2;

/// Any domain keeps its members out of other processes' memory and descriptors, so a supervisor
/// inside one cannot be tricked into reaching them for the run. This one forbids nothing else.
pub fn enclose_supervisor(abi: i32) -> Result<()> {
    if abi >= WITH_REFER {
        let ruleset = Ruleset::default().handle_access(AccessFs::Refer)?.create()?;
        ruleset.add_rule(PathBeneath::new(PathFd::new("/")?, AccessFs::Refer))?.restrict_self()?;
    }
    Ok(())
}

/// The command's ruleset, or `None` without Landlock. With `readable`, it can read only those
/// trees.
pub fn for_command(abi: i32, readable: Option<&[PathBuf]>) -> Result<Option<RulesetCreated>> {
    if abi == 0 {
        if readable.is_some() {
            return Err("this kernel has none, and --reads kernel needs it".into());
        }
        return Ok(None);
    }
    let changes = make_bitflags!(AccessFs::{
        WriteFile | Truncate | RemoveDir | RemoveFile | Refer | ResolveUnix
            | MakeChar | MakeDir | MakeReg | MakeSock | MakeFifo | MakeBlock | MakeSym
    });
    let reads = if readable.is_some() { AccessFs::ReadFile.into() } else { BitFlags::EMPTY };
    let mut ruleset = Ruleset::default()
        .handle_access(changes | reads)?
        .handle_access(AccessNet::ConnectTcp | AccessNet::BindTcp | AccessNet::ConnectSendUdp)?
        .scope(Scope::from_all(ABI::V6))?
        .create()?;
    let own = per_opener_nodes();
    let grants = own
        .iter()
        .map(|path| (path, AccessFs::WriteFile))
        .chain(readable.into_iter().flatten().map(|path| (path, AccessFs::ReadFile)));
    for (path, access) in grants {
        if let Ok(file) = PathFd::new(Path::new(path)) {
            ruleset = ruleset.add_rule(PathBeneath::new(file, access))?;
        }
    }
    Ok(Some(ruleset))
}
