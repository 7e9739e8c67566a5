// SPDX-License-Identifier: GPL-2.0

//! The ways to share a machine between a rigid program and an OpenMP program.

use super::pairs::Pair;
use crate::cgroup::Cgroup;
use crate::job::{Job, PASSIVE};
use anyhow::Result;

/// In the order in which they run. Elastic is at one end, so that on real cores the plugin is
/// loaded once for two pairs.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Variant {
    /// OpenMP has a thread for every CPU, and nothing is pinned.
    OversubscribedSpinning,
    /// The same, and OpenMP waits passively.
    Oversubscribed,
    /// OpenMP has a thread for every CPU, and its cgroup has cpu.idle set.
    SchedIdleSpinning,
    /// The same, and OpenMP waits passively.
    SchedIdle,
    /// Each program is pinned to half of the CPUs.
    Static,
    /// The same, and OpenMP waits passively.
    StaticPassive,
    /// corral_elastic manages both.
    Elastic,
}

/// A way to share the machine without Corral.
#[derive(Clone, Copy)]
pub struct Baseline {
    pub name: &'static str,
    /// Under libgomp's default wait policy, which spins first, and under the passive one.
    pub variants: [Variant; 2],
}

pub const STATIC: Baseline = Baseline {
    name: "static",
    variants: [Variant::Static, Variant::StaticPassive],
};
pub const OVERSUBSCRIBED: Baseline = Baseline {
    name: "oversubscribed",
    variants: [Variant::OversubscribedSpinning, Variant::Oversubscribed],
};
pub const SCHED_IDLE: Baseline = Baseline {
    name: "sched_idle",
    variants: [Variant::SchedIdleSpinning, Variant::SchedIdle],
};
pub const BASELINES: [Baseline; 3] = [STATIC, OVERSUBSCRIBED, SCHED_IDLE];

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
    /// The rigid job and the OpenMP job, on a machine of `cpus` CPUs.
    pub fn jobs<'a>(self, pair: &'a Pair, cgroups: &'a Cgroups, cpus: usize) -> [Job<'a>; 2] {
        let mut rigid = Job::new(&pair.rigid, &cgroups.rigid);
        let mut openmp = Job::new(&pair.openmp, &cgroups.openmp);
        if matches!(
            self,
            Self::Oversubscribed | Self::SchedIdle | Self::StaticPassive
        ) {
            openmp.environment = &[PASSIVE];
        }
        match self {
            Self::Oversubscribed | Self::OversubscribedSpinning => openmp.omp_threads = Some(cpus),
            Self::SchedIdle | Self::SchedIdleSpinning => {
                openmp.omp_threads = Some(cpus);
                openmp.idle = true;
            }
            Self::Static | Self::StaticPassive => {
                rigid.cpus = Some(0..cpus / 2);
                openmp.cpus = Some(cpus / 2..cpus);
                openmp.omp_threads = Some(cpus - cpus / 2);
            }
            Self::Elastic => openmp.launcher = &["corralctl", "run", "--"],
        }
        [rigid, openmp]
    }
}
