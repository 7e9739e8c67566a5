// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where dc, dino and fair may take a program, and when they leave it to Linux.

#![allow(clippy::disallowed_methods, reason = "a test may panic")]

use crate::mix::{sensitive, streaming, Kind, Mix, LIGHT, MS};
use crate::scene::cpus;
use corral_algorithms::balance::streaming_ways;
use corral_dc::DivideAndContent;
use corral_dino::Dino;
use corral_fair::Fair;
use corral_policy::{
    ApplicationId, Budget, Cache, Cpu, CpuSet, List, Memory, Node, Policy, Sample, Thread, ThreadId,
};

/// Two of these are better off apart, by the measure of each policy.
const RIVAL: Kind = Kind {
    misses: (30, 15),
    ..sensitive(90, 10)
};

/// Declares a test that runs `$body` with `$policy` as each of the three.
macro_rules! for_each_policy {
    ($(fn $name:ident<$policy:ident>() $body:block)*) => {$(
        #[test]
        fn $name() {
            fn check<$policy: Policy>() {
                println!("{}", std::any::type_name::<$policy>());
                $body
            }
            check::<DivideAndContent>();
            check::<Dino>();
            check::<Fair>();
        }
    )*};
}

/// A machine of `sockets`, each of which is a node with `caches` of that many `cpus`.
fn server<P: Policy>(sockets: u32, caches: u32, cpus: u32) -> Mix<P> {
    let mut mix = Mix::<P>::new(sockets * caches, cpus);
    let view = &mut mix.view;
    for (id, caches) in (0..).zip(view.caches.chunks_mut(caches as usize)) {
        caches.iter_mut().for_each(|cache| cache.socket = id);
        let node = Node {
            id,
            cpus: caches.iter().map(|cache| cache.cpus).collect(),
            distances: List::new(),
        };
        view.nodes.push(node).unwrap();
    }
    mix
}

/// Starts two rivals on the first cache, and fills the other CPUs with light programs.
fn start_rivals<P: Policy>(mix: &mut Mix<P>) -> [ApplicationId; 2] {
    let rivals = mix.start_all([RIVAL; 2]);
    for _ in 2..mix.view.cpus.count() {
        mix.start(LIGHT, 1);
    }
    rivals
}

/// The caches of `apps` after a period, in order.
fn sites_later<P: Policy>(mix: &mut Mix<P>, apps: [ApplicationId; 2]) -> [u32; 2] {
    mix.period();
    let mut sites = apps.map(|app| mix.site(app));
    sites.sort();
    sites
}

fn is_confined<P: Policy>(mix: &Mix<P>, app: ApplicationId) -> bool {
    let mut threads = mix.app(app).threads.iter();
    threads.any(|thread| mix.plan.placement(app, thread.id).is_some())
}

fn restrict<P: Policy>(mix: &mut Mix<P>, app: ApplicationId, allowed: CpuSet) {
    let app = mix.app_mut(app);
    app.allowed = allowed;
    (app.threads.iter_mut()).for_each(|thread| thread.allowed = allowed);
}

fn fixed_on(node: u32) -> Memory {
    Memory {
        node: Some(node),
        is_fixed: true,
    }
}

