// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the job table needs from the containers that its jobs run in.

use super::meter::Report;
use crate::{account::Totals, runtime::MemoryLimits};

/// The containers of a server, numbered from 0. The job table's lock is held during every call but
/// [`Containers::close`], so none may block or call the table.
pub(super) trait Containers: Send + Sync + 'static {
    /// Sets how many cores there are, and each container's quota of them. `borrowers` are the
    /// containers whose jobs have a [`super::Job::precedence`], in that order.
    fn allot(&self, cores: usize, quotas: &[usize], borrowers: &[usize]);
    /// Sets each container's limits.
    fn limit_memory(&self, limits: &[MemoryLimits]);
    /// A quantum has ended for the job in `container`.
    fn end_quantum(&self, container: usize);
    /// The latest figures of the job in `container`.
    fn report(&self, container: usize) -> Report;
    /// The times of all jobs so far.
    fn totals(&self) -> Totals;
    /// Has the job in `container` end soon.
    fn cancel(&self, container: usize);
    /// The kernel has begun to manage the server.
    fn note_attached(&self) {}
    /// Ends all threads and processes. No job is left.
    fn close(&self) {}
}
