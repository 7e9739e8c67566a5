// SPDX-License-Identifier: GPL-2.0

//! What one more rule and one cgroup move cost, beside 1,000 rules and processes.

use super::apps::{application_ids, SyntheticApps};
use super::probe::{Probe, RunTimes};
use crate::figures::{print_table, row, Figures};
use crate::overhead::thread_cpu_ns;
use crate::plugin::{self, Plugin};
use anyhow::{ensure, Result};
use corral_control::sysfs;
use corral_stats::mean;
use std::{collections::BTreeMap, fs, thread, time::Duration};

const RULES: usize = 1_000;
const REPEATS: usize = 10;
const PLUGIN: Plugin = Plugin { name: "elastic" };
/// So that only the decisions which a change causes are counted.
const LONG_PERIOD_MS: u32 = 60_000;
/// Several times as long as Corral puts off any work.
const SETTLING_TIME: Duration = Duration::from_millis(500);

/// Prints its table, adds its `figures`, and returns the raw runs.
pub fn run(figures: &mut Figures) -> Result<BTreeMap<&'static str, Vec<f64>>> {
    let apps = SyntheticApps::new()?;
    apps.add("processes", RULES + REPEATS, &["1"])?;
    let attach = |number| Ok(sysfs::write("attach", apps.path(number))?);
    (0..RULES).try_for_each(attach)?;
    PLUGIN.set("period_ms", LONG_PERIOD_MS)?;
    Probe::activate(&PLUGIN)?;
    thread::sleep(SETTLING_TIME * 4);

    let (mut rules, mut moves) = (Vec::new(), Vec::new());
    for number in RULES..RULES + REPEATS {
        rules.push(cost_of(|| attach(number), number + 1)?);
    }
    for number in 0..REPEATS {
        let (pid, target) = (apps.process(number)?, apps.procs_file(RULES + number));
        moves.push(cost_of(|| Ok(fs::write(target, pid)?), RULES + REPEATS)?);
    }
    let left = application_ids()?.len();
    ensure!(
        left == RULES,
        "the moves left {left} applications, not {RULES}"
    );
    PLUGIN.ensure_running()?;
    plugin::deactivate_all()?;
    PLUGIN.set("period_ms", super::PERIOD_MS)?;
    for number in 0..RULES + REPEATS {
        sysfs::write("detach", apps.path(number))?;
    }

    let runs = [("rule", rules), ("move", moves)];
    let mut rows = vec![row!["change", "mean", "largest"]];
    for (name, costs) in &runs {
        let largest = costs.iter().copied().fold(0.0, f64::max);
        rows.push(row![name, mean(costs).round(), largest]);
        figures.add_exact(format!("{name}_instructions"), mean(costs));
    }
    let title = format!("Instructions for a change, with {RULES} rules and processes");
    print_table(&title, rows)?;
    Ok(runs.into())
}

/// The instructions of `change` and of what follows from it, after which that many threads must be
/// `managed`.
fn cost_of(change: impl FnOnce() -> Result<()>, managed: usize) -> Result<f64> {
    let before = RunTimes::read()?;
    let start_ns = thread_cpu_ns();
    change()?;
    thread::sleep(SETTLING_TIME);
    // Any work that was left to a reader counts too.
    let found: usize = sysfs::read("managed")?;
    let own_ns = thread_cpu_ns() - start_ns;
    ensure!(
        found == managed,
        "{found} threads are managed, not {managed}"
    );
    Ok((own_ns + RunTimes::read()?.since(&before)) as f64)
}
