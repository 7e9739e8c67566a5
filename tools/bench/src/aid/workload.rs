// SPDX-License-Identifier: GPL-2.0

//! The programs, and the ways to run them on the machine `hybrid`.

use crate::cgroup::Cgroup;
use crate::elastic::pairs;
use crate::job::{Job, Program, PASSIVE};
use anyhow::Result;
use std::ops::Range;

pub const CPUS: usize = 8;
pub const BIG_CPUS: Range<usize> = 0..4;

/// The one setting of AID, for every workload.
const WITH_AID: &[&str] = &["corralctl", "run", "--aid", "dynamic", "--"];

/// A CPU for each thread, with the master on a big one.
const PINNED: (&str, &str) = ("GOMP_CPU_AFFINITY", "0-7");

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

/// In the order in which they run. Those with the plugin are at one end, so that it is loaded once
/// for two workloads.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Variant {
    /// Each program of the mix has the machine to itself.
    Alone,
    /// Linux places the mix, whose loops are dynamic.
    Stock,
    /// A standard schedule, with pinned threads and no module.
    Guided,
    Dynamic,
    Static,
    /// corral_hsp places the threads, and AID sizes the chunks.
    Aid,
    /// corral_hsp places the threads of the static schedule.
    HspStatic,
}

impl Workload {
    pub const LOOPS: [Self; 3] = [Self::Even, Self::Uneven, Self::Tiny];

    pub fn name(self) -> &'static str {
        match self {
            Self::Even => "even",
            Self::Uneven => "uneven",
            Self::Tiny => "tiny",
            Self::Mix => "mix",
            Self::Long => "long",
        }
    }

    /// The first needs no module.
    pub fn variants(self) -> &'static [Variant] {
        use Variant::*;
        match self {
            Self::Even => &[Static, Dynamic, Guided, Aid, HspStatic],
            Self::Uneven | Self::Tiny => &[Static, Dynamic, Guided, Aid],
            Self::Mix | Self::Long => &[Alone, Stock, Aid],
        }
    }
}

impl Variant {
    pub const STANDARD: [Self; 3] = [Self::Static, Self::Dynamic, Self::Guided];

    pub fn name(self) -> &'static str {
        match self {
            Self::Alone => "alone",
            Self::Stock => "stock",
            Self::Guided => "guided",
            Self::Dynamic => "dynamic",
            Self::Static => "static",
            Self::Aid => "aid",
            Self::HspStatic => "hsp_static",
        }
    }

    pub fn has_plugin(self) -> bool {
        matches!(self, Self::Aid | Self::HspStatic)
    }

    /// A pinned thread has its CPU to itself, so it keeps the default of spinning first.
    fn environment(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Static => &[("OMP_SCHEDULE", "static"), PINNED],
            Self::Dynamic | Self::Alone => &[("OMP_SCHEDULE", "dynamic"), PINNED],
            Self::Guided => &[("OMP_SCHEDULE", "guided"), PINNED],
            Self::Stock => &[("OMP_SCHEDULE", "dynamic"), PASSIVE],
            Self::HspStatic => &[("OMP_SCHEDULE", "static"), PASSIVE],
            Self::Aid => &[PASSIVE],
        }
    }
}

/// The programs and their cgroups.
pub struct Cast {
    pub sequential: [Cgroup; 2],
    short: [Program; 2],
    long: [Program; 2],
    pub openmp: Cgroup,
    loops: [Program; 3],
}

impl Cast {
    /// Also writes the inputs into the working directory.
    pub fn new() -> Result<Self> {
        for size in [300, 1000] {
            std::fs::write(format!("{size}k.txt"), crate::inputs::text(size << 10))?;
        }
        // Outputs are compared by name.
        let named = |name, program| Program { name, ..program };
        let of_shape = |shape| Program::new(shape, &format!("bench-loops {shape}"));
        Ok(Self {
            sequential: [Cgroup::new("first")?, Cgroup::new("second")?],
            short: [pairs::bzip2("300k.txt"), pairs::sqlite(40_000)],
            long: [
                named("bzip2-long", pairs::bzip2("1000k.txt")),
                named("sqlite3-long", pairs::sqlite(120_000)),
            ],
            openmp: Cgroup::new("openmp")?,
            loops: Workload::LOOPS.map(Workload::name).map(of_shape),
        })
    }

    pub fn jobs(&self, workload: Workload, variant: Variant) -> Vec<Job<'_>> {
        let [even, uneven, tiny] = &self.loops;
        let (program, neighbours) = match workload {
            Workload::Even => (even, &[][..]),
            Workload::Uneven => (uneven, &[][..]),
            Workload::Tiny => (tiny, &[][..]),
            Workload::Mix => (even, &self.short[..]),
            Workload::Long => (even, &self.long[..]),
        };
        let housed = neighbours.iter().zip(&self.sequential);
        let mut jobs = Vec::from_iter(housed.map(|(program, cgroup)| Job {
            cpus: (variant == Variant::Alone).then_some(BIG_CPUS),
            ..Job::new(program, cgroup)
        }));
        jobs.push(Job {
            launcher: match variant {
                Variant::Aid => WITH_AID,
                Variant::HspStatic => &["corralctl", "run", "--"],
                _ => &[],
            },
            environment: variant.environment(),
            omp_threads: Some(CPUS - neighbours.len()),
            ..Job::new(program, &self.openmp)
        });
        jobs
    }
}
