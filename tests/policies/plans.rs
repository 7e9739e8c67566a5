// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a plan may ask for in priorities and thread limits, and what a view says of the machine.

use corral_policy::{prelude::*, *};

const APP: ApplicationId = ApplicationId(1);
const THREAD: ThreadId = ThreadId(1);

fn cpus(list: &str) -> CpuSet {
    CpuSet::parse(list).unwrap()
}

fn list<T>(items: impl IntoIterator<Item = T>) -> List<T> {
    List::collect(items).unwrap()
}

fn application(id: u64, threads: &[u64], sleepers: u32) -> Application {
    let thread = |&id| Thread {
        id: ThreadId(id),
        ..Thread::default()
    };
    Application {
        id: ApplicationId(id),
        threads: list(threads.iter().map(thread)),
        sleepers,
        ..Application::default()
    }
}

/// One application, and caches of 8 and 4 ways.
fn view() -> View {
    let cache = |ways| Cache {
        id: CacheId(ways),
        ways,
        ..Cache::default()
    };
    View {
        applications: list([application(1, &[3, 1, 2, 4], 1)]),
        caches: list([4, 8].map(cache)),
        ..View::default()
    }
}

/// Why the plan that `fill` makes is refused, or "" if it is not.
fn refusal(owns: Resources, fill: impl FnOnce(&mut Plan) -> Result) -> &'static str {
    let mut plan = Plan::default();
    fill(&mut plan).unwrap();
    match plan.check(&view(), owns) {
        Ok(()) => "",
        Err(Error::BadPlan(reason)) => reason,
        Err(other) => panic!("{other}"),
    }
}

#[test]
fn a_priority_must_be_in_range() {
    let slice = |ns| SchedAttr {
        slice_ns: Some(ns),
        ..SchedAttr::NONE
    };
    let clamps = |util_min, util_max| SchedAttr {
        util_min,
        util_max,
        ..SchedAttr::NONE
    };
    let real_time = SchedAttr {
        class: Some(SchedClass::RealTime),
        ..SchedAttr::NONE
    };
    for (good, bad) in [
        (SchedAttr::IDLE, real_time),
        (SchedAttr::nice(-20), SchedAttr::nice(-21)),
        (SchedAttr::nice(19), SchedAttr::nice(20)),
        (slice(100_000), slice(99_999)),
        (slice(100_000_000), slice(100_000_001)),
        (clamps(Some(1024), None), clamps(Some(1025), None)),
        (clamps(None, Some(1024)), clamps(None, Some(1025))),
        (clamps(Some(5), Some(5)), clamps(Some(6), Some(5))),
    ] {
        for (attr, expected) in [(good, ""), (bad, "has a priority out of range")] {
            let refusals = [
                refusal(Resources::PLACEMENT, |plan| plan.set_priority(APP, attr)),
                refusal(Resources::PLACEMENT, |plan| {
                    plan.set_thread_priority(THREAD, attr)
                }),
            ];
            assert_eq!(refusals, [expected; 2], "{attr:?}");
        }
    }
}

#[test]
fn a_priority_needs_placement_and_a_subject_of_its_own() {
    let idle = SchedAttr::IDLE;
    let refusals = [
        refusal(Resources::MEMORY, |plan| plan.set_priority(APP, idle)),
        refusal(Resources::MEMORY, |plan| {
            plan.set_thread_priority(THREAD, idle)
        }),
        refusal(Resources::BOTH, |plan| {
            plan.set_priority(ApplicationId(2), idle)
        }),
        refusal(Resources::BOTH, |plan| {
            [1, 2, 1]
                .into_iter()
                .try_for_each(|id| plan.set_thread_priority(ThreadId(id), idle))
        }),
    ];
    let unowned = "sets a priority, but the plugin does not own placement";
    let (unknown, twice) = (
        "names an unknown application",
        "sets a thread's priority twice",
    );
    assert_eq!(refusals, [unowned, unowned, unknown, twice]);
}

#[test]
fn the_priority_of_a_thread_replaces_that_of_its_application() -> Result {
    let mut plan = Plan::default();
    plan.set_priority(APP, SchedAttr::IDLE)?;
    plan.set_thread_priority(ThreadId(3), SchedAttr::nice(3))?;
    plan.set_thread_priority(ThreadId(1), SchedAttr::NONE)?;
    plan.check(&view(), Resources::PLACEMENT)?;
    assert_eq!(
        [1, 2, 3].map(|id| plan.priority(APP, ThreadId(id))),
        [SchedAttr::NONE, SchedAttr::IDLE, SchedAttr::nice(3)]
    );
    assert_eq!(
        plan.priority(ApplicationId(2), ThreadId(9)),
        SchedAttr::NONE
    );
    Ok(())
}

#[test]
fn the_ways_of_a_thread_must_suit_every_cache() {
    let allot = |owns, mask| refusal(owns, |plan| plan.allot_thread(THREAD, WayMask(mask)));
    let unfit = "has a mask that the cache does not take";
    assert_eq!(
        [0b1100, 0, 0b101, 0b11000].map(|mask| allot(Resources::MEMORY, mask)),
        ["", unfit, unfit, unfit]
    );
    assert!(allot(Resources::PLACEMENT, 1).contains("does not own memory"));

    let mut plan = Plan::default();
    plan.allot_thread(THREAD, WayMask(1)).unwrap();
    let without_caches = plan.check(&View::default(), Resources::MEMORY);
    assert_eq!(without_caches, Err(Error::BadPlan(unfit)));
}

