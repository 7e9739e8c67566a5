// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a neighbour is given, whatever a user writes in the page and however many they attach.

#![allow(clippy::disallowed_methods, reason = "a test may panic")]

use crate::hybrid::{code, Hybrid};
use crate::scene::Scene;
use corral_elastic::Split;
use corral_hsp::Hsp;
use corral_policy::{ApplicationId, Cpu, CpuSet, Deadline, ProcessHints};
use fastrand::Rng;

const SEEDS: u64 = 500;
const LIAR: Option<u32> = Some(1);

fn lies(rng: &mut Rng) -> ProcessHints {
    ProcessHints {
        pid: 0,
        malleable: true,
        max_threads: rng.bool().then(|| rng.u32(1..=Cpu::LIMIT)),
        desire: Some(rng.u32(1..=Cpu::LIMIT)),
        efficiency: Some(rng.u32(1..=65536)),
        deadline: Some(Deadline {
            work_ns: rng.u64(1..1 << 40),
            span_ns: 1,
            period_ns: rng.u64(1..1 << 40),
            longest_period_ns: rng.u64(..1 << 40),
            elasticity: rng.u32(..9),
        }),
        efficiency_threads: rng.bool().then(|| rng.u32(1..=Cpu::LIMIT)),
        heartbeat: rng.bool().then(|| rng.u32(1..)),
        demand_serial: rng.u32(..),
    }
}

fn range(cpus: core::ops::Range<u32>) -> CpuSet {
    cpus.filter_map(Cpu::new).collect()
}

#[test]
fn elastic_gives_a_neighbour_half_to_itself_and_leaves_nothing_idle() {
    for seed in 0..SEEDS {
        let mut rng = Rng::with_seed(seed);
        let (groups, size) = (rng.u32(1..=4), rng.u32(2..=8));
        let mut scene =
            Scene::new((0..groups).map(|group| range(group * size..(group + 1) * size)));
        let (mut liars, count) = (Vec::new(), rng.usize(1..60));
        let (arrival, mut neighbour) = (rng.usize(..count), None);
        for index in 0..count {
            if index == arrival {
                neighbour = Some(scene.malleable(CpuSet::ALL, None));
            }
            let liar = scene.malleable(CpuSet::ALL, None);
            scene.app(liar).user = LIAR;
            scene.app(liar).hints[0] = lies(&mut rng);
            liars.push(liar);
        }
        let neighbour = neighbour.unwrap();
        scene.app(neighbour).user = rng.bool().then_some(2);
        for _ in 0..3 {
            scene.decide();
            let own = scene.held(neighbour);
            let theirs = (liars.iter())
                .map(|&app| scene.held(app))
                .collect::<CpuSet>();
            assert!(own.count() >= groups * size / 2, "seed {seed}");
            assert!(!own.overlaps(&theirs), "seed {seed}");
            assert_eq!(own | theirs, scene.view.cpus, "seed {seed}");
            assert!(liars.iter().all(|&app| scene.grant(app).confined));
        }
    }
}

/// The neighbour scales perfectly, so nobody can claim more than it does on all the cores.
#[test]
fn scaf_leaves_a_neighbour_cores_of_its_own() {
    for seed in 0..SEEDS {
        let mut rng = Rng::with_seed(seed);
        let cores = rng.u32(4..=64);
        let mut scene = Scene::new([range(0..cores)]);
        scene.parameters.split = Split::Scaf;
        let neighbour = scene.malleable(CpuSet::ALL, None);
        scene.report(neighbour, 1, 1, cores);
        let liars = Vec::from_iter((0..rng.usize(1..30)).map(|_| {
            let liar = scene.malleable(CpuSet::ALL, None);
            scene.app(liar).user = LIAR;
            scene.app(liar).hints[0] = lies(&mut rng);
            liar
        }));
        scene.decide();
        let own = scene.held(neighbour);
        assert!(own.count() >= cores / 2, "seed {seed}");
        let is_apart = |&liar| !scene.held(liar).overlaps(&own);
        assert!(liars.iter().all(is_apart), "seed {seed}");
    }
}

#[test]
fn elastic_gives_a_user_what_the_neighbour_does_not_want() {
    let mut scene = Scene::new([range(0..8)]);
    let modest = scene.malleable(CpuSet::ALL, Some(2));
    let own = [Some(1), None, None].map(|most| scene.malleable(CpuSet::ALL, most));
    own.iter().for_each(|&app| scene.app(app).user = LIAR);
    scene.decide();
    assert_eq!(scene.held(modest).count(), 2);
    assert_eq!(own.map(|app| scene.held(app).count()), [1, 3, 2]);
}

#[test]
fn hsp_parks_no_more_than_half_of_a_neighbour() {
    for seed in 0..SEEDS {
        let mut rng = Rng::with_seed(seed);
        let mut machine = Hybrid::<Hsp>::new(4, 4);
        let neighbour = ApplicationId(machine.start(8, code(150, 0)) as u64);
        for _ in 0..rng.usize(1..20) {
            machine.start(rng.usize(1..4), code(150, 0));
        }
        for app in machine.view.applications.iter_mut() {
            app.user = LIAR.filter(|_| app.id != neighbour);
            if app.id == neighbour || rng.bool() {
                app.hints.push(lies(&mut rng)).unwrap();
            }
        }
        machine.run(2);
        let target = machine.plan.grant(neighbour).unwrap().thread_target;
        assert!(target >= Some(4), "seed {seed}");
    }
}

#[test]
fn a_priority_wins_no_big_core_from_another_application() {
    let on_big = |priority| {
        let mut machine = Hybrid::<Hsp>::new(1, 3);
        let [liar, neighbour] = [(); 2].map(|()| machine.start(1, code(150, 0)));
        machine.thread(liar).hints.big_core_priority = priority;
        machine.run(5);
        [liar, neighbour].map(|thread| machine.is_big(thread))
    };
    assert_eq!(on_big(0), [false, true]);
    assert_eq!(on_big(u8::MAX), [false, true]);
}
