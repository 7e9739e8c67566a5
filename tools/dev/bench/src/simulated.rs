// SPDX-License-Identifier: GPL-2.0

//! The benchmarks that run the policies in the simulator. `tools/dev/bench/simulated` starts them.

pub mod asymmetry;
pub mod cache;

use crate::{figures::Figures, results::ResultsFolder, stats::bootstrap};
use anyhow::Result;
use serde::Serialize;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    results: ResultsFolder,
    /// Simulate fewer cases, and write no file.
    #[arg(long, conflicts_with = "results")]
    quick: bool,
    /// The folder with the measurements of the programs, and their mixes.
    data: PathBuf,
}

/// Adds the mean of `values`, one for each mix, and its interval. Returns them as a table's cell.
fn add_mean(figures: &mut Figures, name: String, values: &[f64]) -> String {
    let mean = bootstrap(values);
    figures.add_exact_with_interval(&name, mean);
    mean.to_string()
}

/// Saves raw runs in a file which says that they are simulated.
pub fn save_runs(results: &ResultsFolder, name: &str, runs: &[impl Serialize]) -> Result<()> {
    #[derive(Serialize)]
    struct File<'a, T> {
        version: u32,
        evidence: &'static str,
        runs: &'a [T],
    }

    let (version, evidence) = (1, "simulated");
    results.save_runs(
        name,
        &File {
            version,
            evidence,
            runs,
        },
    )
}
