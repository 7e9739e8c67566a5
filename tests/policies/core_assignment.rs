// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Properties of `hsp` and `aarr` on seeded random machines.

#![allow(clippy::disallowed_methods, reason = "a test may panic")]

use crate::hybrid::{code, cpus, Hybrid, CLASSES};
use corral_aarr::Aarr;
use corral_hsp::Hsp;
use corral_policy::{
    ApplicationId, Cpu, CpuSet, Facilities, Fixed, Policy, ProcessHints, ThreadId,
};
use fastrand::Rng;

const SEEDS: u64 = 500;

fn some_of(rng: &mut Rng, cpus: &CpuSet) -> CpuSet {
    cpus.iter().filter(|_| rng.bool()).collect()
}

/// Any kind of core may be absent, and the threads may be fewer or more than the CPUs.
fn random_machine<P: Policy>(rng: &mut Rng) -> Hybrid<P> {
    let big = rng.u32(0..6);
    let mut machine = Hybrid::<P>::new(big, rng.u32(u32::from(big == 0)..6));
    let view = &mut machine.view;
    view.slow_cpus = some_of(rng, &view.cpus.without(view.big_cpus));
    view.sibling_cpus = view
        .big_cpus
        .iter()
        .filter(|cpu| cpu.number() % 2 == 1)
        .collect();
    for _ in 0..rng.usize(..7) {
        machine.start(rng.usize(1..5), code(rng.u64(100..300), rng.u8(..4)));
    }
    machine
}

fn keeps_affinities_and_leaves_no_big_core_idle<P: Policy>() {
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let mut machine = random_machine::<P>(rng);
        machine.view.facilities = Facilities::COUNTERS;
        let (all, big, pins) = (machine.view.cpus, machine.view.big_cpus, rng.bool());
        for _ in 0..20 {
            for id in 0..machine.programs.len() {
                let thread = machine.thread(id);
                thread.runnable ^= rng.u8(..8) == 0;
                thread.hints.big_core_priority = rng.u8(..3);
                if pins && rng.u8(..8) == 0 {
                    thread.allowed = some_of(rng, &all);
                }
            }
            // Moving a thread fails if the plan leaves it none of its own CPUs.
            machine.run(1);
            machine.decide();
            if !pins && big != all {
                let cores = big.without(machine.view.sibling_cpus).count();
                let runnable = machine.load(&all);
                assert!(machine.load(&big) >= runnable.min(cores), "seed {seed}");
                let most = runnable.div_ceil(all.count()) * big.count();
                assert!(machine.load(&big) <= most, "seed {seed}");
            }
        }
    }
}

#[test]
fn hsp_keeps_affinities_and_leaves_no_big_core_idle() {
    keeps_affinities_and_leaves_no_big_core_idle::<Hsp>();
}

#[test]
fn aarr_keeps_affinities_and_leaves_no_big_core_idle() {
    keeps_affinities_and_leaves_no_big_core_idle::<Aarr>();
}

