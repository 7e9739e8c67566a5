// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Every policy leaves quotas, weights and nice values their meaning.

#![allow(clippy::disallowed_methods, reason = "a test may panic")]

use crate::hybrid::{Hybrid, CLASSES};
use crate::mix::{Mix, LIGHT};
use crate::scene::{cpus, Scene};
use crate::stage::Stage;
use corral_aarr::Aarr;
use corral_dc::DivideAndContent;
use corral_dino::Dino;
use corral_elastic::Split;
use corral_fair::Fair;
use corral_hsp::Hsp;
use corral_policy::{
    ApplicationId, Cgroup, CgroupId, Cpu, CpuSet, Fixed, Policy, Priority, ProcessHints,
    SchedClass, View,
};
use fastrand::Rng;

const ROOT: Priority = Priority {
    class: SchedClass::Normal,
    nice: 0,
    cgroup: None,
};
const NICED: Priority = Priority { nice: 5, ..ROOT };

/// Adds a cgroup inside that of `parent`, and returns the priority of an ordinary thread in it.
fn cgroup(view: &mut View, parent: Priority, weight: u32, quota: Option<f64>) -> Priority {
    let id = CgroupId(view.cgroups.len() as u64 + 2);
    let cgroup = Cgroup {
        id,
        parent: parent.cgroup,
        weight,
        is_idle: false,
        quota: quota.map(Fixed::from),
    };
    view.cgroups.push(cgroup).unwrap();
    Priority {
        cgroup: Some(id),
        ..ROOT
    }
}

fn idle_cgroup(view: &mut View, parent: Priority) -> Priority {
    let priority = cgroup(view, parent, 1, None);
    view.cgroups.last_mut().unwrap().is_idle = true;
    priority
}

fn set(view: &mut View, id: ApplicationId, priority: Priority) {
    let app = view.applications.iter_mut().find(|app| app.id == id);
    for thread in app.unwrap().threads.iter_mut() {
        thread.priority = priority;
    }
}

fn lender(scene: &mut Scene, threads: usize, priority: Priority) -> ApplicationId {
    let id = scene.rigid(threads);
    set(&mut scene.view, id, priority);
    id
}

fn borrower(scene: &mut Scene, allowed: CpuSet, priority: Priority) -> ApplicationId {
    let id = scene.team(allowed);
    set(&mut scene.view, id, priority);
    id
}

fn counts<const N: usize>(scene: &mut Scene, apps: [ApplicationId; N]) -> [u32; N] {
    (0..3).for_each(|_| scene.decide());
    apps.map(|id| scene.held(id).count())
}

/// The cores of a lender of two threads and of a borrower, on four CPUs.
fn beside(priorities: impl Fn(&mut View) -> [Priority; 2]) -> [u32; 2] {
    let mut scene = Scene::new([cpus("0-3")]);
    let [lending, borrowing] = priorities(&mut scene.view);
    let apps = [
        lender(&mut scene, 2, lending),
        borrower(&mut scene, CpuSet::ALL, borrowing),
    ];
    counts(&mut scene, apps)
}

#[test]
fn nothing_is_reserved_against_more_important_work() {
    let class = SchedClass::Idle;
    assert_eq!(beside(|_| [NICED, ROOT]), [0, 4]);
    assert_eq!(beside(|_| [Priority { class, ..ROOT }, ROOT]), [0, 4]);
    assert_eq!(beside(|_| [ROOT, Priority { nice: -1, ..ROOT }]), [0, 4]);
    assert_eq!(beside(|view| [idle_cgroup(view, ROOT), ROOT]), [0, 4]);
    let weights = |view: &mut View| [50, 100].map(|weight| cgroup(view, ROOT, weight, None));
    assert_eq!(beside(weights), [0, 4]);
    let nested_idle = |view: &mut View| {
        let [system, user] = [(); 2].map(|()| cgroup(view, ROOT, 100, None));
        [idle_cgroup(view, system), user]
    };
    assert_eq!(beside(nested_idle), [0, 4]);
}

