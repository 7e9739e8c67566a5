// SPDX-License-Identifier: GPL-2.0

//! Runs each plugin's policy on the largest machine that Corral supports.
//!
//! This is about what a decision costs, not what it is worth. `Documentation/results/methods.rst`
//! has the method.

mod apps;
mod program;

use apps::SyntheticApps;
use corral_plugins::{Entry, FromPolicy};
use corral_policy::{parameters::Parameters, Budget, Plan, Policy, Result, Thread, View};

/// What runs on the machine.
#[derive(Clone, Copy, Debug)]
pub struct Scene {
    /// Its name in tables.
    pub name: &'static str,
    /// How many applications there are at any time.
    pub apps: usize,
    /// Of each application.
    pub threads: usize,
    /// One thread in this many is runnable.
    pub runnable_one_in: usize,
    /// Whether the first applications come with their curves, as if those had been learnt.
    pub is_known: bool,
}

/// From a thread on each CPU to fifty.
#[rustfmt::skip]
pub const SCENES: [Scene; 6] = [
    Scene { name: "full", apps: 1024, threads: 1, runnable_one_in: 1, is_known: true },
    Scene { name: "services", apps: 1000, threads: 50, runnable_one_in: 50, is_known: false },
    Scene { name: "teams", apps: 50, threads: 1000, runnable_one_in: 50, is_known: true },
    Scene { name: "flood", apps: 2, threads: 25_000, runnable_one_in: 1, is_known: true },
    Scene { name: "processes", apps: 50_000, threads: 1, runnable_one_in: 50, is_known: false },
    Scene { name: "overload", apps: 50_000, threads: 1, runnable_one_in: 1, is_known: true },
];

/// Some periods of one scene.
#[derive(Clone, Copy)]
pub struct Trial<'a> {
    /// What runs.
    pub scene: Scene,
    /// Each ends with a decision.
    pub periods: usize,
    /// Of the threads' CPUs, pins and programs.
    pub seed: u64,
    /// Values for those of these parameters that the policy has.
    pub settings: &'a [(&'a str, u64)],
    /// Reads nanoseconds.
    pub clock: fn() -> u64,
}

/// What one decision took, with the check of its plan.
#[derive(Clone, Copy, Debug)]
pub struct Decision {
    /// By [`Trial::clock`].
    pub ns: u64,
    /// Of its budget.
    pub steps: usize,
    /// How many applications the plan places or limits.
    pub planned: usize,
}

/// Runs a trial of one policy. Fails with the first decision that does.
pub type Runner = fn(&Trial<'_>) -> Result<Vec<Decision>>;

/// The name and the runner of each plugin, in order of name.
pub fn policies() -> Vec<(&'static str, Runner)> {
    struct Named(&'static str, Runner);

    impl FromPolicy for Named {
        fn from_policy<P: Policy>(entry: Entry) -> Self {
            Self(entry.name, run::<P>)
        }
    }
    let all = corral_plugins::all().into_iter();
    let mut policies = Vec::from_iter(all.map(|Named(name, run)| (name, run)));
    policies.sort_by_key(|&(name, _)| name);
    policies
}

fn run<P: Policy>(trial: &Trial<'_>) -> Result<Vec<Decision>> {
    let mut apps = SyntheticApps::new(trial.scene, trial.seed)?;
    // A policy that measures one application gets the first that arrives.
    let subject = [("application", apps.next_application().0)];
    let values = P::Parameters::FIELDS.iter().map(|field| {
        let mut settings = trial.settings.iter().chain(&subject);
        let setting = settings.find(|(name, _)| *name == field.name);
        setting.map_or(field.default, |(_, value)| *value)
    });
    let parameters = P::Parameters::from_values(&Vec::from_iter(values));

    let mut policy = P::default();
    policy.start(&apps.view)?;
    let (mut plan, mut decisions) = (Plan::default(), Vec::new());
    for _ in 0..trial.periods {
        apps.run(u64::from(P::PERIOD_MS) * 1_000_000, &plan, &P::COUNTING)?;
        plan = Plan::default();
        let mut budget = Budget::default();
        let start_ns = (trial.clock)();
        policy.decide(&apps.view, &parameters, &mut plan, &mut budget)?;
        plan.check(&apps.view, P::OWNS)?;
        decisions.push(Decision {
            ns: (trial.clock)() - start_ns,
            steps: Budget::default().left() - budget.left(),
            planned: planned(&plan, &apps.view),
        });
        apps.replace_an_application()?;
    }
    Ok(decisions)
}

fn planned(plan: &Plan, view: &View) -> usize {
    let allotted = Vec::from_iter(plan.allotments().map(|(id, ..)| id));
    let planned = view.applications.iter().filter(|app| {
        let is_placed = |thread: &Thread| plan.placement(app.id, thread.id).is_some();
        allotted.binary_search(&app.id).is_ok() || app.threads.iter().any(is_placed)
    });
    planned.count()
}
