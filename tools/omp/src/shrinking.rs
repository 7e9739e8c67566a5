// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Sizes a team by the thread target when its region starts, so that static loops adapt too.
//!
//! A program can rely on the size of its teams in ways that a preload cannot see, so this is done
//! only on request. Any sign that it does disables shrinking permanently.

mod scan;

use crate::{
    loader::Loader, openmp::Runtime, parking::Host, process::Process, region_times::Site, seccomp,
};
use corral::sys::preserve_errno;
use scan::{ImportScan, Safety};
use std::{
    sync::{
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
        Mutex, PoisonError,
    },
    thread,
    time::Duration,
};

/// libgomp ends the threads that a smaller team leaves over, and makes them again for a larger one.
/// If that happens more often between two samples of the watcher, teams keep their size.
const MAX_REGROWTHS: u32 = 16;

/// The kernel may put off an unprivileged process's notification for this long.
const TARGET_TIMEOUT: Duration = Duration::from_millis(100);

/// Keeps all later teams of the process, and of its forked children, at their full size.
static IS_FORBIDDEN: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
pub(crate) struct Shrinker {
    /// Locked only within [`Loader::lock`].
    scan: Mutex<ImportScan>,
    /// The default size of a team when that was last seen, or 0.
    full_size: AtomicU32,
    has_timed_out: AtomicBool,
    /// The size of the last outermost team of more than one.
    last_size: AtomicU32,
    regrowths: AtomicU32,
}

/// A region that could shrink. The process claims its full size, so that the target can rise.
pub(crate) struct TeamSize {
    /// `None` is the full size.
    pub(crate) threads: Option<u32>,
    full_size: u32,
    process: &'static Process,
}

impl Shrinker {
    /// Sizes an outermost region without a clause, whose body is at `code`.
    pub(crate) fn size(
        &self,
        process: &'static Process,
        site: &Site,
        code: usize,
        runtime: &Runtime,
    ) -> Option<TeamSize> {
        let full_size = runtime.max_threads();
        // Parking is better for a long loop, whose team could not grow again.
        let is_left_to_park = site.parks.get() && !site.is_brief();
        // The program may have reached the library's setter through `dlsym`.
        if ![0, full_size].contains(&self.full_size.swap(full_size, Relaxed)) {
            IS_FORBIDDEN.store(true, Relaxed);
        }
        if full_size < 2
            || is_left_to_park
            || process.is_bound()
            || !self.is_safe(site, code, runtime)
        {
            return None;
        }
        site.shrinks.set();
        process.add_threads(full_size);
        process.raise_claim(full_size);
        self.await_target(process);
        // A team cannot grow, so one that may last does not follow a probe's cap.
        let target = if site.is_brief() {
            process.semaphore.target()
        } else {
            process.device().target()
        };
        let is_stable = self.regrowths.load(Relaxed) <= MAX_REGROWTHS;
        Some(TeamSize {
            threads: (target < full_size && is_stable).then_some(target),
            full_size,
            process,
        })
    }

    /// Waits for a target, which a new or long idle process gets only after it has made a claim.
    fn await_target(&self, process: &Process) {
        let device = process.device();
        let has_target = || device.target() != u32::MAX;
        if !has_target() && !self.has_timed_out.load(Relaxed) {
            let deadline = device.now() + TARGET_TIMEOUT;
            while !has_target() && seccomp::allows_calls() && device.now() < deadline {
                preserve_errno(|| thread::sleep(TARGET_TIMEOUT / 500));
            }
        }
        self.has_timed_out.store(!has_target(), Relaxed);
    }

    fn is_safe(&self, site: &Site, code: usize, runtime: &Runtime) -> bool {
        if IS_FORBIDDEN.load(Relaxed) {
            return false;
        }
        let (is_new, is_dynamic) = (
            site.is_single() && !site.shrinks.get(),
            runtime.is_dynamic(),
        );
        let check = |loader: &Loader| {
            let mut scan = self.scan.lock().unwrap_or_else(PoisonError::into_inner);
            scan.check(loader, code, is_new, is_dynamic)
        };
        match preserve_errno(|| Loader::lock(check)) {
            Safety::Safe => true,
            Safety::SafeOnceRun => site.is_single() && site.runs() != 0,
            Safety::Unsafe => {
                IS_FORBIDDEN.store(true, Relaxed);
                false
            }
        }
    }

    /// Notes the size of an outermost team of more than one.
    pub(crate) fn note_team(&self, threads: u32) {
        if self.last_size.swap(threads, Relaxed) < threads {
            self.regrowths.fetch_add(1, Relaxed);
        }
    }

    /// Begins a new count of regrowths.
    pub(crate) fn reset_regrowths(&self) {
        self.regrowths.store(0, Relaxed);
    }
}

impl Drop for TeamSize {
    fn drop(&mut self) {
        self.process.remove_threads(self.full_size);
    }
}
