// SPDX-License-Identifier: GPL-2.0

//! A plugin for tests: it keeps everything on the last CPU, and misbehaves on request.

#![forbid(unsafe_code)]

use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use corral::prelude::*;
use kernel::time::{delay::fsleep, ClockSource, Delta, Monotonic};

plugin! {
    policy: Rogue,
    name: "corral_test_rogue",
    description: "Corral plugin for tests that panics or stalls",
}

const SITES: &[&str] = &["none", "start", "decide", "report", "check", "drop"];
const FAULTS: &[&str] = &["panic", "spin", "sleep", "leak"];

parameters! {
    struct Settings {
        /// Where to misbehave. Other sites than `decide` learn of this from a decision.
        site: usize = 0, choice(SITES);
        fault: usize = 0, choice(FAULTS);
        /// How long to spin or sleep.
        ms: u64 = 1, number(1, u32::MAX as u64);
    }
}

static SITE: AtomicUsize = AtomicUsize::new(0);
static FAULT: AtomicUsize = AtomicUsize::new(0);
static MS: AtomicU64 = AtomicU64::new(0);

fn spin(ms: u64) {
    let end_ns = Monotonic::ktime_get() + ms as i64 * 1_000_000;
    while Monotonic::ktime_get() < end_ns {
        // A lockstep guest runs `pause` far more cheaply than it reads the clock.
        (0..100).for_each(|_| core::hint::spin_loop());
    }
}

fn misbehave_at(site: &str) {
    if SITES[SITE.load(Relaxed)] != site {
        return;
    }
    // Once, so that the plugin can start again.
    SITE.store(0, Relaxed);
    match FAULTS[FAULT.load(Relaxed)] {
        "spin" => spin(MS.load(Relaxed)),
        "sleep" => fsleep(Delta::from_millis(MS.load(Relaxed) as i64)),
        "leak" => core::mem::forget(core::hint::black_box(List::collect(SITES))),
        _ => core::hint::black_box(SITES)[SITES.len()]
            .chars()
            .for_each(drop),
    }
}

#[derive(Default)]
struct Rogue;

impl Drop for Rogue {
    fn drop(&mut self) {
        misbehave_at("drop");
    }
}

impl Policy for Rogue {
    type Parameters = Settings;

    const PERIOD_MS: u32 = 20;
    const REPORTS: &'static [Report<Self>] = &[("report", |_, out| {
        misbehave_at("report");
        writeln!(out)
    })];
    const FILES: &'static [TextFile] = &[TextFile {
        name: "text",
        check: |_| {
            misbehave_at("check");
            Ok(())
        },
    }];

    fn start(&mut self, _view: &View) -> Result {
        misbehave_at("start");
        Ok(())
    }

    fn decide(
        &mut self,
        view: &View,
        settings: &Settings,
        plan: &mut Plan,
        _budget: &mut Budget,
    ) -> Result {
        FAULT.store(settings.fault, Relaxed);
        MS.store(settings.ms, Relaxed);
        SITE.store(settings.site, Relaxed);
        misbehave_at("decide");
        let last: CpuSet = view.cpus.iter().last().into_iter().collect();
        (view.applications.iter()).try_for_each(|app| plan.confine(app.id, last))
    }
}
