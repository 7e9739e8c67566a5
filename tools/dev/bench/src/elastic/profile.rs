// SPDX-License-Identifier: GPL-2.0

//! Runs each program alone, to show that it is what its label says.

use super::pairs::{Programs, Workload};
use super::variant::{Cgroups, Variant};
use super::CPUS;
use crate::job::Job;
use crate::mix::{self, Summary};
use crate::outputs::Outputs;
use anyhow::Result;

pub fn print(workloads: &[Workload], programs: &Programs, cgroups: &Cgroups) -> Result<()> {
    let pairs = Vec::from_iter(workloads.iter().map(|&workload| programs.pair(workload)));
    let mut outputs = Outputs::new()?;
    println!("Each program alone (measured)\n");
    println!("program     class   CPUs  seconds  CPU share");
    let mut alone = |job: Job<'_>, class: &str| -> Result<()> {
        let name = job.program.name;
        job.warm_up()?;
        let cpus = job.cpus.as_ref().map_or(CPUS, ExactSizeIterator::len);
        let Summary {
            wall, cpu_share, ..
        } = Summary::of(&mix::run(&[job], 1, &mut outputs)?[0]);
        println!("{name:11} {class:7} {cpus:4} {wall:8.3} {cpu_share:10.2}");
        Ok(())
    };
    for pair in &pairs {
        let [rigid, _] = Variant::Static.jobs(pair, cgroups, CPUS);
        alone(rigid, pair.class.name())?;
    }
    for (index, pair) in pairs.iter().enumerate() {
        if pairs[..index]
            .iter()
            .all(|seen| seen.borrower != pair.borrower)
        {
            for variant in [Variant::Static, Variant::Oversubscribed] {
                let [_, borrower] = variant.jobs(pair, cgroups, CPUS);
                alone(borrower, "borrows")?;
            }
        }
    }
    Ok(())
}
