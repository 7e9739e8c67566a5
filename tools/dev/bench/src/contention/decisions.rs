// SPDX-License-Identifier: GPL-2.0

//! What a decision costs: the policies run online in the simulator, on the benchmark's mixes, in a
//! guest whose nanoseconds are instructions. That guest has one CPU, so the kernel's would not do.

use super::mixes::{Source, Suite};
use super::rig::CACHES;
use super::variant::{Variant, PEAK_MBPS, TOLD_THE_PEAK};
use crate::schedule::save;
use anyhow::Result;
use corral_sim::{simulate, Catalog, Mode, Record, Setup};
use serde_json::Map;
use std::path::PathBuf;

pub(super) const FILE: &str = "contention-decisions.json";
/// About as long as a mix, and as noisy as the testbed.
const SECONDS: u32 = 10;
const NOISE_PERCENT: f64 = 3.0;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Leave the figures in this folder, for the contention benchmark to add to its own.
    #[arg(long, value_name = "FOLDER")]
    results: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    let suite = Suite::new(Source::best())?;
    let mut figures = Map::new();
    println!("\nInstructions for a decision (simulated online)\n");
    println!(
        "{:12}{:>12}{:>12}{:>16}",
        "variant", "mean", "longest", "decisions/s"
    );
    for variant in Variant::ALL.into_iter().filter(|&it| it != Variant::Stock) {
        let (records, name) = (records(&suite, variant)?, variant.name());
        let decisions: u64 = records.iter().map(|it| it.decisions).sum();
        let mean = records.iter().map(|it| it.total_ns).sum::<u64>() / decisions.max(1);
        let longest = records.iter().map(|it| it.longest_ns).max().unwrap_or(0);
        let rate = decisions as f64 / (f64::from(SECONDS) * suite.mixes.len() as f64);
        println!("{name:12}{mean:12}{longest:12}{rate:16.1}");
        figures.insert(format!("{name}_instructions_per_decision"), mean.into());
        figures.insert(
            format!("{name}_instructions_longest_decision"),
            longest.into(),
        );
    }
    println!();
    (options.results.as_ref()).map_or(Ok(()), |folder| save(folder, FILE, &figures.into()))
}

fn records(suite: &Suite, variant: Variant) -> Result<Vec<Record>> {
    let catalog = Catalog::builtin();
    let mut choice = catalog.choose(&variant.plugins().join("+"))?;
    for plugin in variant
        .plugins()
        .iter()
        .filter(|it| TOLD_THE_PEAK.contains(it))
    {
        catalog.set(&mut choice, &format!("{plugin}.peak_mbps={PEAK_MBPS}"))?;
    }
    let setup = Setup {
        groups: CACHES as u32,
        peak_mbps: Some(PEAK_MBPS),
        mode: Mode::Online { seconds: SECONDS },
        noise_percent: NOISE_PERCENT,
        ..Setup::default()
    };
    let mut records = Vec::new();
    for mix in &suite.mixes {
        let programs = mix.iter().map(|name| suite.profiles.get(name));
        let programs = programs.collect::<Result<Vec<_>>>()?;
        records.extend(simulate(&choice, &setup, &programs)?.records);
    }
    Ok(records)
}
