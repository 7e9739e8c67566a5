// SPDX-License-Identifier: GPL-2.0

//! The simulated half of the asymmetry benchmark: `hsp` against `aarr` on traces of speedup factors.

use super::{add_mean, save_runs, Options};
use crate::figures::{print_table, row, Figures};
use crate::stats::quotients;
use anyhow::{Context, Result};
use corral_sim::hybrid::{simulate, Outcome, Setup};
use corral_sim::traces::{self, Estimates};
use corral_sim::{workloads, Catalog};
use std::path::Path;

/// Of each type, as on the processor that the traces come from.
const CORES: u32 = 8;
const ESTIMATES: [Estimates; 3] = [Estimates::Observed, Estimates::Model, Estimates::Td];
const OTHER_COSTS_US: [u32; 4] = [0, 2000, 5000, 20_000];

/// Its lists have an entry for each program.
#[derive(serde::Serialize)]
struct Run {
    variant: String,
    migration_us: u32,
    mix: usize,
    seconds: f64,
    programs: Vec<String>,
    speedups: Vec<f64>,
    slowdowns: Vec<f64>,
    big_shares: Vec<f64>,
    migrations: Vec<u64>,
}

/// One policy's values for each mix.
struct Variant {
    name: String,
    asp: Vec<f64>,
    antt: Vec<f64>,
    swaps_per_second: Vec<f64>,
}

/// Runs `hsp` with `estimates`, or `aarr`, which needs none, and adds to the raw `runs`.
fn run_variant(
    data: &Path,
    estimates: Option<Estimates>,
    migration_us: u32,
    runs: &mut Vec<Run>,
) -> Result<Variant> {
    let (policy, name) = match estimates {
        Some(estimates) => ("hsp", format!("hsp_{}", estimates.name())),
        None => ("aarr", "aarr".into()),
    };
    let choice = Catalog::builtin().choose(policy)?;
    let traces = traces::read(data.join("traces.csv"), estimates.unwrap_or_default())?;
    let setup = Setup {
        migration_us,
        ..Setup::new(CORES, CORES)
    };
    let mut outcomes = Vec::new();
    for mix in workloads::read(data.join("mixes.csv"), &traces)? {
        let outcome = simulate(&choice, &setup, &mix.programs);
        let outcome = outcome.with_context(|| format!("{name} on mix {}", mix.line))?;
        let programs = || outcome.programs.iter();
        runs.push(Run {
            variant: name.clone(),
            migration_us,
            mix: mix.line,
            seconds: outcome.seconds,
            programs: mix.names,
            speedups: programs().map(|program| program.speedup).collect(),
            slowdowns: programs().map(|program| program.slowdown).collect(),
            big_shares: programs().map(|program| program.big_share).collect(),
            migrations: programs().map(|program| program.migrations).collect(),
        });
        outcomes.push(outcome);
    }
    let each = |value: fn(&Outcome) -> f64| outcomes.iter().map(value).collect();
    Ok(Variant {
        name,
        asp: each(|outcome| outcome.asp),
        antt: each(|outcome| outcome.metrics.antt),
        swaps_per_second: each(|outcome| outcome.migrations as f64 / 2.0 / outcome.seconds),
    })
}

pub fn run(options: &Options) -> Result<()> {
    let (mut figures, mut runs) = (Figures::default(), Vec::new());
    let mut run_all = |cost_us| {
        let all = [None].into_iter().chain(ESTIMATES.map(Some));
        all.map(|estimates| run_variant(&options.data, estimates, cost_us, &mut runs))
            .collect::<Result<Vec<_>>>()
    };
    let mut add = |variant: &Variant, figure: &str, values: &[f64]| {
        add_mean(&mut figures, format!("{}_{figure}", variant.name), values)
    };

    let cost_us = Setup::MIGRATION_US;
    let variants = run_all(cost_us)?;
    let mut rows = vec![row!["", "ASP", "ANTT", "swaps a second"]];
    for variant in &variants {
        let asp = add(variant, "asp", &variant.asp);
        let antt = add(variant, "antt", &variant.antt);
        let swaps = add(variant, "swaps_per_second", &variant.swaps_per_second);
        rows.push(row![variant.name, asp, antt, swaps]);
    }
    let (aarr, mixes) = (&variants[0], variants[0].asp.len());
    let title = format!("{CORES} big and {CORES} small cores, {cost_us} us a migration");
    print_table(&format!("{title} ({mixes} mixes)"), rows)?;

    let mut rows = vec![row!["", "ratio of ASP", "cut in ANTT"]];
    for hsp in &variants[1..] {
        let asp = add(hsp, "vs_aarr", &quotients(&hsp.asp, &aarr.asp));
        let left = quotients(&hsp.antt, &aarr.antt);
        let cuts = Vec::from_iter(left.iter().map(|left| 1.0 - left));
        rows.push(row![hsp.name, asp, add(hsp, "antt_cut", &cuts)]);
    }
    print_table("Against aarr", rows)?;

    if !options.quick {
        let mut rows = vec![row![
            "",
            variants[1].name,
            variants[2].name,
            variants[3].name
        ]];
        for cost_us in OTHER_COSTS_US {
            let (variants, name) = (run_all(cost_us)?, format!("vs_aarr_at_{cost_us}us"));
            let mut row = vec![format!("{cost_us} us")];
            for hsp in &variants[1..] {
                row.push(add(hsp, &name, &quotients(&hsp.asp, &variants[0].asp)));
            }
            rows.push(row);
        }
        let title = "Ratio of ASP to aarr's, with other costs of a migration";
        print_table(title, rows)?;
    }
    corral_io::print(
        "\nSimulated. Means over the mixes, with 95% intervals. hsp is told the previous window's\n\
         measured factor, the counter model's estimate or Thread Director's, on either type of core.",
    )?;
    save_runs(&options.results, "asymmetry", &runs)?;
    options.results.save_figures("asymmetry", &figures, &[])
}
