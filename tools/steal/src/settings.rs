// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The settings that a pool and a server have in common.

use crate::Feedback;
use std::{io, thread, time::Duration};

/// When a worker gives up a core that its job has lost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Preemption {
    /// As soon as it spawns or finishes a task.
    #[default]
    TaskBoundary,
    /// Only once its deque is empty, which can take as long as the job. It is for comparisons.
    StealBoundary,
}

/// How a runtime is made. Start from the default, and change what you need.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The most cores to use, up to 1,024. 0, the default, is all that the caller may run on,
    /// within its cgroup's quota.
    pub threads: usize,
    /// How the desire is worked out.
    pub feedback: Feedback,
    /// The time between updates of the desire, from 0.1 ms to 0.5 s. The default is 10 ms.
    pub quantum: Duration,
    /// When cores are given up.
    pub preemption: Preemption,
    /// Each worker's stack. The default is 8 MiB.
    pub stack_bytes: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            threads: 0,
            feedback: Feedback::default(),
            quantum: Duration::from_millis(10),
            preemption: Preemption::default(),
            stack_bytes: 8 << 20,
        }
    }
}

const MAX_THREADS: usize = corral_policy::Cpu::LIMIT as usize;

pub(crate) fn require(condition: bool, message: &'static str) -> io::Result<()> {
    let error = || io::Error::new(io::ErrorKind::InvalidInput, message);
    condition.then_some(()).ok_or_else(error)
}

impl Settings {
    /// The default, with at most `threads` cores.
    pub fn with_threads(threads: usize) -> Self {
        Self {
            threads,
            ..Self::default()
        }
    }

    /// Checks the ranges, and fills in the threads.
    pub(crate) fn resolved(mut self) -> io::Result<Self> {
        let quanta = Duration::from_micros(100)..=Duration::from_millis(500);
        let has_few_enough = self.threads <= MAX_THREADS;
        require(has_few_enough, "a runtime has at most 1,024 threads")?;
        let is_in_range = quanta.contains(&self.quantum);
        require(is_in_range, "the quantum must be from 0.1 ms to 0.5 s")?;
        if self.threads == 0 {
            // This heeds the `cpu.max` of every ancestor, and never sees a plugin's mask.
            let cpus = thread::available_parallelism().map_or(1, usize::from);
            self.threads = cpus.min(MAX_THREADS);
        }
        Ok(self)
    }
}
