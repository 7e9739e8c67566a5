// SPDX-License-Identifier: GPL-2.0

//! The mask that a task is said to have. It is never an imposed one, which a program could size a
//! pool by, or set again and so keep for good.

use super::Tasks;
use corral_policy::CpuSet;
use kernel::{sync::rcu, task::Task};
use kernel_ext::{affinity, cpu, task::TaskExt};

impl Tasks {
    /// The active CPUs that `task` would have without Corral. This does not sleep.
    pub(crate) fn own_affinity(&self, task: &Task) -> CpuSet {
        // First, because the fork hook fills in the child's record before it lets go of the child.
        let inherited = self.mask_to_inherit(task);
        // A record says that a mask is imposed from before it is set until after it is replaced.
        // So the two agree while the mask cannot change, even for a task not tracked until now.
        affinity::with_allowed(task, |&actual| {
            let own = match self.threads.get(task, &rcu::read_lock()) {
                Some(thread) => thread.state.lock().affinity.hidden_own(inherited),
                None => inherited,
            };
            let active = CpuSet(cpu::active());
            // With all its own CPUs offline, Linux picks a new mask for a task.
            let own = own.filter(|own| own.overlaps(&active));
            own.unwrap_or(CpuSet(actual)) & active
        })
    }

    /// The own mask of the tracked thread that is still forking `child`.
    ///
    /// A child has a pid a moment before the fork hook sees it, and does not say which thread has
    /// made it. Only a caller that hits this moment pays for the search.
    fn mask_to_inherit(&self, child: &Task) -> Option<CpuSet> {
        if !child.is_unborn() {
            return None;
        }
        let mut threads = self.threads.iter();
        let parent = threads.find(|thread| thread.fork.hands_mask_to(thread.task(), child))?;
        let own = parent.state.lock().affinity.own();
        Some(own)
    }
}
