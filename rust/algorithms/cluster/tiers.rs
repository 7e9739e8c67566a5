// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Two tiers: Corral's rule for more sensitive applications than pair clustering can hold.

use crate::{contention::predict, partition::Score, Member, Partition};
use core::{cmp::Reverse, iter};
use corral_policy::{Budget, List, Result, WayMask};

/// Puts the more sensitive applications in one cluster and the rest in another, with the cut and
/// the sizes that the model finds fairest. If nothing beats it, all share one cluster.
pub(super) fn two_tiers(
    sensitive: &[Member<'_>],
    ways: u32,
    budget: &mut Budget,
) -> Result<Partition> {
    let count = sensitive.len();
    let mut ranked = List::collect(sensitive.iter().enumerate())?;
    ranked.sort_by_key(|&(index, member)| (Reverse(member.slowdown(1)), index));
    let all = WayMask::span(0, ways);
    let mut tenants = List::collect(ranked.iter().map(|(_, member)| member.tenant(all)))?;

    let mut judge = |cut: usize, upper_ways: u32| -> Result<Score> {
        budget.spend(count.saturating_mul(ways as usize))?;
        let upper = WayMask::span(0, upper_ways);
        for (rank, tenant) in tenants.iter_mut().enumerate() {
            tenant.allotment.ways = if rank < cut {
                upper
            } else {
                WayMask(all.0 ^ upper.0)
            };
        }
        predict(&mut tenants, None);
        Ok(Score::of(tenants.iter().map(|tenant| tenant.slowdown)))
    };
    let (mut fairest, mut best) = (judge(count, ways)?, None);
    // One application more matters less to a large tier.
    let cuts = iter::successors(Some(1usize), |cut| {
        cut.checked_add(cut.saturating_add(3) / 4)
    });
    for cut in cuts.take_while(|&cut| cut < count) {
        for upper_ways in 1..ways {
            let score = judge(cut, upper_ways)?;
            if score.beats(&fairest) {
                (fairest, best) = (score, Some((cut, upper_ways)));
            }
        }
    }

    let Some((cut, upper_ways)) = best else {
        return Partition::shared(count, ways);
    };
    let mut tiers =
        List::collect(iter::zip(&ranked, 0..).map(|(&(index, _), rank)| (index, rank >= cut)))?;
    tiers.sort_by_key(|&(index, _)| index);
    Ok(Partition {
        ways: List::collect([upper_ways, ways.saturating_sub(upper_ways)])?,
        clusters: List::collect(tiers.iter().map(|&(_, lower)| lower.into()))?,
    })
}
