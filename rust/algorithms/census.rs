// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Tells the threads that load the machine from the many that mostly sleep.

use corral_policy::{Application, List, PerThread, Result, Thread, View};

/// A thread is busy if it runs for at least one part in this many.
const DUTY_DIVISOR: u64 = 4;
/// No thread is judged by its CPU time over less than this.
const SHORTEST_NS: u64 = 20_000_000;

/// An application that has busy threads.
pub struct Busy<'a> {
    /// The application.
    pub app: &'a Application,
    /// Those threads, oldest first. Never empty.
    pub threads: List<&'a Thread>,
    /// Whether the user has limited where some thread of it runs.
    pub pinned: bool,
}

/// Remembers how much each thread has run.
#[derive(Default)]
pub struct Census(PerThread<Option<Pulse>>);

/// A thread at the start of the period, or when it was first seen.
#[derive(Clone, Copy)]
struct Pulse {
    at_ns: u64,
    run_time_ns: u64,
    runnable: bool,
    busy: bool,
}

impl Census {
    /// The busy applications, in order of id.
    pub fn take<'a>(&mut self, view: &'a View) -> Result<List<Busy<'a>>> {
        self.0.refresh(view)?;
        let mut busy = List::new();
        for app in &view.applications {
            let mut threads = List::new();
            for thread in &app.threads {
                let pulse = self.0.entry(thread.id)?;
                if pulse.insert(Pulse::next(*pulse, view, thread)).busy {
                    threads.push(thread)?;
                }
            }
            if !threads.is_empty() {
                threads.sort_by_key(|thread| thread.id);
                let is_free = |it: &Thread| it.movable && view.cpus.is_within(&it.allowed);
                let pinned = !app.threads.iter().all(is_free);
                busy.push(Busy {
                    app,
                    threads,
                    pinned,
                })?;
            }
        }
        Ok(busy)
    }
}

impl Pulse {
    /// A thread may become busy at any time, but idle only at the end of a period.
    fn next(before: Option<Self>, view: &View, thread: &Thread) -> Self {
        let now = |busy| Self {
            at_ns: view.now_ns,
            run_time_ns: thread.run_time_ns,
            runnable: thread.runnable,
            busy,
        };
        let Some(mut before) = before else {
            return now(thread.runnable);
        };
        let elapsed_ns = view.now_ns.saturating_sub(before.at_ns).max(SHORTEST_NS);
        let ran_ns = thread.run_time_ns.saturating_sub(before.run_time_ns);
        let has_run = ran_ns >= elapsed_ns / DUTY_DIVISOR;
        if view.window_ends {
            // On a crowded machine a busy thread mostly waits.
            return now(has_run || (before.runnable && thread.runnable));
        }
        before.busy |= has_run;
        before
    }
}
