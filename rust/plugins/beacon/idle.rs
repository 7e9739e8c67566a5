// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds the cores that nothing but a waiting loop could use.

use super::{Entry, Parameters, Stage, MS};
use corral_algorithms::competitors::Competitors;
use corral_policy::{Application, CpuSet, Result, Thread, View};

/// The CPUs that have been so at every decision since some time.
#[derive(Default)]
pub(super) struct Idleness {
    cpus: CpuSet,
    since_ns: u64,
}

impl Idleness {
    /// Those that have waited long enough for other work.
    pub(super) fn lasting(
        &mut self,
        view: &View,
        entries: &[Entry<'_>],
        parameters: &Parameters,
    ) -> Result<CpuSet> {
        let waiting = entries.iter().filter(|it| it.phase.stage == Stage::Waiting);
        let (mut wanted, mut competitors) = (CpuSet::EMPTY, Competitors::new(view)?);
        for entry in waiting {
            wanted |= entry.thread.allowed;
            competitors.add(entry.thread.priority);
        }
        // No loop waits so that less important work can have its core.
        let is_busy = |thread: &&Thread| thread.runnable && !competitors.outrank(thread.priority);
        let busy = view.threads().filter(is_busy).map(|thread| thread.cpu);
        let is_waking = |it: &&Entry<'_>| {
            it.phase.stage == Stage::Light && it.thread.hints.beacon.is_some_and(|it| it.waits)
        };
        let waking = entries.iter().filter(is_waking).map(|it| it.thread.cpu);
        let idle = wanted.without(busy.chain(waking).collect());
        self.cpus = self.cpus & idle;
        if self.cpus.is_empty() {
            (self.cpus, self.since_ns) = (idle, view.now_ns);
        }
        let has_lasted =
            |ms: u64| view.now_ns.saturating_sub(self.since_ns) >= ms.saturating_mul(MS);
        Ok(if !has_lasted(parameters.idle_ms) {
            CpuSet::EMPTY
        } else if has_lasted(parameters.start_ms) {
            self.cpus
        } else {
            let promised = view.applications.iter().map(cores_promised);
            (self.cpus.iter())
                .skip(promised.fold(0, usize::saturating_add))
                .collect()
        })
    }
}

/// A batch desires as many cores as it is about to fill. A job may sleep for a while as it starts.
fn cores_promised(app: &Application) -> usize {
    // The threads that a runtime desires are there already.
    let launchers = (app.hints.iter()).filter(|it| !it.malleable && it.heartbeat.is_none());
    let desires = launchers.filter_map(|it| it.desire);
    // Threads that share a CPU are about to be spread.
    let used: CpuSet = (app.threads.iter().filter(|it| it.runnable))
        .map(|it| it.cpu)
        .collect();
    let desire = desires.fold(0, u32::saturating_add);
    desire.saturating_sub(used.count()) as usize
}
