// SPDX-License-Identifier: GPL-2.0

//! Who is managed, and as which application.
//!
//! Its lock is held for one rule or one thread at a time. Whoever changes a rule then has the
//! threads that it concerns assigned again; see `enforce::scan`.

mod applications;
mod path_rule;
mod rules;

pub(crate) use path_rule::{PathRule, Subtree, SubtreePath};
pub(crate) use rules::{Action, Scope};

use crate::{
    deferred::{RETRY, SOON},
    error::{error_msg, MsgResult},
    tasks::{Application, PidRule, PidRules, Tasks, ThreadEntry},
    users::Caller,
};
use applications::{Applications, Origin};
use core::fmt;
use corral_policy::{ApplicationId, Subscriptions};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Full, Relaxed},
        Arc, Mutex,
    },
    task::{Pid, Task},
};
use kernel_ext::task::{self, TaskExt};
use rules::Rules;

#[pin_data]
pub(crate) struct Membership {
    tasks: Arc<Tasks>,
    #[pin]
    state: Mutex<State>,
}

struct State {
    rules: Rules,
    applications: Applications,
}

/// What came of checking a task against the rules.
pub(crate) enum Assignment {
    /// It has no record, and needs none.
    Unclaimed,
    /// Its mask may be an imposed one, which only the fork hook can tell. Try again soon.
    Unborn,
    /// There was no memory for its record.
    Failed,
    /// It is new if it has just been tracked, or has other pid rules than it would have handed
    /// down.
    Tracked {
        thread: Arc<ThreadEntry>,
        is_new: bool,
    },
}

impl Membership {
    pub(crate) fn new(tasks: &Arc<Tasks>) -> Result<Arc<Self>> {
        let state = State {
            rules: Rules::new()?,
            applications: Applications::default(),
        };
        let membership = pin_init!(Self {
            tasks: tasks.clone(),
            state <- new_mutex!(state),
        });
        Arc::pin_init(membership, GFP_KERNEL)
    }

    pub(crate) fn has_rules(&self) -> bool {
        !self.state.lock().rules.is_empty()
    }

    pub(crate) fn scope(&self) -> Scope {
        self.state.lock().rules.scope
    }

    pub(crate) fn list_rules(&self, out: &mut dyn fmt::Write) -> Result {
        self.state.lock().rules.list(out)
    }

    /// The application with the lowest id from `id` on.
    pub(crate) fn application_from(&self, id: ApplicationId) -> Option<Arc<Application>> {
        self.state.lock().applications.first_from(id)
    }

    pub(crate) fn application(&self, id: ApplicationId) -> Option<Arc<Application>> {
        self.application_from(id).filter(|found| found.id == id)
    }

    fn edit_rules<R>(&self, edit: impl FnOnce(&mut Rules) -> R) -> R {
        let rules = &mut self.state.lock().rules;
        let result = edit(rules);
        let has_global_rules = rules.has_global_rules();
        // Fully ordered: either the scan sees a task in its new cgroup, or the hook sees this.
        self.tasks.has_global_rules.xchg(has_global_rules, Full);
        // The hooks follow.
        self.tasks.deferred.setup.request(SOON);
        result
    }

    pub(crate) fn set_scope(&self, scope: Scope) {
        self.edit_rules(|rules| rules.scope = scope);
    }

    pub(crate) fn add_path(&self, action: Action, path: PathRule) -> MsgResult {
        self.edit_rules(|rules| rules.add_path(action, path))
    }

    /// Removes the rule with `action` that names `path`, or else all that do.
    pub(crate) fn remove_path(&self, action: Option<Action>, path: &PathRule) -> MsgResult {
        self.edit_rules(|rules| rules.remove_path(action, path))
    }

    pub(crate) fn clear_rules(&self) {
        self.edit_rules(Rules::clear);
    }

    /// The rule with `action` for the process of `task`, which is made if there is none. If the
    /// process makes it itself, that counts against the limits of `caller`.
    pub(crate) fn add_process(
        &self,
        action: Action,
        task: &Task,
        caller: Option<&Caller>,
    ) -> Result<Arc<PidRule>> {
        self.edit_rules(|rules| {
            // Only the operator may make a lender of a borrower.
            let stays_borrower = caller.is_some() && self.is_borrower(rules, task);
            let action = if stays_borrower {
                Action::Borrow
            } else {
                action
            };
            let rule = rules.add_process(action, task, caller)?;
            rule.users.add(1, Relaxed);
            Ok(rule)
        })
    }

