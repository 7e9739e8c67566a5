// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The Cargo tests of `fair`, which are built as part of `tests/policies`.

use crate::{
    mix::{percent, sensitive, streaming, Mix, LIGHT},
    sharing::{contention_properties, random_kind},
};
use corral_fair::Fair;
use corral_policy::{Budget, Facilities, Fixed, Node, Point, Profile, Siblings};
use fastrand::Rng;

contention_properties!(Fair);

#[test]
fn is_never_slower_than_no_partitioning() {
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let caches = rng.u32(1..=3);
        let programs = rng.u32(1..=4 * caches);
        let mut mix = started(rng, caches, programs);
        let (_, undivided) = mix.score();
        for _ in 0..10 {
            mix.period();
            // The search rounds otherwise than the shared model.
            assert!(
                mix.score().1 >= undivided * Fixed::ratio(999, 1000),
                "seed {seed}"
            );
        }
    }
}

/// A machine with at least 4 cores to a cache, on which `programs` random ones have started.
fn started(rng: &mut Rng, caches: u32, programs: u32) -> Mix<Fair> {
    let mut mix = Mix::new(caches, programs.div_ceil(caches).max(4));
    let peak_mbps = Some(rng.u32(4000..30_000));
    (mix.view.caches.iter_mut()).for_each(|cache| cache.peak_mbps = peak_mbps);
    mix.view.facilities = mix.view.facilities.and(Facilities::BANDWIDTH_ALLOCATION);
    for _ in 0..programs {
        mix.start(random_kind(rng), 1);
    }
    mix
}

#[test]
fn predicts_as_the_shared_model_does() {
    for seed in 0..100 {
        let mut mix = started(&mut Rng::with_seed(seed), 2, 8);
        mix.period();
        let predicted = mix.statistic("predicted_unfairness_permille");
        let modelled = mix.score().0.of(1000);
        // Caps are rounded to whole MB/s.
        assert!(
            predicted.abs_diff(modelled) <= modelled / 200,
            "seed {seed}"
        );
    }
}

#[test]
fn a_search_is_short_and_shorter_after_one_change() {
    let steps = |mix: &mut Mix<Fair>| {
        let mut budget = Budget::default();
        mix.decide(&mut budget);
        Budget::default().left() - budget.left()
    };
    for (programs, most) in [(8, 80_000), (40, 720_000)] {
        let mut mix = started(&mut Rng::with_seed(1), 2, programs);
        let first = steps(&mut mix);
        mix.stop(mix.view.applications[0].id);
        let second = steps(&mut mix);
        assert!(
            first <= most && (1..first / 2).contains(&second),
            "{first} {second}"
        );
    }
}

#[test]
fn noisy_curves_cost_little_fairness() {
    let (mut exact, mut noisy) = (Fixed::ZERO, Fixed::ZERO);
    for seed in 0..30 {
        let start = || started(&mut Rng::with_seed(seed), 1, 6);
        let (mut told, mut misled, rng) = (start(), start(), &mut Rng::with_seed(seed));
        for mix in [&mut told, &mut misled] {
            mix.view.caches[0].peak_mbps = None;
        }
        let mut blur = |value: Fixed| value * percent(rng.u32(90..=110));
        for app in misled.view.applications.iter_mut() {
            let points = app.profile.as_ref().unwrap().points().map(|point| Point {
                ipc: blur(point.ipc),
                misses_per_kilocycle: blur(point.misses_per_kilocycle),
                bandwidth_mbps: blur(point.bandwidth_mbps),
            });
            app.profile = Some(Profile::new(Vec::from_iter(points).into_iter()).unwrap());
        }
        told.period();
        misled.period();
        exact += told.score().0;
        told.plan = misled.plan;
        noisy += told.score().0;
    }
    assert!(noisy < exact * percent(104), "{exact:?} {noisy:?}");
}

/// Two caches of two cores, with a stream and a light program on each.
fn streams_apart(same_socket: bool, peak_mbps: Option<u32>) -> Mix<Fair> {
    let mut mix = Mix::<Fair>::new(2, 2);
    mix.view.facilities = mix.view.facilities.and(Facilities::BANDWIDTH_ALLOCATION);
    for cache in mix.view.caches.iter_mut() {
        cache.peak_mbps = peak_mbps;
        cache.socket = if same_socket { 0 } else { cache.socket };
    }
    mix.start_all([streaming(50), LIGHT, streaming(20), LIGHT]);
    mix
}

#[test]
fn the_caches_of_a_socket_share_its_memory() {
    let outcome = |same_socket, peak_mbps| {
        let mut mix = streams_apart(same_socket, peak_mbps);
        mix.period();
        let is_unfair = mix.statistic("predicted_unfairness_permille") > 1100;
        (is_unfair, mix.statistic("caps") > 0)
    };
    // The streams ask for 6,400 and 2,560 MB/s.
    assert_eq!(outcome(false, Some(7000)), (false, false));
    assert_eq!(outcome(true, Some(7000)), (true, true));
    assert_eq!(outcome(true, None), (false, false));
}

#[test]
fn caps_nothing_where_threads_share_cores() {
    let mut mix = streams_apart(true, Some(7000));
    let core_of = |cpu| mix.view.cache_of(cpu).unwrap().cpus;
    mix.view.siblings = Siblings::new(&mix.view.cpus, core_of).unwrap();
    mix.period();
    assert_eq!(mix.statistic("caps"), 0);
}

#[test]
fn a_move_to_another_node_costs_more_and_needs_memory_that_follows() {
    let migrates = |move_cost_permille, has_nodes, is_fixed| {
        let mut mix = Mix::<Fair>::new(2, 2);
        for cache in mix.view.caches.iter().filter(|_| has_nodes) {
            let (id, cpus, distances) = (cache.id.0, cache.cpus, Default::default());
            mix.view
                .nodes
                .push(Node {
                    id,
                    cpus,
                    distances,
                })
                .unwrap();
        }
        // Apart, the rivals are not slowed. Together they are, by 30%.
        let rival = sensitive(60, 11);
        for id in mix.start_all([rival, rival, LIGHT, LIGHT]) {
            mix.app_mut(id).memory.is_fixed = is_fixed;
        }
        mix.parameters.move_cost_permille = move_cost_permille;
        mix.period();
        mix.statistic("migrations") > 0
    };
    assert!(migrates(3, true, false) && !migrates(3, true, true));
    assert!(migrates(300, false, true) && !migrates(300, true, false));
}

#[test]
fn leaves_a_lone_program_alone() {
    let mut mix = streams_apart(true, Some(5000));
    mix.period();
    let stream = mix.view.applications[0].id;
    mix.view.applications.retain(|app| app.id == stream);
    mix.period();
    for cache in &mix.view.caches {
        assert_eq!(mix.allotment(stream, cache), cache.all_ways().into());
    }
}

#[test]
fn never_moves_more_than_half_of_the_programs_between_two_equal_caches() {
    for seed in 0..100 {
        let mut mix = started(&mut Rng::with_seed(seed), 2, 8);
        mix.period();
        assert!(mix.statistic("migrations") <= 4, "seed {seed}");
    }
}
