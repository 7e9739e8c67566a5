// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Keeps the preload's system calls away from a program's seccomp filter.
//!
//! A filter may kill the process for any call that its author did not expect, and it cannot be
//! read. So under a filter the preload only passes calls on. The exception is a filter that the
//! process shares with `corralctl run` or with the first process of its container.

use crate::{loader, process::Process};
use corral::{omp, unnoticed};
use libc::{c_int, c_ulong};
use std::{
    env,
    ffi::c_void,
    mem, ptr,
    sync::atomic::{AtomicPtr, AtomicU8, Ordering::SeqCst},
};

/// The state only ever rises.
static STATE: AtomicU8 = AtomicU8::new(UNKNOWN);
const UNKNOWN: u8 = 0;
const UNFILTERED: u8 = 1;
const SHARED_FILTER: u8 = 2;
const OWN_FILTER: u8 = 3;

/// Null, or the `prctl` that the program would call without the preload.
static NEXT_PRCTL: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

#[used]
#[link_section = ".init_array"]
static CONSTRUCTOR: extern "C" fn() = initialise;

/// Later the program may forbid itself to open files, and `dlsym` could wait for a constructor.
extern "C" fn initialise() {
    unnoticed(|| {
        state();
        if let Some(next) = loader::next_global(c"prctl") {
            NEXT_PRCTL.store(next.as_ptr(), SeqCst);
        }
    });
}

/// Another library's constructor can come before the preload's.
fn state() -> u8 {
    if STATE.load(SeqCst) == UNKNOWN {
        STATE.fetch_max(unnoticed(inherited_state), SeqCst);
    }
    STATE.load(SeqCst)
}

#[cold]
fn inherited_state() -> u8 {
    let launcher_filters = || env::var(omp::SECCOMP_FILTERS).ok()?.parse().ok();
    match omp::seccomp_filters("/proc/self/status") {
        0 => UNFILTERED,
        filters if Some(filters) <= launcher_filters() => SHARED_FILTER,
        filters if filters <= omp::seccomp_filters("/proc/1/status") => SHARED_FILTER,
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
    // A program can install a filter without the C library's `prctl`.
    // SAFETY: This request has no arguments.
    let is_filtered = || unsafe { libc::syscall(libc::SYS_prctl, libc::PR_GET_SECCOMP) } != 0;
    if state() == UNFILTERED && unnoticed(is_filtered) {
        STATE.store(OWN_FILTER, SeqCst);
        Process::withdraw(false);
    }
    !has_own_filter()
}

/// Whether the calling thread has no filter at all.
pub(crate) fn is_unfiltered() -> bool {
    allows_calls() && state() == UNFILTERED
}

/// Steps aside before a filter is installed. `PR_SET_NO_NEW_PRIVS` comes before one in nearly
/// every program, also in those that go on to use `seccomp(2)`.
///
/// # Safety
///
/// As for the C library's function. Like that, it takes four arguments however many there are.
#[no_mangle]
unsafe extern "C" fn prctl(
    option: c_int,
    second: c_ulong,
    third: c_ulong,
    fourth: c_ulong,
    fifth: c_ulong,
) -> c_int {
    if matches!(option, libc::PR_SET_SECCOMP | libc::PR_SET_NO_NEW_PRIVS) && !has_own_filter() {
        let may_call = Process::current().is_some() && allows_calls();
        STATE.store(OWN_FILTER, SeqCst);
        unnoticed(|| Process::withdraw(may_call));
    }
    type Prctl = unsafe extern "C" fn(c_int, ...) -> c_int;
    // SAFETY: The pointer is null or a `prctl`, and this is the call that the program makes.
    unsafe {
        match mem::transmute::<*mut c_void, Option<Prctl>>(NEXT_PRCTL.load(SeqCst)) {
            Some(next) => next(option, second, third, fourth, fifth),
            None => libc::syscall(libc::SYS_prctl, option, second, third, fourth, fifth) as c_int,
        }
    }
}
