// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a client gives to a server, and gets back.

use crate::task::discard;
use corral_policy::Deadline;
use std::{any::Any, error::Error, fmt, process::ExitStatus, sync::mpsc, time::Duration};

/// Identifies a job. Ids rise from 1.
pub type JobId = u64;

/// What a job asks for. The default is nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Needs {
    /// The most cache ways that it may fill.
    pub cache_ways: Option<u32>,
    /// The most memory bandwidth that it may use, in MB/s.
    pub bandwidth_mbps: Option<u32>,
    /// For [`super::Deadlines`]: its work and span, and as the period, the time that it may take.
    pub deadline: Option<crate::Deadline>,
}

impl Needs {
    pub(super) fn demand(&self) -> Option<Deadline> {
        let ns = |time: Duration| time.as_nanos().try_into().unwrap_or(u64::MAX);
        self.deadline.map(|demand| Deadline {
            work_ns: ns(demand.work),
            span_ns: ns(demand.span.min(demand.work)),
            period_ns: ns(demand.period),
            longest_period_ns: ns(demand.longest_period),
            elasticity: demand.elasticity.into(),
        })
    }
}

/// Why a job was not accepted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// All containers are busy, and the queue has reached this limit.
    QueueFull(usize),
    /// The policy has this reason.
    Policy(String),
    /// The server has no program of this name.
    UnknownProgram(String),
    /// The input cannot be passed to a program, for this reason.
    Input(&'static str),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::QueueFull(limit) => write!(f, "the queue is full: its limit is {limit}"),
            Self::Policy(reason) => f.write_str(reason),
            Self::UnknownProgram(name) => write!(f, "no program is called {name}"),
            Self::Input(reason) => f.write_str(reason),
        }
    }
}

impl Error for Refusal {}

/// Why a job has no result.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Failure {
    /// One of its tasks panicked, with this message.
    Panicked(String),
    /// It was cancelled before it began.
    Cancelled,
    /// It was cancelled while it ran, and may have done part of its work.
    Stopped,
    /// Its process has ended in this way, and the job may have done part of its work.
    Crashed(ExitStatus),
    /// It never began, because no process could be started or its program could not be loaded.
    NotStarted(String),
}

pub(super) fn message(payload: Box<dyn Any + Send>) -> String {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or(payload.downcast_ref::<&str>().copied());
    let message = text.unwrap_or("no message").into();
    discard(payload);
    message
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Panicked(message) => write!(f, "the job panicked: {message}"),
            Self::Cancelled => f.write_str("the job was cancelled before it began"),
            Self::Stopped => f.write_str("the job was cancelled while it ran"),
            Self::Crashed(status) => write!(f, "the job crashed ({status})"),
            Self::NotStarted(reason) => write!(f, "the job could not be started: {reason}"),
        }
    }
}

impl Error for Failure {}

/// How a job ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome<T> {
    /// The job's id.
    pub id: JobId,
    /// What it returned.
    pub result: Result<T, Failure>,
    /// From its submission to its first instruction.
    pub waited: Duration,
    /// From its submission to its end.
    pub flow: Duration,
}

/// An accepted job. Dropping the handle does not affect the job.
#[derive(Debug)]
pub struct Handle<T> {
    id: JobId,
    outcome: mpsc::Receiver<Outcome<T>>,
}

/// What is called with the outcome of a job.
pub(super) type Done<T> = Box<dyn FnOnce(Outcome<T>) + Send>;

impl<T: Send + 'static> Handle<T> {
    /// The handle of the job that `submit` submits.
    pub(super) fn new(
        submit: impl FnOnce(Done<T>) -> Result<JobId, Refusal>,
    ) -> Result<Self, Refusal> {
        let (sender, outcome) = mpsc::sync_channel(1);
        let id = submit(Box::new(move |outcome| drop(sender.send(outcome))))?;
        Ok(Self { id, outcome })
    }
}

impl<T> Handle<T> {
    /// For [`super::Server::cancel`].
    pub fn id(&self) -> JobId {
        self.id
    }

    /// Waits for the job to end.
    pub fn wait(self) -> Outcome<T> {
        let outcome = self.outcome.recv();
        outcome.expect("every accepted job has an outcome")
    }
}