#[test]
fn cores_are_reserved_against_equal_and_less_important_work() {
    let class = SchedClass::RealTime;
    assert_eq!(beside(|_| [NICED, NICED]), [2, 2]);
    assert_eq!(beside(|_| [ROOT, NICED]), [2, 2]);
    assert_eq!(beside(|_| [Priority { class, ..NICED }, ROOT]), [2, 2]);
    assert_eq!(beside(|view| [cgroup(view, ROOT, 100, None), ROOT]), [2, 2]);
    // A weight counts only among siblings, so none that a user sets in a subtree reaches outside.
    let nested = |view: &mut View| {
        let [system, user] = [(); 2].map(|()| cgroup(view, ROOT, 100, None));
        [(system, 1), (user, 10_000)].map(|(parent, weight)| cgroup(view, parent, weight, None))
    };
    assert_eq!(beside(nested), [2, 2]);
}

#[test]
fn only_the_niced_threads_of_a_lender_go_without() {
    let mut scene = Scene::new([cpus("0-7")]);
    let apps = [scene.rigid(5), scene.team(CpuSet::ALL)];
    for thread in &mut scene.app(apps[0]).threads[..3] {
        thread.priority = NICED;
    }
    assert_eq!(counts(&mut scene, apps), [2, 6]);
}

#[test]
fn a_narrow_borrower_avoids_the_cpus_of_niced_work() {
    let mut scene = Scene::new([cpus("0-3")]);
    lender(&mut scene, 2, NICED);
    let narrow = scene.malleable(CpuSet::ALL, Some(2));
    scene.decide();
    assert_eq!(scene.held(narrow), cpus("2-3"));
}

#[test]
fn a_quota_bounds_a_reservation() {
    // A throttled lender gets cores only as far as it needs them to use up its quota.
    for (quota, threads, reserved) in [(0.5, 4, 0), (2.0, 4, 0), (3.0, 4, 3), (2.0, 2, 2)] {
        let mut scene = Scene::new([cpus("0-3")]);
        let slice = cgroup(&mut scene.view, ROOT, 100, Some(quota));
        let service = cgroup(&mut scene.view, slice, 100, None);
        let apps = [
            lender(&mut scene, threads, service),
            scene.team(CpuSet::ALL),
        ];
        assert_eq!(counts(&mut scene, apps), [reserved, 4 - reserved]);
        // An alarm below the threads that it runs would go off in every window.
        let alarm = scene.grant(apps[0]).alarm;
        assert!(alarm.is_none_or(|alarm| alarm.threads == threads as u32));
    }
}

#[test]
fn a_burst_is_reserved_for_up_to_the_quota() {
    let mut scene = Scene::new([cpus("0-7")]);
    let service = cgroup(&mut scene.view, ROOT, 100, Some(1.5));
    let apps = [lender(&mut scene, 6, service), scene.team(CpuSet::ALL)];
    scene.keep_busy(apps[0], 0);
    scene.decide();
    scene.record(apps[0], 6, &[(6, 10 * crate::scene::MS)]);
    scene.decide();
    assert_eq!(apps.map(|id| scene.held(id).count()), [2, 6]);
}

#[test]
fn applications_share_the_quota_of_their_ancestor() {
    let mut scene = Scene::new([cpus("0-15")]);
    let slice = cgroup(&mut scene.view, ROOT, 100, Some(6.0));
    let [service, job, small] =
        [None, None, Some(0.5)].map(|quota| cgroup(&mut scene.view, slice, 100, quota));
    let apps = [
        lender(&mut scene, 2, service),
        borrower(&mut scene, CpuSet::ALL, job),
        borrower(&mut scene, CpuSet::ALL, small),
        scene.team(CpuSet::ALL),
    ];
    assert_eq!(counts(&mut scene, apps), [2, 3, 1, 10]);
}

#[test]
fn borrowers_divide_by_weight_under_every_split() {
    for split in Split::ALL {
        let mut scene = Scene::new([cpus("0-6"), cpus("7-13")]);
        scene.parameters.split = split;
        let apps = [100, 400, 200].map(|weight| {
            let priority = cgroup(&mut scene.view, ROOT, weight, None);
            borrower(&mut scene, CpuSet::ALL, priority)
        });
        apps.iter().for_each(|&id| scene.report(id, 1, 1, 4));
        assert_eq!(counts(&mut scene, apps), [2, 8, 4], "split {split:?}");
    }
}

