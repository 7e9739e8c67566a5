// SPDX-License-Identifier: GPL-2.0

//! The open pages, and how they connect to threads and applications.

mod owners;

use super::World;
use crate::{
    counters::Counter,
    page::{Page, Slots},
    tracker::ThreadEntry,
};
use corral_policy::{even_share, ApplicationId, Grant, ProcessHints};
use corral_uapi::CORRAL_MAX_OPEN_PAGES;
use kernel::{prelude::*, rbtree::RBTree, sync::Arc, task::Task};
use kernel_ext::{
    kthread::cond_resched,
    memcg,
    task::{ProcessKey, TaskExt},
    weak_task::WeakTask,
};
use owners::Owners;

#[derive(Default)]
pub(super) struct Clients {
    by_process: RBTree<ProcessKey, KVec<Client>>,
}

struct Client {
    page: Arc<Page>,
    owners: Owners,
    /// As of the last look, if the page is mapped and its process is managed.
    hints: Option<(ApplicationId, ProcessHints)>,
    /// Its number among the malleable pages of its application.
    rank: u32,
}

impl Clients {
    /// The hints of managed processes, as of the last [`World::read_pages`].
    pub(super) fn hints(&self) -> impl Iterator<Item = (ApplicationId, ProcessHints)> + '_ {
        let mut all = self.all();
        // Not `filter_map`, whose symbols grow too long for objtool.
        core::iter::from_fn(move || loop {
            if let Some(hints) = all.next()?.hints {
                return Some(hints);
            }
        })
    }

    /// Whether any thread has ever claimed a slot of a page that is still open.
    pub(super) fn have_slots(&self) -> bool {
        self.all().any(|it| it.owners.iter().next().is_some())
    }

    fn all(&self) -> impl Iterator<Item = &Client> {
        self.by_process.values().flatten()
    }

    fn slots_of(&self, task: &Task) -> Result<Slots> {
        let clients = self.by_process.get(&task.process()).into_iter().flatten();
        let found = clients
            .filter(|client| client.page.belongs_to(task))
            .filter_map(|client| client.page.slot(client.owners.slot_of(task)?));
        Slots::new(task, found)
    }

    /// The pages of the process that opened `page`, and its place among them.
    fn find(&mut self, page: &Page) -> Option<(&mut KVec<Client>, usize)> {
        let clients = self.by_process.get_mut(&page.process())?;
        let index = (clients.iter()).position(|it| core::ptr::eq(&*it.page, page))?;
        Some((clients, index))
    }

    fn remove(&mut self, page: &Page) -> Option<Client> {
        let (clients, index) = self.find(page)?;
        let client = clients.remove(index).ok();
        if clients.is_empty() {
            self.by_process.remove(&page.process());
        }
        client
    }
}

impl World {
    /// Lists a page that `task` has just opened.
    pub(crate) fn add_page(&mut self, page: Arc<Page>, task: &Task) -> Result {
        let (process, by_process) = (page.process(), &mut self.clients.by_process);
        let client = Client {
            page,
            owners: Owners::default(),
            hints: None,
            rank: 0,
        };
        memcg::charge(task, |flags| match by_process.get_mut(&process) {
            Some(clients) if clients.len() >= CORRAL_MAX_OPEN_PAGES as usize => Err(EMFILE),
            Some(clients) => Ok(clients.push(client, flags)?),
            None => {
                let mut clients = KVec::new();
                clients.push(client, flags)?;
                (by_process.try_create_and_insert(process, clients, flags)).map(drop)
            }
        })
    }

    /// Says whether a plugin may have seen the hints of `page`.
    pub(crate) fn remove_page(&mut self, page: &Page) -> bool {
        let Some(client) = self.clients.remove(page) else {
            return false;
        };
        for owner in client.owners.iter().filter_map(WeakTask::upgrade) {
            self.relink(&owner);
            cond_resched();
        }
        client.hints.is_some()
    }

    /// Gives `task` a slot of `page`, or finds the one it has, and returns the index.
    pub(crate) fn claim_slot(&mut self, page: &Page, task: &Task) -> Result<usize> {
        let (clients, index) = self.clients.find(page).ok_or(EINVAL)?;
        let owners = &mut clients.get_mut(index).ok_or(EINVAL)?.owners;
        if let Some(index) = owners.slot_of(task) {
            return Ok(index);
        }
        let (index, previous) = owners.add(task, page.slots())?;
        // The record of the previous owner must let go of the slot first.
        match previous.map(WeakTask::upgrade) {
            Some(Some(exiting)) => self.relink(&exiting),
            Some(None) => self.review_flagged(),
            None => {}
        }
        page.slot(index).ok_or(ENOSPC)?.clear();
        self.relink(task);
        Ok(index)
    }

