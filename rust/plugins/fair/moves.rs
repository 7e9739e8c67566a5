// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The random changes that the search tries. Their odds matter little to its result.

use super::{
    cluster::{Forecast, Tenant},
    layout::{Layout, Place},
    problem::CacheLimits,
};
use corral_policy::{Fixed, Result};

/// The largest part by which one change raises a throttle.
const MAX_THROTTLE_CHANGE: Fixed = Fixed::ratio(1, 2);

/// A xorshift generator with a fixed seed, so that the same view gives the same plan.
pub(super) struct Rng(u64);

impl Rng {
    pub(super) fn new() -> Self {
        Self(0x9e37_79b9_7f4a_7c15)
    }

    /// A number below `limit`, or 0.
    fn below(&mut self, limit: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        ((self.0 >> 32).wrapping_mul(limit as u64) >> 32) as usize
    }

    /// True that many times in a hundred.
    fn chance(&mut self, percent: usize) -> bool {
        self.below(100) < percent
    }

    /// A number from 0 up to 1.
    pub(super) fn fraction(&mut self) -> Fixed {
        Fixed::from_bits(self.below(Fixed::ONE.to_bits() as usize) as i64)
    }
}

/// A tenant, and where it is.
#[derive(Clone, Copy)]
struct Pick<'a> {
    place: Place,
    index: usize,
    tenant: Tenant<'a>,
    /// Whether it has its cluster to itself.
    is_alone: bool,
}

impl<'a> Layout<'a> {
    /// Begins a random change. Returns its forecast, unless it does not apply or breaks a rule.
    pub(super) fn vary(&mut self, rng: &mut Rng) -> Result<Option<Forecast>> {
        let limits = &*self.problem.limits;
        let mut cache = || limits.get(rng.below(limits.len()));
        let (Some(here), Some(there)) = (cache(), cache()) else {
            return Ok(None);
        };
        let Some(one) = self.pick(here.domain, rng) else {
            return Ok(None);
        };
        if here.domain != there.domain && one.tenant.share.movable && rng.chance(60) {
            let traded = self.trade(one, here, there, rng)?;
            return if traded {
                self.predict(here, there)
            } else {
                Ok(None)
            };
        }
        let changed = if self.could_cap(here) && rng.chance(40) {
            self.change_throttle(one, here, rng)?;
            true
        } else {
            self.regroup(one, rng)?
        };
        if changed {
            self.predict(here, here)
        } else {
            Ok(None)
        }
    }