#[test]
fn a_weight_counts_within_the_share_of_its_slice() {
    let mut scene = Scene::new([cpus("0-23")]);
    let [few, many] = [(); 2].map(|()| cgroup(&mut scene.view, ROOT, 100, None));
    let apps = [200, 100].map(|weight| {
        let priority = cgroup(&mut scene.view, few, weight, None);
        borrower(&mut scene, CpuSet::ALL, priority)
    });
    for _ in 0..12 {
        borrower(&mut scene, CpuSet::ALL, many);
    }
    assert_eq!(counts(&mut scene, apps), [8, 4]);
}

#[test]
fn thousands_of_cgroups_fit_the_budget() {
    let mut scene = Scene::new([(0..Cpu::LIMIT).filter_map(Cpu::new).collect()]);
    let slice = scene.malleable(CpuSet::ALL, None);
    for index in 0..12_000 {
        let priority = cgroup(&mut scene.view, ROOT, 1 + index % 100, Some(2000.0));
        let thread = scene.app(slice).threads[0];
        let threads = &mut scene.app(slice).threads;
        threads
            .push(corral_policy::Thread { priority, ..thread })
            .unwrap();
        scene.malleable(CpuSet::ALL, None);
        scene.view.applications.last_mut().unwrap().threads[0].priority = priority;
    }
    scene.decide();
    assert!(!scene.held(slice).is_empty());
}

#[test]
fn weights_count_among_borrowers_that_are_pinned_together() {
    let mut scene = Scene::new([cpus("0-15")]);
    let apps = [(300, "0-3"), (100, "0-3"), (100, "4-15")].map(|(weight, allowed)| {
        let priority = cgroup(&mut scene.view, ROOT, weight, None);
        borrower(&mut scene, cpus(allowed), priority)
    });
    assert_eq!(counts(&mut scene, apps), [3, 1, 12]);
}

#[test]
fn an_important_borrower_that_idles_holds_nobody_back() {
    let mut scene = Scene::new([cpus("0-7")]);
    let background = idle_cgroup(&mut scene.view, ROOT);
    let apps = [ROOT, background].map(|priority| borrower(&mut scene, CpuSet::ALL, priority));
    assert_eq!(counts(&mut scene, apps), [8, 1]);
    scene.keep_busy(apps[0], 1);
    assert_eq!(counts(&mut scene, apps), [4, 4]);
    scene.keep_busy(apps[0], 4);
    scene.decide();
    assert_eq!(scene.held(apps[0]).count(), 8);
}

#[test]
fn the_most_important_borrower_gets_its_share_by_weight_and_no_core_idles() {
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let cores = rng.u32(2..40);
        let mut scene = Scene::new([(0..cores).filter_map(Cpu::new).collect()]);
        scene.parameters.split = Split::ALL[rng.usize(..Split::ALL.len())];
        let mut weights = Vec::from_iter((0..rng.usize(1..6)).map(|_| rng.u32(1..500)));
        weights.push(rng.u32(500..2000));
        let apps = Vec::from_iter(weights.iter().map(|&weight| {
            let priority = cgroup(&mut scene.view, ROOT, weight, None);
            borrower(&mut scene, CpuSet::ALL, priority)
        }));
        let [got] = counts(&mut scene, [*apps.last().unwrap()]);
        let share = f64::from(cores * weights.last().unwrap()) / weights.iter().sum::<u32>() as f64;
        assert!(f64::from(got) > share * 0.98, "seed {seed}");
        let held = apps.iter().map(|&id| scene.held(id));
        let held = held.collect::<CpuSet>();
        assert_eq!(held, scene.view.cpus, "seed {seed}");
    }
}

#[test]
fn a_real_time_program_is_neither_parked_nor_confined() {
    let mut scene = Scene::new([cpus("0-3")]);
    let class = SchedClass::RealTime;
    let app = borrower(&mut scene, CpuSet::ALL, Priority { class, ..ROOT });
    scene.decide();
    let grant = scene.grant(app);
    assert_eq!((grant.confined, grant.thread_target), (false, None));
}

