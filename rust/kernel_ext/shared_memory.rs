// SPDX-License-Identifier: GPL-2.0

//! Memory that the kernel and a process both read and write.

use crate::bindings;
use core::ptr::NonNull;
use kernel::{
    error::to_result,
    mm::virt::{flags, VmaNew},
    page::PAGE_SIZE,
    prelude::*,
    sync::atomic::Atomic,
};

/// Zeroed pages, charged to the cgroup of the task that allocates them. User space can change
/// them at any moment, so they are reached only as atomic words.
///
/// # Invariants
///
/// `start` is a `vmalloc` allocation of `len` bytes, a whole number of pages.
pub struct SharedMemory {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: All access is atomic, and any thread may free the memory.
unsafe impl Send for SharedMemory {}
// SAFETY: As for `Send`.
unsafe impl Sync for SharedMemory {}

impl SharedMemory {
    /// Allocates `pages` pages.
    pub fn new(pages: usize) -> Result<Self> {
        let len = pages.checked_mul(PAGE_SIZE).filter(|&len| len > 0);
        let len = len.ok_or(EINVAL)?;
        // SAFETY: The allocator checks the size.
        let start = unsafe { bindings::shim_vzalloc_account(len) };
        // INVARIANT: Just allocated.
        Ok(Self {
            start: NonNull::new(start.cast()).ok_or(ENOMEM)?,
            len,
        })
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.len
    }

    /// The 32-bit word at `offset`, if that is aligned and inside.
    pub fn u32_at(&self, offset: usize) -> Option<&Atomic<u32>> {
        // SAFETY: The word is aligned and valid while `self` lives, and only accessed atomically.
        Some(unsafe { Atomic::from_ptr(self.word(offset)?) })
    }

    /// The 64-bit word at `offset`, if that is aligned and inside.
    pub fn u64_at(&self, offset: usize) -> Option<&Atomic<u64>> {
        // SAFETY: The word is aligned and valid while `self` lives, and only accessed atomically.
        Some(unsafe { Atomic::from_ptr(self.word(offset)?) })
    }

    fn word<T>(&self, offset: usize) -> Option<*mut T> {
        // `len` is a multiple of the size, so an aligned word that starts inside ends inside.
        let valid = offset < self.len && offset % size_of::<T>() == 0;
        valid.then(|| self.start.as_ptr().wrapping_add(offset).cast())
    }

    /// Fills `vma`, which must be a shared mapping of exactly this size at offset 0. The mapping
    /// keeps the pages alive by itself, and a child of the process does not inherit it.
    pub fn map(&self, vma: &VmaNew) -> Result {
        // SAFETY: The area is valid while it is being set up.
        let offset = unsafe { (*vma.as_ptr()).vm_pgoff };
        if vma.flags() & flags::SHARED == 0 || offset != 0 || vma.end() - vma.start() != self.len {
            return Err(EINVAL);
        }
        vma.try_clear_mayexec()?;
        vma.set_dontcopy();
        vma.set_dontexpand();
        vma.set_mixedmap();
        (0..self.len).step_by(PAGE_SIZE).try_for_each(|offset| {
            // SAFETY: `offset` is inside both the allocation and the area, which is a mixed map.
            to_result(unsafe {
                let page = bindings::vmalloc_to_page(self.start.as_ptr().add(offset).cast());
                bindings::vm_insert_page(vma.as_ptr(), vma.start() + offset, page)
            })
        })
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        // SAFETY: By the invariant. Mappings hold their own references to the pages.
        unsafe { bindings::vfree(self.start.as_ptr().cast()) };
    }
}
