// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Keeps a runtime's own system calls from showing in the program.

use std::ffi::c_int;

const PTHREAD_CANCEL_DISABLE: c_int = 1;

extern "C" {
    fn pthread_setcancelstate(state: c_int, previous: *mut c_int) -> c_int;
}

/// Runs `work` without changing `errno` and without adding a cancellation point.
pub fn unnoticed<T>(work: impl FnOnce() -> T) -> T {
    let mut cancel_state = 0;
    // SAFETY: Each thread has a valid `errno`, and `cancel_state` is valid for writes.
    let errno = unsafe {
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut cancel_state);
        *libc::__errno_location()
    };
    let result = work();
    // SAFETY: As above.
    unsafe {
        *libc::__errno_location() = errno;
        pthread_setcancelstate(cancel_state, &mut cancel_state);
    }
    result
}
