// SPDX-License-Identifier: GPL-2.0

//! Every way to cluster the programs of one group and to split its cache between the clusters.

use super::{
    binomial, divisions,
    front::{Front, Layout, Slot, MAX_PROGRAMS},
    Set,
};
use corral_algorithms::contention::{share_bandwidth, share_cache, Tenant};
use corral_policy::{Cache, Fixed, Profile, WayMask};

/// How many layouts `programs` programs have on one cache.
pub(super) fn layouts(programs: u32, ways: u32) -> f64 {
    // Stirling numbers of the second kind, by the number of clusters.
    let mut clusterings = vec![1.0];
    for _ in 0..programs {
        clusterings.push(0.0);
        for clusters in (1..clusterings.len()).rev() {
            clusterings[clusters] *= clusters as f64;
            clusterings[clusters] += clusterings[clusters - 1];
        }
        clusterings[0] = 0.0;
    }
    let with = |clusters: u32| clusterings[clusters as usize] * binomial(ways - 1, clusters - 1);
    (1..=programs).map(with).sum()
}

/// The front of the layouts of `set` on `cache`.
pub(super) fn front(programs: &[&Profile], set: Set, cache: &Cache) -> Front {
    let tenant = |index: usize| Tenant::new(programs[index], 1, cache.all_ways().into());
    let tenants: Vec<_> = members(set).map(tenant).collect();
    let everyone = (1 << tenants.len()) - 1;
    let mut search = Search {
        cache,
        set,
        occupancies: vec![Vec::new(); (cache.ways as usize) << tenants.len()],
        tenants,
        front: Front::default(),
    };
    search.cluster(everyone, 0);
    search.front
}

/// Its own sets count within `tenants`.
struct Search<'a> {
    cache: &'a Cache,
    /// Which of the workload's programs `tenants` are.
    set: Set,
    tenants: Vec<Tenant<&'a Profile>>,
    /// For each cluster and number of ways, what each member holds; empty until it is needed.
    occupancies: Vec<Vec<Fixed>>,
    front: Front,
}

impl Search<'_> {
    /// Tries every layout of `left` over the ways from `first_way` up.
    fn cluster(&mut self, left: Set, first_way: u32) {
        let free = self.cache.ways - first_way;
        self.assign(left, WayMask::span(first_way, free));
        self.score();
        if free == 1 {
            return;
        }
        for (cluster, rest) in divisions(left).filter(|&(_, rest)| rest != 0) {
            for ways in 1..free {
                self.assign(cluster, WayMask::span(first_way, ways));
                self.cluster(rest, first_way + ways);
            }
        }
    }

    fn assign(&mut self, cluster: Set, mask: WayMask) {
        for index in members(cluster) {
            self.tenants[index].allotment = mask.into();
        }
        let key = cluster * self.cache.ways + mask.count() - 1;
        let occupancy = &mut self.occupancies[key as usize];
        if occupancy.is_empty() {
            let mut sharers: Vec<_> = members(cluster).map(|index| self.tenants[index]).collect();
            share_cache(&mut sharers);
            occupancy.extend(sharers.iter().map(|tenant| tenant.occupied_ways));
        }
        for (index, &ways) in members(cluster).zip(&*occupancy) {
            self.tenants[index].occupied_ways = ways;
        }
    }

    fn score(&mut self) {
        share_bandwidth(&mut self.tenants, self.cache.peak_mbps);
        let slowdowns = || self.tenants.iter().map(|tenant| tenant.slowdown);
        let lowest_slowdown = slowdowns().fold(Fixed::MAX, Fixed::min);
        let highest_slowdown = slowdowns().fold(Fixed::ZERO, Fixed::max);
        if self.front.beats(lowest_slowdown, highest_slowdown) {
            return;
        }
        let mut slots = [Slot::default(); MAX_PROGRAMS];
        for (program, tenant) in members(self.set).zip(&self.tenants) {
            slots[program].ways = tenant.allotment.ways;
        }
        self.front.offer(Layout {
            lowest_slowdown,
            highest_slowdown,
            stp: slowdowns().map(|slowdown| Fixed::ONE / slowdown).sum(),
            slots,
        });
    }
}

fn members(mut set: Set) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let first = set.trailing_zeros() as usize;
        set &= set.checked_sub(1)?;
        Some(first)
    })
}
