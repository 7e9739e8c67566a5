// SPDX-License-Identifier: GPL-2.0

//! Describes the scheduling settings of tasks, and collects their cgroups for a view.

use core::iter;
use corral_policy::{Cgroup, CgroupId, Fixed, List, Priority, SchedClass};
use kernel::{prelude::*, sync::rcu, task::Task};
use kernel_ext::{
    priority::{self, Class, CpuCgroup},
    sched_attr::Attributes,
};

/// A prime, since the ids of cgroups often differ by the same number of files.
const RECENT_SLOTS: usize = 251;

#[derive(Default)]
pub(super) struct Cgroups {
    /// In any order, and some more than once.
    cgroups: List<Cgroup>,
    /// The last id that was added for each remainder, which spares most repeats without a search.
    recent: List<Option<CgroupId>>,
}

impl Cgroups {
    /// Adds the cgroups of `task` that have the CPU controller, down to `max_depth`. Returns the
    /// deepest.
    pub(super) fn add(&mut self, task: &Task, max_depth: usize) -> Result<Option<CgroupId>> {
        // Nothing may be allocated under RCU.
        self.cgroups.reserve(Cgroup::MAX_DEPTH)?;
        if self.recent.is_empty() {
            self.recent = List::collect(iter::repeat_n(None, RECENT_SLOTS))?;
        }
        let rcu = rcu::read_lock();
        let mut path = iter::successors(CpuCgroup::of(task, &rcu), |cgroup| cgroup.parent())
            .skip_while(|cgroup| cgroup.depth() > max_depth.min(Cgroup::MAX_DEPTH))
            .peekable();
        let deepest = path.peek().map(|cgroup| CgroupId(cgroup.id()));
        for cgroup in path {
            let id = CgroupId(cgroup.id());
            if self.recent[id.0 as usize % RECENT_SLOTS].replace(id) == Some(id) {
                break;
            }
            let quota = cgroup.bandwidth_us();
            let described = Cgroup {
                id,
                parent: cgroup.parent().map(|parent| CgroupId(parent.id())),
                weight: cgroup.weight(),
                is_idle: cgroup.is_idle(),
                quota: quota.map(|(quota_us, period_us)| Fixed::ratio(quota_us, period_us)),
            };
            self.cgroups.push(described)?;
        }
        Ok(deepest)
    }

    /// Moves all that were added into `cgroups`, in order of id.
    pub(super) fn finish(&mut self, cgroups: &mut List<Cgroup>) {
        self.cgroups.sort_and_dedup_by_key(|cgroup| cgroup.id);
        core::mem::swap(&mut self.cgroups, cgroups);
        self.cgroups.clear();
        self.recent.fill(None);
    }
}

/// The class and nice value of `task`, or its `own` ones if a plan may have replaced them.
pub(super) fn priority_of(task: &Task, own: Option<Attributes>) -> Priority {
    let (class, nice) = match own {
        Some(own) => (own.class(), own.nice),
        None => (priority::class(task), priority::nice(task)),
    };
    let class = match class {
        Class::Idle => SchedClass::Idle,
        Class::Normal => SchedClass::Normal,
        Class::RealTime => SchedClass::RealTime,
    };
    Priority {
        class,
        nice,
        cgroup: None,
    }
}
