// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The inputs of the last search. While they are unchanged, another search would find nothing new.

use super::{problem::Problem, Parameters};
use core::iter;
use corral_algorithms::placement::Mapping;
use corral_policy::{ApplicationId, Facilities, List, Result, View};

#[derive(Default)]
pub(super) struct SearchInputs {
    settings: (Parameters, Facilities),
    /// Each application with the version of its curves, and its busy threads.
    workload: List<(ApplicationId, u64, usize)>,
    /// Each application with a cache and its threads there, and whether those could be moved.
    shares: List<((ApplicationId, usize, u32), bool)>,
}

impl SearchInputs {
    pub(super) fn of(
        view: &View,
        parameters: &Parameters,
        problem: &Problem<'_>,
        mapping: &Mapping<'_>,
    ) -> Result<Self> {
        let workload = problem.programs.iter();
        let workload = workload.map(|program| {
            (
                program.busy.app.id,
                program.version,
                program.busy.threads.len(),
            )
        });
        let shares = mapping.shares()?;
        let shares = shares.iter().flatten();
        let shares = shares.map(|share| {
            (
                (share.worker.app, share.worker.domain, share.threads),
                problem.is_movable(share),
            )
        });
        Ok(Self {
            settings: (*parameters, view.facilities),
            workload: List::collect(workload)?,
            shares: List::collect(shares)?,
        })
    }

    /// Whether only the placement differs from that of `earlier`, if anything.
    pub(super) fn has_workload_of(&self, earlier: &Self) -> bool {
        self.settings == earlier.settings && *self.workload == *earlier.workload
    }

    /// Whether a search has choices that it did not have under `earlier`.
    pub(super) fn has_changed_since(&self, earlier: &Self) -> bool {
        let is_new = |(now, then): (&(_, bool), &(_, bool))| now.0 != then.0 || (now.1 && !then.1);
        !self.has_workload_of(earlier)
            || self.shares.len() != earlier.shares.len()
            || iter::zip(&self.shares, &earlier.shares).any(is_new)
    }
}
