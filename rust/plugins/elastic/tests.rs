// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Properties of the elastic policy on seeded random machines.

#![allow(clippy::disallowed_methods, reason = "a test may panic")]

use crate::scene::{cpus, pair_cpus, Scene, MS};
use corral_elastic::Split;
use corral_policy::{
    Application, ApplicationId, Cgroup, CgroupId, Cpu, CpuSet, Lenders, Node, Priority, Role,
    SchedAttr,
};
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

/// Adds an application that has a `borrow` rule and busy `threads`, and is not malleable.
fn borrower_by_rule(scene: &mut Scene, threads: usize) -> ApplicationId {
    let id = scene.rigid(threads);
    scene.app(id).role = Role::Borrower;
    id
}

/// To whom `id` yields, and whether it is made `SCHED_IDLE`.
fn yielding(scene: &Scene, id: ApplicationId) -> (Option<Lenders>, bool) {
    let is_idle = scene.plan.priority(id, Default::default()) == SchedAttr::IDLE;
    (scene.plan.yields_to(id), is_idle)
}

#[test]
fn a_borrower_by_rule_gets_what_the_others_leave_and_no_thread_target() {
    let mut scene = Scene::new([cpus("0-7")]);
    let (lender, borrower) = (scene.rigid(2), borrower_by_rule(&mut scene, 1));
    scene.decide();
    assert_eq!(scene.held(borrower), cpus("2-7"));
    assert_eq!(scene.grant(borrower).thread_target, None);
    assert_eq!(yielding(&scene, borrower), (Some(Lenders::All), true));
    assert_eq!(yielding(&scene, lender), (None, false));
}

#[test]
fn a_borrower_by_rule_leaves_another_the_cores_that_it_has_no_threads_for() {
    let mut scene = Scene::new([cpus("0-7")]);
    let (narrow, wide) = (
        borrower_by_rule(&mut scene, 2),
        borrower_by_rule(&mut scene, 20),
    );
    scene.decide();
    assert_eq!([narrow, wide].map(|id| scene.held(id).count()), [2, 6]);
    assert!(!scene.held(narrow).overlaps(&scene.held(wide)));
    assert_eq!(scene.grant(narrow).alarm.unwrap().threads, 2);
}

#[test]
fn nobody_yields_to_a_niced_thread_but_still_to_the_rest_of_its_application() {
    let mut scene = Scene::new([cpus("0-7")]);
    let (lender, borrower) = (scene.rigid(2), borrower_by_rule(&mut scene, 8));
    scene.app(lender).threads[1].priority.nice = 10;
    scene.decide();
    let threads = [0, 1].map(|index| scene.app(lender).threads[index].id);
    assert_eq!(
        threads.map(|id| scene.plan.has_precedence(id)),
        [true, false]
    );
    assert_eq!(yielding(&scene, borrower), (Some(Lenders::All), false));
}

#[test]
fn only_a_malleable_borrower_competes_with_unmanaged_load_that_fills_the_machine() {
    let mut scene = Scene::new([cpus("0-7")]);
    let (malleable, by_rule) = (scene.team(CpuSet::ALL), borrower_by_rule(&mut scene, 8));
    (0..8).for_each(|cpu| scene.load(cpu, 100, Priority::default()));
    scene.settle();
    assert_eq!(yielding(&scene, malleable), (Some(Lenders::Managed), false));
    assert_eq!(yielding(&scene, by_rule), (Some(Lenders::All), true));
}

#[test]
fn no_core_is_reserved_for_threads_that_run_in_bursts() {
    let mut scene = Scene::new([cpus("0-7")]);
    let (lender, borrower) = (scene.rigid(3), scene.team(CpuSet::ALL));
    for (busy_ms, lent) in [
        ([0; 3], 5),
        ([10, 20, 100], 7),
        ([10, 80, 100], 6),
        ([5; 3], 8),
    ] {
        scene.view.now_ns += 100 * MS;
        for (thread, ms) in scene.app(lender).threads.iter_mut().zip(busy_ms) {
            thread.run_time_ns += ms * MS;
        }
        scene.decide();
        assert_eq!(scene.held(borrower).count(), lent, "{busy_ms:?}");
    }
}

