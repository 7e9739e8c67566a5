// SPDX-License-Identifier: GPL-2.0

//! `make bench B=cache`. `Documentation/results/methods.rst` has the method.

#![forbid(unsafe_code)]

mod suite;
mod table;
mod variant;

use anyhow::Result;
use clap::Parser;
use corral_sim::{
    bench::{print, Results},
    profiles,
};
use std::path::PathBuf;

/// Compares the policies for caches and memory on measured profiles, by simulation.
#[derive(Parser)]
struct Arguments {
    /// Use fewer random mixes, and one draw of the noise
    #[arg(long)]
    quick: bool,
    /// Write cache.json and cache-runs.json here
    #[arg(long, value_name = "FOLDER", conflicts_with = "quick")]
    results: Option<PathBuf>,
    /// The folder with metrics.csv, mixes-large.csv and mixes-small.csv
    data: PathBuf,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let (random_mixes, draws) = if arguments.quick { (24, 1) } else { (120, 5) };
    let profiles = profiles::read(arguments.data.join("metrics.csv"))?;

    let mut results = Results::default();
    for suite in suite::all(&arguments.data, &profiles, random_mixes)? {
        let runs = suite.variants.iter().map(|it| it.run(&suite, draws));
        let runs = runs.collect::<Result<Vec<_>>>()?;
        print(&table::add(&mut results, &suite, &runs))?;
    }
    print(&format!(
        "Simulated. Means over the mixes, with 95% intervals. fair is scored by the model that it\n\
         searches; a noisy row sees each point of its curves off by up to {}%, and an online row\n\
         sees no curves and learns from modelled counters.",
        variant::NOISE_PERCENT
    ))?;

    (arguments.results).map_or(Ok(()), |folder| results.write(&folder, "cache"))
}
