// SPDX-License-Identifier: GPL-2.0

//! Holds single threads to the limits that a plan gives them.
//!
//! The threads of an application that have the same limits form a subgroup, with a class of service
//! and a monitor of its own. If no plugin owns memory, Corral takes the registers for their sake.

use super::{monitors::Usage, Rdt, State};
use crate::{
    counters::Counter,
    slot::{PerSlot, PluginSlot},
    tasks::{Application, RdtGroup, ThreadEntry},
    time::now_ns,
};
use corral_policy::{List, ThreadLimits};
use kernel::{
    prelude::*,
    sync::{atomic::Relaxed, Arc},
};

/// More than any cache has classes.
const MAX_SUBGROUPS: usize = 32;
/// Taking the registers and installing hooks is slow, so that is not undone after every job.
const LINGER_NS: u64 = 2_000_000_000;

pub(crate) struct LimitedThread {
    pub(crate) thread: Arc<ThreadEntry>,
    pub(crate) limits: ThreadLimits,
}

pub(super) struct Subgroup {
    pub(super) application: Arc<Application>,
    /// Never reused.
    pub(super) number: u64,
    pub(super) limits: ThreadLimits,
    pub(super) group: Arc<RdtGroup>,
    pub(super) usage: Usage,
    has_threads: bool,
}

impl Subgroup {
    /// Otherwise, changing one's limits would hide traffic from the application's cap.
    fn merge_into_parent(&self) {
        let whole = &self.application.rdt;
        let bytes = self.group.traffic_bytes.xchg(0, Relaxed);
        whole.traffic_bytes.add(bytes, Relaxed);
        if self.group.ran.load(Relaxed) {
            whole.ran.store(true, Relaxed);
        }
        self.report_caches_to_parent();
    }

    /// Counts the caches that it has run on as its application's.
    pub(super) fn report_caches_to_parent(&self) {
        let domains = self.group.domains().iter();
        for (own, whole) in domains.zip(self.application.rdt.domains()) {
            if own.ran.xchg(false, Relaxed) {
                whole.ran.store(true, Relaxed);
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Subgroups {
    pub(super) list: KVec<Subgroup>,
    /// What the plan in each slot asks for, in order of thread.
    limited: PerSlot<List<LimitedThread>>,
    last_number: u64,
    /// When some thread last had a limit, unless that is long ago.
    wanted_ns: Option<u64>,
}

impl Subgroups {
    /// The group for `limits` in `application`, which is made if there is none.
    fn join(
        &mut self,
        application: Arc<Application>,
        limits: ThreadLimits,
    ) -> Result<Arc<RdtGroup>> {
        for known in &mut self.list {
            if known.application.id == application.id && known.limits == limits {
                known.has_threads = true;
                return Ok(known.group.clone());
            }
        }
        if self.list.len() >= MAX_SUBGROUPS {
            return Err(ENOSPC);
        }
        let group = Arc::new(RdtGroup::new(), GFP_KERNEL)?;
        group.allocate_domains()?;
        application.rdt.allocate_domains()?;
        // Until it has classes of its own, it must not leave those of its application.
        for domain in 0..group.domains().len() {
            group.set_closid(domain, application.rdt.closid(domain));
        }
        self.last_number += 1;
        let subgroup = Subgroup {
            application,
            number: self.last_number,
            limits,
            group: group.clone(),
            usage: Usage::default(),
            has_threads: true,
        };
        self.list.push(subgroup, GFP_KERNEL)?;
        Ok(group)
    }

    /// The limits of `thread`. The second slot, of a plugin that owns only memory, comes first.
    fn limits_of(&self, thread: &ThreadEntry) -> Option<ThreadLimits> {
        self.limited.iter().rev().find_map(|limited| {
            let index = limited.binary_search_by_key(&thread.id, |limited| limited.thread.id);
            Some(limited.get(index.ok()?)?.limits)
        })
    }
}

/// Puts `thread` into `group` of `application`, unless it has left that meanwhile.
fn set_subgroup(thread: &ThreadEntry, joined: Option<(&Application, Arc<RdtGroup>)>) {
    let (application, mut group) = joined.unzip();
    let mut state = thread.state.lock();
    if application.is_none_or(|application| state.application_id() == Some(application.id)) {
        group = thread.set_rdt_subgroup(&mut state, group);
    }
    drop(state);
    drop(group);
}

impl Rdt {
    /// Whether the hooks for classes of service are needed for the sake of limits.
    pub(crate) fn has_limits(&self) -> bool {
        self.state.lock().subgroups.wanted_ns.is_some()
    }

    /// Takes the registers if no plugin has. The hooks for [`Rdt::has_limits`] are installed.
    pub(crate) fn hold_for_limits(&self) {
        let state = &mut *self.state.lock();
        if state.holds_for_limits || state.subgroups.wanted_ns.is_none() {
            return;
        }
        if !self.is_in_use() {
            self.probe_locked(state);
            state.restart_measuring();
        }
        state.holds_for_limits = true;
        self.update_locked(state);
        self.tasks.subscribers.notify_reconfigured();
    }

    /// Replaces the limits that `slot` asks for. Call `write_partitions` next.
    pub(super) fn set_limits(
        &self,
        state: &mut State,
        slot: PluginSlot,
        limited: List<LimitedThread>,
    ) {
        let (subgroups, now_ns) = (&mut state.subgroups, now_ns());
        let previous = core::mem::replace(&mut subgroups.limited[slot as usize], limited);
        for LimitedThread { thread, .. } in &previous {
            if subgroups.limits_of(thread).is_none() {
                set_subgroup(thread, None);
            }
        }

        let (were_wanted, has_rdt) = (subgroups.wanted_ns.is_some(), state.processor.has_rdt());
        for subgroup in &mut subgroups.list {
            subgroup.has_threads = false;
        }
        for slot in PluginSlot::ALL {
            for index in 0..subgroups.limited[slot as usize].len() {
                let thread = subgroups.limited[slot as usize][index].thread.clone();
                let limits = subgroups.limits_of(&thread);
                let (Some(application), Some(limits)) = (thread.application(), limits) else {
                    continue;
                };
                subgroups.wanted_ns = has_rdt.then_some(now_ns);
                let can_hold = state.partitions.is_some()
                    && state.applications.add(&application, now_ns).is_ok();
                let joined = can_hold.then(|| subgroups.join(application.clone(), limits));
                let group = joined.and_then(Result::ok);
                if group.is_none() && (were_wanted || !has_rdt) {
                    self.tasks.deferred.counters.bump(Counter::IgnoredLimits);
                }
                set_subgroup(&thread, group.map(|group| (&*application, group)));
            }
        }
        subgroups.list.retain(|subgroup| {
            if !subgroup.has_threads {
                subgroup.merge_into_parent();
            }
            subgroup.has_threads
        });

        match subgroups.wanted_ns {
            Some(wanted_ns) if now_ns.saturating_sub(wanted_ns) > LINGER_NS => {
                self.dissolve_subgroups(state);
                self.update_locked(state);
            }
            Some(_) if !were_wanted => self.request_hooks(),
            _ => {}
        }
    }

    /// Gives every thread its application's group back. The hardware is yet to follow.
    pub(super) fn dissolve_subgroups(&self, state: &mut State) {
        for limited in &mut state.subgroups.limited {
            for LimitedThread { thread, .. } in limited.iter() {
                set_subgroup(thread, None);
            }
            limited.clear();
        }
        state.subgroups.list.clear();
        state.holds_for_limits = false;
        if state.subgroups.wanted_ns.take().is_some() {
            self.request_hooks();
        }
    }
}
