// SPDX-License-Identifier: GPL-2.0

//! Programs, and how far a thread has got in one.

use crate::trace::Window;
use corral::policy::{parameters::parse_number, Fixed, Profile};
use kernel::{
    prelude::*,
    sync::Arc,
    task::{Pid, Task},
};
use kernel_ext::task::{ProcessKey, TaskExt};

/// Why a write was refused.
pub(crate) struct ErrorMsg(pub(crate) Error, pub(crate) &'static str);

impl<E: Into<Error>> From<E> for ErrorMsg {
    fn from(error: E) -> Self {
        Self(error.into(), "the kernel could not do it")
    }
}

/// A profile, with what is derived from it.
pub(crate) struct Cached {
    pub(crate) profile: Arc<Profile>,
    pub(crate) best_ipc: Fixed,
    pub(crate) references_per_instruction: Fixed,
}

impl PartialEq for Cached {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.profile, &other.profile)
    }
}

/// What a thread's speed depends on.
#[derive(PartialEq)]
pub(crate) enum Work {
    /// Its share of the cache and of memory.
    Cached(Cached),
    /// The kind of its core.
    Traced(Window),
}

/// A stretch of a program with one kind of work.
#[derive(PartialEq)]
pub(crate) struct Phase {
    pub(crate) work: Work,
    /// `None` if it never ends.
    pub(crate) instructions: Option<u64>,
}

/// Phases that follow each other in a cycle.
pub(crate) type Program = Arc<KVVec<Phase>>;

/// Where one thread is in its program.
pub(crate) struct Progress {
    program: Program,
    index: usize,
    /// The instructions that it has retired in this phase.
    pub(crate) retired: u64,
    pub(crate) thread: Pid,
    pub(crate) process: ProcessKey,
    /// The cache on which it last ran.
    pub(crate) cache: Option<u32>,
}

impl Progress {
    pub(crate) fn new(program: Program, task: &Task) -> Self {
        Self {
            program,
            index: 0,
            retired: 0,
            thread: task.pid(),
            process: task.process(),
            cache: None,
        }
    }

    /// The start of the same program, for a new `task`.
    pub(crate) fn restart_for(&self, task: &Task) -> Self {
        Self::new(self.program.clone(), task)
    }

    pub(crate) fn phase(&self) -> Option<&Phase> {
        self.program.get(self.index)
    }

    /// The instructions until the phase ends, if it does.
    pub(crate) fn left(&self) -> Option<u64> {
        Some(self.phase()?.instructions?.saturating_sub(self.retired))
    }

    pub(crate) fn next_phase(&mut self) {
        self.index = (self.index + 1) % self.program.len().max(1);
        self.retired = 0;
    }
}

pub(crate) fn decimal(text: &str) -> Option<Fixed> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let scale = 10u64.checked_pow(fraction.len().try_into().ok()?)?;
    Some(Fixed::ratio(parse_number(whole)?, 1) + Fixed::ratio(parse_number(fraction)?, scale))
}
