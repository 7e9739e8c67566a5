// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Properties of lfoc, dc, dino and fair on seeded random machines. Each plugin's `tests.rs`
//! runs them.

#![allow(clippy::disallowed_methods, reason = "a test may panic")]

use crate::live::Live;
use crate::mix::{cache, sensitive, streaming, Kind, Mix, LIGHT};
use corral_policy::{
    parameters::{Kind::Number, Parameters},
    ApplicationId, Budget, Cache, Cpu, CpuSet, Facilities, Fixed, Point, Policy, Profile,
    Resources, WayMask,
};
use fastrand::Rng;
use std::collections::BTreeSet;

/// Up to 5 caches of sparse, interleaved CPUs, no two alike.
fn random_caches(rng: &mut Rng) -> Vec<Cache> {
    let mut sets = vec![CpuSet::EMPTY; rng.usize(1..=5)];
    let stride = rng.u32(1..=32);
    for number in 0..rng.u32(1..=32) {
        let set = rng.usize(..sets.len());
        sets[set].insert(Cpu::new(number * stride).unwrap());
    }
    let sets = (0..)
        .step_by(3)
        .zip(sets)
        .filter(|(_, cpus)| !cpus.is_empty());
    let caches = sets.map(|(id, cpus)| {
        let ways = rng.choice([1, 2, 3, 8, 11, 11, 20, 32]).unwrap();
        Cache {
            ways,
            shareable: WayMask::span(rng.u32(..ways), rng.u32(..2)),
            sparse_masks: rng.bool(),
            classes: rng.choice([0, 1, 2, 3, 7, 15, 15]).unwrap(),
            peak_mbps: rng.bool().then(|| rng.u32(1..20_000)),
            socket: rng.u32(..2),
            ..cache(id, cpus)
        }
    });
    caches.collect()
}

pub(crate) fn random_kind(rng: &mut Rng) -> Kind {
    match rng.u8(..4) {
        0 => LIGHT,
        1 => streaming(rng.u32(10..60)),
        _ => sensitive(rng.u32(5..150), rng.u32(2..16)),
    }
}

/// Curves that no program has: jagged, of any length, and of any size.
fn wild_profile(rng: &mut Rng) -> Profile {
    let ways = rng.u32(1..=32);
    let mut wild = || Fixed::from_bits((rng.i64(0..) >> rng.u32(..63)).max(1));
    let points: Vec<_> = (0..ways)
        .map(|_| Point {
            ipc: wild(),
            misses_per_kilocycle: wild(),
            bandwidth_mbps: wild(),
        })
        .collect();
    Profile::new(points.into_iter()).unwrap()
}

fn random_threads(rng: &mut Rng) -> usize {
    rng.choice([1, 1, 1, 1, 2, 3, 9]).unwrap()
}

fn random_mix<P: Policy>(rng: &mut Rng) -> Mix<P> {
    let mut mix = Mix::<P>::on(random_caches(rng));
    if rng.bool() {
        mix.view.facilities = mix.view.facilities.and(Facilities::BANDWIDTH_ALLOCATION);
    }
    let values = P::Parameters::FIELDS.iter().map(|field| match field.kind {
        _ if field.name == "search_steps" => rng.u64(..60_000),
        Number(least, most) if rng.u8(..4) == 0 => rng.choice([least, most]).unwrap(),
        _ => field.default,
    });
    mix.parameters = P::Parameters::from_values(&values.collect::<Vec<_>>());
    mix
}

fn is_pinned(app: &corral_policy::Application, cpus: CpuSet) -> bool {
    app.threads
        .iter()
        .any(|thread| !thread.movable || thread.allowed != cpus)
}

fn check_masks<P: Policy>(mix: &Mix<P>, seed: u64) {
    for cache in &mix.view.caches {
        let held: Vec<_> = mix
            .residents(cache)
            .map(|(app, _)| mix.allotment(app.id, cache))
            .collect();
        let masks: BTreeSet<_> = held.iter().map(|allotment| allotment.ways).collect();
        assert!(masks.iter().all(|mask| mask.is_contiguous()), "seed {seed}");
        let overlap = |one: &WayMask| {
            masks
                .iter()
                .any(|other| other != one && other.overlaps(*one))
        };
        assert!(!masks.iter().any(overlap), "seed {seed}: {masks:?}");

        let caps = held
            .iter()
            .filter(|allotment| allotment.cap_mbps.is_some())
            .count();
        let clusters = masks
            .iter()
            .filter(|&&mask| mask != cache.all_ways())
            .count();
        assert!(caps + clusters <= cache.classes as usize, "seed {seed}");
        let can_cap = mix
            .view
            .facilities
            .contains(Facilities::BANDWIDTH_ALLOCATION);
        assert!(can_cap || caps == 0, "seed {seed}");
    }
}

fn check_pins<P: Policy>(mix: &Mix<P>, seed: u64) {
    for app in mix
        .view
        .applications
        .iter()
        .filter(|app| is_pinned(app, mix.view.cpus))
    {
        let is_placed =
            |thread: &corral_policy::Thread| mix.plan.placement(app.id, thread.id).is_some();
        assert!(!app.threads.iter().any(is_placed), "seed {seed}");
    }
}

