// SPDX-License-Identifier: GPL-2.0

//! Gives each application CPUs of its own, and fences those that flood the cache into two ways.

#![forbid(unsafe_code)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

use corral::prelude::*;

plugin! {
    policy: Partition,
    name: "corral_partition",
    description: "Corral plugin that gives each application its own CPUs",
}

parameters! {
    struct Settings {
        /// The CPUs that are left to everything else.
        spare_cpus: u32 = 0, number(0, 1023);
        /// The memory traffic from which an application is fenced.
        flood_mbps: u32 = 3000, number(0, 1_000_000);
    }
}

#[derive(Default)]
struct Partition {
    partitions: u32,
}

impl Policy for Partition {
    type Parameters = Settings;

    const OWNS: Resources = Resources::BOTH;
    const SUBSCRIPTIONS: Subscriptions = Subscriptions::APPLICATIONS;
    const STATISTICS: &'static [Statistic<Self>] = &[("partitions", |it| it.partitions.into())];

    fn decide(
        &mut self,
        view: &View,
        settings: &Settings,
        plan: &mut Plan,
        budget: &mut Budget,
    ) -> Result {
        // Group by group, so that neighbouring CPUs share a cache.
        let all = view.groups.iter().flat_map(|group| group.cpus.iter());
        let cpus = List::collect(all.skip(settings.spare_cpus as usize))?;
        // With more applications than CPUs, they start to share.
        let mut next = cpus.iter().copied().cycle();

        self.partitions = view.applications.len() as u32;
        for (index, app) in (0..).zip(&view.applications) {
            budget.spend(1)?;
            let count = even_share(cpus.len() as u32, self.partitions, index);
            let share: CpuSet = next.by_ref().take(count as usize).collect();
            if !share.is_empty() {
                plan.confine(app.id, share)?;
                plan.set_thread_target(app.id, count)?;
            }
        }

        // A machine that cannot partition its caches shows none.
        let floods = |app: &Application| app.bandwidth_mbps >= Some(settings.flood_mbps);
        for app in view.applications.iter().filter(|app| floods(app)) {
            budget.spend(view.caches.len())?;
            for cache in view.caches.iter().filter(|cache| cache.ways > 2) {
                plan.allot(app.id, cache.id, WayMask::span(0, 2))?;
            }
        }
        Ok(())
    }
}