#[test]
fn any_plugin_may_narrow_a_thread_but_not_to_nothing() {
    let limit = |max_ways, cap_mbps, times| {
        let limits = ThreadLimits {
            max_ways,
            cap_mbps,
            ..ThreadLimits::default()
        };
        refusal(Resources::PLACEMENT, |plan| {
            (0..times).try_for_each(|_| plan.limit_thread(THREAD, limits))
        })
    };
    assert_eq!(limit(Some(1), Some(1), 1), "");
    assert_eq!(limit(Some(0), None, 1), "limits a thread to no ways");
    assert_eq!(limit(None, Some(0), 1), "caps bandwidth at 0");
    assert_eq!(limit(Some(1), None, 2), "limits a thread twice");
}

#[test]
fn the_earliest_time_for_a_decision_counts() {
    let mut plan = Plan::default();
    assert_eq!(plan.next_decision_ns(), None);
    [30, 10, 20].into_iter().for_each(|ns| plan.decide_at(ns));
    assert_eq!(plan.next_decision_ns(), Some(10));
}

#[derive(Default)]
struct Passive;

impl Policy for Passive {
    type Parameters = ();

    fn decide(&mut self, _: &View, (): &(), _: &mut Plan, _: &mut Budget) -> Result {
        Ok(())
    }
}

#[test]
fn awake_threads_get_the_limits_they_ask_for_unless_the_policy_chose() -> Result {
    let (mut view, mut plan) = (view(), Plan::default());
    for thread in view.applications[0].threads.iter_mut() {
        thread.hints.cache_ways_limit = Some(thread.id.0 as u32);
    }
    view.applications.push(application(2, &[5], 0))?;
    plan.allot_thread(ThreadId(2), WayMask(1))?;
    plan.check(&view, Resources::MEMORY)?;
    Passive.grant_limits(&view, &mut plan)?;

    // Thread 4 sleeps, and thread 5 asks for nothing.
    let granted = plan.thread_limits().iter();
    let granted = granted.map(|(id, limits)| (id.0, limits.ways, limits.max_ways));
    assert_eq!(
        Vec::from_iter(granted),
        [
            (1, None, Some(1)),
            (2, Some(WayMask(1)), None),
            (3, None, Some(3))
        ]
    );
    Ok(())
}

#[test]
fn sleepers_are_in_the_view_but_not_awake() {
    let mut view = View {
        applications: list([
            application(1, &[1, 2], 1),
            application(2, &[3], 1),
            application(3, &[4, 5], 0),
        ]),
        ..View::default()
    };
    let awake = |view: &View| {
        let applications = view.awake_applications();
        assert_eq!(applications.len(), applications.clone().count());
        Vec::from_iter(applications.map(|app| app.id.0))
    };
    assert_eq!(awake(&view), [1, 2, 3]);
    view.awake = Some(list([0, 2]));
    assert_eq!(awake(&view), [1, 3]);
    assert!(view.awake_threads().map(|thread| thread.id.0).eq([1, 4, 5]));
    assert_eq!(view.threads().count(), 5);
    view.awake = Some(List::new());
    assert_eq!(awake(&view), []);
}

#[test]
fn a_core_is_its_part_of_the_cpus_that_may_be_handed_out() -> Result {
    let mut view = View {
        cpus: cpus("1-4,6"),
        ..View::default()
    };
    let cores = |view: &View| Vec::from_iter(view.cores().map(|core| core.to_string()));
    assert_eq!(cores(&view), ["1", "2", "3", "4", "6"]);
    let core_of = |cpu: Cpu| cpus(&format!("{},{}", cpu.number() % 4, cpu.number() % 4 + 4));
    view.siblings = Siblings::new(&view.cpus, core_of)?;
    assert_eq!(cores(&view), ["1", "2,6", "3", "4"]);
    Ok(())
}

#[test]
fn distances_follow_the_order_of_the_nodes_and_not_their_ids() {
    let node = |(id, members, distances): (u32, &str, [u8; 2])| Node {
        id,
        cpus: cpus(members),
        distances: list(distances),
    };
    let view = View {
        nodes: list([(1, "4-5", [10, 21]), (7, "0-1", [32, 10])].map(node)),
        ..View::default()
    };
    let distance = |(from, to)| view.distance(Cpu::new(from)?, Cpu::new(to)?);
    assert_eq!(
        [(4, 5), (4, 0), (0, 4), (0, 2), (2, 0)].map(distance),
        [Some(10), Some(21), Some(32), None, None]
    );
}

#[test]
fn retain_from_spares_the_items_before_its_start() {
    for (start, expected) in [
        (0, &[2, 4, 6][..]),
        (3, &[1, 2, 3, 4, 6]),
        (6, &[1, 2, 3, 4, 5, 6]),
        (9, &[1, 2, 3, 4, 5, 6]),
    ] {
        let mut numbers = list(1..=6);
        numbers.retain_from(start, |number| number % 2 == 0);
        assert_eq!(*numbers, *expected);
    }
}

#[test]
fn an_application_is_called_by_its_name_or_its_cgroup() -> Result {
    let app = Application {
        name: Name::new("db")?,
        cgroup: Name::new("/a/db")?,
        ..Application::default()
    };
    for (name, expected) in [("db", true), ("/a/db", true), ("/a", false), ("d", false)] {
        assert_eq!(app.is_called(&Name::new(name)?), expected, "{name}");
    }
    assert!(!Application::default().is_called(&Name::default()));
    let check = TextFile::line("service").check;
    assert!(check("db\n").is_ok() && check("db\nweb").is_err());
    Ok(())
}
