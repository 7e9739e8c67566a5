// SPDX-License-Identifier: GPL-2.0

//! The applications that have threads.

use crate::tasks::{Application, Key, PidRule};
use corral_policy::ApplicationId;
use kernel::{
    alloc::Flags,
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::{atomic::Relaxed, Arc},
    task::Task,
};
use kernel_ext::{memcg, task::TaskExt};

/// Why a thread is managed.
pub(super) enum Origin<'a> {
    Pid {
        rule: &'a PidRule,
        user: Option<u32>,
    },
    Cgroup {
        id: u64,
        path: &'a [u8],
        borrows: bool,
    },
    Scope,
}

impl Origin<'_> {
    pub(super) fn borrows(&self) -> bool {
        match self {
            Self::Pid { rule, .. } => rule.borrows.load(Relaxed),
            Self::Cgroup { borrows, .. } => *borrows,
            Self::Scope => false,
        }
    }
}

#[derive(Default)]
pub(super) struct Applications {
    by_id: RBTree<ApplicationId, Arc<Application>>,
    by_key: RBTree<Key, Arc<Application>>,
    last_id: u64,
}

impl Applications {
    pub(super) fn first_from(&self, id: ApplicationId) -> Option<Arc<Application>> {
        Some(self.by_id.cursor_lower_bound(&id)?.current().1.clone())
    }

    /// The application of `task`, whose cgroup pays for it if it has to be made.
    pub(super) fn find_or_add(
        &mut self,
        origin: &Origin<'_>,
        task: &Task,
    ) -> Result<Arc<Application>> {
        let (key, process, path, user) = match *origin {
            Origin::Pid { rule, user } => (Key::Pid(rule.id), Some(&*rule.process), &[][..], user),
            Origin::Cgroup { id, path, .. } => (Key::Cgroup(id), None, path, None),
            Origin::Scope => (Key::Scope(task.process()), Some(task), &[][..], None),
        };
        if let Some(application) = self.by_key.get(&key) {
            return Ok(application.clone());
        }
        self.last_id += 1;
        let id = ApplicationId(self.last_id);
        memcg::charge(task, |flags| {
            let application = Application::new((id, key), process, path, user, flags)?;
            self.add(application, flags)
        })
    }

    fn add(&mut self, application: Arc<Application>, flags: Flags) -> Result<Arc<Application>> {
        let by_id = RBTreeNode::new(application.id, application.clone(), flags)?;
        let by_key = RBTreeNode::new(application.key, application.clone(), flags)?;
        self.by_id.insert(by_id);
        self.by_key.insert(by_key);
        Ok(application)
    }

    pub(super) fn remove(&mut self, application: &Application) {
        self.by_id.remove(&application.id);
        self.by_key.remove(&application.key);
    }
}