    /// Whether `rules` make a borrower of `task`, even if it has not been assigned yet.
    fn is_borrower(&self, rules: &mut Rules, task: &Task) -> bool {
        let pid_rules = self.due_pid_rules(rules, task);
        let origin = rules.classify(task, &pid_rules);
        origin.is_some_and(|origin| origin.borrows())
    }

    /// The pid rules that `task` should carry, whether it is tracked or not.
    fn due_pid_rules(&self, rules: &Rules, task: &Task) -> PidRules {
        let thread = self.tasks.threads.find(task);
        let carried = thread.map(|thread| thread.state.lock().pid_rules.clone());
        let inherited = self
            .tasks
            .pending
            .complete(task, &carried.unwrap_or_default());
        rules.pid_rules(task, &inherited)
    }

    /// Follows [`Self::add_process`] once the threads have been assigned. If none of them has taken
    /// up `rule`, this removes it and returns true.
    pub(crate) fn remove_if_unused(&self, rule: Arc<PidRule>) -> bool {
        self.edit_rules(|rules| {
            let is_unused = rule.users.load(Relaxed) == 1;
            rules.put(&[Some(rule), None]);
            is_unused
        })
    }

    /// Ends the rules that name `pid`, which is `task` if it lives. Says whether there were any.
    pub(crate) fn remove_process(&self, pid: Pid, task: Option<&Task>) -> bool {
        // The children of a dead process still carry its rule, which keeps its number in the
        // initial namespace. In any other, that number means something else.
        let is_global = task::by_pid(1).is_some_and(|init| init.process_id() == 1);
        self.edit_rules(|rules| {
            rules.revoke_all(|rule| {
                task.is_some_and(|task| rule.process.process() == task.process())
                    || (is_global && rule.pid == pid && rule.process.live_thread().is_none())
            })
        })
    }

    /// Gives the process of `task`, which is `pid`, revoked rules of its own. Those displace the
    /// inherited ones, which its relatives keep. Assign its threads, and then [`Self::revoke`]
    /// them.
    pub(crate) fn disinherit(&self, pid: Pid, task: &Task) -> MsgResult<PidRules> {
        let state = &mut *self.state.lock();
        let inherited = self.due_pid_rules(&state.rules, task);
        if inherited.iter().all(Option::is_none) {
            return Err(error_msg!(
                ENOENT,
                "no pid rule covers {pid}; write it to exclude to take it out of a cgroup or scope"
            ));
        }
        let mut own = PidRules::default();
        for rule in inherited.iter().flatten() {
            own[rule.kind as usize] = state.rules.add_process(Action::of(rule), task, None).ok();
            if own[rule.kind as usize].is_none() {
                state.rules.revoke_each(&own);
                return Err(ENOMEM.into());
            }
        }
        for rule in own.iter().flatten() {
            rule.revoked.store(true, Relaxed);
        }
        self.remove_pending_locked(state, task, None);
        Ok(own)
    }

    pub(crate) fn revoke(&self, pid_rules: &PidRules) {
        self.edit_rules(|rules| rules.revoke_each(pid_rules));
    }

    /// Lets go of the pending process of `task`, unless it has been added again since `serial`.
    pub(crate) fn remove_pending(&self, task: &Task, serial: Option<u64>) -> bool {
        self.remove_pending_locked(&mut self.state.lock(), task, serial)
    }

    fn remove_pending_locked(&self, state: &mut State, task: &Task, serial: Option<u64>) -> bool {
        let removed = self.tasks.pending.remove(task, serial);
        let removed = removed.inspect(|pending| state.rules.put(&pending.pid_rules));
        removed.is_some()
    }

    /// Checks `task` against the rules, and tracks it first if one claims it.
    pub(crate) fn assign_task(&self, task: &Task) -> Assignment {
        let state = &mut *self.state.lock();
        let known = self.tasks.threads.find(task);
        if let Some(thread) = known.filter(|thread| !thread.state.lock().is_premature(task)) {
            let is_new = self.assign_locked(state, &thread);
            return Assignment::Tracked { thread, is_new };
        } else if task.is_kernel_thread() || task.is_exiting() {
            return Assignment::Unclaimed;
        }
        let inherited = self.tasks.pending.complete(task, &PidRules::default());
        let pid_rules = state.rules.pid_rules(task, &inherited);
        let has_pid_rules = pid_rules.iter().any(Option::is_some);
        if !has_pid_rules && state.rules.classify(task, &pid_rules).is_none() {
            return Assignment::Unclaimed;
        } else if task.is_unborn() {
            return Assignment::Unborn;
        }
        let Ok(thread) = self.tasks.track(task) else {
            self.tasks.deferred.out_of_memory();
            return Assignment::Failed;
        };
        self.assign_locked(state, &thread);
        Assignment::Tracked {
            thread,
            is_new: true,
        }
    }

