// SPDX-License-Identifier: GPL-2.0

//! The figures, their table and the raw runs.

use super::{Trial, Variant};
use clap::ValueEnum;
use corral_stats::{flat_object, mean, Ratio};
use serde_json::{json, Map, Value};
use std::collections::BTreeMap;

/// The mean of `figure` over the mixes of each repeat, and then over the repeats.
fn over_repeats(
    trials: &[Trial],
    variant: Variant,
    figure: impl Fn(&Trial) -> Option<f64>,
) -> Option<Ratio> {
    let mut repeats = BTreeMap::<usize, Vec<f64>>::new();
    for trial in trials.iter().filter(|it| it.variant == variant) {
        repeats
            .entry(trial.repeat)
            .or_default()
            .push(figure(trial)?);
    }
    let means = Vec::from_iter(repeats.values().map(|it| mean(it)));
    (!means.is_empty()).then(|| Ratio::of(&means))
}

fn named_figures(trials: &[Trial]) -> Vec<(String, Ratio)> {
    let against_aarr = |trial: &Trial| {
        let mut aarr = trials.iter().filter(|it| it.variant == Variant::Aarr);
        let aarr = aarr.find(|it| (it.mix, it.repeat) == (trial.mix, trial.repeat))?;
        (trial.variant != Variant::Aarr).then(|| trial.asp / aarr.asp)
    };
    let cpu_share = |trial: &Trial| {
        let shares = trial.programs.iter().map(|(_, it)| it.cpu_share);
        Some(mean(&Vec::from_iter(shares)))
    };
    let mut figures = Vec::new();
    for &variant in Variant::value_variants() {
        let mut add = |suffix: &str, figure: &dyn Fn(&Trial) -> Option<f64>| {
            let name = format!("{}_{suffix}", variant.name());
            figures.extend(over_repeats(trials, variant, figure).map(|it| (name, it)));
        };
        add("vs_aarr", &against_aarr);
        add("guest_asp", &|it| Some(it.asp));
        add("guest_moves_per_second", &|it| Some(it.moves_per_second));
        add("guest_cpu_share", &cpu_share);
    }
    figures
}

pub(super) fn print(trials: &[Trial]) {
    println!("\nModelled in the guest, with 95% intervals over the repeats\n");
    for (name, figure) in named_figures(trials) {
        println!("  {name:42}{figure}");
    }
    if trials.iter().any(|it| it.variant == Variant::Trained) {
        println!("\nA model trained on the testbed shows that the pipeline works, not that it is");
        println!("accurate on silicon.");
    }
}

pub(super) fn figures(trials: &[Trial]) -> Map<String, Value> {
    flat_object(named_figures(trials))
}

pub(super) fn raw_runs(trials: &[Trial], small_seconds: f64) -> Value {
    let trials = trials.iter().map(|trial| {
        let programs = trial.programs.iter().map(|(name, runs)| runs.json(name));
        json!({
            "mix": trial.mix + 1,
            "variant": trial.variant.name(),
            "repeat": trial.repeat,
            "asp": trial.asp,
            "moves_per_second": trial.moves_per_second,
            "programs": Value::from_iter(programs),
        })
    });
    json!({"small_core_s": small_seconds, "mixes": Value::from_iter(trials)})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variant_is_compared_with_aarr_in_its_own_mix_and_repeat() {
        let trial = |(repeat, mix, variant, asp)| Trial {
            repeat,
            mix,
            variant,
            programs: Vec::new(),
            asp,
            moves_per_second: 1.0,
        };
        let trials = [
            (0, 0, Variant::Aarr, 2.0),
            (0, 1, Variant::Sample, 4.0),
            (0, 0, Variant::Sample, 4.0),
            (0, 1, Variant::Aarr, 4.0),
            (1, 0, Variant::Sample, 9.0),
            (1, 0, Variant::Aarr, 6.0),
        ];
        let figures = figures(&trials.map(trial));
        assert_eq!(figures["hsp_sample_vs_aarr"], 1.5);
        assert!(!figures.contains_key("aarr_vs_aarr"));
        assert!(!figures.contains_key("hsp_trained_vs_aarr"));
    }
}
