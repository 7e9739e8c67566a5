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
//! - Each period, a thread's rate goes halfway to the mean of its samples. A new thread starts with
//!   the rate of its application, which is left to Linux until it has one. In a simulation, the
//!   rate is that with an even share of the cache.
//! - The thesis's thresholds of 3 and 24 suit its caches and its programs. By default they keep
//!   that ratio, but follow the highest rate on the machine.
//! - Each thread weighs the mean rate of its class. A group's total is divided by its CPUs.
//! - Two groups exchange two threads of different classes, or one thread for a free CPU, while that
//!   narrows their gap by half a miss per 1,000 instructions and CPU. Threads of the smallest
//!   applications go first, and of those the ones that miss least.
//! - The groups of each node are evened out first. Those of different nodes exchange threads only
//!   while one has superdevils to spare. For a thread that leaves its memory, the gap must narrow by
//!   half its own misses more.
//! - Busy threads, overfull groups and where an application may go are as in Divide&Content.

#![cfg_attr(not(MODULE), no_std)]
#![forbid(unsafe_code)]
#![deny(missing_docs, clippy::float_arithmetic)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

mod class;
mod rates;
mod spread;

use class::MissClass;
use corral_algorithms::{busy::BusyTracker, domains::Domains, placement::Assignments};
use corral_policy::{
    if_affordable, Application, Assessment, Budget, Counting, Facilities, Fixed, Length, List,
    PerfEvent, Plan, Policy, Result, Statistic, View, Window,
};
use rates::MissRates;
use spread::spread;

corral_policy::parameters! {
    /// The settings of [`Dino`].
    pub struct Parameters {
        /// The misses per 1,000 instructions from which a thread is a devil; 0 follows the highest.
        devil_threshold: u32 = 0, number(0, 1000);
        /// Those from which it is a superdevil.
        superdevil_threshold: u32 = 0, number(0, 1000);
        /// How long an application stays in its group after a move.
        min_migration_period_ms: u32 = 8_000, number(0, 3_600_000);
    }
}

/// The policy of `corral_dino`.
#[derive(Default)]
pub struct Dino {
    busy: BusyTracker,
    assignments: Assignments,
    rates: MissRates,
    /// The highest miss rate of a busy thread.
    highest_rate: Fixed,
    turtles: u64,
    devils: u64,
    superdevils: u64,
}

impl Policy for Dino {
    type Parameters = Parameters;

    const PERIOD_MS: u32 = 1000;
    const NEEDS: Facilities = Facilities::COUNTERS;
    const COUNTING: Counting = Counting::everywhere(
        &[PerfEvent::Instructions, PerfEvent::CacheMisses],
        Window::of(Length::RunTimeNs(40_000_000)),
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
        self.rates.update(view, &busy)?;
        let rate = |app, thread| self.rates.of(app, thread);
        busy.retain(|busy| {
            (busy.threads.iter()).any(|thread| rate(busy.app.id, thread.id).is_some())
        });
        let period_ms = parameters.min_migration_period_ms;
        let mut mapping = self
            .assignments
            .restore(view, &domains, busy.iter(), period_ms)?;

        let rates = mapping.workers.iter();
        let rates = List::collect(
            rates.map(|worker| rate(worker.app, worker.thread.id).unwrap_or_default()),
        )?;
        self.highest_rate = rates.iter().copied().max().unwrap_or_default();
        let class = |rate| MissClass::of(rate, self.highest_rate, parameters);
        let threads = List::collect(rates.iter().map(|&rate| (class(rate), rate)))?;
        if view.window_ends {
            if_affordable(spread(&mut mapping, &threads, budget))?;
        }
        [self.turtles, self.devils, self.superdevils] = MissClass::ALL
            .map(|class| threads.iter().filter(|(own, _)| *own == class).count() as u64);
        self.assignments.commit(view, &domains, &mapping, plan)
    }

    fn assess(&self, app: &Application, parameters: &Parameters) -> Assessment {
        let rate = (app.busiest_thread()).and_then(|thread| self.rates.of(app.id, thread.id));
        Assessment::of_class(
            rate.map(|rate| MissClass::of(rate, self.highest_rate, parameters).name()),
        )
    }
}
