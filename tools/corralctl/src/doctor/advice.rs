// SPDX-License-Identifier: GPL-2.0

//! Which plugins a machine can use. `Documentation/choosing.rst` gives the reasons.

use super::Hardware;
use corral_control::shipped;
use corral_sim::policy::Facilities;

/// They start on any machine, but with one type of core have nothing to do.
const FOR_HYBRIDS: [&str; 2] = ["aarr", "hsp"];

/// What a machine lacks for a plugin.
pub(super) struct Fit {
    pub(super) plugin: &'static str,
    pub(super) missing: Vec<&'static str>,
}

pub(super) struct Advice {
    pub(super) fits: Vec<Fit>,
    pub(super) plugin: &'static str,
    pub(super) reason: &'static str,
}

impl Advice {
    pub(super) fn new(hardware: &Hardware) -> Self {
        let fits = Vec::from_iter(shipped::all().iter().map(|it| fit(it, hardware)));
        let suits = |name| {
            fits.iter()
                .any(|it| it.plugin == name && it.missing.is_empty())
        };
        let (plugin, reason) = if suits("hsp") {
            (
                "hsp",
                "it gives the big cores to the programs that gain most",
            )
        } else if suits("fair") {
            (
                "fair",
                "it evens out how much programs slow each other through cache and memory",
            )
        } else if suits("dino") && hardware.caches > 1 {
            (
                "dino",
                "it spreads the programs that miss a lot over the caches",
            )
        } else {
            (
                "elastic",
                "it lends idle cores to OpenMP programs, and needs no special hardware",
            )
        };
        Self {
            fits,
            plugin,
            reason,
        }
    }
}

fn fit(plugin: &shipped::Plugin, hardware: &Hardware) -> Fit {
    let needed = Facilities::NAMED
        .iter()
        .filter(|it| plugin.needs.contains(it.0));
    let mut missing = Vec::from_iter(
        needed
            .map(|it| it.1)
            .filter(|it| hardware.lack(it).is_some()),
    );
    if FOR_HYBRIDS.contains(&plugin.name) && !hardware.has_small_cores {
        missing.push("core_types");
    }
    Fit {
        plugin: plugin.name,
        missing,
    }
}
