// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Sizes a team by the thread target when its region starts, so that static loops adapt too.
//!
//! A program can rely on the size of its teams in ways that a preload cannot see, so this is done
//! only on request. Any sign that it does ends shrinking for good.

mod survey;

use crate::{
    ledger::Site, loader::Loader, openmp::Runtime, parking::Host, process::Process, seccomp,
};
use corral::unnoticed;
use std::{
    sync::{
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
        Mutex, PoisonError,
    },
    thread,
    time::Duration,
};
use survey::{Survey, Verdict};

/// libgomp ends the threads that a smaller team leaves over, and makes them again for a larger
/// one. If that happens more often between two looks of the watcher, teams keep their size.
const MAX_REGROWTHS: u32 = 16;

/// The kernel may put off an unprivileged process's notification for this long.
const TARGET_TIMEOUT: Duration = Duration::from_millis(100);

/// Keeps all later teams of the process, and of its forked children, at their full size.
static IS_FORBIDDEN: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
pub(crate) struct Shrinker {
    /// Locked only within [`Loader::lock`].
    survey: Mutex<Survey>,
    /// The default size of a team when that was last seen, or 0.
    full: AtomicU32,
    has_waited_in_vain: AtomicBool,
    /// The size of the last outermost team of more than one.
    pool: AtomicU32,
    regrowths: AtomicU32,
}

/// A region that could shrink. The process claims its full size, so that the target can rise.
pub(crate) struct Sized {
    /// `None` is the full size.
    pub(crate) threads: Option<u32>,
    full: u32,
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
    ) -> Option<Sized> {
        let full = runtime.max_threads();
        // Parking is better for a long loop, whose team could not grow again.
        let is_left_to_park = site.parks() && !site.is_brief();
        // The program may have reached the library's setter through `dlsym`.
        if ![0, full].contains(&self.full.swap(full, Relaxed)) {
            IS_FORBIDDEN.store(true, Relaxed);
        }
        if full < 2 || is_left_to_park || process.is_bound() || !self.is_safe(site, code, runtime) {
            return None;
        }
        site.note_shrinking();
        process.add_threads(full);
        process.raise_claim(full);
        self.await_target(process);
        // A team cannot grow, so one that may last does not follow a probe's cap.
        let target = match site.is_brief() {
            true => process.gate.target(),
            false => process.gate.host.target(),
        };
        let is_calm = self.regrowths.load(Relaxed) <= MAX_REGROWTHS;
        Some(Sized {
            threads: (target < full && is_calm).then_some(target),
            full,
            process,
        })
    }

    /// A process that is new, or has been silent, gets its target only after it has made a claim.
    fn await_target(&self, process: &Process) {
        let link = &process.gate.host;
        let has_target = || link.target() != u32::MAX;
        if !has_target() && !self.has_waited_in_vain.load(Relaxed) {
            let deadline = link.now() + TARGET_TIMEOUT;
            while !has_target() && seccomp::allows_calls() && link.now() < deadline {
                unnoticed(|| thread::sleep(TARGET_TIMEOUT / 500));
            }
        }
        self.has_waited_in_vain.store(!has_target(), Relaxed);
    }

    fn is_safe(&self, site: &Site, code: usize, runtime: &Runtime) -> bool {
        if IS_FORBIDDEN.load(Relaxed) {
            return false;
        }
        let (is_new, is_dynamic) = (site.is_single() && !site.shrinks(), runtime.is_dynamic());
        let judge = |loader: &Loader| {
            let mut survey = self.survey.lock().unwrap_or_else(PoisonError::into_inner);
            survey.judge(loader, code, is_new, is_dynamic)
        };
        match unnoticed(|| Loader::lock(judge)) {
            Verdict::Safe => true,
            Verdict::SafeOnceRun => site.is_single() && site.runs() != 0,
            Verdict::Unsafe => {
                IS_FORBIDDEN.store(true, Relaxed);
                false
            }
        }
    }

    /// Notes the size of an outermost team of more than one.
    pub(crate) fn note_team(&self, threads: u32) {
        if self.pool.swap(threads, Relaxed) < threads {
            self.regrowths.fetch_add(1, Relaxed);
        }
    }

    /// Begins a new count of regrowths.
    pub(crate) fn look(&self) {
        self.regrowths.store(0, Relaxed);
    }
}

impl Drop for Sized {
    fn drop(&mut self) {
        self.process.remove_threads(self.full);
    }
}
