// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Leaves cores to the tasks that Corral does not manage.

use crate::{CpuSet, Fixed, View};

/// The load is averaged over at least this long.
const SPAN_NS: u64 = 250_000_000;

/// A thread that shares its core with a borrower gets half of it or less, and needs all of it.
const ROUNDING: Fixed = Fixed::ratio(3, 4);

#[derive(Default)]
pub(super) struct Unmanaged {
    busy_ns: u64,
    span_ns: u64,
    /// The cores that it needs.
    load: u32,
    /// Where it ran for at least a quarter of the last window.
    seen_on: CpuSet,
    held: CpuSet,
}

impl Unmanaged {
    pub(super) fn observe(&mut self, view: &View) {
        if !view.window_ends {
            return;
        }
        self.seen_on = CpuSet::EMPTY;
        for &(cpu, ns) in &view.unmanaged_ns {
            self.busy_ns = self.busy_ns.saturating_add(ns.min(view.window_ns));
            if ns >= view.window_ns / 4 {
                self.seen_on.insert(cpu);
            }
        }
        self.span_ns = self.span_ns.saturating_add(view.window_ns);
        if self.span_ns >= SPAN_NS {
            self.load = (Fixed::ratio(self.busy_ns, self.span_ns) + ROUNDING).floor();
            (self.busy_ns, self.span_ns) = (0, 0);
        }
    }

    /// Takes its cores out of `free`: where it runs if possible, since it may be pinned there.
    pub(super) fn reserve(&mut self, free: &mut CpuSet) {
        let before = core::mem::take(&mut self.held);
        for choice in [self.seen_on & before, self.seen_on, before, CpuSet::ALL] {
            let missing = self.load.saturating_sub(self.held.count());
            self.held |= (choice & *free).iter().take(missing as usize).collect();
            *free = free.without(self.held);
        }
    }

    pub(super) fn held(&self) -> u32 {
        self.held.count()
    }
}
