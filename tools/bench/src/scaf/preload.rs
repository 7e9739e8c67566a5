// SPDX-License-Identifier: GPL-2.0

//! What a program pays for being managed when it is alone. Under `--icount`, time is instructions.

use super::mixes::{self, LAUNCHER};
use crate::cgroup::Cgroup;
use crate::job::{Job, Program, PASSIVE};
use crate::mix::{self, Summary};
use crate::outputs::Outputs;
use crate::plugin;
use crate::schedule::save;
use crate::stats::{flat_object, Ratio};
use anyhow::Result;
use std::path::{self, PathBuf};
use std::thread;

pub const FILE: &str = "scaf-preload.json";
const REPEATS: usize = 3;

#[derive(clap::Args)]
pub struct Options {
    /// Write the figures into this folder.
    #[arg(long, value_name = "FOLDER")]
    results: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    plugin::ensure_absent()?;
    let folder = options.results.as_ref().map(path::absolute).transpose()?;
    crate::inputs::enter_scratch_folder()?;
    mixes::make_inputs()?;
    let (programs, cgroup) = (mixes::real_programs(), Cgroup::new("program")?);
    let (mut outputs, threads) = (Outputs::new()?, thread::available_parallelism()?.get());
    let mut instructions = |program: &Program, launcher| -> Result<f64> {
        let job = Job {
            launcher,
            // Otherwise the baseline would be charged for spinning.
            environment: &[PASSIVE],
            omp_threads: Some(threads),
            ..Job::new(program, &cgroup)
        };
        Ok(Summary::of(&mix::run(&[job], 1, &mut outputs)?[0]).wall)
    };

    let mut samples = vec![Vec::new(); programs.len()];
    for _ in 0..REPEATS {
        let bare = programs.iter().map(|program| instructions(program, &[]));
        let bare = bare.collect::<Result<Vec<_>>>()?;
        let plugin = super::load_plugin(&[("split".into(), "scaf".into())], &cgroup)?;
        for ((program, bare), samples) in programs.iter().zip(bare).zip(&mut samples) {
            samples.push(instructions(program, LAUNCHER)? / bare);
        }
        plugin.ensure_running()?;
        plugin.unload()?;
    }

    let name = |program: &Program| format!("{}_preload_overhead", program.name);
    let ratios = samples.iter().map(|it| Ratio::of(it));
    let worst = ratios.clone().max_by(|a, b| a.value.total_cmp(&b.value));
    let mut figures = Vec::from_iter(worst.map(|it| ("preload_overhead".to_string(), it)));
    figures.extend(programs.iter().map(name).zip(ratios));
    println!("Instructions of a managed program over those without Corral (measured)\n");
    for (name, ratio) in &figures {
        println!("{name:32}{ratio}");
    }
    folder.map_or(Ok(()), |it| save(&it, FILE, &flat_object(figures).into()))
}
