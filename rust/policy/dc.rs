// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Divide&Content: spreads contention evenly over the caches, then divides each with LFOC+.
//!
//! After sections 3.2 and 4 of C. Bilbao's thesis on PMCSched. A group is the CPUs of one cache.
//! Beyond the thesis, an application is placed as soon as its class is known, even if the groups
//! are not uneven enough for algorithm 3, and that placement is reviewed by the contention model.

mod balance;
mod groups;
mod load;
mod review;

pub(crate) use {groups::Groups, load::peak_mbps};

use crate::{
    budget::if_affordable,
    learn::{self, Learner},
    lease,
    lfoc::cluster,
    placement::{Homes, Mapping},
    sites::Sites,
    Application, Assessment, Budget, Cache, Counting, Facilities, List, Member, Partition,
    PerApplication, Plan, Policy, Resources, Result, Statistic, Subscriptions, View,
};

crate::parameters! {
    /// The settings of [`DivideAndContent`].
    pub struct Parameters {
        /// The size of a partition for streaming programs, and their LLC load.
        streaming_ways: u32 = 2, number(1, 31);
        /// The misses per 1,000 cycles from which a program may be streaming.
        streaming_threshold: u32 = 10, number(1, 1000);
        /// The samples that a sweep takes at each size.
        sampling_windows: u32 = 2, number(1, 100);
        /// How long an application stays in its group after a move.
        min_migration_period_ms: u32 = 8_000, number(0, 3_600_000);
        /// Where the memory of one group saturates, in MB/s; 0 is the default.
        peak_mbps: u32 = 0, number(0, 10_000_000);
        /// By how many ways the LLC loads of two groups must differ.
        llc_load_threshold: u32 = 5, number(0, 1024);
        /// The part of the peak up to which bandwidth is no reason to balance.
        low_bandwidth_percent: u32 = 15, number(0, 100);
        /// The part of the peak by which the bandwidth loads of two groups must differ.
        bandwidth_load_percent: u32 = 35, number(0, 100);
        /// Whether newcomers are placed at once and by the model. The thesis does neither.
        first_placement: bool = true, flag();
    }
}

/// The policy of `corral_dc`.
#[derive(Default)]
pub struct DivideAndContent {
    learner: Learner,
    homes: Homes,
    /// Whether each application has had its first placement.
    placed: PerApplication<bool>,
}

impl Policy for DivideAndContent {
    type Parameters = Parameters;

    const OWNS: Resources = Resources::BOTH;
    const PERIOD_MS: u32 = 1000;
    const SUBSCRIPTIONS: Subscriptions = Subscriptions::APPLICATIONS;
    const NEEDS: Facilities = Facilities::COUNTERS.and(Facilities::CACHE_ALLOCATION);
    const COUNTING: Counting = learn::COUNTING;
    const STATISTICS: &'static [Statistic<Self>] =
        learn::statistics![("migrations", |this| this.homes.migrations),];

    fn decide(
        &mut self,
        view: &View,
        parameters: &Parameters,
        plan: &mut Plan,
        budget: &mut Budget,
    ) -> Result {
        let settings = learn::Settings {
            streaming_threshold: parameters.streaming_threshold,
            sampling_windows: parameters.sampling_windows,
            full_curves: false,
        };
        let (sites, busy) = self.learner.observe(view, &settings)?;
        let programs = self.learner.programs(&busy, &settings)?;
        let known = programs.iter().map(|it| it.busy);
        let mut mapping =
            (self.homes).recall(view, &sites, known, parameters.min_migration_period_ms)?;

        if self.learner.is_settled(view) {
            let stable = stable_groups(view, &sites, &mapping, &self.learner)?;
            let fresh = groups_with_newcomers(&mut self.placed, view, &mapping, &stable)?;
            let mut groups = Groups::new(&view.caches, &programs, &mut mapping, parameters)?;
            // What is left undone for lack of steps is still a valid mapping.
            if_affordable(budget.with_part(budget.left() / 2, |budget| {
                if parameters.first_placement {
                    groups.settle(&fresh, &stable, budget)?;
                }
                match view.window_ends {
                    true => groups.divide_and_content(&stable, budget),
                    false => Ok(()),
                }
            }))?;
        }
        self.homes.commit(view, &sites, &mapping, plan)?;

        let leases = lease::divide_caches(view, &programs, &mapping, |members, cache| {
            partition(members, cache, parameters.streaming_ways, budget)
        })?;
        self.learner.publish(view, &sites, &busy, leases, plan)
    }

    fn assess(&self, app: &Application, parameters: &Parameters) -> Assessment {
        self.learner.assess(app, parameters.streaming_threshold)
    }
}

/// The groups that are not in sampling mode and have no migrations pending.
pub(crate) fn stable_groups(
    view: &View,
    sites: &Sites,
    mapping: &Mapping<'_>,
    learner: &Learner,
) -> Result<List<usize>> {
    let calm = |site| (!learner.is_sampling(view, site)).then_some(site);
    let mut stable = List::collect((0..view.caches.len()).map(calm))?;
    for worker in mapping.workers.iter().filter(|it| it.thread.runnable) {
        if sites.of(worker.thread) != Some(worker.origin) {
            stable.get_mut(worker.origin).map(Option::take);
        }
    }
    List::collect(stable.iter().flatten().copied())
}

/// Those of the `stable` groups that hold an application for the first time.
fn groups_with_newcomers(
    placed: &mut PerApplication<bool>,
    view: &View,
    mapping: &Mapping<'_>,
    stable: &[usize],
) -> Result<List<usize>> {
    placed.refresh(view)?;
    let mut fresh = List::new();
    for worker in mapping
        .workers
        .iter()
        .filter(|it| stable.binary_search(&it.site).is_ok())
    {
        let is_new = !core::mem::replace(placed.entry(worker.app)?, true);
        if let (true, Err(index)) = (is_new, fresh.binary_search(&worker.site)) {
            fresh.insert(index, worker.site)?;
        }
    }
    Ok(fresh)
}

/// Whether `cache` has more threads than CPUs. Its programs then take turns, and partitions would
/// stand empty while their owners wait.
pub(crate) fn is_oversubscribed(threads: impl Iterator<Item = u32>, cache: &Cache) -> bool {
    threads.fold(0, u32::saturating_add) > cache.cpus.count()
}

/// LFOC+'s clusters, or none if the group is oversubscribed.
pub(crate) fn partition(
    members: &[Member<'_>],
    cache: &Cache,
    streaming_ways: u32,
    budget: &mut Budget,
) -> Result<Partition> {
    match is_oversubscribed(members.iter().map(|it| it.threads), cache) {
        true => Partition::shared(members.len(), cache.ways),
        false => cluster(members, cache, streaming_ways, budget),
    }
}
