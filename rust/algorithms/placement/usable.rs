// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which CPUs of each domain count as room, when affinities or cpusets leave some out.

use crate::{busy::Busy, domains::Domains};
use corral_policy::{CpuSet, List, Result, View};

/// For each domain, the CPUs that a program must be allowed if it is to be placed there. Any
/// programs that fit in the domain can then have a CPU each. Empty if that is all of its CPUs.
///
/// These are the CPUs that the `programs` have in common, if they have a core for each of the
/// `threads`. Otherwise they are those that any of the programs may use.
pub(super) fn usable_cpus(
    view: &View,
    domains: &Domains,
    programs: &[&Busy<'_>],
    threads: u32,
) -> Result<List<CpuSet>> {
    let mut masks = List::<&CpuSet>::new();
    for Busy { allowed, .. } in programs {
        if masks.last() != Some(&allowed) && spans_domains(domains, allowed) {
            masks.push(allowed)?;
        }
    }
    if masks.iter().all(|mask| view.cpus.is_within(mask)) {
        return Ok(List::new());
    }
    let union: CpuSet = masks.iter().map(|mask| **mask).collect();
    let any = List::collect(domains.cpus.iter().map(|cpus| *cpus & union))?;
    let common = List::collect(any.iter().map(|cpus| common_part(cpus, &masks)))?;
    let cores = common.iter().map(|cpus| view.siblings.count_cores(cpus));
    Ok(if cores.sum::<u32>() >= threads {
        common
    } else {
        any
    })
}

fn spans_domains(domains: &Domains, cpus: &CpuSet) -> bool {
    let first = cpus.iter().find_map(|cpu| domains.of_cpu(cpu));
    (first.and_then(|domain| domains.cpus.get(domain))).is_some_and(|own| !cpus.is_within(own))
}

/// The part of `cpus` that is in all `masks`, except for those that would take the part below
/// three quarters. One narrow mask must not crowd the other programs out of a domain.
fn common_part(cpus: &CpuSet, masks: &[&CpuSet]) -> CpuSet {
    let min_count = cpus.count().saturating_sub(cpus.count() / 4);
    masks.iter().fold(*cpus, |common, mask| {
        let narrowed = common & **mask;
        if narrowed.count() >= min_count {
            narrowed
        } else {
            common
        }
    })
}
