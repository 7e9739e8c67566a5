// SPDX-License-Identifier: GPL-2.0

//! What the watchdog knows of one thread, and how it tells a stall from starvation.

use super::{
    ward::{Cause, Position, Ward},
    PATROL_NS,
};
use crate::{
    counters::Counter,
    plugin::Plugin,
    tracker::{now_ns, Tracker},
};
use kernel::{prelude::*, sync::Arc, task::Task};
use kernel_ext::{compat::smp_mb, kthread::KThread, module_ref::ModuleRef, task::TaskExt};

pub(super) struct Vigil {
    thread: KThread<Ward>,
    stay: Stay,
    /// Dropped after the thread has been joined.
    pin: Option<ModuleRef>,
}

/// The time for which a thread has been seen at one position.
struct Stay {
    position: Position,
    first_run_time_ns: u64,
    last_seen_ns: u64,
    /// Without the time in which the watchdog could not look, as in a suspend or a paused guest.
    watched_ns: u64,
    asleep_ns: u64,
    was_starved: bool,
}

impl Stay {
    fn begin(position: Position, task: &Task) -> Self {
        Self {
            position,
            first_run_time_ns: task.run_time_ns(),
            last_seen_ns: now_ns(),
            watched_ns: 0,
            asleep_ns: 0,
            was_starved: false,
        }
    }

    /// Looks again, and returns the time that is the plugin's fault: it ran or slept. Waiting
    /// for a CPU is the fault of whoever had it.
    fn blame_ns(&mut self, task: &Task) -> u64 {
        let before_ns = core::mem::replace(&mut self.last_seen_ns, now_ns());
        let interval_ns = (self.last_seen_ns.saturating_sub(before_ns)).min(2 * PATROL_NS);
        self.watched_ns += interval_ns;
        if !task.is_runnable() {
            self.asleep_ns += interval_ns;
        }
        let ran_ns = task.run_time_ns().saturating_sub(self.first_run_time_ns);
        ran_ns.saturating_add(self.asleep_ns).min(self.watched_ns)
    }
}

impl Vigil {
    pub(super) fn new(thread: KThread<Ward>) -> Self {
        Self {
            stay: Stay::begin(Position::FRAMEWORK, thread.task()),
            thread,
            pin: None,
        }
    }

    pub(super) fn ward(&self) -> &Ward {
        self.thread.body()
    }

    pub(super) fn watches(&self, ward: &Ward) -> bool {
        core::ptr::eq(self.ward(), ward)
    }

    pub(super) fn is_for(&self, plugin: &Arc<Plugin>) -> bool {
        Arc::ptr_eq(&self.ward().plugin, plugin)
    }

    pub(super) fn is_stray(&self) -> bool {
        self.ward().is_abandoned()
    }

    /// Gives up on the thread if it has died or stalled. Returns whether to keep this vigil.
    pub(super) fn inspect(&mut self, patience_ms: u64, tracker: &Tracker) -> bool {
        let (ward, task) = (self.thread.body(), self.thread.task());
        // In this order, so that a thread that has just finished is not taken for dead.
        let is_dead = task.is_exiting();
        smp_mb();
        let position = ward.position();
        let activity = position.activity();
        if is_dead {
            if ward.abandon(position, Cause::Panicked { activity }) {
                tracker.counters.bump(Counter::PanickedCalls);
            }
            return !self.is_stray();
        }
        if !position.is_in_plugin() || position != self.stay.position {
            self.stay = Stay::begin(position, task);
            return true;
        }

        let (ms, patience_ns) = (patience_ms, patience_ms * 1_000_000);
        if self.stay.blame_ns(task) < patience_ns {
            if self.stay.watched_ns >= 2 * patience_ns && !self.stay.was_starved {
                self.stay.was_starved = true;
                tracker.counters.bump(Counter::StarvedCalls);
            }
            return true;
        }
        // Pinned first, since whoever waits for the ward may be the one to unload the module.
        let pin = ModuleRef::new(ward.plugin.module);
        if ward.abandon(position, Cause::Stalled { activity, ms }) {
            self.pin = pin;
            self.thread.demote();
            tracker.counters.bump(Counter::StalledCalls);
            tracker.wake_housekeeper();
            pr_warn!(
                "{} stalled while {activity}; its thread {} cannot be stopped, so reboot unless \
                 that ends by itself\n",
                ward.plugin.name,
                task.pid()
            );
        }
        true
    }
}
