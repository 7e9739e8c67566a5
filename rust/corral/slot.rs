// SPDX-License-Identifier: GPL-2.0

//! The places of the active plugins.

use corral_policy::Resources;

/// A plugin that owns both resources takes the first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PluginSlot {
    Placement,
    Memory,
}

/// A `T` for each slot, indexed by `slot as usize`.
pub(crate) type PerSlot<T> = [T; PluginSlot::ALL.len()];

impl PluginSlot {
    pub(crate) const ALL: [Self; 2] = [Self::Placement, Self::Memory];

    pub(crate) fn of(owns: Resources) -> Self {
        if owns.overlaps(Resources::PLACEMENT) {
            Self::Placement
        } else {
            Self::Memory
        }
    }
}
