// SPDX-License-Identifier: GPL-2.0

//! Times each policy at 1,024 CPUs and 64 groups, in user space.

use super::probe::thread_cpu_ns;
use crate::overhead::Figures;
use crate::schedule::save;
use anyhow::{anyhow, Result};
use corral_sim::scale::{policies, Decision, Trial, SCENES};
use corral_stats::{mean, Ratio};
use serde_json::{json, Value};
use std::path::Path;

/// Enough to learn the curves of a newcomer, and for a thread to be moved twice.
const PERIODS: usize = 16;
const SEEDS: u64 = 3;

fn milliseconds(decisions: &[Decision]) -> Vec<f64> {
    decisions.iter().map(|it| it.ns as f64 / 1e6).collect()
}

pub fn run(folder: Option<&Path>) -> Result<Figures> {
    let seeds = if folder.is_some() { SEEDS } else { 1 };
    let (mut figures, mut raw, mut longest_of_all) = (Figures::new(), Vec::new(), 0f64);
    println!("\nCPU ms for a decision at 1,024 CPUs and 64 groups: mean (longest)\n");
    let titles = SCENES.map(|it| format!("{:>15}", it.name));
    println!("{:9}{}", "policy", titles.concat());

    for (policy, run) in policies() {
        let mut row = format!("{policy:9}");
        for scene in SCENES {
            let (mut means, mut longest) = (Vec::new(), 0f64);
            for seed in 0..seeds {
                let trial = Trial {
                    scene,
                    periods: PERIODS,
                    seed,
                    settings: &[],
                    clock: thread_cpu_ns,
                };
                let failed = |error| anyhow!("{policy} failed in {}: {error}", scene.name);
                let decisions = run(&trial).map_err(failed)?;
                let times = milliseconds(&decisions);
                means.push(mean(&times));
                longest = times.iter().copied().fold(longest, f64::max);
                raw.push(json!({
                    "policy": policy,
                    "scene": scene.name,
                    "seed": seed,
                    "ms": times,
                    "steps": Value::from_iter(decisions.iter().map(|it| it.steps)),
                    "planned": Value::from_iter(decisions.iter().map(|it| it.planned)),
                }));
            }
            let (name, typical) = (format!("{policy}_{}", scene.name), Ratio::of(&means));
            row += &format!("{:>15}", format!("{:.1} ({longest:.0})", typical.value));
            figures.insert(format!("{name}_decide_ms"), typical.value.into());
            if let Some((low, high)) = typical.interval {
                figures.insert(format!("{name}_decide_ms_low"), low.into());
                figures.insert(format!("{name}_decide_ms_high"), high.into());
            }
            figures.insert(format!("{name}_longest_ms"), longest.into());
            longest_of_all = longest_of_all.max(longest);
        }
        println!("{row}");
    }
    println!("\nMeasured on this host, with simulated views.");

    figures.insert("longest_decision_ms".into(), longest_of_all.into());
    if let Some(folder) = folder {
        let runs = json!({"version": 1, "evidence": "simulated", "runs": raw});
        save(folder, "overhead-policies-runs.json", &runs)?;
    }
    Ok(figures)
}
