// SPDX-License-Identifier: GPL-2.0

//! Changes the rules, and brings threads in line with them.

use super::{PathRule, Scope, Subject, World};
use crate::{
    counters::Counter,
    refusal::{refusal, Outcome},
    tracker::{Account, Foundling, Marks, RuleKind, ThreadEntry},
};
use corral_policy::{CpuSet, Subscriptions};
use kernel::{
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Full, Relaxed},
        rcu, Arc,
    },
    task::{Pid, Task},
};
use kernel_ext::{
    cpu,
    kthread::cond_resched,
    task::{self, TaskExt},
};

/// How often a request looks again for tasks that were forked meanwhile, before it leaves that
/// to the housekeeper.
const ROUNDS: usize = 3;

fn user_process(pid: Pid) -> Outcome<ARef<Task>> {
    match task::by_pid(pid).and_then(|task| task.live_thread()) {
        None => Err(refusal!(ESRCH, "there is no live process {pid}")),
        Some(task) if task.is_kernel_thread() => Err(refusal!(EINVAL, "{pid} is a kernel thread")),
        Some(task) => Ok(task),
    }
}

impl World {
    pub(crate) fn add_rule(&mut self, kind: RuleKind, subject: Subject) -> Outcome {
        match subject {
            Subject::Pid(pid) => self.add_process_rule(kind, &*user_process(pid)?)?,
            Subject::Path(path) => {
                self.rules.add_path(kind, path)?;
                self.apply_rules();
            }
        }
        Ok(())
    }

    pub(crate) fn add_process_rule(&mut self, kind: RuleKind, task: &Task) -> Result {
        let rule = self.rules.add_process(kind, task)?;
        self.scan_process(task);
        if rule.carriers.load(Relaxed) == 0 {
            self.rules.revoke(&rule);
            return Err(task.live_thread().map_or(ESRCH, |_| ENOMEM));
        }
        Ok(())
    }

    /// Removes the attachment and the exclusion that name `subject`.
    pub(crate) fn remove_rules(&mut self, subject: Subject) -> Outcome {
        match subject {
            Subject::Pid(pid) => self.remove_process_rules(pid)?,
            Subject::Path(path) => self.rules.remove_path(&path)?,
        }
        self.apply_rules();
        Ok(())
    }

    /// Removes only the rule of `kind` that names `path`.
    pub(crate) fn remove_path_rule(&mut self, kind: RuleKind, path: &PathRule) -> Outcome {
        self.rules.remove_one_path(kind, path)?;
        self.apply_rules();
        Ok(())
    }

    fn remove_process_rules(&mut self, pid: Pid) -> Outcome {
        let task = user_process(pid);
        // The children of a dead process still carry its rule, which keeps its number in the
        // initial namespace. In any other, that number means something else.
        let is_global = task::by_pid(1).is_some_and(|init| init.process_id() == 1);
        let found = self.rules.revoke_all(|rule| match &task {
            Ok(task) if rule.process.process() == task.process() => true,
            _ => is_global && rule.pid == pid && rule.process.live_thread().is_none(),
        });
        if found {
            return Ok(());
        }

        let task = task?;
        let thread = self.tracker.threads.find(&task);
        let marks = thread.map(|thread| thread.state.lock().marks.clone());
        let marks = marks.unwrap_or_default();
        let marks = self.tracker.foundlings.complete(&task, &marks);
        let inherited = self.rules.marks(&task, &marks);
        if inherited.iter().all(Option::is_none) {
            return Err(refusal!(
                ENOENT,
                "no pid rule covers {pid}; write it to exclude to take it out of a cgroup or scope"
            ));
        }
        // A revoked rule of its own displaces the inherited one, which the relatives keep.
        let own = inherited.map(|it| it.map(|rule| self.rules.add_process(rule.kind, &task)));
        let made = || own.iter().flatten().flatten();
        let is_complete = made().count() == own.iter().flatten().count();
        if is_complete {
            self.release_foundling(&task);
            made().for_each(|rule| rule.revoked.store(true, Relaxed));
            self.scan_process(&task);
        }
        made().for_each(|rule| self.rules.revoke(rule));
        Ok(is_complete.then_some(()).ok_or(ENOMEM)?)
    }

    pub(crate) fn set_scope(&mut self, scope: Scope) {
        self.rules.scope = scope;
        self.apply_rules();
    }

