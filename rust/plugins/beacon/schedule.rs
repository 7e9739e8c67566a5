// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The steps of one decision, in their order.

use super::{
    domain::Fit, idle::Usage, increment, mode, Domain, Entry, Mode, Parameters, Stage, Totals,
};
use corral_policy::{Budget, CpuSet, Fixed, List, Result, View};

pub(super) struct Schedule<'a, 'entries, 'domains> {
    pub(super) view: &'a View,
    pub(super) parameters: &'a Parameters,
    /// Oldest first.
    pub(super) entries: &'a mut [Entry<'entries>],
    pub(super) domains: &'a mut [Domain<'domains>],
    /// See [`super::Slowdown`].
    pub(super) slowdown: Fixed,
    pub(super) totals: &'a mut Totals,
}

/// How many loops wait that could run in `domain`.
fn waiting_for(domain: &Domain<'_>, entries: &[Entry<'_>]) -> u32 {
    let waiting = entries.iter().filter(|entry| domain.could_run(entry));
    waiting.count() as u32
}

/// Whether `entry` may be suspended, or kept in its beacon.
fn may_wait(entry: &Entry<'_>, parameters: &Parameters) -> bool {
    let Entry { thread, phase } = entry;
    // One that may use none of Corral's CPUs has nothing to wait for.
    let has_cpus = !thread.allowed.is_empty();
    has_cpus && (thread.movable || !phase.has_begun) && !phase.is_overdue(parameters)
}

