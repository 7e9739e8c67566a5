// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The thread `steal-watcher` of one container. It starts the container's process when a job needs
//! one, takes its notices, and ends the job if the process dies.

use super::channel::{monotonic_time, Channel, Ending, Notice, Order, ProgramFile, Setup};
use super::{Processes, State};
use crate::server::Failure;
use crate::{lock, monitor::request_short_slice, runtime::Listener};
use std::{
    io,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Child, ExitStatus},
    sync::{Arc, PoisonError},
    time::Instant,
};

/// A job fails if so many processes in a row have died before they took it.
const MAX_STARTS: u32 = 3;

pub(super) struct Supervisor {
    processes: Arc<Processes>,
    index: usize,
    buffer: Vec<u8>,
    process: Option<(Child, Arc<Channel>)>,
}

impl Supervisor {
    pub(super) fn new(processes: &Arc<Processes>, index: usize) -> Self {
        Self {
            processes: processes.clone(),
            index,
            buffer: Vec::new(),
            process: None,
        }
    }

    /// Returns once the server is closed and the process has gone.
    pub(super) fn run(mut self) {
        request_short_slice();
        while self.process.is_some() || self.await_job() {
            let failure = match self.start() {
                Ok(()) => self.listen(),
                Err(error) => Some(Failure::NotStarted(error.to_string())),
            };
            self.fail_job(failure);
        }
    }

    /// Returns false if the server is closed.
    fn await_job(&self) -> bool {
        let is_idle = |state: &mut State| state.slots[self.index].job.is_none() && !state.is_closed;
        let state = lock(&self.processes.state);
        let state = self.processes.needs_process[self.index].wait_while(state, is_idle);
        let job = &mut state.unwrap_or_else(PoisonError::into_inner).slots[self.index].job;
        job.as_mut().map(|job| job.starts += 1).is_some()
    }

    /// Starts a process, unless there is one, and waits until it is ready for orders.
    pub(super) fn start(&mut self) -> io::Result<()> {
        if self.process.is_some() {
            return Ok(());
        }
        let [channel, theirs] = Channel::pair()?;
        // In a group of its own it gets no signal from the terminal, and can be killed with its
        // children.
        let child = (self.processes.command)()
            .stdin(theirs.0)
            .process_group(0)
            .spawn()?;
        let (pid, channel) = (child.id() as libc::pid_t, Arc::new(channel));
        self.process = Some((child, channel.clone()));
        let mut state = lock(&self.processes.state);
        let slot = &mut state.slots[self.index];
        (slot.pid, slot.is_stale, slot.sent_limits) = (Some(pid), false, Default::default());
        drop(state);
        self.ask(&Setup::of(&self.processes.settings))?;
        let mut state = lock(&self.processes.state);
        let slot = &mut state.slots[self.index];
        if slot.job.as_ref().is_some_and(|job| job.is_cancelled) {
            slot.kill(false);
        } else {
            slot.channel = Some(channel);
            state.follow_quotas();
        }
        Ok(())
    }

    /// Has the process load a program.
    pub(super) fn load(&mut self, file: &ProgramFile) -> io::Result<()> {
        self.ask(&Order::Load(file.clone()))
    }

    /// Sends a message, and waits until the process has acted on it. After an error there is no
    /// process.
    fn ask(&mut self, message: &impl serde::Serialize) -> io::Result<()> {
        let answer = self.process.as_ref().and_then(|(_, channel)| {
            channel.send(message).ok()?;
            channel.receive(&mut self.buffer).ok()
        });
        if let Some(Notice::Ready(Ok(()))) = answer {
            return Ok(());
        }
        let status = self.reap();
        Err(io::Error::other(match answer {
            Some(Notice::Ready(Err(reason))) => reason,
            _ => format!("the container's process has ended ({status})"),
        }))
    }

    /// Takes notices until the process ends. Returns the failure of its job, if that cannot go on.
    fn listen(&mut self) -> Option<Failure> {
        let channel = self.process.as_ref()?.1.clone();
        while let Ok(notice) = channel.receive(&mut self.buffer) {
            self.take(notice);
        }
        let status = self.reap();
        let state = lock(&self.processes.state);
        let job = state.slots[self.index].job.as_ref()?;
        if job.sent.is_some() {
            return Some(Failure::Crashed(status));
        }
        let reason = || format!("the container's process keeps ending ({status})");
        (job.is_cancelled || job.starts >= MAX_STARTS).then(|| Failure::NotStarted(reason()))
    }

    fn take(&self, notice: Notice) {
        let mut state = lock(&self.processes.state);
        let slot = &mut state.slots[self.index];
        match notice {
            Notice::Status {
                serial,
                running,
                report,
                has_new_forecast,
            } if slot.has_sent_job() => {
                slot.report = report;
                slot.note_running(serial, running);
                let job = slot.job.as_ref().filter(|_| has_new_forecast);
                let table = job.map(|job| job.ticket.table.clone());
                state.follow_quotas();
                drop(state);
                if let Some(table) = table {
                    table.forecast_changed(self.index);
                }
            }
            Notice::Ended {
                began,
                report,
                ending,
            } if slot.has_sent_job() => {
                slot.report = report;
                let job = slot.take_job();
                drop(state);
                let (ran, now) = (monotonic_time().saturating_sub(began), Instant::now());
                let result = match ending {
                    Ending::Returned(output) => Ok(output),
                    Ending::Panicked(message) => Err(Failure::Panicked(message)),
                    Ending::NotLoaded(reason) => Err(Failure::NotStarted(reason)),
                };
                if let Some(job) = job {
                    job.ticket
                        .finish(now.checked_sub(ran).unwrap_or(now), result);
                }
            }
            _ => {}
        }
    }

    /// Makes sure that the process has ended, and returns how. If it had a job, its children end too.
    fn reap(&mut self) -> ExitStatus {
        let mut state = lock(&self.processes.state);
        let slot = &mut state.slots[self.index];
        slot.kill(slot.has_sent_job());
        slot.pid = None;
        drop(state);
        let status = self
            .process
            .take()
            .and_then(|(mut child, _)| child.wait().ok());
        status.unwrap_or(ExitStatus::from_raw(libc::SIGKILL))
    }

    fn fail_job(&self, failure: Option<Failure>) {
        let Some(failure) = failure else {
            return;
        };
        let Some(job) = lock(&self.processes.state).slots[self.index].take_job() else {
            return;
        };
        let failure = match (job.is_cancelled, job.sent) {
            (true, Some(_)) => Failure::Stopped,
            (true, None) => Failure::Cancelled,
            (false, _) => failure,
        };
        job.ticket
            .finish(job.sent.unwrap_or_else(Instant::now), Err(failure));
    }
}
