// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The decisions that the learner needs between periods, while no cache is being swept: to revise
//! new curves, and to look again for an application that may be restarting.

use crate::busy::Busy;
use corral_policy::{ApplicationId, List, Result};

/// The curves are revised this long after a sweep, and then twice as long after each time,
const FIRST_REVISION_NS: u64 = 200_000_000;
/// until the pause would be this long. Then once a period is enough.
const MAX_REVISION_PAUSE_NS: u64 = 2_000_000_000;
/// An application whose busy threads have just gone may be between two processes. It is looked at
/// again after this time.
const RESTART_NS: u64 = 25_000_000;

#[derive(Default)]
pub(super) struct Schedule {
    /// When the last sweep ended, and when the curves are next revised at the latest.
    swept_ns: u64,
    revision_ns: Option<u64>,
    /// The applications that were busy at the last decision, and until when one that no longer is may
    /// be restarting.
    last_busy: List<ApplicationId>,
    restart_ns: Option<u64>,
}

impl Schedule {
    /// Makes a revision due at once.
    pub(super) fn end_sweep(&mut self, now_ns: u64) {
        (self.swept_ns, self.revision_ns) = (now_ns, Some(now_ns));
    }

    /// Returns whether a revision is due, and if so schedules the next.
    pub(super) fn take_revision(&mut self, now_ns: u64) -> bool {
        let is_due = self.revision_ns.is_some_and(|due_ns| now_ns >= due_ns);
        if is_due {
            let pause_ns = now_ns.saturating_sub(self.swept_ns).max(FIRST_REVISION_NS);
            self.revision_ns =
                (pause_ns < MAX_REVISION_PAUSE_NS).then(|| now_ns.saturating_add(pause_ns));
        }
        is_due
    }

    /// Starts a wait if an application that `is_learnt` has left the `busy` ones, or ends that wait.
    pub(super) fn watch_for_restarts(
        &mut self,
        now_ns: u64,
        busy: &[Busy<'_>],
        is_learnt: impl Fn(ApplicationId) -> bool,
    ) -> Result {
        let busy = List::collect(busy.iter().map(|busy| busy.app.id))?;
        let has_paused = |id: &ApplicationId| is_learnt(*id) && busy.binary_search(id).is_err();
        self.restart_ns = match self.restart_ns {
            Some(until_ns) => (now_ns < until_ns).then_some(until_ns),
            None if self.last_busy.iter().any(has_paused) => {
                Some(now_ns.saturating_add(RESTART_NS))
            }
            None => None,
        };
        self.last_busy = busy;
        Ok(())
    }

    pub(super) fn awaits_restart(&self) -> bool {
        self.restart_ns.is_some()
    }

    /// When the next of these decisions is due.
    pub(super) fn next_ns(&self) -> Option<u64> {
        self.restart_ns.into_iter().chain(self.revision_ns).min()
    }
}
