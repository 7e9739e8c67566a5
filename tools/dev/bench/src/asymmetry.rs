// SPDX-License-Identifier: GPL-2.0

//! The guest's half of the asymmetry benchmark: does `hsp` beat `aarr` with its own estimators?

mod machine;

use crate::figures::Figures;
use crate::testbed::{LoadRuns, NumberedMix};
use crate::trials::{self, interleave};
use anyhow::{Context, Result};
use clap::ValueEnum;
use corral_sim::{traces, workloads};
use corral_stats::{mean, mean_of, metrics::aggregate_speedup};
use machine::Machine;
use serde::Serialize;

const TRACES: &str = "../shared/data/sf/traces.csv";
const MIXES: &str = "../shared/data/sf/mixes.csv";
const ORDER_SEED: u64 = 5;

/// The first lines of [`MIXES`].
type Mix = NumberedMix<4>;
pub type Options = crate::options::Options<Mix, Variant>;
type Trial = trials::Trial<Mix, Variant, Outcome>;
type Trials = trials::Trials<Mix, Variant, Outcome>;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Variant {
    Aarr,
    Sample,
    Td,
    /// The estimator `model`, trained on the testbed.
    Trained,
}

impl Variant {
    /// How the names of its figures begin.
    fn prefix(self) -> &'static str {
        match self {
            Self::Aarr => "aarr",
            Self::Sample => "hsp_sample",
            Self::Td => "hsp_td_modelled",
            Self::Trained => "hsp_trained",
        }
    }

    /// That of `hsp`.
    fn estimator(self) -> Option<&'static str> {
        match self {
            Self::Aarr => None,
            Self::Sample => Some("sample"),
            Self::Td => Some("td"),
            Self::Trained => Some("model"),
        }
    }
}

#[derive(Default, Serialize)]
struct Outcome {
    asp: f64,
    moves_per_second: f64,
    programs: Vec<LoadRuns>,
}

impl trials::Outcome for Outcome {}

#[derive(Serialize)]
struct Runs {
    small_core_s: f64,
    #[serde(flatten)]
    trials: Trials,
}

pub fn run(options @ Options { results, .. }: &Options) -> Result<()> {
    let traces = traces::read(TRACES, traces::Estimates::Td)?;
    let mixes = workloads::read(MIXES, &traces)?;
    let machine = Machine::new(TRACES, &options.settings)?;
    let names = Vec::from_iter(traces.iter().map(|(name, _)| name));
    if options.variants().contains(&Variant::Trained) {
        machine.train(&names)?;
        println!("A model trained on the testbed shows that the pipeline works, not that it is");
        println!("accurate on silicon.");
    }
    let small_core_s = machine.on_a_small_core(&names)?;
    println!("a run takes {small_core_s:.3} s on a small core");

    let chosen = options.workloads_or(Mix::value_variants(), &[NumberedMix(0)]);
    let cases = interleave(options.repeats(), &chosen, &options.variants());
    let mut trials = Trials::new(cases.len());
    let measured = trials.run(&cases, |(repeat, mix, variant)| {
        let names = &mixes.get(mix.0).context("too few mixes")?.names;
        let names = mix.start_order(names, ORDER_SEED, repeat);
        let (programs, moves_per_second) = machine.run(variant, &names)?;
        let speedup = |runs: &LoadRuns| small_core_s / mean(&runs.runs_s);
        Ok(Outcome {
            asp: aggregate_speedup(programs.iter().map(speedup)),
            moves_per_second,
            programs,
        })
    });
    let runs = Runs {
        small_core_s,
        trials,
    };
    results
        .save_runs("asymmetry-modelled", &runs)
        .and(measured)?;
    let figures = figures(&runs.trials);
    figures.print("Modelled in the guest, with 95% intervals over the repeats")?;
    // The simulated half has saved its figures under the same name.
    results.save_figures("asymmetry", &figures, &["asymmetry"])
}

fn figures(trials: &Trials) -> Figures {
    let mut figures = Figures::default();
    for &variant in Variant::value_variants() {
        let mut add = |suffix: &str, value: &dyn Fn(&Trial) -> Option<f64>| {
            let figure = trials.mean_over_mixes(Mix::value_variants(), variant, value);
            figures.add(format!("{}_{suffix}", variant.prefix()), figure);
        };
        if variant != Variant::Aarr {
            add("vs_aarr", &|trial| {
                Some(trial.outcome.asp / trials.counterpart(trial, Variant::Aarr)?.asp)
            });
        }
        add("guest_asp", &|trial| Some(trial.outcome.asp));
        add("guest_moves_per_second", &|trial| {
            Some(trial.outcome.moves_per_second)
        });
        add("guest_cpu_share", &|trial| {
            let programs = trial.outcome.programs.iter();
            Some(mean_of(programs.map(|runs| runs.cpu_share)))
        });
    }
    figures
}

#[test]
fn a_variant_is_compared_with_aarr_in_its_own_mix_and_repeat() {
    let rows = [
        (0, Variant::Aarr, 2.0),
        (1, Variant::Sample, 4.0),
        (0, Variant::Sample, 4.0),
        (1, Variant::Aarr, 4.0),
        (0, Variant::Sample, 9.0),
        (0, Variant::Aarr, 6.0),
    ];
    let rows = rows.map(|(mix, variant, asp)| (NumberedMix(mix), variant, asp));
    let trials = Trials::with(rows, |asp| Outcome {
        asp,
        ..Outcome::default()
    });
    let figures = figures(&trials).json();
    assert_eq!(figures["hsp_sample_vs_aarr"], 1.5);
    assert!(!figures.contains_key("aarr_vs_aarr"));
    assert!(!figures.contains_key("hsp_trained_vs_aarr"));
}
