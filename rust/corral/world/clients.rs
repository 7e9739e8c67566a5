// SPDX-License-Identifier: GPL-2.0

//! The open pages, and how they connect to threads and applications.

use super::World;
use crate::{
    page::{Page, Slot},
    tracker::ThreadEntry,
};
use corral_policy::{even_share, ApplicationId, ProcessHints};
use corral_uapi::CORRAL_MAX_OPEN_PAGES;
use kernel::{
    prelude::*,
    sync::{aref::ARef, Arc},
    task::Task,
};
use kernel_ext::task::TaskExt;

#[derive(Default)]
pub(super) struct Clients(KVVec<Client>);

struct Client {
    page: Arc<Page>,
    /// The thread of each slot that has been claimed.
    owners: KVVec<ARef<Task>>,
    /// As of the last look, if the page is mapped and its process is managed.
    hints: Option<(ApplicationId, ProcessHints)>,
    /// Its number among the malleable pages of its application.
    rank: u32,
}

impl Client {
    fn slot_index(&self, task: &Task) -> Option<usize> {
        self.owners.iter().position(|owner| **owner == *task)
    }
}

impl Clients {
    /// The hints of managed processes, as of the last [`World::read_pages`].
    pub(super) fn hints(&self) -> impl Iterator<Item = (ApplicationId, ProcessHints)> + '_ {
        self.0.iter().filter_map(|client| client.hints)
    }

    fn of<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Client> {
        self.0.iter().filter(|client| client.page.belongs_to(task))
    }

    fn position(&self, page: &Page) -> Option<usize> {
        self.0.iter().position(|it| core::ptr::eq(&*it.page, page))
    }

    fn slot_of(&self, task: &Task) -> Option<Slot> {
        self.of(task)
            .find_map(|client| client.page.slot(client.slot_index(task)?))
    }
}

impl World {
    pub(crate) fn add_page(&mut self, page: Arc<Page>, opener: &Task) -> Result {
        if self.clients.of(opener).count() >= CORRAL_MAX_OPEN_PAGES as usize {
            return Err(EMFILE);
        }
        let client = Client {
            page,
            owners: KVVec::new(),
            hints: None,
            rank: 0,
        };
        Ok(self.clients.0.push(client, GFP_KERNEL)?)
    }

    pub(crate) fn remove_page(&mut self, page: &Page) {
        let index = self.clients.position(page);
        if let Some(client) = index.and_then(|index| self.clients.0.remove(index).ok()) {
            client.owners.iter().for_each(|owner| self.relink(owner));
        }
    }

    /// Gives `task` a slot of `page`, or finds the one it has, and returns the index.
    pub(crate) fn claim_slot(&mut self, page: &Page, task: &Task) -> Result<usize> {
        let index = self.clients.position(page).ok_or(EINVAL)?;
        let client = self.clients.0.get_mut(index).ok_or(EINVAL)?;
        if let Some(index) = client.slot_index(task) {
            return Ok(index);
        }
        let vacated = client.owners.iter().position(|owner| owner.is_exiting());
        let index = vacated.unwrap_or(client.owners.len());
        let slot = page.slot(index).ok_or(ENOSPC)?;
        match client.owners.get_mut(index) {
            Some(owner) => {
                let previous = core::mem::replace(owner, task.into());
                self.relink(&previous);
            }
            None => client.owners.push(task.into(), GFP_KERNEL_ACCOUNT)?,
        }
        slot.clear();
        self.relink(task);
        Ok(index)
    }

    fn relink(&self, task: &Task) {
        if let Some(thread) = self.tracker.threads.find(task) {
            self.link_slot(&thread);
        }
    }

    /// Lets the hooks find the slot of `thread`, if it is managed and has one.
    pub(super) fn link_slot(&self, thread: &ThreadEntry) {
        let task = thread.task();
        let slot = (thread.application()).and_then(|_| self.clients.slot_of(task));
        let mut state = thread.state.lock();
        let previous = core::mem::replace(&mut state.slot, slot);
        match (&state.slot, &previous) {
            (Some(slot), _) => slot.set_core_type(self.tracker.core_type(task.cpu())),
            (None, Some(slot)) => slot.set_core_type(None),
            (None, None) => {}
        }
        drop(state);
    }

    /// Reads the hints of every page, and finds the application that each belongs to.
    pub(super) fn read_pages(&mut self) {
        for application in self.applications.by_id.values_mut() {
            (application.pages, application.malleable_pages) = (0, 0);
        }
        for client in &mut self.clients.0 {
            client.hints = client.page.hints().and_then(|hints| {
                let owner = client.page.live_owner()?;
                let id = self.tracker.threads.find(&owner)?.application()?;
                let application = self.applications.by_id.get_mut(&id)?;
                client.rank = application.malleable_pages;
                application.pages += 1;
                application.malleable_pages += u32::from(hints.malleable);
                Some((id, hints))
            });
        }
    }

    /// Splits each application's thread target evenly between its malleable pages.
    pub(super) fn publish_targets(&mut self) {
        self.read_pages();
        for client in &self.clients.0 {
            let malleable = client.hints.filter(|(_, hints)| hints.malleable);
            let target = malleable.and_then(|(id, _)| {
                let total = self.plan.grant(id)?.thread_target?;
                let takers = self.applications.by_id.get(&id)?.malleable_pages;
                Some(even_share(total, takers, client.rank))
            });
            client.page.set_thread_target(target);
        }
    }
}
