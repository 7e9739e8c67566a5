// SPDX-License-Identifier: GPL-2.0

//! The ways to share a machine between a rigid program and an OpenMP program.

use super::pairs::Pair;
use crate::cgroup::Cgroup;
use crate::job::{Job, PASSIVE};
use anyhow::Result;

/// In the order in which they run. Elastic is next to its main baseline, and at
/// one end, so that the plugin is loaded once for two pairs.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Variant {
    /// OpenMP has a thread for every CPU, and nothing is pinned.
    Oversubscribed,
    /// The same, with OpenMP under SCHED_IDLE.
    SchedIdle,
    /// Each program is pinned to half of the CPUs, and OpenMP waits passively.
    StaticPassive,
    /// The same, with libgomp's default of spinning first. All other variants wait passively.
    Static,
    /// corral_elastic manages both.
    Elastic,
}

/// A cgroup for each program of a pair.
pub struct Cgroups {
    pub rigid: Cgroup,
    pub openmp: Cgroup,
}

impl Cgroups {
    pub fn new() -> Result<Self> {
        Ok(Self {
            rigid: Cgroup::new("rigid")?,
            openmp: Cgroup::new("openmp")?,
        })
    }
}

impl Variant {
    pub const ALL: [Self; 5] = [
        Self::Oversubscribed,
        Self::SchedIdle,
        Self::StaticPassive,
        Self::Static,
        Self::Elastic,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Oversubscribed => "oversubscribed",
            Self::SchedIdle => "sched_idle",
            Self::StaticPassive => "static_passive",
            Self::Static => "static",
            Self::Elastic => "elastic",
        }
    }

    /// The rigid job and the OpenMP job, on a machine of `cpus` CPUs.
    pub fn jobs<'a>(self, pair: &'a Pair, cgroups: &'a Cgroups, cpus: usize) -> [Job<'a>; 2] {
        let mut rigid = Job::new(&pair.rigid, &cgroups.rigid);
        let mut openmp = Job::new(&pair.openmp, &cgroups.openmp);
        if self != Self::Static {
            openmp.environment = &[PASSIVE];
        }
        match self {
            Self::Oversubscribed | Self::SchedIdle => {
                openmp.omp_threads = Some(cpus);
                openmp.idle_policy = self == Self::SchedIdle;
            }
            Self::StaticPassive | Self::Static => {
                rigid.cpus = Some(0..cpus / 2);
                openmp.cpus = Some(cpus / 2..cpus);
                openmp.omp_threads = Some(cpus - cpus / 2);
            }
            Self::Elastic => openmp.launcher = &["corralctl", "run", "--"],
        }
        [rigid, openmp]
    }
}