impl Schedule<'_, '_, '_> {
    /// Updates the mode and the capacity of each group.
    pub(super) fn review(&mut self, budget: &mut Budget) -> Result {
        let now_ns = self.view.now_ns;
        for domain in self.domains.iter_mut() {
            budget.spend(self.entries.len())?;
            let old = domain.state.turn.mode;
            let new = mode::choose(domain, self.entries, self.parameters, now_ns);
            if new != old {
                domain.begin_turn(new, now_ns);
            }
            if new != old && new != Mode::Free {
                increment(&mut self.totals.mode_changes);
            }

            let (mut sharers, mut is_wanted) = (List::new(), false);
            for entry in self.entries.iter_mut() {
                if domain.kind_of(&entry.phase) != Mode::Reuse {
                    continue;
                } else if !domain.runs(&entry.phase) || !entry.phase.has_share() {
                    is_wanted |= domain.runs(&entry.phase) || domain.could_run(entry);
                } else if entry.phase.is_crowded {
                    // Its misses are the doing of loops without a share.
                    entry.phase.forget_misses();
                } else {
                    sharers.push(&mut entry.phase)?;
                }
            }
            let capacity = &mut domain.state.capacity;
            if capacity.review(&mut sharers, domain.cache_bytes, is_wanted, now_ns) {
                increment(&mut self.totals.corrections);
            }
        }
        Ok(())
    }

    /// Books the running loops. The newest lose their shares if the mode has changed, the cache has
    /// proved smaller, or a loop that they overlap is late.
    pub(super) fn renew_shares(&mut self) -> Result {
        let running = self.entries.iter_mut();
        let mut running = List::collect(running.filter(|entry| entry.phase.cpu().is_some()))?;
        running.sort_by_key(|entry| (entry.phase.shared_ns, entry.thread.id));
        for entry in running.iter_mut() {
            let mut domains = self.domains.iter_mut();
            let Some(domain) = domains.find(|domain| domain.runs(&entry.phase)) else {
                // Its CPU has gone, so it needs a new group.
                entry.phase.stage = Stage::Waiting;
                continue;
            };
            let has_share = entry.phase.has_share();
            if has_share && domain.fit(&entry.phase, self.parameters) != Fit::No {
                domain.charge(&entry.phase, self.view.now_ns)?;
            } else if has_share && !domain.is_partitioned() && may_wait(entry, self.parameters) {
                entry.phase.stage = Stage::Waiting;
            } else {
                domain.overflow(&mut entry.phase);
            }
        }
        Ok(())
    }

    /// Hands out the room that is left, first to the loops that run without a share.
    pub(super) fn grant_shares(&mut self, budget: &mut Budget) -> Result {
        for waits in [false, true] {
            let lacks_share = |entry: &&mut Entry<'_>| match waits {
                true => entry.is_waiting(),
                false => entry.phase.overflows(),
            };
            for entry in self.entries.iter_mut().filter(lacks_share) {
                let mut best = None;
                for domain in self.domains.iter_mut() {
                    budget.spend(1)?;
                    if !domain.runs(&entry.phase) && !domain.could_run(entry) {
                        continue;
                    }
                    budget.spend(domain.shares() as usize)?;
                    let fit = domain.fit(&entry.phase, self.parameters);
                    let score = (fit, domain.preference(entry.thread));
                    if fit != Fit::No && best.as_ref().is_none_or(|(best, _)| score > *best) {
                        best = Some((score, domain));
                    }
                }
                if let Some((_, domain)) = best {
                    domain.grant(&mut entry.phase, self.view.now_ns)?;
                }
            }
        }
        Ok(())
    }

    /// Lets the loops go that may wait no longer.
    pub(super) fn release_overdue(&mut self) {
        for entry in self.entries.iter_mut().filter(|entry| entry.is_waiting()) {
            if may_wait(entry, self.parameters) {
                continue;
            }
            increment(&mut self.totals.overdue);
            let allowed = self.domains.iter_mut();
            let allowed = allowed.filter(|domain| domain.is_allowed_for(entry.thread));
            match allowed.max_by_key(|domain| domain.preference(entry.thread)) {
                Some(domain) => domain.overflow(&mut entry.phase),
                None => entry.phase.stage = Stage::Uncounted,
            }
        }
    }

    /// Suspends the newest loops without a share while other work wants their cores, and all of them
    /// if they slow the others by more than they get done.
    pub(super) fn suspend_overflow(&mut self, usage: &Usage<'_>) {
        for domain in self.domains.iter_mut() {
            if domain.overflowing == 0 {
                domain.state.to_drain = 0;
                continue;
            }
            domain.state.to_drain = domain.state.to_drain.min(waiting_for(domain, self.entries));
            let is_here = |entry: &Entry<'_>| entry.phase.overflows() && domain.runs(&entry.phase);
            let mut excess = if !domain.overflow_pays(domain.state.to_drain, self.slowdown) {
                domain.overflowing
            } else if domain.state.to_drain == 0 {
                let here = self.entries.iter().filter(|entry| is_here(entry));
                let allowed: CpuSet = here.map(|entry| entry.thread.allowed).collect();
                usage.excess(allowed & domain.group.cpus)
            } else {
                continue;
            };
            let mut left = domain.overflowing;
            for entry in self.entries.iter_mut().rev() {
                if excess > 0 && is_here(entry) && may_wait(entry, self.parameters) {
                    entry.phase.stage = Stage::Waiting;
                    (excess, left) = (excess.saturating_sub(1), left.saturating_sub(1));
                }
            }
            (domain.overflowing, domain.state.to_drain) = (left, 0);
        }
    }

    /// Gives waiting loops the cores that nothing else uses, unless that gets less done. Returns the
    /// cores that stay idle.
    ///
    /// Once such loops take the cache from the others, the damage is done. So unless other work is
    /// on its way, half of those that wait then get cores first, which keeps the overflow short.
    pub(super) fn fill_idle_cores(&mut self, usage: &Usage<'_>) -> CpuSet {
        let mut idle = usage.idle;
        for domain in self.domains.iter_mut() {
            if !idle.overlaps(&domain.group.cpus) && domain.state.to_drain == 0 {
                continue;
            }
            let waiting = waiting_for(domain, self.entries);
            let may_drain = !usage.has_launcher && domain.state.to_drain == 0;
            let mut drain = domain.drain_size(waiting).filter(|_| may_drain);
            let for_idle = waiting.min((idle & domain.group.cpus).count());
            let coming = for_idle.max(drain.unwrap_or(domain.state.to_drain));
            if !domain.overflow_pays(coming, self.slowdown) {
                continue;
            }
            // Reuse loops first, as in the paper.
            for kind in [Mode::Reuse, Mode::Stream] {
                for entry in self.entries.iter_mut() {
                    if !domain.could_run(entry) || domain.kind_of(&entry.phase) != kind {
                        continue;
                    }
                    let usable = idle & usable_cpus(usage, domain, entry);
                    let cpu = usable.iter().next();
                    if cpu.is_none() && !domain.is_draining() {
                        continue;
                    }
                    let to_drain = drain.take().unwrap_or(domain.state.to_drain);
                    idle = idle.without(CpuSet::from_iter(cpu));
                    increment(&mut self.totals.for_idle_cores);
                    domain.overflow(&mut entry.phase);
                    domain.state.to_drain = to_drain.saturating_sub(1);
                }
            }
        }
        idle
    }
}

/// The CPUs of `domain` that the waiting `entry` may take if they are idle.
fn usable_cpus(usage: &Usage<'_>, domain: &Domain<'_>, entry: &Entry<'_>) -> CpuSet {
    // An idle core is worth no patience if one more loop makes nothing worse. Nor are many worth
    // an eighth of the loop's time, even if a launcher is filling them as fast as it can.
    let is_harmless = domain.is_partitioned() || domain.overflowing > 0;
    let is_impatient = usage.many_idle_ns >= Some(entry.phase.beacon.duration_ns / 8);
    let cpus = domain.group.cpus & entry.thread.allowed;
    if is_harmless || is_impatient {
        cpus
    } else {
        cpus & usage.long_idle
    }
}
