// SPDX-License-Identifier: GPL-2.0

//! The demo: one pair of programs, first on a static split and then under the plugin.

mod chart;
pub mod fairness;
mod sampler;

use crate::elastic::pairs::{self, Class, Pair};
use crate::elastic::results::{gain, OPENMP, RIGID};
use crate::elastic::variant::{Cgroups, Variant};
use crate::job::{Job, Program};
use crate::mix::{self, Summary, FULL_RUNS};
use crate::outputs::Outputs;
use crate::plugin::{self, Echo, Plugin};
use crate::{elastic, inputs};
use anyhow::Result;

const CPUS: usize = 8;
/// These make a run last under two seconds on `even8`.
const ROWS: u32 = 40_000;
const PRIME_LIMIT: u64 = 1_300_000_000_000;
const BACKUP: &str = "sqlite3 shop.db .dump >dump.sql && pigz -cn -p 4 dump.sql";

pub fn run() -> Result<()> {
    plugin::ensure_absent()?;
    let pair = Pair {
        class: Class::Phased,
        rigid: Program::script("backup", BACKUP),
        openmp: pairs::primecount(PRIME_LIMIT),
    };
    println!("\nTwo unmodified Debian workloads share {CPUS} CPUs. A backup dumps a database with");
    println!("one of them, then compresses the dump with four. primecount uses OpenMP.");
    println!("Each restarts until both have run {FULL_RUNS} times.");

    let cgroups = Cgroups::new()?;
    inputs::enter_scratch_folder()?;
    make_database()?;
    let mut outputs = Outputs::new()?;
    let mut show = |variant: Variant| show_mix(&variant.jobs(&pair, &cgroups, CPUS), &mut outputs);

    println!("\n== Without Corral: half of the CPUs each\n");
    let spinning = show(Variant::Static)?;

    println!("== The same, but idle OpenMP threads sleep at once, as they will under Corral\n");
    let passive = show(Variant::StaticPassive)?;
    let (without, policy) = if gain(&spinning, &passive) > 1.0 {
        (passive, "second")
    } else {
        (spinning, "first")
    };
    println!("The {policy} of the two did better, so it is the baseline.");

    println!("\n== With Corral: the plugin lends idle CPUs, and takes them back\n");
    let plugin = Plugin::load("elastic", Echo::On)?;
    elastic::attach(&plugin, &cgroups)?;
    let with = show(Variant::Elastic)?;
    plugin.ensure_running()?;
    plugin.unload()?;

    println!("\n== Result (measured): mean time of a run, and CPUs in use\n");
    println!("{:14}{:21}{:21}speedup", "", "without", "with Corral");
    for (job, program) in [(RIGID, &pair.rigid), (OPENMP, &pair.openmp)] {
        let speedup = without[job].wall / with[job].wall;
        let [without, with] = [without[job], with[job]]
            .map(|summary| format!("{:.2} s, {:.1} CPUs", summary.wall, summary.cpu_share));
        println!("  {:12}{without:21}{with:21}{speedup:.2}", program.name);
    }
    let throughput = gain(&without, &with);
    println!("\nThroughput over the static split, the mean of the speedups: {throughput:.2}.");
    println!("{}", verdict("throughput", throughput));
    println!("The outputs were identical. `make bench B=elastic` has more pairs and baselines.");
    Ok(())
}

fn make_database() -> Result<()> {
    let columns = "value AS id, value * 7919 % 10007 AS customer, hex(value * value) AS item";
    let table = format!("CREATE TABLE orders AS SELECT {columns} FROM generate_series(1, {ROWS})");
    Echo::Off.run(&["sqlite3", "shop.db", &table])
}

fn show_mix(jobs: &[Job<'_>; 2], outputs: &mut Outputs) -> Result<[Summary; 2]> {
    for job in jobs {
        println!("guest# {}", command_line(job));
    }
    let cgroups = jobs.each_ref().map(|job| job.cgroup);
    let (runs, samples) = sampler::during(cgroups, || mix::run(jobs, FULL_RUNS, outputs))?;
    let runs = runs?;
    print!("\n{}", chart::draw(&samples, CPUS));
    println!(
        "         {} {}   {} {}   {} both   {} idle\n",
        chart::RIGID,
        jobs[RIGID].program.name,
        chart::OPENMP,
        jobs[OPENMP].program.name,
        chart::BOTH,
        chart::IDLE
    );
    Ok([RIGID, OPENMP].map(|job| Summary::of(&runs[job])))
}

/// The shell command that starts a job in the same way.
fn command_line(job: &Job<'_>) -> String {
    let mut words = Vec::new();
    for (variable, value) in job.environment {
        words.push(format!("{variable}={value}"));
    }
    if let Some(threads) = job.omp_threads {
        words.push(format!("OMP_NUM_THREADS={threads}"));
    }
    if let Some(cpus) = &job.cpus {
        words.push(format!("taskset -c {}-{}", cpus.start, cpus.end - 1));
    }
    words.extend(job.launcher.iter().map(|word| word.to_string()));
    for word in &job.program.command {
        let quote = if word.contains(' ') { "'" } else { "" };
        words.push(format!("{quote}{word}{quote}"));
    }
    format!("{} &  # in cgroup {}", words.join(" "), job.cgroup.path())
}

/// Says what the plugin did to a figure, from its ratio with the plugin to without.
fn verdict(figure: &str, ratio: f64) -> String {
    let percent = ((ratio - 1.0) * 100.0).round();
    if percent > 0.0 {
        format!("The plugin raised the {figure} by {percent}%.")
    } else if percent < 0.0 {
        format!("The plugin cut the {figure} by {}%.", -percent)
    } else {
        format!("The plugin did not change the {figure}.")
    }
}

#[cfg(test)]
mod tests {
    use super::verdict;

    #[test]
    fn the_verdict_follows_the_ratio() {
        assert_eq!(verdict("x", 1.3), "The plugin raised the x by 30%.");
        assert_eq!(verdict("x", 0.8), "The plugin cut the x by 20%.");
        assert_eq!(verdict("x", 1.004), "The plugin did not change the x.");
    }
}