    pub(crate) fn forget_rules(&mut self) {
        self.rules.clear();
        self.apply_rules();
    }

    /// With no rules left: reviews every thread, and says whether all are gone.
    pub(crate) fn release_threads(&mut self) -> bool {
        self.review_all();
        self.tracker.threads.is_empty()
    }

    /// Drops the records that late hooks made, once the hooks are off.
    pub(crate) fn discard_stragglers(&mut self) {
        let tracker = self.tracker.clone();
        tracker.threads.drain_flagged(drop);
        tracker.threads.iter().for_each(|it| self.forget(&it));
    }

    pub(crate) fn managed_threads(&self) -> u32 {
        let applications = self.applications.by_id.values();
        applications.map(|it| it.account.threads()).sum()
    }

    /// Does what the hooks have asked for. Says whether that took a scan of the whole machine.
    pub(crate) fn catch_up(&mut self) -> bool {
        self.review_flagged();
        let wanted = self.tracker.take_scan_request();
        if wanted {
            self.scan();
        }
        wanted
    }

    /// Lets root read the state as it is now. Other readers must not hold the lock for so long.
    pub(crate) fn catch_up_for_reader(&mut self) {
        self.catch_up();
        self.read_pages();
    }

    pub(super) fn review_flagged(&mut self) {
        let tracker = self.tracker.clone();
        tracker.threads.drain_flagged(|it| _ = self.review(&it));
    }

    pub(super) fn review_all(&mut self) {
        let tracker = self.tracker.clone();
        tracker.threads.iter().for_each(|it| _ = self.review(&it));
        self.publish_targets();
    }

    fn apply_rules(&mut self) {
        let claims_strangers = self.rules.claim_strangers();
        // Fully ordered: either the scan sees a task in its new cgroup, or the hook sees this.
        self.tracker.claims_strangers.xchg(claims_strangers, Full);
        self.scan();
    }

    /// Checks every task on the machine.
    pub(super) fn scan(&mut self) {
        if self.rules.is_empty() {
            self.review_all();
        } else {
            self.until_settled(|world| task::all().fold(true, |all, it| world.examine(&it) & all));
        }
        self.release_foundlings();
    }

    /// Lets go of those whose threads all have their marks by now, or have no more use for them.
    fn release_foundlings(&mut self) {
        let (tracker, mut index) = (self.tracker.clone(), 0);
        while let Some(Foundling { task, marks }) = tracker.foundlings.get(index) {
            let is_unmarked = |it: &Task| !it.is_exiting() && !tracker.is_marked(it);
            let is_waiting = marks.iter().flatten().any(|it| !it.revoked.load(Relaxed))
                && (task.is_unborn() || task.threads(&rcu::read_lock()).any(is_unmarked));
            if is_waiting {
                index += 1;
                self.try_again_later();
            } else {
                self.release_foundling(&task);
            }
        }
    }

    fn release_foundling(&mut self, task: &Task) {
        if let Some(foundling) = self.tracker.foundlings.remove(task) {
            self.drop_marks(&foundling.marks);
        }
    }

    fn scan_process(&mut self, task: &Task) {
        self.until_settled(|world| {
            let count = task.threads(&rcu::read_lock()).count();
            let Ok(mut threads) = KVVec::with_capacity(count, GFP_KERNEL) else {
                // Slower, but it needs no memory, and the caller relies on every thread being seen.
                world.tracker.counters.bump(Counter::FailedAllocations);
                let threads = task::all().filter(|it| it.process() == task.process());
                return threads.fold(true, |all, it| world.examine(&it) & all);
            };
            let complete = (task.threads(&rcu::read_lock()))
                .all(|thread| threads.push_within_capacity(ARef::from(thread)).is_ok());
            (threads.iter()).fold(complete, |all, it| world.examine(it) & all)
        });
    }

    /// Repeats `pass` until it changes nothing, because a thread may fork just before it is found.
    fn until_settled(&mut self, mut pass: impl FnMut(&mut Self) -> bool) {
        if !(0..ROUNDS).any(|_| pass(self)) {
            self.tracker.request_scan();
        }
        self.publish_targets();
    }

