// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Pair clustering: gives each sensitive application ways of its own, or shared with one other.

use crate::{contention::share_cache, lookahead, partition::Score, Member, Partition};
use core::cmp::Reverse;
use corral_policy::{Budget, Fixed, List, Result, WayMask};

/// The most that moving one way may add to the sum of the slowdowns.
const MAX_TRANSFER_COST: Fixed = Fixed::ratio(7, 100);

/// An application in a candidate solution.
#[derive(Clone, Copy)]
struct AppWays<'a> {
    index: usize,
    member: Member<'a>,
    /// The size of its cluster.
    ways: u32,
    slowdown: Fixed,
    partner: Option<usize>,
    has_received: bool,
    /// Whether it has one way in the first candidate.
    began_with_one_way: bool,
}

impl AppWays<'_> {
    /// The same application, alone in one way more.
    fn grown(mut self) -> Self {
        self.has_received = true;
        self.resized(self.ways.saturating_add(1))
    }

    fn shrunk(self) -> Self {
        self.resized(self.ways.saturating_sub(1))
    }

    fn resized(mut self, ways: u32) -> Self {
        (self.ways, self.slowdown) = (ways, self.member.slowdown(ways));
        self
    }

    /// Both applications, sharing `ways`.
    fn paired(mut self, mut other: Self, ways: u32) -> [Self; 2] {
        (self.partner, other.partner) = (Some(other.index), Some(self.index));
        let mut tenants = [self, other].map(|app| app.member.tenant(WayMask::span(0, ways)));
        share_cache(&mut tenants);
        [self.slowdown, other.slowdown] =
            tenants.map(|tenant| tenant.profile.slowdown.between(tenant.occupied_ways));
        (self.ways, other.ways) = (ways, ways);
        [self, other]
    }
}

/// What two applications lose by sharing one way, against having one each.
fn one_way_cost(first: AppWays<'_>, second: AppWays<'_>) -> Fixed {
    let losses = first
        .paired(second, 1)
        .map(|app| app.slowdown - app.member.slowdown(1));
    losses.into_iter().sum()
}

/// The applications, in order of index.
struct Solution<'a>(List<AppWays<'a>>);

/// Divides `ways` between the `sensitive` applications, which must not be more.
pub(super) fn pair_clustering(
    sensitive: &[Member<'_>],
    ways: u32,
    budget: &mut Budget,
) -> Result<Partition> {
    let mut solution = Solution::from_lookahead(sensitive, ways, budget)?;
    while solution.transfer_a_way().is_some() {}
    for app in solution.0.iter_mut() {
        app.began_with_one_way = app.ways == 1;
    }

    let mut best = Solution(List::collect(solution.0.iter().copied())?);
    let mut order = List::collect(solution.0.iter().map(|app| (app.slowdown, app.index)))?;
    order.sort_by_key(|&key| Reverse(key));
    for &(_, index) in &order {
        let count = sensitive.len();
        budget.spend(count.saturating_mul(count.saturating_add(ways as usize)))?;
        // A merge stays even if it is less fair, since a later one may build on it.
        if solution.merge_for(index).is_some() && solution.score().beats(&best.score()) {
            best.apply(&solution.0);
        }
    }
    best.partition()
}

impl<'a> Solution<'a> {
    fn from_lookahead(sensitive: &[Member<'a>], ways: u32, budget: &mut Budget) -> Result<Self> {
        let curves = List::collect(sensitive.iter().map(|member| &member.profile.slowdown))?;
        let shares = lookahead(&curves, ways, budget)?;
        let apps = sensitive.iter().zip(&shares).enumerate();
        let apps = apps.map(|(index, (&member, &ways))| AppWays {
            index,
            member,
            ways,
            slowdown: member.slowdown(ways),
            partner: None,
            has_received: false,
            began_with_one_way: false,
        });
        List::collect(apps).map(Self)
    }

    /// Moves a way to the most slowed application, unless it has had one or nobody can spare one.
    fn transfer_a_way(&mut self) -> Option<()> {
        let worst = *self.0.iter().min_by_key(|app| Reverse(app.slowdown))?;
        let donors = self.0.iter().filter(|app| {
            let can_give = app.index != worst.index && !app.has_received && app.ways > 1;
            can_give && app.shrunk().slowdown < worst.slowdown
        });
        let transfers = donors.map(|donor| [worst.grown(), donor.shrunk()]);
        let transfer = transfers.min_by_key(|transfer| self.cost(transfer))?;
        (!worst.has_received && self.cost(&transfer) <= MAX_TRANSFER_COST)
            .then(|| self.apply(&transfer))
    }

    /// Lets one application steal a way by pairing two others, or join another, if that pays.
    fn merge_for(&mut self, index: usize) -> Option<()> {
        let needy = *self.0.get(index).filter(|app| app.partner.is_none())?;
        let others = || (self.0.iter()).filter(|app| app.partner.is_none() && app.index != index);
        let joins = others().map(|&app| needy.paired(app, needy.ways.saturating_add(app.ways)));
        let join = joins
            .map(|pair| (self.cost(&pair), pair))
            .min_by_key(|join| join.0);

        // The victims are priced as they stood in the first candidate, as in PBBCache.
        let victims = || others().filter(|app| app.began_with_one_way);
        let pairs = victims().flat_map(|&first| {
            let later = victims().filter(move |app| app.index > first.index);
            later.map(move |&second| (one_way_cost(first, second), first, second))
        });
        let steal = pairs
            .min_by_key(|pair| pair.0)
            .map(|(cost, first, second)| {
                let left = first.ways.saturating_add(second.ways).saturating_sub(1);
                let [first, second] = first.paired(second, left);
                (
                    cost + self.cost(&[needy.grown()]),
                    [first, second, needy.grown()],
                )
            });

        let merges = [
            steal.as_ref().map(|(cost, change)| (*cost, &change[..])),
            join.as_ref().map(|(cost, change)| (*cost, &change[..])),
        ];
        let (cost, change) = merges.into_iter().flatten().min_by_key(|merge| merge.0)?;
        (cost < Fixed::ZERO).then(|| self.apply(change))
    }

    /// What `change` would add to the sum of the slowdowns.
    fn cost(&self, change: &[AppWays<'_>]) -> Fixed {
        let rise = |after: &AppWays<'_>| Some(after.slowdown - self.0.get(after.index)?.slowdown);
        change.iter().filter_map(rise).sum()
    }

    fn apply(&mut self, change: &[AppWays<'a>]) {
        for after in change {
            if let Some(app) = self.0.get_mut(after.index) {
                *app = *after;
            }
        }
    }

    fn score(&self) -> Score {
        Score::of(self.0.iter().map(|app| app.slowdown))
    }

    /// Numbers the clusters in the order of their first members.
    fn partition(&self) -> Result<Partition> {
        let mut partition = Partition::default();
        for app in &self.0 {
            let joined = app
                .partner
                .and_then(|partner| partition.clusters.get(partner));
            let cluster = joined.copied().unwrap_or(partition.ways.len());
            if cluster == partition.ways.len() {
                partition.ways.push(app.ways)?;
            }
            partition.clusters.push(cluster)?;
        }
        Ok(partition)
    }
}
