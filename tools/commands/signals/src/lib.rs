// SPDX-License-Identifier: GPL-2.0

//! Turns the signals that end a program into an error, so that it can tidy up.
//!
//! A signal that the program was started with ignored stays ignored. That is how `nohup` works,
//! and a handler would undo it for the program's children too. `SIGINT` is the exception: a shell
//! ignores it for every command that a script starts with `&`, and `kill -INT` should stop those.

use anyhow::{ensure, Result};
use libc::c_int;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use std::{
    mem,
    os::unix::net::UnixStream,
    ptr,
    sync::{
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
        Arc,
    },
};

const TERMINATING_SIGNALS: [c_int; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];

/// Those of `signals` that may be given a handler.
pub fn catchable(signals: &[c_int]) -> impl Iterator<Item = c_int> + '_ {
    let may_catch = |&signal: &c_int| signal == SIGINT || !is_ignored(signal);
    signals.iter().copied().filter(may_catch)
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: All zeroes is a valid `sigaction`: the default action, with no flags or restorer.
    let mut action: libc::sigaction = unsafe { mem::zeroed() };
    // SAFETY: With a null new action the call only writes to `action`, which outlives it.
    unsafe { libc::sigaction(signal, ptr::null(), &mut action) };
    action.sa_sigaction == libc::SIG_IGN
}

/// Makes this process and its future children ignore `signal`.
pub fn ignore(signal: c_int) {
    // SAFETY: This installs no handler, so no code runs in a signal's context.
    unsafe { libc::signal(signal, libc::SIG_IGN) };
}

/// Undoes an inherited ignoring of `SIGCHLD`, with which the kernel discards how children end.
pub fn keep_child_statuses() {
    // SAFETY: This installs no handler, so no code runs in a signal's context.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

/// Writes a byte to `socket` whenever `signal` arrives, for a loop that waits in `poll`.
pub fn notify(signal: c_int, socket: &UnixStream) -> Result<()> {
    signal_hook::low_level::pipe::register(signal, socket.try_clone()?)?;
    Ok(())
}

/// For a server: the socket becomes readable at the first `SIGINT` or `SIGTERM`, and a second one
/// ends the process at once with status 1.
pub fn shutdown_requests() -> Result<UnixStream> {
    let (reader, writer) = UnixStream::pair()?;
    let is_repeated = Arc::new(AtomicBool::new(false));
    for signal in catchable(&[SIGINT, SIGTERM]) {
        signal_hook::flag::register_conditional_shutdown(signal, 1, is_repeated.clone())?;
        signal_hook::flag::register(signal, is_repeated.clone())?;
        notify(signal, &writer)?;
    }
    Ok(reader)
}

/// The number of the last terminating signal that has arrived, or 0.
#[derive(Clone)]
pub struct Interruption(Arc<AtomicUsize>);

impl Interruption {
    /// From now on, Ctrl-C and its like no longer end this process.
    pub fn catch() -> Result<Self> {
        Self::catch_each(catchable(&TERMINATING_SIGNALS))
    }

    /// For a program that only passes signals on to its children, which must keep ignoring even
    /// `SIGINT`. Each signal also writes to `socket`, as with [`notify`].
    pub fn catch_and_notify(socket: &UnixStream) -> Result<Self> {
        let mut signals = Vec::from(TERMINATING_SIGNALS);
        signals.retain(|&signal| !is_ignored(signal));
        let interruption = Self::catch_each(signals.iter().copied())?;
        for signal in signals {
            notify(signal, socket)?;
        }
        Ok(interruption)
    }

    fn catch_each(signals: impl Iterator<Item = c_int>) -> Result<Self> {
        let last = Arc::new(AtomicUsize::new(0));
        for signal in signals {
            signal_hook::flag::register_usize(signal, last.clone(), signal as usize)?;
        }
        Ok(Self(last))
    }

    pub fn has_come(&self) -> bool {
        self.0.load(Relaxed) != 0
    }

    pub fn check(&self) -> Result<()> {
        ensure!(!self.has_come(), "interrupted");
        Ok(())
    }

    /// Returns the last signal and forgets it, for a caller that passes signals on.
    pub fn take(&self) -> Option<c_int> {
        let signal = self.0.swap(0, Relaxed);
        (signal != 0).then_some(signal as c_int)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use signal_hook::low_level::raise;

    #[test]
    fn an_ignored_signal_stays_ignored_and_another_is_caught() {
        ignore(SIGHUP);
        let interruption = Interruption::catch().unwrap();
        raise(SIGHUP).unwrap();
        assert!(is_ignored(SIGHUP) && !interruption.has_come());
        raise(SIGTERM).unwrap();
        assert_eq!(interruption.take(), Some(SIGTERM));
        assert_eq!(interruption.take(), None);
    }
}
