// SPDX-License-Identifier: GPL-2.0

//! The format keeps every field, and stays what it was.

use super::VERSION_1;
use corral_policy::{
    recording::{frame::Prefix, Decoder, Entry, Outcome, Owned, Record, VERSION},
    topology::Location,
    *,
};
use corral_sim::replay::Reader;

const EVENTS: &[PerfEvent] = &[
    PerfEvent::Instructions,
    PerfEvent::Cycles,
    PerfEvent::CacheReferences,
    PerfEvent::CacheMisses,
    PerfEvent::Branches,
    PerfEvent::BranchMisses,
    PerfEvent::L1Loads,
    PerfEvent::FrontendStalls,
    PerfEvent::BackendStalls,
    PerfEvent::Raw(u64::MAX),
];

fn cpus(list: &str) -> CpuSet {
    CpuSet::parse(list).unwrap()
}

fn one<T>(item: T) -> List<T> {
    List::collect([item]).unwrap()
}

/// Neighbouring fields differ, so that swapping two changes the bytes.
fn full_view() -> View {
    let group = Group {
        id: GroupId(5),
        cpus: cpus("0-1023"),
        location: Location {
            cache: Some(6),
            node: Some(7),
            socket: Some(8),
            core_type: Some(CoreType::Small),
        },
        cache_bytes: Some(105),
        private_bytes: Some(109),
    };
    let cache = Cache {
        id: CacheId(u32::MAX),
        cpus: cpus("0-1023"),
        ways: 32,
        way_bytes: Some(9),
        shareable: WayMask(10),
        sparse_masks: true,
        classes: 11,
        peak_mbps: Some(12),
        socket: 106,
    };
    View {
        now_ns: u64::MAX,
        window_ns: 2,
        window_ends: true,
        cpus: cpus("0,2,64,1023"),
        big_cpus: cpus("2"),
        slow_cpus: CpuSet::EMPTY,
        sibling_cpus: cpus("64"),
        class_scores: one(ClassScores { big: 255, small: 4 }),
        groups: one(group),
        caches: one(cache),
        facilities: Facilities::COUNTERS.and(Facilities::THREAD_DIRECTOR),
        applications: one(full_application()),
        unmanaged_ns: one((Cpu::new(60).unwrap(), 61)),
        cache_bytes: Some(70),
        siblings: Siblings::new(&cpus("0,2"), |_| cpus("0,2")).unwrap(),
        cgroups: one(Cgroup {
            id: CgroupId(75),
            parent: Some(CgroupId(74)),
            weight: 76,
            is_idle: true,
            quota: Some(Fixed::whole(77)),
        }),
        unmanaged: one(UnmanagedLoad {
            cpu: Cpu::new(78).unwrap(),
            runnable_ns: 79,
            priority: Some(Priority {
                class: SchedClass::RealTime,
                ..Priority::default()
            }),
        }),
        nodes: one(Node {
            id: 80,
            cpus: cpus("81"),
            distances: one(82),
        }),
        awake: Some(one(0)),
        peak_mbps: Some(107),
    }
}

