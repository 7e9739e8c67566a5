// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Beyond the thesis: checks the moves between two groups against the contention model.
//!
//! The indicators do not say what a move gains, nor what it costs. And to them all light
//! applications are alike, although some suffer beside streaming ones, which leave them less than
//! the one way that they need.

use super::{
    load::Thresholds,
    pair::{Both, Job, Side},
    peak_mbps, streaming_ways, Settings,
};
use crate::{
    cluster::cluster_unless_oversubscribed,
    contention::{predict, share_bandwidth, Tenant},
    learn::Program,
    partition::Score,
    Class,
};
use corral_policy::{Budget, Cache, Fixed, List, Profile, Result};

/// The fall in unfairness that is worth a change, after paying for the moves.
const MIN_GAIN: Fixed = Fixed::ratio(1, 100);
/// The part of the throughput that a change may cost, with its moves.
const MAX_LOSS: Fixed = Fixed::ratio(1, 100);
/// The fall in unfairness that pays for moves, as a multiple of the throughput that they cost.
const GAIN_PER_LOSS: Fixed = Fixed::whole(2);
/// The part of its speed that a moved thread loses to a cold cache, over its next stay.
const COLD_CACHE_LOSS: Fixed = Fixed::ratio(2, 1000);
/// What it loses to remote memory, for each miss per 1,000 cycles. A miss takes some 100 cycles
/// more, of which about a tenth is not hidden, for a fifth of the stay.
const REMOTE_LOSS_PER_MISS: Fixed = Fixed::ratio(2, 1000);
/// A light application that is slowed less than this with one way is safe anywhere.
const FRAGILE: Fixed = Fixed::ratio(102, 100);

/// Two groups, and the programs that their jobs refer to.
pub(super) struct Review<'a> {
    pub(super) caches: Both<&'a Cache>,
    pub(super) programs: &'a [Program<'a>],
    pub(super) settings: &'a Settings,
    pub(super) thresholds: &'a Thresholds,
}

/// What the model predicts for one assignment of the jobs.
#[derive(Clone, Copy)]
struct Forecast {
    unfairness: Fixed,
    /// The mean speed of the applications, where 1 is their speed alone.
    speed: Fixed,
    /// What getting there takes off that.
    move_loss: Fixed,
}

impl Forecast {
    /// The unfairness, plus the price of the moves.
    fn cost(&self) -> Fixed {
        self.unfairness + self.move_loss * GAIN_PER_LOSS
    }

    fn keeps_throughput_of(&self, now: &Self) -> bool {
        self.speed - self.move_loss >= now.speed * (Fixed::ONE - MAX_LOSS)
    }
}

impl<'a> Review<'a> {
    /// Whether `balanced`, which the indicators call for, is no worse than the `current` jobs.
    pub(super) fn allows(
        &self,
        current: &[Job],
        balanced: &[Job],
        budget: &mut Budget,
    ) -> Result<bool> {
        let (now, then) = (
            self.forecast(current, budget)?,
            self.forecast(balanced, budget)?,
        );
        Ok(Self::is_harmless(&then, &now))
    }

    fn is_harmless(then: &Forecast, now: &Forecast) -> bool {
        then.keeps_throughput_of(now) && then.cost() <= now.cost() + MIN_GAIN
    }

    /// Protects the fragile applications in both assignments, and says whether `balanced` is then
    /// the better one. If it `is_called_for`, it only has to be no worse.
    pub(super) fn prefers(
        &self,
        current: &mut [Job],
        balanced: &mut [Job],
        is_called_for: bool,
        budget: &mut Budget,
    ) -> Result<bool> {
        let now = self.forecast(current, budget)?;
        let moved = self.forecast(balanced, budget)?;
        let moved = self.protect_fragile(balanced, moved, &now, budget)?;
        let kept = self.protect_fragile(current, now, &now, budget)?;
        let is_fairer = moved.cost() + MIN_GAIN <= kept.cost();
        Ok(Self::is_harmless(&moved, &now) && (is_fairer || is_called_for))
    }

