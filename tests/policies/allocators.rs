// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Desires, and the ways to divide cores by them.

use crate::scene::{cpus, Scene};
use corral_algorithms::{
    allocators::{compress, equipartition, Drep, Share, Task},
    desire::{Feedback, Quantum},
};
use corral_elastic::Split;
use corral_policy::{Budget, CpuSet, Deadline, Fixed};
use fastrand::Rng;

/// As in the paper, ten long children: their parent waits in a deque until it has started the last.
fn figure_4(feedback: Feedback) -> Vec<u32> {
    let next = |&desire: &u32| {
        let quantum = Quantum {
            allotted: desire,
            busy: Fixed::whole(desire.min(10)),
            ready: (desire < 10).into(),
            ..Quantum::default()
        };
        Some(feedback.next(desire, &quantum, 32))
    };
    std::iter::successors(Some(1), next).take(10).collect()
}

#[test]
fn the_papers_figure_4() {
    assert_eq!(
        figure_4(Feedback::ASteal),
        [1, 2, 4, 8, 16, 8, 16, 8, 16, 8]
    );
    assert_eq!(
        figure_4(Feedback::Saws),
        [1, 3, 5, 7, 9, 11, 10, 10, 10, 10]
    );
}

#[test]
fn saws_weighs_the_thieves_samples_and_a_deprived_a_steal_holds() {
    let quantum = Quantum {
        allotted: 4,
        busy: Fixed::ratio(7, 2),
        stealing: Fixed::ratio(1, 8),
        attempts: 100,
        seen: 250,
        deques: 4,
        ready: 0,
    };
    assert_eq!(Feedback::Saws.next(4, &quantum, 32), 6);
    assert_eq!(Feedback::ASteal.next(7, &quantum, 32), 7);
}

fn shares(rng: &mut Rng) -> Vec<Share> {
    let count = rng.usize(..12);
    Vec::from_iter((0..count).map(|_| Share {
        max: rng.u32(..20),
        cores: rng.u32(..5),
    }))
}

#[test]
fn both_allocators_use_what_they_can_and_deq_is_even() {
    let (mut rng, mut drep) = (Rng::with_seed(1), Drep::default());
    for _ in 0..2000 {
        let (mut even, cores) = (shares(&mut rng), rng.u32(..64));
        let mut random = even.clone();
        equipartition(&mut even, cores).unwrap();
        drep.admit(&mut random, rng.usize(..3));
        drep.fit(&mut random, cores).unwrap();
        for shares in [&even, &random] {
            let wanted: u32 = shares.iter().map(|share| share.max).sum();
            assert_eq!(
                shares.iter().map(|share| share.cores).sum::<u32>(),
                cores.min(wanted)
            );
            assert!(shares.iter().all(|share| share.cores <= share.max));
        }
        let largest = even.iter().map(|share| share.cores).max().unwrap_or(0);
        assert!(even
            .iter()
            .all(|share| share.cores == share.max || share.cores + 1 >= largest));
    }
}

#[test]
fn the_nth_job_gets_an_nth_under_drep() {
    let (mut drep, max) = (Drep::default(), u32::MAX);
    let mut shares = vec![Share { max, cores: 60_000 }];
    for jobs in 2..=5 {
        shares.push(Share { max, cores: 0 });
        drep.admit(&mut shares, 1);
        assert!(
            shares
                .iter()
                .all(|share| share.cores.abs_diff(60_000 / jobs) < 500),
            "{shares:?}"
        );
    }
}

fn demand(rng: &mut Rng) -> Deadline {
    let (work_ns, period_ns) = (rng.u64(1000..9000), rng.u64(500..3000));
    Deadline {
        work_ns,
        span_ns: rng.u64(..600),
        period_ns,
        longest_period_ns: period_ns * rng.u64(..5),
        elasticity: rng.u32(1..5),
    }
}

#[test]
fn a_task_gets_the_fewest_cores_that_keep_its_period() {
    let mut rng = Rng::with_seed(2);
    for demand in (0..2000).map(|_| demand(&mut rng)) {
        let keeps = |cores| demand.period_on(cores) == demand.period_ns;
        assert_eq!(
            demand.cores_for(demand.period_ns),
            (1..10_000).find(|&cores| keeps(cores)),
            "{demand:?}"
        );
    }
}

