// SPDX-License-Identifier: GPL-2.0

//! Changes a rule, and then reviews the threads that it concerns.

use super::Framework;
use crate::{
    error::{error_msg, MsgResult},
    membership::{Action, PathRule, Scope, SubtreePath},
    users::Caller,
};
use kernel::{
    prelude::*,
    sync::{aref::ARef, atomic::Relaxed},
    task::{Pid, Task},
};
use kernel_ext::task::{self, TaskExt};

/// What a rule names.
pub(crate) enum Subject {
    Pid(Pid),
    Path(PathRule),
}

fn user_process(pid: Pid) -> MsgResult<ARef<Task>> {
    match task::by_pid(pid).and_then(|task| task.live_thread()) {
        None => Err(error_msg!(ESRCH, "there is no live process {pid}")),
        Some(task) if task.is_kernel_thread() => {
            Err(error_msg!(EINVAL, "{pid} is a kernel thread"))
        }
        Some(task) => Ok(task),
    }
}

impl Framework {
    pub(crate) fn add_rule(&self, action: Action, subject: Subject) -> MsgResult {
        match subject {
            Subject::Pid(pid) => self.add_process_rule(action, &*user_process(pid)?, None)?,
            Subject::Path(path) => {
                let subtree = path.subtree()?;
                let add = || self.membership.add_path(action, path);
                self.host.with_hooks(add)?;
                self.scan(&subtree);
            }
        }
        self.enforcer.wait_for_migrations();
        Ok(())
    }

    /// If the process of `task` asks for this itself, it counts against the limits of `caller`.
    pub(crate) fn add_process_rule(
        &self,
        action: Action,
        task: &Task,
        caller: Option<&Caller>,
    ) -> MsgResult {
        let add = || Ok(self.membership.add_process(action, task, caller)?);
        let rule = self.host.with_hooks(add)?;
        self.enforcer.scan_process(task);
        if self.membership.remove_if_unused(rule) {
            return Err(task.live_thread().map_or(ESRCH, |_| ENOMEM).into());
        }
        Ok(())
    }

    /// Removes the rule with `action` that names `subject`, or else all that do, as for any pid.
    pub(crate) fn remove_rule(&self, action: Option<Action>, subject: Subject) -> MsgResult {
        match subject {
            Subject::Pid(pid) => self.remove_process_rules(pid)?,
            Subject::Path(path) => {
                let subtree = path.subtree()?;
                self.membership.remove_path(action, &path)?;
                if self.tasks.has_global_rules.load(Relaxed) {
                    self.scan(&subtree);
                } else {
                    // The hook no longer reports a task that leaves the subtree before it is found.
                    self.enforcer.review_all();
                }
            }
        }
        self.enforcer.wait_for_migrations();
        Ok(())
    }

    fn remove_process_rules(&self, pid: Pid) -> MsgResult {
        let task = user_process(pid);
        if self.membership.remove_process(pid, task.as_deref().ok()) {
            self.enforcer.review_revoked();
        } else {
            let task = task?;
            let own = self.membership.disinherit(pid, &task)?;
            self.enforcer.scan_process(&task);
            self.membership.revoke(&own);
        }
        Ok(())
    }

    pub(crate) fn set_scope(&self, scope: Scope) -> MsgResult {
        if scope == Scope::All {
            self.host.with_hooks(|| {
                self.membership.set_scope(scope);
                Ok(())
            })?;
            self.enforcer.scan_all();
        } else {
            self.membership.set_scope(scope);
            self.enforcer.review_all();
        }
        self.enforcer.wait_for_migrations();
        Ok(())
    }

    /// A task that moves into or out of the subtree meanwhile is reported by the hook.
    fn scan(&self, path: &SubtreePath) {
        if let Some(subtree) = path.find() {
            self.enforcer.scan_subtree(&subtree);
        }
    }
}
