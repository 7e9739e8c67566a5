// SPDX-License-Identifier: GPL-2.0

//! The applications that have threads, and what made each.

mod details;
mod listing;
mod viewer;

use super::monitors::Usage;
use crate::{
    tracker::{Account, PidRule},
    users::PRIVILEGE,
};
use corral_policy::ApplicationId;
use details::Moves;
use kernel::{
    alloc::Flags,
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::{aref::ARef, Arc},
    task::Task,
};
use kernel_ext::{
    memcg,
    task::{ProcessKey, TaskExt},
    user,
};

/// Why a thread, `task`, is managed.
pub(super) enum Origin<'a> {
    Pid {
        rule: &'a PidRule,
        user: Option<u32>,
        task: &'a Task,
    },
    Cgroup {
        id: u64,
        path: &'a [u8],
        task: &'a Task,
    },
    Scope(&'a Task),
}

/// Threads with the same key are one application.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    Pid(u64),
    Cgroup(u64),
    Scope(ProcessKey),
}

pub(super) struct Application {
    pub(super) account: Arc<Account>,
    pub(super) key: Key,
    /// A task of the process that it is named after, or else the path of its cgroup.
    pub(super) process: Option<ARef<Task>>,
    pub(super) path: KVec<u8>,
    /// The unprivileged user who attached it.
    attached_by: Option<u32>,
    /// As of the last look at the pages.
    pub(super) pages: u32,
    pub(super) malleable_pages: u32,
    pub(super) usage: Usage,
    pub(super) moves: Moves,
}

impl Application {
    /// The unprivileged user who made it, and can make more of its kind.
    pub(super) fn user(&self) -> Option<u32> {
        match (self.key, &self.process) {
            // It is made at the fork, which comes before a change of uid or capabilities.
            (Key::Scope(_), Some(task)) => {
                (!PRIVILEGE.is_held_by_user_of(task)).then(|| user::answerable_for(task))
            }
            _ => self.attached_by,
        }
    }
}

#[derive(Default)]
pub(super) struct Applications {
    pub(super) by_id: RBTree<ApplicationId, Application>,
    by_key: RBTree<Key, Arc<Account>>,
    last_id: u64,
}

impl Applications {
    /// The account of the application that `origin` describes, which is made if there is none.
    pub(super) fn account(&mut self, origin: Origin<'_>) -> Result<Arc<Account>> {
        let (key, task) = match origin {
            Origin::Pid { rule, task, .. } => (Key::Pid(rule.id), task),
            Origin::Cgroup { id, task, .. } => (Key::Cgroup(id), task),
            Origin::Scope(task) => (Key::Scope(task.process()), task),
        };
        match self.by_key.get(&key) {
            Some(account) => Ok(account.clone()),
            None => memcg::charge(task, |flags| self.add(key, origin, flags)),
        }
    }

    fn add(&mut self, key: Key, origin: Origin<'_>, flags: Flags) -> Result<Arc<Account>> {
        let (process, name, attached_by) = match origin {
            Origin::Pid { rule, user, .. } => (Some(&*rule.process), &[][..], user),
            Origin::Cgroup { path, .. } => (None, path, None),
            Origin::Scope(task) => (Some(task), &[][..], None),
        };
        self.last_id += 1;
        let id = ApplicationId(self.last_id);
        let account = Account::new(id, !matches!(key, Key::Scope(_)))?;
        let mut path = KVec::new();
        path.extend_from_slice(name, flags)?;
        let application = Application {
            account: account.clone(),
            key,
            process: process.map(ARef::from),
            path,
            attached_by,
            pages: 0,
            malleable_pages: 0,
            usage: Usage::default(),
            moves: Moves::default(),
        };
        let by_id = RBTreeNode::new(id, application, flags)?;
        let by_key = RBTreeNode::new(key, account.clone(), flags)?;
        self.by_id.insert(by_id);
        self.by_key.insert(by_key);
        Ok(account)
    }

    pub(super) fn remove(&mut self, id: ApplicationId) {
        if let Some(application) = self.by_id.remove(&id) {
            self.by_key.remove(&application.key);
        }
    }
}
