// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One application's share of the cores, while a decision works it out.

use crate::{scaf::Scaling, Application, CpuSet, Group, GroupId};

/// What the previous decision gave an application.
#[derive(Clone, Copy, Default)]
pub(super) struct Holding {
    /// The cores it needed; `None` if it is new, or was malleable.
    pub(super) demand: Option<u32>,
    pub(super) cpus: CpuSet,
    pub(super) home: Option<GroupId>,
    pub(super) drawn: Option<u32>,
}

pub(super) struct Claim<'a> {
    pub(super) app: &'a Application,
    /// Whether it gets a thread target.
    pub(super) borrows: bool,
    /// How it gains from cores, if that is known and counts.
    pub(super) scaling: Option<Scaling>,
    /// How many cores have chosen it, under `split=drep`.
    pub(super) drawn: Option<u32>,
    /// The most cores it should get.
    pub(super) wanted: u32,
    pub(super) before: Holding,
    /// What it has so far.
    pub(super) cpus: CpuSet,
    /// The first group it drew from.
    pub(super) home: Option<GroupId>,
    /// The CPUs it may use in all groups that it draws from.
    pub(super) reach: CpuSet,
}

impl<'a> Claim<'a> {
    pub(super) fn borrower(app: &'a Application, wanted: u32, before: Holding) -> Self {
        Self {
            borrows: true,
            ..Self::rigid(app, wanted, before)
        }
    }

    pub(super) fn rigid(app: &'a Application, wanted: u32, before: Holding) -> Self {
        Self {
            app,
            borrows: false,
            scaling: None,
            drawn: None,
            wanted: wanted.min(app.allowed.count()),
            before,
            cpus: CpuSet::EMPTY,
            home: None,
            reach: CpuSet::EMPTY,
        }
    }

    pub(super) fn missing(&self) -> u32 {
        self.wanted.saturating_sub(self.cpus.count())
    }

    pub(super) fn was_at_home_in(&self, group: &Group) -> bool {
        self.before.home == Some(group.id)
    }

    pub(super) fn enter(&mut self, group: &Group) {
        self.home.get_or_insert(group.id);
        self.reach |= group.cpus & self.app.allowed;
    }

    /// Moves one CPU of `candidates` from `pool` to this claim, and says whether there was one.
    /// Each of `preferences` in turn narrows the choice, unless it would leave nothing.
    pub(super) fn take(
        &mut self,
        pool: &mut CpuSet,
        candidates: &CpuSet,
        preferences: &[&CpuSet],
    ) -> bool {
        let mut choice = *pool & *candidates;
        for preferred in preferences {
            choice = (choice & **preferred).non_empty().unwrap_or(choice);
        }
        let chosen: CpuSet = choice.iter().take(1).collect();
        self.cpus |= chosen;
        *pool = pool.without(chosen);
        !chosen.is_empty()
    }

    pub(super) fn holding(&self) -> Holding {
        Holding {
            demand: (!self.borrows).then_some(self.wanted),
            cpus: self.cpus,
            home: self.home,
            drawn: self.drawn,
        }
    }
}
