// SPDX-License-Identifier: GPL-2.0

//! What the self-test's report says about the machine. It takes only what is listed here.

use crate::{
    doctor::System,
    snapshot::{Group, Purpose, Snapshot},
};
use anyhow::Result;
use procfs::{CpuInfo, Current, Meminfo};
use serde::Serialize;
use std::collections::BTreeMap;

const CPUINFO_FIELDS: [&str; 7] = [
    "vendor_id",
    "model name",
    "cpu family",
    "model",
    "stepping",
    "microcode",
    "flags",
];
const KERNEL_FILES: [(&str, &str); 5] = [
    ("release", "/proc/sys/kernel/osrelease"),
    ("numa_balancing", "/proc/sys/kernel/numa_balancing"),
    ("smt", "/sys/devices/system/cpu/smt/control"),
    ("huge_pages", "/sys/kernel/mm/transparent_hugepage/enabled"),
    (
        "governor",
        "/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor",
    ),
];

#[derive(Serialize)]
pub(super) struct Machine {
    corral: &'static str,
    kernel: BTreeMap<&'static str, String>,
    processor: BTreeMap<&'static str, String>,
    memory_bytes: u64,
    cpus: String,
    big_cpus: String,
    slow_cpus: String,
    groups: Vec<Group>,
    caches: Vec<Cache>,
    features: BTreeMap<String, String>,
    events: BTreeMap<String, u64>,
}

#[derive(Serialize)]
struct Cache {
    cpus: String,
    ways: u32,
    way_bytes: Option<u64>,
}

impl Machine {
    /// The module must be loaded.
    pub(super) fn describe(caches: &[corral::Cache]) -> Result<Self> {
        let (system, info) = (System("/".into()), CpuInfo::current()?);
        let snapshot = Snapshot::require(Purpose::Json)?;
        let mut kernel = BTreeMap::from(KERNEL_FILES.map(|(name, path)| (name, system.text(path))));
        // The rest of the command line may name disks or hosts.
        let options = system.text("/proc/cmdline");
        let rdt = options
            .split(' ')
            .find_map(|word| word.strip_prefix("rdt="));
        kernel.insert("rdt", rdt.unwrap_or_default().into());
        let field = |name| (name, info.get_field(0, name).unwrap_or_default().into());
        let cache = |cache: &corral::Cache| Cache {
            cpus: cache.cpus.to_string(),
            ways: cache.ways,
            way_bytes: cache.way_bytes,
        };
        Ok(Self {
            corral: env!("CARGO_PKG_VERSION"),
            kernel,
            processor: CPUINFO_FIELDS.map(field).into(),
            memory_bytes: Meminfo::current()?.mem_total,
            cpus: snapshot.cpus.to_string(),
            big_cpus: snapshot.big_cpus.to_string(),
            slow_cpus: snapshot.slow_cpus.to_string(),
            groups: snapshot.groups,
            caches: caches.iter().map(cache).collect(),
            features: snapshot.features,
            events: snapshot.events,
        })
    }
}
