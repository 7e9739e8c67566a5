// SPDX-License-Identifier: GPL-2.0

//! Copies of the world, for plugins and for `corralctl status`.

use super::{
    applications::{Application, Key},
    World,
};
use crate::tracker::{Seat, ThreadEntry};
use corral_policy::{
    self as policy, ApplicationId, Cpu, CpuSet, Facilities, List, Subscriptions, View,
};
use corral_uapi::{self as uapi, corral_application};
use kernel::{prelude::*, task::Kuid};
use kernel_ext::{
    kthread::cond_resched,
    task::{caller_is_root, TaskExt},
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
        pid: task.tgid() as u32,
        is_main: task.pid() == task.tgid(),
        cpu: Cpu::new(task.cpu())?,
        allowed: state.affinity.own() & *usable,
        movable: task.is_movable(),
        runnable: task.is_runnable() || task.is_unborn(),
        run_time_ns: task.run_time_ns(),
        hints: state.slots.hints(),
        speedup: None,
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
        view.cpus = self.machine.usable;
        view.big_cpus = self.machine.big & view.cpus;
        view.slow_cpus = self.machine.slow & view.cpus;
        view.sibling_cpus = self.machine.siblings;
        view.groups = List::collect(self.machine.groups.iter().copied())?;

        for (&id, Application { account, usage, .. }) in &self.applications.by_id {
            let mut application = policy::Application {
                id,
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
            if let Some((id, thread)) = describe(&thread, &view.cpus) {
                if let Some(application) = find(view, id) {
                    application.allowed |= thread.allowed;
                    application.threads.push(thread)?;
                }
            }
            cond_resched();
        }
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

    /// Describes the first application after `report.id` that the calling task may see: any for
    /// root, else the one it is in and those of its user.
    pub(crate) fn next_application(&mut self, report: &mut corral_application) -> Result {
        if report.id == 0 {
            self.catch_up_for_reader();
        }
        let root = caller_is_root();
        let member_of = self.tracker.threads.find(current!());
        let member_of = member_of.and_then(|thread| thread.application());
        let mut next = ApplicationId(report.id.checked_add(1).ok_or(ENOENT)?);
        loop {
            let cursor = self.applications.by_id.cursor_lower_bound(&next);
            let cursor = cursor.ok_or(ENOENT)?;
            let (&id, application) = cursor.current();
            let owner = application.process.as_ref().map(|task| task.uid());
            if root || member_of == Some(id) || owner == Some(Kuid::current_euid()) {
                self.report(application, report);
                return Ok(());
            }
            next = ApplicationId(id.0 + 1);
        }
    }

    fn report(&self, application: &Application, report: &mut corral_application) {
        let account = &application.account;
        let grant = self
            .tenures
            .placement()
            .grant(account.id)
            .copied()
            .unwrap_or_default();
        let flag = |set: bool, flag: u32| if set { flag } else { 0 };
        let mut counting = self.tracker.subscribers.seats(Subscriptions::ACTIVITY);
        *report = corral_application::default();
        report.id = account.id.0;
        report.origin = match application.key {
            Key::Pid(_) => uapi::CORRAL_ORIGIN_PID,
            Key::Cgroup(_) => uapi::CORRAL_ORIGIN_CGROUP,
            Key::Scope(_) => uapi::CORRAL_ORIGIN_SCOPE,
        };
        report.flags = flag(application.pages > 0, uapi::CORRAL_APP_HAS_RUNTIME)
            | flag(application.malleable_pages > 0, uapi::CORRAL_APP_MALLEABLE)
            | flag(grant.confined, uapi::CORRAL_APP_CONFINED);
        report.threads = account.threads();
        report.runnable = counting.next().map_or(0, |_| account.runnable());
        report.thread_target = grant.thread_target.unwrap_or(0);
        report.cpus.words = grant.cpus.0;
        let plan = self.tenures.memory().filter(|_| self.partitions.is_some());
        let mut allotments = plan.into_iter().flat_map(|plan| plan.allotments());
        if let Some((_, cache, allotment)) = allotments.find(|(id, ..)| *id == account.id) {
            (report.cache, report.cache_mask) = (cache.0, allotment.ways.0);
            report.cap_mbps = allotment.cap_mbps.unwrap_or(0);
        }

        let command = application.process.as_ref().map(|task| {
            report.pid = task.tgid_nr_ns(None) as u32;
            task.live_thread().as_ref().unwrap_or(task).name()
        });
        let name = command.as_ref().map_or(&application.path[..], |it| &it[..]);
        let room = report
            .name
            .iter_mut()
            .take(uapi::CORRAL_NAME_BYTES as usize - 1);
        room.zip(name).for_each(|(to, from)| *to = *from);
    }
}
