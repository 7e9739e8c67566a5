// SPDX-License-Identifier: GPL-2.0

//! The ways to run a workload on the machine `hybrid`.

use crate::job::{CORRALCTL_RUN, PASSIVE};
use std::ops::Range;

pub const CPUS: usize = 8;
pub const BIG_CPUS: Range<usize> = 0..4;

const STATIC: (&str, &str) = ("OMP_SCHEDULE", "static");
const DYNAMIC: (&str, &str) = ("OMP_SCHEDULE", "dynamic");
const GUIDED: (&str, &str) = ("OMP_SCHEDULE", "guided");

/// A CPU for each thread, with the master on a big one.
const PINNED: (&str, &str) = ("GOMP_CPU_AFFINITY", "0-7");
/// The same, on the CPUs that two pinned sequential programs leave.
const PINNED_BESIDE: (&str, &str) = ("GOMP_CPU_AFFINITY", "2-7");

/// In the order in which they run. Those with the plugin are at one end, so that it is loaded once
/// for two workloads.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Variant {
    /// Each program of the mix has the machine to itself.
    Alone,
    /// The operator pins the mix, with the sequential programs on big CPUs.
    Pinned,
    PinnedPassive,
    /// Linux places the mix, whose loops are dynamic.
    StockSpinning,
    Stock,
    /// A standard schedule, with pinned threads and no module.
    Guided,
    GuidedPassive,
    Dynamic,
    DynamicPassive,
    Static,
    StaticPassive,
    /// The static schedule with three threads for each CPU, which Linux places.
    StockTeam,
    StockTeamPassive,
    /// corral_hsp places the threads, and AID sizes the chunks.
    Aid,
    /// corral_hsp places the threads of the static schedule.
    HspStatic,
    /// The same with three threads for each CPU, of which the big cores get more.
    AidTeam,
}

impl Variant {
    /// The variant under each wait policy that it runs with: libgomp's default, which spins
    /// before it sleeps, and then the passive one.
    pub fn wait_policies(self) -> Vec<Self> {
        match self {
            Self::Pinned => vec![self, Self::PinnedPassive],
            Self::Stock => vec![Self::StockSpinning, self],
            Self::Guided => vec![self, Self::GuidedPassive],
            Self::Dynamic => vec![self, Self::DynamicPassive],
            Self::Static => vec![self, Self::StaticPassive],
            Self::StockTeam => vec![self, Self::StockTeamPassive],
            _ => vec![self],
        }
    }

    pub fn has_plugin(self) -> bool {
        matches!(self, Self::Aid | Self::HspStatic | Self::AidTeam)
    }

    pub fn threads_per_cpu(self) -> usize {
        match self {
            Self::StockTeam | Self::StockTeamPassive | Self::AidTeam => 3,
            _ => 1,
        }
    }

    /// What goes before the OpenMP program. AID has one setting for every workload.
    pub fn launcher(self) -> &'static [&'static str] {
        match self {
            Self::Aid => &["corralctl", "run", "--aid", "dynamic", "--"],
            Self::HspStatic | Self::AidTeam => CORRALCTL_RUN,
            _ => &[],
        }
    }

    /// That of the OpenMP program. `corralctl run` chooses the wait policy under the plugin.
    pub fn environment(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Pinned => &[DYNAMIC, PINNED_BESIDE],
            Self::PinnedPassive => &[DYNAMIC, PINNED_BESIDE, PASSIVE],
            Self::StockSpinning => &[DYNAMIC],
            Self::Stock => &[DYNAMIC, PASSIVE],
            Self::Guided => &[GUIDED, PINNED],
            Self::GuidedPassive => &[GUIDED, PINNED, PASSIVE],
            Self::Dynamic | Self::Alone => &[DYNAMIC, PINNED],
            Self::DynamicPassive => &[DYNAMIC, PINNED, PASSIVE],
            Self::Static => &[STATIC, PINNED],
            Self::StaticPassive => &[STATIC, PINNED, PASSIVE],
            Self::Aid => &[],
            Self::HspStatic | Self::AidTeam | Self::StockTeam => &[STATIC],
            Self::StockTeamPassive => &[STATIC, PASSIVE],
        }
    }

    /// The CPUs of the sequential program with this index, if it is confined.
    pub fn sequential_cpus(self, index: usize) -> Option<Range<usize>> {
        match self {
            Self::Alone => Some(BIG_CPUS),
            Self::Pinned | Self::PinnedPassive => Some(index..index + 1),
            _ => None,
        }
    }
}
