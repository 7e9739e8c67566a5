// SPDX-License-Identifier: GPL-2.0

//! What the watchdog knows of one thread, and how it tells a stall from starvation.

use super::{
    thread::{CallState, Cause, PluginThread},
    CHECK_PERIOD_NS,
};
use crate::{counters::Counter, deferred::NOW, host::Plugin, tasks::Tasks, time::now_ns};
use kernel::{prelude::*, sync::Arc, task::Task};
use kernel_ext::{compat::smp_mb, kthread::KThread, module_ref::ModuleRef, task::TaskExt};

pub(super) struct WatchedThread {
    thread: KThread<PluginThread>,
    timer: CallTimer,
    /// Dropped after the thread has been joined.
    pin: Option<ModuleRef>,
}

/// The time for which a thread has been seen in one state.
struct CallTimer {
    state: CallState,
    first_run_time_ns: u64,
    last_seen_ns: u64,
    /// Without the time in which the watchdog could not look, as in a suspend or a paused guest.
    watched_ns: u64,
    asleep_ns: u64,
    was_starved: bool,
}

impl CallTimer {
    fn begin(state: CallState, task: &Task) -> Self {
        Self {
            state,
            first_run_time_ns: task.run_time_ns(),
            last_seen_ns: now_ns(),
            watched_ns: 0,
            asleep_ns: 0,
            was_starved: false,
        }
    }

    /// Looks again, and returns the time that is the plugin's fault: it ran or slept. Waiting
    /// for a CPU is the fault of whoever had it.
    fn charged_ns(&mut self, task: &Task) -> u64 {
        let before_ns = core::mem::replace(&mut self.last_seen_ns, now_ns());
        let elapsed_ns = self.last_seen_ns.saturating_sub(before_ns);
        let interval_ns = elapsed_ns.min(2 * CHECK_PERIOD_NS);
        self.watched_ns += interval_ns;
        if !task.is_runnable() {
            self.asleep_ns += interval_ns;
        }
        let ran_ns = task.run_time_ns().saturating_sub(self.first_run_time_ns);
        ran_ns.saturating_add(self.asleep_ns).min(self.watched_ns)
    }
}

impl WatchedThread {
    pub(super) fn new(thread: KThread<PluginThread>) -> Self {
        Self {
            timer: CallTimer::begin(CallState::FRAMEWORK, thread.task()),
            thread,
            pin: None,
        }
    }

    pub(super) fn shared(&self) -> &PluginThread {
        self.thread.body()
    }

    pub(super) fn watches(&self, shared: &PluginThread) -> bool {
        core::ptr::eq(self.shared(), shared)
    }

    pub(super) fn is_for(&self, plugin: &Arc<Plugin>) -> bool {
        Arc::ptr_eq(&self.shared().plugin, plugin)
    }

    pub(super) fn is_abandoned(&self) -> bool {
        self.shared().is_abandoned()
    }

    /// Gives up on the thread if it has died or stalled. Returns whether to go on watching it.
    pub(super) fn inspect(&mut self, timeout_ms: u64, tasks: &Tasks) -> bool {
        let (shared, task) = (self.thread.body(), self.thread.task());
        // In this order, so that a thread that has just finished is not taken for dead.
        let is_dead = task.is_exiting();
        smp_mb();
        let state = shared.state();
        let activity = state.activity();
        if is_dead {
            if shared.abandon(state, Cause::Panicked { activity }) {
                tasks.deferred.counters.bump(Counter::PanickedCalls);
            }
            return !self.is_abandoned();
        }
        if !state.is_in_plugin() || state != self.timer.state {
            self.timer = CallTimer::begin(state, task);
            return true;
        }

        let (ms, timeout_ns) = (timeout_ms, timeout_ms * 1_000_000);
        if self.timer.charged_ns(task) < timeout_ns {
            if self.timer.watched_ns >= 2 * timeout_ns && !self.timer.was_starved {
                self.timer.was_starved = true;
                tasks.deferred.counters.bump(Counter::StarvedCalls);
            }
            return true;
        }
        // Pinned first, since whoever waits for the thread may be the one to unload the module.
        let pin = ModuleRef::new(shared.plugin.module);
        if shared.abandon(state, Cause::Stalled { activity, ms }) {
            self.pin = pin;
            self.thread.demote();
            tasks.deferred.counters.bump(Counter::StalledCalls);
            tasks.deferred.setup.request(NOW);
            pr_warn!(
                "{} stalled while {activity}; its thread {} cannot be stopped, so reboot unless \
                 that ends by itself\n",
                shared.plugin.name,
                task.pid()
            );
        }
        true
    }
}
