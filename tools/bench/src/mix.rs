// SPDX-License-Identifier: GPL-2.0

//! Runs programs side by side.
//!
//! A program that finishes starts again, until the slowest has run often enough.
//! Otherwise the survivor would have the machine to itself for a while, which
//! flatters any policy that lends cores.

use crate::job::{Job, Run};
use crate::outputs::Outputs;
use anyhow::{anyhow, Result};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

/// How often the slowest program runs in a mix whose result is reported.
pub const FULL_RUNS: usize = 3;

/// A mix that takes this long has hung.
pub const PATIENCE: Duration = Duration::from_secs(300);

/// Which job has finished, and how.
type Report = (usize, Result<Run>);

/// The restart rule: which runs count, and when a mix is over.
struct Tally<T> {
    runs: Vec<Vec<T>>,
    needed: usize,
}

impl<T> Tally<T> {
    fn new(jobs: usize, needed: usize) -> Self {
        let runs = (0..jobs).map(|_| Vec::new()).collect();
        Self { runs, needed }
    }

    fn is_over(&self) -> bool {
        self.runs.iter().all(|runs| runs.len() >= self.needed)
    }

    /// A run that ends after the mix has lacked its neighbours, and does not count.
    fn record(&mut self, job: usize, run: T) {
        if !self.is_over() {
            self.runs[job].push(run);
        }
    }
}

/// Runs `jobs` until each has completed `needed` runs, checks what they printed,
/// and returns the runs of each.
pub fn run(jobs: &[Job<'_>], needed: usize, outputs: &mut Outputs) -> Result<Vec<Vec<Run>>> {
    let over = &AtomicBool::new(false);
    let (sender, receiver) = mpsc::channel();
    let runs = thread::scope(|scope| {
        for (index, job) in jobs.iter().enumerate() {
            let (sender, outputs) = (sender.clone(), &*outputs);
            scope.spawn(move || keep_running(index, job, outputs, over, &sender));
        }
        let runs = collect(&receiver, Tally::new(jobs.len(), needed));
        over.store(true, Ordering::SeqCst);
        jobs.iter().try_for_each(|job| job.cgroup.kill())?;
        runs
    })?;

    // Only now, since hashing would have competed with the programs.
    for (job, runs) in jobs.iter().zip(&runs) {
        for run in runs {
            outputs.check(job.program.name, &run.output)?;
        }
    }
    outputs.clear()?;
    Ok(runs)
}

fn collect(reports: &Receiver<Report>, mut tally: Tally<Run>) -> Result<Vec<Vec<Run>>> {
    let deadline = Instant::now() + PATIENCE;
    while !tally.is_over() {
        let (job, run) = reports
            .recv_timeout(deadline.saturating_duration_since(Instant::now()))
            .map_err(|_| anyhow!("the mix had not ended after {PATIENCE:?}"))?;
        tally.record(job, run?);
    }
    Ok(tally.runs)
}

fn keep_running(
    index: usize,
    job: &Job<'_>,
    outputs: &Outputs,
    over: &AtomicBool,
    reports: &Sender<Report>,
) {
    for attempt in 0.. {
        let run = job
            .start(&outputs.file(index, attempt))
            .and_then(|running| {
                // The mix may have ended just before the program entered its cgroup.
                if over.load(Ordering::SeqCst) {
                    job.cgroup.kill()?;
                }
                running.finish()
            });
        let failed = run.is_err();
        if reports.send((index, run)).is_err() || failed || over.load(Ordering::SeqCst) {
            return;
        }
    }
}

/// One program's runs in one mix, in brief.
#[derive(Clone, Copy)]
pub struct Summary {
    /// The mean time of a run, in seconds.
    pub wall: f64,
    /// The mean number of CPUs in use.
    pub cpu_share: f64,
    /// The share of the time with a thread waiting on a run queue.
    pub waiting: f64,
}

impl Summary {
    pub fn of(runs: &[Run]) -> Self {
        let total = |field: fn(&Run) -> f64| runs.iter().map(field).sum::<f64>();
        let wall = total(|run| run.wall);
        Self {
            wall: wall / runs.len() as f64,
            cpu_share: total(|run| run.cpu) / wall,
            waiting: total(|run| run.waiting) / wall,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Records runs that end in this order, each named by its place in it.
    fn tally(order: &[usize]) -> Tally<usize> {
        let mut tally = Tally::new(2, FULL_RUNS);
        for (place, &job) in order.iter().enumerate() {
            tally.record(job, place);
        }
        tally
    }

    #[test]
    fn a_fast_program_does_not_end_the_mix() {
        assert!(!tally(&[0, 0, 1, 0, 0, 1, 0, 0]).is_over());
    }

    #[test]
    fn the_slowest_programs_third_run_ends_it() {
        let tally = tally(&[0, 0, 1, 0, 1, 0, 1]);
        assert!(tally.is_over());
        assert_eq!(tally.runs, [vec![0, 1, 3, 5], vec![2, 4, 6]]);
    }

    #[test]
    fn a_run_that_outlasts_its_neighbour_does_not_count() {
        assert_eq!(tally(&[0, 1, 0, 1, 0, 1, 0]).runs[0], [0, 2, 4]);
    }

    #[test]
    fn shares_are_weighted_by_time() {
        let run = |wall, cpu, waiting| Run {
            wall,
            cpu,
            waiting,
            output: Default::default(),
        };
        let summary = Summary::of(&[run(1.0, 4.0, 1.0), run(3.0, 4.0, 0.0)]);
        assert_eq!(summary.wall, 2.0);
        assert_eq!(summary.cpu_share, 2.0);
        assert_eq!(summary.waiting, 0.25);
    }
}
