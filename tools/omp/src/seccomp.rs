// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Keeps the preload's system calls away from a program's seccomp filter.
//!
//! A filter may kill the process for any call that its author did not expect, and it cannot be
//! read. So under a filter the preload only passes calls on. The exception is a filter that the
//! process shares with `corralctl run`.

use crate::process::Process;
use corral::{omp, sys::preserve_errno};
use libc::{c_int, c_long};
use std::{
    env,
    sync::atomic::{AtomicU8, Ordering::SeqCst},
};

/// The state only ever rises.
static STATE: AtomicU8 = AtomicU8::new(UNKNOWN);
const UNKNOWN: u8 = 0;
const UNFILTERED: u8 = 1;
const SHARED_FILTER: u8 = 2;
const OWN_FILTER: u8 = 3;

/// Call this early: later the program may forbid itself to open files.
pub(crate) fn initialise() {
    state();
}

/// Reads the state at first use, since another library's constructor can run before the preload's.
fn state() -> u8 {
    if STATE.load(SeqCst) == UNKNOWN {
        STATE.fetch_max(preserve_errno(read_state), SeqCst);
    }
    STATE.load(SeqCst)
}

#[cold]
fn read_state() -> u8 {
    let launcher_filters = || env::var(omp::SECCOMP_FILTERS).ok()?.parse().ok();
    match omp::seccomp_filters("/proc/self/status") {
        0 => UNFILTERED,
        filters if Some(filters) <= launcher_filters() => SHARED_FILTER,
        _ => OWN_FILTER,
    }
}

/// Whether the process is known to have a filter of its own. This makes no system call.
#[inline]
pub(crate) fn has_own_filter() -> bool {
    STATE.load(SeqCst) == OWN_FILTER
}

/// Whether the calling thread may make the preload's system calls.
pub(crate) fn allows_calls() -> bool {
    // A program can install a filter without the C library.
    // SAFETY: This request has no arguments.
    let is_filtered = || unsafe { libc::syscall(libc::SYS_prctl, libc::PR_GET_SECCOMP) } != 0;
    if state() == UNFILTERED && preserve_errno(is_filtered) {
        STATE.store(OWN_FILTER, SeqCst);
        Process::become_rigid(false);
    }
    !has_own_filter()
}

/// Whether the calling thread may open the device. Only `/proc` shows a filter on top of others.
pub(crate) fn allows_opening() -> bool {
    if state() == SHARED_FILTER {
        STATE.fetch_max(read_state(), SeqCst);
    }
    allows_calls()
}

/// Whether the calling thread has no filter at all.
pub(crate) fn is_unfiltered() -> bool {
    allows_calls() && state() == UNFILTERED
}

/// Turns the preload off if the system call `number`, with this first argument, installs a filter.
/// `PR_SET_NO_NEW_PRIVS` counts, for the programs that go on to do that in assembly.
pub(crate) fn before_call(number: c_long, request: c_int) {
    let is_filter = match number {
        libc::SYS_prctl => matches!(request, libc::PR_SET_SECCOMP | libc::PR_SET_NO_NEW_PRIVS),
        libc::SYS_seccomp => matches!(
            request as u32,
            libc::SECCOMP_SET_MODE_STRICT | libc::SECCOMP_SET_MODE_FILTER
        ),
        _ => false,
    };
    if is_filter && !has_own_filter() {
        let may_call = Process::current().is_some() && allows_calls();
        STATE.store(OWN_FILTER, SeqCst);
        preserve_errno(|| Process::become_rigid(may_call));
    }
}
