// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Searches placement, clusters and bandwidth caps together for the least unfairness.
//!
//! The curves are learnt as in LFOC+, and noisy ones go through [`corral_algorithms::denoise`].
//! The model of [`corral_algorithms::contention`] scores each candidate. The caches of a socket
//! share its memory, which never saturates if its peak is unknown. The search keeps the predicted
//! throughput at or above that without partitioning, and changes the plan only for a gain that
//! outweighs the move.
//!
//! # The search
//!
//! It starts from the plan in force, from no partitioning or, if some program has several threads,
//! from Divide&Content's answer, whichever is best. It is simulated annealing with a fixed seed, in
//! two rounds. Its steps grow with the number of programs that have changed. A move
//!
//! - shifts a way, merges two clusters or splits one off;
//! - takes an application to another cluster or cache, or swaps two; or
//! - changes who has a cap, or how the capped share the bandwidth.
//!
//! The ways that a move frees go one by one to the cluster with the worst slowdown. Only the
//! clusters that it changed are predicted again.
//!
//! It minimises the predicted unfairness plus these costs:
//!
//! | For | Cost |
//! |---|---|
//! | Throughput | A quarter of the mean speed is taken off. |
//! | Throughput below the floor | 100 times the shortfall in mean speed |
//! | Each thread that leaves the node of its memory | `move_cost_permille` |
//! | Any other migrated thread | A third of that |
//! | Each thread that moves while the same programs run, by learnt curves | 3 times `move_cost_permille` more |
//! | Each cap | 0.002 |
//! | Saturated memory | A fifth of the part of its demand that it turns away |
//! | A program that holds less than a way | A little, by how fast the others evict its lines |
//! | Any change to the plan in force | `min_gain_permille` |
//!
//! The costs of saturation and of less than a way favour plans that the model can judge.
//!
//! The floor is the throughput without partitioning, with the threads where they were when the
//! workload last changed. Every candidate keeps these rules:
//!
//! - Any two masks of a cache are equal or disjoint, and each is contiguous. Clusters and caps fit
//!   in the classes of service.
//! - Caps bring the demand down to the peak, so they only share out bandwidth that is short. None
//!   is below 2% of the peak. A cache with more threads than cores has none, since on some
//!   processors a cap also slows the core's other thread.
//! - Affinities, fixed memory, unlike caches, `min_migration_period_ms` and oversubscription limit
//!   moves as in Divide&Content. An application is moved whole; only Divide&Content's answer splits
//!   one.
//!
//! A search runs when an application has arrived, left or been sampled again, when threads have
//! changed their cache or may move again, and when a parameter changes. It waits for up to 2 s
//! while applications are being learnt, and then runs at most once a period until they are.
//! Meanwhile a newcomer gets the ways that another has left, or joins the widest cluster.

#![cfg_attr(not(MODULE), no_std)]
#![forbid(unsafe_code)]
#![deny(missing_docs, clippy::float_arithmetic)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

mod arithmetic;
mod choose;
mod cluster;
mod curves;
mod inputs;
mod layout;
mod memory;
mod moves;
mod problem;
mod search;

use corral_algorithms::{
    balance,
    cache_allocation::{self, CacheAllocation},
    learn::{self, Learner},
    placement::Assignments,
};
use corral_policy::{
    Application, Assessment, Budget, Cache, Counting, Facilities, Fixed, List, Plan, Policy,
    Resources, Result, Statistic, Subscriptions, View,
};
use {choose::Choice, inputs::SearchInputs, problem::Problem};

corral_policy::parameters! {
    /// The settings of [`Fair`].
    pub struct Parameters {
        /// The size of a streaming partition in Divide&Content's answer; 0 follows the cache.
        streaming_ways: u32 = 0, number(0, 31);
        /// The misses per 1,000 cycles from which a program may be streaming; 0 derives them.
        streaming_threshold: u32 = 0, number(0, 1000);
        /// The samples that a sweep takes at each size.
        sampling_windows: u32 = 2, number(1, 100);
        /// How long an application stays on its cache after a move.
        min_migration_period_ms: u32 = 8_000, number(0, 3_600_000);
        /// Where the memory of one socket saturates, in MB/s; 0 is the machine's figure.
        peak_mbps: u32 = 0, number(0, 10_000_000);
        /// The most steps of one search.
        search_steps: usize = 3_000_000, number(0, 10_000_000);
        /// The fall in unfairness, in thousandths, that a new plan must promise.
        min_gain_permille: u32 = 5, number(0, 10_000);
        /// What it must promise on top of that for each thread that it takes to another node.
        move_cost_permille: u32 = 3, number(0, 10_000);
        /// Whether to cap bandwidth where the hardware can.
        caps: bool = true, flag();
    }
}

