// SPDX-License-Identifier: GPL-2.0

//! How well a trained beacon foretells its loop's time, on the host's own CPUs.

use super::kernels::{self, path};
use crate::{figures::Figures, results::ResultsFolder, system};
use anyhow::{ensure, Result};
use corral_stats::{mean, Ratio};
use std::{fs, process::Command};

pub const NAME: &str = "beacon-timing";
const REPEATS: usize = 5;
/// Each kernel's largest input in training, unless this host needs a larger one.
pub(super) const KERNELS: [kernels::Input; 12] = [
    ("gemm", 600),
    ("syrk", 600),
    ("trmm", 700),
    ("lu", 800),
    ("cholesky", 800),
    ("trisolv", 7000),
    ("atax", 5000),
    ("jacobi", 1200),
    ("floyd", 500),
    ("fir", 4000),
    ("transpose", 3000),
    ("triad", 5000),
];
/// Parts of that size, in percent. One input that is held out lies beyond all of training.
const TRAINED: [u32; 3] = [50, 75, 100];
const HELD_OUT: [u32; 2] = [88, 125];
/// No beacon fires for a forecast below 10 ms, and a forecast may be well short.
const MIN_LOOP_NS: f64 = 20e6;

/// Enlarges an input until its smaller held-out part takes long enough on this host.
fn long_enough((kernel, mut size): kernels::Input) -> Result<kernels::Input> {
    loop {
        let runs = kernels::run("training", (kernel, size * HELD_OUT[0] / 100), 3)?;
        ensure!(!runs.is_empty(), "{kernel} logged no loop");
        if runs.iter().all(|run| run.actual_ns >= MIN_LOOP_NS) {
            return Ok((kernel, size));
        }
        size += size / 10;
    }
}

fn train(inputs: &[kernels::Input]) -> Result<()> {
    let mut log = String::new();
    for &(kernel, size) in inputs {
        for percent in TRAINED {
            let runs = kernels::run("training", (kernel, size * percent / 100), 3)?;
            log.extend(runs.into_iter().map(|run| run.line));
        }
    }
    let (times, model) = (path("times"), path("model"));
    fs::write(&times, log)?;
    system::output(Command::new("corralctl").args(["fit", &times, "--output", &model]))?;
    let model = format!("--corral-model={model}");
    kernels::build("trained", &["corral-cc", &model])
}

fn accuracy((kernel, size): kernels::Input) -> Result<f64> {
    let mut accuracies = Vec::new();
    for percent in HELD_OUT {
        let runs = kernels::run("trained", (kernel, size * percent / 100), 3)?;
        ensure!(
            !runs.is_empty(),
            "{kernel} is too brief on this machine to fire a beacon"
        );
        for run in runs {
            accuracies.push(1.0 - (run.predicted_ns - run.actual_ns).abs() / run.actual_ns);
        }
    }
    Ok(mean(&accuracies))
}

/// Also leaves the builds `plain` and `trained`, which the part `overhead` compares.
pub fn run(results: &ResultsFolder) -> Result<()> {
    kernels::build_untrained()?;
    let inputs = KERNELS.into_iter().map(long_enough);
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let mut repeats = Vec::new();
    for _ in 0..results.repeats(REPEATS) {
        train(&inputs)?;
        let accuracies = inputs.iter().copied().map(accuracy);
        repeats.push(accuracies.collect::<Result<Vec<_>>>()?);
    }
    let over_repeats = |value: &dyn Fn(&[f64]) -> f64| {
        Ratio::arithmetic(&Vec::from_iter(repeats.iter().map(|repeat| value(repeat))))
    };
    let mut figures = Figures::default();
    figures.add("timing_accuracy", over_repeats(&mean));
    for (index, (kernel, _)) in KERNELS.iter().enumerate() {
        let accuracy = over_repeats(&|accuracies| accuracies[index]);
        figures.add(format!("{kernel}_timing_accuracy"), accuracy);
    }
    figures.print("On inputs held out of training (measured, with 95% intervals)")?;
    results.save_figures(NAME, &figures, &[])
}
