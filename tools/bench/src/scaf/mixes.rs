// SPDX-License-Identifier: GPL-2.0

//! The programs, sized to take 5 to 13 s in a mix on `even8`, and the ways to run them.

use crate::cgroup::Cgroup;
use crate::elastic::pairs;
use crate::inputs;
use crate::job::{Job, Program, PASSIVE};
use anyhow::Result;
use std::fs;

pub const CPUS: usize = 8;
pub const LAUNCHER: &[&str] = &["corralctl", "run", "--shrink", "--"];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Mix {
    PrimecountFasttree,
    StencilClustalo,
    PaintAmdahl,
    PrimecountLocked,
    GridPng,
    PaintClustalo,
    Triple,
    /// Two programs that both scale, where there is nothing to gain.
    Control,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Variant {
    /// Each program has a thread for every CPU, and Corral is not loaded.
    Stock,
    /// corral_elastic with split=equal.
    Equal,
    /// corral_elastic with split=scaf.
    Scaf,
}

/// Debian's programs: the first two scale well, and the others have much serial code.
pub fn real_programs() -> [Program; 5] {
    [
        pairs::primecount(1_500_000_000_000),
        Program::new("paint", "gm convert wide.ppm -paint 10 ppm:-"),
        Program::new("png", "gm convert large.ppm -paint 1 -quality 95 png:-"),
        Program::new("clustalo", "clustalo -i few.fasta --seqtype=DNA"),
        Program::new(
            "fasttree",
            "fasttreeMP -nt -quiet -noml -nosupport many.fasta",
        ),
    ]
}

/// Writes the files that the programs read into the working directory.
pub fn make_inputs() -> Result<()> {
    fs::write("wide.ppm", inputs::image(512, 512))?;
    fs::write("large.ppm", inputs::image(440, 440))?;
    fs::write("few.fasta", inputs::strands(10, 200))?;
    fs::write("many.fasta", inputs::strands(30, 200))?;
    Ok(())
}

impl Mix {
    pub fn programs(self) -> Vec<Program> {
        let [primecount, paint, png, clustalo, fasttree] = real_programs();
        let stencil = Program::new("stencil", "bench-stencil 80");
        let grid = Program::new("grid", "bench-scaling grid 120");
        let amdahl = Program::new("amdahl", "bench-scaling amdahl 50");
        let locked = Program::new("locked", "bench-scaling locked 50");
        match self {
            Self::PrimecountFasttree => vec![primecount, fasttree],
            Self::StencilClustalo => vec![stencil, clustalo],
            Self::PaintAmdahl => vec![paint, amdahl],
            Self::PrimecountLocked => vec![primecount, locked],
            Self::GridPng => vec![grid, png],
            Self::PaintClustalo => vec![paint, clustalo],
            Self::Triple => vec![primecount, png, locked],
            Self::Control => vec![primecount, stencil],
        }
    }

    pub fn name(self) -> String {
        let value = clap::ValueEnum::to_possible_value(&self);
        value.map(|it| it.get_name().into()).unwrap_or_default()
    }
}

impl Variant {
    pub fn name(self) -> &'static str {
        match self {
            Self::Stock => "stock",
            Self::Equal => "equal",
            Self::Scaf => "scaf",
        }
    }

    pub fn job<'a>(self, program: &'a Program, cgroup: &'a Cgroup) -> Job<'a> {
        Job {
            launcher: if self == Self::Stock { &[] } else { LAUNCHER },
            environment: &[PASSIVE],
            omp_threads: Some(CPUS),
            ..Job::new(program, cgroup)
        }
    }
}