fn full_application() -> Application {
    let thread = Thread {
        id: ThreadId(13),
        pid: 14,
        is_main: true,
        cpu: Cpu::new(1023).unwrap(),
        allowed: cpus("3"),
        movable: false,
        runnable: true,
        run_time_ns: 15,
        hints: ThreadHints {
            big_core_priority: 16,
            cache_ways_limit: Some(17),
            bandwidth_limit_mbps: Some(18),
            beacon: Some(Beacon {
                reuses: true,
                footprint_bytes: 19,
                duration_ns: 20,
                is_expected: true,
                waits: true,
                serial: 69,
            }),
            limit_group: Some(83),
        },
        speedup: Some(Fixed::from_bits(-21)),
        priority: Priority {
            class: SchedClass::Idle,
            nice: -20,
            cgroup: Some(CgroupId(75)),
        },
        wait_ns: 84,
    };
    let hints = ProcessHints {
        pid: 22,
        malleable: true,
        max_threads: Some(23),
        desire: Some(24),
        efficiency: Some(25),
        deadline: Some(Deadline {
            work_ns: 27,
            span_ns: 26,
            period_ns: 28,
            longest_period_ns: 64,
            elasticity: 65,
        }),
        efficiency_threads: Some(62),
        heartbeat: Some(63),
        demand_serial: 66,
    };
    let sample = Sample {
        thread: ThreadId(29),
        core_type: CoreType::Big,
        tag: 30,
        run_time_ns: 31,
        thread_class: Some(32),
        events: EVENTS,
        counts: std::array::from_fn(|slot| (slot % 3 == 1).then_some(slot as u64)),
        occupancy_bytes: Some(107),
    };
    let point = Point {
        ipc: Fixed::whole(33),
        misses_per_kilocycle: Fixed::whole(34),
        bandwidth_mbps: Fixed::whole(35),
    };
    Application {
        id: ApplicationId(36),
        user: Some(37),
        threads: List::collect([thread, Thread::default()]).unwrap(),
        allowed: cpus("4"),
        activity: Activity(one(38)),
        hints: one(hints),
        samples: one(sample),
        occupancy_bytes: Some(39),
        bandwidth_mbps: Some(40),
        profile: Some(Profile::new([point].into_iter()).unwrap()),
        sleepers: 1,
        name: Name::new(b"\xff\n").unwrap(),
        cgroup: Name::new("/a/b").unwrap(),
        weight: Some(85),
        quota: Some(Fixed::whole(86)),
        role: Role::Borrower,
        yields: true,
        usage: Usage {
            run_ns: 101,
            spin_ns: 102,
            sleeps: 103,
            preemptions: 104,
        },
        memory: Memory {
            node: Some(108),
            is_fixed: true,
        },
    }
}

pub(super) fn full_plan() -> Result<Plan> {
    let (mut plan, id) = (Plan::default(), ApplicationId(41));
    let (threads, usage_ns, ways, cap_mbps) = (42, 43, WayMask(44), Some(45));
    let mut window = Window::of(Length::Instructions(46));
    (window.tag, window.urgent) = (47, true);
    plan.confine(id, cpus("5"))?;
    plan.set_thread_target(id, 48)?;
    plan.set_alarm(id, Alarm { threads, usage_ns })?;
    plan.ask_for_efficiency(id)?;
    let (serial, period_ns) = (67, Some(68));
    plan.answer(id, corral_policy::Answer { serial, period_ns })?;
    plan.gate_beacons();
    plan.admit(ThreadId(71), 72)?;
    plan.report_held(id, 73)?;
    plan.confine_thread(ThreadId(49), cpus("6"))?;
    plan.allot(id, CacheId(50), Allotment { ways, cap_mbps })?;
    plan.set_window(id, window)?;
    plan.count_only(&EVENTS[1..]);
    plan.follow_up();
    let attr = SchedAttr {
        class: Some(SchedClass::Idle),
        nice: Some(-7),
        slice_ns: Some(87),
        util_min: Some(88),
        util_max: Some(89),
    };
    plan.set_priority(id, attr)?;
    plan.set_thread_priority(ThreadId(90), SchedAttr::nice(19))?;
    let limits = ThreadLimits {
        ways: Some(WayMask(91)),
        max_ways: Some(92),
        cap_mbps: Some(93),
        group: Some(94),
    };
    plan.limit_thread(ThreadId(95), limits)?;
    let (threads, usage_ns) = (96, 97);
    plan.set_default_alarm(Alarm { threads, usage_ns });
    plan.decide_at(98);
    plan.yield_to(id, corral_policy::Lenders::All)?;
    plan.set_precedence(ThreadId(100), false)?;
    plan.lend_siblings();
    plan.limit_spinning(id, 101)?;
    plan.suspend(ThreadId(102))?;
    Ok(plan)
}

