// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds the cores that nothing but a waiting loop could use.

use super::{Entry, Stage};
use crate::{CpuSet, View};

/// The CPUs that have been so at every decision since some time.
#[derive(Default)]
pub(super) struct Idleness {
    cpus: CpuSet,
    since_ns: u64,
}

impl Idleness {
    /// Those that have been so for `least_ns`.
    pub(super) fn lasting(&mut self, view: &View, entries: &[Entry<'_>], least_ns: u64) -> CpuSet {
        let waiting = entries.iter().filter(|it| it.phase.stage == Stage::Waiting);
        let wanted = waiting.fold(CpuSet::EMPTY, |all, it| all | it.thread.allowed);
        let busy = view.threads().filter(|it| it.runnable).map(|it| it.cpu);
        let idle = wanted.without(busy.collect());
        self.cpus = self.cpus & idle;
        if self.cpus.is_empty() {
            (self.cpus, self.since_ns) = (idle, view.now_ns);
        }
        match view.now_ns.saturating_sub(self.since_ns) >= least_ns {
            true => self.cpus,
            false => CpuSet::EMPTY,
        }
    }
}
