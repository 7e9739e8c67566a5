// SPDX-License-Identifier: GPL-2.0

//! The programs, sized to take about 1.4 s under an even split of `slow8`, and the ways to run them.

use crate::inputs::{self, Sizes};
use crate::job::{Job, CORRALCTL_RUN, PASSIVE};
use crate::programs::{clustalo, fasttree, primecount, Program};
use anyhow::Result;
use corral_harness::cgroup::Cgroup;
use std::{fs, ops::Range};

pub const CPUS: usize = 8;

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
    PaintContended,
    GridWavefront,
    /// Two programs that both scale, where there is nothing to gain.
    Control,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Variant {
    /// Each program has a thread for every CPU, and Corral is not loaded.
    StockSpinning,
    /// The same, and the threads wait passively.
    Stock,
    /// The paper's baseline: each program is pinned to an even share, with a thread for each CPU.
    Partition,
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
        ("contended", "bench-scaling contended", 50),
        ("wavefront", "bench-scaling wavefront", 5),
    ] {
        // With `--pause`, the kernel would take their work for spinning.
        let size = sizes.draw(size);
        programs.push(Program::new(name, format!("{command} {size}")));
    }
    Ok(programs)
}

impl Mix {
    /// Those in which the program that scales badly keeps its cores busy, as the paper's do.
    pub const WASTING: [Self; 2] = [Self::PaintContended, Self::GridWavefront];

    pub fn programs(self) -> &'static [&'static str] {
        match self {
            Self::PrimecountFasttree => &["primecount", "fasttree"],
            Self::StencilClustalo => &["stencil", "clustalo"],
            Self::PaintAmdahl => &["paint", "amdahl"],
            Self::PrimecountLocked => &["primecount", "locked"],
            Self::GridPng => &["grid", "png"],
            Self::PaintClustalo => &["paint", "clustalo"],
            Self::Triple => &["primecount", "png", "locked"],
            Self::PaintContended => &["paint", "contended"],
            Self::GridWavefront => &["grid", "wavefront"],
            Self::Control => &["primecount", "stencil"],
        }
    }
}

impl Variant {
    /// Linux alone, under libgomp's default wait policy and under the passive one.
    pub const STOCK: [Self; 2] = [Self::StockSpinning, Self::Stock];

    pub fn has_plugin(self) -> bool {
        matches!(self, Self::Equal | Self::Scaf)
    }

    /// The jobs of `programs`, each in one of `cgroups`.
    pub fn jobs<'a>(self, programs: &[&'a Program], cgroups: &'a [Cgroup]) -> Vec<Job<'a>> {
        let is_spinning = matches!(self, Self::StockSpinning | Self::Partition);
        let job = |index: usize| {
            let cpus = (self == Self::Partition).then(|| even_part(index, programs.len()));
            Job {
                launcher: if self.has_plugin() {
                    CORRALCTL_RUN
                } else {
                    &[]
                },
                environment: if is_spinning { &[] } else { &[PASSIVE] },
                omp_threads: Some(cpus.as_ref().map_or(CPUS, Range::len)),
                cpus,
                ..Job::new(programs[index], &cgroups[index])
            }
        };
        (0..programs.len()).map(job).collect()
    }
}

/// The CPUs of one of `count` programs. The first ones get those that are left over.
fn even_part(index: usize, count: usize) -> Range<usize> {
    (index * CPUS).div_ceil(count)..((index + 1) * CPUS).div_ceil(count)
}

#[test]
fn a_partition_uses_every_cpu_once() {
    assert_eq!(
        [0, 1, 2].map(|index| even_part(index, 3)),
        [0..3, 3..6, 6..8]
    );
}
