// SPDX-License-Identifier: GPL-2.0

//! The lists of jobs.

use super::dense::{self, Timings, LARGE_BYTES, SMALL_BYTES};
use crate::options::Choice;
use clap::ValueEnum;

/// How many there are of each size.
const JOBS: usize = 48;
/// The time of a small job over that of a large one.
const SMALL_TIME: f64 = 0.5;
/// A seed changes each job's input by up to this part.
const SPREAD: f64 = 0.1;

/// The first twelve have one kernel each, with the large jobs first.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Batch {
    Gemm,
    Matmul,
    Symm,
    Syr2k,
    Trmm,
    Cholesky,
    Lu,
    Gramschmidt,
    Covariance,
    Jacobi,
    Fdtd,
    Seidel,
    /// All kernels, in random order.
    Mixed,
    /// The same with only the small jobs.
    Light,
}

pub struct Job {
    kernel: String,
    bytes: u32,
    times: u32,
    pub is_large: bool,
    /// About how long it takes on the idle machine.
    pub alone_s: f64,
}

impl Job {
    pub fn command(&self, has_beacons: bool) -> String {
        let build = if has_beacons { "trained" } else { "plain" };
        dense::command(build, &self.kernel, self.bytes, self.times)
    }
}

impl Batch {
    pub fn of_one_kernel() -> &'static [Self] {
        &Self::value_variants()[..Self::Mixed as usize]
    }

    pub fn kernels(self) -> Vec<String> {
        match self {
            Self::Mixed | Self::Light => {
                Vec::from_iter(Self::of_one_kernel().iter().map(|one| one.name()))
            }
            one => vec![one.name()],
        }
    }

    /// The same for all variants of a repeat.
    pub fn jobs(self, timings: &Timings, repeat: usize) -> Vec<Job> {
        let (kernels, mut rng) = (self.kernels(), fastrand::Rng::with_seed(repeat as u64));
        let large = if self == Self::Light { 0 } else { JOBS };
        let job = |index: usize| {
            let (kernel, is_large) = (kernels[index % kernels.len()].clone(), index < large);
            let (timing, factor) = (timings.of(&kernel), 1.0 + SPREAD * (2.0 * rng.f64() - 1.0));
            let alone_s = timing.large_s * factor * if is_large { 1.0 } else { SMALL_TIME };
            let (bytes, times) = match is_large {
                true => ((f64::from(LARGE_BYTES) * factor) as u32, 1),
                false => (SMALL_BYTES, timing.small_times(alone_s)),
            };
            Job {
                kernel,
                bytes,
                times,
                is_large,
                alone_s,
            }
        };
        let mut jobs = Vec::from_iter((0..2 * JOBS).map(job));
        if kernels.len() > 1 {
            rng.shuffle(&mut jobs);
        }
        jobs
    }
}
