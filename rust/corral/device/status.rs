// SPDX-License-Identifier: GPL-2.0

//! Describes applications and caches to those who may see them, for `corralctl status` and `top`.

use crate::{
    framework::Framework,
    tasks::{Application, Key},
    time::now_ns,
    users::Caller,
};
use corral_policy::{ApplicationId, Fixed, Plan, Subscriptions};
use corral_uapi::{
    self as uapi, corral_allotment, corral_application, corral_cache, corral_details,
};
use kernel::{
    pid_namespace::PidNamespace,
    prelude::*,
    sync::{aref::ARef, atomic::Relaxed, Arc},
    task::Pid,
};
use kernel_ext::{kthread::cond_resched, task::TaskExt, user};

/// A caller sees the application that it is in, and within its pid namespace those of its user,
/// or any if it is privileged.
struct Viewer<'a> {
    caller: &'a Caller,
    member_of: Option<ApplicationId>,
    namespace: ARef<PidNamespace>,
    sees_every_pid: bool,
}

impl Viewer<'_> {
    /// The pid of `application` in the caller's namespace, or 0 if it has none there. `None` if the
    /// caller may not see it.
    fn pid_of(&self, application: &Application) -> Option<Pid> {
        let (caller, process) = (self.caller, application.process.as_ref());
        let pid = process.map_or(0, |task| task.tgid_nr_ns(Some(&self.namespace)));
        let is_theirs =
            caller.is_privileged() || process.is_some_and(|task| task.uid() == caller.euid);
        let is_member = self.member_of == Some(application.id);
        (is_member || (is_theirs && (self.sees_every_pid || pid != 0))).then_some(pid)
    }
}

