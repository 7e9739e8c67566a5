// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Leaves cores to the tasks that Corral does not manage.

use super::claim::{total_wanted, Claim};
use corral_algorithms::competitors::Competitors;
use corral_policy::{find, CpuSet, Fixed, List, Priority, Result, SchedClass, View};

/// The load is averaged over at least this long.
const SPAN_NS: u64 = 250_000_000;
/// It counts with the lowest of this many spans, so that a short command moves no borrower.
const SPANS: usize = 4;
/// A core is set aside for three quarters of a runnable thread, and kept down to half of one.
const ROUNDING_UP: Fixed = Fixed::ratio(1, 4);
const ROUNDING_DOWN: Fixed = Fixed::ratio(1, 2);
/// Less than this many runnable threads is the background of any machine.
const MIN_SUSTAINED: Fixed = Fixed::ratio(1, 20);

/// The smoothed load of unmanaged tasks, and the CPUs that are left to them.
#[derive(Default)]
pub(super) struct Unmanaged {
    runnable_ns: u64,
    span_ns: u64,
    /// The runnable threads in the last spans, oldest first.
    history: [Fixed; SPANS],
    /// The cores that it needs.
    load: u32,
    /// Where any of it was runnable for at least a quarter of the last window.
    pub(super) busy: CpuSet,
    /// Where tasks that are not niced ran for that long.
    seen_on: CpuSet,
    held: CpuSet,
    /// How many CPUs it kept busy in the last window, apart from those.
    pub(super) scattered: Fixed,
    /// Where it is given no core, though it needs one, because a borrower would be left too few.
    crowded: CpuSet,
    /// The settings of what was busy in the last window, and is outranked by a borrower.
    pub(super) outranked: List<Priority>,
}

impl Unmanaged {
    /// No core is set aside for tasks that one of the `borrowers` outranks, or that a quota throttles.
    pub(super) fn observe(&mut self, view: &View, borrowers: &Competitors<'_>) -> Result {
        if !view.window_ends {
            return Ok(());
        }
        let is_long = |ns| ns >= view.window_ns / 4;
        let seen = view.unmanaged_ns.iter().filter(|&&(_, ns)| is_long(ns));
        self.seen_on = seen.map(|&(cpu, _)| cpu).collect();
        let elsewhere = view
            .unmanaged_ns
            .iter()
            .filter(|&&(cpu, _)| !self.held.contains(cpu));
        let elsewhere_ns = elsewhere.fold(0u64, |sum, &(_, ns)| sum.saturating_add(ns));
        self.scattered = Fixed::ratio(elsewhere_ns, view.window_ns);
        (self.busy, self.outranked) = (CpuSet::EMPTY, List::new());
        let mut busy_tasks = Competitors::new(view)?;
        let loads = view.unmanaged.iter();
        for load in loads.filter(|load| is_long(load.runnable_ns)) {
            self.busy.insert(load.cpu);
            let priority = load.priority.unwrap_or_default();
            busy_tasks.add(priority);
            if borrowers.outrank(priority) {
                self.outranked.push(priority)?;
            }
        }
        for load in &view.unmanaged {
            let priority = load.priority.unwrap_or_default();
            if borrowers.outrank(priority) || busy_tasks.exhaust_quota_of(priority) {
                continue;
            }
            let ns = match load.priority {
                Some(_) => load.runnable_ns,
                // For processes that have ended, only this says that they were not niced.
                None => find(&view.unmanaged_ns, load.cpu).copied().unwrap_or(0),
            };
            self.runnable_ns = self.runnable_ns.saturating_add(ns);
        }
        self.span_ns = self.span_ns.saturating_add(view.window_ns);
        if self.span_ns >= SPAN_NS {
            let [_, second, third, fourth] = self.history;
            let newest = Fixed::ratio(self.runnable_ns, self.span_ns);
            self.history = [second, third, fourth, newest];
            let threads = self.history.into_iter().min().unwrap_or_default();
            self.load = (self.load.min((threads + ROUNDING_DOWN).floor()))
                .max((threads + ROUNDING_UP).floor());
            (self.runnable_ns, self.span_ns) = (0, 0);
        }
        Ok(())
    }

    /// Takes its cores out of `free`: where it runs if possible, since it may be pinned there.
    ///
    /// These tasks have no right to come before a malleable application. So if they would leave one
    /// less than half of its free cores, and too few, Linux arbitrates on those.
    pub(super) fn reserve(&mut self, free: &mut CpuSet, borrowers: &[Claim<'_>]) {
        let before = core::mem::take(&mut self.held);
        self.crowded = CpuSet::EMPTY;
        if self.load == 0 {
            return;
        }
        for choice in [&(self.seen_on & before), &self.seen_on, &before, free] {
            let missing = self.load.saturating_sub(self.held.count());
            let available = (*choice & *free).without(self.held);
            self.held |= available.iter().take(missing as usize).collect();
        }
        let wanted = total_wanted(borrowers);
        for claim in borrowers.iter().filter(|claim| claim.app.is_malleable()) {
            let usable = *free & claim.allowed;
            let left = usable.without(self.held).count();
            if left < wanted && left.saturating_mul(2) < usable.count() {
                self.crowded |= self.held & usable;
                self.held = self.held.without(usable);
            }
        }
        *free = free.without(self.held);
    }

    /// Whether Linux is to arbitrate between this load and the borrower that has `claim`.
    pub(super) fn competes_with(&self, claim: &Claim<'_>) -> bool {
        // The framework has nobody yield to a niced task, but knows nothing of cgroups' weights.
        let is_ordinary = |load: &Priority| load.nice <= 0 && load.class == SchedClass::Normal;
        self.outranked.iter().any(is_ordinary)
            || (claim.app.is_malleable() && self.crowded.overlaps(&claim.allowed))
    }

    /// Whether there has been some load in each of the last spans.
    pub(super) fn is_sustained(&self) -> bool {
        self.history.iter().all(|&threads| threads >= MIN_SUSTAINED)
    }

    pub(super) fn held(&self) -> u32 {
        self.held.count()
    }
}
