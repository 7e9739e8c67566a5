// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The Cargo tests of `fair`, which are built as part of `tests/policies`.

use crate::{
    mix::Mix,
    sharing::{contention_properties, random_kind},
};
use corral_fair::Fair;
use corral_policy::{Budget, Facilities};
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
            assert!(mix.score().1 >= undivided, "seed {seed}");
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
