// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Many jobs in one runtime, with a policy that moves cores between them.
//!
//! After Z. Wang, C. Xu, K. Agrawal and J. Li, "AMCilk: A Framework for Multiprogrammed Parallel
//! Workloads", HiPC 2020.
//!
//! ```
//! use corral_steal::server::{Drep, Needs, Server};
//! use corral_steal::{join, Settings};
//!
//! let server = Server::new(Settings::default(), 8, Drep::default())?;
//! let job = server.submit(Needs::default(), || join(|| 1, || 2))?;
//! assert_eq!(job.wait().result?, (1, 2));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod job;
mod job_table;
mod policies;
mod policy;
mod program;
mod snapshot;

pub use job::{Failure, Handle, JobId, Needs, Outcome, Refusal};
pub use policies::{Deadlines, Deq, Drep, Equal};
pub use policy::{Board, Job, Policy};
#[doc(hidden)]
pub use program::run_exported;
pub use program::{Program, ProgramError};
pub use snapshot::{Flows, Snapshot};

use crate::{
    lock, monitor::Monitor, runtime::Runtime, settings::require, task::catch, worker::Worker,
    Settings,
};
use job_table::Inner;
use std::{
    io, iter,
    sync::{mpsc, Arc},
    thread,
    time::{Duration, Instant},
};

/// What an outside scheduler allows. The kernel's thread target caps the cores too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The cores of all jobs together; at least one is used.
    pub cores: Option<usize>,
    /// The cache ways that they may fill.
    pub cache_ways: Option<u32>,
    /// Their memory bandwidth, in MB/s.
    pub bandwidth_mbps: Option<u32>,
    /// How many jobs may wait for a container. Those that wait already stay.
    pub queue: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            cores: None,
            cache_ways: None,
            bandwidth_mbps: None,
            queue: 1024,
        }
    }
}

/// Runs jobs side by side. Dropping it cancels those that wait, and waits for those that run; so
/// a job must not hold the last reference to it.
pub struct Server {
    inner: Arc<Inner>,
    monitor: Option<Monitor>,
}

impl Server {
    /// The most jobs that can run at once.
    pub const MOST_CONTAINERS: usize = 256;

    /// Starts a server that runs up to `containers` jobs at once. Each container keeps its threads
    /// and deques from job to job.
    pub fn new(settings: Settings, containers: usize, policy: impl Policy) -> io::Result<Self> {
        let is_in_range = (1..=Self::MOST_CONTAINERS).contains(&containers);
        require(is_in_range, "a server has from 1 to 256 containers")?;
        let inner = Inner::new(Runtime::new(settings, containers, true)?, Box::new(policy));
        let mut server = Self {
            inner,
            monitor: None,
        };
        server.monitor = Some(Monitor::start(server.inner.clone())?);
        Ok(server)
    }

    /// Submits `work` as a job. The tasks that it spawns stay on the job's cores.
    pub fn submit<T: Send + 'static>(
        &self,
        needs: Needs,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<Handle<T>, Refusal> {
        let (sender, outcome) = mpsc::sync_channel(1);
        let id = self.submit_with(needs, work, move |outcome| drop(sender.send(outcome)))?;
        Ok(Handle { id, outcome })
    }

    /// As [`Self::submit`], but calls `done` with the outcome. Keep that brief: it holds up a core.
    pub fn submit_with<T: Send + 'static>(
        &self,
        needs: Needs,
        work: impl FnOnce() -> T + Send + 'static,
        done: impl FnOnce(Outcome<T>) + Send + 'static,
    ) -> Result<JobId, Refusal> {
        let submitted = Instant::now();
        let body = move |id, inner: Option<&Arc<Inner>>| {
            let waited = submitted.elapsed();
            let result = match inner {
                Some(_) => catch(work).map_err(job::message).map_err(Failure::Panicked),
                None => Err(Failure::Cancelled),
            };
            let flow = submitted.elapsed();
            if let Some(inner) = inner {
                inner.exit(id, flow, result.is_err());
            }
            // The job has no cores any more, so tasks of `done` go to the global pool.
            let outcome = Outcome {
                id,
                result,
                waited,
                flow,
            };
            Worker::outside(|| done(outcome));
        };
        let id = self.inner.submit(needs, Box::new(body))?;
        self.monitor.iter().for_each(Monitor::wake_if_idle);
        Ok(id)
    }

    /// Takes a job out of the queue. Returns whether it was there: a running job cannot be stopped.
    pub fn cancel(&self, id: JobId) -> bool {
        self.inner.cancel(id..=id) > 0
    }

    /// Empties the queue.
    pub fn cancel_all(&self) {
        self.inner.cancel(0..=JobId::MAX);
    }

    /// Changes the limits, and returns them. The policy has acted on them by then.
    pub fn limit(&self, change: impl FnOnce(&mut Limits)) -> Limits {
        self.inner.limit(change)
    }

    /// The state at one moment.
    pub fn snapshot(&self) -> Snapshot {
        self.inner.snapshot()
    }

    /// A snapshot now and after each `period`, until the server is dropped.
    pub fn subscribe(&self, period: Duration) -> impl Iterator<Item = Snapshot> + Send + 'static {
        let (inner, mut pause) = (Arc::downgrade(&self.inner), Duration::ZERO);
        iter::from_fn(move || {
            thread::sleep(std::mem::replace(&mut pause, period));
            Some(inner.upgrade()?.snapshot())
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.cancel_all();
        let Inner { table, emptied, .. } = &*self.inner;
        drop(emptied.wait_while(lock(table), |table| table.has_jobs()));
        self.monitor = None;
        self.inner.runtime.close();
    }
}
