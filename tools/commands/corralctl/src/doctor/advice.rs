// SPDX-License-Identifier: GPL-2.0

//! Which plugins a machine can use. `Documentation/guide/quick-start.rst` gives the reasons.

use super::Hardware;
use corral_control::builtin;
use corral_policy::{Facilities, Resources};

/// They start on any machine, but with one type of core have nothing to do.
const FOR_HYBRIDS: [&str; 2] = ["aarr", "hsp"];

/// What a machine lacks for a plugin.
pub(super) struct Fit {
    pub(super) plugin: &'static str,
    pub(super) missing: Vec<&'static str>,
}

pub(super) struct Advice {
    pub(super) fits: Vec<Fit>,
    /// `None` if no plugin can do anything here.
    pub(super) plugin: Option<&'static str>,
    pub(super) reason: &'static str,
}

impl Advice {
    pub(super) fn new(hardware: &Hardware) -> Self {
        let fits = builtin::all().into_iter().map(|plugin| Fit {
            plugin: plugin.name,
            missing: hardware.missing_for(plugin.name),
        });
        let suits = |name| hardware.missing_for(name).is_empty();
        let (plugin, reason) = if suits("hsp") {
            (
                Some("hsp"),
                "it gives the big cores to the programs that gain most",
            )
        } else if suits("fair") {
            (
                Some("fair"),
                "it evens out how much programs slow each other through cache and memory",
            )
        } else if suits("dino") && hardware.caches > 1 {
            (
                Some("dino"),
                "it spreads the programs that miss a lot over the caches",
            )
        } else if suits("elastic") {
            (
                Some("elastic"),
                "it lends idle cores to the programs that you make borrowers, \
                 and changes nothing without one",
            )
        } else {
            (None, "with one CPU there is nothing to divide")
        };
        Self {
            fits: fits.collect(),
            plugin,
            reason,
        }
    }

    /// The verdict as a sentence. `elastic` is what is left, so the hardware does not speak for it.
    pub(super) fn verdict(&self) -> String {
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
        let needed =
            (Facilities::NAMED.iter()).filter(|(facility, _)| plugin.needs.contains(*facility));
        let mut missing = Vec::from_iter(needed.map(|&(_, name)| name));
        missing.retain(|name| self.lack(name).is_some());
        if FOR_HYBRIDS.contains(&plugin.name) && !self.has_small_cores {
            missing.push("core_types");
        }
        if self.has_one_cpu && plugin.owns.overlaps(Resources::PLACEMENT) {
            missing.push("several_cpus");
        }
        missing
    }
}
