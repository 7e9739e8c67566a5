// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Searches from three starts, and decides whether the best result is worth a change.

use super::{
    moves::Rng,
    problem::Problem,
    search::{Layout, Objective},
    Parameters,
};
use corral_algorithms::{
    balance::{self, Groups},
    cache_allocation::{self, CacheAllocation},
    cluster::cluster_unless_oversubscribed,
    placement::Mapping,
};
use corral_policy::{if_affordable, Budget, Fixed, List, Result, View};

/// A small problem is solved long before `search_steps`: it gets this many for each pair of
/// programs.
const STEPS_PER_PAIR: usize = 30_000;

/// A plan in the making.
pub(super) struct Choice<'a> {
    pub(super) mapping: Mapping<'a>,
    pub(super) allocations: List<CacheAllocation>,
}

impl Choice<'_> {
    /// Replaces the choice if the search finds one that is enough better, with a throughput of at
    /// least `floor`. Returns whether it did.
    pub(super) fn improve(
        &mut self,
        view: &View,
        problem: &Problem<'_>,
        floor: Fixed,
        parameters: &Parameters,
        budget: &mut Budget,
    ) -> Result<bool> {
        let permille = |permille: u32| Fixed::ratio(permille.into(), 1000);
        let programs = problem.programs.len();
        let objective = Objective {
            programs: programs as u32,
            floor,
            move_cost: permille(parameters.move_cost_permille),
        };
        let cost = |layout: &Layout<'_>| objective.cost(layout.forecast());
        let balanced = budget.with_part(budget.left() / 2, |budget| {
            self.by_divide_and_content(view, problem, parameters, budget)
        })?;
        let starts = [
            (&self.mapping, &*self.allocations),
            (&balanced.mapping, &*balanced.allocations),
            (&self.mapping, &[][..]),
        ];
        let steps = programs
            .saturating_mul(programs)
            .saturating_mul(STEPS_PER_PAIR);
        let steps = steps.min(parameters.search_steps).min(budget.left()) / 3;

        let mut best = (
            problem.layout(&self.mapping, &self.allocations)?,
            &self.mapping,
        );
        let mut to_beat = cost(&best.0) - permille(parameters.min_gain_permille);
        let (mut rng, mut is_better) = (Rng::new(), false);
        for (mapping, allocations) in starts {
            let mut layout = problem.layout(mapping, allocations)?;
            budget.with_part(steps, |budget| layout.improve(&objective, &mut rng, budget))?;
            if cost(&layout) < to_beat {
                (to_beat, is_better) = (cost(&layout), true);
                best = (layout, mapping);
            }
        }

        let mut mapping = best.1.try_clone()?;
        self.allocations = problem.adopt(&best.0, &mut mapping)?;
        self.mapping = mapping;
        Ok(is_better)
    }

    /// What Divide&Content would choose if every application were new.
    fn by_divide_and_content(
        &self,
        view: &View,
        problem: &Problem<'_>,
        parameters: &Parameters,
        budget: &mut Budget,
    ) -> Result<Self> {
        let Parameters {
            streaming_ways,
            peak_mbps,
            ..
        } = *parameters;
        let parameters = balance::Settings {
            streaming_ways,
            peak_mbps,
            ..balance::Settings::THESIS
        };
        let mut mapping = self.mapping.try_clone()?;
        let mut groups = Groups::new(&view.caches, problem.programs, &mut mapping, &parameters)?;
        if_affordable(budget.with_part(budget.left() / 2, |budget| {
            groups.settle(problem.stable, problem.stable, budget)
        }))?;
        let allocations =
            cache_allocation::divide_caches(view, problem.programs, &mapping, |members, cache| {
                cluster_unless_oversubscribed(members, cache, streaming_ways, budget)
            })?;
        Ok(Self {
            mapping,
            allocations,
        })
    }
}
