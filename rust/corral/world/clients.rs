// SPDX-License-Identifier: GPL-2.0

//! The open pages, and how they connect to threads and applications.

use super::World;
use crate::{
    counters::Counter,
    page::{Page, Slots},
    tracker::ThreadEntry,
};
use corral_policy::{even_share, ApplicationId, ProcessHints};
use corral_uapi::CORRAL_MAX_OPEN_PAGES;
use kernel::{
    prelude::*,
    rbtree::RBTree,
    sync::{aref::ARef, Arc},
    task::{Kuid, Task},
};
use kernel_ext::{
    kthread::cond_resched,
    task::{ProcessKey, TaskExt},
};

/// Each decision looks at every page, so a user must not be able to open any number of them.
const MOST_PAGES_PER_USER: u32 = 4096;

#[derive(Default)]
pub(super) struct Clients {
    by_process: RBTree<ProcessKey, KVec<Client>>,
    pages_per_user: RBTree<u32, u32>,
}

struct Client {
    page: Arc<Page>,
    user: u32,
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

/// Runs `change` on the value for `key`, which is in `tree` only while it is not `is_void`.
fn update<K: Ord + Copy, V: Default, R>(
    tree: &mut RBTree<K, V>,
    key: K,
    is_void: impl Fn(&V) -> bool,
    change: impl FnOnce(&mut V) -> Result<R>,
) -> Result<R> {
    if tree.get(&key).is_none() {
        tree.try_create_and_insert(key, V::default(), GFP_KERNEL_ACCOUNT)?;
    }
    let value = tree.get_mut(&key).ok_or(ENOENT)?;
    let result = change(value);
    if is_void(value) {
        tree.remove(&key);
    }
    result
}

impl Clients {
    /// The hints of managed processes, as of the last [`World::read_pages`].
    pub(super) fn hints(&self) -> impl Iterator<Item = (ApplicationId, ProcessHints)> + '_ {
        self.all().filter_map(|client| client.hints)
    }

    fn all(&self) -> impl Iterator<Item = &Client> {
        self.by_process.values().flatten()
    }

    fn slots_of(&self, task: &Task) -> Slots {
        let clients = self.by_process.get(&task.process()).into_iter().flatten();
        clients
            .filter(|client| client.page.belongs_to(task))
            .filter_map(|client| client.page.slot(client.slot_index(task)?))
            .collect()
    }

    fn count(&mut self, user: u32, change: impl FnOnce(u32) -> Result<u32>) -> Result {
        update(
            &mut self.pages_per_user,
            user,
            |&pages| pages == 0,
            |pages| {
                *pages = change(*pages)?;
                Ok(())
            },
        )
    }

    fn edit<R>(
        &mut self,
        page: &Page,
        change: impl FnOnce(&mut KVec<Client>) -> Result<R>,
    ) -> Result<R> {
        update(
            &mut self.by_process,
            page.process(),
            |it| it.is_empty(),
            change,
        )
    }
}

fn position(clients: &[Client], page: &Page) -> Result<usize> {
    let found = clients.iter().position(|it| core::ptr::eq(&*it.page, page));
    found.ok_or(EINVAL)
}

impl World {
    /// Lists a page that the calling task has just opened.
    pub(crate) fn add_page(&mut self, page: Arc<Page>) -> Result {
        let user = Kuid::current_euid().into_raw().val;
        self.clients.count(user, |pages| {
            match pages < MOST_PAGES_PER_USER || user == 0 {
                true => Ok(pages + 1),
                false => Err(ENFILE),
            }
        })?;
        let client = Client {
            page: page.clone(),
            user,
            owners: KVVec::new(),
            hints: None,
            rank: 0,
        };
        let added = self.clients.edit(&page, |clients| {
            if clients.len() >= CORRAL_MAX_OPEN_PAGES as usize {
                return Err(EMFILE);
            }
            Ok(clients.push(client, GFP_KERNEL_ACCOUNT)?)
        });
        if added.is_err() {
            self.clients.count(user, |pages| Ok(pages - 1))?;
        }
        added
    }

    /// Says whether a plugin may have seen the hints of `page`.
    pub(crate) fn remove_page(&mut self, page: &Page) -> bool {
        let removed = self
            .clients
            .edit(page, |it| Ok(it.remove(position(it, page)?)?));
        let Ok(client) = removed else {
            return false;
        };
        // The user is listed, so this allocates nothing and cannot fail.
        let _ = self.clients.count(client.user, |pages| Ok(pages - 1));
        client.owners.iter().for_each(|owner| self.relink(owner));
        client.hints.is_some()
    }

    /// Gives `task` a slot of `page`, or finds the one it has, and returns the index.
    pub(crate) fn claim_slot(&mut self, page: &Page, task: &Task) -> Result<usize> {
        let clients = self.clients.by_process.get_mut(&page.process());
        let clients = clients.ok_or(EINVAL)?;
        let index = position(clients, page)?;
        let client = clients.get_mut(index).ok_or(EINVAL)?;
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
            self.link_slots(&thread);
        }
    }

    /// Catches up with the migrations that passed while their hook was off.
    pub(crate) fn refresh_slots(&self) {
        for thread in self.tracker.threads.iter() {
            thread.state.lock().destination = None;
            self.link_slots(&thread);
        }
    }

    /// Lets the hooks find the slots of `thread`, if it is managed.
    pub(super) fn link_slots(&self, thread: &ThreadEntry) {
        let task = thread.task();
        let mut slots = match thread.application() {
            Some(_) => self.clients.slots_of(task),
            None => Slots::default(),
        };
        let mut state = thread.state.lock();
        let cpu = state.destination.unwrap_or(task.cpu());
        state.slots.abandon_all_but(&slots);
        slots.set_core_type(self.tracker.core_type(cpu));
        core::mem::swap(&mut state.slots, &mut slots);
        // The previous slots may be the last to hold their pages.
        drop(state);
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

    /// Splits each application's thread target evenly between its malleable pages.
    pub(super) fn publish_targets(&mut self) {
        self.read_pages();
        for client in self.clients.all() {
            let malleable = client.hints.filter(|(_, hints)| hints.malleable);
            let target = malleable.and_then(|(id, _)| {
                let total = self.tenures.placement().grant(id)?.thread_target?;
                let takers = self.applications.by_id.get(&id)?.malleable_pages;
                Some(even_share(total, takers, client.rank))
            });
            client.page.set_thread_target(target);
        }
    }
}
