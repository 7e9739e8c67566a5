// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Flexible AID: sizes the chunks of a loop by the kind of core that each thread is on.
//!
//! Every method takes its chunks from the front of one [`pool`], so a thread's share is a quota
//! and not a range. That has three consequences:
//!
//! 1. Each iteration is handed out once and in order, whatever sizes the [`schedule`] asks for. The
//!    sizes decide only how fast the loop is.
//! 2. A thread between chunks holds nothing, and may park.
//! 3. What a slow thread has not begun is there for the others to take.
//!
//! This module knows neither OpenMP nor the kernel. See `Documentation/runtimes/openmp.rst`.

mod cursor;
mod pool;
mod schedule;
mod space;
mod team;
#[cfg(test)]
mod tests;
mod timing;

pub(crate) use cursor::ThreadCursor;
pub(crate) use pool::Pool;
pub(crate) use schedule::Schedule;
pub(crate) use space::{Chunk, Space};
pub(crate) use team::Team;
