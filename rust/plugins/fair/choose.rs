// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Searches from the best of three starts, and decides whether the result is worth a change.

use super::{
    problem::{Problem, REMOTE_MOVE},
    search::{Candidate, Objective},
    Parameters,
};
use corral_algorithms::{
    balance::{self, Groups},
    cache_allocation::{self, CacheAllocation},
    cluster::cluster_unless_oversubscribed,
    placement::Mapping,
};
use corral_policy::{if_affordable, Budget, Fixed, List, Result, View};

/// Learnt curves drift by a few percent. So a plan for the same programs must promise this many times
/// the usual gain.
const REVISION_GAIN: u32 = 5;

/// For the same reason, they get only one part in this many of the steps,
const LEARNT_DIVISOR: usize = 3;
/// up to this many programs. The search for more is further from its end.
const FEW_PROGRAMS: usize = 16;

/// A plan in the making.
pub(super) struct Choice<'a> {
    pub(super) mapping: Mapping<'a>,
    pub(super) allocations: List<CacheAllocation>,
}

/// What came of a search.
pub(super) struct Outcome<'a> {
    pub(super) choice: Choice<'a>,
    pub(super) has_changed: bool,
    /// The throughput that it had to keep.
    pub(super) floor: Fixed,
    pub(super) unfairness: Fixed,
}

impl<'a> Choice<'a> {
    /// This choice, unless the search finds one that is enough better. It must keep the
    /// throughput at `floor` or, without one, at that of undivided caches. `news` is how many
    /// programs the last search did not see as they are now.
    pub(super) fn improved(
        &self,
        view: &View,
        problem: &Problem<'_>,
        floor: Option<Fixed>,
        news: usize,
        parameters: &Parameters,
        budget: &mut Budget,
    ) -> Result<Outcome<'a>> {
        let permille = |permille: u32| Fixed::ratio(permille.into(), 1000);
        let programs = problem.programs.len();
        let divisor = if problem.is_learnt && programs <= FEW_PROGRAMS {
            LEARNT_DIVISOR
        } else {
            1
        };
        let steps = (steps_for(programs, news).checked_div(divisor).unwrap_or(0))
            .min(parameters.search_steps)
            .min(budget.left());

        // These must outlive every layout.
        let (balanced, balanced_shares);
        let shares = problem.shares(&self.mapping)?;
        let mut undivided = problem.layout(&shares, &[])?;
        let floor = floor.unwrap_or(undivided.forecast().throughput);
        let move_cost = permille(parameters.move_cost_permille) / Fixed::whole(REMOTE_MOVE);
        let objective = Objective::new(problem, floor, move_cost);
        // A program that is alone has nobody to be fair to.
        let is_shared = programs > 1;
        let allocations = if is_shared { &*self.allocations } else { &[] };
        let mut in_force = problem.layout(&shares, allocations)?;
        let kept = Candidate::of(&mut in_force, &objective)?;
        let factor = if problem.is_revision {
            REVISION_GAIN
        } else {
            1
        };
        let min_gain = permille(parameters.min_gain_permille) * Fixed::whole(factor);
        let to_beat = kept.price.cost() - min_gain;

        let mut start = (Candidate::of(&mut undivided, &objective)?, &self.mapping);
        if kept.price.cost() <= start.0.price.cost() {
            start.0 = Candidate::of(&mut in_force, &objective)?;
        }
        // Only Divide&Content splits a program between caches, or reunites it.
        let has_team = (self.mapping.workers.iter()).any(|worker| worker.app_threads > 1);
        if is_shared && has_team {
            balanced = budget.with_part(steps / 4, |budget| {
                self.by_divide_and_content(view, problem, parameters, budget)
            })?;
            balanced_shares = problem.shares(&balanced.mapping)?;
            let mut layout = problem.layout(&balanced_shares, &balanced.allocations)?;
            let candidate = Candidate::of(&mut layout, &objective)?;
            if candidate.price.beats(&start.0.price) {
                start = (candidate, &balanced.mapping);
            }
        }
        if is_shared && to_beat > Objective::LEAST_COST {
            budget.with_part(steps, |budget| start.0.improve(problem, &objective, budget))?;
        }

        let has_changed = start.0.price.cost() < to_beat;
        let (chosen, mapping) = if has_changed {
            start
        } else {
            (kept, &self.mapping)
        };
        let mut mapping = mapping.try_clone()?;
        let allocations = problem.adopt(&chosen.positions, &mut mapping)?;
        Ok(Outcome {
            choice: Self {
                mapping,
                allocations,
            },
            has_changed,
            floor,
            unfairness: chosen.price.unfairness,
        })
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
                let streaming_ways = balance::streaming_ways(cache, streaming_ways);
                cluster_unless_oversubscribed(members, cache, streaming_ways, budget)
            })?;
        Ok(Self {
            mapping,
            allocations,
        })
    }
}

/// The steps that are worth spending on that many `programs`, of which `news` have changed. With
/// eight times as many, the unfairness of measured programs falls by 1% or less.
fn steps_for(programs: usize, news: usize) -> usize {
    const PER_PROGRAM: usize = 8_000;
    const PER_PAIR: usize = 250;
    const MAX_PER_PROGRAM: usize = 18_000;
    /// A few programs have nearly as many choices of caps as eight.
    const MIN_IN_ALL: usize = 80_000;
    /// How many programs a change to one is expected to displace, itself included.
    const REACH: usize = 3;

    let each = PER_PAIR
        .saturating_mul(programs)
        .saturating_add(PER_PROGRAM);
    let each = each.max(MIN_IN_ALL.checked_div(programs).unwrap_or(0));
    let affected = news.saturating_mul(REACH).max(programs / 4).min(programs);
    affected.saturating_mul(each.min(MAX_PER_PROGRAM))
}
