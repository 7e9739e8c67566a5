// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Properties of the elastic policy on seeded random machines.

#![allow(clippy::disallowed_methods, reason = "a test may panic")]

use crate::scene::{cpus, pair_cpus, Scene};
use corral_elastic::Split;
use corral_policy::{Application, Cpu, CpuSet, Priority};
use fastrand::Rng;

const SEEDS: u64 = 3000;

fn some_of(rng: &mut Rng, cpus: &CpuSet) -> CpuSet {
    cpus.iter().filter(|_| rng.bool()).collect()
}

/// Up to 6 groups of sparse, interleaved CPUs, and up to 9 applications, under either split.
fn random_scene(rng: &mut Rng, pins: bool) -> Scene {
    let mut groups = vec![CpuSet::EMPTY; rng.usize(1..=6)];
    let stride = rng.u32(1..=32);
    for number in 0..rng.u32(1..=32) {
        let group = rng.usize(..groups.len());
        groups[group].insert(Cpu::new(number * stride).unwrap());
    }
    let mut scene = Scene::new(groups.into_iter().filter_map(CpuSet::non_empty));
    if rng.bool() {
        pair_cpus(&mut scene.view, 1 << rng.u32(..7));
        scene.parameters.lend_siblings = true;
    }
    let all = scene.view.cpus;
    let mask = |rng: &mut Rng| {
        let is_pinned = pins && rng.u8(..3) == 0;
        if is_pinned {
            some_of(rng, &all)
        } else {
            all
        }
    };
    for _ in 0..rng.usize(..10) {
        if rng.bool() {
            let cap = rng.bool().then(|| rng.u32(1..12));
            scene.malleable(mask(rng), cap);
        } else {
            let threads = rng.usize(1..6);
            let id = scene.add((0..threads).map(|_| mask(rng)).collect::<Vec<_>>());
            scene.keep_busy(id, rng.usize(..=threads));
        }
    }
    scene.parameters.max_threads = if rng.bool() { 0 } else { rng.u32(1..8) };
    if rng.bool() {
        scene.parameters.split = Split::Scaf;
        let borrowers = Vec::from_iter(applications(&scene, true).map(|app| app.id));
        for id in borrowers {
            if rng.u8(..4) != 0 {
                scene.report(id, rng.u32(1..=100), 100, rng.u32(1..=32));
            }
        }
    }
    scene
}

fn for_each_decision(pins: bool, check: impl Fn(&mut Scene, u64)) {
    for seed in 0..SEEDS {
        let mut scene = random_scene(&mut Rng::with_seed(seed), pins);
        scene.decide();
        check(&mut scene, seed);
    }
}

fn applications(scene: &Scene, malleable: bool) -> impl Iterator<Item = &Application> {
    let all = scene.view.applications.iter();
    all.filter(move |app| app.is_malleable() == malleable)
}

fn cap(scene: &Scene, app: &Application) -> u32 {
    let limit = Some(scene.parameters.max_threads).filter(|&limit| limit != 0);
    let caps = [limit, app.max_threads(), Some(app.allowed.count())];
    caps.into_iter().flatten().min().unwrap()
}

fn all_held(scene: &Scene) -> Vec<CpuSet> {
    let all = scene.view.applications.iter();
    all.map(|app| scene.held(app.id)).collect()
}

#[test]
fn grants_respect_pins_and_caps() {
    for_each_decision(true, |scene, seed| {
        for app in &scene.view.applications {
            let grant = scene.grant(app.id);
            assert!(grant.cpus.is_within(&app.allowed), "seed {seed}");
            if app.is_malleable() && !app.allowed.is_empty() {
                let count = grant.cpus.count();
                assert!((1..=cap(scene, app)).contains(&count), "seed {seed}");
                assert_eq!(grant.thread_target, Some(count), "seed {seed}");
            } else {
                assert!(!grant.confined, "seed {seed}");
            }
        }
    });
}

#[test]
fn only_a_single_core_is_ever_shared() {
    for_each_decision(true, |scene, seed| {
        let mut taken = CpuSet::EMPTY;
        let lent = applications(scene, true).filter(|app| scene.held(app.id).count() > 1);
        for app in applications(scene, false).chain(lent) {
            assert!(!taken.overlaps(&scene.held(app.id)), "seed {seed}");
            taken |= scene.held(app.id);
        }
    });
}

#[test]
fn no_core_idles_that_a_borrower_could_use() {
    for_each_decision(true, |scene, seed| {
        let idle = all_held(scene)
            .into_iter()
            .fold(scene.view.cpus, CpuSet::without);
        for app in applications(scene, true) {
            let is_full = scene.held(app.id).count() == cap(scene, app);
            assert!(is_full || !idle.overlaps(&app.allowed), "seed {seed}");
        }
    });
}

