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
    /// When a process took it. From then on it may have had effects, and is never sent again.
    pub(super) sent: Option<Instant>,
    /// How many processes have been started for it.
    pub(super) starts: u32,
    pub(super) is_cancelled: bool,
}

#[derive(Default)]
pub(super) struct Slot {
    /// The process, until just before it is reaped. It leads a process group.
    pub(super) pid: Option<libc::pid_t>,
    /// The way to the process, while that is ready for orders.
    pub(super) channel: Option<Arc<Channel>>,
    /// The process is to be replaced after its job.
    pub(super) is_stale: bool,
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
    pub(super) sent_limits: MemoryLimits,
}

impl Slot {
    /// Moves the job towards its quota, with up to `free` more cores. A message that the process
    /// has no room for is tried again at the next call.
    pub(super) fn follow_quota(&mut self, free: usize) {
        let Some(channel) = &self.channel else {
            return;
        };
        if self.limits != self.sent_limits && channel.try_send(&Order::Limit(self.limits)).is_ok() {
            self.sent_limits = self.limits;
        }
        let Some(job) = &mut self.job else {
            return;
        };
        let grant = Grant {
            cores: self.quota.min(self.held + free),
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
            job.sent.get_or_insert_with(Instant::now);
            (self.granted, self.held) = (grant, self.held.max(grant.cores));
        } else if job.sent.is_none() {
            // The process has died while it was idle, and the job waits for the next.
            self.kill(false);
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
        if self.is_stale {
            self.retire();
        }
        self.job.take()
    }

    pub(super) fn has_sent_job(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.sent.is_some())
    }

    /// Has the process exit by itself.
    pub(super) fn retire(&mut self) {
        if let Some(channel) = self.channel.take() {
            channel.finish();
        }
    }

    pub(super) fn kill(&mut self, with_children: bool) {
        self.channel = None;
        let Some(pid) = self.pid else {
            return;
        };
        for target in [pid].into_iter().chain(with_children.then_some(-pid)) {
            // SAFETY: `kill` has no requirements. The process is not reaped, so the id is its own.
            unsafe { libc::kill(target, libc::SIGKILL) };
        }
    }
}