    /// A random tenant of a cache, and often one from the cluster with the worst slowdown.
    fn pick(&self, domain: usize, rng: &mut Rng) -> Option<Pick<'a>> {
        let used = self.clusters(domain).len().saturating_sub(1);
        let mut cluster = rng.below(used);
        if rng.chance(30) {
            let each = self.clusters(domain).iter().enumerate();
            cluster = each.max_by_key(|(_, cluster)| cluster.forecast.worst)?.0;
        }
        let place = Place { domain, cluster };
        let tenants = self.cluster(place)?.tenants();
        let index = rng.below(tenants.len());
        Some(Pick {
            place,
            index,
            tenant: *tenants.get(index)?,
            is_alone: tenants.len() == 1,
        })
    }

    /// The empty cluster of a cache.
    fn spare(&self, domain: usize) -> Place {
        let cluster = self.clusters(domain).len().saturating_sub(1);
        Place { domain, cluster }
    }

    /// Changes the clusters of the cache that `one` is on. Returns whether it could.
    fn regroup(&mut self, one: Pick<'a>, rng: &mut Rng) -> Result<bool> {
        let domain = one.place.domain;
        let Some(other) = self.pick(domain, rng) else {
            return Ok(false);
        };
        let can_give = self
            .cluster(other.place)
            .is_some_and(|cluster| cluster.ways > 1);
        match rng.below(100) {
            0..20 if one.is_alone || !can_give => return Ok(false),
            0..20 => self.split_off(one, other.place)?,
            _ if one.place == other.place => return Ok(false),
            20..35 if !can_give => return Ok(false),
            20..35 => return self.shift_way(other.place, one.place).map(|()| true),
            35..70 => self.join(one, other.place)?,
            70..95 if one.is_alone && other.is_alone => return Ok(false),
            70..95 => {
                self.replace(one, other.tenant)?;
                self.replace(other, one.tenant)?;
            }
            _ => self.merge(one.place, other.place)?,
        }
        if rng.chance(50) {
            self.reclaim_ways(one.place)?;
            self.reclaim_ways(other.place)?;
        }
        Ok(true)
    }

    fn join(&mut self, one: Pick<'a>, place: Place) -> Result {
        let tenant = self.take(one.place, one.index)?;
        self.edit(place)?.add(tenant)
    }

    /// Gives `one` a new cluster, for which `donor` gives up ways.
    fn split_off(&mut self, one: Pick<'a>, donor: Place) -> Result {
        self.join(one, self.spare(one.place.domain))?;
        self.reclaim_ways(donor)
    }

    fn shift_way(&mut self, from: Place, to: Place) -> Result {
        let donor = self.edit(from)?;
        donor.ways = donor.ways.saturating_sub(1);
        let receiver = self.edit(to)?;
        receiver.ways = receiver.ways.saturating_add(1);
        Ok(())
    }

    fn replace(&mut self, old: Pick<'a>, new: Tenant<'a>) -> Result {
        self.take(old.place, old.index)?;
        self.edit(old.place)?.add(new)
    }

    /// Leaves a cluster one way, so that the prediction hands out the rest anew.
    fn reclaim_ways(&mut self, place: Place) -> Result {
        if self.cluster(place).is_some_and(|cluster| cluster.ways > 1) {
            self.edit(place)?.ways = 1;
        }
        Ok(())
    }

    /// Sends `one` from `here` to `there`, in exchange for a tenant or into free slots. Returns
    /// whether it could.
    fn trade(
        &mut self,
        one: Pick<'a>,
        here: &CacheLimits<'_>,
        there: &CacheLimits<'_>,
        rng: &mut Rng,
    ) -> Result<bool> {
        let room =
            |limits: &CacheLimits<'_>| limits.slots.saturating_sub(self.threads(limits.domain));
        let (ours, other) = (one.tenant.share, self.pick(there.domain, rng));
        let fits = ours.threads <= room(there);
        let partner = other.filter(|_| !fits || rng.chance(50));
        let can_swap = |Pick { tenant, .. }| {
            let theirs = tenant.share;
            theirs.movable
                && theirs.threads.saturating_sub(ours.threads) <= room(here)
                && ours.threads.saturating_sub(theirs.threads) <= room(there)
                && self.problem.may_enter(theirs, here)
        };
        if !(partner.map_or(fits, can_swap) && self.problem.may_enter(ours, there)) {
            return Ok(false);
        }

        self.take(one.place, one.index)?;
        if let Some(partner) = partner {
            self.take(partner.place, partner.index)?;
            self.admit(partner.tenant, one.place, rng)?;
        }
        let place = other.map_or(self.spare(there.domain), |other| other.place);
        self.admit(one.tenant, place, rng)?;
        Ok(true)
    }

    /// Brings in `tenant` from another cache, to `place` or some other cluster of that cache.
    fn admit(&mut self, tenant: Tenant<'a>, mut place: Place, rng: &mut Rng) -> Result {
        let tenant = self.problem.tenant(tenant.share, place.domain);
        if rng.chance(30) {
            place.cluster = rng.below(self.clusters(place.domain).len());
        }
        self.edit(place)?.add(tenant)?;
        // The sizes that suited the old tenants seldom suit the new.
        if place == self.spare(place.domain) || rng.chance(50) {
            for cluster in 0..self.spare(place.domain).cluster {
                self.reclaim_ways(Place { cluster, ..place })?;
            }
        }
        Ok(())
    }

    /// Whether a cap could be of use on a cache.
    fn could_cap(&self, limits: &CacheLimits<'_>) -> bool {
        let demand = self.socket_forecast(limits.socket).tenants.demand_mbps;
        let peak = self.problem.peak_mbps(limits);
        limits.max_threads_with_caps > 0 && peak.is_some_and(|peak| demand > peak)
    }

    /// Sets, changes or lifts the throttle of `one`, or of all on its cache.
    fn change_throttle(
        &mut self,
        one: Pick<'a>,
        limits: &CacheLimits<'_>,
        rng: &mut Rng,
    ) -> Result {
        let socket = self.socket_forecast(limits.socket);
        let as_the_worst = socket.tenants.worst / socket.level.unwrap_or(Fixed::ONE);
        let factor = Fixed::ONE + MAX_THROTTLE_CHANGE * rng.fraction() * rng.fraction();
        let is_hungry = |tenant: &Tenant<'_>| tenant.demand_mbps >= one.tenant.demand_mbps;
        // One cap alone seldom ends saturation.
        if rng.chance(if socket.level.is_none() { 70 } else { 15 }) {
            return self.set_throttles(limits.domain, |tenant| {
                is_hungry(tenant).then_some(as_the_worst)
            });
        }
        let factor = if rng.chance(50) {
            factor
        } else {
            Fixed::ONE / factor
        };
        // Bandwidth buys most throughput from those that need little of it.
        if rng.chance(30) {
            return self.set_throttles(limits.domain, |tenant| {
                let throttle = tenant.throttle?;
                Some(if is_hungry(tenant) {
                    throttle
                } else {
                    throttle * factor
                })
            });
        }
        let throttle = match one.tenant.throttle {
            Some(_) if rng.chance(5) => return self.set_throttles(limits.domain, |_| None),
            Some(_) if rng.chance(20) => None,
            Some(throttle) => Some(throttle * factor),
            None => Some(as_the_worst * factor.min(Fixed::ONE)),
        };
        self.edit(one.place)?.set_throttle(one.index, throttle);
        Ok(())
    }
}
