// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a server's policy sees and decides.

use super::{JobId, Needs};
use corral_algorithms::allocators::Share;
use std::time::Duration;

/// A job that runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Job {
    /// Its id.
    pub id: JobId,
    /// The cores that it has. A policy sets this.
    pub cores: usize,
    /// Jobs for which a policy sets this lend each other the cores that they have no task for, and
    /// the lowest number borrows first. Only [`super::Threads`] do that.
    pub precedence: Option<usize>,
    /// What it asked for. A policy may change the limits on cache and bandwidth.
    pub needs: Needs,
    /// The cores that it could use, as of the last quantum.
    pub desire: usize,
    /// The time that its workers have spent on tasks, as of then.
    pub working: Duration,
    /// The time that they have spent looking for tasks.
    pub stealing: Duration,
    /// The work that its present parallel loop has left, if that loop is most of the job so far.
    pub remaining: Option<Duration>,
    /// The cores that it is known to keep busy. That is unknown at first, and after such a loop.
    pub usable: Option<usize>,
}

impl Job {
    pub(super) fn new(id: JobId, needs: Needs) -> Self {
        Self {
            id,
            cores: 0,
            precedence: None,
            needs,
            desire: 1,
            working: Duration::ZERO,
            stealing: Duration::ZERO,
            remaining: None,
            usable: None,
        }
    }
}

/// The jobs that run, and the cores to divide between them.
#[non_exhaustive]
pub struct Board<'a> {
    /// Oldest first. The order must be kept.
    pub jobs: &'a mut [Job],
    /// Cores beyond these are taken from the newest jobs. If some are left over, each job that
    /// has none gets one.
    pub cores: usize,
    /// Whether a new job would have to wait for a container.
    pub is_full: bool,
}

impl Board<'_> {
    /// Divides the cores with one of `corral_algorithms::allocators`, up to `max_cores` for a job.
    pub fn divide(
        &mut self,
        max_cores: impl Fn(&Job) -> usize,
        allocate: impl FnOnce(&mut [Share], u32) -> corral_policy::Result,
    ) {
        let mut shares = Vec::from_iter(self.jobs.iter().map(|job| Share {
            max: max_cores(job).min(self.cores) as u32,
            cores: job.cores as u32,
        }));
        // An allocator fails only when out of memory, and then the last division stands.
        if allocate(&mut shares, self.cores as u32).is_ok() {
            for (job, share) in self.jobs.iter_mut().zip(shares) {
                job.cores = share.cores as usize;
            }
        }
    }

    /// Gives each job that has no core one of those that others do not desire.
    pub fn feed_starving(&mut self) {
        let mut starving = self.jobs.iter().filter(|job| job.cores == 0).count();
        for job in self.jobs.iter_mut() {
            let spare = job.cores.saturating_sub(job.desire).min(starving);
            job.cores -= spare;
            starving -= spare;
        }
        self.repair();
    }

    pub(super) fn repair(&mut self) {
        let mut left = self.cores;
        for job in self.jobs.iter_mut() {
            job.cores = job.cores.min(left);
            left -= job.cores;
        }
        for job in self.jobs.iter_mut().filter(|job| job.cores == 0).take(left) {
            job.cores = 1;
        }
    }
}

/// Decides which job has how many cores.
///
/// Its methods run one at a time, on the thread that caused the event and under the server's lock:
/// they must be brief, and not call the server. One that panics is replaced by [`super::Equal`].
pub trait Policy: Send + 'static {
    /// The kernel or an outside scheduler has changed what the server may use.
    fn on_request(&mut self, board: &mut Board<'_>);

    /// The last of the jobs is new, and has no cores yet.
    fn on_start(&mut self, board: &mut Board<'_>) {
        self.on_request(board);
    }

    /// A job has ended, and is no longer on the board.
    fn on_exit(&mut self, board: &mut Board<'_>, _job: &Job) {
        self.on_request(board);
    }

    /// A quantum has ended, and each job has a new desire.
    fn on_timer(&mut self, _board: &mut Board<'_>) {}

    /// A job's [`Job::remaining`] has become known, or its loop has ended.
    fn on_forecast(&mut self, _board: &mut Board<'_>) {}

    /// The reason to refuse a job with `needs`, if there is one.
    fn objection(&mut self, _board: &Board<'_>, _needs: &Needs) -> Option<String> {
        None
    }
}
