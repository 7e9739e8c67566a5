// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The random changes that the search tries. One that does not apply returns `None`.

use super::arrangement::Arrangement;
use core::mem;
use corral_policy::{Fixed, Result};

/// No cap is below this part of the peak, where the hardware's steps are too coarse.
const LEAST_CAP: Fixed = Fixed::ratio(2, 100);

/// A xorshift generator with a fixed seed, so that the same view gives the same plan.
pub(super) struct Dice(u64);

impl Dice {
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
    pub(super) fn vary(&mut self, dice: &mut Dice) -> Option<()> {
        let (one, other) = (
            dice.below(self.tenants.len()),
            dice.below(self.tenants.len()),
        );
        let (from, to) = (self.cluster_of(one)?, self.cluster_of(other)?);
        match dice.below(if self.is_saturated() { 12 } else { 8 }) {
            0..=1 => self.split_off(one, to, dice),
            8.. => self.change_cap(one, dice),
            _ if from == to => None,
            2..=3 => self.shift_way(from, to),
            4..=5 => self.join(one, to),
            6 => self.seat(one, to).and(self.seat(other, from)),
            _ => self.merge(from, to),
        }
    }

    fn cluster_of(&self, tenant: usize) -> Option<usize> {
        Some(self.tenants.get(tenant)?.profile.cluster)
    }

    fn seat(&mut self, tenant: usize, cluster: usize) -> Option<()> {
        self.tenants.get_mut(tenant)?.profile.cluster = cluster;
        Some(())
    }

    /// Whether a cap could be of use, as of the last prediction.
    fn is_saturated(&self) -> bool {
        let traffic: Fixed = self.tenants.iter().map(|it| it.bandwidth_mbps).sum();
        self.forecast.caps > 0 || (self.room.has_caps && traffic.round() >= self.room.peak_mbps)
    }

    fn shift_way(&mut self, from: usize, to: usize) -> Option<()> {
        let donor = self.ways.get_mut(from).filter(|ways| **ways > 1)?;
        *donor = donor.saturating_sub(1);
        self.bequeath(to);
        Some(())
    }

    fn join(&mut self, tenant: usize, cluster: usize) -> Option<()> {
        self.seat(tenant, cluster)?;
        self.bequeath(cluster);
        Some(())
    }

    fn merge(&mut self, from: usize, to: usize) -> Option<()> {
        let leaving = self
            .tenants
            .iter_mut()
            .filter(|it| it.profile.cluster == from);
        leaving.for_each(|it| it.profile.cluster = to);
        self.bequeath(to);
        Some(())
    }

    /// Gives a tenant a new cluster, with some of the ways of `donor`.
    fn split_off(&mut self, tenant: usize, donor: usize, dice: &mut Dice) -> Option<()> {
        let cluster = self.ways.iter().position(|&ways| ways == 0)?;
        let kept = self.ways.get_mut(donor).filter(|ways| **ways > 1)?;
        *kept = (dice.below(kept.saturating_sub(1).into()) as u8).saturating_add(1);
        self.join(tenant, cluster)
    }

    /// Lifts a tenant's cap, or sets it to between 60% and 130% of what the tenant gets now.
    fn change_cap(&mut self, tenant: usize, dice: &mut Dice) -> Option<()> {
        let least = Fixed::whole(self.room.peak_mbps) * LEAST_CAP;
        let tenant = self.tenants.get_mut(tenant)?;
        if dice.below(4) == 0 {
            return tenant.allotment.cap_mbps.take().map(|_| ());
        }
        let factor = Fixed::ratio(6, 10) + Fixed::ratio(7, 10) * dice.fraction();
        let cap = Some(tenant.bandwidth_mbps * factor).filter(|&cap| cap >= least)?;
        tenant.allotment.cap_mbps = Some(cap.round().max(1));
        Some(())
    }

    /// Sends a tenant to `other`, in exchange for one of its own or into free slots. Each takes
    /// the place of the one that leaves. Returns whether it could.
    pub(super) fn trade(&mut self, other: &mut Self, dice: &mut Dice) -> Result<bool> {
        let limits = [&*self, &*other].map(|it| it.room.slots.max(it.threads()));
        let has_room = other.threads() < other.room.slots;
        let one = dice.below(self.tenants.len());
        let partner = dice.below(other.tenants.len().saturating_add(has_room.into()));
        let Some(ours) = self.tenants.get_mut(one).filter(|it| it.profile.movable) else {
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
                    .retain(|it| it.profile.program != ours.profile.program);
                self.bequeath(self.cluster_of(dice.below(self.tenants.len())).unwrap_or(0));
                let host = other.cluster_of(dice.below(other.tenants.len()));
                ours.profile.cluster = host.unwrap_or(0);
                other.tenants.push(ours)?;
                other.bequeath(ours.profile.cluster);
            }
        }
        Ok(self.threads() <= limits[0] && other.threads() <= limits[1])
    }
}
