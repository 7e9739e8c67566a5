// SPDX-License-Identifier: GPL-2.0

//! The simulated half of `make bench B=asymmetry`. `Documentation/results/methods.rst` has
//! the method.

#![forbid(unsafe_code)]

use anyhow::{Context, Result};
use clap::Parser;
use corral_sim::{
    bench::{print, row, Results},
    hybrid::{simulate, Outcome, Setup},
    traces::{self, Estimates},
    workloads, Catalog,
};
use serde_json::{json, Value};
use std::{iter::zip, path::PathBuf};

/// Of each type, as on the processor that the traces come from.
const CORES: u32 = 8;
const ESTIMATES: [Estimates; 3] = [Estimates::Observed, Estimates::Model, Estimates::Td];
const OTHER_COSTS_US: [u32; 4] = [0, 2000, 5000, 20_000];

/// Compares hsp with aarr on measured speedup factors, by simulation.
#[derive(Parser)]
struct Arguments {
    /// Leave out the other costs of a migration
    #[arg(long)]
    quick: bool,
    /// Write asymmetry.json and asymmetry-runs.json here
    #[arg(long, value_name = "FOLDER", conflicts_with = "quick")]
    results: Option<PathBuf>,
    /// The folder with traces.csv and mixes.csv
    data: PathBuf,
}

struct Bench {
    data: PathBuf,
    results: Results,
}

/// One policy's outcome for each mix.
struct Variant {
    name: String,
    outcomes: Vec<Outcome>,
}

impl Variant {
    fn each(&self, figure: fn(&Outcome) -> f64) -> Vec<f64> {
        self.outcomes.iter().map(figure).collect()
    }

    fn ratios(&self, baseline: &Self, figure: fn(&Outcome) -> f64) -> Vec<f64> {
        let pairs = zip(self.each(figure), baseline.each(figure));
        pairs.map(|(ours, theirs)| ours / theirs).collect()
    }
}

impl Bench {
    /// Runs `hsp` with `estimates`, or `aarr`, which needs none.
    fn run(&mut self, estimates: Option<Estimates>, migration_us: u32) -> Result<Variant> {
        let (policy, name) = match estimates {
            Some(estimates) => ("hsp", format!("hsp_{}", estimates.name())),
            None => ("aarr", "aarr".into()),
        };
        let choice = Catalog::builtin().choose(policy)?;
        let traces = traces::read(self.data.join("traces.csv"), estimates.unwrap_or_default())?;
        let setup = Setup {
            migration_us,
            ..Setup::new(CORES, CORES)
        };
        let mut outcomes = Vec::new();
        for mix in workloads::read(self.data.join("mixes.csv"), &traces)? {
            let outcome = simulate(&choice, &setup, &mix.programs);
            let outcome = outcome.with_context(|| format!("{name} on mix {}", mix.line))?;
            let programs = || outcome.programs.iter();
            self.results.keep(json!({
                "variant": name,
                "migration_us": migration_us,
                "mix": mix.line,
                "seconds": outcome.seconds,
                "programs": mix.names,
                "speedups": Value::from_iter(programs().map(|it| it.speedup)),
                "slowdowns": Value::from_iter(programs().map(|it| it.slowdown)),
                "big_shares": Value::from_iter(programs().map(|it| it.big_share)),
                "migrations": Value::from_iter(programs().map(|it| it.migrations)),
            }));
            outcomes.push(outcome);
        }
        Ok(Variant { name, outcomes })
    }

    fn comparison(&mut self) -> Result<String> {
        let cost_us = Setup::MIGRATION_US;
        let aarr = self.run(None, cost_us)?;
        let mixes = aarr.outcomes.len();
        let mut own = format!(
            "{CORES} big and {CORES} small cores, {cost_us} us a migration ({mixes} mixes)\n"
        );
        own += &row("", &["ASP", "ANTT", "swaps a second"].map(String::from));
        own += &self.own_figures(&aarr);
        let mut against = "Against aarr\n".to_owned();
        against += &row("", &["ratio of ASP", "cut in ANTT"].map(String::from));
        for estimates in ESTIMATES {
            let hsp = self.run(Some(estimates), cost_us)?;
            own += &self.own_figures(&hsp);
            let (name, antt) = (&hsp.name, hsp.ratios(&aarr, |it| it.metrics.antt));
            let cuts = Vec::from_iter(antt.iter().map(|ratio| 1.0 - ratio));
            let cells = [
                (self.results).figure(format!("{name}_vs_aarr"), &hsp.ratios(&aarr, |it| it.asp)),
                (self.results).figure(format!("{name}_antt_cut"), &cuts),
            ];
            against += &row(name, &cells);
        }
        Ok(format!("{own}\n{against}"))
    }

    fn own_figures(&mut self, variant: &Variant) -> String {
        let swaps = |it: &Outcome| it.migrations() as f64 / 2.0 / it.seconds;
        let name = &variant.name;
        let cells = [
            ("asp", variant.each(|it| it.asp)),
            ("antt", variant.each(|it| it.metrics.antt)),
            ("swaps_per_second", variant.each(swaps)),
        ];
        let cells = cells.map(|(it, values)| self.results.figure(format!("{name}_{it}"), &values));
        row(name, &cells)
    }

    fn sensitivity(&mut self) -> Result<String> {
        let mut table = "Ratio of ASP to aarr's, with other costs of a migration\n".to_owned();
        table += &row("", &ESTIMATES.map(|it| format!("hsp_{}", it.name())));
        for cost_us in OTHER_COSTS_US {
            let (aarr, mut cells) = (self.run(None, cost_us)?, Vec::new());
            for estimates in ESTIMATES {
                let hsp = self.run(Some(estimates), cost_us)?;
                let name = format!("{}_vs_aarr_at_{cost_us}us", hsp.name);
                cells.push(self.results.figure(name, &hsp.ratios(&aarr, |it| it.asp)));
            }
            table += &row(&format!("{cost_us} us"), &cells);
        }
        Ok(table)
    }
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let mut bench = Bench {
        data: arguments.data,
        results: Results::default(),
    };
    print(&bench.comparison()?)?;
    if !arguments.quick {
        print(&bench.sensitivity()?)?;
    }
    print(
        "Simulated. Means over the mixes, with 95% intervals. hsp is told the previous window's\n\
         measured factor, the counter model's estimate or Thread Director's, on either type of core.",
    )?;
    (arguments.results).map_or(Ok(()), |folder| bench.results.write(&folder, "asymmetry"))
}
