// SPDX-License-Identifier: GPL-2.0

//! Every policy decides within its budget at 1,024 CPUs, 64 groups and 50,000 threads.

use corral_sim::scale::{policies, Scene, Trial, SCENES};

/// The policies that learn wait for two periods before they move anything.
const PERIODS: usize = 4;

fn plans_for(policy: &str, scene: Scene, settings: &[(&str, u64)]) {
    let (_, run) = policies()
        .into_iter()
        .find(|(name, _)| *name == policy)
        .unwrap();
    let trial = Trial {
        scene,
        periods: PERIODS,
        seed: 1,
        settings,
        clock: || 0,
    };
    let decisions = run(&trial).unwrap_or_else(|it| panic!("{policy}, {}: {it}", scene.name));
    let planned = decisions.iter().any(|it| it.planned > 0);
    assert!(planned, "{policy} plans nothing for {}", scene.name);
}

fn scene(name: &str) -> Scene {
    SCENES.into_iter().find(|it| it.name == name).unwrap()
}

#[test]
fn every_policy_decides_within_its_budget_on_the_largest_machine() {
    for (policy, _) in policies() {
        for name in ["full", "flood", "overload"] {
            plans_for(policy, scene(name), &[]);
        }
    }
}

#[test]
fn the_dearest_settings_stay_within_the_budget() {
    plans_for("fair", scene("full"), &[("search_steps", 10_000_000)]);
    plans_for("elastic", scene("overload"), &[("min_threads", 1024)]);
}
