// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The online learner, in a closed loop with the model.

use crate::live::Live;
use crate::mix::{percent, sensitive, streaming, Kind, Mix, LIGHT};
use corral_algorithms::learn::{self, Learner};
use corral_dc::DivideAndContent;
use corral_dino::Dino;
use corral_fair::Fair;
use corral_lfoc::Lfoc;
use corral_policy::{
    ApplicationId, Budget, Counting, Cpu, Plan, Policy, Resources, Result, Statistic, View,
};
use fastrand::Rng;

const HUNGRY: Kind = sensitive(60, 8);
const STREAM: Kind = streaming(30);

fn classes<P: Policy>(live: &Live<P>) -> [u64; 4] {
    ["light", "streaming", "sensitive", "unclassified"].map(|name| live.mix.statistic(name))
}

fn one_of_each() -> (Live<Lfoc>, [ApplicationId; 3]) {
    let mut live = Live::new(Mix::new(2, 4));
    let ids = [LIGHT, STREAM, HUNGRY].map(|kind| live.start(kind, 1));
    (live, ids)
}

#[test]
fn learns_each_class_within_a_second_and_then_rests() {
    let (mut live, [light, stream, hungry]) = one_of_each();
    live.run_ms(1000);
    assert_eq!(classes(&live), [1, 1, 1, 0]);
    assert_eq!(
        [light, stream, hungry].map(|id| live.mix.mask(id).0),
        [0x600, 0x600, 0x1ff]
    );
    live.run_ms(20_000);
    assert_eq!(live.mix.statistic("samplings"), 3);
}

#[test]
fn noise_seldom_changes_a_class() {
    let right = (0..100).filter(|&seed| {
        let (mut live, _) = one_of_each();
        (live.noise, live.rng) = (0.04, Rng::with_seed(seed));
        live.run_ms(1000);
        classes(&live) == [1, 1, 1, 0]
    });
    assert!(right.count() >= 95);
}

#[test]
fn a_sweep_isolates_its_subject_and_shrinks() {
    let (mut live, [light, stream, hungry]) = one_of_each();
    live.run_until(1000, |live| live.is_sampled(hungry));
    let mut sizes = Vec::new();
    while live.is_sampled(hungry) {
        let mask = live.mix.mask(hungry);
        assert_eq!(
            [light, stream].map(|id| live.mix.mask(id).0),
            [0x7ff ^ mask.0; 2]
        );
        sizes.push(mask.count());
        live.tick();
    }
    sizes.dedup();
    // It has shown the sizes between beside the other subjects.
    assert_eq!(sizes, [10, 7, 5, 1]);
}

#[test]
fn samples_again_in_a_new_phase() {
    let changes = [
        (0, STREAM, [0, 2, 1, 0]),
        (0, HUNGRY, [0, 1, 2, 0]),
        (1, LIGHT, [2, 0, 1, 0]),
        (2, STREAM, [1, 2, 0, 0]),
    ];
    for (has_occupancy, (index, phase, expected)) in [true, false]
        .into_iter()
        .flat_map(|phase| changes.map(|change| (phase, change)))
    {
        let (mut live, ids) = one_of_each();
        live.has_occupancy = has_occupancy;
        live.run_ms(2000);
        live.enter_phase(
            ids[index],
            Kind {
                misses: (phase.misses.0 * 2, phase.misses.1 * 2),
                ..phase
            },
        );
        live.run_ms(3000);
        assert_eq!(classes(&live), expected, "{phase:?} {has_occupancy}");
        // The first doubt may cost a sweep before the change has proved lasting.
        let sweeps = live.mix.statistic("samplings") - 3;
        assert!((1..=2).contains(&sweeps), "{phase:?} {has_occupancy}");
    }
}

#[test]
fn misses_that_the_curve_explains_are_no_new_phase() {
    let mut live = Live::<Lfoc>::new(Mix::new(1, 4));
    // Light, yet above the high threshold in the streaming partition.
    live.start(
        Kind {
            loss: 4,
            knee: 11,
            misses: (12, 0),
        },
        1,
    );
    // Sensitive, and above it with more than its critical size.
    live.start(
        Kind {
            misses: (20, 12),
            ..sensitive(50, 4)
        },
        1,
    );
    live.start(STREAM, 1);
    live.run_ms(20_000);
    assert_eq!(live.mix.statistic("samplings"), 3);
}

