// SPDX-License-Identifier: GPL-2.0

//! What one more rule and one cgroup move cost, beside 1,000 rules and processes.

use super::probe::{thread_cpu_ns, RunTimes};
use super::rig::{activate, application_ids, managed_threads, Crowd, Rig, PERIOD_MS};
use crate::overhead::Figures;
use crate::plugin::Echo;
use anyhow::{ensure, Context, Result};
use corral_stats::mean;
use serde_json::{json, Value};
use std::time::Duration;
use std::{fs, thread};

const RULES: usize = 1_000;
const REPEATS: usize = 10;
const PLUGIN: &str = "elastic";
/// So that only the decisions which a change causes are counted.
const LONG_PERIOD_MS: &str = "60000";
/// Several times as long as Corral puts off any work.
const SETTLING_TIME: Duration = Duration::from_millis(500);

/// Prints its table, adds its `figures`, and returns the raw runs.
pub fn run(rig: &Rig, figures: &mut Figures) -> Result<Value> {
    let plugin = rig.plugins.iter().find(|plugin| plugin.name() == PLUGIN);
    let plugin = plugin.with_context(|| format!("{PLUGIN} is not loaded"))?;
    let crowd = Crowd::new()?;
    crowd.add("processes", RULES + REPEATS, &["1"])?;
    let attach = |number| Echo::Off.write("attach", &crowd.path(number));
    (0..RULES).try_for_each(attach)?;
    plugin.set("period_ms", LONG_PERIOD_MS)?;
    activate(plugin)?;
    thread::sleep(SETTLING_TIME * 4);

    let (mut rules, mut moves) = (Vec::new(), Vec::new());
    for number in RULES..RULES + REPEATS {
        rules.push(cost_of(|| attach(number), number + 1)?);
    }
    for number in 0..REPEATS {
        let (pid, target) = (crowd.process(number)?, crowd.procs_file(RULES + number));
        moves.push(cost_of(|| Ok(fs::write(target, pid)?), RULES + REPEATS)?);
    }
    let applications = application_ids()?.len();
    ensure!(
        applications == RULES,
        "the moves left {applications} applications, not {RULES}"
    );
    plugin.ensure_running()?;
    Echo::Off.write("plugin", "none")?;
    plugin.set("period_ms", PERIOD_MS)?;
    for number in 0..RULES + REPEATS {
        Echo::Off.write("detach", &crowd.path(number))?;
    }

    println!("\nInstructions for a change, with {RULES} rules and processes\n");
    println!("{:10}{:>12}{:>12}", "change", "mean", "largest");
    for (name, costs) in [("rule", &rules), ("move", &moves)] {
        let largest = costs.iter().copied().fold(0.0, f64::max);
        println!("{name:10}{:12.0}{largest:12.0}", mean(costs));
        figures.insert(format!("{name}_instructions"), mean(costs).into());
    }
    Ok(json!({"rule": rules, "move": moves}))
}

/// The instructions of `change` and of what follows from it, after which that many threads must be
/// `managed`.
fn cost_of(change: impl FnOnce() -> Result<()>, managed: usize) -> Result<f64> {
    let before = RunTimes::read()?;
    let start_ns = thread_cpu_ns();
    change()?;
    thread::sleep(SETTLING_TIME);
    // Any work that was left to a reader counts too.
    let found = managed_threads()?;
    let own_ns = thread_cpu_ns() - start_ns;
    ensure!(
        found == managed,
        "{found} threads are managed, not {managed}"
    );
    Ok((own_ns + RunTimes::read()?.since(&before)) as f64)
}
