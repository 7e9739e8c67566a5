// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What other work there is for the cores that loops without a share could use.

use super::{Entry, Parameters, Stage, MS};
use corral_algorithms::competitors::Competitors;
use corral_policy::{Application, CpuSet, List, ProcessHints, Result, Thread, View};

/// For how long CPUs have been idle.
#[derive(Default)]
pub(super) struct IdleCpus {
    /// These have been idle at every decision since `since_ns`.
    cpus: CpuSet,
    since_ns: u64,
    /// Since then, more have been idle than are between two jobs, though not always the same.
    many_since_ns: Option<u64>,
}

/// The use of the CPUs at one decision.
pub(super) struct Usage<'a> {
    /// The threads that want a CPU, unless a loop without a share outranks them.
    busy: List<&'a Thread>,
    pub(super) idle: CpuSet,
    /// Those that have been idle for `idle_ms`, and that no launcher is about to fill.
    pub(super) long_idle: CpuSet,
    /// For how long many have been idle, if for `idle_ms`.
    pub(super) many_idle_ns: Option<u64>,
    /// A launcher would start another job.
    pub(super) has_launcher: bool,
}

impl IdleCpus {
    pub(super) fn update<'a>(
        &mut self,
        view: &'a View,
        entries: &[Entry<'_>],
        parameters: &Parameters,
    ) -> Result<Usage<'a>> {
        let (mut wanted, mut competitors) = (CpuSet::EMPTY, Competitors::new(view)?);
        for entry in entries {
            if entry.is_waiting() || entry.phase.overflows() {
                wanted |= entry.thread.allowed;
                competitors.add(entry.thread.priority);
            }
        }
        // No loop waits so that less important work can have its core.
        let is_busy = |thread: &&Thread| {
            thread.runnable && !wanted.is_empty() && !competitors.outrank(thread.priority)
        };
        let busy = List::collect(view.awake_threads().filter(is_busy))?;
        let mut idle = wanted.without(busy.iter().map(|thread| thread.cpu).collect());
        // Each loop that this decision lets go is about to take one, its own if it can.
        for Entry { thread, phase } in entries {
            if phase.stage != Stage::Waiting && !phase.was_running && !thread.runnable {
                let own = idle.contains(thread.cpu).then_some(thread.cpu);
                let taken = own.or(idle.iter().next());
                idle = idle.without(CpuSet::from_iter(taken));
            }
        }

        self.cpus = self.cpus & idle;
        if self.cpus.is_empty() {
            (self.cpus, self.since_ns) = (idle, view.now_ns);
        }
        let are_many = idle.count() >= (wanted.count() / 8).max(2);
        self.many_since_ns = are_many.then(|| self.many_since_ns.unwrap_or(view.now_ns));

        let has_lasted =
            |since_ns: u64, ms: u64| view.now_ns.saturating_sub(since_ns) >= ms.saturating_mul(MS);
        let long_idle = if !has_lasted(self.since_ns, parameters.idle_ms) {
            CpuSet::EMPTY
        } else if has_lasted(self.since_ns, parameters.start_ms) {
            self.cpus
        } else {
            let promised = view.awake_applications().map(cores_promised);
            let promised = promised.fold(0, usize::saturating_add);
            self.cpus.iter().skip(promised).collect()
        };
        let many_since_ns = self.many_since_ns;
        let many_since_ns = many_since_ns.filter(|&ns| has_lasted(ns, parameters.idle_ms));
        Ok(Usage {
            busy,
            idle,
            long_idle,
            many_idle_ns: many_since_ns.map(|ns| view.now_ns.saturating_sub(ns)),
            has_launcher: view.awake_applications().any(|app| desire(app) > 0),
        })
    }
}

impl Usage<'_> {
    /// How many threads too many want `cpus`. One is tolerated, such as a launcher. Those that are
    /// kept to some of the CPUs count once for each that they are on.
    pub(super) fn excess(&self, cpus: CpuSet) -> u32 {
        let (mut free, mut pinned) = (0u32, CpuSet::EMPTY);
        for thread in self.busy.iter().filter(|thread| cpus.contains(thread.cpu)) {
            if cpus.is_within(&thread.allowed) {
                free = free.saturating_add(1);
            } else {
                pinned.insert(thread.cpu);
            }
        }
        let wanted = free.saturating_add(pinned.count());
        wanted.saturating_sub(cpus.count().saturating_add(1))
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

/// The cores that the launchers of `app` want to keep busy.
fn desire(app: &Application) -> u32 {
    let launchers = app.hints.iter().filter(is_launcher);
    let desires = launchers.filter_map(|hints| hints.desire);
    desires.fold(0, u32::saturating_add)
}

/// The cores that the launchers of `app` are about to fill. A job may sleep for a while as it starts.
fn cores_promised(app: &Application) -> usize {
    // Threads that share a CPU are about to be spread.
    let runnable = app.awake_threads().iter().filter(|thread| thread.runnable);
    let used: CpuSet = runnable.map(|thread| thread.cpu).collect();
    desire(app).saturating_sub(used.count()) as usize
}
