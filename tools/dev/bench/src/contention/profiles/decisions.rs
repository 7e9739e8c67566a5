// SPDX-License-Identifier: GPL-2.0

//! What a decision costs: the policies run online in the simulator, on mixes of eight, in a guest
//! whose nanoseconds are instructions. That guest has one CPU, so the kernel's would not do.

use super::mixes::{Scale, Source, Suite, CACHES};
use super::{Variant, TOLD_THE_PEAK, VARIANTS};
use crate::figures::{print_table, row, Figures};
use crate::{options::Choice, results::ResultsFolder};
use anyhow::Result;
use corral_sim::{simulate, Catalog, Mode, Record, Setup};

pub const NAME: &str = "contention-decisions";
/// Long enough to learn, and as noisy as the testbed.
const SECONDS: u32 = 10;
const NOISE_PERCENT: f64 = 3.0;

pub fn run(results: &ResultsFolder) -> Result<()> {
    let suite = Suite::new(Source::best(), Scale::SMALL)?;
    let mut figures = Figures::default();
    let mut rows = vec![row!["variant", "mean", "longest", "decisions/s"]];
    for variant in VARIANTS.into_iter().filter(|&each| each != Variant::Stock) {
        let (records, name) = (records(&suite, variant)?, variant.name());
        let decisions: u64 = records.iter().map(|record| record.decisions).sum();
        let mean = records.iter().map(|record| record.total_ns).sum::<u64>() / decisions.max(1);
        let longest = records.iter().map(|record| record.longest_ns).max();
        let longest = longest.unwrap_or(0);
        let rate = decisions as f64 / (f64::from(SECONDS) * suite.mixes.len() as f64);
        rows.push(row![name, mean, longest, format!("{rate:.1}")]);
        figures.add_exact(format!("{name}_instructions_per_decision"), mean);
        figures.add_exact(format!("{name}_instructions_longest_decision"), longest);
    }
    print_table("Instructions for a decision (simulated online)", rows)?;
    results.save_figures(NAME, &figures, &[])
}

fn records(suite: &Suite, variant: Variant) -> Result<Vec<Record>> {
    let (catalog, peak_mbps) = (Catalog::builtin(), suite.scale.peak_mbps());
    let mut choice = catalog.choose(&variant.plugins().join("+"))?;
    for plugin in variant.plugins() {
        if TOLD_THE_PEAK.contains(plugin) {
            catalog.set(&mut choice, &format!("{plugin}.peak_mbps={peak_mbps}"))?;
        }
    }
    let setup = Setup {
        groups: CACHES as u32,
        peak_mbps: Some(peak_mbps),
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
