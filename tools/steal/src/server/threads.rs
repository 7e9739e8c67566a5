// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Containers that are teams of threads in the server's own process. Their jobs are closures.

use super::{
    containers::Containers,
    job::message,
    job_table::Ticket,
    meter::{Meter, Report},
    Failure, Handle, JobId, Needs, Outcome, Policy, Refusal, Server,
};
use crate::{
    account::Totals,
    lock,
    runtime::{Listener, MemoryLimits, Runtime},
    task::{catch, discard, Task},
    Settings,
};
use std::{
    io,
    sync::{Arc, Mutex},
    time::Instant,
};

/// The containers of a [`Server`] whose jobs are closures, and run in the server's process.
pub struct Threads {
    runtime: Arc<Runtime>,
    slots: Mutex<Vec<Slot>>,
}

/// The present or last job of a team.
struct Slot {
    meter: Meter,
    is_cancelled: bool,
}

impl Server {
    /// The most jobs that can run at once.
    pub const MOST_CONTAINERS: usize = super::MAX_CONTAINERS;

    /// Starts a server that runs up to `containers` jobs at once. Each container keeps its threads
    /// and deques from job to job.
    pub fn new(settings: Settings, containers: usize, policy: impl Policy) -> io::Result<Self> {
        super::check_containers(containers)?;
        let runtime = Runtime::new(settings, containers, true)?;
        let slots = Vec::from_iter((0..containers).map(|team| Slot::new(&runtime, team)));
        let threads = Arc::new(Threads {
            runtime: runtime.clone(),
            slots: Mutex::new(slots),
        });
        let server = Self::start(runtime.clone(), threads, containers, Box::new(policy))?;
        let listener: Arc<dyn Listener> = server.inner.clone();
        runtime.listener.get_or_init(|| Arc::downgrade(&listener));
        Ok(server)
    }

    /// Submits `work` as a job. The tasks that it spawns stay on the job's cores.
    pub fn submit<T: Send + 'static>(
        &self,
        needs: Needs,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<Handle<T>, Refusal> {
        Handle::new(|done| self.submit_with(needs, work, done))
    }

    /// As [`Self::submit`], but calls `done` with the outcome. Keep that brief: it holds up a core.
    pub fn submit_with<T: Send + 'static>(
        &self,
        needs: Needs,
        work: impl FnOnce() -> T + Send + 'static,
        done: impl FnOnce(Outcome<T>) + Send + 'static,
    ) -> Result<JobId, Refusal> {
        let threads = self.containers.clone();
        self.enqueue(needs, Box::new(done), move |ticket| {
            threads.launch(ticket, work)
        })
    }
}

impl Slot {
    fn new(runtime: &Runtime, team: usize) -> Self {
        Self {
            meter: Meter::new(runtime, team),
            is_cancelled: false,
        }
    }
}

impl Threads {
    /// Queues the job's first task. The table's next `allot` wakes a worker for it.
    fn launch<T: Send + 'static>(
        self: Arc<Self>,
        ticket: Ticket<T>,
        work: impl FnOnce() -> T + Send + 'static,
    ) {
        let (runtime, team) = (self.runtime.clone(), ticket.container);
        let last = std::mem::replace(&mut lock(&self.slots)[team], Slot::new(&runtime, team));
        if last.is_cancelled {
            runtime.tokens.set_cancelled(team, false);
        }
        runtime.teams[team].unwinding.begin_job();
        let run = move || {
            let began = Instant::now();
            ticket.finish(began, self.run(team, work));
        };
        // SAFETY: The closure borrows nothing, and both of its calls catch the user's panics.
        let task = unsafe { Task::boxed(run) };
        runtime.teams[team].injector.push(task);
    }

    fn run<T>(&self, team: usize, work: impl FnOnce() -> T) -> Result<T, Failure> {
        let is_cancelled = || lock(&self.slots)[team].is_cancelled;
        if is_cancelled() {
            discard(work);
            return Err(Failure::Cancelled);
        }
        // Unwinding one task can make another panic, for example by poisoning a lock.
        catch(work).map_err(message).map_err(|message| {
            if is_cancelled() {
                Failure::Stopped
            } else {
                Failure::Panicked(message)
            }
        })
    }
}

impl Containers for Threads {
    fn allot(&self, cores: usize, quotas: &[usize], borrowers: &[usize]) {
        for (slot, &quota) in lock(&self.slots).iter_mut().zip(quotas) {
            slot.meter.set_cores(quota);
        }
        let runtime = &*self.runtime;
        runtime
            .tokens
            .allot_and_lend(runtime, cores, |team| quotas[team], borrowers);
    }

    fn limit_memory(&self, limits: &[MemoryLimits]) {
        let is_new = |&team: &usize| self.runtime.limit_memory(team, limits[team]);
        if (0..limits.len()).filter(is_new).count() > 0 {
            self.runtime.notify();
        }
    }

    fn end_quantum(&self, team: usize) {
        lock(&self.slots)[team].meter.end_quantum(&self.runtime);
    }

    fn report(&self, team: usize) -> Report {
        lock(&self.slots)[team].meter.report(&self.runtime)
    }

    fn totals(&self) -> Totals {
        let teams = 0..self.runtime.teams.len();
        teams.map(|team| self.runtime.read(team).totals).sum()
    }

    fn cancel(&self, team: usize) {
        lock(&self.slots)[team].is_cancelled = true;
        self.runtime.tokens.set_cancelled(team, true);
    }
}