/// The policy of `corral_fair`.
#[derive(Default)]
pub struct Fair {
    learner: Learner,
    assignments: Assignments,
    last: LastResult,
    searches: u64,
    changes: u64,
}

/// The result of the last search.
#[derive(Default)]
struct LastResult {
    /// Those that the rest refers to.
    caches: List<Cache>,
    inputs: SearchInputs,
    allocations: List<CacheAllocation>,
    /// The throughput without partitioning, where the workload was when it last changed.
    floor: Fixed,
    unfairness: Fixed,
}

impl Policy for Fair {
    type Parameters = Parameters;

    const OWNS: Resources = Resources::BOTH;
    const PERIOD_MS: u32 = 1000;
    const SUBSCRIPTIONS: Subscriptions = Subscriptions::APPLICATIONS;
    const NEEDS: Facilities = Facilities::COUNTERS.and(Facilities::CACHE_ALLOCATION);
    const COUNTING: Counting = learn::COUNTING;
    const STATISTICS: &'static [Statistic<Self>] = corral_algorithms::learner_statistics![
        ("migrations", |this| this.assignments.migrations),
        ("searches", |this| this.searches),
        ("changes", |this| this.changes),
        ("caps", |this| this.last.caps()),
        ("predicted_unfairness_permille", |this| {
            this.last.unfairness.of(1000)
        }),
    ];

    fn decide(
        &mut self,
        view: &View,
        parameters: &Parameters,
        plan: &mut Plan,
        budget: &mut Budget,
    ) -> Result {
        let settings = learn::Settings {
            streaming_threshold: parameters.streaming_threshold,
            sampling_windows: parameters.sampling_windows,
        };
        let (domains, busy) = self.learner.observe(view, &settings)?;
        let programs = self.learner.programs(&busy)?;
        let known = programs.iter().map(|program| program.busy);
        let mapping = (self.assignments).restore(
            view,
            &domains,
            known,
            parameters.min_migration_period_ms,
        )?;

        let last = &mut self.last;
        if *last.caches != *view.caches {
            let caches = List::collect(view.caches.iter().copied())?;
            *last = LastResult {
                caches,
                ..LastResult::default()
            };
        }
        let stable = balance::stable_groups(view, &domains, &mapping, &self.learner)?;
        let inputs = SearchInputs::of(view, parameters, &programs, &stable, &mapping)?;
        let allocations = cache_allocation::renew(&last.allocations, &view.caches, &mapping)?;
        let mut choice = Choice {
            mapping,
            allocations,
        };

        // While applications keep coming, one search a period has to do.
        let is_due =
            !self.learner.is_learning() || (self.learner.is_settled(view) && view.window_ends);
        let news = inputs.news_since(&last.inputs);
        if is_due && news > 0 && !self.learner.awaits_restart() {
            let has_same_programs = inputs.has_programs_of(&last.inputs);
            let floor = inputs.has_workload_of(&last.inputs).then_some(last.floor);
            let outcome = {
                let problem = Problem::new(
                    view,
                    &programs,
                    &choice.mapping,
                    &stable,
                    has_same_programs,
                    parameters,
                )?;
                choice.improved(view, &problem, floor, news, parameters, budget)?
            };
            choice = outcome.choice;
            (last.floor, last.unfairness) = (outcome.floor, outcome.unfairness);
            last.allocations = List::collect(choice.allocations.iter().copied())?;
            last.inputs = SearchInputs::of(view, parameters, &programs, &stable, &choice.mapping)?;
            self.searches = self.searches.saturating_add(1);
            self.changes = self.changes.saturating_add(outcome.has_changed.into());
        }
        self.assignments
            .commit(view, &domains, &choice.mapping, plan)?;
        self.learner
            .publish(view, &domains, &busy, choice.allocations, plan)
    }

    fn assess(&self, app: &Application, _: &Parameters) -> Assessment {
        self.learner.assess(app)
    }
}

impl LastResult {
    fn caps(&self) -> u64 {
        self.allocations
            .iter()
            .filter_map(|allocation| allocation.allotment.cap_mbps)
            .count() as u64
    }
}
