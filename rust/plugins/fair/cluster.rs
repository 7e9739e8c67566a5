// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The programs that share some ways, and what the model predicts for them.
//!
//! The model is that of [`corral_algorithms::contention`]. Here masks are equal or disjoint, so a
//! cluster can be predicted alone, and one that gains a way goes on from its last prediction.

use super::{
    arithmetic::{over, plus, times},
    problem::Share,
};
use corral_policy::{Fixed, List, Result};

/// A [`Share`] on one cache.
#[derive(Clone, Copy)]
pub(super) struct Tenant<'a> {
    pub(super) share: &'a Share<'a>,
    /// What it costs to bring it to this cache, in moves of one thread within a node.
    moves: u32,
    /// If it may have a cap, its slowdown relative to the others with one; see [`super::memory`].
    pub(super) throttle: Option<Fixed>,
    occupied_ways: Fixed,
    pressure: Fixed,
    /// While memory is not saturated.
    pub(super) slowdown: Fixed,
    pub(super) demand_mbps: Fixed,
}

impl<'a> Tenant<'a> {
    pub(super) fn new(share: &'a Share<'a>, moves: u32) -> Self {
        Self {
            share,
            moves,
            throttle: None,
            occupied_ways: Fixed::ZERO,
            pressure: Fixed::ZERO,
            slowdown: Fixed::ONE,
            demand_mbps: Fixed::ZERO,
        }
    }
}

/// What the search needs to know of some tenants.
#[derive(Clone, Copy)]
pub(super) struct Forecast {
    pub(super) least: Fixed,
    pub(super) worst: Fixed,
    pub(super) throughput: Fixed,
    /// What they would use of memory that never saturates.
    pub(super) demand_mbps: Fixed,
    /// How far they rely on the curves below one way, which no sweep measures: the part of a way
    /// that each lacks, times the misses per way with which its cluster evicts its lines.
    pub(super) crowding: Fixed,
    /// The part of the demand that saturated memory turns away, summed over the sockets.
    pub(super) overload: Fixed,
    pub(super) moves: u32,
    /// For a cluster, its throttles; for more than one, the caps that follow from those.
    pub(super) caps: u32,
}

impl Forecast {
    pub(super) const NONE: Self = Self {
        least: Fixed::MAX,
        worst: Fixed::ZERO,
        throughput: Fixed::ZERO,
        demand_mbps: Fixed::ZERO,
        crowding: Fixed::ZERO,
        overload: Fixed::ZERO,
        moves: 0,
        caps: 0,
    };

    /// That of `tenant` if it is slowed by `slowdown`.
    pub(super) fn of(tenant: &Tenant<'_>, slowdown: Fixed) -> Self {
        Self {
            least: slowdown,
            worst: slowdown,
            throughput: over(tenant.share.weight, slowdown),
            demand_mbps: tenant.demand_mbps,
            moves: tenant.moves,
            caps: tenant.throttle.is_some().into(),
            ..Self::NONE
        }
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self {
            least: self.least.min(other.least),
            worst: self.worst.max(other.worst),
            throughput: plus(self.throughput, other.throughput),
            demand_mbps: plus(self.demand_mbps, other.demand_mbps),
            crowding: plus(self.crowding, other.crowding),
            overload: plus(self.overload, other.overload),
            moves: self.moves.wrapping_add(other.moves),
            caps: self.caps.wrapping_add(other.caps),
        }
    }

    /// The largest slowdown divided by the smallest.
    pub(super) fn unfairness(&self) -> Fixed {
        over(self.worst, self.least)
    }
}

pub(super) struct Cluster<'a> {
    tenants: List<Tenant<'a>>,
    pub(super) threads: u32,
    pub(super) ways: u32,
    /// How many ways the tenants' occupancies add up to. 0 once they are out of date.
    shared_ways: u32,
    /// As of the last [`Self::predict`], while memory is not saturated.
    pub(super) forecast: Forecast,
    /// Whether it may have changed since then.
    pub(super) is_stale: bool,
}

