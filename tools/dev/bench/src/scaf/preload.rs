// SPDX-License-Identifier: GPL-2.0

//! What a program pays for being managed when it is alone. Under `--icount`, time is instructions.

use super::mixes::{Kind, Programs, LAUNCHER};
use crate::cgroup::Cgroup;
use crate::inputs::{self, Sizes};
use crate::job::{Job, PASSIVE};
use crate::mix::{self, Summary};
use crate::outputs::Outputs;
use crate::plugin;
use crate::schedule::save;
use anyhow::Result;
use corral_stats::{flat_object, Ratio};
use std::path::{self, PathBuf};
use std::thread;

pub const FILE: &str = "scaf-preload.json";
const REPEATS: usize = 3;
/// Gives the shortest programs about 300 million instructions, so that starting is a small part.
const SIZE_FACTOR: u64 = 4;

#[derive(clap::Args)]
pub struct Options {
    /// Write the figures into this folder.
    #[arg(long, value_name = "FOLDER")]
    results: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    plugin::ensure_absent()?;
    let folder = options.results.as_ref().map(path::absolute).transpose()?;
    inputs::enter_scratch_folder()?;
    let cgroup = Cgroup::new("program")?;
    // Otherwise the first run without Corral would pay for filling the page cache.
    let small = Programs::new(Sizes::new(0, 1))?;
    for kind in Kind::REAL {
        let job = Job {
            environment: &[PASSIVE],
            ..Job::new(small.get(kind), &cgroup)
        };
        job.warm_up()?;
    }
    let repeats = (0..REPEATS).map(|repeat| overheads(repeat, &cgroup));
    let repeats = repeats.collect::<Result<Vec<_>>>()?;

    let mut figures = Vec::new();
    for (index, kind) in Kind::REAL.iter().enumerate() {
        let samples = Vec::from_iter(repeats.iter().map(|overheads| overheads[index]));
        figures.push((
            format!("{}_preload_overhead", kind.name()),
            Ratio::of(&samples),
        ));
    }
    let ratios = figures.iter().map(|&(_, ratio)| ratio);
    let worst = ratios.max_by(|a, b| a.value.total_cmp(&b.value));
    figures.extend(worst.map(|ratio| ("preload_overhead".into(), ratio)));
    println!("Instructions of a managed program over those without Corral (measured)\n");
    for (name, ratio) in &figures {
        println!("{name:32}{ratio}");
    }
    folder.map_or(Ok(()), |folder| {
        save(&folder, FILE, &flat_object(figures).into())
    })
}

/// For each of Debian's programs, its instructions when managed over those without Corral.
fn overheads(repeat: usize, cgroup: &Cgroup) -> Result<Vec<f64>> {
    let programs = Programs::new(Sizes::new(repeat, SIZE_FACTOR))?;
    let (mut outputs, threads) = (Outputs::new()?, thread::available_parallelism()?.get());
    let mut instructions = |launcher| -> Result<Vec<f64>> {
        let run = |kind| {
            let job = Job {
                launcher,
                // Otherwise the baseline would be charged for spinning.
                environment: &[PASSIVE],
                omp_threads: Some(threads),
                ..Job::new(programs.get(kind), cgroup)
            };
            Ok(Summary::of(&mix::run(&[job], 1, &mut outputs)?[0]).wall)
        };
        Kind::REAL.into_iter().map(run).collect()
    };

    let bare = instructions(&[])?;
    let plugin = super::load_plugin(&[("split".into(), "scaf".into())], cgroup)?;
    let managed = instructions(LAUNCHER)?;
    plugin.ensure_running()?;
    plugin.unload()?;
    Ok(Vec::from_iter(
        managed
            .iter()
            .zip(bare)
            .map(|(managed, bare)| managed / bare),
    ))
}