impl Framework {
    fn viewer<'a>(&self, caller: &'a Caller) -> Result<Viewer<'a>> {
        let thread = self.tasks.threads.find(&caller.task);
        Ok(Viewer {
            caller,
            member_of: thread.and_then(|thread| thread.state.lock().application_id()),
            namespace: caller.task.get_pid_ns().ok_or(ESRCH)?,
            sees_every_pid: user::is_in_initial_pid_namespace(&caller.task),
        })
    }

    /// Looks at the plan for memory, if its allotments are in force.
    fn with_allotments(&self, read: impl FnOnce(&Plan)) {
        if self.hardware.rdt.is_held() {
            self.enforcer.memory.with(|plan| plan.as_deref().map(read));
        }
    }

    /// Describes the first application after `report.id` that `caller` may see.
    pub(super) fn next_application(
        &self,
        caller: &Caller,
        report: &mut corral_application,
    ) -> Result {
        if report.id == 0 {
            self.catch_up_for(caller);
        }
        let viewer = self.viewer(caller)?;
        let mut last = report.id;
        loop {
            let next = ApplicationId(last.checked_add(1).ok_or(ENOENT)?);
            let application = self.membership.application_from(next).ok_or(ENOENT)?;
            if let Some(pid) = viewer.pid_of(&application) {
                self.report(&application, pid, report);
                return Ok(());
            }
            last = application.id.0;
            cond_resched();
        }
    }

    #[inline(never)]
    fn report(&self, application: &Application, pid: Pid, report: &mut corral_application) {
        let id = application.id;
        let placement = &self.enforcer.placement;
        let grant = placement.with(|plan| plan.as_ref()?.grant(id).copied());
        let grant = grant.unwrap_or_default();
        let is_counted = self.tasks.subscribers.any(Subscriptions::ACTIVITY);
        let runnable = is_counted.then(|| application.load.runnable());
        let flag = |is_set: bool, flag: u32| if is_set { flag } else { 0 };

        *report = corral_application::default();
        (report.id, report.pid) = (id.0, pid as u32);
        report.origin = match application.key {
            Key::Pid(_) => uapi::CORRAL_ORIGIN_PID,
            Key::Cgroup(_) => uapi::CORRAL_ORIGIN_CGROUP,
            Key::Scope(_) => uapi::CORRAL_ORIGIN_SCOPE,
        };
        report.flags = flag(grant.confined, uapi::CORRAL_APP_CONFINED)
            | flag(runnable.is_some(), uapi::CORRAL_APP_RUNNABLE)
            | flag(grant.yields_to.is_some(), uapi::CORRAL_APP_YIELDS)
            | flag(application.borrows.load(Relaxed), uapi::CORRAL_APP_BORROWS);
        for client in self.clients.of_application(id) {
            if let Some(hints) = self.clients.hints(&client) {
                report.flags |= uapi::CORRAL_APP_HAS_RUNTIME
                    | flag(hints.malleable, uapi::CORRAL_APP_MALLEABLE);
            }
        }
        report.threads = application.threads();
        report.runnable = runnable.unwrap_or(0);
        report.thread_target = grant.thread_target.unwrap_or(0);
        report.cpus.words = grant.cpus.0;
        self.with_allotments(|plan| {
            if let Some((cache, allotment)) = plan.allotments_of(id).next() {
                (report.cache, report.cache_mask) = (cache.0, allotment.ways.0);
                report.cap_mbps = allotment.cap_mbps.unwrap_or(0);
            }
        });

        let process = application.process.as_ref();
        let command = process.map(|task| task.live_thread().as_ref().unwrap_or(task).name());
        let name: &[u8] = match &command {
            Some(command) => command,
            None => &application.path,
        };
        let room = &mut report.name[..uapi::CORRAL_NAME_BYTES as usize - 1];
        for (to, from) in room.iter_mut().zip(name) {
            *to = *from;
        }
    }

    /// Fills in `report` for the application `report.id`. One that `caller` may not see is as
    /// good as missing.
    pub(super) fn details(&self, caller: &Caller, report: &mut corral_details) -> Result {
        let id = ApplicationId(report.id);
        let application: Arc<Application> = self.membership.application(id).ok_or(ENOENT)?;
        self.viewer(caller)?.pid_of(&application).ok_or(ENOENT)?;
        let times = &application.times;
        *report = corral_details {
            id: id.0,
            first_cache: report.first_cache,
            run_ns: times.run.get(),
            wait_ns: times.wait.get(),
            borrowed_ns: times.borrowed.get(),
            taken_back_ns: times.taken_back.get(),
            ..Default::default()
        };

        let moves = application.moves();
        if moves.count > 0 {
            report.moves = moves.count;
            report.last_move_age_ns = now_ns().saturating_sub(moves.at_ns);
            (report.last_move_from, report.last_move_to) = (moves.from, moves.to);
        }
        let (occupancy_bytes, bandwidth_mbps) = self.hardware.rdt.usage(id);
        if let Some(bytes) = occupancy_bytes {
            report.flags |= uapi::CORRAL_DETAILS_OCCUPANCY;
            report.occupancy_bytes = bytes;
        }
        if let Some(mbps) = bandwidth_mbps {
            report.flags |= uapi::CORRAL_DETAILS_BANDWIDTH;
            report.bandwidth_mbps = mbps;
        }
        self.report_findings(id, report);
        self.with_allotments(|plan| report_allotments(plan, id, report));
        Ok(())
    }

    /// Where two plugins have an opinion, that of the one which owns only memory is given.
    #[inline(never)]
    fn report_findings(&self, id: ApplicationId, report: &mut corral_details) {
        let mut has_cpus = false;
        let surveys = &self.enforcer.surveys;
        for survey in surveys.iter().filter_map(|survey| survey.get()) {
            let Some(finding) = survey.finding(id) else {
                continue;
            };
            let assessment = &finding.assessment;
            if let Some(class) = assessment.class {
                report.class_name = class.bytes();
            }
            report.speedup = assessment.speedup.map_or(report.speedup, as_fraction);
            report.efficiency = assessment.efficiency.map_or(report.efficiency, as_fraction);
            if !core::mem::replace(&mut has_cpus, true) {
                report.thread_cpus.words = finding.thread_cpus.0;
                report.running_cpus.words = finding.running_cpus.0;
            }
        }
    }

    /// Describes the first of the caches that Corral partitions whose id is at least `report.id`.
    pub(super) fn next_cache(&self, report: &mut corral_cache) -> Result {
        if !self.hardware.rdt.is_held() {
            return Err(ENOENT);
        }
        let caches = self.machine.topology().describe_caches()?;
        let cache = caches.iter().find(|cache| cache.id.0 >= report.id);
        let cache = cache.ok_or(ENOENT)?;
        *report = corral_cache {
            id: cache.id.0,
            ways: cache.ways,
            way_bytes: cache.way_bytes.unwrap_or(0),
            ..Default::default()
        };
        report.cpus.words = cache.cpus.0;
        Ok(())
    }
}

fn report_allotments(plan: &Plan, id: ApplicationId, report: &mut corral_details) {
    let first = report.first_cache;
    let mut wanted = plan.allotments_of(id).filter(|(cache, _)| cache.0 >= first);
    for (entry, (cache, allotment)) in report.allotments.iter_mut().zip(&mut wanted) {
        *entry = corral_allotment {
            cache: cache.0,
            mask: allotment.ways.0,
            cap_mbps: allotment.cap_mbps.unwrap_or(0),
            reserved: 0,
        };
    }
    if wanted.next().is_some() {
        report.flags |= uapi::CORRAL_DETAILS_MORE;
    }
}

fn as_fraction(number: Fixed) -> u32 {
    let fraction = number.of(uapi::CORRAL_FRACTION_ONE.into());
    fraction.try_into().unwrap_or(u32::MAX)
}
