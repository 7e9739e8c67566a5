// SPDX-License-Identifier: GPL-2.0

//! Serves the requests of unprivileged users without letting them hold a lock that others need.
//!
//! A user can starve their own thread at will, with `SCHED_IDLE` beside a few spinning ones. If it
//! held one of Corral's mutexes then, every plugin would stop. So a worker takes the lock for them.

use super::{Charge, Resource, Users, PRIVILEGE};
use crate::time::now_ns;
use kernel::{
    prelude::*,
    sync::aref::ARef,
    task::{Kuid, Task},
    time::{delay::fsleep, Delta},
};
use kernel_ext::{user, worker};

/// A request that takes longer than this is followed by a sleep of its own length, up to a limit.
const THROTTLE_FROM_NS: u64 = 100_000;
const MAX_THROTTLE_NS: u64 = 100_000_000;

/// The task that makes a system call. In a worker, `current` is someone else.
pub(crate) struct Caller {
    pub(crate) task: ARef<Task>,
    pub(crate) euid: Kuid,
    /// `None` if it is privileged.
    call: Option<Charge>,
}

impl Users {
    pub(crate) fn caller(&self) -> Result<Caller> {
        let task: &Task = current!();
        let is_limited = !PRIVILEGE.is_held_by_current();
        let call = is_limited.then(|| self.enter(user::owner_uid(task)));
        Ok(Caller {
            task: task.into(),
            euid: Kuid::current_euid(),
            call: call.transpose()?,
        })
    }
}

impl Caller {
    pub(crate) fn is_privileged(&self) -> bool {
        self.call.is_none()
    }

    /// Takes one of `resource` from the caller's allowance, if there is one.
    pub(crate) fn take(&self, resource: Resource) -> Result<Option<Charge>> {
        let charge = self.call.as_ref().map(|call| call.also(resource, 1));
        charge.transpose()
    }

    /// Runs `request`, which may take any lock. However many threads a user has, others wait for
    /// only one request of theirs.
    pub(crate) fn serve<R: Send>(&self, request: impl FnOnce() -> Result<R> + Send) -> Result<R> {
        let Some(call) = &self.call else {
            return request();
        };
        let _serialised = call.user.request_lock.lock();
        let mut took_ns = 0;
        let result = worker::run(|| {
            let start_ns = now_ns();
            let result = request();
            took_ns = now_ns() - start_ns;
            result
        });
        if took_ns > THROTTLE_FROM_NS {
            fsleep(Delta::from_nanos(took_ns.min(MAX_THROTTLE_NS) as i64));
        }
        result
    }
}
