// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a policy asks for.

use crate::table::{entry, find};
use crate::{ApplicationId, Cpu, CpuSet, Error, List, Resources, Result, ThreadId, View};

/// The whole placement that should hold until the next decision.
///
/// Each decision starts from an empty plan; whatever it leaves out is given back to Linux. The
/// framework narrows each set to the thread's own affinity, so a plan cannot break a pin.
#[derive(Debug, Default)]
pub struct Plan {
    /// In order of application.
    grants: List<(ApplicationId, Grant)>,
    /// In order of thread, once checked.
    threads: List<(ThreadId, CpuSet)>,
}

/// What one application is given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Grant {
    /// Its CPUs.
    pub cpus: CpuSet,
    /// Whether its threads are kept on them.
    pub confined: bool,
    /// How many threads its malleable processes should run in all.
    pub thread_target: Option<u32>,
    /// When to decide again before the period is over.
    pub alarm: Option<Alarm>,
}

/// Goes off once an application has had more than `threads` runnable for `usage_ns` of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alarm {
    /// The most runnable threads that the plan allows for.
    pub threads: u32,
    /// How long more are tolerated.
    pub usage_ns: u64,
}

impl Plan {
    /// Keeps every thread of `application` on `cpus`.
    pub fn confine(&mut self, application: ApplicationId, cpus: CpuSet) -> Result {
        let grant = self.grant_mut(application)?;
        (grant.cpus, grant.confined) = (cpus, true);
        Ok(())
    }

    /// Reports `cpus` as left free for `application`, without moving its threads.
    pub fn reserve(&mut self, application: ApplicationId, cpus: CpuSet) -> Result {
        let grant = self.grant_mut(application)?;
        (grant.cpus, grant.confined) = (cpus, false);
        Ok(())
    }

    /// Keeps one thread on `cpus`, whatever its application is given.
    pub fn confine_thread(&mut self, thread: ThreadId, cpus: CpuSet) -> Result {
        self.threads.push((thread, cpus))
    }

    /// Asks the malleable processes of `application` to run `threads` threads between them.
    pub fn set_thread_target(&mut self, application: ApplicationId, threads: u32) -> Result {
        self.grant_mut(application)?.thread_target = Some(threads);
        Ok(())
    }

    /// Asks for an early decision. Needs [`crate::Subscriptions::ACTIVITY`].
    pub fn set_alarm(&mut self, application: ApplicationId, alarm: Alarm) -> Result {
        self.grant_mut(application)?.alarm = Some(alarm);
        Ok(())
    }

    /// What `application` is given, if the plan mentions it.
    pub fn grant(&self, application: ApplicationId) -> Option<&Grant> {
        find(&self.grants, application)
    }

    /// The CPUs that a checked plan keeps `thread` of `application` on.
    pub fn placement(&self, application: ApplicationId, thread: ThreadId) -> Option<&CpuSet> {
        find(&self.threads, thread).or_else(|| {
            let grant = self.grant(application)?;
            grant.confined.then_some(&grant.cpus)
        })
    }

    /// Checks that a policy which owns `owns` may ask for this plan when it sees `view`.
    pub fn check(&mut self, view: &View, owns: Resources) -> Result {
        let require = |holds: bool, fault| holds.then_some(()).ok_or(Error::BadPlan(fault));
        let check_cpus = |cpus: &CpuSet, confined: bool| {
            require(!(confined && cpus.is_empty()), "confines to no CPU")?;
            require(cpus.is_within(&view.cpus), "uses a CPU outside `cpus`")
        };

        let places = !self.grants.is_empty() || !self.threads.is_empty();
        require(
            !places || owns.overlaps(Resources::PLACEMENT),
            "places threads, but the plugin does not own placement",
        )?;
        for (id, grant) in &self.grants {
            let known = view.applications.binary_search_by_key(id, |app| app.id);
            require(known.is_ok(), "names an unknown application")?;
            check_cpus(&grant.cpus, grant.confined)?;
            let target = grant.thread_target.unwrap_or(1);
            require(
                (1..=Cpu::LIMIT).contains(&target),
                "has a thread target out of range",
            )?;
        }
        self.threads.sort_by_key(|(id, _)| *id);
        let mut previous = None;
        for (id, cpus) in &self.threads {
            require(previous.replace(id) != Some(id), "places a thread twice")?;
            check_cpus(cpus, true)?;
        }
        Ok(())
    }

    fn grant_mut(&mut self, application: ApplicationId) -> Result<&mut Grant> {
        entry(&mut self.grants, application)
    }
}
