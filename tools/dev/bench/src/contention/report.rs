// SPDX-License-Identifier: GPL-2.0

//! The figures, their tables and the JSON files.

use super::mixes::Source;
use super::variant::Variant;
use super::{Results, Trial};
use corral_stats::{flat_object, mean, Ratio, Verdict};
use serde_json::{json, Map, Value};
use std::collections::{BTreeMap, BTreeSet};

/// One variant against stock Linux.
struct Comparison {
    /// The share of stock's unfairness that is left.
    unfairness: Ratio,
    stp: Ratio,
}

impl Results {
    fn of(&self, variant: Variant) -> impl Iterator<Item = &Trial> {
        self.trials.iter().filter(move |it| it.variant == variant)
    }

    fn mixes(&self) -> BTreeSet<usize> {
        self.trials.iter().map(|it| it.mix).collect()
    }

    /// Over one mix or over all. Within a repeat the mean is arithmetic, as the thesis's is.
    fn compare(&self, variant: Variant, mix: Option<usize>) -> Option<Comparison> {
        let mut repeats = BTreeMap::<usize, [Vec<f64>; 2]>::new();
        for trial in self
            .of(variant)
            .filter(|it| mix.is_none_or(|mix| mix == it.mix))
        {
            let mut stock = self.of(Variant::Stock);
            let stock = stock.find(|it| (it.mix, it.repeat) == (trial.mix, trial.repeat))?;
            let [unfairness, stp] = repeats.entry(trial.repeat).or_default();
            unfairness.push(trial.metrics().unfairness / stock.metrics().unfairness);
            stp.push(trial.metrics().stp / stock.metrics().stp);
        }
        let ratio =
            |which: usize| Ratio::of(&Vec::from_iter(repeats.values().map(|it| mean(&it[which]))));
        (variant != Variant::Stock && !repeats.is_empty()).then(|| Comparison {
            unfairness: ratio(0),
            stp: ratio(1),
        })
    }
}

/// The means of some trials.
struct Summary {
    unfairness: f64,
    stp: f64,
    migrations_per_second: f64,
    cpu_share: f64,
    waiting: f64,
}

impl Summary {
    fn of<'a>(trials: impl Iterator<Item = &'a Trial>) -> Option<Self> {
        let trials: Vec<_> = trials.collect();
        let over =
            |figure: fn(&Trial) -> f64| mean(&Vec::from_iter(trials.iter().map(|it| figure(it))));
        let programs = || trials.iter().flat_map(|it| &it.outcome.programs);
        (!trials.is_empty()).then(|| Self {
            unfairness: over(|it| it.metrics().unfairness),
            stp: over(|it| it.metrics().stp),
            migrations_per_second: over(|it| it.outcome.migrations as f64 / it.outcome.seconds),
            cpu_share: mean(&Vec::from_iter(programs().map(|it| it.cpu_share))),
            waiting: mean(&Vec::from_iter(programs().map(|it| it.waiting))),
        })
    }
}

pub(super) fn print(results: &Results) {
    println!("\nMeans over the repeats (modelled)\n");
    println!("mix  variant     unfairness    STP  migrations/s  CPU share  waiting");
    for mix in results.mixes().into_iter().map(Some).chain([None]) {
        let label = mix.map_or("all".into(), |mix| (mix + 1).to_string());
        for variant in Variant::ALL {
            let trials = results
                .of(variant)
                .filter(|it| mix.is_none_or(|mix| mix == it.mix));
            let Some(it) = Summary::of(trials) else {
                continue;
            };
            println!(
                "{label:5}{:12}{:10.3}{:7.3}{:14.2}{:11.3}{:8.1}%",
                variant.name(),
                it.unfairness,
                it.stp,
                it.migrations_per_second,
                it.cpu_share,
                it.waiting * 100.0
            );
        }
    }

    let compared = Variant::ALL.map(|it| Some((it.name(), results.compare(it, None)?)));
    if compared.iter().any(Option::is_some) {
        println!("\nAgainst stock Linux, with 95% intervals (modelled)\n");
    }
    for (name, Comparison { unfairness, stp }) in compared.into_iter().flatten() {
        let line = |figure: &str, shown: Ratio, verdict: Verdict, better: Verdict| {
            let verdict = match verdict {
                Verdict::Undecided => "undecided",
                _ if verdict == better => "better",
                _ => "worse",
            };
            println!("{:28}{shown:25} {verdict}", format!("{name}_{figure}"));
        };
        line(
            "unfairness_cut",
            unfairness.cut(),
            unfairness.verdict(),
            Verdict::Below,
        );
        line("stp_vs_stock", stp, stp.verdict(), Verdict::Above);
    }
    println!("\nThe profiles are {}.", results.source.description());
}

