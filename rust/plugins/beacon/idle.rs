// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds the cores that nothing but a waiting loop could use.

use super::{Entry, Parameters, Stage, MS};
use corral_algorithms::competitors::Competitors;
use corral_policy::{Application, CpuSet, ProcessHints, Result, Thread, View};

/// The CPUs that have been idle at every decision since `since_ns`.
#[derive(Default)]
pub(super) struct IdleCpus {
    cpus: CpuSet,
    since_ns: u64,
}

impl IdleCpus {
    /// Returns the CPUs that have been idle for long enough to be given a loop that does not fit.
    pub(super) fn update(
        &mut self,
        view: &View,
        entries: &[Entry<'_>],
        parameters: &Parameters,
    ) -> Result<CpuSet> {
        let waiting = entries.iter().filter(|entry| entry.is_waiting());
        let (mut wanted, mut competitors) = (CpuSet::EMPTY, Competitors::new(view)?);
        for entry in waiting {
            wanted |= entry.thread.allowed;
            competitors.add(entry.thread.priority);
        }
        // No loop waits so that less important work can have its core.
        let is_busy = |thread: &&Thread| thread.runnable && !competitors.outrank(thread.priority);
        let busy = view
            .awake_threads()
            .filter(is_busy)
            .map(|thread| thread.cpu);
        // A light loop has just been admitted if its beacon still waits.
        let light = entries
            .iter()
            .filter(|entry| entry.phase.stage == Stage::Light);
        let waking =
            light.filter(|entry| entry.thread.hints.beacon.is_some_and(|beacon| beacon.waits));
        let waking = waking.map(|entry| entry.thread.cpu);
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
            let promised = view.awake_applications().map(cores_promised);
            let promised = promised.fold(0, usize::saturating_add);
            self.cpus.iter().skip(promised).collect()
        })
    }
}

/// Whether the page is that of a launcher of jobs, such as `corralctl batch`.
///
/// Two kinds of process state a desire. A launcher means cores for jobs that it is about to start. A
/// parallel runtime means threads that exist already. Only a runtime attends to the thread target,
/// which it shows by being malleable or by its heartbeat.
fn is_launcher(hints: &&ProcessHints) -> bool {
    !hints.malleable && hints.heartbeat.is_none()
}

/// The cores that the launchers of `app` are about to fill. A job may sleep for a while as it starts.
fn cores_promised(app: &Application) -> usize {
    let launchers = app.hints.iter().filter(is_launcher);
    let desires = launchers.filter_map(|hints| hints.desire);
    // Threads that share a CPU are about to be spread.
    let runnable = app.awake_threads().iter().filter(|thread| thread.runnable);
    let used: CpuSet = runnable.map(|thread| thread.cpu).collect();
    let desire = desires.fold(0, u32::saturating_add);
    desire.saturating_sub(used.count()) as usize
}
