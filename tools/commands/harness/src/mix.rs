// SPDX-License-Identifier: GPL-2.0

//! Runs programs side by side.
//!
//! A program that finishes starts again, until the slowest has run often enough.
//! Otherwise the survivor would have the machine to itself for a while, which
//! flatters any policy that lends cores.

use crate::cgroup::Cgroup;
use crate::launch::{Run, Running};
use anyhow::{Context, Result};
use rustix::process::{kill_process, Pid, Signal};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{mpsc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

/// How often the slowest program runs in a mix whose result is reported.
pub const FULL_RUNS: usize = 3;

/// A program that runs again and again.
struct Job<'a> {
    cgroup: &'a Cgroup,
    /// The process of the current run, which may have left the cgroup.
    pid: Mutex<Option<Pid>>,
}

impl Job<'_> {
    /// Waits for a run, which [`Self::kill`] can reach meanwhile.
    fn finish(&self, running: Running<'_>, is_over: &AtomicBool) -> Result<Run> {
        let set_pid = |pid| *self.pid.lock().unwrap_or_else(PoisonError::into_inner) = pid;
        set_pid(Pid::from_raw(running.pid() as i32));
        // The mix may have ended just before the program entered its cgroup.
        if is_over.load(Ordering::SeqCst) {
            self.kill()?;
        }
        let exited = running.await_exit();
        set_pid(None);
        exited?;
        running.finish()
    }

    fn kill(&self) -> Result<()> {
        let emptied = self.cgroup.kill();
        if let Some(pid) = *self.pid.lock().unwrap_or_else(PoisonError::into_inner) {
            kill_process(pid, Signal::KILL)?;
        }
        emptied
    }
}

/// The restart rule: which runs count, and when a mix is over.
pub struct Tally<T = Run> {
    /// Those of each job, in their order.
    pub runs: Vec<Vec<T>>,
    /// The job that could not start or did not succeed.
    pub failed: Option<usize>,
    needed: usize,
}

impl<T> Tally<T> {
    pub fn new(jobs: usize, needed: usize) -> Self {
        Self {
            runs: (0..jobs).map(|_| Vec::new()).collect(),
            failed: None,
            needed,
        }
    }

    /// How far the slowest job has come, from 0 to 1.
    pub fn progress(&self) -> f64 {
        let fewest = self.runs.iter().map(Vec::len).min().unwrap_or(0);
        fewest as f64 / self.needed as f64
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

/// Keeps a job running in each of `cgroups` until `tally` is full, and then empties them.
///
/// `start` gets the number of a job and that of its attempt. `watch` is called after each
/// run, and again after the time that it returns. The first error ends the mix, and
/// leaves the finished runs in `tally`.
pub fn run<'a>(
    cgroups: &[&Cgroup],
    tally: &mut Tally,
    start: impl Fn(usize, usize) -> Result<Running<'a>> + Sync,
    mut watch: impl FnMut(&Tally) -> Result<Duration>,
) -> Result<()> {
    let jobs = Vec::from_iter(cgroups.iter().map(|cgroup| Job {
        cgroup,
        pid: Mutex::default(),
    }));
    let (is_over, (sender, finished)) = (AtomicBool::new(false), mpsc::channel());
    let keep_running = |job: usize| {
        for attempt in 0.. {
            let run = start(job, attempt).and_then(|running| jobs[job].finish(running, &is_over));
            let failed = run.is_err();
            if sender.send((job, run)).is_err() || failed || is_over.load(Ordering::SeqCst) {
                return;
            }
        }
    };
    let collect = |()| {
        while !tally.is_over() {
            if let Ok((job, run)) = finished.recv_timeout(watch(tally)?) {
                let run = run.inspect_err(|_| tally.failed = Some(job))?;
                tally.record(job, run);
            }
        }
        Ok(())
    };
    thread::scope(|scope| {
        let spawn = |job| thread::Builder::new().spawn_scoped(scope, move || keep_running(job));
        let started = (0..jobs.len()).try_for_each(|job| spawn(job).map(drop));
        let started = started.context("cannot start a thread for each program");
        let outcome = started.and_then(collect);
        is_over.store(true, Ordering::SeqCst);
        jobs.iter().map(Job::kill).fold(outcome, Result::and)
    })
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
        let run = |wall, cpu, waiting| Run { wall, cpu, waiting };
        let summary = Summary::of(&[run(1.0, 4.0, 1.0), run(3.0, 4.0, 0.0)]);
        assert_eq!(summary.wall, 2.0);
        assert_eq!(summary.cpu_share, 2.0);
        assert_eq!(summary.waiting, 0.25);
    }
}
