// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Counts the chunks or the runs of one site while it is probed.

use super::reading::Reading;
use crate::{parking::Host, process::Process, region_times::Site, seccomp};
use std::{
    ptr,
    sync::{
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
        Mutex,
    },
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
    /// The totals of its whole runs. A master never waits for the lock, which a fork may leave held.
    runs: Mutex<Reading>,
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

    /// Calls `run`, which runs the probed site, and counts it unless the cores change meanwhile.
    #[cold]
    pub(crate) fn time_run<T>(&self, process: &Process, run: impl FnOnce() -> T) -> T {
        let read = || {
            // Reading the CPU time is a system call, which a filter may forbid.
            seccomp::allows_calls().then_some(())?;
            let device = process.device();
            let times = Reading {
                parallel_ns: device.now().as_nanos() as u64,
                cpu_ns: device.cpu_time().as_nanos() as u64,
                ..Reading::default()
            };
            Some((times, process.allocation()))
        };
        let before = read();
        let result = run();
        if let Some(((start, cores), (end, cores_at_end))) = before.zip(read()) {
            if let (true, Ok(mut runs)) = (cores == cores_at_end, self.runs.try_lock()) {
                let one = Reading {
                    work: 1,
                    steps: 1,
                    ..end - start
                };
                *runs = runs.combine(one, u64::saturating_add);
            }
        }
        result
    }

    /// The time and the CPU time of the runs that were counted, and their number.
    pub(super) fn runs(&self) -> Reading {
        self.runs.lock().map(|runs| *runs).unwrap_or_default()
    }

    /// The extent of all chunks, and their number.
    pub(super) fn totals(&self) -> (u64, u64) {
        self.stripes.iter().fold((0, 0), |(work, chunks), stripe| {
            let work = u64::wrapping_add(work, stripe.work.load(Relaxed));
            (work, chunks + stripe.chunks.load(Relaxed))
        })
    }
}
