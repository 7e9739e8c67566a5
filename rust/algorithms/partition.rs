// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A cache divided into clusters, each of which some applications share.

use crate::{contention::Tenant, Class};
use core::{cmp::Reverse, iter};
use corral_policy::{Cache, Fixed, List, Profile, Result, WayMask};

/// An application as one cache sees it.
#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    /// The curves of each of its threads.
    pub profile: &'a Profile,
    /// Its class.
    pub class: Class,
    /// How many of its threads run on this cache.
    pub threads: u32,
}

impl<'a> Member<'a> {
    /// Its slowdown with `ways` to itself.
    pub fn slowdown(&self, ways: u32) -> Fixed {
        self.profile.slowdown.at(ways)
    }

    /// It as an input of the contention model, when it may fill `ways`.
    pub fn tenant(&self, ways: WayMask) -> Tenant<&'a Profile> {
        Tenant::new(self.profile, self.threads, ways.into())
    }
}

/// The clusters of one cache.
#[derive(Debug, Default)]
pub struct Partition {
    /// The size of each cluster.
    pub ways: List<u32>,
    /// For each member, the index of its cluster.
    pub clusters: List<usize>,
}

impl Partition {
    /// One cluster of `ways` for that many `members`.
    pub fn shared(members: usize, ways: u32) -> Result<Self> {
        Ok(Self {
            ways: List::collect([ways])?,
            clusters: List::collect(iter::repeat_n(0, members))?,
        })
    }

    /// The mask of each member, given their `profiles`. Those that lose least from having little
    /// cache get the end of `cache` that devices fill too.
    pub fn masks<'a>(
        &self,
        profiles: impl Iterator<Item = &'a Profile>,
        cache: &Cache,
    ) -> Result<List<WayMask>> {
        let unranked = self.ways.iter().enumerate();
        let mut ranked = List::collect(unranked.map(|(index, &ways)| (Fixed::ZERO, index, ways)))?;
        for (profile, &cluster) in iter::zip(profiles, &self.clusters) {
            if let Some((sensitivity, ..)) = ranked.get_mut(cluster) {
                *sensitivity = profile.slowdown.at(2).max(*sensitivity);
            }
        }
        ranked.sort_by_key(|&(sensitivity, index, _)| (Reverse(sensitivity), index));

        let mut masks = [cache.all_ways(); WayMask::LIMIT as usize];
        let mut used = 0;
        for &(_, index, ways) in &ranked {
            if let Some(mask) = masks.get_mut(index) {
                *mask = cache.span(used, ways);
            }
            used = used.saturating_add(ways);
        }
        let mask = |&cluster: &usize| masks.get(cluster).copied().unwrap_or(cache.all_ways());
        List::collect(self.clusters.iter().map(mask))
    }
}

/// What a set of slowdowns amounts to.
#[derive(Clone, Copy, Debug)]
pub struct Score {
    least: Fixed,
    /// The largest slowdown.
    pub worst: Fixed,
    /// The sum of the reciprocals, or STP.
    pub throughput: Fixed,
}

impl Score {
    /// That of no slowdowns.
    pub const NONE: Self = Self {
        least: Fixed::MAX,
        worst: Fixed::ZERO,
        throughput: Fixed::ZERO,
    };

    /// That of one `slowdown`, which counts for `weight` of an application.
    pub fn one(slowdown: Fixed, weight: Fixed) -> Self {
        Self {
            least: slowdown,
            worst: slowdown,
            throughput: weight / slowdown,
        }
    }

    /// That of `slowdowns`, one for each application.
    pub fn of(slowdowns: impl Iterator<Item = Fixed>) -> Self {
        let each = slowdowns.map(|slowdown| Self::one(slowdown, Fixed::ONE));
        each.fold(Self::NONE, Self::and)
    }

    /// That of the slowdowns of both.
    pub fn and(self, other: Self) -> Self {
        Self {
            least: self.least.min(other.least),
            worst: self.worst.max(other.worst),
            throughput: self.throughput + other.throughput,
        }
    }

    /// The largest slowdown divided by the smallest.
    pub fn unfairness(&self) -> Fixed {
        self.worst / self.least
    }

    /// Whether it is fairer than `other`, or as fair and faster.
    pub fn beats(&self, other: &Self) -> bool {
        (self.unfairness(), other.throughput) < (other.unfairness(), self.throughput)
    }
}