/// A flat object of names and numbers.
pub(super) fn figures(results: &Results) -> Map<String, Value> {
    let exact = |value| Ratio {
        value,
        interval: None,
    };
    let is_measured = u8::from(results.source == Source::Measured);
    let mut figures = vec![("measured_profiles".into(), exact(is_measured.into()))];
    for variant in Variant::ALL {
        let name = variant.name();
        if let Some(it) = Summary::of(results.of(variant)) {
            for (figure, value) in [
                ("unfairness", it.unfairness),
                ("stp", it.stp),
                ("migrations_per_second", it.migrations_per_second),
            ] {
                figures.push((format!("{name}_{figure}"), exact(value)));
            }
        }
        for mix in results.mixes().into_iter().map(Some).chain([None]) {
            let Some(it) = results.compare(variant, mix) else {
                continue;
            };
            let name = mix.map_or(name.clone(), |mix| format!("mix{}_{name}", mix + 1));
            figures.push((format!("{name}_unfairness_cut"), it.unfairness.cut()));
            figures.push((format!("{name}_stp_vs_stock"), it.stp));
        }
    }
    flat_object(figures)
}

/// Every run that counted.
pub(super) fn raw_runs(results: &Results) -> Value {
    let trials = results.trials.iter().map(|trial| {
        let programs = trial
            .names
            .iter()
            .zip(&trial.outcome.programs)
            .map(|(name, it)| {
                let place = trial.outcome.places.get(&it.pid);
                let mut object = it.json(name);
                object["last_cache"] = json!(place.map(|(cache, _)| cache));
                object["last_mask"] = json!(place.map(|(_, mask)| format!("{mask:x}")));
                object
            });
        json!({
            "mix": trial.mix + 1,
            "variant": trial.variant.name(),
            "repeat": trial.repeat,
            "wall_s": trial.outcome.seconds,
            "migrations": trial.outcome.migrations,
            "programs": Value::from_iter(programs),
        })
    });
    json!({
        "profiles": results.source.file(),
        "alone_s": results.alone,
        "mixes": Value::from_iter(trials),
    })
}

#[cfg(test)]
mod tests {
    use super::super::rig::Outcome;
    use super::*;

    #[test]
    fn a_variant_is_compared_with_stock_in_its_own_mix_and_repeat() {
        let trial = |(repeat, mix, variant, worst): (usize, usize, Variant, f64)| Trial {
            repeat,
            mix,
            variant,
            names: Vec::new(),
            slowdowns: vec![1.0, worst],
            outcome: Outcome {
                programs: Vec::new(),
                seconds: 10.0,
                migrations: 5,
                places: BTreeMap::new(),
            },
        };
        let trials = [
            (0, 0, Variant::Stock, 2.0),
            (0, 0, Variant::Dc, 1.0),
            (0, 1, Variant::Dc, 4.0),
            (0, 1, Variant::Stock, 4.0),
            (1, 0, Variant::Dc, 2.0),
            (1, 0, Variant::Stock, 4.0),
            (1, 1, Variant::Stock, 1.0),
            (1, 1, Variant::Dc, 1.0),
        ];
        let figures = figures(&Results {
            source: Source::Synthetic,
            alone: BTreeMap::new(),
            trials: trials.map(trial).into(),
        });
        assert_eq!(figures["dc_unfairness_cut"], 0.25);
        assert_eq!(figures["mix1_dc_unfairness_cut"], 0.5);
        assert_eq!(figures["mix2_dc_stp_vs_stock"], 1.0);
        assert_eq!(figures["dc_migrations_per_second"], 0.5);
        assert!(!figures.contains_key("fair_unfairness_cut"));
    }
}
