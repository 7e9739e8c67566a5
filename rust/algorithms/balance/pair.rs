// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The four steps that balance contention between two groups.

use super::load::{Demand, Load, Thresholds};
use crate::Class;
use core::{cmp::Reverse, ops};
use corral_policy::{Budget, Fixed, List, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Local,
    Remote,
}

impl Side {
    pub(super) const ALL: [Self; 2] = [Self::Local, Self::Remote];

    pub(super) fn other(self) -> Self {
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

impl<T> Both<T> {
    pub(super) fn from_fn(value: impl Fn(Side) -> T) -> Self {
        Self {
            local: value(Side::Local),
            remote: value(Side::Remote),
        }
    }

    pub(super) fn map<U>(self, convert: impl Fn(T) -> U) -> Both<U> {
        Both {
            local: convert(self.local),
            remote: convert(self.remote),
        }
    }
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
    /// Whether it is held, or may not enter the other group.
    pub(super) stays: bool,
    /// Whether a thread that leaves that group leaves its memory.
    pub(super) leaves_memory: Both<bool>,
    /// Where its threads are.
    pub(super) current: Both<u32>,
    /// Where they are to be.
    pub(super) threads: Both<u32>,
}

impl Job {
    fn is_split(&self) -> bool {
        self.threads.local > 0 && self.threads.remote > 0
    }

    /// A streaming application needs the memory of every node that it is on.
    fn may_be_packed(&self) -> bool {
        let spans_nodes = self.leaves_memory.local || self.leaves_memory.remote;
        self.demand.class != Class::Streaming || !spans_nodes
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
            ..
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

/// Assigns the threads of `jobs` anew. There must be `slots` for all of them.
pub(super) fn balance_groups(
    jobs: &mut List<Job>,
    mut slots: Both<u32>,
    thresholds: &Thresholds,
    budget: &mut Budget,
) -> Result {
    // Step 1: the lists.
    jobs.sort_by_key(Job::order);

    // Packing saves a copy of the shared data, which is of use only where cache is short.
    let is_cache_short = thresholds.is_cache_short(thresholds.loads(jobs));
    let mut loads = thresholds.loads(&[]);
    for job in jobs.iter_mut() {
        job.threads = match job.order().0 {
            Order::Stays => job.threads,
            // Step 2.
            Order::Multithreaded(_)
                if job.is_split() && !(is_cache_short && job.may_be_packed()) =>
            {
                keep(job, slots)
            }
            Order::Multithreaded(_) => pack(job, slots),
            // Step 3.
            Order::Sensitive(_) => assign(job, slots, |side| loads[side].llc),
            Order::Streaming(_) => assign(job, slots, |side| loads[side].bandwidth),
            Order::Light => assign(job, slots, |_| ()),
        };
        loads = loads.with(job);
        slots.local = slots.local.saturating_sub(job.threads.local);
        slots.remote = slots.remote.saturating_sub(job.threads.remote);
    }

    // Step 4.
    if thresholds.is_bandwidth_uneven(loads) {
        while swap_for_bandwidth(thresholds.loads(jobs), jobs).is_some() {
            budget.spend(jobs.len())?;
        }
    }
    Ok(())
}

/// Puts all threads in one group if either has room.
fn pack(job: &Job, slots: Both<u32>) -> Both<u32> {
    let total = job.threads.total();
    let sides = [job.home(), job.home().other()];
    match sides.into_iter().find(|&side| slots[side] >= total) {
        Some(chosen) => Both::from_fn(|side| if side == chosen { total } else { 0 }),
        None => keep(job, slots),
    }
}

/// Leaves as many threads where they are as there is room for.
fn keep(job: &Job, slots: Both<u32>) -> Both<u32> {
    let total = job.threads.total();
    let local = (job.threads.local.min(slots.local)).max(total.saturating_sub(slots.remote));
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
fn swap_for_bandwidth(loads: Both<Load>, jobs: &mut [Job]) -> Option<()> {
    let heavy = if loads.local.bandwidth > loads.remote.bandwidth {
        Side::Local
    } else {
        Side::Remote
    };
    let gap = loads.bandwidth_gap();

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
