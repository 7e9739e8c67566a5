// SPDX-License-Identifier: GPL-2.0

//! The baselines, and what holds for every policy.

use crate::{assert_fails, assert_near, choose, synthetic, MIXES};
use corral_algorithms::contention::{predict, Tenant};
use corral_policy::{Fixed, Point, Profile, WayMask};
use corral_sim::{simulate, workloads, Catalog, Mode, Outcome, Setup};
use corral_stats::metrics::Metrics;
use fastrand::Rng;

fn run(policy: &str, setup: Setup, programs: &[&Profile]) -> Outcome {
    let choice = choose(Catalog::builtin(), policy);
    simulate(&choice, &setup, programs).unwrap_or_else(|error| panic!("{setup:?}: {error}"))
}

/// An exact offline run on that many `groups`.
fn machine(groups: u32, peak_mbps: Option<u32>) -> Setup {
    Setup {
        groups,
        peak_mbps,
        ..Setup::default()
    }
}

fn masks(outcome: &Outcome) -> Vec<u32> {
    let programs = outcome.programs.iter();
    programs.map(|program| program.allotment.ways.0).collect()
}

fn random_profile(rng: &mut Rng, ways: u32) -> Profile {
    let (mut ipc, mut misses) = (0.2 + rng.f64(), 40.0 * rng.f64().powi(2));
    let points = Vec::from_iter((0..ways).map(|_| {
        let gain = 1.0 + 0.5 * rng.f64().powi(4);
        (ipc, misses) = (ipc * gain, misses / gain);
        Point {
            ipc: ipc.into(),
            misses_per_kilocycle: misses.into(),
            bandwidth_mbps: Fixed::from(misses * 128.0),
        }
    }));
    Profile::new(points.into_iter()).unwrap()
}

#[test]
fn equal_and_ucp_split_the_ways_and_wrap_when_there_are_too_few() {
    let profiles = synthetic();
    let [stream, cliff] = ["stream_scan", "cache_cliff"].map(|name| profiles.get(name).unwrap());
    let masks = |policy, programs: &[_]| masks(&run(policy, Setup::default(), programs));
    assert_eq!(masks("none", &[stream, cliff]), [0x7ff, 0x7ff]);
    assert_eq!(masks("equal", &[stream, cliff]), [0x03f, 0x7c0]);
    assert!(masks("ucp", &[stream, cliff])[1].count_ones() >= 8);
    for policy in ["equal", "ucp"] {
        assert_eq!(masks(policy, &[cliff; 13])[9..], [0x200, 0x400, 1, 2]);
    }
}

#[test]
fn programs_start_in_order_and_each_group_has_its_own_bandwidth() {
    let profiles = synthetic();
    let programs = [profiles.get("stream_scan").unwrap(); 3];
    let outcome = run("none", machine(2, Some(6000)), &programs).programs;
    assert!(outcome.iter().map(|program| program.group).eq([0, 0, 1]));
    let demand = 2.0 * f64::from(programs[0].bandwidth_mbps.at(5));
    assert_near(outcome[0].slowdown, demand / 6000.0, 0.01);
    assert_near(outcome[2].slowdown, 1.0, 1e-6);
}

#[test]
fn random_follows_its_seed() {
    let profiles = synthetic();
    let mix = &workloads::read(MIXES, &profiles).unwrap()[0];
    let mapping = |seed| {
        let setup = Setup {
            seed,
            ..machine(2, None)
        };
        run("random", setup, &mix.programs).programs
    };
    assert_eq!(mapping(1), mapping(1));
    assert_ne!(mapping(1), mapping(2));
}

/// Tries every group and mask for every program, with none of the search's shortcuts.
fn least_unfairness(programs: &[&Profile], setup: &Setup, chosen: &[(u32, WayMask)]) -> f64 {
    let ways = programs[0].ways();
    let in_group = |group| (0..chosen.len()).filter(move |&index| chosen[index].0 == group);
    if chosen.len() == programs.len() {
        let mut slowdowns = Vec::new();
        for group in 0..setup.groups {
            let used = in_group(group).fold(0, |all, index| all | chosen[index].1 .0);
            if used != 0 && used.count_ones() < ways {
                return f64::INFINITY;
            }
            let tenant = |index: usize| Tenant::new(programs[index], 1, chosen[index].1.into());
            let mut tenants = Vec::from_iter(in_group(group).map(tenant));
            predict(&mut tenants, setup.peak_mbps);
            slowdowns.extend(tenants.iter().map(|each| f64::from(each.slowdown)));
        }
        return Metrics::of(&slowdowns).unfairness;
    }
    let mut least = f64::INFINITY;
    let cores = programs.len().div_ceil(setup.groups as usize);
    for group in (0..setup.groups).filter(|&group| in_group(group).count() < cores) {
        for mask in (1..1 << ways)
            .map(WayMask)
            .filter(|mask| mask.is_contiguous())
        {
            let mut taken = in_group(group).map(|index| chosen[index].1);
            if taken.all(|other| other == mask || !other.overlaps(mask)) {
                let chosen = [chosen, &[(group, mask)]].concat();
                least = least.min(least_unfairness(programs, setup, &chosen));
            }
        }
    }
    least
}

#[test]
fn optimal_equals_a_brute_force_search() {
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let (count, ways) = (rng.usize(1..=5), rng.u32(1..=4));
        let programs = Vec::from_iter((0..count).map(|_| random_profile(&mut rng, ways)));
        let programs = Vec::from_iter(&programs);
        let setup = machine(rng.u32(1..=3), rng.bool().then_some(3000));
        let found = run("optimal", setup, &programs).metrics.unfairness;
        assert_near(found, least_unfairness(&programs, &setup, &[]), 1e-5);
    }
}

#[test]
fn optimal_refuses_what_is_too_large() {
    let profiles = synthetic();
    let choice = choose(Catalog::builtin(), "optimal");
    let check = |count, groups| {
        let programs = vec![profiles.get("cache_mild").unwrap(); count];
        machine(groups, None).machine(&choice, &programs)
    };
    assert!(check(10, 1).is_ok() && check(16, 4).is_ok());
    assert_fails(check(11, 1), "layouts are too many");
    assert_fails(check(17, 17), "17 programs");
}

#[test]
fn every_policy_copes_with_any_shape() {
    for seed in 0..24 {
        let mut rng = Rng::with_seed(seed);
        let ways = [1, 2, 3, 11, 20, 32][seed as usize % 6];
        let count = rng.usize(1..=14);
        let programs = Vec::from_iter((0..count).map(|_| random_profile(&mut rng, ways)));
        let programs = Vec::from_iter(&programs);
        let setup = Setup {
            groups: rng.u32(1..=5),
            peak_mbps: rng.bool().then(|| rng.u32(1..20_000)),
            mode: [Mode::Offline, Mode::Online { seconds: 3 }][rng.usize(..2)],
            noise_percent: 5.0,
            seed,
        };
        let policies = Catalog::builtin().names().into_iter();
        for policy in policies.filter(|&name| name != "optimal" || count <= 5) {
            let outcome = run(policy, setup, &programs);
            let context = format!("{policy}, {setup:?}: {outcome:?}");
            let failed = outcome.records.iter().any(|own| own.failed_decisions > 0);
            assert!(!failed && outcome.settled != Some(false), "{context}");
            for program in &outcome.programs {
                let groups = outcome.programs.iter().map(|other| other.group);
                let neighbours = groups.filter(|&group| group == program.group).count();
                let cores = count.div_ceil(setup.groups as usize);
                assert!(neighbours <= cores && program.slowdown > 0.999, "{context}");
            }
        }
    }
}
