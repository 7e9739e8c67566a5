// SPDX-License-Identifier: GPL-2.0

//! Work that takes a stated time on one CPU of this machine.

use corral_steal::prelude::*;
use std::time::{Duration, Instant};
use std::{arch::asm, hint::black_box, thread};

/// The length of a task, and the longest time between two task boundaries.
pub const TASK_MS: f64 = 0.5;
const CALIBRATION: Duration = Duration::from_millis(500);

/// What a CPU does in one step of work.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Step {
    Arithmetic,
    /// 100 `nop` instructions, for which a lockstep CPU is charged and the host does nothing.
    /// With `pause`, `elastic` would take the work for spinning and shorten its time slice.
    Nops,
}

impl Step {
    fn repeat(self, count: u64) {
        match self {
            Self::Arithmetic => {
                let mut state = black_box(1u64);
                for _ in 0..count {
                    state = (state ^ (state >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
                }
                black_box(state);
            }
            Self::Nops => {
                for _ in 0..count {
                    // SAFETY: `nop` has no effect.
                    unsafe { asm!(".rept 100", "nop", ".endr", options(nomem, nostack)) };
                }
            }
        }
    }
}

/// How fast a CPU of this machine works.
#[derive(Clone, Copy, clap::Args)]
pub struct Speed {
    pub step: Step,
    pub steps_per_ms: f64,
}

impl Speed {
    /// Measures with all CPUs busy, as they are later, since real cores slow each other.
    pub fn measure(step: Step, cpus: usize) -> Self {
        const BATCH: u64 = 100_000;
        let steps_per_ms = || {
            let (start, mut steps) = (Instant::now(), 0);
            while start.elapsed() < CALIBRATION {
                step.repeat(BATCH);
                steps += BATCH;
            }
            steps as f64 / (start.elapsed().as_secs_f64() * 1e3)
        };
        let each: Vec<f64> = thread::scope(|scope| {
            let threads = Vec::from_iter((0..cpus).map(|_| scope.spawn(steps_per_ms)));
            threads
                .into_iter()
                .flat_map(|thread| thread.join())
                .collect()
        });
        // The median leaves out threads that shared a CPU until Linux spread them.
        let steps_per_ms = crate::stats::percentile(&each, 50);
        Self { step, steps_per_ms }
    }

    fn serial(self, ms: f64) {
        let tasks = (ms / TASK_MS).ceil();
        let steps = (self.steps_per_ms * ms / tasks).round() as u64;
        for _ in 0..tasks as usize {
            self.step.repeat(steps);
            corral_steal::boundary();
        }
    }

    /// `ms` in all, in `strands` that can run side by side.
    pub fn strands(self, ms: f64, strands: usize) {
        let each = |_| self.serial(ms / strands as f64);
        (0..strands).into_par_iter().with_max_len(1).for_each(each);
    }

    /// `ms` in all, as a parallel loop.
    pub fn parallel(self, ms: f64) {
        self.tasks(ms, TASK_MS);
    }

    /// `ms` in all, as a parallel loop whose tasks take up to `task_ms`.
    pub fn tasks(self, ms: f64, task_ms: f64) {
        self.strands(ms, (ms / task_ms).ceil() as usize);
    }
}
