// SPDX-License-Identifier: GPL-2.0 OR MIT

//! LFOC+: divides each last-level cache so that its programs are slowed evenly.
//!
//! After Saez, Castro, Fanizzi and Prieto-Matias (2022), and section 2.2.4 of C. Bilbao's thesis.
//! Streaming programs are confined to a few ways, sensitive ones get the rest alone or in pairs,
//! and light ones go where they do least harm. Threads stay wherever they are.
//! Beyond LFOC+, the borrowers of a plugin that lends cores give way to its lenders.
//!
//! It learns their curves with [`corral_algorithms::learn`], as `dc` and `fair` do.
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
        /// The misses per 1,000 cycles from which a program may be streaming; 0 derives them.
        streaming_threshold: u32 = 0, number(0, 1000);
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
        };
        let (domains, busy) = self.learner.observe(view, &settings)?;
        let programs = self.learner.programs(&busy)?;

        let borrowers = Borrowers::new(&domains, &busy, &programs)?;
        let mapping = as_found(view, &programs, &domains, &borrowers)?;
        let mut allocations =
            cache_allocation::divide_caches(view, &programs, &mapping, |members, cache| {
                let streaming_ways = balance::streaming_ways(cache, parameters.streaming_ways);
                self.learner.divide_unless_swept(members, cache, || {
                    cluster(members, cache, streaming_ways, budget)
                })
            })?;
        borrowers.limit(view, parameters, &mut allocations)?;
        self.learner
            .publish(view, &domains, &busy, allocations, plan)
    }

    fn assess(&self, app: &Application, _: &Parameters) -> Assessment {
        self.learner.assess(app)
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
