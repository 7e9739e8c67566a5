// SPDX-License-Identifier: GPL-2.0

//! The programs, sized to take about 1.4 s under an even split of `slow8`, and the ways to run them.

use crate::cgroup::Cgroup;
use crate::elastic::pairs;
use crate::inputs::{self, Sizes};
use crate::job::{Job, Program, PASSIVE};
use anyhow::Result;
use std::collections::BTreeMap;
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

/// A program, whatever the size of its input.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Primecount,
    Paint,
    Png,
    Clustalo,
    Fasttree,
    Stencil,
    Grid,
    Amdahl,
    Locked,
}

impl Kind {
    /// Debian's programs: the first two scale well, and the others have much serial code.
    pub const REAL: [Self; 5] = [
        Self::Primecount,
        Self::Paint,
        Self::Png,
        Self::Clustalo,
        Self::Fasttree,
    ];
    const OWN: [Self; 4] = [Self::Stencil, Self::Grid, Self::Amdahl, Self::Locked];

    pub fn name(self) -> &'static str {
        match self {
            Self::Primecount => "primecount",
            Self::Paint => "paint",
            Self::Png => "png",
            Self::Clustalo => "clustalo",
            Self::Fasttree => "fasttree",
            Self::Stencil => "stencil",
            Self::Grid => "grid",
            Self::Amdahl => "amdahl",
            Self::Locked => "locked",
        }
    }

    /// Also writes the program's input into the working directory.
    fn program(self, sizes: &mut Sizes) -> Result<Program> {
        let command = match self {
            Self::Primecount => return Ok(pairs::primecount(sizes.draw(140_000_000_000) as u64)),
            Self::Paint => {
                fs::write("paint.ppm", inputs::image(sizes.draw(42), 512))?;
                "gm convert paint.ppm -paint 10 ppm:-".into()
            }
            Self::Png => {
                fs::write("png.ppm", inputs::image(sizes.draw(72), 440))?;
                "gm convert png.ppm -paint 1 -quality 95 png:-".into()
            }
            Self::Clustalo => {
                fs::write("clustalo.fasta", inputs::strands(sizes.draw(10), 94))?;
                "clustalo -i clustalo.fasta --seqtype=DNA".into()
            }
            Self::Fasttree => {
                fs::write("fasttree.fasta", inputs::strands(30, sizes.draw(66)))?;
                "fasttreeMP -nt -quiet -noml -nosupport fasttree.fasta".into()
            }
            Self::Stencil => format!("bench-stencil {}", sizes.draw_arguments(26)),
            Self::Grid => format!("bench-scaling grid {}", sizes.draw_arguments(80)),
            Self::Amdahl => format!("bench-scaling amdahl {}", sizes.draw_arguments(22)),
            Self::Locked => format!("bench-scaling locked {}", sizes.draw_arguments(29)),
        };
        Ok(Program::new(self.name(), &command))
    }
}

/// The programs of one repeat.
pub struct Programs(BTreeMap<Kind, Program>);

impl Programs {
    /// Also writes the files that they read into the working directory.
    pub fn new(mut sizes: Sizes) -> Result<Self> {
        let kinds = Kind::REAL.into_iter().chain(Kind::OWN);
        let programs = kinds.map(|kind| Ok((kind, kind.program(&mut sizes)?)));
        programs.collect::<Result<_>>().map(Self)
    }

    pub fn get(&self, kind: Kind) -> &Program {
        &self.0[&kind]
    }
}

impl Mix {
    pub fn programs(self) -> &'static [Kind] {
        use Kind::*;
        match self {
            Self::PrimecountFasttree => &[Primecount, Fasttree],
            Self::StencilClustalo => &[Stencil, Clustalo],
            Self::PaintAmdahl => &[Paint, Amdahl],
            Self::PrimecountLocked => &[Primecount, Locked],
            Self::GridPng => &[Grid, Png],
            Self::PaintClustalo => &[Paint, Clustalo],
            Self::Triple => &[Primecount, Png, Locked],
            Self::Control => &[Primecount, Stencil],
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
        Job {
            launcher: if self.has_plugin() { LAUNCHER } else { &[] },
            environment: if self == Self::StockSpinning {
                &[]
            } else {
                &[PASSIVE]
            },
            omp_threads: Some(CPUS),
            ..Job::new(program, cgroup)
        }
    }
}
