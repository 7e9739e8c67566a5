// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Tells the threads that load the machine from the many that mostly sleep.

use corral_policy::{Application, CpuSet, List, PerThread, Result, Thread, ThreadId, View};

/// A thread is busy if it runs for at least one part in this many.
const DUTY_DIVISOR: u64 = 4;
/// No thread is judged by its CPU time over less than this.
const MIN_INTERVAL_NS: u64 = 20_000_000;

/// An application that has busy threads.
pub struct Busy<'a> {
    /// The application.
    pub app: &'a Application,
    /// Those threads, oldest first. Never empty.
    pub threads: List<&'a Thread>,
    /// The CPUs to which a plan may move every one of its threads. Sleepers do not count.
    pub allowed: CpuSet,
}

/// Remembers how much each thread has run. It never visits a sleeper.
#[derive(Default)]
pub struct BusyTracker {
    samples: PerThread<Option<RuntimeSample>>,
    window_start_ns: u64,
    /// The newest thread seen while there were sleepers. An older one without a sample was one.
    newest: Option<ThreadId>,
}

/// A thread at the start of the window, or when it was first seen.
#[derive(Clone, Copy)]
struct RuntimeSample {
    at_ns: u64,
    run_time_ns: u64,
    runnable: bool,
    busy: bool,
    /// It is new in this window, and is expected to work for as long as it stays runnable.
    is_new: bool,
}

impl BusyTracker {
    /// Takes in `view`, and returns its busy applications in order of id.
    pub fn update<'a>(&mut self, view: &'a View) -> Result<List<Busy<'a>>> {
        self.samples.refresh_awake(view)?;
        let mut busy = List::new();
        for app in view.awake_applications() {
            let mut threads = List::new();
            for thread in app.awake_threads() {
                if self.is_busy(view, thread)? {
                    threads.push(thread)?;
                }
            }
            if !threads.is_empty() {
                threads.sort_by_key(|thread| thread.id);
                busy.push(Busy {
                    app,
                    threads,
                    allowed: common_cpus(view, app),
                })?;
            }
        }
        if view.window_ends {
            self.window_start_ns = view.now_ns;
        }
        if view.has_sleepers() {
            self.newest = view
                .awake_threads()
                .map(|thread| thread.id)
                .max()
                .max(self.newest);
        }
        Ok(busy)
    }

    /// A thread that was busy in the last window is so throughout this one. Any other is busy only
    /// while its CPU time in this window bears that out: a shell works for a moment and then waits.
    fn is_busy(&mut self, view: &View, thread: &Thread) -> Result<bool> {
        let now = |busy| RuntimeSample {
            at_ns: view.now_ns,
            run_time_ns: thread.run_time_ns,
            runnable: thread.runnable,
            busy,
            is_new: false,
        };
        let slot = self.samples.entry(thread.id)?;
        let Some(sample) = slot else {
            // A new thread is expected to work, and a sleeper to go back to sleep.
            let is_new = Some(thread.id) > self.newest;
            *slot = Some(RuntimeSample {
                is_new,
                ..now(false)
            });
            return Ok(is_new && thread.runnable);
        };
        if sample.at_ns < self.window_start_ns {
            // It was a sleeper when this window began, with the CPU time that the sample has.
            (sample.at_ns, sample.runnable, sample.busy) = (self.window_start_ns, false, false);
            sample.is_new = false;
        }
        let elapsed_ns = view.now_ns.saturating_sub(sample.at_ns);
        let ran_ns = thread.run_time_ns.saturating_sub(sample.run_time_ns);
        let has_run = ran_ns >= elapsed_ns.max(MIN_INTERVAL_NS) / DUTY_DIVISOR;
        if view.window_ends {
            // On a crowded machine a busy thread mostly waits.
            *sample = now(has_run || (sample.runnable && thread.runnable));
        }
        Ok(sample.busy || has_run || (sample.is_new && thread.runnable))
    }
}

fn common_cpus(view: &View, app: &Application) -> CpuSet {
    let mut common = view.cpus;
    for thread in app.awake_threads() {
        if !thread.movable {
            return CpuSet::EMPTY;
        }
        common = common & thread.allowed;
    }
    common
}