impl<'a> Cluster<'a> {
    /// One with no tenants and no ways.
    pub(super) const fn new() -> Self {
        Self {
            tenants: List::new(),
            threads: 0,
            ways: 0,
            shared_ways: 0,
            forecast: Forecast::NONE,
            is_stale: false,
        }
    }

    /// Becomes a copy of `other`, in the memory that it has.
    pub(super) fn copy_from(&mut self, other: &Self) -> Result {
        (self.threads, self.ways) = (other.threads, other.ways);
        (self.shared_ways, self.forecast) = (other.shared_ways, other.forecast);
        self.is_stale = other.is_stale;
        self.tenants.clear();
        (other.tenants.iter()).try_for_each(|&tenant| self.tenants.push(tenant))
    }

    pub(super) fn tenants(&self) -> &[Tenant<'a>] {
        &self.tenants
    }

    pub(super) fn add(&mut self, tenant: Tenant<'a>) -> Result {
        self.threads = self.threads.saturating_add(tenant.share.threads);
        self.shared_ways = 0;
        self.tenants.push(tenant)
    }

    /// Takes out the tenant at `index`, and puts the last one in its place.
    pub(super) fn take(&mut self, index: usize) -> Option<Tenant<'a>> {
        let tenant = *self.tenants.get(index)?;
        let last = self.tenants.pop()?;
        if let Some(gap) = self.tenants.get_mut(index) {
            *gap = last;
        }
        self.threads = self.threads.saturating_sub(tenant.share.threads);
        self.shared_ways = 0;
        Some(tenant)
    }

    pub(super) fn set_throttle(&mut self, index: usize, throttle: Option<Fixed>) {
        if let Some(tenant) = self.tenants.get_mut(index) {
            tenant.throttle = throttle;
        }
    }

    /// Brings the forecast up to date. Returns the steps that this took.
    pub(super) fn predict(&mut self) -> usize {
        let rounds = self.share_ways();
        (self.forecast, self.is_stale) = (Forecast::NONE, false);
        let (mut lacking, mut pressure) = (Fixed::ZERO, Fixed::ZERO);
        for tenant in self.tenants.iter_mut() {
            tenant.slowdown = tenant.share.curves.slowdown(tenant.occupied_ways);
            tenant.demand_mbps = tenant.share.curves.demand_mbps(tenant.occupied_ways);
            self.forecast = self.forecast.and(Forecast::of(tenant, tenant.slowdown));
            if tenant.occupied_ways < Fixed::ONE {
                lacking = plus(lacking, Fixed::ONE - tenant.occupied_ways);
            }
            pressure = plus(pressure, tenant.pressure);
        }
        self.forecast.crowding = times(over(pressure, Fixed::whole(self.ways)), lacking);
        self.tenants.len().saturating_mul(rounds.saturating_add(2))
    }

    /// Splits each way in turn in proportion to the tenants' pressures. Returns how many it split.
    fn share_ways(&mut self) -> usize {
        if let [only] = &mut *self.tenants {
            only.occupied_ways = Fixed::whole(self.ways);
            return 0;
        }
        if self.shared_ways == 0 || self.shared_ways > self.ways {
            self.shared_ways = 0;
            (self.tenants.iter_mut()).for_each(|tenant| tenant.occupied_ways = Fixed::ZERO);
        }
        let rounds = self.ways.saturating_sub(self.shared_ways);
        for _ in 0..rounds {
            let mut total = Fixed::ZERO;
            for tenant in self.tenants.iter_mut() {
                tenant.pressure = tenant.share.curves.pressure(tenant.occupied_ways);
                total = plus(total, tenant.pressure);
            }
            for tenant in self.tenants.iter_mut() {
                tenant.occupied_ways = plus(tenant.occupied_ways, over(tenant.pressure, total));
            }
        }
        self.shared_ways = self.ways;
        rounds as usize
    }
}
