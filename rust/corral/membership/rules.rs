// SPDX-License-Identifier: GPL-2.0

//! The rules that say which tasks are managed, and as which application.

use super::{
    applications::Origin,
    path_rule::{ancestors, PathRule},
};
use crate::{
    error::{error_msg, MsgResult},
    tasks::{PidRule, PidRules, RuleKind},
    users::{Caller, Charge, Resource},
};
use core::fmt;
use corral_policy::List;
use kernel::{
    prelude::*,
    rbtree::RBTree,
    sync::{
        atomic::{Atomic, AtomicFlag, Relaxed},
        rcu, Arc,
    },
    task::Task,
};
use kernel_ext::{
    cgroup::Cgroup,
    memcg,
    task::{ProcessKey, TaskExt},
};

const MAX_PATH_RULES: usize = 1024;
/// Holds the longest rule and one more component.
const PATH_BUFFER_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    Attached,
    All,
}

/// What a rule does. Each has a file of its name, and `rules` lists it with that.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Attach,
    Borrow,
    Exclude,
}

impl Action {
    pub(crate) const ALL: [Self; 3] = [Self::Attach, Self::Borrow, Self::Exclude];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Attach => "attach",
            Self::Borrow => "borrow",
            Self::Exclude => "exclude",
        }
    }

    /// A pid or a path has at most one rule of each kind.
    fn kind(self) -> RuleKind {
        match self {
            Self::Attach | Self::Borrow => RuleKind::Attach,
            Self::Exclude => RuleKind::Exclude,
        }
    }

    pub(super) fn of(rule: &PidRule) -> Self {
        match rule.kind {
            RuleKind::Attach if rule.borrows.load(Relaxed) => Self::Borrow,
            RuleKind::Attach => Self::Attach,
            RuleKind::Exclude => Self::Exclude,
        }
    }
}

/// A pid rule, and what it takes of a user's allowance if they made it themselves.
type ListedPid = (Arc<PidRule>, Option<Charge>);

struct ListedPath {
    path: PathRule,
    action: Action,
    /// `rules` lists them in this order.
    id: u64,
}

pub(super) struct Rules {
    pub(super) scope: Scope,
    pids: RBTree<(ProcessKey, RuleKind), ListedPid>,
    /// In order of path, then kind.
    paths: List<ListedPath>,
    last_id: u64,
    path_buffer: KVec<u8>,
}

fn search(paths: &[ListedPath], key: (&[u8], bool), kind: RuleKind) -> Result<usize, usize> {
    paths.binary_search_by(|listed| (listed.path.key(), listed.action.kind()).cmp(&(key, kind)))
}

