// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Simulated annealing over the arrangements of all caches.

use super::{
    arrangement::{Arrangement, Forecast},
    moves::Rng,
};
use core::{iter, mem};
use corral_policy::{Budget, Fixed, List, Result};

/// What the loss of all throughput would cost, in units of unfairness. It also gives the search a
/// slope where the worst slowdown does not change.
const THROUGHPUT_WEIGHT: Fixed = Fixed::ratio(1, 4);
/// The same for throughput below the floor, which no gain in fairness should make up for.
const SHORTFALL_WEIGHT: Fixed = Fixed::whole(100);
/// What a cap costs, so that one which does nothing is dropped.
const CAP_COST: Fixed = Fixed::ratio(2, 1000);
/// The largest rise in cost that is accepted at first, as a part of the unfairness.
const HEAT: Fixed = Fixed::ratio(4, 100);
/// With fewer trials than this for each program, there is no time to recover from bad moves.
const TRIALS_TO_ANNEAL: usize = 50;

/// What the search minimises.
pub(super) struct Objective {
    pub(super) programs: u32,
    /// The throughput without partitioning.
    pub(super) floor: Fixed,
    /// What migrating one thread costs.
    pub(super) move_cost: Fixed,
}

impl Objective {
    pub(super) fn cost(&self, forecast: Forecast) -> Fixed {
        let Forecast { score, moved, caps } = forecast;
        let shortfall = (self.floor - score.throughput).max(Fixed::ZERO);
        let loss = shortfall * SHORTFALL_WEIGHT - score.throughput * THROUGHPUT_WEIGHT;
        score.unfairness()
            + loss / Fixed::whole(self.programs)
            + self.move_cost * Fixed::whole(moved)
            + CAP_COST * Fixed::whole(caps)
    }
}

/// An arrangement for each cache.
pub(super) struct Layout<'a>(pub(super) List<Arrangement<'a>>);

impl Layout<'_> {
    pub(super) fn forecast(&self) -> Forecast {
        (self.0.iter().map(|arrangement| arrangement.forecast)).fold(Forecast::NONE, Forecast::and)
    }

    fn try_clone(&self) -> Result<Self> {
        let mut copy = Self(List::collect(
            self.0
                .iter()
                .map(|arrangement| Arrangement::new(arrangement.limits)),
        )?);
        copy.copy_from(self).map(|()| copy)
    }

    fn copy_from(&mut self, other: &Self) -> Result {
        iter::zip(self.0.iter_mut(), &other.0).try_for_each(|(ours, theirs)| ours.copy_from(theirs))
    }

    /// Replaces the layout by the cheapest that `budget` finds from it.
    pub(super) fn improve(
        &mut self,
        objective: &Objective,
        rng: &mut Rng,
        budget: &mut Budget,
    ) -> Result {
        let Some(first) = self.0.first() else {
            return Ok(());
        };
        let steps = budget.left();
        let sweep_steps = self.0.iter().map(|arrangement| {
            arrangement
                .steps()
                .saturating_mul(arrangement.tenants.len())
        });
        let can_anneal = sweep_steps.fold(0, usize::saturating_add) <= steps / TRIALS_TO_ANNEAL;
        let heat = if can_anneal {
            HEAT * self.forecast().score.unfairness()
        } else {
            Fixed::ZERO
        };

        let mut walk = Walk {
            drafts: [
                Arrangement::new(first.limits),
                Arrangement::new(first.limits),
            ],
            layout: self.try_clone()?,
            cost: objective.cost(self.forecast()),
        };
        let mut least = walk.cost;
        loop {
            let cooled = Fixed::ratio(budget.left() as u64, steps as u64);
            let slack = heat * cooled * cooled * rng.fraction();
            let mut spent = walk.step(objective, slack, rng)?;
            if walk.cost < least {
                least = walk.cost;
                self.copy_from(&walk.layout)?;
                spent = spent.saturating_add(objective.programs as usize);
            }
            if budget.spend(spent).is_err() {
                return Ok(());
            }
        }
    }
}

struct Walk<'a> {
    layout: Layout<'a>,
    cost: Fixed,
    /// Copies of the one or two arrangements that a move changes.
    drafts: [Arrangement<'a>; 2],
}

impl Walk<'_> {
    /// Tries a move, and keeps it unless it raises the cost by more than `slack`. Returns the
    /// steps that this took.
    fn step(&mut self, objective: &Objective, slack: Fixed, rng: &mut Rng) -> Result<usize> {
        let domains = &mut self.layout.0;
        let worst = domains
            .iter()
            .max_by_key(|arrangement| arrangement.forecast.score.worst);
        let one = match rng.below(2) {
            0 => worst,
            _ => domains.get(rng.below(domains.len())),
        };
        let mut other = domains.get(rng.below(domains.len()));
        if other.is_some() && rng.below(2) != 0 {
            other = None;
        }
        let [first, second] = &mut self.drafts;
        first.copy_from(one.unwrap_or(second))?;
        let mut steps = domains.len().saturating_add(first.tenants.len());

        let changed = match other.filter(|other| other.limits.domain != first.limits.domain) {
            Some(other) => {
                second.copy_from(other)?;
                let traded = first.trade(second, rng)?;
                // The clusters that suited the old tenants seldom suit the new.
                for draft in [&mut *first, &mut *second] {
                    if rng.below(2) == 0 {
                        draft.vary(rng);
                    }
                }
                if traded {
                    2
                } else {
                    0
                }
            }
            None => first.vary(rng).map_or(0, |()| 1),
        };
        let drafts = self.drafts.get_mut(..changed).unwrap_or_default();
        steps = drafts
            .iter()
            .map(Arrangement::steps)
            .fold(steps, usize::saturating_add);
        if drafts.is_empty() || !drafts.iter_mut().all(Arrangement::predict) {
            return Ok(steps);
        }

        let after = |domain: &Arrangement<'_>| {
            let draft = drafts
                .iter()
                .find(|draft| draft.limits.domain == domain.limits.domain);
            draft.map_or(domain.forecast, |draft| draft.forecast)
        };
        let cost = objective.cost(
            domains
                .iter()
                .map(after)
                .fold(Forecast::NONE, Forecast::and),
        );
        if cost <= self.cost + slack {
            self.cost = cost;
            for draft in drafts {
                if let Some(domain) = domains.get_mut(draft.limits.domain) {
                    mem::swap(domain, draft);
                }
            }
        }
        Ok(steps)
    }
}
