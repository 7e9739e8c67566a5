// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the server knows of one container's process, and of the cores that it holds.

use super::channel::{Channel, Grant, Order, ProgramFile};
use super::Output;
use crate::runtime::MemoryLimits;
use crate::server::{job_table::Ticket, meter::Report};
use std::{sync::Arc, time::Instant};

/// A job that has a container.
pub(super) struct PlacedJob {
    pub(super) ticket: Ticket<Output>,
    pub(super) program: ProgramFile,
    pub(super) input: String,
    /// When it was sent to a process. Unless that is known not to have read it, it may have had
    /// effects, and is never sent again.
    pub(super) sent: Option<Instant>,
    /// How many tries in a row have failed to get it a process.
    pub(super) failed_tries: u32,
    pub(super) is_cancelled: bool,
}

/// A supervisor's process, if it has one. Two slots can swap these while neither has sent its job.
#[derive(Default)]
pub(super) struct Process {
    pub(super) supervisor: usize,
    /// It is set until just before the process is reaped. The process leads a process group.
    pub(super) pid: Option<libc::pid_t>,
    /// The way to the process, while that is ready for orders.
    pub(super) channel: Option<Arc<Channel>>,
    /// The process is to be replaced after its job.
    pub(super) is_stale: bool,
    pub(super) sent_limits: MemoryLimits,
    /// No order has followed the last [`Order::Run`].
    pub(super) was_run_last: bool,
}

#[derive(Default)]
pub(super) struct Slot {
    pub(super) process: Process,
    pub(super) job: Option<PlacedJob>,
    /// The latest figures of the present or last job.
    pub(super) report: Report,
    /// The cores that the policy wants the job to have.
    pub(super) quota: usize,
    /// What the process was last told.
    granted: Grant,
    /// The most cores that it may be using. This exceeds the grant until it has given them up.
    pub(super) held: usize,
    pub(super) limits: MemoryLimits,
}

impl Slot {
    pub(super) fn new(supervisor: usize) -> Self {
        let mut slot = Self::default();
        slot.process.supervisor = supervisor;
        slot
    }

    /// Moves the job towards its quota and `extra` cores, with up to `free` more than it holds. A
    /// message that the process has no room for is tried again at the next call.
    pub(super) fn follow_quota(&mut self, extra: usize, free: usize) {
        let process = &mut self.process;
        let Some(channel) = &process.channel else {
            return;
        };
        let limits = self.limits;
        if limits != process.sent_limits && channel.try_send(&Order::Limit(limits)).is_ok() {
            (process.sent_limits, process.was_run_last) = (limits, false);
        }
        let Some(job) = &mut self.job else {
            return;
        };
        let grant = Grant {
            cores: (self.quota + extra).min(self.held + free),
            serial: self.granted.serial + 1,
        };
        if grant.cores == self.granted.cores {
            return;
        }
        let order = match job.sent {
            Some(_) => Order::Allot(grant),
            None => Order::Run(job.program.clone(), job.input.clone(), grant),
        };
        if channel.try_send(&order).is_ok() {
            process.was_run_last = job.sent.is_none();
            job.sent.get_or_insert_with(Instant::now);
            (self.granted, self.held) = (grant, self.held.max(grant.cores));
        } else if job.sent.is_none() {
            // The process has died while it was idle, and the job waits for the next.
            self.kill();
        }
    }

    /// The process has `running` workers, after it has seen the grant with this `serial`.
    pub(super) fn note_running(&mut self, serial: u64, running: usize) {
        if serial == self.granted.serial {
            self.held = running.clamp(self.granted.cores, self.held);
        }
    }

    pub(super) fn take_job(&mut self) -> Option<PlacedJob> {
        (self.quota, self.granted.cores, self.held) = (0, 0, 0);
        if self.process.is_stale {
            self.retire();
        }
        self.job.take()
    }

    /// Takes the job back from a process that has ended without reading it.
    pub(super) fn recall_job(&mut self) {
        (self.granted.cores, self.held) = (0, 0);
        if let Some(job) = &mut self.job {
            job.sent = None;
        }
    }

    pub(super) fn is_ready(&self) -> bool {
        self.process.channel.is_some()
    }

    /// The job, if it waits for a process after a failed try.
    pub(super) fn stalled_job(&self) -> Option<&PlacedJob> {
        let job = self.job.as_ref().filter(|_| !self.is_ready());
        job.filter(|job| job.failed_tries > 0 && job.sent.is_none() && !job.is_cancelled)
    }

    pub(super) fn has_sent_job(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.sent.is_some())
    }

    /// Has the process exit by itself.
    pub(super) fn retire(&mut self) {
        if let Some(channel) = self.process.channel.take() {
            channel.finish();
        }
    }

    /// Kills the process, and its children too if it has a job.
    pub(super) fn kill(&mut self) {
        self.process.channel = None;
        let Some(pid) = self.process.pid else {
            return;
        };
        for target in [pid].into_iter().chain(self.has_sent_job().then_some(-pid)) {
            // SAFETY: `kill` has no requirements. The process is not reaped, so the id is its own.
            unsafe { libc::kill(target, libc::SIGKILL) };
        }
    }
}
