// SPDX-License-Identifier: GPL-2.0 OR MIT

//! LFOC+: divides each last-level cache so that its programs are slowed evenly.
//!
//! After Saez, Castro, Fanizzi and Prieto-Matias (2022), and section 2.2.4 of C. Bilbao's thesis.
//! Streaming programs are confined to a few ways, sensitive ones get the rest alone or in pairs,
//! and light ones go where they do least harm. Threads stay wherever they are.
//! Beyond LFOC+, the borrowers of a plugin that lends cores give way to its lenders.
//!
//! # Learning
//!
//! `dc` and `fair` learn in the same way.
//!
//! 1. Only busy threads count. A new thread is busy if it is runnable, but one that wakes from a
//!    long sleep must first run for a quarter of a period or be runnable at both its ends. An
//!    application without busy threads keeps its curves, and adds nothing to the cost of a
//!    decision.
//! 2. A new application warms up for 3 windows of 100 million instructions, or for 150 ms of CPU
//!    time if that comes first. Then it joins the queue for a sweep.
//! 3. A sweep measures the oldest busy thread for `sampling_windows` windows of 10 million
//!    instructions at each size.
//! 4. The sweep stops early below 0.2 misses per 1,000 cycles. It also stops at 5 ways if the
//!    program is above `streaming_threshold` and has lost less than 15% of its misses and 2% of its
//!    time since the first way. The curves are then flat. Otherwise the point for the whole cache
//!    is extrapolated.
//! 5. To reduce noise, each IPC is drawn two thirds of the way, and at most 2%, towards a line
//!    fitted to the misses. The curves are then made to fall with size.
//!
//! A sweep is abandoned when its thread exits, leaves the cache, or gives no sample for 100 ms
//! while it sleeps or for a second while it is runnable.
//!
//! An application is swept again when the mean of its last 5 windows shows another phase. LFOC+'s
//! signs of that are:
//!
//! - for a light one, more misses than `streaming_threshold`;
//! - for a streaming one, fewer than 30% of the threshold;
//! - for a sensitive one, fewer than the threshold within its critical size, or more beyond it.
//!
//! Many programs show these signs all their life. So the misses per instruction must also be 25%
//! off what the curve gives within a way of the application's occupancy, or at any size where
//! occupancy is not monitored. If they are off by a factor of two, no sign is needed. Small numbers
//! of misses are ignored either way. After a sweep that was abandoned or found the same class, the
//! application waits 250 ms for the next, and twice as long each further time, up to 32 s. A
//! newcomer's first three abandoned sweeps cost it only another warm-up.
//!
//! # Clustering
//!
//! These are the rules of the PBBCache simulator. Each decision divides each cache anew, by the
//! threads that are on it. A thread that moves to another cache has all its ways until the next
//! decision.
//!
//! 1. With no sensitive application, the cache is not divided.
//! 2. The streaming applications share `streaming_ways` ways. If that is 1, they get 2 when there
//!    are more than five of them or one has several threads. At least one way is left for the
//!    sensitive ones.
//! 3. *Pair clustering* divides the rest. It starts from the lookahead algorithm on the slowdown
//!    curves, moves single ways to the most slowed application, and then tries letting two
//!    applications share their ways. The fairest candidate wins.
//! 4. A streaming way has five places, and each free place takes two light applications. The other
//!    light ones are dealt to the sensitive clusters in turn.
//!
//! # Where LFOC+ is silent
//!
//! - Two applications whose ways are stolen are priced as if each still had one, as in PBBCache. If
//!   one has gained a way since, the pair keeps it.
//! - With more sensitive applications than ways, or more clusters than classes of service, they
//!   form two tiers by their slowdown with one way. The contention model picks the cut and the
//!   sizes, or one shared cluster if that is fairer. They also share one cluster when the decision
//!   runs out of steps.
//! - An application that is not classified yet joins the widest cluster.
//! - The least sensitive cluster gets the end of the cache that devices fill too.
//! - More threads than CPUs do not stop the partitioning.

#![cfg_attr(not(MODULE), no_std)]
#![forbid(unsafe_code)]
#![deny(missing_docs, clippy::float_arithmetic)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

mod borrowers;

use borrowers::Borrowers;
use corral_algorithms::{
    balance, cache_allocation,
    cluster::cluster,
    domains::Domains,
    learn::{self, Learner, Program},
    placement::{Mapping, Worker},
};
use corral_policy::{
    Application, Assessment, Budget, Counting, Facilities, List, Plan, Policy, Resources, Result,
    Statistic, Subscriptions, View,
};

corral_policy::parameters! {
    /// The settings of [`Lfoc`].
    pub struct Parameters {
        /// The size of a partition for streaming programs; 0 follows the cache.
        streaming_ways: u32 = 0, number(0, 31);
        /// The misses per 1,000 cycles from which a program may be streaming.
        streaming_threshold: u32 = 10, number(1, 1000);
        /// The samples that a sweep takes at each size.
        sampling_windows: u32 = 2, number(1, 100);
        /// Where the memory of one socket saturates, in MB/s; 0 is the machine's figure.
        peak_mbps: u32 = 0, number(0, 10_000_000);
    }
}

/// The policy of `corral_lfoc`.
#[derive(Default)]
pub struct Lfoc {
    learner: Learner,
}

impl Policy for Lfoc {
    type Parameters = Parameters;

    const OWNS: Resources = Resources::MEMORY;
    const PERIOD_MS: u32 = 500;
    const SUBSCRIPTIONS: Subscriptions = Subscriptions::APPLICATIONS;
    const NEEDS: Facilities = Facilities::COUNTERS.and(Facilities::CACHE_ALLOCATION);
    const COUNTING: Counting = learn::COUNTING;
    const STATISTICS: &'static [Statistic<Self>] = corral_algorithms::learner_statistics![];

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
            full_curves: false,
        };
        let (domains, busy) = self.learner.observe(view, &settings)?;
        let programs = self.learner.programs(&busy, &settings)?;

        let borrowers = Borrowers::new(&domains, &busy, &programs)?;
        let mapping = as_found(view, &programs, &domains, &borrowers)?;
        let mut allocations =
            cache_allocation::divide_caches(view, &programs, &mapping, |members, cache| {
                let streaming_ways = balance::streaming_ways(cache, parameters.streaming_ways);
                cluster(members, cache, streaming_ways, budget)
            })?;
        borrowers.limit(view, parameters, &mut allocations)?;
        self.learner
            .publish(view, &domains, &busy, allocations, plan)
    }

    fn assess(&self, app: &Application, parameters: &Parameters) -> Assessment {
        self.learner.assess(app, parameters.streaming_threshold)
    }
}

/// Where Linux or another plugin has put the threads, without those of `borrowers` that give way.
fn as_found<'a>(
    view: &View,
    programs: &[Program<'a>],
    domains: &'a Domains,
    borrowers: &Borrowers<'_>,
) -> Result<Mapping<'a>> {
    let mut workers = List::new();
    for (index, Program { busy, .. }) in programs.iter().enumerate() {
        for &worker in &Worker::as_found(view, domains, index, busy)? {
            if !borrowers.gives_way(busy, worker.domain) {
                workers.push(worker)?;
            }
        }
    }
    Mapping::new(workers, domains)
}
