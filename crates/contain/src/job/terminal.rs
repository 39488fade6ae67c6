//! Lends the terminal to a command's process group.
//!
//! Only when the command asks for it, by being stopped for a read or a write: until then it may
//! belong to another part of this process's pipeline, such as a pager.

use std::fs::File;

use nix::{
    sys::signal::{SigSet, SigmaskHow, Signal, killpg, raise},
    unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp},
};

pub(super) struct Terminal {
    tty: Option<File>,
    group: Pid,
}

impl Terminal {
    pub(super) fn for_group(group: Pid) -> Self {
        Self { tty: File::open("/dev/tty").ok(), group }
    }

    /// If the group has been stopped, does as a shell would, and lets it go on.
    pub(super) fn attend(&self) {
        let Some((tty, signal)) = self.tty.as_ref().zip(stopped_by(self.group)) else { return };
        let is_in_front = || tcgetpgrp(tty) == Ok(getpgrp());
        self.take_back();
        if signal == Signal::SIGTSTP || !is_in_front() {
            // This returns once the user's shell has let this process go on.
            let _ = raise(Signal::SIGTSTP);
        }
        if is_in_front() {
            give(tty, self.group);
        }
        let _ = killpg(self.group, Signal::SIGCONT);
    }

    fn take_back(&self) {
        if let Some(tty) = self.tty.as_ref().filter(|tty| tcgetpgrp(tty) == Ok(self.group)) {
            give(tty, getpgrp());
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.take_back();
    }
}

/// A process in the background is stopped for this, unless it blocks the signal.
fn give(tty: &File, group: Pid) {
    if let Ok(before) = SigSet::from(Signal::SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK) {
        let _ = tcsetpgrp(tty, group);
        let _ = before.thread_set_mask();
    }
}

/// The signal from the terminal that has stopped the group's leader. Its exit is left to be reaped.
fn stopped_by(leader: Pid) -> Option<Signal> {
    use rustix::process::{WaitId, WaitIdOptions, waitid};
    let leader = WaitId::Pid(rustix::process::Pid::from_raw(leader.as_raw())?);
    let status = waitid(leader, WaitIdOptions::STOPPED | WaitIdOptions::NOHANG).ok()??;
    let signal = Signal::try_from(status.stopping_signal()?).ok()?;
    (signal != Signal::SIGSTOP).then_some(signal)
}