    fn relink(&mut self, task: &Task) {
        if let Some(thread) = self.tracker.threads.find(task) {
            self.link_slots(&thread);
        }
    }

    /// Catches up with the migrations that passed while their hook was off.
    pub(crate) fn refresh_slots(&mut self) {
        let tracker = self.tracker.clone();
        for thread in tracker.threads.iter() {
            thread.state.lock().destination = None;
            self.link_slots(&thread);
        }
    }

    /// Lets the hooks find the slots of `thread`, if it is managed.
    pub(super) fn link_slots(&mut self, thread: &ThreadEntry) {
        let task = thread.task();
        let slots = thread.application().map(|_| self.clients.slots_of(task));
        if matches!(slots, Some(Err(_))) {
            self.out_of_memory();
        }
        let mut slots = slots.and_then(Result::ok).unwrap_or_default();
        let mut state = thread.state.lock();
        let cpu = state.destination.unwrap_or(task.cpu());
        state.slots.abandon_all_but(&slots);
        slots.set_core_type(self.tracker.core_type(cpu));
        core::mem::swap(&mut state.slots, &mut slots);
        // The previous slots may be the last to hold their pages.
        drop(state);
        self.set_gate(thread);
    }

    /// Holds `thread` at its beacons as the plan says, and wakes it if it may go on.
    pub(super) fn set_gate(&self, thread: &ThreadEntry) {
        let plan = self.tenures.placement();
        let mut state = thread.state.lock();
        let is_gated = plan.gates_beacons() && !state.slots.is_empty();
        let gate = is_gated.then(|| plan.admission(thread.id));
        let before = core::mem::replace(&mut state.gate, gate);
        drop(state);
        if before.is_some() && before != gate {
            let clients = self.clients.by_process.get(&thread.task().process());
            (clients.into_iter().flatten()).for_each(|it| it.page.wake_held());
        }
    }

    /// Reads the hints of every page, and finds the application that each belongs to.
    pub(super) fn read_pages(&mut self) {
        for application in self.applications.by_id.values_mut() {
            (application.pages, application.malleable_pages) = (0, 0);
        }
        for client in self.clients.by_process.values_mut().flatten() {
            cond_resched();
            client.hints = client.page.hints().and_then(|mut hints| {
                let owner = client.page.live_owner()?;
                let id = self.tracker.threads.find(&owner)?.application()?;
                let application = self.applications.by_id.get_mut(&id)?;
                // Otherwise it would keep its share of the cores from those who can use them.
                let is_stopped = hints.malleable && owner.is_stopped();
                hints.malleable &= !is_stopped;
                if is_stopped && client.hints.is_some_and(|(_, last)| last.malleable) {
                    self.tracker.counters.bump(Counter::StoppedRuntimes);
                }
                client.rank = application.malleable_pages;
                application.pages += 1;
                application.malleable_pages += u32::from(hints.malleable);
                Some((id, hints))
            });
        }
    }

    /// The grant that `client` follows, and its even part of that grant's thread target.
    fn share_of(&self, client: &Client) -> Option<(&Grant, Option<u32>)> {
        let (id, _) = client.hints.filter(|(_, hints)| hints.malleable)?;
        let grant = self.tenures.placement().grant(id)?;
        let takers = self.applications.by_id.get(&id)?.malleable_pages;
        let share = |total| even_share(total, takers, client.rank);
        Some((grant, grant.thread_target.map(share)))
    }

    /// Publishes only the targets that fall.
    pub(super) fn lower_targets(&self) {
        for client in self.clients.all() {
            if let Some((_, Some(target))) = self.share_of(client) {
                client.page.lower_target(target);
            }
        }
    }

    pub(super) fn publish_targets(&mut self) {
        self.read_pages();
        for client in self.clients.all() {
            let share = self.share_of(client);
            (client.page).request_efficiency(share.is_some_and(|(it, _)| it.wants_efficiency));
            let target = share.and_then(|(_, target)| target);
            // The page that states a demand need not be the one that follows the target.
            let asking =
                (client.hints).filter(|it| it.1.deadline.is_some() || it.1.is_changing_demand());
            let answer = asking.and_then(|(id, _)| self.tenures.placement().grant(id)?.answer);
            let held =
                (client.hints).and_then(|(id, _)| Some(self.tenures.placement().grant(id)?.held));
            client.page.publish(target, answer, held.unwrap_or(0));
        }
    }
}