#[test]
fn compression_is_as_good_as_any_division() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..2000 {
        let demands = [demand(&mut rng), demand(&mut rng)];
        let [Some(a), Some(b)] = demands.map(|demand| Task::new(demand, 12)) else {
            continue;
        };
        let loss = |demand: Deadline, cores| {
            let utilisation = |period| demand.work_ns as f64 / period as f64;
            let shortfall = utilisation(demand.period_ns) - utilisation(demand.period_on(cores));
            shortfall.powi(2) / f64::from(demand.elasticity)
        };
        let total = |first, second| loss(demands[0], first) + loss(demands[1], second);
        let mut tasks = [a, b];
        compress(&mut tasks, 12, &mut Budget::default()).unwrap();
        for first in a.min_cores..=12 - b.min_cores {
            assert!(
                total(tasks[0].cores, tasks[1].cores) <= total(first, 12 - first) + 1e-5,
                "{demands:?}"
            );
        }
    }
}

#[test]
fn whatever_is_granted_is_backed_by_cores_of_its_own() {
    let mut granted = 0;
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let mut scene = Scene::new([cpus("0-5"), cpus("6-11")]);
        let pins = [CpuSet::ALL, CpuSet::ALL, cpus("0-2"), cpus("2-8")];
        let apps = [(); 4].map(|()| scene.malleable(pins[rng.usize(..4)], None));
        for _ in 0..8 {
            scene.parameters.split = [
                Split::Deadline,
                Split::Deadline,
                Split::Deadline,
                Split::Deq,
                Split::Drep,
            ][rng.usize(..5)];
            let period = rng.u64(5..30);
            scene.demand(
                apps[rng.usize(..3)],
                [
                    rng.u64(10..90),
                    rng.u64(..10),
                    period,
                    period * rng.u64(..4),
                ],
            );
            scene.decide();
            for app in apps {
                assert!(!scene.held(app).is_empty(), "seed {seed}");
                let Some(period_ns) = scene.grant(app).answer.and_then(|answer| answer.period_ns)
                else {
                    continue;
                };
                let others = apps.iter().filter(|&&other| other != app);
                let own = others.fold(scene.held(app), |own, &other| {
                    own.without(scene.held(other))
                });
                let demand = scene.app(app).hints[0].deadline.unwrap();
                assert!(demand.period_on(own.count()) <= period_ns, "seed {seed}");
                granted += 1;
            }
        }
    }
    assert!(granted > 1000);
}

fn deadline_scene(cores: &str) -> Scene {
    let mut scene = Scene::new([cpus(cores)]);
    scene.parameters.split = Split::Deadline;
    scene
}

#[test]
fn a_newcomer_on_the_same_pins_breaks_no_promise() {
    let mut scene = deadline_scene("0-7");
    let [old, new] = [(); 2].map(|()| scene.malleable(cpus("0-3"), None));
    scene.demand(old, [30, 0, 10, 0]);
    scene.decide();
    scene.demand(new, [30, 0, 10, 0]);
    scene.decide();
    assert_eq!(
        [old, new].map(|app| scene.admission(app)),
        [(3, Some(10)), (1, None)]
    );
}

#[test]
fn a_demand_comes_on_top_of_the_applications_rigid_threads() {
    let mut scene = deadline_scene("0-7");
    let app = scene.rigid(1);
    let hints = corral_policy::ProcessHints {
        pid: 99_999,
        malleable: true,
        ..Default::default()
    };
    scene.app(app).hints.push(hints).unwrap();
    scene.demand(app, [30, 0, 10, 0]);
    scene.decide();
    assert_eq!(
        (scene.admission(app), scene.grant(app).thread_target),
        ((4, Some(10)), Some(3))
    );
}

#[test]
fn the_threads_of_a_delegated_process_count_towards_the_target() {
    let grant = |desire| {
        let mut scene = deadline_scene("0-7");
        let app = scene.rigid(3);
        let container = corral_policy::ProcessHints {
            pid: scene.app(app).threads[0].pid,
            desire,
            ..Default::default()
        };
        let server = corral_policy::ProcessHints {
            pid: 99_999,
            malleable: true,
            ..Default::default()
        };
        scene.app(app).hints.push(container).unwrap();
        scene.app(app).hints.push(server).unwrap();
        scene.decide();
        scene.grant(app).thread_target
    };
    assert_eq!([grant(None), grant(Some(0))], [Some(5), Some(8)]);
}

#[test]
fn the_others_crowd_on_the_spare_core() {
    let mut scene = deadline_scene("0-3");
    let [task, others @ ..] = [(); 4].map(|()| scene.malleable(CpuSet::ALL, None));
    scene.demand(task, [30, 0, 10, 0]);
    scene.decide();
    assert_eq!(
        others.map(|app| scene.held(app)),
        [cpus("0-3").without(scene.held(task)); 3]
    );
}