#[test]
fn rigid_demand_is_met_first() {
    for_each_decision(false, |scene, seed| {
        let demand: u32 = applications(scene, false).map(Application::runnable).sum();
        let held = applications(scene, false).map(|app| scene.held(app.id).count());
        let expected = demand.min(scene.view.cpus.count());
        assert_eq!(held.sum::<u32>(), expected, "seed {seed}");
    });
}

#[test]
fn a_borrower_shares_only_when_there_are_too_few_idle_cores() {
    for_each_decision(false, |scene, seed| {
        let demand: u32 = applications(scene, false).map(Application::runnable).sum();
        let borrowers = applications(scene, true).count() as u32;
        if demand + borrowers <= scene.view.cpus.count() {
            let held = all_held(scene);
            let distinct = held.iter().copied().collect::<CpuSet>();
            let total: u32 = held.iter().map(CpuSet::count).sum();
            assert_eq!(distinct.count(), total, "seed {seed}");
        }
    });
}

#[test]
fn an_unchanged_machine_keeps_its_plan() {
    for_each_decision(true, |scene, seed| {
        scene.decide();
        scene.decide();
        let settled = all_held(scene);
        scene.decide();
        assert_eq!(all_held(scene), settled, "seed {seed}");
    });
}

#[test]
fn a_reserved_core_is_lent_only_as_a_last_resort() {
    for_each_decision(true, |scene, seed| {
        scene.parameters.lend_siblings = false;
        scene.decide();
        let reserved = applications(scene, false).map(|app| scene.held(app.id));
        let reserved = reserved.collect::<CpuSet>();
        let cores = scene.view.siblings.around(&reserved);
        for lent in applications(scene, true).map(|app| scene.held(app.id)) {
            assert!(lent.count() == 1 || !lent.overlaps(&cores), "seed {seed}");
        }
    });
}

#[test]
fn a_borrower_gets_cpus_that_its_working_threads_may_use() {
    let mut scene = Scene::new([cpus("0-7")]);
    // A worker, a parked one, a helper thread, and a launcher in another process.
    let id = scene.add([cpus("4"), cpus("4-6"), CpuSet::ALL, CpuSet::ALL]);
    scene.make_malleable(id, Some(2));
    scene.keep_busy(id, 1);
    let threads = &mut scene.app(id).threads;
    threads[1].run_time_ns = 1000;
    (threads[3].pid, threads[3].run_time_ns) = (7, 5000);
    scene.decide();
    assert_eq!(scene.held(id), cpus("4-5"));
}

#[test]
fn unmanaged_load_is_avoided_but_leaves_a_borrower_half_or_linux_decides() {
    for (loaded, team, lent) in [(2, None, "2-7"), (6, Some(2), "6-7"), (5, None, "0-7")] {
        let mut scene = Scene::new([cpus("0-7")]);
        let id = scene.malleable(CpuSet::ALL, team);
        (0..loaded).for_each(|cpu| scene.load(cpu, 100, Priority::default()));
        scene.settle();
        assert_eq!(scene.held(id), cpus(lent));
    }
}

#[test]
fn a_short_command_takes_no_core() {
    let mut scene = Scene::new([cpus("0-3")]);
    let id = scene.team(CpuSet::ALL);
    scene.load(0, 200, Priority::default());
    for _ in 0..9 {
        scene.decide();
        assert_eq!(scene.held(id), cpus("0-3"));
    }
}

#[test]
fn a_borrower_that_is_pinned_beside_unmanaged_load_keeps_its_cpus() {
    let mut scene = Scene::new([cpus("0-7")]);
    let pinned = scene.malleable(cpus("0-1"), None);
    (0..2).for_each(|cpu| scene.load(cpu, 100, Priority::default()));
    scene.settle();
    assert_eq!(scene.held(pinned), cpus("0-1"));
}

#[test]
fn the_largest_machine_fits_the_budget() {
    let group = |first: u32| (first..first + 16).filter_map(Cpu::new).collect();
    let mut scene = Scene::new((0..Cpu::LIMIT).step_by(16).map(group));
    for _ in 0..5000 {
        scene.add([CpuSet::ALL; 10]);
    }
    scene.rigid(512);
    let borrowers: Vec<_> = (0..64)
        .map(|_| scene.malleable(CpuSet::ALL, None))
        .collect();
    scene.decide();
    assert!(borrowers.iter().all(|&app| scene.held(app).count() == 8));
}
