// SPDX-License-Identifier: GPL-2.0 OR MIT

//! LFOC+: divides each last-level cache so that its programs are slowed evenly.
//!
//! After Saez, Castro, Fanizzi and Prieto-Matias (2022), and section 2.2.4 of C. Bilbao's thesis.
//! Streaming programs are confined to a few ways, sensitive ones get the rest alone or in pairs,
//! and light ones go where they do least harm. Threads stay wherever they are.
//! Beyond LFOC+, the borrowers of a plugin that lends cores give way to its lenders.

#![cfg_attr(not(MODULE), no_std)]
#![forbid(unsafe_code)]
#![deny(missing_docs, clippy::float_arithmetic)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

mod borrowers;

use borrowers::Borrowers;
use corral_algorithms::{
    cache_allocation,
    cluster::cluster,
    domains::Domains,
    learn::{self, Learner, Program},
    placement::{Hold, Mapping, Worker},
};
use corral_policy::{
    Application, Assessment, Budget, Counting, Facilities, List, Plan, Policy, Resources, Result,
    Statistic, Subscriptions, View,
};

corral_policy::parameters! {
    /// The settings of [`Lfoc`].
    pub struct Parameters {
        /// The size of a partition for streaming programs.
        streaming_ways: u32 = 2, number(1, 31);
        /// The misses per 1,000 cycles from which a program may be streaming.
        streaming_threshold: u32 = 10, number(1, 1000);
        /// The samples that a sweep takes at each size.
        sampling_windows: u32 = 2, number(1, 100);
        /// Where the memory of one cache saturates, in MB/s; 0 is the default.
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
        let mapping = as_found(&programs, &domains, &borrowers)?;
        let mut allocations =
            cache_allocation::divide_caches(view, &programs, &mapping, |members, cache| {
                cluster(members, cache, parameters.streaming_ways, budget)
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
    programs: &[Program<'a>],
    domains: &Domains,
    borrowers: &Borrowers<'_>,
) -> Result<Mapping<'a>> {
    let mut workers = List::new();
    for (index, Program { busy, .. }) in programs.iter().enumerate() {
        for &thread in &busy.threads {
            let domain = domains.of(thread);
            if let Some(domain) = domain.filter(|&domain| !borrowers.gives_way(busy, domain)) {
                workers.push(Worker::new(index, busy, thread, domain, Hold::Pinned))?;
            }
        }
    }
    Mapping::new(workers, domains)
}
