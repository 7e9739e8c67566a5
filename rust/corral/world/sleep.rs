// SPDX-License-Identifier: GPL-2.0

//! Follows suspend and hibernation, by holding nothing while they last.
//!
//! Registers lose their contents, the boot CPU's without a hotplug callback, and the other CPUs go
//! while tasks are frozen and cpusets look away. So all is undone beforehand, plans are dropped
//! meanwhile, and the first plan afterwards starts from scratch.

use super::World;
use crate::{counters::Counter, tracker::Seat};

impl World {
    pub(super) fn is_asleep(&self) -> bool {
        self.online_asleep.is_some()
    }

    /// Call this before tasks are frozen, and after they are thawed.
    pub(crate) fn set_asleep(&mut self, asleep: bool) {
        if asleep && !self.is_asleep() {
            self.tracker.counters.bump(Counter::Suspends);
            self.online_asleep = Some(self.machine.online);
            Seat::ALL.into_iter().for_each(|it| self.withdraw_plan(it));
            self.follow_hardware();
            self.restart_measuring();
        } else if let Some(online) = self.online_asleep.take_if(|_| !asleep) {
            // A CPU may have failed to come back.
            self.machine.online = online;
            self.restart_measuring();
            self.follow_machine();
        }
    }
}
