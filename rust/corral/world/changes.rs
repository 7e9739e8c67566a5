// SPDX-License-Identifier: GPL-2.0

//! Follows the changes of the machine: hotplug, isolation and the operator's settings.

use super::{Settings, World};
use crate::{
    counters::Counter,
    refusal::{refusal, Outcome},
};
use corral_policy::{Cpu, CpuSet, View};
use kernel::{cpu::CpuId, prelude::*};
use kernel_ext::{cpu, tick::KeptTicks};

impl World {
    /// Follows CPU hotplug. A CPU that goes is inactive by now.
    pub(crate) fn set_online(&mut self, cpu: CpuId, is_online: bool) {
        let cpu: CpuSet = Cpu::new(cpu.as_u32()).into_iter().collect();
        let online = self.online_asleep.as_mut();
        let online = online.unwrap_or(&mut self.machine.online);
        *online = match is_online {
            true => *online | cpu,
            false => online.without(cpu),
        };
        if self.is_asleep() {
            return;
        }
        // This runs on that CPU, so asking it now takes no interrupt.
        self.platform.chip_mut().identify(&self.machine.online);
        if self.machine.files.is_some() {
            self.tracker.counters.bump(Counter::CpuChanges);
            self.follow_machine();
            self.await_active_cpus();
        }
    }

    /// Threads cannot be put on a new CPU until it is active, and nothing says when that is.
    pub(super) fn await_active_cpus(&mut self) {
        if !self.is_asleep() && !self.machine.online.is_within(&CpuSet(cpu::active())) {
            self.try_again_later();
        }
    }

    /// Catches up with cpuset partitions, which isolate CPUs and give them back without a word.
    pub(crate) fn follow_isolation(&mut self) {
        if !self.machine.is_stale && self.machine.find_usable() != self.machine.usable {
            self.tracker.counters.bump(Counter::CpuChanges);
            self.follow_machine();
        }
    }

    pub(crate) fn configure(&mut self, change: impl FnOnce(&mut Settings)) -> Outcome {
        let before = self.machine.settings;
        change(&mut self.machine.settings);
        let rebuilt = self.rebuild_machine();
        if rebuilt.is_ok() {
            self.adapt_to_machine();
        } else {
            self.machine.settings = before;
            self.tracker.counters.bump(Counter::FailedAllocations);
            self.follow_machine();
        }
        Ok(rebuilt?)
    }

    /// Checks a set for [`Settings`]. It may name CPUs that are offline for now.
    pub(crate) fn check_cpus(&self, cpus: &CpuSet) -> Outcome {
        let possible = CpuSet(cpu::possible());
        if !cpus.is_within(&possible) {
            Err(refusal!(
                ERANGE,
                "this machine has only the CPUs {possible}"
            ))
        } else if !cpus.is_empty() && !cpus.overlaps(&self.machine.online) {
            Err(refusal!(EINVAL, "none of these CPUs is online"))
        } else {
            Ok(())
        }
    }

    /// Takes in the machine as it is now, as far as memory allows, and the rest later.
    pub(super) fn follow_machine(&mut self) {
        if self.machine_changed().is_err() {
            self.out_of_memory();
        }
    }

    pub(crate) fn machine_changed(&mut self) -> Result {
        let rebuilt = self.rebuild_machine();
        self.adapt_to_machine();
        rebuilt
    }

    pub(super) fn rebuild_machine(&mut self) -> Result {
        self.platform.chip_mut().identify(&self.machine.online);
        self.machine.rebuild(&self.tracker, self.platform.chip())
    }

    /// Keeps the tick where managed threads may run, or stops doing so. Without it, a thread that
    /// is alone on a `nohz_full` CPU would show no activity or load, and never finish a sample.
    pub(crate) fn keep_ticks(&mut self, keep: bool) {
        if keep {
            let ticks = self.kept_ticks.get_or_insert_with(KeptTicks::default);
            ticks.set(&(self.machine.usable & self.managed_cpus).0);
        } else {
            self.kept_ticks = None;
        }
    }

    /// Notes which CPUs the threads of `view` may use, so that no other CPU is made to tick.
    #[inline(never)]
    pub(super) fn follow_managed_cpus(&mut self, view: &View) {
        let allowed = view.applications.iter().map(|app| app.allowed);
        let allowed = allowed.fold(CpuSet::EMPTY, |all, cpus| all | cpus);
        if core::mem::replace(&mut self.managed_cpus, allowed) != allowed {
            self.keep_ticks(self.kept_ticks.is_some());
        }
    }

    /// Brings registers, threads and plugins in line with a machine that has been rebuilt.
    pub(super) fn adapt_to_machine(&mut self) {
        self.keep_ticks(self.kept_ticks.is_some());
        self.follow_hardware();
        self.review_all();
        self.tracker.subscribers.notify_reconfigured();
        self.tracker.wake_housekeeper();
    }
}
