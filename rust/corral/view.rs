// SPDX-License-Identifier: GPL-2.0

//! Keeps a plugin's view up to date, at a cost that follows what has changed.
//!
//! The hooks queue each thread that joins, leaves, changes or wakes from a long sleep. An update
//! takes those in, and then describes again only the threads and applications that are awake.

mod cgroups;
mod describe;
mod index;
mod memory;

use crate::{
    clients::Clients,
    deferred::TOPOLOGY,
    hardware::Hardware,
    machine::{Machine, Topology},
    slot::PluginSlot,
    tasks::{Tasks, ThreadEntry},
};
use cgroups::Cgroups;
use corral_policy::{ApplicationId, CpuSet, Facilities, List, Sample, ThreadId, View};
use index::{find, Index};
use kernel::{prelude::*, sync::Arc};
use kernel_ext::kthread::cond_resched;
use memory::MemoryLocator;

/// The layers that a view describes.
#[derive(Clone)]
pub(crate) struct Sources {
    pub(crate) tasks: Arc<Tasks>,
    pub(crate) machine: Arc<Machine>,
    pub(crate) hardware: Arc<Hardware>,
    pub(crate) clients: Arc<Clients>,
}

/// Knows where each thread is in one [`View`], which every method must be given.
pub(crate) struct ViewKeeper {
    sources: Sources,
    /// The slot whose changes it takes. `None` for a view that is made only once.
    slot: Option<PluginSlot>,
    has_activity: bool,
    index: Index,
    cgroups: Cgroups,
    memory: MemoryLocator,
    /// What the view shows. `None` if it may have missed a change, so that all must be looked at.
    topology: Option<Arc<Topology>>,
    /// The union of the applications' allowed CPUs.
    allowed: CpuSet,
}

/// Out of line, so that the temporary copy is not in the caller's stack frame.
#[inline(never)]
pub(crate) fn empty_view() -> Result<KBox<View>> {
    Ok(KBox::new(View::default(), GFP_KERNEL)?)
}

impl ViewKeeper {
    /// For an empty view. With `has_activity`, it takes the activity vectors of `slot`.
    pub(crate) fn new(sources: Sources, slot: Option<PluginSlot>, has_activity: bool) -> Self {
        Self {
            sources,
            slot,
            has_activity,
            index: Index::new(),
            cgroups: Cgroups::default(),
            memory: MemoryLocator::default(),
            topology: None,
            allowed: CpuSet::EMPTY,
        }
    }

    /// Lets go of every thread. The view must not be updated again.
    pub(crate) fn clear(&mut self) {
        self.index = Index::new();
    }

    pub(crate) fn thread(&self, id: ThreadId) -> Option<&Arc<ThreadEntry>> {
        self.index.thread(id)
    }

    /// Takes in the queued changes. Says whether the index has every managed thread then. The view
    /// is fit for a plugin again only after [`ViewKeeper::update`].
    pub(crate) fn collect(&mut self, view: &mut View) -> bool {
        if self.absorb_changes(view).is_err() {
            self.topology = None;
        }
        self.topology.is_some()
    }

    /// Brings `view`, whose window is set, up to date.
    pub(crate) fn update(&mut self, view: &mut View) -> Result {
        let machine = &self.sources.machine;
        if machine.is_stale() {
            return Err(ENOMEM);
        } else if machine.has_isolation_changed() {
            self.sources.tasks.deferred.housekeeper.request(TOPOLOGY);
        }
        let topology = machine.topology();
        let shown = self.topology.take();
        let is_complete = shown.is_some_and(|shown| Arc::ptr_eq(&shown, &topology));
        self.absorb_changes(view)?;
        if !is_complete {
            describe::machine(view, &topology)?;
            self.absorb_all(view)?;
        }
        self.describe_hardware(view, &topology)?;
        self.read_pages(view)?;
        if let (Some(slot), true) = (self.slot, self.has_activity) {
            describe::unmanaged(view, &self.sources.tasks, slot, &mut self.cgroups)?;
        }
        self.describe_awake(view)?;
        self.topology = Some(topology);
        Ok(())
    }

    /// Adds `sample` to the application `id`, if that is awake.
    pub(crate) fn deliver(&self, view: &mut View, id: ApplicationId, sample: Sample) -> Result {
        match find(view, id) {
            Some(app) if self.index.is_awake(id) => Ok(app.samples.push(sample)?),
            _ => Ok(()),
        }
    }