impl Rules {
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            scope: Scope::Attached,
            pids: RBTree::new(),
            paths: List::new(),
            last_id: 0,
            path_buffer: KVec::from_elem(0, PATH_BUFFER_BYTES, GFP_KERNEL)?,
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pids.is_empty() && !self.has_global_rules()
    }

    /// Whether a task can be claimed that does not descend from a tracked one.
    pub(super) fn has_global_rules(&self) -> bool {
        self.scope == Scope::All || !self.paths.is_empty()
    }

    /// Writes each rule as a line of `rules`. `out` fails only for want of memory.
    pub(super) fn list(&self, out: &mut dyn fmt::Write) -> Result {
        let mut paths = List::collect(self.paths.iter())?;
        paths.sort_by_key(|listed| listed.id);
        for listed in &paths {
            writeln!(out, "{} {}", listed.action.name(), listed.path).map_err(|_| ENOMEM)?;
        }
        for (rule, _) in self.pids.values() {
            writeln!(out, "{} {}", Action::of(rule).name(), rule.pid).map_err(|_| ENOMEM)?;
        }
        Ok(())
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub(super) fn add_path(&mut self, action: Action, path: PathRule) -> MsgResult {
        let index = match search(&self.paths, path.key(), action.kind()) {
            Ok(index) => {
                self.paths[index].action = action;
                return Ok(());
            }
            Err(index) => index,
        };
        if self.paths.len() >= MAX_PATH_RULES {
            return Err(error_msg!(
                ENOSPC,
                "there are {MAX_PATH_RULES} cgroup rules already"
            ));
        }
        let id = self.next_id();
        let listed = ListedPath { path, action, id };
        Ok(self.paths.insert(index, listed).map_err(Error::from)?)
    }

    pub(super) fn remove_path(&mut self, only: Option<Action>, path: &PathRule) -> MsgResult {
        let before = self.paths.len();
        for kind in RuleKind::ALL {
            if let Ok(index) = search(&self.paths, path.key(), kind) {
                if only.is_none_or(|only| only == self.paths[index].action) {
                    self.paths.remove(index);
                }
            }
        }
        match only.map(Action::name) {
            _ if self.paths.len() < before => Ok(()),
            None => Err(error_msg!(ENOENT, "no rule names {path}; see rules")),
            Some(action) => Err(error_msg!(
                ENOENT,
                "there is no rule {action} {path}; see rules"
            )),
        }
    }

    pub(super) fn add_process(
        &mut self,
        action: Action,
        task: &Task,
        caller: Option<&Caller>,
    ) -> Result<Arc<PidRule>> {
        let (kind, borrows) = (action.kind(), action == Action::Borrow);
        let key = (task.process(), kind);
        let listed = self.pids.get(&key).map(|(rule, _)| rule);
        // A revoked one is there only while its process is being detached.
        if let Some(rule) = listed.filter(|rule| !rule.revoked.load(Relaxed)) {
            rule.borrows.store(borrows, Relaxed);
            return Ok(rule.clone());
        }
        let charge = caller.map_or(Ok(None), |caller| caller.take(Resource::Applications))?;
        let rule = PidRule {
            id: self.next_id(),
            kind,
            process: task.into(),
            pid: task.process_id(),
            borrows: AtomicFlag::new(borrows),
            revoked: AtomicFlag::new(false),
            users: Atomic::new(0),
        };
        memcg::charge(task, |flags| -> Result<_> {
            let rule = Arc::new(rule, flags)?;
            let listed = (rule.clone(), charge);
            self.pids.try_create_and_insert(key, listed, flags)?;
            Ok(rule)
        })
    }

    /// Takes one user off each of `pid_rules`, which ends with its last.
    pub(super) fn put(&mut self, pid_rules: &PidRules) {
        for rule in pid_rules.iter().flatten() {
            if rule.users.fetch_sub(1, Relaxed) == 1 {
                self.revoke(rule);
            }
        }
    }

    /// Ends `rule`, for the children that carry it too.
    fn revoke(&mut self, rule: &Arc<PidRule>) {
        rule.revoked.store(true, Relaxed);
        let key = (rule.process.process(), rule.kind);
        let listed = self.pids.get(&key);
        if listed.is_some_and(|(listed, _)| Arc::ptr_eq(listed, rule)) {
            self.pids.remove(&key);
        }
    }

    pub(super) fn revoke_each(&mut self, pid_rules: &PidRules) {
        for rule in pid_rules.iter().flatten() {
            self.revoke(rule);
        }
    }

    /// Ends the pid rules that `predicate` picks, and says whether there were any.
    pub(super) fn revoke_all(&mut self, predicate: impl Fn(&PidRule) -> bool) -> bool {
        let mut any = false;
        let mut cursor = self.pids.cursor_front_mut();
        while let Some(at) = cursor {
            let (_, (rule, _)) = at.current();
            cursor = if predicate(rule) {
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
    pub(super) fn pid_rules(&self, task: &Task, inherited: &PidRules) -> PidRules {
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
        task: &Task,
        pid_rules: &'a PidRules,
    ) -> Option<Origin<'a>> {
        let [attached, None] = pid_rules else {
            return None;
        };
        let mut by_path = None;
        if !self.paths.is_empty() {
            let rcu = rcu::read_lock();
            let cgroup = Cgroup::of(task, &rcu);
            let mut parent = None;
            for (depth, path) in ancestors(cgroup.path(&mut self.path_buffer)).enumerate() {
                // A cgroup is named by its own path, or else by its parent's with a star.
                let rule_of = |kind| {
                    let find = |key| self.paths.get(search(&self.paths, key, kind).ok()?);
                    find((path, false)).or_else(|| find((parent?, true)))
                };
                if rule_of(RuleKind::Exclude).is_some() {
                    return None;
                } else if let Some(rule) = rule_of(RuleKind::Attach) {
                    let borrows = rule.action == Action::Borrow;
                    let path = if path.is_empty() { b"/" } else { path };
                    let id = cgroup.ancestor_id(depth);
                    by_path = id.map(|id| Origin::Cgroup { id, path, borrows });
                }
                parent = Some(path);
            }
        }
        let by_pid = attached.as_deref().map(|rule| {
            let listed = self.pids.get(&(rule.process.process(), rule.kind));
            let user = listed.and_then(|(_, charge)| charge.as_ref().map(Charge::uid));
            Origin::Pid { rule, user }
        });
        let by_scope = (self.scope == Scope::All).then_some(Origin::Scope);
        by_pid.or(by_path).or(by_scope)
    }
}
