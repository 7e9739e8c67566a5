// SPDX-License-Identifier: GPL-2.0

//! Which part of a thread's affinity is its own, and which Corral has imposed.
//!
//! The kernel keeps one mask and does not know who set it. So a hook records every mask that
//! anyone else sets as the thread's *own*. All methods run under the thread's lock, but the kernel
//! changes the mask outside it: after the hook, or between [`Affinity::begin`] and
//! [`Affinity::finish`].
//!
//! # States
//!
//! | State      | `imposed`   | The kernel's mask            | Leaves for                        |
//! |------------|-------------|------------------------------|-----------------------------------|
//! | free       | `None`      | `own`                        | confined, at `begin` with a plan  |
//! | confined   | `Some(m)`   | `m`, or about to be          | restoring, at `begin` without one |
//! | restoring  | `Some(own)` | `own`, or about to be        | free, at an undisturbed `finish`  |
//! | overridden | `Some(m)`   | a new `own`, or about to be  | confined or restoring, at `begin` |
//! | stranded   | `Some(m)`   | Linux's pick; `m` is offline | confined or restoring, at `begin` |
//!
//! [`Affinity::record`] makes a confined or restoring thread overridden, and hotplug makes it
//! stranded. A child starts as a copy of its parent, by [`Affinity::inherit`]. A failed write goes
//! back to the state before `begin`. `imposed` is set before Corral's mask lands and cleared after
//! it is replaced, so that `sched_getaffinity` never answers with it.
//!
//! # Races
//!
//! | Race                                 | Seen by                     | Repair                 |
//! |--------------------------------------|-----------------------------|------------------------|
//! | A user's hook runs in our write      | `changes` differs at finish | begin again            |
//! | We write between a user's hook       | `change_in_flight`          | a second review, a     |
//! | and their write, which undoes ours   |                             | tick later; the audit  |
//! | A user's hook ran before tracking    | `changes` is 0, and the     | believe the kernel's   |
//! |                                      | mask is not the one we know | mask, or its request   |
//! | Our mask's last CPU goes offline     | `imposed` is all offline,   | reinstate the request, |
//! |                                      | or `requested` was erased   | and write again        |
//! | A fork copies a mask that we restore | `Fork::may_be_running`      | keep the parent's      |
//! |                                      |                             | record until it ends   |
//! | A cpuset moves a child before its    | the child's `changes`, or   | the child owns that    |
//! | fork hook runs                       | `Fork::has_placed_child`    | mask                   |
//! | Two of our own writes                | `Thread::begin_update`      | one writer at a time   |

mod packed;

pub(super) use packed::Packed;

use corral_policy::CpuSet;
use kernel_ext::affinity::{Change, Masks};

#[derive(Clone, Copy)]
pub(crate) struct Affinity {
    /// The mask it would have without Corral.
    own: CpuSet,
    /// A copy of [`Masks::requested`]: the hook cannot read it, and CPU hotplug can erase it.
    requested: Option<CpuSet>,
    /// The mask that Corral may have left in place of `own`.
    imposed: Option<CpuSet>,
    /// Whether Corral has ever set this mask, or one it was copied from.
    touched: bool,
    /// How many changes the hook has seen. While it is 0, one may have passed the hook before
    /// the thread was tracked, so a mask that is not ours is believed.
    changes: u64,
}

/// The CPUs that no placement may leave.
pub(crate) struct Limits {
    pub(crate) active: CpuSet,
    /// The active CPUs among `cpus`.
    pub(crate) usable: CpuSet,
}

/// What the enforcer has to do, between [`Affinity::begin`] and [`Affinity::finish`].
pub(crate) struct Step {
    /// The mask to set, unless the thread has it already.
    pub(crate) write: Option<CpuSet>,
    /// The last CPU of the imposed mask has gone offline, or the kernel lacks the user's request.
    pub(crate) stranded: bool,
    /// Hotplug is the cause of that. The kernel also lacks a first request between its hook and its
    /// write, but then the thread still has the imposed mask.
    pub(crate) is_rescue: bool,
    /// The placement had no CPU that the thread may use.
    pub(crate) missed: bool,
    /// The own mask has changed without the hook seeing that.
    pub(crate) has_new_own: bool,
    /// The enforcer could not do all of it, so the thread must not pass for restored.
    pub(crate) is_partial: bool,
    was_imposed: bool,
    changes: u64,
}

impl Affinity {
    pub(super) fn new(masks: &Masks) -> Self {
        Self {
            own: CpuSet(masks.allowed),
            requested: masks.requested.map(CpuSet),
            imposed: None,
            touched: false,
            changes: 0,
        }
    }

