// SPDX-License-Identifier: GPL-2.0

//! `decide_growth` and `bytes_per_thread`, in a guest whose nanoseconds are instructions.

use super::rig::{Cost, Rig, Shape};
use crate::overhead::Figures;
use crate::schedule::save;
use anyhow::Result;
use serde_json::{json, Value};
use std::iter::zip;
use std::path::Path;

/// The tasks of the small crowd and of the large one.
const TASKS: [usize; 2] = [1_000, 10_000];
const QUICK_TASKS: [usize; 2] = [400, 4_000];
const DECISIONS: u64 = 8;
const FEWER_DECISIONS: u64 = 2;

pub fn run(folder: Option<&Path>) -> Result<Figures> {
    let (mut rig, mut figures, mut raw) = (Rig::new()?, Figures::new(), Vec::new());
    let [small, large] = folder.map_or(QUICK_TASKS, |_| TASKS);
    for (shape, suffix) in [(Shape::Threads, ""), (Shape::Processes, "_processes")] {
        // With processes a decision takes far longer to emulate.
        let decisions = match (folder, shape) {
            (Some(_), Shape::Threads) => DECISIONS,
            _ => FEWER_DECISIONS,
        };
        let mut measure = |tasks| {
            rig.populate(shape, tasks)?;
            let costs = rig.measure(decisions)?;
            let runs = zip(&rig.plugins, &costs);
            raw.extend(runs.map(|(plugin, cost)| raw_run(plugin.name(), shape, tasks, cost)));
            anyhow::Ok(costs)
        };
        let (few, many) = (measure(small)?, measure(large)?);

        println!(
            "\nInstructions for a decision, by number of {}\n",
            shape.name()
        );
        println!(
            "{:10}{small:>12}{large:>12}{:>8}{:>16}",
            "plugin", "growth", "bytes a thread"
        );
        let (mut worst_growth, mut most_bytes) = (0f64, 0f64);
        for (plugin, (few, many)) in zip(&rig.plugins, zip(few, many)) {
            let (name, bytes) = (plugin.name(), many.bytes_per_thread);
            let [few, many] = [few, many].map(|it| it.instructions_per_decision);
            let growth = many / few;
            println!("{name:10}{few:12.0}{many:12.0}{growth:8.2}{bytes:16.0}");
            let own = [
                (format!("instructions_at_{small}"), few),
                (format!("instructions_at_{large}"), many),
                ("decide_growth".into(), growth),
                ("bytes_per_thread".into(), bytes),
            ];
            figures.extend(own.map(|(key, it)| (format!("{name}_{key}{suffix}"), it.into())));
            (worst_growth, most_bytes) = (worst_growth.max(growth), most_bytes.max(bytes));
        }
        println!("{:34}{worst_growth:8.2}{most_bytes:16.0}", "worst");
        figures.insert(format!("decide_growth{suffix}"), worst_growth.into());
        figures.insert(format!("bytes_per_thread{suffix}"), most_bytes.into());
    }
    println!("\nMeasured, with the testbed for counters, caches and types of core.");

    if let Some(folder) = folder {
        let runs = json!({"version": 1, "evidence": "measured", "runs": raw});
        save(folder, "overhead-scale-runs.json", &runs)?;
    }
    Ok(figures)
}

fn raw_run(plugin: &str, shape: Shape, tasks: usize, cost: &Cost) -> Value {
    json!({
        "plugin": plugin,
        "shape": shape.name(),
        "tasks": tasks,
        "instructions_per_decision": cost.instructions_per_decision,
        "bytes_per_thread": cost.bytes_per_thread,
        "statistics": cost.statistics,
    })
}
