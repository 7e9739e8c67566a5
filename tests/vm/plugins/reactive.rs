// SPDX-License-Identifier: GPL-2.0

//! A plugin for `make bench B=beacon`: the reactive baseline of Mururu and others. It has the modes
//! of their scheduler, but learns each job's class from counters, after the job has run for a while.

#![forbid(unsafe_code)]

use corral::prelude::*;

plugin! {
    policy: Reactive,
    name: "corral_test_reactive",
    description: "Corral plugin for the benchmark of beacons that does without them",
}

/// The paper's epoch, its bound on the memory factor, and its thresholds for a change of mode.
const EPOCH_NS: u64 = 250_000_000;
const STREAM_MISSES_PER_THOUSAND: Fixed = Fixed::whole(600);
const STREAM_PERCENT: u32 = 90;
const REUSE_PERCENT: u32 = 10;
/// The paper names neither of these: the misses for each 1,000 instructions below which a job needs
/// no cache, and the part of its IPC below which it has changed its phase.
const LIGHT_MISSES: Fixed = Fixed::ONE;
const SLOWED: Fixed = Fixed::ratio(9, 10);

#[derive(Default)]
struct Job {
    /// `None` for one that needs no cache, or has not been measured.
    streams: Option<bool>,
    ipc: Option<Fixed>,
    is_suspended: bool,
}

impl Job {
    fn measure(&mut self, sample: &Sample) -> Option<()> {
        let ipc = sample.ipc()?;
        if self.ipc.is_none_or(|known| ipc < known * SLOWED) {
            let ratio = sample.per_thousand(PerfEvent::CacheMisses, PerfEvent::CacheReferences)?;
            let is_heavy = sample.misses_per_kiloinstruction()? >= LIGHT_MISSES;
            self.streams = is_heavy.then_some(ratio > STREAM_MISSES_PER_THOUSAND);
            self.ipc = Some(ipc);
        }
        Some(())
    }
}

#[derive(Default)]
struct Reactive {
    jobs: PerThread<Job>,
    runs_streams: bool,
}

impl Policy for Reactive {
    type Parameters = ();

    const PERIOD_MS: u32 = 20;
    const NEEDS: Facilities = Facilities::COUNTERS;
    const COUNTING: Counting = Counting::everywhere(
        &[
            PerfEvent::Instructions,
            PerfEvent::Cycles,
            PerfEvent::CacheReferences,
            PerfEvent::CacheMisses,
        ],
        Window::of(Length::RunTimeNs(EPOCH_NS)),
    );

    fn decide(&mut self, view: &View, (): &(), plan: &mut Plan, _: &mut Budget) -> Result {
        self.jobs.refresh(view)?;
        for sample in view.applications.iter().flat_map(|app| &app.samples) {
            if let Some(job) = self.jobs.get_mut(sample.thread) {
                job.measure(sample);
            }
        }

        let count = |streams| {
            let jobs = self.jobs.iter();
            jobs.filter(|(_, job)| job.streams == Some(streams)).count() as u32
        };
        let (own, others) = (count(self.runs_streams), count(!self.runs_streams));
        let percent = [STREAM_PERCENT, REUSE_PERCENT][usize::from(self.runs_streams)];
        let cpus = view.cpus.count();
        self.runs_streams ^= others > 0 && (own == 0 || others * 100 >= cpus * percent);

        // No core stays idle: a job that was suspended goes on if nothing has taken its place.
        let runnable = view.threads().filter(|thread| thread.runnable).count() as u32;
        let mut idle = cpus.saturating_sub(runnable);
        for app in &view.applications {
            let mut held = 0;
            for thread in &app.threads {
                let job = self.jobs.entry(thread.id)?;
                if job.is_suspended && idle > 0 {
                    (*job, idle) = (Job::default(), idle - 1);
                }
                job.is_suspended = job.streams == Some(!self.runs_streams);
                if job.is_suspended {
                    plan.suspend(thread.id)?;
                    held += 1;
                }
            }
            plan.report_held(app.id, held)?;
        }
        Ok(())
    }
}