#[test]
fn a_program_with_quiet_phases_is_learnt_by_its_busy_ones() {
    for phase_ms in [20, 44, 72, 120] {
        let (mut live, [.., hungry]) = one_of_each();
        for kind in [LIGHT, HUNGRY].into_iter().cycle().take(3000 / phase_ms) {
            live.enter_phase(hungry, kind);
            live.run_ms(phase_ms as u64);
        }
        assert_eq!(classes(&live), [1, 1, 1, 0], "{phase_ms}");
        assert_eq!(live.mix.mask(hungry).count(), 9, "{phase_ms}");
    }
}

#[test]
fn lines_that_outlast_a_mask_do_not_make_a_program_light() {
    let mut live = Live::<Lfoc>::new(Mix::new(1, 4));
    live.keeps_lines = true;
    live.start(HUNGRY, 1);
    live.run_ms(1000);
    assert_eq!(classes(&live), [0, 0, 1, 0]);
}

#[test]
fn the_streaming_threshold_follows_a_cores_share_of_the_bandwidth() {
    // At 2 GHz, these are thresholds of 10, 5 and 5 misses in 1,000 cycles.
    for (cpus, peak_mbps, expected) in [(20, 76_000, 0), (40, 76_000, 1), (4, 38_000, 1)] {
        let mut live = Live::<Lfoc>::new(Mix::new(1, cpus));
        live.mix.view.caches[0].peak_mbps = Some(peak_mbps);
        live.start(streaming(7), 1);
        live.run_ms(1000);
        assert_eq!(live.mix.statistic("streaming"), expected, "{cpus} CPUs");
    }
}

/// Only learns, and tells the bandwidth of its one program.
#[derive(Default)]
struct Listener {
    learner: Learner,
    mbps: u32,
}

impl Policy for Listener {
    type Parameters = corral_lfoc::Parameters;

    const OWNS: Resources = Resources::MEMORY;
    const PERIOD_MS: u32 = 500;
    const COUNTING: Counting = learn::COUNTING;
    const STATISTICS: &'static [Statistic<Self>] = &[("mbps", |this| this.mbps.into())];

    fn decide(
        &mut self,
        view: &View,
        _: &Self::Parameters,
        plan: &mut Plan,
        _: &mut Budget,
    ) -> Result {
        let settings = learn::Settings {
            streaming_threshold: 0,
            sampling_windows: 2,
        };
        let (domains, busy) = self.learner.observe(view, &settings)?;
        if let [program] = &*self.learner.programs(&busy)? {
            self.mbps = program.profile.bandwidth_mbps.at(11).round();
        }
        self.learner
            .publish(view, &domains, &busy, Default::default(), plan)
    }
}

#[test]
fn a_learnt_bandwidth_has_the_write_backs_that_caps_count() {
    let mut live = Live::<Listener>::new(Mix::new(1, 4));
    let id = live.start(STREAM, 1);
    // Its misses are 3,840 MB/s, and it writes every line back.
    live.mix.app_mut(id).bandwidth_mbps = Some(7680);
    live.run_ms(3000);
    let mbps = live.mix.statistic("mbps");
    assert!((7000..8500).contains(&mbps), "{mbps}");
}

#[test]
fn one_thread_stands_for_its_application() {
    let mut live = Live::<Lfoc>::new(Mix::new(2, 4));
    live.mix.parameters.streaming_ways = 1;
    let (hungry, team) = (live.start(HUNGRY, 1), live.start(STREAM, 6));
    live.mix.app_mut(team).threads[0].runnable = false;
    live.run_ms(1000);
    assert_eq!(classes(&live), [0, 1, 1, 0]);
    assert_eq!(live.mix.statistic("samplings"), 2);
    assert_eq!([hungry, team].map(|id| live.mix.mask(id).count()), [9, 2]);
}

#[test]
fn a_sweep_ends_when_its_subject_blocks_exits_or_moves() {
    let mishaps: [fn(&mut Live<Lfoc>, ApplicationId); 3] = [
        |live, id| live.mix.app_mut(id).threads[0].runnable = false,
        |live, id| live.mix.app_mut(id).threads[0].cpu = Cpu::new(7).unwrap(),
        Live::stop,
    ];
    for (mishap, sensitive) in mishaps.into_iter().zip([0, 1, 0]) {
        let (mut live, [_, stream, hungry]) = one_of_each();
        live.run_until(1000, |live| {
            live.is_sampled(hungry) && live.mix.mask(hungry).count() == 5
        });
        mishap(&mut live, hungry);
        live.run_until(200, |live| !live.is_sampled(hungry));
        assert_eq!(live.mix.statistic("aborted_samplings"), 1);
        live.run_ms(2000);
        assert_eq!(classes(&live), [1, 1, sensitive, 0]);
        assert_eq!(live.mix.mask(stream).count(), 11);
    }
}

