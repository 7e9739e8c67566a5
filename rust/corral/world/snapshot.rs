// SPDX-License-Identifier: GPL-2.0

//! Copies of the world, for plugins.

use super::{applications::Application, priorities::Priorities, World};
use crate::tracker::{Seat, ThreadEntry};
use corral_policy::{
    self as policy, ApplicationId, Cpu, CpuSet, Facilities, List, Priority, UnmanagedLoad, View,
};
use kernel::prelude::*;
use kernel_ext::{
    kthread::cond_resched,
    task::{self, TaskExt},
};

pub(crate) fn find(view: &mut View, id: ApplicationId) -> Option<&mut policy::Application> {
    let index = view.applications.binary_search_by_key(&id, |it| it.id);
    view.applications.get_mut(index.ok()?)
}

fn describe(thread: &ThreadEntry, usable: &CpuSet) -> Option<(ApplicationId, policy::Thread)> {
    let (task, state) = (thread.task(), thread.state.lock());
    let application = state.account.as_ref().filter(|_| !task.is_exiting())?.id;
    let described = policy::Thread {
        id: thread.id,
        pid: task.process_id() as u32,
        is_main: task.pid() == task.process_id(),
        cpu: Cpu::new(task.cpu())?,
        allowed: state.affinity.own() & *usable,
        movable: task.is_movable(),
        runnable: task.is_runnable() || task.is_unborn(),
        run_time_ns: task.run_time_ns(),
        hints: state.slots.hints(),
        speedup: None,
        priority: Priority::default(),
    };
    Some((application, described))
}

impl World {
    /// Fills in `view`, whose window is set. Activity vectors are those of `seat`, if any.
    pub(crate) fn fill_view(&mut self, view: &mut View, seat: Option<Seat>) -> Result {
        self.review_flagged();
        self.read_pages();
        self.measure(view.now_ns)?;
        view.class_scores = self.class_scores()?;
        view.facilities = self.facilities();
        if view.facilities.contains(Facilities::CACHE_ALLOCATION) {
            view.caches = self.describe_caches()?;
        }
        view.cache_bytes = self.platform.chip().cache_bytes;
        view.cpus = self.machine.usable;
        view.big_cpus = self.machine.big & view.cpus;
        view.slow_cpus = self.machine.slow & view.cpus;
        view.siblings = self.machine.siblings.try_clone()?;
        view.sibling_cpus = view.siblings.later(&view.cpus);
        view.groups = List::collect(self.machine.groups.iter().copied())?;
        let mut priorities = Priorities::default();
        if let Some(seat) = seat {
            self.describe_unmanaged(view, seat, &mut priorities)?;
        }

        view.applications
            .reserve(self.applications.by_id.keys().count())?;
        for (&id, known @ Application { account, usage, .. }) in &self.applications.by_id {
            let mut application = policy::Application {
                id,
                user: known.user(),
                occupancy_bytes: usage.occupancy_bytes,
                bandwidth_mbps: usage.bandwidth_mbps,
                ..Default::default()
            };
            application.threads.reserve(account.threads() as usize)?;
            if let Some(seat) = seat {
                application.activity = account.activity(seat, view.window_ends)?;
            }
            view.applications.push(application)?;
        }
        for thread in self.tracker.threads.iter() {
            if let Some((id, mut described)) = describe(&thread, &view.cpus) {
                described.priority = priorities.describe(thread.task())?;
                if let Some(application) = find(view, id) {
                    application.allowed |= described.allowed;
                    application.threads.push(described)?;
                }
            }
            cond_resched();
        }
        view.cgroups = priorities.into_cgroups();
        self.follow_managed_cpus(view);
        for (id, hints) in self.clients.hints() {
            if let Some(application) = find(view, id) {
                application.hints.push(hints)?;
            }
        }
        for application in view.applications.iter_mut() {
            application.hints.sort_by_key(|hints| hints.pid);
        }
        Ok(())
    }

    #[inline(never)]
    fn describe_unmanaged(
        &self,
        view: &mut View,
        seat: Seat,
        priorities: &mut Priorities,
    ) -> Result {
        for cpu in view.cpus.iter() {
            let Some(load) = self.tracker.unmanaged.read(seat, cpu, view.window_ends) else {
                continue;
            };
            if load.ran_ns != 0 {
                view.unmanaged_ns.push((cpu, load.ran_ns))?;
            }
            // Plugins run in the first pid namespace.
            let task = task::by_pid(load.last_pid).filter(|task| !task.is_exiting());
            let priority = task.map(|task| priorities.describe(&task));
            view.unmanaged.push(UnmanagedLoad {
                cpu,
                runnable_ns: load.runnable_ns,
                priority: priority.transpose()?,
            })?;
        }
        Ok(())
    }
}
