// SPDX-License-Identifier: GPL-2.0

//! A plugin for tests: it allots what its parameters say, and publishes what the hardware reports.

#![forbid(unsafe_code)]

use corral::{policy::CoreType, prelude::*};

plugin! {
    policy: Meter,
    name: "corral_test_meter",
    description: "Corral plugin for tests that drives counters and cache registers",
}

/// No processor has this event.
const UNKNOWN: PerfEvent = PerfEvent::Raw(0xfffe);

parameters! {
    struct Settings {
        /// The mask of every application; 0 is no allotment.
        mask: u32 = 0, number(0, 0xffff_ffff);
        /// Whether each application's mask is one way higher than the one before.
        shifted: bool = false, flag();
        cap_mbps: u32 = 0, number(0, 1_000_000);
        /// The length of a window in instructions; 0 is 50 ms.
        instructions: u64 = 0, number(0, u64::MAX);
        tag: u32 = 0, number(0, 1000);
        urgent: bool = false, flag();
    }
}

/// The figures are the oldest application's, or 0 where there are none.
#[derive(Default)]
struct Meter {
    samples: u64,
    events: u64,
    last: Sample,
    occupancy_bytes: u64,
    bandwidth_mbps: u64,
    monitored: u64,
    way_bytes: List<u64>,
}

fn thousandths(value: Option<Fixed>) -> u64 {
    value.map_or(0, |value| value.of(1000))
}

impl Policy for Meter {
    type Parameters = Settings;

    const OWNS: Resources = Resources::MEMORY;
    const SUBSCRIPTIONS: Subscriptions = Subscriptions::SAMPLE;
    const COUNTING: Counting = Counting {
        big: &[
            PerfEvent::Instructions,
            PerfEvent::Cycles,
            PerfEvent::CacheMisses,
            UNKNOWN,
        ],
        small: &[PerfEvent::Cycles, PerfEvent::Instructions],
        window: Window::of(Length::RunTimeNs(50_000_000)),
    };
    const STATISTICS: &'static [Statistic<Self>] = &[
        ("samples", |plugin| plugin.samples),
        ("events", |plugin| plugin.events),
        ("tag", |plugin| plugin.last.tag.into()),
        ("small", |plugin| {
            (plugin.last.core_type == CoreType::Small).into()
        }),
        ("run_time_ns", |plugin| plugin.last.run_time_ns),
        ("instructions", |plugin| {
            plugin.last.count(PerfEvent::Instructions).unwrap_or(0)
        }),
        ("counted", |plugin| {
            plugin.last.counts.iter().flatten().count() as u64
        }),
        ("milli_ipc", |plugin| thousandths(plugin.last.ipc())),
        ("milli_mpkc", |plugin| {
            thousandths(plugin.last.misses_per_kilocycle())
        }),
        ("occupancy_bytes", |plugin| plugin.occupancy_bytes),
        ("bandwidth_mbps", |plugin| plugin.bandwidth_mbps),
        ("monitored", |plugin| plugin.monitored),
        ("caches", |plugin| plugin.way_bytes.len() as u64),
    ];
    const REPORTS: &'static [Report<Self>] = &[("way_kb", |plugin, out| {
        (plugin.way_bytes.iter()).try_for_each(|bytes| write!(out, "{};", bytes >> 10))
    })];

    fn on_event(&mut self, _: &Event) -> Result {
        self.events += 1;
        Ok(())
    }

    fn decide(&mut self, view: &View, asked: &Settings, plan: &mut Plan, _: &mut Budget) -> Result {
        if let Some(app) = view.applications.first() {
            self.samples += app.samples.len() as u64;
            self.last = app.samples.last().copied().unwrap_or(self.last);
            self.occupancy_bytes = app.occupancy_bytes.unwrap_or(0);
            self.bandwidth_mbps = app.bandwidth_mbps.unwrap_or(0).into();
        }
        let occupancies = view
            .applications
            .iter()
            .filter_map(|app| app.occupancy_bytes);
        self.monitored = occupancies.count() as u64;
        let way_bytes = view.caches.iter().map(|cache| cache.way_bytes.unwrap_or(0));
        self.way_bytes = List::collect(way_bytes)?;

        let window = Window {
            length: match asked.instructions {
                0 => Self::COUNTING.window.length,
                count => Length::Instructions(count),
            },
            tag: asked.tag,
            urgent: asked.urgent,
        };
        for (index, app) in (0..).zip(&view.applications) {
            plan.set_window(app.id, window)?;
            let allotment = Allotment {
                ways: WayMask(asked.mask << if asked.shifted { index } else { 0 }),
                cap_mbps: Some(asked.cap_mbps).filter(|&cap| cap != 0),
            };
            for cache in view.caches.iter().filter(|_| asked.mask != 0) {
                plan.allot(app.id, cache.id, allotment)?;
            }
        }
        Ok(())
    }
}
