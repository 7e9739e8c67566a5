// SPDX-License-Identifier: GPL-2.0

//! The rules that say which tasks are managed, and as which application.

use super::{
    applications::Origin,
    path_rule::{ancestor, PathRule},
};
use crate::{
    refusal::{refusal, Outcome},
    tracker::{Marks, PidRule, RuleKind},
    users::{Caller, Holding, Resource},
};
use core::fmt;
use kernel::{
    prelude::*,
    rbtree::RBTree,
    sync::{
        atomic::{Atomic, AtomicFlag, Relaxed},
        rcu, Arc,
    },
    task::{Pid, Task},
};
use kernel_ext::{
    cgroup::Cgroup,
    memcg,
    task::{ProcessKey, TaskExt},
};

const MOST_PATH_RULES: usize = 1024;
/// Holds the longest rule and one more component.
const PATH_BUFFER_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    Attached,
    All,
}

/// What a rule names.
pub(crate) enum Subject {
    Pid(Pid),
    Path(PathRule),
}

/// A pid rule, and what it takes of a user's allowance if they made it themselves.
type Listed = (Arc<PidRule>, Option<Holding>);

pub(crate) struct Rules {
    pub(crate) scope: Scope,
    pids: RBTree<(ProcessKey, RuleKind), Listed>,
    paths: KVec<(RuleKind, PathRule)>,
    last_id: u64,
    path_buffer: KVec<u8>,
}

