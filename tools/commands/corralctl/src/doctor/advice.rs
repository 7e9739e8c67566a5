// SPDX-License-Identifier: GPL-2.0

//! Which plugins a machine can use. `Documentation/guide/quick-start.rst` gives the reasons.

use super::Hardware;
use corral_control::builtin;
use corral_policy::{Facilities, Resources};
use serde::Serialize;

/// These plugins start on any machine, but with one type of core have nothing to do.
const FOR_HYBRIDS: [&str; 2] = ["aarr", "hsp"];

#[derive(Serialize)]
pub(super) struct Recommendation {
    /// `None` if no plugin can do anything here.
    pub(super) plugin: Option<&'static str>,
    reason: &'static str,
}

impl Recommendation {
    pub(super) fn new(hardware: &Hardware) -> Self {
        let suits = |plugin| {
            hardware.missing_for(plugin).is_empty() && (plugin != "dino" || hardware.caches > 1)
        };
        let by_preference = ["hsp", "fair", "dino", "elastic"];
        let plugin = by_preference.into_iter().find(|&plugin| suits(plugin));
        let reason = match plugin {
            Some("hsp") => "it gives the big cores to the programs that gain most",
            Some("fair") => {
                "it evens out how much programs slow each other through cache and memory"
            }
            Some("dino") => "it spreads the programs that miss a lot over the caches",
            Some(_) => {
                "it lends idle cores to the programs that you make borrowers, \
                 and changes nothing without one"
            }
            None => "with one CPU there is nothing to divide",
        };
        Self { plugin, reason }
    }

    /// `elastic` is recommended when nothing else suits, so its sentence promises less.
    pub(super) fn sentence(&self) -> String {
        let reason = self.reason;
        match self.plugin {
            None => format!("No plugin helps on this machine: {reason}."),
            Some("elastic") => format!("Whether elastic helps depends on your programs: {reason}."),
            Some(plugin) => format!("{plugin} suits this machine: {reason}."),
        }
    }
}

impl Hardware {
    /// What keeps `plugin` from starting here, or from having any effect: names of features, or
    /// `several_cpus`. Empty if it is usable, or not one of Corral's own.
    pub(crate) fn missing_for(&self, plugin: &str) -> Vec<&'static str> {
        let Some(plugin) = builtin::find(plugin) else {
            return Vec::new();
        };
        let mut missing = Vec::new();
        for &(facility, name) in Facilities::NAMED.iter() {
            if plugin.needs.contains(facility) && self.unavailable_reason(name).is_some() {
                missing.push(name);
            }
        }
        let lacks_misses = self.unavailable_reason("cache_misses").is_some();
        if plugin.needs_misses && lacks_misses && !missing.contains(&"counters") {
            missing.push("cache_misses");
        }
        if FOR_HYBRIDS.contains(&plugin.name) && !self.has_small_cores {
            missing.push("core_types");
        }
        if self.has_one_cpu && plugin.owns.overlaps(Resources::PLACEMENT) {
            missing.push("several_cpus");
        }
        missing
    }
}
