// SPDX-License-Identifier: GPL-2.0

//! What sleeping tasks add to a decision, and the memory that each takes.

use super::probe::kernel_bytes;
use super::rig::{activate, application_ids, managed_threads, Crowd, Rig};
use crate::overhead::Figures;
use crate::plugin::{Echo, Plugin};
use anyhow::{ensure, Context, Result};
use serde_json::{json, Map, Value};
use std::mem::ManuallyDrop;
use std::time::Duration;
use std::{fs, thread};

const BUSY_THREADS: usize = 100;
const PROFILES: [&str; 4] = ["cache_cliff", "stream_copy", "light_compute", "cache_knee2"];
const SLEEPERS: usize = 50_000;
const QUICK_SLEEPERS: usize = 5_000;
const SLEEPERS_PER_CGROUP: usize = 50;
/// The first decisions build the view and the policy's state, and find every thread awake.
const WARM_UP_DECISIONS: u64 = 5;
const DECISIONS: u64 = 10;

/// What the sleepers are, and how the crowd is attached.
struct Shape {
    name: &'static str,
    /// Of its figures' names.
    suffix: &'static str,
    attach: (&'static str, &'static str),
    detach: (&'static str, &'static str),
}

const SHAPES: [Shape; 2] = [
    Shape {
        name: "threads",
        suffix: "",
        attach: ("attach", "/crowd/*"),
        detach: ("detach", "/crowd/*"),
    },
    Shape {
        name: "processes",
        suffix: "_processes",
        attach: ("scope", "all"),
        detach: ("scope", "attached"),
    },
];

/// What one plugin did with one crowd.
struct Cost {
    instructions_per_decision: f64,
    /// Over what the kernel held with the plugin active and the crowd not attached.
    bytes_per_thread: f64,
    /// Its files under `stats/`.
    statistics: Map<String, Value>,
}

/// Prints its tables, adds its `figures`, and returns the raw runs.
pub fn run(rig: &Rig, is_quick: bool, figures: &mut Figures) -> Result<Vec<Value>> {
    let sleepers = if is_quick { QUICK_SLEEPERS } else { SLEEPERS };
    let mut raw = Vec::new();
    // The last crowd ends with the guest, since killing 50,000 processes takes minutes to emulate.
    let mut previous_crowd: Option<ManuallyDrop<Crowd>> = None;
    for shape in &SHAPES {
        drop(previous_crowd.take().map(ManuallyDrop::into_inner));
        let crowd = previous_crowd.insert(ManuallyDrop::new(Crowd::new()?));
        crowd.add("busy", BUSY_THREADS, &PROFILES)?;
        choose_subject(rig, crowd)?;
        let alone = measure(rig, shape, 0)?;
        let per_cgroup = SLEEPERS_PER_CGROUP.to_string();
        crowd.add(shape.name, sleepers / SLEEPERS_PER_CGROUP, &[&per_cgroup])?;
        let beside = measure(rig, shape, sleepers)?;

        println!(
            "\nInstructions for a decision on {BUSY_THREADS} busy threads, by sleeping {}\n",
            shape.name
        );
        println!(
            "{:10}{:>12}{sleepers:>12}{:>8}{:>16}",
            "plugin", 0, "ratio", "bytes a thread"
        );
        let (mut max_ratio, mut max_bytes) = (0f64, 0f64);
        for ((plugin, alone), beside) in rig.plugins.iter().zip(alone).zip(beside) {
            let (name, bytes) = (plugin.name(), beside.bytes_per_thread);
            raw.push(raw_run(name, shape, 0, &alone));
            raw.push(raw_run(name, shape, sleepers, &beside));
            let [alone, beside] = [alone, beside].map(|cost| cost.instructions_per_decision);
            let ratio = beside / alone;
            println!("{name:10}{alone:12.0}{beside:12.0}{ratio:8.2}{bytes:16.0}");
            for (key, value) in [
                ("instructions", alone),
                ("instructions_beside_sleepers", beside),
                ("sleeper_ratio", ratio),
                ("bytes_per_thread", bytes),
            ] {
                figures.insert(format!("{name}_{key}{}", shape.suffix), value.into());
            }
            (max_ratio, max_bytes) = (max_ratio.max(ratio), max_bytes.max(bytes));
        }
        println!("{:34}{max_ratio:8.2}{max_bytes:16.0}", "worst");
        figures.insert(format!("sleeper_ratio{}", shape.suffix), max_ratio.into());
        figures.insert(
            format!("bytes_per_thread{}", shape.suffix),
            max_bytes.into(),
        );
    }
    Ok(raw)
}

/// Gives `profiler` and `recorder` a busy process to work on. A rule of its own keeps its id.
fn choose_subject(rig: &Rig, crowd: &Crowd) -> Result<()> {
    Echo::Off.write("attach", &crowd.process(0)?)?;
    let id = application_ids()?.into_iter().max();
    let id = id.context("the subject is not attached")?.to_string();
    let plugins = rig.plugins.iter();
    plugins
        .filter(|plugin| ["profiler", "recorder"].contains(&plugin.name()))
        .try_for_each(|plugin| plugin.set("application", &id))
}

/// Gives each plugin in turn the crowd, which has that many `sleepers`.
fn measure(rig: &Rig, shape: &Shape, sleepers: usize) -> Result<Vec<Cost>> {
    // What has ended is freed after a grace period.
    thread::sleep(Duration::from_secs(2));
    let unattached = |plugin| activate(plugin).and_then(|_| kernel_bytes());
    let unattached = rig.plugins.iter().map(unattached);
    let unattached = unattached.collect::<Result<Vec<_>>>()?;
    Echo::Off.write("plugin", "none")?;

    Echo::Off.write(shape.attach.0, shape.attach.1)?;
    let managed = managed_threads()?;
    ensure!(
        managed >= BUSY_THREADS + sleepers,
        "only {managed} threads are managed"
    );
    let cost = |(plugin, unattached): (&Plugin, u64)| {
        let probe = activate(plugin)?;
        let first = probe.after(probe.decisions()? + WARM_UP_DECISIONS)?;
        let last = probe.after(first.decisions + DECISIONS)?;
        Ok(Cost {
            instructions_per_decision: last.run_times.since(&first.run_times) as f64
                / (last.decisions - first.decisions) as f64,
            bytes_per_thread: (kernel_bytes()? as f64 - unattached as f64) / managed as f64,
            statistics: statistics(plugin)?,
        })
    };
    let costs = rig.plugins.iter().zip(unattached).map(cost);
    let costs = costs.collect::<Result<_>>()?;
    Echo::Off.write("plugin", "none")?;
    Echo::Off.write(shape.detach.0, shape.detach.1)?;
    Ok(costs)
}

fn statistics(plugin: &Plugin) -> Result<Map<String, Value>> {
    let mut statistics = Map::new();
    let folder = format!("/sys/kernel/corral/plugins/{}/stats", plugin.name());
    for file in fs::read_dir(folder)? {
        let name = file?.file_name().to_string_lossy().into_owned();
        if let Ok(number) = plugin.statistic(&name)?.parse::<u64>() {
            statistics.insert(name, number.into());
        }
    }
    Ok(statistics)
}

fn raw_run(plugin: &str, shape: &Shape, sleepers: usize, cost: &Cost) -> Value {
    json!({
        "plugin": plugin,
        "shape": shape.name,
        "sleepers": sleepers,
        "instructions_per_decision": cost.instructions_per_decision,
        "bytes_per_thread": (sleepers > 0).then_some(cost.bytes_per_thread),
        "statistics": cost.statistics,
    })
}
