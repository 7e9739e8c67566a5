// SPDX-License-Identifier: GPL-2.0

//! The demo: one pair of programs, first on a static split and then under the plugin.

mod chart;
pub mod fairness;
mod sampler;

use crate::elastic::pairs::{self, Class, Pair};
use crate::elastic::results::{gain, throughput, OPENMP, RIGID};
use crate::elastic::variant::{Cgroups, Variant};
use crate::job::Job;
use crate::mix::{self, Summary, FULL_RUNS};
use crate::outputs::Outputs;
use crate::plugin::{self, Echo, Plugin};
use crate::{elastic, inputs};
use anyhow::{ensure, Result};
use std::{fs, thread};

/// Work for each throttled CPU, which makes a run last about 5 s.
const TEXT_BYTES: usize = 700 << 10;
const PRIME_LIMIT: u64 = 200_000_000_000;

/// Identical mixes differ by about this much, so a smaller change means nothing.
const NOISE: f64 = 0.05;

#[derive(clap::Args)]
pub struct Options {
    /// How many times faster the CPUs are than those of even8; scales the work.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=20))]
    speed: u8,
}

pub fn run(options: &Options) -> Result<()> {
    let cpus = thread::available_parallelism()?.get();
    ensure!(cpus >= 2, "the demo needs two CPUs at least");
    plugin::ensure_absent()?;
    let scale = cpus * usize::from(options.speed);
    let pair = Pair {
        class: Class::Phased,
        rigid: pairs::backup("data.txt", cpus / 2),
        openmp: pairs::primecount(PRIME_LIMIT * scale as u64),
    };
    println!("\nTwo unmodified Debian workloads share {cpus} CPUs. A backup compresses with");
    println!(
        "{} of them, then verifies with one. primecount uses OpenMP.",
        cpus / 2
    );
    println!("Each restarts until both have run {FULL_RUNS} times. Warming up...");

    let cgroups = Cgroups::new()?;
    inputs::enter_scratch_folder()?;
    fs::write("data.txt", inputs::text(TEXT_BYTES * scale))?;
    let mut outputs = Outputs::new()?;
    mix::run(
        &Variant::Static.jobs(&pair, &cgroups, cpus),
        1,
        &mut outputs,
    )?;

    println!("\n== Without Corral: half of the CPUs each\n");
    let jobs = Variant::Static.jobs(&pair, &cgroups, cpus);
    let spinning = show_mix(&jobs, cpus, &mut outputs)?;

    println!("== The same, but idle OpenMP threads sleep at once, as they will under Corral\n");
    let jobs = Variant::StaticPassive.jobs(&pair, &cgroups, cpus);
    let passive = show_mix(&jobs, cpus, &mut outputs)?;
    let (without, policy) = if gain(&spinning, &passive) > 1.0 {
        (passive, "second")
    } else {
        (spinning, "first")
    };
    println!("The {policy} of the two did better, so it is the baseline.");

    println!("\n== With Corral: the plugin lends idle CPUs, and takes them back\n");
    let plugin = Plugin::load("elastic", Echo::On)?;
    elastic::attach(&plugin, &cgroups)?;
    let jobs = Variant::Elastic.jobs(&pair, &cgroups, cpus);
    let with = show_mix(&jobs, cpus, &mut outputs)?;
    plugin.ensure_running()?;
    plugin.unload()?;

    println!("\n== Result (measured): mean time of a run, and CPUs in use\n");
    println!("{:14}{:21}{:21}speedup", "", "without", "with Corral");
    let speedups = [RIGID, OPENMP].map(|job| without[job].wall / with[job].wall);
    for job in [RIGID, OPENMP] {
        let [without, with] = [without[job], with[job]]
            .map(|summary| format!("{:.2} s, {:.1} CPUs", summary.wall, summary.cpu_share));
        let name = jobs[job].program.name;
        println!("  {name:12}{without:21}{with:21}{:.2}", speedups[job]);
    }
    let by_time = throughput(speedups);
    let by_share =
        throughput([RIGID, OPENMP].map(|job| with[job].cpu_share / without[job].cpu_share));
    println!(
        "\nThroughput over the static split: {by_time:.2} by time, {by_share:.2} by CPUs in use."
    );
    println!("{}", conclusion(by_time, by_share));
    if cpus < 4 {
        println!("On {cpus} CPUs the backup has only one, so it leaves none idle to lend.");
    }
    println!("The outputs were identical. This is one trial; `make bench B=elastic` has many.");
    Ok(())
}

fn show_mix(jobs: &[Job<'_>; 2], cpus: usize, outputs: &mut Outputs) -> Result<[Summary; 2]> {
    for job in jobs {
        println!("guest# {}", command_line(job));
    }
    let cgroups = jobs.each_ref().map(|job| job.cgroup);
    let (runs, samples) = sampler::during(cgroups, || mix::run(jobs, FULL_RUNS, outputs))?;
    let runs = runs?;
    print!("\n{}", chart::draw(&samples, cpus));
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

/// Times change with the load on the host, and CPUs in use need not do useful work,
/// so this claims only as much as both show.
fn conclusion(by_time: f64, by_share: f64) -> String {
    let gain = by_time.min(by_share) - 1.0;
    let loss = 1.0 - by_time.max(by_share);
    if gain > NOISE {
        format!(
            "The plugin got {:.0}% more out of the machine.",
            gain * 100.0
        )
    } else if loss > NOISE {
        format!(
            "The plugin brought no gain, but a loss of {:.0}%.",
            loss * 100.0
        )
    } else {
        "This trial shows no difference beyond the noise.".into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_conclusion_claims_only_a_clear_gain() {
        assert!(conclusion(1.4, 1.3).contains("30% more"));
        assert!(conclusion(1.02, 1.02).contains("no difference"));
        assert!(conclusion(0.8, 0.7).contains("loss of 20%"));
    }

    #[test]
    fn a_host_that_became_faster_is_no_gain() {
        assert!(conclusion(2.1, 1.01).contains("no difference"));
    }
}
