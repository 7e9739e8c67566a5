// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `elastic`, `hsp`, `aarr` and `beacon` pay nothing for sleepers, and decide as if they saw them.

#![allow(clippy::disallowed_methods, reason = "a test may panic")]

use crate::hybrid::CLASSES;
use crate::scene::{cpus, Scene, MS};
use corral_aarr::Aarr;
use corral_beacon::Beacons;
use corral_elastic::{Elastic, Split};
use corral_hsp::Hsp;
use corral_policy::{
    prelude::*, Activity, ApplicationId, Beacon, Cgroup, CgroupId, CoreType, Grant, ThreadId,
};
use fastrand::Rng;
use std::{collections::BTreeMap, iter, time::Instant};

const SEEDS: u64 = 150;
const WINDOWS: u64 = 60;

fn copy<T: Copy>(items: &[T]) -> List<T> {
    List::collect(items.iter().copied()).unwrap()
}

/// `full` as the framework shows it. `idle_windows` says for how long a thread has not changed.
/// After more than `lag` of them it is a sleeper, and its application one window later.
fn with_sleepers(full: &View, lag: u64, idle_windows: impl Fn(&Thread) -> u64) -> View {
    let (mut applications, mut awake) = (List::new(), List::new());
    for (index, app) in (0..).zip(&full.applications) {
        let has_page = |thread: &Thread| !app.hints.is_empty() && thread.id == app.threads[0].id;
        let stays = |thread: &Thread| has_page(thread) || thread.hints.beacon.is_some();
        let is_awake = |thread: &Thread, lag| stays(thread) || idle_windows(thread) <= lag;
        let (threads, sleepers): (Vec<Thread>, _) =
            app.threads.iter().partition(|thread| is_awake(thread, lag));
        if app.threads.iter().any(|thread| is_awake(thread, lag + 1)) {
            awake.push(index).unwrap();
        }
        let app = Application {
            id: app.id,
            sleepers: sleepers.len() as u32,
            threads: copy(&[threads, sleepers].concat()),
            allowed: app.allowed,
            activity: Activity(copy(&app.activity.0)),
            hints: copy(&app.hints),
            samples: copy(&app.samples),
            ..Application::default()
        };
        applications.push(app).unwrap();
    }
    let mut view = View {
        now_ns: full.now_ns,
        window_ns: full.window_ns,
        window_ends: full.window_ends,
        cpus: full.cpus,
        big_cpus: full.big_cpus,
        groups: copy(&full.groups),
        facilities: full.facilities,
        applications,
        awake: Some(awake),
        ..View::default()
    };
    let named = Vec::from_iter(view.awake_threads().map(|thread| thread.priority.cgroup));
    view.cgroups = copy(&full.cgroups);
    view.cgroups
        .retain(|cgroup| named.contains(&Some(cgroup.id)));
    view
}

/// Lenders and borrowers with pins, weights, quotas and nice values.
fn random_scene(rng: &mut Rng) -> Scene {
    let mut scene = Scene::new([cpus("0-3"), cpus("4-7")]);
    (scene.view.big_cpus, scene.view.facilities) = (cpus("0-1"), Facilities::COUNTERS);
    for number in 0..rng.u64(2..8) {
        let masks = [cpus("0-7"), cpus("0-7"), cpus("1-4")];
        let id = scene.add(Vec::from_iter(
            (0..rng.u8(1..5)).map(|_| masks[rng.usize(..3)]),
        ));
        if number == 0 || rng.u8(..5) == 0 {
            scene.make_malleable(id, rng.bool().then(|| rng.u32(1..8)));
        }
        let cgroup = Cgroup {
            id: CgroupId(number + 2),
            parent: None,
            weight: [50, 100, 100, 200][rng.usize(..4)],
            is_idle: false,
            quota: (rng.u8(..4) == 0).then(|| Fixed::ratio(rng.u64(1..8), 2)),
        };
        scene.view.cgroups.push(cgroup).unwrap();
        let (nice, in_cgroup) = ([0, 0, 5][rng.usize(..3)], rng.bool());
        for thread in scene.app(id).threads.iter_mut() {
            thread.priority.nice = nice;
            thread.priority.cgroup = in_cgroup.then_some(cgroup.id);
            thread.run_time_ns = thread.id.0;
        }
    }
    scene
}