#[test]
fn a_program_that_always_escapes_its_sweep_gets_ever_fewer() {
    let (mut live, [.., hungry]) = one_of_each();
    let mut flee_for = |ms: u64| {
        for _ in 0..ms / 4 {
            live.tick();
            if live.is_sampled(hungry) && live.mix.mask(hungry).count() == 10 {
                let cpu = &mut live.mix.app_mut(hungry).threads[0].cpu;
                *cpu = Cpu::new(cpu.number() ^ 4).unwrap();
            }
        }
        live.mix.statistic("aborted_samplings")
    };
    assert_eq!(flee_for(2000), 4);
    assert_eq!(flee_for(20_000), 5);
}

#[test]
fn without_a_count_of_misses_nothing_is_classified_or_divided() {
    let (mut live, _) = one_of_each();
    live.counts_misses = false;
    live.run_ms(3000);
    assert_eq!(classes(&live), [0, 0, 0, 3]);
    assert_eq!(live.mix.plan.allotments().count(), 0);
}

#[test]
fn a_sleeper_is_left_alone_until_it_works() {
    let (mut live, [.., hungry]) = one_of_each();
    live.mix.app_mut(hungry).threads[0].runnable = false;
    live.run_ms(2000);
    assert_eq!(classes(&live), [1, 1, 0, 0]);
    live.mix.app_mut(hungry).threads[0].runnable = true;
    live.run_until(600, |live| classes(live) == [1, 1, 1, 0]);
}

#[test]
fn fair_plans_without_a_program_only_if_that_does_not_restart() {
    for (pause_ms, searches) in [(12, 0), (40, 1)] {
        let mut live = Live::<Fair>::new(Mix::new(1, 4));
        let [_, stream, _] = [LIGHT, STREAM, HUNGRY].map(|kind| live.start(kind, 1));
        live.run_ms(10_200);
        let before = live.mix.statistic("searches");
        let threads = std::mem::take(&mut live.mix.app_mut(stream).threads);
        live.mix.decide(&mut Budget::default());
        live.run_ms(pause_ms);
        assert_eq!(live.mix.statistic("searches") - before, searches);
        // Its return is news only to a search that was made without it.
        live.mix.app_mut(stream).threads = threads;
        live.mix.decide(&mut Budget::default());
        live.run_ms(100);
        assert_eq!(live.mix.statistic("searches") - before, 2 * searches);
    }
}

/// The unfairness of a badly placed mix, before and after a policy has had two seconds.
fn unfairness_learnt<P: Policy>() -> [corral_policy::Fixed; 2] {
    let kinds = [
        HUNGRY,
        HUNGRY,
        sensitive(30, 5),
        LIGHT,
        STREAM,
        STREAM,
        STREAM,
        LIGHT,
    ];
    let mut unmanaged = Mix::<P>::new(2, 4);
    unmanaged.start_all(kinds);
    let mut live = Live::<P>::new(Mix::new(2, 4));
    live.noise = 0.03;
    let ids = kinds.map(|kind| live.start(kind, 1));
    live.run_ms(2000);
    assert_ne!(live.mix.site(ids[0]), live.mix.site(ids[1]));

    let migrations = live.mix.statistic("migrations");
    live.run_ms(20_000);
    assert_eq!(live.mix.statistic("migrations"), migrations);
    for id in ids {
        live.mix.app_mut(id).profile = live.truth.remove(&id);
    }
    [unmanaged.score().0, live.mix.score().0]
}

#[test]
fn dc_and_fair_even_out_a_mix_that_they_learn_and_then_leave_it() {
    for [before, after] in [
        unfairness_learnt::<DivideAndContent>(),
        unfairness_learnt::<Fair>(),
    ] {
        assert!(after < before * percent(90), "{before:?} {after:?}");
    }
}

#[test]
fn dino_spreads_by_its_samples() {
    let mut live = Live::<Dino>::new(Mix::new(2, 2));
    let ids = [STREAM, STREAM, LIGHT, LIGHT].map(|kind| live.start(kind, 1));
    live.run_ms(5000);
    assert_ne!(live.mix.site(ids[0]), live.mix.site(ids[1]));
    let figures = ["turtles", "devils", "superdevils", "migrations"];
    assert_eq!(figures.map(|name| live.mix.statistic(name)), [2, 0, 2, 2]);
}