    /// Gives `thread` the pid rules and the application that are due to it.
    pub(crate) fn assign(&self, thread: &Arc<ThreadEntry>) {
        self.assign_locked(&mut self.state.lock(), thread);
    }

    /// Returns whether its pid rules have changed.
    fn assign_locked(&self, state: &mut State, thread: &Arc<ThreadEntry>) -> bool {
        let task = thread.task();
        let carried = {
            let record = thread.state.lock();
            if record.forgotten {
                return false;
            }
            record.pid_rules.clone()
        };
        // The flag is set before the exit hook runs, so this also catches a thread that was
        // tracked too late for that hook.
        let (pid_rules, application) = if task.is_exiting() {
            self.tasks.note_exit(thread);
            Default::default()
        } else {
            let inherited = self.tasks.pending.complete(task, &carried);
            let pid_rules = state.rules.pid_rules(task, &inherited);
            let origin = state.rules.classify(task, &pid_rules);
            let found = origin.map(|origin| -> Result<_> {
                let application = state.applications.find_or_add(&origin, task)?;
                self.set_role(thread, &application, &origin);
                Ok(application)
            });
            if matches!(found, Some(Err(_))) {
                self.tasks.deferred.out_of_memory();
            }
            (pid_rules, found.and_then(Result::ok))
        };

        let ids = |rules: &PidRules| rules.each_ref().map(|rule| Some(rule.as_ref()?.id));
        let has_changed = ids(&pid_rules) != ids(&carried);
        if has_changed {
            for rule in pid_rules.iter().flatten() {
                rule.users.add(1, Relaxed);
            }
            let previous = core::mem::replace(&mut thread.state.lock().pid_rules, pid_rules);
            state.rules.put(&previous);
        }
        self.set_application(state, thread, application);
        has_changed
    }

    /// Gives `application` the role of its rule. The views see that through its member `thread`.
    fn set_role(&self, thread: &Arc<ThreadEntry>, application: &Application, origin: &Origin<'_>) {
        if application.borrows.load(Relaxed) != origin.borrows() {
            application.borrows.store(origin.borrows(), Relaxed);
            if application.threads() > 0 {
                self.tasks.note_change(thread.as_arc_borrow());
                self.tasks.subscribers.notify(Subscriptions::APPLICATIONS);
            }
        }
    }

    fn set_application(
        &self,
        state: &mut State,
        thread: &Arc<ThreadEntry>,
        application: Option<Arc<Application>>,
    ) {
        let id = application.as_ref().map(|new| new.id);
        if thread.state.lock().application_id() != id {
            let arrives = application.as_ref().is_some_and(|new| new.threads() == 0);
            let ended = self.tasks.transfer(thread, application.clone());
            if let Some(ended) = &ended {
                state.applications.remove(ended);
            }
            if arrives || ended.is_some() {
                self.tasks.subscribers.notify(Subscriptions::APPLICATIONS);
            }
        }
        let Some(application) = application else {
            return;
        };
        match application.load.grow(application.threads()) {
            Ok(false) => {}
            Ok(true) => {
                let _record = thread.state.lock();
                application.load.count(&thread.runnable);
            }
            Err(_) => self.tasks.deferred.out_of_memory(),
        }
    }

    /// Drops the record of `thread` if no rule claims it and nothing is left to undo.
    pub(crate) fn forget_if_done(&self, thread: &ThreadEntry) {
        let is_unclaimed = || {
            let record = thread.state.lock();
            record.application.is_none() && !record.has_pid_rules() && !record.forgotten
        };
        // Most threads are claimed, and need no lock for that.
        if !is_unclaimed() {
            return;
        }
        let state = self.state.lock();
        let record = thread.state.lock();
        let (exited, is_updating) = (record.exited, record.is_updating());
        let (is_imposed, is_touched) = (record.is_imposed(), record.is_touched());
        drop(record);
        if !is_unclaimed() || is_updating {
            // Whoever is updating it calls this afterwards.
            return;
        }
        let may_be_forking = || is_touched && thread.fork.may_be_running(thread.task());
        if !exited && (is_imposed || may_be_forking()) {
            return self.tasks.deferred.housekeeper.request(RETRY);
        }
        thread.state.lock().forgotten = true;
        self.tasks.forget(thread);
        if state.rules.is_empty() {
            self.tasks.deferred.setup.request(SOON);
        }
    }
}
