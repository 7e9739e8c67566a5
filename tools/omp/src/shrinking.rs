// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Sizes a team by the thread target when its region starts, so that static loops adapt too.
//!
//! A program can rely on the size of its teams in ways that a preload cannot see, so this is done
//! only on request. Any sign that it does ends shrinking for good.

use crate::{ledger::Site, openmp::Object, parking::Host, process::Process};
use corral::unnoticed;
use std::{
    sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed},
    thread,
    time::Duration,
};

/// libgomp ends the threads that a smaller team leaves over, and makes them again for a larger
/// one. If that happens more often between two looks of the watcher, teams keep their size.
const MOST_REGROWTHS: u32 = 16;

/// The kernel may put off an unprivileged process's notification for this long.
const TARGET_PATIENCE: Duration = Duration::from_millis(100);

static IS_FORBIDDEN: AtomicBool = AtomicBool::new(false);

/// Keeps all later teams of the process, and of its forked children, at their full size.
pub(crate) fn forbid() {
    IS_FORBIDDEN.store(true, Relaxed);
}

#[derive(Default)]
pub(crate) struct Shrinker {
    /// The loader's count of objects when they were last searched for thread-private data.
    searched: AtomicU64,
    /// The default size of a team when that was last seen, or 0.
    full: AtomicU32,
    has_waited_in_vain: AtomicBool,
    /// The regions under way that could shrink.
    open: AtomicU32,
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
    shrinker: &'static Shrinker,
}

impl Shrinker {
    /// Sizes an outermost region without a clause, whose body is at `code`.
    pub(crate) fn size(
        &'static self,
        process: &'static Process,
        site: &Site,
        code: usize,
        full: u32,
    ) -> Option<Sized> {
        // Parking is better for a long loop, whose team could not grow again.
        let is_left_to_park = site.parks() && !site.is_brief();
        // The program may have reached the library's setter through `dlsym`.
        if ![0, full].contains(&self.full.swap(full, Relaxed)) {
            forbid();
        }
        if full < 2 || is_left_to_park || !self.is_safe(site, code) {
            return None;
        }
        site.note_shrinking();
        self.open.fetch_add(1, Relaxed);
        process.add_threads(full);
        process.raise_claim(full);
        self.await_target(process);
        // A team cannot grow, so one that may last does not follow a probe's cap.
        let target = match site.is_brief() {
            true => process.gate.target(),
            false => process.gate.host.target(),
        };
        let is_calm = self.regrowths.load(Relaxed) <= MOST_REGROWTHS;
        Some(Sized {
            threads: (target < full && is_calm).then_some(target),
            full,
            process,
            shrinker: self,
        })
    }

    /// A process that is new, or has been silent, gets its target only after it has made a claim.
    fn await_target(&self, process: &Process) {
        let link = &process.gate.host;
        let has_target = || link.target() != u32::MAX;
        if !has_target() && !self.has_waited_in_vain.load(Relaxed) {
            let deadline = link.now() + TARGET_PATIENCE;
            while !has_target() && link.now() < deadline {
                unnoticed(|| thread::sleep(TARGET_PATIENCE / 500));
            }
        }
        self.has_waited_in_vain.store(!has_target(), Relaxed);
    }

    fn is_safe(&self, site: &Site, code: usize) -> bool {
        if IS_FORBIDDEN.load(Relaxed) {
            return false;
        }
        let loaded = Object::count();
        if self.searched.load(Relaxed) != loaded || (site.is_single() && !site.shrinks()) {
            // The copies of thread-private data would be lost with the threads.
            let is_at_risk = |object: &Object| object.may_have_threadprivate(code);
            if unnoticed(|| Object::all().iter().any(is_at_risk)) {
                forbid();
            }
            self.searched.store(loaded, Relaxed);
        }
        !IS_FORBIDDEN.load(Relaxed)
    }

    /// Notes the size of an outermost team of more than one.
    pub(crate) fn note_team(&self, threads: u32) {
        if self.pool.swap(threads, Relaxed) < threads {
            self.regrowths.fetch_add(1, Relaxed);
        }
    }

    /// Begins a new count of regrowths, and returns whether a region that could shrink is open.
    pub(crate) fn look(&self) -> bool {
        self.regrowths.store(0, Relaxed);
        self.open.load(Relaxed) != 0
    }
}

impl Drop for Sized {
    fn drop(&mut self) {
        self.shrinker.open.fetch_sub(1, Relaxed);
        self.process.remove_threads(self.full);
    }
}
