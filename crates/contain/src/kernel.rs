//! Restricts the calling process, and all that it starts, for good.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::IsTerminal,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use landlock::{
    AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus, make_bitflags,
};
use nix::{
    fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2},
    libc,
    sys::{prctl, signal::Signal},
};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::{Error, Tier, helper::Orders};

/// Every right that changes a file system, and no other: a handled right is denied wherever no rule
/// grants it.
const MUTATING: BitFlags<AccessFs> = make_bitflags!(AccessFs::{
    WriteFile | Truncate | Refer | RemoveDir | RemoveFile
        | MakeChar | MakeDir | MakeReg | MakeSock | MakeFifo | MakeBlock | MakeSym
});
/// Never granted: root could make a node for the disk, and write through that.
const MAKE_DEVICE: BitFlags<AccessFs> = make_bitflags!(AccessFs::{MakeChar | MakeBlock});
/// A symlink can be made in a folder, or moved there within another.
const BRING_LINK: BitFlags<AccessFs> = make_bitflags!(AccessFs::{MakeSym | Refer});
const ON_A_FILE: BitFlags<AccessFs> = make_bitflags!(AccessFs::{WriteFile | Truncate});

const DEVICES: [&str; 7] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx"];
/// Under bubblewrap these are the sandbox's own.
const PRIVATE_DEVICES: [&str; 2] = ["/dev/pts", "/dev/shm"];

/// Only the calling thread is bound, so the process must have no other.
pub(crate) fn restrict(orders: &Orders) -> Result<(), Error> {
    let Orders { writable, tier, .. } = orders;
    let reading =
        if orders.unreadable.is_empty() { BitFlags::EMPTY } else { AccessFs::ReadFile.into() };
    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let mut rules = strict.handle_access(MUTATING | reading).and_then(Ruleset::create).map_err(|_| {
        Error::Unenforceable(
            "this kernel cannot contain writes: that takes Landlock at ABI 3 or later (Linux 6.2, with landlock among its security modules)".into(),
        )
    })?;
    for path in writable {
        let rights = match path {
            _ if !path.is_dir() => ON_A_FILE,
            _ if orders.linkless.contains(path) => MUTATING & !MAKE_DEVICE & !BRING_LINK,
            _ => MUTATING & !MAKE_DEVICE,
        };
        rules = rules.add_rule(PathBeneath::new(open(path)?, rights | reading)).map_err(refused)?;
    }
    if !reading.is_empty() {
        // One that has gone, or is a symlink, needs no rule.
        let readable = beside(&orders.unreadable).chain(orders.readable.iter().cloned());
        for file in readable.filter_map(|path| open(&path).ok()) {
            rules = rules.add_rule(PathBeneath::new(file, reading)).map_err(refused)?;
        }
    }
    let status = grant_devices(rules, *tier).and_then(RulesetCreated::restrict_self);
    if status.map_err(refused)?.ruleset != RulesetStatus::FullyEnforced {
        return Err(Error::Unenforceable("the kernel enforced only part of the rules".into()));
    }
    if *tier == Tier::T3 {
        shut_out_sockets(writable)?;
    }
    forbid_prying().map_err(|error| {
        Error::Unenforceable(format!("root's powers cannot be limited: {error}"))
    })?;
    forbid_typing()
        .map_err(|error| Error::Unenforceable(format!("the terminal cannot be protected: {error}")))
}

/// All of the file system but these paths. Landlock can only grant, so that is each neighbour of theirs,
/// and of each folder above them.
fn beside(paths: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    let is_left_out = |path: &Path| paths.iter().any(|it| path.starts_with(it));
    let above: BTreeSet<_> = paths.iter().flat_map(|path| path.ancestors().skip(1)).collect();
    let entries = above.clone().into_iter().flat_map(|dir| fs::read_dir(dir).into_iter().flatten());
    let entries = entries.flatten().map(|entry| entry.path());
    entries.filter(move |path| !above.contains(path.as_path()) && !is_left_out(path))
}

/// So that a command does not outlive whoever keeps its time limit.
pub(crate) fn die_with_parent() {
    // It fails only for a signal that does not exist.
    let _ = prctl::set_pdeathsig(Signal::SIGKILL);
}

#[expect(clippy::needless_pass_by_value, reason = "it is passed to `map_err`")]
fn refused(error: RulesetError) -> Error {
    Error::Unenforceable(format!("Landlock refused the rules: {error}"))
}

