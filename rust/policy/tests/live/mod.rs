// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Closes the loop: the policy sees no curves, only the samples that the model makes of them.

#![allow(dead_code)]

use crate::mix::{Kind, Mix, MS};
use crate::policy::{
    contention::{predict, Tenant},
    ApplicationId, Budget, Length, PerfEvent, Policy, Profile, Sample, ThreadId, Window,
};
use fastrand::Rng;
use std::collections::BTreeMap;

const TICK_NS: u64 = 4 * MS;
const CYCLES_PER_TICK: f64 = 2.0 * TICK_NS as f64;

/// An unfinished sample.
#[derive(Default)]
struct Counts {
    ticks: u64,
    instructions: f64,
    misses: f64,
}

pub(crate) struct Live<P: Policy> {
    pub(crate) mix: Mix<P>,
    pub(crate) truth: BTreeMap<ApplicationId, Profile>,
    /// The most by which a rate is off in one tick, as a part of it.
    pub(crate) noise: f64,
    pub(crate) rng: Rng,
    /// Whether the processor counts misses, and monitors occupancy.
    pub(crate) counts_misses: bool,
    pub(crate) has_occupancy: bool,
    counts: BTreeMap<(ApplicationId, ThreadId), Counts>,
    period_start_ns: u64,
    is_urgent: bool,
}

impl<P: Policy> Live<P> {
    pub(crate) fn new(mix: Mix<P>) -> Self {
        Self {
            mix,
            truth: BTreeMap::new(),
            noise: 0.0,
            rng: Rng::with_seed(1),
            counts_misses: true,
            has_occupancy: true,
            counts: BTreeMap::new(),
            period_start_ns: 0,
            is_urgent: false,
        }
    }

    pub(crate) fn start(&mut self, kind: Kind, threads: usize) -> ApplicationId {
        let id = self.mix.start(kind, threads);
        let profile = self.mix.app_mut(id).profile.take().unwrap();
        self.truth.insert(id, profile);
        self.is_urgent = true;
        id
    }

    pub(crate) fn stop(&mut self, id: ApplicationId) {
        self.mix.stop(id);
        self.is_urgent = true;
    }

    pub(crate) fn enter_phase(&mut self, id: ApplicationId, kind: Kind) {
        self.truth
            .insert(id, kind.profile(self.mix.view.caches[0].ways));
    }

    pub(crate) fn run_ms(&mut self, ms: u64) {
        (0..ms * MS / TICK_NS).for_each(|_| self.tick());
    }

    /// Runs until `is_done`, which must be within `ms`.
    #[track_caller]
    pub(crate) fn run_until(&mut self, ms: u64, is_done: impl Fn(&Self) -> bool) {
        let deadline_ns = self.mix.view.now_ns + ms * MS;
        while !is_done(self) {
            assert!(self.mix.view.now_ns < deadline_ns, "not within {ms} ms");
            self.tick();
        }
    }

    pub(crate) fn window(&self, id: ApplicationId) -> Window {
        self.mix.plan.window(id).unwrap_or(P::COUNTING.window)
    }

    /// Whether the application is the subject of a sweep.
    pub(crate) fn is_sampled(&self, id: ApplicationId) -> bool {
        self.window(id).length != P::COUNTING.window.length
    }

    pub(crate) fn tick(&mut self) {
        self.mix.view.now_ns += TICK_NS;
        for site in 0..self.mix.view.caches.len() {
            self.run_cache(site);
        }
        let view = &mut self.mix.view;
        view.window_ns = view.now_ns - self.period_start_ns;
        view.window_ends = view.window_ns >= u64::from(P::PERIOD_MS) * MS;
        if view.window_ends {
            self.period_start_ns = view.now_ns;
        }
        if std::mem::take(&mut self.is_urgent) || view.window_ends {
            let windows: BTreeMap<_, _> =
                self.truth.keys().map(|&id| (id, self.window(id))).collect();
            self.mix.decide(&mut Budget::default());
            let window = |id| self.mix.plan.window(id).unwrap_or(P::COUNTING.window);
            self.counts.retain(|&(id, _), _| windows[&id] == window(id));
        }
    }

    fn run_cache(&mut self, site: usize) {
        let cache = self.mix.view.caches[site];
        let (ids, mut tenants): (Vec<_>, Vec<_>) = (self.mix.residents(&cache))
            .map(|(app, threads)| {
                let allotment = self.mix.allotment(app.id, &cache);
                (
                    app.id,
                    Tenant::new(&self.truth[&app.id], threads, allotment),
                )
            })
            .unzip();
        predict(&mut tenants, cache.peak_mbps);

        for (
            id,
            Tenant {
                profile,
                occupied_ways: ways,
                slowdown,
                ..
            },
        ) in ids.into_iter().zip(tenants)
        {
            let ipc = f64::from(*profile.ipc.values().iter().max().unwrap() / slowdown);
            let miss_rate = profile.misses_per_kiloinstruction(ways);
            let window = self.window(id);
            let app = self.mix.app_mut(id);
            let bytes = cache.way_bytes.filter(|_| self.has_occupancy);
            app.occupancy_bytes = bytes.map(|it| ways.of(it));
            let running = app.threads.iter_mut();
            for thread in running.filter(|it| it.runnable && cache.cpus.contains(it.cpu)) {
                let mut noisy = |count| count * (1.0 + self.noise * (2.0 * self.rng.f64() - 1.0));
                let counts = self.counts.entry((id, thread.id)).or_default();
                thread.run_time_ns += TICK_NS;
                counts.ticks += 1;
                counts.instructions += noisy(ipc * CYCLES_PER_TICK);
                counts.misses += noisy(ipc * CYCLES_PER_TICK * f64::from(miss_rate) / 1000.0);
                if matches!(window.length, Length::Instructions(it) if counts.instructions >= it as f64)
                {
                    let sample =
                        std::mem::take(counts).sample::<P>(thread.id, window, self.counts_misses);
                    app.samples.push(sample).unwrap();
                    self.is_urgent |= window.urgent;
                }
            }
        }
    }
}

impl Counts {
    fn sample<P: Policy>(self, thread: ThreadId, window: Window, has_misses: bool) -> Sample {
        let events = P::COUNTING.big;
        let count = |index| match events.get(index)? {
            PerfEvent::Instructions => Some(self.instructions as u64),
            PerfEvent::Cycles => Some(self.ticks * CYCLES_PER_TICK as u64),
            PerfEvent::CacheMisses => has_misses.then_some(self.misses as u64),
            _ => None,
        };
        Sample {
            thread,
            tag: window.tag,
            run_time_ns: self.ticks * TICK_NS,
            events,
            counts: std::array::from_fn(count),
            ..Sample::default()
        }
    }
}
