// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Predicts how programs that share a cache and its memory slow each other.
//!
//! This is the model of PBBCache (Garcia-Garcia et al., 2020) with its `simple` bandwidth step.
//! Bandwidth caps, several threads and overlapping masks are Corral's additions, and have not been
//! validated on hardware. Nothing here allocates, so it may run in any context.

use core::ops::Deref;
use corral_policy::{Allotment, Fixed, Profile, WayMask};

/// One application on one cache: what it is given, and what the model predicts for it.
#[derive(Clone, Copy, Debug)]
pub struct Tenant<P> {
    /// The curves of each of its threads.
    pub profile: P,
    /// How many of its threads run on this cache. They share their data.
    pub threads: u32,
    /// Its mask and cap.
    pub allotment: Allotment,
    /// Predicted: the ways that it ends up holding.
    pub occupied_ways: Fixed,
    /// Predicted: its run time over that with the machine to itself.
    pub slowdown: Fixed,
    /// Predicted: the bandwidth that all its threads get, in MB/s.
    pub bandwidth_mbps: Fixed,
    pressure: Fixed,
}

impl<P: Deref<Target = Profile>> Tenant<P> {
    /// A tenant for which nothing is predicted yet.
    pub fn new(profile: P, threads: u32, allotment: Allotment) -> Self {
        Self {
            profile,
            threads,
            allotment,
            occupied_ways: Fixed::ZERO,
            slowdown: Fixed::ONE,
            bandwidth_mbps: Fixed::ZERO,
            pressure: Fixed::ZERO,
        }
    }
}

/// Predicts everything for the `tenants` of one cache, whose memory saturates at `peak_mbps`.
pub fn predict<P: Deref<Target = Profile>>(tenants: &mut [Tenant<P>], peak_mbps: Option<u32>) {
    share_cache(tenants);
    share_bandwidth(tenants, peak_mbps);
}

/// Predicts `occupied_ways`: each way in turn is split between those who may fill it, in
/// proportion to the misses that each would have with one way more.
pub fn share_cache<P: Deref<Target = Profile>>(tenants: &mut [Tenant<P>]) {
    // Programs that never miss still split a way evenly.
    const MIN_PRESSURE: Fixed = Fixed::ratio(1, 100_000);

    let mut used = WayMask::default();
    for tenant in tenants.iter_mut() {
        tenant.occupied_ways = Fixed::ZERO;
        used.0 |= tenant.allotment.ways.0;
    }
    for way in (0..WayMask::LIMIT).filter(|&way| used.contains(way)) {
        let fills = |tenant: &&mut Tenant<P>| tenant.allotment.ways.contains(way);
        let mut total = Fixed::ZERO;
        for tenant in tenants.iter_mut().filter(fills) {
            let misses = &tenant.profile.misses_per_kilocycle;
            let misses = misses.between(tenant.occupied_ways + Fixed::ONE);
            tenant.pressure = (misses * Fixed::whole(tenant.threads)).max(MIN_PRESSURE);
            total += tenant.pressure;
        }
        for tenant in tenants.iter_mut().filter(fills) {
            tenant.occupied_ways += tenant.pressure / total;
        }
    }
}

/// Predicts `slowdown` and `bandwidth_mbps` from `occupied_ways`.
///
/// A cap slows its application by as much as it cuts its bandwidth, which errs against caps.
/// Beyond the peak, each application loses bandwidth in proportion to the square of its demand.
pub fn share_bandwidth<P: Deref<Target = Profile>>(
    tenants: &mut [Tenant<P>],
    peak_mbps: Option<u32>,
) {
    // Under a heavy overload the formula would leave the hungriest nothing, or less.
    const MIN_KEPT: Fixed = Fixed::ratio(1, 100);

    for tenant in tenants.iter_mut() {
        let (profile, ways) = (&*tenant.profile, tenant.occupied_ways);
        let demand = profile.bandwidth_mbps.between(ways) * Fixed::whole(tenant.threads);
        tenant.slowdown = profile.slowdown.between(ways);
        tenant.bandwidth_mbps = demand;
        let cap = tenant.allotment.cap_mbps.map(Fixed::whole);
        if let Some(cap) = cap.filter(|&cap| cap < demand) {
            tenant.slowdown = tenant.slowdown * (demand / cap);
            tenant.bandwidth_mbps = cap;
        }
    }

    let total: Fixed = tenants.iter().map(|tenant| tenant.bandwidth_mbps).sum();
    let Some(peak) = peak_mbps.map(Fixed::whole).filter(|&peak| peak < total) else {
        return;
    };
    let shares = tenants.iter().map(|tenant| tenant.bandwidth_mbps / total);
    let excess = (Fixed::ONE - peak / total) / shares.map(|share| share * share).sum();
    for tenant in tenants {
        let kept = (Fixed::ONE - tenant.bandwidth_mbps / total * excess).max(MIN_KEPT);
        tenant.slowdown = tenant.slowdown / kept;
        tenant.bandwidth_mbps = tenant.bandwidth_mbps * kept;
    }
}

/// How often a modelled program reaches the cache. A profile does not say, so it is taken to be a
/// quarter more than it would miss with no cache at all.
pub fn references_per_instruction(profile: &Profile) -> Fixed {
    let misses = |ways| profile.misses_per_kilocycle.at(ways) * profile.slowdown.at(ways);
    let best_ipc = profile.ipc.at(1) * profile.slowdown.at(1);
    let most = (0..=profile.ways()).map(misses).max().unwrap_or_default();
    most / best_ipc * Fixed::ratio(5, 4) / Fixed::whole(1000)
}
