// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Counts the chunks of one site while it is probed.

use crate::region_times::Site;
use std::{
    ptr,
    sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
};

const STRIPES: usize = 32;

/// Each thread counts in a cache line of its own, since sharing one would slow the measured loop.
#[derive(Default)]
#[repr(align(128))]
struct Stripe {
    work: AtomicU64,
    chunks: AtomicU64,
}

#[derive(Default)]
pub(crate) struct Progress {
    /// The address of the site, or 0.
    probed: AtomicUsize,
    stripes: [Stripe; STRIPES],
}

impl Progress {
    /// Resets the counts, and counts the chunks of `site` from now on.
    pub(super) fn watch(&self, site: Option<&Site>) {
        for stripe in &self.stripes {
            stripe.work.store(0, Relaxed);
            stripe.chunks.store(0, Relaxed);
        }
        let address = site.map_or(0, |site| ptr::from_ref(site) as usize);
        self.probed.store(address, Relaxed);
    }

    #[inline]
    pub(crate) fn watches(&self, site: &Site) -> bool {
        self.probed.load(Relaxed) == ptr::from_ref(site) as usize
    }

    /// Counts a chunk that a thread has been given.
    pub(crate) fn add(&self, thread: u32, extent: u64) {
        let stripe = &self.stripes[thread as usize % STRIPES];
        stripe.work.fetch_add(extent, Relaxed);
        stripe.chunks.fetch_add(1, Relaxed);
    }

    /// The extent of all chunks, and their number.
    pub(super) fn totals(&self) -> (u64, u64) {
        self.stripes.iter().fold((0, 0), |(work, chunks), stripe| {
            let work = u64::wrapping_add(work, stripe.work.load(Relaxed));
            (work, chunks + stripe.chunks.load(Relaxed))
        })
    }
}
