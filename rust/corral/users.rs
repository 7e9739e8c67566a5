// SPDX-License-Identifier: GPL-2.0

//! What each user holds, against limits of their own. Tasks with [`PRIVILEGE`] are not counted.

mod caller;

pub(crate) use caller::Caller;

use corral_uapi as uapi;
use kernel::{
    new_mutex, new_spinlock,
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::{
        atomic::{Acquire, Atomic, Relaxed, Release},
        Arc, Mutex, SpinLock,
    },
};
use kernel_ext::{capability::Capability, compat::EDQUOT};

/// What makes a task an operator. Uid 0 without it is a user like any other.
///
/// `CAP_SYS_NICE` would be too little: containers are often given it, and an operator also sets
/// cache registers and sees every cgroup's name.
pub(crate) const PRIVILEGE: Capability = Capability::SYS_ADMIN;

#[derive(Clone, Copy)]
pub(crate) enum Resource {
    Calls,
    Pages,
    MappedBytes,
    Applications,
}

impl Resource {
    const COUNT: usize = Self::Applications as usize + 1;

    /// The most that a user may hold, and the answer to a request for more.
    fn limit(self) -> (u32, Error) {
        match self {
            Self::Calls => (u32::MAX, EAGAIN),
            Self::Pages => (uapi::CORRAL_MAX_USER_PAGES, ENFILE),
            Self::MappedBytes => (uapi::CORRAL_MAX_USER_BYTES, EDQUOT),
            Self::Applications => (uapi::CORRAL_MAX_USER_APPLICATIONS, EDQUOT),
        }
    }
}

#[pin_data]
struct User {
    uid: u32,
    /// Raised under the lock of the table, or through a [`Charge`], so all zeroes stay so there.
    held: [Atomic<u32>; Resource::COUNT],
    /// Lets their requests through one at a time.
    #[pin]
    request_lock: Mutex<()>,
}

impl User {
    fn take(user: &Arc<Self>, resource: Resource, amount: u32) -> Result<Charge> {
        let (held, (limit, errno)) = (&user.held[resource as usize], resource.limit());
        let mut before = held.load(Relaxed);
        loop {
            let after = before.checked_add(amount).filter(|&sum| sum <= limit);
            match held.cmpxchg(before, after.ok_or(errno)?, Relaxed) {
                Ok(_) => break,
                Err(now) => before = now,
            }
        }
        Ok(Charge {
            user: user.clone(),
            resource,
            amount,
        })
    }

    /// In the order of [`Resource`], since each kind is taken only while an earlier one is held.
    fn holds_nothing(&self) -> bool {
        self.held.iter().all(|held| held.load(Acquire) == 0)
    }
}

/// Part of a user's allowance. Dropping it gives that back, in any context.
pub(crate) struct Charge {
    user: Arc<User>,
    resource: Resource,
    amount: u32,
}

impl Charge {
    pub(crate) fn uid(&self) -> u32 {
        self.user.uid
    }

    /// Takes something else from the same user's allowance.
    pub(crate) fn also(&self, resource: Resource, amount: u32) -> Result<Self> {
        User::take(&self.user, resource, amount)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.user.held[self.resource as usize].fetch_sub(self.amount, Release);
    }
}

/// Under a spinlock, so that no user can be preempted while others wait for it.
#[pin_data]
pub(crate) struct Users {
    #[pin]
    table: SpinLock<Table>,
}

#[derive(Default)]
struct Table {
    by_uid: RBTree<u32, Arc<User>>,
    /// How many may be added before those who hold nothing are swept out.
    until_sweep: usize,
}

impl Table {
    fn sweep(&mut self) {
        let mut cursor = self.by_uid.cursor_front_mut();
        while let Some(at) = cursor {
            cursor = if at.current().1.holds_nothing() {
                at.remove_current().0
            } else {
                self.until_sweep += 1;
                at.move_next()
            };
        }
    }
}

impl Users {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self { table <- new_spinlock!(Table::default()) })
    }

    /// Counts a call by `uid`.
    fn enter(&self, uid: u32) -> Result<Charge> {
        if let Some(user) = self.table.lock().by_uid.get(&uid) {
            return User::take(user, Resource::Calls, 1);
        }
        let user = pin_init!(User {
            uid,
            held: core::array::from_fn(|_| Atomic::new(0)),
            request_lock <- new_mutex!((), "corral::User::request_lock"),
        });
        let node = RBTreeNode::new(uid, Arc::pin_init(user, GFP_KERNEL)?, GFP_KERNEL)?;

        let mut table = self.table.lock();
        if table.by_uid.get(&uid).is_none() {
            match table.until_sweep.checked_sub(1) {
                Some(until_sweep) => table.until_sweep = until_sweep,
                None => table.sweep(),
            }
            table.by_uid.insert(node);
        }
        User::take(table.by_uid.get(&uid).ok_or(ENOENT)?, Resource::Calls, 1)
    }
}