#[test]
fn every_field_comes_back_and_keeps_its_place() {
    let (view, plan) = (&full_view(), &full_plan().unwrap());
    let (from, to) = (Cpu::new(51).unwrap(), Cpu::new(52).unwrap());
    let (new_application, last_thread) = (true, false);
    let kinds = [
        EventKind::Fork { new_application },
        EventKind::Exec,
        EventKind::Active,
        EventKind::Inactive,
        EventKind::Migrate { from, to },
        EventKind::Tick { cpu: to },
        EventKind::Sample,
        EventKind::Exit,
        EventKind::Free { last_thread },
    ];
    let events = &kinds.map(|kind| Event {
        thread: ThreadId(53),
        application: ApplicationId(54),
        kind,
        at_ns: 99,
    });
    let answer = |outcome| Entry::Answer {
        duration_ns: 55,
        outcome,
    };
    let (plugin, name, value, reason, text) = ("a", "b", "c", "d", Some("é\n"));
    let (big, dropped) = (EVENTS, 56);
    let entries = [
        Entry::Start {
            plugin,
            subscriptions: Subscriptions(57),
            counting: Counting {
                big,
                ..Counting::NONE
            },
            missed: 58,
            view,
        },
        Entry::Setting { name, value },
        Entry::File { name, text },
        Entry::Question {
            dropped,
            events,
            view,
        },
        answer(Outcome::Planned(plan)),
        answer(Outcome::Failed(reason)),
        answer(Outcome::OutOfMemory),
        Entry::Gap { plugin, reason },
        Entry::Stop { reason },
        Entry::End,
    ];

    let (mut decoder, mut bodies) = (Decoder::new(VERSION), Vec::new());
    for entry in entries {
        let body = &entry.to_frame(59).unwrap()[Prefix::BYTES..];
        let (run, record) = decoder.decode(body).unwrap();
        // A list prints with its name, and a slice without.
        let plain = |text: String| text.replace("List(", "").replace("])", "]");
        assert_eq!(run, 59);
        assert_eq!(plain(format!("{record:?}")), plain(format!("{entry:?}")));
        bodies.extend(body);
    }
    // If this fails, files that exist have become unreadable: make a new version of the format.
    assert_eq!((bodies.len(), checksum(&bodies)), (1157, 4_235_375_544));
}

fn checksum(bytes: &[u8]) -> u32 {
    u32::from_le_bytes(*Prefix::of(bytes).0.last_chunk().unwrap())
}

#[test]
fn the_checksum_is_zlibs() {
    assert_eq!(checksum(b"123456789"), 0xcbf4_3926);
}

#[test]
fn a_recording_of_version_1_opens_whole() {
    // The sums are of events, threads, samples and CPUs.
    let (mut plugins, mut kinds, mut sums) = (Vec::new(), [0; 8], [0; 4]);
    for record in whole(VERSION_1) {
        let kind = match record {
            Record::Start { plugin, .. } => {
                plugins.push(plugin);
                0
            }
            Record::Setting { .. } => 1,
            Record::File { .. } => 2,
            Record::Question { events, view, .. } => {
                sums[0] += events.len();
                sums[1] += view.threads().count();
                let apps = view.applications.iter();
                sums[2] += apps.flat_map(|app| &app.samples).count();
                sums[3] += view.cpus.count() as usize;
                3
            }
            Record::Answer { .. } => 4,
            Record::Gap { .. } => 5,
            Record::Stop { .. } => 6,
            Record::End => 7,
        };
        kinds[kind] += 1;
    }
    assert_eq!(plugins.join(" "), "lfoc hsp lfoc hsp test_events elastic");
    assert_eq!(kinds, [6, 21, 2, 49, 49, 2, 4, 1]);
    assert_eq!(sums, [282, 98, 242, 392]);
}

/// The records of a file that ends as it should.
fn whole(bytes: &[u8]) -> Vec<Owned> {
    let mut reader = Reader::new(bytes).unwrap();
    let records: Vec<_> = std::iter::from_fn(|| Some(reader.read().unwrap()?.1)).collect();
    assert!(matches!(records.last(), Some(Record::End)));
    records
}

fn views(records: &[Owned]) -> impl Iterator<Item = &View> {
    records.iter().filter_map(|record| match record {
        Record::Question { view, .. } => Some(view),
        _ => None,
    })
}

fn plans(records: &[Owned]) -> impl Iterator<Item = &Plan> {
    records.iter().filter_map(|record| match record {
        Record::Answer {
            outcome: Outcome::Planned(plan),
            ..
        } => Some(plan),
        _ => None,
    })
}

