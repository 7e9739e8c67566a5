// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Simulated annealing over the clusters of all caches.

use super::{
    arithmetic::{plus, times},
    cluster::Forecast,
    layout::{Layout, Position},
    moves::Rng,
    problem::Problem,
};
use core::mem;
use corral_policy::{if_affordable, Budget, Fixed, List, Result};

/// What the loss of all throughput would cost, in units of unfairness. It also gives the search a
/// slope where the worst slowdown does not change.
const THROUGHPUT_WEIGHT: Fixed = Fixed::ratio(1, 4);
/// The same for throughput below the floor, which no gain in fairness should make up for.
const SHORTFALL_WEIGHT: Fixed = Fixed::whole(100);
/// What a cap costs, so that one which does nothing is dropped.
const CAP_COST: Fixed = Fixed::ratio(2, 1000);
/// What [`Forecast::overload`] costs. Real memory under saturation slows other programs than the
/// model says, so a plan that ends the saturation is safer.
const OVERLOAD_WEIGHT: Fixed = Fixed::ratio(1, 5);
/// What the mean [`Forecast::crowding`] costs, where there are two ways for each program. With
/// fewer, some programs have to be crowded.
const CROWDING_WEIGHT: Fixed = Fixed::ratio(3, 10_000);

/// The largest rise in cost that a round accepts at first. The unit is the unfairness above 1,
/// divided by the number of programs.
const HEAT: Fixed = Fixed::ratio(6, 5);
/// Added to that unfairness, so that a layout which is nearly fair can still be left.
const MIN_UNFAIRNESS: Fixed = Fixed::ratio(5, 100);
/// The steps that it takes to choose a change and to judge its forecast.
const STEPS_PER_TRIAL: usize = 10;

/// What the search minimises.
pub(super) struct Objective {
    /// One over the number of programs.
    per_program: Fixed,
    /// The throughput without partitioning.
    floor: Fixed,
    /// What one of [`Forecast::moves`] costs.
    move_cost: Fixed,
    crowding_weight: Fixed,
}

impl Objective {
    /// The cost if no program is slowed at all.
    pub(super) const LEAST_COST: Fixed =
        Fixed::from_bits(Fixed::ONE.to_bits() - THROUGHPUT_WEIGHT.to_bits());

    pub(super) fn new(problem: &Problem<'_>, floor: Fixed, move_cost: Fixed) -> Self {
        let programs = problem.programs.len().max(1);
        let ways = problem
            .limits
            .iter()
            .map(|limits| limits.cache.ways as usize);
        let has_room = ways.sum::<usize>() / 2 >= programs;
        Self {
            per_program: Fixed::ratio(1, programs as u64),
            floor,
            move_cost,
            crowding_weight: if has_room {
                CROWDING_WEIGHT
            } else {
                Fixed::ZERO
            },
        }
    }

    fn price(&self, forecast: &Forecast) -> Price {
        let of_programs = times(forecast.crowding, self.crowding_weight)
            - times(forecast.throughput, THROUGHPUT_WEIGHT);
        let parts = [
            times(of_programs, self.per_program),
            times(forecast.overload, OVERLOAD_WEIGHT),
            times(CAP_COST, Fixed::whole(forecast.caps)),
            times(self.move_cost, Fixed::whole(forecast.moves)),
        ];
        let unfairness = forecast.unfairness();
        Price {
            unfairness,
            base: parts.into_iter().fold(unfairness, plus),
            shortfall: times(
                (self.floor - forecast.throughput).max(Fixed::ZERO),
                self.per_program,
            ),
        }
    }
}

/// What the objective makes of a forecast.
#[derive(Clone, Copy)]
pub(super) struct Price {
    pub(super) unfairness: Fixed,
    /// The cost, apart from that of the shortfall.
    base: Fixed,
    /// How far the mean speed is below the floor.
    shortfall: Fixed,
}

impl Price {
    pub(super) fn cost(&self) -> Fixed {
        self.cost_with(SHORTFALL_WEIGHT)
    }

    fn cost_with(&self, shortfall_weight: Fixed) -> Fixed {
        plus(self.base, times(self.shortfall, shortfall_weight))
    }