    fn absorb_changes(&mut self, view: &mut View) -> Result {
        let Some(slot) = self.slot else {
            return Ok(());
        };
        let (mut changed, mut result) = (List::new(), Ok(()));
        self.sources.tasks.drain_changes(slot, |thread| {
            result = result.and(changed.push(with_application(thread)))
        });
        self.absorb(view, changed, true).and(Ok(result?))
    }

    /// Has every thread described once more, without keeping the sleepers awake.
    fn absorb_all(&mut self, view: &mut View) -> Result {
        let mut all = List::new();
        for thread in self.index.threads() {
            if thread.state.lock().forgotten {
                all.push(with_application(thread.clone()))?;
            }
        }
        for thread in self.sources.tasks.threads.iter() {
            all.push(with_application(thread))?;
            cond_resched();
        }
        self.absorb(view, all, false)
    }

    fn absorb(
        &mut self,
        view: &mut View,
        mut threads: List<(Option<ApplicationId>, Arc<ThreadEntry>)>,
        is_active: bool,
    ) -> Result {
        // So that new applications are appended to the view.
        threads.sort_by_key(|(application, _)| *application);
        for (_, thread) in &threads {
            self.index.absorb(view, thread, is_active)?;
            cond_resched();
        }
        Ok(())
    }

    #[inline(never)]
    fn describe_hardware(&self, view: &mut View, topology: &Topology) -> Result {
        let hardware = &self.sources.hardware;
        if self.slot.is_some() {
            let mut awake = self.index.awake_applications();
            hardware.rdt.measure(view.now_ns, &mut awake)?;
        }
        view.class_scores = hardware.class_scores(topology)?;
        view.facilities = hardware.facilities();
        if !view.facilities.contains(Facilities::CACHE_ALLOCATION) {
            view.caches.clear();
        } else if view.caches.is_empty() {
            view.caches = topology.describe_caches()?;
        }
        view.peak_mbps = self.sources.machine.peak_mbps();
        for cache in view.caches.iter_mut() {
            cache.peak_mbps = view.peak_mbps;
        }
        Ok(())
    }

    /// Copies the hints of each managed process that has mapped a page. One of its threads stays
    /// awake for that, and so the view keeps its cgroups too.
    #[inline(never)]
    fn read_pages(&mut self, view: &mut View) -> Result {
        for application in self.index.awake_applications() {
            if let Some(app) = find(view, application.id) {
                app.hints.clear();
            }
        }
        let Sources { tasks, clients, .. } = &self.sources;
        for (id, client) in clients.managed() {
            let owner = client.live_owner();
            let owner = owner.and_then(|owner| tasks.threads.find(&owner));
            if let (Some(hints), Some(owner)) = (clients.hints(&client), owner) {
                if self.index.absorb(view, &owner, true)? == Some(id) {
                    find(view, id).ok_or(ENOENT)?.hints.push(hints)?;
                }
            }
            cond_resched();
        }
        Ok(())
    }

    #[inline(never)]
    fn describe_awake(&mut self, view: &mut View) -> Result {
        if self.slot.is_some() {
            self.memory.refresh(view);
        }
        let mut describer = describe::Describer {
            sources: &self.sources,
            cgroups: &mut self.cgroups,
            memory: &self.memory,
            cpus: view.cpus,
            window_ends: view.window_ends,
            slot: self.slot,
            has_activity: self.has_activity,
        };
        let has_narrowed = self.index.refresh(view, &mut describer)?;
        self.cgroups.finish(&mut view.cgroups);
        self.index.finish(view)?;

        let mut allowed = self.allowed;
        if has_narrowed {
            allowed = union_up_to(view.applications.iter().map(|app| &app.allowed), &allowed);
        }
        for app in view.awake_applications() {
            allowed |= app.allowed;
        }
        if core::mem::replace(&mut self.allowed, allowed) != allowed && self.slot.is_some() {
            self.sources.machine.set_managed_cpus(&allowed);
        }
        Ok(())
    }
}

fn with_application(thread: Arc<ThreadEntry>) -> (Option<ApplicationId>, Arc<ThreadEntry>) {
    let application = thread.state.lock().application_id();
    (application, thread)
}

/// The union of `sets`, or of as many as it takes to cover `previous`, which is usually one.
fn union_up_to<'a>(sets: impl Iterator<Item = &'a CpuSet>, previous: &CpuSet) -> CpuSet {
    let mut union = CpuSet::EMPTY;
    for set in sets {
        union |= *set;
        if previous.is_within(&union) {
            break;
        }
    }
    union
}
