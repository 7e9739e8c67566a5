// SPDX-License-Identifier: GPL-2.0

//! How well a trained beacon foretells its loop's time, on the host's CPUs and on emulated caches.

use super::kernels::{self, path};
use crate::{figures::Figures, results::ResultsFolder, stats::lowest, system};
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
/// The same on `cache1`, whose cache has 352 KiB. The data that a kernel comes back to is about twice
/// that. A kernel that comes back to little is as large as it must be for its beacon to fire.
const EMULATED_KERNELS: [kernels::Input; 12] = [
    ("gemm", 300),
    ("syrk", 300),
    ("trmm", 300),
    ("lu", 300),
    ("cholesky", 420),
    ("trisolv", 1500),
    ("atax", 1000),
    ("jacobi", 210),
    ("floyd", 300),
    ("fir", 600),
    ("transpose", 560),
    ("triad", 720),
];
/// Parts of that size, in percent. A matrix of the smallest has a seventieth of the bytes.
const TRAINED: [u32; 5] = [12, 25, 50, 75, 100];
/// `kernels.c` takes no smaller one.
const MIN_SIZE: u32 = 32;
/// No beacon fires for a forecast below 10 ms, and a forecast may be well short.
const MIN_LOOP_NS: f64 = 20e6;

/// Where the kernels run. One input that is held out lies beyond all of training.
struct Machine {
    /// The name of the trained build.
    build: &'static str,
    held_out: &'static [u32],
    runs: u32,
}

const HOST: Machine = Machine {
    build: "trained",
    held_out: &[88, 125],
    runs: 3,
};
/// At 62% the data still fits in the cache. Times repeat there, so one run is enough.
const EMULATED: Machine = Machine {
    build: EMULATED_BUILD,
    held_out: &[62, 88, 125],
    runs: 1,
};
pub(super) const EMULATED_BUILD: &str = "emulated";

/// The steps on emulated caches. The compiler runs on the host, where it is far faster.
#[derive(Clone, Copy, clap::ValueEnum)]
enum Step {
    /// In a guest of cache1, after beacon-timing.
    Train,
    /// On the host.
    Build,
    /// In that guest again.
    Test,
}

#[derive(clap::Args)]
pub struct Emulated {
    step: Step,

    #[command(flatten)]
    results: ResultsFolder,
}

/// Enlarges an input until its smaller held-out part takes long enough on this host.
fn long_enough((kernel, mut size): kernels::Input) -> Result<kernels::Input> {
    loop {
        let runs = kernels::run("training", (kernel, size * HOST.held_out[0] / 100), 3)?;
        ensure!(!runs.is_empty(), "{kernel} logged no loop");
        if runs.iter().all(|run| run.actual_ns >= MIN_LOOP_NS) {
            return Ok((kernel, size));
        }
        size += size / 10;
    }
}

impl Machine {
    fn log(&self) -> String {
        path(&format!("{}.log", self.build))
    }

    fn train(&self, inputs: &[kernels::Input]) -> Result<()> {
        let mut log = String::new();
        for &(kernel, size) in inputs {
            for percent in TRAINED {
                let input = (kernel, (size * percent / 100).max(MIN_SIZE));
                let runs = kernels::run("training", input, self.runs)?;
                log.extend(runs.into_iter().map(|run| run.line));
            }
        }
        Ok(fs::write(self.log(), log)?)
    }

    fn build(&self) -> Result<()> {
        let model = path(&format!("{}.model", self.build));
        system::output(Command::new("corralctl").args(["fit", &self.log(), "--output", &model]))?;
        kernels::build(
            self.build,
            &["corral-cc", &format!("--corral-model={model}")],
        )
    }

    fn accuracy(&self, (kernel, size): kernels::Input) -> Result<f64> {
        let mut accuracies = Vec::new();
        for percent in self.held_out {
            let runs = kernels::run(self.build, (kernel, size * percent / 100), self.runs)?;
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

    fn test(&self, inputs: &[kernels::Input]) -> Result<Vec<f64>> {
        inputs.iter().map(|&input| self.accuracy(input)).collect()
    }
}

/// Each of `repeats` has the accuracy of each of `inputs`.
fn figures(prefix: &str, inputs: &[kernels::Input], repeats: &[Vec<f64>]) -> Figures {
    let over_repeats = |value: &dyn Fn(&[f64]) -> f64| {
        Ratio::arithmetic(&Vec::from_iter(repeats.iter().map(|repeat| value(repeat))))
    };
    let each = (0..inputs.len()).map(|index| over_repeats(&|accuracies| accuracies[index]));
    let mut figures = Figures::default();
    figures.add(format!("{prefix}timing_accuracy"), over_repeats(&mean));
    figures.add(
        format!("{prefix}worst_timing_accuracy"),
        lowest(each.clone()),
    );
    for ((kernel, _), accuracy) in inputs.iter().zip(each) {
        figures.add(format!("{prefix}{kernel}_timing_accuracy"), accuracy);
    }
    figures
}

/// Also leaves the builds `plain`, `training` and `trained`, which the later parts use.
pub fn run(results: &ResultsFolder) -> Result<()> {
    kernels::build_untrained()?;
    let inputs = KERNELS.into_iter().map(long_enough);
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let mut repeats = Vec::new();
    for _ in 0..results.repeats(REPEATS) {
        HOST.train(&inputs)?;
        HOST.build()?;
        repeats.push(HOST.test(&inputs)?);
    }
    let figures = figures("", &inputs, &repeats);
    figures.print("On inputs held out of training (measured, with 95% intervals)")?;
    results.save_figures(NAME, &figures, &[])
}

pub fn run_emulated(Emulated { step, results }: &Emulated) -> Result<()> {
    let inputs = &EMULATED_KERNELS;
    match step {
        Step::Train => EMULATED.train(inputs),
        Step::Build => EMULATED.build(),
        Step::Test => {
            let figures = figures("modelled_", inputs, &[EMULATED.test(inputs)?]);
            figures.print("On inputs held out of training, with emulated caches (modelled)")?;
            results.save_figures(NAME, &figures, &[NAME])
        }
    }
}
