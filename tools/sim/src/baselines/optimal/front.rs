// SPDX-License-Identifier: GPL-2.0

//! Layouts of some programs that no other layout of them beats at both ends.

use corral_policy::{Fixed, WayMask};
use std::cmp::Reverse;

pub(super) const MAX_PROGRAMS: usize = 16;

/// Where one program is. Its mask is empty if the layout does not cover it.
#[derive(Clone, Copy, Default)]
pub(super) struct Slot {
    pub(super) group: u16,
    pub(super) ways: WayMask,
}

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) lowest_slowdown: Fixed,
    pub(super) highest_slowdown: Fixed,
    pub(super) stp: Fixed,
    pub(super) slots: [Slot; MAX_PROGRAMS],
}

impl Layout {
    /// This layout of one group, and `rest` in the groups after it.
    fn beside(mut self, rest: &Self) -> Self {
        for (slot, theirs) in self.slots.iter_mut().zip(rest.slots) {
            if theirs.ways.count() > 0 {
                (slot.group, slot.ways) = (theirs.group + 1, theirs.ways);
            }
        }
        Self {
            lowest_slowdown: self.lowest_slowdown.min(rest.lowest_slowdown),
            highest_slowdown: self.highest_slowdown.max(rest.highest_slowdown),
            stp: self.stp + rest.stp,
            slots: self.slots,
        }
    }
}

/// Both the lowest and the highest slowdown rise from each layout to the next.
#[derive(Default)]
pub(super) struct Front(Vec<Layout>);

impl Front {
    pub(super) fn layouts(&self) -> impl Iterator<Item = &Layout> {
        self.0.iter()
    }

    /// The least unfair, and of those the fastest.
    pub(super) fn best(&self) -> Option<Layout> {
        let rank = |one: &&Layout| (one.highest_slowdown / one.lowest_slowdown, Reverse(one.stp));
        self.layouts().min_by_key(rank).copied()
    }

    /// Whether a layout with these slowdowns is no better at either end than one here, and
    /// worse at one.
    pub(super) fn beats(&self, lowest: Fixed, highest: Fixed) -> bool {
        self.best_from(lowest).is_some_and(|old| {
            (old.highest_slowdown, Reverse(old.lowest_slowdown)) < (highest, Reverse(lowest))
        })
    }

    pub(super) fn offer(&mut self, new: Layout) {
        let (lowest, highest) = (new.lowest_slowdown, new.highest_slowdown);
        let is_as_good = |old: &Layout| old.highest_slowdown == highest && old.stp >= new.stp;
        if self.beats(lowest, highest) || self.best_from(lowest).is_some_and(is_as_good) {
            return;
        }
        self.0
            .retain(|old| old.lowest_slowdown > lowest || old.highest_slowdown < highest);
        self.0.insert(self.index_of(lowest), new);
    }

    /// Offers the layouts that have one of `first` in a group and one of `rest` after it.
    pub(super) fn offer_pairs(&mut self, first: &Self, rest: &Self) {
        // One half has the lowest slowdown, and the other is then the best that stays above it.
        for floor in first.layouts().chain(rest.layouts()) {
            let floor = floor.lowest_slowdown;
            if let Some((one, other)) = first.best_from(floor).zip(rest.best_from(floor)) {
                if !self.beats(floor, one.highest_slowdown.max(other.highest_slowdown)) {
                    self.offer(one.beside(other));
                }
            }
        }
    }

    /// The layout with the least highest slowdown, of those with none below `floor`.
    fn best_from(&self, floor: Fixed) -> Option<&Layout> {
        self.0.get(self.index_of(floor))
    }

    /// The index of the first layout with no slowdown below `floor`.
    fn index_of(&self, floor: Fixed) -> usize {
        self.0.partition_point(|old| old.lowest_slowdown < floor)
    }
}
