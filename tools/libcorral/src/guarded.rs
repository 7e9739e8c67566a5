// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Descriptors that a runtime holds in a program that does not know of them.

use std::{
    mem::MaybeUninit,
    os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd},
};

/// Descriptors are moved this high, so that the program's own files get their usual numbers.
const MIN_HIGH_FD: RawFd = 255;

/// Gives a descriptor a high number if one is free.
pub fn move_to_high_fd(low: OwnedFd) -> OwnedFd {
    // SAFETY: This only duplicates a descriptor.
    match unsafe { libc::fcntl(low.as_raw_fd(), libc::F_DUPFD_CLOEXEC, MIN_HIGH_FD) } {
        // SAFETY: The descriptor is new, so nothing else owns it.
        high @ 0.. => unsafe { OwnedFd::from_raw_fd(high) },
        _ => low,
    }
}

/// A value whose descriptor the program may close, and reuse for a file of its own.
#[derive(Debug)]
pub struct Guarded<T> {
    value: T,
    inode: Option<(libc::dev_t, libc::ino_t)>,
}

fn inode_of(file: &impl AsFd) -> Option<(libc::dev_t, libc::ino_t)> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: `status` is valid for writes.
    let found = unsafe { libc::fstat(file.as_fd().as_raw_fd(), status.as_mut_ptr()) } == 0;
    // SAFETY: `fstat` has succeeded, so it has filled `status`.
    let status = found.then(|| unsafe { status.assume_init() })?;
    Some((status.st_dev, status.st_ino))
}

impl<T: AsFd> Guarded<T> {
    /// Remembers which file the descriptor of `value` refers to.
    pub fn new(value: T) -> Self {
        let inode = inode_of(&value);
        Self { value, inode }
    }

    /// The value, if its descriptor still refers to the same file.
    pub fn get(&self) -> Option<&T> {
        (self.inode.is_some() && inode_of(&self.value) == self.inode).then_some(&self.value)
    }

    /// The value, for uses that do not touch its descriptor.
    pub fn unchecked(&self) -> &T {
        &self.value
    }

    /// Closes the descriptor, unless the program has.
    ///
    /// # Safety
    ///
    /// The value must never be dropped.
    pub unsafe fn close(&self) {
        if let Some(value) = self.get() {
            // SAFETY: The descriptor is not closed again, and `get` no longer hands it out.
            unsafe { libc::close(value.as_fd().as_raw_fd()) };
        }
    }
}
