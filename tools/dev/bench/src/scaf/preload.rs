// SPDX-License-Identifier: GPL-2.0

//! What a program pays for being managed when it is alone. Under `--icount`, time is instructions.

use super::mixes::{programs, REAL_PROGRAMS};
use crate::inputs::{self, Sizes};
use crate::job::{Job, CORRALCTL_RUN, PASSIVE};
use crate::stats::{highest, quotients, ratio_of};
use crate::{figures::Figures, mix::Runner, programs::find, results::ResultsFolder, system};
use anyhow::Result;
use corral_harness::cgroup::Cgroup;

pub const NAME: &str = "scaf-preload";
const REPEATS: usize = 3;
/// Gives the shortest programs about 300 million instructions, so that starting is a small part.
const SIZE_FACTOR: u64 = 4;

pub fn run(results: &ResultsFolder) -> Result<()> {
    system::ensure_stock()?;
    inputs::enter_scratch_folder()?;
    let cgroup = Cgroup::new("program")?;
    // Otherwise the first run without Corral would pay for filling the page cache.
    let small = programs(Sizes::new(0, 1))?;
    for name in REAL_PROGRAMS {
        let mut job = Job::new(find(&small, name), &cgroup);
        job.environment = &[PASSIVE];
        job.warm_up()?;
    }
    let repeats = (0..REPEATS).map(|repeat| overheads(repeat, &cgroup));
    let repeats = repeats.collect::<Result<Vec<_>>>()?;

    let mut figures = Figures::default();
    for (index, name) in REAL_PROGRAMS.iter().enumerate() {
        let samples = repeats.iter().map(|overheads| overheads[index]);
        figures.add(format!("{name}_preload_overhead"), ratio_of(samples));
    }
    let worst = highest(figures.ratios.iter().map(|&(_, ratio)| ratio));
    figures.add("preload_overhead", worst);
    figures.print("Instructions of a managed program over those without Corral (measured)")?;
    results.save_figures(NAME, &figures, &[])
}

/// For each of Debian's programs, its instructions when managed over those without Corral.
fn overheads(repeat: usize, cgroup: &Cgroup) -> Result<Vec<f64>> {
    let programs = programs(Sizes::new(repeat, SIZE_FACTOR))?;
    let (mut runner, threads) = (Runner::default(), system::cpus()?);
    let mut instructions = |launcher| -> Result<Vec<f64>> {
        let run = |name| {
            let job = Job {
                launcher,
                // Otherwise the baseline would be charged for spinning.
                environment: &[PASSIVE],
                omp_threads: Some(threads),
                ..Job::new(find(&programs, name), cgroup)
            };
            Ok(runner.in_turn(&[job])?.seconds(0))
        };
        REAL_PROGRAMS.into_iter().map(run).collect()
    };

    let bare = instructions(&[])?;
    let plugin = super::load_plugin(&[("split".into(), "scaf".into())], cgroup)?;
    let managed = instructions(CORRALCTL_RUN)?;
    plugin.ensure_running()?;
    plugin.unload()?;
    Ok(quotients(&managed, &bare))
}