    /// Reviews `task`, and tracks it first if a rule claims it. Says whether it was settled.
    fn examine(&mut self, task: &Task) -> bool {
        cond_resched();
        let thread = self.tracker.threads.find(task);
        if let Some(thread) = thread.filter(|it| !it.state.lock().is_premature(task)) {
            return self.review(&thread);
        } else if task.is_kernel_thread() || task.is_exiting() {
            return true;
        }
        let inherited = self.tracker.foundlings.complete(task, &Marks::default());
        let marks = self.rules.marks(task, &inherited);
        if marks.iter().all(Option::is_none) && self.rules.classify(task, &marks).is_none() {
            return true;
        } else if task.is_unborn() {
            // Its mask may be an imposed one, which only the fork hook can tell.
            return false;
        }
        match self.tracker.track(task) {
            Ok(thread) => _ = self.review(&thread),
            Err(_) => {
                self.out_of_memory();
                return true;
            }
        }
        false
    }

    /// Brings `thread` in line with the rules and the plan. Says whether its rules were unchanged.
    pub(super) fn review(&mut self, thread: &ThreadEntry) -> bool {
        cond_resched();
        let task = thread.task();
        let inherited = {
            let state = thread.state.lock();
            if state.forgotten || state.is_premature(task) {
                return true;
            }
            state.marks.clone()
        };
        // The flag is set before the exit hook runs, so this also catches a thread that was
        // tracked too late for that hook.
        if task.is_exiting() {
            self.tracker.note_exit(thread);
            // A zombie's mask can still be read, and a dead leader's passes for its process's.
            self.enforce(thread, &CpuSet(cpu::active()));
            self.forget(thread);
            return true;
        }

        let marks = self.tracker.foundlings.complete(task, &inherited);
        let marks = self.rules.marks(task, &marks);
        let origin = self.rules.classify(task, &marks);
        let account = origin.map(|origin| self.applications.account(origin));
        let account = account.transpose().unwrap_or_else(|_| {
            self.out_of_memory();
            None
        });
        let wanted = account.is_some() || marks.iter().any(Option::is_some);
        let rule_ids = |marks: &Marks| marks.each_ref().map(|it| it.as_ref().map(|rule| rule.id));
        let unchanged = rule_ids(&marks) == rule_ids(&inherited);
        if !unchanged {
            self.set_marks(thread, marks);
        }
        self.set_account(thread, account);
        self.link_slots(thread);
        self.set_windows(thread);
        self.enforce(thread, &CpuSet(cpu::active()));
        if core::mem::take(&mut thread.state.lock().change_in_flight) {
            self.review_again_soon(thread);
        }

        if !wanted {
            let (is_imposed, is_touched) = {
                let affinity = &thread.state.lock().affinity;
                (affinity.is_imposed(), affinity.is_touched())
            };
            match is_imposed || (is_touched && thread.may_be_forking(task)) {
                true => self.try_again_later(),
                false => self.forget(thread),
            }
        }
        unchanged
    }

    /// A review can overtake the change of affinity that asked for it.
    fn review_again_soon(&mut self, thread: &ThreadEntry) {
        if let Some(thread) = self.tracker.threads.find(thread.task()) {
            self.tracker.threads.flag(thread.as_arc_borrow());
            self.review_soon = true;
        }
    }

    fn set_marks(&mut self, thread: &ThreadEntry, marks: Marks) {
        for rule in marks.iter().flatten() {
            rule.carriers.add(1, Relaxed);
        }
        let dropped = core::mem::replace(&mut thread.state.lock().marks, marks);
        self.drop_marks(&dropped);
    }

    fn drop_marks(&mut self, dropped: &Marks) {
        for rule in dropped.iter().flatten() {
            if rule.carriers.fetch_sub(1, Relaxed) == 1 {
                self.rules.revoke(rule);
            }
        }
    }

    fn set_account(&mut self, thread: &ThreadEntry, account: Option<Arc<Account>>) {
        if thread.application() == account.as_ref().map(|account| account.id) {
            return;
        }
        let arrives = account.as_ref().is_some_and(|it| it.threads() == 0);
        let ended = self.tracker.transfer(thread, account);
        if let Some(ended) = &ended {
            self.applications.remove(ended.id);
        }
        if arrives || ended.is_some() {
            self.tracker.subscribers.notify(Subscriptions::APPLICATIONS);
        }
    }

    fn forget(&mut self, thread: &ThreadEntry) {
        self.set_marks(thread, Marks::default());
        self.set_account(thread, None);
        self.link_slots(thread);
        thread.state.lock().forgotten = true;
        self.tracker.threads.remove(thread);
    }
}
