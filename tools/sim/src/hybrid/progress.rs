// SPDX-License-Identifier: GPL-2.0

//! One program's progress through its trace, which it repeats.

use super::{Setup, RUNS};
use crate::traces::Window;
use corral_policy::CoreType;

#[derive(Clone, Default)]
pub(super) struct Progress<'a> {
    pub(super) trace: &'a [Window],
    pub(super) core_type: CoreType,
    /// That of the last window that it finished.
    pub(super) estimate: Option<f64>,
    pub(super) run_time_ns: f64,
    pub(super) big_time_ns: f64,
    pub(super) migrations: u64,
    pub(super) runs: u64,
    pub(super) last_finish_ns: u64,
    /// When it had run often enough.
    pub(super) done_ns: Option<u64>,
    window_ns: f64,
    migration_ns: f64,
    window: usize,
    /// How long the rest of the window would take on a small core.
    work_ns: f64,
    /// The CPU time that its last migration has yet to cost.
    stall_ns: f64,
}

impl<'a> Progress<'a> {
    pub(super) fn new(trace: &'a [Window], core_type: CoreType, setup: Setup) -> Self {
        Self {
            trace,
            core_type,
            window_ns: setup.window_ns(),
            migration_ns: f64::from(setup.migration_us) * 1e3,
            work_ns: setup.window_ns(),
            ..Self::default()
        }
    }

    /// Before it has run there is nothing in its caches to lose.
    pub(super) fn migrate(&mut self, core_type: CoreType) {
        self.core_type = core_type;
        if self.run_time_ns > 0.0 {
            self.migrations += 1;
            self.stall_ns = self.migration_ns;
        }
    }

    /// Runs from `now_ns` to `end_ns` with `share` of a core.
    pub(super) fn run(&mut self, mut now_ns: u64, end_ns: u64, share: f64) {
        let is_big = self.core_type == CoreType::Big;
        let cpu_ns = (end_ns - now_ns) as f64 * share;
        self.run_time_ns += cpu_ns;
        self.big_time_ns += if is_big { cpu_ns } else { 0.0 };
        now_ns += (self.stall_ns / share).round() as u64;
        self.stall_ns = (self.stall_ns - cpu_ns).max(0.0);

        while now_ns <= end_ns {
            let window = self.trace[self.window];
            let speed = share * if is_big { window.factor } else { 1.0 };
            let finish_ns = now_ns + (self.work_ns / speed).round() as u64;
            if finish_ns > end_ns {
                self.work_ns -= (end_ns - now_ns) as f64 * speed;
                return;
            }
            now_ns = finish_ns;
            self.estimate = Some(window.estimate);
            self.work_ns = self.window_ns;
            self.window = (self.window + 1) % self.trace.len();
            if self.window == 0 {
                (self.runs, self.last_finish_ns) = (self.runs + 1, now_ns);
                self.done_ns = self.done_ns.or((self.runs == RUNS).then_some(now_ns));
            }
        }
    }
}
