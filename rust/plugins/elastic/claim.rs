// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One application's share of the cores, while a decision works it out.

use crate::waiting::Waiting;
use corral_policy::{Application, Cpu, CpuSet, Group, GroupId, Priority, View};

/// What an application was given by the last decision at which it was awake. It stays awake for a
/// whole idle window, so that of a sleeper is empty.
#[derive(Clone, Copy, Default)]
pub(super) struct Holding {
    /// Its effective thread count; `None` if it is new, as for `runnable`.
    pub(super) demand: Option<u32>,
    pub(super) runnable: Option<u32>,
    pub(super) is_saturated: bool,
    pub(super) steady: Option<u32>,
    /// Its own, without the `extra` ones.
    pub(super) cpus: CpuSet,
    pub(super) opened: CpuSet,
    pub(super) extra: CpuSet,
    pub(super) home: Option<GroupId>,
    pub(super) drep_cores: Option<u32>,
    pub(super) waiting: Waiting,
    pub(super) has_short_slice: bool,
}

/// What one awake application wants, and what it has been given so far.
pub(super) struct Claim<'a> {
    pub(super) app: &'a Application,
    pub(super) borrows: bool,
    /// Whether it has been served before the other borrowers, for the sake of a deadline.
    pub(super) has_deadline: bool,
    /// How many cores have chosen it, under `split=drep`.
    pub(super) drep_cores: Option<u32>,
    /// That of its busiest thread.
    pub(super) priority: Priority,
    /// The CPUs that it can use.
    pub(super) allowed: CpuSet,
    /// Its effective thread count.
    pub(super) demand: u32,
    /// How many threads it has kept runnable nearly all the time; `None` until that is known.
    pub(super) steady: Option<u32>,
    /// The most cores that a borrower can use, whatever its share is.
    pub(super) max_cpus: u32,
    /// The most cores it should get.
    pub(super) wanted: u32,
    /// What it wanted before a more important borrower held it to its weight.
    pub(super) unweighted: Option<u32>,
    /// Whether it has used all the cores that it had. Only the end of a window can show otherwise.
    pub(super) is_saturated: bool,
    pub(super) waiting: Waiting,
    /// Whether no other task uses its CPUs much.
    pub(super) is_alone: bool,
    /// The slice of its threads, if that is to be shorter than their own.
    pub(super) slice_ns: Option<u32>,
    pub(super) before: Holding,
    /// What it has so far.
    pub(super) cpus: CpuSet,
    /// Those of its `cpus` that it leaves idle, and that other borrowers may use too.
    pub(super) opened: CpuSet,
    /// Those of its `cpus` that another borrower has opened.
    pub(super) extra: CpuSet,
    /// The first group it drew from.
    pub(super) home: Option<GroupId>,
    /// The CPUs it may use in all groups that it draws from.
    pub(super) reach: CpuSet,
}

impl<'a> Claim<'a> {
    /// The claim of a rigid application to a core for each of `demand` threads.
    pub(super) fn rigid(view: &View, app: &'a Application, demand: u32, before: &Holding) -> Self {
        Self {
            app,
            borrows: false,
            has_deadline: false,
            drep_cores: None,
            priority: priority_of(app),
            allowed: app.allowed,
            demand,
            steady: None,
            max_cpus: 0,
            wanted: demand.min(app.allowed.count()),
            unweighted: None,
            is_saturated: demand.max(app.runnable()) >= before.cpus.count()
                || (before.is_saturated && !view.window_ends),
            waiting: before.waiting,
            is_alone: false,
            slice_ns: None,
            before: *before,
            cpus: CpuSet::EMPTY,
            opened: CpuSet::EMPTY,
            extra: CpuSet::EMPTY,
            home: None,
            reach: CpuSet::EMPTY,
        }
    }

    /// Makes it the claim of a borrower to `max_cpus` of the `allowed` CPUs.
    pub(super) fn borrow(&mut self, max_cpus: u32, allowed: CpuSet) {
        (self.borrows, self.allowed) = (true, allowed);
        self.wanted = max_cpus.min(allowed.count());
    }

    pub(super) fn missing(&self) -> u32 {
        self.wanted.saturating_sub(self.cpus.count())
    }

    /// Whether it has had a thread for each of its own cores, and could use another core.
    pub(super) fn wants_more(&self) -> bool {
        let own = self.cpus.without(self.extra).count();
        own < self.max_cpus && self.demand >= own.min(self.before.cpus.count()).max(1)
    }

    /// The CPUs on which its threads get in the way of others. It stays on those that it has kept,
    /// unless it has more threads than that.
    pub(super) fn occupied(&self) -> CpuSet {
        let kept = self.cpus.without(self.opened | self.extra);
        if self.demand > kept.count() {
            self.cpus
        } else {
            kept
        }
    }

    pub(super) fn was_at_home_in(&self, group: &Group) -> bool {
        self.before.home == Some(group.id)
    }

    pub(super) fn enter(&mut self, group: &Group) {
        self.home.get_or_insert(group.id);
        self.reach |= group.cpus & self.allowed;
    }

    /// Moves one CPU of `candidates` from `pool` to this claim, if there is one.
    /// Each of `preferences` in turn narrows the choice, unless it would leave nothing.
    pub(super) fn take(
        &mut self,
        pool: &mut CpuSet,
        candidates: &CpuSet,
        preferences: &[&CpuSet],
    ) -> Option<Cpu> {
        let mut choice = *pool & *candidates;
        for preferred in preferences {
            if choice.overlaps(preferred) {
                choice = choice & **preferred;
            }
        }
        let cpu = choice.iter().next()?;
        self.cpus.insert(cpu);
        pool.remove(cpu);
        Some(cpu)
    }

    pub(super) fn holding(&self) -> Holding {
        Holding {
            demand: Some(self.demand),
            runnable: Some(self.app.runnable()),
            is_saturated: self.is_saturated,
            steady: self.steady,
            cpus: self.cpus.without(self.extra),
            opened: self.opened,
            extra: self.extra,
            home: self.home,
            drep_cores: self.drep_cores,
            waiting: self.waiting,
            has_short_slice: self.slice_ns.is_some(),
        }
    }
}

/// An application counts with the priority of its busiest thread.
pub(super) fn priority_of(app: &Application) -> Priority {
    app.busiest_thread()
        .map_or_else(Priority::default, |thread| thread.priority)
}

pub(super) fn total_wanted(claims: &[Claim<'_>]) -> u32 {
    let wanted = claims.iter().map(|claim| claim.wanted);
    wanted.fold(0, u32::saturating_add)
}

/// The CPUs that any of `claims` has so far.
pub(super) fn held(claims: &[Claim<'_>]) -> CpuSet {
    claims.iter().map(|claim| claim.cpus).collect()
}
