// SPDX-License-Identifier: GPL-2.0

//! The programs, sized to take about 1.4 s under an even split of `slow8`, and the ways to run them.

use crate::inputs::{self, Sizes};
use crate::job::{Job, PASSIVE};
use crate::programs::{clustalo, fasttree, primecount, Program};
use anyhow::Result;
use corral_harness::cgroup::Cgroup;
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
#[value(rename_all = "snake_case")]
pub enum Variant {
    /// Each program has a thread for every CPU, and Corral is not loaded.
    StockSpinning,
    /// The same, and the threads wait passively, as they do under Corral.
    Stock,
    /// corral_elastic with split=equal.
    Equal,
    /// corral_elastic with split=scaf.
    Scaf,
}

/// Debian's programs: the first two scale well, and the others have much serial code.
pub const REAL_PROGRAMS: [&str; 5] = ["primecount", "paint", "png", "clustalo", "fasttree"];

/// The programs of one repeat, whose inputs it writes into the working directory.
///
/// Each draw changes the later ones, so a new program belongs at the end.
pub fn programs(mut sizes: Sizes) -> Result<Vec<Program>> {
    let primecount = primecount(sizes.draw(140_000_000_000));
    fs::write("paint.ppm", inputs::image(sizes.draw(42), 512))?;
    fs::write("png.ppm", inputs::image(sizes.draw(72), 440))?;
    let mut programs = vec![
        primecount,
        Program::new("paint", "gm convert paint.ppm -paint 10 ppm:-"),
        Program::new("png", "gm convert png.ppm -paint 1 -quality 95 png:-"),
        clustalo(sizes.draw(10))?,
        fasttree(sizes.draw(66))?,
    ];
    for (name, command, size) in [
        ("stencil", "bench-stencil", 26),
        ("grid", "bench-scaling grid", 80),
        ("amdahl", "bench-scaling amdahl", 22),
        ("locked", "bench-scaling locked", 29),
    ] {
        let arguments = sizes.draw_arguments(size);
        programs.push(Program::new(name, format!("{command} {arguments}")));
    }
    Ok(programs)
}

impl Mix {
    pub fn programs(self) -> &'static [&'static str] {
        match self {
            Self::PrimecountFasttree => &["primecount", "fasttree"],
            Self::StencilClustalo => &["stencil", "clustalo"],
            Self::PaintAmdahl => &["paint", "amdahl"],
            Self::PrimecountLocked => &["primecount", "locked"],
            Self::GridPng => &["grid", "png"],
            Self::PaintClustalo => &["paint", "clustalo"],
            Self::Triple => &["primecount", "png", "locked"],
            Self::Control => &["primecount", "stencil"],
        }
    }
}

impl Variant {
    /// Linux alone, under libgomp's default wait policy and under the passive one.
    pub const STOCK: [Self; 2] = [Self::StockSpinning, Self::Stock];

    pub fn has_plugin(self) -> bool {
        !Self::STOCK.contains(&self)
    }

    pub fn job<'a>(self, program: &'a Program, cgroup: &'a Cgroup) -> Job<'a> {
        let is_spinning = self == Self::StockSpinning;
        Job {
            launcher: if self.has_plugin() { LAUNCHER } else { &[] },
            environment: if is_spinning { &[] } else { &[PASSIVE] },
            omp_threads: Some(CPUS),
            ..Job::new(program, cgroup)
        }
    }
}
