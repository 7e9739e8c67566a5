// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The shared memory, made safe against `fork`.

use crate::sys::{check, map, READ_WRITE};
use std::{
    io,
    os::fd::{AsRawFd, BorrowedFd},
    ptr::NonNull,
    sync::atomic::{AtomicPtr, Ordering},
};

/// A shared mapping that a forked child knows it does not have.
///
/// The kernel leaves the page out of a child. Its address is therefore kept in memory that the
/// kernel wipes in a child, which unlike `pthread_atfork` also covers `_Fork` and `clone`.
///
/// # Invariants
///
/// `anchor` is a private mapping that holds one pointer: null, or to `len` mapped bytes.
#[derive(Debug)]
pub(crate) struct Mapping {
    anchor: NonNull<*mut u8>,
    len: usize,
}

// SAFETY: Mappings belong to the process, not to a thread.
unsafe impl Send for Mapping {}
// SAFETY: The anchor is not written after `new`.
unsafe impl Sync for Mapping {}

const ANCHOR_BYTES: usize = size_of::<*mut u8>();

/// Stores `value` in `place`, never to be freed, if that still holds `expected`. Otherwise drops
/// it.
///
/// It takes no lock and does not use the heap: the caller may be an allocator or a signal handler.
pub(crate) fn publish<T>(place: &AtomicPtr<T>, expected: *mut T, value: T) -> io::Result<()> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    let new = map(size_of::<T>(), flags, -1)?.cast::<T>().as_ptr();
    // SAFETY: The mapping is new, large enough, and aligned to a page.
    unsafe { new.write(value) };
    let exchanged = place.compare_exchange(expected, new, Ordering::AcqRel, Ordering::Acquire);
    if exchanged.is_err() {
        // SAFETY: No other thread has seen the mapping.
        unsafe {
            new.drop_in_place();
            libc::munmap(new.cast(), size_of::<T>());
        }
    }
    Ok(())
}

impl Mapping {
    /// Maps at least `len` bytes of `fd`.
    pub(crate) fn new(fd: BorrowedFd<'_>, len: usize) -> io::Result<Self> {
        let anchor = map(ANCHOR_BYTES, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1)?;
        // INVARIANT: Anonymous memory starts as zeroes.
        let mapping = Self {
            anchor: anchor.cast(),
            len,
        };
        // SAFETY: The advice concerns only the mapping made above.
        check(unsafe { libc::madvise(anchor.as_ptr(), ANCHOR_BYTES, libc::MADV_WIPEONFORK) })?;
        let shared = map(len, libc::MAP_SHARED, fd.as_raw_fd())?;
        // SAFETY: The anchor is writable and not shared yet.
        unsafe { mapping.anchor.write(shared.as_ptr().cast()) };
        Ok(mapping)
    }

    /// Replaces the shared memory with private zeroes, so that the kernel frees a page whose
    /// descriptor is closed.
    pub(crate) fn unshare(&self) {
        if let Some(start) = self.start() {
            let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            // SAFETY: The range is this mapping's, stays mapped, and is accessed only atomically.
            unsafe { libc::mmap(start.as_ptr().cast(), self.len, READ_WRITE, flags, -1, 0) };
        }
    }

    /// The start of the shared memory, or `None` in a forked child.
    #[inline]
    pub(crate) fn start(&self) -> Option<NonNull<u8>> {
        // SAFETY: The anchor is mapped. The read is volatile because `fork` changes the value.
        NonNull::new(unsafe { self.anchor.read_volatile() })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if let Some(start) = self.start() {
            // SAFETY: The range is this mapping's, and every borrow of it has ended.
            unsafe { libc::munmap(start.as_ptr().cast(), self.len) };
        }
        // SAFETY: The anchor is this mapping's and is not used again.
        unsafe { libc::munmap(self.anchor.as_ptr().cast(), ANCHOR_BYTES) };
    }
}
