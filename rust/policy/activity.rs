// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Activity vectors: how long an application had each number of runnable threads.

use crate::List;

/// Entry `n` is the time in nanoseconds spent with `n` runnable threads in the current window.
///
/// Missing entries are zero. Counts above the number of CPUs are recorded as that number.
#[derive(Debug, Default)]
pub struct Activity(pub List<u64>);

impl Activity {
    /// The highest `k` such that at least `k` threads were runnable for at least `usage_ns`.
    ///
    /// Average utilisation would hide the short wide phases of a mostly serial program.
    pub fn effective_thread_count(&self, usage_ns: u64) -> u32 {
        let mut at_least_ns = 0u64;
        let reached = self.0.iter().rposition(|&ns| {
            at_least_ns = at_least_ns.saturating_add(ns);
            at_least_ns >= usage_ns.max(1)
        });
        reached.unwrap_or(0) as u32
    }
}
