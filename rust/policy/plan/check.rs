// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a plan may ask for.

use super::Plan;
use crate::{Cpu, CpuSet, Error, List, Resources, Result, ThreadId, View};

impl Plan {
    /// Checks that a policy which owns `owns` may ask for this plan when it sees `view`.
    pub fn check(&mut self, view: &View, owns: Resources) -> Result {
        let known = |id| view.application(id).is_some();
        require(
            self.grants.iter().all(|(id, _)| known(*id))
                && self.allotments().all(|(id, ..)| known(id))
                && self.priorities.iter().all(|(id, _)| known(*id))
                && self.windows.iter().all(|(id, _)| known(*id)),
            "names an unknown application",
        )?;
        self.check_placement(view, owns)?;
        self.check_priorities(owns)?;
        self.check_memory(view, owns)?;
        self.check_thread_limits(view, owns)
    }

    fn check_placement(&mut self, view: &View, owns: Resources) -> Result {
        let check_cpus = |cpus: &CpuSet, confined: bool| {
            require(!(confined && cpus.is_empty()), "confines to no CPU")?;
            require(cpus.is_within(&view.cpus), "uses a CPU outside `cpus`")
        };

        let places = !self.grants.is_empty() || !self.threads.is_empty() || self.gates_beacons;
        require(
            !places || owns.overlaps(Resources::PLACEMENT),
            "places threads, but the plugin does not own placement",
        )?;
        require(
            self.suspensions.is_empty() || owns.overlaps(Resources::PLACEMENT),
            "suspends a thread, but the plugin does not own placement",
        )?;
        self.suspensions.sort_and_dedup_by_key(|&id| id);
        for (_, grant) in &self.grants {
            check_cpus(&grant.cpus, grant.confined)?;
            let target = grant.thread_target.unwrap_or(1);
            require(
                (1..=Cpu::LIMIT).contains(&target),
                "has a thread target out of range",
            )?;
        }
        require(sort_unique(&mut self.admissions), "admits a thread twice")?;
        require(
            sort_unique(&mut self.precedences),
            "sets a thread's precedence twice",
        )?;
        require(sort_unique(&mut self.threads), "places a thread twice")?;
        let mut placements = self.threads.iter();
        placements.try_for_each(|(_, cpus)| check_cpus(cpus, true))
    }

    fn check_priorities(&mut self, owns: Resources) -> Result {
        require(
            sort_unique(&mut self.thread_priorities),
            "sets a thread's priority twice",
        )?;
        let of_applications = self.priorities.iter().map(|(_, attr)| attr);
        let of_threads = self.thread_priorities.iter().map(|(_, attr)| attr);
        for attr in of_applications.chain(of_threads) {
            require(
                owns.overlaps(Resources::PLACEMENT),
                "sets a priority, but the plugin does not own placement",
            )?;
            require(attr.is_in_range(), "has a priority out of range")?;
        }
        Ok(())
    }

    fn check_memory(&self, view: &View, owns: Resources) -> Result {
        for (_, id, allotment) in self.allotments() {
            require(
                owns.overlaps(Resources::MEMORY),
                "allots cache, but the plugin does not own memory",
            )?;
            let cache = view.caches.iter().find(|cache| cache.id == id);
            let cache = cache.ok_or(Error::BadPlan("names an unknown cache"))?;
            require(
                cache.accepts(allotment.ways),
                "has a mask that the cache does not take",
            )?;
            require(allotment.cap_mbps != Some(0), "caps bandwidth at 0")?;
        }
        Ok(())
    }

    fn check_thread_limits(&mut self, view: &View, owns: Resources) -> Result {
        require(
            sort_unique(&mut self.thread_limits),
            "limits a thread twice",
        )?;
        for (_, limits) in &self.thread_limits {
            require(limits.max_ways != Some(0), "limits a thread to no ways")?;
            require(limits.cap_mbps != Some(0), "caps bandwidth at 0")?;
            if let Some(ways) = limits.ways {
                require(
                    owns.overlaps(Resources::MEMORY),
                    "allots cache, but the plugin does not own memory",
                )?;
                require(
                    !view.caches.is_empty() && view.caches.iter().all(|cache| cache.accepts(ways)),
                    "has a mask that the cache does not take",
                )?;
            }
        }
        Ok(())
    }
}

/// Sorts `entries` by thread, and says whether each thread has only one.
fn sort_unique<T>(entries: &mut List<(ThreadId, T)>) -> bool {
    entries.sort_by_key(|(id, _)| *id);
    entries.is_sorted_by(|(one, _), (next, _)| one < next)
}

fn require(holds: bool, fault: &'static str) -> Result {
    holds.then_some(()).ok_or(Error::BadPlan(fault))
}