    pub(crate) fn own(&self) -> &CpuSet {
        &self.own
    }

    pub(crate) fn is_touched(&self) -> bool {
        self.touched
    }

    /// Records someone else's change, as `__set_cpus_allowed_ptr` is about to make it.
    pub(super) fn record(&mut self, change: &Change<'_>, active: &CpuSet) {
        let mask = CpuSet(change.mask());
        let (own, requested) = if change.is_request() {
            (mask, change.requested().map(CpuSet))
        } else {
            let within = self.requested.and_then(|wish| (mask & wish).non_empty());
            (within.unwrap_or(mask), self.requested)
        };
        // Otherwise the kernel refuses it.
        if own.overlaps(active) {
            (self.own, self.requested) = (own, requested);
            self.changes += 1;
        }
    }

    /// Corrects the record of a new child, whose mask is a copy of one that `parent` has had.
    pub(super) fn inherit(&mut self, parent: &Self) {
        // A child that has been given a mask since, by its new cpuset say, owns that one.
        if parent.touched && self.changes == 0 {
            *self = Self {
                imposed: Some(self.own),
                changes: 1,
                ..*parent
            };
        }
    }

    /// The record of an unborn child is void, because `fork` copies its parent's mask again.
    pub(super) fn recopy(&mut self, change: &Change<'_>) {
        (self.own, self.changes) = (CpuSet(change.mask()), 0);
    }

    /// Takes in the changes that the hook cannot have seen. Returns whether the thread is
    /// stranded: Linux has moved it off an offline CPU of ours, or will when it wakes.
    fn reconcile(&mut self, masks: &Masks, active: &CpuSet) -> bool {
        let (actual, requested) = (CpuSet(masks.allowed), masks.requested.map(CpuSet));
        let erased = self.requested.is_some() && requested.is_none();
        let is_lost = |imposed: CpuSet| erased || !imposed.overlaps(active);
        let stranded = self.imposed.is_some_and(is_lost);
        let has_new_request = self.touched && requested != self.requested;
        let believed = if !self.own.overlaps(active) {
            // With all its own CPUs gone, Linux would have picked a new mask in any case.
            actual.overlaps(active)
        } else if stranded || self.changes > 0 {
            false
        } else if let Some(wish) = requested.filter(|_| has_new_request) {
            // Our own write may have hidden the mask that came with this request.
            (self.own, self.requested) = ((wish & self.own).non_empty().unwrap_or(wish), requested);
            self.imposed = Some(actual);
            false
        } else {
            actual != self.imposed.unwrap_or(self.own)
        };
        if believed {
            (self.own, self.requested, self.imposed) = (actual, requested, None);
        }
        stranded && !believed
    }

    /// Decides on the mask for a thread that has `masks` and should be on `placement`. Read
    /// `limits` after `masks`, so that they show any CPU whose loss has changed those.
    pub(crate) fn begin(
        &mut self,
        masks: &Masks,
        placement: Option<&CpuSet>,
        limits: &Limits,
    ) -> Step {
        let previous_own = self.own;
        let actual = CpuSet(masks.allowed);
        let is_intact = self.imposed == Some(actual) && actual.overlaps(&limits.active);
        let stranded = self.reconcile(masks, &limits.active);
        let permitted = self.own & limits.usable;
        let placed = placement.map(|&cpus| (cpus & permitted).non_empty());
        // With one CPU left there is nothing to choose, and once that is gone too the kernel
        // would refuse to take the own mask back.
        let has_choice = (self.own & limits.active).count() > 1;
        let wanted = match placed {
            Some(placed) if has_choice => placed.or(permitted.non_empty()).unwrap_or(self.own),
            _ => self.own,
        };
        let was_imposed = self.imposed.is_some();
        let ours = was_imposed || wanted != self.own;
        if ours {
            (self.imposed, self.touched) = (Some(wanted), true);
        }
        Step {
            write: (ours && wanted != actual).then_some(wanted),
            stranded,
            is_rescue: stranded && !is_intact,
            missed: placed == Some(None),
            has_new_own: self.own != previous_own,
            is_partial: false,
            was_imposed,
            changes: self.changes,
        }
    }

    /// Records how `step` went. Returns false if a change raced with it.
    pub(crate) fn finish(&mut self, step: &Step, masks: &Masks, succeeded: bool) -> bool {
        let undisturbed = self.changes == step.changes;
        if !succeeded {
            self.imposed = step.was_imposed.then_some(CpuSet(masks.allowed));
        } else if undisturbed && !step.is_partial && self.imposed == Some(self.own) {
            self.imposed = None;
        }
        undisturbed
    }
}
