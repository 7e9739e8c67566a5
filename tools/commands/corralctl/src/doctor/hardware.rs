// SPDX-License-Identifier: GPL-2.0

//! The facilities of the processor: as the module finds them, or else as Linux shows them.

use super::System;
use corral::CpuSet;
use indexmap::IndexMap;
use procfs::{CpuInfo, FromRead};
use serde::Serialize;
use std::collections::BTreeSet;

const CPUS: &str = "/sys/devices/system/cpu";
/// Each file in `features/`, with the flag in `/proc/cpuinfo` that the feature needs.
const FEATURES: [(&str, Option<&str>); 9] = [
    ("cache_topology", None),
    ("core_types", None),
    ("counters", None),
    ("cache_misses", None),
    ("cache_allocation", Some("cat_l3")),
    ("cache_monitoring", Some("cqm_occup_llc")),
    ("bandwidth_allocation", Some("mba")),
    ("bandwidth_monitoring", Some("cqm_mbm_total")),
    ("thread_director", Some("hfi")),
];

#[derive(Serialize)]
pub(super) struct Feature {
    /// `native`, `modelled`, `likely` or `unavailable`.
    pub(super) state: &'static str,
    /// Why the feature is unavailable.
    pub(super) reason: Option<String>,
    pub(super) cure: Option<&'static str>,
}

pub(crate) struct Hardware {
    pub(super) features: IndexMap<&'static str, Feature>,
    pub(super) has_one_cpu: bool,
    /// The number of last-level caches.
    pub(super) caches: usize,
    /// The processor says so, or the operator does in `big_cpus`.
    pub(super) has_small_cores: bool,
    /// The module is not loaded, and could not be asked.
    pub(super) is_estimated: bool,
}

impl Hardware {
    /// Only reads files, so it loads no module and needs no privilege.
    pub(crate) fn of_this_machine() -> Self {
        Self::examine(&System("/".into()))
    }

    pub(super) fn examine(system: &System) -> Self {
        let is_estimated = !system.is_corral_loaded();
        let processor = Processor::examine(system);
        let online = system.text(&format!("{CPUS}/online"));
        let feature = |name, flag| {
            let text = if is_estimated {
                processor.estimate(system, name, flag)
            } else {
                system.corral(&format!("features/{name}"))
            };
            let states = ["native", "modelled", "likely"];
            let state = states.into_iter().find(|&state| state == text);
            let reason = text.trim_start_matches("unavailable: ");
            Feature {
                state: state.unwrap_or("unavailable"),
                reason: state.is_none().then(|| reason.into()),
                cure: state.is_none().then(|| processor.cure(name, reason)),
            }
        };
        let features = FEATURES.map(|(name, flag)| (name, feature(name, flag)));
        let (cpus, has_small_cores) = if is_estimated {
            (online, processor.is_hybrid)
        } else {
            (system.corral("cpus"), system.corral("big_cpus") != online)
        };
        Self {
            has_one_cpu: cpus.parse::<CpuSet>().is_ok_and(|cpus| cpus.len() == 1),
            features: features.into(),
            caches: processor.caches,
            has_small_cores,
            is_estimated,
        }
    }

    /// Why the feature `name` cannot be used, if it cannot.
    pub(super) fn unavailable_reason(&self, name: &str) -> Option<&str> {
        self.features.get(name)?.reason.as_deref()
    }

    pub(super) fn is_modelled(&self) -> bool {
        let mut features = self.features.values();
        features.any(|feature| feature.state == "modelled")
    }
}

/// What Linux shows of the processor.
struct Processor {
    flags: BTreeSet<String>,
    caches: usize,
    is_hybrid: bool,
}

/// The file `name` that describes the last-level cache of `cpu`, such as `cpu3`.
pub(super) fn last_cache(system: &System, cpu: &str, name: &str) -> Option<String> {
    let directory = format!("{CPUS}/{cpu}/cache");
    let levels = system.list(&directory);
    let last = levels.iter().rfind(|level| level.starts_with("index"))?;
    Some(system.text(&format!("{directory}/{last}/{name}")))
}

impl Processor {
    fn examine(system: &System) -> Self {
        let info = CpuInfo::from_file(system.path("/proc/cpuinfo"));
        let flags = info.iter().filter_map(|info| info.flags(0)).flatten();
        let (mut caches, mut capacities) = (BTreeSet::new(), BTreeSet::new());
        for cpu in system.list(CPUS) {
            caches.extend(last_cache(system, &cpu, "shared_cpu_list"));
            let capacity = system.text(&format!("{CPUS}/{cpu}/cpu_capacity"));
            capacities.extend(capacity.parse::<u32>());
        }
        // As for the module, a core within an eighth of the fastest is a big one.
        let range = capacities.first().zip(capacities.last());
        Self {
            flags: flags.map(String::from).collect(),
            caches: caches.len(),
            is_hybrid: system.has("/sys/bus/event_source/devices/cpu_atom")
                || range.is_some_and(|(&min, &max)| min < max - max / 8),
        }
    }

    /// What the file `name` in `features/` would probably say.
    fn estimate(&self, system: &System, name: &str, flag: Option<&str>) -> String {
        let has_pmu = |pmu| system.has(&format!("/sys/bus/event_source/devices/{pmu}"));
        let reason = match (name, flag) {
            (_, Some(flag)) if !self.flags.contains(flag) => {
                &format!("/proc/cpuinfo has no flag {flag}")
            }
            ("cache_topology", _) if self.caches == 0 => "Linux shows no caches",
            ("counters" | "cache_misses", _) if !has_pmu("cpu") && !has_pmu("cpu_core") => {
                "perf has no PMU here"
            }
            ("core_types" | "thread_director", _) if !self.is_hybrid => {
                "Linux shows one type of core"
            }
            (_, None | Some("hfi")) => return "likely".into(),
            _ if system.mount_of("resctrl").is_some() => "resctrl is mounted",
            _ => return "likely".into(),
        };
        format!("unavailable: {reason}")
    }

    fn cure(&self, name: &str, reason: &str) -> &'static str {
        let is_virtual = self.flags.contains("hypervisor");
        match name {
            _ if reason.contains("resctrl") => "unmount resctrl, then start the plugin again",
            _ if reason.contains("another program") => "reset them: sudo pqos -R",
            _ if reason.contains("intel_hfi runs no table") => {
                "use a kernel with CONFIG_INTEL_HFI_THERMAL; hsp works without it"
            }
            _ if reason.contains("rdt=") => "change rdt= on the kernel's command line, and reboot",
            "cache_topology" => "none is needed; to divide the CPUs, set group_by",
            "core_types" => "if some cores are faster all the same, name them in big_cpus",
            "counters" | "cache_misses" if is_virtual => {
                "this is a virtual machine; have its host pass on the PMU (QEMU: -cpu host,pmu=on)"
            }
            "counters" => {
                "enable the counters in the firmware, and use a kernel that knows this processor"
            }
            "cache_misses" => "it takes working counters, and on AMD a Zen 2 or later",
            "thread_director" => "it takes a hybrid Intel processor; hsp works without it",
            _ if is_virtual => {
                "a virtual machine has no cache or bandwidth control; run Corral on its host"
            }
            _ => "it takes a processor with Intel RDT or AMD PQoS, as most servers have",
        }
    }
}