#[test]
fn a_niced_command_does_not_end_the_yielding_to_other_unmanaged_tasks() {
    let mut scene = Scene::new([cpus("0-7")]);
    let borrower = borrower_by_rule(&mut scene, 8);
    let nice = 19;
    scene.load(
        0,
        100,
        Priority {
            nice,
            ..Priority::default()
        },
    );
    scene.settle();
    assert_eq!(yielding(&scene, borrower), (Some(Lenders::All), false));
}

#[test]
fn a_borrower_keeps_its_class_beside_a_lender_that_it_outranks() {
    let mut scene = Scene::new([cpus("0-7")]);
    let (lender, borrower) = (scene.rigid(1), borrower_by_rule(&mut scene, 8));
    for (id, app, weight) in [(1, lender, 50), (2, borrower, 1000)] {
        let id = CgroupId(id);
        let cgroup = Cgroup {
            id,
            weight,
            parent: None,
            is_idle: false,
            quota: None,
        };
        scene.view.cgroups.push(cgroup).unwrap();
        let threads = scene.app(app).threads.iter_mut();
        threads.for_each(|thread| thread.priority.cgroup = Some(id));
    }
    scene.decide();
    assert_eq!(yielding(&scene, borrower), (Some(Lenders::All), false));
}

#[test]
fn a_borrower_keeps_its_class_until_there_is_somebody_to_yield_to() {
    let mut scene = Scene::new([cpus("0-7")]);
    let borrower = borrower_by_rule(&mut scene, 8);
    scene.settle();
    assert_eq!(yielding(&scene, borrower), (Some(Lenders::All), false));
    scene.load(0, 10, Priority::default());
    scene.settle();
    assert_eq!(yielding(&scene, borrower), (Some(Lenders::All), true));
}

#[test]
fn an_idle_borrower_by_rule_keeps_no_core_from_another() {
    let mut scene = Scene::new([cpus("0-3")]);
    let (idle, busy) = (borrower_by_rule(&mut scene, 2), scene.team(CpuSet::ALL));
    scene.keep_busy(idle, 0);
    scene.decide();
    assert_eq!(scene.held(busy), cpus("0-3"));
    assert_eq!(scene.grant(idle).alarm.unwrap().threads, 0);
}

#[test]
fn a_team_may_spin_on_only_half_of_the_cores_that_bursts_disturb() {
    let mut scene = Scene::new([cpus("0-7")]);
    let (lender, team) = (scene.rigid(2), scene.team(CpuSet::ALL));
    for (busy_ms, limit) in [([0, 0], 6), ([100, 5], 7), ([100, 30], 3), ([5, 5], 8)] {
        scene.view.now_ns += 100 * MS;
        for (thread, ms) in scene.app(lender).threads.iter_mut().zip(busy_ms) {
            (thread.run_time_ns, thread.runnable) = (thread.run_time_ns + ms * MS, ms % 100 == 0);
        }
        scene.decide();
        assert_eq!(scene.grant(team).spin_limit, Some(limit), "{busy_ms:?}");
    }
}

/// Adds a borrower whose runtime states a team of that many busy `threads`.
fn fixed_team(scene: &mut Scene, threads: usize) -> ApplicationId {
    let id = borrower_by_rule(scene, threads);
    scene.make_malleable(id, Some(threads as u32));
    scene.app(id).hints[0].malleable = false;
    id
}

/// Has `id` run for 200 ms more, with that many `sleeps` and that much of it in spin loops.
fn run(scene: &mut Scene, id: ApplicationId, sleeps: u64, spin_ms: u64) {
    let usage = &mut scene.app(id).usage;
    usage.run_ns += 200 * MS;
    usage.spin_ns += spin_ms * MS;
    usage.sleeps += sleeps;
}

