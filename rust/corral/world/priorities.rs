// SPDX-License-Identifier: GPL-2.0

//! Describes the scheduling settings of tasks, and collects their cgroups for a view.

use core::iter;
use corral_policy::{Cgroup, CgroupId, Fixed, List, Priority, SchedClass};
use kernel::{prelude::*, sync::rcu, task::Task};
use kernel_ext::priority::{self, Class, CpuCgroup};

/// The priority of `task`. Adds its cgroups to `cgroups`, which are in order of id.
pub(super) fn describe(task: &Task, cgroups: &mut List<Cgroup>) -> Result<Priority> {
    // Nothing may be allocated under RCU.
    cgroups.reserve(Cgroup::MAX_DEPTH)?;
    let rcu = rcu::read_lock();
    let mut path = iter::successors(CpuCgroup::of(task, &rcu), |cgroup| cgroup.parent())
        .skip_while(|cgroup| cgroup.depth() > Cgroup::MAX_DEPTH)
        .peekable();
    let deepest = path.peek().map(|cgroup| CgroupId(cgroup.id()));
    for cgroup in path {
        let id = CgroupId(cgroup.id());
        let Err(index) = cgroups.binary_search_by_key(&id, |known| known.id) else {
            break;
        };
        let quota = cgroup.bandwidth_us();
        let described = Cgroup {
            id,
            parent: cgroup.parent().map(|parent| CgroupId(parent.id())),
            weight: cgroup.weight(),
            is_idle: cgroup.is_idle(),
            quota: quota.map(|(quota_us, period_us)| Fixed::ratio(quota_us, period_us)),
        };
        cgroups.insert(index, described)?;
    }
    let class = match priority::class(task) {
        Class::Idle => SchedClass::Idle,
        Class::Normal => SchedClass::Normal,
        Class::RealTime => SchedClass::RealTime,
    };
    Ok(Priority {
        class,
        nice: priority::nice(task),
        cgroup: deepest,
    })
}
