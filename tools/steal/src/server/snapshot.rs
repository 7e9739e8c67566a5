// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a server tells an outside scheduler.

use super::{Job, Limits};
use std::{collections::VecDeque, time::Duration};

/// The flow times are those of this many of the latest jobs.
const WINDOW: usize = 1024;

/// A server at one moment: no job starts or ends between any two of these figures.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Snapshot {
    /// The time since the server started.
    pub uptime: Duration,
    /// The cores that it may use.
    pub cores: usize,
    /// The limits that it was given.
    pub limits: Limits,
    /// The jobs that run. The times of those in [`super::Processes`] are up to a quantum old.
    pub jobs: Vec<Job>,
    /// The jobs that wait for a container.
    pub queued: usize,
    /// All jobs that were taken: those that run, are queued, or have ended in one of four ways.
    pub taken: u64,
    /// Those that have returned.
    pub completed: u64,
    /// Those that have panicked.
    pub panicked: u64,
    /// Those whose process has died, or could not be started.
    pub crashed: u64,
    /// Those that were taken out of the queue, or stopped.
    pub cancelled: u64,
    /// The jobs that were not taken.
    pub refused: u64,
    /// The time that all workers have spent on tasks.
    pub working: Duration,
    /// The time that they have spent looking for tasks.
    pub stealing: Duration,
    /// The flow times of the last 1,024 jobs that ran and were not cancelled, if any has.
    pub flows: Option<Flows>,
}

/// Times from submission to end. The percentiles are by nearest rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Flows {
    pub mean: Duration,
    pub min: Duration,
    pub p50: Duration,
    pub p95: Duration,
    pub p99: Duration,
    pub max: Duration,
}

#[derive(Clone, Default)]
pub(super) struct Window(VecDeque<Duration>);

impl Window {
    pub(super) fn add(&mut self, flow: Duration) {
        if self.0.len() == WINDOW {
            self.0.pop_front();
        }
        self.0.push_back(flow);
    }

    pub(super) fn summary(self) -> Option<Flows> {
        let mut flows = Vec::from(self.0);
        flows.sort_unstable();
        let percentile = |percent: usize| flows[(flows.len() * percent).div_ceil(100) - 1];
        Some(Flows {
            min: *flows.first()?,
            mean: flows.iter().sum::<Duration>() / flows.len() as u32,
            p50: percentile(50),
            p95: percentile(95),
            p99: percentile(99),
            max: percentile(100),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_of_the_last_jobs() {
        let mut window = Window::default();
        assert_eq!(window.clone().summary(), None);
        (1..=2024).for_each(|seconds| window.add(Duration::from_secs(seconds)));
        let flows = window.summary().unwrap();
        let seconds =
            [flows.min, flows.p50, flows.p95, flows.p99, flows.max].map(|flow| flow.as_secs());
        assert_eq!(seconds, [1001, 1512, 1973, 2014, 2024]);
        assert_eq!(flows.mean, Duration::from_millis(1_512_500));
    }
}
