// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The random changes that the search tries. One that does not apply returns `None`.

use super::arrangement::Arrangement;
use core::mem;
use corral_policy::{Fixed, Result};

/// No cap is below this part of the peak, where the hardware's steps are too coarse.
const MIN_CAP: Fixed = Fixed::ratio(2, 100);

/// A xorshift generator with a fixed seed, so that the same view gives the same plan.
pub(super) struct Rng(u64);

impl Rng {
    pub(super) fn new() -> Self {
        Self(0x9e37_79b9_7f4a_7c15)
    }

    /// A number below `limit`, or 0.
    pub(super) fn below(&mut self, limit: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        ((self.0 >> 32).wrapping_mul(limit as u64) >> 32) as usize
    }

    /// A number from 0 up to 1.
    pub(super) fn fraction(&mut self) -> Fixed {
        Fixed::from_bits(self.below(Fixed::ONE.to_bits() as usize) as i64)
    }
}

impl Arrangement<'_> {
    /// Makes one change to the clusters or caps.
    pub(super) fn vary(&mut self, rng: &mut Rng) -> Option<()> {
        let (one, other) = (rng.below(self.tenants.len()), rng.below(self.tenants.len()));
        let (from, to) = (self.cluster_of(one)?, self.cluster_of(other)?);
        match rng.below(if self.is_saturated() { 12 } else { 8 }) {
            0..=1 => self.split_off(one, to, rng),
            8.. => self.change_cap(one, rng),
            _ if from == to => None,
            2..=3 => self.shift_way(from, to),
            4..=5 => self.join(one, to),
            6 => self.set_cluster(one, to).and(self.set_cluster(other, from)),
            _ => self.merge(from, to),
        }
    }

    fn cluster_of(&self, tenant: usize) -> Option<usize> {
        Some(self.tenants.get(tenant)?.profile.cluster)
    }

    fn set_cluster(&mut self, tenant: usize, cluster: usize) -> Option<()> {
        self.tenants.get_mut(tenant)?.profile.cluster = cluster;
        Some(())
    }

    /// Whether a cap could be of use, as of the last prediction.
    fn is_saturated(&self) -> bool {
        let traffic: Fixed = self
            .tenants
            .iter()
            .map(|tenant| tenant.bandwidth_mbps)
            .sum();
        self.forecast.caps > 0 || (self.limits.has_caps && traffic.round() >= self.limits.peak_mbps)
    }

    fn shift_way(&mut self, from: usize, to: usize) -> Option<()> {
        let donor = self.ways.get_mut(from).filter(|ways| **ways > 1)?;
        *donor = donor.saturating_sub(1);
        self.give_unused_ways(to);
        Some(())
    }

    fn join(&mut self, tenant: usize, cluster: usize) -> Option<()> {
        self.set_cluster(tenant, cluster)?;
        self.give_unused_ways(cluster);
        Some(())
    }

    fn merge(&mut self, from: usize, to: usize) -> Option<()> {
        let leaving = self
            .tenants
            .iter_mut()
            .filter(|tenant| tenant.profile.cluster == from);
        leaving.for_each(|tenant| tenant.profile.cluster = to);
        self.give_unused_ways(to);
        Some(())
    }

    /// Gives a tenant a new cluster, with some of the ways of `donor`.
    fn split_off(&mut self, tenant: usize, donor: usize, rng: &mut Rng) -> Option<()> {
        let cluster = self.ways.iter().position(|&ways| ways == 0)?;
        let kept = self.ways.get_mut(donor).filter(|ways| **ways > 1)?;
        *kept = (rng.below(kept.saturating_sub(1).into()) as u8).saturating_add(1);
        self.join(tenant, cluster)
    }

    /// Lifts a tenant's cap, or sets it to between 60% and 130% of what the tenant gets now.
    fn change_cap(&mut self, tenant: usize, rng: &mut Rng) -> Option<()> {
        let least = Fixed::whole(self.limits.peak_mbps) * MIN_CAP;
        let tenant = self.tenants.get_mut(tenant)?;
        if rng.below(4) == 0 {
            return tenant.allotment.cap_mbps.take().map(|_| ());
        }
        let factor = Fixed::ratio(6, 10) + Fixed::ratio(7, 10) * rng.fraction();
        let cap = Some(tenant.bandwidth_mbps * factor).filter(|&cap| cap >= least)?;
        tenant.allotment.cap_mbps = Some(cap.round().max(1));
        Some(())
    }

    /// Sends a tenant to `other`, in exchange for one of its own or into free slots. Each takes
    /// the place of the one that leaves. Returns whether it could.
    pub(super) fn trade(&mut self, other: &mut Self, rng: &mut Rng) -> Result<bool> {
        let max_threads = [&*self, &*other].map(|side| side.limits.slots.max(side.threads()));
        let has_free_slots = other.threads() < other.limits.slots;
        let one = rng.below(self.tenants.len());
        let partner = rng.below(other.tenants.len().saturating_add(has_free_slots.into()));
        let Some(ours) = self
            .tenants
            .get_mut(one)
            .filter(|tenant| tenant.profile.movable)
        else {
            return Ok(false);
        };
        ours.allotment.cap_mbps = None;

        match other.tenants.get_mut(partner) {
            Some(theirs) if !theirs.profile.movable => return Ok(false),
            Some(theirs) => {
                theirs.allotment.cap_mbps = None;
                mem::swap(&mut ours.profile.cluster, &mut theirs.profile.cluster);
                mem::swap(ours, theirs);
            }
            None => {
                let mut ours = *ours;
                self.tenants
                    .retain(|tenant| tenant.profile.program != ours.profile.program);
                self.give_unused_ways(self.cluster_of(rng.below(self.tenants.len())).unwrap_or(0));
                let host = other.cluster_of(rng.below(other.tenants.len()));
                ours.profile.cluster = host.unwrap_or(0);
                other.tenants.push(ours)?;
                other.give_unused_ways(ours.profile.cluster);
            }
        }
        Ok(self.threads() <= max_threads[0] && other.threads() <= max_threads[1])
    }
}
