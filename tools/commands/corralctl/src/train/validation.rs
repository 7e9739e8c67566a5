// SPDX-License-Identifier: GPL-2.0

//! Trains the model, and scores it on each program in turn as if that had not been there.

use super::{fit::fit, pairing::Example, Program};
use anyhow::{anyhow, ensure, Context, Result};
use corral_algorithms::speedup::{Feature, Model};
use corral_io::escape::quoted;
use corral_plugins::recorder::CORE_TYPES;
use corral_stats::metrics::mean;

/// A feature is used if it was counted in this part of every program's windows.
const MIN_COUNTED: f64 = 0.9;

pub(super) struct Trained {
    /// From all the programs.
    pub(super) model: Model,
    /// For each type of core.
    pub(super) parts: [Part; 2],
}

/// How training went for one type of core.
pub(super) struct Part {
    pub(super) features: Vec<Feature>,
    pub(super) steps: usize,
    pub(super) overall: Score,
    pub(super) by_program: Vec<Score>,
}

/// How well programs that were held out were predicted. Each weighs the same.
pub(super) struct Score {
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
            let constant = mean(others.iter().map(|it| mean(it.iter().map(|it| it.factor))));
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
    let parts = [(0, &model.big), (1, &model.small)].map(|(side, regression)| Part {
        features: data[side].features.clone(),
        steps: regression.steps.len(),
        overall: Score::of(&predictions[side]),
        by_program: predictions[side].chunks(1).map(Score::of).collect(),
    });
    Ok(Trained { model, parts })
}

/// The model as the plugin would have it: written to a file, and read again.
fn model(data: &[Data; 2], held_out: Option<usize>) -> Result<Model> {
    let [big, small] = data
        .each_ref()
        .map(|it| fit(&it.without(held_out), &it.features));
    let (big, small) = (big?, small?);
    let text = Model { big, small }.to_string();
    Model::parse(&text).map_err(|error| anyhow!("the model does not read back: {error}"))
}

impl Data {
    fn of(programs: &[Program], side: usize) -> Result<Self> {
        let name = CORE_TYPES[side];
        let has = |example: &Example, feature| example.features.get(feature).is_some();
        let is_counted = |&feature: &Feature| {
            programs.iter().map(|it| &it.examples[side]).all(|all| {
                let counted = all.iter().filter(|it| has(it, feature)).count();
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
            examples.retain(|example| features.iter().all(|&it| has(example, it)));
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
        others.map(|(_, it)| it.as_slice()).collect()
    }
}

impl Score {
    fn of(programs: &[Vec<Prediction>]) -> Self {
        let average = |figure: &dyn Fn(&Prediction) -> f64| {
            mean(programs.iter().map(|it| mean(it.iter().map(figure))))
        };
        let (factor, predicted) = (average(&|it| it.factor), average(&|it| it.predicted));
        let covariance = average(&|it| (it.factor - factor) * (it.predicted - predicted));
        let spreads = [
            average(&|it| (it.factor - factor).powi(2)).sqrt(),
            average(&|it| (it.predicted - predicted).powi(2)).sqrt(),
        ];
        let both_vary = spreads.iter().all(|&it| it > 1e-6);
        Self {
            windows: programs.iter().map(Vec::len).sum(),
            mean_factor: factor,
            mean_absolute_error: average(&|it| (it.predicted - it.factor).abs()),
            constant_error: average(&|it| (it.constant - it.factor).abs()),
            correlation: both_vary.then(|| covariance / (spreads[0] * spreads[1])),
        }
    }
}
