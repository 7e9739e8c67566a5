// SPDX-License-Identifier: GPL-2.0

//! The programs and their inputs.

use super::variant::{Variant, CPUS};
use crate::inputs::{self, Sizes};
use crate::programs::{sqlite, Program};
use crate::{job::Job, options::Choice};
use anyhow::Result;
use corral_harness::cgroup::Cgroup;
use std::fs;

/// The iterations of an `even` loop. Its program then takes about a second at best.
const ROWS: usize = 2400;

/// Those of the loops in a mix, which then take about as long as a sequential program of `mix`
/// on a small CPU.
const MIX_ROWS: usize = 1200;

/// The inputs of `mix`, each of which takes about 0.4 s on a big CPU.
const BZIP2_BYTES: usize = 300 << 10;
const SQLITE_ROWS: usize = 40_000;
const LONG_FACTOR: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Workload {
    Even,
    Uneven,
    Tiny,
    /// Two sequential programs beside the even loops.
    Mix,
    /// The same, with three times the input for the sequential programs.
    Long,
}

impl Workload {
    pub const LOOPS: [Self; 3] = [Self::Even, Self::Uneven, Self::Tiny];
    /// `long` costs as much as all the others, so a quick run has it only on request.
    pub const QUICK: [Self; 4] = [Self::Even, Self::Uneven, Self::Tiny, Self::Mix];

    pub fn variants(self) -> Vec<Variant> {
        use Variant::*;
        let variants: &[Variant] = match self {
            Self::Even => &[Static, Dynamic, Guided, Aid, HspStatic, StockTeam, AidTeam],
            Self::Uneven | Self::Tiny => &[Static, Dynamic, Guided, Aid],
            Self::Mix => &[Alone, Pinned, Stock, Aid],
            Self::Long => &[Alone, Stock, Aid],
        };
        let variants = variants.iter().copied();
        variants.flat_map(Variant::wait_policies).collect()
    }

    /// Its programs, the OpenMP one last, with the inputs of one repeat in the working directory.
    pub fn prepare(self, repeat: usize, speed: u64) -> Result<Vec<Program>> {
        let mut sizes = Sizes::new(repeat, speed);
        if Self::LOOPS.contains(&self) {
            let command = format!("bench-loops {} {}", self.name(), sizes.draw_arguments(ROWS));
            return Ok(vec![Program::new("loops", command)]);
        }
        let rows = sizes.draw_arguments(MIX_ROWS);
        let factor = if self == Self::Long { LONG_FACTOR } else { 1 };
        fs::write("input.txt", inputs::text(sizes.draw(factor * BZIP2_BYTES)))?;
        Ok(vec![
            Program::new("bzip2", "bzip2 -c input.txt"),
            sqlite(sizes.draw(factor * SQLITE_ROWS)),
            Program::new("loops", format!("bench-loops even {rows}")),
        ])
    }
}

/// A cgroup for each program of a mix.
pub struct Cgroups {
    pub sequential: [Cgroup; 2],
    pub openmp: Cgroup,
}

impl Cgroups {
    pub fn new() -> Result<Self> {
        Ok(Self {
            sequential: [Cgroup::new("first")?, Cgroup::new("second")?],
            openmp: Cgroup::new("openmp")?,
        })
    }

    /// A workload's programs as `variant` starts them, with threads for all CPUs between them.
    pub fn jobs<'a>(&'a self, programs: &'a [Program], variant: Variant) -> Vec<Job<'a>> {
        let sequential = programs.len() - 1;
        let mut jobs = Vec::from_iter((0..sequential).map(|index| Job {
            cpus: variant.sequential_cpus(index),
            ..Job::new(&programs[index], &self.sequential[index])
        }));
        jobs.push(Job {
            launcher: variant.launcher(),
            environment: variant.environment(),
            omp_threads: Some(variant.threads_per_cpu() * (CPUS - sequential)),
            ..Job::new(&programs[sequential], &self.openmp)
        });
        jobs
    }
}
