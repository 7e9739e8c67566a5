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
use corral_policy::{Budget, Fixed, List, Result};

/// What the loss of all throughput would cost, in units of unfairness. It also gives the search a
/// slope where the worst slowdown does not change.
const THROUGHPUT_WEIGHT: Fixed = Fixed::ratio(1, 4);
/// The same for throughput below the floor, which no gain in fairness should make up for.
const SHORTFALL_WEIGHT: Fixed = Fixed::whole(100);
/// What it costs on the way, since some good layouts are reached only from below the floor.
const PASSING_SHORTFALL_WEIGHT: Fixed = Fixed::whole(10);
/// What a cap costs, so that one which does nothing is dropped.
const CAP_COST: Fixed = Fixed::ratio(2, 1000);
/// For each round, the largest rise in cost that it accepts at first. The unit is the unfairness
/// above 1, divided by the number of programs.
const HEATS: [Fixed; 2] = [Fixed::ratio(5, 2), Fixed::ratio(1, 2)];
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
    /// What migrating one thread within a node costs.
    move_cost: Fixed,
}

impl Objective {
    /// The cost if no program is slowed at all.
    pub(super) const LEAST_COST: Fixed =
        Fixed::from_bits(Fixed::ONE.to_bits() - THROUGHPUT_WEIGHT.to_bits());

    pub(super) fn new(programs: usize, floor: Fixed, move_cost: Fixed) -> Self {
        Self {
            per_program: Fixed::ratio(1, programs.max(1) as u64),
            floor,
            move_cost,
        }
    }

    fn cost(&self, forecast: &Forecast, shortfall_weight: Fixed) -> Fixed {
        let shortfall = (self.floor - forecast.throughput).max(Fixed::ZERO);
        let loss =
            times(shortfall, shortfall_weight) - times(forecast.throughput, THROUGHPUT_WEIGHT);
        let moves = self.move_cost * Fixed::whole(forecast.moves);
        let caps = times(CAP_COST, Fixed::whole(forecast.caps));
        plus(
            forecast.unfairness(),
            plus(times(loss, self.per_program), caps),
        ) + moves
    }
}

/// A layout, in a form that is cheap to keep.
pub(super) struct Candidate<'a> {
    pub(super) positions: List<Position<'a>>,
    pub(super) unfairness: Fixed,
    pub(super) cost: Fixed,
}

impl<'a> Candidate<'a> {
    pub(super) fn of(layout: &mut Layout<'a>, objective: &Objective) -> Result<Self> {
        let (mut positions, forecast) = (List::new(), layout.forecast());
        layout.write_to(&mut positions)?;
        Ok(Self {
            positions,
            unfairness: forecast.unfairness(),
            cost: objective.cost(&forecast, SHORTFALL_WEIGHT),
        })
    }

    /// Becomes the cheapest layout that `budget` finds from this one.
    pub(super) fn improve(
        &mut self,
        problem: &'a Problem<'a>,
        objective: &Objective,
        budget: &mut Budget,
    ) -> Result {
        let (mut rng, steps) = (Rng::new(), budget.left().div_ceil(HEATS.len()));
        for heat in HEATS {
            let layout = Layout::new(problem, &self.positions)?;
            let heat = heat * objective.per_program;
            budget.with_part(steps, |budget| {
                self.anneal(layout, objective, heat, &mut rng, budget)
            })?;
        }
        Ok(())
    }

    /// Changes `layout` at random until `budget` is spent, and becomes the cheapest that it sees.
    fn anneal(
        &mut self,
        mut layout: Layout<'a>,
        objective: &Objective,
        heat: Fixed,
        rng: &mut Rng,
        budget: &mut Budget,
    ) -> Result {
        let steps = budget.left() as u64;
        let mut cost = objective.cost(&layout.forecast(), PASSING_SHORTFALL_WEIGHT);
        while budget
            .spend(mem::take(&mut layout.steps).saturating_add(STEPS_PER_TRIAL))
            .is_ok()
        {
            let Some(forecast) = layout.vary(rng)? else {
                layout.undo();
                continue;
            };
            let new_cost = objective.cost(&forecast, PASSING_SHORTFALL_WEIGHT);
            let mut slack = || {
                let left = Fixed::ratio(budget.left() as u64, steps);
                let scale = self.unfairness - Fixed::ONE + MIN_UNFAIRNESS;
                times(times(times(scale, heat), left), rng.fraction())
            };
            if new_cost > cost && new_cost > cost + slack() {
                layout.undo();
                continue;
            }
            layout.keep()?;
            cost = new_cost;
            let final_cost = objective.cost(&forecast, SHORTFALL_WEIGHT);
            if final_cost < self.cost {
                (self.cost, self.unfairness) = (final_cost, forecast.unfairness());
                layout.write_to(&mut self.positions)?;
            }
        }
        Ok(())
    }
}
