// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the tenants of one socket do to each other by sharing its memory.
//!
//! The search does not choose caps. It chooses which tenants to *throttle*, and their slowdowns
//! relative to each other. The caps follow: they bring the demand down to the peak, and no
//! further. So they cannot buy fairness by wasting bandwidth, they suit any change of clusters,
//! and a plan with caps does not depend on how saturated memory treats each program.

use super::{
    arithmetic::{over, plus, times},
    cluster::{Cluster, Forecast, Tenant},
};
use corral_policy::Fixed;

/// No cap is below this part of the peak, where the hardware's steps are too coarse.
const MIN_CAP: Fixed = Fixed::ratio(2, 100);
/// How many levels are tried for one set of throttles.
const MAX_LEVELS: usize = 3;
/// Under a heavy overload the formula would leave the hungriest nothing, or less.
const MIN_KEPT: Fixed = Fixed::ratio(1, 100);

/// What the model predicts for one socket.
#[derive(Clone, Copy)]
pub(super) struct SocketForecast {
    pub(super) tenants: Forecast,
    /// While there are caps, the slowdown of a tenant whose throttle is 1.
    pub(super) level: Option<Fixed>,
}

impl SocketForecast {
    pub(super) const NONE: Self = Self::uncapped(Forecast::NONE);

    const fn uncapped(mut tenants: Forecast) -> Self {
        tenants.caps = 0;
        Self {
            tenants,
            level: None,
        }
    }

    /// The forecast for the `clusters` of a socket. Adds its work to `steps`.
    pub(super) fn of<'a>(
        clusters: impl Iterator<Item = &'a Cluster<'a>> + Clone,
        peak_mbps: Option<Fixed>,
        steps: &mut usize,
    ) -> Self {
        let unhindered = clusters.clone().fold(Forecast::NONE, |all, cluster| {
            *steps = steps.wrapping_add(1);
            all.and(cluster.forecast)
        });
        let demand = unhindered.demand_mbps;
        let Some(peak) = peak_mbps.filter(|&peak| peak < demand) else {
            return Self::uncapped(unhindered);
        };
        let tenants = clusters.flat_map(Cluster::tenants);
        *steps = steps.wrapping_add(tenants.clone().count().wrapping_mul(3));
        let with_caps = (unhindered.caps > 0).then(|| capped(tenants.clone(), demand, peak));
        let mut socket = (with_caps.flatten())
            .unwrap_or_else(|| Self::uncapped(saturated(tenants, demand, peak)));
        socket.tenants.crowding = unhindered.crowding;
        socket
    }

    /// The cap of one of the socket's tenants.
    pub(super) fn cap_mbps(&self, tenant: &Tenant<'_>) -> Option<Fixed> {
        Some(throttled(tenant, self.level?)?.1)
    }
}

/// The slowdown and the cap of `tenant` at `level`, unless it is that slow without a cap.
///
/// A cap slows a program by as much as it cuts its bandwidth, which errs against caps.
fn throttled(tenant: &Tenant<'_>, level: Fixed) -> Option<(Fixed, Fixed)> {
    let slowdown = times(tenant.throttle?, level);
    let cap = || times(tenant.demand_mbps, over(tenant.slowdown, slowdown));
    (slowdown > tenant.slowdown).then(|| (slowdown, cap()))
}

/// Without caps, each tenant loses bandwidth in proportion to the square of its demand.
fn saturated<'a>(
    tenants: impl Iterator<Item = &'a Tenant<'a>> + Clone,
    demand: Fixed,
    peak: Fixed,
) -> Forecast {
    let part = |tenant: &Tenant<'_>| over(tenant.demand_mbps, demand);
    let squares = tenants.clone().map(part).map(|part| times(part, part));
    let overload = over(demand - peak, demand);
    let excess = over(overload, squares.fold(Fixed::ZERO, plus));
    tenants.fold(
        Forecast {
            overload,
            ..Forecast::NONE
        },
        |all, tenant| {
            let kept = (Fixed::ONE - times(excess, part(tenant))).max(MIN_KEPT);
            all.and(Forecast::of(tenant, over(tenant.slowdown, kept)))
        },
    )
}

/// With caps, the throttled tenants share what the others leave of the `peak`, if that is enough.
fn capped<'a>(
    tenants: impl Iterator<Item = &'a Tenant<'a>> + Clone,
    demand: Fixed,
    peak: Fixed,
) -> Option<SocketForecast> {
    let least_cap = times(peak, MIN_CAP);
    // Those that need no cap at one level leave more to the rest, which lowers the level.
    let mut level = None;
    for _ in 0..MAX_LEVELS {
        let (mut left, mut at_level_one, mut caps) = (peak - demand, Fixed::ZERO, 0u32);
        let needs_cap =
            |tenant: &&Tenant<'_>| level.is_none_or(|level| throttled(tenant, level).is_some());
        for tenant in tenants.clone().filter(needs_cap) {
            if let Some(throttle) = tenant.throttle {
                let traffic = times(tenant.demand_mbps, over(tenant.slowdown, throttle));
                at_level_one = plus(at_level_one, traffic);
                (left, caps) = (plus(left, tenant.demand_mbps), caps.wrapping_add(1));
            }
        }
        let lower = (left >= least_cap).then(|| over(at_level_one, left))?;
        level = Some(lower);

        let (mut all, mut lowest_cap) = (Forecast::NONE, Fixed::MAX);
        for tenant in tenants.clone() {
            let under_cap = throttled(tenant, lower);
            let (slowdown, cap) = under_cap.unwrap_or((tenant.slowdown, Fixed::MAX));
            lowest_cap = lowest_cap.min(cap);
            all = all.and(Forecast {
                caps: under_cap.is_some().into(),
                ..Forecast::of(tenant, slowdown)
            });
        }
        if all.caps == caps {
            return (lowest_cap >= least_cap).then_some(SocketForecast {
                tenants: all,
                level,
            });
        }
    }
    None
}