#[test]
fn unmanaged_load_keeps_a_core_unless_it_is_outranked_or_throttled() {
    for (case, lent) in ["0-1,3", "0-1,3", "0-1,3", "0-3", "0-3"].iter().enumerate() {
        let mut scene = Scene::new([cpus("0-3")]);
        let [ample, tight] = [8.0, 0.9].map(|cpus| cgroup(&mut scene.view, ROOT, 100, Some(cpus)));
        let idle = idle_cgroup(&mut scene.view, ROOT);
        let app = scene.team(CpuSet::ALL);
        scene.load(2, 90, ROOT);
        scene.view.unmanaged[0].priority =
            [Some(ROOT), None, Some(ample), Some(tight), Some(idle)][case];
        scene.settle();
        assert_eq!(scene.held(app), cpus(lent), "case {case}");
    }
}

/// Two programs of four threads would each get one of two caches, and so half of the machine.
fn leaves_a_crowded_machine_to_the_important<P: Policy>() {
    for is_throttled in [false, true] {
        let mut mix = Mix::<P>::new(2, 2);
        let [important, other] = [(); 2].map(|()| mix.start(LIGHT, 4));
        let limited = cgroup(&mut mix.view, ROOT, 100, Some(0.5));
        set(
            &mut mix.view,
            other,
            if is_throttled { limited } else { NICED },
        );
        (0..3).for_each(|_| mix.period());
        let placements = |id| {
            let threads = mix.app(id).threads.iter();
            Vec::from_iter(threads.filter_map(|thread| mix.plan.placement(id, thread.id)))
        };
        let on_first = placements(important).into_iter();
        assert_eq!(on_first.filter(|&&set| set == cpus("0-1")).count(), 2);
        assert!(placements(other).is_empty());
    }
}

#[test]
fn the_cache_plugins_leave_a_crowded_machine_to_the_important() {
    leaves_a_crowded_machine_to_the_important::<DivideAndContent>();
    leaves_a_crowded_machine_to_the_important::<Fair>();
    leaves_a_crowded_machine_to_the_important::<Dino>();
}

fn gives_no_big_core_to_niced_work<P: Policy>() {
    let mut machine = Hybrid::<P>::new(1, 1);
    let [niced, _important] = [(); 2].map(|()| machine.start(1, CLASSES[0]));
    machine.thread(niced).priority = NICED;
    machine.thread(niced).speedup = Some(Fixed::whole(3));
    machine.run(2);
    assert_eq!(machine.big_periods(30), [0, 30]);

    // With too few CPUs the important threads get them all, and Linux fits the niced one in.
    let second = machine.start(1, CLASSES[0]);
    machine.run(2);
    let id = machine.thread(niced).id;
    assert_eq!(machine.plan.placement(ApplicationId(0), id), None);
    assert_ne!(machine.is_big(1), machine.is_big(second));
}

#[test]
fn hsp_and_aarr_give_no_big_core_to_niced_work() {
    gives_no_big_core_to_niced_work::<Hsp>();
    gives_no_big_core_to_niced_work::<Aarr>();
}

#[test]
fn hsp_parks_no_thread_for_niced_work() {
    for (priority, target) in [(ROOT, Some(2)), (NICED, None)] {
        let mut machine = Hybrid::<Hsp>::new(2, 2);
        machine.start(2, CLASSES[0]);
        let other = machine.start(2, CLASSES[0]);
        set(&mut machine.view, ApplicationId(other as u64), priority);
        let hints = ProcessHints {
            malleable: true,
            ..ProcessHints::default()
        };
        machine.view.applications[0].hints.push(hints).unwrap();
        machine.run(2);
        let grant = machine.plan.grant(ApplicationId(0));
        assert_eq!(grant.and_then(|grant| grant.thread_target), target);
    }
}

#[test]
fn no_loop_waits_while_niced_work_has_its_core() {
    for (priority, is_admitted) in [(ROOT, false), (NICED, true)] {
        let mut stage = Stage::new([cpus("0")]);
        (stage.parameters.idle_ms, stage.parameters.start_ms) = (10, 10);
        let first = stage.announce(true, 9, 60_000);
        stage.thread(first).priority = priority;
        stage.decide(1);
        let second = stage.announce(true, 9, 60_000);
        (0..3).for_each(|_| stage.decide(20));
        assert_eq!(stage.runs(second), is_admitted);
    }
}