impl Rules {
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            scope: Scope::Attached,
            pids: RBTree::new(),
            paths: KVec::new(),
            last_id: 0,
            path_buffer: KVec::from_elem(0, PATH_BUFFER_BYTES, GFP_KERNEL)?,
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pids.is_empty() && !self.claim_strangers()
    }

    /// Whether a task can be claimed that does not descend from a tracked one.
    pub(super) fn claim_strangers(&self) -> bool {
        self.scope == Scope::All || !self.paths.is_empty()
    }

    /// Writes each rule as a line of `rules`.
    pub(crate) fn list(&self, out: &mut dyn fmt::Write) -> fmt::Result {
        for (kind, path) in &self.paths {
            writeln!(out, "{} {path}", kind.name())?;
        }
        for (rule, _) in self.pids.values() {
            writeln!(out, "{} {}", rule.kind.name(), rule.pid)?;
        }
        Ok(())
    }

    pub(super) fn add_path(&mut self, kind: RuleKind, path: PathRule) -> Outcome {
        let rule = (kind, path);
        if self.paths.contains(&rule) {
            return Ok(());
        } else if self.paths.len() >= MOST_PATH_RULES {
            return Err(refusal!(
                ENOSPC,
                "there are {MOST_PATH_RULES} cgroup rules already"
            ));
        }
        Ok(self.paths.push(rule, GFP_KERNEL)?)
    }

    pub(super) fn remove_path(&mut self, path: &PathRule) -> Outcome {
        let before = self.paths.len();
        self.paths.retain(|(_, rule)| rule != path);
        match self.paths.len() < before {
            true => Ok(()),
            false => Err(refusal!(ENOENT, "no rule names {path}; see rules")),
        }
    }

    /// Leaves a rule of the other kind for the same path.
    pub(super) fn remove_one_path(&mut self, kind: RuleKind, path: &PathRule) -> Outcome {
        let index = (self.paths.iter()).position(|rule| rule.0 == kind && rule.1 == *path);
        let missing = || refusal!(ENOENT, "there is no rule {} {path}; see rules", kind.name());
        self.paths
            .remove(index.ok_or_else(missing)?)
            .map_err(Error::from)?;
        Ok(())
    }

    /// The rule of `kind` for the process of `task`, which is made if there is none.
    pub(super) fn add_process(&mut self, kind: RuleKind, task: &Task) -> Result<Arc<PidRule>> {
        match self.pids.get(&(task.process(), kind)) {
            Some((rule, _)) => Ok(rule.clone()),
            None => self.insert(kind, task, None),
        }
    }

    /// Makes a rule that attaches the process of `caller`, within their allowance, if it has none.
    pub(crate) fn add_caller(&mut self, caller: &Caller) -> Result {
        let (kind, task) = (RuleKind::Attach, &caller.task);
        if self.pids.get(&(task.process(), kind)).is_none() {
            self.insert(kind, task, caller.take(Resource::Applications)?)?;
        }
        Ok(())
    }

    fn insert(
        &mut self,
        kind: RuleKind,
        task: &Task,
        holding: Option<Holding>,
    ) -> Result<Arc<PidRule>> {
        self.last_id += 1;
        let rule = PidRule {
            id: self.last_id,
            kind,
            process: task.into(),
            pid: task.process_id(),
            revoked: AtomicFlag::new(false),
            carriers: Atomic::new(0),
        };
        memcg::charge(task, |flags| -> Result<_> {
            let rule = Arc::new(rule, flags)?;
            let listed = (rule.clone(), holding);
            (self.pids).try_create_and_insert((task.process(), kind), listed, flags)?;
            Ok(rule)
        })
    }

    /// Ends `rule`, for the children that carry it too.
    pub(super) fn revoke(&mut self, rule: &Arc<PidRule>) {
        rule.revoked.store(true, Relaxed);
        let key = (rule.process.process(), rule.kind);
        if (self.pids.get(&key)).is_some_and(|(it, _)| Arc::ptr_eq(it, rule)) {
            self.pids.remove(&key);
        }
    }

    /// Ends the pid rules that `doomed` picks, and says whether there were any.
    pub(super) fn revoke_all(&mut self, doomed: impl Fn(&PidRule) -> bool) -> bool {
        let mut any = false;
        let mut cursor = self.pids.cursor_front_mut();
        while let Some(at) = cursor {
            let (_, (rule, _)) = at.current();
            cursor = if doomed(rule) {
                rule.revoked.store(true, Relaxed);
                any = true;
                at.remove_current().0
            } else {
                at.move_next()
            };
        }
        any
    }

    pub(super) fn clear(&mut self) {
        self.scope = Scope::Attached;
        self.paths.clear();
        self.revoke_all(|_| true);
    }

    /// The pid rules that `task` should carry: those of its process, or else the `inherited`.
    pub(super) fn marks(&self, task: &Task, inherited: &Marks) -> Marks {
        RuleKind::ALL.map(|kind| {
            let own = self.pids.get(&(task.process(), kind)).map(|(rule, _)| rule);
            let rule = own.or(inherited[kind as usize].as_ref());
            rule.filter(|rule| !rule.revoked.load(Relaxed)).cloned()
        })
    }

    /// The application of `task`: an exclusion beats a pid, which beats the deepest path, which
    /// beats the scope.
    pub(super) fn classify<'a>(
        &'a mut self,
        task: &'a Task,
        marks: &'a Marks,
    ) -> Option<Origin<'a>> {
        let [attached, None] = marks else {
            return None;
        };
        let mut deepest = None;
        if !self.paths.is_empty() {
            let rcu = rcu::read_lock();
            let cgroup = Cgroup::of(task, &rcu);
            let path = cgroup.path(&mut self.path_buffer);
            let mut depth = None;
            for (kind, rule) in &self.paths {
                match (kind, rule.depth_in(path)) {
                    (RuleKind::Exclude, Some(_)) => return None,
                    (_, found) => depth = depth.max(found),
                }
            }
            deepest = depth.and_then(|depth| {
                let (id, path) = (cgroup.ancestor_id(depth)?, ancestor(path, depth));
                Some(Origin::Cgroup { id, path, task })
            });
        }
        let by_pid = attached.as_deref().map(|rule| {
            let listed = self.pids.get(&(rule.process.process(), rule.kind));
            let user = listed.and_then(|(_, holding)| holding.as_ref().map(Holding::uid));
            Origin::Pid { rule, user, task }
        });
        let by_scope = (self.scope == Scope::All).then_some(Origin::Scope(task));
        by_pid.or(deepest).or(by_scope)
    }
}