/// Lets threads wake, run, announce loops and block for half a window. Returns those that changed.
fn advance(view: &mut View, rng: &mut Rng) -> Vec<ThreadId> {
    let mut changed = Vec::new();
    let starts_window = view.window_ends;
    (view.now_ns, view.window_ends) = (view.now_ns + 50 * MS, !starts_window);
    for app in view.applications.iter_mut() {
        app.samples.clear();
        if starts_window {
            app.activity.0 = copy(&[0; 5]);
        }
        let (stops, starts) = (rng.u8(..8) == 0, rng.u8(..10) == 0);
        for thread in app.threads.iter_mut() {
            let before = (thread.runnable, thread.hints.beacon);
            thread.runnable = (thread.runnable && !stops) || (starts && rng.bool());
            if stops {
                thread.hints.beacon = None;
            } else if thread.runnable && rng.u8(..10) == 0 {
                thread.hints.beacon = Some(Beacon {
                    reuses: rng.bool(),
                    footprint_bytes: rng.u64(..8 << 20),
                    duration_ns: rng.u64(..900 * MS),
                    is_expected: rng.bool(),
                    waits: true,
                    serial: rng.u32(..),
                });
            }
            if thread.runnable && before.0 {
                thread.run_time_ns += 50 * MS;
                let is_big = view.big_cpus.contains(thread.cpu);
                let core_type = [CoreType::Small, CoreType::Big][usize::from(is_big)];
                let mut sample = CLASSES[app.id.0 as usize % 4].sample(core_type);
                sample.thread = thread.id;
                (0..2).for_each(|_| app.samples.push(sample).unwrap());
            }
            if thread.runnable || before != (false, thread.hints.beacon) {
                changed.push(thread.id);
            }
        }
        // Threads that have only just woken may be too brief to count.
        let runnable = app.runnable() as usize;
        app.activity.0[runnable] += if starts { MS } else { 50 * MS };
    }
    changed
}

/// What `plan` means for `app`, with the default alarm spelled out.
fn effect(plan: &Plan, app: ApplicationId) -> Grant {
    let mut grant = plan.grant(app).copied().unwrap_or_default();
    let alarm = grant.alarm.or(plan.default_alarm());
    grant.alarm = alarm.filter(|alarm| alarm.threads != u32::MAX);
    grant
}

/// Returns the checked plan and the steps that it took.
fn decide<P: Policy>(policy: &mut P, view: &View, parameters: &P::Parameters) -> (Plan, usize) {
    let (mut plan, mut budget) = (Plan::default(), Budget::default());
    (policy.decide(view, parameters, &mut plan, &mut budget)).unwrap();
    plan.check(view, P::OWNS).unwrap();
    (plan, Budget::default().left() - budget.left())
}

/// One instance sees every thread as awake, and another sees sleepers. They must agree on CPUs,
/// targets, alarms and admissions, and on what they have learnt about each thread that wakes.
fn decides_as_if_all_were_awake<P: Policy>(parameters: impl Fn(&mut Rng) -> P::Parameters) {
    let mut sleeping_applications = 0;
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let (mut full, parameters) = (random_scene(rng).view, parameters(rng));
        let (mut reference, mut policy) = (P::default(), P::default());
        let mut last_change = BTreeMap::new();
        for step in 0..2 * WINDOWS {
            let window = step / 2;
            let changed = advance(&mut full, rng);
            last_change.extend(changed.into_iter().map(|id| (id, window)));
            // At the end of a window, the window before it may or may not still count.
            let lag = if full.window_ends { seed % 2 } else { 1 };
            let idle_windows = |thread: &Thread| window - last_change.get(&thread.id).unwrap_or(&0);
            let view = with_sleepers(&full, lag, idle_windows);
            sleeping_applications += view.applications.len() - view.awake_applications().len();

            let (expected, _) = decide(&mut reference, &full, &parameters);
            let (plan, _) = decide(&mut policy, &view, &parameters);
            let at = format!("seed {seed}, step {step}");
            assert_eq!(plan.placements(), expected.placements(), "{at}");
            assert_eq!(plan.admissions(), expected.admissions(), "{at}");
            assert_eq!(plan.wants_follow_up(), expected.wants_follow_up(), "{at}");
            for app in full.applications.iter_mut() {
                assert_eq!(effect(&plan, app.id), effect(&expected, app.id), "{at}");
                if app.runnable() > 0 {
                    let assess = |policy: &P| policy.assess(app, &parameters);
                    assert_eq!(assess(&policy), assess(&reference), "{at}");
                }
                for thread in app.threads.iter_mut().filter(|thread| thread.runnable) {
                    let cpus = *plan.placement(app.id, thread.id).unwrap_or(&CpuSet::ALL);
                    if !cpus.contains(thread.cpu) {
                        thread.cpu = (cpus & thread.allowed).iter().next().unwrap_or(thread.cpu);
                    }
                }
            }
        }
    }
    assert!(sleeping_applications as u64 > SEEDS * WINDOWS);
}

#[test]
fn elastic_decides_as_if_all_were_awake() {
    decides_as_if_all_were_awake::<Elastic>(|rng| corral_elastic::Parameters {
        split: Split::ALL[rng.usize(..Split::ALL.len())],
        idle_reserve: rng.u32(..2),
        ..Default::default()
    });
}

#[test]
fn hsp_decides_as_if_all_were_awake() {
    decides_as_if_all_were_awake::<Hsp>(|_| Default::default());
}

