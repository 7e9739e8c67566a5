// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Many jobs in one runtime, with a policy that moves cores between them.
//!
//! After Z. Wang, C. Xu, K. Agrawal and J. Li, "AMCilk: A Framework for Multiprogrammed Parallel
//! Workloads", HiPC 2020.
//!
//! ```
//! use corral_steal::server::{Needs, Server, Shortest};
//! use corral_steal::{join, Settings};
//!
//! let server = Server::new(Settings::default(), 8, Shortest::default())?;
//! let job = server.submit(Needs::default(), || join(|| 1, || 2))?;
//! assert_eq!(job.wait().result?, (1, 2));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod containers;
mod job;
mod job_table;
mod meter;
mod policies;
mod policy;
mod processes;
mod program;
mod shortest;
mod snapshot;
mod threads;

pub use job::{Failure, Handle, JobId, Needs, Outcome, Refusal};
pub use policies::{Deadlines, Deq, Drep, Equal};
pub use policy::{Board, Job, Policy};
pub use processes::{run_container, Processes};
#[doc(hidden)]
pub use program::run_exported;
pub use program::{Program, ProgramError};
pub use shortest::Shortest;
pub use snapshot::{Flows, Snapshot};
pub use threads::Threads;

use crate::{lock, monitor::Monitor, runtime::Runtime, settings::require};
use containers::Containers;
use job::Done;
use job_table::{Inner, Ticket};
use std::{io, iter, sync::Arc, thread, time::Duration};

const MAX_CONTAINERS: usize = 256;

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

/// Runs jobs side by side, in containers that are [`Threads`] or [`Processes`].
///
/// Dropping it cancels the jobs that wait, and waits for those that run; so a job must not hold the
/// last reference to it.
pub struct Server<C = Threads> {
    inner: Arc<Inner>,
    containers: Arc<C>,
    monitor: Option<Monitor>,
}

fn check_containers(count: usize) -> io::Result<()> {
    let is_in_range = (1..=MAX_CONTAINERS).contains(&count);
    require(is_in_range, "a server has from 1 to 256 containers")
}

impl<C> Server<C> {
    fn start(
        runtime: Arc<Runtime>,
        containers: Arc<C>,
        count: usize,
        policy: Box<dyn Policy>,
    ) -> io::Result<Self>
    where
        C: Containers,
    {
        let mut server = Self {
            inner: Inner::new(runtime, containers.clone(), count, policy),
            containers,
            monitor: None,
        };
        server.monitor = Some(Monitor::start(server.inner.clone())?);
        Ok(server)
    }

    fn enqueue<T: 'static>(
        &self,
        needs: Needs,
        done: Done<T>,
        launch: impl FnOnce(Ticket<T>) + Send + 'static,
    ) -> Result<JobId, Refusal> {
        let id = self.inner.submit(needs, done, launch)?;
        self.monitor.iter().for_each(Monitor::wake_if_idle);
        Ok(id)
    }

    /// Cancels a job, and returns false if it has ended already. Its outcome tells how far it got:
    /// one that ends before it can be stopped keeps its result.
    ///
    /// In [`Processes`], a job that has begun is killed at once, with its child processes.
    ///
    /// In [`Threads`], each of its tasks unwinds when it next spawns or calls [`crate::boundary`],
    /// as if it had panicked there. Nothing can stop a thread safely elsewhere, or unwind C code: a
    /// job that has used the C API or a [`Program`] runs to its end, as does any job in a
    /// program that is built with `panic=abort`. Do not cancel a job that spawns or calls
    /// `boundary` in a callback from other C code: unwinding that aborts the process.
    pub fn cancel(&self, id: JobId) -> bool {
        self.inner.cancel_queued(id..=id) > 0 || self.inner.cancel_running(id)
    }

    /// Empties the queue. The jobs that have a container go on.
    pub fn cancel_all(&self) {
        self.inner.cancel_queued(0..=JobId::MAX);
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

impl<C> Drop for Server<C> {
    fn drop(&mut self) {
        self.cancel_all();
        let Inner { table, emptied, .. } = &*self.inner;
        drop(emptied.wait_while(lock(table), |table| table.has_jobs()));
        self.monitor = None;
        self.inner.containers.close();
        self.inner.runtime.close();
    }
}
