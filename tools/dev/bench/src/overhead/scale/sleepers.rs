// SPDX-License-Identifier: GPL-2.0

//! What sleeping tasks add to a decision, and the memory that each takes.

use super::apps::{application_ids, SyntheticApps};
use super::probe::{kernel_bytes, Probe};
use crate::figures::{print_table, row, Figures};
use crate::plugin::{self, Plugin};
use anyhow::{ensure, Context, Result};
use corral_control::sysfs;
use serde::Serialize;
use std::{collections::BTreeMap, mem::ManuallyDrop, thread, time::Duration};

const BUSY_THREADS: usize = 100;
const PROFILES: [&str; 4] = ["cache_cliff", "stream_copy", "light_compute", "cache_knee2"];
const SLEEPERS: usize = 50_000;
const QUICK_SLEEPERS: usize = 5_000;
const SLEEPERS_PER_CGROUP: usize = 50;
/// The first decisions build the view and the policy's state, and find every thread awake.
const WARM_UP_DECISIONS: u64 = 5;
const DECISIONS: u64 = 10;

/// What the sleepers are, and how they are attached.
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
        attach: ("attach", "/apps/*"),
        detach: ("detach", "/apps/*"),
    },
    Shape {
        name: "processes",
        suffix: "_processes",
        attach: ("scope", "all"),
        detach: ("scope", "attached"),
    },
];

/// What one plugin did beside that many `sleepers`.
#[derive(Serialize)]
pub struct Cost {
    plugin: &'static str,
    shape: &'static str,
    sleepers: usize,
    instructions_per_decision: f64,
    /// Over what the kernel held with the plugin active and nothing attached. Without sleepers
    /// there are too few threads to tell.
    bytes_per_thread: Option<f64>,
    /// The numbers among its files under `stats/`.
    statistics: BTreeMap<String, u64>,
}

/// Prints its tables, adds its `figures`, and returns the raw runs.
pub fn run(plugins: &[Plugin], is_quick: bool, figures: &mut Figures) -> Result<Vec<Cost>> {
    let sleepers = if is_quick { QUICK_SLEEPERS } else { SLEEPERS };
    let mut runs = Vec::new();
    // The last tasks end with the guest, since killing 50,000 processes takes minutes to emulate.
    let mut previous: Option<ManuallyDrop<SyntheticApps>> = None;
    for shape in &SHAPES {
        drop(previous.take().map(ManuallyDrop::into_inner));
        let apps = previous.insert(ManuallyDrop::new(SyntheticApps::new()?));
        apps.add("busy", BUSY_THREADS, &PROFILES)?;
        choose_subject(plugins, apps)?;
        let alone = measure(plugins, shape, 0)?;
        let per_cgroup = SLEEPERS_PER_CGROUP.to_string();
        apps.add(shape.name, sleepers / SLEEPERS_PER_CGROUP, &[&per_cgroup])?;
        let beside = measure(plugins, shape, sleepers)?;

        let mut add = |name: &str, value| figures.add_exact(name.to_owned() + shape.suffix, value);
        let mut rows = vec![row!["plugin", 0, sleepers, "ratio", "bytes a thread"]];
        let (mut max_ratio, mut max_bytes) = (0f64, 0f64);
        for costs @ [_, beside] in alone.iter().zip(&beside).map(<[_; 2]>::from) {
            let (name, bytes) = (beside.plugin, beside.bytes_per_thread.unwrap_or_default());
            let [alone, beside] = costs.map(|cost| cost.instructions_per_decision);
            let ratio = beside / alone;
            add(&format!("{name}_instructions"), alone);
            add(&format!("{name}_instructions_beside_sleepers"), beside);
            add(&format!("{name}_sleeper_ratio"), ratio);
            add(&format!("{name}_bytes_per_thread"), bytes);
            (max_ratio, max_bytes) = (max_ratio.max(ratio), max_bytes.max(bytes));
            let [alone, beside, bytes] = [alone, beside, bytes].map(f64::round);
            rows.push(row![name, alone, beside, format!("{ratio:.2}"), bytes]);
        }
        add("sleeper_ratio", max_ratio);
        add("bytes_per_thread", max_bytes);
        let (max_ratio, max_bytes) = (format!("{max_ratio:.2}"), max_bytes.round());
        rows.push(row!["worst", "", "", max_ratio, max_bytes]);
        let title = format!("Instructions for a decision on {BUSY_THREADS} busy threads");
        print_table(&format!("{title}, by sleeping {}", shape.name), rows)?;
        runs.extend(alone.into_iter().chain(beside));
    }
    Ok(runs)
}

/// Gives `profiler` and `recorder` a busy process to work on. A rule of its own keeps its id.
fn choose_subject(plugins: &[Plugin], apps: &SyntheticApps) -> Result<()> {
    sysfs::write("attach", apps.process(0)?)?;
    let id = application_ids()?.into_iter().max();
    let id = id.context("the subject is not attached")?;
    plugins
        .iter()
        .filter(|plugin| ["profiler", "recorder"].contains(&plugin.name))
        .try_for_each(|plugin| plugin.set("application", id))
}

/// Gives each plugin in turn the tasks, of which that many are `sleepers`.
fn measure(plugins: &[Plugin], shape: &Shape, sleepers: usize) -> Result<Vec<Cost>> {
    // What has ended is freed after a grace period.
    thread::sleep(Duration::from_secs(2));
    let unattached = |plugin| Probe::activate(plugin).and_then(|_| kernel_bytes());
    let unattached = plugins.iter().map(unattached);
    let unattached = unattached.collect::<Result<Vec<_>>>()?;
    plugin::deactivate_all()?;

    sysfs::write(shape.attach.0, shape.attach.1)?;
    let managed: usize = sysfs::read("managed")?;
    ensure!(
        managed >= BUSY_THREADS + sleepers,
        "only {managed} threads are managed"
    );
    let cost = |(plugin, unattached): (&Plugin, u64)| {
        let probe = Probe::activate(plugin)?;
        let first = probe.after(probe.decisions()? + WARM_UP_DECISIONS)?;
        let last = probe.after(first.decisions + DECISIONS)?;
        let instructions = last.run_times.since(&first.run_times) as f64;
        let bytes = kernel_bytes()? as f64 - unattached as f64;
        Ok(Cost {
            plugin: plugin.name,
            shape: shape.name,
            sleepers,
            instructions_per_decision: instructions / (last.decisions - first.decisions) as f64,
            bytes_per_thread: (sleepers > 0).then_some(bytes / managed as f64),
            statistics: statistics(plugin)?,
        })
    };
    let costs = plugins.iter().zip(unattached).map(cost);
    let costs = costs.collect::<Result<_>>()?;
    plugin::deactivate_all()?;
    sysfs::write(shape.detach.0, shape.detach.1)?;
    Ok(costs)
}

fn statistics(plugin: &Plugin) -> Result<BTreeMap<String, u64>> {
    let names = sysfs::list(&format!("plugins/{}/stats", plugin.name))?;
    let number = |name: String| plugin.statistic(&name).ok().map(|number| (name, number));
    Ok(names.into_iter().filter_map(number).collect())
}