    /// Exchanges each fragile light application for the one of the other group that makes the two
    /// fairest, if that does not give algorithm 3 a reason to undo it. Updates the `forecast`.
    fn protect_fragile(
        &self,
        jobs: &mut [Job],
        mut forecast: Forecast,
        now: &Forecast,
        budget: &mut Budget,
    ) -> Result<Forecast> {
        let is_free = |job: &Job| !job.stays && job.threads.total() == 1;
        let is_fragile =
            |job: &Job| job.demand.class == Class::Light && job.demand.sensitivity >= FRAGILE;
        for index in 0..jobs.len() {
            let Some(&fragile) = jobs
                .get(index)
                .filter(|job| is_free(job) && is_fragile(job))
            else {
                continue;
            };
            let (before, mut best) = (self.thresholds.loads(jobs), None);
            let mut to_beat = forecast.cost() - MIN_GAIN;
            for partner in 0..jobs.len() {
                if !jobs
                    .get(partner)
                    .is_some_and(|job| is_free(job) && job.threads != fragile.threads)
                {
                    continue;
                }
                let mut trial = List::collect(jobs.iter().copied())?;
                change_sides(&mut trial, [index, partner]);
                if self
                    .thresholds
                    .call_for(self.thresholds.loads(&trial), before)
                {
                    continue;
                }
                let then = self.forecast(&trial, budget)?;
                if then.cost() < to_beat && then.keeps_throughput_of(now) {
                    (to_beat, best) = (then.cost(), Some((partner, then)));
                }
            }
            if let Some((partner, then)) = best {
                change_sides(jobs, [index, partner]);
                forecast = then;
            }
        }
        Ok(forecast)
    }

    /// What the model predicts once LFOC+ has divided both caches. `jobs` are in order of program.
    fn forecast(&self, jobs: &[Job], budget: &mut Budget) -> Result<Forecast> {
        let mut tenants = Both {
            local: self.tenants(jobs, Side::Local, budget)?,
            remote: self.tenants(jobs, Side::Remote, budget)?,
        };
        let demand = Both::from_fn(|side| {
            tenants[side]
                .iter()
                .map(|tenant| tenant.bandwidth_mbps)
                .sum::<Fixed>()
        });
        let mut score = Score::NONE;
        for side in Side::ALL {
            let mut of_socket = demand[side] + self.thresholds.elsewhere[side];
            if self.caches.local.socket == self.caches.remote.socket {
                of_socket += demand[side.other()];
            }
            // A saturated socket serves its caches in proportion to their demands.
            let peak = peak_mbps(self.caches[side], self.settings.peak_mbps).map(Fixed::whole);
            if let Some(peak) = peak.filter(|&peak| peak < of_socket) {
                let share = (peak * (demand[side] / of_socket)).ceil();
                share_bandwidth(&mut tenants[side], Some(share));
            }
            let present = jobs.iter().filter(|job| job.threads[side] > 0);
            for (job, tenant) in present.zip(&tenants[side]) {
                let weight = Fixed::ratio(tenant.threads.into(), job.threads.total().into());
                score = score.and(Score::one(tenant.slowdown, weight));
            }
        }
        let count = Fixed::whole(jobs.len().max(1) as u32);
        Ok(Forecast {
            unfairness: score.unfairness(),
            speed: score.throughput / count,
            move_loss: jobs.iter().map(move_loss).sum::<Fixed>() / count,
        })
    }

    /// The jobs of one cache, with what is predicted for them while memory keeps up.
    fn tenants(
        &self,
        jobs: &[Job],
        side: Side,
        budget: &mut Budget,
    ) -> Result<List<Tenant<&'a Profile>>> {
        let cache = self.caches[side];
        budget.spend(jobs.len().saturating_mul(cache.ways as usize))?;
        let member = |job: &Job| Some(self.programs.get(job.program)?.member(job.threads[side]));
        let present = jobs.iter().filter(|job| job.threads[side] > 0);
        let members = List::collect(present.filter_map(member))?;
        let streaming_ways = streaming_ways(cache, self.settings.streaming_ways);
        let partition = cluster_unless_oversubscribed(&members, cache, streaming_ways, budget)?;
        let masks = partition.masks(members.iter().map(|member| member.profile), cache)?;
        let tenants = (members.iter().zip(&masks)).map(|(member, &mask)| member.tenant(mask));
        let mut tenants = List::collect(tenants)?;
        predict(&mut tenants, None);
        Ok(tenants)
    }
}

/// The part of its speed that `job` loses by moving its threads.
fn move_loss(job: &Job) -> Fixed {
    let leaving = Side::ALL.into_iter().map(|side| {
        let threads = job.current[side].saturating_sub(job.threads[side]);
        let mut loss = COLD_CACHE_LOSS;
        if job.leaves_memory[side] {
            loss += job.demand.misses * REMOTE_LOSS_PER_MISS;
        }
        loss * Fixed::ratio(threads.into(), job.threads.total().into())
    });
    leaving.sum()
}

fn change_sides(jobs: &mut [Job], indices: [usize; 2]) {
    for index in indices {
        if let Some(Job { threads, .. }) = jobs.get_mut(index) {
            core::mem::swap(&mut threads.local, &mut threads.remote);
        }
    }
}
