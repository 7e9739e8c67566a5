// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Divide&Content: spreads contention evenly over the caches, then divides each with LFOC+.
//!
//! After sections 3.2 and 4 of C. Bilbao's thesis on PMCSched. A group is the CPUs of one cache.
//! Beyond the thesis, an application is placed as soon as its class is known, even if the groups
//! are not uneven enough for algorithm 3, and every move is reviewed by the contention model.
//!
//! # Balancing
//!
//! An application's bandwidth load is its monitored traffic, or else what its curve gives. A
//! group's is that of its whole socket. Each period, a group is balanced with the first other one
//! that is uneven with it by the thresholds in [`Parameters`], trying those of its own node first.
//! Groups that are sampling, have migrations pending or were balanced in this period are left out.
//! Balancing assigns the applications of the two groups anew:
//!
//! 1. Those that may not enter the other group, or moved within `min_migration_period_ms`, stay.
//! 2. Multithreaded ones, the largest first, are packed into one group if either has room. One that
//!    is split stays so unless cache is short, and also if it streams from two nodes.
//! 3. Sensitive ones go to the lower LLC load, and then streaming ones to the lower bandwidth load,
//!    the heaviest first. Light ones stay if there is room.
//! 4. If the bandwidth loads still differ by more than the threshold, threads of multithreaded
//!    streaming applications are swapped with light ones while that narrows the gap.
//!
//! A group with more busy threads than CPUs is not partitioned.
//!
//! # Where the thesis is silent
//!
//! - The thesis gives 15% and 35% under other names than its algorithm uses. They are taken as
//!   `low_bandwidth_percent` and `bandwidth_load_percent`, in that order.
//! - On a tie an application stays. An assignment is used only if it lowers the imbalance, and the
//!   model predicts no rise in unfairness and no loss of 1% of throughput. Each move is charged for
//!   a cold cache, and one to another node also for each of its misses.
//! - An application is left to Linux until its class is known. Then its group is balanced with
//!   every other at once, after waiting up to 2 s for others that are still being learnt. This
//!   first placement goes ahead below the thresholds if that lowers the predicted unfairness by
//!   0.01 after those charges. For the same gain it exchanges a light application that one way
//!   slows by 2% for a single thread of the other group, unless that leaves the two uneven.
//! - A thread that has slept through the whole last period does not limit its application,
//!   and still keeps its own affinity.
//! - Linux cannot spread confined threads, so the plugin does. Hyperthreads are used once every
//!   core is, and on an oversubscribed machine each group holds threads in proportion to its CPUs.
//! - An application that has had no busy thread for half a second is given back to Linux.

#![cfg_attr(not(MODULE), no_std)]
#![forbid(unsafe_code)]
#![deny(missing_docs, clippy::float_arithmetic)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

use corral_algorithms::{
    balance::{self, stable_groups, Groups},
    cache_allocation,
    cluster::cluster_unless_oversubscribed,
    learn::{self, Learner},
    placement::{Assignments, Mapping},
};
use corral_policy::{
    if_affordable, Application, Assessment, Budget, Counting, Facilities, List, PerApplication,
    Plan, Policy, Resources, Result, Statistic, Subscriptions, View,
};

corral_policy::parameters! {
    /// The settings of [`DivideAndContent`].
    pub struct Parameters {
        /// The size of a partition for streaming programs, and their LLC load; 0 follows the cache.
        streaming_ways: u32 = 0, number(0, 31);
        /// The misses per 1,000 cycles from which a program may be streaming; 0 derives them.
        streaming_threshold: u32 = 0, number(0, 1000);
        /// The samples that a sweep takes at each size.
        sampling_windows: u32 = 2, number(1, 100);
        /// How long an application stays in its group after a move.
        min_migration_period_ms: u32 = 8_000, number(0, 3_600_000);
        /// Where the memory of one socket saturates, in MB/s; 0 is the machine's figure.
        peak_mbps: u32 = 0, number(0, 10_000_000);
        /// By how many ways the LLC loads of two groups must differ; 0 follows the cache.
        llc_load_threshold: u32 = 0, number(0, 1024);
        /// The part of the peak up to which bandwidth is no reason to balance.
        low_bandwidth_percent: u32 = balance::Settings::THESIS.low_bandwidth_percent, number(0, 100);
        /// The part of the peak by which the bandwidth loads of two groups must differ.
        bandwidth_load_percent: u32 = balance::Settings::THESIS.bandwidth_load_percent, number(0, 100);
        /// Whether newcomers are placed at once and by the model. The thesis does neither.
        first_placement: bool = true, flag();
    }
}