/// No group holds more than its CPUs, or its part of an oversubscribed machine, but for pins.
fn check_groups<P: Policy>(mix: &Mix<P>, seed: u64) {
    let (cpus, threads) = (
        mix.view.cpus,
        mix.view.threads().filter(|thread| thread.runnable).count(),
    );
    let apps = mix.view.applications.iter();
    if apps.filter(|app| app.runnable() > 0).count() < 2 {
        // A program that is alone is left to Linux.
        return;
    }
    for cache in &mix.view.caches {
        let slots = (cache.cpus.count() * cpus.count().max(threads as u32)).div_ceil(cpus.count());
        let held: u32 = mix.residents(cache).map(|resident| resident.1).sum();
        let pinned = mix
            .residents(cache)
            .filter(|resident| is_pinned(resident.0, cpus))
            .map(|resident| resident.1)
            .sum();
        assert!(held <= slots.max(pinned), "seed {seed}: {held} in {slots}");
    }
}

/// Programs with given curves come and go, and now and then the caches change.
pub(crate) fn holds_with_given_curves<P: Policy>() {
    for seed in 0..1000 {
        let rng = &mut Rng::with_seed(seed);
        let mut mix = random_mix::<P>(rng);
        for _ in 0..4 {
            mix.view.applications.retain(|_| rng.u8(..5) != 0);
            for _ in 0..rng.usize(..8) {
                let id = mix.start(random_kind(rng), random_threads(rng));
                match rng.u8(..12) {
                    0 => mix.pin(id),
                    1 => mix.app_mut(id).threads[0].movable = false,
                    2 => mix.app_mut(id).profile = Some(wild_profile(rng)),
                    3 => mix.app_mut(id).threads[0].runnable = false,
                    _ => {}
                }
            }
            if rng.u8(..8) == 0 {
                let cache = rng.usize(..mix.view.caches.len());
                mix.view.caches[cache].ways = rng.u32(1..=32);
            }
            match rng.u8(..4) {
                0 => mix.decide(&mut Budget::new(rng.usize(..2000))),
                _ => mix.period(),
            }
            check_masks(&mix, seed);
            check_pins(&mix, seed);
            if P::OWNS.overlaps(Resources::PLACEMENT) && mix.view.window_ends {
                check_groups(&mix, seed);
            }
        }
    }
}

/// The same at every tick while programs are learnt, change phase and exit.
pub(crate) fn holds_while_learning<P: Policy>() {
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let mut live = Live::new(random_mix::<P>(rng));
        live.noise = 0.1;
        for _ in 0..1000 {
            let ids: Vec<ApplicationId> = live
                .mix
                .view
                .applications
                .iter()
                .map(|app| app.id)
                .collect();
            match (rng.u8(..150), rng.choice(ids)) {
                (0..3, _) => {
                    let id = live.start(random_kind(rng), random_threads(rng));
                    if rng.u8(..5) == 0 {
                        live.mix.pin(id);
                    }
                }
                (3, Some(id)) => live.stop(id),
                (4, Some(id)) => live.enter_phase(id, random_kind(rng)),
                _ => {}
            }
            live.tick();
            check_masks(&live.mix, seed);
            check_pins(&live.mix, seed);
        }
    }
}

/// 1,024 CPUs and 50,000 threads, of which 2,000 are busy, within one budget.
pub(crate) fn copes_with_a_huge_machine<P: Policy>(caches: u32) {
    let rng = &mut Rng::with_seed(1);
    let mut mix = Mix::<P>::new(caches, 1024 / caches);
    for _ in 0..1000 {
        mix.start(random_kind(rng), 2);
    }
    let idle = mix.start(LIGHT, 48_000);
    mix.app_mut(idle)
        .threads
        .iter_mut()
        .for_each(|thread| thread.runnable = false);
    mix.period();
    check_masks(&mix, 0);
    assert!(
        mix.plan.grant(idle).is_none()
            && mix.plan.allotments().all(|allotment| allotment.0 != idle)
    );
    if P::OWNS.overlaps(Resources::PLACEMENT) {
        check_groups(&mix, 0);
    }
}

/// Declares the tests that every contention policy must pass.
macro_rules! contention_properties {
    ($policy:ty) => {
        #[test]
        fn plans_are_valid_with_given_curves() {
            $crate::sharing::holds_with_given_curves::<$policy>();
        }

        #[test]
        fn plans_are_valid_while_learning() {
            $crate::sharing::holds_while_learning::<$policy>();
        }

        #[test]
        fn a_huge_machine_fits_in_the_budget() {
            for size in [1, 64, 1024] {
                $crate::sharing::copes_with_a_huge_machine::<$policy>(size);
            }
        }

        #[test]
        fn sleepers_cost_nothing() {
            $crate::sleepers::sleepers_cost_nothing::<$policy>(|_| ());
        }
    };
}
pub(crate) use contention_properties;
