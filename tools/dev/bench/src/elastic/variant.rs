// SPDX-License-Identifier: GPL-2.0

//! The ways to share a machine between a rigid program and a borrower.

use super::{pairs::Pair, CPUS};
use crate::job::{Job, CORRALCTL_RUN, PASSIVE};
use crate::programs::{find, Program};
use anyhow::Result;
use corral_harness::cgroup::Cgroup;

/// In the order in which they run. The plugin's are at one end, so that on real cores it is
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
    /// The borrower has a thread for every CPU, and the policy SCHED_IDLE.
    IdlePolicySpinning,
    /// The same, and OpenMP waits passively.
    IdlePolicy,
    /// Each program is pinned to half of the CPUs.
    Static,
    /// The same, and OpenMP waits passively.
    StaticPassive,
    /// corral_elastic manages both, and `corralctl run` starts the borrower.
    Elastic,
    /// The same, but the borrower's cgroup has a rule. If it uses OpenMP it has the preload.
    Rule,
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
const IDLE_POLICY: Baseline = Baseline {
    name: "idle_policy",
    variants: [Variant::IdlePolicySpinning, Variant::IdlePolicy],
};
pub const BASELINES: [Baseline; 4] = [STATIC, OVERSUBSCRIBED, SCHED_IDLE, IDLE_POLICY];

const PRELOAD: (&str, &str) = ("LD_PRELOAD", "/opt/corral/bin/libcorral_omp.so");

/// A cgroup for each program of a pair.
pub struct Cgroups {
    pub rigid: Cgroup,
    pub borrower: Cgroup,
}

impl Cgroups {
    pub fn new() -> Result<Self> {
        Ok(Self {
            rigid: Cgroup::new("rigid")?,
            borrower: Cgroup::new("borrower")?,
        })
    }
}

impl Variant {
    pub fn has_plugin(self) -> bool {
        matches!(self, Self::Elastic | Self::Rule)
    }

    pub fn is_passive(self) -> bool {
        BASELINES
            .iter()
            .any(|baseline| baseline.variants[1] == self)
    }

    /// The rigid job and the borrower's.
    pub fn jobs<'a>(self, pair: Pair, all: &'a [Program], cgroups: &'a Cgroups) -> [Job<'a>; 2] {
        let [rigid, borrower] = pair.programs().map(|name| find(all, &name));
        let mut rigid = Job::new(rigid, &cgroups.rigid);
        let mut borrower = Job::new(borrower, &cgroups.borrower);
        if self.is_passive() {
            borrower.environment = &[PASSIVE];
        }
        match self {
            Self::Oversubscribed | Self::OversubscribedSpinning => {}
            Self::SchedIdle | Self::SchedIdleSpinning => borrower.idle = true,
            Self::IdlePolicy | Self::IdlePolicySpinning => borrower.has_idle_policy = true,
            Self::Static | Self::StaticPassive => {
                rigid.cpus = Some(0..CPUS / 2);
                borrower.cpus = Some(CPUS / 2..CPUS);
            }
            Self::Elastic => borrower.launcher = CORRALCTL_RUN,
            Self::Rule if pair.has_openmp() => borrower.environment = &[PRELOAD],
            Self::Rule => {}
        }
        if !self.has_plugin() {
            borrower.omp_threads = Some(borrower.cpus.as_ref().map_or(CPUS, |cpus| cpus.len()));
        }
        [rigid, borrower]
    }
}
