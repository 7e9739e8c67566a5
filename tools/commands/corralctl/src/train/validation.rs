// SPDX-License-Identifier: GPL-2.0

//! Trains the model, and scores it on each program in turn as if that had not been there.

use super::{boosting::fit, pairing::Example, Program};
use anyhow::{anyhow, ensure, Context, Result};
use corral_algorithms::speedup::{Feature, Model};
use corral_io::escape::quoted;
use corral_plugins::recorder::CORE_TYPES;
use corral_stats::mean;
use serde::Serialize;
use std::{iter::zip, slice};

/// A feature is used if it was counted in this part of every program's windows.
const MIN_COUNTED: f64 = 0.9;

pub(super) struct Trained {
    /// From all the programs.
    pub(super) model: Model,
    /// For each type of core.
    pub(super) parts: [Part; 2],
}

/// How training went for one type of core.
#[derive(Serialize)]
pub(super) struct Part {
    pub(super) features: Vec<&'static str>,
    pub(super) steps: usize,
    #[serde(flatten)]
    pub(super) overall: Score,
    pub(super) programs: Vec<Score>,
}

/// How well programs that were held out were predicted. Each weighs the same.
#[derive(Serialize)]
pub(super) struct Score {
    /// There is none for all programs together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) command: Option<String>,
    pub(super) windows: usize,
    pub(super) mean_factor: f64,
    pub(super) mean_absolute_error: f64,
    /// The same, for always answering the mean factor of the other programs.
    pub(super) constant_error: f64,
    /// There is none if the factor or the prediction never varies.
    pub(super) correlation: Option<f64>,
}

struct Prediction {
    factor: f64,
    predicted: f64,
    constant: f64,
}

/// The usable features and examples of one type of core.
struct Data {
    features: Vec<Feature>,
    programs: Vec<Vec<Example>>,
}

pub(super) fn train(programs: &[Program]) -> Result<Trained> {
    let data = [Data::of(programs, 0)?, Data::of(programs, 1)?];
    let mut predictions = [Vec::new(), Vec::new()];
    for held_out in 0..programs.len() {
        let model = model(&data, Some(held_out))?;
        for (side, regression) in [&model.big, &model.small].into_iter().enumerate() {
            let others = data[side].without(Some(held_out));
            let constant = mean_of_means(&others, |example| example.factor);
            let predict = |example: &Example| {
                Some(Prediction {
                    factor: example.factor,
                    predicted: regression.predict(&example.features)?.into(),
                    constant,
                })
            };
            let own: Option<Vec<_>> = data[side].programs[held_out].iter().map(predict).collect();
            predictions[side].push(own.context("the model needs a feature that is missing")?);
        }
    }

    let model = model(&data, None)?;
    let parts = [(0, &model.big), (1, &model.small)].map(|(side, regression)| {
        let scores = zip(programs, &predictions[side])
            .map(|(program, own)| Score::of(Some(program.command.clone()), slice::from_ref(own)));
        Part {
            features: Vec::from_iter(data[side].features.iter().map(|feature| feature.name())),
            steps: regression.steps.len(),
            overall: Score::of(None, &predictions[side]),
            programs: scores.collect(),
        }
    });
    Ok(Trained { model, parts })
}

/// The model as the plugin would have it: written to a file, and read again.
fn model(data: &[Data; 2], held_out: Option<usize>) -> Result<Model> {
    let fit = |data: &Data| fit(&data.without(held_out), &data.features);
    let (big, small) = (fit(&data[0])?, fit(&data[1])?);
    let text = Model { big, small }.to_string();
    Model::parse(&text).map_err(|error| anyhow!("the model does not read back: {error}"))
}

impl Data {
    fn of(programs: &[Program], side: usize) -> Result<Self> {
        let name = CORE_TYPES[side];
        let has = |example: &Example, feature| example.features.get(feature).is_some();
        let is_counted = |&feature: &Feature| {
            programs.iter().all(|program| {
                let all = &program.examples[side];
                let counted = all.iter().filter(|example| has(example, feature)).count();
                counted as f64 >= MIN_COUNTED * all.len() as f64
            })
        };
        let features = Vec::from_iter(Feature::all().filter(is_counted));
        ensure!(
            !features.is_empty(),
            "{name} cores counted nothing but instructions; nothing was written"
        );
        let usable = |program: &Program| {
            let mut examples = program.examples[side].clone();
            examples.retain(|example| features.iter().all(|&feature| has(example, feature)));
            let command = quoted(&program.command);
            ensure!(
                !examples.is_empty(),
                "no window of {command} has every count"
            );
            Ok(examples)
        };
        let programs = programs.iter().map(usable).collect::<Result<_>>()?;
        Ok(Self { features, programs })
    }

    fn without(&self, held_out: Option<usize>) -> Vec<&[Example]> {
        let programs = self.programs.iter().enumerate();
        let others = programs.filter(|(index, _)| Some(*index) != held_out);
        others.map(|(_, examples)| examples.as_slice()).collect()
    }
}

impl Score {
    fn of(command: Option<String>, programs: &[Vec<Prediction>]) -> Self {
        let factor = mean_of_means(programs, |window| window.factor);
        let predicted = mean_of_means(programs, |window| window.predicted);
        // Pearson's correlation, with the weights that make the programs equal.
        let moment = |product: fn(f64, f64) -> f64| {
            mean_of_means(programs, |window| {
                product(window.factor - factor, window.predicted - predicted)
            })
        };
        let spreads = [moment(|x, _| x * x), moment(|_, y| y * y)].map(f64::sqrt);
        let both_vary = spreads.iter().all(|&spread| spread > 1e-6);
        let error = |answer: fn(&Prediction) -> f64| {
            mean_of_means(programs, |window| (answer(window) - window.factor).abs())
        };
        Self {
            command,
            windows: programs.iter().map(Vec::len).sum(),
            mean_factor: factor,
            mean_absolute_error: error(|window| window.predicted),
            constant_error: error(|window| window.constant),
            correlation: both_vary.then(|| moment(|x, y| x * y) / (spreads[0] * spreads[1])),
        }
    }
}

/// The mean of `figure` over the windows of `programs`, where each program weighs the same.
fn mean_of_means<T>(programs: &[impl AsRef<[T]>], figure: impl Fn(&T) -> f64) -> f64 {
    let own = |windows: &[T]| mean(&Vec::from_iter(windows.iter().map(&figure)));
    mean(&Vec::from_iter(programs.iter().map(AsRef::as_ref).map(own)))
}
