// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A thread `steal-watcher`, of which there is one for each container. It starts a process when a
//! job needs one, takes its notices, and ends the job if the process dies.

use super::channel::{monotonic_time, Channel, Ending, Notice, Order, ProgramFile, Setup};
use super::{
    slot::{Process, Slot},
    Processes, State,
};
use crate::server::Failure;
use crate::{lock, monitor::request_short_slice, runtime::Listener};
use std::{
    io,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Child, ExitStatus},
    sync::{Arc, PoisonError},
    time::{Duration, Instant},
};

/// A job fails after so many tries to get it a process, if no other container has had one either.
const MAX_TRIES: u32 = 12;
/// The pause between those tries, in which a shortage of descriptors or pids may pass.
const RETRY_DELAY: Duration = Duration::from_millis(100);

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
        let mut delay = Duration::ZERO;
        while self.process.is_some() || self.await_job(delay) {
            let failure = match self.start() {
                Ok(()) => self.listen(),
                Err(error) => Failure::NotStarted(error.to_string()),
            };
            delay = self.fail_or_retry(failure);
        }
    }

    /// Waits until a job needs a process, and for `delay` if that job is stalled. Returns false if
    /// the server is closed.
    fn await_job(&self, delay: Duration) -> bool {
        let is_stalled = |state: &mut State| state.slot_of(self.index).stalled_job().is_some();
        let is_idle =
            |state: &mut State| state.slot_of(self.index).job.is_none() && !state.is_closed;
        let woken = &self.processes.needs_process[self.index];
        let state = woken.wait_timeout_while(lock(&self.processes.state), delay, is_stalled);
        let state = woken.wait_while(state.unwrap_or_else(PoisonError::into_inner).0, is_idle);
        !state.unwrap_or_else(PoisonError::into_inner).is_closed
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
            .stdin(theirs.fd)
            .process_group(0)
            .spawn()?;
        let (pid, channel) = (child.id() as libc::pid_t, Arc::new(channel));
        self.process = Some((child, channel.clone()));
        lock(&self.processes.state).slot_of(self.index).process = Process {
            supervisor: self.index,
            pid: Some(pid),
            ..Process::default()
        };
        self.ask(&Setup::of(&self.processes.settings))?;
        let mut state = lock(&self.processes.state);
        let (is_closed, slot) = (state.is_closed, state.slot_of(self.index));
        if is_closed || slot.job.as_ref().is_some_and(|job| job.is_cancelled) {
            slot.kill();
        } else {
            slot.process.channel = Some(channel);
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
            _ => describe_end(status),
        }))
    }

    /// Takes notices until the process ends. Returns what that means for its job, if it has one.
    fn listen(&mut self) -> Failure {
        let channel = self
            .process
            .as_ref()
            .expect("a process has started")
            .1
            .clone();
        while let Ok(notice) = channel.receive(&mut self.buffer) {
            self.take(notice);
        }
        let status = self.reap();
        let mut state = lock(&self.processes.state);
        let slot = state.slot_of(self.index);
        if channel.was_reset() && slot.process.was_run_last {
            slot.recall_job();
        }
        if slot.has_sent_job() {
            Failure::Crashed(status)
        } else {
            Failure::NotStarted(describe_end(status))
        }
    }

    fn take(&self, notice: Notice) {
        let mut state = lock(&self.processes.state);
        let container = state.container_of(self.index);
        let slot = &mut state.slots[container];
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
                    table.forecast_changed(container);
                }
            }
            Notice::Ended {
                began,
                report,
                ending,
            } if slot.has_sent_job() => {
                slot.report = report;
                let job = slot.take_job();
                // A stalled job comes before the queued one that is about to get this container.
                state.reassign_idle_processes();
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
        let slot = state.slot_of(self.index);
        slot.kill();
        slot.process.pid = None;
        drop(state);
        let status = self
            .process
            .take()
            .and_then(|(mut child, _)| child.wait().ok());
        status.unwrap_or(ExitStatus::from_raw(libc::SIGKILL))
    }

    /// There is no process. Ends the job, unless it has not begun and may yet get one. Returns how
    /// long to wait before the next try.
    fn fail_or_retry(&self, failure: Failure) -> Duration {
        let mut state = lock(&self.processes.state);
        let has_any_process = state.slots.iter().any(Slot::is_ready);
        let slot = state.slot_of(self.index);
        if let Some(job) = slot
            .job
            .as_mut()
            .filter(|job| job.sent.is_none() && !job.is_cancelled)
        {
            // A process that has died while it was idle is replaced at once.
            let delay = RETRY_DELAY * job.failed_tries.min(1);
            job.failed_tries = if has_any_process {
                1
            } else {
                job.failed_tries + 1
            };
            if job.failed_tries < MAX_TRIES {
                state.follow_quotas();
                return delay;
            }
        }
        let Some(job) = slot.take_job() else {
            return Duration::ZERO;
        };
        drop(state);
        let failure = match (job.is_cancelled, job.sent) {
            (true, Some(_)) => Failure::Stopped,
            (true, None) => Failure::Cancelled,
            (false, _) => failure,
        };
        job.ticket
            .finish(job.sent.unwrap_or_else(Instant::now), Err(failure));
        Duration::ZERO
    }
}

fn describe_end(status: ExitStatus) -> String {
    format!("the container's process has ended ({status})")
}