/// The path was resolved before, so a symlink in it has been put there since.
fn open(path: &Path) -> Result<OwnedFd, Error> {
    let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC);
    openat2(AT_FDCWD, path, how.resolve(ResolveFlag::RESOLVE_NO_SYMLINKS))
        .map_err(|error| Error::path(path, format_args!("has changed: {}", error.desc())))
}

fn grant_devices(mut rules: RulesetCreated, tier: Tier) -> Result<RulesetCreated, RulesetError> {
    // `> /dev/stderr` opens anew what the command can write to already.
    let reopened = ["/proc/self/fd/1", "/proc/self/fd/2"]
        .into_iter()
        .zip([std::io::stdout().is_terminal(), std::io::stderr().is_terminal()])
        .filter_map(|(path, is_terminal)| (is_terminal || is_named_file(path)).then_some(path));
    for file in DEVICES.into_iter().chain(reopened).filter_map(|path| PathFd::new(path).ok()) {
        rules = rules.add_rule(PathBeneath::new(file, ON_A_FILE))?;
    }
    let private = PRIVATE_DEVICES.into_iter().filter(|_| tier > Tier::T1);
    for dir in private.filter_map(|path| PathFd::new(path).ok()) {
        rules = rules.add_rule(PathBeneath::new(dir, MUTATING & !MAKE_DEVICE))?;
    }
    Ok(rules)
}

/// A file in memory takes no rule, and needs none.
fn is_named_file(descriptor: &str) -> bool {
    Path::new(descriptor).is_file()
        && fs::read_link(descriptor).is_ok_and(|it| !it.to_string_lossy().starts_with("/memfd:"))
}

/// A daemon's socket is a way out that no network namespace closes. Linux 7.1 and later can.
fn shut_out_sockets(writable: &[PathBuf]) -> Result<(), Error> {
    let rules = Ruleset::default().handle_access(AccessFs::ResolveUnix | AccessFs::Refer);
    let mut rules = rules.and_then(Ruleset::create).map_err(refused)?;
    // Each layer denies renames between folders unless it grants them.
    for dir in writable.iter().filter(|path| path.is_dir()) {
        let rule = PathBeneath::new(open(dir)?, AccessFs::ResolveUnix | AccessFs::Refer);
        rules = rules.add_rule(rule).map_err(refused)?;
    }
    rules.restrict_self().map(drop).map_err(refused)
}

/// With these, root could read the keys in its caller's environment. No program that it runs regains them.
fn forbid_prying() -> rustix::io::Result<()> {
    let prying = CapabilitySet::SYS_ADMIN | CapabilitySet::SYS_PTRACE | CapabilitySet::PERFMON;
    let mut sets = capabilities(None)?;
    if !sets.permitted.intersects(prying) {
        return Ok(());
    }
    for set in [&mut sets.effective, &mut sets.permitted, &mut sets.inheritable] {
        set.remove(prying);
    }
    set_capabilities(None, sets)
}

/// With `TIOCSTI`, a command could type into the shell that started it, which is not contained.
fn forbid_typing() -> Result<(), seccompiler::Error> {
    const X32_IOCTL: i64 = 0x4000_0000 | 0x202;
    // The filter also ends programs of another architecture, so it is kept to where it is needed.
    if File::open("/dev/tty").is_err() {
        return Ok(());
    }
    let rule = |request| {
        let is_it = SeccompCondition::new(1, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, request)?;
        SeccompRule::new(vec![is_it])
    };
    #[allow(clippy::unnecessary_cast, reason = "with musl, a request is an int")]
    let rules = vec![rule(libc::TIOCSTI as u64)?, rule(libc::TIOCLINUX as u64)?];
    let filter = SeccompFilter::new(
        BTreeMap::from([(libc::SYS_ioctl, rules.clone()), (X32_IOCTL, rules)]),
        SeccompAction::Allow,
        SeccompAction::Errno(libc::EPERM.unsigned_abs()),
        std::env::consts::ARCH.try_into()?,
    )?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}

#[cfg(test)]
mod tests {
    use landlock::{ABI, Access};

    use super::*;

    #[test]
    fn the_mask_has_every_mutating_right_and_no_other() {
        let newest = ABI::V10;
        assert!((MUTATING & AccessFs::from_read(newest)).is_empty());
        assert_eq!(MUTATING, AccessFs::from_write(ABI::V3));
        // What later kernels add changes no file.
        let rest = AccessFs::from_all(newest) & !MUTATING & !AccessFs::from_read(newest);
        assert_eq!(rest, AccessFs::IoctlDev | AccessFs::ResolveUnix);
    }
}
