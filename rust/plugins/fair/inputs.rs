// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The inputs of the last search. While they are unchanged, another search would find nothing new.

use super::{problem::is_movable, Parameters};
use corral_algorithms::{learn::Program, placement::Mapping};
use corral_policy::{ApplicationId, Facilities, List, Result, View};

#[derive(Default)]
pub(super) struct SearchInputs {
    settings: (Parameters, Facilities),
    /// Each application with the version of its curves, and its busy threads. Sorted.
    workload: List<(ApplicationId, u64, usize)>,
    /// Each application with a cache and its threads there, and whether those could be moved.
    /// Sorted.
    shares: List<((ApplicationId, usize, u32), bool)>,
}

impl SearchInputs {
    pub(super) fn of(
        view: &View,
        parameters: &Parameters,
        programs: &[Program<'_>],
        stable: &[usize],
        mapping: &Mapping<'_>,
    ) -> Result<Self> {
        let workload = programs
            .iter()
            .map(|Program { busy, version, .. }| (busy.app.id, *version, busy.threads.len()));
        let shares = mapping.shares()?;
        let shares = shares.iter().flatten().map(|share| {
            let key = (share.worker.app, share.worker.domain, share.threads);
            (key, is_movable(share, stable))
        });
        let mut inputs = Self {
            settings: (*parameters, view.facilities),
            workload: List::collect(workload)?,
            shares: List::collect(shares)?,
        };
        inputs.workload.sort_by_key(|&program| program);
        inputs.shares.sort_by_key(|&share| share);
        Ok(inputs)
    }

    /// Whether only the placement differs from that of `earlier`, if anything.
    pub(super) fn has_workload_of(&self, earlier: &Self) -> bool {
        self.settings == earlier.settings && *self.workload == *earlier.workload
    }

    /// Whether only the curves and the placement differ from those of `earlier`, if anything.
    pub(super) fn has_programs_of(&self, earlier: &Self) -> bool {
        let program = |&(app, _, threads): &(ApplicationId, u64, usize)| (app, threads);
        let (now, then) = (self.workload.iter(), earlier.workload.iter());
        self.settings == earlier.settings && now.map(program).eq(then.map(program))
    }

    /// About how many programs give a search choices that it did not have under `earlier`.
    pub(super) fn news_since(&self, earlier: &Self) -> usize {
        if self.settings != earlier.settings {
            return self.workload.len().max(1);
        }
        let changed = |one: &Self, other: &Self| {
            let is_missing = |program: &&_| other.workload.binary_search(program).is_err();
            one.workload.iter().filter(is_missing).count()
        };
        let was_seen = |share| earlier.shares.binary_search(&share).is_ok();
        let is_new =
            |&&(key, movable): &&(_, bool)| !was_seen((key, true)) && !was_seen((key, movable));
        (self.shares.iter().filter(is_new).count())
            .max(self.shares.len().abs_diff(earlier.shares.len()))
            .max(changed(self, earlier))
            .max(changed(earlier, self))
    }
}