fn hints(view: &View) -> impl Iterator<Item = &ProcessHints> {
    view.applications.iter().flat_map(|app| &app.hints)
}

/// From a guest: elastic with SCAF's split, two OpenMP programs and an unmanaged one.
#[test]
fn a_recording_of_version_2_opens_whole() {
    let records = whole(include_bytes!("../../recordings/version-2.rec"));
    assert!(views(&records).any(|view| !view.unmanaged_ns.is_empty()
        && hints(view).any(|hint| hint.heartbeat.and(hint.efficiency_threads).is_some())));
}

/// From a guest: elastic's deadline split, with a flexible task that a rigid one compresses.
#[test]
fn a_recording_of_version_3_opens_whole() {
    let records = whole(include_bytes!("../../recordings/version-3.rec"));
    let mut deadlines = views(&records)
        .flat_map(hints)
        .filter_map(|own| own.deadline);
    assert!(deadlines.any(|deadline| deadline.longest_period_ns == 400_000_000));
    let grants = plans(&records).flat_map(Plan::grants);
    let mut periods = grants.filter_map(|(_, grant)| grant.answer?.period_ns);
    assert!(periods.any(|ns| ns == 150_000_000));
}

/// From a guest: one loop waits in its beacon until another has completed.
#[test]
fn a_recording_of_version_4_opens_whole() {
    let records = whole(include_bytes!("../../recordings/version-4.rec"));
    let threads = views(&records).flat_map(View::threads);
    let mut beacons = threads.filter_map(|thread| thread.hints.beacon);
    assert!(beacons.any(|beacon| beacon.waits && beacon.serial == 1));
    assert!(plans(&records).any(|plan| plan.gates_beacons()
        && plan.admissions().len() == 1
        && plan.grants().iter().any(|(_, grant)| grant.held == 1)));
}

/// From a guest with hyperthreads: elastic, a borrower with a quota, and niced unmanaged load.
#[test]
fn a_recording_of_version_5_opens_whole() {
    let records = whole(include_bytes!("../../recordings/version-5.rec"));
    let view = views(&records).last().unwrap();
    assert_eq!(view.siblings.around(&cpus("2")), cpus("2-3"));
    let threads = view.threads();
    let mut cgroups = threads.flat_map(|thread| view.cgroups_of(thread.priority));
    assert!(cgroups.any(|(_, job)| (job.weight, job.quota) == (300, Some(Fixed::ratio(3, 2)))));
    let mut unmanaged = view.unmanaged.iter().filter_map(|load| load.priority);
    assert!(unmanaged.any(|priority| priority.nice == 3));
}

/// From a guest: elastic, and a borrower whose threads spin on each other.
#[test]
fn a_recording_of_version_6_opens_whole() {
    let records = whole(include_bytes!("../../recordings/version-6.rec"));
    let mut apps = views(&records).flat_map(|view| &view.applications);
    assert!(apps.any(|app| app.yields && app.usage.spin_ns > 0));
    let mut grants = plans(&records).flat_map(Plan::grants);
    assert!(grants.any(|(_, grant)| grant.yields_to == Some(Lenders::All)));
}

/// From a guest with two sockets and the testbed: dino, and two programs that stream.
#[test]
fn a_recording_of_version_7_opens_whole() {
    let records = whole(include_bytes!("../../recordings/version-7.rec"));
    let view = views(&records).last().unwrap();
    assert_eq!((view.peak_mbps, view.caches[1].socket), (Some(76_000), 1));
    assert_eq!(view.groups[0].cache_bytes, Some(11 * (2560 << 10)));
    let mut memories = view.applications.iter().map(|app| app.memory);
    assert!(memories.any(|memory| memory.node.is_some() && !memory.is_fixed));
}

/// From a guest under beacon, in which a reuse loop and a stream take turns.
#[test]
fn a_recording_of_version_8_opens_whole() {
    let records = whole(include_bytes!("../../recordings/version-8.rec"));
    assert!(plans(&records).any(|plan| plan.suspensions().len() == 1));
}