const SHORT_PHASES: u64 = 1000;
const LONG_PHASES: u64 = 20;

/// Moves the threads of `id` as the plan says, and returns how many share the CPU of each.
fn follow_plan(scene: &mut Scene, id: ApplicationId) -> Vec<u64> {
    let plan = core::mem::take(&mut scene.plan);
    let threads = &mut scene.app(id).threads;
    for thread in threads.iter_mut() {
        let cpus = plan.placement(id, thread.id).unwrap();
        if !cpus.contains(thread.cpu) {
            thread.cpu = cpus.iter().next().unwrap();
        }
    }
    let sharers = |cpu| threads.iter().filter(|thread| thread.cpu == cpu).count() as u64;
    let counts = threads.iter().map(|thread| sharers(thread.cpu)).collect();
    scene.plan = plan;
    counts
}

#[test]
fn a_large_team_with_short_phases_is_dealt_evenly_and_stays_there() {
    let mut scene = Scene::new([cpus("0-7")]);
    let (_lender, team) = (scene.rigid(1), fixed_team(&mut scene, 24));
    run(&mut scene, team, SHORT_PHASES, 0);
    scene.decide();
    let first = scene.plan.placements().to_vec();
    assert_eq!(first.len(), 24);
    let sharers = follow_plan(&mut scene, team);
    assert_eq!(sharers[..8], [4, 4, 4, 3, 3, 3, 3, 4]);
    scene.decide();
    assert_eq!(scene.plan.placements(), first);
    assert_eq!(scene.plan.next_decision_ns(), None);
}

#[test]
fn the_threads_of_a_team_with_long_phases_advance_alike() {
    for (threads, lender) in [(8, 1), (8, 3), (12, 1), (24, 1)] {
        let mut scene = Scene::new([cpus("0-7")]);
        let team = fixed_team(&mut scene, threads);
        let lender = scene.rigid(lender);
        run(&mut scene, team, LONG_PHASES, 0);
        for _ in 0..50 {
            scene.decide();
            let step_ns = scene.plan.next_decision_ns().unwrap() - scene.view.now_ns;
            scene.view.now_ns += step_ns;
            let sharers = follow_plan(&mut scene, team);
            for (thread, sharers) in scene.app(team).threads.iter_mut().zip(sharers) {
                thread.wait_ns += step_ns - step_ns / sharers;
            }
            (scene.app(lender).threads.iter_mut()).for_each(|thread| thread.run_time_ns += step_ns);
        }
        // On fixed cores they would be 17 to 100 ms apart by now.
        let waits = scene.app(team).threads.iter().map(|thread| thread.wait_ns);
        let spread_ns = waits.clone().max().unwrap() - waits.min().unwrap();
        assert!(spread_ns <= 8 * MS, "{threads} threads: {spread_ns}");
    }
}

#[test]
fn no_thread_of_a_team_is_placed_where_it_could_come_to_harm() {
    let harms: [fn(&mut Scene, ApplicationId); 4] = [
        |scene, team| scene.app(team).threads[0].allowed = cpus("7"),
        |scene, team| scene.app(team).threads[0].pid = 1,
        |scene, _| scene.load(7, 50, Priority::default()),
        |scene, _| {
            for list in ["0-3", "4-7"] {
                let cpus = cpus(list);
                let node = Node {
                    cpus,
                    ..Node::default()
                };
                scene.view.nodes.push(node).unwrap();
            }
        },
    ];
    for (index, harm) in harms.into_iter().enumerate() {
        let mut scene = Scene::new([cpus("0-7")]);
        let (_lender, team) = (scene.rigid(1), fixed_team(&mut scene, 24));
        run(&mut scene, team, SHORT_PHASES, 0);
        harm(&mut scene, team);
        scene.decide();
        assert_eq!(scene.plan.placements(), [], "{index}");
    }
}

