// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Threads that have the same narrow affinity.

use corral_policy::prelude::*;

/// How many different affinities are told apart.
const MAX_AFFINITIES: usize = 64;

pub(super) struct AffinityGroup<'a> {
    pub(super) cpus: &'a CpuSet,
    pub(super) threads: u32,
    /// How many of them are in the tier that is being filled.
    pub(super) inside: u32,
}

#[derive(Default)]
pub(super) struct AffinityGroups<'a>(pub(super) List<AffinityGroup<'a>>);

impl<'a> AffinityGroups<'a> {
    /// Counts a thread. Returns the index of its affinity, unless there are too many.
    pub(super) fn add(&mut self, cpus: &'a CpuSet, is_inside: bool) -> Result<Option<usize>> {
        let known = self.0.iter().position(|group| group.cpus == cpus);
        let index = known.unwrap_or(self.0.len());
        if known.is_none() && index < MAX_AFFINITIES {
            self.0.push(AffinityGroup {
                cpus,
                threads: 0,
                inside: 0,
            })?;
        }
        Ok(self.0.get_mut(index).map(|pinned| {
            pinned.threads = pinned.threads.saturating_add(1);
            pinned.inside = pinned.inside.saturating_add(is_inside.into());
            index
        }))
    }
}
