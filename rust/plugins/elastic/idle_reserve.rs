// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds out whether there is an idle rigid application to keep `idle_reserve` for.

use crate::claim::{priority_of, Claim};
use corral_algorithms::competitors::Competitors;
use corral_policy::prelude::*;

/// With more sleeping applications than this, one of them is assumed not to be outranked.
const MAX_EXAMINED: usize = 64;

/// For each rigid application, whether a borrower outranked it when its cgroup was last in the view.
/// The view does not have the cgroups of sleepers.
#[derive(Default)]
pub(crate) struct IdleLenders(PerApplication<bool>);

impl IdleLenders {
    /// Whether some rigid application is idle, and outranked by none of the `borrowers`.
    pub(crate) fn exist(
        &mut self,
        view: &View,
        rigid: &[Claim<'_>],
        borrowers: &Competitors<'_>,
    ) -> Result<bool> {
        self.0.refresh_awake(view)?;
        let sleepers = crate::sleeping_applications(view);
        let mut found = sleepers > MAX_EXAMINED;
        let examined: &[_] = if found { &[] } else { &view.applications };
        let is_asleep = |app: &&Application| app.awake_threads().is_empty() && app.hints.is_empty();
        let asleep = examined.iter().filter(is_asleep);
        let awake = rigid.iter().map(|claim| (claim.app, claim.demand));
        for (app, demand) in awake.chain(asleep.map(|app| (app, 0))) {
            let (priority, is_outranked) = (priority_of(app), self.0.entry(app.id)?);
            if priority.cgroup.is_none() || view.cgroups_of(priority).next().is_some() {
                *is_outranked = borrowers.outrank(priority);
            }
            found |= demand == 0 && !*is_outranked;
        }
        Ok(found)
    }
}