    /// Whether it is cheaper than `other`, and no further below the floor.
    pub(super) fn beats(&self, other: &Self) -> bool {
        self.shortfall <= other.shortfall && self.cost() < other.cost()
    }
}

/// The weight of the shortfall on the way. The best layouts often lie right at the floor, so the
/// weight rises while the search is below it and falls while it is not.
struct ShortfallWeight(Fixed);

impl ShortfallWeight {
    const MIN: Fixed = Fixed::whole(5);
    const MAX: Fixed = Fixed::whole(1000);

    fn adapt(&mut self, current: &Price) {
        let step = times(self.0, Fixed::ratio(2, 100));
        self.0 = if current.shortfall > Fixed::ZERO {
            plus(self.0, step).min(Self::MAX)
        } else {
            (self.0 - step).max(Self::MIN)
        };
    }
}

/// A layout, in a form that is cheap to keep.
pub(super) struct Candidate<'a> {
    pub(super) positions: List<Position<'a>>,
    pub(super) price: Price,
}

impl<'a> Candidate<'a> {
    pub(super) fn of(layout: &mut Layout<'a>, objective: &Objective) -> Result<Self> {
        let (mut positions, price) = (List::new(), objective.price(&layout.forecast()));
        layout.write_to(&mut positions)?;
        Ok(Self { positions, price })
    }

    /// Becomes the cheapest layout that `budget` finds from this one, in two rounds.
    pub(super) fn improve(
        &mut self,
        problem: &'a Problem<'a>,
        objective: &Objective,
        budget: &mut Budget,
    ) -> Result {
        let (mut rng, steps) = (Rng::new(), budget.left() / 2);
        for _ in 0..2 {
            let layout = Layout::new(problem, &self.positions)?;
            budget.with_part(steps, |budget| {
                let for_annealing = budget.left().saturating_sub(steps / 32);
                budget.with_part(for_annealing, |budget| {
                    self.anneal(layout, objective, &mut rng, budget)
                })?;
                if_affordable(self.exchange_caches(problem, objective, budget))
            })?;
        }
        Ok(())
    }

    /// Exchanges the tenants of two caches wherever that saves moves. Annealing may end in the
    /// mirror image of the best layout, and cannot get from there to the layout itself.
    fn exchange_caches(
        &mut self,
        problem: &'a Problem<'a>,
        objective: &Objective,
        budget: &mut Budget,
    ) -> Result {
        for one in &problem.limits {
            for other in problem.limits.iter().take(one.domain) {
                budget.spend(self.positions.len())?;
                let Some(positions) = problem.exchanged(&self.positions, one, other)? else {
                    continue;
                };
                let mut layout = Layout::new(problem, &positions)?;
                let exchanged = Self::of(&mut layout, objective)?;
                if exchanged.price.beats(&self.price) {
                    *self = exchanged;
                }
                budget.spend(layout.steps)?;
            }
        }
        Ok(())
    }

    /// Changes `layout` at random until `budget` is spent, and becomes the cheapest that it sees.
    fn anneal(
        &mut self,
        mut layout: Layout<'a>,
        objective: &Objective,
        rng: &mut Rng,
        budget: &mut Budget,
    ) -> Result {
        let (steps, heat) = (budget.left() as u64, HEAT * objective.per_program);
        let mut current = objective.price(&layout.forecast());
        let mut weight = ShortfallWeight(ShortfallWeight::MIN);
        let spent =
            |layout: &mut Layout<'_>| mem::take(&mut layout.steps).saturating_add(STEPS_PER_TRIAL);
        while budget.spend(spent(&mut layout)).is_ok() {
            let Some(forecast) = layout.vary(rng)? else {
                layout.undo();
                continue;
            };
            let price = objective.price(&forecast);
            weight.adapt(&current);
            let rise = price.cost_with(weight.0) - current.cost_with(weight.0);
            let scale = self.price.unfairness - Fixed::ONE + MIN_UNFAIRNESS;
            let left = Fixed::ratio(budget.left() as u64, steps);
            let slack = times(times(scale, heat), times(left, left));
            if rise > times(slack, rng.fraction()) {
                layout.undo();
                continue;
            }
            layout.keep()?;
            current = price;
            if price.beats(&self.price) {
                self.price = price;
                layout.write_to(&mut self.positions)?;
            }
        }
        Ok(())
    }
}
