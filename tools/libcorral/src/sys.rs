// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Calls of the C library that Corral's runtimes share. None of them allocates.

use std::{
    ffi::{c_int, c_void, CStr},
    io,
    os::fd::{FromRawFd, OwnedFd, RawFd},
    ptr::{self, NonNull},
    time::Duration,
};

const PTHREAD_CANCEL_DISABLE: c_int = 1;
pub(crate) const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;

extern "C" {
    fn pthread_setcancelstate(state: c_int, previous: *mut c_int) -> c_int;
}

/// Runs `work` with `errno` preserved and cancellation disabled, so that the program cannot
/// observe the system calls that a runtime makes on its threads.
pub fn preserve_errno<T>(work: impl FnOnce() -> T) -> T {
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

/// Turns a negative result and `errno` into an error.
pub fn check(result: c_int) -> io::Result<c_int> {
    if result < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(result)
}

/// Opens a file. `std` would allocate for a long path.
pub fn open(path: &CStr, flags: c_int) -> io::Result<OwnedFd> {
    // SAFETY: The path is a C string.
    let fd = check(unsafe { libc::open(path.as_ptr(), flags, 0o666) })?;
    // SAFETY: The descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

/// Maps `len` writable bytes at a new address.
pub fn map(len: usize, flags: c_int, fd: RawFd) -> io::Result<NonNull<c_void>> {
    let flags = flags & !libc::MAP_FIXED;
    // SAFETY: Without `MAP_FIXED` the kernel chooses the address, so nothing is replaced.
    let address = unsafe { libc::mmap(ptr::null_mut(), len, READ_WRITE, flags, fd, 0) };
    let mapped = NonNull::new(address).filter(|address| address.as_ptr() != libc::MAP_FAILED);
    mapped.ok_or_else(io::Error::last_os_error)
}

/// A request for `poll` to report when `fd` is readable.
pub fn readable(fd: RawFd) -> libc::pollfd {
    libc::pollfd {
        fd,
        events: libc::POLLIN,
        revents: 0,
    }
}

/// `time` as the kernel takes a timeout.
#[inline]
pub fn timespec(time: Duration) -> libc::timespec {
    libc::timespec {
        tv_sec: time.as_secs() as _,
        tv_nsec: time.subsec_nanos().into(),
    }
}

/// Reads a clock through the C library, so that a test can interpose a fake one.
pub fn read_clock(clock: libc::clockid_t) -> Duration {
    let mut time = timespec(Duration::ZERO);
    // SAFETY: `time` is valid for writes.
    preserve_errno(|| unsafe { libc::clock_gettime(clock, &mut time) });
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The monotonic clock.
#[inline]
pub fn now() -> Duration {
    read_clock(libc::CLOCK_MONOTONIC)
}

/// The monotonic clock in nanoseconds.
#[inline]
pub fn now_ns() -> u64 {
    now().as_nanos() as u64
}

/// The monotonic clock as of the last tick, which takes no system call on any machine.
#[inline]
pub fn coarse_now_ns() -> u64 {
    read_clock(libc::CLOCK_MONOTONIC_COARSE).as_nanos() as u64
}
