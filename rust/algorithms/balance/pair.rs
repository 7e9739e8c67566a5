// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The four steps that balance contention between two groups.

use super::load::{Demand, Load};
use crate::Class;
use core::{cmp::Reverse, ops};
use corral_policy::{Budget, Fixed, List, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Local,
    Remote,
}

impl Side {
    fn other(self) -> Self {
        match self {
            Self::Local => Self::Remote,
            Self::Remote => Self::Local,
        }
    }
}

/// A `T` for each of the two groups.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Both<T> {
    pub(super) local: T,
    pub(super) remote: T,
}

impl<T> ops::Index<Side> for Both<T> {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        match side {
            Side::Local => &self.local,
            Side::Remote => &self.remote,
        }
    }
}

impl<T> ops::IndexMut<Side> for Both<T> {
    fn index_mut(&mut self, side: Side) -> &mut T {
        match side {
            Side::Local => &mut self.local,
            Side::Remote => &mut self.remote,
        }
    }
}

impl Both<u32> {
    pub(super) fn total(self) -> u32 {
        self.local.saturating_add(self.remote)
    }

    fn shift_one(&mut self, from: Side) {
        self[from] = self[from].saturating_sub(1);
        self[from.other()] = self[from.other()].saturating_add(1);
    }
}

/// An application with threads in either group.
#[derive(Clone, Copy)]
pub(super) struct Job {
    pub(super) program: usize,
    pub(super) demand: Demand,
    /// Whether it is pinned, or was migrated recently.
    pub(super) stays: bool,
    pub(super) threads: Both<u32>,
}

impl Job {
    pub(super) fn is_split(&self) -> bool {
        self.threads.local > 0 && self.threads.remote > 0
    }

    /// Where most of its threads are.
    fn home(&self) -> Side {
        if self.threads.local >= self.threads.remote {
            Side::Local
        } else {
            Side::Remote
        }
    }

    /// Its list, and its place in that list.
    fn order(&self) -> (Order, usize) {
        let Demand {
            class,
            llc,
            bandwidth,
            sensitivity,
        } = self.demand;
        let order = match class {
            _ if self.stays => Order::Stays,
            _ if self.threads.total() > 1 => Order::Multithreaded(Reverse(self.threads.total())),
            Class::Sensitive => Order::Sensitive(Reverse((llc, sensitivity))),
            Class::Streaming => Order::Streaming(Reverse(bandwidth)),
            Class::Light => Order::Light,
        };
        (order, self.program)
    }
}

/// The order in which applications are assigned.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Order {
    Stays,
    Multithreaded(Reverse<u32>),
    Sensitive(Reverse<(u32, Fixed)>),
    Streaming(Reverse<Fixed>),
    Light,
}

/// The aggregate loads of `jobs`.
pub(super) fn loads(jobs: &[Job]) -> Both<Load> {
    jobs.iter().fold(Both::default(), loads_with)
}

fn loads_with(loads: Both<Load>, job: &Job) -> Both<Load> {
    Both {
        local: loads.local.with(&job.demand, job.threads.local),
        remote: loads.remote.with(&job.demand, job.threads.remote),
    }
}

/// Assigns the threads of `jobs` anew. There must be `slots` for all of them.
pub(super) fn balance_groups(
    jobs: &mut List<Job>,
    mut slots: Both<u32>,
    bandwidth_load_threshold: Fixed,
    budget: &mut Budget,
) -> Result {
    // Step 1: the lists.
    jobs.sort_by_key(Job::order);

    let mut loads = Both::<Load>::default();
    for job in jobs.iter_mut() {
        job.threads = match job.order().0 {
            Order::Stays => job.threads,
            // Step 2.
            Order::Multithreaded(_) => pack(job, slots),
            // Step 3.
            Order::Sensitive(_) => assign(job, slots, |side| loads[side].llc),
            Order::Streaming(_) => assign(job, slots, |side| loads[side].bandwidth),
            Order::Light => assign(job, slots, |_| ()),
        };
        loads = loads_with(loads, job);
        slots.local = slots.local.saturating_sub(job.threads.local);
        slots.remote = slots.remote.saturating_sub(job.threads.remote);
    }

    // Step 4.
    if (loads.local.bandwidth - loads.remote.bandwidth).abs() > bandwidth_load_threshold {
        while swap_for_bandwidth(jobs).is_some() {
            budget.spend(jobs.len())?;
        }
    }
    Ok(())
}

/// Puts all threads in one group if either has room. If not, as many as can stay where they are.
fn pack(job: &Job, slots: Both<u32>) -> Both<u32> {
    let total = job.threads.total();
    let sides = [job.home(), job.home().other()];
    let local = match sides.into_iter().find(|&side| slots[side] >= total) {
        Some(Side::Local) => total,
        Some(Side::Remote) => 0,
        None => (job.threads.local.min(slots.local)).max(total.saturating_sub(slots.remote)),
    };
    Both {
        local,
        remote: total.saturating_sub(local),
    }
}

/// Puts a single thread in the group with the lower `load` that has a slot. On a tie it stays.
fn assign<L: Ord>(job: &Job, slots: Both<u32>, load: impl Fn(Side) -> L) -> Both<u32> {
    let open = [job.home(), job.home().other()]
        .into_iter()
        .filter(|&side| slots[side] > 0);
    let mut threads = Both::default();
    threads[open.min_by_key(|&side| load(side)).unwrap_or(job.home())] = 1;
    threads
}

/// Swaps a thread of a multithreaded streaming application in the group with more traffic for a
/// light one, by preference of a multithreaded application, if that narrows the gap.
fn swap_for_bandwidth(jobs: &mut [Job]) -> Option<()> {
    let Both { local, remote } = loads(jobs);
    let heavy = if local.bandwidth > remote.bandwidth {
        Side::Local
    } else {
        Side::Remote
    };
    let gap = (local.bandwidth - remote.bandwidth).abs();

    let movable = |class, side: Side| {
        let all = jobs.iter().enumerate();
        all.filter(move |(_, job)| !job.stays && job.demand.class == class && job.threads[side] > 0)
    };
    let (light, partner) = movable(Class::Light, heavy.other()).next()?;
    let (streaming, _) = movable(Class::Streaming, heavy).find(|(_, job)| {
        let relief = job.demand.bandwidth - partner.demand.bandwidth;
        job.threads.total() > 1 && Fixed::ZERO < relief && relief < gap
    })?;
    jobs.get_mut(streaming)?.threads.shift_one(heavy);
    jobs.get_mut(light)?.threads.shift_one(heavy.other());
    Some(())
}