impl Parameters {
    fn balancing(&self) -> balance::Settings {
        balance::Settings {
            streaming_ways: self.streaming_ways,
            peak_mbps: self.peak_mbps,
            llc_load_threshold: self.llc_load_threshold,
            low_bandwidth_percent: self.low_bandwidth_percent,
            bandwidth_load_percent: self.bandwidth_load_percent,
        }
    }
}

/// The policy of `corral_dc`.
#[derive(Default)]
pub struct DivideAndContent {
    learner: Learner,
    assignments: Assignments,
    /// Whether each application has had its first placement.
    placed: PerApplication<bool>,
}

impl Policy for DivideAndContent {
    type Parameters = Parameters;

    const OWNS: Resources = Resources::BOTH;
    const PERIOD_MS: u32 = 1000;
    const SUBSCRIPTIONS: Subscriptions = Subscriptions::APPLICATIONS;
    const NEEDS: Facilities = Facilities::COUNTERS.and(Facilities::CACHE_ALLOCATION);
    const COUNTING: Counting = learn::COUNTING;
    const STATISTICS: &'static [Statistic<Self>] =
        corral_algorithms::learner_statistics![("migrations", |this| this.assignments.migrations),];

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
        let mut mapping = (self.assignments).restore(
            view,
            &domains,
            known,
            parameters.min_migration_period_ms,
        )?;

        if self.learner.is_settled(view) {
            let stable = stable_groups(view, &domains, &mapping, &self.learner)?;
            let fresh = groups_with_newcomers(&mut self.placed, view, &mapping, &stable)?;
            let balancing = parameters.balancing();
            let mut groups = Groups::new(&view.caches, &programs, &mut mapping, &balancing)?;
            // What is left undone for lack of steps is still a valid mapping.
            if_affordable(budget.with_part(budget.left() / 2, |budget| {
                if parameters.first_placement {
                    groups.settle(&fresh, &stable, budget)?;
                }
                if view.window_ends {
                    groups.divide_and_content(&stable, budget)
                } else {
                    Ok(())
                }
            }))?;
        }
        self.assignments.commit(view, &domains, &mapping, plan)?;

        let allocations =
            cache_allocation::divide_caches(view, &programs, &mapping, |members, cache| {
                let streaming_ways = balance::streaming_ways(cache, parameters.streaming_ways);
                self.learner.divide_unless_swept(members, cache, || {
                    cluster_unless_oversubscribed(members, cache, streaming_ways, budget)
                })
            })?;
        self.learner
            .publish(view, &domains, &busy, allocations, plan)
    }

    fn assess(&self, app: &Application, _: &Parameters) -> Assessment {
        self.learner.assess(app)
    }
}

/// Those of the `stable` groups that hold an application for the first time.
fn groups_with_newcomers(
    placed: &mut PerApplication<bool>,
    view: &View,
    mapping: &Mapping<'_>,
    stable: &[usize],
) -> Result<List<usize>> {
    placed.refresh_awake(view)?;
    let mut fresh = List::new();
    for worker in mapping
        .workers
        .iter()
        .filter(|worker| stable.binary_search(&worker.domain).is_ok())
    {
        let is_new = !core::mem::replace(placed.entry(worker.app)?, true);
        if let (true, Err(index)) = (is_new, fresh.binary_search(&worker.domain)) {
            fresh.insert(index, worker.domain)?;
        }
    }
    Ok(fresh)
}
