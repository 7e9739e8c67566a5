// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A core is not its hyperthreads.

#![allow(clippy::disallowed_methods, reason = "a test may panic")]

use crate::mix::{Mix, LIGHT};
use crate::scene::{cpus, pair_cpus, Scene};
use corral_dc::DivideAndContent;
use corral_dino::Dino;
use corral_fair::Fair;
use corral_policy::{Cpu, CpuSet, Policy, Siblings};

fn smt_scene(groups: &[&str], distance: u32) -> Scene {
    let mut scene = Scene::new(groups.iter().map(|list| cpus(list)));
    pair_cpus(&mut scene.view, distance);
    scene
}

#[test]
fn siblings_are_found_among_sparse_cpus_and_cores_of_any_size() {
    let core_of = |cpu: Cpu| {
        let mut cores = ["0,64,128,1023", "1-2", "5", "6-7"].map(cpus).into_iter();
        cores.find(|core| core.contains(cpu)).unwrap()
    };
    let all = cpus("0-2,5-6,64,128,1023");
    let siblings = Siblings::new(&all, core_of).unwrap();
    assert_eq!(siblings.around(&cpus("2,6,128")), cpus("0-2,6,64,128,1023"));
    assert_eq!(siblings.whole_cores(&cpus("0-2,6,64")), cpus("1-2,6"));
    assert_eq!(siblings.later(&all), cpus("2,64,128,1023"));
    assert_eq!(siblings.count_cores(&all), 4);
    assert!(!Siblings::new(&cpus("0-1,5-6"), core_of).unwrap().exist());
}

#[test]
fn the_sibling_of_a_busy_lender_is_lent_only_if_allowed() {
    let mut scene = smt_scene(&["0-7"], 4);
    let (lender, borrower) = (scene.rigid(2), scene.team(CpuSet::ALL));
    scene.decide();
    assert_eq!(scene.held(lender), cpus("0-1"));
    assert_eq!(scene.held(borrower), cpus("2-3,6-7"));
    scene.parameters.lend_siblings = true;
    scene.decide();
    assert_eq!(scene.held(borrower), cpus("2-7"));
}

#[test]
fn a_lender_whose_threads_share_a_core_gets_one_for_each() {
    let mut scene = smt_scene(&["0-7"], 1);
    let (lender, borrower) = (scene.rigid(2), scene.team(CpuSet::ALL));
    scene.decide();
    assert_eq!(scene.held(lender), cpus("0,2"));
    assert_eq!(scene.held(borrower), cpus("4-7"));
}

#[test]
fn a_borrower_takes_whole_cores_in_another_group_before_siblings() {
    let mut scene = smt_scene(&["0-3", "4-7"], 1);
    let borrower = scene.malleable(CpuSet::ALL, Some(4));
    scene.decide();
    assert_eq!(scene.held(borrower), cpus("0,2,4,6"));
}

#[test]
fn borrowers_do_not_share_cores() {
    let mut scene = smt_scene(&["0-7"], 1);
    let apps = [(); 2].map(|()| scene.team(CpuSet::ALL));
    scene.decide();
    assert_eq!(
        apps.map(|id| scene.held(id)),
        ["0-1,4-5", "2-3,6-7"].map(cpus)
    );
}

/// Each of two caches has two cores, and all threads of two programs start on the first cache.
fn spreads_programs_over_whole_cores<P: Policy>() {
    for (threads, on_first_cache) in [(2, 2), (4, 2), (6, 3), (10, 5)] {
        let mut mix = Mix::<P>::new(2, 4);
        pair_cpus(&mut mix.view, 1);
        for id in [threads - 1, 1].map(|threads| mix.start(LIGHT, threads)) {
            for thread in mix.app_mut(id).threads.iter_mut() {
                thread.cpu = Cpu::default();
            }
        }
        (0..3).for_each(|_| mix.period());
        let there = mix
            .residents(&mix.view.caches[0])
            .map(|(_, threads)| threads);
        assert_eq!(there.sum::<u32>(), on_first_cache, "{threads} threads");
    }
}

#[test]
fn the_cache_plugins_fill_whole_cores_first() {
    spreads_programs_over_whole_cores::<DivideAndContent>();
    spreads_programs_over_whole_cores::<Fair>();
    spreads_programs_over_whole_cores::<Dino>();
}
