// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Keeps the cores that are reserved and lent below a cgroup within its `cpu.max`.

use core::iter;
use corral_algorithms::competitors::Competitors;
use corral_policy::{Fixed, List, Priority, Result, View};

pub(super) struct Quotas<'a> {
    view: &'a View,
    /// For each of [`View::cgroups`], the cores that have been counted against its quota.
    charged: List<u32>,
}

impl<'a> Quotas<'a> {
    pub(super) fn new(view: &'a View) -> Result<Self> {
        let charged = List::collect(iter::repeat_n(0, view.cgroups.len()))?;
        Ok(Self { view, charged })
    }

    /// Charges one core that is lent to a thread with `priority`, if its quotas have room.
    pub(super) fn lend(&mut self, priority: Priority) -> bool {
        self.charge(priority, |_, quota| quota.ceil())
    }

    /// The same for a core that is reserved. `steady` are the rigid threads that keep running.
    pub(super) fn reserve(&mut self, priority: Priority, steady: &Competitors<'_>) -> bool {
        let cpus = self.view.cpus.count();
        self.charge(priority, |index, quota| {
            worth_reserving(quota, steady.threads_below(index), cpus)
        })
    }

    fn charge(&mut self, priority: Priority, limit: impl Fn(usize, Fixed) -> u32) -> bool {
        let is_full = |(index, quota)| self.charged.get(index) >= Some(&limit(index, quota));
        if self.view.quotas_of(priority).any(is_full) {
            return false;
        }
        for (index, _) in self.view.quotas_of(priority) {
            if let Some(charged) = self.charged.get_mut(index) {
                *charged = charged.saturating_add(1);
            }
        }
        true
    }
}

/// The most cores to reserve for `threads` that keep running under `quota`.
///
/// Threads that outnumber their quota are throttled for part of each period, and their cores idle
/// then. So they get the fewest that still let them use up the quota: with `r` cores reserved they
/// run beside `cpus - r` borrowing threads, on `cpus * threads / (threads + cpus - r)` CPUs.
fn worth_reserving(quota: Fixed, threads: u32, cpus: u32) -> u32 {
    let (threads, cpus) = (Fixed::whole(threads), Fixed::whole(cpus));
    if threads <= quota {
        return quota.ceil();
    }
    (threads + cpus - threads * cpus / quota).min(quota).ceil()
}
