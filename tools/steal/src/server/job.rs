// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a client gives to a server, and gets back.

use crate::task::discard;
use corral_policy::Deadline;
use std::{any::Any, error::Error, fmt, sync::mpsc, time::Duration};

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
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::QueueFull(limit) => write!(f, "the queue is full: its limit is {limit}"),
            Self::Policy(reason) => f.write_str(reason),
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
    /// It was taken out of the queue.
    Cancelled,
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
    pub(super) id: JobId,
    pub(super) outcome: mpsc::Receiver<Outcome<T>>,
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
