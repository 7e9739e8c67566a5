// SPDX-License-Identifier: GPL-2.0

//! Describes applications to those who may see them, as for `corralctl status`.

use super::{Application, Key};
use crate::{users::Caller, world::World};
use corral_policy::{ApplicationId, Subscriptions};
use corral_uapi::{self as uapi, corral_application};
use kernel::{prelude::*, task::Pid};
use kernel_ext::{kthread::cond_resched, task::TaskExt};

impl World {
    /// Describes the first application after `report.id` that `caller` may see.
    pub(crate) fn next_application(
        &mut self,
        caller: &Caller,
        report: &mut corral_application,
    ) -> Result {
        if report.id == 0 && caller.is_privileged() {
            self.catch_up_for_reader();
        }
        let viewer = self.viewer(caller)?;
        let mut last = report.id;
        loop {
            let next = ApplicationId(last.checked_add(1).ok_or(ENOENT)?);
            let cursor = self.applications.by_id.cursor_lower_bound(&next);
            let cursor = cursor.ok_or(ENOENT)?;
            let (&id, application) = cursor.current();
            if let Some(pid) = viewer.pid_of(application) {
                self.report(application, pid, report);
                return Ok(());
            }
            last = id.0;
            cond_resched();
        }
    }

    fn report(&self, application: &Application, pid: Pid, report: &mut corral_application) {
        let account = &application.account;
        let grant = self
            .tenures
            .placement()
            .grant(account.id)
            .copied()
            .unwrap_or_default();
        let flag = |set: bool, flag: u32| if set { flag } else { 0 };
        let mut counting = self.tracker.subscribers.seats(Subscriptions::ACTIVITY);
        let runnable = counting.next().map(|_| account.runnable());
        *report = corral_application::default();
        report.id = account.id.0;
        report.origin = match application.key {
            Key::Pid(_) => uapi::CORRAL_ORIGIN_PID,
            Key::Cgroup(_) => uapi::CORRAL_ORIGIN_CGROUP,
            Key::Scope(_) => uapi::CORRAL_ORIGIN_SCOPE,
        };
        report.flags = flag(application.pages > 0, uapi::CORRAL_APP_HAS_RUNTIME)
            | flag(application.malleable_pages > 0, uapi::CORRAL_APP_MALLEABLE)
            | flag(grant.confined, uapi::CORRAL_APP_CONFINED)
            | flag(runnable.is_some(), uapi::CORRAL_APP_RUNNABLE);
        report.threads = account.threads();
        report.runnable = runnable.unwrap_or(0);
        report.thread_target = grant.thread_target.unwrap_or(0);
        report.cpus.words = grant.cpus.0;
        let plan = self.tenures.memory().filter(|_| self.partitions.is_some());
        if let Some((cache, allotment)) = plan.and_then(|it| it.allotments_of(account.id).next()) {
            (report.cache, report.cache_mask) = (cache.0, allotment.ways.0);
            report.cap_mbps = allotment.cap_mbps.unwrap_or(0);
        }

        report.pid = pid as u32;
        let process = application.process.as_ref();
        let command = process.map(|task| task.live_thread().as_ref().unwrap_or(task).name());
        let name = command.as_ref().map_or(&application.path[..], |it| &it[..]);
        let room = report
            .name
            .iter_mut()
            .take(uapi::CORRAL_NAME_BYTES as usize - 1);
        room.zip(name).for_each(|(to, from)| *to = *from);
    }
}
