// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Compares threads by the settings that Linux has for them, so that no policy overrules those.
//!
//! Linux compares two threads in the deepest cgroup that holds both, by the weights of its two
//! children that lead to them. Where those are equal, `cpu.idle`, `SCHED_IDLE` or a nice value
//! further down still says which work its owner holds less important.

use core::{cmp::Reverse, iter};
use corral_policy::{Fixed, List, Priority, Result, SchedClass, View};

/// How important a thread is among all those below one cgroup. Earlier fields count first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// That of the child of the cgroup that holds the thread, or is the thread.
    weight: u32,
    /// Nothing between the cgroup and the thread is marked idle.
    is_foreground: bool,
    nice: Reverse<i8>,
}

/// The competitors below one cgroup.
#[derive(Clone, Copy, Default)]
struct Below {
    threads: u32,
    lowest_and_highest: Option<(Rank, Rank)>,
}

/// A set of threads that compete for CPU time. Real-time threads take no part: they always win.
pub struct Competitors<'a> {
    view: &'a View,
    /// For each of [`View::cgroups`], and last for the root.
    below: List<Below>,
}

/// The rank of a thread in each of its cgroups, with the index of that in [`Competitors::below`].
fn ranks(view: &View, priority: Priority) -> impl Iterator<Item = (usize, Rank)> + '_ {
    let mut rank = Rank {
        weight: priority.load_weight(),
        is_foreground: priority.class != SchedClass::Idle,
        nice: Reverse(priority.nice),
    };
    let mut cgroups = view.cgroups_of(priority);
    let mut has_ended = priority.class == SchedClass::RealTime;
    iter::from_fn(move || {
        if has_ended {
            return None;
        }
        let inside = rank;
        let Some((index, cgroup)) = cgroups.next() else {
            has_ended = true;
            return Some((view.cgroups.len(), inside));
        };
        rank.weight = cgroup.load_weight();
        rank.is_foreground &= !cgroup.is_idle;
        Some((index, inside))
    })
}

impl<'a> Competitors<'a> {
    /// An empty set.
    pub fn new(view: &'a View) -> Result<Self> {
        let below = iter::repeat_n(Below::default(), view.cgroups.len().saturating_add(1));
        let below = List::collect(below)?;
        Ok(Self { view, below })
    }

    /// Adds a thread that has `priority`.
    pub fn add(&mut self, priority: Priority) {
        for (index, rank) in ranks(self.view, priority) {
            if let Some(below) = self.below.get_mut(index) {
                let (lowest, highest) = below.lowest_and_highest.unwrap_or((rank, rank));
                below.lowest_and_highest = Some((lowest.min(rank), highest.max(rank)));
                below.threads = below.threads.saturating_add(1);
            }
        }
    }

    fn range(&self, index: usize) -> Option<(Rank, Rank)> {
        self.below.get(index)?.lowest_and_highest
    }

    /// Whether one of them is more important than a thread with `priority`.
    pub fn outrank(&self, priority: Priority) -> bool {
        ranks(self.view, priority)
            .any(|(index, rank)| self.range(index).is_some_and(|(_, highest)| highest > rank))
    }

    /// Whether one of them is less important than a thread with `priority`.
    pub fn are_outranked_by(&self, priority: Priority) -> bool {
        ranks(self.view, priority)
            .any(|(index, rank)| self.range(index).is_some_and(|(lowest, _)| lowest < rank))
    }

    /// How many of them are below the cgroup that has `index` in [`View::cgroups`]. The index after
    /// the last stands for the root.
    pub fn threads_below(&self, index: usize) -> u32 {
        self.below.get(index).map_or(0, |below| below.threads)
    }

    /// Whether they outnumber a quota that a thread with `priority` is under.
    pub fn exhaust_quota_of(&self, priority: Priority) -> bool {
        let mut quotas = self.view.quotas_of(priority);
        quotas.any(|(index, quota)| Fixed::whole(self.threads_below(index)) > quota)
    }

    /// Whether a thread with `priority` gets less than an even part of a crowded machine.
    pub fn hold_back(&self, priority: Priority) -> bool {
        self.outrank(priority) || self.exhaust_quota_of(priority)
    }
}
