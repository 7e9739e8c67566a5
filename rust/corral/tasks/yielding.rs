// SPDX-License-Identifier: GPL-2.0

//! Makes a borrower yield its CPU the moment that a lender needs it.
//!
//! Linux has no setting for that: `cpu.idle` counts only between sibling cgroups, and nothing
//! concerns the other CPUs of a core. So the hooks count the lenders that are runnable on each CPU.
//! When a borrower runs where one is, they queue its [`Yielder`], in which it waits on its way back
//! to user mode.
//!
//! | File | Job |
//! |---|---|
//! | `cpus` | What each CPU knows of its lenders. |
//! | `hooks` | Keeps that up to date, and interrupts borrowers. |
//! | `yielder` | How a borrower waits. |

mod cpus;
mod hooks;
mod yielder;

pub(crate) use hooks::YieldHooks;
pub(super) use yielder::Yielder;

use super::{thread::Thread, Application, Tasks, ThreadEntry};
use crate::deferred::NOW;
use corral_policy::{Lenders, Plan, Siblings};
use cpus::Cpus;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Relaxed},
        Arc,
    },
};
use kernel_ext::{inline::Once, memcg};

/// What a managed thread does when a CPU is wanted by both a lender and a borrower.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Precedence {
    /// Borrowers yield to it.
    Lender,
    /// The plan exempts borrowers from yielding to it.
    Exempt,
    /// It is in a borrower, but does not yield: it is new, or the plan does not mention it.
    Undecided,
    Yields(Lenders),
}

impl Precedence {
    const ALL: [Self; 5] = [
        Self::Lender,
        Self::Exempt,
        Self::Undecided,
        Self::Yields(Lenders::Managed),
        Self::Yields(Lenders::All),
    ];

    pub(super) fn for_child(self) -> Self {
        match self {
            Self::Yields(_) => Self::Undecided,
            other => other,
        }
    }
}

/// A [`Precedence`] that hooks read without a lock.
pub(crate) struct AtomicPrecedence(Atomic<u32>);

impl AtomicPrecedence {
    pub(super) fn new() -> Self {
        Self(Atomic::new(0))
    }

    #[inline]
    pub(super) fn get(&self) -> Precedence {
        let found = Precedence::ALL.get(self.0.read_once() as usize);
        found.copied().unwrap_or(Precedence::Lender)
    }

    pub(super) fn set(&self, precedence: Precedence) {
        let index = Precedence::ALL
            .iter()
            .position(|&known| known == precedence);
        self.0.write_once(index.unwrap_or(0) as u32);
    }
}

/// The state of the whole machine. Each yielding thread has a [`Yielder`] besides.
pub(crate) struct Yielding {
    cpus: Arc<Cpus>,
    /// A plan of the active plugin has had a borrower yield. The hooks stay for as long as this is
    /// set, since installing them takes milliseconds.
    needs_hooks: AtomicFlag,
}

impl Yielding {
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            cpus: Cpus::new()?,
            needs_hooks: AtomicFlag::new(false),
        })
    }

    pub(crate) fn needs_hooks(&self) -> bool {
        self.needs_hooks.load(Relaxed)
    }

    pub(crate) fn set_siblings(&self, siblings: &Siblings) {
        self.cpus.set_siblings(siblings);
    }
}

impl Tasks {
    /// Follows the plan for placement, or its withdrawal. Callers must exclude each other.
    pub(crate) fn update_yielding(&self, plan: Option<&Plan>) {
        let yielding = &self.yielding;
        let is_on = plan.is_some_and(Plan::has_yielders);
        let keeps_cores = plan.is_some_and(|plan| !plan.lends_siblings());
        yielding.cpus.configure(is_on, keeps_cores);
        let needs_hooks = is_on || (plan.is_some() && yielding.needs_hooks());
        if yielding.needs_hooks.xchg(needs_hooks, Relaxed) != needs_hooks {
            self.deferred.setup.request(NOW);
        }
    }

    /// Gives `thread` of `application` its `precedence`. The caller is the one who updates its
    /// priority.
    pub(crate) fn set_precedence(
        &self,
        thread: &ThreadEntry,
        application: Option<&Arc<Application>>,
        precedence: Precedence,
    ) -> Result {
        let wanted = match (application, precedence) {
            (Some(application), Precedence::Yields(lenders)) => Some((application, lenders)),
            _ => None,
        };
        if !thread.has_yielder(wanted) {
            let (task, yielding) = (thread.task(), &self.yielding);
            let new = wanted.map(|(application, lenders)| {
                let yielder = Yielder::new(yielding.cpus.clone(), application.clone(), lenders);
                memcg::charge(task, |flags| self.works.work(task, yielder, flags))
            });
            let new = new.transpose()?;
            // The hooks queue it under this lock, so none does after the exchange.
            let old = core::mem::replace(&mut thread.state.lock().yielder, new);
            if let Some(old) = old {
                old.callback().revoke();
                old.cancel();
            }
        }
        thread.precedence.set(precedence);
        Ok(())
    }
}

impl Thread {
    fn has_yielder(&self, wanted: Option<(&Arc<Application>, Lenders)>) -> bool {
        match (&self.state.lock().yielder, wanted) {
            (Some(work), Some((application, lenders))) => {
                work.callback().is_for(application, lenders)
            }
            (work, wanted) => work.is_none() && wanted.is_none(),
        }
    }
}