#[test]
fn a_team_leaves_another_borrower_the_cores_that_save_it_no_round() {
    for (sleeps, expected) in [(SHORT_PHASES, [4, 8]), (LONG_PHASES, [6, 6])] {
        let mut scene = Scene::new([cpus("0-11")]);
        let (team, other) = (fixed_team(&mut scene, 8), scene.team(CpuSet::ALL));
        run(&mut scene, team, sleeps, 0);
        scene.decide();
        assert_eq!([team, other].map(|id| scene.held(id).count()), expected);
    }
}

#[test]
fn a_trimmed_team_keeps_its_physical_cores() {
    let mut scene = Scene::new([cpus("0-11")]);
    pair_cpus(&mut scene.view, 1);
    let (team, _other) = (fixed_team(&mut scene, 8), scene.team(CpuSet::ALL));
    run(&mut scene, team, SHORT_PHASES, 0);
    scene.decide();
    let held = scene.held(team);
    assert_eq!(
        (held.count(), scene.view.siblings.count_cores(&held)),
        (4, 3)
    );
}

#[test]
fn idle_workers_cost_a_team_no_core_and_bring_no_decision() {
    for sleeps in [SHORT_PHASES, LONG_PHASES] {
        let mut scene = Scene::new([cpus("0-11")]);
        let (team, _other) = (fixed_team(&mut scene, 8), scene.team(CpuSet::ALL));
        scene.keep_busy(team, 5);
        run(&mut scene, team, sleeps, 0);
        scene.decide();
        assert_eq!(scene.held(team).count(), 5);
    }
    let mut scene = Scene::new([cpus("0-3")]);
    let team = fixed_team(&mut scene, 99);
    scene.keep_busy(team, 1);
    run(&mut scene, team, LONG_PHASES, 0);
    scene.decide();
    assert_eq!(scene.plan.next_decision_ns(), None);
}

#[test]
fn only_a_borrower_that_spins_without_sleeping_gets_a_short_slice() {
    for (sleeps, spin_ms, spins) in [(0, 100, true), (0, 4, false), (SHORT_PHASES, 100, false)] {
        let mut scene = Scene::new([cpus("0-3")]);
        let borrower = borrower_by_rule(&mut scene, 8);
        let has_short_slice = |scene: &mut Scene| {
            scene.decide();
            scene
                .plan
                .priority(borrower, Default::default())
                .slice_ns
                .is_some()
        };
        run(&mut scene, borrower, sleeps, spin_ms);
        assert_eq!(has_short_slice(&mut scene), spins, "{sleeps} {spin_ms}");
        scene.view.now_ns += 2000 * MS;
        run(&mut scene, borrower, 0, 0);
        assert!(!has_short_slice(&mut scene));
    }
}

/// Adds a malleable application that has run, with 8 threads for `wide_ms` of the last 100 and
/// with one for the rest.
fn phased(scene: &mut Scene, wide_ms: u64) -> ApplicationId {
    let id = scene.team(CpuSet::ALL);
    run(scene, id, SHORT_PHASES, 0);
    scene.record(id, 1, &[(8, wide_ms * MS), (1, (100 - wide_ms) * MS)]);
    id
}

fn counts<const N: usize>(scene: &mut Scene, ids: [ApplicationId; N]) -> [u32; N] {
    scene.decide();
    ids.map(|id| scene.held(id).count())
}

#[test]
fn cores_that_a_borrower_leaves_idle_are_shared_until_it_keeps_them_busy() {
    let mut scene = Scene::new([cpus("0-7")]);
    let apps @ [owner, guest] = [50, 100].map(|wide_ms| phased(&mut scene, wide_ms));
    assert_eq!(counts(&mut scene, apps), [4, 7]);
    assert_eq!(
        apps.map(|id| scene.grant(id).thread_target),
        [Some(4), Some(7)]
    );
    let settled = scene.held(guest);
    scene.decide();
    assert_eq!(scene.held(guest), settled);

    scene.keep_busy(owner, 4);
    assert_eq!(counts(&mut scene, apps), [4, 4]);
    assert!(!scene.held(owner).overlaps(&scene.held(guest)));
}

