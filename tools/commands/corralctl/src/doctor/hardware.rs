// SPDX-License-Identifier: GPL-2.0

//! The facilities of the processor: as the module finds them, or else as Linux shows them.

use super::System;
use corral::CpuSet;
use std::collections::BTreeSet;

const CPUS: &str = "/sys/devices/system/cpu";
/// Each is a file in `features/`.
const NAMES: [&str; 8] = [
    "cache_topology",
    "core_types",
    "counters",
    "cache_allocation",
    "cache_monitoring",
    "bandwidth_allocation",
    "bandwidth_monitoring",
    "thread_director",
];

pub(super) struct Feature {
    pub(super) name: &'static str,
    /// `native`, `modelled`, `likely` or `unavailable`.
    pub(super) state: &'static str,
    /// Why it is unavailable.
    pub(super) reason: Option<String>,
    pub(super) cure: Option<&'static str>,
}

pub(crate) struct Hardware {
    pub(super) features: Vec<Feature>,
    pub(super) has_one_cpu: bool,
    /// Of the last level.
    pub(super) caches: usize,
    /// By the processor's word, or by the operator's in `big_cpus`.
    pub(super) has_small_cores: bool,
    /// The module is not loaded, and could not be asked.
    pub(super) is_estimated: bool,
}

impl Hardware {
    /// Only reads files, so it loads no module and needs no privilege.
    pub(crate) fn of_this_machine() -> Self {
        Self::examine(&System::at("/"))
    }

    pub(super) fn examine(system: &System) -> Self {
        let is_estimated = !system.is_corral_loaded();
        let processor = Processor::examine(system);
        let feature = |name| {
            let text = match is_estimated {
                true => processor.estimate(system, name),
                false => system.corral(&format!("features/{name}")),
            };
            let state = ["native", "modelled", "likely"]
                .into_iter()
                .find(|&it| it == text);
            let reason = text.trim_start_matches("unavailable: ");
            Feature {
                name,
                state: state.unwrap_or("unavailable"),
                reason: state.is_none().then(|| reason.into()),
                cure: state.is_none().then(|| processor.cure(name, reason)),
            }
        };
        let cpus = if is_estimated {
            system.text(&format!("{CPUS}/online"))
        } else {
            system.corral("cpus")
        };
        Self {
            has_one_cpu: cpus.parse::<CpuSet>().is_ok_and(|cpus| cpus.len() == 1),
            features: NAMES.map(feature).into(),
            caches: processor.caches,
            has_small_cores: match is_estimated {
                true => processor.is_hybrid,
                false => system.corral("big_cpus") != system.text(&format!("{CPUS}/online")),
            },
            is_estimated,
        }
    }

    /// Why the feature `name` cannot be used, if it cannot.
    pub(super) fn lack(&self, name: &str) -> Option<&str> {
        let feature = self.features.iter().find(|it| it.name == name);
        feature.and_then(|it| it.reason.as_deref())
    }

    pub(super) fn is_modelled(&self) -> bool {
        self.features.iter().any(|it| it.state == "modelled")
    }
}

/// What Linux shows of it.
struct Processor {
    flags: BTreeSet<String>,
    caches: usize,
    is_hybrid: bool,
}

/// The folder that describes the last-level cache of `cpu`, such as `cpu3`.
pub(super) fn last_cache(system: &System, cpu: &str) -> Option<String> {
    let folder = format!("{CPUS}/{cpu}/cache");
    let last = (system.list(&folder).into_iter()).rfind(|it| it.starts_with("index"))?;
    Some(format!("{folder}/{last}"))
}

impl Processor {
    fn examine(system: &System) -> Self {
        let info = system.text("/proc/cpuinfo");
        let flags = info
            .lines()
            .find(|it| it.starts_with("flags"))
            .unwrap_or_default();
        let cpus = system.list(CPUS);
        let caches = cpus.iter().filter_map(|cpu| last_cache(system, cpu));
        let sharers = caches.map(|it| system.text(&format!("{it}/shared_cpu_list")));
        let capacity = |cpu| {
            system
                .text(&format!("{CPUS}/{cpu}/cpu_capacity"))
                .parse::<u32>()
                .ok()
        };
        let capacities = BTreeSet::from_iter(cpus.iter().filter_map(capacity));
        // As for the module, a core within an eighth of the fastest is a big one.
        let range = capacities.first().zip(capacities.last());
        Self {
            flags: flags.split_whitespace().map(String::from).collect(),
            caches: BTreeSet::from_iter(sharers).len(),
            is_hybrid: system.has("/sys/bus/event_source/devices/cpu_atom")
                || range.is_some_and(|(&least, &most)| least < most - most / 8),
        }
    }

    /// What the file `name` in `features/` would probably say.
    fn estimate(&self, system: &System, name: &str) -> String {
        let has_pmu = |pmu| system.has(&format!("/sys/bus/event_source/devices/{pmu}"));
        let flag = |flag: &str| {
            let is_taken = name != "thread_director" && system.mount_of("resctrl").is_some();
            match self.flags.contains(flag) {
                true => is_taken.then(|| "resctrl is mounted".into()),
                false => Some(format!("/proc/cpuinfo has no flag {flag}")),
            }
        };
        let unless = |present: bool, reason: &str| (!present).then(|| reason.into());
        let obstacle: Option<String> = match name {
            "cache_topology" => unless(self.caches > 0, "Linux shows no caches"),
            "core_types" => unless(self.is_hybrid, "Linux shows one type of core"),
            "counters" => unless(
                has_pmu("cpu") || has_pmu("cpu_core"),
                "perf has no PMU here",
            ),
            "cache_allocation" => flag("cat_l3"),
            "cache_monitoring" => flag("cqm_occup_llc"),
            "bandwidth_allocation" => flag("mba"),
            "bandwidth_monitoring" => flag("cqm_mbm_total"),
            _ => flag("hfi").or(unless(self.is_hybrid, "Linux shows one type of core")),
        };
        obstacle.map_or("likely".into(), |it| format!("unavailable: {it}"))
    }

    fn cure(&self, name: &str, reason: &str) -> &'static str {
        let is_virtual = self.flags.contains("hypervisor");
        match name {
            _ if reason.contains("resctrl") => "unmount resctrl, then start the plugin again",
            _ if reason.contains("another program") => "reset them: sudo pqos -R",
            _ if reason.contains("thermald") => "start thermald",
            "cache_topology" => "none is needed; to divide the CPUs, set group_by",
            "core_types" => "if some cores are faster all the same, name them in big_cpus",
            "counters" if is_virtual => {
                "this is a virtual machine; have its host pass on the PMU (QEMU: -cpu host,pmu=on)"
            }
            "counters" => {
                "enable the counters in the firmware, and use a kernel that knows this processor"
            }
            "thread_director" => "it takes a hybrid Intel processor; hsp works without it",
            _ if is_virtual => {
                "a virtual machine has no cache or bandwidth control; run Corral on its host"
            }
            _ => "it takes a processor with Intel RDT or AMD PQoS, as most servers have",
        }
    }
}
