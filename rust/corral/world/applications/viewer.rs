// SPDX-License-Identifier: GPL-2.0

//! Which applications a caller may see.

use super::Application;
use crate::{users::Caller, world::World};
use corral_policy::ApplicationId;
use kernel::{pid_namespace::PidNamespace, prelude::*, sync::aref::ARef, task::Pid};
use kernel_ext::user;

/// A caller sees the application that it is in, and within its pid namespace those of its user,
/// or any if it is privileged.
pub(super) struct Viewer<'a> {
    caller: &'a Caller,
    member_of: Option<ApplicationId>,
    namespace: ARef<PidNamespace>,
    sees_every_pid: bool,
}

impl World {
    pub(super) fn viewer<'a>(&self, caller: &'a Caller) -> Result<Viewer<'a>> {
        let thread = self.tracker.threads.find(&caller.task);
        Ok(Viewer {
            caller,
            member_of: thread.and_then(|thread| thread.application()),
            namespace: caller.task.get_pid_ns().ok_or(ESRCH)?,
            sees_every_pid: user::is_in_initial_pid_namespace(&caller.task),
        })
    }
}

impl Viewer<'_> {
    /// The pid of `application` in the caller's namespace, or 0 if it has none there. `None` if the
    /// caller may not see it.
    pub(super) fn pid_of(&self, application: &Application) -> Option<Pid> {
        let (caller, process) = (self.caller, application.process.as_ref());
        let pid = process.map_or(0, |task| task.tgid_nr_ns(Some(&self.namespace)));
        let is_theirs = caller.is_privileged() || process.is_some_and(|it| it.uid() == caller.euid);
        let is_member = self.member_of == Some(application.account.id);
        (is_member || (is_theirs && (self.sees_every_pid || pid != 0))).then_some(pid)
    }
}
