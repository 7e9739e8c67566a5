// SPDX-License-Identifier: GPL-2.0

//! What a policy sees of the simulator, and what becomes of its plans.

use crate::{assert_near, choose, synthetic};
use corral_policy::ThreadLimits;
use corral_sim::{prelude::*, simulate, Catalog, Mode, Outcome, Setup};

parameters! {
    struct Script {
        act: usize = 0, choice(&["watch", "sample", "squeeze", "cap", "crowd", "swap", "err", "nice", "thread_way", "hurry"]);
    }
}

/// Does what its script says to the first program, and publishes what it saw of it.
#[derive(Default)]
struct Probe {
    decisions: u64,
    told_ipc: u64,
    told_peak: u64,
    samples: u64,
    stale_samples: u64,
    sampled_ipc: u64,
    migrations: u64,
}

impl Policy for Probe {
    type Parameters = Script;

    const OWNS: Resources = Resources::BOTH;
    const SUBSCRIPTIONS: Subscriptions = Subscriptions::MIGRATE;
    const COUNTING: Counting = Counting::everywhere(
        &[PerfEvent::Instructions, PerfEvent::Cycles],
        Window::of(Length::RunTimeNs(20_000_000)),
    );
    const STATISTICS: &'static [Statistic<Self>] = &[
        ("told_ipc", |probe| probe.told_ipc),
        ("told_peak", |probe| probe.told_peak),
        ("samples", |probe| probe.samples),
        ("stale_samples", |probe| probe.stale_samples),
        ("sampled_ipc", |probe| probe.sampled_ipc),
        ("migrations", |probe| probe.migrations),
    ];

    fn on_event(&mut self, _: &Event) -> Result {
        self.migrations += 1;
        Ok(())
    }

    fn decide(&mut self, view: &View, script: &Script, plan: &mut Plan, _: &mut Budget) -> Result {
        let (app, cache) = (&view.applications[0], &view.caches[0]);
        let profile = app.profile.as_ref();
        self.told_ipc = profile.map_or(0, |told| told.ipc.at(11).of(1000));
        self.told_peak = cache.peak_mbps.unwrap_or(0).into();
        for sample in &app.samples {
            self.samples += 1;
            self.stale_samples += u64::from(u64::from(sample.tag) != self.decisions);
            self.sampled_ipc = sample.ipc().unwrap().of(1000);
        }
        self.decisions += 1;

        let window = Window {
            length: Length::Instructions(10_000_000),
            tag: self.decisions as u32,
            urgent: true,
        };
        let capped = Allotment {
            ways: cache.all_ways(),
            cap_mbps: Some(1000),
        };
        let mut apps = view.applications.iter();
        let mut crowd = |plan: &mut Plan| apps.try_for_each(|app| plan.confine(app.id, cache.cpus));
        match script.act {
            1 => plan.set_window(app.id, window),
            2 if self.decisions > 5 => plan.allot(app.id, cache.id, WayMask(1)),
            3 => plan.allot(app.id, cache.id, capped),
            4 => crowd(plan),
            5 => plan.confine(app.id, view.caches[self.decisions as usize % 2].cpus),
            6 => plan.allot(app.id, cache.id, WayMask(0b101)),
            7 => crowd(plan).and(plan.set_priority(app.id, SchedAttr::nice(5))),
            8 => {
                let limits = ThreadLimits {
                    ways: Some(WayMask(0b1100)),
                    max_ways: Some(1),
                    cap_mbps: Some(2000),
                    group: None,
                };
                plan.allot(app.id, cache.id, capped)?;
                plan.limit_thread(app.threads[0].id, limits)
            }
            9 => {
                plan.decide_at(view.now_ns + 20_000_000);
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

/// Runs two copies of `program`, each on a cache of its own.
fn try_probe(act: &str, program: &str, mode: Mode, noise_percent: f64) -> anyhow::Result<Outcome> {
    let catalog = Catalog::builtin().with::<Probe>("probe");
    let choice = choose(catalog, &format!("probe probe.act={act}"));
    let setup = Setup {
        groups: 2,
        peak_mbps: Some(50_000),
        mode,
        noise_percent,
        seed: 1,
    };
    simulate(&choice, &setup, &[synthetic().get(program)?; 2])
}

fn probe(act: &str, mode: Mode) -> Outcome {
    try_probe(act, "cache_cliff", mode, 0.0).unwrap()
}

fn seen(outcome: &Outcome, name: &str) -> u64 {
    let mut statistics = outcome.records[0].statistics.iter();
    statistics.find(|pair| pair.0 == name).unwrap().1
}

const ONLINE: Mode = Mode::Online { seconds: 1 };
/// That of `cache_cliff` with all the ways, in thousandths.
const BEST_IPC: u64 = 1942;

#[test]
fn curves_are_told_only_offline_and_the_peak_always() {
    let told = |outcome| ["told_ipc", "told_peak", "sampled_ipc"].map(|key| seen(&outcome, key));
    assert_eq!(told(probe("watch", ONLINE)), [0, 50_000, BEST_IPC]);
    let offline = probe("watch", Mode::Offline);
    assert_eq!(told(offline), [BEST_IPC, 50_000, BEST_IPC]);
}

#[test]
fn noise_changes_what_is_seen_but_not_what_is_scored() {
    for (mode, figure) in [(Mode::Offline, "told_ipc"), (ONLINE, "sampled_ipc")] {
        let outcome = try_probe("watch", "cache_cliff", mode, 10.0).unwrap();
        let error = seen(&outcome, figure).abs_diff(BEST_IPC);
        assert!((1..=BEST_IPC / 10).contains(&error), "{error}");
        assert_near(outcome.programs[0].slowdown, 1.0, 1e-6);
    }
}

#[test]
fn samples_wait_for_the_period_unless_they_are_urgent() {
    let calm = probe("watch", ONLINE);
    assert_eq!(calm.records[0].decisions, 10);
    assert_eq!(seen(&calm, "samples"), 45);
    let urgent = probe("sample", ONLINE);
    assert_eq!(urgent.records[0].decisions, 250);
    let samples = ["samples", "stale_samples"].map(|key| seen(&urgent, key));
    assert_eq!(samples, [249, 0]);
}

#[test]
fn offline_scores_the_last_plan_and_online_the_whole_run() {
    let squeezed = f64::from(synthetic().get("cache_cliff").unwrap().slowdown.at(1));
    let slowdown = |mode| probe("squeeze", mode).programs[0].slowdown;
    assert_near(slowdown(Mode::Offline), squeezed, 1e-6);
    assert_near(slowdown(ONLINE), 2.0 / (1.0 + 1.0 / squeezed), 1e-6);
}

#[test]
fn a_cap_and_a_shared_cpu_slow_a_program() {
    let profiles = synthetic();
    let mbps = f64::from(profiles.get("stream_scan").unwrap().bandwidth_mbps.at(11));
    for (act, slowdown, tolerance) in [("cap", mbps / 1000.0, 1e-3), ("crowd", 2.0, 0.01)] {
        let outcome = try_probe(act, "stream_scan", Mode::Offline, 0.0).unwrap();
        assert_near(outcome.programs[0].slowdown, slowdown, tolerance);
    }
}

#[test]
fn priorities_thread_limits_and_requested_times_hold() {
    let niced = try_probe("nice", "light_compute", Mode::Offline, 0.0).unwrap();
    let ratio = niced.programs[0].slowdown / niced.programs[1].slowdown;
    assert_near(ratio, 1024.0 / 335.0, 1e-6);
    let Allotment { ways, cap_mbps } = probe("thread_way", Mode::Offline).programs[0].allotment;
    assert_eq!((ways, cap_mbps), (WayMask(0b100), Some(1000)));
    assert_eq!(probe("hurry", ONLINE).records[0].decisions, 50);
}

#[test]
fn a_restless_plan_is_reported_and_its_moves_are_events() {
    assert_eq!(probe("watch", Mode::Offline).settled, Some(true));
    assert_eq!(probe("swap", Mode::Offline).settled, Some(false));
    // Each move displaces the other program. The last is not heard of.
    let outcome = probe("swap", ONLINE);
    assert_eq!((outcome.migrations, seen(&outcome, "migrations")), (20, 18));
}

#[test]
fn a_bad_plan_ejects_its_policy() {
    let error = try_probe("err", "cache_cliff", Mode::Offline, 0.0).unwrap_err();
    let expected = "probe was ejected: the plan has a mask that the cache does not take";
    assert_eq!(error.to_string(), expected);
}
