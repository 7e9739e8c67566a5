// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The clusters and caps of one cache, and what the model predicts for them.

use core::ops::Deref;
use corral_algorithms::{
    cluster::is_oversubscribed,
    contention::{predict, Tenant},
    partition::Score,
};
use corral_policy::{Allotment, Cache, Fixed, List, Profile, Result, WayMask};

/// Caps are for relieving memory, so they must leave this much of its peak in use. Otherwise they
/// could buy fairness by slowing those who do well.
const MIN_USE_WITH_CAPS: Fixed = Fixed::ratio(95, 100);

/// The threads that one program has on a cache.
#[derive(Clone, Copy)]
pub(super) struct ProgramShare<'a> {
    pub(super) program: usize,
    pub(super) profile: &'a Profile,
    /// Their part of the program's threads.
    pub(super) weight: Fixed,
    /// The cache that they were on before this decision.
    pub(super) origin: usize,
    /// Whether the search may take them to another cache.
    pub(super) movable: bool,
    pub(super) cluster: usize,
}

impl Deref for ProgramShare<'_> {
    type Target = Profile;

    fn deref(&self) -> &Profile {
        self.profile
    }
}

/// What does not change about a cache during a search.
pub(super) struct CacheLimits<'a> {
    pub(super) domain: usize,
    pub(super) cache: &'a Cache,
    /// How many threads it may hold.
    pub(super) slots: u32,
    pub(super) peak_mbps: u32,
    pub(super) has_caps: bool,
}

/// What the search needs to know of an arrangement, or of several together.
#[derive(Clone, Copy)]
pub(super) struct Forecast {
    pub(super) score: Score,
    /// The threads that would be migrated.
    pub(super) moved: u32,
    pub(super) caps: u32,
}

impl Forecast {
    pub(super) const NONE: Self = Self {
        score: Score::NONE,
        moved: 0,
        caps: 0,
    };

    pub(super) fn and(self, other: Self) -> Self {
        Self {
            score: self.score.and(other.score),
            moved: self.moved.saturating_add(other.moved),
            caps: self.caps.saturating_add(other.caps),
        }
    }
}

pub(super) struct Arrangement<'a> {
    pub(super) limits: &'a CacheLimits<'a>,
    pub(super) tenants: List<Tenant<ProgramShare<'a>>>,
    /// The size of each cluster; 0 for a number that is not in use.
    pub(super) ways: [u8; WayMask::LIMIT as usize],
    /// As of the last call of [`Self::predict`].
    pub(super) forecast: Forecast,
}

impl<'a> Arrangement<'a> {
    /// One with no tenants and no clusters.
    pub(super) fn new(limits: &'a CacheLimits<'a>) -> Self {
        Self {
            limits,
            tenants: List::new(),
            ways: Default::default(),
            forecast: Forecast::NONE,
        }
    }

    /// Becomes a copy of `other`, in the memory that it has.
    pub(super) fn copy_from(&mut self, other: &Self) -> Result {
        (self.limits, self.ways, self.forecast) = (other.limits, other.ways, other.forecast);
        self.tenants.clear();
        other
            .tenants
            .iter()
            .try_for_each(|&tenant| self.tenants.push(tenant))
    }

    /// Adds a tenant. Its mask must be equal to those of the others or disjoint from them.
    pub(super) fn admit(
        &mut self,
        mut entry: ProgramShare<'a>,
        threads: u32,
        held: Allotment,
    ) -> Result {
        entry.cluster = held.ways.0.trailing_zeros() as usize;
        if let Some(ways) = self.ways.get_mut(entry.cluster) {
            *ways = held.ways.count() as u8;
        }
        self.tenants.push(Tenant::new(entry, threads, held))
    }

    /// Gives the ways of each cluster that has no tenant to the cluster `receiver`.
    pub(super) fn give_unused_ways(&mut self, receiver: usize) {
        let used = |bits: u32, tenant: &Tenant<ProgramShare<'_>>| {
            bits | WayMask::span(tenant.profile.cluster as u32, 1).0
        };
        let used = WayMask(self.tenants.iter().fold(0, used));
        let mut left = self.limits.cache.ways as u8;
        for (cluster, ways) in (0..).zip(&mut self.ways) {
            *ways = if used.contains(cluster) { *ways } else { 0 };
            left = left.saturating_sub(*ways);
        }
        if let Some(ways) = self.ways.get_mut(receiver) {
            *ways = ways.saturating_add(left);
        }
    }

    pub(super) fn threads(&self) -> u32 {
        (self.tenants.iter().map(|tenant| tenant.threads)).fold(0, u32::saturating_add)
    }

    /// The steps that a prediction costs.
    pub(super) fn steps(&self) -> usize {
        let ways = self.limits.cache.ways as usize;
        self.tenants
            .len()
            .saturating_add(2)
            .saturating_mul(ways.saturating_add(4))
    }

    /// Runs the model. Returns whether the arrangement may be used.
    pub(super) fn predict(&mut self) -> bool {
        let mut masks = [WayMask::default(); WayMask::LIMIT as usize];
        let (mut first, mut clusters) = (0u32, 0u32);
        for (mask, &ways) in masks
            .iter_mut()
            .zip(&self.ways)
            .filter(|(_, &ways)| ways > 0)
        {
            *mask = WayMask::span(first, ways.into());
            (first, clusters) = (
                first.saturating_add(ways.into()),
                clusters.saturating_add(1),
            );
        }
        for tenant in self.tenants.iter_mut() {
            tenant.allotment.ways = masks
                .get(tenant.profile.cluster)
                .copied()
                .unwrap_or_default();
        }
        predict(&mut self.tenants, Some(self.limits.peak_mbps));

        let each = self.tenants.iter().map(|tenant| Forecast {
            score: Score::one(tenant.slowdown, tenant.profile.weight),
            moved: if tenant.profile.origin == self.limits.domain {
                0
            } else {
                tenant.threads
            },
            caps: tenant.allotment.cap_mbps.is_some().into(),
        });
        self.forecast = each.fold(Forecast::NONE, Forecast::and);
        self.is_allowed(clusters)
    }

    fn is_allowed(&self, clusters: u32) -> bool {
        let CacheLimits {
            cache,
            peak_mbps,
            has_caps,
            ..
        } = *self.limits;
        let caps = self.forecast.caps;
        let classes = caps.saturating_add(if clusters > 1 { clusters } else { 0 });
        let traffic = || {
            self.tenants
                .iter()
                .map(|tenant| tenant.bandwidth_mbps)
                .sum::<Fixed>()
        };
        let caps_relieve = || has_caps && traffic() >= Fixed::whole(peak_mbps) * MIN_USE_WITH_CAPS;
        classes <= cache.classes
            && (classes == 0
                || !is_oversubscribed(self.tenants.iter().map(|tenant| tenant.threads), cache))
            && (caps == 0 || caps_relieve())
    }
}
