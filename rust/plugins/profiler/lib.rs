// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The kernel's half of `corralctl profile`: gives one application some ways and counts for it.
//!
//! With more than 65,536 pairs of an application and a cache, the other applications are kept off
//! those ways only on the caches where their threads last ran. An application that has slept
//! through the whole last period is not limited until the first decision after it wakes.

#![cfg_attr(not(MODULE), no_std)]
#![forbid(unsafe_code)]
#![deny(missing_docs, clippy::float_arithmetic)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

use corral_algorithms::domains::Domains;
use corral_policy::{prelude::*, ApplicationId};

const EVENTS: [PerfEvent; 4] = [
    PerfEvent::Instructions,
    PerfEvent::Cycles,
    PerfEvent::CacheMisses,
    PerfEvent::CacheReferences,
];
/// Short, because what a thread does after its last whole window is not counted.
const WINDOW: Window = Window::of(Length::RunTimeNs(4_000_000));
/// With more pairs of an application and a cache, the others are kept away only where they run.
const MAX_ALLOTMENTS: usize = 1 << 16;

corral_policy::parameters! {
    /// The settings of [`Profiler`]. A change starts its totals from zero.
    pub struct Parameters {
        /// The id of the application to measure; 0 is none.
        application: u64 = 0, number(0, u64::MAX);
        /// The ways it gets of each cache. Other applications share the rest, if there are any.
        ways: u32 = 1, number(1, 32);
        /// The cap on its bandwidth on each cache, in MB/s; 0 is none.
        cap_mbps: u32 = 0, number(0, 10_000_000);
    }
}

/// The policy of `corral_profiler`.
#[derive(Default)]
pub struct Profiler {
    subject: (u64, u32, u32),
    tag: u32,
    cache_ways: u32,
    totals: Totals,
}

#[derive(Default)]
struct Totals {
    run_time_ns: u64,
    /// One for each of [`EVENTS`].
    counts: [u64; EVENTS.len()],
    max_occupancy_bytes: u64,
}

impl Totals {
    fn add(&mut self, sample: &Sample) {
        if sample.ipc().is_none() || sample.misses_per_kilocycle().is_none() {
            return;
        }
        self.run_time_ns = self.run_time_ns.saturating_add(sample.run_time_ns);
        for (total, event) in self.counts.iter_mut().zip(EVENTS) {
            *total = total.saturating_add(sample.count(event).unwrap_or(0));
        }
    }
}

impl Policy for Profiler {
    type Parameters = Parameters;

    const OWNS: Resources = Resources::MEMORY;
    const NEEDS: Facilities = Facilities::COUNTERS.and(Facilities::CACHE_ALLOCATION);
    const COUNTING: Counting = Counting::everywhere(&EVENTS, WINDOW);
    const PERIOD_MS: u32 = 50;
    const STATISTICS: &'static [Statistic<Self>] = &[
        ("cache_ways", |this| this.cache_ways.into()),
        ("run_time_ns", |this| this.totals.run_time_ns),
        ("instructions", |this| this.totals.counts[0]),
        ("cycles", |this| this.totals.counts[1]),
        ("misses", |this| this.totals.counts[2]),
        ("references", |this| this.totals.counts[3]),
        ("occupancy_bytes", |this| this.totals.max_occupancy_bytes),
    ];

    fn decide(
        &mut self,
        view: &View,
        parameters: &Parameters,
        plan: &mut Plan,
        budget: &mut Budget,
    ) -> Result {
        let subject = (parameters.application, parameters.ways, parameters.cap_mbps);
        if core::mem::replace(&mut self.subject, subject) != subject {
            (self.tag, self.totals) = (self.tag.wrapping_add(1), Totals::default());
        }
        self.cache_ways = view
            .caches
            .iter()
            .map(|cache| cache.ways)
            .min()
            .unwrap_or(0);
        let id = ApplicationId(parameters.application);
        let Some(measured) = view.application(id) else {
            return Ok(());
        };

        let tag = self.tag;
        plan.set_window(id, Window { tag, ..WINDOW })?;
        for sample in measured.samples.iter().filter(|sample| sample.tag == tag) {
            self.totals.add(sample);
            let most = &mut self.totals.max_occupancy_bytes;
            *most = measured.occupancy_bytes.unwrap_or(0).max(*most);
        }
        divide(view, measured, parameters, plan, budget)
    }
}

/// Gives `subject` its ways and its cap on each cache, and the other applications the rest of the
/// ways. A sleeper that wakes is kept away from the next decision on.
fn divide(
    view: &View,
    subject: &Application,
    parameters: &Parameters,
    plan: &mut Plan,
    budget: &mut Budget,
) -> Result {
    // From the bottom, because devices fill the top ways.
    let own = |cache: &Cache| WayMask::span(0, parameters.ways.min(cache.ways));
    let domains = Domains::caches(view)?;
    let awake = view.awake_applications();
    let is_crowded = awake.len().saturating_mul(view.caches.len()) > MAX_ALLOTMENTS;
    for app in awake.filter(|app| app.id != subject.id) {
        let mut keep_away = |cache: &Cache| {
            budget.spend(1)?;
            let rest = WayMask(cache.all_ways().0 & !own(cache).0);
            if cache.accepts(rest) {
                plan.allot(app.id, cache.id, rest)?;
            }
            Ok(())
        };
        if is_crowded {
            let cache_of = |thread| view.caches.get(domains.of(thread)?);
            let mut caches = app.awake_threads().iter().filter_map(cache_of);
            caches.try_for_each(&mut keep_away)?;
        } else {
            view.caches.iter().try_for_each(&mut keep_away)?;
        }
    }
    let mut caches = view.caches.iter();
    let cap_mbps = (parameters.cap_mbps != 0).then_some(parameters.cap_mbps);
    caches.try_for_each(|cache| {
        let ways = own(cache);
        plan.allot(subject.id, cache.id, Allotment { ways, cap_mbps })
    })
}