for_each_policy! {
    fn a_program_that_is_alone_is_left_to_linux<P>() {
        for kind in [LIGHT, RIVAL, streaming(40)] {
            for threads in [1, 4, 6, 8] {
                let mut mix = server::<P>(2, 1, 4);
                let app = mix.start(kind, threads);
                (0..3).for_each(|_| mix.period());
                assert!(!is_confined(&mix, app));
                assert_eq!(mix.plan.allotments().count(), 0);
            }
        }
    }

    fn rivals_part_unless_their_memory_would_stay_behind<P>() {
        for (is_fixed, sites) in [(false, [0, 1]), (true, [0, 0])] {
            let mut mix = server::<P>(2, 1, 2);
            let rivals = start_rivals(&mut mix);
            for app in rivals {
                mix.app_mut(app).memory = Memory { is_fixed, ..fixed_on(0) };
            }
            assert_eq!(sites_later(&mut mix, rivals), sites);
            assert_eq!(rivals.map(|app| is_confined(&mix, app)), [!is_fixed; 2]);
        }
    }

    fn a_program_may_go_to_its_fixed_memory<P>() {
        let mut mix = server::<P>(2, 1, 2);
        let rivals = start_rivals(&mut mix);
        mix.app_mut(rivals[0]).memory = fixed_on(1);
        mix.app_mut(rivals[1]).memory = fixed_on(0);
        mix.period();
        assert_eq!(rivals.map(|app| mix.site(app)), [1, 0]);
    }

    fn a_cache_of_the_same_node_comes_first<P>() {
        for is_fixed in [false, true] {
            let mut mix = server::<P>(2, 2, 2);
            let rivals = [(); 2].map(|()| mix.start(RIVAL, 1));
            for (app, cpu) in rivals.into_iter().zip(6..) {
                let app = mix.app_mut(app);
                app.threads[0].cpu = Cpu::new(cpu).unwrap();
                app.memory = Memory { is_fixed, ..fixed_on(1) };
            }
            assert_eq!(sites_later(&mut mix, rivals), [2, 3]);
        }
    }

    fn a_full_node_leaves_its_excess_to_linux_if_memory_is_fixed<P>() {
        let mut mix = server::<P>(2, 2, 1);
        let apps = mix.start_all([LIGHT; 3]);
        for app in apps {
            mix.app_mut(app).threads[0].cpu = Cpu::default();
            mix.app_mut(app).memory = fixed_on(0);
        }
        mix.period();
        assert!(apps.iter().all(|&app| mix.site(app) < 2));
        assert_eq!(apps.iter().filter(|&&app| is_confined(&mix, app)).count(), 2);
    }

    fn a_reserved_cpu_pins_nothing_and_is_no_room<P>() {
        let mut mix = server::<P>(2, 1, 3);
        let rivals = mix.start_all([RIVAL; 2]);
        let light = mix.start_all([LIGHT; 3]);
        for app in rivals.into_iter().chain(light) {
            restrict(&mut mix, app, cpus("0-4"));
        }
        for app in light {
            mix.app_mut(app).threads[0].cpu = Cpu::new(3).unwrap();
        }
        assert_eq!(sites_later(&mut mix, rivals), [0, 1]);
        assert_eq!(mix.residents(&mix.view.caches[1]).count(), 2);
    }

    fn a_program_moves_only_among_the_caches_that_it_is_allowed<P>() {
        let mut mix = server::<P>(1, 3, 2);
        let rivals = start_rivals(&mut mix);
        rivals.into_iter().for_each(|app| restrict(&mut mix, app, cpus("0-1,4-5")));
        assert_eq!(sites_later(&mut mix, rivals), [0, 2]);
    }

    fn a_smaller_cache_or_slower_cores_are_no_place_to_balance_with<P>() {
        for has_slower_cores in [false, true] {
            let mut mix = server::<P>(1, 3, 2);
            mix.view.big_cpus = cpus(if has_slower_cores { "0-1,4-5" } else { "0-5" });
            if !has_slower_cores {
                mix.view.caches[1].way_bytes = Some(1 << 19);
                mix.view.groups[1].cache_bytes = Some(11 << 19);
            }
            let rivals = start_rivals(&mut mix);
            assert_eq!(sites_later(&mut mix, rivals), [0, 2]);
        }
    }

    fn a_restarted_process_starts_where_its_application_was_put<P>() {
        let mut mix = server::<P>(2, 1, 2);
        let rivals = start_rivals(&mut mix);
        mix.period();
        let app = rivals.into_iter().find(|&app| mix.site(app) == 1).unwrap();
        let (migrations, ended) = (mix.statistic("migrations"), mix.app(app).threads[0]);

        // A period ends while only its shell is there, waiting.
        mix.app_mut(app).threads[0] = Thread { id: ThreadId(100), runnable: false, ..ended };
        mix.period();
        assert_eq!(mix.plan.placement(app, ThreadId(101)), Some(&cpus("2-3")));
        let next = Thread { id: ThreadId(101), cpu: Cpu::default(), ..ended };
        mix.app_mut(app).threads.push(next).unwrap();
        mix.view.now_ns += MS;
        mix.view.window_ends = false;
        mix.decide(&mut Budget::default());
        assert_eq!(mix.plan.placement(app, next.id), Some(&cpus("2-3")));
        assert_eq!(mix.statistic("migrations"), migrations);

        mix.app_mut(app).threads[1].runnable = false;
        (0..2).for_each(|_| mix.period());
        assert!(!is_confined(&mix, app));
    }
}

