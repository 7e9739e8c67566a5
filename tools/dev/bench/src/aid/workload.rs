// SPDX-License-Identifier: GPL-2.0

//! The programs and their inputs.

use super::variant::{Variant, CPUS};
use super::Options;
use crate::cgroup::Cgroup;
use crate::elastic::pairs;
use crate::inputs::{self, Sizes};
use crate::job::{Job, Program};
use crate::options::name;
use anyhow::Result;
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

    pub fn variants(self) -> Vec<Variant> {
        use Variant::*;
        let variants: &[Variant] = match self {
            Self::Even => &[Static, Dynamic, Guided, Aid, HspStatic],
            Self::Uneven | Self::Tiny => &[Static, Dynamic, Guided, Aid],
            Self::Mix => &[Alone, Pinned, Stock, Aid],
            Self::Long => &[Alone, Stock, Aid],
        };
        let variants = variants.iter().copied();
        variants.flat_map(Variant::wait_policies).collect()
    }

    /// The names of its programs, with the OpenMP one last. Runs of one name must print the same.
    pub fn programs(self) -> &'static [&'static str] {
        match self {
            Self::Even => &["even"],
            Self::Uneven => &["uneven"],
            Self::Tiny => &["tiny"],
            Self::Mix => &["bzip2", "sqlite", "even"],
            Self::Long => &["bzip2-long", "sqlite3-long", "even"],
        }
    }

    /// Its programs with the inputs of one repeat, which it writes into the working directory.
    pub fn prepare(self, options: &Options, repeat: usize) -> Result<Vec<Program>> {
        let mut sizes = Sizes::new(repeat, options.speed());
        let is_alone = Self::LOOPS.contains(&self);
        let rows = sizes.draw_arguments(if is_alone { ROWS } else { MIX_ROWS });
        let loops = |shape| Program::new("", &format!("bench-loops {} {rows}", name(shape)));
        let programs = if is_alone {
            vec![loops(self)]
        } else {
            let factor = if self == Self::Long { LONG_FACTOR } else { 1 };
            fs::write("input.txt", inputs::text(sizes.draw(factor * BZIP2_BYTES)))?;
            let sqlite = pairs::sqlite(sizes.draw(factor * SQLITE_ROWS).try_into()?);
            vec![pairs::bzip2("input.txt"), sqlite, loops(Self::Even)]
        };
        let named = |(program, &name)| Program { name, ..program };
        Ok(programs
            .into_iter()
            .zip(self.programs())
            .map(named)
            .collect())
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

    /// A workload's programs as `variant` starts them, with one thread for each CPU in all.
    pub fn jobs<'a>(&'a self, programs: &'a [Program], variant: Variant) -> Vec<Job<'a>> {
        let sequential = programs.len() - 1;
        let mut jobs = Vec::from_iter((0..sequential).map(|index| Job {
            cpus: variant.sequential_cpus(index),
            ..Job::new(&programs[index], &self.sequential[index])
        }));
        jobs.push(Job {
            launcher: variant.launcher(),
            environment: variant.environment(),
            omp_threads: Some(CPUS - sequential),
            ..Job::new(&programs[sequential], &self.openmp)
        });
        jobs
    }
}
