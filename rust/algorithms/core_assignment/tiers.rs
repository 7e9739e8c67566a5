// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The kinds of core in order of speed, and how many threads each should hold.

use crate::aid::threads_on_big;
use corral_policy::prelude::*;

/// A kind of core. Any may be absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    /// The fastest cores.
    Big,
    /// Those that are neither big nor slow.
    Small,
    /// Those of [`View::slow_cpus`].
    Slow,
}

impl Tier {
    pub(super) const ALL: [Self; 3] = [Self::Big, Self::Small, Self::Slow];

    /// Its name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Big => "big",
            Self::Small => "small",
            Self::Slow => "slow",
        }
    }

    pub(super) fn of(cpu: Cpu, view: &View) -> Self {
        match (view.big_cpus.contains(cpu), view.slow_cpus.contains(cpu)) {
            (true, _) => Self::Big,
            (_, true) => Self::Slow,
            _ => Self::Small,
        }
    }

    /// The CPUs of this kind.
    pub fn cpus(self, view: &View) -> CpuSet {
        let not_big = view.cpus.without(view.big_cpus);
        match self {
            Self::Big => view.big_cpus,
            Self::Small => not_big.without(view.slow_cpus),
            Self::Slow => not_big & view.slow_cpus,
        }
    }

    /// Its CPUs and those of the slower tiers.
    pub(super) fn and_slower(self, view: &View) -> CpuSet {
        let tiers = Self::ALL.into_iter().filter(|tier| *tier >= self);
        tiers.map(|tier| tier.cpus(view)).collect()
    }

    /// The tiers that have some of `cpus`.
    pub(super) fn within(cpus: &CpuSet, view: &View) -> TierSet {
        let tiers = Self::ALL.into_iter();
        let reached = tiers.filter(|tier| tier.cpus(view).overlaps(cpus));
        TierSet(reached.fold(0, |bits, tier| bits | (1 << tier as u8)))
    }

    /// How many of `threads` belong here, if they share this tier and the slower ones of `cpus`.
    ///
    /// Whole cores fill first, fastest first, and then their siblings. Further threads double up
    /// evenly, beginning with the slowest CPUs, or by the speedup factor of their team.
    pub(super) fn capacity(
        self,
        threads: u32,
        cpus: &CpuSet,
        view: &View,
        team_factor: Option<Fixed>,
    ) -> u32 {
        let own = self.cpus(view) & *cpus;
        let slower = (self.and_slower(view) & *cpus).without(own);
        let all = (own | slower).count();
        // An affinity may name only the second CPUs of its cores.
        let cores = |cpus: CpuSet| {
            let first = cpus.without(view.sibling_cpus);
            first.non_empty().unwrap_or(cpus).count()
        };
        if let (Self::Big, Some(factor)) = (self, team_factor) {
            if threads > all && !own.is_empty() {
                return threads_on_big(threads, cores(own), slower.count(), factor)
                    .max(own.count());
            }
        }
        let rounds = threads.checked_div(all).unwrap_or(0);
        if rounds > 0 {
            let rest = threads.saturating_sub(rounds.saturating_mul(all));
            let doubled = rest.saturating_sub(slower.count());
            return rounds.saturating_mul(own.count()).saturating_add(doubled);
        }
        let on_siblings = threads.saturating_sub(cores(own).saturating_add(cores(slower)));
        let wanted = threads.min(cores(own)).saturating_add(on_siblings);
        wanted.min(own.count())
    }
}

/// The tiers that a thread's affinity lets it use.
#[derive(Clone, Copy, Debug)]
pub struct TierSet(u8);

impl TierSet {
    /// Whether `tier` is one of them.
    pub fn has(self, tier: Tier) -> bool {
        self.0 & (1 << tier as u8) != 0
    }

    /// The fastest of them that is slower than `tier`.
    pub fn below(self, tier: Tier) -> Option<Tier> {
        (Tier::ALL.into_iter()).find(|&other| other > tier && self.has(other))
    }

    /// Whether the thread can be both in `tier` and below it.
    pub fn straddles(self, tier: Tier) -> bool {
        self.has(tier) && self.below(tier).is_some()
    }
}
