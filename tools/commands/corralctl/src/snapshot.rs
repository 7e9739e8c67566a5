// SPDX-License-Identifier: GPL-2.0

//! Corral's state at one moment, as `status`, `top` and `metrics` show it.
//!
//! These types are also the JSON of `Documentation/guide/monitoring.rst`. Within one [`VERSION`],
//! keys are only ever added, and each has a default so that older files can be read.

mod advice;
mod formats;
mod read;
#[cfg(test)]
pub(crate) mod samples;
mod saved;

pub(crate) use formats::{seconds, Name};
pub(crate) use read::Purpose;

use corral::CpuSet;
use formats::{cpu_list, hexadecimal};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, num::NonZeroU32};

const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    pub(crate) version: u32,
    /// The active plugins.
    pub(crate) plugins: Vec<String>,
    pub(crate) state: String,
    #[serde(default)]
    pub(crate) last_exit: String,
    pub(crate) scope: String,
    #[serde(with = "cpu_list")]
    pub(crate) cpus: CpuSet,
    #[serde(default, with = "cpu_list")]
    pub(crate) big_cpus: CpuSet,
    #[serde(default, with = "cpu_list")]
    pub(crate) slow_cpus: CpuSet,
    /// Where one socket's memory saturates, if that is known.
    #[serde(default)]
    pub(crate) peak_mbps: Option<u32>,
    #[serde(default)]
    pub(crate) peak_mbps_source: String,
    /// All managed threads, including those of applications that the caller may not see.
    #[serde(default)]
    pub(crate) managed: u64,
    #[serde(default)]
    pub(crate) features: BTreeMap<String, String>,
    #[serde(default)]
    pub(crate) events: BTreeMap<String, u64>,
    /// The numbers that each loaded plugin publishes.
    #[serde(default)]
    pub(crate) statistics: BTreeMap<String, BTreeMap<String, u64>>,
    pub(crate) groups: Vec<Group>,
    /// The caches that Corral is partitioning.
    #[serde(default)]
    pub(crate) caches: Vec<Cache>,
    pub(crate) applications: Vec<Application>,
    /// `None` if the caller may not read the rules, or the [`Purpose`] does not need them.
    pub(crate) rules: Option<Vec<Rule>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rule {
    pub(crate) kind: String,
    pub(crate) subject: String,
    /// The subject is a cgroup that does not exist.
    pub(crate) absent: bool,
}

/// Cores that are handed out together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Group {
    pub(crate) id: u32,
    #[serde(with = "cpu_list")]
    pub(crate) cpus: CpuSet,
    pub(crate) core_type: String,
    pub(crate) node: Option<u32>,
    pub(crate) socket: Option<u32>,
    pub(crate) cache: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cache {
    pub(crate) id: u32,
    #[serde(with = "cpu_list")]
    pub(crate) cpus: CpuSet,
    pub(crate) ways: u32,
    pub(crate) way_bytes: Option<u64>,
}

/// See [`corral::Application`] and [`corral::Details`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Application {
    pub(crate) id: u64,
    pub(crate) name: Name,
    pub(crate) origin: String,
    pub(crate) pid: Option<NonZeroU32>,
    pub(crate) threads: u32,
    /// `None` while no plugin asks for a count of the runnable threads.
    pub(crate) runnable: Option<u32>,
    pub(crate) malleable: bool,
    pub(crate) has_runtime: bool,
    pub(crate) confined: bool,
    #[serde(with = "cpu_list")]
    pub(crate) cpus: CpuSet,
    #[serde(default, with = "cpu_list")]
    pub(crate) thread_cpus: CpuSet,
    #[serde(default, with = "cpu_list")]
    pub(crate) running_cpus: CpuSet,
    pub(crate) thread_target: Option<NonZeroU32>,
    pub(crate) class: Option<String>,
    pub(crate) speedup_factor: Option<f64>,
    pub(crate) efficiency: Option<f64>,
    #[serde(default)]
    pub(crate) moves: u64,
    pub(crate) last_move: Option<Move>,
    pub(crate) occupancy_bytes: Option<u64>,
    pub(crate) bandwidth_mbps: Option<u32>,
    /// The first of `allotments`. Only the JSON uses it, where it is a documented key.
    pub(crate) allotment: Option<Allotment>,
    #[serde(default)]
    pub(crate) allotments: Vec<Allotment>,
    #[serde(default)]
    pub(crate) role: Role,
    #[serde(default)]
    pub(crate) yields: bool,
    #[serde(default)]
    pub(crate) cpu_ms: u64,
    #[serde(default)]
    pub(crate) wait_ms: u64,
    #[serde(default)]
    pub(crate) borrowed_ms: u64,
    #[serde(default)]
    pub(crate) taken_back_ms: u64,
    /// The moves in each of the last updates of `top`, oldest first.
    #[serde(skip)]
    pub(crate) recent_moves: [u64; 8],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    #[default]
    Lender,
    Borrower,
}

impl Role {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Lender => "lender",
            Self::Borrower => "borrower",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Move {
    pub(crate) age_ms: u64,
    pub(crate) from: u32,
    pub(crate) to: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Allotment {
    pub(crate) cache: u32,
    #[serde(with = "hexadecimal")]
    pub(crate) mask: u32,
    pub(crate) cap_mbps: Option<NonZeroU32>,
}

impl Application {
    /// The CPUs that the plan gives or reserves, for the whole application or thread by thread.
    pub(crate) fn given_cpus(&self) -> CpuSet {
        self.cpus.union(&self.thread_cpus)
    }

    /// Whether the application keeps its own affinity, and `cpus` are only withheld from others.
    pub(crate) fn is_only_reserving(&self) -> bool {
        !self.confined && self.thread_cpus.is_empty()
    }
}