#[test]
fn aarr_decides_as_if_all_were_awake() {
    decides_as_if_all_were_awake::<Aarr>(|_| Default::default());
}

#[test]
fn beacon_decides_as_if_all_were_awake() {
    decides_as_if_all_were_awake::<Beacons>(|_| corral_beacon::Parameters {
        cache_kb: 8 << 10,
        ..Default::default()
    });
}

#[derive(Clone, Copy, Debug)]
enum Sleepers {
    InLender,
    InBorrower,
    InOwnApplication,
    AsApplications,
}

/// A lender and a borrower of 50 busy threads each, beside `count` sleepers.
fn crowded_view(sleepers: Sleepers, count: usize) -> View {
    let mut scene = Scene::new([cpus("0-63"), cpus("64-127")]);
    (scene.view.big_cpus, scene.view.facilities) = (cpus("0-31"), Facilities::COUNTERS);
    let (lender, borrower) = (scene.rigid(50), scene.rigid(50));
    scene.make_malleable(borrower, None);
    scene.app(lender).threads[0].hints.beacon = Some(Beacon::default());
    let first_sleeper = ThreadId(scene.app(borrower).threads[49].id.0 + 1);
    if let Sleepers::AsApplications = sleepers {
        (0..count).for_each(|_| _ = scene.add([CpuSet::ALL]));
    } else {
        let own = scene.add(iter::repeat_n(CpuSet::ALL, count));
        if let Sleepers::InLender | Sleepers::InBorrower = sleepers {
            let threads = scene.view.applications.pop().unwrap().threads;
            let host = scene.app([lender, borrower, own][sleepers as usize]);
            (threads.iter()).for_each(|&thread| host.threads.push(thread).unwrap());
        }
    }
    with_sleepers(&scene.view, 0, |thread| {
        9 * u64::from(thread.id >= first_sleeper)
    })
}

/// The last plan of some decisions, its steps, and the shortest time that one took.
fn cost<P: Policy>(view: &mut View, parameters: &P::Parameters) -> (Plan, usize, u128) {
    // All were awake once, so the policy's tables have an entry for each.
    let (mut policy, awake) = (P::default(), view.awake.take());
    let sleepers = Vec::from_iter(view.applications.iter().map(|app| app.sleepers));
    view.applications
        .iter_mut()
        .for_each(|app| app.sleepers = 0);
    decide(&mut policy, view, parameters);
    iter::zip(view.applications.iter_mut(), sleepers).for_each(|(app, count)| app.sleepers = count);
    view.awake = awake;

    let mut timed = || {
        let start = Instant::now();
        let (plan, steps) = decide(&mut policy, view, parameters);
        (plan, steps, start.elapsed().as_nanos())
    };
    let shortest_ns = (0..100).map(|_| timed().2).min().unwrap();
    let (plan, steps, _) = timed();
    (plan, steps, shortest_ns)
}

fn pays_nothing_for<P: Policy>(views: &mut [View; 2], parameters: P::Parameters, case: Sleepers) {
    let [few, many] = views.each_mut().map(|view| cost::<P>(view, &parameters));
    let case = format!("{}, {case:?}", std::any::type_name::<P>());
    assert_eq!((&many.0, many.1), (&few.0, few.1), "{case}");
    assert!(
        many.0.grants().len() <= 2 && many.0.placements().len() <= 100,
        "{case}"
    );
    // One pass over the sleepers takes far longer. The margin is for a host that is busy.
    println!(
        "{case}: {} ns beside one sleeper, {} ns beside 50,000",
        few.2, many.2
    );
    assert!(many.2 < 4 * few.2, "{case}");
}

#[test]
fn plans_steps_and_time_do_not_grow_with_sleepers() {
    use Sleepers::*;
    for case in [InLender, InBorrower, InOwnApplication, AsApplications] {
        let views = &mut [1, 50_000].map(|count| crowded_view(case, count));
        for split in Split::ALL {
            let parameters = corral_elastic::Parameters {
                split,
                idle_reserve: 1,
                ..Default::default()
            };
            pays_nothing_for::<Elastic>(views, parameters, case);
        }
        pays_nothing_for::<Hsp>(views, Default::default(), case);
        pays_nothing_for::<Aarr>(views, Default::default(), case);
        pays_nothing_for::<Beacons>(views, Default::default(), case);
    }
}

#[test]
fn a_pinned_team_can_grow_although_its_parked_workers_are_among_many_sleepers() {
    let mut scene = Scene::new([cpus("0-3")]);
    let helpers = iter::repeat_n(cpus("0"), 1000);
    let team = scene.add(helpers.chain(["1", "2", "3"].map(cpus)));
    scene.make_malleable(team, Some(4));
    scene.keep_busy(team, 1);
    scene.view = with_sleepers(&scene.view, 0, |thread| 9 * u64::from(!thread.runnable));
    scene.decide();
    assert_eq!(scene.held(team), cpus("0-3"));
}
