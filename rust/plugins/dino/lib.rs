// SPDX-License-Identifier: GPL-2.0 OR MIT

//! DINO: spreads the threads that miss the cache most evenly over the groups.
//!
//! After Blagodurov, Zhuravlev, Dashti and Fedorova (2011), as C. Bilbao's thesis on PMCSched
//! describes it. Threads are turtles, devils or superdevils by their miss rate, and only classes
//! are balanced, so a rate that drifts within its class moves nothing. Pages are left to Linux's
//! NUMA balancing.
//!
//! # Where the thesis is silent
//!
//! - A thread's rate is the mean of its windows of 100 million instructions in the period. An
//!   application is left to Linux until one of its threads has a rate. In a simulation, the rate is
//!   that with an even share of the cache.
//! - Each thread weighs the mean rate of its class. A group's total is divided by its CPUs.
//! - Two groups exchange two threads of different classes, or one thread for a free CPU, while that
//!   narrows their gap by half a miss per 1,000 instructions and CPU. Threads of the smallest
//!   applications go first.
//! - Busy threads, pinned applications and overfull groups are treated as in Divide&Content.

#![cfg_attr(not(MODULE), no_std)]
#![forbid(unsafe_code)]
#![deny(missing_docs, clippy::float_arithmetic)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

mod spread;

use corral_algorithms::{
    busy::{Busy, BusyTracker},
    domains::Domains,
    placement::Assignments,
};
use corral_policy::{
    if_affordable, Application, Assessment, Budget, Counting, Facilities, Fixed, Length, List,
    PerThread, PerfEvent, Plan, Policy, Result, Statistic, View, Window,
};
use spread::{spread, MissClass};

corral_policy::parameters! {
    /// The settings of [`Dino`].
    pub struct Parameters {
        /// The misses per 1,000 instructions from which a thread is a devil.
        devil_threshold: u32 = 3, number(1, 1000);
        /// Those from which it is a superdevil.
        superdevil_threshold: u32 = 24, number(1, 1000);
        /// How long an application stays in its group after a move.
        min_migration_period_ms: u32 = 0, number(0, 3_600_000);
    }
}

/// The policy of `corral_dino`.
#[derive(Default)]
pub struct Dino {
    busy: BusyTracker,
    assignments: Assignments,
    rates: PerThread<MissRate>,
    turtles: u64,
    devils: u64,
    superdevils: u64,
}

/// A thread's misses per 1,000 instructions, over the last period in which it had a sample.
#[derive(Default)]
struct MissRate {
    last: Option<Fixed>,
    sum: Fixed,
    samples: u32,
}

impl Policy for Dino {
    type Parameters = Parameters;

    const PERIOD_MS: u32 = 1000;
    const NEEDS: Facilities = Facilities::COUNTERS;
    const COUNTING: Counting = Counting::everywhere(
        &[PerfEvent::Instructions, PerfEvent::CacheMisses],
        Window::of(Length::Instructions(100_000_000)),
    );
    const STATISTICS: &'static [Statistic<Self>] = &[
        ("migrations", |this| this.assignments.migrations),
        ("turtles", |this| this.turtles),
        ("devils", |this| this.devils),
        ("superdevils", |this| this.superdevils),
    ];

    fn decide(
        &mut self,
        view: &View,
        parameters: &Parameters,
        plan: &mut Plan,
        budget: &mut Budget,
    ) -> Result {
        let (domains, mut busy) = (Domains::groups(view)?, self.busy.update(view)?);
        self.measure(view, &busy)?;
        let rate = |thread| self.rates.get(thread).and_then(|rate| rate.last);
        busy.retain(|busy| busy.threads.iter().any(|thread| rate(thread.id).is_some()));
        let period_ms = parameters.min_migration_period_ms;
        let mut mapping = self
            .assignments
            .restore(view, &domains, busy.iter(), period_ms)?;

        let threads = mapping.workers.iter().map(|worker| {
            let rate = rate(worker.thread.id).unwrap_or_default();
            (MissClass::of(rate, parameters), rate)
        });
        let threads = List::collect(threads)?;
        if view.window_ends {
            if_affordable(spread(&mut mapping, &threads, budget))?;
        }
        [self.turtles, self.devils, self.superdevils] = MissClass::ALL
            .map(|class| threads.iter().filter(|(own, _)| *own == class).count() as u64);
        self.assignments.commit(view, &domains, &mapping, plan)
    }

    fn assess(&self, app: &Application, parameters: &Parameters) -> Assessment {
        let rate = (app.busiest_thread()).and_then(|thread| self.rates.get(thread.id)?.last);
        Assessment::of_class(rate.map(|rate| MissClass::of(rate, parameters).name()))
    }
}

impl Dino {
    fn measure(&mut self, view: &View, busy: &[Busy<'_>]) -> Result {
        self.rates.refresh_awake(view)?;
        for Busy { app, threads, .. } in busy {
            for sample in &app.samples {
                let rate = self.rates.get_mut(sample.thread);
                if let Some((rate, misses)) = rate.zip(sample.misses_per_kiloinstruction()) {
                    rate.sum += misses;
                    rate.samples = rate.samples.saturating_add(1);
                }
            }
            if !view.window_ends {
                continue;
            }
            // A simulation has no samples: there a thread has its even share of a group's cache.
            let simulated = app.profile.as_ref().map(|profile| {
                let ways = u64::from(profile.ways()).saturating_mul(view.groups.len() as u64);
                let ways = Fixed::ratio(ways, view.cpus.count().into()).max(Fixed::ONE);
                profile.misses_per_kiloinstruction(ways)
            });
            for thread in threads {
                let rate = self.rates.entry(thread.id)?;
                let mean = (rate.samples > 0).then(|| rate.sum / Fixed::whole(rate.samples));
                let last = simulated.or(mean).or(rate.last);
                *rate = MissRate {
                    last,
                    ..MissRate::default()
                };
            }
        }
        Ok(())
    }
}