#[test]
fn dc_leaves_a_node_only_for_a_gain_that_outweighs_it() {
    let mild = Kind {
        misses: (60, 55),
        ..sensitive(9, 10)
    };
    for ((sockets, caches), sites) in [((1, 2), [0, 1]), ((2, 1), [0, 0])] {
        let mut mix = server::<DivideAndContent>(sockets, caches, 2);
        let apps = mix.start_all([mild; 2]);
        assert_eq!(sites_later(&mut mix, apps), sites);
    }
}

#[test]
fn dino_leaves_a_node_only_for_a_gain_that_outweighs_it() {
    for ((sockets, caches), migrations) in [((1, 2), 2), ((2, 1), 0)] {
        let mut mix = server::<Dino>(sockets, caches, 2);
        mix.parameters.superdevil_threshold = 35;
        mix.start_all([40, 40, 30, 30].map(streaming));
        mix.period();
        assert_eq!(mix.statistic("migrations"), migrations);
    }
}

#[test]
fn dino_leaves_no_node_for_a_lone_superdevil() {
    for ((sockets, caches), migrations) in [((1, 2), 2), ((2, 1), 0)] {
        let mut mix = server::<Dino>(sockets, caches, 2);
        mix.start_all([streaming(100), streaming(40), LIGHT, LIGHT]);
        mix.period();
        assert_eq!(mix.statistic("migrations"), migrations);
    }
}

/// Each cache has one stream, far below the peak. The four of a socket together exceed it.
#[test]
fn dc_sees_that_the_caches_of_a_socket_share_its_bandwidth() {
    for (peak_mbps, on_first_socket) in [(Some(8_000), 2), (None, 4)] {
        let mut mix = server::<DivideAndContent>(2, 4, 1);
        (mix.view.caches.iter_mut()).for_each(|cache| cache.peak_mbps = peak_mbps);
        let streams = mix.start_all([streaming(30); 4]);
        mix.start_all([LIGHT; 4]);
        mix.period();
        let sites = streams.map(|app| mix.site(app));
        assert_eq!(
            sites.iter().filter(|&&site| site < 4).count(),
            on_first_socket
        );
    }
}

#[test]
fn dino_keeps_an_application_while_its_processes_come_and_go() {
    let mut mix = server::<Dino>(2, 1, 2);
    let rivals = start_rivals(&mut mix);
    for round in 1..5 {
        for app in mix.view.applications.iter_mut() {
            let misses = if rivals.contains(&app.id) { 30 } else { 0 };
            let sample = Sample {
                thread: app.threads[0].id,
                events: Dino::COUNTING.big,
                counts: std::array::from_fn(|event| [1000, misses].get(event).copied()),
                ..Sample::default()
            };
            app.samples.push(sample).unwrap();
            app.threads[0].id = ThreadId(round * 100 + app.id.0);
            app.profile = None;
        }
        assert_eq!(sites_later(&mut mix, rivals), [0, 1]);
        assert_eq!(mix.statistic("migrations"), 2);
    }
}

#[test]
fn dinos_classes_follow_the_highest_rate() {
    for rates in [[20, 4, 0], [200, 40, 8]] {
        let mut mix = Mix::<Dino>::new(2, 2);
        mix.start_all(rates.map(streaming));
        mix.period();
        let counts = ["superdevils", "devils", "turtles"].map(|name| mix.statistic(name));
        assert_eq!(counts, [1, 1, 1]);
    }
}

#[test]
fn the_streaming_partition_follows_the_ways() {
    let partition = |ways, stated| {
        streaming_ways(
            &Cache {
                ways,
                ..Cache::default()
            },
            stated,
        )
    };
    assert_eq!(
        [1, 8, 11, 16, 20].map(|ways| partition(ways, 0)),
        [1, 1, 2, 3, 4]
    );
    assert_eq!(partition(20, 2), 2);
}
