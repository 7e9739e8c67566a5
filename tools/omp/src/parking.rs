// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Decides which threads take chunks and which sleep.
//!
//! A thread in a loop holds one of the [`Semaphore`]'s permits, of which the process has as many as
//! its target. A thread that finds none, or finds too many in use, parks. Four rules keep that
//! from hanging or slowing a program:
//!
//! 1. The first thread into a loop is its leader, which never parks. So every loop advances,
//!    whatever other teams, nested or not, do with the permits.
//! 2. When a loop runs out, all who are parked on it go on at once.
//! 3. When the running threads stop asking for chunks, the parked ones go on until they ask again,
//!    since a parked thread may hold a lock ([`stall`]).
//! 4. Nobody parks early in a loop that was short last time ([`history`]).
//!
//! There are no locks, whose holder could be preempted just when cores are scarce.

mod event_count;
mod history;
mod semaphore;
mod stall;
mod team;
#[cfg(test)]
mod tests;
mod thread_state;

pub(crate) use history::LoopKey;
pub(crate) use semaphore::{Host, Semaphore};
pub(crate) use team::Team;
pub(crate) use thread_state::{Loop, ThreadState};
