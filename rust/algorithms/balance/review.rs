// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Beyond the thesis: checks a first placement against the contention model.
//!
//! To the indicators all light applications are alike. But some suffer beside streaming ones,
//! which leave them less than the one way that they need.

use super::{
    load::Thresholds,
    pair::{loads, Both, Job, Side},
    peak_mbps, streaming_ways, Settings,
};
use crate::{
    cluster::cluster_unless_oversubscribed, contention::predict, learn::Program, partition::Score,
    Class,
};
use corral_policy::{Budget, Cache, Fixed, List, Result};

/// The fall in unfairness that is worth a migration.
const MIN_GAIN: Fixed = Fixed::ratio(1, 100);
/// A light application that is slowed less than this with one way is safe anywhere.
const FRAGILE: Fixed = Fixed::ratio(102, 100);

/// Two groups, and the programs that their jobs refer to.
pub(super) struct Review<'a> {
    pub(super) caches: Both<&'a Cache>,
    pub(super) programs: &'a [Program<'a>],
    pub(super) settings: &'a Settings,
    pub(super) thresholds: &'a Thresholds,
}

impl Review<'_> {
    /// Protects the fragile applications in two assignments, and says whether `new` is then enough fairer.
    pub(super) fn prefers(
        &self,
        new: &mut List<Job>,
        old: &mut List<Job>,
        budget: &mut Budget,
    ) -> Result<bool> {
        Ok(self.protect_fragile(new, budget)? + MIN_GAIN <= self.protect_fragile(old, budget)?)
    }

    /// Exchanges each fragile light application for the one of the other group that makes the two
    /// fairest, if that does not give algorithm 3 a reason to undo it. Returns the unfairness.
    fn protect_fragile(&self, jobs: &mut List<Job>, budget: &mut Budget) -> Result<Fixed> {
        jobs.sort_by_key(|job| job.program);
        let is_free = |job: &Job| !job.stays && job.threads.total() == 1;
        let is_fragile =
            |job: &Job| job.demand.class == Class::Light && job.demand.sensitivity >= FRAGILE;
        let mut least = self.unfairness(jobs, budget)?;
        for index in 0..jobs.len() {
            let Some(&fragile) = jobs
                .get(index)
                .filter(|job| is_free(job) && is_fragile(job))
            else {
                continue;
            };
            let (before, mut best) = (loads(jobs), None);
            let mut to_beat = least - MIN_GAIN;
            for partner in 0..jobs.len() {
                if !jobs
                    .get(partner)
                    .is_some_and(|job| is_free(job) && job.threads != fragile.threads)
                {
                    continue;
                }
                let mut trial = List::collect(jobs.iter().copied())?;
                change_sides(&mut trial, [index, partner]);
                let unfairness = self.unfairness(&trial, budget)?;
                if unfairness < to_beat && !self.thresholds.call_for(loads(&trial), before) {
                    (to_beat, best) = (unfairness, Some(partner));
                }
            }
            if let Some(partner) = best {
                change_sides(jobs, [index, partner]);
                least = to_beat;
            }
        }
        Ok(least)
    }

    /// What the model predicts once LFOC+ has divided both caches.
    fn unfairness(&self, jobs: &[Job], budget: &mut Budget) -> Result<Fixed> {
        let mut score = Score::NONE;
        for side in [Side::Local, Side::Remote] {
            let cache = self.caches[side];
            budget.spend(jobs.len().saturating_mul(cache.ways as usize))?;
            let member =
                |job: &Job| Some(self.programs.get(job.program)?.member(job.threads[side]));
            let members = jobs
                .iter()
                .filter(|job| job.threads[side] > 0)
                .filter_map(member);
            let members = List::collect(members)?;
            let partition = cluster_unless_oversubscribed(
                &members,
                cache,
                streaming_ways(cache, self.settings.streaming_ways),
                budget,
            )?;
            let masks = partition.masks(members.iter().map(|member| member.profile), cache)?;

            let tenants = members
                .iter()
                .zip(&masks)
                .map(|(member, &mask)| member.tenant(mask));
            let mut tenants = List::collect(tenants)?;
            predict(&mut tenants, peak_mbps(cache, self.settings.peak_mbps));
            score = score.and(Score::of(tenants.iter().map(|tenant| tenant.slowdown)));
        }
        Ok(score.unfairness())
    }
}

fn change_sides(jobs: &mut [Job], indices: [usize; 2]) {
    for index in indices {
        if let Some(Job { threads, .. }) = jobs.get_mut(index) {
            core::mem::swap(&mut threads.local, &mut threads.remote);
        }
    }
}
