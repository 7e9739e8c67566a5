// SPDX-License-Identifier: GPL-2.0

//! The applications that have threads, and what made each.

use super::monitors::Usage;
use crate::tracker::{Account, PidRule};
use corral_policy::ApplicationId;
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::{aref::ARef, Arc},
    task::Task,
};
use kernel_ext::task::{ProcessKey, TaskExt};

/// Why a thread is managed.
pub(super) enum Origin<'a> {
    Pid(&'a PidRule),
    Cgroup { id: u64, path: &'a [u8] },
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
    /// As of the last look at the pages.
    pub(super) pages: u32,
    pub(super) malleable_pages: u32,
    pub(super) usage: Usage,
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
        let (key, process, name) = match origin {
            Origin::Pid(rule) => (Key::Pid(rule.id), Some(&*rule.process), &[][..]),
            Origin::Cgroup { id, path } => (Key::Cgroup(id), None, path),
            Origin::Scope(task) => (Key::Scope(task.process()), Some(task), &[][..]),
        };
        if let Some(account) = self.by_key.get(&key) {
            return Ok(account.clone());
        }

        self.last_id += 1;
        let id = ApplicationId(self.last_id);
        let account = Account::new(id, !matches!(key, Key::Scope(_)))?;
        let mut path = KVec::new();
        path.extend_from_slice(name, GFP_KERNEL)?;
        let application = Application {
            account: account.clone(),
            key,
            process: process.map(ARef::from),
            path,
            pages: 0,
            malleable_pages: 0,
            usage: Usage::default(),
        };
        let by_id = RBTreeNode::new(id, application, GFP_KERNEL)?;
        let by_key = RBTreeNode::new(key, account.clone(), GFP_KERNEL)?;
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
