// SPDX-License-Identifier: GPL-2.0

//! Times each policy at 1,024 CPUs and 64 groups, in user space.

use crate::figures::{print_table, row, Figures};
use crate::{results::ResultsFolder, simulated::save_runs};
use anyhow::{anyhow, Result};
use corral_stats::{mean, Ratio};
use corral_synthetic::scale::{policies, Trial, SCENES};
use serde::Serialize;

/// Enough to learn the curves of a newcomer, and for a thread to be moved twice.
const PERIODS: usize = 16;
const SEEDS: usize = 3;

/// Its lists have an entry for each decision.
#[derive(Serialize)]
struct Run {
    policy: &'static str,
    scene: &'static str,
    seed: u64,
    ms: Vec<f64>,
    steps: Vec<usize>,
    planned: Vec<usize>,
}

pub fn run(results: &ResultsFolder) -> Result<Figures> {
    let (mut figures, mut runs, mut longest_of_all) = (Figures::default(), Vec::new(), 0f64);
    let mut rows = vec![row!["policy"]];
    rows[0].extend(SCENES.map(|scene| scene.name.into()));
    for (policy, run) in policies() {
        let mut row = row![policy];
        for scene in SCENES {
            let (mut means, mut longest) = (Vec::new(), 0f64);
            for seed in 0..results.repeats(SEEDS) as u64 {
                let trial = Trial {
                    scene,
                    periods: PERIODS,
                    seed,
                    settings: &[],
                    clock: super::thread_cpu_ns,
                };
                let failed = |error| anyhow!("{policy} failed in {}: {error}", scene.name);
                let decisions = run(&trial).map_err(failed)?;
                let ms = Vec::from_iter(decisions.iter().map(|decision| decision.ns as f64 / 1e6));
                means.push(mean(&ms));
                longest = ms.iter().copied().fold(longest, f64::max);
                runs.push(Run {
                    policy,
                    scene: scene.name,
                    seed,
                    ms,
                    steps: decisions.iter().map(|decision| decision.steps).collect(),
                    planned: decisions.iter().map(|decision| decision.planned).collect(),
                });
            }
            let (name, typical) = (format!("{policy}_{}", scene.name), Ratio::of(&means));
            row.push(format!("{:.1} ({longest:.0})", typical.value));
            figures.add_exact_with_interval(&format!("{name}_decide_ms"), typical);
            figures.add_exact(format!("{name}_longest_ms"), longest);
            longest_of_all = longest_of_all.max(longest);
        }
        rows.push(row);
    }
    figures.add_exact("longest_decision_ms", longest_of_all);
    let title = "CPU ms for a decision at 1,024 CPUs and 64 groups: mean (longest)";
    print_table(title, rows)?;
    println!("\nMeasured on this host, with simulated views.");
    save_runs(results, "overhead-policies", &runs)?;
    Ok(figures)
}
