// SPDX-License-Identifier: GPL-2.0

//! Loading a file of speedup factors.

use crate::sysfs;
use anyhow::{ensure, Context, Result};
use corral_io::{escape::printable_path, print};
use corral_sim::traces::{self, Estimates, Window};
use std::ops::RangeInclusive;
use std::path::PathBuf;

/// The factor of each class in the module's table.
const CLASS_FACTORS: [f64; 4] = [65. / 39., 77. / 39., 102. / 39., 51. / 39.];
/// The module's limits. They are checked here too, so that no trace is loaded in part.
const FACTORS: RangeInclusive<f64> = 0.0625..=16.;
const MAX_WINDOWS: usize = 65_536;

#[derive(clap::Args)]
pub struct Options {
    /// A CSV file with the columns bench, window, sf_observed and sf_thread_director.
    file: PathBuf,
    /// The instructions of each window.
    #[arg(long, short, default_value_t = 500_000_000)]
    #[arg(value_parser = clap::value_parser!(u64).range(1_000_000..=1_000_000_000_000_000))]
    window: u64,
}

fn nearest_class(factor: f64) -> usize {
    let distance = |class: &usize| (CLASS_FACTORS[*class] - factor).abs();
    let classes = 0..CLASS_FACTORS.len();
    let nearest = classes.min_by(|one, other| distance(one).total_cmp(&distance(other)));
    nearest.unwrap_or(0)
}

pub fn define(options: &Options) -> Result<()> {
    let traces = traces::read(&options.file, Estimates::Td)?;
    let failed = |name: &str| format!("{}: cannot load {name:?}", printable_path(&options.file));
    for (name, trace) in traces.iter() {
        let fits = trace.iter().all(|row| FACTORS.contains(&row.factor));
        ensure!(
            fits && trace.len() <= MAX_WINDOWS,
            "{}: the limits are {MAX_WINDOWS} windows, with factors of {} to {}",
            failed(name),
            FACTORS.start(),
            FACTORS.end()
        );
    }
    for (name, trace) in traces.iter() {
        let classified = |window: &Window| (window.factor, nearest_class(window.estimate));
        let windows = Vec::from_iter(trace.iter().map(classified));
        sysfs::define_trace(name, options.window, &windows).with_context(|| failed(name))?;
    }
    print(format!("loaded {} traces", traces.iter().len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_factor_gets_the_nearest_class() {
        let factors = [1.666, 1.974, 2.62, 1.31, 1.8, 1.85, 0.5, 9.];
        assert_eq!(factors.map(nearest_class), [0, 1, 2, 3, 0, 1, 3, 2]);
    }
}