#[test]
fn sharing_keeps_to_every_limit() {
    type Limit = fn(&mut Scene);
    let limits: [(Limit, u32); 5] = [
        (|scene| scene.parameters.share_idle = false, 4),
        (|scene| scene.parameters.split = Split::Deq, 4),
        (|scene| scene.parameters.span_groups = false, 4),
        (|scene| scene.parameters.max_threads = 5, 5),
        (|scene| _ = scene.rigid(2), 5),
    ];
    for (index, (limit, expected)) in limits.into_iter().enumerate() {
        let mut scene = Scene::new([cpus("0-3"), cpus("4-7")]);
        let [_, guest] = [50, 100].map(|wide_ms| phased(&mut scene, wide_ms));
        limit(&mut scene);
        assert_eq!(counts(&mut scene, [guest]), [expected], "{index}");
    }
}

#[test]
fn steady_borrowers_divide_the_opened_cores_and_the_others_share_them() {
    for (wide_ms, expected) in [([10, 100, 100], [3, 4, 4]), ([10, 10, 10], [7, 7, 7])] {
        let mut scene = Scene::new([cpus("0-8")]);
        let apps = wide_ms.map(|wide_ms| phased(&mut scene, wide_ms));
        assert_eq!(counts(&mut scene, apps), expected);
    }
}

#[test]
fn a_guest_spins_only_while_the_owner_stays_off_the_opened_cores() {
    for (wide_ms, limit) in [(0, 7), (20, 3)] {
        let mut scene = Scene::new([cpus("0-7")]);
        let [_, guest] = [wide_ms, 100].map(|wide_ms| phased(&mut scene, wide_ms));
        scene.decide();
        assert_eq!(scene.grant(guest).spin_limit, Some(limit));
    }
}

/// Two busy teams of 8 that keep their size, and sleep so often, on 8 CPUs under `split=scaf`.
fn rival_teams(sleeps: u64) -> (Scene, [ApplicationId; 2]) {
    let mut scene = Scene::new([cpus("0-7")]);
    scene.parameters.split = Split::Scaf;
    let teams = [(); 2].map(|()| fixed_team(&mut scene, 8));
    teams.iter().for_each(|&id| run(&mut scene, id, sleeps, 0));
    (scene, teams)
}

#[test]
fn scaf_serves_teams_that_keep_their_size_if_rotation_can_use_the_cores() {
    for (sleeps, expected) in [(2, [6, 2]), (LONG_PHASES, [4, 4])] {
        let (mut scene, teams) = rival_teams(sleeps);
        scene.report(teams[0], 1, 1, 4);
        scene.report(teams[1], 1, 2, 4);
        assert_eq!(counts(&mut scene, teams), expected);
        assert!(teams.iter().all(|&id| scene.grant(id).wants_efficiency));
    }
}

#[test]
fn one_team_at_a_time_is_held_to_one_core_and_only_if_another_can_use_the_rest() {
    let (mut scene, teams @ [first, second]) = rival_teams(2);
    scene.decide();
    scene.app(second).hints[0].desire = Some(1);
    assert_eq!(counts(&mut scene, teams), [7, 1]);
    scene.app(first).hints[0].desire = Some(1);
    assert_eq!(counts(&mut scene, teams), [7, 1]);

    let mut scene = Scene::new([cpus("0-7")]);
    scene.parameters.split = Split::Scaf;
    let [_, asking] = [10, 100].map(|wide_ms| phased(&mut scene, wide_ms));
    scene.decide();
    scene.app(asking).hints[0].desire = Some(1);
    assert_eq!(counts(&mut scene, [asking]), [7]);
}
