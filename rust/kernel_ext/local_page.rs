// SPDX-License-Identifier: GPL-2.0

//! Pages of the caller's NUMA node, and loops that move their lines through the caches.

use crate::bindings;
use core::ptr::NonNull;
use kernel::{page::PAGE_SIZE, prelude::*};

/// A cache line.
type Line = [u64; 8];

const LINES: usize = PAGE_SIZE / size_of::<Line>();

/// The bytes that can be allocated without swapping, on all nodes together. It is an estimate.
pub fn available_bytes() -> u64 {
    // SAFETY: It has no preconditions.
    let pages = unsafe { bindings::shim_available_pages() };
    pages as u64 * PAGE_SIZE as u64
}

/// A page from the node that is nearest to the CPU which allocated it.
///
/// # Invariants
///
/// We own the page, and all of it is initialised.
pub struct LocalPage(NonNull<Line>);

impl LocalPage {
    /// Reclaims on that node if need be, but takes no other node's page and kills nothing.
    pub fn new() -> Result<Self> {
        // SAFETY: It has no preconditions beyond a context that may sleep.
        let page = unsafe { bindings::shim_alloc_local_page() };
        // INVARIANT: The new page is ours, and zeroed.
        Ok(Self(NonNull::new(page.cast()).ok_or(ENOMEM)?))
    }

    /// Reads a word of each cache line.
    pub fn read_lines(&self) {
        for line in 0..LINES {
            // SAFETY: The word is aligned, initialised and within our page.
            unsafe { self.0.add(line).cast::<u64>().read_volatile() };
        }
    }

    /// Writes a word of each cache line. The processor must read the rest, and write it all back.
    pub fn modify_lines(&mut self) {
        for line in 0..LINES {
            // SAFETY: The word is aligned and within our page, which is borrowed exclusively.
            unsafe { self.0.add(line).cast::<u64>().write_volatile(u64::MAX) };
        }
    }
}

impl Drop for LocalPage {
    fn drop(&mut self) {
        // SAFETY: We own the page, and do not use it again.
        unsafe { bindings::shim_free_local_page(self.0.as_ptr().cast()) };
    }
}
