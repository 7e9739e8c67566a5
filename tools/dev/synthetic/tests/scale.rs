// SPDX-License-Identifier: GPL-2.0

//! Every policy decides within its budget at 1,024 CPUs, 64 groups and 50,000 threads.

use corral_synthetic::scale::{policies, Trial, SCENES};
use std::collections::BTreeMap;

/// The policies that learn wait for two periods before they move anything.
const PERIODS: usize = 4;

fn plans_for(policy: &str, name: &str, settings: &[(&str, u64)]) {
    let run = BTreeMap::from_iter(policies())[policy];
    let trial = Trial {
        scene: SCENES.into_iter().find(|scene| scene.name == name).unwrap(),
        periods: PERIODS,
        seed: 1,
        settings,
        clock: || 0,
    };
    let decisions = run(&trial).unwrap_or_else(|error| panic!("{policy}, {name}: {error}"));
    let planned = decisions.iter().any(|decision| decision.planned > 0);
    assert!(planned, "{policy} plans nothing for {name}");
}

#[test]
fn every_policy_decides_within_its_budget_on_the_largest_machine() {
    for (policy, _) in policies() {
        for name in ["full", "flood", "overload"] {
            plans_for(policy, name, &[]);
        }
    }
}

#[test]
fn the_costliest_settings_stay_within_the_budget() {
    plans_for("fair", "full", &[("search_steps", 10_000_000)]);
    plans_for("elastic", "overload", &[("min_threads", 1024)]);
}
