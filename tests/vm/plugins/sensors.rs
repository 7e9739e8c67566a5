// SPDX-License-Identifier: GPL-2.0

//! A plugin for tests: it turns on the sensors that its parameters say, and publishes what they and
//! the view tell of a hybrid processor.

#![forbid(unsafe_code)]

use corral::{
    policy::{ClassScores, CoreType},
    prelude::*,
};
use corral_algorithms::speedup;

plugin! {
    policy: Sensors,
    name: "corral_test_sensors",
    description: "Corral plugin for tests that reads core types, counters and Thread Director",
}

parameters! {
    struct Settings {
        events: usize = 0, choice(&["none", "loads", "all"]);
        classes: bool = false, flag();
    }
}

#[derive(Default)]
struct Sensors {
    /// The oldest application's.
    last: Sample,
    /// Its samples that have lacked a count.
    incomplete_samples: u64,
    /// For each class, the samples that have had it.
    classified: [u64; 4],
    scores: List<ClassScores>,
    /// The highest score in any view so far.
    top_score: u8,
    /// The applications that count as those of the ordinary user with uid 0.
    of_uid_0: u64,
    slow_cpus: CpuSet,
    sibling_cpus: CpuSet,
    cached_cpus: CpuSet,
}

impl Sensors {
    /// How often `event` happened in 1,000 cycles; 0 if it was not counted.
    fn rate(&self, event: PerfEvent) -> u64 {
        let rate = self.last.per_thousand(event, PerfEvent::Cycles);
        rate.map_or(0, |rate| rate.round().into())
    }
}

impl Policy for Sensors {
    type Parameters = Settings;

    const COUNTING: Counting = speedup::COUNTING;
    const STATISTICS: &'static [Statistic<Self>] = &[
        ("small", |plugin| {
            (plugin.last.core_type == CoreType::Small).into()
        }),
        ("instructions", |plugin| {
            plugin.rate(PerfEvent::Instructions)
        }),
        ("loads", |plugin| plugin.rate(PerfEvent::L1Loads)),
        ("references", |plugin| {
            plugin.rate(PerfEvent::CacheReferences)
        }),
        ("misses", |plugin| plugin.rate(PerfEvent::CacheMisses)),
        ("incomplete_samples", |plugin| plugin.incomplete_samples),
        ("frontend_stalls", |plugin| {
            plugin.rate(PerfEvent::FrontendStalls)
        }),
        ("backend_stalls", |plugin| {
            plugin.rate(PerfEvent::BackendStalls)
        }),
        ("top_score", |plugin| plugin.top_score.into()),
        ("of_uid_0", |sensors| sensors.of_uid_0),
    ];
    const REPORTS: &'static [Report<Self>] = &[
        ("counted", |plugin, out| {
            let mut counts = plugin.last.counts.iter().take(plugin.last.events.len());
            counts.try_for_each(|count| write!(out, "{}", u8::from(count.is_some())))
        }),
        ("class", |plugin, out| {
            write!(out, "{:?}", plugin.last.thread_class)
        }),
        ("classes_seen", |plugin, out| {
            let mut seen = (0..)
                .zip(plugin.classified)
                .filter(|(_, samples)| *samples > 0);
            seen.try_for_each(|(class, _)| write!(out, "{class}"))
        }),
        ("scores", |plugin, out| {
            plugin
                .scores
                .iter()
                .try_for_each(|score| write!(out, "{}/{};", score.big, score.small))
        }),
        ("slow_cpus", |plugin, out| {
            write!(out, "{}", plugin.slow_cpus)
        }),
        ("sibling_cpus", |plugin, out| {
            write!(out, "{}", plugin.sibling_cpus)
        }),
        ("cached_cpus", |plugin, out| {
            write!(out, "{}", plugin.cached_cpus)
        }),
    ];

    fn decide(&mut self, view: &View, asked: &Settings, plan: &mut Plan, _: &mut Budget) -> Result {
        for sample in view
            .applications
            .iter()
            .take(1)
            .flat_map(|app| &app.samples)
        {
            self.last = *sample;
            let is_lacking = |&event: &PerfEvent| sample.count(event).is_none();
            self.incomplete_samples += u64::from(sample.events.iter().any(is_lacking));
            let class = sample.thread_class.map(usize::from);
            if let Some(samples) = class.and_then(|class| self.classified.get_mut(class)) {
                *samples += 1;
            }
        }
        let users = view.applications.iter().map(|app| app.user);
        self.of_uid_0 = users.filter(|&user| user == Some(0)).count() as u64;
        self.scores = List::collect(view.class_scores.iter().copied())?;
        let scores = self.scores.iter().map(|score| score.big.max(score.small));
        self.top_score = scores.fold(self.top_score, u8::max);
        (self.slow_cpus, self.sibling_cpus) = (view.slow_cpus, view.sibling_cpus);
        self.cached_cpus = view
            .caches
            .iter()
            .flat_map(|cache| cache.cpus.iter())
            .collect();

        match asked.events {
            0 => plan.count_only(&[]),
            1 => plan.count_only(&[PerfEvent::Cycles, PerfEvent::L1Loads]),
            _ => {}
        }
        if asked.classes {
            plan.classify_threads();
        }
        Ok(())
    }
}
