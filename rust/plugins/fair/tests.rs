// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The Cargo tests of `fair`, which are built as part of `tests/policies`.

use crate::{
    mix::Mix,
    sharing::{contention_properties, random_kind},
};
use corral_fair::Fair;
use corral_policy::Facilities;
use fastrand::Rng;

contention_properties!(Fair);

#[test]
fn is_never_slower_than_no_partitioning() {
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let mut mix = Mix::<Fair>::new(rng.u32(1..=3), 4);
        let peak_mbps = Some(rng.u32(4000..30_000));
        mix.view
            .caches
            .iter_mut()
            .for_each(|cache| cache.peak_mbps = peak_mbps);
        mix.view.facilities = mix.view.facilities.and(Facilities::BANDWIDTH_ALLOCATION);
        mix.parameters.search_steps = 100_000;
        for _ in 0..rng.u32(1..=mix.view.cpus.count()) {
            mix.start(random_kind(rng), 1);
        }
        let (_, undivided) = mix.score();
        for _ in 0..10 {
            mix.period();
            assert!(mix.score().1 >= undivided, "seed {seed}");
        }
    }
}