#[test]
fn hsp_comes_to_rest_with_priorities_in_order() {
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let mut machine = random_machine::<Hsp>(rng);
        for id in 0..machine.programs.len() {
            let thread = machine.thread(id);
            thread.speedup = Some(Fixed::ratio(rng.u64(100..300), 100));
            thread.hints.big_core_priority = rng.u8(..3);
        }
        machine.run(10);
        let moves = machine.statistic("moves");
        machine.run(10);
        assert_eq!(machine.statistic("moves"), moves, "seed {seed}");
        for app in &machine.view.applications {
            let priorities = |on_big| {
                let big = machine.view.big_cpus;
                let side = app
                    .threads
                    .iter()
                    .filter(move |thread| big.contains(thread.cpu) == on_big);
                side.map(|thread| thread.hints.big_core_priority)
            };
            let lowest_on_big = priorities(true).min().unwrap_or(u8::MAX);
            assert!(
                priorities(false).all(|priority| priority <= lowest_on_big),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn cpus_that_pinned_threads_crowd_are_not_counted() {
    for (pinned, on, free, on_big) in [(4, "0", 2, 2), (12, "7", 8, 4), (12, "4-7", 8, 8)] {
        let mut machine = Hybrid::<Hsp>::new(4, 4);
        machine.start(pinned + free, CLASSES[0]);
        (0..pinned).for_each(|id| machine.thread(id).allowed = cpus(on));
        machine.run(2);
        let placed = (pinned..pinned + free).filter(|&id| machine.is_big(id));
        assert_eq!(placed.count(), on_big, "{pinned} on {on}");
    }
}

#[test]
fn swapped_threads_land_on_each_others_cpus_and_are_then_let_go() {
    let mut machine = Hybrid::<Hsp>::new(3, 3);
    for (cpu, factor) in (0..).zip([3, 1, 3, 1, 1, 2]) {
        let id = machine.start(1, CLASSES[0]);
        machine.thread(id).cpu = Cpu::new(cpu).unwrap();
        machine.thread(id).speedup = Some(Fixed::whole(factor));
    }
    for expected in [["5", "1"], ["3-5", "0-2"]] {
        machine.decide();
        let placed = |id| *(machine.plan.placement(ApplicationId(id), ThreadId(id))).unwrap();
        assert_eq!([1, 5].map(placed), expected.map(cpus));
    }
}

#[test]
fn a_sibling_is_a_core_to_a_thread_that_has_no_other() {
    let mut machine = Hybrid::<Aarr>::new(2, 2);
    machine.view.sibling_cpus = cpus("1");
    let id = machine.start(1, CLASSES[0]);
    machine.thread(id).allowed = cpus("1,3");
    machine.run(1);
    assert!(machine.is_big(id));
}

#[test]
fn a_thread_that_wakes_on_a_full_big_core_for_a_moment_evicts_nobody() {
    let mut machine = Hybrid::<Hsp>::new(1, 1);
    let [busy, light] = [(); 2].map(|()| machine.start(1, CLASSES[0]));
    machine.thread(busy).speedup = Some(Fixed::ONE);
    machine.thread(light).runnable = false;
    machine.run(3);
    machine.thread(light).cpu = machine.thread(busy).cpu;
    machine.thread(light).runnable = true;
    machine.decide();
    assert_eq!([busy, light].map(|id| machine.is_big(id)), [true, false]);
}

#[test]
fn a_visit_does_not_undo_the_swap_of_the_same_decision() {
    let mut machine = Hybrid::<Hsp>::new(1, 2);
    machine.view.facilities = Facilities::COUNTERS;
    machine.start(1, code(120, 0));
    machine.start(1, code(130, 0));
    machine.run(10);
    let newcomer = machine.start(1, code(250, 0));
    machine.run(1);
    assert!(machine.is_big(newcomer));
}

#[test]
fn the_thread_that_makes_way_for_a_visitor_is_not_held_where_it_learns_nothing() {
    let mut machine = Hybrid::<Hsp>::new(1, 1);
    machine.view.facilities = Facilities::COUNTERS.and(Facilities::THREAD_DIRECTOR);
    machine.parameters.estimator = 1;
    machine.start(1, CLASSES[3]);
    machine.start(1, CLASSES[2]);
    machine.decide();
    assert_eq!(machine.big_periods(10), [1, 9]);
}

fn fits_the_budget<P: Policy>() {
    let mut machine = Hybrid::<P>::new(512, 512);
    machine.view.facilities = Facilities::COUNTERS;
    for index in 0..5000 {
        machine.start(10, CLASSES[index % 4]);
    }
    machine.run(3);
    // 48 threads for each CPU, and the other 848 begin with the small ones.
    assert_eq!(machine.load(&machine.view.big_cpus), 48 * 512 + 336);
}

#[test]
fn fifty_thousand_runnable_threads_on_1024_cpus_fit_the_budget() {
    fits_the_budget::<Hsp>();
    fits_the_budget::<Aarr>();
}

/// Four big and four small CPUs, and a team of `threads` that keeps its size.
fn machine_with_team(threads: u32) -> Hybrid<Hsp> {
    let mut machine = Hybrid::<Hsp>::new(4, 4);
    machine.start(threads as usize, code(200, 0));
    let team = ProcessHints {
        max_threads: Some(threads),
        ..ProcessHints::default()
    };
    machine.view.applications[0].hints.push(team).unwrap();
    machine
}

#[test]
fn big_cores_get_more_threads_of_a_large_team_that_runs_alone() {
    for (threads, on_big) in [(8, 4), (12, 8), (24, 16)] {
        let mut machine = machine_with_team(threads);
        machine.run(3);
        assert_eq!(machine.load(&cpus("0-3")), on_big);
    }
    let mut machine = machine_with_team(23);
    let other = machine.start(1, code(200, 0));
    machine.thread(other).pid = 1;
    machine.run(3);
    assert_eq!(machine.load(&cpus("0-3")), 12);
}

#[test]
fn a_thread_on_a_crowded_core_keeps_it_at_a_barrier() {
    let mut machine = machine_with_team(24);
    machine.run(3);
    let id = (0..24).find(|&id| machine.is_big(id)).unwrap();
    let window_ns = machine.view.window_ns;
    let thread = machine.thread(id);
    thread.run_time_ns += window_ns / 5;
    thread.wait_ns += window_ns / 2;
    thread.runnable = false;
    machine.view.window_ends = true;
    machine.decide();
    let placed = machine
        .plan
        .placement(ApplicationId(0), ThreadId(id as u64));
    assert_eq!(placed, Some(&cpus("0-3")));
}
