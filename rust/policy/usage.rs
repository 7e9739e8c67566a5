// SPDX-License-Identifier: GPL-2.0 OR MIT

//! How the threads of an application have used their CPUs.

/// Totals over all threads that an application has had, from when each joined it.
///
/// # Examples
///
/// ```
/// # use corral_policy::Usage;
/// let before = Usage { run_ns: 1_000, sleeps: 1, ..Usage::default() };
/// let now = Usage { run_ns: 9_000, sleeps: 2, preemptions: 3, spin_ns: 0 };
/// assert_eq!(now.since(&before).mean_turn_ns(), 2_000);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Their CPU time.
    pub run_ns: u64,
    /// The part of it in spin loops. The tick samples this, while the application yields.
    pub spin_ns: u64,
    /// How often one has left its CPU to sleep.
    pub sleeps: u64,
    /// How often one has left its CPU and stayed runnable.
    pub preemptions: u64,
}

impl Usage {
    /// What has been added to `earlier`.
    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            run_ns: self.run_ns.saturating_sub(earlier.run_ns),
            spin_ns: self.spin_ns.saturating_sub(earlier.spin_ns),
            sleeps: self.sleeps.saturating_sub(earlier.sleeps),
            preemptions: self.preemptions.saturating_sub(earlier.preemptions),
        }
    }

    /// The CPU time from one switch of a thread to its next. It is all of it if there was none.
    pub fn mean_turn_ns(&self) -> u64 {
        let switches = self.sleeps.saturating_add(self.preemptions);
        self.run_ns.checked_div(switches).unwrap_or(self.run_ns)
    }
}
